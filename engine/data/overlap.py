"""How far several studies repeat each other, by asking related questions of the same samples."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.study import Cohort, Study
from genesift.kernels.arrays import Floats, Ints

SAME_SAMPLES = 0.9
"""The least correlation between two tables' values, centred by gene, at which the same ids are the same samples."""
_GENES_COMPARED = 200


class _Part(NamedTuple):
    """One cohort of one study."""

    study: int
    cohort: Cohort
    contrast: Floats
    """Its samples' rows of the study's ``Design.contrast``, which is scaled to a norm of 1."""


def related_studies(studies: Sequence[Study]) -> Floats:
    """Studies × studies: the correlation that a noise gene's test statistics in the two would have, without its sign.

    It is 1 for one study given twice, and 0 for studies that share no sample or whose outcomes are unrelated.
    """
    by_name: dict[str, list[_Part]] = defaultdict(list)
    for k, study in enumerate(studies):
        contrast = study.design.contrast
        contrast = contrast / np.sqrt(np.linalg.norm(contrast.T @ contrast))
        for number, cohort in enumerate(study.cohorts):
            by_name[cohort.name].append(_Part(k, cohort, contrast[study.cohort_numbers == number]))
    products: dict[tuple[int, int], Floats | float] = defaultdict(float)
    for parts in by_name.values():
        for first, second in combinations(parts, 2):
            if rows := _shared_rows(first.cohort, second.cohort):
                products[first.study, second.study] += first.contrast[rows[0]].T @ second.contrast[rows[1]]
    related = np.eye(len(studies))
    for (i, j), product in products.items():
        related[i, j] = related[j, i] = min(float(np.linalg.norm(product)), 1.0)
    return related


def _shared_rows(first: Cohort, second: Cohort) -> tuple[Ints, Ints] | None:
    """Ids such as S1 recur in unrelated cohorts, so the values must agree too, unless there is no gene to tell by."""
    rows = _matches(pd.Index(first.samples["sample"]), pd.Index(second.samples["sample"]))
    if len(rows[0]) < 2:
        return None
    columns = _matches(first.genes, second.genes)
    if not len(columns[0]):
        return rows
    step = -(-len(columns[0]) // _GENES_COMPARED)
    one, other = (
        cohort.values[np.ix_(own, genes[::step])]
        for cohort, own, genes in zip((first, second), rows, columns, strict=True)
    )
    gaps = np.isnan(one + other).any(axis=0)
    one, other = (values[:, ~gaps] - values[:, ~gaps].mean(axis=0) for values in (one, other))
    return rows if np.vdot(one, other) >= SAME_SAMPLES * np.linalg.norm(one) * np.linalg.norm(other) else None


def _matches(first: pd.Index, second: pd.Index) -> tuple[Ints, Ints]:
    """The indices in each of the names that both have."""
    indices = second.get_indexer(first)
    return np.flatnonzero(indices >= 0), indices[indices >= 0]
