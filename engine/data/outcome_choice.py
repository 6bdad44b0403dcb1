"""Gives a study the outcome that the user's options name: two classes, several, survival or a numeric trait."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from genesift.engine.data.censoring import check_uncensored
from genesift.engine.data.classes import MAX_CLASSES, Classes
from genesift.engine.data.covariates import LABEL, as_values, is_numeric, one_kind
from genesift.engine.data.events import EventColumn, read_events
from genesift.engine.data.labels import choose_classes, describe_labels, spellings, with_classes, with_encoding
from genesift.engine.data.outcome import Outcome, as_labels, label_key
from genesift.engine.data.sheets import find_column
from genesift.engine.data.study import Cohort, Study
from genesift.engine.data.survival import Survival, follow_up, signed_times
from genesift.engine.data.trait import Trait
from genesift.engine.errors import InputError, Rank
from genesift.engine.names import column_key, counted, duplicates, listing, quoted
from genesift.engine.options.groups import Labels, SheetOptions
from genesift.kernels.arrays import Floats

UNIT_RATIO = 12
"""Cohorts whose follow-up differs this many times may count it in other units. A year has that many months."""
_FLAGS = {"--case": ("case", "control"), "--classes": ("classes",), "--time": ("time", "event"), "--trait": ("trait",)}


class NoColumnError(InputError):
    """No cohort has the outcome's column. New samples need not."""


def choose_outcome(study: Study, options: SheetOptions, own: Mapping[str, SheetOptions], source: str) -> Study:
    """``own`` has each cohort's options by its ``source``: a study file may give it other columns than the rest."""
    every = [options, *own.values()]
    asked = [flag for flag, names in _FLAGS.items() if any(as_labels(getattr(o, n)) for o in every for n in names)]
    if len(asked) > 1:
        raise InputError(f"{' and '.join(asked)} each name an outcome, and a run has one. Give only one of them.")
    of_cohorts = [own.get(cohort.source, options) for cohort in study.cohorts]
    if asked == ["--time"]:
        if not all(one.time and one.event for one in of_cohorts):
            raise InputError(
                "--time and --event must be given together. Give the column of times, and the column of events."
            )
        return with_survival(study, [Survival(time=str(one.time), event=str(one.event)) for one in of_cohorts])
    if asked == ["--trait"]:
        if not all(one.trait for one in of_cohorts):
            raise InputError("Some cohorts have a trait and others have none. Give it at the top of the study file.")
        chosen = with_trait(study, [Trait(name=str(one.trait)) for one in of_cohorts])
        if not any(one.uncensored for one in every):
            check_uncensored(study, str(of_cohorts[0].trait), pd.Series(chosen.y))
        return chosen
    if asked == ["--classes"]:
        return with_encoding(study, _classes(study, options.classes, source))
    return choose_classes(study, options.case, options.control, source)


def class_list(study: Study, given: Labels) -> tuple[str, ...]:
    """In the study's spelling. A comma separates labels, unless a label has it."""
    spelt, labels = spellings(study), list[str]()
    for text in as_labels(given):
        labels += [text] if label_key(text) in spelt else filter(None, map(str.strip, text.split(",")))
    if repeated := duplicates(list(map(label_key, labels))):
        raise InputError(f"--classes names {listing(repeated)} twice. Name each class once.")
    return tuple(spelt.get(label_key(label), label) for label in labels)


def _classes(study: Study, given: Labels, source: str) -> Classes:
    labels = class_list(study, given)
    if not 3 <= len(labels) <= MAX_CLASSES:
        raise InputError(
            f"--classes takes 3 to {MAX_CLASSES} labels, not {len(labels):,}. For two classes, give --case and "
            f"--control. The labels are {describe_labels(study)}."
        )
    if absent := [label for label in labels if label_key(label) not in spellings(study)]:
        raise InputError(
            f"{source}: no sample has the label {listing(absent)}. The labels are {describe_labels(study)}. "
            "Choose from these, or name another column with --label."
        )
    return Classes(labels=labels)


def with_trait(study: Study, traits: Sequence[Trait]) -> Study:
    """``traits`` has each cohort's."""
    names = [[trait.name] for trait in traits]
    columns = _columns(study, [trait.name for trait in traits], "--trait")
    return _with_values(study, traits[0], list(map(_numbers, study.cohorts, columns)), names)


def with_survival(study: Study, outcomes: Sequence[Survival]) -> Study:
    """``outcomes`` has each cohort's."""
    times = list(map(_times, study.cohorts, _columns(study, [one.time for one in outcomes], "--time")))
    names, named = zip(*map(_event_option, study.cohorts, outcomes), strict=True)
    columns = {
        cohort.name: EventColumn(name, as_values(cells, cohort.source, categorical=True), values, _sheet(cohort))
        for cohort, name, values, cells in zip(
            study.cohorts, names, named, _columns(study, names, "--event"), strict=True
        )
    }
    events, notes, one_is_censored = read_events(columns, one_was_censored=outcomes[0].one_is_censored)
    values = [
        np.where(np.isnan(event), np.nan, signed_times(time, event == 1))
        for time, event in zip(times, events.values(), strict=True)
    ]
    used = [[one.time, name] for one, name in zip(outcomes, names, strict=True)]
    study = _with_values(study, replace(outcomes[0], one_is_censored=one_is_censored), values, used)
    return study.with_warnings(notes, _unit_cautions(study), Rank.LIMITATION)


def _event_option(cohort: Cohort, outcome: Survival) -> tuple[str, tuple[str, ...]]:
    """``status=dead,relapsed`` names the column, and its values that are events."""
    if "=" not in outcome.event or find_column(cohort.covariates, outcome.event, cohort.source):
        return outcome.event, ()
    name, values = outcome.event.split("=", 1)
    return name.strip(), tuple(filter(None, map(str.strip, values.split(","))))


def _columns(study: Study, names: Sequence[str], flag: str) -> list[pd.Series]:
    """Each cohort's column under its name. It is empty in a cohort that lacks it."""
    label, found = column_key(str(dict(study.settings).get(LABEL) or LABEL)), list[pd.Series | None]()
    for cohort, name in zip(study.cohorts, names, strict=True):
        labels = cohort.samples[LABEL].mask(cohort.samples[LABEL] == "")
        column = find_column(cohort.covariates, name, cohort.source)
        is_label = column_key(name) == label and labels.notna().any()
        found.append(cohort.covariates[column] if column else labels if is_label else None)
    if all(cells is None for cells in found):
        known = sorted({column for cohort in study.cohorts for column in cohort.covariates.columns})
        near = get_close_matches(names[0], known, 1)
        fix = f"Did you mean {quoted(near[0])}?" if near else f"The columns are {listing(known, 12) or 'none'}."
        raise NoColumnError(f"No sample sheet has the column {quoted(names[0])} of {flag}. {fix}")
    return [
        (pd.Series(np.nan, range(len(cohort))) if cells is None else one_kind(cells)).rename(name)
        for cohort, name, cells in zip(study.cohorts, names, found, strict=True)
    ]


def _sheet(cohort: Cohort) -> str:
    """A cohort's ``source`` is its expression file, which does not hold the outcome."""
    return f"The sample sheet of {quoted(cohort.name)}"


def _numbers(cohort: Cohort, cells: pd.Series) -> Floats:
    source = f"{_sheet(cohort)}: the column {quoted(cells.name)}"
    values = as_values(cells, source, way_out="name another column", codes=False)
    if not is_numeric(values) and values.notna().any():
        raise InputError(
            f"{source} must hold numbers, but has {listing(sorted(values.dropna().unique()))}. Write them as plain "
            "numbers. For categories, give the column as --label, with --case or --classes."
        )
    return values.to_numpy(np.float64) + 0.0


def _times(cohort: Cohort, cells: pd.Series) -> Floats:
    times = _numbers(cohort, cells)
    if (negative := times < 0).any():
        raise InputError(
            f"{_sheet(cohort)}: the column {quoted(cells.name)} has negative times, such as {times[negative][0]:g}, "
            f"for {listing(cohort.samples['sample'][negative])}. Correct them, or empty them to leave those samples "
            "out."
        )
    return times


def _with_values(study: Study, outcome: Outcome, values: Sequence[Floats], used: Sequence[Sequence[str]]) -> Study:
    """The outcome's own columns are no covariates: one that was adjusted for, or compared with, would leak it."""
    cohorts = []
    for cohort, y, names in zip(study.cohorts, values, used, strict=True):
        columns = [column for name in names if (column := find_column(cohort.covariates, name, cohort.source))]
        samples = cohort.samples.assign(**outcome.sample_columns(y))
        cohorts.append(replace(cohort, samples=samples, covariates=cohort.covariates.drop(columns=columns)))
    return replace(study, cohorts=tuple(cohorts), outcome=outcome)


def with_horizon(study: Study, horizon: float | None) -> Study:
    """A survival outcome gets the given horizon, or keeps its own, or gets the default. No other outcome takes one."""
    outcome = study.outcome
    if not isinstance(outcome, Survival):
        if horizon is not None:
            raise InputError(
                f"--horizon needs a survival outcome, and the outcome here is {outcome.kind}. Leave it out."
            )
        return study
    return replace(study, outcome=replace(outcome, horizon=float(horizon or outcome.horizon_for(study.y))))


def without_values(study: Study, outcome: Outcome) -> Study:
    """For new samples whose sheets say nothing of a survival time or a trait."""
    unknown = [np.full(len(cohort), np.nan) for cohort in study.cohorts]
    return _with_values(study, outcome, unknown, [[] for _ in study.cohorts])


def without_outcome(study: Study) -> Study:
    """For a command that predicts nothing, and knows no outcome but cases and controls.

    A trait is a covariate again, and ``--classes`` only chooses the samples. Follow-up stays among their columns.
    """
    outcome = study.outcome
    if isinstance(outcome, Trait):
        study = study.with_cohorts(
            replace(c, covariates=c.covariates.assign(**{outcome.name: c.y})) for c in study.cohorts
        )
    elif isinstance(outcome, Classes) and (unused := int((~outcome.known(study.y)).sum())):
        note = f"Left out {counted(unused, 'sample')} with {outcome.unknown_words}."
        study = study.take(outcome.known(study.y)).with_warnings([note])
    return study if outcome.has_controls else with_classes(study, (), ())


def _unit_cautions(study: Study) -> list[str]:
    known = {c.name: follow_up(c.y).time[study.outcome.known(c.y)] for c in study.cohorts}
    medians = {name: float(np.median(times)) for name, times in known.items() if len(times) > 1}
    if not medians or max(medians.values()) <= UNIT_RATIO * min(medians.values()):
        return []
    short, long = (pick(medians, key=medians.__getitem__) for pick in (min, max))
    return [
        f"The median time is {medians[short]:.3g} in {short} and {medians[long]:.3g} in {long}. If they are in "
        "different units, convert them: the concordance and hazard ratios hold either way, but pooled survival curves "
        "and the AUC at a horizon do not."
    ]
