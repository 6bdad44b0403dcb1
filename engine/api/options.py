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
    READING,
    SCALING,
    SCALINGS,
    SELECTION,
    SHARED_BY,
    VALIDATION,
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
_list = partial(_genes, None, panel="Gene lists (a file, or comma-separated names)", recorded=False)


class StudyCommand(CommandOptions, ReadingOptions, kw_only=False):
    data: "Data" = option(..., _DATA, kind=list[Path], recorded=False)


class SharedByOptions(KeywordOptions):
    shared_by: str = option(
        MOST,
        "Use the genes that most cohorts have, or only those that all have.",
        choices=SHARED_BY,
        panel=READING,
        recorded=False,
    )


class GeneListOptions(SharedByOptions):
    genes: "Genes | None" = _list("Search only these genes, such as those that the target assay measures.")
    exclude: "Genes | None" = _list("Never select these genes.")
    require: "Genes | None" = _list("Keep these genes in every signature.")


class SeedOptions(KeywordOptions):
    seed: int = option(0, "The random seed. The same seed gives the same result on any device.")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "seed", operator.index(self.seed))


class ValidationOptions(SeedOptions):
    validate: str = option(
        "auto",
        "auto: leave-one-cohort-out cross-validation, or five-fold with fewer than three cohorts. none: no validation.",
        choices=("auto", "none"),
        panel=VALIDATION,
    )


class ScalingOptions(KeywordOptions):
    scaling: str | None = option(
        None,
        "How new samples are put on the training scale. sample: each on its own anchor genes. frozen: with the "
        "training means and SDs. cohort: z-scores within the new cohort. reference: against known controls.",
        choices=SCALINGS,
        shown="sample, or frozen for one cohort",
        panel=SCALING,
    )


class AdjustOptions(KeywordOptions):
    adjust: Names = _columns(
        None,
        "Adjust for these confounders (columns of the sample sheet), such as age,site. 'none' turns adjustment off.",
        shown="technical columns and sex, if associated with the outcome",
        panel=SCALING,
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
        None,
        "The prevalence of cases in the target population, such as 0.05, for PPV and NPV.",
        check_share,
        panel=CALLS,
    )
    covariates: Names = _columns(
        None, "Clinical covariates, such as age,sex, over which to test the signature's added value.", panel=CALLS
    )
    categorical: Names = _columns(
        None, "Covariates to treat as categorical, although they are coded as numbers.", panel=CALLS
    )


_null = partial(option, panel=VALIDATION)


class NullOptions(KeywordOptions):
    panels: int = _null(
        0,
        "The number of random gene panels to compare with, of the same size and refitted on the same folds.",
        count(0, MAX_PANELS),
    )
    permutations: int = _null(
        0,
        "The number of outcome permutations for the p-value. Each reruns gene selection and validation.",
        count(0, MAX_TASKS),
    )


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
    """Find a gene signature, and cross-validate it with gene selection repeated in every fold."""

    command = "find"
    strategy: "str | Strategy | None" = option(
        None,
        f"The gene selection method: {', '.join(BUILT_IN)}, or a plug-in's name, which adds its options.",
        kind=str,
        shown="rdfs",
        panel=SELECTION,
    )
    size: int | None = option(
        None, "The maximum number of genes in the signature.", count(1, MAX_SIZE), panel=SELECTION
    )
    panels: int = 2000
    permutations: int | None = _null(  # type: ignore[assignment]
        None,
        "Outcome permutations for the p-value. Each reruns gene selection and validation. 0 runs none.",
        count(0, MAX_TASKS),
        shown="up to 100, if they add under 20% to the run time",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("permutations", "covariates", "prevalence"):
            if getattr(self, name) and self.validate == "none":
                raise InputError(f"--{name} needs held-out metrics, so it cannot be combined with --validate none.")


class NetworkOptions(SearchCommand, SharedByOptions, ScalingOptions, ValidationOptions, DeviceOptions, OutputOptions):
    """Filter genes by differential tests, network hubs and Granger causality, and compare the stages."""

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
    """Compare gene selection strategies and signature sizes on identical folds. Rerun it to resume."""

    command = "compare"
    strategy: "str | Strategy | Iterable[str | Strategy]" = option(
        "all",
        "The strategies to compare, comma-separated. ttest is always run, as the baseline.",
        panel=SELECTION,
        kind=list[str],
        commas=True,
    )
    size: int | str | Iterable[int | str | None] | None = option(
        None,
        "Maximum numbers of genes, such as 5,10,20. 'own' lets each strategy choose its size.",
        kind=list[str],
        commas=True,
        parse=_parse_sizes,
        shown=OWN_SIZE,
        panel=SELECTION,
    )
    panel: "Genes | Iterable[Genes] | None" = _genes(
        None,
        "Evaluate a published panel: a gene list, signed as GBP5,DUSP3,-KLF2 or weighted, or each set of a GMT file.",
        kind=list[str],
        parse=_parse_panels,
        panel=FIXED_PANEL,
    )


class SweepOptions(CommandOptions, HardwareOptions, OutputOptions, kw_only=False):
    """Benchmark a grid of studies, strategies and settings from a TOML file. Rerun it to resume."""

    command = "sweep"
    plan: OnePath | Mapping[str, Any] = option(
        ..., "A TOML file that lists the studies, strategies and settings.", kind=Path
    )
    _: KW_ONLY
    dry_run: bool = option(False, "Count the tasks without running them.")


class PredictOptions(CommandOptions, ReadingOptions, ClinicOptions, SeedOptions, OutputOptions, kw_only=False):
    """Score new samples with a locked signature, and validate it where their outcome is known."""

    command = "predict"
    signature: "Signature | OnePath" = option(..., "The signature.json that find wrote, or its folder.", kind=Path)
    data: "Data" = option(..., _DATA, kind=list[Path], recorded=False)
    _: KW_ONLY
    scaling: str | None = option(
        None,
        "How the samples are put on the training scale. sample: each on its own anchor genes. frozen: with the "
        "training means and SDs. cohort: z-scores within each new cohort. reference: against known controls.",
        choices=SCALINGS,
        shown="the signature's",
    )
    reference: "Data | None" = option(
        None,
        "About 8 known controls from the new platform, for reference scaling. Even a single sample can then be called.",
        kind=list[Path],
        recorded=False,
    )
    mixed: bool = option(
        False,
        "With cohort scaling, predict unlabelled samples too: each cohort is a mix like the training samples, such as "
        "both cases and controls.",
    )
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
    """Run find on a simulated study, and report how many planted genes were recovered."""

    command = "demo"


class DeOptions(StudyCommand, SharedByOptions, AdjustOptions, DeviceOptions, OutputOptions):
    """Test every gene for differential expression, within each cohort and across them."""

    command = "de"


def _check_percentage(flag: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) <= 100:
        raise InputError(f"--{flag} must be a percentage above 0 and at most 100, not {value!r}.")


_PATTERNS, _SPLIT = "PCA and clustering", "Training and validation sets"
_patterns, _split = partial(option, panel=_PATTERNS), partial(option, panel=_SPLIT)


class ExploreOptions(StudyCommand, OutputOptions):
    """Look for batch effects and clusters, and split the samples into a training and a validation set."""

    command = "explore"
    top: float = _patterns(10, "The percentage of most variable genes to keep.", _check_percentage)
    variation: str = _patterns(
        "auto",
        "auto ranks genes by coefficient of variation, or by standard deviation if values go below zero.",
        choices=("auto", "cv", "sd"),
    )
    components: int = _patterns(10, "The maximum number of principal components to report.", count(1, 100))
    within_cohorts: bool = _patterns(
        False, "Use z-scores within each cohort, to remove the differences between cohorts."
    )
    batch: Names = _columns((), "Columns to treat as batches, besides those recognised by name.", panel=_PATTERNS)
    split: bool = _split(True, "Write the two sets as cohort folders.")
    strata: Names = _columns(
        (), "Columns on which to stratify the split, besides the cohort and the outcome.", panel=_SPLIT
    )
    every: int = _split(3, "One patient in this many goes to the validation set.", count(2, 100))


_traits, _chosen = partial(_columns, None, panel="Traits"), partial(option, None, panel="Genes")


class AssociateOptions(StudyCommand, OutputOptions):
    """Describe the cohorts, and relate genes or a signature's score to clinical traits or to survival."""

    command = "associate"
    trait: Names = _traits("Clinical traits (columns of the sample sheet) to regress each gene on, comma-separated.")
    covariates: Names = _traits("Columns to adjust for, such as age,sex.")
    categorical: Names = _traits("Columns to treat as categorical, although they are coded as numbers.")
    describe: Names = _traits("More columns for the cohort table.")
    separate: bool = option(
        False, "Give each trait its own model, whatever its variance inflation factor (VIF).", panel="Traits"
    )
    genes: "Genes | None" = _genes(None, "Test only these genes: a file, or comma-separated names.", panel="Genes")
    signature: "Signature | OnePath | None" = _chosen(
        "A signature.json or its folder. Only its genes and its score are tested.", kind=Path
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
    """Normalise raw microarray files to a table of log2 expression (RMA)."""

    command = "normalize"
    data: Paths = option(..., "CEL, Agilent or Illumina files, plain or gzipped, or their folder.", kind=list[Path])
    _: KW_ONLY
    cdf: OnePath | None = option(None, "The chip definition file (CDF) for the CEL files, text or binary.", kind=Path)
    chip: str | None = option(None, "The chip that the CDF is for, if it has another name than in the CEL files.")
    channel: str | None = option(
        None,
        "The channel that holds the samples on two-colour Agilent arrays.",
        choices=("green", "red"),
        shown="green",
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
    timeout: int = option(60, "Seconds to wait for the server to respond.", count(1, 3600))
    retries: int = option(4, "The number of retries for each file.", count(0, 10))
    refresh: bool = option(False, "Download files again even if they are cached.")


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
