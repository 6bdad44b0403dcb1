"""The figures for a table of predictions, with 95% intervals from a bootstrap of patients."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.studies.study import CASE, CONTROL, NO_CLASS
from genesift.engine.validation.auc import auc, ordered_pairs
from genesift.engine.validation.folds import patient_numbers
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.draws import task_key

REPLICATES = 2000
TAIL = 0.025
CELLS = ("true_positives", "false_negatives", "false_positives", "true_negatives")
_WEIGHTS_AT_ONCE = 4_000_000


class _Part(NamedTuple):
    """The samples of one cohort in one fold, among which scores can be compared."""

    cohort: str
    fold: str
    rows: Ints
    scores: Floats
    y: Bools


def figures(predictions: pd.DataFrame, seed: int) -> dict[str, Any] | None:
    """The ``validation`` part of summary.json, or None if no sample has a class.

    A cohort's AUC is the mean over its folds, if the table has a column ``fold``.
    """
    table = predictions[predictions["y"] != NO_CLASS].reset_index(drop=True)
    if table.empty:
        return None
    random = np.random.default_rng(task_key(seed, "bootstrap"))
    y, called = table["y"].to_numpy() == CASE, table["called"].to_numpy()
    cells = np.array([(y == case) & (called == call) for case in (True, False) for call in (CASE, CONTROL)], float)
    parts = [
        _Part(str(cohort), str(fold), group.index.to_numpy(), group["score"].to_numpy(), y[group.index])
        for (cohort, fold), group in table.groupby(["cohort", "fold" if "fold" in table else "cohort"])
        if group["y"].nunique() == 2
    ]
    pairs, counts = [], []
    for weights in _patient_weights(table, random):
        each = [ordered_pairs(part.scores, part.y, weights[:, part.rows]) for part in parts]
        pairs.append(np.reshape(each, (len(parts), 2, len(weights))))
        counts.append(cells @ weights.T)
    calls = _call_figures(cells.sum(axis=1), np.concatenate(counts, axis=1), random)
    aucs = _auc_figures(table, parts, np.concatenate(pairs, axis=2))
    return {**aucs, "samples": len(table), "cases": int(y.sum()), **calls}


def _auc_figures(table: pd.DataFrame, parts: list[_Part], pairs: Floats) -> dict[str, Any]:
    """``pairs`` is parts × (ordered pairs, all pairs) × replicates."""
    # Over its plain number of pairs, every fold weighs the same on average, and varies with its patients.
    shares = pairs / np.array([part.y.sum() * (~part.y).sum() for part in parts])[:, None, None]
    aucs = [auc(part.scores, part.y) for part in parts]
    cohorts: list[dict[str, Any]] = []
    replicates, patients = [], 0
    for name, group in table.groupby("cohort", sort=False):
        estimate = _estimate("auc", None)
        if own := [k for k, part in enumerate(parts) if part.cohort == name]:
            replicates.append(shares[own, 0].sum(axis=0) / shares[own, 1].sum(axis=0))
            smaller_class = int(group.groupby("y")["patient"].nunique().min())
            estimate = _auc_estimate([aucs[k] for k in own], replicates[-1], smaller_class)
            patients += smaller_class
        cohorts.append({"cohort": name, "samples": len(group), "cases": int((group["y"] == CASE).sum()), **estimate})
    means = [cohort["auc"] for cohort in cohorts if cohort["auc"] is not None]
    overall = _auc_estimate(means, np.mean(replicates, axis=0), patients) if means else _estimate("auc", None)
    folds = [{"cohort": part.cohort, "fold": part.fold, "auc": value} for part, value in zip(parts, aucs, strict=True)]
    return {**overall, "cohorts": cohorts, "folds": folds}


def _patient_weights(table: pd.DataFrame, random: np.random.Generator) -> Iterator[Floats]:
    """Blocks of replicates × samples, in which a patient's samples share one random weight of mean 1.

    Unlike resampled counts, these weights (the Bayesian bootstrap's) never empty a class of a small fold.
    A gamma shape of 1 − 2/n gives a mean over n patients its unbiased variance, where 1 gives too little.
    """
    patients = patient_numbers(table)
    peers = table.assign(number=patients).groupby(["cohort", "y"])["number"].transform("nunique")
    shape = np.maximum(1 - 2 / peers.groupby(patients).min().to_numpy(), 0.5)
    step = max(1, _WEIGHTS_AT_ONCE // len(table))
    for first in range(0, REPLICATES, step):
        yield random.gamma(shape, 1 / shape, (min(step, REPLICATES - first), len(shape)))[:, patients]


def _estimate(name: str, value: float | None, replicates: Floats | None = None) -> dict[str, Any]:
    if value is None or replicates is None or np.isnan(value):
        return {name: None, f"{name}_interval": None}
    low, high = np.quantile(replicates, [TAIL, 1 - TAIL])
    return {name: float(value), f"{name}_interval": [float(min(low, value)), float(max(high, value))]}


def _auc_estimate(aucs: list[float], replicates: Floats, patients: int) -> dict[str, Any]:
    """``patients`` is the size of the smaller class."""
    value = float(np.mean(aucs))
    if value not in (0.0, 1.0):
        return _estimate("auc", value, replicates)
    # No replicate undoes a perfect order. That many independent pairs are all in order with probability AUCⁿ.
    bound = TAIL ** (1 / patients)
    return {"auc": value, "auc_interval": [bound, 1.0] if value else [0.0, 1 - bound]}


def call_metrics(counts: Floats) -> dict[str, Floats]:
    """From the four ``CELLS`` along the first axis. NaN where a figure is undefined."""
    tp, fn, fp, tn = counts
    with np.errstate(divide="ignore", invalid="ignore"):
        sensitivity, specificity = tp / (tp + fn), tn / (tn + fp)
        margins = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
        return {
            "sensitivity": sensitivity,
            "specificity": specificity,
            "ppv": tp / (tp + fp),
            "npv": tn / (tn + fn),
            "accuracy": (tp + tn) / (tp + fn + fp + tn),
            "balanced_accuracy": (sensitivity + specificity) / 2,
            "f_score": 2 * tp / (2 * tp + fp + fn),
            # Calls that are all alike say nothing of the class, so their correlation is 0.
            "mcc": np.where(margins > 0, (tp * tn - fp * fn) / np.sqrt(margins), 0 * (sensitivity + specificity)),
        }


def _call_figures(counts: Floats, replicates: Floats, random: np.random.Generator) -> dict[str, Any]:
    # Jeffreys's half a patient in each cell keeps ten right calls out of ten from claiming certainty.
    smoothed = call_metrics(replicates + random.gamma(0.5, size=replicates.shape))
    found: dict[str, Any] = {"called": int(counts.sum()), **dict(zip(CELLS, map(int, counts), strict=True))}
    for name, value in call_metrics(counts).items():
        found |= _estimate(name, float(value), smoothed[name])
    cases, controls = counts[:2].sum(), counts[2:].sum()
    guessed = call_metrics(np.array([cases, 0, controls, 0] if cases > controls else [0, cases, 0, controls]))
    found["larger_class_guess"] = {name: None if np.isnan(value) else float(value) for name, value in guessed.items()}
    return found


def add_rank_sums(validation: dict[str, Any], predictions: pd.DataFrame) -> None:
    """Give each cohort the two-sided p of Wilcoxon's rank-sum test. Its scores must come from one model."""
    for entry in validation["cohorts"]:
        entry["rank_sum_p"] = None
        if entry["auc"] is not None:
            from scipy.stats import mannwhitneyu

            own = predictions[predictions["cohort"] == entry["cohort"]]
            entry["rank_sum_p"] = mannwhitneyu(*(own["score"][own["y"] == y] for y in (CASE, CONTROL))).pvalue
