"""Figures for many rows of out-of-fold votes at once."""

import numpy as np

from genesift.engine.validation.auc import mean_cohort_aucs
from genesift.engine.validation.figures import call_metrics
from genesift.kernels.arrays import Bools, Floats, Ints

CRITERIA = {"accuracy": "accuracy", "balanced-accuracy": "balanced_accuracy", "mcc": "mcc", "auc": "auc"}
"""What stepwise selection can raise, and the name of each among the figures."""


def vote_figures(votes: Floats, y: Bools, cohorts: Ints) -> dict[str, Floats]:
    """A value of each figure for each row of votes. A majority calls a case, and AUC is the mean over cohorts."""
    called = votes > 0.5
    counts = np.array([(calls & truth).sum(axis=1) for truth in (y, ~y) for calls in (called, ~called)], float)
    return {"auc": mean_cohort_aucs(votes, y, cohorts), **call_metrics(counts)}
