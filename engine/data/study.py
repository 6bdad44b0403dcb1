"""A study and its cohorts. Samples, genes and cohorts are sorted by id, so no result depends on a file's order."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import CASE, CONTROL, Design, Outcome, TwoClasses, Y
from genesift.engine.data.sheets import patient_key
from genesift.engine.errors import InputError, Rank, ranked
from genesift.engine.names import listing, match_ids
from genesift.kernels.arrays import Bools, Floats, Ints

COUNTS, LINEAR, LOG, CT = "counts", "linear", "log", "ct"
SAMPLE, FROZEN, COHORT, REFERENCE = "sample", "frozen", "cohort", "reference"
NO_ADJUSTMENT = "none"
_MANY_GENES = 1000


class ValueScale(NamedTuple):
    """How a cohort's values were stored."""

    kind: str = LOG
    looks: str = LOG
    """What the values and their format suggest."""
    stated: bool = False
    """Whether the user gave the kind."""
    reference_genes: tuple[str, ...] = ()
    """On which each sample was normalised."""
    has_tpm: bool = False
    """Whether its files also hold TPM, which is read where linear values are asked for."""
    floored: int = 0
    """How many negative linear values were set to 0."""


class InputFile(NamedTuple):
    path: Path
    sha256: str


class Anchors(NamedTuple):
    """What sample scaling reads of a cohort beside the genes that it scales. It outlasts any choice of genes."""

    genes: tuple[str, ...]
    searched: int
    """The number of genes from which they were drawn."""
    values: Floats
    tissue: Floats
    """Each sample's tissue score."""

    def take(self, rows: Bools) -> "Anchors":
        return self._replace(values=self.values[rows], tissue=self.tissue[rows])


class Adjustment(NamedTuple):
    columns: tuple[str, ...] = ()
    """The columns of the sample sheets to adjust for."""
    turned_off: bool = False
    ignored: tuple[str, ...] = ()
    """Those that would have been adjusted for by default, had that not been turned off."""

    @property
    def setting(self) -> tuple[str, ...] | None:
        """The ``--adjust`` that took effect."""
        return (NO_ADJUSTMENT,) if self.turned_off else self.columns or None


class CountProfile(NamedTuple):
    """What counts are compared with, to correct them for composition."""

    genes: tuple[str, ...]
    levels: tuple[float, ...]
    """log2 counts per million."""


def _rows_of(table: pd.DataFrame, rows: Bools) -> pd.DataFrame:
    """``table[rows]`` with a new index, in half the time. Sweeps take this for every task."""
    part = table.take(np.flatnonzero(rows))
    part.index = pd.RangeIndex(len(part))
    return part


@dataclass(frozen=True, eq=False)
class Cohort:
    """Samples that were measured together."""

    name: str
    source: str
    """Where the values came from, for messages."""
    genes: pd.Index
    values: Floats
    """Samples × genes, with NaN for a missing value."""
    samples: pd.DataFrame
    """The columns ``sample``, ``label`` (empty if unknown), ``y`` (as the outcome encodes it) and ``patient``."""
    covariates: pd.DataFrame
    """The sheet's other columns, row for row."""
    confounders: Floats | None = field(default=None, kw_only=True)
    """Samples × the numeric design, without NaN or an intercept, that ``values`` is yet to be adjusted for."""
    probe_maxima: Mapping[str, Floats] = field(default_factory=dict)
    """For a gene id that had several rows, each sample's highest value. ``values`` has the row of highest mean."""
    scale: ValueScale = field(default_factory=ValueScale)
    """How the values were stored. ``values`` and ``probe_maxima`` are on a log2 scale whatever it was."""
    totals: Floats | None = None
    """Each sample's sum as stored, over all features: for counts, its number of reads.

    With reference genes or a ``count_profile``, it is the depth that they imply. For Ct values, it is the cycle from
    which they are taken.
    """
    patients_stated: bool = False
    """Whether the user said how to read the patient ids, by a pattern or as unrelated."""
    anchors: Anchors | None = None
    shared_patients: str | None = None
    """What the user said of its people being in the study twice."""
    given_ids: Mapping[str, str] = field(default_factory=dict)
    """For each gene that was renamed, the id that it came with."""
    count_profile: CountProfile | None = None
    """Against which the values have been corrected. A study as it is read has none."""

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def y(self) -> Y:
        return self.samples["y"].to_numpy()

    @property
    def classes(self) -> Ints:
        """Each sample's class. With an outcome that has no classes, they all have the same."""
        return np.zeros(len(self), np.int64) if self.y.dtype.kind == "f" else self.y

    @cached_property
    def gaps(self) -> Ints:
        """For each gene, how many samples lack a value."""
        return np.asarray(np.isnan(self.values).sum(axis=0))

    @cached_property
    def measured(self) -> Bools:
        """Which genes have a value. The others are not on the cohort's platform."""
        return np.asarray(~np.isnan(self.values).all(axis=0))

    @property
    def has_both_classes(self) -> bool:
        return bool((self.y == CASE).any() and (self.y == CONTROL).any())

    @property
    def expression(self) -> pd.DataFrame:
        return pd.DataFrame(self.values, index=pd.Index(self.samples["sample"]), columns=self.genes)

    def take(self, rows: Bools) -> "Cohort":
        if rows.all():
            return self
        samples, covariates = (_rows_of(table, rows) for table in (self.samples, self.covariates))
        maxima = {gene: values[rows] for gene, values in self.probe_maxima.items()}
        return replace(
            self,
            values=self.values[rows],
            samples=samples,
            covariates=covariates,
            confounders=None if self.confounders is None else self.confounders[rows],
            probe_maxima=maxima,
            totals=None if self.totals is None else self.totals[rows],
            anchors=self.anchors and self.anchors.take(rows),
        )

    def collapse_by_max(self) -> "Cohort":
        """With ``probe_maxima`` for the repeated ids, so that no sample's values depend on the other samples."""
        if not self.probe_maxima:
            return self
        values = self.values.copy()
        columns = self.genes.get_indexer(pd.Index(self.probe_maxima))
        for column, maxima in zip(columns, self.probe_maxima.values(), strict=True):
            if column >= 0:
                values[:, column] = maxima
        return replace(self, values=values, probe_maxima={})

    def with_genes(self, genes: pd.Index) -> "Cohort":
        """Only these genes, with NaN for one that the cohort lacks."""
        if self.genes.equals(genes):
            return self
        columns = self.genes.get_indexer(genes)
        values = self.values.take(columns, axis=1)
        values[:, columns < 0] = np.nan
        return replace(self, genes=genes, values=values)


def values_of(cohort: Cohort, genes: Sequence[str]) -> Floats:
    """Samples × these genes, with NaN for a gene that the cohort lacks."""
    # The index keeps its hash table, which is worth pandas' overhead where there are many genes.
    columns = cohort.genes.get_indexer(pd.Index(list(genes))) if len(cohort.genes) > _MANY_GENES else None
    if columns is None or (columns < 0).any():
        columns = match_ids(genes, cohort.genes.tolist())
    return np.where(columns >= 0, cohort.values[:, columns], np.nan)


@dataclass(frozen=True, eq=False)
class Network:
    """A sorted row for each pair of genes and each type of edge between them. Genes are indices into ``genes``."""

    source: str
    genes: pd.Index
    types: tuple[str, ...]
    first: Ints
    second: Ints
    """Always greater than ``first``."""
    kind: Ints
    """A index in ``types``."""

    def among(self, genes: pd.Index) -> pd.DataFrame:
        """The rows that join two of these genes, by name: ``gene_a``, ``gene_b`` and ``type``."""
        rows = self._rows_among(genes)
        first, second = self.genes[self.first[rows]], self.genes[self.second[rows]]
        return pd.DataFrame({"gene_a": first, "gene_b": second, "type": pd.Index(self.types)[self.kind[rows]]})

    def degrees(self, genes: pd.Index) -> Ints:
        """Each gene's number of neighbours among the others, however many types of edge join them."""
        rows = self._rows_among(genes)
        first, second = self.first[rows], self.second[rows]
        new = np.diff(first * len(self.genes) + second, prepend=-1) > 0
        counts = np.bincount(np.concatenate([first[new], second[new]]), minlength=len(self.genes))
        return counts[self.genes.get_indexer(genes)]

    def _rows_among(self, genes: pd.Index) -> Bools:
        inside = self.genes.isin(genes)
        rows: Bools = inside[self.first] & inside[self.second]
        return rows


@dataclass(frozen=True, eq=False)
class TimeCourse:
    source: str
    genes: pd.Index
    """Those that can be tested, as the study spells them."""
    values: Floats
    """Times × genes, without NaN."""
    grid: Floats
    """Where the evenly spaced points lie, in rows of ``values``: 2.5 is halfway from row 2 to row 3."""

    def on_grid(self, columns: Ints, order: Ints | None = None) -> Floats:
        """These columns at the grid's points. ``order`` first deals the measured values out to other times."""
        values = self.values[:, columns] if order is None else self.values[np.ix_(order, columns)]
        before, after = np.floor(self.grid).astype(np.int64), np.ceil(self.grid).astype(np.int64)
        series: Floats = values[before] + (self.grid - before)[:, None] * (values[after] - values[before])
        return series


@dataclass(frozen=True, eq=False)
class Assay:
    """Methylation or miRNA values of cases and controls, and the genes on which each probe or miRNA bears."""

    cohort: Cohort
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
class Omics:
    """True if any table is there. Only the assays hold labels, so the others are the same in every fold."""

    methylation: Assay | None = None
    mirna: Assay | None = None
    network: Network | None = None
    time_course: TimeCourse | None = None

    def __bool__(self) -> bool:
        return any((self.methylation, self.mirna, self.network, self.time_course))

    def without(self, patients: Set[str]) -> "Omics":
        """No sample of the patients with these keys."""
        methylation, mirna = (assay and assay.without(patients) for assay in (self.methylation, self.mirna))
        return replace(self, methylation=methylation, mirna=mirna)


@dataclass(frozen=True, eq=False)
class Study:
    """Cohorts, and the outcome to predict in them. Make one with ``read_study`` or ``make_study``."""

    cohorts: tuple[Cohort, ...]
    outcome: Outcome = field(default_factory=TwoClasses)
    notes: tuple[str, ...] = ()
    """What was decided about the input, or left out of it."""
    cautions: tuple[str, ...] = ()
    """What about the input could make the metrics mislead."""
    inputs: tuple[InputFile, ...] = ()
    settings: tuple[tuple[str, str | bool | None], ...] = ()
    """How the sample sheets were read."""
    omics: Omics = field(default_factory=Omics)
    """Methylation, miRNA, a network and a time course. False if there is none of them."""
    required: tuple[str, ...] = ()
    """Genes that every signature must have, sorted."""
    unlisted: int = 0
    """How many searchable genes the user's lists have left out."""
    scaling: str = COHORT
    """How its cohorts, and new samples, are brought into a model's units."""
    adjustment: Adjustment = field(default_factory=Adjustment)
    unlabelled: int = 0
    """How many samples were left out for lack of an outcome."""

    def __len__(self) -> int:
        return sum(map(len, self.cohorts))

    def __repr__(self) -> str:
        return f"Study({len(self.cohorts)} cohorts, {len(self)} samples, {self.outcome})"

    @property
    def case(self) -> tuple[str, ...]:
        return self.outcome.case

    @property
    def control(self) -> tuple[str, ...]:
        return self.outcome.control

    @property
    def on_controls(self) -> bool:
        return self.scaling == REFERENCE

    @property
    def samples(self) -> pd.DataFrame:
        """Every cohort's samples in turn, with a column ``cohort``."""
        return pd.concat([cohort.samples.assign(cohort=cohort.name) for cohort in self.cohorts], ignore_index=True)

    @property
    def y(self) -> Y:
        return np.concatenate([cohort.y for cohort in self.cohorts])

    @cached_property
    def design(self) -> Design:
        """Of a study whose outcomes are all known."""
        return self.outcome.design([cohort.y for cohort in self.cohorts])

    @property
    def cohort_numbers(self) -> Ints:
        """For each sample, its cohort's index in ``cohorts``."""
        return np.repeat(np.arange(len(self.cohorts)), [len(cohort) for cohort in self.cohorts])

    @property
    def genes(self) -> pd.Index:
        """The genes that every cohort has."""
        return reduce(lambda shared, cohort: shared.intersection(cohort.genes), self.cohorts, self.cohorts[0].genes)

    @property
    def majority_genes(self) -> pd.Index:
        """The genes that more than half of the cohorts have."""
        counts = Counter(gene for cohort in self.cohorts for gene in cohort.genes.tolist())
        genes: list[str] = sorted(gene for gene, count in counts.items() if 2 * count > len(self.cohorts))
        return pd.Index(genes, name="gene")

    @property
    def patient_keys(self) -> set[str]:
        return {patient_key(patient) for cohort in self.cohorts for patient in cohort.samples["patient"]}

    def by_cohort(self, rows: Bools) -> list[Bools]:
        """A mask over all samples, as one for each cohort."""
        return np.split(rows, np.cumsum([len(cohort) for cohort in self.cohorts])[:-1])

    def take(self, rows: Bools) -> "Study":
        """Only these samples, and omics tables without the patient of any other.

        A cohort that keeps all or none is not copied.
        """
        parts = zip(self.cohorts, self.by_cohort(rows), strict=True)
        omics = self.omics and self.omics.without(set(map(patient_key, self.samples["patient"][~rows])))
        return replace(self, cohorts=tuple(cohort.take(mask) for cohort, mask in parts if mask.any()), omics=omics)

    def count_patients(self) -> int:
        """In the outcome's smallest group, such as the smaller class."""
        counts = [[c.samples["patient"][rows].nunique() for rows in self.outcome.groups(c.y)] for c in self.cohorts]
        return int(np.sum(counts, axis=0).min()) if counts else 0

    def with_cohorts(self, cohorts: Iterable[Cohort]) -> "Study":
        return replace(self, cohorts=tuple(cohorts))

    def with_genes(self, genes: Sequence[str] | pd.Index) -> "Study":
        index = pd.Index(genes)
        return self.with_cohorts(cohort.with_genes(index) for cohort in self.cohorts)

    def with_shared_genes(self) -> "Study":
        shared = self.cohorts[0].genes
        for k, cohort in enumerate(self.cohorts):
            before, shared = shared, shared.intersection(cohort.genes)
            if shared.empty:
                others = self.cohorts[0].source if k == 1 else f"the {k} cohorts before it"
                raise InputError(
                    f"{cohort.source} has no shared genes with {others}: its ids look like "
                    f"{listing(cohort.genes[:3])}, and the others like {listing(before[:3])}. "
                    "Give every cohort the same kind of gene id."
                )
        return self.with_genes(shared)

    def with_warnings(
        self, notes: Iterable[str] = (), cautions: Iterable[str] = (), rank: Rank | None = None
    ) -> "Study":
        """``rank`` is for the cautions that have none."""
        cautions = ranked(rank, cautions) if rank else cautions
        return replace(self, notes=(*self.notes, *notes), cautions=(*self.cautions, *cautions))
