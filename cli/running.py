"""Calls the engine, which is imported only once a command runs. That keeps ``--help`` quick."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

import genesift

TASKS_FAILED, BAD_INPUT = 1, 2


class _StandardError(logging.Handler):
    """Looks the stream up for each line, so that a progress bar can make room for it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


@contextmanager
def talking_to_the_user() -> Iterator[None]:
    """Shows the engine's log, and turns a fault in the input into one message."""
    from genesift.cli.display import show_error
    from genesift.engine.errors import DrawingInterrupted

    log, handler = logging.getLogger("genesift"), _StandardError()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    except (genesift.InputError, genesift.DeviceError, PermissionError) as error:
        show_error(str(error))
        raise typer.Exit(BAD_INPUT) from None
    except MemoryError as error:
        cause = f" ({str(error).rstrip('.')})" if str(error) else ""
        show_error(f"The memory ran out{cause}. Close other programs, use less data, or on a GPU try --device cpu.")
        raise typer.Exit(BAD_INPUT) from None
    except DrawingInterrupted as interruption:
        print(interruption, file=sys.stderr, flush=True)
        raise
    finally:
        log.removeHandler(handler)


def run(command: str, **arguments: Any) -> None:
    """Call the API function of the same name. Options that were not given keep the engine's defaults."""
    from genesift.cli.display import show, show_result

    with talking_to_the_user():
        result = getattr(genesift, command)(**{name: value for name, value in arguments.items() if value is not None})
    if arguments.get("dry_run"):
        return show(result.report())
    show_result(result.report(), result.summary["device"], arguments["out"])
    if result.summary.get("tasks", {}).get("failed"):
        raise typer.Exit(TASKS_FAILED)
    return None
