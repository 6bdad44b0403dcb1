"""Lists of genes that a user gives, and their matches in a study. ``readers.gene_lists`` reads them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import listing, match_ids
from genesift.engine.studies.study import InputFile


class Matches(NamedTuple):
    genes: list[str]
    """As the study spells them, sorted."""
    absent: list[str]


@dataclass(frozen=True)
class GeneList:
    readings: tuple[tuple[str, ...], ...]
    """What the list may mean, the likeliest first: a table can have a column of symbols and one of other ids."""
    source: str = field(compare=False)
    """Its file, or its names with commas between them, as on the command line."""
    inputs: tuple[InputFile, ...] = field(default=(), compare=False, repr=False)
    headless_table: bool = False
    """Whether the readings are columns without a heading, of which only one may hold genes."""

    def __str__(self) -> str:
        return "/".join(Path(self.source).parts[-2:]) if self.inputs else self.source

    def among(self, genes: pd.Index) -> Matches:
        """Under the reading that has most of these genes. Letter case and Ensembl versions may differ."""
        available = genes.tolist()
        matched = [(names, match_ids(names, available)) for names in self.readings]
        names, places = max(matched, key=lambda one: (one[1] >= 0).sum())
        if self.headless_table and len(several := [own[0] for own, found in matched if (found >= 0).any()]) > 1:
            raise InputError(
                f"{self.source} has genes in the columns that start with {listing(several)}, so it is unclear which "
                "are meant. Head those columns 'gene', or put one gene on each line."
            )
        absent = [name for name, place in zip(names, places, strict=True) if place < 0]
        # Where a list has TP53 and tp53, the second finds its gene taken, but is not absent.
        again = match_ids(absent, available)
        return Matches(sorted(genes[places[places >= 0]]), [absent[k] for k in (again < 0).nonzero()[0]])

    def found_among(self, genes: pd.Index, option: str, hint: str = "") -> Matches:
        """As ``among``, but a list that matches nothing is an error, whose message ends with ``hint``."""
        matches = self.among(genes)
        if not matches.genes:
            where = self.source if self.inputs else "the list, which is not the name of a file either"
            raise InputError(
                f"--{option}: none of the data's genes is in {where}. It has ids like {listing(matches.absent[:3])}, "
                f"and the data like {listing(genes[:3])}. Give both the same kind of id, or map the data's ids with "
                f"--platform.{hint}"
            )
        return matches
