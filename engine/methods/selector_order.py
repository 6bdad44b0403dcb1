"""Reads an order of all its input columns, best first, from a fitted scikit-learn selector, estimator or pipeline."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from genesift.engine.errors import InputError
from genesift.engine.methods.ranking import DECIMALS
from genesift.kernels.arrays import Bools, Floats, Ints

Estimator: TypeAlias = Any
"""Anything with scikit-learn's ``fit``. That library has no types."""


class Selection(NamedTuple):
    order: Ints
    chosen: int | None
    """How many columns it kept. None if it only weighs them."""


def selection_of(fitted: Estimator, fallback: Floats) -> Selection:
    """``fallback`` has a score for each column, which orders those that the selector does not tell apart."""
    if (found := _selection(fitted, fallback)) is None:
        raise InputError(
            f"{type(fitted).__name__} neither selects nor weights genes: once fitted, it has no get_support, "
            "support_, ranking_, scores_, coef_ or feature_importances_, or has them only after a step that mixes the "
            "genes, such as PCA. Give from_selector one that has."
        )
    return found


def _selection(fitted: Estimator, fallback: Floats) -> Selection | None:
    fitted, count = getattr(fitted, "best_estimator_", fitted), len(fallback)
    if hasattr(fitted, "steps"):
        return _through_steps([step for _, step in fitted.steps if step not in (None, "passthrough")], fallback)
    support, weights = _support(fitted), _importances(fitted, count)
    keys = [support, _negated(fitted, "ranking_", count), _scores(fitted, count), weights]
    keys += [_inner_importances(fitted, support, fallback)]
    if not (known := [np.asarray(key, np.float64) for key in keys if key is not None]):
        return None
    order = np.lexsort([-_levels(key) for key in (fallback, *known[::-1])])
    if support is None and weights is not None and hasattr(fitted, "coef_"):
        support = weights > 0
    return Selection(order, None if support is None or support.all() else int(support.sum()))


def _levels(key: Floats) -> Floats:
    """Rounded against the largest, so that rounding errors break no tie. NaN goes last."""
    unit = np.abs(key[np.isfinite(key)]).max(initial=0) or 1.0
    return np.where(np.isnan(key), -np.inf, (key / unit).round(DECIMALS))


def _through_steps(steps: list[Estimator], fallback: Floats) -> Selection | None:
    """A gene that a later step saw goes before one that an earlier step dropped."""
    if len(steps) == 1:
        return _selection(steps[0], fallback)
    if (support := _support(steps[0])) is None:
        return _through_steps(steps[1:], fallback) if _keeps_columns(steps[0]) else None
    own, kept = selection_of(steps[0], fallback), np.flatnonzero(support)
    if (later := _through_steps(steps[1:], -np.argsort(own.order)[kept].astype(np.float64))) is None:
        return own
    chosen = own.chosen if later.chosen is None else later.chosen
    return Selection(np.concatenate([kept[later.order], own.order[len(kept) :]]), chosen)


def _keeps_columns(step: Estimator) -> bool:
    """A scaler does. After a step that mixes the genes, as PCA does, a weight belongs to no gene."""
    if not hasattr(step, "get_feature_names_out"):
        return True
    names = step.get_feature_names_out()
    return np.array_equal(names, [f"x{k}" for k in range(getattr(step, "n_features_in_", len(names)))])


def _support(fitted: Estimator) -> Bools | None:
    """A support vector machine's ``support_`` holds samples' numbers, and is no mask."""
    if hasattr(fitted, "get_support"):
        return np.asarray(fitted.get_support(), bool)
    mask = np.asarray(getattr(fitted, "support_", ()))
    return mask if mask.dtype == bool else None


def _per_column(fitted: Estimator, name: str, count: int) -> Floats | None:
    values = getattr(fitted, name, None)
    return (
        np.asarray(values, np.float64)
        if isinstance(values, np.ndarray | list) and np.shape(values) == (count,)
        else None
    )


def _negated(fitted: Estimator, name: str, count: int) -> Floats | None:
    return None if (values := _per_column(fitted, name, count)) is None else -values


def _scores(fitted: Estimator, count: int) -> Floats | None:
    scores = _per_column(fitted, "scores_", count)
    return _per_column(fitted, "variances_", count) if scores is None else scores


def _importances(fitted: Estimator, count: int) -> Floats | None:
    """Coefficients of several classes, or along a path, are summed without their signs."""
    for name in ("coef_", "feature_importances_"):
        if (values := getattr(fitted, name, None)) is not None:
            values = np.atleast_2d(values.toarray() if hasattr(values, "toarray") else np.asarray(values, np.float64))
            values = np.abs(values) if name == "coef_" else values
            if count in values.shape:
                return np.asarray(values.sum(axis=0 if values.shape[1] == count else 1), np.float64)
    return None


def _inner_importances(fitted: Estimator, support: Bools | None, fallback: Floats) -> Floats | None:
    """From the estimator inside a selector: fitted on all columns, as in SelectFromModel, or on the kept, as in RFE."""
    if support is None or (inner := getattr(fitted, "estimator_", None)) is None:
        return None
    seen = np.arange(len(support)) if getattr(inner, "n_features_in_", 0) == len(support) else np.flatnonzero(support)
    if (found := _selection(inner, fallback[seen])) is None:
        return None
    priorities = np.full(len(support), np.nan)
    priorities[seen[found.order]] = -np.arange(len(seen))
    return priorities
