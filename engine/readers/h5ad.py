"""AnnData's files, read with h5py alone: ``X`` for the values, ``obs`` for the sheet and ``var`` for the ids."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import listing
from genesift.engine.readers.delimited import MAX_BYTES
from genesift.engine.readers.stored import (
    BLOCK_VALUES,
    MAX_IDS,
    NoTableError,
    Stored,
    as_frame,
    check_size,
    refusing_damage,
)
from genesift.engine.studies.sheets import as_text, own_sheet
from genesift.kernels.arrays import Floats


def read_h5ad(path: Path) -> Stored:
    import h5py

    if path.suffix.lower() == ".gz":
        raise InputError(f"{path} is gzipped, and h5ad has its own compression. Unpack it first.")
    with refusing_damage(path, "h5ad"), h5py.File(path, "r") as file:
        if "X" not in file:
            layers = listing(file.get("layers", ()))
            raise NoTableError(
                f"{path} holds no table X (its layers: {layers}). Put the values in X, and save it again."
            )
        stored, obs, var = file["X"], file["obs"], file["var"]
        if not isinstance(obs, h5py.Group):
            raise InputError(
                f"{path} was written by an anndata before 0.7. Open it with a later one and save it again."
            )
        dense = isinstance(stored, h5py.Dataset)
        shape = tuple(map(int, stored.shape if dense else stored.attrs["shape"]))
        check_size(path, *shape)
        samples, genes = (_column(frame, frame.attrs["_index"]) for frame in (obs, var))
        columns = {str(name): _column(obs, name) for name in obs.attrs["column-order"]}
        if shape != (len(samples), len(genes)):
            raise ValueError(f"X is {shape[0]:,} × {shape[1]:,}, but the ids are {len(samples):,} and {len(genes):,}")
        values = np.zeros(shape)
        if dense and values.size:
            stored.read_direct(values)
        elif not dense:
            by_rows = {"csr_matrix": values, "csc_matrix": values.T}[stored.attrs["encoding-type"]]
            _fill_sparse(by_rows, stored)
        return Stored("h5ad", as_frame(path, values, samples, genes), own_sheet(samples, columns))


def _column(frame: Any, name: str) -> list[str]:
    """A column is an array, a group of codes and categories, or a group of values and a mask of the missing ones."""
    stored = frame[name]
    if hasattr(stored, "shape"):
        # anndata 0.7 kept the categories elsewhere, behind a reference.
        categories = stored.attrs.get("categories")
        return as_text(_array(stored)) if categories is None else _decoded(stored, frame[categories])
    if "codes" in stored:
        return _decoded(stored["codes"], stored["categories"])
    cells, mask = as_text(_array(stored["values"])), _array(stored["mask"])
    return ["" if missing else cell for cell, missing in zip(cells, mask, strict=True)]


def _decoded(codes: Any, categories: Any) -> list[str]:
    names = _column(categories.parent, categories.name)
    return ["" if code < 0 else names[code] for code in _array(codes).tolist()]


def _array(stored: Any) -> "pd.Series[Any]":
    if stored.ndim != 1 or stored.size > MAX_IDS + 1 or stored.nbytes > MAX_BYTES:
        raise ValueError(f"{stored.name} is past the limit of {MAX_IDS:,} entries")
    return pd.Series((stored.asstr("utf-8") if stored.dtype.kind in "OS" else stored)[()])


def _fill_sparse(values: Floats, stored: Any) -> None:
    """Row k has the entries from ``indptr[k]`` to ``indptr[k + 1]``. Entries in one place add up, as in SciPy."""
    from scipy import sparse

    bounds, width = _array(stored["indptr"]).to_numpy(np.int64), values.shape[1]
    lengths = np.diff(bounds)
    if len(lengths) != len(values) or (lengths < 0).any() or (lengths > width).any():
        raise ValueError("the rows of its sparse X do not fit its shape")
    step = max(BLOCK_VALUES // max(width, 1), 1)
    for start in range(0, len(values), step):
        own = bounds[start : start + step + 1]
        entries, places = (stored[name][own[0] : own[-1]] for name in ("data", "indices"))
        block = sparse.csr_array((entries.astype(np.float64), places, own - own[0]), shape=(len(own) - 1, width))
        block.check_format(full_check=True)
        values[start : start + step] = block.toarray()
