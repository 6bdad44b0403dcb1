"""The two nulls of ``find``: random panels, and the whole procedure on permuted labels."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from genesift.engine.progress import progress_bar
from genesift.engine.results.result import Result
from genesift.engine.strategies.base import Context
from genesift.engine.studies.study import Study
from genesift.engine.sweeps.completion import Hardware, completed
from genesift.engine.sweeps.grid import Grid, enter
from genesift.engine.sweeps.leaderboard import failure_rows
from genesift.engine.sweeps.tally import permuted_aucs
from genesift.engine.validation.bootstrap import TAIL
from genesift.engine.validation.permutations import p_value
from genesift.engine.validation.procedure import Procedure, training_of
from genesift.engine.validation.random_panels import mean_over_folds, random_aucs
from genesift.kernels.arrays import Bools, Floats


def random_panel_null(
    procedure: Procedure,
    study: Study,
    folds: Mapping[str, Bools],
    chosen: pd.DataFrame,
    panels: int,
    context: Context,
    progress: bool,
) -> Floats:
    """Each random panel's held-out AUC. In a fold, it has as many genes as that fold has in ``chosen``."""
    sizes, (strategy, _, scaling, _) = chosen["fold"].value_counts(), procedure
    with progress_bar("Random panels", len(folds), progress) as advance:
        context = context._replace(advance=advance)
        each = [
            random_aucs(strategy, scaling, study, training_of(study, held), held, int(sizes[name]), panels, context)
            for name, held in folds.items()
        ]
    return np.asarray(mean_over_folds(each))


def permutation_null(
    procedure: Procedure,
    study: Study,
    seed: int,
    permutations: int,
    hardware: Hardware,
    out: Path | None,
    progress: bool,
) -> tuple[Floats, list[str]]:
    """The held-out AUC under each permutation (NaN where a task failed), and the causes of the failures."""
    entry, (strategy, size, _, rule) = enter("study", study, procedure.scaling), procedure
    grid = Grid([entry], [strategy], [size], [seed], permutations, rule=rule, observed=False)
    with completed(grid, out, hardware, progress) as done:
        aucs = np.array(list(permuted_aucs(grid, grid.settings[0], size, done.store)))
        return aucs, [row[-1] for row in failure_rows(grid, done.store)]


def add_null(result: Result, name: str, null: Floats) -> None:
    low, median, high = np.quantile(null, [TAIL, 0.5, 1 - TAIL]).tolist()
    p = p_value(result.summary["validation"]["auc"], null)
    result.summary["nulls"][name] = {"count": len(null), "median_auc": median, "auc_range": [low, high], "p": p}
    result.tables[f"{name}.csv"] = pd.DataFrame({"auc": null})


def add_permutations(result: Result, null: Floats, causes: list[str]) -> None:
    if not np.isnan(null).all():
        add_null(result, "permutations", null[~np.isnan(null)])
    result.summary["tasks"] = {"failed": len(causes)}
    if causes:
        result.summary["cautions"].append(f"{np.isnan(null).sum():,} permutations failed and are left out: {causes[0]}")
