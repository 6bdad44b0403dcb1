"""Any strategy as a scikit-learn classifier and feature selector."""

import operator
import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from genesift.engine.commands.inputs import as_device
from genesift.engine.errors import InputError, check_choice, check_count
from genesift.engine.estimators.arrays import as_cohorts, group_names, sample_ids
from genesift.engine.names import listing
from genesift.engine.signatures.scaling import COHORT, SCALINGS, check_scalable, choose_scaling
from genesift.engine.signatures.threshold import THRESHOLD_RULES
from genesift.engine.strategies.base import Context, Strategy
from genesift.engine.strategies.registry import make_strategy, register_strategy
from genesift.engine.studies.labels import for_training
from genesift.engine.studies.study import CASE, CONTROL, Study
from genesift.engine.validation.procedure import MAX_SIZE, Procedure
from genesift.kernels.arrays import Bools, Floats

_VALUES = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class SignatureClassifier(ClassifierMixin, SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Finds a signature with any strategy. ``predict`` applies it, and ``transform`` keeps its genes.

    Args:
        strategy: One of ``strategy_names()``, or a class of your own, which is then registered.
        size: The most genes that the signature may have.
        options: The strategy's own, such as ``{"runs": 5}``.
        case: The label that means a case. By default it is the one that sorts last.
        scaling: ``"frozen"`` (the default for one cohort) or ``"cohort"``, which scales each new batch on itself.
        threshold: ``"youden"`` or ``"f-score"``, on the training samples.
        seed: Fixes the result, on any device.
        device: ``"auto"``, ``"cpu"`` or ``"cuda"``.

    Attributes:
        signature_: The fitted ``Signature``. Its genes are named as ``get_feature_names_out`` names them.
        classes_: The two labels, sorted.
        notes_: What was left out of the data, and where the search fell short.
    """

    def __init__(
        self,
        strategy: str | type[Strategy] = "rdfs",
        *,
        size: int | None = None,
        options: Mapping[str, Any] | None = None,
        case: object = None,
        scaling: str | None = None,
        threshold: str = "youden",
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        self.strategy = strategy
        self.size = size
        self.options = options
        self.case = case
        self.scaling = scaling
        self.threshold = threshold
        self.seed = seed
        self.device = device

    def fit(
        self, X: ArrayLike, y: ArrayLike, cohorts: ArrayLike | None = None, patients: ArrayLike | None = None
    ) -> Self:
        """``X`` is samples × genes, with NaN for a gap. ``cohorts`` and ``patients`` name each row's."""
        strategy = self._checked_strategy()
        values, labels = validate_data(self, X, y, **_VALUES)
        self._learn_classes(labels)
        study = for_training(self._study(X, values, labels, cohorts, patients))[0].with_shared_genes()
        procedure = Procedure(strategy, self.size, choose_scaling(study, self.scaling), self.threshold)
        context = Context(operator.index(self.seed), as_device(self.device, strategy.kernels), sizes=(self.size,))
        (search,) = strategy.search([study], context)
        panel = search.panels(self.size)[0]
        self.signature_ = procedure.lock(study, panel, context)
        self.notes_ = [*study.notes, *study.cautions, *panel.cautions]
        for caution in study.cautions:
            warnings.warn(caution, stacklevel=2)
        places = {gene: k for k, gene in enumerate(self._genes())}
        self._columns = np.array([places[gene] for gene in self.signature_.genes])
        return self

    def decision_function(self, X: ArrayLike, cohorts: ArrayLike | None = None) -> Floats:
        """The score's distance from the threshold, positive toward ``classes_[1]``.

        Under cohort scaling, the rows are scaled together as one cohort unless ``cohorts`` parts them.
        """
        margins = self._margins(X, cohorts)
        return margins if self._case == 1 else -margins

    def predict(self, X: ArrayLike, cohorts: ArrayLike | None = None) -> NDArray[Any]:
        """Each row's label. Under cohort scaling, that assumes a mix of cases and controls in each cohort."""
        cases = self._margins(X, cohorts) > 0
        labels: NDArray[Any] = self.classes_[np.where(cases, self._case, 1 - self._case)]
        return labels

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "signature_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self._columns)

    def _checked_strategy(self) -> Strategy:
        check_count("size", 1 if self.size is None else self.size, 1, MAX_SIZE)
        check_choice("scaling", self.scaling or COHORT, SCALINGS)
        check_choice("threshold", self.threshold, THRESHOLD_RULES)
        name = self.strategy if isinstance(self.strategy, str) else register_strategy(self.strategy).name
        return make_strategy(name, self.options or {})

    def _learn_classes(self, labels: NDArray[Any]) -> None:
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        known = self.classes_.tolist()
        if len(known) > 2:
            raise InputError(f"Only binary classification is supported, and y has {listing(known)}. Keep two.")
        if len(known) < 2:
            raise InputError(f"y has one class, {listing(known)}. Give both cases and controls.")
        if self.case is not None and self.case not in known:
            raise InputError(f"case is {self.case!r}, and y has only {listing(known)}. Name one of those.")
        self._case = 1 if self.case is None else known.index(self.case)

    def _genes(self) -> list[str]:
        if not hasattr(self, "feature_names_in_"):
            return [f"x{k}" for k in range(self.n_features_in_)]
        names = pd.Index(self.feature_names_in_)
        if names.has_duplicates:
            raise InputError(f"X repeats the columns {listing(names[names.duplicated()])}. Keep one for each gene.")
        return list(map(str, names))

    def _study(
        self, X: ArrayLike, values: Floats, labels: NDArray[Any], cohorts: ArrayLike | None, patients: ArrayLike | None
    ) -> Study:
        genes = self._genes()
        values = values[:, sorted(range(len(genes)), key=genes.__getitem__)]
        case, control = (str(self.classes_[k]) for k in (self._case, 1 - self._case))
        y = np.where(labels == self.classes_[self._case], CASE, CONTROL)
        samples = pd.DataFrame({"sample": sample_ids(X, values, y), "label": np.where(y, case, control), "y": y})
        alone = samples["sample"].rank(method="first").astype(str)
        samples["patient"] = alone if patients is None else group_names(patients, "patients", len(y))
        parts = as_cohorts(values, sorted(genes), samples.sort_values(["sample", "patient"]), cohorts)
        return Study(tuple(cohort for _, cohort in parts), (case,), (control,))

    def _margins(self, X: ArrayLike, cohorts: ArrayLike | None) -> Floats:
        check_is_fitted(self)
        values, signature = validate_data(self, X, reset=False, **_VALUES)[:, self._columns], self.signature_
        scores = np.empty(len(values))
        for rows, cohort in as_cohorts(values, signature.genes, pd.DataFrame(index=range(len(values))), cohorts):
            if signature.scaling == COHORT:
                check_scalable(cohort, "Score a larger batch, or fit on one cohort with frozen scaling.")
            scores[rows] = signature.score(cohort, signature.scaling).score
        return scores - signature.threshold
