"""``fetch``: GEO series and their platforms, into a cache."""

import os
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from shlex import quote

from platformdirs import user_cache_path

from genesift.engine.api.command import command
from genesift.engine.api.options import FetchOptions
from genesift.engine.errors import InputError
from genesift.engine.io.geo.cache import NCBI, Cache, SeriesMatrix, as_accession, folder, get_platform, get_series
from genesift.engine.io.geo.server import Server
from genesift.engine.names import counted
from genesift.engine.reporting.page import Heading, Table, as_notebook_html


@dataclass(frozen=True)
class FetchResult:
    """The paths of the files of some GEO records."""

    matrices: list[SeriesMatrix]
    """One for each platform of each series, or several where GEO has split it into parts."""
    platforms: dict[str, Path | None]
    """Each platform's table of probes, by accession, or None if the server has none."""
    fetched: list[Path]
    """The files that were not in the cache yet."""

    def report(self) -> str:
        """The paths, and the commands to try next."""
        lines = []
        for series, platform, path, samples, rows in self.matrices:
            lines += [f"{series} on {platform}: {counted(samples, 'sample')}, {counted(rows, 'row')}", self._line(path)]
        for platform, table in self.platforms.items():
            absent = f"{platform}: the server has no table of its probes. --platform also takes a two-column map."
            lines += [f"{platform}: probes and their genes", self._line(table)] if table else [absent]
        for (_, platform), parts in groupby(self.matrices, lambda matrix: (matrix.series, matrix.platform)):
            lines += ["", *_next_steps(list(parts), self.platforms.get(platform))]
        return "\n".join(lines)

    def _line(self, path: Path) -> str:
        return f"  {path}{'' if path in self.fetched else ' (in the cache already)'}"

    def _repr_html_(self) -> str:
        rows = [[f"{m.series} on {m.platform}", f"{m.samples:,}", f"{m.rows:,}", str(m.path)] for m in self.matrices]
        rows += [[platform, "", "", str(table or "no table of probes")] for platform, table in self.platforms.items()]
        return as_notebook_html([Heading("Files from GEO"), Table(["Accession", "Samples", "Rows", "File"], rows)])


def _next_steps(parts: list[SeriesMatrix], table: Path | None) -> list[str]:
    matrix, paths = parts[0], [quote(str(part.path)) for part in parts]
    name = f"{matrix.series} on {matrix.platform}"
    if not matrix.rows:
        return [
            f"{name} has samples but no values, as is usual for RNA-seq. Look for its counts in",
            f"  {NCBI}{folder(matrix.series, 'suppl')}",
        ]
    platform = f" --platform {quote(str(table))}" if table else ""
    return [
        f"To see the labels of {name}, and then to find a signature:",
        f"  genesift inspect {paths[0]}",
        f"  genesift find {' '.join(paths)}{platform} --label COLUMN --case VALUE",
    ]


@command(FetchOptions)
def fetch(options: FetchOptions) -> FetchResult:
    """Download series matrices and their platforms. A file is checked before it is kept, and is not fetched twice."""
    given = [options.accessions] if isinstance(options.accessions, str) else options.accessions
    wanted = list(dict.fromkeys(map(as_accession, given)))
    if not wanted:
        raise InputError("No accession was given. Name a series, such as GSE10072.")
    cache = options.cache or os.environ.get("GENESIFT_CACHE") or user_cache_path("genesift")
    folder = Path(cache).expanduser().absolute()
    address = os.environ.get("GENESIFT_GEO_SERVER", NCBI) if options.server is None else options.server
    with closing(Server(address, options.timeout, options.retries, options.progress)) as source:
        try:
            return _fetch_all(wanted, Cache(folder, source, options.refresh))
        except OSError as error:
            raise InputError(f"{folder} cannot hold the files ({error.strerror}). Choose another --cache.") from None


def _fetch_all(accessions: list[str], cache: Cache) -> FetchResult:
    asked = [accession for accession in accessions if accession.startswith("GPL")]
    matrices = [matrix for series in accessions if series not in asked for matrix in get_series(series, cache)]
    needed = dict.fromkeys([*asked, *(matrix.platform for matrix in matrices if matrix.rows)])
    platforms = {platform: get_platform(platform, cache) for platform in needed}
    if absent := [platform for platform in asked if not platforms[platform]]:
        raise InputError(
            f"{cache.server.address} has no table of probes for {absent[0]}. Check the accession, and that it is a "
            "microarray platform."
        )
    return FetchResult(matrices, platforms, cache.fetched)
