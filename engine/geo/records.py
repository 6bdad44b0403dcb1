"""Which files make up a series or a platform."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from genesift.engine.errors import InputError
from genesift.engine.geo.cache import Cache
from genesift.engine.geo.contents import check_listing, check_matrix, check_platform, copy_platform_record
from genesift.engine.geo.faults import AbsentError
from genesift.engine.geo.layout import folder


class SeriesMatrix(NamedTuple):
    """The samples of a series that are on one platform."""

    series: str
    platform: str
    path: Path
    samples: int
    rows: int
    """0 where the values are in supplementary files, as for RNA-seq."""


def get_series(series: str, cache: Cache) -> list[SeriesMatrix]:
    place, matrices = folder(series, "matrix"), []
    source = place
    try:
        for name in cache.get(f"{series}.html", place, partial(check_listing, series)):
            source = place + name
            platform, samples, rows = cache.get(name, source, partial(check_matrix, series, name))
            matrices.append(SeriesMatrix(series, platform, cache.folder / name, samples, rows))
    except AbsentError as error:
        raise InputError(
            f"{cache.server.address}{source} could not be fetched: {error}. Check that {series} is right and public."
        ) from None
    return matrices


def get_platform(platform: str, cache: Cache) -> Path | None:
    """NCBI's annotation, or else the submitter's table. None if the server has neither."""
    annotation, record, check = f"{platform}.annot.gz", f"{platform}.soft.gz", partial(check_platform, platform)
    if cache.holds(annotation) or not cache.holds(record):
        with suppress(AbsentError):
            if cache.get(annotation, folder(platform, "annot") + annotation, check):
                return cache.folder / annotation
    with suppress(AbsentError):
        if cache.get(record, f"{folder(platform, 'soft')}{platform}_family.soft.gz", check, copy_platform_record):
            return cache.folder / record
    return None
