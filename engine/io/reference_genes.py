"""Normalises each sample on its own reference genes: a qPCR's, or NanoString's control probes."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import as_labels
from genesift.engine.data.study import COUNTS, CT, Cohort, values_of
from genesift.engine.errors import InputError
from genesift.engine.io.formats.expression_table import AssayDesign
from genesift.engine.io.gene_ids.identity import match_genes
from genesift.engine.io.value_scale import PER_REFERENCE, TREATMENTS, read_as, undo_logs
from genesift.engine.names import counted, listing
from genesift.engine.options.groups import Names

_SPIKED = re.compile(r"(POS_[A-F]|NEG_[A-H])([ (._]+[\d.]+\)?)?", re.IGNORECASE)
"""NanoString's positive and negative controls, with or without their concentration: POS_A(128)."""


def as_names(given: Names) -> list[str]:
    return [name for text in as_labels(given) for name in map(str.strip, text.split(",")) if name]


def normalised(
    cohort: Cohort, asked: Sequence[str], design: AssayDesign, *, strict: bool
) -> tuple[Cohort, list[str], list[str]]:
    """On the genes that were asked for, or else on NanoString's controls. Also returns notes and cautions.

    Positive controls correct a lane's efficiency. Housekeeping genes correct that too, and the amount of RNA.
    """
    genes, cautions = cohort.genes.tolist(), []
    spiked = [gene for gene in genes if _SPIKED.fullmatch(gene)]
    housekeeping, others = (_among(cohort, names) for names in (design.housekeeping, design.controls))
    references = list(asked) if cohort.scale.kind in (COUNTS, CT) else []
    if asked and not references:
        cautions.append(
            f"--reference-genes was not used for {cohort.name}: it is for Ct values and counts, and its values are "
            f"{TREATMENTS[cohort.scale.kind][0]}."
        )
    if cohort.scale.kind == COUNTS and not references:
        references = housekeeping or [gene for gene in spiked if gene.upper().startswith("POS")]
        if references and not housekeeping:
            cautions.append(
                f"{cohort.name} was normalised on its positive controls alone, which do not correct for the amount of "
                "RNA. Name its housekeeping genes with --reference-genes."
            )
    if references:
        cohort = on_reference_genes(cohort, references, strict=strict)
    unused = sorted({*spiked, *housekeeping, *others} - {*cohort.scale.reference_genes})
    if not unused:
        return cohort, [], cautions
    if len(unused) == len(genes):
        raise InputError(f"{cohort.source} holds only control probes. Give a table with the endogenous genes too.")
    note = f"{cohort.name}: left out {counted(len(unused), 'control probe')}: {listing(unused)}."
    return cohort.with_genes(cohort.genes.difference(pd.Index(unused), sort=False)), [note], cautions


def on_reference_genes(cohort: Cohort, genes: Sequence[str], *, strict: bool = False) -> Cohort:
    """From Ct values or counts. The reference genes stay in the cohort, but are never used for training.

    A sample in which they failed is left without values and a total. If ``strict``, it is an error.
    """
    assert cohort.totals is not None
    if absent := lacking(cohort, genes):
        raise InputError(
            f"{cohort.source} lacks the reference genes {listing(absent)}. Measure them too, or name others with "
            "--reference-genes."
        )
    names, kind = tuple(_among(cohort, genes)), cohort.scale.kind
    stored = undo_logs(values_of(cohort.collapse_by_max(), names), kind, cohort.totals).round(9)
    # A mean over the others would shift all of a sample's genes.
    failed = np.isnan(stored).any(axis=1) | ((stored < 1).all(axis=1) & (kind == COUNTS))
    if failed.all() or (strict and failed.any()):
        raise InputError(
            f"{cohort.source}: the reference genes {listing(names)} were not all detected in "
            f"{listing(cohort.samples['sample'].to_numpy()[failed])}, so they cannot be normalised. Remove such "
            "samples, or name other genes with --reference-genes."
        )
    if kind == CT:
        totals = stored.mean(axis=1)
    else:
        totals = np.exp(np.log(np.maximum(stored, 1)).mean(axis=1)) * (1e6 / PER_REFERENCE)
    rescaled = read_as(cohort, kind, np.where(failed, np.nan, totals))
    return replace(rescaled, scale=cohort.scale._replace(reference_genes=names))


def failure_cautions(cohort: Cohort) -> list[str]:
    if not cohort.scale.reference_genes or cohort.totals is None or not (failed := np.isnan(cohort.totals)).any():
        return []
    return [
        f"{cohort.name}: no prediction for {listing(cohort.samples['sample'][failed])}, in which the reference genes "
        f"{listing(cohort.scale.reference_genes)} were not all detected. Measure them again."
    ]


def lacking(cohort: Cohort, genes: Sequence[str]) -> list[str]:
    return [gene for gene in genes if not _among(cohort, [gene])]


def _among(cohort: Cohort, genes: Sequence[str]) -> list[str]:
    """Those that the cohort has, as it spells them."""
    indices = match_genes(genes, cohort.genes.tolist(), listed=True).tolist() if genes else []
    return sorted({cohort.genes[k] for k in indices if k >= 0})
