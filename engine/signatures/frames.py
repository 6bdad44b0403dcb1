"""Some genes of a training set in a model's units, and new samples brought into the same units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from genesift.engine.signatures.frozen import values_of
from genesift.engine.signatures.scaling import FROZEN, UNITS, Pooled, Scale, pool
from genesift.engine.studies.study import Cohort, Study
from genesift.kernels.arrays import Bools, Floats


def in_units(cohort: Cohort, genes: Sequence[str], scale: Scale | str, means: Floats) -> tuple[Floats, Bools]:
    """The values on a frozen scale, or on the cohort's own in the named units; and where ``means`` filled a gap."""
    values = values_of(cohort if isinstance(scale, str) else cohort.at_peaks(), genes)
    scaled = (UNITS[scale](values) if isinstance(scale, str) else scale).apply(values)
    missing = np.isnan(scaled)
    return np.where(missing, means, scaled), missing


class Frame(NamedTuple):
    genes: list[str]
    training: Study
    """On those genes."""
    pooled: Pooled
    scale: Scale | str

    def held_out(self, study: Study, rows: Bools) -> tuple[Floats, Bools]:
        """``in_units`` for these samples of a study, as ``predict`` would give it for their whole cohorts."""
        parts = [
            [array[wanted] for array in in_units(cohort, self.genes, self.scale, self.pooled.means)]
            for cohort, wanted in zip(study.cohorts, study.split(rows), strict=True)
            if wanted.any()
        ]
        return np.vstack([values for values, _ in parts]), np.vstack([missing for _, missing in parts])


def frame_of(training: Study, genes: Sequence[str], units: str, scaling: str) -> Frame:
    genes = sorted(genes)
    panel = training.with_genes(genes)
    if scaling != FROZEN:
        return Frame(genes, panel, pool(panel, units), units)
    # The model must see repeated ids as it will see them in new samples.
    panel = panel.with_cohorts(cohort.at_peaks() for cohort in panel.cohorts)
    return Frame(genes, panel, pool(panel, units), UNITS[units](panel.cohorts[0].values))
