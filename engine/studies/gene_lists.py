"""Lists of genes that a user gives, and their matches in a study. ``readers.gene_lists`` reads them."""

from dataclasses import dataclass, field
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

    def __str__(self) -> str:
        return self.inputs[0].path.name if self.inputs else self.source

    def among(self, genes: pd.Index) -> Matches:
        """Under the reading that has most of these genes. Letter case and Ensembl versions may differ."""
        available = genes.tolist()
        names, places = max(
            ((names, match_ids(names, available)) for names in self.readings), key=lambda one: (one[1] >= 0).sum()
        )
        absent = [name for name, place in zip(names, places, strict=True) if place < 0]
        # Where a list has TP53 and tp53, the second finds its gene taken, but is not absent.
        again = match_ids(absent, available)
        return Matches(sorted(genes[places[places >= 0]]), [absent[k] for k in (again < 0).nonzero()[0]])

    def found_among(self, genes: pd.Index, option: str) -> Matches:
        """As ``among``, but a list that matches nothing is an error."""
        matches = self.among(genes)
        if not matches.genes:
            where = self.source if self.inputs else "the list, which is not the name of a file either"
            raise InputError(
                f"--{option}: none of the data's genes is in {where}. It has ids like {listing(matches.absent[:3])}, "
                f"and the data like {listing(genes[:3])}. Give both the same kind of id, or map the data's ids with "
                "--platform."
            )
        return matches
