"""The commands. The engine is imported only once one runs, which keeps ``--help`` quick."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import genesift
from genesift.cli import methods
from genesift.cli.options import (
    Case,
    CohortColumn,
    Control,
    Data,
    DeviceName,
    Label,
    Out,
    Overwrite,
    Patient,
    PatientPattern,
    Samples,
    Seed,
    Validate,
)

BAD_INPUT = 2

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"genesift {genesift.__version__}")
        raise typer.Exit


@app.callback()
def _genesift(
    version: Annotated[
        bool, Option("--version", help="Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Find a small diagnostic gene signature, and see honestly how well it holds in a new cohort."""


class _StandardError(logging.Handler):
    """Looks the stream up for each line, so that a progress bar can make room for it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


@contextmanager
def _talking_to_the_user() -> Iterator[None]:
    """Shows the engine's log, and turns a fault in the input into one message."""
    from genesift.cli.display import show_error

    log, handler = logging.getLogger("genesift"), _StandardError()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    except (genesift.InputError, genesift.DeviceError, PermissionError) as error:
        show_error(str(error))
        raise typer.Exit(BAD_INPUT) from None
    finally:
        log.removeHandler(handler)


def _run(command: str, arguments: dict[str, Any]) -> None:
    """Call the API function of the same name. Options that were not given keep the engine's defaults."""
    from genesift.cli.display import show_result

    with _talking_to_the_user():
        result = getattr(genesift, command)(**{name: value for name, value in arguments.items() if value is not None})
    show_result(result.report(), result.summary["device"], arguments["out"])


@app.command()
def find(
    data: Data,
    case: Case = None,
    control: Control = None,
    label: Label = None,
    samples: Samples = None,
    cohort: CohortColumn = None,
    patient: Patient = None,
    patient_pattern: PatientPattern = None,
    strategy: Annotated[str, Option(metavar="rdfs|forest", help="How genes are chosen.")] = "rdfs",
    size: Annotated[int | None, Option(help="The most genes that the signature may have.")] = None,
    validate: Validate = "auto",
    scaling: Annotated[
        str | None,
        Option(metavar="frozen|cohort", help="How new samples are scaled.", show_default="frozen for one cohort"),
    ] = None,
    threshold: Annotated[str, Option(metavar="youden|f-score", help="How the threshold for calls is set.")] = "youden",
    candidates: methods.Candidates = None,
    runs: methods.Runs = None,
    branches: methods.Branches = None,
    keep: methods.Keep = None,
    criterion: methods.Criterion = None,
    trees: methods.Trees = None,
    engine: methods.Engine = None,
    repeats: methods.Repeats = None,
    methylation: methods.Methylation = None,
    probe_map: methods.ProbeMap = None,
    mirna: methods.Mirna = None,
    mirna_targets: methods.MirnaTargets = None,
    network: methods.Network = None,
    time_course: methods.TimeCourse = None,
    keep_unlinked: methods.KeepUnlinked = None,
    fold_change: methods.FoldChange = None,
    beta_change: methods.BetaChange = None,
    fdr: methods.Fdr = None,
    hubs: methods.Hubs = None,
    min_degree: methods.MinDegree = None,
    lag: methods.Lag = None,
    seed: Seed = 0,
    device: DeviceName = "auto",
    out: Out = Path("genesift-find"),
    overwrite: Overwrite = False,
) -> None:
    """Find a signature, and validate the whole procedure on held-out samples."""
    _run("find", locals())


@app.command()
def predict(
    signature: Annotated[Path, Argument(help="The signature.json that find wrote.", show_default=False)],
    data: Data,
    case: Case = None,
    control: Control = None,
    label: Label = None,
    samples: Samples = None,
    cohort: CohortColumn = None,
    patient: Patient = None,
    patient_pattern: PatientPattern = None,
    scaling: Annotated[
        str | None,
        Option(
            metavar="frozen|cohort",
            help="Keep the training scale, or rescale within each new cohort.",
            show_default="the signature's",
        ),
    ] = None,
    mixed: Annotated[
        bool, Option("--mixed", help="Each cohort holds both cases and controls: give calls without labels.")
    ] = False,
    refit: Annotated[
        bool, Option("--refit", help="Also cross-validate a new model on the same genes, within each labelled cohort.")
    ] = False,
    seed: Seed = 0,
    out: Out = Path("genesift-predict"),
    overwrite: Overwrite = False,
) -> None:
    """Score new samples with a locked signature, and validate it where they have labels."""
    _run("predict", locals())


@app.command()
def de(
    data: Data,
    case: Case = None,
    control: Control = None,
    label: Label = None,
    samples: Samples = None,
    cohort: CohortColumn = None,
    patient: Patient = None,
    patient_pattern: PatientPattern = None,
    device: DeviceName = "auto",
    out: Out = Path("genesift-de"),
    overwrite: Overwrite = False,
) -> None:
    """Test every gene for differential expression, within each cohort and across them."""
    _run("de", locals())


@app.command()
def network(
    data: Data,
    case: Case = None,
    control: Control = None,
    label: Label = None,
    samples: Samples = None,
    cohort: CohortColumn = None,
    patient: Patient = None,
    patient_pattern: PatientPattern = None,
    validate: Validate = "auto",
    candidates: methods.Candidates = None,
    trees: methods.Trees = None,
    engine: methods.Engine = None,
    repeats: methods.Repeats = None,
    methylation: methods.Methylation = None,
    probe_map: methods.ProbeMap = None,
    mirna: methods.Mirna = None,
    mirna_targets: methods.MirnaTargets = None,
    network: methods.Network = None,
    time_course: methods.TimeCourse = None,
    keep_unlinked: methods.KeepUnlinked = None,
    fold_change: methods.FoldChange = None,
    beta_change: methods.BetaChange = None,
    fdr: methods.Fdr = None,
    hubs: methods.Hubs = None,
    min_degree: methods.MinDegree = None,
    lag: methods.Lag = None,
    seed: Seed = 0,
    device: DeviceName = "auto",
    out: Out = Path("genesift-network"),
    overwrite: Overwrite = False,
) -> None:
    """Narrow the genes by differential tests, network hubs and Granger arrows, and compare the stages."""
    _run("network", locals())


@app.command()
def demo(
    seed: Seed = 0, device: DeviceName = "auto", out: Out = Path("genesift-demo"), overwrite: Overwrite = False
) -> None:
    """Run find on a simulated study, and say how many planted genes came back."""
    _run("demo", locals())


@app.command()
def devices() -> None:
    """Show which hardware is usable."""
    with _talking_to_the_user():
        for device in genesift.devices():
            state = "usable" if device.usable else "not usable"
            typer.echo(f"{device.kind}: {device.description}, {state}{f' ({device.note})' if device.note else ''}")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    app(prog_name="genesift")
