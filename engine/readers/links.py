"""Tables of linked names: edge lists, probe maps and miRNA targets. Their header is optional."""

import io
import sys
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import quoted
from genesift.engine.readers.delimited import open_delimited, read_bytes
from genesift.engine.studies.file_names import unpacked
from genesift.engine.studies.links import Links
from genesift.engine.studies.network import is_edge_header


def read_links(path: Path, is_header: Callable[[list[str]], bool]) -> Links:
    """Every cell as text, left in Arrow's memory: a bulk file has tens of millions of them."""
    table = open_delimited(path, is_header, header_optional=True)
    rows = table.parse({}, []).to_pandas(types_mapper=pd.ArrowDtype).set_axis(table.header, axis=1)
    return Links(unpacked(path).stem, rows, str(path))


def read_edges(path: Path) -> Links:
    return _read_sif(path) if unpacked(path).suffix.lower() == ".sif" else read_links(path, is_edge_header)


def _read_sif(path: Path) -> Links:
    """A line is a gene, a type and one or more other genes, or a lone gene. With no tab in the file, spaces divide."""
    content = read_bytes(path)
    separator = "\t" if b"\t" in content else None
    columns: dict[str, list[str]] = {"gene_a": [], "gene_b": [], "type": []}
    try:
        for line in io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig"):
            # Interned, a name takes memory once and not for each of its edges.
            fields = [sys.intern(name) for field in line.split(separator) if (name := field.strip())]
            if len(fields) < 2 or line.startswith("#"):
                continue
            if len(fields) == 2:
                raise InputError(
                    f"{path}: the line {quoted(line.strip())} has 2 fields, but a SIF edge is a gene, a type and "
                    "another gene. Mend that line, or end the name of a plain list of pairs in .txt."
                )
            columns["gene_a"] += fields[:1] * (len(fields) - 2)
            columns["type"] += fields[1:2] * (len(fields) - 2)
            columns["gene_b"] += fields[2:]
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as SIF in UTF-8.") from None
    return Links(unpacked(path).stem, pd.DataFrame(columns, dtype=object), str(path))
