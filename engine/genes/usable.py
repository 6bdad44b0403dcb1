"""The genes that a search may choose."""

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.signatures.scaling import value_range
from genesift.engine.studies.study import Study

MAX_MISSING_SHARE = 0.2
"""A gene that is missing in more of the training samples than this is never chosen."""


def no_usable_gene(training: Study) -> InputError:
    return InputError(
        f"{training.cohorts[0].source}: no gene can be searched. Every shared gene is constant, "
        "or missing in over a fifth of the samples."
    )


def usable_genes(training: Study) -> pd.Index:
    """Those that vary in some cohort, and are seldom missing, and the required ones. No label plays a part."""
    varies = np.any([np.less(*value_range(cohort.values)) for cohort in training.cohorts], axis=0)
    missing = np.sum([np.isnan(cohort.values).sum(axis=0) for cohort in training.cohorts], axis=0)
    usable = varies & (missing <= MAX_MISSING_SHARE * len(training))
    genes: pd.Index = training.cohorts[0].genes[usable | training.cohorts[0].genes.isin(training.required)]
    if genes.empty:
        raise no_usable_gene(training)
    return genes
