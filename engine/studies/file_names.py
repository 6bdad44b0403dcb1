"""Samples that are named after files."""

import re
from pathlib import Path

_TOOL_ENDINGS = re.compile(
    r"([._-]?(ReadsPerGene|Aligned|rna_seq\.augmented_star_gene_counts)\b.*"
    r"|([._](gz|txt|tsv|tab|out|counts?|htseq|featurecounts|bam|sam|cram|sorted|cel))+)$",
    re.IGNORECASE,
)
_ACCESSION = re.compile(r"GSM\d+(?=_)")


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def unpacked(path: Path) -> Path:
    """The file's name without any ``.gz``."""
    return path.with_suffix("") if is_gzipped(path) else path


def ending(path: Path) -> str:
    """In lower case, and before any ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def sample_of_file(path: str) -> str:
    """A file's name without what the tools added. Where nothing is left, its folder names the sample."""
    names = (_TOOL_ENDINGS.sub("", part) for part in reversed(re.split(r"[/\\]", path)))
    return next(filter(None, names), path)


def file_key(name: str) -> str:
    """What a sample's id and the names of its files have in common. GEO starts such names with the accession."""
    sample = sample_of_file(name)
    accession = _ACCESSION.match(sample)
    return (accession.group() if accession else sample).casefold()
