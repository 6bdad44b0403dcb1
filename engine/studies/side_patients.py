"""Decides from which of a study's patients each sample of a methylation or miRNA table comes.

A fold can hold a patient out of such a table only if it can tell which samples are theirs. So a sample that
is linked to no patient is left out, since it may be one of theirs under another name, and a sample that could be
any of several patients' goes whenever one of them is held out.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import column_key, counted, listing, quoted
from genesift.engine.studies.patients import lone_patient, patient_key
from genesift.engine.studies.study import NO_CLASS, Cohort, Study

NOTABLE_SHARE = 0.2
"""Leaving out more of a table's samples than this brings a caution, and not just a note."""

_FIX = "Give both sample sheets a column 'patient' with the same ids, or use --patient-pattern"


class Linked(NamedTuple):
    cohort: Cohort
    owners: tuple[frozenset[str], ...]
    notes: list[str]
    cautions: list[str]


class _Namesake(NamedTuple):
    """A sample of the study, as seen from a side sample with the same id."""

    patient: str
    y: int
    anonymous: bool


def link_patients(study: Study, side: Cohort, has_patients: bool, keep_unlinked: bool) -> Linked:
    """``has_patients`` says whether the side table's patients were given, or are only its sample ids."""
    samples = study.samples
    owners, guessed = _owners(samples, side, has_patients)
    cautions = _shared_id_cautions(samples, side, owners)
    if guessed:
        cautions.append(
            f"{side.name}: for lack of patient ids, {counted(guessed, 'sample')} were linked to the study's patients "
            f"by sample id. If equal ids are not the same people, held-out figures are too high. {_FIX}."
        )
    linked = np.array([bool(keys) for keys in owners], bool)
    if linked.all():
        return Linked(side, owners, [], cautions)
    strangers = sorted(set(side.samples["patient"][~linked]))
    who = f"{counted(int((~linked).sum()), 'sample')} of patients who are not in the study ({listing(strangers, 3)})"
    if keep_unlinked:
        return Linked(side, owners, [f"{side.name}: every fold keeps {who}."], cautions)
    if not linked.any():
        raise InputError(
            f"{side.source}: none of its patients ({listing(strangers[:3])}) is one of the study's "
            f"({listing(samples['patient'].unique()[:3])}), so no fold could hold them out. {_FIX}. "
            "If they really are other people, pass --keep-unlinked."
        )
    remark = f"{side.name}: left out {who}. If they really are other people, --keep-unlinked uses them."
    notes, more = ([], [remark]) if 1 - linked.mean() > NOTABLE_SHARE else ([remark], [])
    return Linked(side.take(linked), tuple(keys for keys in owners if keys), notes, cautions + more)


def _owners(samples: pd.DataFrame, side: Cohort, has_patients: bool) -> tuple[tuple[frozenset[str], ...], int]:
    """Each side sample's patients in the study, and how many samples were linked by a sample id."""
    known = set(map(patient_key, samples["patient"]))
    namesakes: dict[str, list[_Namesake]] = defaultdict(list)
    for sample, patient, y in zip(samples["sample"], samples["patient"], samples["y"], strict=True):
        anonymous = patient in (sample, lone_patient(sample))
        namesakes[column_key(sample)].append(_Namesake(patient_key(patient), y, anonymous))

    links: dict[str, set[str]] = defaultdict(set)
    guessed = 0
    for sample, patient, y in zip(side.samples["sample"], side.samples["patient"], side.y, strict=True):
        anonymous = not has_patients or patient == lone_patient(sample)
        found = {patient_key(patient)} & known
        # Sample ids are no evidence where both sheets name the patients.
        same = [other for other in namesakes[column_key(sample)] if anonymous or (other.anonymous and not found)]
        if same and all(other.y not in (y, NO_CLASS) for other in same):
            raise InputError(
                f"{side.source}: sample {quoted(sample)} is of another class than the study's sample of that id, so "
                f"sample ids cannot show which patients the two tables share. {_FIX}."
            )
        guessed += bool(same or (anonymous and found))
        links[patient] |= found | {other.patient for other in same}
    return tuple(frozenset(links[patient]) for patient in side.samples["patient"]), guessed


def _shared_id_cautions(samples: pd.DataFrame, side: Cohort, owners: tuple[frozenset[str], ...]) -> list[str]:
    keys = samples["patient"].map(patient_key)
    several = samples.groupby(keys)["cohort"].transform("nunique") > 1
    shared = sorted(set(samples["patient"][several & keys.isin(frozenset().union(*owners))]))
    caution = (
        f"{side.name}: the patient ids {listing(shared, 3)} occur in several cohorts, so a fold that holds out any "
        "patient of such an id does without its samples. Give different people different ids."
    )
    return [caution] if shared else []
