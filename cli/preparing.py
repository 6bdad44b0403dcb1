"""The commands that get data ready: downloads, and raw arrays."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, echo

import genesift
from genesift.cli.options import Group, option, results, with_options
from genesift.cli.running import run, talking_to_the_user

ARRAYS: Group = {
    "cdf": option(Path, "The layout of the CEL files' chip, text or binary."),
    "chip": option(str, "The chip that the CDF is for, if it has another name than in the CEL files."),
    "channel": option(str, "Where two-colour Agilent arrays have their samples.", shown="green", metavar="green|red"),
}
DOWNLOADS: Group = {
    "cache": option(Path, "The folder for the files.", shown="GENESIFT_CACHE, or your user's cache folder"),
    "server": option(str, "The address of GEO's files, or of a mirror.", shown="GENESIFT_GEO_SERVER, or NCBI's"),
    "timeout": option(int, "Seconds to wait for a silent server.", shown="60"),
    "retries": option(int, "Further tries for each file.", shown="4"),
    "refresh": option(bool, "Fetch files again though they are in the cache.", "--refresh"),
}


@with_options(ARRAYS, results("normalize"))
def normalize(
    data: Annotated[
        list[Path],
        Argument(help="CEL, Agilent or Illumina files, plain or gzipped, or their folder.", show_default=False),
    ],
    **options: Any,
) -> None:
    """Turn raw microarray files into a table of log2 expression, by RMA."""
    run("normalize", data=data, **options)


@with_options(DOWNLOADS)
def fetch(
    accessions: Annotated[list[str], Argument(help="Series (GSE10072) or platforms (GPL96).", show_default=False)],
    **options: Any,
) -> None:
    """Download GEO series and their platforms into a cache."""
    with talking_to_the_user():
        result = genesift.fetch(accessions, **{name: value for name, value in options.items() if value is not None})
    echo(result.report())
