"""The interface between a method and everything else. Validation and reports know no strategy by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain, repeat
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeVar

import msgspec
import numpy as np
import pandas as pd

from genesift.engine.data.outcome import Outcome, TwoClasses
from genesift.engine.data.scaling import CENTRED, Z_SCORES, Pooled
from genesift.engine.data.study import SAMPLE, InputFile, Study
from genesift.engine.errors import InputError
from genesift.engine.names import counted
from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.devices.base import Check, Device

T = TypeVar("T")
Number = Annotated[float, msgspec.Meta(gt=-1e300, lt=1e300)]
"""Finite, with room for arithmetic."""
STORED_SIZES = 250
"""A sweep stores a search's panels up to this size."""


class Context(NamedTuple):
    seed: int
    device: Device
    advance: Callable[[float], None] = lambda amount: None
    """Reports progress, in training sets searched."""
    sizes: tuple[int | None, ...] = (None,)
    """The sizes at which panels will be asked for. They may save a search work, but must not change a panel."""
    seeds: tuple[int, ...] = ()
    """For a strategy that ``mixes_seeds``: each training set's own, in place of ``seed``."""
    spare_size: int = 0
    """A size up to which it should give panels too, unless that costs much. Any above 0 also keeps those it has."""

    def largest_size(self, default: int) -> int:
        """How far to go in a search whose own size is ``default``."""
        return max(self.spare_size, *(size or default for size in self.sizes))

    def each(self) -> Iterator["Context"]:
        """A context for each training set in turn, with its seed."""
        return (self._replace(seed=seed, seeds=()) for seed in self.seeds or repeat(self.seed))

    def part(self, share: float) -> "Context":
        """For work whose own unit of progress is this share of one here."""
        return self._replace(advance=lambda amount: self.advance(share * amount))


class Equation(NamedTuple):
    """With several classes, it has an intercept and a row of coefficients for each."""

    intercept: float | list[float]
    coefficients: Floats


class Model(ABC):
    """What a signature has fitted. ``X`` is samples × its genes, in scaled units and without missing values."""

    learnt = True
    """False if it was not fitted to the training labels, as with a published formula."""

    @abstractmethod
    def score(self, X: Floats) -> Floats:
        """A score for each row, higher for a case, a higher risk or a higher trait. Or rows × classes, as log-odds."""

    @abstractmethod
    def to_record(self) -> dict[str, Any]:
        """Plain JSON, with nothing about any one sample."""

    def gene_columns(self) -> dict[str, Floats]:
        """What genes.csv should say of each gene's part in the model."""
        return {}

    def sample_columns(self, X: Floats) -> dict[str, Floats]:
        """What predictions.csv should say of each row beside its score."""
        return {}

    def equation(self) -> Equation | None:
        """The model's linear part, if it has one."""
        return None


@dataclass(frozen=True)
class NoGenes(Model):
    """The model of an empty panel. It scores every sample alike, and so is at chance."""

    score_shape: tuple[int, ...]
    learnt = False

    def score(self, X: Floats) -> Floats:
        return np.zeros((len(X), *self.score_shape))

    def to_record(self) -> dict[str, Any]:
        return {}


def finite_scores(scores: Floats, shape: tuple[int, ...], strategy: str) -> Floats:
    """Every score passes through here. A NaN would be sorted, called and counted as if it were a number."""
    scores = np.asarray(scores, np.float64)
    if scores.shape != shape or not np.isfinite(scores).all():
        raise InputError(
            f"The strategy {strategy} did not give one finite score for each sample. Its model must score every row, "
            "with no NaN or infinity."
        )
    return scores


class Panel(NamedTuple):
    """A set of genes that a search proposes. It may be empty."""

    name: str
    genes: tuple[str, ...]
    description: str
    cautions: tuple[str, ...] = ()
    held_out: Floats | None = None
    """The training samples' scores, where the search scored each without it. They are handed to ``fit``."""


class GivenGenes(NamedTuple):
    """The counts of a panel that is given, and not searched for."""

    listed: int
    usable: int
    """Of those, in a study."""
    added: int
    """Required genes that it does not list."""

    def size(self, most: int | None) -> int:
        return min(self.usable + self.added, most or self.usable + self.added)


class Findings(NamedTuple):
    """What a search found beside its panels. Its metrics come from training samples, and are optimistic."""

    summary: Any
    """For summary.json: a dataclass, or a mapping of plain JSON."""
    genes: pd.DataFrame
    """Columns for genes.csv, indexed by gene."""
    tables: dict[str, pd.DataFrame]
    """More result files, by name."""
    account: Sequence[str] = ()
    """A plug-in's sentences for the report. A built-in's, like its cautions and plots, are made from ``summary``."""
    cautions: Sequence[str] = ()
    plots: Callable[[], list[Any]] = list
    """Gives a plug-in's ``Plot``s of the search. A result can be pickled if this can, as a ``partial`` can."""


class UnsearchedSizeError(ValueError):
    """A search cannot give a size that was not among ``Context.sizes``."""


class Search(ABC):
    """The outcome of one search on one training set."""

    @abstractmethod
    def panels(self, size: int | None) -> list[Panel]:
        """Panels of at most ``size`` genes. The first is the signature's; the others are validated beside it."""

    @abstractmethod
    def findings(self, size: int | None, context: Context) -> Findings:
        """Asked of the search on all the samples only, so it may take time. Its progress adds up to at most one."""


@dataclass(frozen=True)
class Strategy(ABC):
    """A subclass's fields are its options. ``register_strategy`` makes it known."""

    name: ClassVar[str]
    version: ClassVar[int]
    """Increase it whenever the same data, options and seed would give a different result."""
    units: ClassVar[str]
    """A key of ``scaling.UNITS``."""
    kernels: ClassVar[tuple[Check, ...]] = ()
    """The checks of the compiled kernels that it runs, which a GPU must pass first."""
    mixes_seeds: ClassVar[bool] = False
    """Whether ``search`` takes its seeds from ``context.each()``, so that a batch may hold several."""
    outcomes: ClassVar[tuple[type[Outcome], ...]] = (TwoClasses,)
    """The kinds that it takes. ``(Outcome,)`` is all of them."""
    holds_out_in_search: ClassVar[bool] = False
    """Whether its panels have ``held_out`` scores."""
    reads_omics: ClassVar[bool] = False
    keeps_required: ClassVar[bool] = False
    """Whether ``search`` puts ``training.required`` into every panel. If not, it is handed the other genes."""

    @classmethod
    def refitting(cls, model: Model) -> Self:
        """The strategy that fits such a model, with its other options at their defaults."""
        return cls()

    def stores_searches(self, *, permuted: bool) -> bool:
        """Whether a sweep may ask its searches for any size, and keep the panels for sizes that are added later.

        ``panels`` must then be quick, and raise ``UnsearchedSizeError`` where it would differ from a fresh search's.
        """
        return False

    def variant(self, study: Study) -> tuple[str, ...]:
        """Names rules that hold for some studies only. Unlike ``version``, it outdates no other study's tasks."""
        return ()

    @property
    def label(self) -> str:
        """What tables and messages call it."""
        return self.name

    @property
    def changed_options(self) -> str:
        """Those that differ from the defaults, in words."""
        values = [(one.name, getattr(self, one.name), one.default) for one in fields(self)]
        return " ".join(f"{name}={value}" for name, value, default in values if repr(value) != repr(default))

    @property
    def settings(self) -> dict[str, Any]:
        """For summary.json."""
        options = {option.name: getattr(self, option.name) for option in fields(self)}
        return {"strategy": self.name, "strategy_version": self.version, **options}

    @property
    def inputs(self) -> tuple[InputFile, ...]:
        """The files that its options were read from."""
        return ()

    def units_for(self, training: Study) -> str:
        if training.scaling == SAMPLE:
            return Z_SCORES
        # Values that were only centred would have another spread under every other scaling.
        return Z_SCORES if training.on_controls and self.units == CENTRED else self.units

    def given_genes(self, study: Study) -> GivenGenes | None:
        """For a strategy whose genes are fixed beforehand."""
        return None

    def cautions(self, study: Study, sizes: Iterable[int | None]) -> list[str]:
        """Asked once, before any search. Raises ``InputError`` if the study does not suit the options."""
        return []

    def search_sentences(self, study: Study, findings: Findings) -> list[str]:
        """A plug-in's methods sentences on how the genes were chosen. ``findings.summary`` comes as a dict."""
        options = ", ".join(f"{option.name} = {getattr(self, option.name)}" for option in fields(self))
        return [f"Genes were chosen by the strategy {self.name}{f' ({options})' if options else ''}."]

    def model_sentences(self) -> list[str]:
        """A plug-in's methods sentences on how ``fit`` turns genes into a score."""
        return [f"Scores came from the model of the strategy {self.name}."]

    @abstractmethod
    def search(self, trainings: Iterable[Study], context: Context) -> Iterator[Search]:
        """Search each training set, in order. They come together so that they can share kernel launches.

        A training set holds no held-out sample, and its cohorts have the same genes. Its search must
        depend on nothing but that set, the options and the seed.
        """

    @abstractmethod
    def fit(self, pooled: Pooled, training: Study, context: Context, held_out: Floats | None) -> tuple[Model, Floats]:
        """The model on the given genes, and the training scores on which its threshold is to be set."""

    def score_panels(self, pooled: Pooled, training: Study, new: Floats, panels: Ints, context: Context) -> Floats:
        """Panels × new samples (× classes): the scores of the model when it is fitted on each row of columns in turn.

        Random panels come in thousands, so a strategy does well to override this with a batched version.
        """
        scores = np.empty((len(panels), len(new), *training.outcome.score_shape))
        for k, columns in enumerate(np.sort(panels)):
            own = Pooled(pooled.X[:, columns], pooled.y, pooled.means[columns])
            model, _ = self.fit(own, training.with_genes(training.cohorts[0].genes[columns]), context, None)
            scores[k] = finite_scores(model.score(new[:, columns]), scores.shape[1:], self.name)
        return scores

    @staticmethod
    @abstractmethod
    def load_model(record: Mapping[str, Any], genes: int) -> Model:
        """The model from its ``to_record``. Raises ``ValueError`` if the record is damaged."""


def check_room(study: Study, sizes: Iterable[int | None]) -> None:
    if small := [size for size in sizes if size is not None and size < len(study.required)]:
        raise InputError(
            f"--size {min(small)} is too small for the {len(study.required):,} genes of --require. Raise the size, or "
            "require fewer."
        )


def searches_of(strategy: Strategy, trainings: Iterable[Study], context: Context) -> Iterator[Search]:
    """``strategy.search``, for training sets of one study."""
    others = iter(trainings)
    first = next(others)
    trainings, required = chain([first], others), first.required
    if not required or strategy.keeps_required:
        return iter(strategy.search(trainings, context))
    genes = first.cohorts[0].genes.drop(list(required))
    rest = (replace(training.with_genes(genes), required=()) for training in trainings)
    sizes = tuple(dict.fromkeys(room_beside(size, len(required)) for size in context.sizes))
    return (_BesideRequired(search, required) for search in strategy.search(rest, context._replace(sizes=sizes)))


def room_beside(size: int | None, required: int) -> int | None:
    """The size to ask of the search. It is never 0, which no strategy takes."""
    return size and max(size - required, 1)


def with_required(description: str, required: int) -> str:
    return f"{counted(required, 'required gene')} and {description}" if required else description


@dataclass(frozen=True)
class _BesideRequired(Search):
    """A search among the other genes, in the room that the required ones leave."""

    others: Search
    required: tuple[str, ...]

    def panels(self, size: int | None) -> list[Panel]:
        panels = self.others.panels(room_beside(size, len(self.required)))
        if size == len(self.required):
            return [Panel(panel.name, self.required, "the required genes alone") for panel in panels]
        # Scores that were held out of the search lack the required genes, but any others would have seen the search.
        return [
            Panel(name, (*self.required, *genes), with_required(description, len(self.required)), cautions, held_out)
            for name, genes, description, cautions, held_out in panels
        ]

    def findings(self, size: int | None, context: Context) -> Findings:
        return self.others.findings(room_beside(size, len(self.required)), context)


def parse_record(record: Mapping[str, Any], kind: type[T]) -> T:
    """A part of signature.json as a ``msgspec.Struct``. A fault raises ``ValueError`` with its key."""
    try:
        return msgspec.convert(record, kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$.", "`")) from None


def per_gene(values: Sequence[float], genes: int, name: str) -> Floats:
    if len(values) != genes:
        raise ValueError(f"{name!r} must be a list of {genes} numbers")
    return np.array(values, np.float64)
