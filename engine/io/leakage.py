"""Finds what would leak across a split: duplicate samples, a patient's hidden pairs, and rows that copy the sheet."""

import hashlib
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import label_key
from genesift.engine.data.sheets import (
    FOUND_PATTERN,
    MAX_REPEATED_MARKS,
    MIN_PAIRS,
    UNRELATED,
    WHOLE_ID,
    is_patient_heading,
    lone_patient,
)
from genesift.engine.data.study import Cohort, Study
from genesift.engine.errors import InputError
from genesift.engine.names import column_key, folded, is_missing, listing, quoted
from genesift.kernels.arrays import Bools, Floats

MIN_DISTINCT_VALUES = 8
"""Two samples with fewer different values than this may be equal by chance."""
SCREENED_GENES = 256
ROUNDING_STEPS = (1, 0.1, 0.01, 1e-3, 1e-4)
PRECISION = 1e-5
"""Of a value: what is lost in float32, or in six significant digits."""
MAX_LOG_PROBABILITY = np.log(1e-15)
"""Of two unrelated samples agreeing as closely as a rounded copy does, were genes independent."""
_ACCESSION = re.compile(r"(?<![A-Z0-9])GSM\d+", re.IGNORECASE)
SUFFIX_PATTERNS = ("^(.+?)[A-Za-z]?$", "^(.+?)(?:[-_. ][^-_. ]+)?$", "^(.*[0-9]|.+)")
"""All but a last letter, all but a last word, and all up to the last digit. Each pattern here matches any id."""
WORD_PATTERNS = (
    "^([^-_. ]+|.+)",
    *(f"^((?:[^-_. ]+[-_. ]){{{words}}}[^-_. ]+|.+)" for words in (1, 2, 3)),
    "^([^0-9]*[0-9]+|.+)",
    "^([^0-9]*[0-9]+[^0-9]+[0-9]+|.+)",
)
"""The first words, and all up to the first or second number. The tag is the next word or the last."""
NUMBER_PATTERN = "^(?:[^0-9]+(?=[0-9]))?(.+)"
"""All from the first digit."""
MAX_TAGS = 8
MAX_USUAL_SAMPLES = 8
"""A beginning that more samples share is a site or a batch, and not a patient."""
MIN_AGREEMENT = 0.9
"""Of the paired samples, the share whose class is the usual one for their tag."""
COPY_CORRELATION, MIN_CORRELATED = 0.99, 6
"""A row that follows a column of numbers this closely, over this many samples, is that column in any unit."""


class _Sample(NamedTuple):
    cohort: Cohort
    name: str
    patient: str
    values: Floats


_Pairs = Iterator[tuple[_Sample, _Sample, str]]
"""Two samples, and what they share."""


def check_no_duplicates(study: Study) -> None:
    """The cohorts must have the same genes. Repeats of one patient in one cohort stay together, so they pass."""
    samples = [
        _Sample(cohort, name, patient, row)
        for cohort in study.cohorts
        for name, patient, row in zip(cohort.samples["sample"], cohort.samples["patient"], cohort.values, strict=True)
    ]
    for first, second, shared in chain(_exact_copies(samples), _rounded_copies(study, samples)):
        if first.cohort is not second.cohort or first.patient != second.patient:
            raise InputError(
                f"Sample {quoted(first.name)} of {first.cohort.source} and sample {quoted(second.name)} of "
                f"{second.cohort.source} have the same {shared}. A duplicate would leak between training and test "
                "data. Remove one, or empty its label."
            )


def _exact_copies(samples: list[_Sample]) -> _Pairs:
    seen: dict[str, _Sample] = {}
    for sample in samples:
        if accession := _ACCESSION.search(sample.name):
            yield seen.setdefault(accession.group().upper(), sample), sample, "GEO accession"
        values = np.where(np.isnan(sample.values), np.inf, sample.values) + 0.0
        first = seen.setdefault(hashlib.blake2b(values.tobytes()).hexdigest(), sample)
        if first is not sample and len(np.unique(values)) >= MIN_DISTINCT_VALUES:
            yield first, sample, "values"


def _rounded_copies(study: Study, samples: list[_Sample]) -> _Pairs:
    """Pairs of which one could be the other, rounded. A few genes rule out nearly all pairs, so this is cheap."""
    genes = len(study.cohorts[0].genes)
    columns = np.linspace(0, genes - 1, min(genes, SCREENED_GENES)).astype(int)
    parts = {cohort: cohort.values[:, columns] for cohort in study.cohorts}
    deviations = {cohort: pd.DataFrame(part).std().fillna(0).to_numpy() for cohort, part in parts.items()}
    screen = np.vstack(list(parts.values()))
    most_variable = np.argsort(-np.sum(list(deviations.values()), axis=0), kind="stable")
    lead = np.ascontiguousarray(screen[:, most_variable[:8]].T)
    for k, (sample, row) in enumerate(zip(samples, screen, strict=True)):
        step = rounding_step(row)
        allowed = step / 2 + PRECISION * np.abs(row)
        tolerance = allowed[most_variable[:8], None]
        near = np.flatnonzero(~(np.abs(lead - lead[:, k, None]) > tolerance).any(axis=0))
        near = near[near != k]
        if not near.size or len(np.unique(row)) < MIN_DISTINCT_VALUES:
            continue
        log_p = _log_match_probabilities(row, allowed, deviations[sample.cohort])
        for other in near[~np.isnan(screen[near]) @ log_p < MAX_LOG_PROBABILITY]:
            gaps = np.abs(samples[other].values - sample.values)
            if not (gaps > step / 2 + PRECISION * np.abs(sample.values)).any():
                yield samples[min(k, other)], samples[max(k, other)], "values, apart from rounding"


def _log_match_probabilities(row: Floats, allowed: Floats, deviations: Floats) -> Floats:
    """For each gene, the log of a generous chance that an unrelated sample comes within ``allowed`` of the value.

    A sample's lowest value is no evidence: it is what many samples have for a gene that was not detected.
    """
    informative = (row > np.fmin.reduce(row)) & (allowed > 0) & (deviations > allowed)
    log_p = np.zeros(len(row))
    log_p[informative] = np.log(allowed[informative] / deviations[informative])
    return log_p


def rounding_step(row: Floats) -> float:
    """The coarsest decimal grid on which all the values lie, or 0."""
    for step in ROUNDING_STEPS:
        if not (np.abs(row - step * np.round(row / step)) > PRECISION * np.abs(row)).any():
            return step
    return 0


class HiddenPairs(NamedTuple):
    pattern: str
    patients: int
    example: list[str]


def hidden_pairs(
    ids: Sequence[str], classes: Sequence[object], patterns: Sequence[str] = (*SUFFIX_PATTERNS, *WORD_PATTERNS)
) -> HiddenPairs | None:
    """The pattern that joins the most ids of different classes, if what it cuts off goes with the class."""
    table = pd.DataFrame({"id": ids, "y": classes}).drop_duplicates()
    candidates = [(pattern, False) for pattern in patterns] + [(p, True) for p in patterns if p in WORD_PATTERNS]
    found = filter(None, (_pairs_under(pattern, tag_last, table) for pattern, tag_last in candidates if len(table)))
    return max(found, key=lambda pairs: pairs.patients, default=None)


def suggested_pattern(ids: Sequence[str], labels: Sequence[str]) -> str | None:
    """For ``--patient-pattern auto``: that of the pairs which would otherwise stop a run, or bring a caution."""
    known = [
        (name, label_key(label)) for name, label in zip(ids, labels, strict=True) if label and not is_missing(name)
    ]
    names, classes = [name for name, _ in known], [label for _, label in known]
    pairs = hidden_pairs(names, classes) or hidden_pairs(names, classes, (NUMBER_PATTERN,))
    return pairs.pattern if pairs else None


def _pairs_under(pattern: str, tag_last: bool, table: pd.DataFrame) -> HiddenPairs | None:
    stems, tags = zip(*(_stem_and_tag(pattern, tag_last, name) for name in table["id"]), strict=True)
    if len(set(stems)) > len(stems) - MIN_PAIRS:
        return None
    table = table.assign(stem=list(stems), tag=list(tags))
    if tag_last and table.duplicated(["stem", "tag"]).mean() > MAX_REPEATED_MARKS:
        return None
    paired = table[(table.groupby("stem")[["y", "tag"]].transform("nunique") > 1).all(axis=1)]
    count = paired["stem"].nunique()
    if count < MIN_PAIRS or paired["tag"].nunique() > min(count, MAX_TAGS):
        return None
    if pattern in WORD_PATTERNS and len(paired) > MAX_USUAL_SAMPLES * count:
        return None
    if paired.groupby(["tag", "y"]).size().groupby("tag").max().sum() < MIN_AGREEMENT * len(paired):
        return None
    return HiddenPairs(pattern, count, sorted(paired["id"][paired["stem"] == paired["stem"].min()]))


def _stem_and_tag(pattern: str, tag_last: bool, name: str) -> tuple[str, str]:
    if not (found := re.search(pattern, name)):
        return folded(name), ""
    tag = name[: found.start(1)] + name[found.end(1) :]
    if pattern in WORD_PATTERNS:
        tag = re.split("[-_. ]", tag.lstrip("-_. "))[-1 if tag_last else 0]
    return folded(found[1]), folded(tag)


def check_no_hidden_pairs(study: Study, whole: Study) -> None:
    """``whole`` is all that was read, which an option on the command line would reach."""
    for cohort in study.cohorts:
        if pairs := _pairs_in(cohort, bool(study.case), (*SUFFIX_PATTERNS, *WORD_PATTERNS)):
            raise InputError(
                f"{cohort.source}: ids such as {listing(pairs.example)} differ only in a part that matches the label, "
                f"so {pairs.patients:,} patients seem to have samples in both classes, and a patient could end up in "
                "both training and test data. " + _pairing_advice(cohort, pairs.pattern, whole)
            )


def pairing_cautions(study: Study, whole: Study) -> list[str]:
    """For samples that may share a patient, but may as well not."""
    cautions = []
    for cohort in study.cohorts:
        if pairs := _pairs_in(cohort, bool(study.case), (NUMBER_PATTERN,)):
            cautions.append(
                f"{cohort.source}: ids such as {listing(pairs.example)} share a number across the labels. That may be "
                f"coincidence, but if they are paired samples of {pairs.patients:,} patients, a patient could end up "
                "in both training and test data. " + _pairing_advice(cohort, pairs.pattern, whole)
            )
        if column := _overruled_column(cohort):
            cautions.append(
                f"{cohort.source}: the column {quoted(column)} repeats ids, but --patient {UNRELATED} makes every "
                "sample a patient, so one person's samples could be in both training and test data, which inflates "
                f"the held-out metrics. Leave the option out, or give patient = '{UNRELATED}' in a study.toml to only "
                "the cohorts that need it."
            )
    return cautions


def _pairs_in(cohort: Cohort, by_class: bool, patterns: Sequence[str]) -> HiddenPairs | None:
    if cohort.patients_stated:
        return None
    samples = cohort.samples
    samples = samples[(samples["patient"] != samples["sample"].map(lone_patient)) & (samples["label"] != "")]
    classes = samples["y"] if by_class else samples["label"].map(label_key)
    return hidden_pairs(list(samples["patient"]), list(classes), patterns)


def _pairing_advice(cohort: Cohort, pattern: str, whole: Study) -> str:
    # Saying that no samples are related would also part those that do share an id.
    key, value = (
        ("patient_pattern", WHOLE_ID) if cohort.samples["patient"].duplicated().any() else ("patient", UNRELATED)
    )
    if all(other.source == cohort.source for other in whole.cohorts):
        return (
            f"To keep them together, pass --patient-pattern {FOUND_PATTERN} (here {shlex.quote(pattern)}). If such "
            f"ids are unrelated, pass --{key.replace('_', '-')} {shlex.quote(value)}."
        )
    return (
        "To keep them together, put one id for each person in a column 'patient' of its sheet, or list the cohorts in "
        f"a study.toml and give this one patient_pattern = '{FOUND_PATTERN}' (here '{pattern}'). If such ids are "
        f"unrelated, give it {key} = '{value}'. An option on the command line would change the other cohorts' "
        "patients too."
    )


def _overruled_column(cohort: Cohort) -> str | None:
    """A column of repeated patient ids, in a cohort whose samples were said to be unrelated."""
    if not cohort.patients_stated or cohort.samples["patient"].duplicated().any():
        return None
    sheet = cohort.covariates
    named = (name for name in sheet.columns if is_patient_heading(name))
    return next((name for name in named if sheet[name].dropna().duplicated().any()), None)


def sheet_copies(genes: pd.Index, values: Floats, sheet: pd.DataFrame) -> Bools:
    """Which genes have a column's name and could be that column. The gene TP53 is no copy of its mutation status."""
    columns = {column_key(name): cells for name, cells in sheet.items() if isinstance(name, str)}
    namesakes = (columns.get(column_key(gene)) for gene in genes.tolist())
    return np.array([cells is not None and _copies(values[:, k], cells) for k, cells in enumerate(namesakes)], bool)


def _copies(row: Floats, cells: "pd.Series[str]") -> bool:
    seen = ~np.isnan(row) & ~cells.map(is_missing).to_numpy(bool)
    row, cells = row[seen], cells[seen]
    numbers, levels = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64), len(np.unique(row))
    if levels < 2:
        return False
    if np.allclose(row, numbers) or ((row % 1 == 0).all() and levels <= min(cells.nunique(), len(row) / 2)):
        return True
    varies = len(row) >= MIN_CORRELATED and np.isfinite(numbers).all() and np.ptp(numbers) > 0
    return bool(varies and abs(np.corrcoef(row, numbers)[0, 1]) > COPY_CORRELATION)


def without_class_codes(study: Study) -> Study:
    """Leave out the rows that only restate a cohort's labels. Each cohort must have both classes."""
    cohorts, notes = [], []
    for cohort in study.cohorts:
        codes = _class_codes(cohort)
        if codes.all():
            raise InputError(
                f"{cohort.source} holds only features that encode the labels. Give a table of measured values."
            )
        if codes.any():
            notes.append(
                f"{cohort.name}: left out {listing(cohort.genes[codes])}, whose values only encode the labels."
            )
        cohorts.append(cohort.with_genes(cohort.genes[~codes]))
    return study.with_cohorts(cohorts).with_warnings(notes)


def _class_codes(cohort: Cohort) -> Bools:
    """Which genes have one value for each label, and not the same for all. No measurement is that clean."""
    labels = cohort.samples["label"].str.casefold().to_numpy()
    names, values = np.unique(labels), cohort.values
    codes: Bools = (_spread(values) > 0) & ((~np.isnan(values)).sum(axis=0) >= 2 * len(names))
    for name in names:
        codes[codes] = _spread(values[np.ix_(labels == name, codes)]) == 0
    return codes


def _spread(values: Floats) -> Floats:
    spread: Floats = np.fmax.reduce(values, axis=0) - np.fmin.reduce(values, axis=0)
    return spread
