"""The commands that run many searches."""

from os.path import isfile
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter

from genesift.cli.methods import CANDIDATES, FORESTS, PROBIT, RDFS, STAGES, STEPWISE, fixed_panel
from genesift.cli.options import (
    CLUSTER,
    DEVICE,
    GENE_LISTS,
    READING,
    SEED,
    SIGNATURE,
    Data,
    Group,
    nulls,
    option,
    results,
    with_options,
)
from genesift.cli.running import run

_COMPARE: Group = {
    "strategy": option(
        list[str], "A strategy, or several with commas or by repeating it. ttest is always run.", shown="all"
    ),
    "size": option(list[str], "The most genes; several likewise. 'own' leaves it to the strategy.", shown="own"),
}
_SWEEP: Group = {"dry_run": option(bool, "Count the tasks, and run none.", "--dry-run")}


def _size(text: str) -> int | None:
    if text != "own" and not (text.isdecimal() and len(text) < 20):
        raise BadParameter(f"{text!r} is neither a whole number nor 'own'.", param_hint="--size")
    return None if text == "own" else int(text)


@with_options(
    READING,
    _COMPARE,
    GENE_LISTS,
    SIGNATURE,
    nulls("0"),
    CANDIDATES,
    RDFS,
    PROBIT,
    fixed_panel(several=True),
    STEPWISE,
    FORESTS,
    STAGES,
    SEED,
    DEVICE,
    CLUSTER,
    results("compare"),
)
def compare(data: Data, **options: Any) -> None:
    """Rank strategies and sizes on identical folds. The same command resumes."""
    sizes = [_size(part.strip()) for text in options.pop("size") or () for part in text.split(",")]
    # In a list, a lone name would count as a gene of one panel.
    panels = [text if "," in text or isfile(text) else [text] for text in options.pop("panel") or ()]  # noqa: PTH113
    run("compare", data=data, size=sizes or None, panel=panels or None, **options)


@with_options(_SWEEP, DEVICE, CLUSTER, results("sweep"))
def sweep(plan: Annotated[Path, Argument(help="A TOML file.", show_default=False)], **options: Any) -> None:
    """Run studies, strategies, settings, seeds and permutations from a file. The same command resumes."""
    run("sweep", plan=plan, **options)
