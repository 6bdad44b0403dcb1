"""The base class of strategies that rank genes, and the per-gene statistics that all strategies share."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
import pandas as pd

from genesift.engine.data.outcome import Target
from genesift.engine.data.scaler import pool
from genesift.engine.data.scaling import Z_SCORES, Pooled, usable_genes
from genesift.engine.data.split_batch import SplitBatch
from genesift.engine.data.study import SAMPLE, Cohort, Study
from genesift.engine.errors import InputError
from genesift.engine.model.batched import Batched
from genesift.engine.model.strategy import (
    STORED_SIZES,
    Context,
    Equation,
    Findings,
    Model,
    Number,
    Panel,
    Search,
    UnsearchedSizeError,
    parse_record,
    per_gene,
    with_required,
)
from genesift.engine.names import listing
from genesift.engine.records import unrecorded
from genesift.engine.stats.differential import CohortTests, cohort_tests, correlation_tests
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.devices.base import Device

DECIMALS = 9
"""Scores are compared at this many decimals, so that rounding errors break no tie."""
DEFAULT_SIZE = 10
_UNASKED = -1
"""In place of a default size that no panel needs, and that may take long to find."""


def best_first(scores: Floats) -> Ints:
    """The indices of falling scores. Ties go to the lower index, which for genes is the earlier name."""
    return np.argsort(-scores.round(DECIMALS), kind="stable")


def first_of(scores: Floats, count: int) -> Ints:
    """The head of ``best_first``, without sorting the rest."""
    count = min(count, len(scores))
    near = np.flatnonzero(scores >= np.partition(scores, -count)[-count] - 2 * 10.0**-DECIMALS)
    return near[best_first(scores[near])[:count]]


def class_differences(X: Floats, y: Target) -> Floats:
    """Each gene's mean in the cases minus that in the controls, or its slope on a number.

    For several classes it is classes × genes, each class against the rest.
    """
    centred = y - y.sum(axis=0) / len(y)
    squares = (centred * centred).sum(axis=0)
    differences: Floats = (centred / np.where(squares > 0, squares, 1.0)).T @ X
    return differences


def directions(X: Floats, y: Target) -> Floats:
    """1 for a gene that rises with the target, −1 for one that falls, and 0 for one that does neither."""
    signs: Floats = np.sign(class_differences(X, y).round(DECIMALS)) + 0.0
    return signs


def explained_deviations(X: Floats, y: Target) -> Floats:
    """The standard deviation of each gene's regression on the target, with the sign of its slope if it has only one."""
    centred = (y - y.mean(axis=0)).reshape(len(y), -1)
    deviations: Floats = _explained(centred.T @ X, y[None])[0]
    return deviations


def _explained(products: Floats, targets: Sequence[Target] | Target) -> Floats:
    """Batch × genes: ``explained_deviations``, from the genes' products with each column of the centred targets."""
    if targets[0].ndim == 1:
        units = np.array([[math.sqrt(len(y) * _squares(y)) or 1.0] for y in targets])
        return np.asarray(products[..., 0, :] / units)
    weights = np.array([1 / (len(y) * np.maximum(y.sum(axis=0), 1)) for y in targets])
    return np.asarray(np.sqrt(weights[:, None] @ products**2)[:, 0])


def _squares(y: Target) -> float:
    centred = y - y.sum() / len(y)
    return float(centred @ centred)


def relevances(block: SplitBatch) -> tuple[Floats, Bools]:
    """Batch × genes: ``TrainingSet.relevance``, and which genes are usable."""
    (products, squares, usable), targets = block.associations(), [member.design.target for member in block.members]
    relevance = _explained(products, targets)
    if squares is not None:
        relevance *= np.sqrt(block.rows.mask.sum(axis=1, keepdims=True) / np.where(squares > 0, squares, 1.0))
    return relevance, usable


def signed_mean(X: Floats, y: Target) -> tuple[Floats, Floats]:
    """Each gene's weight and its part of the intercept, in a score that sums the genes and is divided by their number.

    Several classes have a row each, which scores the nearness to that class's centroid.
    """
    if y.ndim == 1:
        return directions(X, y), np.zeros(X.shape[1])
    centroids = class_differences(X, y) * (1 - y.mean(axis=0))[:, None]
    return centroids, -centroids * (X.mean(axis=0) + centroids / 2)


def column_norms(X: Floats) -> Floats:
    """Euclidean, and 1 for a column of zeros."""
    squares = np.einsum("ij,ij->j", X, X)
    return np.sqrt(np.where(squares > 0, squares, 1.0))


def class_correlations(X: Floats, y: Target) -> Floats:
    """Each centred column's r with the target. It ranks as the pooled-variance t does: t² = (n − 2)r²/(1 − r²).

    For several classes it is the correlation ratio, which ranks as F does.
    """
    correlations: Floats = explained_deviations(X, y) * np.sqrt(len(X)) / column_norms(X)
    return correlations


class CohortTestCache:
    """Folds share most of their cohorts, which are then tested once. The tests are dropped with their cohort."""

    def __init__(self, device: Device) -> None:
        self._device, self._tests = device, WeakKeyDictionary[Cohort, CohortTests]()

    def __getitem__(self, cohort: Cohort) -> CohortTests:
        if cohort not in self._tests:
            self._tests[cohort] = cohort_tests(cohort, self._device)
        return self._tests[cohort]

    def of(self, study: Study) -> dict[str, CohortTests]:
        """By cohort: between two classes, or of the correlation with a numeric target."""
        for cohort in study.cohorts:
            if cohort not in self._tests and (target := study.outcome.target(cohort.y)).dtype != bool:
                self._tests[cohort] = correlation_tests(cohort, target)
        return {cohort.name: self[cohort] for cohort in study.cohorts}


def row_dot(X: Floats, weights: Floats) -> Floats:
    """``X @ weights`` without BLAS, so that a sample's score is the same to the last bit in any batch."""
    products: Floats = (np.ascontiguousarray(X) * weights).sum(axis=1)
    return products


class _LinearRecord(msgspec.Struct):
    intercept: Number
    coefficients: list[Number]


class _ClassesRecord(msgspec.Struct):
    intercept: list[Number]
    coefficients: list[list[Number]]


@dataclass(frozen=True, eq=False)
class LinearModel(Model):
    """The score is an intercept plus a coefficient times each gene. Several classes have one such row each."""

    intercept: float | Floats
    coefficients: Floats

    def score(self, X: Floats) -> Floats:
        if self.coefficients.ndim == 1:
            return self.intercept + row_dot(X, self.coefficients)
        return self.intercept + np.column_stack([row_dot(X, row) for row in self.coefficients])

    def to_record(self) -> dict[str, Any]:
        return {"intercept": self.equation().intercept, "coefficients": self.coefficients.tolist()}

    @classmethod
    def from_record(cls, record: Mapping[str, Any], genes: int) -> "LinearModel":
        given = record.get("coefficients")
        if not (isinstance(given, list) and given and isinstance(given[0], list)):
            stored = parse_record(record, _LinearRecord)
            return cls(stored.intercept, per_gene(stored.coefficients, genes, "coefficients"))
        classes = parse_record(record, _ClassesRecord)
        rows = [per_gene(row, genes, "coefficients") for row in classes.coefficients]
        return cls(per_gene(classes.intercept, len(rows), "intercept"), np.array(rows))

    def equation(self) -> Equation:
        return Equation(np.asarray(self.intercept, np.float64).tolist(), self.coefficients)

    def gene_columns(self) -> dict[str, Floats]:
        return {"coefficient": self.coefficients} if self.coefficients.ndim == 1 else {}


def fit_signed_mean(pooled: Pooled) -> LinearModel:
    weights, intercepts = signed_mean(pooled.X, pooled.y)
    return LinearModel(intercepts.sum(axis=-1) / pooled.X.shape[1], weights / pooled.X.shape[1])


def signed_terms(X: Floats, y: Target, new: Floats) -> Floats:
    """Genes × new samples (× classes): what each gene adds to the sum of a ``signed_mean`` that is fitted on ``X``."""
    weights, intercepts = (np.expand_dims(part.T, 1) for part in signed_mean(X, y))
    return np.ascontiguousarray(new.T.reshape(*new.T.shape, *[1] * (weights.ndim - 2)) * weights + intercepts)


def signed_mean_scores(pooled: Pooled, new: Floats, panels: Ints) -> Floats:
    terms = signed_terms(pooled.X, pooled.y, new)
    totals = np.zeros((len(panels), *terms.shape[1:]))
    for columns in np.sort(panels).T:
        totals += terms[columns]
    return totals / len(panels.T)


class TrainingSet(NamedTuple):
    """What ``Ranking.rank`` is given. It holds no held-out sample."""

    X: Floats
    """Samples × genes, scaled within each cohort and imputed. Constant and often missing genes are left out."""
    y: Target
    """True for a case. For the other outcomes that a strategy may take, see ``Outcome.design``."""
    genes: pd.Index
    """The names of the columns, in order."""
    seed: int
    study: Study
    """The same samples, with their values as given, their patients and their covariates."""
    most: int | None = None
    """How many columns will be taken from the ranking, for one that cannot be yielded lazily."""
    device: Device | str = "cpu"

    @property
    def cohorts(self) -> Ints:
        """Each sample's cohort, numbered from 0."""
        return self.study.cohort_numbers

    def relevance(self) -> Floats:
        """Each gene's r with the target. Sample scaling down-weights genes that shift between platforms."""
        if self.study.scaling == SAMPLE:
            return explained_deviations(self.X, self.y)
        return class_correlations(self.X, self.y)

    @property
    def required(self) -> list[int]:
        """The columns that a strategy which ``keeps_required`` must rank first."""
        return self.genes.get_indexer(pd.Index(self.study.required)).tolist() if self.study.required else []


def training_set(study: Study, units: str, seed: int) -> TrainingSet:
    genes, (X, y, _) = study.cohorts[0].genes, pool(study, units)
    # A constant gene is pooled as zeros. With none, and no gaps, a tiny task is spared the cost of indexing by name.
    if any(cohort.gaps.any() for cohort in study.cohorts) or not X.any(axis=0).all():
        usable = usable_genes(study)
        genes, X = usable, X.take(genes.get_indexer(usable), axis=1)
    return TrainingSet(X, y, genes, seed, study)


class Ranked(NamedTuple):
    columns: list[int]
    """The head of the ranking."""
    default: int
    """The size of the panel when none is asked for."""
    most: int
    """The size at which the ranking was cut."""
    cautions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ranking(Batched):
    """A strategy whose panel of K genes is the first K of a ranking. A subclass needs a ``name`` and ``rank``.

    The score is the signed mean of the genes' z-scores, with a minus for those that are lower in cases.
    """

    version = 1
    units = Z_SCORES
    mixes_seeds = True
    description: ClassVar[str] = "the genes that rank first"
    """What reports call a panel."""

    @abstractmethod
    def rank(self, training: TrainingSet) -> Iterable[int]:
        """Column numbers of ``training.X``, best first. A generator is run only as far as panels are needed."""

    def default_size(self, training: TrainingSet) -> int:
        """How many genes to take when no size is asked for."""
        return DEFAULT_SIZE + len(training.required)

    def stores_searches(self, *, permuted: bool) -> bool:
        """To rank further under every permutation would cost more than a later size saves."""
        return not permuted and type(self).search is Ranking.search

    def search(self, trainings: Iterable[Study], context: Context) -> Iterator[Search]:
        for study, own in zip(trainings, context.each(), strict=False):
            training = training_set(study, self.units_for(study), own.seed)
            columns, default, most, cautions = self._ranked(training, context)
            context.advance(1)
            ranked = tuple(training.genes[k] for k in columns)
            description = with_required(self.description, len(study.required))
            yield _RankedSearch(self.name, ranked, description, len(training.genes), default, most, cautions)

    def _ranked(self, training: TrainingSet, context: Context) -> Ranked:
        needed = None in context.sizes or type(self).default_size is Ranking.default_size
        default = self.default_size(training) if needed else _UNASKED
        most = context.largest_size(default)
        ranking = self.rank(training._replace(most=most, device=context.device))
        if context.spare_size and isinstance(ranking, Sized):
            most = max(most, min(len(ranking), STORED_SIZES))
        return Ranked(self._checked(list(islice(ranking, most)), len(training.genes)), default, most)

    def searches_batches(self, study: Study) -> bool:
        return type(self).search is Ranking.search

    def search_batch(self, batch: SplitBatch, context: Context) -> list[list[Ints]]:
        genes, pooled, panels = batch.study.cohorts[0].genes, batch.pooled(self.units_for(batch.study)), []
        for k, (member, (X, usable), own) in enumerate(zip(batch.members, pooled, context.each(), strict=False)):
            training = TrainingSet(X, member.design.target, genes[usable], own.seed, batch.training(k))
            columns, default, *_ = self._ranked(training, context)
            panels.append([usable[columns[: size or default]] for size in context.sizes])
        return panels

    def fit_model(self, pooled: Pooled, training: Callable[[], Study], context: Context) -> Model:
        if type(self).fit is not Ranking.fit:
            return super().fit_model(pooled, training, context)
        return fit_signed_mean(pooled)

    def fit(self, pooled: Pooled, training: Study, context: Context, held_out: Floats | None) -> tuple[Model, Floats]:
        model = fit_signed_mean(pooled)
        return model, model.score(pooled.X)

    def score_panels(self, pooled: Pooled, training: Study, new: Floats, panels: Ints, context: Context) -> Floats:
        if type(self).fit is not Ranking.fit:
            return super().score_panels(pooled, training, new, panels, context)
        return signed_mean_scores(pooled, new, panels)

    @staticmethod
    def load_model(record: Mapping[str, Any], genes: int) -> Model:
        return LinearModel.from_record(record, genes)

    def _checked(self, ranked: list[int], genes: int) -> list[int]:
        whole = all(isinstance(k, int | np.integer) and not isinstance(k, bool) and 0 <= k < genes for k in ranked)
        if not (ranked and whole and len(set(ranked)) == len(ranked)):
            raise InputError(
                f"The strategy {self.name} ranked {listing(ranked)}. Its method rank must give one or more "
                f"column numbers from 0 to {genes - 1}, best first and each at most once."
            )
        return ranked


@dataclass(frozen=True)
class RankingSummary:
    usable_genes: int
    size: int
    strategy: str = unrecorded()


@dataclass(frozen=True)
class _RankedSearch(Search):
    strategy: str
    ranked: tuple[str, ...]
    description: str
    usable: int
    default: int
    most: int
    """The size at which the ranking was cut."""
    cautions: tuple[str, ...]

    def genes(self, size: int | None) -> tuple[str, ...]:
        size = size or self.default
        if size == _UNASKED or size > len(self.ranked) == self.most < self.usable:
            raise UnsearchedSizeError(f"The search stopped at {self.most:,} genes. List every size in Context.sizes.")
        return self.ranked[:size]

    def panels(self, size: int | None) -> list[Panel]:
        return [Panel(self.strategy, self.genes(size), self.description, self.cautions)]

    def findings(self, size: int | None, context: Context) -> Findings:
        genes = self.genes(size)
        ranks = pd.DataFrame({"rank": np.arange(len(genes)) + 1}, pd.Index(genes))
        return Findings(RankingSummary(self.usable, len(genes), self.strategy), ranks, {})
