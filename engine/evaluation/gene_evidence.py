"""How far to believe a signature's genes: their frequencies, q-values and substitutes, and the metric by size.

It uses the searches that validation has made, and makes none.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.scaler import fit_scaler
from genesift.engine.data.scaling import observed_mean, seldom_missing
from genesift.engine.data.study import Study
from genesift.engine.evaluation.discovery import Discovery
from genesift.engine.evaluation.evaluator import FoldResult, Procedure, cohort_metrics, mean_over_folds
from genesift.engine.methods.ranking import first_of
from genesift.engine.model.strategy import Context, Search, Strategy, UnsearchedSizeError, finite_scores
from genesift.engine.records import named_for_metric, unrecorded
from genesift.engine.stats.gene_q_values import gene_q_values
from genesift.kernels.arrays import Floats

SIZES = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 75, 100, 150, 200, 250, 500, 1000)
LARGEST_SIZE = 50
"""Unless the signature is larger."""
SUBSTITUTES, SMALL_PANEL = 3, 30
"""A gene of a larger panel gets only its best."""
MOST_SWAPPED = 250
"""Each swap refits the whole panel, so only the genes of smallest p are swapped in a larger one."""


class Substitute(NamedTuple):
    gene: str
    correlation: float
    """With the gene that it replaces, within cohorts."""
    cost: float
    """The fall in the metric when the signature is refitted with it in each fold. NaN without folds."""


class GeneRecord(NamedTuple):
    selection_frequency: float
    """The share of the folds whose search chose the gene."""
    q: float
    substitutes: list[Substitute]


@named_for_metric
class AtSize(NamedTuple):
    size: int
    """The most genes allowed."""
    mean_genes: float
    metric: float
    lowest_cohort: float
    highest_cohort: float


@dataclass(frozen=True, eq=False)
class GeneEvidence:
    tested_genes: int
    genes: dict[str, GeneRecord]
    panel_sizes: list[AtSize]
    own_size: int = unrecorded()
    """The signature's."""


def gene_evidence(procedure: Procedure, study: Study, discovery: Discovery, context: Context) -> GeneEvidence:
    genes, validated = discovery.signature.genes, next(iter(discovery.panels.values()), None)
    folds = validated.folds if validated else []
    scored = [fold for fold in folds if fold.split.evaluated_cohorts]
    tests = gene_q_values(study, context.device)
    own = tests.loc[list(genes)]
    swapped = own["p"].sort_values(kind="stable").index[:MOST_SWAPPED].tolist()
    substitutes = _with_costs(_substitutes(study, genes, swapped), genes, procedure.strategy, scored, context)
    chosen = [set(fold.predictor.genes) for fold in folds]
    records = {
        gene: GeneRecord(sum(gene in one for one in chosen) / (len(folds) or np.nan), q, substitutes.get(gene, []))
        for gene, q in zip(genes, own["q"].tolist(), strict=True)
    }
    searches = [discovery.fold_searches[fold.split.name] for fold in scored]
    curve = _by_size(procedure, scored, searches, len(genes), context) if scored and genes else []
    return GeneEvidence(int(tests["p"].count()), records, curve, len(genes))


def _substitutes(study: Study, panel: Sequence[str], swapped: Sequence[str]) -> dict[str, list[Substitute]]:
    """The genes outside the panel that are most correlated with each, in either direction. No outcome plays a part."""
    if not swapped:
        return {}
    genes, sizes = study.cohorts[0].genes, np.array([len(cohort) for cohort in study.cohorts])
    columns, missing = genes.get_indexer(pd.Index(swapped)), []
    sums, samples = np.zeros((len(columns), len(genes))), np.zeros(len(columns))
    for cohort in study.cohorts:
        centred = cohort.values - observed_mean(cohort.values)
        missing.append((gaps := np.isnan(centred)).sum(axis=0))
        centred[gaps] = 0
        norms = np.sqrt(np.einsum("ij,ij->j", centred, centred))
        inverse = 1 / np.where(norms > 1e-9, norms, np.inf)
        # A substitute that a cohort lacks has no correlation there, which counts against it.
        sums += (len(cohort) * inverse[columns] * centred[:, columns]).T @ centred * inverse
        samples += len(cohort) * (inverse[columns] > 0)
    others = np.flatnonzero(seldom_missing(~genes.isin(panel) & sums.any(axis=0), np.array(missing), sizes))
    count = SUBSTITUTES if len(panel) <= SMALL_PANEL else 1
    return {
        gene: [Substitute(genes[others[k]], float(r[k]), np.nan) for k in first_of(np.abs(r), count)]
        for gene, r in zip(swapped, sums[:, others] / np.maximum(samples, 1)[:, None], strict=True)
        if r.any()
    }


class _Refits:
    """Scores a fold's held-out samples by any panel of these genes, fitted on its training samples."""

    def __init__(self, strategy: Strategy, fold: FoldResult, genes: Iterable[str], context: Context) -> None:
        self._strategy, self._context, self._genes = strategy, context, pd.Index(sorted(set(genes)))
        split, narrowed = fold.split, replace(fold.split, study=fold.split.study.with_genes(self._genes))
        self._fitted = fit_scaler(narrowed.training(), self._genes.tolist(), fold.predictor.scaler.units)
        # Held-out samples are scaled on their whole table, which has the anchors.
        self._new = self._fitted.scaler.held_out(split).X[split.evaluation_mask[split.held_out]]

    def scores(self, panels: Sequence[Sequence[str]], *, one_by_one: bool = False) -> Floats:
        """The panels have one size. ``one_by_one`` is for a model that its strategy's batches do not give."""
        _, pooled, training, _ = self._fitted
        columns = self._genes.get_indexer(pd.Index(np.ravel(panels))).reshape(len(panels), -1).astype(np.int64)
        score = (Strategy if one_by_one else type(self._strategy)).score_panels
        scores = score(self._strategy, pooled, training, self._new, np.sort(columns), self._context)
        return finite_scores(scores, (len(panels), len(self._new), *training.outcome.score_shape), self._strategy.name)


def _with_costs(
    substitutes: dict[str, list[Substitute]],
    panel: Sequence[str],
    strategy: Strategy,
    folds: Sequence[FoldResult],
    context: Context,
) -> dict[str, list[Substitute]]:
    swaps = [(gene, other.gene) for gene, others in substitutes.items() for other in others]
    if not (swaps and folds):
        return substitutes
    panels = [panel, *([new if gene == old else gene for gene in panel] for old, new in swaps)]
    used, metrics = {*panel, *(new for _, new in swaps)}, []
    for fold in folds:
        scores, cohorts = _Refits(strategy, fold, used, context).scores(panels), fold.split.evaluated_cohorts
        metrics.append({k: within.metrics(scores.compress(rows, axis=1)) for k, (rows, within) in cohorts.items()})
    whole, *swapped = np.asarray(mean_over_folds(metrics)).tolist()
    costs = dict(zip(swaps, whole - np.array(swapped), strict=True))
    return {
        gene: [other._replace(cost=float(costs[gene, other.gene])) for other in others]
        for gene, others in substitutes.items()
    }


def _by_size(
    procedure: Procedure, folds: Sequence[FoldResult], searches: Sequence[Search], own_size: int, context: Context
) -> list[AtSize]:
    sizes, by_fold = _panels_by_size(procedure, searches, own_size, len(folds[0].split.study.required)), []
    for k, (fold, search) in enumerate(zip(folds, searches, strict=True)):
        panels, own = [each[k] for each in sizes.values()], search.panels(procedure.sizes[0])[0].genes
        metrics = {own: fold.metrics()}
        if others := [panel for panel in dict.fromkeys(panels) if panel != own]:
            refits = _Refits(procedure.strategy, fold, (gene for panel in others for gene in panel), context)
            for panel in others:
                (scores,) = refits.scores([panel], one_by_one=not fold.predictor.model.learnt)
                metrics[panel] = cohort_metrics(fold.split, scores)
        by_fold.append([(len(panel), metrics[panel]) for panel in panels])
    return [_at_size(size, row) for size, row in zip(sizes, zip(*by_fold, strict=True), strict=True)]


def _panels_by_size(
    procedure: Procedure, searches: Sequence[Search], own_size: int, required: int
) -> dict[int, list[tuple[str, ...]]]:
    """Each fold's genes, at the sizes that all their searches have at hand, until no panel grows any more."""
    any_size, found = procedure.strategy.stores_searches(permuted=False), dict[int, list[tuple[str, ...]]]()
    most = max(own_size, LARGEST_SIZE) if any_size else own_size
    for size in sorted({own_size, *(size for size in SIZES if required <= size <= most)}):
        with suppress(UnsearchedSizeError):
            panels = [search.panels(size)[0].genes for search in searches]
            if size <= own_size or panels not in found.values():
                found[size] = panels
    return found


def _at_size(size: int, folds: Sequence[tuple[int, dict[int, float]]]) -> AtSize:
    counts, metrics = zip(*folds, strict=True)
    cohorts = [float(np.mean([one[k] for one in metrics if k in one])) for k in {k for one in metrics for k in one}]
    return AtSize(size, float(np.mean(counts)), float(mean_over_folds(metrics)), min(cohorts), max(cohorts))
