"""The figures for a table of predictions, with 95% intervals from a bootstrap of patients."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from genesift.engine.studies.study import CASE, NO_CLASS
from genesift.engine.validation.auc import auc, ordered_pairs
from genesift.engine.validation.folds import patient_numbers
from genesift.kernels.arrays import Floats
from genesift.kernels.draws import task_key

REPLICATES = 2000
TAIL = 0.025
CELLS = ("true_positives", "false_negatives", "false_positives", "true_negatives")
_WEIGHTS_AT_ONCE = 4_000_000


def figures(predictions: pd.DataFrame, seed: int) -> dict[str, Any] | None:
    """The ``validation`` part of summary.json, or None if no sample has a class.

    A cohort's AUC is the mean over its folds, if the table has a column ``fold``.
    """
    table = predictions[predictions["y"] != NO_CLASS].reset_index(drop=True)
    if table.empty:
        return None
    random = np.random.default_rng(task_key(seed, "bootstrap"))
    y, scores, called = table["y"].to_numpy() == CASE, table["score"].to_numpy(), table["called"].to_numpy()
    cells = np.array([(y == case) & (called == call) for case in (True, False) for call in (1, 0)], float)
    table = table if "fold" in table else table.assign(fold=table["cohort"])
    parts = [(*key, group.index.to_numpy()) for key, group in table.groupby(["cohort", "fold"], sort=False)]
    parts = [(cohort, fold, rows) for cohort, fold, rows in parts if 0 < y[rows].sum() < len(rows)]

    pairs, counts = [], []
    for weights in _patient_weights(table, random):
        pairs.append(
            np.reshape([ordered_pairs(scores[r], y[r], weights[:, r]) for *_, r in parts], (-1, 2, len(weights)))
        )
        counts.append(cells @ weights.T)
    # Over its plain number of pairs, every fold weighs the same on average, and varies with its patients.
    plain = np.array([y[rows].sum() * (~y[rows]).sum() for *_, rows in parts])
    shares = np.concatenate(pairs, axis=2) / plain[:, None, None]
    folds = [{"cohort": cohort, "fold": fold, "auc": auc(scores[rows], y[rows])} for cohort, fold, rows in parts]

    cohorts, replicates, units = [], [], 0
    for name, group in table.groupby("cohort", sort=False):
        own = [k for k, part in enumerate(parts) if part[0] == name]
        entry = {"cohort": name, "samples": len(group), "cases": int(y[group.index].sum()), **_estimate("auc", None)}
        if own:
            replicates.append(shares[own, 0].sum(axis=0) / shares[own, 1].sum(axis=0))
            smaller = int(group.groupby("y")["patient"].nunique().min())
            entry |= _auc_estimate([folds[k]["auc"] for k in own], replicates[-1], smaller)
            units += smaller
        cohorts.append(entry)
    aucs = [entry["auc"] for entry in cohorts if entry["auc"] is not None]
    overall = _auc_estimate(aucs, np.mean(replicates, axis=0), units) if aucs else _estimate("auc", None)
    calls = _call_figures(cells.sum(axis=1), np.concatenate(counts, axis=1), random)
    return {**overall, "samples": len(table), "cases": int(y.sum()), **calls, "cohorts": cohorts, "folds": folds}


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
