"""Matches the miRNAs that were measured, often precursors, with the mature forms that target tables name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from genesift.engine.names import folded

_NAME = re.compile(
    r"(?:(?P<species>[a-z]{3,4})-)?(?P<kind>mir|let|lin)-?(?P<number>[a-z]*\d+[a-z]*)"
    r"(?:-(?P<locus>\d+))?(?:-?(?P<arm>[35]p|\*)(?:-\d)?)?"
)


class Mirna(NamedTuple):
    """The parts of hsa-miR-29b-2-5p. One that a name leaves out is empty."""

    stem: str
    species: str = ""
    locus: str = ""
    arm: str = ""

    def could_be(self, other: "Mirna") -> bool:
        return all(ours == theirs or not (ours and theirs) for ours, theirs in zip(self, other, strict=True))

    @property
    def product(self) -> str:
        """The same for the precursors from several loci that give one miRNA, and different for the two arms."""
        return f"{self.stem} {self.arm}"


def parse_mirna(name: str) -> Mirna:
    """R and some arrays write the hyphens as dots or underscores. A name of another form stays whole."""
    parts = _NAME.fullmatch(re.sub(r"[._]", "-", folded(name)))
    if parts is None:
        return Mirna(folded(name))
    return Mirna(f"{parts['kind']}-{parts['number']}", *(parts[key] or "" for key in Mirna._fields[1:]))


def match_mirnas(wanted: Sequence[str], measured: Sequence[str]) -> list[list[int]]:
    """For each wanted name, the places of all the measured miRNAs that it could be."""
    by_stem: dict[str, list[tuple[int, Mirna]]] = defaultdict(list)
    for k, mirna in enumerate(map(parse_mirna, measured)):
        by_stem[mirna.stem].append((k, mirna))
    return [[k for k, other in by_stem[mirna.stem] if mirna.could_be(other)] for mirna in map(parse_mirna, wanted)]
