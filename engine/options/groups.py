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
STAGES = "The stages before the forests, each optional"
CALLS = "Calls, and their worth in the clinic"
CLUSTER, RESULTS = "Running on a cluster", "Results"
_reading = partial(option, panel="Reading the data", recorded=False)
_outcome = partial(option, panel="Other outcomes than cases and controls", recorded=False)
_omics = partial(option, panel=STAGES, recorded=False)


class SheetOptions(KeywordOptions):
    """How a cohort's sample sheet and values are understood, whether they come from files or from memory."""

    case: Labels = _reading(None, "The label of the cases.", kind=list[str])
    control: Labels = _reading(
        None, "The label of the controls. Samples with other labels are left out.", kind=list[str]
    )
    classes: Labels = _outcome(None, "Three or more labels to tell apart, with commas between them.", kind=list[str])
    time: str | None = _outcome(None, "The column of survival or follow-up times.", metavar="COLUMN")
    event: str | None = _outcome(
        None, "The column that tells events from censored times. COLUMN=VALUE names the event.", metavar="COLUMN"
    )
    trait: Names = _outcome(None, "The column of a numeric trait to predict.", kind=str, metavar="COLUMN")
    uncensored: bool = _outcome(False, "Take a trait as it is, though it looks like a censored survival time.")
    label: str | None = _reading(None, "The sample sheet's column of labels.", shown="label")
    cohort: str | None = _reading(None, "A column by which to split the samples into cohorts.")
    patient: str | None = _reading(
        None,
        "The column of patient ids, or 'none' if all samples are unrelated.",
        shown="patient, participant, individual, subject or donor",
    )
    patient_pattern: str | None = _reading(
        None,
        "'auto' to join ids that differ in a mark that goes with the label, or a regular expression that picks the "
        "patient out of that column or the sample id.",
    )
    shared_patients: str | None = _reading(
        None,
        "ids: a patient id is one person in every cohort. none: samples that look like one person's are not.",
        choices=SHARED_PATIENTS,
        shown="found by their profiles, and by unique ids",
    )
    scale: str | None = _reading(
        None,
        "How the values are stored. Counts and linear ones are logged, and a qPCR's Ct values are negated.",
        choices=SCALES,
        shown="by their look",
    )
    reference_genes: Names = _reading(
        None,
        "Genes on which to normalise each sample's Ct values or counts, with commas between them.",
        kind=list[str],
        shown="NanoString's housekeeping genes",
    )


class FileOptions(KeywordOptions):
    samples: Paths = _reading((), "The sample sheet of each expression file, in their order.", kind=list[Path])
    platform: Paths = _reading(
        (),
        "A GEO platform file, or a two-column map of ids to genes. Of several, each cohort takes the one that fits. "
        "'none' keeps a file's own ids.",
        kind=list[Path],
    )


class OmicsOptions(KeywordOptions):
    methylation: OnePath | None = _omics(None, "A cohort folder of beta values, of the same patients.", kind=Path)
    probe_map: OnePath | None = _omics(
        None, "Each methylation probe's genes.", kind=Path, shown="probe_to_gene.* in that folder"
    )
    mirna: OnePath | None = _omics(None, "A cohort folder of log2 miRNA values, of the same patients.", kind=Path)
    mirna_targets: OnePath | None = _omics(None, "Each miRNA's target genes.", kind=Path)
    network: Paths | None = _omics(None, "An edge list: CSV, TSV, SIF, STRING or GeneMANIA.", kind=list[Path])
    time_course: OnePath | None = _omics(None, "A cohort folder whose sheet has a column of times.", kind=Path)
    keep_unlinked: bool = _omics(False, "Methylation and miRNA patients who are not in the study are other people.")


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
        None, "Take the most specific threshold that finds this share of the training cases."
    )
    min_specificity: float | None = _minimum(
        None, "Take the most sensitive threshold that clears this share of the training controls."
    )


def _check_device(flag: str, device: Any) -> None:
    check_choice(flag, getattr(device, "kind", device), DEVICES)


class DeviceOptions(KeywordOptions):
    device: "str | Device" = option(
        "auto", "auto gives large batches to a CUDA card.", _check_device, choices=DEVICES, kind=str, recorded=False
    )


_cluster = partial(option, panel=CLUSTER, recorded=False)


class HardwareOptions(DeviceOptions):
    workers: int | None = _cluster(
        None, "Start a local cluster of this many workers, at most one for each GPU or core.", count(1, 10_000)
    )
    scheduler: str | None = _cluster(None, "Join the dask scheduler at this address instead.")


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
