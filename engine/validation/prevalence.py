"""Predictive values and probabilities in a population with another share of cases than the study's."""

import numpy as np
import pandas as pd

from genesift.kernels.arrays import Floats


def at_prevalence(counts: Floats, prevalence: float) -> Floats:
    """True positives, false negatives, false positives and true negatives, as shares of that population."""
    cases, controls = counts[:2], counts[2:]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.concatenate([prevalence * cases / sum(cases), (1 - prevalence) * controls / sum(controls)])


def with_prevalence(predictions: pd.DataFrame, trained: float | pd.Series, prevalence: float | None) -> pd.DataFrame:
    """Adds the ``probability``, if the model gives one, moved from the ``trained`` share of cases by Bayes's rule."""
    if prevalence is None or "probability" not in predictions:
        return predictions
    case = predictions["probability"] * prevalence / trained
    control = (1 - predictions["probability"]) * (1 - prevalence) / (1 - trained)
    return predictions.assign(probability_at_prevalence=case / (case + control))
