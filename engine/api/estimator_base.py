"""What the scikit-learn estimators share: from arrays to a study, its signature, and the scores of new rows."""

import hashlib
import operator
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from genesift.engine.api.command import as_device
from genesift.engine.data.outcome import Outcome, Y
from genesift.engine.data.sample_scaling import few_genes_cautions
from genesift.engine.data.scaler import with_scaling
from genesift.engine.data.scaling import MIN_REFERENCE, check_scalable
from genesift.engine.data.splits import Split
from genesift.engine.data.study import COHORT, REFERENCE, Cohort, Study
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.errors import InputError, check_choice, check_count
from genesift.engine.evaluation.evaluator import Procedure, evaluate
from genesift.engine.io.training import scale_cautions, training_study
from genesift.engine.methods.registry import check_outcome, make_strategy, register_strategy
from genesift.engine.model.signature import lock
from genesift.engine.model.strategy import Context, Strategy
from genesift.engine.names import listing
from genesift.engine.options.groups import MAX_SIZE, SCALINGS, SHARED_PATIENTS
from genesift.kernels.arrays import Bools, Floats, Ints

VALUES = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
SOURCE = "X"


class SignatureEstimator(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """``transform`` keeps the signature's genes. ``SignatureClassifier`` describes the parameters."""

    def __init__(
        self,
        strategy: str | Strategy | type[Strategy] = "rdfs",
        *,
        size: int | None = None,
        options: Mapping[str, Any] | None = None,
        scaling: str | None = None,
        shared_patients: str | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        self.strategy = strategy
        self.size = size
        self.options = options
        self.scaling = scaling
        self.shared_patients = shared_patients
        self.seed = seed
        self.device = device

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "signature_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self._columns)

    def _checked_strategy(self) -> Strategy:
        check_count("size", 1 if self.size is None else self.size, 1, MAX_SIZE)
        check_choice("scaling", self.scaling or COHORT, SCALINGS)
        if self.shared_patients is not None:
            check_choice("shared-patients", self.shared_patients, SHARED_PATIENTS)
        name = self.strategy if isinstance(self.strategy, str | Strategy) else register_strategy(self.strategy).name
        return make_strategy(name, self.options or {})

    def _study(
        self,
        X: ArrayLike,
        values: Floats,
        outcome: Outcome,
        y: Y,
        cohorts: ArrayLike | None,
        patients: ArrayLike | None,
    ) -> Study:
        genes = self._genes()
        values = values[:, sorted(range(len(genes)), key=genes.__getitem__)]
        samples = pd.DataFrame({"sample": sample_ids(X, values, y), "label": "", **outcome.sample_columns(y)})
        alone = samples["sample"].rank(method="first").astype(str)
        samples["patient"] = alone if patients is None else group_names(patients, "patients", len(y))
        parts = as_cohorts(values, sorted(genes), samples.sort_values(["sample", "patient"]), cohorts)
        return Study(tuple(replace(cohort, shared_patients=self.shared_patients) for _, cohort in parts), outcome)

    def _learn(self, strategy: Strategy, study: Study, rule: ThresholdRule) -> None:
        check_outcome(strategy, study.outcome)
        study = with_scaling(training_study(study)[0], self.scaling)
        on_options = strategy.cautions(study, [self.size])
        context = Context(operator.index(self.seed), as_device(self.device, strategy.kernels))
        (final,) = next(evaluate(Procedure(strategy, rule, (self.size,)), [Split.final(study)], context)).results
        self.signature_ = lock(final.predictor, study, rule)
        self.notes_ = [*study.notes, *study.cautions, *on_options, *final.panel.cautions]
        self.notes_ += ["No gene was selected, so every row gets the same prediction."] * (not final.panel.genes)
        # scikit-learn hands its estimators features of any number and magnitude, so those get only a note.
        noted = [*scale_cautions(study), *few_genes_cautions(study)]
        for caution in study.cautions:
            if caution not in noted:
                warnings.warn(caution, stacklevel=3)
        indices = {gene: k for k, gene in enumerate(self._genes())}
        self._columns = np.array([indices[gene] for gene in self.signature_.genes], np.int64)

    def _genes(self) -> list[str]:
        if not hasattr(self, "feature_names_in_"):
            return [f"x{k}" for k in range(self.n_features_in_)]
        names = pd.Index(self.feature_names_in_)
        if names.has_duplicates:
            raise InputError(f"X repeats the columns {listing(names[names.duplicated()])}. Keep one for each gene.")
        return list(map(str, names))

    def _scores(self, X: ArrayLike, cohorts: ArrayLike | None, reference: ArrayLike | None = None) -> Floats:
        check_is_fitted(self)
        signature, parts = self.signature_, self._as_cohorts(X, cohorts)
        scaling, controls = signature.scaling, None
        if reference is not None:
            signature.outcome.check_two_classes("A reference")
            scaling, controls = REFERENCE, self._as_cohorts(reference, None)[0][1]
        if scaling == REFERENCE and len(controls or ()) < MIN_REFERENCE:
            raise InputError(f"Reference scaling needs at least {MIN_REFERENCE} rows of known controls as reference.")
        scores = np.empty((sum(len(rows) for rows, _ in parts), *signature.outcome.score_shape))
        for rows, cohort in parts:
            if scaling == COHORT:
                check_scalable(cohort, "Score a larger batch, give a reference, or fit with sample or frozen scaling.")
            scores[rows] = signature.score(cohort, scaling, controls).score
        return scores

    def _as_cohorts(self, X: ArrayLike, cohorts: ArrayLike | None) -> list[tuple[Ints, Cohort]]:
        values = validate_data(self, X, reset=False, **VALUES)
        return list(as_cohorts(values, self._genes(), pd.DataFrame(index=range(len(values))), cohorts))


def group_names(groups: ArrayLike, what: str, samples: int) -> list[str]:
    """Each sample's cohort or patient, as text."""
    names = np.asarray(groups, dtype=object)
    if names.shape != (samples,) or pd.isna(names).any():
        raise InputError(f"{what} must hold a name for each of the {samples:,} rows of X, with none missing.")
    return [str(name) for name in names]


def sample_ids(X: object, values: Floats, y: Y) -> list[str]:
    """A DataFrame's own, or else digests of the rows. Either way, no result depends on the order of the rows."""
    if isinstance(X, pd.DataFrame) and X.index.is_unique and X.index.inferred_type == "string":
        return list(X.index)
    rows = (np.nan_to_num(row, nan=np.inf) + 0.0 for row in values)
    digests = (hashlib.blake2b(row.astype("<f8").tobytes(), digest_size=12).hexdigest() for row in rows)
    return [f"{digest}-{own}" for digest, own in zip(digests, y, strict=True)]


def as_cohorts(
    values: Floats, genes: Sequence[str], samples: pd.DataFrame, cohorts: ArrayLike | None
) -> Iterator[tuple[Ints, Cohort]]:
    """Each cohort in the order of the names, with its rows of ``values`` in the order of ``samples``."""
    names = pd.Series(SOURCE if cohorts is None else group_names(cohorts, "cohorts", len(values)), range(len(values)))
    for name, own in samples.groupby(names):
        rows, table = own.index.to_numpy(), own.reset_index(drop=True)
        yield rows, Cohort(str(name), SOURCE, pd.Index(genes, name="gene"), values[rows], table, table[[]])
