"""The genes that vary most, and the samples' principal components and clusters on them. Labels play no part."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform
from sklearn.decomposition import PCA

from genesift.engine.data.scaling import observed_mean, value_range
from genesift.engine.data.study import Cohort, Study
from genesift.engine.errors import InputError
from genesift.engine.names import counted, listing
from genesift.engine.records import unrecorded
from genesift.kernels.arrays import Bools, Floats

LARGEST_FULL_SVD = 500
"""Of the matrix's shorter side. Past it, Lanczos finds the top components alone, as exactly."""
SMALLEST_SHARE = 1e-12
"""Of the variance. A component with less is rounding error."""
MAX_SAMPLES = 10_000
MAX_CLUSTERED_GENES = 6_000
"""A tenth of 60,000. Memory grows with the square of a tree's leaves."""
CV, SD, EQUAL = "cv", "sd", "equal"
MIN_KEPT = 10
"""Fewer genes give no usable correlation between two samples."""
MAX_NEGATIVE_SHARE = 0.01
"""Of a cohort's values. With more, zero is no floor, and a mean is no measure of size."""
FLOOR_SHARE = 0.9
"""A gene that has its lowest value in this share of the samples is barely detected, and its CV is huge."""
EQUAL_RATIO = 1.01
"""Of the 95th to the 5th percentile of the genes' deviations. Only standardised genes come under it."""
_BLOCK = 1024
"""Genes at a time, so that no step copies a whole cohort."""


@dataclass(frozen=True, eq=False)
class GeneFilter:
    measure: str
    ranked: int
    genes: pd.DataFrame = unrecorded()
    """A row for each gene, the most variable first."""
    notes: list[str] = unrecorded()

    @property
    def kept(self) -> list[str]:
        return list(self.genes["gene"][self.genes["kept"]])


def most_variable(study: Study, requested: str, percent: float) -> GeneFilter:
    """Deviations are pooled within cohorts, so that a gene is not chosen for differing between platforms."""
    sums = sum(map(_sums, study.cohorts[1:]), _sums(study.cohorts[0]))
    mean, sd = sums["total"] / sums["count"], (sums["squares"] / sums["df"]) ** 0.5
    reasons = {
        "missing in over half of the samples": (2 * sums["count"] < len(study)).to_numpy(),
        "without variation in any cohort": (sums["varies"] == 0).to_numpy(),
    }
    usable = ~np.logical_or.reduce(list(reasons.values()))
    _check_any(usable, study, "varies and has values in half of the samples. Give a table of measured values.")
    measure, notes = _choose_measure(study, requested, mean[usable], sd[usable])
    if measure == CV:
        reasons["barely detected"] = (sums["at_floor"] >= FLOOR_SHARE * sums["count"]).to_numpy()
        usable &= ~reasons["barely detected"]
        _check_any(usable, study, "rises above its lowest value in over a tenth of the samples. Use --variation sd.")

    left_out = np.select(list(reasons.values()), list(reasons), "")
    notes += [f"Not ranked: {counted(n, 'gene')} {why}." for why in reasons if (n := int((left_out == why).sum()))]
    variation = (sd / mean if measure == CV else sd).where(usable)
    table = pd.DataFrame({"gene": study.genes, "mean": mean, "sd": sd, "variation": variation, "left_out": left_out})
    table = table.sort_values(["variation", "gene"], ascending=[False, True], ignore_index=True)
    ranked = int(usable.sum())
    count = ranked if measure == EQUAL else min(ranked, max(MIN_KEPT, math.ceil(round(ranked * percent / 100, 9))))
    table.insert(4, "kept", table.index < count)
    return GeneFilter(measure, ranked, table, notes)


def filled_values(study: Study, standardised: bool) -> Floats:
    """Samples × genes. A gap takes its gene's mean in the cohort, or in the study where the cohort has none."""
    values = np.vstack([_z_scores(cohort) if standardised else _filled(cohort.values) for cohort in study.cohorts])
    return _filled(values)


def _filled(values: Floats) -> Floats:
    return np.where(np.isnan(values), observed_mean(values), values)


def _z_scores(cohort: Cohort) -> Floats:
    sums = _sums(cohort)
    sd = ((sums["squares"] / sums["df"]) ** 0.5).where(sums["varies"] > 0).to_numpy()
    return np.nan_to_num((cohort.values - observed_mean(cohort.values)) / sd)


def _sums(cohort: Cohort) -> pd.DataFrame:
    """For each gene, statistics that add up over cohorts."""
    blocks = (cohort.values[:, start : start + _BLOCK] for start in range(0, len(cohort.genes), _BLOCK))
    return pd.concat(map(_block_sums, blocks), ignore_index=True)


def _block_sums(values: Floats) -> pd.DataFrame:
    count, (low, high) = (~np.isnan(values)).sum(axis=0), value_range(values)
    return pd.DataFrame(
        {
            "count": count,
            "df": np.maximum(count - 1, 0),
            "total": np.nansum(values, axis=0),
            "squares": np.nansum((values - observed_mean(values)) ** 2, axis=0),
            "varies": (high > low).astype(np.int64),
            "at_floor": (values == low).sum(axis=0),
        }
    )


def _choose_measure(study: Study, requested: str, mean: pd.Series, sd: pd.Series) -> tuple[str, list[str]]:
    at_zero = study.genes[mean.index[mean <= 0]]
    if requested == CV and len(at_zero):
        raise InputError(
            f"{study.cohorts[0].source}: the mean of {listing(at_zero)} is not above zero, so there is no "
            "coefficient of variation. Use --variation sd."
        )
    if requested != "auto":
        return requested, []
    if not len(at_zero) and all(np.mean(cohort.values < 0) <= MAX_NEGATIVE_SHARE for cohort in study.cohorts):
        return CV, []
    if sd.quantile(0.95) < EQUAL_RATIO * sd.quantile(0.05):
        return EQUAL, ["The genes all have the same standard deviation, as z-scores do, so the filter keeps them all."]
    return SD, [
        "Values go below zero, as log ratios do. A coefficient of variation would pick the genes whose mean is "
        "nearest to zero, so the filter uses the standard deviation."
    ]


def _check_any(usable: Bools, study: Study, lack: str) -> None:
    if not usable.any():
        raise InputError(f"{study.cohorts[0].source}: no gene {lack}")


class Component(NamedTuple):
    component: str
    variance: float
    share: float
    cumulative_share: float


class Components(NamedTuple):
    scores: pd.DataFrame
    """Samples × components."""
    loadings: pd.DataFrame
    """Genes × components. Each has unit length, and its largest entry is positive."""
    variance: list[Component]


def principal_components(values: Floats, genes: list[str], most: int) -> Components:
    solver = "full" if min(values.shape) <= LARGEST_FULL_SVD else "arpack"
    pca = PCA(min(most, *values.shape), svd_solver=solver, random_state=0)
    scores = pca.fit_transform(values)
    count = int((pca.explained_variance_ratio_ > SMALLEST_SHARE).sum())
    names, shares = [f"PC{k + 1}" for k in range(count)], pca.explained_variance_ratio_[:count]
    return Components(
        pd.DataFrame(scores[:, :count], columns=names),
        pd.DataFrame(pca.components_[:count].T, index=genes, columns=names),
        list(map(Component, names, pca.explained_variance_, shares, np.cumsum(shares))),
    )


class Tree(NamedTuple):
    leaves: pd.DataFrame
    """In drawing order. ``branch`` is 1 or 2, for the two sides of the last merge."""
    merges: pd.DataFrame
    """After ``node``, SciPy's linkage matrix for the leaves in that order."""


def cluster(rows: Floats, names: pd.DataFrame) -> Tree:
    """``names`` describes the rows, and becomes the table of leaves."""
    count = len(rows)
    merges = linkage(_pearson_distances(rows), "average") if count > 1 else np.empty((0, 4))
    order = leaves_list(merges) if count > 1 else np.zeros(1, np.int64)
    nodes = np.arange(count, 2 * count - 1)
    left, right = np.concatenate([np.argsort(order), nodes])[merges[:, :2].astype(np.int64)].T
    sizes = np.concatenate([np.ones(count), merges[:, 3]]).astype(np.int64)
    first_branch = sizes[left[-1]] if count > 1 else 1
    leaves = names.iloc[order].reset_index(drop=True).assign(branch=1 + (np.arange(count) >= first_branch))
    return Tree(
        leaves.reset_index(names="node"),
        pd.DataFrame({"node": nodes, "left": left, "right": right, "distance": merges[:, 2], "size": sizes[count:]}),
    )


def _pearson_distances(rows: Floats) -> Floats:
    """One matrix product, where ``pdist`` would loop over pairs. A constant row correlates with nothing."""
    units = rows - rows.mean(axis=1, keepdims=True)
    units /= np.where(np.ptp(rows, axis=1) > 0, np.linalg.norm(units, axis=1), np.inf)[:, None]
    correlations = squareform(units @ units.T, checks=False)
    distances: Floats = np.clip(1 - correlations, 0, 2)
    return distances
