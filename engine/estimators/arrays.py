"""Turns scikit-learn's arrays into cohorts."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genesift.engine.errors import InputError
from genesift.engine.studies.study import Cohort
from genesift.kernels.arrays import Floats, Ints

SOURCE = "X"


def group_names(groups: ArrayLike, what: str, samples: int) -> list[str]:
    """Each sample's cohort or patient, as text."""
    names = np.asarray(groups, dtype=object)
    if names.shape != (samples,) or pd.isna(names).any():
        raise InputError(f"{what} must hold a name for each of the {samples:,} rows of X, with none missing.")
    return [str(name) for name in names]


def sample_ids(X: object, values: Floats, y: Ints) -> list[str]:
    """A DataFrame's own, or else digests of the rows. Either way, no result depends on the order of the rows."""
    if isinstance(X, pd.DataFrame) and X.index.is_unique and X.index.inferred_type == "string":
        return list(X.index)
    rows = (np.nan_to_num(row, nan=np.inf) + 0.0 for row in values)
    digests = (hashlib.blake2b(row.astype("<f8").tobytes(), digest_size=12).hexdigest() for row in rows)
    return [f"{digest}-{own}" for digest, own in zip(digests, y, strict=True)]


def as_cohorts(
    values: Floats, genes: Sequence[str], samples: pd.DataFrame, cohorts: ArrayLike | None
) -> Iterator[tuple[Ints, Cohort]]:
    """Each cohort in the order of the names, with its rows of ``values`` in the order of ``samples``."""
    names = pd.Series(SOURCE if cohorts is None else group_names(cohorts, "cohorts", len(values)), range(len(values)))
    for name, own in samples.groupby(names):
        rows, table = own.index.to_numpy(), own.reset_index(drop=True)
        yield rows, Cohort(str(name), SOURCE, pd.Index(genes, name="gene"), values[rows], table, table[[]])
