"""Any strategy as a scikit-learn classifier, regressor or survival model, which is also a feature selector."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, validate_data

from genesift.engine.api.estimator_base import VALUES, SignatureEstimator, group_names
from genesift.engine.data.classes import MAX_CLASSES, Classes
from genesift.engine.data.outcome import CASE, CONTROL, Outcome, TwoClasses
from genesift.engine.data.survival import Survival, signed_times
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.data.trait import Trait
from genesift.engine.errors import InputError
from genesift.engine.methods.registry import strategy_class
from genesift.engine.model.strategy import Strategy
from genesift.engine.names import listing
from genesift.kernels.arrays import Floats, Ints


class SignatureClassifier(ClassifierMixin, SignatureEstimator):  # type: ignore[misc]
    """Finds a signature with any strategy. ``predict`` applies it, and ``transform`` keeps its genes.

    Args:
        strategy: One of ``strategy_names()``, a class of your own, or what ``from_selector`` gives.
        size: The maximum number of genes in the signature.
        options: The strategy's options, such as ``{"runs": 5}``.
        case: Of two labels, the one that means a case. By default it is the one that sorts last.
        scaling: ``"sample"`` (the default for several cohorts) or ``"frozen"`` (for one), which score each row
            alone; ``"cohort"``, which scales each new batch on itself; or ``"reference"``, on known controls.
        threshold: ``"youden"`` (the default) or ``"f-score"``, on the training samples.
        min_sensitivity: As for ``find``. Likewise ``min_specificity``.
        shared_patients: As for ``find``. ``"none"`` treats near-duplicate rows as different people.
        seed: The same seed gives the same result on any device.
        device: ``"auto"``, ``"cpu"`` or ``"cuda"``.

    Attributes:
        signature_: The fitted ``Signature``. Its genes are named as ``get_feature_names_out`` names them.
        classes_: The labels, sorted.
        notes_: What was left out of the data, and any cautions about the search.
    """

    def __init__(
        self,
        strategy: str | Strategy | type[Strategy] = "rdfs",
        *,
        size: int | None = None,
        options: Mapping[str, Any] | None = None,
        case: object = None,
        scaling: str | None = None,
        threshold: str | None = None,
        min_sensitivity: float | None = None,
        min_specificity: float | None = None,
        shared_patients: str | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        super().__init__(
            strategy,
            size=size,
            options=options,
            scaling=scaling,
            shared_patients=shared_patients,
            seed=seed,
            device=device,
        )
        self.case = case
        self.threshold = threshold
        self.min_sensitivity = min_sensitivity
        self.min_specificity = min_specificity

    def fit(
        self, X: ArrayLike, y: ArrayLike, cohorts: ArrayLike | None = None, patients: ArrayLike | None = None
    ) -> Self:
        """``X`` is samples × genes, with NaN for a missing value. ``cohorts`` and ``patients`` give one id per row."""
        strategy = self._checked_strategy()
        rule = ThresholdRule(self.threshold, self.min_sensitivity, self.min_specificity)
        values, labels = validate_data(self, X, y, **VALUES)
        outcome, codes = self._learn_classes(labels)
        if rule != ThresholdRule() or self.case is not None:
            outcome.check_two_classes("A threshold rule or a case")
        self._learn(strategy, self._study(X, values, outcome, codes, cohorts, patients), rule)
        return self

    def decision_function(
        self, X: ArrayLike, cohorts: ArrayLike | None = None, reference: ArrayLike | None = None
    ) -> Floats:
        """The score's distance from the threshold, positive toward ``classes_[1]``. Or several classes' log-odds.

        Under cohort scaling, the rows are scaled together as one cohort unless ``cohorts`` splits them. With
        ``reference``, rows of known controls from the same platform, they are scaled on those.
        """
        scores = self._scores(X, cohorts, reference)
        return scores if scores.ndim > 1 else (scores - self.signature_.threshold) * (1 if self._case == 1 else -1)

    def predict(
        self, X: ArrayLike, cohorts: ArrayLike | None = None, reference: ArrayLike | None = None
    ) -> NDArray[Any]:
        """Each row's label. Under cohort scaling, that assumes a mix of cases and controls in each cohort."""
        scores = self._scores(X, cohorts, reference)
        calls = self.signature_.outcome.decide(scores, self.signature_.threshold, np.ones(len(scores), bool))
        indices = calls if scores.ndim > 1 else np.where(calls == CASE, self._case, 1 - self._case)
        labels: NDArray[Any] = self.classes_[indices]
        return labels

    @available_if(lambda self: len(getattr(self, "classes_", ())) > 2)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike, cohorts: ArrayLike | None = None) -> Floats:
        """Rows × ``classes_``, for three or more. Those of two classes need ``find``'s held-out scores."""
        return np.asarray(special.softmax(self._scores(X, cohorts), axis=1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._takes_several()
        return tags

    def _takes_several(self) -> bool:
        with suppress(InputError, AttributeError):
            kind = strategy_class(self.strategy) if isinstance(self.strategy, str) else self.strategy
            return issubclass(Classes, kind.outcomes)
        return False

    def _learn_classes(self, labels: NDArray[Any]) -> tuple[Outcome, Ints]:
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        known = self.classes_.tolist()
        if len(known) < 2:
            raise InputError(f"y has one class, {listing(known)}. Give both cases and controls.")
        if len(known) > 2 and not self._takes_several():
            raise InputError(
                f"Only binary classification is supported by this strategy, and y has {listing(known)}. Keep two, or "
                "choose another, such as lasso."
            )
        if len(known) > MAX_CLASSES:
            raise InputError(f"y has {len(known):,} classes, and the limit is {MAX_CLASSES}. Merge some.")
        if len(known) > 2:
            return Classes(labels=tuple(map(str, known))), codes
        if self.case is not None and self.case not in known:
            raise InputError(f"case is {self.case!r}, and y has only {listing(known)}. Name one of those.")
        self._case = 1 if self.case is None else known.index(self.case)
        case, control = (str(known[k]) for k in (self._case, 1 - self._case))
        return TwoClasses((case,), (control,)), np.where(codes == self._case, CASE, CONTROL)


class SignatureRegressor(RegressorMixin, SignatureEstimator):  # type: ignore[misc]
    """Finds a signature for a numeric trait. Its parameters and attributes are ``SignatureClassifier``'s."""

    def fit(
        self, X: ArrayLike, y: ArrayLike, cohorts: ArrayLike | None = None, patients: ArrayLike | None = None
    ) -> Self:
        """``X`` is samples × genes, with NaN for a missing value. ``cohorts`` and ``patients`` give one id per row."""
        strategy = self._checked_strategy()
        values, trait = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2, **VALUES)
        self._learn(
            strategy, self._study(X, values, Trait(), trait.astype(np.float64), cohorts, patients), ThresholdRule()
        )
        return self

    def predict(self, X: ArrayLike, cohorts: ArrayLike | None = None) -> Floats:
        """In the trait's units."""
        return self._scores(X, cohorts)


class SignatureSurvival(SignatureEstimator):
    """Finds a signature for survival. Its parameters and attributes are ``SignatureClassifier``'s.

    ``y`` has two columns, the times and the events, in either order: a structured array as scikit-survival takes, a
    DataFrame, or an array. Events are True or 1.
    """

    def fit(
        self, X: ArrayLike, y: ArrayLike, cohorts: ArrayLike | None = None, patients: ArrayLike | None = None
    ) -> Self:
        """``X`` is samples × genes, with NaN for a missing value. ``cohorts`` and ``patients`` give one id per row."""
        strategy, values, times = self._checked_strategy(), validate_data(self, X, **VALUES), _as_signed_times(y)
        check_consistent_length(values, times)
        self._learn(strategy, self._study(X, values, Survival(), times, cohorts, patients), ThresholdRule())
        return self

    def predict(self, X: ArrayLike, cohorts: ArrayLike | None = None) -> Floats:
        """Risk scores. A higher one means an earlier event."""
        return self._scores(X, cohorts)

    def predict_high_risk(self, X: ArrayLike, cohorts: ArrayLike | None = None) -> NDArray[np.bool_]:
        """Whether each row's risk score is above the median of the training samples'."""
        return self._scores(X, cohorts) > self.signature_.threshold

    def score(self, X: ArrayLike, y: ArrayLike, cohorts: ArrayLike | None = None) -> float:
        """Harrell's concordance, as a mean over the cohorts. NaN if no two patients can be compared."""
        scores, times, outcome = self.predict(X, cohorts), _as_signed_times(y), self.signature_.outcome
        check_consistent_length(scores, times)
        names = [""] * len(times) if cohorts is None else group_names(cohorts, "cohorts", len(times))
        members = outcome.with_contrast(times, np.unique(names, return_inverse=True)[1]).values()
        return float(np.mean([outcome.metric(scores[rows], times[rows]) for rows in members] or np.nan))


def _as_signed_times(y: Any) -> Floats:
    table = pd.DataFrame(y)
    try:
        columns = table.to_numpy(np.float64).T
    except (TypeError, ValueError):
        columns = np.empty((0, 0))
    events = [k for k, column in enumerate(columns) if np.isin(column, (0, 1)).all()]
    events = [k for k in events if pd.api.types.is_bool_dtype(table.dtypes.iloc[k])] or events
    if len(columns) != 2 or len(events) != 1:
        raise InputError("y must have two columns: the times, and the events as True and False or 1 and 0.")
    times = columns[1 - events[0]]
    if not (np.isfinite(times) & (times >= 0)).all():
        raise InputError("The times in y must be numbers of at least 0. Leave out the rows whose time is unknown.")
    return signed_times(times, columns[events[0]] == 1)
