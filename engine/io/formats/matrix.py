"""Expression tables in text: an id in the first column of each row, and numbers in the others."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median_low
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genesift.engine.data.sheets import ROW_NUMBER_HEADINGS, SAMPLE_HEADINGS, is_patient_heading, own_sheet
from genesift.engine.data.study import COUNTS, CT
from genesift.engine.errors import InputError
from genesift.engine.io.files import sample_of_file
from genesift.engine.io.formats.delimited import ID_HEADINGS, Delimited, are_numbers, clean, count_byte
from genesift.engine.io.formats.expression_table import (
    DETECTION,
    ExpressionTable,
    annotation_note,
    as_frame,
    check_size,
    named_annotations,
)
from genesift.engine.io.formats.measures import P_VALUE, one_measure
from genesift.engine.io.probes import COUNT_SUMMARIES, SYMBOLS, id_kind
from genesift.engine.io.qpcr import MOST_REACTIONS, UNDETERMINED, undetermined_note
from genesift.engine.io.value_scale import LARGEST_LOG, MANY_HIGH
from genesift.engine.names import (
    MISSING_WORDS,
    NUMBER,
    column_key,
    folded,
    is_missing,
    listing,
    quoted,
)
from genesift.kernels.arrays import Floats

_COUNTING_HEADINGS = ("#", "no", "nr", "row", "rank")
_NOT_ID_HEADINGS = re.compile(
    r"chr(om(osome(name)?)?)?|seqnames?|start|end|strand|(gene)?length|(gene)?(description|type|biotype)|annotation"
)
"""A first column under such a heading describes the genes, and their ids come later."""
_AMBIGUOUS_HEADINGS = ("", "id", "name")
"""These may head samples as well as genes."""
LABEL_HEADINGS = ("label", "class", "group", "condition", "diagnosis", "disease", "phenotype", "outcome")
PHENOTYPE_WORDS = {
    *LABEL_HEADINGS,
    *("status", "age", "sex", "gender", "batch", "cohort", "stage", "grade", "time", "timepoint", "visit", "plate"),
    *("survival", "event", "censored", "death", "dead", "relapse", "recurrence", "response", "responder", "followup"),
    *("os", "pfs", "dfs", "rfs", "days", "weeks", "months", "year", "years", "packyears", "smoker", "smoking"),
    *("bmi", "weight", "height", "size", "score", "percent", "purity", "treatment", "dose"),
    *("fev1", "fvc", "dlco", "ecog", "gleason"),
}
"""No gene has such a word in its name, so these mark a column of the sheet even if it holds numbers."""
MOST_IN_CAPITALS = 0.8
"""If this share of the other headings are in capitals, they are human symbols, and one in lower case is no gene."""
_LOWER_CASE = re.compile(r"[a-z][^A-Z]+")
_WITH_COMMA = r"(?i)^[+-]?\d*,\d+(e[+-]?\d+)?$"
_COULD_BE_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_SEPARATING = str.maketrans("", "", ".,' \xa0")
_DIGITS = re.compile(r"\d+")
_ILLUMINA_SIGNAL = ".AVG_Signal"
_HEADING_WORDS = re.compile(r"gene(?!\d)|symbol|probe(?!\d)|name|identifier|sample(?!\d)")
_SMALL_OR_GROUPED = re.compile(r"[+-]?(\d{1,3}|[1-9]\d{0,2}[.,]\d{3})")


def read_matrix(table: Delimited, kind: str, tpm: bool, outcome: Collection[str] = ()) -> ExpressionTable:
    """A table of a free layout, whose ids, samples and annotation must be told apart."""
    has_ids = not _starts_with_values(table)
    if _could_be_gene_row(table.header[table.margin :], has_ids):
        raise _no_header(table)
    others = list(range(table.margin, len(table.header)))
    if (later := _later_id_column(table, has_ids)) is not None:
        table, has_ids = replace(table, margin=later), True
    if has_ids:
        others.remove(table.margin)
    annotation = _annotations(table, others)
    described = _sheet_columns(table, others, annotation, outcome) if has_ids else []
    columns = sorted(set(others) - annotation - set(described))
    measure = one_measure({k: table.header[k] for k in columns}, sample_of_file(str(table.path.absolute())), tpm)
    annotation |= set(columns) - set(measure.samples)
    columns = list(measure.samples)
    ids, values = read_columns(table, columns)
    if not has_ids:
        ids = [str(k + 1) for k in range(len(ids))]
    samples = [name.removesuffix(_ILLUMINA_SIGNAL) for name in measure.samples.values()]
    counted = any(name in COUNT_SUMMARIES for name in ids)
    if counted and are_numbers(samples) and column_key(table.header[table.margin]) not in ID_HEADINGS:
        raise _no_header(table)
    notes = [*measure.notes, *annotation_note(table.header[k] for k in sorted(annotation))]
    counted = counted or measure.is_counts
    notes += [] if has_ids else ["it has no column of ids, so row numbers are used as ids"]
    if footnotes := _footnotes(ids, values):
        ids, values = ids[: -len(footnotes)], values[:, : -len(footnotes)]
        notes += [f"left out the footnote {listing(filter(None, footnotes))}"] if any(footnotes) else []
    undetermined = undetermined_clauses(table, columns, values)
    if described:
        own = _with_own_sheet(kind, table, described, ids, samples, values)
        return own._replace(scale=CT if undetermined else None, notes=[*own.notes, *undetermined])
    if any(DETECTION.search(column_key(table.header[k])) for k in annotation) or P_VALUE in measure.others:
        notes.append("it has Illumina's detection p-values, so if its signals are raw, run genesift normalize first")
    scale = COUNTS if counted else CT if undetermined else None
    return ExpressionTable(kind, as_frame(table.path, values, samples, ids), scale=scale, notes=[*notes, *undetermined])


def read_columns(table: Delimited, columns: Sequence[int]) -> tuple[list[str], Floats]:
    """The ids in the table's first column, and these columns' numbers as columns × rows."""
    # The lines are counted before Arrow takes memory for them. The first two bytes may end the header's line.
    check_size(table.path, count_byte(table.body[2:], b"\n"), len(columns))
    ids, values = read_numbers(table, columns)
    check_size(table.path, len(ids), len(columns))
    return [clean(name) for name in ids.to_pylist()], values


def read_numbers(table: Delimited, columns: Sequence[int]) -> tuple[Any, Floats]:
    """As ``read_columns``, for any number of rows, and with the ids left in Arrow's memory."""
    wanted = sorted({table.margin, *columns})
    try:
        rows = table.parse(dict.fromkeys(set(columns) - {table.margin}, pa.float64()), list(MISSING_WORDS), wanted)
        values = np.empty((len(columns), rows.num_rows))
        for row, k in enumerate(columns):
            values[row] = rows[str(k)].cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        rows = table.parse({}, [], wanted)
        values = _convert_text(table, rows, columns)
    _check_thousands(table, columns, values)
    return rows[str(table.margin)], values


def undetermined_clauses(table: Delimited, columns: Sequence[int], values: Floats) -> list[str]:
    """A clause on the cells in which a qPCR's software wrote that nothing amplified."""
    if values.size > MOST_REACTIONS or not np.isnan(values).any():
        return []
    cells = pa.chunked_array([chunk for column in table.parse({}, [], columns).columns for chunk in column.chunks])
    found = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), pa.array(UNDETERMINED))
    return undetermined_note(pc.sum(found).as_py())


def _no_header(table: Delimited) -> InputError:
    return InputError(
        f"{table.path} seems to have no header: its first row holds values. Put the sample ids above them. If those "
        "numbers are the sample ids, name the first column 'gene'."
    )


def _annotations(table: Delimited, columns: list[int]) -> set[int]:
    """Columns that describe the genes: by their name, or because they hold words."""
    if any(table.header[k].endswith(_ILLUMINA_SIGNAL) for k in columns):
        return {k for k in columns if not table.header[k].endswith(_ILLUMINA_SIGNAL)}
    named = {columns[k] for k in named_annotations([table.header[k] for k in columns])}
    undecided = [k for k in columns if k not in named and not any(is_number(row[k]) for row in table.first_rows)]
    cells = table.texts(undecided) if undecided else []
    return named | {k for k, column in zip(undecided, cells, strict=True) if _is_text(column)}


def is_number(cell: str) -> bool:
    """With any separators of thousands, so that such a sample is refused and not taken for annotation."""
    digits = cell.strip("+-%").translate(_SEPARATING).isdigit()
    return not is_missing(cell) and (digits or are_numbers([cell]) or cell.lower() in UNDETERMINED)


def _is_text(cells: list[str]) -> bool:
    return sum(1 if not is_number(cell) else -1 for cell in cells if not is_missing(cell)) > 0


def _starts_with_values(table: Delimited) -> bool:
    """Ids are not fractions, unless they are times in their order."""
    cells = [row[table.margin] for row in table.first_rows if not is_missing(row[table.margin])]
    if column_key(table.header[table.margin]) in (*ID_HEADINGS, "time") or not are_numbers(cells):
        return False
    numbers = [float(cell.replace(",", ".")) for cell in cells]
    return 2 * sum(number % 1 > 0 for number in numbers) > len(numbers) and any(a > b for a, b in pairwise(numbers))


def skip_row_numbers(table: Delimited) -> Delimited:
    """pandas and R number the rows unless told not to. The ids are then in the second column."""
    first, second, rows = table.margin, table.margin + 1, table.first_rows
    if len(table.header) <= second + 1:
        return table
    key, heading = column_key(table.header[first]), column_key(table.header[second])
    starts = [start for start in (0, 1) if all(row[first] == str(k) for k, row in enumerate(rows, start))]
    # Under "id", numbers from 1 may be a platform's or the samples'. GTEx numbers its rows from 0.
    if not (
        key in (*ROW_NUMBER_HEADINGS, *_COUNTING_HEADINGS) or (key == "id" and starts == [0] and heading in ID_HEADINGS)
    ):
        return table
    numbered = bool(starts)
    cells = [row[second] for row in rows if any(row)]
    text = 2 * sum(not are_numbers([cell]) for cell in cells) > len(cells)
    # Beside ids that are numbers, a column of patients is no second column of ids.
    # A column headed "sample" that has fractions is a sample itself.
    samples = (heading in SAMPLE_HEADINGS or (numbered and is_patient_heading(heading))) and not _has_fractions(cells)
    named = heading in ID_HEADINGS and heading not in ("", "sample")
    # Rows that were filtered or sorted keep their old numbers, and then only a heading can vouch for the ids.
    renumbered = (samples or (named and text)) and all(row[first].isdigit() for row in rows if any(row))
    skipped = renumbered or (numbered and (named or (text and heading != "label")))
    return replace(table, margin=second) if skipped else table


def _has_fractions(cells: list[str]) -> bool:
    return any(are_numbers([cell]) and set(cell) & set(".,") for cell in cells)


def _later_id_column(table: Delimited, has_ids: bool) -> int | None:
    """R adds a column at the end, so the ids may stand behind values or labels, as they may behind annotation."""
    keys = [column_key(name) for name in table.header]
    first, later = keys[table.margin], range(table.margin + 1, len(keys))
    annotates = bool(_NOT_ID_HEADINGS.fullmatch(first))
    categories = not (first in (*ID_HEADINGS, "time") or is_patient_heading(first)) and _repeats(table, table.margin)
    if has_ids and not (first in LABEL_HEADINGS or annotates or categories):
        # Whole numbers may be ids or counts. They are counts if their heading is one of a numbered series.
        stem = _DIGITS.sub("0", first)
        serial = "0" in stem and any(_DIGITS.sub("0", keys[k]) == stem for k in later)
        if first in ROW_NUMBER_HEADINGS or not (
            serial and are_numbers([row[table.margin] for row in table.first_rows])
        ):
            return None
    for headings in (SAMPLE_HEADINGS, ID_HEADINGS):
        for k in (k for k in later if keys[k] and keys[k] in headings):
            if any(cells := [row[k] for row in table.first_rows]) and not _has_fractions(cells):
                return k
    words = (k for k in later if annotates and not _NOT_ID_HEADINGS.fullmatch(keys[k]))
    return next((k for k in words if _is_text([row[k] for row in table.first_rows]) and not _repeats(table, k)), None)


def _repeats(table: Delimited, column: int) -> bool:
    return 2 * len({row[column] for row in table.first_rows}) <= len(table.first_rows)


def _could_be_gene_row(header: list[str], has_ids: bool) -> bool:
    """Sample ids may be numbers too. They need a known heading if they have decimals, or could be a gene's values."""
    key, cells = column_key(header[0]), [cell for cell in header[1:] if cell]
    if not (cells and are_numbers(cells)) or key in ID_HEADINGS:
        return False
    if any(set(cell) & set(".,") for cell in cells):
        return True
    heading = key in (*ROW_NUMBER_HEADINGS, "time") or _HEADING_WORDS.search(key)
    return has_ids and not heading and (len(cells) == 1 or any(map(str.isdigit, key)))


def _footnotes(ids: list[str], values: Floats) -> list[str]:
    """The last rows' ids, as far as those rows have no values and read as remarks."""
    usual, end = median_low(len(name.split()) for name in ids[:100] or [""]), len(ids)
    for k in reversed(range(len(ids))):
        name = ids[k]
        remark = not name or len(name.split()) > max(usual, 1) or name.startswith("*") or name.endswith(":")
        if not (remark and np.isnan(values[:, k]).all()):
            break
        end = k
    return ids[end:]


def _sheet_columns(
    table: Delimited, columns: Sequence[int], annotation: Collection[int], outcome: Collection[str]
) -> list[int]:
    """Those of the columns that describe samples, if the rows are samples. A column of the outcome shows they are."""
    keys, wanted = {k: column_key(table.header[k]) for k in columns}, set(map(column_key, outcome)) - {""}
    asked = {k for k, key in keys.items() if key in wanted}
    if not (asked or _has_labels(table, keys, annotation)):
        return []
    known = asked | {k for k in keys if k in annotation or _is_phenotype(table.header[k])}
    return sorted(known | _unlike_symbols({k: table.header[k] for k in keys if k not in known and keys[k]}))


def _has_labels(table: Delimited, keys: dict[int, str], annotation: Collection[int]) -> bool:
    """Whether a column labels the rows, under a first heading that samples may have."""
    first = column_key(table.header[table.margin])
    named = first in SAMPLE_HEADINGS or is_patient_heading(first)
    if not (named or first in _AMBIGUOUS_HEADINGS):
        return False
    words = set(annotation) - named_annotations(table.header)
    labels = {k for k, key in keys.items() if key == "label" or (key in LABEL_HEADINGS and (named or k in words))}
    levels = (len({row[k] for row in table.first_rows} - {""}) for k in (words if named else labels))
    return bool(named and labels) or any(2 <= count <= len(table.first_rows) / 2 for count in levels)


def _is_phenotype(heading: str) -> bool:
    words = (column_key(heading), *re.split(r"[\W_]+", folded(heading)))
    return is_patient_heading(heading) or not PHENOTYPE_WORDS.isdisjoint(words)


def _unlike_symbols(headings: dict[int, str]) -> set[int]:
    """Names of miRNAs and probes are in lower case too, and stay."""
    if sum(name.isupper() for name in headings.values()) < MOST_IN_CAPITALS * len(headings):
        return set()
    return {k for k, name in headings.items() if _LOWER_CASE.fullmatch(name) and id_kind([name]) == SYMBOLS}


def _with_own_sheet(
    kind: str, table: Delimited, described: Sequence[int], ids: list[str], genes: list[str], values: Floats
) -> ExpressionTable:
    """``values`` are genes × rows. Footnotes may have been cut from them and from the ids."""
    blank = np.isnan(np.fmax.reduce(values, axis=0, initial=np.nan))
    rows = [k for k, name in enumerate(ids) if name[:1] not in ("", "#") or not blank[k]]
    samples, names = [ids[k] for k in rows], [table.header[k] for k in described]
    columns = {name: [cells[k] for k in rows] for name, cells in zip(names, table.texts(described), strict=True)}
    frame = as_frame(table.path, values.T if len(rows) == len(ids) else values.T[rows], samples, genes)
    note = f"read {listing(names, 12)} as annotation, not as expression values"
    return ExpressionTable(kind, frame, own_sheet(samples, columns), notes=[note])


def _convert_text(table: Delimited, rows: Any, columns: Sequence[int]) -> Floats:
    """The slow way, for padded cells and decimal commas, and to name the cell that is no number."""
    if not columns or not rows.num_rows:
        return np.empty((len(columns), rows.num_rows))
    cells = pc.utf8_trim_whitespace(pa.chunked_array([chunk for k in columns for chunk in rows[str(k)].chunks]))
    missing = pc.is_in(pc.utf8_lower(cells), pa.array([*map(str.lower, MISSING_WORDS), *UNDETERMINED]))
    cells = pc.if_else(missing, pa.scalar(None, pa.string()), cells)

    def locate(found: Any) -> str:
        k = pc.index(found, True).as_py()
        column, row = divmod(k, rows.num_rows)
        where = f"row {quoted(rows[str(table.margin)][row].as_py())}, column {quoted(table.header[columns[column]])}"
        return f"{table.path}: {quoted(cells[k].as_py())} in {where}"

    commas = pc.match_substring_regex(cells, _WITH_COMMA)
    text = pc.invert(pc.or_(commas, pc.match_substring_regex(cells, NUMBER)))
    if pc.any(text).as_py():
        raise InputError(
            f"{locate(text)} is not a number. Write a missing value as NA or leave it empty, "
            "and keep text out of the samples' columns."
        )
    if pc.any(commas).as_py():
        # Semicolons separate the fields where commas are decimal. Elsewhere, 1,234 alone could be either.
        sure = (
            table.separator == ";"
            or not pc.all(pc.match_substring_regex(cells.filter(commas), _COULD_BE_THOUSANDS)).as_py()
        )
        if not sure or pc.any(pc.match_substring(cells, ".")).as_py():
            raise InputError(
                f"{locate(commas)} could have a decimal comma or a thousands separator. "
                "Save the numbers with decimal points and without separators."
            )
        cells = pc.replace_substring(cells, ",", ".")
    values: Floats = pc.cast(cells, pa.float64()).to_numpy().reshape(len(columns), rows.num_rows).copy()
    return values


def with_decimal_points(cells: list[str], separator: str) -> list[str]:
    """A sheet's column of numbers with decimal commas, rewritten. Any other column is returned as it is."""
    commas = [cell for cell in cells if "," in cell]
    sure = separator == ";" or (separator != "," and not all(re.match(_COULD_BE_THOUSANDS, cell) for cell in commas))
    if commas and sure and are_numbers(cells) and not any("." in cell for cell in cells):
        return [cell.replace(",", ".") for cell in cells]
    return cells


def _check_thousands(table: Delimited, columns: Sequence[int], values: Floats) -> None:
    """Refuse a table in which 1.234 may as well be 1234. ``values`` has its separators read as decimal ones."""
    if table.separator == "," or not (table.first_rows and values.size):
        return
    if not all(_could_be_grouped(row[k]) for row in table.first_rows for k in columns):
        return
    if not LARGEST_LOG < np.fmax.reduce(values, axis=None) < 1000 or not any((v > np.floor(v)).any() for v in values):
        return
    cells = {cell for column in table.parse({}, [], columns).columns for cell in column.unique().to_pylist()}
    cells = {cell.strip() for cell in cells}
    if not all(map(_could_be_grouped, cells)):
        return
    # A fixed number of decimals leaves no bare whole number, and a free one leaves some cells with fewer than three.
    bare = any(cell.isdigit() and int(cell) > LARGEST_LOG for cell in cells)
    if bare or (table.separator == ";" and np.mean(values > LARGEST_LOG) > MANY_HIGH):
        example = min(cell for cell in cells if set(cell) & set(".,"))
        raise InputError(
            f"{table.path}: numbers such as {quoted(example)} could have decimals or a thousands separator. "
            "Save them without thousands separators, or with four decimals if these are decimals."
        )


def _could_be_grouped(cell: str) -> bool:
    return bool(_SMALL_OR_GROUPED.fullmatch(cell)) or is_missing(cell)
