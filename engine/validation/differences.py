"""The difference between two AUCs on the same held-out patients."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.studies.study import NO_CLASS
from genesift.engine.validation.bootstrap import AucBootstrap, auc_interval, interval
from genesift.kernels.arrays import Floats

NOISE = 0.02
"""Between training sets, AUCs differ by about this much, which a bootstrap of held-out patients does not see."""


class Estimate(NamedTuple):
    auc: float
    replicates: Floats
    """Estimates from one bootstrap weigh the patients alike in each replicate, so their differences are paired."""


class Difference(NamedTuple):
    difference: float
    difference_interval: list[float]
    verdict: str
    """``better``, ``worse`` or ``within noise``."""


def paired_difference(estimate: Estimate, rival: Estimate) -> Difference:
    difference = estimate.auc - rival.auc
    low, high = interval(difference, estimate.replicates - rival.replicates)
    verdict = "within noise" if low <= 0 <= high or abs(difference) <= NOISE else "better" if low > 0 else "worse"
    return Difference(difference, [low, high], verdict)


def compare_scores(predictions: pd.DataFrame, columns: dict[str, str], seed: int) -> dict[str, Any] | None:
    """The AUC of each column of scores under its name, and the last one's less the first's. None without an AUC."""
    table = predictions[predictions["y"] != NO_CLASS].reset_index(drop=True)
    bootstrap, folds = AucBootstrap(table, seed), pd.factorize(table["fold"])[0]
    estimates, found = [], dict[str, Any]()
    for name, column in columns.items():
        if not (cohorts := bootstrap.cohorts(table[column].to_numpy(np.float64), folds)):
            return None
        aucs, replicates, _ = zip(*cohorts.values(), strict=True)
        estimates.append(estimate := Estimate(float(np.mean(aucs)), np.mean(replicates, axis=0)))
        patients = [bootstrap.patients[k] for k in cohorts]
        found |= {name: estimate.auc, f"{name}_interval": auc_interval(*estimate, patients)}
    return found | paired_difference(estimates[-1], estimates[0])._asdict()
