"""A study from any form that ``data`` may take, checked and limited to the samples and genes to learn from."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias, cast

import numpy as np
import pandas as pd

from genesift.engine.data.composition import corrected_for_training
from genesift.engine.data.labels import describe_labels
from genesift.engine.data.scaling import usable_genes
from genesift.engine.data.study import Study
from genesift.engine.errors import InputError, Rank, check_choice
from genesift.engine.io.files import as_paths
from genesift.engine.io.gene_lists import LIST_OPTIONS, GeneList, read_gene_list
from genesift.engine.io.leakage import check_no_duplicates, check_no_hidden_pairs, pairing_cautions, without_class_codes
from genesift.engine.io.shared_genes import all_genes, comparable, lacking_cohorts, with_searched_genes
from genesift.engine.io.shared_patients import with_shared_patients
from genesift.engine.io.studies import Annotated, Frames, make_study, study_from_files, user_study
from genesift.engine.io.value_scale import is_centred, low_count_hint, without_low_count_genes
from genesift.engine.names import counted, listing
from genesift.engine.options.declaration import Keywords
from genesift.engine.options.groups import MOST, SHARED_BY, Paths

MIN_PATIENTS = 2
"""In each class, to fit anything at all."""
Data: TypeAlias = Study | Paths | Frames | pd.DataFrame | Mapping[str, Frames]
"""A study, what ``read_study`` takes, what ``make_study`` takes, or one cohort of that."""
LARGEST_LOG_VALUE = 100
"""No log2 value comes near this. A cohort with a hundredth of its values above it is on a linear scale."""


def rereadable(data: Data) -> Data:
    """An iterator of paths, such as a glob, would be empty the second time."""
    return list(data) if isinstance(data, Iterator) else data


def as_study(
    data: Data, reading: Keywords, progress: bool, known_genes: Collection[str] = (), trained_on: Sequence[str] = ()
) -> Study:
    """``reading`` holds options of ``read_study``, and ``trained_on`` the columns of a signature's outcome."""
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
        return study_from_files(as_paths(cast(Paths, data)), reading, known_genes, progress, trained_on)
    if given := [name for name, value in reading.items() if value is not None]:
        raise InputError(f"A Study has been read already. Pass {listing(given)} to read_study or make_study instead.")
    return user_study(data)


def as_training(data: Data, reading: Keywords, progress: bool) -> tuple[Study, Study]:
    """The samples to learn from, on the searched genes that the lists allow, and the cohorts of one class."""
    lists = {name: read_gene_list(reading[name], name) for name in LIST_OPTIONS if reading.get(name) is not None}
    rest = {name: value for name, value in reading.items() if name not in LIST_OPTIONS}
    check_choice("shared-by", shared_by := rest.pop("shared_by", MOST), SHARED_BY)
    whole = as_study(data, rest, progress)
    study, one_class = training_study(whole, in_all=shared_by != MOST)
    if shared_by != MOST:
        study = replace(study, settings=(*study.settings, ("shared_by", shared_by)))
    return _with_gene_lists(study, lists, whole) if lists else study, one_class


def training_study(whole: Study, *, in_all: bool = False) -> tuple[Study, Study]:
    """``for_training`` on the genes to search, with counts corrected, and checked for scale, duplicates and pairs."""
    unfiltered, one_class = _with_contrast(corrected_for_training(whole))
    given = without_low_count_genes(unfiltered)
    study = with_scale_caution(_with_low_counts(with_searched_genes(given, in_all=in_all), unfiltered))
    check_no_duplicates(study if len(study.cohorts[0].genes) == len(given.genes) else comparable(given))
    check_no_hidden_pairs(study, whole)
    study = study.with_warnings(cautions=pairing_cautions(study, whole), rank=Rank.INVALID)
    return with_shared_patients(study), one_class


def _with_low_counts(searched: Study, unfiltered: Study) -> Study:
    """The filter only chooses the genes. Their values stay, as in ``predict``, so NaN means "not on the platform"."""
    study = searched.with_cohorts(unfiltered.with_genes(searched.cohorts[0].genes).cohorts)
    pairs = zip(study.cohorts, searched.cohorts, strict=True)
    low = [ours.name for ours, filtered in pairs if (ours.measured != filtered.measured).any()]
    note = f"Genes left out of {listing(low, 10)} keep their values there if most cohorts express them."
    return study.with_warnings([note] if low else [])


def for_training(study: Study) -> tuple[Study, Study]:
    """``_with_contrast``, without each cohort's barely expressed genes."""
    study, one_class = _with_contrast(study)
    return without_low_count_genes(study), one_class


def _with_contrast(study: Study) -> tuple[Study, Study]:
    """The samples to learn from, and the cohorts without a contrast, such as those of one class."""
    source, outcome, given = (
        ", ".join(dict.fromkeys(cohort.source for cohort in study.cohorts[:3])),
        study.outcome,
        study,
    )
    if not outcome.chosen:
        raise InputError(
            f"{source}: say which label marks the cases, with --case. Labels: {describe_labels(study)}. For another "
            "outcome, give --classes, --time and --event, or --trait."
        )
    if outcome.has_controls and study.count_patients() == 0:
        raise InputError(
            f"{source}: there is only one class, or none. With --case {listing(study.case)}, the labels are "
            f"{describe_labels(study)}. Both cases and controls are needed."
        )
    if unused := int((~outcome.known(study.y)).sum()):
        note = f"Left out {counted(unused, 'sample')} with {outcome.unknown_words}."
        study = replace(study.take(outcome.known(study.y)), unlabelled=unused)
        gone = [cohort.name for cohort in given.cohorts if not outcome.known(cohort.y).any()]
        study = study.with_warnings([note + f" That is all of {listing(gone, 10)}." * bool(gone)])
    one_class = study.with_cohorts(cohort for cohort in study.cohorts if not outcome.has_contrast(cohort.y))
    study = study.with_cohorts(cohort for cohort in study.cohorts if outcome.has_contrast(cohort.y))
    if not study.cohorts:
        raise InputError(f"{source}: {outcome.no_contrast_message}")
    if study.count_patients() < MIN_PATIENTS:
        names = listing((cohort.name for cohort in one_class.cohorts), 10)
        aside = f" Those of {names} do not count, because {outcome.flat_cohort_words} allows no comparison."
        raise InputError(
            f"{source}: a signature needs at least {MIN_PATIENTS} {outcome.group_words}.{aside * bool(names)} "
            "Add samples."
        )
    study = study.with_warnings(outcome.cohort_notes({cohort.name: cohort.y for cohort in study.cohorts}))
    study = without_class_codes(study)
    if one_class.cohorts:
        names = listing((cohort.name for cohort in one_class.cohorts), 10)
        study = study.with_warnings(
            cautions=[
                f"Not used for training: {names}, because {outcome.flat_cohort_words} allows no within-cohort "
                "comparison."
            ]
        )
    # A patient who lost only an unlabelled sample is still used for training, in the omics tables too.
    return replace(study, omics=given.omics and given.omics.without(given.patient_keys - study.patient_keys)), one_class


def ignoring_omics(study: Study, user: str) -> Study:
    caution = f"The methylation, miRNA, network and time course tables are not used by {user}."
    return study.with_warnings(cautions=[caution] if study.omics else [])


def with_scale_caution(study: Study) -> Study:
    return study.with_warnings(cautions=scale_cautions(study))


def scale_cautions(study: Study) -> list[str]:
    cohorts = [*study.cohorts, *([study.omics.mirna.cohort] if study.omics.mirna else [])]
    linear = [
        cohort.name
        for cohort in cohorts
        if np.mean(cohort.values > LARGEST_LOG_VALUE) > 0.01 and not is_centred(cohort.values)
    ]
    caution = (
        f"The values of {listing(linear)} look like counts or linear intensities. They were used as they are, "
        "but the tests and the fold changes assume log2 values: take logarithms first, unless --scale log was meant."
    )
    return [caution] if linear else []


def _with_gene_lists(study: Study, lists: Mapping[str, GeneList], whole: Study) -> Study:
    """``whole`` has all genes that were read. A required gene stays even if ``genes`` does not list it."""
    shared, notes = study.cohorts[0].genes, []
    read = whole.with_cohorts(c for c in whole.cohorts if c.name in {other.name for other in study.cohorts})
    required = _required(study, lists["require"], read) if "require" in lists else []
    kept = pd.Series(True, shared)
    if genes := lists.get("genes"):
        if not genes.among(shared).genes:
            _check_not_lacked(genes.among(all_genes(read)).genes, "genes", study, read)
        found, absent = genes.found_among(shared, "genes", low_count_hint(study))
        kept &= shared.isin([*found, *required])
        notes.append(f"--genes leaves {kept.sum():,} of the {counted(len(shared), 'shared gene')}.{_absent(absent)}")
    if exclude := lists.get("exclude"):
        found, absent = exclude.among(shared)
        if not found:
            exclude.found_among(all_genes(read), "exclude")
        if both := sorted({*found} & {*required}):
            raise InputError(f"--require and --exclude both name {listing(both)}. Take them out of one list.")
        notes.append(f"--exclude leaves out {counted(int(kept[found].sum()), 'gene')}.{_absent(absent)}")
        kept[found] = False
    if kept.sum() <= len(required):
        fix = (
            "To fit the required genes alone, give them as --panel."
            if required
            else "Add genes to --genes, or remove some from --exclude."
        )
        raise InputError(f"{study.cohorts[0].source}: the gene lists leave no candidate genes. {fix}")
    return replace(
        study.with_genes(shared[kept]).with_warnings(notes),
        required=tuple(required),
        unlisted=int((~kept).sum()),
        inputs=(*study.inputs, *(file for given in lists.values() for file in given.inputs)),
        settings=(*study.settings, *((option, given.source) for option, given in lists.items())),
    )


def _absent(names: list[str]) -> str:
    return f" Of its list, {len(names):,} are not among the shared genes: {listing(names, 10)}." if names else ""


def _check_not_lacked(unsearched: list[str], option: str, study: Study, read: Study) -> None:
    """For listed genes that some cohort had as it was ``read``, and that are not among the study's."""
    if lacked := sorted(set(unsearched).difference(read.genes)):
        raise InputError(
            f"--{option} names genes that too few of the {len(read.cohorts)} cohorts have: "
            f"{lacking_cohorts(lacked, read.cohorts)}. Take them out of the list, or leave out the cohorts that lack "
            f"them.{low_count_hint(study)}"
        )
    if unsearched:
        raise InputError(
            f"--{option} names {listing(unsearched, 10)}, which were left out of the search. Take "
            f"them out of the list.{low_count_hint(study)}"
        )


def _required(study: Study, require: GeneList, read: Study) -> list[str]:
    genes, absent = require.found_among(all_genes(read), "require")
    if absent:
        raise InputError(
            f"--require names {listing(absent, 10)}, which no cohort has. Correct the spelling, or take them out of "
            "the list."
        )
    _check_not_lacked([gene for gene in genes if gene not in study.cohorts[0].genes], "require", study, read)
    if unusable := sorted(set(genes) - set(usable_genes(study))):
        raise InputError(
            f"--require names {listing(unusable, 10)}, which no model can use: their values are constant, or missing "
            "in over a fifth of the samples. Take them out of the list."
        )
    return genes
