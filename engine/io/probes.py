"""Tells the kind of a table's feature ids, and gives probes their genes by a platform's annotation."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from genesift.engine.errors import InputError
from genesift.engine.names import MISSING_WORDS, as_list, counted, listing, loose_key, match_ids

COUNT_SUMMARIES = frozenset(
    {
        *("__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"),
        *("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique"),
        *("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"),
    }
)
"""The rows in which HTSeq, old and new, and STAR count the reads that went to no gene."""
OTHER_FEATURES = "__other_features"
"""The row for the reads of features that a table no longer lists. It is no gene, but it counts in a sample's sum."""
ENSEMBL = re.compile(r"(ENS[A-Z]*[GT]\d{6,})(\.\d+)?")
SYMBOLS, NUMBERS = "gene symbols or other names", "numbers (Entrez ids, or a platform's rows)"
ARRAY_PROBES = {
    "Affymetrix probe sets": re.compile(r".+_[as]t|TC\w+\.[a-z]{2}\.\d"),
    "Illumina probes": re.compile(r"ILMN_\d+"),
    "Agilent probes": re.compile(r"A_\d\d_P\d+"),
}
PROBE_KINDS = ARRAY_PROBES | {"Ensembl ids": ENSEMBL, NUMBERS: re.compile(r"\d+")}
"""The kinds of id that ``--platform`` can turn into symbols."""
MIRNA = re.compile(r"([a-z]{3}[-._])?(mir|let)[-._].+", re.IGNORECASE)
_OTHER_KINDS = {"methylation probes": re.compile(r"cg\d{8}"), "miRNA names": MIRNA}
_MONTH = r"(jan|feb|m[aä]r|mrz|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
EXCEL_DATE = re.compile(
    rf"\d\d?(-|\. ?| ){_MONTH}([- ]\d{{2,4}})?|(mar|sep|oct|dec|nov|apr|feb)[- ]\d\d"
    r"|(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{2,4})([ T]00:00(:00)?)?",
    re.IGNORECASE,
)
_DAY_NUMBER = re.compile(r"(3[6-9]|4\d)\d{3}")
"""A date from 1998 to 2036 as Excel counts days, which is what shows once the cell's format is cleared."""
NO_PLATFORM = "none"
"""The ``--platform`` that keeps a file's ids, though it or HGNC gives their genes."""
MIN_FIT = 0.5
"""A platform fits a table if they share this much of the shorter one's ids."""
_NO_GENE = {"---", *map(str.lower, MISSING_WORDS)}


def id_kind(ids: Collection[str]) -> str:
    kinds, ids = (PROBE_KINDS | _OTHER_KINDS).items(), as_list(ids)
    return next((kind for kind, form in kinds if 2 * sum(bool(form.fullmatch(n)) for n in ids) > len(ids)), SYMBOLS)


def date_cautions(genes: Collection[str], cohort: str) -> list[str]:
    """They are not mended, since 1-Mar may have been MARCH1 or MARC1."""
    days = [gene for gene in genes if _DAY_NUMBER.fullmatch(gene)]
    dates = [gene for gene in genes if EXCEL_DATE.fullmatch(gene)] + (
        days if days and id_kind(genes) == SYMBOLS else []
    )
    caution = (
        f"{cohort} has {counted(len(dates), 'gene id')} that Excel seems to have turned into dates, as it does to "
        f"SEPT2 and MARCH1: {listing(dates, 40)}. They will not match those genes in other data, and one date may "
        "stand for two genes. Restore the symbols from the original file."
    )
    return [caution] if dates else []


class Dropped(Enum):
    CONTROL = "controls"
    UNMAPPED = "without a gene"
    SEVERAL = "with several genes"


class Platform(NamedTuple):
    source: str
    genes: dict[str, str | Dropped]
    """By probe."""
    accession: str = ""
    absent_rows: int = 0
    """How many more rows its file declares than it holds."""


class Platforms(NamedTuple):
    """Those that a table could be mapped by."""

    given: Sequence[Platform] = ()
    own: Platform | None = None
    """From the table's own file. A given one that fits comes first."""
    accession: str = ""
    """Of the platform that the table's file names."""
    keep_ids: bool = False
    """Whether the user wants the table's own ids, and not even HGNC's symbols for them."""


class Mapped(NamedTuple):
    genes: list[str | None]
    """None for a probe that is dropped."""
    notes: Sequence[str] = ()
    cautions: Sequence[str] = ()


def make_platform(
    source: str,
    probes: Sequence[str],
    cells: Sequence[str],
    controls: Collection[str] = (),
    accession: str = "",
    declared_rows: int = 0,
) -> Platform:
    """A probe has several genes if its cell lists them between ``///``, or if it has several rows."""
    genes: dict[str, str | Dropped] = {}
    for probe, cell in zip(probes, cells, strict=True):
        key = _unversioned(probe)
        before = genes.get(key, Dropped.UNMAPPED)
        names = {name for part in cell.split("///") if (name := part.strip()).lower() not in _NO_GENE}
        names |= {before} if isinstance(before, str) else set()
        if probe in controls or probe.upper().startswith("AFFX"):
            genes[key] = Dropped.CONTROL
        elif len(names) > 1 or before is Dropped.SEVERAL:
            genes[key] = Dropped.SEVERAL
        elif key:
            genes[key] = names.pop() if names else before
    return Platform(source, genes, accession, max(declared_rows - len(probes), 0))


def map_probes(ids: Sequence[str], platforms: Platforms, cohort: str, source: str) -> Mapped:
    """Each id's gene. A table that already has a platform's genes for ids keeps them."""
    platform = _choose(ids, platforms, source)
    if platform is None:
        note = f"{cohort}: its ids are kept, since they are the platform's genes and not its probes."
        return Mapped(list(ids), [note] if platforms.given else [])
    found = _look_up(ids, platform)
    if platform.absent_rows and (absent := [name for name, gene in zip(ids, found, strict=True) if gene is None]):
        raise InputError(
            f"{platform.source} is truncated: it lacks {counted(platform.absent_rows, 'row')} that it declares, and "
            f"{source} has the probes {listing(absent)}, which it does not list. Download the complete platform file."
        )
    genes = [gene if isinstance(gene, str) else None for gene in found]
    if not any(genes):
        raise InputError(
            f"{platform.source} gives no gene for any probe of {source}. Give another --platform, or none."
        )
    dropped = Counter(gene or Dropped.UNMAPPED for gene in found if not isinstance(gene, str))
    reasons = ", ".join(f"{dropped[reason]:,} {reason.value}" for reason in Dropped)
    note = (
        f"{cohort}: {len(ids) - dropped.total():,} of {counted(len(ids), 'probe')} map to "
        f"{counted(len(set(genes) - {None}), 'gene')} by {platform.source}. Left out: {reasons}."
    )
    return Mapped(genes, [note], _check_accession(ids, platform, platforms.accession, source))


def _choose(ids: Sequence[str], platforms: Platforms, source: str) -> Platform | None:
    if not platforms.given:
        return platforms.own
    keys = set(map(loose_key, ids))

    def overlap(names: Iterable[object]) -> float:
        """As a share of the shorter list."""
        others = {loose_key(name) for name in set(names) if isinstance(name, str)}
        return len(keys & others) / max(min(len(keys), len(others)), 1)

    fits = [(p, overlap(p.genes), overlap(p.genes.values())) for p in platforms.given]
    fitting = [p for p, as_probes, as_genes in fits if as_probes >= max(MIN_FIT, as_genes)]
    fitting = [p for p in fitting if p.accession and p.accession == platforms.accession] or fitting
    if fitting:
        return fitting[0] if len(fitting) == 1 else _best_coverage(ids, fitting, source)
    if platforms.own:
        return platforms.own
    if any(
        as_genes >= MIN_FIT or (as_genes > as_probes and id_kind(ids) == SYMBOLS) for _, as_probes, as_genes in fits
    ):
        return None
    first, named = platforms.given[0], f" It was measured on {platforms.accession}." if platforms.accession else ""
    raise InputError(
        f"{source} does not match {listing(p.source for p in platforms.given)}: its ids look like "
        f"{listing(ids[:3])}, and the platform's like {listing(list(first.genes)[:3])}.{named} Give its own platform "
        "with --platform."
    )


def _best_coverage(ids: Sequence[str], fitting: Sequence[Platform], source: str) -> Platform:
    """Sister arrays share probes, and agree on them. Platforms that merely number their rows do not."""
    found = [(platform, _look_up(ids, platform)) for platform in fitting]
    found.sort(key=lambda one: (one[1].count(None), one[0].source))
    (best, genes), *others = found
    pairs = (pair for _, theirs in others for pair in zip(genes, theirs, strict=True))
    votes = Counter(a == b for a, b in pairs if isinstance(a, str) and isinstance(b, str))
    if votes[False] > votes[True]:
        raise InputError(
            f"{source}: its ids match {listing((p.source for p, _ in found))}, which map them to different genes. "
            "Name each cohort's platform in a study.toml."
        )
    return best


def _check_accession(ids: Sequence[str], platform: Platform, measured_on: str, source: str) -> list[str]:
    if not (measured_on and platform.accession) or measured_on == platform.accession:
        return []
    fault = f"{source} was measured on {measured_on}, but {platform.source} annotates {platform.accession}"
    if id_kind(ids) == NUMBERS:
        raise InputError(f"{fault}, whose row numbers mean other probes. Give --platform the file of {measured_on}.")
    return [f"{fault}. That is valid only if each probe id names the same probe on both platforms."]


def _look_up(ids: Sequence[str], platform: Platform) -> list[str | Dropped | None]:
    """None for an id that the platform does not list."""
    genes, keys = list(platform.genes.values()), [_unversioned(name) for name in ids]
    distinct = list(dict.fromkeys(keys))
    indices = dict(zip(distinct, match_ids(distinct, list(platform.genes)).tolist(), strict=True))
    return [genes[indices[key]] if indices[key] >= 0 else None for key in keys]


def _unversioned(name: str) -> str:
    found = ENSEMBL.fullmatch(name)
    return found[1] if found else name
