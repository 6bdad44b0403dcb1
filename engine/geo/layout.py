"""Where GEO keeps a record's files, as paths under its root."""

import re

from genesift.engine.errors import InputError
from genesift.engine.names import quoted

NCBI = "https://ftp.ncbi.nlm.nih.gov/geo/"
NUMBER = "[1-9][0-9]{0,8}"

_FOLDERS = {"GSE": "series", "GPL": "platforms"}


def as_accession(text: str) -> str:
    accession = text.strip().upper()
    if not re.fullmatch(f"(GSE|GPL){NUMBER}", accession):
        raise InputError(f"{quoted(text)} is no GEO series or platform. Give an accession such as GSE10072 or GPL96.")
    return accession


def folder(accession: str, kind: str) -> str:
    """Records lie in ranges, named by ``nnn`` for the last three digits: GSE10nnn, and GPLnnn for GPL96."""
    prefix, digits = accession[:3], accession[3:]
    return f"{_FOLDERS[prefix]}/{prefix}{digits[:-3]}nnn/{accession}/{kind}/"


def matrix_names(series: str, page: str) -> list[str]:
    """The series' matrices that a folder's page links to. No other name is taken, so none can lead out of the cache."""
    name = rf"{series}(?:-GPL{NUMBER})?_series_matrix\.txt\.gz"
    return sorted(set(re.findall(rf"""(?i:href)=["'](?:[^"']{{0,300}}/)?({name})["']""", page)))
