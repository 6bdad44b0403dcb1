"""A probit posterior as a signature's model: the score is the posterior mean of Φ."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from genesift.engine.signatures.fields import field, numbers
from genesift.engine.strategies.base import Equation, Model
from genesift.engine.strategies.calibration import Calibration
from genesift.kernels.arrays import Floats
from genesift.kernels.probit.predictive import Predictive, predictive

_COEFFICIENTS, _COMPONENTS = ("intercept", "pc1", "pc2"), ("pc1", "pc2")


@dataclass(frozen=True, eq=False)
class ProbitModel(Model):
    centre: Floats
    loadings: Floats
    """Genes × 2, scaled so that the training scores have unit standard deviation."""
    draws: Floats
    error: float
    """The Monte Carlo standard error of a score."""
    calibration: Calibration

    def _predict(self, X: Floats) -> Predictive:
        # Row by row and not by BLAS, so that a sample's score is the same to the last bit in any batch.
        centred = np.ascontiguousarray(X - self.centre)
        return predictive(self.draws, np.column_stack([(centred * column).sum(axis=1) for column in self.loadings.T]))

    def score(self, X: Floats) -> Floats:
        return self._predict(X).mean

    def sample_columns(self, X: Floats) -> dict[str, Floats]:
        mean, low, high = self._predict(X)
        return {"score_low": low, "score_high": high, "probability": self.calibration.apply(mean)}

    def equation(self) -> Equation:
        """The posterior mean of the linear predictor. Φ of it is not the score."""
        beta = self.draws.mean(axis=0)
        coefficients = self.loadings @ beta[1:]
        return Equation(float(beta[0] - self.centre @ coefficients), coefficients)

    def gene_columns(self) -> dict[str, Floats]:
        return {"coefficient": self.equation().coefficients}

    def to_record(self) -> dict[str, Any]:
        return {
            "centre": self.centre.tolist(),
            "loadings": dict(zip(_COMPONENTS, self.loadings.T.tolist(), strict=True)),
            "draws": dict(zip(_COEFFICIENTS, self.draws.T.tolist(), strict=True)),
            "monte_carlo_error": self.error,
            "calibration": self.calibration._asdict(),
        }


def load_probit(record: Mapping[str, Any], genes: int) -> ProbitModel:
    loadings, draws, calibration = (field(record, name, dict) for name in ("loadings", "draws", "calibration"))
    count = max(len(field(draws, _COEFFICIENTS[0], list)), 1)
    return ProbitModel(
        numbers(record, "centre", genes),
        np.column_stack([numbers(loadings, name, genes) for name in _COMPONENTS]),
        np.column_stack([numbers(draws, name, count) for name in _COEFFICIENTS]),
        numbers(record, "monte_carlo_error", None).item(),
        Calibration._make(numbers(calibration, name, None).item() for name in Calibration._fields),
    )
