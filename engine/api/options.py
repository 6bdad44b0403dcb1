"""What each command takes. ``--help`` is made from this module, so it imports no numerical library."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, field
from functools import partial
from numbers import Real
from os.path import isfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from genesift.engine.errors import InputError, check_share
from genesift.engine.methods.options import BUILT_IN, FIXED_PANEL, ForestOptions, StageOptions
from genesift.engine.options.declaration import NO_OPTION, KeywordOptions, Keywords, Options, changed, count, option
from genesift.engine.options.groups import (
    CALLS,
    MAX_PANELS,
    MAX_SIZE,
    MAX_TASKS,
    MOST,
    OWN_SIZE,
    SCALINGS,
    SHARED_BY,
    CommandOptions,
    DeviceOptions,
    HardwareOptions,
    Names,
    OnePath,
    OutputOptions,
    Paths,
    ProgressOptions,
    ReadingOptions,
    ThresholdOptions,
)

if TYPE_CHECKING:
    from genesift.engine.io.gene_lists import Genes
    from genesift.engine.io.training import Data
    from genesift.engine.model.signature import Signature
    from genesift.engine.model.strategy import Strategy

_DATA = "Cohort folders with expression.* and samples.*, expression files, or a study.toml."
_columns = partial(option, kind=list[str], metavar="COLUMNS")
_genes = partial(option, kind=str, metavar="FILE|GENES")
_list = partial(_genes, None, panel="Gene lists: a file, or names with commas", recorded=False)


class StudyCommand(CommandOptions, ReadingOptions, kw_only=False):
    data: "Data" = option(..., _DATA, kind=list[Path], recorded=False)


class SharedByOptions(KeywordOptions):
    shared_by: str = option(
        MOST,
        "Use the genes that most cohorts have, or only those that all have.",
        choices=SHARED_BY,
        panel="Reading the data",
        recorded=False,
    )


class GeneListOptions(SharedByOptions):
    genes: "Genes | None" = _list("Search only these genes, such as those that the target assay measures.")
    exclude: "Genes | None" = _list("Never choose these genes.")
    require: "Genes | None" = _list("Keep these genes in every signature.")


class SeedOptions(KeywordOptions):
    seed: int = option(0, "Fixes the result, on any device.")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "seed", operator.index(self.seed))


class ValidationOptions(SeedOptions):
    validate: str = option(
        "auto", "auto holds out each cohort, or five folds if there are under three.", choices=("auto", "none")
    )


class ScalingOptions(KeywordOptions):
    scaling: str | None = option(
        None, "How new samples are scaled.", choices=SCALINGS, shown="sample, or frozen for one cohort"
    )


class AdjustOptions(KeywordOptions):
    adjust: Names = _columns(
        None,
        "Compare the classes net of these columns of the sample sheet, such as age,site. 'none' adjusts for nothing.",
        shown="technical columns and sex, where they go with the label",
    )


def _check_positive(flag: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < float("inf"):
        raise InputError(f"--{flag} must be a number above 0, not {value!r}.")


class ClinicOptions(KeywordOptions):
    horizon: float | None = option(
        None,
        "For survival: the time of the time-dependent AUC, in the units of --time.",
        _check_positive,
        panel=CALLS,
        shown="about the median time to an event",
    )
    prevalence: float | None = option(
        None, "The share of cases among those to be tested, for their PPV and NPV.", check_share, panel=CALLS
    )
    covariates: Names = _columns(
        None, "Columns of the sample sheet, such as age,sex: what does the signature add to them?", panel=CALLS
    )
    categorical: Names = _columns(None, "Those of them whose numbers are codes for categories.", panel=CALLS)


_null = partial(option, panel="What chance would give")


class NullOptions(KeywordOptions):
    panels: int = _null(0, "Random panels of the same size, refitted on the same folds.", count(0, MAX_PANELS))
    permutations: int = _null(0, "Repeats of the whole procedure on permuted labels.", count(0, MAX_TASKS))


class SearchCommand(StudyCommand):
    """A command that also takes its strategies' options, which the strategies check."""

    strategy_groups: ClassVar[tuple[type[Options], ...]] = tuple(BUILT_IN.values())
    strategy_options: Keywords = field(default_factory=dict, metadata=NO_OPTION)
    """Those that were given."""


class SignatureCommand(SearchCommand, GeneListOptions, AdjustOptions, ScalingOptions, ThresholdOptions):
    @property
    def reading(self) -> dict[str, Any]:
        return changed(self, ReadingOptions, GeneListOptions)


class FindOptions(SignatureCommand, ValidationOptions, ClinicOptions, NullOptions, HardwareOptions, OutputOptions):
    """Find a signature, and validate the whole procedure on held-out samples."""

    command = "find"
    strategy: "str | Strategy | None" = option(
        None,
        f"How genes are chosen: {', '.join(BUILT_IN)}, or a plug-in's name, which adds its options.",
        kind=str,
        shown="rdfs",
    )
    size: int | None = option(None, "The most genes that the signature may have.", count(1, MAX_SIZE))
    panels: int = 2000
    permutations: int | None = _null(  # type: ignore[assignment]
        None,
        "Repeats of the whole procedure on permuted labels, for its p-value. 0 runs none.",
        count(0, MAX_TASKS),
        shown="up to 100, where they add under a fifth to the run",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("permutations", "covariates", "prevalence"):
            if getattr(self, name) and self.validate == "none":
                raise InputError(f"--{name} needs held-out figures, so it cannot go with --validate none.")


class NetworkOptions(SearchCommand, SharedByOptions, ScalingOptions, ValidationOptions, DeviceOptions, OutputOptions):
    """Narrow the genes by differential tests, network hubs and Granger arrows, and compare the stages."""

    command = "network"
    strategy_groups = (StageOptions, ForestOptions)

    @property
    def reading(self) -> dict[str, Any]:
        return changed(self, ReadingOptions, SharedByOptions)


def _parse_sizes(texts: list[str]) -> list[int | None]:
    parts = [part.strip() for text in texts for part in text.split(",")]
    if odd := [part for part in parts if part != OWN_SIZE and not (part.isdecimal() and len(part) < 20)]:
        raise ValueError(f"{odd[0]!r} is neither a whole number nor 'own'.")
    return [None if part == OWN_SIZE else int(part) for part in parts]


def _parse_panels(texts: list[str]) -> list[str | list[str]]:
    """In a list, a lone name would count as a gene of one panel."""
    return [text if "," in text or isfile(text) else [text] for text in texts]  # noqa: PTH113


class CompareOptions(SignatureCommand, SeedOptions, NullOptions, HardwareOptions, OutputOptions):
    """Rank strategies and sizes on identical folds. The same command resumes."""

    command = "compare"
    strategy: "str | Strategy | Iterable[str | Strategy]" = option(
        "all", "A strategy, or several with commas. ttest is always run.", kind=list[str], commas=True
    )
    size: int | str | Iterable[int | str | None] | None = option(
        None,
        "The most genes, or several such sizes. 'own' leaves it to the strategy.",
        kind=list[str],
        commas=True,
        parse=_parse_sizes,
        shown=OWN_SIZE,
    )
    panel: "Genes | Iterable[Genes] | None" = _genes(
        None,
        "Judge a published panel: a gene list, signed as GBP5,DUSP3,-KLF2 or weighted, or each set of a GMT file.",
        kind=list[str],
        parse=_parse_panels,
        panel=FIXED_PANEL,
    )


class SweepOptions(CommandOptions, HardwareOptions, OutputOptions, kw_only=False):
    """Run studies, strategies, settings, seeds and permutations from a file. The same command resumes."""

    command = "sweep"
    plan: OnePath | Mapping[str, Any] = option(..., "A TOML file.", kind=Path)
    _: KW_ONLY
    dry_run: bool = option(False, "Count the tasks, and run none.")


class PredictOptions(CommandOptions, ReadingOptions, ClinicOptions, SeedOptions, OutputOptions, kw_only=False):
    """Score new samples with a locked signature, and validate it where they have labels."""

    command = "predict"
    signature: "Signature | OnePath" = option(..., "The signature.json that find wrote, or its folder.", kind=Path)
    data: "Data" = option(..., _DATA, kind=list[Path], recorded=False)
    _: KW_ONLY
    scaling: str | None = option(
        None,
        "Keep the training scale, rescale within each new cohort, or scale on known controls.",
        choices=SCALINGS,
        shown="the signature's",
    )
    reference: "Data | None" = option(
        None,
        "Known controls from the new platform, about 8. Even one sample can then be called.",
        kind=list[Path],
        recorded=False,
    )
    mixed: bool = option(False, "Each cohort holds both cases and controls: give calls without labels.")
    refit: bool = option(False, "Also cross-validate a new model on the same genes, within each labelled cohort.")
    panel: "Genes | Iterable[Genes] | None" = _genes(
        None,
        "Also score a published panel, such as GBP5,DUSP3,-KLF2, a file of weights or each set of a GMT file.",
        kind=list[str],
        parse=_parse_panels,
        recorded=False,
    )

    @property
    def reading(self) -> dict[str, Any]:
        """The classes are chosen after reading, since the signature has labels of its own."""
        return {name: value for name, value in super().reading.items() if name not in ("case", "control", "classes")}


class DemoOptions(CommandOptions, SeedOptions, DeviceOptions, OutputOptions):
    """Run find on a simulated study, and say how many planted genes came back."""

    command = "demo"


class DeOptions(StudyCommand, SharedByOptions, AdjustOptions, DeviceOptions, OutputOptions):
    """Test every gene for differential expression, within each cohort and across them."""

    command = "de"


def _check_percentage(flag: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) <= 100:
        raise InputError(f"--{flag} must be a percentage above 0 and at most 100, not {value!r}.")


_PATTERNS, _SPLIT = "Components and clusters", "Training and validation sets"
_patterns, _split = partial(option, panel=_PATTERNS), partial(option, panel=_SPLIT)


class ExploreOptions(StudyCommand, OutputOptions):
    """Look for batch effects and clusters, and split the samples into a training and a validation set."""

    command = "explore"
    top: float = _patterns(10, "The percentage of genes to keep, from the most variable.", _check_percentage)
    variation: str = _patterns(
        "auto",
        "auto ranks genes by coefficient of variation, or by standard deviation if values go below zero.",
        choices=("auto", "cv", "sd"),
    )
    components: int = _patterns(10, "The most principal components to report.", count(1, 100))
    within_cohorts: bool = _patterns(False, "Use z-scores within each cohort, to see past the cohorts' differences.")
    batch: Names = _columns((), "Columns of batches whose names do not say so.", panel=_PATTERNS)
    split: bool = _split(True, "Write the two sets as cohort folders.")
    strata: Names = _columns((), "Columns to balance, beside the cohort and the label.", panel=_SPLIT)
    every: int = _split(3, "One patient in this many goes to the validation set.", count(2, 100))


_traits, _chosen = partial(_columns, None, panel="Traits"), partial(option, None, panel="Genes")


class AssociateOptions(StudyCommand, OutputOptions):
    """Describe the cohorts, and relate genes or a signature's score to clinical traits or to survival."""

    command = "associate"
    trait: Names = _traits("Columns to regress each gene on, with commas between them.")
    covariates: Names = _traits("Columns to adjust for, such as age,sex.")
    categorical: Names = _traits("Columns whose numbers are codes for categories.")
    describe: Names = _traits("More columns for the cohort table.")
    separate: bool = option(False, "Give each trait its own model, whatever its VIF.", panel="Traits")
    genes: "Genes | None" = _genes(None, "Regress only these: a file of genes, or names with commas.", panel="Genes")
    signature: "Signature | OnePath | None" = _chosen(
        "A signature.json or its folder. Only its genes are regressed, and its score too.", kind=Path
    )
    scaling: str | None = _chosen("How samples are scaled for the score.", choices=SCALINGS, shown="as for predict")
    reference: "Data | None" = _chosen(
        "Known controls from the same platform, on which the score is scaled.", kind=list[Path]
    )

    @property
    def reading(self) -> dict[str, Any]:
        """Its traits are regressors, and no outcome."""
        return {name: value for name, value in super().reading.items() if name not in ("trait", "uncensored")}


class NormalizeOptions(CommandOptions, OutputOptions, kw_only=False):
    """Turn raw microarray files into a table of log2 expression, by RMA."""

    command = "normalize"
    data: Paths = option(..., "CEL, Agilent or Illumina files, plain or gzipped, or their folder.", kind=list[Path])
    _: KW_ONLY
    cdf: OnePath | None = option(None, "The layout of the CEL files' chip, text or binary.", kind=Path)
    chip: str | None = option(None, "The chip that the CDF is for, if it has another name than in the CEL files.")
    channel: str | None = option(
        None, "Where two-colour Agilent arrays have their samples.", choices=("green", "red"), shown="green"
    )


class InspectOptions(CommandOptions, kw_only=False):
    """Show what a file holds, which columns could be the label, and the find command to try."""

    command = "inspect"
    path: OnePath = option(..., "An expression file, a cohort folder or a platform.", kind=Path, metavar="file")
    _: KW_ONLY
    samples: Paths = option((), "Its sample sheet, if it has none of its own.", kind=Path)


class FetchOptions(CommandOptions, ProgressOptions, kw_only=False):
    """Download GEO series and their platforms into a cache."""

    command = "fetch"
    accessions: str | Iterable[str] = option(..., "Series (GSE10072) or platforms (GPL96).", kind=list[str])
    _: KW_ONLY
    cache: OnePath | None = option(
        None, "The folder for the files.", kind=Path, shown="GENESIFT_CACHE, or your user's cache folder"
    )
    server: str | None = option(
        None, "The address of GEO's files, or of a mirror.", shown="GENESIFT_GEO_SERVER, or NCBI's"
    )
    timeout: int = option(60, "Seconds to wait for a silent server.", count(1, 3600))
    retries: int = option(4, "Further tries for each file.", count(0, 10))
    refresh: bool = option(False, "Fetch files again though they are in the cache.")


COMMANDS: dict[str, type[CommandOptions]] = {
    kind.command: kind
    for kind in (
        FindOptions,
        PredictOptions,
        CompareOptions,
        SweepOptions,
        DeOptions,
        ExploreOptions,
        NetworkOptions,
        AssociateOptions,
        InspectOptions,
        FetchOptions,
        NormalizeOptions,
        DemoOptions,
    )
}
"""In the order of ``--help``."""
