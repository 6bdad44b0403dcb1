"""The commands that run the papers' stages on their own."""

from functools import partial
from pathlib import Path
from typing import Any

from genesift.cli.methods import CANDIDATES, FORESTS, STAGES
from genesift.cli.options import DEVICE, READING, SCALINGS, SEED, VALIDATE, Data, Group, option, results, with_options
from genesift.cli.running import run

_patterns = partial(option, rich_help_panel="Components and clusters")
PATTERNS: Group = {
    "top": _patterns(float, "The percentage of genes to keep, from the most variable.", shown="10"),
    "variation": _patterns(
        str,
        "auto ranks genes by coefficient of variation, or by standard deviation if values go below zero.",
        default="auto",
        metavar="auto|cv|sd",
    ),
    "components": _patterns(int, "The most principal components to report.", shown="10"),
    "within_cohorts": _patterns(
        bool, "Use z-scores within each cohort, to see past the cohorts' differences.", "--within-cohorts"
    ),
    "batch": _patterns(list[str], "Columns of batches whose names do not say so.", metavar="COLUMNS"),
}
_split = partial(option, rich_help_panel="Training and validation sets")
SPLIT: Group = {
    "split": _split(bool, "Write the two sets as cohort folders.", "--split/--no-split", default=True),
    "strata": _split(list[str], "Columns to balance, beside the cohort and the label.", metavar="COLUMNS"),
    "every": _split(int, "One patient in this many goes to the validation set.", shown="3"),
}
_traits = partial(option, rich_help_panel="Traits")
TRAITS: Group = {
    "trait": _traits(list[str], "Columns to regress each gene on, with commas between them.", metavar="COLUMNS"),
    "covariates": _traits(list[str], "Columns to adjust for, such as age,sex.", metavar="COLUMNS"),
    "categorical": _traits(list[str], "Columns whose numbers are codes for categories.", metavar="COLUMNS"),
    "describe": _traits(list[str], "More columns for the cohort table.", metavar="COLUMNS"),
    "separate": _traits(bool, "Give each trait its own model, whatever its VIF.", "--separate"),
}
_chosen = partial(option, rich_help_panel="Genes")
CHOSEN: Group = {
    "genes": _chosen(str, "Regress only these: a file of genes, or names with commas.", metavar="FILE|GENES"),
    "signature": _chosen(Path, "A signature.json or its folder. Only its genes are regressed, and its score too."),
    "scaling": _chosen(str, "How samples are scaled for the score.", shown="as for predict", metavar=SCALINGS),
    "reference": _chosen(list[Path], "Known controls from the same platform, on which the score is scaled."),
}


@with_options(READING, DEVICE, results("de"))
def de(data: Data, **options: Any) -> None:
    """Test every gene for differential expression, within each cohort and across them."""
    run("de", data=data, **options)


@with_options(READING, PATTERNS, SPLIT, results("explore"))
def explore(data: Data, **options: Any) -> None:
    """Look for batch effects and clusters, and split the samples into a training and a validation set."""
    run("explore", data=data, **options)


@with_options(READING, VALIDATE, CANDIDATES, FORESTS, STAGES, SEED, DEVICE, results("network"))
def network(data: Data, **options: Any) -> None:
    """Narrow the genes by differential tests, network hubs and Granger arrows, and compare the stages."""
    run("network", data=data, **options)


@with_options(TRAITS, CHOSEN, READING, results("associate"))
def associate(data: Data, **options: Any) -> None:
    """Describe the cohorts, and regress genes or a signature's score on clinical traits."""
    run("associate", data=data, **options)
