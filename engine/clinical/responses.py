"""The expression that is regressed: chosen genes, through all cohorts."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import counted, listing, match_ids, quoted
from genesift.engine.studies.gene_lists import GeneList
from genesift.engine.studies.logarithms import without_faint_genes
from genesift.engine.studies.study import Cohort, Study

MAX_VALUES = 1_000_000_000
SPREAD_RATIO, SPREAD_GENES = 2, 500


def chosen_genes(study: Study, listed: GeneList | None, signature: Sequence[str]) -> tuple[Study, pd.DataFrame]:
    """Samples × genes, with NaN where a cohort lacks the gene. Faint genes are left out, unless they were asked for."""
    if listed is None and not signature:
        study = without_faint_genes(study)
    genes = reduce(pd.Index.union, (cohort.genes for cohort in study.cohorts))
    if signature:
        places = match_ids(signature, genes.tolist())
        genes = genes[np.sort(places[places >= 0])]
    if listed is not None:
        if signature and not listed.among(genes).genes:
            raise InputError(f"--genes: none of the signature's genes is in {listed}. Give one of the two options.")
        matches = listed.found_among(genes, "genes")
        genes, place = pd.Index(matches.genes), "signature" if signature else "data"
        note = f"Of --genes, the {place} lacks {counted(len(matches.absent), 'gene')}: {listing(matches.absent, 10)}."
        study = study.remarking([note] if matches.absent else [])
    if len(study) * len(genes) > MAX_VALUES:
        raise InputError(
            f"{study.cohorts[0].source}: the study has {len(study):,} samples and {len(genes):,} genes, and associate "
            f"takes {MAX_VALUES:,} values. Choose fewer genes with --genes."
        )
    parts = [_values(cohort, genes) for cohort in study.cohorts]
    if partial := len(genes.difference(study.genes)):
        study = study.remarking([f"Only some cohorts have {counted(partial, 'gene')}, which were fitted in those."])
    values = parts[0] if len(parts) == 1 else np.vstack(parts)
    return study.remarking(cautions=_spread_cautions(study)), pd.DataFrame(values, columns=genes, copy=False)


def _values(cohort: Cohort, genes: pd.Index) -> np.ndarray:
    if cohort.genes.equals(genes):
        return cohort.values
    columns = cohort.genes.get_indexer(genes)
    return np.where(columns >= 0, cohort.values[:, columns], np.nan)


def _spread_cautions(study: Study) -> list[str]:
    """One slope and one residual variance serve all cohorts, which needs like scales."""
    if len(study.cohorts) < 2:
        return []
    shared = study.genes
    sampled = study.with_genes(shared[:: max(1, len(shared) // SPREAD_GENES)])
    deviations = {cohort.name: cohort.expression.std() for cohort in sampled.cohorts}
    spreads = {name: own[own > 0].median() for name, own in deviations.items() if (own > 0).any()}
    order = sorted(spreads, key=spreads.__getitem__)
    if not order or (ratio := spreads[order[-1]] / spreads[order[0]]) <= SPREAD_RATIO:
        return []
    return [
        f"Genes vary {ratio:.1f} times as much in {quoted(order[-1])} as in {quoted(order[0])}, but the models take "
        "one slope and one variance for all cohorts, so their p values are rough. Run each cohort alone as well."
    ]
