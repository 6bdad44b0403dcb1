"""The columns of all cohorts' sample sheets side by side, read as numbers or categories, and as a numeric design."""

import re
from collections import Counter
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

import numpy as np
import pandas as pd

from genesift.engine.data.labels import spellings
from genesift.engine.data.outcome import CASE, CONTROL, as_labels, label_key
from genesift.engine.data.sheets import SAMPLE_HEADINGS, find_column, patient_column
from genesift.engine.data.study import Study
from genesift.engine.errors import InputError
from genesift.engine.names import NUMBER, column_key, counted, folded, listing, quoted
from genesift.engine.options.groups import Names
from genesift.kernels.arrays import Bools

MAX_COVARIATES, MAX_LEVELS = 50, 50
MIN_KNOWN, MIN_KNOWN_SHARE = 5, 0.05
"""A column needs this many values, and values for this share of the samples."""
LABEL, COHORT = "label", "cohort"
MAX_CODES = 10
"""A column with more distinct numbers than this is a measurement, even if some of its cells are text."""
_UNKNOWN = re.compile(r"\[?(n\.? ?a\.?|<na>|unknown|missing|not (available|known|reported|recorded)|--+|\?+|\.)?\]?")
_NO_NUMBER = re.compile(r"[-–—]|n[./]?d\.?|none|\[?not (applicable|done|evaluated)\]?")
"""Missing among numbers only. Among categories, these can mean negative or none."""
_CODE, _GROUPED = re.compile(r"0\d+"), re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_BATCH_WORDS = re.compile(
    r"\b(batch(es)?|plate|chip|slide|lane|run|flow ?cell|platform|instrument|scanner|sequencer|protocol|kit|lot"
    r"|operator|technician|lab|laboratory|cent(er|re)|hospital|(source|study|collection) site|^site$|cohort|dataset"
    r"|(scan|processing|extraction|hybridi[sz]ation|sequencing) date|^date$)(id|no)?\b"
)


def name_words(name: str) -> str:
    """``scanDate_2:ch1`` is ``scan date``."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name.removesuffix(":ch1"))).lower()


def is_batch_name(name: str) -> bool:
    return bool(_BATCH_WORDS.search(name_words(name)))


def covariate_table(study: Study, keys: Container[str] | None = None) -> pd.DataFrame:
    """The cohorts' covariates side by side, or those with these keys. ``Age`` in one sheet is ``age`` in another."""
    spelt: dict[str, str] = {}
    sheets = []
    for cohort in study.cohorts:
        uses = Counter(map(column_key, cohort.covariates.columns))
        alone = [name for name in cohort.covariates.columns if uses[column_key(name)] == 1]
        sheets.append(cohort.covariates.rename(columns={n: spelt.setdefault(column_key(n), n) for n in alone}))
    table = pd.concat([sheet.astype(object) for sheet in sheets], ignore_index=True)
    names = sorted(name for name in table.columns if keys is None or column_key(name) in keys)
    return pd.DataFrame({name: one_kind(table[name]) for name in names}, index=table.index)


def one_kind(cells: pd.Series) -> pd.Series:
    """Finite numbers if no sheet has text there. Otherwise text, with one spelling for each category, as labels."""
    if not any(isinstance(cell, str) for cell in cells):
        numbers: pd.Series = pd.to_numeric(cells)
        return numbers.where(numbers.abs() < np.inf)
    spelt = {label_key(text): text for text in sorted(map(str, cells.dropna()), reverse=True)}
    return cells.map(lambda cell: spelt[label_key(str(cell))], na_action="ignore").astype(object)


def labels_of(study: Study) -> pd.Series:
    """Each sample's label in its commonest spelling, or NaN."""
    return study.samples["label"].map(label_key).map(spellings(study)).astype(object)


def class_labels(study: Study) -> pd.Series:
    """The labels, with one name for each class where there are classes."""
    labels = labels_of(study)
    for code, names in ((CASE, study.case), (CONTROL, study.control)):
        if names:
            labels = labels.mask(study.y == code, names[0])
    return labels


def sheet_source(study: Study) -> str:
    return f"The sample sheet of {listing(cohort.name for cohort in study.cohorts)}"


def column_names(given: Names, sheet: pd.DataFrame, source: str) -> list[str]:
    """A comma separates names, unless a column's own name has it."""
    names: list[str] = []
    for text in as_labels(given):
        whole = "," not in text or find_column(sheet, text, source)
        names += [text] if whole else map(str.strip, text.split(","))
    return [name for name in names if name]


def as_values(
    cells: pd.Series,
    source: str,
    categorical: bool = False,
    way_out: str = "name the column in --categorical",
    *,
    codes: bool = True,
) -> pd.Series:
    """Floats, or text with one spelling for each category, and NaN for what is unknown.

    ``cells`` is a column of ``covariate_table``. ``source`` names it in messages. With ``codes``, a leading zero may
    mark a category.
    """
    if pd.api.types.is_numeric_dtype(cells):
        numbers = cells.astype(np.float64)
        return _as_categories(numbers.map(str, na_action="ignore")) if categorical else numbers
    texts = {cell: " ".join(folded(cell).split()) for cell in cells.dropna().unique()}
    texts = {cell: text for cell, text in texts.items() if not _UNKNOWN.fullmatch(text)}
    parsed = {cell: number for cell, text in texts.items() if (number := _as_number(text)) is not None}
    non_numeric = sorted(cell for cell, text in texts.items() if cell not in parsed and not _NO_NUMBER.fullmatch(text))
    coded = (non_numeric or len(parsed) <= MAX_CODES) and any(_CODE.fullmatch(texts[cell]) for cell in parsed)
    if categorical or not parsed or (codes and (coded or (non_numeric and len(parsed) <= MAX_CODES))):
        return _as_categories(cells.where(cells.isin(texts)))
    if non_numeric:
        raise InputError(
            f"{source} holds numbers, but also {listing(non_numeric)}. Write those as plain numbers, leave them empty, "
            f"or {way_out}."
        )
    _check_commas([texts[cell] for cell in parsed], source)
    numbers = cells.map(parsed).astype(np.float64)
    return numbers.where(np.isfinite(numbers))


def _as_number(text: str) -> float | None:
    plain = text.replace(",", ".").replace("−", "-").removesuffix("%").rstrip()
    return float(plain) if re.match(NUMBER, plain) else None


def _as_categories(cells: pd.Series) -> pd.Series:
    """The code 1.0 is written 1."""
    tidy = cells.map(lambda cell: label_key(cell) if re.match(NUMBER, cell) else " ".join(cell.split()), "ignore")
    return tidy.astype(object)


def _check_commas(texts: list[str], source: str) -> None:
    """Beside 950, the cell 1,250 is more likely to be 1250 than 1.25."""
    commas = sorted(text for text in texts if "," in text)
    if commas and all(map(_GROUPED.fullmatch, commas)) and any(re.fullmatch(r"\d{3}|.*\..*", text) for text in texts):
        raise InputError(
            f"{source} has numbers such as {quoted(commas[0])}, whose comma could mark decimals or thousands. "
            "Save them with a decimal point and no thousands separator."
        )


@dataclass(frozen=True, eq=False)
class Covariates:
    """Checked columns, row for row with the study's samples."""

    table: pd.DataFrame
    """A column of floats or of text for each covariate, under the sheet's name for it. NaN where it is unknown."""

    @property
    def names(self) -> list[str]:
        return list(self.table.columns)

    @cached_property
    def complete(self) -> Bools:
        """The samples that have every covariate."""
        return self.table.notna().all(axis=1).to_numpy(bool)

    @cached_property
    def design(self) -> pd.DataFrame:
        """Floats, without an intercept: see ``coded``. A sample that is not complete has NaN throughout."""
        parts = [coded(values[self.complete]) for _, values in self.table.items()]
        return pd.concat([self.table[[]], *parts], axis=1)

    @property
    def notes(self) -> list[str]:
        """How many samples are not complete, and why."""
        if self.complete.all():
            return []
        return [
            f"Left out {counted(int((~self.complete).sum()), 'sample')} of {len(self.table):,}: {gaps(self.table)}."
        ]


def read_covariates(study: Study, given: Names, categorical: Names = None) -> Covariates:
    """The columns that ``--covariates`` names. Enough samples must have them all, and each must vary among those."""
    covariates = Covariates(read_columns(study, given, "covariates", categorical=categorical))
    table, source, fix = covariates.table, sheet_source(study), "Name fewer columns in --covariates."
    if covariates.names and (known := int(covariates.complete.sum())) < MIN_KNOWN:
        raise InputError(
            f"{source}: {counted(known, 'sample')} of {len(table):,} would be left, since {gaps(table)}. {fix}"
        )
    for name, values in table[covariates.complete].items():
        if values.nunique() < 2:
            raise InputError(
                f"{source}: the column {quoted(name)} has a single level, {_shown(values)}, among the samples that "
                f"have all of {listing(table.columns, 12)}. {fix}"
            )
    return covariates


def given_covariates(study: Study, covariates: Names, categorical: Names) -> Covariates | None:
    """Those over which a signature's added value is evaluated, if any are named."""
    if categorical and not covariates:
        raise InputError("--categorical says which covariates are codes, so it also needs --covariates.")
    return read_covariates(study, covariates, categorical) if covariates else None


def read_columns(
    study: Study, given: Names, option: str, *, categorical: Names = None, with_label: bool = False
) -> pd.DataFrame:
    """The columns that ``--option`` names, of which ``categorical`` are categories even if they are numbers.

    The labels count as a column only ``with_label``.
    """
    sheet = covariate_table(study)
    if with_label and (labels := class_labels(study)).notna().any():
        label = str(dict(study.settings).get(LABEL) or LABEL)
        sheet = sheet.assign(**{f"{label} (labels)" if label in sheet.columns else label: labels})
    names, codes = find_columns(study, sheet, given, option), find_columns(study, sheet, categorical, "categorical")
    if len(names) > MAX_COVARIATES:
        raise InputError(f"--{option} names {len(names):,} columns, and the limit is {MAX_COVARIATES}. Name fewer.")
    columns = {}
    for name in names:
        source = f"{sheet_source(study)}: the column {quoted(name)}"
        columns[name] = as_values(sheet[name], source, name in codes)
        if fault := _fault_of(columns[name]):
            raise InputError(f"{source} {fault}. Leave it out of --{option}, or correct the sheet.")
    return pd.DataFrame(columns, index=sheet.index)


def usable_columns(study: Study, categorical: Names = None) -> tuple[pd.DataFrame, list[str]]:
    """The first columns, by name, that ``read_columns`` would take; and the names of the others."""
    sheet, columns = covariate_table(study), dict[str, pd.Series]()
    codes = find_columns(study, sheet, categorical, "categorical")
    for name in sheet.columns:
        with suppress(InputError):
            if len(columns) < MAX_COVARIATES and not _fault_of(values := as_values(sheet[name], "", name in codes)):
                columns[name] = values
    return pd.DataFrame(columns, index=sheet.index), [name for name in sheet.columns if name not in columns]


def _fault_of(values: pd.Series) -> str | None:
    """Why a column can explain nothing, as the end of a sentence."""
    known, distinct = int(values.count()), values.nunique()
    if known < max(MIN_KNOWN, MIN_KNOWN_SHARE * len(values)):
        return f"has a value for {known:,} of {counted(len(values), 'sample')}, which is too few"
    if distinct < 2:
        return f"has a single level, {_shown(values)}, so it can explain nothing"
    if not is_numeric(values) and distinct > min(MAX_LEVELS, known / 2):
        return (
            f"has {distinct:,} different texts in {counted(known, 'sample')}, such as {listing(levels(values)[:2])}, "
            f"so it is an id or free text; a category has at most {MAX_LEVELS} levels, and half as many as samples"
        )
    return None


def is_numeric(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values)


def levels(values: pd.Series) -> list[str]:
    """A category's levels. The first is the reference: the commonest, or of several the first by name."""
    counts = values.value_counts()
    return sorted(counts.index, key=lambda level: (-counts[level], level))


def coded(values: pd.Series, reference: str | None = None) -> pd.DataFrame:
    """Numbers as they are, or a column of 0 and 1 called ``name=level`` for each level but the reference."""
    if is_numeric(values):
        return values.to_frame()
    found = levels(values)
    others = sorted(set(found) - {reference if reference in found else found[0]})
    return pd.DataFrame({f"{values.name}={level}": values == level for level in others}, values.index, dtype=float)


def gaps(table: pd.DataFrame) -> str:
    """'age' is missing for 3, and 'sex' for 1"""
    counts = [(quoted(name), count) for name, count in table.isna().sum().items() if count]
    parts = [f"{name} {'' if k else 'is missing '}for {count:,}" for k, (name, count) in enumerate(counts)]
    return ", ".join([*parts[:-1], f"and {parts[-1]}"] if len(parts) > 1 else parts)


def find_columns(study: Study, sheet: pd.DataFrame, given: Names, option: str) -> list[str]:
    names = column_names(given, sheet, sheet_source(study))
    return list(dict.fromkeys(_find(study, sheet, name, option) for name in names))


def _find(study: Study, sheet: pd.DataFrame, name: str, option: str) -> str:
    source, settings, key = sheet_source(study), dict(study.settings), column_key(name)
    if (column := find_column(sheet, name, source)) is not None:
        return column
    if key in SAMPLE_HEADINGS or patient_column(pd.DataFrame(columns=[name]), str(settings.get("patient") or ""), ""):
        raise InputError(
            f"{source}: {quoted(name)} is a column of ids, which cannot be a covariate. Leave it out of --{option}."
        )
    if key == column_key(str(settings.get(LABEL) or LABEL)) and labels_of(study).notna().any():
        raise InputError(
            f"{source}: {quoted(name)} holds the labels, which cannot also be a covariate. Leave it out of --{option}."
        )
    if key in map(column_key, study.outcome.columns):
        raise InputError(
            f"{source}: {quoted(name)} holds the outcome, which cannot also be a covariate. Leave it out of --{option}."
        )
    if key == COHORT and len(study.cohorts) > 1:
        raise InputError(
            f"{source} has no column {quoted(name)}, and cohort is always adjusted for. Leave it out of --{option}."
        )
    lack = f"{source} has no column {quoted(name)} for --{option}."
    if sheet.columns.empty:
        raise InputError(f"{lack} Add it, in samples.csv or with --samples.")
    near = _close_matches(key, sheet.columns)
    fix = f"Did you mean {' or '.join(map(quoted, near))}?" if near else f"Name one of them in --{option}."
    raise InputError(f"{lack} It has {listing(sheet.columns, 12)}. {fix}")


def _close_matches(key: str, columns: Iterable[str]) -> list[str]:
    """Those that start with the name, as ``age:ch1`` does, and those that are spelt nearly like it."""
    keys = {column_key(column): column for column in columns}
    found = [*(other for other in keys if other.startswith(key)), *get_close_matches(key, keys, 3, 0.7)]
    return [keys[other] for other in dict.fromkeys(found)][:3]


def _shown(values: pd.Series) -> str:
    value = values.dropna().iloc[0]
    return f"{value:g}" if isinstance(value, float | np.floating) else quoted(value)
