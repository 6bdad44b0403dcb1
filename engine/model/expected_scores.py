"""The scores that new samples are expected to have, on which a threshold, a predicted value or a probability is set.

A search takes the genes that differ most by chance too, so its training scores lie too far apart. A threshold between
them would call nearly every new sample the commoner class.
"""

from collections.abc import Callable

import numpy as np

from genesift.engine.data.outcome import Expected
from genesift.engine.data.scaler import ScaledTraining, pool
from genesift.engine.data.scaling import Pooled
from genesift.engine.data.splits import FOLDS, MIN_PATIENTS, PatientFolds, apart_from
from genesift.engine.data.study import REFERENCE, SAMPLE, Study
from genesift.engine.model.strategy import Context, Model, Strategy, finite_scores
from genesift.kernels.arrays import Floats
from genesift.kernels.draws import task_key
from genesift.kernels.shrinkage import class_effects, surviving_shares

MAX_REFITS = 10
"""More cohorts than this are left out in groups."""
_PRIOR_GENES = 1000


def expected_scores(
    strategy: Strategy, model: Model, searched: Study, fitted: ScaledTraining, context: Context
) -> Expected | None:
    """None with too few patients. ``searched`` is the training set with all its genes.

    The effect that the genes owe to chance is taken out first.
    """
    _, (X, y, _), training, normalised = fitted
    cohorts, contrast = training.cohort_numbers, training.design.contrast
    excess = (normalised.excess if normalised else _excess(searched, fitted, contrast)) * model.learnt
    # Reference scaling holds the controls in place, and the others a cohort's mean.
    deflated = X - (y[:, None] if training.scaling == REFERENCE else contrast) @ excess
    if not (score := _out_of_fold(strategy, model, fitted, context)):
        return None
    scores, *shifted = score([deflated, deflated + normalised.shifts[cohorts]] if normalised else [deflated])
    moves = shifted[0] - scores if shifted else np.zeros_like(scores)
    return Expected(scores, np.array([moves[cohorts == k].mean(axis=0) for k in range(len(training.cohorts))]))


def _excess(searched: Study, fitted: ScaledTraining, contrast: Floats) -> Floats:
    """The chance part of each gene's effect. Evenly spaced others stand for all that were searched."""
    genes = searched.cohorts[0].genes
    rest = genes if len(genes) == len(fitted.scaler.genes) else genes.drop(list(fitted.scaler.genes))
    others = pool(searched.with_genes(rest[:: -(-len(rest) // _PRIOR_GENES)]), fitted.scaler.units).X
    (difference, z), (_, z_of_others) = (
        class_effects(X - X.mean(axis=0), contrast, len(searched.cohorts)) for X in (fitted.pooled.X, others)
    )
    return (1 - surviving_shares(z, z_of_others, len(genes))[0]) * difference


def _out_of_fold(
    strategy: Strategy, model: Model, fitted: ScaledTraining, context: Context
) -> Callable[[list[Floats]], Floats] | None:
    """Scores tables of the training samples, each sample by a model that was fitted without its cohort or fold.

    Within one platform, a linear model needs no refit: it has learnt little but the class difference.
    """
    (X, y, means), training = fitted.pooled, fitted.training
    shape = training.outcome.score_shape
    if training.scaling == SAMPLE and len(training.cohorts) > 1 and model.learnt:
        blocks = training.cohort_numbers % MAX_REFITS
    elif model.equation():
        return lambda tables: np.array([finite_scores(model.score(X), (len(X), *shape), strategy.name) for X in tables])
    elif (patients := training.count_patients()) >= MIN_PATIENTS:
        folds = PatientFolds(training.samples, training.outcome)
        blocks = folds.deal(min(FOLDS, patients), task_key(context.seed, "threshold"))
    else:
        return None

    def score(tables: list[Floats]) -> Floats:
        scores, panel = np.empty((len(tables), len(y), *shape)), np.arange(X.shape[1])[None]
        for rows in (blocks == k for k in np.unique(blocks)):
            kept = apart_from(training, rows)
            kept = kept if training.outcome.has_contrast(training.y[kept]) else ~rows
            new, rest = np.vstack([table[rows] for table in tables]), Pooled(X[kept], y[kept], means)
            found = strategy.score_panels(rest, training.take(kept), new, panel, context)
            found = finite_scores(found, (1, len(new), *shape), strategy.name)
            scores[:, rows] = found.reshape(len(tables), -1, *shape)
        return scores

    return score
