"""Stores what R's affy makes of the Test3 arrays and of simulated ones: ``python -m tests.reference.affy``.

Needs GENESIFT_DATA, and Debian's r-bioc-affy, r-bioc-makecdfenv and r-bioc-preprocesscore.
"""

import io
import json
import os
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from tests import raw_arrays

STORED = Path(__file__).parent.parent / "engine" / "stored" / "affy.json"
TABLE_PROBES, TABLE_ARRAYS, TABLE_STEP = 1_500, 3, 15
"""Every fifteenth probe of the table is stored."""


def formats_folder():
    """The public sample files, or None."""
    root = os.environ.get("GENESIFT_DATA")
    folders = (Path(root, "formats"), Path(root).parent / "formats") if root else ()
    return next((folder for folder in folders if (folder / "cel").is_dir()), None)


def in_r(*arguments):
    command = ["Rscript", Path(__file__).with_suffix(".R"), *arguments]
    return pd.read_csv(io.BytesIO(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout), index_col=0)


def results(folder):
    """Features × arrays, with probe sets in the order of their names."""
    cel = formats_folder() / "cel"
    for kind, cdf in (("text", "text"), ("calvin", "xda")):
        yield f"test3_{kind}", in_r("rma", cel / f"Test3.{cdf}.CDF", *sorted(cel.glob(f"Test3-?.{kind}.CEL")))
    chip = raw_arrays.chip()
    # Binary, since makecdfenv loses cells of a text CDF when the chip is not square.
    cdf = raw_arrays.write(folder / "Sim-1.CDF", raw_arrays.binary_cdf(chip))
    for arrays in (5, 6):
        yield f"simulated_{arrays}", in_r("rma", cdf, *raw_arrays.write_cels(folder, chip, arrays, raw_arrays.text_cel))
    pd.DataFrame(raw_arrays.intensities(TABLE_PROBES, TABLE_ARRAYS).T).to_csv(folder / "table.csv", index=False)
    yield "table", in_r("table", folder / "table.csv")[::TABLE_STEP]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record = {name: table.sort_index().round(8).to_numpy().T.tolist() for name, table in results(Path(scratch))}
    record = {"versions": in_r("versions")["version"].rename({"base": "R"}).to_dict(), **record}
    lines = [f"{json.dumps(name)}:{json.dumps(value, separators=(',', ':'))}" for name, value in record.items()]
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
