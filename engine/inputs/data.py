"""A study from any form that ``data`` may take, with the checks and cautions that it needs."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import listing
from genesift.engine.readers.gene_lists import LIST_OPTIONS, read_gene_list
from genesift.engine.readers.paths import Paths
from genesift.engine.readers.sources import as_given, read_study
from genesift.engine.studies.frames import Annotated, Frames
from genesift.engine.studies.hidden_pairs import check_no_hidden_pairs, pairing_cautions
from genesift.engine.studies.in_memory import make_study
from genesift.engine.studies.labels import for_training
from genesift.engine.studies.limits import limited
from genesift.engine.studies.repeats import check_no_repeats
from genesift.engine.studies.study import Study

Data: TypeAlias = Study | Paths | Frames | pd.DataFrame | Mapping[str, Frames]
"""A study, what ``read_study`` takes, what ``make_study`` takes, or one cohort of that."""
LARGEST_LOG_VALUE = 100
"""No log2 value comes near this. A cohort with a hundredth of its values above it is on a linear scale."""


def rereadable(data: Data) -> Data:
    """An iterator of paths, such as a glob, would be empty the second time."""
    return list(data) if isinstance(data, Iterator) else data


def as_study(data: Data, reading: dict[str, Any], progress: bool, known_genes: Collection[str] = ()) -> Study:
    """``reading`` holds options of ``read_study``."""
    if isinstance(data, np.ndarray) and data.ndim > 1:
        raise InputError("An array has no names for its genes. Give a DataFrame of samples × genes.")
    if isinstance(data, pd.DataFrame):
        reading = dict(reading)
        data = data, reading.pop("samples", None)
    if isinstance(data, Annotated) or (isinstance(data, tuple) and data and isinstance(data[0], pd.DataFrame)):
        data = {"data": cast(Frames, data)}
    if isinstance(data, Mapping):
        return make_study(data, known_genes=known_genes, **reading)
    if not isinstance(data, Study):
        return read_study(cast(Paths, data), known_genes=known_genes, progress=progress, **reading)
    if given := [name for name, value in reading.items() if value is not None]:
        raise InputError(f"A Study has been read already. Pass {listing(given)} to read_study or make_study instead.")
    return as_given(data)


def as_training(data: Data, reading: dict[str, Any], progress: bool) -> tuple[Study, Study]:
    """The samples to learn from, on the shared genes that the lists allow, and the cohorts of one class."""
    lists = {name: read_gene_list(reading[name], name) for name in LIST_OPTIONS if reading.get(name) is not None}
    whole = as_study(data, {name: value for name, value in reading.items() if name not in LIST_OPTIONS}, progress)
    study, one_class = for_training(whole)
    study = with_scale_caution(study.with_shared_genes())
    check_no_repeats(study)
    check_no_hidden_pairs(study, whole)
    study = study.remarking(cautions=pairing_cautions(study, whole))
    return limited(study, **lists) if lists else study, one_class


def ignoring_side_tables(study: Study, user: str) -> Study:
    caution = f"The methylation, miRNA, network and time course tables are not used by {user}."
    return study.remarking(cautions=[caution] if study.side else [])


def with_scale_caution(study: Study) -> Study:
    cohorts = [*study.cohorts, *([study.side.mirna.cohort] if study.side.mirna else [])]
    linear = [cohort.name for cohort in cohorts if np.mean(cohort.values > LARGEST_LOG_VALUE) > 0.01]
    caution = (
        f"The values of {listing(linear)} look like counts or linear intensities. They were used as they are, "
        "but the tests and the fold changes assume log2 values: take logarithms first, unless --scale log was meant."
    )
    return study.remarking(cautions=[caution] if linear else [])
