"""From DataFrames and AnnData objects to a study."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias, cast

import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import listing, quoted
from genesift.engine.studies.assembly import Columns, Given, assemble
from genesift.engine.studies.frames import Frames, as_tables
from genesift.engine.studies.labels import Labels
from genesift.engine.studies.links import Links
from genesift.engine.studies.matching import Tables
from genesift.engine.studies.probes import Platforms, make_platform
from genesift.engine.studies.sheets import as_text
from genesift.engine.studies.side_assembly import SideInputs, check_partners
from genesift.engine.studies.study import Study

EdgeFrames: TypeAlias = pd.DataFrame | Sequence[pd.DataFrame] | Mapping[str, pd.DataFrame]


def make_study(
    cohorts: Mapping[str, Frames],
    *,
    case: Labels = None,
    control: Labels = None,
    label: str | None = None,
    cohort: str | None = None,
    patient: str | None = None,
    patient_pattern: str | None = None,
    platform: pd.DataFrame | None = None,
    scale: str | None = None,
    known_genes: Collection[str] = (),
    methylation: Frames | None = None,
    probe_map: pd.DataFrame | None = None,
    mirna: Frames | None = None,
    mirna_targets: pd.DataFrame | None = None,
    network: EdgeFrames | None = None,
    time_course: Frames | pd.DataFrame | None = None,
    keep_unlinked: bool = False,
) -> Study:
    """A study from DataFrames or AnnData objects, which are not changed. The options are ``read_study``'s.

    Args:
        cohorts: For each cohort's name, its expression (samples × genes, indexed by sample id) and its sample
            sheet (with the ids as its index or in a column such as ``sample``), or None for the sheet.
            An AnnData stands for both, with its ``X`` and ``obs``.
        platform: Two columns: the tables' ids, and their genes.
        methylation: Beta values and their sheet, as for a cohort. Likewise ``mirna``.
        probe_map: The columns ``probe`` and ``gene``.
        mirna_targets: The columns ``mirna`` and ``gene``.
        network: The columns ``gene_a``, ``gene_b`` and perhaps ``type``. Several come as a list, or by type.
        time_course: Samples × genes and a sheet with a column ``time``, or one table indexed by time.
    """
    if not cohorts:
        raise InputError("No data was given. Pass at least one cohort.")
    columns, platforms = Columns(label, cohort, patient, patient_pattern, scale), _as_platforms(platform)
    tables = [as_tables(str(name), frames) for name, frames in cohorts.items()]
    given = [Given(each._replace(platforms=platforms, known_genes=known_genes), columns) for each in tables]
    check_partners(methylation, probe_map, mirna, mirna_targets)
    side = SideInputs(
        _as_side_tables("methylation", methylation),
        None if probe_map is None else _as_links("probe map", probe_map),
        _as_side_tables("mirna", mirna),
        None if mirna_targets is None else _as_links("miRNA targets", mirna_targets),
        [_as_links(name, edges) for name, edges in _by_type(network).items()],
        _as_side_tables("time course", (time_course, None) if isinstance(time_course, pd.DataFrame) else time_course),
        bool(keep_unlinked),
    )
    return assemble(given, columns, case, control, side)


def _as_side_tables(name: str, frames: Frames | None) -> Tables | None:
    return None if frames is None else as_tables(name, frames)


def _as_platforms(rows: pd.DataFrame | None) -> Platforms:
    if rows is None:
        return Platforms()
    table = _as_links("platform", rows).rows
    if table.shape[1] != 2:
        raise InputError(f"The platform has the columns {listing(table.columns)}. Give two: the ids and their genes.")
    return Platforms([make_platform("the platform", as_text(table.iloc[:, 0]), as_text(table.iloc[:, 1]))])


def _as_links(name: str, rows: pd.DataFrame) -> Links:
    if not isinstance(rows, pd.DataFrame):
        raise InputError(f"Give {quoted(name)} as a DataFrame. read_study takes paths.")
    return Links(name, rows if rows.index.names == [None] else rows.reset_index(), f"the table {quoted(name)}")


def _by_type(network: EdgeFrames | None) -> dict[str, pd.DataFrame]:
    if isinstance(network, Mapping):
        return {str(name): edges for name, edges in network.items()}
    if isinstance(network, list | tuple):
        return {f"network {k + 1}": edges for k, edges in enumerate(network)}
    return {} if network is None else {"network": cast(pd.DataFrame, network)}
