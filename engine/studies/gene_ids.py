"""What can be told from the look of a table's feature ids."""

import re
from collections.abc import Collection

from genesift.engine.names import as_list, counted, listing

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
_OTHER_KINDS = {
    "methylation probes": re.compile(r"cg\d{8}"),
    "miRNA names": re.compile(r"([a-z]{3}[-._])?(mir|let)[-._].+", re.IGNORECASE),
}

_MONTH = r"(jan|feb|m[aä]r|mrz|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
_DATE = re.compile(
    rf"\d\d?(-|\. ?| ){_MONTH}([- ]\d{{2,4}})?|(mar|sep|oct|dec|nov|apr|feb)[- ]\d\d"
    r"|(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{2,4})([ T]00:00(:00)?)?",
    re.IGNORECASE,
)
_DAY_NUMBER = re.compile(r"(3[6-9]|4\d)\d{3}")
"""A date from 1998 to 2036 as Excel counts days, which is what shows once the cell's format is cleared."""


def id_kind(ids: Collection[str]) -> str:
    kinds, ids = (PROBE_KINDS | _OTHER_KINDS).items(), as_list(ids)
    return next((kind for kind, form in kinds if 2 * sum(bool(form.fullmatch(n)) for n in ids) > len(ids)), SYMBOLS)


def date_cautions(genes: Collection[str], cohort: str) -> list[str]:
    """They are not mended, since 1-Mar may have been MARCH1 or MARC1."""
    days = [gene for gene in genes if _DAY_NUMBER.fullmatch(gene)]
    dates = [gene for gene in genes if _DATE.fullmatch(gene)] + (days if days and id_kind(genes) == SYMBOLS else [])
    caution = (
        f"{cohort} has {counted(len(dates), 'gene id')} that Excel seems to have turned into dates, as it does to "
        f"SEPT2 and MARCH1: {listing(dates, 40)}. They will not match those genes in other data, and one date may "
        "stand for two genes. Restore the symbols from the original file."
    )
    return [caution] if dates else []
