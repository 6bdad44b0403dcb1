"""Which genes are searched when the cohorts' platforms differ, and whether their ids meet at all."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from genesift.engine.data.study import Cohort, Study
from genesift.engine.errors import InputError, Rank, ranked
from genesift.engine.io.probes import id_kind
from genesift.engine.names import counted, listing, quoted

MIN_OVERLAP = 0.05
"""Of a cohort's genes, or of all the others' if they are fewer. Platforms of one species share far more."""


def with_searched_genes(study: Study, *, in_all: bool = False) -> Study:
    """On the genes that most cohorts have, with NaN where one lacks a gene. ``in_all`` keeps those that all have."""
    if all(cohort.genes.equals(study.cohorts[0].genes) for cohort in study.cohorts):
        return study
    study, shared = study.with_warnings(cautions=overlap_cautions(study)), study.genes
    if in_all or len(genes := _majority_genes(study)) == len(shared):
        return study.with_shared_genes()
    note = (
        f"Searched the {counted(len(genes), 'gene')} that most cohorts have; {len(shared):,} are in all "
        f"{len(study.cohorts)}. Where a cohort lacks a gene, its training mean is imputed. --shared-by all searches "
        "only the genes that every cohort has."
    )
    return study.with_genes(genes).with_warnings([note])


def comparable(study: Study) -> Study:
    """On the genes by which samples of different cohorts can be compared: those that all have, if there are any."""
    return study.with_genes(shared if len(shared := study.genes) else _majority_genes(study))


def _majority_genes(study: Study) -> pd.Index:
    genes = study.majority_genes
    for cohort in study.cohorts if len(genes) else ():
        if not cohort.genes.isin(genes).any():
            raise InputError(
                f"{cohort.source} has no shared genes with the other cohorts: its ids look like "
                f"{listing(cohort.genes[:3])}, and the others like {listing(genes[:3])}. Give every cohort the same "
                "kind of gene id."
            )
    return genes if len(genes) else study.with_shared_genes().genes


def overlap_cautions(study: Study) -> list[str]:
    """For a cohort that has next to none of the others' genes. It is refused if its ids are of another kind."""
    tables = [cohort.genes.tolist() for cohort in study.cohorts]
    counts, cautions = Counter(gene for ids in tables for gene in ids), []
    for cohort, own in zip(study.cohorts, tables, strict=True):
        met = sum(counts[gene] > 1 for gene in own)
        if not 0 < met < MIN_OVERLAP * min(len(own), len(counts) - len(own) + met):
            continue
        ours, theirs = [gene for gene in own if counts[gene] == 1], sorted(counts.keys() - own)
        fault = (
            f"{cohort.source} shares only {met:,} of its {counted(len(own), 'gene')} with the other cohorts: its ids "
            f"look like {listing(ours[:3])}, and theirs like {listing(theirs[:3])}."
        )
        if id_kind(ours) != id_kind(theirs):
            raise InputError(f"{fault} Map the ids that are not human genes to symbols with --platform.")
        cautions.append(f"{fault} Check that they are of one species and one kind of id.")
    return ranked(Rank.LIMITATION, cautions)


def lacking_cohorts(genes: Sequence[str], cohorts: Sequence[Cohort]) -> str:
    """'TP53' (not in 'a', 'b') and 'MYC' (not in 'b')"""
    parts = [
        f"{quoted(gene)} (not in {listing((cohort.name for cohort in cohorts if not _has(cohort, gene)), 10)})"
        for gene in genes[:5]
    ]
    return ", ".join(parts) + (f" and {len(genes) - 5:,} more" if len(genes) > 5 else "")


def _has(cohort: Cohort, gene: str) -> bool:
    return bool(cohort.measured[cohort.genes == gene].any())


def all_genes(study: Study) -> pd.Index:
    """Those that any cohort has."""
    genes: set[str] = {gene for cohort in study.cohorts for gene in cohort.genes.tolist()}
    return pd.Index(sorted(genes), name="gene")


def partial_genes(study: Study, genes: Sequence[str]) -> list[str]:
    """Those of them that some cohort lacks."""
    cohorts = study.with_genes(genes).cohorts
    return [gene for k, gene in enumerate(genes) if not all(cohort.measured[k] for cohort in cohorts)]


def partial_gene_notes(study: Study, genes: Sequence[str]) -> list[str]:
    """Names the genes of a signature that some of its cohorts lack."""
    partial, cohorts = partial_genes(study, genes), study.cohorts
    return [f"Of the signature's genes, not every cohort has {lacking_cohorts(partial, cohorts)}."] if partial else []
