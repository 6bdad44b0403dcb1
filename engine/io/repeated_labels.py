"""Sheets that say a thing twice of one sample: in several rows, as an SDRF does, or under one key, as GEO allows."""

import re

import pandas as pd

from genesift.engine.data.outcome import label_key
from genesift.engine.data.sheets import find_column, is_patient_heading
from genesift.engine.errors import InputError
from genesift.engine.names import column_key, duplicates, is_missing, listing, quoted
from genesift.engine.options.groups import SheetOptions


def one_row_per_sample(
    ids: list[str], sheet: pd.DataFrame, options: SheetOptions, source: str
) -> tuple[list[str], pd.DataFrame, list[str]]:
    """The distinct ids, a row for each, and a clause on the rows that were joined.

    A sample has a row for each FASTQ file in an SDRF, and for each run in SRA's table. Its rows must agree in its
    label, patient and cohort. Other cells that differ are joined with semicolons.
    """
    if not (repeated := duplicates(ids)):
        return ids, sheet.reset_index(drop=True), []
    asked = (
        (options.label, options.patient, options.cohort)
        if options.label
        else ("label", "class", options.patient, options.cohort)
    )
    keys = set(map(column_key, filter(None, asked)))
    decisive = [column_key(name) in keys or is_patient_heading(name) for name in sheet.columns]
    groups: dict[str, list[list[str]]] = {}
    for sample, row in zip(ids, sheet.to_numpy().tolist(), strict=True):
        groups.setdefault(sample, []).append(row)
    joined = []
    for sample, rows in groups.items():
        columns = [_distinct([row[k] for row in rows]) for k in range(sheet.shape[1])]
        for name, cells, must_agree in zip(sheet.columns, columns, decisive, strict=True):
            if must_agree and len(cells) > 1:
                raise InputError(
                    f"{source} has duplicate sample ids, and the rows of {quoted(sample)} differ in {quoted(name)}: "
                    f"{listing(cells)}. Give each sample its own id, or make its rows agree."
                )
        joined.append(["; ".join(cells) for cells in columns])
    clause = f"the sheet has several rows for {listing(repeated)}, which were joined into one for each sample"
    return list(groups), pd.DataFrame(joined, columns=sheet.columns, dtype=object), [clause]


def _distinct(cells: list[str]) -> list[str]:
    return list({label_key(cell): cell for cell in cells if not is_missing(cell)}.values())


def second_label_cautions(sheet: pd.DataFrame, ids: list[str], label: str, source: str) -> list[str]:
    """GEO's readers put a key's second value in a column such as ``disease (2)``.

    One that is another sample's label is refused. Any other may only add a detail, such as a dose.
    """
    if not (column := find_column(sheet, label, source)):
        return []
    classes = {label_key(cell) for cell in sheet[column] if not is_missing(cell)}
    seconds = [
        (sample, first, second)
        for name, cells in sheet.items()
        if re.fullmatch(rf"{re.escape(column)} \(\d+\)", str(name))
        for sample, first, second in zip(ids, sheet[column], cells, strict=True)
        if not is_missing(second) and label_key(second) != label_key(first)
    ]
    if rivals := [each for each in seconds if label_key(each[2]) in classes]:
        raise InputError(
            f"{source} has conflicting labels under {quoted(column)} for {listing(each[0] for each in rivals)}: "
            f"the first is both {quoted(rivals[0][1])} and {quoted(rivals[0][2])}. Give --samples a sheet with each "
            "sample's right label, or an empty one to leave it out."
        )
    if not seconds:
        return []
    return [
        f"{source} has a second value under {quoted(column)} for {listing(each[0] for each in seconds)}, such as "
        f"{quoted(seconds[0][2])} after {quoted(seconds[0][1])}. The first value was used as the label. Check that it "
        "is the right one."
    ]
