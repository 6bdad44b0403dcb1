"""Calls the engine, which is imported only once a command runs. That keeps ``--help`` quick."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

import genesift
from genesift.engine.errors import DrawingInterrupted, InputError
from genesift.engine.options.declaration import Keywords

TASKS_FAILED, BAD_INPUT = 1, 2


class _StandardError(logging.Handler):
    """Looks the stream up for each line, so that a progress bar can make room for it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


@contextmanager
def talking_to_the_user() -> Iterator[None]:
    """Shows the engine's log, and turns a fault in the input into one message."""
    log, handler = logging.getLogger("genesift"), _StandardError()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    except DrawingInterrupted as interruption:
        print(interruption, file=sys.stderr, flush=True)
        raise
    except Exception as error:
        if not isinstance(error, InputError | PermissionError | MemoryError | genesift.DeviceError):
            raise
        from genesift.cli.display import show_error

        show_error(_message(error))
        raise typer.Exit(BAD_INPUT) from None
    finally:
        log.removeHandler(handler)


def _message(error: Exception) -> str:
    if not isinstance(error, MemoryError):
        return str(error)
    cause = f" ({str(error).rstrip('.')})" if str(error) else ""
    return f"Out of memory{cause}. Close other programs, use less data, or on a GPU try --device cpu."


def run(command: str, keywords: Keywords, *, verbose: bool = False) -> None:
    """Call the API function of the same name, and show its result."""
    from genesift.cli.display import show, show_command, show_result

    with talking_to_the_user():
        result = getattr(genesift, command)(**keywords)
    if command == "fetch":
        typer.echo(result.report())
    elif command == "inspect":
        show(result.report())
        if result.command:
            show_command(result.command)
    elif keywords.get("dry_run"):
        show(result.report())
    else:
        blocks = result.report() if verbose else result.terminal_report()
        show_result(blocks, result.run.device, keywords["out"], whole=verbose)
        if result.summary.get("tasks", {}).get("failed"):
            raise typer.Exit(TASKS_FAILED)
