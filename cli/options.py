"""The options that commands share, in groups. One whose default is None keeps the engine's default."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from typer import Argument, Option

Group: TypeAlias = dict[str, tuple[Any, Any]]
"""Each option's annotation and default, by its keyword in the API."""
Command: TypeAlias = Callable[..., None]

Data = Annotated[
    list[Path],
    Argument(
        help="Cohort folders with expression.* and samples.*, expression files, or a study.toml.", show_default=False
    ),
]


def option(
    kind: Any, text: str, *names: str, default: Any = None, shown: str | None = None, **more: Any
) -> tuple[Any, Any]:
    """``shown`` describes the engine's default."""
    return Annotated[kind | None, Option(*names, help=text, show_default=shown or default is not None, **more)], default


def with_options(*groups: Group) -> Callable[[Command], Command]:
    """Give a command these options after its own. It gets them as keywords."""

    def extend(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
            for group in groups
            for name, (annotation, default) in group.items()
        ]
        command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        command.__annotations__ |= {parameter.name: parameter.annotation for parameter in shared}
        return command

    return extend


_reading = partial(option, rich_help_panel="Reading the data")
READING: Group = {
    "case": _reading(list[str], "The label of the cases. Repeat it for several."),
    "control": _reading(list[str], "The label of the controls. Samples with other labels are left out."),
    "label": _reading(str, "The sample sheet's column of labels.", shown="label"),
    "samples": _reading(list[Path], "The sample sheet of an expression file, once for each."),
    "cohort": _reading(str, "A column by which to split the samples into cohorts."),
    "patient": _reading(
        str,
        "The column of patient ids, or 'none' if all samples are unrelated.",
        shown="patient, participant, individual, subject or donor",
    ),
    "patient_pattern": _reading(
        str, "A regular expression that picks the patient out of that column, or out of the sample id."
    ),
    "platform": _reading(
        list[Path], "A GEO platform file, or a two-column map of ids to genes. Repeat it for several platforms."
    ),
    "scale": _reading(
        str,
        "How the values are stored. Counts and linear ones are logged.",
        shown="by their look",
        metavar="counts|linear|log",
    ),
}
VALIDATE: Group = {
    "validate": option(
        str, "auto holds out each cohort, or five folds if there are under three.", default="auto", metavar="auto|none"
    )
}
SEED: Group = {"seed": option(int, "Fixes the result, on any device.", default=0)}
DEVICE: Group = {
    "device": option(str, "auto takes a CUDA card that passes a check.", default="auto", metavar="auto|cpu|cuda")
}
_cluster = partial(option, rich_help_panel="Running on a cluster")
CLUSTER: Group = {
    "workers": _cluster(int, "Start a local cluster of this many workers, at most one for each GPU or core."),
    "scheduler": _cluster(str, "Join the dask scheduler at this address instead."),
}
SCALINGS = "frozen|cohort|reference"
_calls = partial(option, rich_help_panel="Calls, and their worth in the clinic")
SIGNATURE: Group = {
    "scaling": option(str, "How new samples are scaled.", shown="frozen for one cohort", metavar=SCALINGS),
    "threshold": _calls(
        str, "What the threshold raises on training samples.", shown="youden", metavar="youden|f-score"
    ),
    "min_sensitivity": _calls(float, "Take the most specific threshold that finds this share of the training cases."),
    "min_specificity": _calls(float, "Take the most sensitive one that clears this share of the training controls."),
}
CLINIC: Group = {
    "prevalence": _calls(float, "The share of cases among those to be tested, for their PPV and NPV."),
    "covariates": _calls(
        list[str],
        "Columns of the sample sheet, such as age,sex: what does the signature add to them?",
        metavar="COLUMNS",
    ),
    "categorical": _calls(list[str], "Those of them whose numbers are codes for categories.", metavar="COLUMNS"),
}
_lists = partial(option, rich_help_panel="Gene lists: a file, or names with commas", metavar="FILE|GENES")
GENE_LISTS: Group = {
    "genes": _lists(str, "Search only these genes, such as those that the target assay measures."),
    "exclude": _lists(str, "Never choose these genes."),
    "require": _lists(str, "Keep these genes in every signature."),
}


def nulls(panels: str) -> Group:
    panel = partial(option, rich_help_panel="What chance would give")
    return {
        "panels": panel(int, "Random panels of the same size, refitted on the same folds.", shown=panels),
        "permutations": panel(int, "Repeats of the whole procedure on permuted labels.", shown="0"),
    }


def results(command: str) -> Group:
    panel = partial(option, rich_help_panel="Results")
    return {
        "out": panel(Path, "The folder for the result files.", default=Path(f"genesift-{command}")),
        "overwrite": panel(bool, "Replace an earlier run's results in that folder.", "--overwrite"),
    }
