"""Keeps a study's required genes in the panels of a strategy that knows nothing of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

from genesift.engine.errors import InputError
from genesift.engine.names import counted
from genesift.engine.strategies.base import Context, Findings, Panel, Search, Strategy
from genesift.engine.studies.study import Study


def check_room(study: Study, sizes: Iterable[int | None]) -> None:
    if small := [size for size in sizes if size is not None and size < len(study.required)]:
        raise InputError(
            f"--size {min(small)} has no room for the {len(study.required):,} genes of --require. Raise the size, or "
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
    sizes = tuple(dict.fromkeys(_room(size, required) for size in context.sizes))
    return (_BesideRequired(search, required) for search in strategy.search(rest, context._replace(sizes=sizes)))


def _room(size: int | None, required: tuple[str, ...]) -> int | None:
    """The size to ask of the search. It is never 0, which no strategy takes."""
    return size and max(size - len(required), 1)


def with_required(description: str, required: int) -> str:
    return f"{counted(required, 'required gene')} and {description}" if required else description


@dataclass(frozen=True)
class _BesideRequired(Search):
    """A search among the other genes, in the room that the required ones leave."""

    others: Search
    required: tuple[str, ...]

    def panels(self, size: int | None) -> list[Panel]:
        panels = self.others.panels(_room(size, self.required))
        if size == len(self.required):
            return [Panel(panel.name, self.required, "the required genes alone") for panel in panels]
        # Scores that were held out of the search lack the required genes, but any others would have seen the search.
        return [
            Panel(name, (*self.required, *genes), with_required(description, len(self.required)), cautions, held_out)
            for name, genes, description, cautions, held_out in panels
        ]

    def findings(self, size: int | None, context: Context) -> Findings:
        return self.others.findings(_room(size, self.required), context)
