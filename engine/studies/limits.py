"""Limits a study to the genes that a signature may have, and marks those that it must."""

from dataclasses import replace

import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.genes.usable import usable_genes
from genesift.engine.names import counted, listing
from genesift.engine.studies.gene_lists import GeneList
from genesift.engine.studies.logarithms import faint_hint
from genesift.engine.studies.study import Study


def limited(
    study: Study, *, genes: GeneList | None = None, exclude: GeneList | None = None, require: GeneList | None = None
) -> Study:
    """The cohorts must have the same genes. A required gene stays even if ``genes`` does not list it."""
    shared, notes = study.cohorts[0].genes, []
    required = _required(study, require) if require else []
    kept = pd.Series(True, shared)
    if genes:
        found, absent = genes.found_among(shared, "genes", faint_hint(study))
        kept &= shared.isin([*found, *required])
        notes.append(f"--genes leaves {kept.sum():,} of the {counted(len(shared), 'shared gene')}.{_absent(absent)}")
    if exclude:
        found, absent = exclude.found_among(shared, "exclude")
        if both := sorted({*found} & {*required}):
            raise InputError(f"--require and --exclude both name {listing(both)}. Take them out of one list.")
        notes.append(f"--exclude leaves out {counted(int(kept[found].sum()), 'gene')}.{_absent(absent)}")
        kept[found] = False
    if kept.sum() <= len(required):
        fix = "To fit the required genes alone, give them as --panel." if required else "Widen them."
        raise InputError(f"{study.cohorts[0].source}: the lists of genes leave none to choose among. {fix}")
    lists = {"genes": genes, "exclude": exclude, "require": require}
    return replace(
        study.with_genes(shared[kept]).remarking(notes),
        required=tuple(required),
        unlisted=int((~kept).sum()),
        inputs=(*study.inputs, *(file for given in lists.values() if given for file in given.inputs)),
        settings=(*study.settings, *((option, given.source) for option, given in lists.items() if given)),
    )


def _absent(names: list[str]) -> str:
    return f" Of its list, {len(names):,} are not among the shared genes: {listing(names, 10)}." if names else ""


def _required(study: Study, require: GeneList) -> list[str]:
    genes, absent = require.found_among(study.cohorts[0].genes, "require", faint_hint(study))
    if absent:
        raise InputError(
            f"--require names {listing(absent, 10)}, which not every cohort has. Mend the spelling, take them out of "
            f"the list, or leave out the cohorts that lack them.{faint_hint(study)}"
        )
    if idle := sorted(set(genes) - set(usable_genes(study))):
        raise InputError(
            f"--require names {listing(idle, 10)}, which no model can use: their values are constant, or missing in "
            "over a fifth of the samples. Take them out of the list."
        )
    return genes
