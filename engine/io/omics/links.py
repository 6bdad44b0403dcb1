"""Tables whose rows link two names: edge lists among a study's genes, and probes and miRNAs with their genes."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.study import Cohort, Network
from genesift.engine.errors import InputError
from genesift.engine.io.gene_ids.identity import count_genes, match_genes
from genesift.engine.names import column_key, folded, is_missing, listing, match_ids, unguarded
from genesift.kernels.arrays import Bools, Ints

SAMPLED_ROWS = 20_000
"""How many rows, evenly spread, show what a column without a known heading holds."""
_ALL = slice(None)
_Predicate = Callable[[list[str]], Bools]
"""Says which of some distinct cells are names of the wanted kind."""
END_HEADINGS = (
    *(
        (stem + first, stem + second)
        for stem in ("gene", "node", "symbol", "preferredname", "officialsymbolinteractor", "protein", "interactor")
        for first, second in ("ab", "12")
    ),
    ("sourcegenesymbol", "targetgenesymbol"),
    ("source", "target"),
    ("from", "to"),
)
TYPE_HEADINGS = ("type", "edgetype", "interactiontype", "interaction", "networkgroup", "experimentalsystemtype")
ALIAS_HEADINGS = (
    ("stringproteinid", "preferredname"),
    ("proteinexternalid", "preferredname"),
    ("preferredname", "name"),
)
"""The id and the name in STRING's protein.info (from version 11.5, and before) and GeneMANIA's identifier_mappings."""
MAX_UNHEADED_TYPES = 100
"""A column with more different cells than this holds types only if its heading says so."""
_HEADER_FIX = "Name the two gene columns gene_a and gene_b."
_ID_FIX = (
    "Use the same kind of gene id in both. With a bulk file of STRING or GeneMANIA, give its protein.info or "
    "identifier_mappings file as another --network."
)
_NAME = re.compile(
    r"(?:(?P<species>[a-z]{3,4})-)?(?P<kind>mir|let|lin)-?(?P<number>[a-z]*\d+[a-z]*)"
    r"(?:-(?P<locus>\d+))?(?:-?(?P<arm>[35]p|\*)(?:-\d)?)?"
)
PROBE_HEADINGS = ("probe", "probeid", "ilmnid", "cpg", "cpgid", "compositeelementref", "idref", "id", "name")
MIRNA_HEADINGS = ("mirna", "mirnaid", "mirnaname", "maturemirna", "maturemirnaid", "microrna", "mir")
GENE_HEADINGS = (
    *("gene", "genes", "genesymbol", "symbol", "genename", "genenames", "ucscrefgenename"),
    *("targetgene", "target", "targetsymbol", "geneid", "targetgene(entrezid)", "targetgene(entrezgeneid)"),
)
_BETWEEN_GENES = re.compile(r"\s*(?:[;,|]|///)\s*")
_Matcher = Callable[[Sequence[str], Sequence[str]], list[list[int]]]
"""For each of some cells, its indices among the known names."""


class Factor(NamedTuple):
    """A column as its distinct cells and each row's index among them, so that a name is handled once."""

    names: list[str]
    codes: Ints

    def where(self, test: Callable[[str], bool]) -> Bools:
        """The rows whose cell passes the test."""
        return np.array([test(name) for name in self.names], bool)[self.codes]


class LinkTable(NamedTuple):
    """A table as it was read."""

    name: str
    rows: pd.DataFrame
    """The headings are empty where the table has no known header."""
    source: str

    def column(self, k: int, rows: Bools | slice = _ALL) -> Factor:
        codes, distinct = pd.factorize(self.rows.iloc[:, k].iloc[rows], use_na_sentinel=False)
        merged, names = pd.factorize(np.array([_as_text(cell) for cell in distinct.tolist()], dtype=object))
        return Factor(names.tolist(), merged[codes])

    def sampled_columns(self) -> list[Factor]:
        rows = slice(None, None, max(1, len(self.rows) // SAMPLED_ROWS))
        return [self.column(k, rows) for k in range(self.rows.shape[1])]

    def columns_holding(
        self, is_known: _Predicate, headed: list[list[int]], count: int, fix: str, taken: int | None = None
    ) -> list[int]:
        """The ``count`` columns with the most names of a kind: one of the ``headed`` groups, or else any."""
        sample = self.sampled_columns()
        wanted = {k for group in headed for k in group} or set(range(len(sample))) - {taken}
        scores = {k: int(is_known(sample[k].names)[sample[k].codes].sum()) for k in sorted(wanted)}
        if headed:
            return max(headed, key=lambda group: sum(scores[k] for k in group))
        best = sorted(scores, key=lambda k: (-scores[k], not any(sample[k].names)))
        if len(best) < count or not any(sample[best[count - 1]].names):
            raise InputError(f"{self.source} needs two columns of names, and at least one row. {fix}")
        if len(best) > count and 2 * scores[best[count]] > scores[best[count - 1]]:
            numbers = ", ".join(str(k + 1) for k in sorted(best[: count + 1]))
            raise InputError(f"{self.source}: the columns {numbers} could each contain the names to be linked. {fix}")
        return sorted(best[:count])


def _as_text(cell: Any) -> str:
    """A DataFrame holds numeric ids as floats if one of them is missing."""
    if isinstance(cell, str):
        return unguarded(cell.strip())
    return "" if pd.isna(cell) else str(cell).removesuffix(".0")


def _find_heading(headings: Sequence[object] | pd.Index, keys: Collection[str]) -> int | None:
    """The column that has the first of these keys that any has."""
    found = [column_key(str(heading).lstrip("#")) for heading in headings]
    return next((found.index(key) for key in keys if key in found), None)


def no_match(source: str, kind: str, names: Sequence[str], other: str, known: Sequence[str], fix: str) -> InputError:
    theirs, ours = (listing([name for name in group if name][:3]) for group in (names, known))
    return InputError(
        f"{source}: none of its {kind} match those of {other}. Its ids look like {theirs}, "
        f"and the others like {ours}. {fix}"
    )


class _Edges(NamedTuple):
    first: Ints
    second: Ints
    types: Factor
    notes: list[str]


def is_edge_header(row: Sequence[str]) -> bool:
    return bool(_headed_pairs(row, END_HEADINGS + ALIAS_HEADINGS))


def make_network(tables: Sequence[LinkTable], genes: pd.Index) -> tuple[Network, list[str]]:
    """The network and notes on it. Self-loops, repeats and edges to genes that were not measured are dropped."""
    lists = sorted((table for table in tables if not _is_alias_table(table)), key=lambda table: table.source)
    if not lists:
        raise InputError(f"{tables[0].source} only maps ids to names. Give the edge list as another --network.")
    aliases = _aliases([table for table in tables if _is_alias_table(table)], list(genes))
    parts = [_edges(table, list(genes), aliases) for table in lists]

    spelt = sorted((name for part in parts for name in part.types.names), reverse=True)
    spellings = dict(sorted({folded(name): name for name in spelt}.items()))
    numbers, shape = {key: k for k, key in enumerate(spellings)}, (len(genes), len(genes), len(spellings))
    keys = []
    for first, second, types, _ in parts:
        kind = np.array([numbers[folded(name)] for name in types.names])[types.codes]
        keys.append(np.ravel_multi_index((np.minimum(first, second), np.maximum(first, second), kind), shape))
    ordered = np.sort(np.concatenate(keys))
    rows = np.unravel_index(ordered[np.diff(ordered, prepend=-1) > 0], shape)
    source = ", ".join(table.source for table in lists)
    network = Network(source, genes, tuple(spellings.values()), *map(np.ascontiguousarray, rows))
    return network, [note for part in parts for note in part.notes]


def _headed_pairs(headings: Sequence[str] | pd.Index, pairs: Sequence[tuple[str, str]]) -> list[list[int]]:
    found = [[_find_heading(headings, [key]) for key in pair] for pair in pairs]
    return [[first, second] for first, second in found if first is not None and second is not None]


def _is_alias_table(table: LinkTable) -> bool:
    headings = table.rows.columns
    return bool(_headed_pairs(headings, ALIAS_HEADINGS)) and not _headed_pairs(headings, END_HEADINGS)


def _aliases(tables: Sequence[LinkTable], genes: list[str]) -> dict[str, int]:
    """The gene for each id that stands for exactly one. GeneMANIA's synonyms are shared among genes, and not used."""
    pairs = set()
    for table in tables:
        column = _find_heading(table.rows.columns, ["source"])
        rows = slice(None) if column is None else table.column(column).where(lambda name: folded(name) != "synonym")
        ids, names = (table.column(k, rows) for k in _headed_pairs(table.rows.columns, ALIAS_HEADINGS)[0])
        indices = match_genes(names.names, genes)[names.codes]
        pairs |= {(ids.names[k], gene) for k, gene in zip(ids.codes[indices >= 0], indices[indices >= 0], strict=True)}
    links = pd.DataFrame(list(pairs), columns=["id", "gene"]).drop_duplicates("id", keep=False)
    return dict(zip(links["id"], links["gene"], strict=True))


def _edges(table: LinkTable, genes: list[str], aliases: dict[str, int]) -> _Edges:
    def indices_of(names: list[str]) -> Ints:
        direct = match_genes(names, genes)
        return np.where(direct >= 0, direct, np.array([aliases.get(name, -1) for name in names], np.int64))

    if table.rows.empty:
        raise InputError(f"{table.source} holds no edges. Give it a row for each pair of interacting genes.")
    headed = _headed_pairs(table.rows.columns, END_HEADINGS)
    ends = table.columns_holding(lambda names: indices_of(names) >= 0, headed, 2, _HEADER_FIX)
    columns = [table.column(k) for k in ends]
    names = pd.Index(sorted({name for column in columns for name in column.names}), dtype=object)
    indices = indices_of(list(names))
    if (indices < 0).all():
        raise no_match(table.source, "genes", list(names), "the expression data", genes, _ID_FIX)
    first, second = (indices[names.get_indexer(pd.Index(column.names))][column.codes] for column in columns)
    rows = (first >= 0) & (second >= 0) & (first != second)
    if not rows.any():
        raise InputError(
            f"{table.source}: none of its edges joins two different genes of the expression data. {_ID_FIX}"
        )
    unmatched = [name for name in names[indices < 0] if name]
    total = len(unmatched) + (indices >= 0).sum()
    note = f"{len(unmatched):,} of its {total:,} genes match nothing in the expression data: {listing(unmatched, 3)}."
    return _Edges(first[rows], second[rows], _types(table, ends, rows), [f"{table.name}: {note}"] * bool(unmatched))


def _types(table: LinkTable, ends: list[int], rows: Bools) -> Factor:
    """The types of these rows. An edge without one takes the table's name."""
    column = _find_heading(table.rows.columns, TYPE_HEADINGS)
    if column is None:
        words = [k for k, cells in enumerate(table.sampled_columns()) if k not in ends and _is_text(cells)]
        column = words[0] if len(words) == 1 else None
    if column is None:
        return Factor([table.name], np.zeros(rows.sum(), np.int64))
    types = table.column(column, rows)
    return types._replace(names=[table.name if is_missing(name) else name for name in types.names])


def _is_text(column: Factor) -> bool:
    """Weights are numbers, but for a heading that was not recognised and so stands among them."""
    numbers = pd.to_numeric(pd.Series(column.names, dtype=object).str.replace(",", "."), errors="coerce").notna()
    words = ~numbers.to_numpy() & ~np.array([is_missing(name) for name in column.names])
    most = words[column.codes].sum() > numbers.to_numpy()[column.codes].sum()
    return bool(most) and len(column.names) <= MAX_UNHEADED_TYPES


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


def _parse_mirna(name: str) -> Mirna:
    """R and some arrays write the hyphens as dots or underscores. A name of another form stays whole."""
    parts = _NAME.fullmatch(re.sub(r"[._]", "-", folded(name)))
    if parts is None:
        return Mirna(folded(name))
    return Mirna(f"{parts['kind']}-{parts['number']}", *(parts[key] or "" for key in Mirna._fields[1:]))


def match_mirnas(wanted: Sequence[str], measured: Sequence[str]) -> list[list[int]]:
    """For each wanted name, the indices of all the measured miRNAs that it could be."""
    by_stem: dict[str, list[tuple[int, Mirna]]] = defaultdict(list)
    for k, mirna in enumerate(map(_parse_mirna, measured)):
        by_stem[mirna.stem].append((k, mirna))
    return [[k for k, other in by_stem[mirna.stem] if mirna.could_be(other)] for mirna in map(_parse_mirna, wanted)]


class _LinkColumn(NamedTuple):
    """One of the two columns of a table of links."""

    kind: str
    headings: Sequence[str]
    known: list[str]
    owner: str
    match: _Matcher


def is_link_header(headings: Sequence[str], row: Sequence[str]) -> bool:
    """Whether the row has one of these headings, and one for genes."""
    return _find_heading(row, headings) is not None and _find_heading(row, GENE_HEADINGS) is not None


def probe_links(table: LinkTable | None, cohort: Cohort, genes: pd.Index) -> pd.DataFrame:
    """Without a probe map, the methylation table's rows must be genes."""
    probes = list(cohort.genes)
    if table is None:
        if not count_genes(probes, list(genes)):
            raise InputError(
                f"{cohort.source}: its rows ({listing(probes[:3])}) are not genes of the expression data, and there "
                "is no probe map. Give one with --probe-map, or put a probe_to_gene.csv in the folder."
            )
        table = LinkTable(cohort.name, pd.DataFrame({"probe": probes, "gene": probes}), cohort.source)
    end = _LinkColumn("probes", PROBE_HEADINGS, probes, cohort.source, _match_probes)
    links = _link(table, end, genes)
    return links.assign(regulator=links["feature"])


def target_links(table: LinkTable, cohort: Cohort, genes: pd.Index) -> pd.DataFrame:
    """Rows that any column marks as non-functional are left out."""
    mirnas = list(cohort.genes)
    end = _LinkColumn("miRNAs", MIRNA_HEADINGS, mirnas, cohort.source, match_mirnas)
    marked = np.zeros(len(table.rows), bool)
    for k in range(table.rows.shape[1]):
        marked |= table.column(k).where(lambda name: column_key(name).startswith("nonfunctional"))
    links = _link(table._replace(rows=table.rows[~marked]), end, genes)
    products = pd.factorize(pd.Index([_parse_mirna(name).product for name in mirnas]))[0]
    return links.assign(regulator=products[links["feature"]])


def _match_probes(cells: Sequence[str], probes: Sequence[str]) -> list[list[int]]:
    return [[k] if k >= 0 else [] for k in match_ids(cells, probes).tolist()]


def _match_cells(cells: Sequence[str], genes: Sequence[str]) -> list[list[int]]:
    """A cell may list several genes, unless the study has a gene of its whole name."""
    whole = set(genes)
    parts = [[cell] if cell in whole else _BETWEEN_GENES.split(cell) for cell in cells]
    names = sorted({name for group in parts for name in group})
    indices = dict(zip(names, match_genes(names, genes).tolist(), strict=True))
    return [[indices[name] for name in group if indices[name] >= 0] for group in parts]


def _link(table: LinkTable, features: _LinkColumn, genes: pd.Index) -> pd.DataFrame:
    """A row for each ``feature`` and each ``gene`` that the table gives it."""
    if table.rows.empty:
        raise InputError(f"{table.source} holds no rows that link {features.kind} to genes. Add some, or leave it out.")
    targets = _LinkColumn("genes", GENE_HEADINGS, list(genes), "the expression data", _match_cells)
    fix = f"Name the columns {features.headings[0]} and gene."
    first = _column(table, features, fix, None)
    ends = ((first, features), (_column(table, targets, fix, first), targets))
    feature, gene = (_matched_indices(table, column, end) for column, end in ends)
    links = pd.merge(feature.rename("feature"), gene.rename("gene"), left_index=True, right_index=True)
    if links.empty:
        raise InputError(
            f"{table.source}: no row links one of the {features.kind} of {features.owner} to a gene of the expression "
            "data. Give the table that belongs to this platform and species."
        )
    links = links.drop_duplicates().sort_values(["feature", "gene"], ignore_index=True)
    return links.assign(gene=genes[links["gene"].to_numpy()])


def _column(table: LinkTable, end: _LinkColumn, fix: str, taken: int | None) -> int:
    """Of the columns with a known heading, or else of all, the one that holds the most known names."""

    def is_known(names: list[str]) -> Bools:
        return np.array([bool(indices) for indices in end.match(names, end.known)], bool)

    named = [[k] for key in end.headings if (k := _find_heading(table.rows.columns, [key])) is not None and k != taken]
    return table.columns_holding(is_known, named, 1, fix, taken)[0]


def _matched_indices(table: LinkTable, k: int, end: _LinkColumn) -> "pd.Series[int]":
    """Every index among the known names that a row gives, indexed by the row."""
    column = table.column(k)
    indices = end.match(column.names, end.known)
    if not any(indices):
        raise no_match(table.source, end.kind, column.names, end.owner, end.known, "Use the same kind of id in both.")
    return pd.Series(indices).take(column.codes).reset_index(drop=True).explode().dropna().astype(np.int64)
