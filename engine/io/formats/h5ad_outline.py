"""A script that prints all of an h5ad file but its values, as JSON.

On a damaged heap of strings the HDF5 library can loop for ever or crash, and Python cannot stop it. So the strings
are read in a process of their own, which imports nothing of genesift and starts at once.
"""

import faulthandler
import json
import sys
from typing import Any

import h5py

_PLUGINS = {307: "bzip2", 32001: "Blosc", 32004: "LZ4", 32015: "zstd", 32026: "Blosc2"}
"""By the numbers under which the HDF Group has registered them."""


def outline(file: Any, most: int) -> dict[str, Any]:
    """``most`` is the limit on a column's length."""
    if "X" not in file:
        return {"layers": list(file.get("layers", ()))}
    stored, obs, var = file["X"], file["obs"], file["var"]
    if not isinstance(obs, h5py.Group):
        return {"unsupported": "comes from an anndata before 0.7"}
    if plugins := _plugin_filters(file):
        return {"unsupported": f"is compressed with {', '.join(plugins)}, which needs the package hdf5plugin"}
    dense = isinstance(stored, h5py.Dataset)
    return {
        "encoding": "array" if dense else stored.attrs["encoding-type"],
        "shape": [int(size) for size in (stored.shape if dense else stored.attrs["shape"])],
        "samples": _column(obs[obs.attrs["_index"]], most),
        "genes": _column(var[var.attrs["_index"]], most),
        "columns": {str(name): _column(obs[name], most) for name in obs.attrs["column-order"]},
    }


def _plugin_filters(file: Any) -> list[str]:
    """The compressions in the file that the HDF5 library lacks."""
    codes: set[int] = set()

    def add_filters(_: str, stored: Any) -> None:
        if isinstance(stored, h5py.Dataset):
            layout = stored.id.get_create_plist()
            codes.update(layout.get_filter(k)[0] for k in range(layout.get_nfilters()))

    for name in ("X", "obs", "var"):
        add_filters(name, file[name])
        if isinstance(file[name], h5py.Group):
            file[name].visititems(add_filters)
    return sorted(_PLUGINS.get(code, f"filter {code}") for code in codes if not h5py.h5z.filter_avail(code))


def _column(stored: Any, most: int) -> list[str]:
    """A column is an array, a group of codes and categories, or a group of values and a mask of the missing ones."""
    if isinstance(stored, h5py.Dataset):
        # anndata 0.7 kept the categories elsewhere, behind a reference.
        if "categories" in stored.attrs:
            return _decoded(stored, stored.file[stored.attrs["categories"]], most)
        return ["" if cell != cell else str(cell).strip() for cell in _array(stored, most)]
    if "codes" in stored:
        return _decoded(stored["codes"], stored["categories"], most)
    cells, mask = _column(stored["values"], most), _array(stored["mask"], most)
    return ["" if missing else cell for cell, missing in zip(cells, mask, strict=True)]


def _decoded(codes: Any, categories: Any, most: int) -> list[str]:
    names = _column(categories, most)
    return ["" if code < 0 else names[code] for code in _array(codes, most)]


def _array(stored: Any, most: int) -> Any:
    if stored.ndim != 1 or stored.size > most or stored.nbytes > 256 * most:
        raise ValueError(f"a column exceeds the limit of {most:,} entries")
    return (stored.asstr("utf-8") if stored.dtype.kind in "OS" else stored)[()]


if __name__ == "__main__":
    faulthandler.dump_traceback_later(float(sys.argv[3]), exit=True)
    try:
        with h5py.File(sys.argv[1], "r") as opened:
            print(json.dumps(outline(opened, int(sys.argv[2]))))
    except Exception as error:
        print(json.dumps({"error": str(error)}))
