"""Reads a column of events, however a sample sheet codes them. docs/outcomes.md lists the codes."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.covariates import as_values, name_words
from genesift.engine.data.outcome import label_key
from genesift.engine.errors import InputError
from genesift.engine.names import listing, quoted
from genesift.kernels.arrays import Floats

_EVENT = re.compile(
    r"dead|deceased|died|death|expired|dod|event|failed|failure|relapsed?|recurred|recurrence|progressed|progression"
    r"|recurred progressed|metastasis|dead with tumou?r|(dead|died) of (disease|cancer)"
)
_CENSORED = re.compile(
    r"(alive|living)( (with|without|no) .+)?|survived|survivor|censor(ed)?|ned|awd|lost( to follow ?up)?"
    r"|(disease|event|progression|relapse|recurrence) ?free|(no|non) ?(event|relapse|recurrence|progression|metastasis)"
)
_ANSWERS = {"true": "1", "t": "1", "yes": "1", "y": "1", "false": "0", "f": "0", "no": "0", "n": "0"}
_NUMBERED = re.compile(r"(\d+) ?[:=] ?(.+)|(.+?) ?\((\d+)\)")
"""cBioPortal's ``1:DECEASED``, or ``dead (1)``."""
_REVERSED_NAME = re.compile(r"\b(cens\w*|cnsr|alive|living|survived|survivor)\b")
"""In such a column, 1 may mean that there was no event."""


class EventColumn(NamedTuple):
    """One cohort's."""

    name: str
    cells: pd.Series
    """Text, with NaN where it is unknown."""
    events: tuple[str, ...]
    """The values that the user named as events."""
    source: str


class Events(NamedTuple):
    by_cohort: dict[str, Floats]
    """1 for an event, 0 for a censored time, or NaN."""
    notes: list[str]
    """On how that was decided."""
    one_is_censored: bool
    """Whether a cohort is coded 1 and 2."""


def read_events(columns: Mapping[str, EventColumn], *, one_was_censored: bool = False) -> Events:
    """``one_was_censored`` is ``one_is_censored`` of the training cohorts, for new samples."""
    codes = {cohort: _codes(column) for cohort, column in columns.items()}
    numbers = {cohort: {code for code in own.values() if isinstance(code, int)} for cohort, own in codes.items()}
    from_zero, from_one = (any(code in own for own in numbers.values()) for code in (0, 2))
    events, readings = dict[str, Floats](), dict[str, list[str]]()
    for cohort, column in columns.items():
        if one_was_censored and numbers[cohort] == {1} and not (from_zero or from_one):
            raise _ambiguous(column, "that meant a censored time in the training cohorts, which were coded 1 and 2")
        event = _event_number(column, numbers[cohort], from_zero, from_one)
        meanings = {
            cell: code == event if isinstance(code, int) else code == "event" for cell, code in codes[cohort].items()
        }
        events[cohort] = np.asarray(column.cells.map(meanings), np.float64)
        if meanings:
            readings.setdefault(_in_words(column.name, meanings), []).append(cohort)
    _check_named(list(columns.values()), codes)
    lead = "{}: " if len(readings) > 1 else ""
    return Events(events, [lead.format(listing(cohorts)) + text for text, cohorts in readings.items()], from_one)


def looks_like_events(cells: pd.Series) -> bool:
    """Whether each known value is one of the usual codes."""
    known = as_values(cells, "", categorical=True).dropna().unique()
    return all(_code(cell) in ("event", "censored", 0, 1, 2) for cell in known)


def _codes(column: EventColumn) -> dict[str, int | str]:
    """Each value as ``event``, ``censored``, or a number whose meaning depends on the others."""
    values, named = sorted(column.cells.dropna().unique()), set(map(label_key, column.events))
    if named:
        return {cell: "event" if label_key(cell) in named else "censored" for cell in values}
    codes = {cell: code for cell in values if (code := _code(cell)) is not None}
    if unknown := [cell for cell in values if cell not in codes]:
        raise _ambiguous(column, f"it is unclear whether {listing(unknown)} is an event")
    if _REVERSED_NAME.search(name_words(column.name)) and any(isinstance(code, int) for code in codes.values()):
        raise _ambiguous(column, "in a column with that name either value could mark the event")
    return codes


def _code(cell: str) -> int | str | None:
    """A word counts for more than the number beside it."""
    key = label_key(cell.replace(",", "."))
    number, word = (found[1] or found[4], found[2] or found[3]) if (found := _NUMBERED.fullmatch(key)) else (key, key)
    word, number = " ".join(re.split(r"[\W_]+", word)).strip(), _ANSWERS.get(number, number)
    if _EVENT.fullmatch(word) or _CENSORED.fullmatch(word):
        return "event" if _EVENT.fullmatch(word) else "censored"
    return int(number) if re.fullmatch(r"\d{1,9}", number) else None


def _event_number(column: EventColumn, numbers: set[int], from_zero: bool, from_one: bool) -> int:
    """1 of 0 and 1, or 2 of 1 and 2, as R's ``Surv`` reads them. A cohort that has only 1 follows the others."""
    if not (numbers <= {0, 1} or numbers <= {1, 2}):
        raise _ambiguous(column, "it is unclear which of them are events")
    if numbers == {1} and from_zero and from_one:
        raise _ambiguous(column, "that is an event in the cohorts coded 0 and 1, and censored in those coded 1 and 2")
    return 2 if 2 in numbers or (numbers == {1} and from_one) else 1


def _check_named(columns: Sequence[EventColumn], codes: Mapping[str, Mapping[str, int | str]]) -> None:
    """A misspelt event would make every time censored. A few new samples may well be all alike."""
    present = {label_key(cell) for own in codes.values() for cell in own}
    for column in columns:
        if len(present) > 1 and column.events and present.isdisjoint(map(label_key, column.events)):
            raise _ambiguous(column, f"no sample has {listing(column.events)}")


def _in_words(name: str, meanings: Mapping[str, bool]) -> str:
    events, censored = ([cell for cell, event in meanings.items() if event == wanted] for wanted in (True, False))
    parts = [f"{listing(events)} as an event"] * bool(events) + [f"{listing(censored)} as censored"] * bool(censored)
    return f"The column {quoted(name)} was read with {', and '.join(parts)}."


def _ambiguous(column: EventColumn, fault: str) -> InputError:
    values = sorted(column.cells.dropna().unique())
    return InputError(
        f"{column.source}: the column {quoted(column.name)} holds {listing(values, 8)}, and {fault}. Name the values "
        f"that mark an event, as in --event {quoted(f'{column.name}=VALUE,VALUE')}; all others then count as censored."
    )
