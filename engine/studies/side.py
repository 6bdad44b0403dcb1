"""What a study knows beside its expression: other assays of its patients, a network, and a time course."""

from collections.abc import Set
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genesift.engine.studies.network import Network
from genesift.engine.studies.time_course import TimeCourse

if TYPE_CHECKING:
    from genesift.engine.studies.study import Cohort


@dataclass(frozen=True, eq=False)
class Assay:
    """Methylation or miRNA values of cases and controls, and the genes on which each probe or miRNA bears."""

    cohort: "Cohort"
    """Its ``genes`` are the probes or the miRNAs."""
    links: pd.DataFrame
    """The columns ``feature`` (a column of the cohort), ``regulator`` (a number shared by the features that count
    as one, such as a miRNA's precursors) and ``gene`` (as the study spells it)."""
    owners: tuple[frozenset[str], ...]
    """For each sample, the keys of the study's patients from whom it may come."""

    def without(self, patients: Set[str]) -> "Assay":
        rows = np.array([owners.isdisjoint(patients) for owners in self.owners], bool)
        if rows.all():
            return self
        return replace(self, cohort=self.cohort.take(rows), owners=tuple(self.owners[k] for k in np.flatnonzero(rows)))


@dataclass(frozen=True, eq=False)
class SideTables:
    """True if any table is there. Only the assays hold labels, so the others are the same in every fold."""

    methylation: Assay | None = None
    mirna: Assay | None = None
    network: Network | None = None
    time_course: TimeCourse | None = None

    def __bool__(self) -> bool:
        return any((self.methylation, self.mirna, self.network, self.time_course))

    def without(self, patients: Set[str]) -> "SideTables":
        """No sample of the patients with these keys."""
        methylation, mirna = (assay and assay.without(patients) for assay in (self.methylation, self.mirna))
        return replace(self, methylation=methylation, mirna=mirna)
