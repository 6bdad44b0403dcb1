"""Published panels beside a locked signature: scored on the same new samples, with nothing fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.scaling import observed_mean
from genesift.engine.data.study import Cohort, Study
from genesift.engine.errors import InputError, Rank
from genesift.engine.io.gene_lists import GeneList
from genesift.engine.io.published_panels import SignedList, is_gene_set, with_learnt_directions
from genesift.engine.names import listing
from genesift.engine.records import Estimate, named_for_metric
from genesift.engine.stats.bootstrap import compare_scores
from genesift.kernels.arrays import Floats


@named_for_metric
@dataclass(frozen=True)
class PublishedScore:
    panel: str
    """With its number of genes, if some are missing."""
    column: str
    """Of predictions.csv."""
    listed_genes: int
    gene_count: int
    """In the cohort that has the fewest, but any."""
    missing_genes: list[str]
    metric: Estimate
    signature_metric: Estimate
    """On the same cohorts: those that have any gene of the panel."""
    difference: Estimate
    """The signature's metric less the panel's."""
    verdict: str | None
    """On the signature."""


class _CohortScores(NamedTuple):
    scores: Floats
    genes: int
    absent: list[str]


def beside_signature(
    panels: Sequence[GeneList], study: Study, predictions: pd.DataFrame, seed: int
) -> tuple[list[PublishedScore], pd.DataFrame, Study]:
    """Each panel's metrics, the predictions with a column for each, and the study with what is to be said of them."""
    if study.outcome.score_shape:
        raise InputError("--panel gives one score, which cannot separate several classes. Fit it with compare --panel.")
    cohorts, found, columns = [cohort.collapse_by_max() for cohort in study.cohorts], list[PublishedScore](), {}
    unsigned, lacking = [], []
    for panel in map(with_learnt_directions, panels):
        parts = [_scores(panel, cohort) for cohort in cohorts]
        if not (present := [part for part in parts if part.genes]):
            if not is_gene_set(panel):
                panel.found_among(cohorts[0].genes, "panel")
            lacking.append(str(panel))
            continue
        unsigned += [] if isinstance(panel, SignedList) else [str(panel)]
        column, fewest = f"score_panel_{len(found) + 1}", min(present, key=lambda part: part.genes)
        listed, absent = fewest.genes + len(fewest.absent), sorted({gene for one in present for gene in one.absent})
        name = f"{panel} ({fewest.genes:,} of {listed:,} genes)" if absent else str(panel)
        columns[column] = scores = np.concatenate([part.scores for part in parts])
        table = predictions.assign(fold="")[scored := ~np.isnan(scores)]
        both = scores[scored], study.outcome.scores_in(table)
        labelled = study.outcome.has_contrast(table["y"].to_numpy())
        compared = labelled and compare_scores(table, both, study.outcome, seed, locked=True)
        (auc, ours), (difference, verdict) = compared or ([Estimate(), Estimate()], (Estimate(), None))
        found.append(PublishedScore(name, column, listed, fewest.genes, absent, auc, ours, difference, verdict))
    if not found:
        raise InputError(f"--panel: the data has no values for any gene of {listing(lacking)}. Give other genes.")
    way = "in cases" if study.outcome.has_controls else "with the signature's score"
    cautions = [
        f"Without signs, {listing(unsigned)} was scored as the mean of its genes, as if all increased {way}. Put a "
        "minus before each gene that decreases."
    ] * bool(unsigned)
    cautions += [f"Left out {listing(lacking)}: the data has none of those genes."] * bool(lacking)
    table = predictions.join(pd.DataFrame(columns, predictions.index))
    return found, table, study.with_warnings(cautions=cautions, rank=Rank.LIMITATION)


def _scores(panel: GeneList, cohort: Cohort) -> _CohortScores:
    """On the log2 values as they were read. A gap takes its gene's mean in the cohort."""
    genes, absent = panel.among(cohort.genes)
    values = cohort.values[:, cohort.genes.get_indexer(pd.Index(genes))]
    seen = ~np.isnan(means := observed_mean(values))
    absent += [gene for gene, has_values in zip(genes, seen, strict=True) if not has_values]
    if not (genes := [gene for gene, has_values in zip(genes, seen, strict=True) if has_values]):
        return _CohortScores(np.full(len(cohort), np.nan), 0, absent)
    weights = panel.weights_of(genes) if isinstance(panel, SignedList) else np.full(len(genes), 1 / len(genes))
    filled = np.where(np.isnan(values), means, values)[:, seen]
    return _CohortScores((filled * weights).sum(axis=1), len(genes), absent)
