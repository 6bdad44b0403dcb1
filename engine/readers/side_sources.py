"""Finds and reads the files of the side tables: methylation, miRNA, networks and a time course."""

from pathlib import Path
from typing import NamedTuple

from genesift.engine.errors import InputError
from genesift.engine.names import listing
from genesift.engine.readers.links import read_edges, read_links
from genesift.engine.readers.paths import OnePath, one_file
from genesift.engine.readers.places import Source, find_sources, table_in
from genesift.engine.readers.source_tables import read_source
from genesift.engine.studies.regulators import is_probe_header, is_target_header
from genesift.engine.studies.side_assembly import SideInputs, check_partners

PROBE_MAP_NAMES = ("probe_to_gene", "probe_map")
"""What the probe map may be called in the methylation folder."""


class SideSources(NamedTuple):
    methylation: Source | None
    probe_map: Path | None
    mirna: Source | None
    mirna_targets: Path | None
    network: list[Path]
    time_course: Source | None

    @property
    def files(self) -> list[Path]:
        tables = filter(None, (self.methylation, self.mirna, self.time_course))
        links = filter(None, (self.probe_map, self.mirna_targets, *self.network))
        return [*(path for source in tables for path in source.files), *links]


def find_side(
    methylation: OnePath | None,
    probe_map: OnePath | None,
    mirna: OnePath | None,
    mirna_targets: OnePath | None,
    network: list[Path],
    time_course: OnePath | None,
) -> SideSources:
    check_partners(methylation, probe_map, mirna, mirna_targets)
    betas = _one_source(methylation, "methylation")
    if betas and probe_map is None:
        probe_map = next(filter(None, (table_in(betas.expression.parent, stem) for stem in PROBE_MAP_NAMES)), None)
    return SideSources(
        betas,
        None if probe_map is None else one_file(probe_map, "probe-map"),
        _one_source(mirna, "mirna"),
        None if mirna_targets is None else one_file(mirna_targets, "mirna-targets"),
        [one_file(path, "network") for path in network],
        _one_source(time_course, "time-course"),
    )


def read_side(side: SideSources, label: str | None, keep_unlinked: bool) -> SideInputs:
    return SideInputs(
        side.methylation and read_source("methylation", side.methylation, label)[1],
        read_links(side.probe_map, is_probe_header) if side.probe_map else None,
        side.mirna and read_source("mirna", side.mirna, label)[1],
        read_links(side.mirna_targets, is_target_header) if side.mirna_targets else None,
        [read_edges(path) for path in side.network],
        side.time_course and read_source("time course", side.time_course, "time")[1],
        keep_unlinked,
    )


def _one_source(path: OnePath | None, option: str) -> Source | None:
    if path is None:
        return None
    sources = find_sources([Path(path)], [])
    if len(sources) > 1:
        found = listing(source.place.name for source in sources)
        raise InputError(f"{path} holds the cohorts {found}, but --{option} takes one. Name its folder.")
    return sources[0]
