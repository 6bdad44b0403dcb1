"""Gives a search for two classes several: each class is searched against the rest, and the panels are joined."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import tee
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from genesift.engine.data.classes import Classes
from genesift.engine.data.outcome import TwoClasses
from genesift.engine.data.study import Cohort, Study
from genesift.engine.model.strategy import Context, Findings, Panel, Search
from genesift.engine.records import unrecorded

REST = "the other classes"


def against_rest(
    search: Callable[[Iterable[Study], Context], Iterator[Search]], trainings: Iterable[Study], context: Context
) -> Iterator[Search]:
    """All classes of all the training sets go to ``search`` as one batch, each with its training set's seed."""
    relabelled = WeakKeyDictionary[Cohort, list[Cohort]]()
    ahead, behind = tee(_contrasts(training, relabelled) for training in trainings)
    groups = list(ahead) if context.seeds else ahead
    seeds = tuple(seed for seed, group in zip(context.seeds, groups, strict=False) for _ in group)
    found = search((study for group in groups for study in group.values()), context._replace(seeds=seeds))
    for group in behind:
        yield _JoinedSearch({label: next(found) for label in group})


def _contrasts(training: Study, known: WeakKeyDictionary[Cohort, list[Cohort]]) -> dict[str, Study]:
    """A study of two classes for each class, of the cohorts that have it. Folds share those, and so their tests."""
    assert isinstance(training.outcome, Classes)
    outcomes = [TwoClasses((label,), (REST,)) for label in training.outcome.labels]
    for cohort in (cohort for cohort in training.cohorts if cohort not in known):
        columns = (outcome.sample_columns((cohort.y == k).astype(np.int64)) for k, outcome in enumerate(outcomes))
        known[cohort] = [replace(cohort, samples=cohort.samples.assign(**own)) for own in columns]
    studies = {}
    for k, outcome in enumerate(outcomes):
        if cohorts := tuple(own for cohort in training.cohorts if outcome.has_contrast((own := known[cohort][k]).y)):
            studies[outcome.case[0]] = replace(training, cohorts=cohorts, outcome=outcome)
    return studies


@dataclass(frozen=True, eq=False)
class JoinedSummary:
    classes: dict[str, object]
    """The summary of each class's search."""
    searches: dict[str, Findings] = unrecorded()


@dataclass(frozen=True)
class _JoinedSearch(Search):
    searches: dict[str, Search]

    @cached_property
    def _at_size(self) -> Callable[[int | None], list[list[Panel]]]:
        return cache(lambda own: [search.panels(own) for search in self.searches.values()])

    def panels(self, size: int | None) -> list[Panel]:
        at_size = self._at_size
        return [
            self._joined(lambda own, k=k: [panels[k] for panels in at_size(own)], size)  # type: ignore[misc]
            for k in range(len(at_size(None)[0]))
        ]

    def _joined(self, at_size: Callable[[int | None], Sequence[Panel]], size: int | None) -> Panel:
        """All the classes' genes, or where the size changes them, those that the classes take in turn."""
        whole = at_size(None)
        genes = dict.fromkeys(gene for panel in whole for gene in panel.genes)
        if size is None or (len(genes) <= size and at_size(size) == whole):
            cautions = (
                f"{label} against the rest: {caution}"
                for label, panel in zip(self.searches, whole, strict=True)
                for caution in panel.cautions
            )
            rules = " or ".join(dict.fromkeys(panel.description for panel in whole))
            return Panel(whole[0].name, tuple(sorted(genes)), f"{rules}, for any class against the rest", (*cautions,))
        genes, most = {}, len({gene for panel in at_size(size) for gene in panel.genes})
        for own in range(1, size + 1):
            genes |= dict.fromkeys(gene for panel in at_size(own) for gene in panel.genes)
            if len(genes) >= min(size, most):
                break
        description = f"the best genes of each class against the rest, taken in turn up to {size}"
        return Panel(whole[0].name, tuple(sorted(list(genes)[:size])), description)

    def findings(self, size: int | None, context: Context) -> Findings:
        part = context.part(1 / len(self.searches))
        found = {label: search.findings(size, part) for label, search in self.searches.items()}
        genes = pd.concat([own.genes.add_suffix(f"_{label}") for label, own in found.items()], axis=1)
        tables = {
            name: pd.concat({label: own.tables[name] for label, own in found.items()}, names=["class", None])
            .reset_index("class")
            .reset_index(drop=True)
            for name in next(iter(found.values())).tables
        }
        return Findings(JoinedSummary({label: own.summary for label, own in found.items()}, found), genes, tables)
