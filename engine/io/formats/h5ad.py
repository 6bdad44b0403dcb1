"""AnnData's files, read with h5py alone: ``X`` for the values, ``obs`` for the sheet and ``var`` for the ids."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from genesift.engine.data.sheets import own_sheet
from genesift.engine.errors import InputError
from genesift.engine.io.files import is_packed
from genesift.engine.io.formats.expression_table import (
    BLOCK_VALUES,
    MAX_IDS,
    ExpressionTable,
    NoTableError,
    as_frame,
    check_size,
    with_read_errors,
)
from genesift.engine.names import listing
from genesift.kernels.arrays import Floats

OUTLINE_SECONDS, SLOWEST_BYTES_PER_SECOND = 10.0, 10e6
"""The time allowed for a file's ids and sheet, and what its size adds to that."""


def read_h5ad(path: Path) -> ExpressionTable:
    import h5py

    if is_packed(path):
        raise InputError(f"{path} is compressed, but h5ad has its own compression. Decompress it first.")
    with with_read_errors(path, "h5ad"):
        outline = _outline(path)
        samples, genes = outline["samples"], outline["genes"]
        check_size(path, *outline["shape"])
        if outline["shape"] != [len(samples), len(genes)]:
            raise ValueError("the shape of X does not fit its ids")
        values = np.zeros(outline["shape"])
        with h5py.File(path, "r") as file:
            if outline["encoding"] != "array":
                _fill_sparse({"csr_matrix": values, "csc_matrix": values.T}[outline["encoding"]], file["X"])
            elif values.size:
                _numeric(file["X"]).read_direct(values)
        return ExpressionTable("h5ad", as_frame(path, values, samples, genes), own_sheet(samples, outline["columns"]))


def _outline(path: Path) -> Any:
    seconds = OUTLINE_SECONDS + path.stat().st_size / SLOWEST_BYTES_PER_SECOND
    script = Path(__file__).with_name("h5ad_outline.py")
    done = subprocess.run(
        [sys.executable, "-P", script, path, str(MAX_IDS), str(seconds)], capture_output=True, check=False
    )
    outline = {"error": "the HDF5 library crashed or stalled on it"} if done.returncode else json.loads(done.stdout)
    if "error" in outline:
        raise ValueError(outline["error"])
    if "unsupported" in outline:
        raise InputError(
            f"{path} {outline['unsupported']}. Open it with anndata.read_h5ad, and save it again with "
            "write_h5ad(path, compression='gzip')."
        )
    if "layers" in outline:
        layers = listing(outline["layers"])
        raise NoTableError(f"{path} holds no table X (its layers: {layers}). Put the values in X, and save it again.")
    return outline


def _numeric(dataset: Any) -> Any:
    if dataset.dtype.kind not in "biuf":
        raise ValueError("X does not hold numbers")
    return dataset


def _fill_sparse(values: Floats, dataset: Any) -> None:
    """Row k has the entries from ``indptr[k]`` to ``indptr[k + 1]``. Entries in one place add up, as in SciPy."""
    from scipy import sparse

    bounds, width = _numeric(dataset["indptr"])[: len(values) + 2].astype(np.int64), values.shape[1]
    lengths = np.diff(bounds)
    if len(lengths) != len(values) or (lengths < 0).any() or (lengths > width).any():
        raise ValueError("the rows of its sparse X do not fit its shape")
    step = max(BLOCK_VALUES // max(width, 1), 1)
    for start in range(0, len(values), step):
        own = bounds[start : start + step + 1]
        entries, indices = (_numeric(dataset[name])[own[0] : own[-1]] for name in ("data", "indices"))
        block = sparse.csr_array((entries.astype(np.float64), indices, own - own[0]), shape=(len(own) - 1, width))
        block.check_format(full_check=True)
        values[start : start + step] = block.toarray()
