"""R's .rds and .RData files: a matrix, a data frame, or one of Bioconductor's containers with its sample annotation."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from genesift.engine.data.sheets import own_sheet
from genesift.engine.data.study import COUNTS
from genesift.engine.errors import InputError
from genesift.engine.io.files import read_within
from genesift.engine.io.formats.delimited import MAX_BYTES, locate_table
from genesift.engine.io.formats.expression_table import ExpressionTable, as_frame, check_size, with_read_errors
from genesift.engine.io.formats.layouts import read_table
from genesift.engine.io.formats.platform_table import symbol_column
from genesift.engine.io.formats.r_objects import NULL, RObject, parse_objects
from genesift.engine.io.probes import make_platform
from genesift.engine.names import listing, quoted
from genesift.kernels.arrays import Floats

R_EXTENSIONS = (".rds", ".rda", ".rdata")
_ASSAYS = ("counts", "exprs", "E")
"""Of several, the first of these is read, or else the container's first."""
_KNOWN = "a numeric matrix, a data frame, an ExpressionSet, a DGEList or a SummarizedExperiment"


class _Container(NamedTuple):
    format: str
    assays: dict[str, RObject]
    """Matrices of features × samples."""
    samples: RObject = NULL
    features: RObject = NULL
    """This and ``samples`` are data frames."""
    feature_ids: RObject = NULL
    """If the assays need not hold them."""


def read_r(path: Path) -> ExpressionTable:
    with with_read_errors(path, "an R file"):
        objects = _objects(path)
        name = _values_among(path, objects)
        table = _read_object(path, objects[name])
        others = (_sheet(other) for key, other in objects.items() if key != name and _is_frame(other))
        sheets = [sheet for sheet in others if _describes(sheet, table.values)]
    if table.sheet is None and len(sheets) == 1:
        table = table._replace(sheet=_in_order(sheets[0], table.values))
    return table._replace(notes=[*table.notes, f"read the object {quoted(name)}"]) if len(objects) > 1 else table


def r_sheet(path: Path) -> pd.DataFrame:
    """The file's only data frame, or else the sample annotation that goes with its values."""
    with with_read_errors(path, "an R file"):
        frames = list(filter(_is_frame, _objects(path).values()))
        sheet = _sheet(frames[0]) if len(frames) == 1 else read_r(path).sheet
    if sheet is None:
        raise InputError(f"{path} holds no sample annotation. Save the sheet alone, with saveRDS or write.csv.")
    return sheet


def _objects(path: Path) -> dict[str, RObject]:
    """A plain list, such as GEOquery returns, stands for its members."""
    content = read_within(
        path,
        MAX_BYTES,
        f"holds over {MAX_BYTES >> 30} GiB, which is the limit. Save only the expression data and its sample "
        "annotation.",
    )
    try:
        saved = parse_objects(content)
    except (NotImplementedError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read as an R file ({quoted(error)}). If R can load it, it contains objects that only R "
            "can read, such as a reference class's compiled code: save its matrix alone with saveRDS(), and its "
            "sample annotation with write.csv(). Otherwise it is truncated or damaged: copy it again."
        ) from None
    objects: dict[str, RObject] = {}
    for name, whole in saved:
        if whole.kind == "VEC" and not whole.classes and not _container(whole):
            objects |= {f"{name}${key}".removeprefix("$"): member for key, member in whole.items}
        else:
            objects[name] = whole
    return objects


def _values_among(path: Path, objects: dict[str, RObject]) -> str:
    """The object named ``expression``, or else the only one that could hold expression."""
    containers = [name for name, one in objects.items() if _container(one)]
    frames = [name for name, one in objects.items() if _is_frame(one)]
    if "expression" in (*containers, *frames):
        return "expression"
    # Beside other tables, a data frame is taken for annotation unless nearly all its columns are numbers.
    tables = [*containers, *(name for name in frames if _is_mostly_numeric(objects[name]))] or frames
    sheets = {name for name in tables if name in frames and any(_annotates(objects[name], objects[k]) for k in tables)}
    tables = [name for name in tables if name not in sheets] or tables
    if len(tables) > 1:
        raise InputError(
            f"{path} holds several tables: {listing(tables, 10)}. Save the one to be read alone, with saveRDS, or "
            "name it 'expression'."
        )
    if not tables:
        classes = dict.fromkeys(name for one in objects.values() for name in one.classes[:1])
        found = f"only objects of the class {listing(classes)}" if classes else "no table"
        raise InputError(f"{path} holds {found}. Save {_KNOWN}.")
    return tables[0]


def _container(one: RObject) -> _Container | None:
    """Subclasses, such as DESeqDataSet, are known by their slots."""
    name = f"R {(one.classes or ['list'])[0]}"
    if _is_matrix(one):
        return _Container("R matrix", {"": one})
    if assays := one.attribute("assayData"):
        samples, features = (one.attribute(slot).attribute("data") for slot in ("phenoData", "featureData"))
        return _Container(name, dict(assays.items), samples, features)
    if (assays := one.attribute("assays")) and one.attribute("colData"):
        # Before Bioconductor 3.10 the assays were a field of a reference class.
        fields = assays.attribute(".xData")
        matrices = dict((assays.attribute("data") or fields[".->data"] or fields["data"]).attribute("listData").items)
        ranges = one.attribute("rowRanges")
        ids = (ranges.attribute("ranges") or ranges.attribute("partitioning") or one).attribute("NAMES")
        return _Container(name, matrices, one.attribute("colData"), (ranges or one).attribute("elementMetadata"), ids)
    # edgeR's DGEList, limma's EList, and what tximport and Rsubread return.
    if one.kind == "VEC" and (one.classes or one["countsFromAbundance"] or one["annotation"]):
        matrices = {key: one[key] for key in _ASSAYS if _is_matrix(one[key])}
        return _Container(name, matrices, one["samples"] or one["targets"], one["genes"]) if matrices else None
    return None


def _read_object(path: Path, one: RObject) -> ExpressionTable:
    if not (container := _container(one)):
        table = locate_table(path, _as_csv(one), separators=[","])
        return read_table(table, "R data frame")
    assay = next((name for name in (*_ASSAYS, *container.assays) if name in container.assays), "")
    matrix = container.assays.get(assay, NULL)
    if not _is_matrix(matrix):
        raise InputError(
            f"{path}: the values of its {container.format} are not a numeric matrix (their class: "
            f"{listing(matrix.classes)}). Convert them with as.matrix(), and save it again."
        )
    values, (rows, columns) = _values(path, matrix), _dimnames(matrix)
    # A SummarizedExperiment's own names override those of its assays, which renaming it leaves as they were.
    features = container.feature_ids.texts() or rows
    samples = container.samples.attribute("rownames").texts() or columns or _row_names(container.samples)
    if not (features and samples):
        raise InputError(
            f"{path}: its {container.format} lacks {'column' if features else 'row'} names. Give it the gene ids as "
            "rownames() and the sample ids as colnames(), and save it again."
        )
    annotation, described = _columns(container.features), _columns(container.samples)
    symbols = symbol_column(list(annotation))
    genes = [] if symbols is None else list(annotation.values())[symbols].texts()
    return ExpressionTable(
        container.format,
        as_frame(path, values, samples, features),
        own_sheet(samples, {name: cells.texts() for name, cells in described.items()}) if described else None,
        make_platform(str(path), features, genes) if any(genes) and genes != features else None,
        scale=COUNTS if assay == "counts" else None,
        notes=[f"read the assay {quoted(assay)} of {listing(container.assays)}"] * (len(container.assays) > 1),
    )


def _is_matrix(one: RObject) -> bool:
    return "dgCMatrix" in one.classes or (one.is_numeric and len(one.attribute("dim").numbers()) == 2)


def _dimnames(matrix: RObject) -> tuple[list[str], list[str]]:
    names = [each.texts() for _, each in (matrix.attribute("dimnames") or matrix.attribute("Dimnames")).items]
    return (names[0], names[1]) if names else ([], [])


def _values(path: Path, matrix: RObject) -> Floats:
    """Columns × rows, which is the order in which R stores them."""
    rows, columns = map(int, (matrix.attribute("dim") or matrix.attribute("Dim")).numbers())
    check_size(path, rows, columns)
    if matrix.is_numeric:
        return matrix.numbers().reshape(columns, rows)
    entries, indices, bounds = (matrix.attribute(slot).numbers() for slot in "xip")
    values = np.zeros((columns, rows))
    values[np.repeat(np.arange(columns), np.diff(bounds).astype(np.int64)), indices.astype(np.int64)] = entries
    return values


def _is_frame(one: RObject) -> bool:
    return not {"data.frame", "DFrame", "DataFrame"}.isdisjoint(one.classes)


def _columns(frame: RObject) -> dict[str, RObject]:
    """Without columns that are lists or matrices."""
    return {name: cells for name, cells in (frame.attribute("listData") or frame).items if cells.is_vector}


def _row_names(frame: RObject) -> list[str]:
    """Empty where R only numbers the rows, which it stores as NA and their count."""
    names = (frame.attribute("row.names") or frame.attribute("rownames")).texts()
    return names if names[:1] != [""] else []


def _is_mostly_numeric(frame: RObject) -> bool:
    columns = _columns(frame).values()
    return 3 * sum(cells.is_numeric for cells in columns) >= 2 * len(columns) > 0


def _sheet(frame: RObject) -> pd.DataFrame:
    """Row names go into a first column without a heading, as ``write.csv`` puts them."""
    ids = {"": names} if (names := _row_names(frame)) else {}
    return pd.DataFrame(ids | {name: cells.texts() for name, cells in _columns(frame).items()}, dtype=object)


def _annotates(frame: RObject, table: RObject) -> bool:
    """Whether the frame has a row for each of the table's columns, under its name."""
    names = set(_dimnames(table)[1] or (name for name, cells in _columns(table).items() if cells.is_numeric))
    ids = (_row_names(frame), *(cells.texts() for cells in _columns(frame).values() if not cells.is_numeric))
    return bool(names) and any(names <= set(cells) for cells in ids)


def _describes(sheet: pd.DataFrame, values: pd.DataFrame) -> bool:
    return any(cells.is_unique and values.index.isin(cells).all() for _, cells in sheet.items())


def _in_order(sheet: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """Row for row with the samples, as a file's own sheet is."""
    ids = next(name for name, cells in sheet.items() if cells.is_unique and values.index.isin(cells).all())
    rows = sheet.set_index(ids).loc[values.index]
    return own_sheet(list(values.index), {str(name): list(cells) for name, cells in rows.items() if name})


def _as_csv(frame: RObject) -> bytes:
    """What ``write.csv`` would give, so that the rules for text tables hold. Arrow keeps every digit."""
    columns = [(name, cells) for name, cells in (frame.attribute("listData") or frame).items if cells.is_vector]
    arrays = [
        pa.array(cells.numbers() if cells.is_numeric else cells.texts(), from_pandas=True) for _, cells in columns
    ]
    ids = _row_names(frame) or range(1, len(arrays[0]) + 1)
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table([pa.array(ids), *arrays], names=["", *(name for name, _ in columns)]), text)
    return bytes(text.getvalue())
