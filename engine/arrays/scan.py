"""What an Agilent or Illumina file holds."""

from typing import NamedTuple

import pandas as pd

from genesift.kernels.arrays import Bools, Floats


class Scan(NamedTuple):
    samples: list[str]
    probes: pd.Index
    """A probe that is spotted several times is listed as often."""
    intensities: Floats
    """Samples × probes."""
    controls: Bools
    two_colour: bool = False
