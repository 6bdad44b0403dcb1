"""Tells a censored survival time from a numeric trait, by its name and by a column of events beside it.

A patient who was last seen alive at 3 months did not survive 3 months, so a regression on such times misleads.
"""

import re
import shlex

import pandas as pd

from genesift.engine.data.covariates import covariate_table, is_numeric, name_words, sheet_source
from genesift.engine.data.events import looks_like_events
from genesift.engine.data.study import Study
from genesift.engine.errors import InputError
from genesift.engine.names import quoted

_ACRONYMS = "os|pfs|dfs|rfs|efs|dss|css|ffs|mfs|dmfs|drfs|lrfs|pfi|dfi|ttp|ttr|tte|ttf|bcr"
_ENDPOINT = re.compile(
    rf"\b(({_ACRONYMS}|fu)(time|days|months|years)?|surv(ival)?(time)?|follow ?up|time ?to ?event"
    r"|(to|until) (death|event|last|recurrence|relapse|progression|metastasis|censoring))\b"
)
_UNIT = re.compile(r"t|time|duration|length|days?|weeks?|months?|mos?|years?|yrs?")
_EVENT = re.compile(r"e|events?|status|ind(icator)?|cens\w*|cnsr|dead|death|died|deceased|vital|alive|fustat")
_FILLER = re.compile(r"in|of|at|to|until|from|since|the|last|cdr|overall|free|surv(ival)?|follow|up|followup|fu")
_MEASURE = re.compile(r"\b(age|score|risk|index|probability|percent|rate|ratio|count|visits?|at (last )?follow ?up)\b")
"""``age at follow-up`` and ``survival score`` are no times to an event."""
_MOST_CODES = 4
"""A column of events may also code competing ones."""


def event_column(name: str, sheet: pd.DataFrame) -> str | None:
    """The column that seems to say which of these times are censored: ``os_event`` for ``os_months``."""
    stem, found = _stem(name, _UNIT), []
    for other, cells in sheet.items():
        words = name_words(str(other)).split()
        if other == name or not 1 <= cells.nunique() <= _MOST_CODES or not words:
            continue
        own, marks = _stem(str(other), _EVENT), set(filter(_EVENT.fullmatch, words))
        if own == stem and (stem or marks - {"status"}):
            found.append((0, str(other)))
        elif marks and not own and (not stem or _ENDPOINT.search(name_words(name))) and looks_like_events(cells):
            found.append((1, str(other)))
    return min(found)[1] if found else None


def _stem(name: str, role: re.Pattern[str]) -> set[str]:
    return {word for word in name_words(name).split() if not (role.fullmatch(word) or _FILLER.fullmatch(word))}


def looks_censored(name: str, values: pd.Series, sheet: pd.DataFrame) -> bool:
    """Either it is named for an endpoint, or it is named for a unit of time and the sheet has its events."""
    words = name_words(name)
    if not is_numeric(values) or values.nunique() <= _MOST_CODES or values.quantile(0.1) < 0 or _MEASURE.search(words):
        return False
    return bool(_ENDPOINT.search(words) or (any(map(_UNIT.fullmatch, words.split())) and event_column(name, sheet)))


def check_uncensored(study: Study, name: str, values: pd.Series) -> None:
    """``values`` are those of a trait."""
    if not looks_censored(name, values, sheet := covariate_table(study)):
        return
    event = event_column(name, sheet)
    options = shlex.join(["--time", name, "--event", event or "COLUMN"])
    raise InputError(
        f"{sheet_source(study)}: {quoted(name)} looks like a censored survival time"
        f"{f', with its events in {quoted(event)}' if event else ''}. As a trait, each censored time would count as "
        f"the time of an event. For a survival analysis, give {options} in place of --trait. "
        "If no time is censored, add --uncensored."
    )
