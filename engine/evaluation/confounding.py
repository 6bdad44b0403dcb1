"""Names the columns that could explain a held-out metric: those that go with both the label and the score."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from genesift.engine.data.confounders import (
    associations,
    label_associations,
    readable_columns,
    stacked,
    strata_of,
    unknown_in,
)
from genesift.engine.data.covariates import covariate_table, is_numeric
from genesift.engine.data.outcome import Outcome
from genesift.engine.data.splits import Split
from genesift.engine.data.strata import study_strata, within_groups
from genesift.engine.data.study import Cohort, Study
from genesift.engine.errors import Rank, ranked
from genesift.engine.evaluation.evaluator import mean_over_folds
from genesift.engine.evaluation.grid import Entry, Grid
from genesift.engine.evaluation.store import Store
from genesift.engine.names import quoted
from genesift.engine.stats.bootstrap import NOISE
from genesift.kernels.arrays import Floats, Ints

MOST_NAMED, _QUANTILES = 5, 5
RESTATING_SHARE = 0.85
"""A category that explains this much of the label's variance restates it, but for a few samples."""


def with_confounders_named(grid: Grid, entry: Entry, store: Store) -> Study:
    """The entry's study, with the cautions for its best setting and size under the first seed."""
    seed, best, scores = grid.seeds[0], -np.inf, list[Floats]()
    if all(cohort.covariates.columns.empty for cohort in entry.study.cohorts):
        return entry.study
    for setting, size in product((one for one in grid.settings if one.entry is entry), grid.sizes):
        stored = [fold for _, fold in sorted(store.results(setting, 0, seed, size).items())]
        if len(stored) == len(entry.folds) and (metric := mean_over_folds([fold.metrics for fold in stored])) > best:
            best, scores = metric, [fold.scores for fold in stored]
    return entry.study.with_warnings(cautions=confounder_cautions(entry.splits(seed), scores) if scores else ())


def confounder_cautions(splits: Sequence[Split], held_out: Sequence[Floats]) -> list[str]:
    """``held_out`` has the scores of each split's evaluated samples.

    Whatever goes with the label goes with a good score too. So the score is tested within each class.
    """
    study = splits[0].study
    sheet = covariate_table(study).drop(columns=[*study.adjustment.columns, *study.adjustment.ignored])
    if sheet.columns.empty:
        return []
    shape = study.outcome.score_shape
    scores, folds = np.full((len(study), *shape), np.nan), np.zeros(len(study), np.int64)
    for k, (split, own_scores) in enumerate(zip(splits, held_out, strict=True)):
        scores[split.evaluation_mask], folds[split.held_out] = own_scores.reshape(-1, *shape), k
    suspects = {}
    for name, columns in readable_columns(study, sheet).items():
        own = [unknown_in(c) if _restates(study, c, v) else v for c, v in zip(study.cohorts, columns, strict=True)]
        tests = label_associations(study, own)
        if holding := [k for k, test in enumerate(tests) if test.holds(len(tests))]:
            suspects[name] = own, holding
    # Each fold's model has units of its own.
    table = pd.DataFrame(scores - scores.mean(axis=1, keepdims=True) if shape else scores)
    spread = table.groupby([study.cohort_numbers, folds]).transform("std").to_numpy()
    standard, found = table.to_numpy() / np.where(spread > 0, spread, np.inf), []
    groups = np.asarray(table.groupby([study_strata(study), folds, _levels(study)]).ngroup(), np.int64)
    for name, (own, holding) in suspects.items():
        count = len(suspects) * len(holding) * standard.shape[1]
        by_score = [associations(study, column, own, groups) for column in standard.T]
        if p := [each[k].p for each in by_score for k in holding if each[k].holds(count)]:
            found.append((min(p), _caution(name, study.outcome, *_metrics(study, own, scores, folds))))
    return ranked(Rank.INVALID, [text for _, text in sorted(found)[:MOST_NAMED]])


def _levels(study: Study) -> Ints:
    """Each sample's class, or the quintile of its target within its cohort."""
    if not study.design.centred:
        return study.y
    ranks = pd.Series(study.design.target).groupby(study.cohort_numbers).rank(pct=True)
    return np.asarray(np.ceil(ranks * _QUANTILES), np.int64)


def _restates(study: Study, cohort: Cohort, values: pd.Series) -> bool:
    """A diagnosis or a stage does. A measurement that varies in both classes does not, however far apart they lie."""
    known = values.notna().to_numpy()
    if not study.outcome.has_contrast(cohort.y[known]):
        return False
    if is_numeric(values):
        return any(values[rows].nunique() < 2 for rows in study.outcome.groups(cohort.y) if rows.any())
    target = pd.DataFrame(study.outcome.target(cohort.y)[known], dtype=np.float64)
    explained = target.groupby(values[known].to_numpy()).transform("mean").var()
    return bool((explained / target.var() >= RESTATING_SHARE).any())


def _metrics(study: Study, columns: list[pd.Series], scores: Floats, folds: Ints) -> tuple[float, float]:
    """Where the column is known: within its strata, and as it was computed."""
    scored = ~np.isnan(scores.reshape(len(study), -1)[:, 0])
    known, strata = stacked(columns).notna().to_numpy() & scored, study_strata(study)
    levels = pd.factorize(pd.concat([strata_of({"": values}) for values in columns]))[0]

    def metric(strata: Ints) -> float:
        each = []
        for rows in (known & (folds == k) for k in np.unique(folds[known])):
            parts = within_groups(study.outcome, study.y[rows], study.cohort_numbers[rows], strata[rows])
            each.append({k: within.metric(scores[rows][own]) for k, (own, within) in parts.items()})
        return mean_over_folds(each)

    return metric(strata * len(study) + levels), metric(strata)


def _caution(name: str, outcome: Outcome, within: float, plain: float) -> str:
    subject, metric = outcome.subject, outcome.metric_name
    lead = f"{quoted(name)} is associated with both the {subject} and the score"
    both = f" Where it is known, the held-out {metric} is {plain:.2f}, and {within:.2f} within its strata."
    both *= not np.isnan(within)
    if within >= plain - NOISE:
        return ranked(Rank.CONCLUSION, [f"{lead}, but explains little of the {metric}.{both}"])[0]
    return f"{lead}, so it may be a confounder.{both} Unless it is a consequence of the {subject}, name it in --adjust."
