"""The groups of options that the layers under ``api`` take."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from genesift.engine.errors import check_choice, check_share
from genesift.engine.options.declaration import KeywordOptions, Options, changed, count, declared, option

if TYPE_CHECKING:
    from genesift.kernels.devices.base import Device

OnePath: TypeAlias = str | PathLike[str]
Paths: TypeAlias = OnePath | Iterable[OnePath]
Labels: TypeAlias = str | int | Sequence[str | int] | None
"""One label, several, or none."""
Names: TypeAlias = str | Sequence[str] | None
"""Columns of the sample sheet, in a list or with commas between them."""

SCALES, SCALINGS, DEVICES = (
    ("counts", "linear", "log", "ct"),
    ("sample", "frozen", "cohort", "reference"),
    ("auto", "cpu", "cuda"),
)
SHARED_PATIENTS = ("ids", "none")
MAX_SIZE, MAX_PANELS, MAX_TASKS = 1_000_000, 1_000_000, 100_000_000
MOST = "most"
SHARED_BY = (MOST, "all")
OWN_SIZE = "own"
"""Among sizes, a strategy's own."""
STAGES = "Multi-omics and network filters (forest strategy, each optional)"
CALLS = "Decision threshold and clinical utility"
OUTCOME = "Outcome: two classes, several classes, survival or a numeric trait"
SELECTION, VALIDATION = "Gene selection", "Validation and significance"
SCALING, READING, PATIENTS = "Scaling and confounders", "Reading the data", "Cohorts and patients"
HARDWARE, RESULTS = "GPU and cluster", "Output"
_reading = partial(option, panel=READING, recorded=False)
_patients = partial(option, panel=PATIENTS, recorded=False)
_outcome = partial(option, panel=OUTCOME, recorded=False)
_hardware = partial(option, panel=HARDWARE, recorded=False)
_omics = partial(option, panel=STAGES, recorded=False)


class SheetOptions(KeywordOptions):
    """How a cohort's sample sheet and values are understood, whether they come from files or from memory."""

    case: Labels = _outcome(None, "The label of the cases, such as tumour.", kind=list[str])
    control: Labels = _outcome(
        None, "The label of the controls. Samples with other labels are left out.", kind=list[str]
    )
    classes: Labels = _outcome(
        None, "Three or more class labels, comma-separated, for a multi-class outcome.", kind=list[str]
    )
    time: str | None = _outcome(None, "The column of survival or follow-up times. Needs --event.", metavar="COLUMN")
    event: str | None = _outcome(
        None,
        "The column of event status (event or censored). COLUMN=VALUE names the value that marks an event.",
        metavar="COLUMN",
    )
    trait: Names = _outcome(None, "The column of a numeric trait to predict.", kind=str, metavar="COLUMN")
    uncensored: bool = _outcome(
        False, "Accept a --trait that looks like a survival time: none of its values is censored."
    )
    label: str | None = _outcome(None, "The sample sheet's column of class labels.", shown="label")
    cohort: str | None = _patients(None, "The column by which to split the samples into cohorts.")
    patient: str | None = _patients(
        None,
        "The column of patient ids, or 'none' if all samples are unrelated. A patient's samples stay in one fold.",
        shown="patient, participant, individual, subject or donor",
    )
    patient_pattern: str | None = _patients(
        None,
        "A regular expression that extracts the patient from the patient column or the sample id, or 'auto' to pair "
        "ids that differ only by class, such as P1_T and P1_N.",
    )
    shared_patients: str | None = _patients(
        None,
        "How to find patients who are in the study twice. ids: equal patient ids are one person in every cohort. "
        "none: treat near-duplicate samples as different people.",
        choices=SHARED_PATIENTS,
        shown="detected from expression profiles and unique ids",
    )
    scale: str | None = _reading(
        None,
        "The scale of the input values. Counts and linear values are log2-transformed, and qPCR Ct values are negated.",
        choices=SCALES,
        shown="detected from the values",
    )
    reference_genes: Names = _reading(
        None,
        "Housekeeping genes on which to normalise each sample's Ct values or counts, comma-separated.",
        kind=list[str],
        shown="NanoString's housekeeping genes",
    )


class FileOptions(KeywordOptions):
    samples: Paths = _reading(
        (), "The sample sheet of each expression file, in the same order as the files.", kind=list[Path]
    )
    platform: Paths = _reading(
        (),
        "Maps probes to genes: a GEO platform file, or a two-column table. If several are given, each cohort uses the "
        "one that matches its ids. 'none' keeps a file's own ids.",
        kind=list[Path],
    )


class OmicsOptions(KeywordOptions):
    methylation: OnePath | None = _omics(
        None, "A cohort folder of methylation beta values from the same patients.", kind=Path
    )
    probe_map: OnePath | None = _omics(
        None, "A table that maps methylation probes to genes.", kind=Path, shown="probe_to_gene.* in that folder"
    )
    mirna: OnePath | None = _omics(None, "A cohort folder of log2 miRNA values from the same patients.", kind=Path)
    mirna_targets: OnePath | None = _omics(None, "A table of miRNAs and their target genes.", kind=Path)
    network: Paths | None = _omics(
        None, "A gene network, as an edge list: CSV, TSV, SIF, STRING or GeneMANIA.", kind=list[Path]
    )
    time_course: OnePath | None = _omics(
        None,
        "Time-course expression for the Granger tests: a cohort folder whose sample sheet has a column of times.",
        kind=Path,
    )
    keep_unlinked: bool = _omics(
        False, "Also use methylation and miRNA samples whose patient ids are not in the study, as different people."
    )


class ReadingOptions(SheetOptions, FileOptions, OmicsOptions):
    """What every command passes on to ``read_study``."""


_minimum = partial(option, check=partial(check_share, up_to_one=True), panel=CALLS)


@dataclass(frozen=True, eq=False, repr=False)
class ThresholdOptions(Options):
    threshold: str | None = option(
        None,
        "The metric that the threshold maximises on the training samples.",
        choices=("youden", "f-score"),
        shown="youden",
        panel=CALLS,
    )
    min_sensitivity: float | None = _minimum(
        None, "Use the most specific threshold with at least this training sensitivity, such as 0.9."
    )
    min_specificity: float | None = _minimum(
        None, "Use the most sensitive threshold with at least this training specificity, such as 0.9."
    )


def _check_device(flag: str, device: Any) -> None:
    check_choice(flag, getattr(device, "kind", device), DEVICES)


class DeviceOptions(KeywordOptions):
    device: "str | Device" = _hardware(
        "auto",
        "Where to compute. auto uses a CUDA GPU, if there is one, for large workloads.",
        _check_device,
        choices=DEVICES,
        kind=str,
    )


class HardwareOptions(DeviceOptions):
    workers: int | None = _hardware(
        None, "Start a local dask cluster of this many workers, at most one for each GPU or core.", count(1, 10_000)
    )
    scheduler: str | None = _hardware(None, "Use the existing dask scheduler at this address.")


class ProgressOptions(KeywordOptions):
    progress: bool = option(True, "Show progress bars in a terminal or a notebook.", has_flag=False, recorded=False)


class OutputOptions(ProgressOptions):
    out: OnePath | None = option(None, "The folder for the result files.", kind=Path, panel=RESULTS, recorded=False)
    overwrite: bool = option(False, "Replace an earlier run's results in that folder.", panel=RESULTS, recorded=False)

    @property
    def folder(self) -> Path | None:
        return None if self.out is None else Path(self.out)


class CommandOptions(KeywordOptions):
    """All that a command takes. A subclass's docstring is the command's line in ``--help``."""

    command: ClassVar[str]

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords for ``read_study`` that were given."""
        return changed(self, ReadingOptions) if isinstance(self, ReadingOptions) else {}

    @property
    def settings(self) -> dict[str, Any]:
        """For summary.json: the recorded options, as they were given."""
        return {name: getattr(self, name) for name, one in declared(type(self)).items() if one.recorded}
