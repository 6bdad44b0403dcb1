"""Corrects read counts for composition, by TMM (Robinson and Oshlack 2010) against a reference profile.

A few abundant genes that rise take reads from all others, which then seem to fall. So a sample is divided by an
effective library size in place of its sum. That follows from its own counts and the profile, which a signature stores.
"""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from genesift.engine.data.study import COUNTS, LINEAR, LOG, SAMPLE, Cohort, CountProfile, Study
from genesift.engine.errors import Rank
from genesift.engine.names import listing, match_ids
from genesift.kernels.arrays import Bools, Floats

RATIO_TRIM, LEVEL_TRIM = 0.3, 0.05
"""The shares of M and of A values that are left out at each end, as in edgeR."""
MIN_GENES, STORED_GENES = 50, 2000
"""Fewer genes may all be markers. A profile that is to be stored takes the second number from each cohort."""
MIN_EXPECTED = 10
"""Reads. A gene that should have fewer is often 0, and leaving out its zeros alone would bias the ratios upward."""
MIN_DETECTED, MIN_LEVEL = 0.5, 1.0
"""A reference gene has reads in this share of a cohort's samples, and there this mean log2(CPM + 1)."""
PROFILE_GENES, ENOUGH_GENES = 1000, 200
"""Where those rules leave a profile, or a sample, fewer genes, the best of the others make up these numbers."""


def corrected_for_training(study: Study) -> Study:
    """On a profile of the samples that will be used for training."""
    outcome = study.outcome
    training = (c.take(outcome.known(c.y)) for c in study.cohorts if _has_reads(c) and outcome.has_contrast(c.y))
    return _corrected_on(study, count_profile(list(training), STORED_GENES))


def corrected_together(study: Study) -> Study:
    """On one profile of all samples, so that cohorts can be compared."""
    return _corrected_on(study, count_profile(list(filter(_has_reads, study.cohorts)), None))


def _corrected_on(study: Study, profile: CountProfile | None) -> Study:
    return _with_notes(study, [corrected(c, profile) if profile and _has_reads(c) else c for c in study.cohorts])


def corrected_apart(study: Study) -> Study:
    """For tests within cohorts: each on its own profile, of all its expressed genes."""
    profiles = [count_profile([cohort], None) if _has_reads(cohort) else None for cohort in study.cohorts]
    return _with_notes(study, [corrected(c, p) if p else c for c, p in zip(study.cohorts, profiles, strict=True)])


def corrected_as_trained(study: Study, profile: CountProfile | None, kind: str, scaling: str) -> Study:
    """New samples. Sample scaling takes out the depth of an assay that has too few genes for this."""
    if not profile:
        return study
    return _with_notes(study, [on_profile(c, profile, kind) for c in study.cohorts], warn=scaling != SAMPLE)


def on_profile(cohort: Cohort, profile: CountProfile | None, kind: str) -> Cohort:
    """New counts, or new counts per million if the ``kind`` of all training values was counts."""
    if not profile or cohort.count_profile:
        return cohort
    if _has_reads(cohort):
        return corrected(cohort, profile)
    if kind == COUNTS and cohort.scale.kind in (LINEAR, LOG) and (rows := _per_million(cohort)).any():
        factors = np.ones(len(cohort))
        factors[rows] = _factors(cohort.take(rows), np.full(rows.sum(), 1e6), profile)
        return _multiplied(cohort, factors, profile)
    return cohort


def _has_reads(cohort: Cohort) -> bool:
    """Reference genes have normalised a cohort already, and a user may have centred a study's values."""
    plain = cohort.scale.kind == COUNTS and not cohort.scale.reference_genes and cohort.totals is not None
    return plain and bool(np.fmin.reduce(cohort.values, axis=None) >= 0)


def _per_million(cohort: Cohort) -> Bools:
    """Which samples, each assessed alone, hold a whole table of counts per million."""
    sums = [np.nansum(np.exp2(np.minimum(sample, 21)) - 1) for sample in cohort.values]
    return np.asarray(np.isclose(sums, 1e6, rtol=0.05) & ~(cohort.values < 0).any(axis=1))


def count_profile(cohorts: Sequence[Cohort], most: int | None) -> CountProfile | None:
    """The mean of the cohorts' levels, over the genes of any. Each is first shifted onto the one with most genes."""
    own = sorted((levels for levels in map(_levels, cohorts) if len(levels) >= MIN_GENES), key=len, reverse=True)
    if not own:
        return None
    shifts = [(own[0] - levels).dropna() for levels in own]
    aligned = [levels + (shift.median() if len(shift) else 0) for levels, shift in zip(own, shifts, strict=True)]
    # Names alone choose among the genes, so cohorts mostly choose the same ones.
    genes = sorted({gene for levels in own for gene in sorted(levels.index, key=_name_key)[:most]})
    return CountProfile(tuple(genes), tuple(pd.concat(aligned, axis=1).mean(axis=1)[genes].round(4).tolist()))


def _name_key(gene: str) -> int:
    return zlib.crc32(gene.encode(errors="replace"))


def _levels(cohort: Cohort) -> "pd.Series[float]":
    """The log2 CPM of the reference genes: a geometric mean, over the samples that have reads of the gene."""
    values = cohort.collapse_by_max().values
    detected = (seen := values > 0).sum(axis=0)
    means = values.sum(axis=0, where=seen) / np.maximum(detected, 1)
    usable = (detected >= MIN_DETECTED * len(cohort)) & (means >= MIN_LEVEL)
    usable[np.lexsort([-means, -detected, ~usable])[: min(PROFILE_GENES, np.count_nonzero(detected))]] = True
    return pd.Series(np.log2(np.exp2(means[usable]) - 1), cohort.genes[usable])


def needs_no_sum(cohort: Cohort, profile: CountProfile | None) -> bool:
    """Whether an excerpt of a table has so many reference genes that they give its samples' depths."""
    return profile is not None and bool((match_ids(profile.genes, cohort.genes.tolist()) >= 0).sum() >= ENOUGH_GENES)


def corrected(cohort: Cohort, profile: CountProfile) -> Cohort:
    """Counts, with effective library sizes as their ``totals``."""
    assert cohort.totals is not None
    factors = _factors(cohort, cohort.totals, profile)
    return replace(_multiplied(cohort, factors, profile), totals=cohort.totals / factors)


def _factors(cohort: Cohort, totals: Floats, profile: CountProfile) -> Floats:
    """Each sample's sum over its effective library size. 1 for a sample with reads of too few reference genes."""
    columns = match_ids(profile.genes, cohort.genes.tolist())
    columns, reference = columns[columns >= 0], np.exp2(profile.levels)[columns >= 0]
    # Sample by sample, so that each is the same to the last bit in any batch. Rounding undoes the logarithm's noise.
    sizes = [
        library_size(((np.exp2(sample[columns]) - 1) * (total / 1e6)).round(6), reference) or total
        for sample, total in zip(cohort.collapse_by_max().values, totals, strict=True)
    ]
    return np.asarray(totals / np.array(sizes), np.float64)


def _multiplied(cohort: Cohort, factors: Floats, profile: CountProfile) -> Cohort:
    if not (changed := np.flatnonzero(factors != 1)).size:
        return cohort
    values, maxima = cohort.values.copy(), np.array(list(cohort.probe_maxima.values())).reshape(-1, len(cohort))
    for k in changed:
        for logs in (values[k], maxima[:, k]):
            logs[:] = np.log2((np.exp2(logs.copy()) - 1) * factors[k] + 1)
    by_gene = dict(zip(cohort.probe_maxima, maxima, strict=True))
    return replace(cohort, values=values, probe_maxima=by_gene, count_profile=profile)


def library_size(counts: Floats, reference: Floats) -> float | None:
    """The depth at which most of a sample's ``counts`` are the ``reference``'s counts per million."""
    if (seen := counts > 0).sum() < MIN_GENES:
        return None
    depth = np.nansum(counts) / reference[~np.isnan(counts)].sum()
    counts, expected = counts[seen], reference[seen] * depth
    used = expected >= min(MIN_EXPECTED, np.sort(expected)[-min(ENOUGH_GENES, len(expected))])
    counts, expected = counts[used], expected[used]
    ratios = np.log2(counts / expected)
    kept = _within(ratios, RATIO_TRIM) & _within(counts * expected, LEVEL_TRIM)
    # The inverse of a log ratio's Poisson variance.
    weights = 1 / (1 / counts[kept] + 1 / expected[kept])
    return float(1e6 * depth * np.exp2((weights * ratios[kept]).sum() / weights.sum()))


def _within(values: Floats, trim: float) -> Bools:
    ordered, cut = np.sort(values), int(trim * len(values))
    return np.asarray((values >= ordered[cut]) & (values <= ordered[-1 - cut]))


def _with_notes(study: Study, cohorts: Sequence[Cohort], *, warn: bool = True) -> Study:
    notes, cautions = [], []
    if done := [cohort.name for cohort in cohorts if cohort.count_profile]:
        notes.append(f"The library sizes of {listing(done, 10)} were corrected for composition, by TMM.")
    if left := [cohort.name for cohort in cohorts if warn and not cohort.count_profile and _has_reads(cohort)]:
        cautions.append(
            f"The counts of {listing(left)} were not corrected for composition, which needs {MIN_GENES} expressed "
            "genes of the reference profile. An abundant gene that rises makes the others seem to fall. For a panel, "
            "name housekeeping genes with --reference-genes."
        )
    return study.with_cohorts(cohorts).with_warnings(notes, cautions, Rank.LIMITATION)
