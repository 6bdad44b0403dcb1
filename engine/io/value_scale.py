"""Decides whether values are counts, linear, logged or Ct, puts them on a log2 scale, and drops low-count genes."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pandas as pd

from genesift.engine.data.study import COUNTS, CT, LINEAR, LOG, Cohort, Study, ValueScale
from genesift.engine.errors import InputError
from genesift.engine.io.probes import ARRAY_PROBES, id_kind
from genesift.engine.io.qpcr import LAST_CYCLE, MOST_CYCLES, MayBeCtError, in_ct_range, may_be_ct, named_for_ct
from genesift.engine.names import counted, listing
from genesift.kernels.arrays import Floats

LARGEST_LOG = 40
"""No instrument has a range of 2⁴⁰."""
MANY_HIGH, FEW_HIGH = 0.05, 0.001
"""Shares of the values above ``LARGEST_LOG``. Many make a table linear, and so do a few at the end of a long tail."""
FEW_ROWS = 3
"""A single row of ages, or a code such as 999 for missing values, must not get a table logged twice."""
FEW_READS, MANY_GENES, MANY_VALUES = 10, 100, 1000
"""Among many genes, some have few reads. Whole numbers that are never so small are intensities with a floor."""
MANY_NEGATIVE, USUAL_Z = 0.1, 6
"""Z-scores and log ratios have this share of negative values, and three quarters of them are no larger than this."""
MOST_PER_MILLION = 3e6
"""No sample's TPM, CPM or FPKM sum to more."""
EVEN_DEPTHS, UNEVEN_DEPTHS = 1.1, 1.5
"""Ratios of the largest size factor to the smallest."""
USUAL_READS = 20
"""The median expressed gene has more reads than this, and a lower TPM or FPKM."""
PER_REFERENCE = 1000
"""Counts are scaled so that the reference genes have this geometric mean."""
SAMPLED_VALUES, SAMPLED_IDS = 1 << 22, 500
MIN_CPM, MIN_READS, MIN_SHARE = 1, 10, 0.1
"""A gene is expressed if it has this many counts per million and reads, in this share of the samples."""
MIN_GENES_TO_COMPARE = 100
"""With fewer, one sample may have no high value by chance."""
TREATMENTS = {
    COUNTS: ("read counts", "were transformed to log2(counts per million + 1)"),
    LINEAR: ("linear", "were transformed to log2(x + 1), with negative values set to 0"),
    LOG: ("log-transformed", "are used as they are"),
    CT: (
        "Ct values",
        f"were transformed to {LAST_CYCLE} − Ct, with no correction for the amount of RNA (use --reference-genes for "
        "that)",
    ),
}
"""What values of each kind are called, and what happens to them."""
_ON_REFERENCE_GENES = {
    COUNTS: f"were transformed to log2({PER_REFERENCE:,} × count / reference + 1), with each sample's geometric mean "
    "of",
    CT: "were transformed to −ΔCt, from each sample's mean Ct of",
}
_NORMALISED_NAME = re.compile(r"tpm|[fr]pkm|cpm|norm(?!al(?![iy]))|(?<![a-z])(uq|tmm|rpm)(?![a-z])", re.IGNORECASE)
_COUNTS_NAME = re.compile(r"counts?(?![a-z])|numreads|(?<![a-z])reads", re.IGNORECASE)


def implied_scale(by_format: str | None, axes: Iterable[pd.Index]) -> str | None:
    """What a table's format suggests, or else the ids on either of its axes: an array counts no reads."""
    kinds = (id_kind(list(map(str, ids[:: max(len(ids) // SAMPLED_IDS, 1)]))) for ids in axes)
    return by_format or (LINEAR if any(kind in ARRAY_PROBES for kind in kinds) else None)


def guess_scale(values: Floats, implied: str | None = None, file_name: str = "") -> str:
    """Counts, linear or logged, from samples × genes.

    ``implied`` is what the file's format suggests, though its values may have been logged.
    """
    values = _sampled(values)
    seen = values[~np.isnan(values)]
    positive = seen[seen > 0]
    if implied == COUNTS and (seen >= 0).all() and (positive % 1 == 0).all():
        return COUNTS
    if not _is_unlogged(values, seen) or is_centred(seen):
        return LOG
    if implied == LINEAR or (seen < 0).any():
        return LINEAR
    normalised = _NORMALISED_NAME.search(file_name)
    if implied == COUNTS or (_COUNTS_NAME.search(file_name) and not normalised and not _sum_to_a_million(values)):
        return COUNTS
    if values.shape[1] >= MANY_GENES and len(seen) >= MANY_VALUES and seen.min() >= FEW_READS:
        return LINEAR
    # Estimated counts have some fractions, and large intensities may be rounded to whole numbers.
    small = positive[positive < 100] if (positive < 100).any() else positive
    whole = float((small % 1 == 0).mean())
    return COUNTS if whole > 1 / 2 or (not normalised and _are_estimated_counts(values, positive, whole)) else LINEAR


def judge_scale(values: Floats, implied: str | None, source: str) -> str:
    """As ``guess_scale``, but ``ct`` wherever that is possible."""
    name = PurePath(source).name
    if implied in (None, CT) and (in_ct_range if implied else may_be_ct)(_sampled(values)):
        return CT
    looks = guess_scale(values, implied, name)
    return CT if looks == LOG and (implied == CT or named_for_ct(name)) else looks


def is_centred(values: Floats) -> bool:
    """Z-scores and log ratios are, even where an amplified gene has a few in the hundreds. Intensities are not."""
    seen = values[~np.isnan(values)]
    return bool((seen < 0).sum() > MANY_NEGATIVE * len(seen) and np.quantile(np.abs(seen), 3 / 4) <= USUAL_Z)


def _sampled(values: Floats) -> Floats:
    return values[:: max(values.size // SAMPLED_VALUES, 1)]


def _sum_to_a_million(values: Floats) -> bool:
    return bool(np.allclose(np.nansum(values, axis=1), 1e6, rtol=0.01))


def _are_estimated_counts(values: Floats, positive: Floats, whole: float) -> bool:
    """Of unlogged values that are mostly fractions. ``whole`` is the share of whole numbers among the small ones."""
    if values.shape[1] < MANY_GENES or _sum_to_a_million(values):
        return False
    # A gene whose reads all map to it alone has a whole count. Rounding to one decimal gives a tenth by chance.
    if whole > 1 / 4:
        return True
    depths = _depth_ratio(values)
    # Unlike intensities, counts have zeros, and go down to a few reads.
    sequenced = (values == 0).any() and (positive < FEW_READS).mean() > 0.01
    if sequenced and np.median(np.nansum(values, axis=1)) > MOST_PER_MILLION:
        return len(values) < FEW_ROWS or depths > EVEN_DEPTHS
    return bool(depths > UNEVEN_DEPTHS and np.median(positive) >= USUAL_READS)


def _depth_ratio(values: Floats) -> float:
    """How far whole samples differ by a factor: the lesser of what their sums and DESeq's size factors say."""
    expressed = values[:, (values > 0).all(axis=0)]
    if not expressed.size:
        return 1.0
    logs = np.log(expressed)
    factors = np.median(logs - logs.mean(axis=0), axis=1), np.log(np.nansum(values, axis=1))
    return float(np.exp(min(map(np.ptp, factors))))


def depth_cautions(cohort: Cohort, implied: str | None) -> list[str]:
    """Where values were judged linear, but may be counts."""
    if cohort.scale.kind != LINEAR or cohort.scale.stated or cohort.scale.floored or implied:
        return []
    values = np.exp2(_sampled(cohort.values)) - 1
    ratio = _depth_ratio(values)
    caution = (
        f"The values of {cohort.name} were treated as normalised, but whole samples differ by a factor of up to "
        f"{ratio:.1f}. If they are estimated counts, pass --scale counts to correct for sequencing depth; if not, "
        "--scale linear."
    )
    return [caution] if ratio > UNEVEN_DEPTHS and np.median(values[values > 0]) >= USUAL_READS else []


def _is_unlogged(values: Floats, seen: Floats) -> bool:
    high, least = seen[seen > LARGEST_LOG], min(FEW_ROWS, values.shape[1])
    if (values > LARGEST_LOG).any(axis=0).sum() < least or len(np.unique(high)) < least:
        return False
    below = np.count_nonzero((seen > LARGEST_LOG / 2) & (seen <= LARGEST_LOG))
    tail = below > len(high) / 3 and high.max() > 2 * LARGEST_LOG
    return len(high) > (FEW_HIGH if tail else MANY_HIGH) * len(seen)


def take_logs(values: Floats, kind: str, totals: Floats) -> None:
    """In place, on samples × genes. Intensities below the background are as low as can be, and not missing."""
    if kind == COUNTS:
        values *= 1e6 / totals[:, None]
    if kind == CT:
        np.subtract(totals[:, None], values, out=values)
    elif kind != LOG:
        np.maximum(values, 0, out=values)
        values += 1
        np.log2(values, out=values)


def undo_logs(values: Floats, kind: str, totals: Floats) -> Floats:
    """A copy of the values as they were stored, but for negative intensities."""
    if kind == LOG:
        return values.copy()
    if kind == CT:
        return totals[:, None] - values
    linear: Floats = np.exp2(values) - 1
    return linear * (totals[:, None] / 1e6) if kind == COUNTS else linear


def log_transformed(cohort: Cohort, stated: str | None, implied: str | None, has_tpm: bool = False) -> Cohort:
    """From a cohort with values as stored, whose array is given up."""
    looks = judge_scale(cohort.values, implied, cohort.source)
    if looks == CT and not stated and not (implied == CT and in_ct_range(cohort.values)):
        raise MayBeCtError(cohort.source, cohort.values)
    scale = ValueScale(stated or looks, looks, stated is not None, has_tpm=has_tpm)
    return _on_scale(cohort, _maxima_table(cohort), scale)


def read_as(cohort: Cohort, kind: str, totals: Floats | None = None) -> Cohort:
    """The cohort as it would be had its stored values been taken for this kind, and had it these ``totals``."""
    assert cohort.totals is not None
    maxima = undo_logs(_maxima_table(cohort), cohort.scale.kind, cohort.totals)
    stored = replace(cohort, values=undo_logs(cohort.values, cohort.scale.kind, cohort.totals))
    return _on_scale(stored, maxima, cohort.scale._replace(kind=kind), totals)


def _on_scale(cohort: Cohort, maxima: Floats, scale: ValueScale, totals: Floats | None = None) -> Cohort:
    if totals is None:
        totals = np.full(len(cohort), float(LAST_CYCLE)) if scale.kind == CT else cohort.totals
    assert totals is not None
    if scale.kind == COUNTS:
        _check_counts(cohort, totals)
    if scale.kind == CT:
        _check_cycles(cohort)
    elif (
        scale.looks != CT and (scale.kind == LOG) == (scale.looks == LOG) and len(cohort.genes) >= MIN_GENES_TO_COMPARE
    ):
        _check_one_scale(cohort, scale)
    if scale.kind == LINEAR:
        scale = scale._replace(floored=scale.floored + sum(int(np.count_nonzero(row < 0)) for row in cohort.values))
    for values in (cohort.values, maxima):
        take_logs(values, scale.kind, totals)
    by_gene = dict(zip(cohort.probe_maxima, maxima.T, strict=True))
    return replace(cohort, scale=scale, probe_maxima=by_gene, totals=totals)


def _maxima_table(cohort: Cohort) -> Floats:
    return np.array(list(cohort.probe_maxima.values()), np.float64).reshape(-1, len(cohort)).T


def _check_counts(cohort: Cohort, totals: Floats) -> None:
    if np.fmin.reduce(cohort.values, axis=None) < 0:
        raise InputError(f"{cohort.source} has negative values, so it does not hold counts. Use --scale linear or log.")
    if (totals <= 0).any():
        empty = listing(cohort.samples["sample"][totals <= 0])
        raise InputError(f"{cohort.source} has no reads at all for {empty}. Remove such samples from it and its sheet.")


def _check_cycles(cohort: Cohort) -> None:
    if (highest := np.fmax.reduce(cohort.values, axis=None)) > MOST_CYCLES:
        raise InputError(
            f"{cohort.source} has values up to {highest:g}, which is too high for a Ct. If that is a code for a "
            "failed reaction, write it as Undetermined or NA. If these are not Ct values, give another --scale."
        )


def _check_one_scale(cohort: Cohort, scale: ValueScale) -> None:
    """A table may have been pasted together from logged and unlogged parts, and still look like one of them."""
    values, highest = cohort.values, np.fmax.reduce(cohort.values, axis=1, initial=0)
    if scale.looks == LOG:
        high = np.flatnonzero(highest > max(LARGEST_LOG, 10 * np.median(highest)))
        outliers = [k for k in high if guess_scale(values[k : k + 1]) != LOG]
    else:
        low = np.flatnonzero((highest <= LARGEST_LOG) & (10 * highest < highest.max()))
        outliers = [k for k in low if (values[k] % 1 > 0).any()]
    if outliers:
        logged = np.isin(np.arange(len(cohort)), outliers, invert=scale.looks == LOG)
        fewer, look = (logged, "log-transformed") if logged.mean() <= 1 / 2 else (~logged, "untransformed")
        raise InputError(
            f"{cohort.source}: the values of {listing(cohort.samples['sample'][fewer])} appear to be {look}, and "
            "those of the other samples do not. Put all on one scale, or give them as separate cohorts."
        )


def scale_notes(cohorts: Sequence[Cohort]) -> list[str]:
    groups: dict[ValueScale, list[Cohort]] = {}
    for cohort in cohorts:
        groups.setdefault(cohort.scale._replace(has_tpm=False, floored=0), []).append(cohort)
    notes = []
    for scale, members in groups.items():
        (name, treatment), names = TREATMENTS[scale.kind], [cohort.name for cohort in members]
        if scale.reference_genes:
            name = "counts" if scale.kind == COUNTS else name
            treatment = f"{_ON_REFERENCE_GENES[scale.kind]} {listing(scale.reference_genes, 10)}"
        if scale.kind == LINEAR and (floored := sum(cohort.scale.floored for cohort in members)):
            treatment = f"were transformed to log2(x + 1), with {counted(floored, 'negative value')} set to 0"
        if scale.stated or scale.kind != scale.looks:
            reading = f"were read as {name}, {'as --scale specifies' if scale.stated else 'as in training'}"
        else:
            reading = f"appear to be {name}"
        override = "" if scale.stated else " --scale overrides this."
        notes.append(f"The values of {listing(names, 10)} {reading}, and {treatment}.{override}")
    return notes


def without_low_count_genes(study: Study) -> Study:
    """For learning only, and also without reference genes. Samples to be scored keep them all."""
    cohorts, notes = [], []
    for cohort in study.cohorts:
        if references := cohort.scale.reference_genes:
            cohort = cohort.with_genes(cohort.genes[~cohort.genes.isin(references)])
            if cohort.genes.empty:
                raise InputError(f"{cohort.source} has no genes but its reference genes. Name fewer of them.")
        if cohort.scale.kind == COUNTS and cohort.totals is not None:
            # A gene that is on in a small class alone must stay, so that class's size caps the number.
            smaller = min(filter(None, (rows.sum() for rows in study.outcome.groups(cohort.y))), default=0)
            needed = max(2, int(min(MIN_SHARE * len(cohort), smaller / 2)))
            floor = np.log2(np.maximum(MIN_CPM, MIN_READS * (1e6 / cohort.totals)) + 1)
            expressed = (cohort.values >= floor[:, None]).sum(axis=0) >= needed
            rule = f"{MIN_READS} reads and {MIN_CPM} per million in {needed:,} samples"
            if not expressed.any():
                raise InputError(f"{cohort.source}: no gene has {rule}. If these are not counts, say so with --scale.")
            if low_count := int((~expressed).sum()):
                notes.append(
                    f"{cohort.name}: left out {counted(low_count, 'low-count gene')}, which did not reach {rule}."
                )
            cohort = cohort.with_genes(cohort.genes[expressed])
        cohorts.append(cohort)
    return study.with_cohorts(cohorts).with_warnings(notes)


def low_count_hint(study: Study) -> str:
    """To follow a sentence on genes that a training study lacks."""
    counts = any(cohort.scale.kind == COUNTS for cohort in study.cohorts)
    return " Low-count genes have been filtered out of tables of counts." if counts else ""
