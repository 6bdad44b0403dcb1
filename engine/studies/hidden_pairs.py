"""Finds patients whose samples pass for strangers, because each id ends in a mark of its class."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import folded, listing
from genesift.engine.studies.patients import UNRELATED, lone_patient
from genesift.engine.studies.study import Study

PATTERNS = ("^(.+?)[A-Za-z]?$", "^(.+?)(?:[-_. ][^-_. ]+)?$", "^(.*[0-9]|.+)")
"""All but a last letter, all but a last word, and all up to the last digit. Each matches any id."""
MIN_PAIRS, MAX_MARKS = 2, 8
MIN_AGREEMENT = 0.9
"""Of the paired samples, the share whose class is the usual one for their mark."""


class HiddenPairs(NamedTuple):
    pattern: str
    patients: int
    example: list[str]


def hidden_pairs(ids: Sequence[str], classes: Sequence[object]) -> HiddenPairs | None:
    """The pattern that joins the most ids of different classes, if what it cuts off goes with the class."""
    table = pd.DataFrame({"id": ids, "y": classes}).drop_duplicates()
    found = filter(None, (_pairs_under(pattern, table) for pattern in PATTERNS))
    return max(found, key=lambda pairs: pairs.patients, default=None)


def _pairs_under(pattern: str, table: pd.DataFrame) -> HiddenPairs | None:
    stems = [found[1] if (found := re.search(pattern, name)) else name for name in table["id"]]
    marks = [folded(name[len(stem) :]) for name, stem in zip(table["id"], stems, strict=True)]
    table = table.assign(stem=list(map(folded, stems)), mark=marks)
    paired = table[(table.groupby("stem")[["y", "mark"]].transform("nunique") > 1).all(axis=1)]
    count = paired["stem"].nunique()
    if count < MIN_PAIRS or paired["mark"].nunique() > min(count, MAX_MARKS):
        return None
    if paired.groupby(["mark", "y"]).size().groupby("mark").max().sum() < MIN_AGREEMENT * len(paired):
        return None
    return HiddenPairs(pattern, count, sorted(paired["id"][paired["stem"] == paired["stem"].min()]))


def check_no_hidden_pairs(study: Study) -> None:
    for cohort in (cohort for cohort in study.cohorts if not cohort.patients_stated):
        samples = cohort.samples[cohort.samples["patient"] != cohort.samples["sample"].map(lone_patient)]
        if pairs := hidden_pairs(list(samples["patient"]), list(samples["y"])):
            # Saying that no samples are related would also part those that do share an id.
            unrelated = "--patient-pattern '.+'" if samples["patient"].duplicated().any() else f"--patient {UNRELATED}"
            raise InputError(
                f"{cohort.source}: ids such as {listing(pairs.example)} differ only in an ending that goes with the "
                f"label, so {pairs.patients:,} patients seem to have samples in both classes, and a split could divide "
                f"them. To keep them together, pass --patient-pattern {shlex.quote(pairs.pattern)}. If such ids are "
                f"unrelated, pass {unrelated}."
            )
