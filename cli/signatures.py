"""The commands that make and use a signature."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from genesift.cli.methods import CANDIDATES, FORESTS, PROBIT, RDFS, STAGES, STEPWISE, fixed_panel
from genesift.cli.options import (
    CLINIC,
    CLUSTER,
    DEVICE,
    GENE_LISTS,
    READING,
    SCALINGS,
    SEED,
    SIGNATURE,
    VALIDATE,
    Data,
    Group,
    nulls,
    option,
    results,
    with_options,
)
from genesift.cli.running import run

_FIND: Group = {
    "strategy": option(
        str,
        "How genes are chosen: rdfs, probit, forest, ttest, lasso, mrmr, forward, tsp, random or panel.",
        shown="rdfs",
    ),
    "size": option(int, "The most genes that the signature may have."),
}
_PREDICT: Group = {
    "scaling": option(
        str,
        "Keep the training scale, rescale within each new cohort, or scale on known controls.",
        shown="the signature's",
        metavar=SCALINGS,
    ),
    "reference": option(
        list[Path], "Known controls from the new platform, about 8. Even one sample can then be called."
    ),
    "mixed": option(bool, "Each cohort holds both cases and controls: give calls without labels.", "--mixed"),
    "refit": option(bool, "Also cross-validate a new model on the same genes, within each labelled cohort.", "--refit"),
}


@with_options(
    READING,
    _FIND,
    GENE_LISTS,
    SIGNATURE,
    CLINIC,
    VALIDATE,
    nulls("2000"),
    CANDIDATES,
    RDFS,
    PROBIT,
    fixed_panel(several=False),
    STEPWISE,
    FORESTS,
    STAGES,
    SEED,
    DEVICE,
    CLUSTER,
    results("find"),
)
def find(data: Data, **options: Any) -> None:
    """Find a signature, and validate the whole procedure on held-out samples."""
    run("find", data=data, **options)


@with_options(READING, _PREDICT, CLINIC, SEED, results("predict"))
def predict(
    signature: Annotated[Path, Argument(help="The signature.json that find wrote.", show_default=False)],
    data: Data,
    **options: Any,
) -> None:
    """Score new samples with a locked signature, and validate it where they have labels."""
    run("predict", signature=signature, data=data, **options)


@with_options(SEED, DEVICE, results("demo"))
def demo(**options: Any) -> None:
    """Run find on a simulated study, and say how many planted genes came back."""
    run("demo", **options)
