"""A grid: studies × strategies with their settings × seeds × permutations × folds. Each point is a task."""

import hashlib
import inspect
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.splits import PERSON, OuterFolds, Split
from genesift.engine.data.strata import STRATUM
from genesift.engine.data.study import Cohort, Study
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.errors import InputError, check_count
from genesift.engine.evaluation.evaluator import Procedure
from genesift.engine.model.strategy import GivenGenes, Strategy, check_room
from genesift.engine.options.groups import MAX_SIZE, MAX_TASKS

BASELINE = "ttest"
"""The strategy that the others are held against."""
MAX_SEED = 2**63 - 1
PROCEDURE_VERSION = 1
"""Raised whenever folds, permutations, scaling or thresholds change what a task gives."""
_PLAIN = (str, int, float, tuple, list, dict, frozenset, set, np.ndarray)


class Entry:
    """A study that is ready for training, with its scaling chosen."""

    def __init__(self, name: str, study: Study, *, validated: bool = True) -> None:
        self.name, self.study, self.outer = name, study, OuterFolds(study) if validated else None
        self.folds = self.outer.names if self.outer else ()

    @cached_property
    def digest(self) -> str:
        return study_digest(self.study)

    def splits(self, seed: int) -> list[Split]:
        return self.outer.splits(seed) if self.outer else []


class Setting(NamedTuple):
    """A cell of a grid: one strategy with one choice of its options, on one study."""

    entry: Entry
    strategy: Strategy
    digest: str

    @property
    def options(self) -> str:
        return self.strategy.changed_options

    @property
    def is_baseline(self) -> bool:
        return self.strategy.name == BASELINE and not self.options


@dataclass(frozen=True, eq=False)
class Grid:
    entries: Sequence[Entry]
    strategies: Sequence[Strategy]
    sizes: Sequence[int | None] = (None,)
    seeds: Sequence[int] = (0,)
    permutations: int = 0
    panels: int = 0
    rule: ThresholdRule = field(default_factory=ThresholdRule)
    observed: bool = True
    """Whether the true labels are run too."""

    def __post_init__(self) -> None:
        for size in self.sizes:
            check_count("size", 1 if size is None else size, 1, MAX_SIZE)
        for entry in self.entries:
            check_room(entry.study, self.sizes)
            if self.rule != ThresholdRule():
                entry.study.outcome.check_two_classes(f"A threshold rule ({self.rule})")
        if self.tasks > MAX_TASKS or not (self.sizes and self.seeds and self.strategies):
            raise InputError(f"The grid has {self.tasks * bool(self.sizes):,} tasks. It needs from 1 to {MAX_TASKS:,}.")
        for seed in (min(self.seeds), max(self.seeds)):
            check_count("seed", seed, -MAX_SEED, MAX_SEED)
        # SQLite would store NumPy's integers as bytes.
        object.__setattr__(self, "sizes", [size and int(size) for size in self.sizes])
        object.__setattr__(self, "panels", int(self.panels))

    @property
    def labellings(self) -> range:
        """The permutations' numbers, where 0 is the true labels."""
        return range(int(not self.observed), self.permutations + 1)

    @property
    def tasks(self) -> int:
        searches = sum(len(entry.folds) * len(self.strategies_for(entry)) for entry in self.entries)
        return searches * len(self.seeds) * len(self.labellings)

    def strategies_for(self, entry: Entry) -> list[Strategy]:
        """Those that can take its outcome."""
        return [strategy for strategy in self.strategies if isinstance(entry.study.outcome, strategy.outcomes)]

    def procedure(self, strategy: Strategy) -> Procedure:
        return Procedure(strategy, self.rule, tuple(self.sizes))

    @cached_property
    def settings(self) -> list[Setting]:
        return [
            Setting(entry, strategy, _setting_digest(entry, strategy, self.rule))
            for entry in self.entries
            for strategy in self.strategies_for(entry)
        ]

    @cached_property
    def given_genes(self) -> dict[str, GivenGenes]:
        """By the digest of each setting that has a fixed panel."""
        return {one.digest: given for one in self.settings if (given := one.strategy.given_genes(one.entry.study))}

    def sizes_of(self, setting: Setting) -> list[int | None]:
        """The baseline also runs at the number of genes of each fixed panel."""
        if not setting.is_baseline:
            return list(self.sizes)
        panels = (self.given_genes.get(one.digest) for one in self.settings if one.entry.digest == setting.entry.digest)
        counts = {given.size(size) for given in panels if given and given.usable for size in self.sizes}
        return [*self.sizes, *sorted(counts.difference(self.sizes))]


def _pieces(value: Any) -> Iterator[bytes | memoryview]:
    """Bytes that follow from a value's content alone, on any machine."""
    if isinstance(value, Cohort):
        samples = value.samples.filter(["sample", "y", "patient", PERSON])
        yield from _pieces([value.name, value.genes, value.values, samples, value.covariates, value.probe_maxima])
        if value.confounders is not None:
            yield from _pieces([value.confounders, value.samples[STRATUM]])
    elif isinstance(value, pd.DataFrame):
        yield from _pieces([[name, column] for name, column in value.items()])
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield repr(value.shape).encode()
        yield np.ascontiguousarray(value, "<f8").reshape(-1).view(np.uint8).data
    elif isinstance(value, np.ndarray | pd.Index | pd.Series):
        numeric = isinstance(value.dtype, np.dtype) and value.dtype.kind in "biuf"
        yield from _pieces(np.asarray(value)) if numeric else [ascii(value.tolist()).encode()]
    elif is_dataclass(value):
        yield from _pieces([getattr(value, one.name) for one in fields(value) if one.name not in ("source", "inputs")])
    elif isinstance(value, Mapping | Set):
        yield from _pieces(sorted(value.items() if isinstance(value, Mapping) else value))
    elif isinstance(value, list | tuple):
        yield f"[{len(value)}".encode()
        for item in value:
            yield from _pieces(item)
    elif isinstance(value, CodeType):
        yield from _pieces([value.co_code, value.co_consts, value.co_names])
    else:
        yield ascii(value.item() if isinstance(value, np.generic) else value).encode() + b","


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(piece)
    return digest.hexdigest()


def study_digest(study: Study) -> str:
    """It leaves out where the data came from, so a study that was moved or reordered is the same study."""
    kind = [] if study.outcome.has_controls else [study.outcome.kind, study.outcome.score_shape]
    return _digest([study.cohorts, study.omics, *study.required, *kind])


def _member(member: Any) -> Any:
    """A method's code and what it was given, or a plain attribute's value."""
    function = getattr(member, "__func__", None) or getattr(member, "fget", None) or member
    if not inspect.isfunction(function):
        return member if isinstance(member, _PLAIN) else None
    given = [*(function.__defaults__ or ()), *(cell.cell_contents for cell in function.__closure__ or ())]
    return [function.__code__, function.__kwdefaults__, [value for value in given if isinstance(value, _PLAIN)]]


def _own_code(strategy: Strategy) -> list[Any]:
    """What a user wrote of a strategy, who may well edit it and forget its version."""
    kinds = [
        kind for kind in type(strategy).__mro__ if kind.__module__.split(".")[0] not in ("genesift", "abc", "builtins")
    ]
    return [
        [name, _member(member)] for kind in kinds for name, member in vars(kind).items() if not name.startswith("__")
    ]


def _setting_digest(entry: Entry, strategy: Strategy, rule: ThresholdRule) -> str:
    options = {field.name: getattr(strategy, field.name) for field in fields(strategy)}
    method = [strategy.name, strategy.version, options, _own_code(strategy), *strategy.variant(entry.study)]
    return _digest([PROCEDURE_VERSION, entry.digest, *method, entry.study.scaling, str(rule)])
