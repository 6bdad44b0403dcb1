"""What ``de`` finds among three or more classes: a moderated F-test in each cohort, and each pair of classes.

An F-test has no direction, so cohorts cannot agree or differ in it. Across cohorts, each pair is therefore pooled as
two classes are, and a gene's p is that of its strongest pair, with Bonferroni's correction.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.study import Cohort, Study
from genesift.engine.records import unrecorded
from genesift.engine.stats.differential import ALPHA, FOLD_CHANGE, benjamini_hochberg
from genesift.engine.stats.gene_effects import (
    Advance,
    CohortDesign,
    across_cohorts,
    cohort_design,
    linear_effects,
)
from genesift.engine.stats.moderated_t import moderated_f
from genesift.kernels.arrays import Floats


class FCounts(NamedTuple):
    """Numbers of genes."""

    cohort: str
    classes: int
    tested: int
    p_under_005: int
    q_under_005: int


class Contrast(NamedTuple):
    """Fold changes are of the class ``label`` over the class ``against``. The counts are of genes."""

    label: str
    against: str
    cohorts: int
    consistent: int
    q_under_005: int


@dataclass(frozen=True, eq=False)
class ClassDifferences:
    genes: list[str]
    """Those with q < 0.05, strongest first."""
    tests: list[FCounts]
    contrasts: list[Contrast]
    designs: list[CohortDesign]
    by_cohort: pd.DataFrame = unrecorded()
    consensus: pd.DataFrame = unrecorded()
    pairs_by_cohort: pd.DataFrame = unrecorded()
    pairs: pd.DataFrame = unrecorded()
    """The consensus of each pair."""


def class_differences(study: Study, labels: tuple[str, ...], shared: pd.Index, advance: Advance) -> ClassDifferences:
    """``study.y`` holds indices in ``labels``. A pair is compared in the cohorts that have both of its classes."""
    by_cohort = pd.concat(map(_f_tests, study.cohorts), ignore_index=True)
    contrasts, within, across = [], [], []
    for pair in (pairs := list(combinations(range(len(labels)), 2))):
        if cohorts := [cohort for cohort in study.cohorts if np.isin(pair, cohort.y).all()]:
            label, against = (labels[code] for code in pair)
            tests, genes = _pair_tests(study.with_cohorts(cohorts), pair, shared)
            consistent, significant = int(genes["consistent"].sum()), int((genes["q"] < ALPHA).sum())
            contrasts.append(Contrast(label, against, len(cohorts), consistent, significant))
            within.append(_named(tests, label, against))
            across.append(_named(genes, label, against))
        advance(len(study.cohorts) / len(pairs))
    pooled = pd.concat(across, ignore_index=True)
    genes = _strongest_pairs(pooled, by_cohort if len(study.cohorts) == 1 else None)
    counts = [_counts(cohort, by_cohort[by_cohort["cohort"] == cohort.name]) for cohort in study.cohorts]
    found_genes, designs = genes["gene"][genes["q"] < ALPHA].tolist(), list(map(cohort_design, study.cohorts))
    return ClassDifferences(
        found_genes, counts, contrasts, designs, by_cohort, genes, pd.concat(within, ignore_index=True), pooled
    )


def _indicators(cohort: Cohort, first: int, reference: int) -> Floats:
    others = [code for code in np.unique(cohort.y) if code not in (first, reference)]
    return np.equal.outer(cohort.y, [first, *others]).astype(np.float64)


def _pair_tests(study: Study, pair: tuple[int, int], shared: pd.Index) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Within each cohort, and across them. The other classes stay in the model, and lend it their residuals."""
    found = across_cohorts(
        study, shared, lambda c: linear_effects(c, _indicators(c, *pair), FOLD_CHANGE), lambda _: None
    )
    if found.random_effects:
        return found.by_cohort, found.consensus
    own = found.by_cohort.set_index("gene")[["effect_size", "effect_size_se", "p", "q"]]
    return found.by_cohort, found.consensus.join(own, "gene")


def _f_tests(cohort: Cohort) -> pd.DataFrame:
    f, p = moderated_f(cohort, _indicators(cohort, cohort.y.min(), cohort.y.max()))
    return pd.DataFrame({"gene": cohort.genes, "cohort": cohort.name, "f": f, "p": p, "q": benjamini_hochberg(p)})


def _counts(cohort: Cohort, tests: pd.DataFrame) -> FCounts:
    under = (int((tests[name] < ALPHA).sum()) for name in ("p", "q"))
    return FCounts(cohort.name, len(np.unique(cohort.y)), int(tests["p"].count()), *under)


def _named(table: pd.DataFrame, label: str, against: str) -> pd.DataFrame:
    return table[["gene"]].assign(label=label, against=against).join(table.drop(columns="gene"))


def _strongest_pairs(pairs: pd.DataFrame, f_tests: pd.DataFrame | None) -> pd.DataFrame:
    """A row for each gene, strongest first. The ``f_tests`` of a single cohort give its p."""
    tested = pairs.dropna(subset="p")
    genes = _by_strength(tested, tested["z"].abs()).drop_duplicates("gene")
    if f_tests is None:
        genes = genes.assign(p=np.minimum(genes["p"] * genes["gene"].map(tested["gene"].value_counts()), 1))
    else:
        genes = genes.drop(columns=["p", "q"]).join(f_tests.set_index("gene")[["f", "p"]], "gene")
    genes = _by_strength(genes, genes["z"].abs() if f_tests is None else genes["f"])
    return genes.assign(q=benjamini_hochberg(genes["p"].to_numpy())).reset_index(drop=True)


def _by_strength(table: pd.DataFrame, statistic: pd.Series) -> pd.DataFrame:
    """By p, and by the statistic where p underflows. Rounding keeps a tie a tie."""
    logarithms = np.log(np.maximum(table["p"].to_numpy(np.float64), np.finfo(float).tiny))
    return table.take(np.lexsort((table["gene"].to_numpy(), -statistic.to_numpy().round(6), logarithms.round(9))))
