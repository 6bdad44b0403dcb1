"""Panels as papers give them: genes with signs or weights, and the sets of a GMT file."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.io.files import as_setting, as_utf8, extension, input_file, read_within
from genesift.engine.io.formats.delimited import clean
from genesift.engine.io.gene_ids.identity import match_genes
from genesift.engine.io.gene_lists import (
    MAX_BYTES,
    GeneList,
    Genes,
    file_rows,
    headed_columns,
    names_a_file,
    read_gene_list,
)
from genesift.engine.names import column_key, folded, listing, quoted
from genesift.kernels.arrays import Floats

_WEIGHT_HEADINGS = {"weight", "weights", "coefficient", "coefficients", "coef", "coeff", "beta"}
_DIRECTION_HEADINGS = {"direction", "sign", "regulation", "updown", "up/down"}
_OWN_HEADINGS = ["gene", "direction", "log2_fold_change"]
"""How a genes.csv of ours starts. Its coefficients are for scaled values, and its directions are learnt."""
_DIRECTIONS = {
    **dict.fromkeys(("+", "up", "upregulated", "pos", "positive", "high", "higher", "increased", "↑"), 1.0),
    **dict.fromkeys(("-", "down", "dn", "downregulated", "neg", "negative", "low", "lower", "decreased", "↓"), -1.0),
}
_MINUSES = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")
_TERM = re.compile(r"([+-]?)\s*(?:(\d*\.?\d+(?:[eE][+-]?\d+)?)\s*\*\s*)?(\w.*)")
_SET = re.compile(r"(.+\.gmt(?:\.\w+)?)#(.+)", re.IGNORECASE)
_HALF = re.compile(r"(.+)[_. -](UP|DN|DOWN)", re.IGNORECASE)
_INTERCEPTS = {"intercept", "(intercept)", "constant"}
_Terms = list[tuple[str, float]]


@dataclass(frozen=True)
class SignedList(GeneList):
    weights: tuple[tuple[float, ...], ...] = field(kw_only=True)
    """For each reading, name for name."""
    signs_only: bool = field(kw_only=True)

    def weights_of(self, genes: Sequence[str]) -> Floats:
        """0 for a gene that is not listed. Signs give the mean of the genes that rise less that of those that fall."""
        matched = [match_genes(names, genes, listed=True) for names in self.readings]
        best = int(np.argmax([(columns >= 0).sum() for columns in matched]))
        columns, own = matched[best], np.array(self.weights[best])
        weights = np.zeros(len(genes))
        weights[columns[columns >= 0]] = own[columns >= 0]
        for half in (weights > 0, weights < 0) if self.signs_only else ():
            weights[half] /= half.sum()
        return weights


class _Set(NamedTuple):
    name: str
    sign: float | None
    genes: list[str]


def each_panel(given: Genes | Iterable[Genes]) -> list[GeneList]:
    """A list is one panel if it holds names of genes, and several if it holds files, or lists of names."""
    several = isinstance(given, list | tuple) and not all(
        isinstance(one, int) or (isinstance(one, str) and "," not in one and not names_a_panel_file(one))
        for one in given
    )
    parts: Iterable[Any] = given if several else [given]  # type: ignore[assignment]
    return [panel for part in parts for panel in _read(part)]


def one_panel(given: Genes) -> GeneList:
    first, *others = panels = _read(given)
    if others:
        raise InputError(
            f"{first.inputs[0].path} holds the gene sets {listing(panel.source.split('#')[-1] for panel in panels)}, "
            f"and a signature takes one. Name it, as in --panel {first.source}, or give the file to compare."
        )
    return first


def names_a_panel_file(text: str) -> bool:
    return names_a_file(text) or bool(_SET.fullmatch(text))


def is_gene_set(panel: GeneList) -> bool:
    """Whether it is one of several sets in a file."""
    return bool(panel.inputs and _SET.fullmatch(panel.source))


def with_learnt_directions(panel: GeneList) -> GeneList:
    """A genes.csv of ours with its signs, for where nothing is trained. Any other panel is returned as it is."""
    if isinstance(panel, SignedList) or not panel.inputs or extension(path := panel.inputs[0].path) == ".gmt":
        return panel
    if extension(path) == ".json":
        raise InputError(
            f"--panel: {path} has no gene directions. Give its genes.csv, or run predict with that signature."
        )
    return _from_table(panel, file_rows(path, "panel"), set()) or panel


def _read(given: Genes) -> list[GeneList]:
    if isinstance(given, GeneList):
        return [given]
    if isinstance(given, list | tuple) and len(given) == 1 and _SET.fullmatch(str(given[0])):
        given = str(given[0])
    if isinstance(given, str | PathLike):
        chosen = _SET.fullmatch(fspath(given))
        if extension(path := Path(chosen[1] if chosen else given)) == ".gmt":
            return _read_gmt(path, chosen and chosen[2])
    elif _holds_weights(given):
        given = [f"{float(weight)!r}*{gene}" for gene, weight in given.items()]  # type: ignore[attr-defined]
    panel = read_gene_list(given, "panel")
    if panel.inputs:
        rows = file_rows(panel.inputs[0].path, "panel")
        if rows[0][:3] != _OWN_HEADINGS and (signed := _from_table(panel, rows, _WEIGHT_HEADINGS)):
            return [signed]
    return [_from_terms(panel)]


def _holds_weights(given: object) -> bool:
    """A Series of Entrez ids holds numbers too, but its index holds no names."""
    if isinstance(given, pd.Series):
        return given.index.inferred_type == "string" and pd.api.types.is_numeric_dtype(given)
    if not isinstance(given, Mapping) or not all(isinstance(value, Real) for value in given.values()):
        return False
    if not all(map(math.isfinite, given.values())):
        raise InputError("--panel has a weight that is not a finite number. Leave that gene out.")
    return True


def _from_terms(panel: GeneList) -> GeneList:
    """Names such as ``-KLF2`` and ``0.4*GBP5``. In a list that has any, a bare name has a plus."""
    if panel.headless_table:
        return panel
    matches = [[(name, _TERM.fullmatch(name.translate(_MINUSES))) for name in names] for names in panel.readings]
    found = [term for reading in matches for _, term in reading if term]
    if not any(term[1] or term[2] for term in found):
        return panel
    readings = [
        [(term[3], float(term[1] + (term[2] or "1"))) if term else (name, 1.0) for name, term in reading]
        for reading in matches
    ]
    return _signed(panel, readings, signs_only=not any(term[2] for term in found))


def _from_table(panel: GeneList, rows: list[list[str]], weight_headings: set[str]) -> SignedList | None:
    names, weights = headed_columns(rows), headed_columns(rows, weight_headings)
    directions = headed_columns(rows, _DIRECTION_HEADINGS)
    if not names and len(rows[0]) == 2 and all(len(row) == 2 for row in rows):
        first, second = map(list, zip(*rows, strict=True))
        if column_key(second[0]) in weight_headings:
            names, weights = [first[1:]], [second[1:]]
        elif column_key(second[0]) in _DIRECTION_HEADINGS:
            names, directions = [first[1:]], [second[1:]]
        elif set(map(_direction, second)) == {1, -1} and not any(map(_is_other_number, second)):
            names, directions = [first], [second]
    if not names or not (weights or directions):
        return None
    readings = []
    for column in names:
        if any(len(other) != len(column) for other in (*weights[:1], *directions[:1])):
            raise InputError(f"{panel.source}: give each gene a row of its own, with its weight or direction.")
        listed = [k for k, name in enumerate(column) if name and folded(name) not in _INTERCEPTS]
        values = [_weight(panel, column[k], weights[0][k]) if weights else 1.0 for k in listed]
        # Beside a column of directions, weights that are all positive are sizes.
        if directions and min(values, default=0) >= 0:
            values = [size * _sign(panel, column[k], directions[0][k]) for k, size in zip(listed, values, strict=True)]
        readings.append([(column[k], value) for k, value in zip(listed, values, strict=True)])
    return _signed(panel, readings, signs_only=not weights)


def _number(cell: str) -> float:
    try:
        return float(cell.translate(_MINUSES).replace(",", "."))
    except ValueError:
        return math.nan


def _is_other_number(cell: str) -> bool:
    return not math.isnan(value := _number(cell)) and abs(value) != 1


def _direction(cell: str) -> float | None:
    if math.isfinite(value := _number(cell)):
        return float(np.sign(value))
    return _DIRECTIONS.get(cell.translate(_MINUSES)) or _DIRECTIONS.get(column_key(cell))


def _sign(panel: GeneList, gene: str, cell: str) -> float:
    if (sign := _direction(cell)) is None:
        raise InputError(f"{panel.source}: the direction of {quoted(gene)} is {quoted(cell)}. Write up or down.")
    return sign


def _weight(panel: GeneList, gene: str, cell: str) -> float:
    # glmnet prints a dot for a coefficient of 0.
    if not math.isfinite(weight := 0.0 if cell == "." else _number(cell)):
        raise InputError(f"{panel.source}: the weight of {quoted(gene)} is {quoted(cell)}. Write a number.")
    return weight


def _signed(panel: GeneList, readings: list[_Terms], *, signs_only: bool) -> SignedList:
    """A gene with a weight of 0 is no part of the panel. Weights of one gene, as of its probes, add up."""
    totals = []
    for terms in readings:
        total, spelt = defaultdict[str, float](float), {folded(name): name for name, _ in terms}
        for name, weight in dict.fromkeys(terms) if signs_only else terms:
            total[spelt[folded(name)]] += weight
        if signs_only and not panel.inputs and (both := [name for name, weight in total.items() if not weight]):
            raise InputError(f"--panel gives {listing(both)} both directions, up and down. Keep one.")
        totals.append({name: float(np.sign(sum_) if signs_only else sum_) for name, sum_ in total.items() if sum_})
    if not (totals := [total for total in totals if total]):
        raise InputError(
            f"--panel: no gene of {panel.source} has a weight other than 0. Give at least one non-zero weight."
        )
    names, weights = tuple(map(tuple, totals)), tuple(tuple(total.values()) for total in totals)
    return SignedList(names, panel.source, panel.inputs, weights=weights, signs_only=signs_only)


def _read_gmt(path: Path, chosen: str | None) -> list[GeneList]:
    """``NAME_UP`` and ``NAME_DN`` are the two halves of the panel ``NAME``."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give --panel a file of genes, or names with commas between them.")
    content = read_within(path, MAX_BYTES, f"is over {MAX_BYTES >> 20} MiB. Keep the gene sets that you need.")
    rows = [list(map(clean, line.split("\t"))) for line in as_utf8(content).decode().splitlines()]
    sets: dict[str, list[_Set]] = {}
    for name, _, *genes in (row for row in rows if any(row[2:]) and not row[0].startswith("#")):
        half = _HALF.fullmatch(name)
        sign = None if half is None else 1.0 if half[2].upper() == "UP" else -1.0
        sets.setdefault(half[1] if half else name, []).append(_Set(name, sign, list(filter(None, genes))))
    if not sets:
        return [read_gene_list(path, "panel")]
    named: dict[str, list[_Set]] = {}
    for stem, own in sets.items():
        is_pair = len(own) == 2 and {one.sign for one in own} == {1, -1}
        for name, parts in [(stem, own)] if is_pair else [(one.name, [one]) for one in own]:
            if named.setdefault(name, parts) is not parts:
                raise InputError(f"{path} has two gene sets named {quoted(name)}. Rename one.")
    if chosen and chosen not in named:
        raise InputError(f"{path} has no gene set {quoted(chosen)}. It has {listing(named)}.")
    (source,), inputs = as_setting(path), (input_file(path),)
    return [
        _from_sets(parts, GeneList((), f"{source}#{name}" if len(named) > 1 else source, inputs))
        for name, parts in named.items()
        if chosen in (None, name)
    ]


def _from_sets(parts: list[_Set], file: GeneList) -> GeneList:
    if parts[0].sign is None:
        return _from_terms(GeneList((tuple(dict.fromkeys(parts[0].genes)),), file.source, file.inputs))
    return _signed(file, [[(gene, part.sign or 0) for part in parts for gene in part.genes]], signs_only=True)
