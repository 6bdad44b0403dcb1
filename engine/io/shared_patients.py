"""The same people twice, in two cohorts or under two ids in one: finds them, and keeps them in one fold."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from math import lgamma
from typing import NamedTuple

import numpy as np

from genesift.engine.data.sheets import UNRELATED, patient_key
from genesift.engine.data.splits import PERSON
from genesift.engine.data.study import Cohort, Omics, Study
from genesift.engine.errors import InputError, Rank
from genesift.engine.names import counted, folded, listing, quoted
from genesift.engine.stats.doppelgangers import doppelgangers

BY_IDS = "ids"
"""The ``--shared-patients`` under which a patient id means one person in every cohort."""
COPY_SHARE, COPY_PATIENTS = 0.5, 5
"""Two cohorts whose profiles match for more than this share of either, and for this many patients, are one."""
MIN_SPACING, MAX_LOG_CHANCE = 20, np.log(1e-6)
"""Numbers this far apart are no count of a cohort's own patients. The chance is that of sharing as many of them."""
_REGISTERED = re.compile(
    r"(?<![a-z0-9])(tcga[-_.][a-z0-9]{2}[-_.][a-z0-9]{4}|gtex[-_.][a-z0-9]{4,5}|target[-_.]\d\d[-_.][a-z0-9]{6}"
    r"|c3[ln][-_.]\d{5}|gsm\d{4,}|[sed]r[rsx]\d{6,}|sam(?:n|ea|d)\d{6,}|ega[nr]\d{11}"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?![a-z0-9])"
)
"""Barcodes of TCGA, GTEx, TARGET and CPTAC; accessions of GEO, SRA, BioSample and EGA; and UUIDs."""
_PAIRS_SHOWN = 10
_Place = tuple[int, int]
"""A cohort's place in the study, and a sample's row."""
_Patient = tuple[int, str]


class SharedPatient(NamedTuple):
    first: _Place
    second: _Place
    correlation: float | None
    """None if only their ids join them."""


def with_shared_patients(study: Study) -> Study:
    """Within a cohort they become one patient, and across cohorts one ``PERSON``. The cohorts have the same genes."""
    pairs = shared_patients(study)
    study = study.with_warnings(_plain_id_notes(study, pairs))
    if not pairs:
        return study
    caution = _caution(study, pairs, "Each pair is treated as one person, who is never in both training and test data.")
    within = [pair for pair in pairs if pair.first[0] == pair.second[0]]
    merged, people = _groups(study, within), _groups(study, pairs)
    cohorts = []
    for k, cohort in enumerate(study.cohorts):
        own = [(k, patient) for patient in cohort.samples["patient"]]
        columns = {"patient": [merged.get(one, one)[1] for one in own]}
        if len(within) < len(pairs):
            columns[PERSON] = ["{}/{}".format(*people.get(one, one)) for one in own]
        cohorts.append(replace(cohort, samples=cohort.samples.assign(**columns)))
    study = replace(study, cohorts=tuple(cohorts), omics=_following(study.omics, merged))
    return study.with_warnings(cautions=[caution], rank=Rank.INVALID)


def shared_patient_cautions(study: Study) -> list[str]:
    """For tests, which hold nothing out."""
    pairs = shared_patients(study)
    effect = "The tests count each such person twice, so their p-values are too small. Remove one sample of each pair."
    return [_caution(study, pairs, effect)] if pairs else []


def shared_patients(study: Study) -> list[SharedPatient]:
    """One pair of samples for each two patients that are one person. A copy of a cohort is an error."""
    indices = [k for k, cohort in enumerate(study.cohorts) if cohort.shared_patients != UNRELATED]
    cohorts = [study.cohorts[k] for k in indices]
    ids = [_ids(cohort) for cohort in cohorts]
    alike = [SharedPatient(*one) for one in sorted(doppelgangers(cohorts, ids), key=lambda one: -one.correlation)]
    distinct: dict[frozenset[_Patient], SharedPatient] = {}
    for (a, i), (b, j), correlation in (*alike, *_by_ids(cohorts, ids)):
        pair = SharedPatient((indices[a], i), (indices[b], j), correlation)
        distinct.setdefault(frozenset(_patients(study, pair)), pair)
    pairs = [pair for patients, pair in distinct.items() if len(patients) == 2]
    _check_no_copy(study, pairs)
    return pairs


def _ids(cohort: Cohort) -> list[set[str]]:
    return [
        {folded(one) for one in own} for own in zip(cohort.samples["sample"], cohort.samples["patient"], strict=True)
    ]


def _patients(study: Study, pair: SharedPatient) -> list[_Patient]:
    return [(k, study.cohorts[k].samples["patient"].iloc[row]) for k, row in (pair.first, pair.second)]


def _by_ids(cohorts: Sequence[Cohort], ids: Sequence[list[set[str]]]) -> Iterator[SharedPatient]:
    """Pairs across cohorts. Within one, the sheet's patient ids have said who is who."""
    rows = [{name: row for row, own in enumerate(each) for name in sorted(own)} for each in ids]
    registered = [
        {re.sub("[_.]", "-", found[1]): row for name, row in own.items() if (found := _REGISTERED.search(name))}
        for own in rows
    ]
    for a, b in combinations(range(len(cohorts)), 2):
        for key in sorted(registered[a].keys() & registered[b].keys()):
            yield SharedPatient((a, registered[a][key]), (b, registered[b][key]), None)
        shared = _beyond_chance(rows[a], rows[b])
        if cohorts[a].shared_patients == cohorts[b].shared_patients == BY_IDS:
            shared += _same_patient_ids(cohorts[a], cohorts[b])
        yield from (SharedPatient((a, rows[a][name]), (b, rows[b][name]), None) for name in shared)


def _same_patient_ids(first: Cohort, second: Cohort) -> list[str]:
    return sorted({*map(folded, first.samples["patient"])} & {*map(folded, second.samples["patient"])})


def _beyond_chance(first: Mapping[str, int], second: Mapping[str, int]) -> list[str]:
    """The shared ids whose numbers are scattered, as a hospital's are. Any cohort may count 1, 2, 3."""
    by_form, found = defaultdict(list), []
    for name in sorted(first.keys() & second.keys()):
        by_form[_form(name)].append(name)
    for form, shared in by_form.items():
        numbers = [sorted({_number(name) for name in own if _form(name) == form}) for own in (first, second)]
        if (fewest := min(map(len, numbers))) < 3:
            continue
        spacing = min(np.median(steps := np.diff(own)) / np.gcd.reduce(steps) for own in numbers)
        # The Poisson tail is at most mean^k / k!.
        count = len(set(map(_number, shared)))
        if spacing >= MIN_SPACING and count * np.log(fewest / spacing) - lgamma(count + 1) < MAX_LOG_CHANCE:
            found += shared
    return found


def _form(name: str) -> str:
    return re.sub("[0-9]+", "0", name)


def _number(name: str) -> int:
    """The longest in an id. Its others are visits, plates and the like."""
    return int(max(re.findall("[0-9]{1,18}", name), key=len, default=0))


def _check_no_copy(study: Study, pairs: Sequence[SharedPatient]) -> None:
    """Where most of a cohort's profiles match, the others may too, and too few would be left to train on."""
    between = defaultdict(list)
    for pair in pairs:
        if pair.first[0] != pair.second[0]:
            between[pair.first[0], pair.second[0]].append(pair)
    for indices, own in between.items():
        first, second = (study.cohorts[k] for k in indices)
        alike = [pair for pair in own if pair.correlation is not None]
        fewest = min(cohort.samples["patient"].nunique() for cohort in (first, second))
        if len(alike) >= COPY_PATIENTS and len(alike) > COPY_SHARE * fewest:
            raise InputError(
                f"The cohorts {quoted(first.name)} and {quoted(second.name)} share patients: {len(alike):,} samples "
                f"have a duplicate in the other, such as {_described(study, alike[0])}. Duplicates would leak between "
                "training and test data. Leave one cohort out, or remove the duplicates. If they are different "
                f"people, pass --shared-patients {UNRELATED}."
            )


def _groups(study: Study, pairs: Sequence[SharedPatient]) -> dict[_Patient, _Patient]:
    """For each patient in a pair, the first of all those to whom pairs lead."""
    groups: dict[_Patient, set[_Patient]] = {}
    for pair in pairs:
        joined = {member for one in _patients(study, pair) for member in groups.get(one, {one})}
        groups |= dict.fromkeys(joined, joined)
    return {patient: min(group) for patient, group in groups.items()}


def _following(omics: Omics, merged: Mapping[_Patient, _Patient]) -> Omics:
    """The omics tables' samples also belong to the patient into whom theirs was merged."""
    keys = [(patient_key(old), patient_key(new)) for (_, old), (_, new) in merged.items()]
    methylation, mirna = (
        assay and replace(assay, owners=tuple(own | {new for old, new in keys if old in own} for own in assay.owners))
        for assay in (omics.methylation, omics.mirna)
    )
    return replace(omics, methylation=methylation, mirna=mirna)


def _described(study: Study, pair: SharedPatient) -> str:
    (a, i), (b, j), correlation = pair
    first, second = study.cohorts[a], study.cohorts[b]
    evidence = "by their ids" if correlation is None else f"r = {correlation:.2f}"
    return (
        f"{quoted(first.samples['sample'].iloc[i])}{f' of {first.name}' * (a != b)} and "
        f"{quoted(second.samples['sample'].iloc[j])} of {second.name} "
        f"({evidence}{', with different labels' * bool(first.classes[i] != second.classes[j])})"
    )


def _caution(study: Study, pairs: Sequence[SharedPatient], effect: str) -> str:
    shown = "; ".join(_described(study, pair) for pair in pairs[:_PAIRS_SHOWN])
    more = f"; and {len(pairs) - _PAIRS_SHOWN:,} more" * (len(pairs) > _PAIRS_SHOWN)
    return (
        f"The same person appears twice, as a duplicate or a repeated sample, in {counted(len(pairs), 'pair')}: "
        f"{shown}{more}. {effect} If they are different people, pass --shared-patients {UNRELATED}."
    )


def _plain_id_notes(study: Study, pairs: Sequence[SharedPatient]) -> list[str]:
    """For the first two cohorts whose columns of patients share ids that nothing else confirms."""
    named = [
        (k, cohort)
        for k, cohort in enumerate(study.cohorts)
        if not cohort.shared_patients and (cohort.samples["patient"] != cohort.samples["sample"]).all()
    ]
    joined = {(k, folded(patient)) for pair in pairs for k, patient in _patients(study, pair)}
    for (a, first), (b, second) in combinations(named, 2):
        if shared := [name for name in _same_patient_ids(first, second) if not {(a, name), (b, name)} <= joined]:
            spelt = {folded(name): name for name in first.samples["patient"]}
            return [
                f"{first.name} and {second.name} both have the patient ids {listing([spelt[one] for one in shared])}. "
                "Such ids are common in unrelated cohorts and the expression profiles do not match, so they are "
                f"treated as different people. If they are the same, pass --shared-patients {BY_IDS}."
            ]
    return []
