"""A cohort from a file for each sample, as read counters, quantifiers and NanoString's scanner write them."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from genesift.engine.errors import InputError
from genesift.engine.io.files import extension, is_tool_name, read_start, sample_of_file
from genesift.engine.io.formats.counts import counter_layout, read_counts
from genesift.engine.io.formats.delimited import read_bytes
from genesift.engine.io.formats.expression_table import ExpressionTable, as_frame, check_size
from genesift.engine.io.formats.nanostring import RCC_START, read_rcc
from genesift.engine.io.formats.quantifiers import QUANTIFIERS, quantifier_of, read_quantifier, read_quantities
from genesift.engine.names import duplicates, listing
from genesift.kernels.arrays import Floats, Ints

_EXTENSIONS = (
    *(".txt", ".tsv", ".tab", ".out", ".count", ".counts", ".htseq"),
    *(".sf", ".results", ".ctab", ".abund", ".abundance", ".gct", ".rcc"),
)
_HEAD_BYTES = 1 << 16
_RCC, _COUNTER = "NanoString RCC", "read counts"
_TOOLS = {tool.format: tool for tool in QUANTIFIERS}
_KINDS = (*_TOOLS, _RCC, _COUNTER)
"""In order of preference."""


def sample_file_kind(path: Path) -> str | None:
    """None unless the file holds one sample, as a tool wrote it."""
    if extension(path) not in _EXTENSIONS:
        return None
    head = read_start(path, _HEAD_BYTES)
    if tool := quantifier_of(path, head):
        return tool.format
    if RCC_START.match(head):
        return _RCC
    layout = counter_layout(head)
    return _COUNTER if layout and len(layout.columns) == 1 else None


def sample_files(folder: Path) -> list[Path]:
    """In the folder or one level down, or in a subfolder there that is named for the tool, such as ``S1/salmon``."""
    nested = (path for inner in folder.glob("*/*") if is_tool_name(inner.name) for path in inner.glob("*"))
    kinds: dict[str, list[Path]] = {}
    for path in sorted(chain(folder.glob("*"), folder.glob("*/*"), nested)):
        hidden = path.name.lower().startswith((".", "samples."))
        if path.is_file() and not hidden and (kind := sample_file_kind(path)):
            kinds.setdefault(kind, []).append(path)
    if not kinds:
        return []
    chosen = max(kinds, key=lambda kind: (len(kinds[kind]), -_KINDS.index(kind)))
    # A tool may write several kinds of file for a sample, but no sample may have only a kind that is not read.
    samples, own_folders = set(map(_sample, kinds[chosen])), {path.parent for path in kinds[chosen]} - {folder}
    for kind, paths in kinds.items():
        unexpected = [path for path in paths if _sample(path) not in samples and path.parent not in own_folders]
        if unexpected and kind != _COUNTER:
            raise _mixed(unexpected[0], kind, kinds[chosen][0], chosen)
    return kinds[chosen]


def read_sample_files(folder: Path, paths: Sequence[Path], tpm: bool = False) -> ExpressionTable:
    """Each sample is named after its file. With ``tpm``, a quantifier's TPM is read and not its counts."""
    samples = list(map(_sample, paths))
    if repeated := duplicates(samples):
        samples = [_sample(path.absolute().parent) for path in paths]
        if len(set(samples)) < len(samples):
            raise InputError(f"{folder} has several count files for {listing(repeated)}. Keep one for each sample.")
    kind, *kinds = map(sample_file_kind, paths)
    for path, other in zip(paths[1:], kinds, strict=True):
        if other != kind:
            raise _mixed(path, other, paths[0], kind)
    tool = _TOOLS.get(str(kind))
    first = read_quantifier(paths[0], tool, tpm) if tool else _read_whole(paths[0], kind, annotated=True)
    genes = first.values.columns
    check_size(folder, len(genes), len(paths))
    values, listed = np.empty((len(paths), len(genes))), pa.chunked_array([genes.tolist()], pa.string())
    values[0] = first.values.iloc[0]
    for k, path in enumerate(paths[1:], 1):
        ids, own = read_quantities(path, tool, tpm) if tool else _quantities(_read_whole(path, kind))
        values[k] = own if ids.equals(listed) else own[_places(pd.Index(ids.to_pylist()), genes, path, paths[0])]
    return first._replace(values=as_frame(folder, values, samples, genes.tolist()))


def _sample(path: Path) -> str:
    return sample_of_file(str(path.absolute()))


def _read_whole(path: Path, kind: str | None, annotated: bool = False) -> ExpressionTable:
    content = read_bytes(path)
    return read_rcc(path, content) if kind == _RCC else read_counts(path, content, annotated)


def _quantities(table: ExpressionTable) -> tuple[Any, Floats]:
    return pa.chunked_array([table.values.columns.tolist()], pa.string()), table.values.to_numpy()[0]


def _places(ids: pd.Index, genes: pd.Index, path: Path, first: Path) -> Ints:
    """Where a file has the genes of the first, which it lists in another order."""
    unmatched = ids.symmetric_difference(genes)
    if len(unmatched) or ids.has_duplicates or genes.has_duplicates:
        raise InputError(
            f"{path} and {first} do not list the same genes (only one has {listing(unmatched)}). One may be "
            "truncated, or counted against a different annotation. Count all samples of a cohort in the same way."
        )
    return np.asarray(ids.get_indexer(genes), np.int64)


def _mixed(path: Path, kind: str | None, first: Path, first_kind: str | None) -> InputError:
    return InputError(
        f"{path} ({kind}) and {first} ({first_kind}) are different kinds of file. Give one kind for all samples of a "
        "cohort, or put each kind in a cohort folder of its own."
    )
