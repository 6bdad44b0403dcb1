"""The first genes on the lasso path of the outcome's own regression, refitted with a ridge."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from genesift.engine.data.outcome import Outcome, Target
from genesift.engine.data.scaling import Pooled
from genesift.engine.data.study import Study
from genesift.engine.methods.ranking import LinearModel, Ranking, TrainingSet
from genesift.engine.model.strategy import Context, Model
from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.lasso.lasso_paths import LASSO_CHECK, lasso_paths
from genesift.kernels.lasso.responses import Response
from genesift.kernels.lasso.ridge import fit_ridge


def response_of(training: Study, target: Target) -> Response:
    return training.outcome.response(training.y, target, training.cohort_numbers)


@dataclass(frozen=True)
class Lasso(Ranking):
    name = "lasso"
    version = 2
    description = "the first genes on the lasso's path"
    kernels = (LASSO_CHECK,)
    outcomes = (Outcome,)

    def rank(self, training: TrainingSet) -> Iterable[int]:
        response, most = response_of(training.study, training.y), training.most or len(training.genes)
        (genes,) = lasso_paths(training.X, response, min(most, len(training.genes)), device=training.device).genes
        # If no gene goes with the outcome, all tie.
        return genes[genes >= 0].tolist() or [0]

    def fit(self, pooled: Pooled, training: Study, context: Context, held_out: Floats | None) -> tuple[Model, Floats]:
        every, shape = np.arange(pooled.X.shape[1]), training.outcome.score_shape
        intercepts, coefficients = fit_ridge(pooled.X, response_of(training, pooled.y), every[None])
        model = LinearModel(intercepts.reshape(shape), coefficients.reshape(*shape, -1))
        return model, model.score(pooled.X)

    def score_panels(self, pooled: Pooled, training: Study, new: Floats, panels: Ints, context: Context) -> Floats:
        intercepts, coefficients = fit_ridge(pooled.X, response_of(training, pooled.y), panels, context.device)
        genes, scores = np.ascontiguousarray(new.T), np.repeat(intercepts[..., None], len(new), axis=2)
        for k, columns in enumerate(panels.T):
            scores += coefficients[..., k, None] * genes[columns, None]
        return scores.mT.reshape(len(panels), len(new), *training.outcome.score_shape)
