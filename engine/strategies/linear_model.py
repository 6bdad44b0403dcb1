"""A weighted sum of genes as a score."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from genesift.engine.signatures.fields import numbers
from genesift.engine.strategies.base import Equation, Model
from genesift.kernels.arrays import Floats


@dataclass(frozen=True, eq=False)
class LinearModel(Model):
    """The score is an intercept plus a coefficient times each gene."""

    intercept: float
    coefficients: Floats

    def score(self, X: Floats) -> Floats:
        # Row by row and not by BLAS, so that a sample's score is the same to the last bit in any batch.
        scores: Floats = self.intercept + (np.ascontiguousarray(X) * self.coefficients).sum(axis=1)
        return scores

    def to_record(self) -> dict[str, Any]:
        return {"intercept": float(self.intercept), "coefficients": self.coefficients.tolist()}

    @classmethod
    def from_record(cls, record: Mapping[str, Any], genes: int) -> "LinearModel":
        return cls(numbers(record, "intercept", None).item(), numbers(record, "coefficients", genes))

    def equation(self) -> Equation:
        return Equation(self.intercept, self.coefficients)

    def gene_columns(self) -> dict[str, Floats]:
        return {"coefficient": self.coefficients}
