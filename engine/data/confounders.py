"""Chooses the columns that a study is adjusted for, and stops where one cannot be told from the label."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.adjustment import centred_basis
from genesift.engine.data.covariates import (
    LABEL,
    as_values,
    column_names,
    covariate_table,
    find_columns,
    is_batch_name,
    is_numeric,
    name_words,
    sheet_source,
)
from genesift.engine.data.outcome import Categorical, Outcome, Y, as_labels, label_key
from genesift.engine.data.scaling import value_range
from genesift.engine.data.splits import MIN_PATIENTS
from genesift.engine.data.strata import STRATUM, compared_patients, stratum_numbers, study_strata
from genesift.engine.data.study import NO_ADJUSTMENT, Adjustment, Cohort, Study
from genesift.engine.errors import InputError, Rank
from genesift.engine.names import column_key, counted, folded, listing, quoted
from genesift.engine.options.groups import Names
from genesift.kernels.arrays import Bools, Floats, Ints

ALPHA, LEAST_SHARE = 0.05, 0.03
"""Two things go together if p is under the first, after Bonferroni's correction, and one explains the second of the
other's variance. With two levels that is a gap of about 18 points between the classes."""
MAX_NUMBERED_LEVELS = 5
"""A column with no more distinct numbers than this is a category, unless they seldom recur."""
MAX_BINS, STRATUM_SAMPLES = 5, 10
"""A numeric column is cut at its quantiles, into as many bins as leave a stratum about this many samples."""
_UNKNOWN, _LEVELS_SHOWN = "unknown", 3
_SEX = re.compile(r"\b(sex|gender)$|^(sex|gender) at birth$|^(is )?(fe)?male$")
_SEXES = {"male", "female", "m", "f", "man", "woman", "men", "women"}
_DATE = re.compile(r"\bdate\b")
_MORE_BATCHES = re.compile(
    r"\b(machine|sentrix|pool|seqrun|rundate|scandate|(clinical|recruitment|enrol?lment|trial) site)\b"
    r"|^site (id|no|number|name|code)$"
    r"|\b(sampl\w+|collect\w+|process\w+|extract\w+|scan\w*|sequenc\w+|hyb\w*|prep\w*|librar\w+|assay|array) date\b"
    r"|\bdate (of )?(sampl|collect|process|extract|scan|sequenc|hyb)"
)
_CLINICAL = re.compile(r"\b(days|stay|value|result|death|mortality|outcome|status|diagnosis|treatment|therapy)\b")
"""With one of these words, a name such as ``hospital stay`` is not technical."""

Columns = dict[str, pd.Series]
"""One cohort's, by name: floats or text, with NaN where it is unknown."""


class Association(NamedTuple):
    share: float = 0.0
    """Of the variance, as adjusted R²."""
    p: float = 1.0

    def holds(self, tests: int) -> bool:
        return self.share >= LEAST_SHARE and self.p * tests < ALPHA


def _association(response: Floats, values: pd.Series, groups: Ints, units: Ints) -> Association:
    """A score test of a column within groups, where both are known. Samples of one unit count as one."""
    from scipy.special import chdtrc

    known = values.notna().to_numpy() & ~np.isnan(response)
    if not known.any():
        return Association()
    table = np.column_stack([response[known], _design(values[known])])
    _, first, numbers, sizes = np.unique(groups[known], return_index=True, return_inverse=True, return_counts=True)
    # Measured from a value of its own group, a column that is constant within groups is exactly zero.
    table -= table[first[numbers]]
    table -= np.column_stack([np.bincount(numbers, column) / sizes for column in table.T])[numbers]
    own, basis = table[:, 0], centred_basis(table[:, 1:])
    free, rank = len(np.unique(units[known])) - len(sizes), basis.shape[1]
    if not (0 < rank < free and own.any()):
        return Association()
    explained = float(((basis.T @ own) ** 2).sum() / (own @ own))
    return Association(1 - (1 - explained) * free / (free - rank), float(chdtrc(rank, free * explained)))


def associations(study: Study, response: Floats, columns: Sequence[pd.Series], groups: Ints) -> list[Association]:
    """Of a column that each cohort may have: in each cohort that has it, and then in all of them together."""
    having = [(study.cohort_numbers == k, values) for k, values in enumerate(columns) if values.notna().any()]
    if not having:
        return []
    patients = pd.factorize(np.concatenate([cohort.samples["patient"].to_numpy() for cohort in study.cohorts]))[0]
    units = np.unique([groups, patients, pd.factorize(study.y)[0]], axis=1, return_inverse=True)[1]
    having += [(np.ones(len(study), bool), stacked(columns))] if len(having) > 1 else []
    return [_association(response[rows], values, groups[rows], units[rows]) for rows, values in having]


def label_associations(study: Study, columns: Sequence[pd.Series]) -> list[Association]:
    """Within the cohorts, and any strata that they have. Of several classes, that of least p counts."""
    each = [associations(study, contrast, columns, study_strata(study)) for contrast in _contrasts(study)]
    best = (min(tests, key=lambda test: test.p) for tests in zip(*each, strict=True))
    return [test._replace(p=min(test.p * len(each), 1.0)) for test in best]


def _contrasts(study: Study) -> Floats:
    """The design's columns as rows, with NaN where the outcome is unknown."""
    known = [study.outcome.known(cohort.y) for cohort in study.cohorts]
    design = study.outcome.design([c.y[rows] for c, rows in zip(study.cohorts, known, strict=True) if rows.any()])
    contrasts = np.full((design.contrast.shape[1], len(study)), np.nan)
    contrasts[:, np.concatenate(known)] = design.contrast.T
    return contrasts


def stacked(columns: Sequence[pd.Series]) -> pd.Series:
    """The cohorts' columns as one. If some are numbers and some categories, only the numbers count."""
    numeric = any(is_numeric(values) and values.notna().any() for values in columns)
    parts = [values if is_numeric(values) == numeric else pd.Series(np.nan, values.index) for values in columns]
    return pd.Series(np.concatenate([part.to_numpy(np.float64 if numeric else object) for part in parts]))


def is_technical(name: str) -> bool:
    words = name_words(name)
    return (is_batch_name(name) or bool(_MORE_BATCHES.search(words))) and not _CLINICAL.search(words)


def read_confounder(cohort: Cohort, name: str, cells: pd.Series) -> pd.Series:
    """A column of ``covariate_table``, within one cohort. Batch 3 is no more than batch 1, so those are categories."""
    source, cells = f"{cohort.source}: the column {quoted(name)}", cells.reset_index(drop=True)
    patients = cohort.samples["patient"][cells.notna()].nunique()
    recurring = cells.nunique() <= max(2, patients / 2)
    if not recurring and _DATE.search(name_words(name)) and (days := _days(cells)).count() > cells.count() / 2:
        return days
    categorical = recurring and (is_technical(name) or cells.nunique() <= MAX_NUMBERED_LEVELS)
    values = as_values(cells, source, categorical, way_out="leave the column out of --adjust")
    if not is_numeric(values) and values.nunique() > max(2, patients / 2):
        raise InputError(
            f"{source} has {values.nunique():,} different texts for {counted(patients, 'patient')}, so it is an id or "
            "free text. Leave it out of --adjust, or merge its levels."
        )
    return values


def _days(cells: pd.Series) -> pd.Series:
    dates = pd.to_datetime(cells.map(str, na_action="ignore"), errors="coerce", format="mixed", utc=True)
    return (dates - dates.min()) / pd.Timedelta(days=1)


def readable_columns(study: Study, sheet: pd.DataFrame) -> dict[str, list[pd.Series]]:
    """Each column by cohort. It is unknown throughout a cohort where it is an id, or cannot be read."""
    found, cohorts = dict[str, list[pd.Series]](), study.cohort_numbers
    for name in sheet.columns:
        found[name] = list(map(unknown_in, study.cohorts))
        for k in np.flatnonzero(sheet[name].groupby(cohorts).nunique() > 1).tolist():
            with suppress(InputError):
                values = read_confounder(study.cohorts[k], name, sheet[name][cohorts == k])
                if values.nunique() > 1 and not _is_id(name, values):
                    found[name][k] = values
    return found


def unknown_in(cohort: Cohort) -> pd.Series:
    return pd.Series(np.nan, range(len(cohort)))


def _is_id(name: str, values: pd.Series) -> bool:
    """Numbers that count the samples off, or that are named as ids are."""
    if not is_numeric(values) or _DATE.search(words := name_words(name)):
        return False
    numbered = values.nunique() == values.count() == values.max() - values.min() + 1
    return bool(numbered or is_technical(name) or re.search(r"\b(id|barcode|accession)$", words))


def strata_of(columns: Columns) -> pd.Series:
    """Each sample's stratum, in words."""
    numeric = [name for name, values in columns.items() if is_numeric(values)]
    texts = {name: f"{name}=" + values.fillna(_UNKNOWN) for name, values in columns.items() if name not in numeric}
    cells = len(set(zip(*texts.values(), strict=True))) or 1
    for name in numeric:
        room = (len(columns[name]) / STRATUM_SAMPLES / cells) ** (1 / len(numeric))
        texts[name] = f"{name}=" + _binned(columns[name], int(np.clip(room, 2, MAX_BINS)))
    return pd.Series([", ".join(parts) for parts in zip(*(texts[name] for name in columns), strict=True)], dtype=object)


def _binned(values: pd.Series, bins: int) -> pd.Series:
    """Equal values share a bin."""
    own = values.groupby((values.rank() - 0.5) * bins // values.count())
    spans = zip(own.transform("min"), own.transform("max"), strict=True)
    return pd.Series([_UNKNOWN if math.isnan(low) else f"{low:.10g} to {high:.10g}" for low, high in spans])


def _design(values: pd.Series) -> Floats:
    """What is unknown is a level of its own."""
    if not is_numeric(values):
        return pd.get_dummies(values.fillna(_UNKNOWN)).to_numpy(np.float64)[:, 1:]
    columns = [values.fillna(values.mean()), *([values.isna()] if values.hasnans else [])]
    return np.column_stack(columns).astype(np.float64)


def restates_label(cohort: Cohort, outcome: Outcome, columns: Columns) -> bool:
    """Whether these columns leave next to no case that has a control like it.

    Two of several classes that never meet are still told from the columns, through a third that meets both.
    """
    patients, strata = pd.factorize(cohort.samples["patient"])[0], pd.factorize(strata_of(columns))[0]
    numbers = [values.to_numpy(np.float64) for values in columns.values() if is_numeric(values)]
    comparisons = outcome.comparisons(cohort.y)
    matched = [
        rows
        for rows in comparisons
        if not _unmatched(outcome, cohort.y[rows], patients[rows], strata[rows], [values[rows] for values in numbers])
    ]
    return len(matched) < len(comparisons) and not _joined(matched, outcome.known(cohort.y))


def _joined(sets: list[Bools], wanted: Bools) -> bool:
    """Whether a chain of overlapping sets of samples covers the wanted ones."""
    reached = sets[0] if sets else np.zeros_like(wanted)
    while (more := np.any([reached, *(rows for rows in sets if (rows & reached).any())], axis=0)).sum() > reached.sum():
        reached = more
    return bool(reached[wanted].all())


def _unmatched(outcome: Outcome, y: Y, patients: Ints, strata: Ints, numbers: list[Floats]) -> bool:
    for values in numbers:
        # A bin holds both classes even where their values only meet in it.
        low, high = np.transpose([value_range(values[rows]) for rows in outcome.groups(y) if rows.any()])
        strata = np.where((values < low.max()) | (values > high.min()), -1, strata)
    shared = strata >= 0
    matched = compared_patients(outcome, y[shared], patients[shared], strata[shared])[0]
    possible = compared_patients(outcome, y, patients, np.zeros(len(y), np.int64))[0]
    return bool(matched < MIN_PATIENTS and 2 * matched < possible)


def with_adjustment(study: Study, asked: Names) -> Study:
    """Adjusted for the columns that were asked for, and for the technical ones and sex where they go with the label."""
    if [folded(name) for name in as_labels(asked)] == [NO_ADJUSTMENT]:
        names = list(_suspects(study, []))
        study = replace(study, adjustment=Adjustment(ignored=tuple(names), turned_off=True))
        return study.with_warnings(cautions=[_ignored(name, study.outcome) for name in names], rank=Rank.INVALID)
    named = _named(study, asked)
    suspects = _suspects(study, list(named))
    chosen = dict(sorted({**named, **suspects}.items()))
    by_cohort = [
        {name: columns[k] for name, columns in chosen.items() if columns[k].nunique(dropna=False) > 1}
        for k in range(len(study.cohorts))
    ]
    used = tuple(name for name in chosen if any(name in columns for columns in by_cohort))
    if idle := [name for name in named if name not in used]:
        study = study.with_warnings([f"No adjustment for {listing(idle)}: it has one value within each cohort."])
    if not used:
        return study
    cautions = [*_check_separable(study, by_cohort, list(named)), *(_by_default(n, study.outcome) for n in suspects)]
    study = study.with_cohorts(map(_with_confounders, study.cohorts, by_cohort))
    study = replace(study, adjustment=Adjustment(used))
    return study.with_warnings(_gaps(study, by_cohort), cautions, Rank.CONCLUSION)


def _named(study: Study, asked: Names) -> dict[str, list[pd.Series]]:
    if not as_labels(asked):
        return {}
    sheet, cohorts = covariate_table(study), study.cohort_numbers
    if NO_ADJUSTMENT in map(folded, column_names(asked, sheet, sheet_source(study))):
        raise InputError(f"--adjust {NO_ADJUSTMENT} cannot be combined with columns. Give one or the other.")
    return {
        name: [read_confounder(cohort, name, sheet[name][cohorts == k]) for k, cohort in enumerate(study.cohorts)]
        for name in find_columns(study, sheet, asked, "adjust")
    }


def _suspects(study: Study, named: Sequence[str]) -> dict[str, list[pd.Series]]:
    """The technical columns and those of sex that go with the label, but for those that were named."""
    label = str(dict(study.settings).get(LABEL) or LABEL)
    labels = {*map(label_key, (*study.case, *study.control))}
    of_sex = bool(labels) and (_SEX.search(name_words(label)) or labels <= _SEXES)
    names = {name for cohort in study.cohorts for name in cohort.covariates.columns}
    keys = {column_key(name) for name in names if is_technical(name) or (_SEX.search(name_words(name)) and not of_sex)}
    if not keys:
        return {}
    columns = readable_columns(study, covariate_table(study, keys))
    tests = {name: label_associations(study, own) for name, own in columns.items()}
    count = sum(map(len, tests.values()))
    return {
        name: own
        for name, own in columns.items()
        if name not in named and (any(test.holds(count) for test in tests[name]) or _decides_label(study, name, own))
    }


def _decides_label(study: Study, name: str, columns: Sequence[pd.Series]) -> bool:
    """A tiny cohort passes no test. Sex may restate its label by chance, so that counts only if it does so in all."""
    found = []
    for cohort, values in zip(study.cohorts, columns, strict=True):
        if study.outcome.has_contrast(cohort.y[known := values.notna().to_numpy()]):
            found.append(
                restates_label(cohort.take(known), study.outcome, {name: values[known].reset_index(drop=True)})
            )
    return any(found) if is_technical(name) else len(found) == sum(found) == len(study.cohorts)


def _check_separable(study: Study, by_cohort: Sequence[Columns], named: Sequence[str]) -> list[str]:
    """Stops, unless it is only the sex of a cohort that is small enough for chance to do that."""
    outcome, cautions = study.outcome, list[str]()
    for cohort, columns in zip(study.cohorts, by_cohort, strict=True):
        if not (columns and restates_label(cohort, outcome, columns)):
            continue
        names = [name for name in columns if restates_label(cohort, outcome, {name: columns[name]})][:1] or [*columns]
        verb = "together are" if len(names) > 1 else "is"
        where = f" in {quoted(cohort.name)}" * (len(study.cohorts) > 1)
        fault = f"{listing(names)} {verb} completely confounded with the {outcome.subject}{where}"
        alone = study.with_cohorts([cohort])
        tests = [test for name in names for test in label_associations(alone, [columns[name]])]
        by_chance = not any(test.holds(len(study.cohorts)) for test in tests)
        if by_chance and len(cautions) + 1 < len(study.cohorts) and not any(map(is_technical, names)):
            cautions.append(f"{fault}, so that cohort carries almost no information about the {outcome.subject}.")
            continue
        fixes = [f"Add samples that match in these covariates but differ in the {outcome.subject}"]
        fixes += ["leave the cohort out"] * (len(study.cohorts) > 1)
        fixes += ["name fewer columns in --adjust"] * any(name in named for name in names)
        raise InputError(
            f"{cohort.source}: {fault}: {_crossing(cohort, outcome, {name: columns[name] for name in names})}. Any "
            f"difference in expression could be due to either. {', '.join(fixes)}, or pass --adjust {NO_ADJUSTMENT} "
            "to continue without adjustment."
        )
    return cautions


def _crossing(cohort: Cohort, outcome: Outcome, columns: Columns) -> str:
    """Where the cases and the controls lie."""
    values, *others = columns.values()
    if others:
        lacking = "case has a control" if outcome.has_controls else f"sample has one with another {outcome.subject}"
        return f"almost no {lacking} that matches it in all of them"
    groups = zip(outcome.group_names, outcome.groups(cohort.y), strict=True)
    (first, spread), *rest = ((name, _spread(values[rows])) for name, rows in groups if rows.any())
    return f"{first} have {spread}, and " + ", and ".join(f"{name} {spread}" for name, spread in rest)


def _spread(values: pd.Series) -> str:
    if is_numeric(values) and values.count():
        return f"{values.min():g} to {values.max():g}"
    counts = values.astype(object).fillna(_UNKNOWN).value_counts()
    shown = " or ".join(f"{quoted(level)} ({count:,})" for level, count in counts[:_LEVELS_SHOWN].items())
    return shown + " or others" * (len(counts) > _LEVELS_SHOWN)


def _with_confounders(cohort: Cohort, columns: Columns) -> Cohort:
    if not columns:
        return replace(cohort, samples=cohort.samples.assign(**{STRATUM: ""}))
    samples = cohort.samples.assign(**{STRATUM: strata_of(columns)})
    return replace(cohort, samples=samples, confounders=np.hstack([_design(values) for values in columns.values()]))


def _gaps(study: Study, by_cohort: Sequence[Mapping[str, pd.Series]]) -> list[str]:
    notes = []
    for name in study.adjustment.columns:
        if lacking := [cohort.name for cohort, own in zip(study.cohorts, by_cohort, strict=True) if name not in own]:
            notes.append(f"No adjustment for {quoted(name)} in {listing(lacking)}, where it is absent or constant.")
        if unknown := sum(int(own[name].isna().sum()) for own in by_cohort if name in own):
            notes.append(
                f"{quoted(name)} is missing for {counted(unknown, 'sample')}, which are treated as a level of their "
                "own."
            )
    compared = study.outcome.with_contrast(study.y, stratum_numbers(study.samples)).values()
    if unmatched := len(study) - sum(int(rows.sum()) for rows in compared):
        fault = "only one class" if isinstance(study.outcome, Categorical) else "no pair that can be compared"
        notes.append(f"The strata of {counted(unmatched, 'sample')} of {len(study):,} contain {fault}.")
    return notes


def _by_default(name: str, outcome: Outcome) -> str:
    return (
        f"{quoted(name)} is associated with the {outcome.subject}, so the analysis was adjusted for it by default. "
        f"Pass --adjust {NO_ADJUSTMENT} to turn that off."
    )


def _ignored(name: str, outcome: Outcome) -> str:
    return (
        f"{quoted(name)} is associated with the {outcome.subject}, and --adjust {NO_ADJUSTMENT} left that confounding "
        "uncorrected. The differences that were found may be due to it."
    )
