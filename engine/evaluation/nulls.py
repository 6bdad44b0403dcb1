"""Random panels, the cheap null: random genes in place of the chosen ones, with the same model on the same folds."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from genesift.engine.data.scaler import ScaledTraining, fit_scaler
from genesift.engine.evaluation.evaluator import FoldResult
from genesift.engine.model.signature import lacks_too_many
from genesift.engine.model.strategy import Context, Strategy, finite_scores
from genesift.engine.records import named_for_metric, unrecorded
from genesift.engine.stats.bootstrap import p_value
from genesift.engine.stats.intervals import TAIL
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.draws import draws, task_key

_PANELS_AT_ONCE, _GENES_AT_ONCE = 2048, 1 << 22


@named_for_metric
@dataclass(frozen=True, eq=False)
class Null:
    """What random panels, or permuted labels, say of a held-out metric."""

    count: int
    median_metric: float
    metric_range: tuple[float, float]
    """The central 95%."""
    p: float
    metrics: Floats = unrecorded()


def describe_null(observed: float, metrics: Floats) -> Null:
    low, median, high = np.quantile(metrics, [TAIL, 0.5, 1 - TAIL]).tolist()
    return Null(len(metrics), median, (low, high), p_value(observed, metrics), metrics)


def random_panel_metrics(strategy: Strategy, fold: FoldResult, panels: int, context: Context) -> dict[int, Floats]:
    """``fold.metrics()`` for each of these many panels of the fold's size. ``context`` advances by one."""
    split, size, training = fold.split, len(fold.predictor.genes), fold.split.training()
    if not size:
        context.advance(1)
        return {k: np.full(panels, metric) for k, metric in fold.metrics().items()}
    fitted = fit_scaler(training, training.cohorts[0].genes.tolist(), fold.predictor.scaler.units)
    new = fitted.scaler.held_out(split).X[split.evaluation_mask[split.held_out]]
    parts: dict[int, list[Floats]] = {k: [] for k in split.evaluated_cohorts}
    step = int(np.clip(_GENES_AT_ONCE // size, 1, _PANELS_AT_ONCE))
    for first in range(0, panels if parts else 0, step):
        numbers = range(first, min(first + step, panels))
        scores = _scores(strategy, fitted, new, _callable_panels(split.absent, size, numbers, context.seed), context)
        for k, (rows, within) in split.evaluated_cohorts.items():
            parts[k].append(within.metrics(scores.compress(rows, axis=1)))
        context.advance(len(numbers) / panels)
    return {k: np.concatenate(found) for k, found in parts.items()}


def _scores(strategy: Strategy, fitted: ScaledTraining, new: Floats, panels: Ints, context: Context) -> Floats:
    """The strategy is spared the genes that no panel has, if they are most of them."""
    pooled, training = fitted.pooled, fitted.training
    used, columns = np.unique(panels, return_inverse=True)
    if 2 * len(used) < new.shape[1]:
        pooled = pooled._replace(X=pooled.X.take(used, axis=1), means=pooled.means[used])
        training, new, panels = training.with_genes(training.cohorts[0].genes[used]), new.take(used, axis=1), columns
    scores = strategy.score_panels(pooled, training, new, panels, context)
    return finite_scores(scores, (len(panels), len(new), *training.outcome.score_shape), strategy.name)


def _callable_panels(absent: Bools, size: int, numbers: range, seed: int) -> Ints:
    """As with a search, a panel of which the held-out cohort lacks too much is drawn again from the genes it has."""
    panels, present = draw_panels(len(absent), size, numbers, seed), np.flatnonzero(~absent)
    if (refused := lacks_too_many(absent[panels])).any() and len(present) >= size:
        panels[refused] = present[draw_panels(len(present), size, numbers, seed)[refused]]
    return panels


def draw_panels(genes: int, size: int, numbers: range, seed: int) -> Ints:
    """Panels × size different genes. A larger size only adds to a panel, so folds share as much as they can."""
    return _shuffled(genes, min(1 << (size - 1).bit_length(), genes), numbers, seed)[:, :size].astype(np.int64)


@lru_cache(4)
def _shuffled(genes: int, size: int, numbers: range, seed: int) -> NDArray[np.int32]:
    """The first steps of Fisher and Yates's shuffle, for each panel."""
    step, parts = max(1, _GENES_AT_ONCE // genes), []
    for first in range(0, len(numbers), step):
        keys = draws(task_key(seed, "panels"), numbers[first : first + step])
        rows, pool = np.arange(len(keys)), np.tile(np.arange(genes, dtype=np.int32), (len(keys), 1))
        for k in range(size):
            other = k + (draws(keys, k) % (genes - k)).astype(np.int64)
            pool[rows, k], pool[rows, other] = pool[rows, other], pool[rows, k]
        parts.append(pool[:, :size].copy())
    return np.concatenate(parts)
