"""The strata of an adjusted study. A case is only ever compared with the controls of its own stratum."""

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import Outcome, Y
from genesift.engine.data.study import Study
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.draws import draws

STRATUM = "stratum"
"""A column of the samples that only an adjusted study has, such as ``sex=F, plate=2``. It counts within a cohort."""


def stratum_numbers(samples: pd.DataFrame) -> Ints:
    """A number for each stratum of each cohort. A cohort that is not adjusted is one stratum."""
    keys = [name for name in ("cohort", STRATUM) if name in samples]
    return np.asarray(samples.groupby(keys, sort=False, dropna=False).ngroup(), np.int64)


def study_strata(study: Study) -> Ints:
    return stratum_numbers(study.samples) if study.adjustment.columns else study.cohort_numbers


class Within:
    """An outcome's metric over the pairs of samples that share a stratum. With one stratum, it is the plain metric."""

    def __init__(self, outcome: Outcome, y: Y, strata: Ints) -> None:
        self._outcome, masks = outcome, outcome.with_contrast(y, strata).values()
        pairs = [outcome.pairs(y[mask]) for mask in masks]
        self.parts: list[tuple[Bools, Y, float]] = [
            (mask, y[mask], count / sum(pairs)) for mask, count in zip(masks, pairs, strict=True)
        ]
        """For each stratum that has a contrast: its rows, their ``y``, and its share of the pairs."""

    def __bool__(self) -> bool:
        return bool(self.parts)

    def metric(self, scores: Floats) -> float:
        return sum(share * self._outcome.metric(scores[rows], y) for rows, y, share in self.parts)

    def metrics(self, scores: Floats) -> Floats:
        metrics = self._outcome.metrics
        each = [
            share * metrics(scores if rows.all() else scores.compress(rows, axis=1), y) for rows, y, share in self.parts
        ]
        return np.asarray(np.sum(each, axis=0))

    def weighted_metric(self, scores: Floats, weights: Floats) -> Floats:
        metric = self._outcome.weighted_metric
        each = [
            share * metric(scores[rows], y, weights if rows.all() else weights[:, rows])
            for rows, y, share in self.parts
        ]
        return np.asarray(np.sum(each, axis=0))


def within_groups(outcome: Outcome, y: Y, groups: Ints, strata: Ints) -> dict[int, tuple[Bools, Within]]:
    """The rows and the metric of each group, such as a cohort, in which some stratum has a contrast."""
    masks = outcome.with_contrast(y, groups).items()
    return {k: (rows, within) for k, rows in masks if (within := Within(outcome, y[rows], strata[rows]))}


def compared_patients(outcome: Outcome, y: Y, patients: Ints, strata: Ints) -> Ints:
    """``Outcome.counts``, summed over the strata that have a contrast."""
    masks = outcome.with_contrast(y, strata).values()
    counts = [outcome.counts(y[mask], patients[mask]) for mask in masks]
    return np.asarray(np.sum([(0, 0), *counts], axis=0))


def balancing_weights(samples: pd.DataFrame, outcome: Outcome) -> Floats:
    """Weights that give both classes of a cohort one mix of strata, and keep each class's total.

    A sample weighs as the other class's share of its stratum does (overlap weights: Li et al., JASA 2018).
    """
    if STRATUM not in samples:
        return np.ones(len(samples))
    strata, classes = stratum_numbers(samples), np.argmax(outcome.groups(samples["y"].to_numpy()), axis=0)
    weights = pd.Series(
        1 - pd.Series(strata).groupby([strata, classes]).transform("size") / np.bincount(strata)[strata]
    )
    return np.asarray((weights / weights.groupby([samples["cohort"].to_numpy(), classes]).transform("mean")).fillna(0))


def matched_sets(patients: Ints, strata: Ints, kinds: Ints, key: int) -> Ints:
    """Joins a stratum's cases to its controls one to one, at random, so that a fold holds pairs to compare.

    ``kinds`` is ``Outcome.strata``, where 0 marks a patient who has both classes. Each sample gets its set's number.
    """
    first, numbers = np.unique(patients, return_index=True)[1], np.arange(len(kinds))
    table = pd.DataFrame({"stratum": strata[first], "kind": kinds, "both": kinds == 0})
    table["turn"] = table.take(np.argsort(draws(key, numbers))).groupby(["stratum", "kind"]).cumcount()
    return np.asarray(table.groupby(["stratum", "both", "turn"]).ngroup(), np.int64)[patients]


def permutation_blocks(samples: pd.DataFrame) -> list[Bools]:
    """The samples of one cohort that may trade labels: those of patients who lie in the same strata."""
    if STRATUM not in samples:
        return [np.ones(len(samples), bool)]
    own = samples[STRATUM].groupby(samples["patient"]).transform(lambda strata: "\n".join(sorted(set(strata))))
    return [(own == name).to_numpy() for name in own.unique()]
