"""Whether a CEL file and a CDF are of one chip. Many chips share a size, so their names must agree too."""

import re
from pathlib import Path

from genesift.engine.arrays.cdf import Cdf
from genesift.engine.arrays.cel import Cel
from genesift.engine.errors import InputError
from genesift.engine.names import column_key, quoted

_ADDITIONS = re.compile(r"^GPL\d+_|[.,].*|_[A-Z][a-z]{1,2}_[A-Z]+\b")
"""What a CDF's name may add to its chip's: GEO's prefix, a revision or an ending, and Brainarray's ``_Hs_ENTREZG``."""


def check_chip(path: Path, cel: Cel, cdf: Cdf, chip: str | None) -> None:
    """``chip`` is the user's word for the chip that the CDF describes."""
    if cel.grid != cdf.grid:
        raise InputError(
            f"{path} is of another chip than {cdf.path}: {quoted(cel.chip)} has {cel.grid}, and the CDF has "
            f"{cdf.grid}. Give --cdf the CDF of its chip, and normalise each kind of chip on its own."
        )
    if not cel.chip and not chip:
        raise InputError(
            f"{path} does not name its chip. If {cdf.path} is its CDF, say so with --chip {quoted(cdf.chip)}."
        )
    if cel.chip and _key(cel.chip) != _key(chip or cdf.chip):
        raise InputError(
            f"{path} is of the chip {quoted(cel.chip)}, but {cdf.path} is for {quoted(chip or cdf.chip)}. Give --cdf "
            f"the CDF of its chip, and normalise each kind of chip on its own. If this CDF is for it under another "
            f"name, pass --chip {quoted(cel.chip)}."
        )


def _key(name: str) -> str:
    return column_key(_ADDITIONS.sub("", name))
