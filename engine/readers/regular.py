"""The quick way through a table of plain numbers. Whatever is irregular is left to the general reader.

A CSV library converts column by column, and in a table of a thousand columns each cell it visits is a cache miss.
Here a few rows at a time are converted in the order in which they lie.
"""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from genesift.engine.readers.delimited import Delimited, clean
from genesift.engine.readers.stored import check_size
from genesift.kernels.arrays import Bools, Floats

_BLOCK_BYTES = 1 << 19
_LINE_END = re.compile(rb"\n")
_LF, _CR, _QUOTE, _N, _A = b'\n\r"NA'


class _IrregularError(Exception):
    pass


def read_regular(table: Delimited, columns: Sequence[int]) -> tuple[list[str], Floats] | None:
    """The ids, and these columns' numbers as columns × rows. None unless every row is whole and plain."""
    blocks = list(_blocks(table.body))
    ends = list(accumulate(int(np.count_nonzero(block == _LF)) for block in blocks))
    check_size(table.path, max(ends, default=0), len(columns))
    if not (blocks and columns) or ends[-1] * len(table.header) > len(table.body):
        return None
    values, numeric = np.empty((ends[-1], len(columns))), np.isin(np.arange(len(table.header)), columns)
    adjacent = columns[-1] - columns[0] + 1 == len(columns)
    wanted = slice(columns[0], columns[-1] + 1) if adjacent else numeric

    def convert(block: NDArray[np.uint8], end: int) -> list[str]:
        bounds = _bounds(block, table)
        values[end - len(bounds) : end] = _numbers(block, bounds, numeric)[:, wanted]
        return _ids(block, bounds[:, table.margin], table.quoting)

    try:
        with ThreadPoolExecutor(min(pa.cpu_count(), len(blocks))) as pool:
            return [name for names in pool.map(convert, blocks, ends) for name in names], values.T
    except (_IrregularError, pa.ArrowInvalid, UnicodeDecodeError):
        return None


def _blocks(body: Any) -> Iterator[NDArray[np.uint8]]:
    """Runs of whole lines, each ending in a line feed."""
    text = np.frombuffer(body, np.uint8)
    head, tail = text[:8].tobytes(), text[-8:].tobytes()
    start, end = len(head) - len(head.lstrip(b"\r\n")), len(text) - len(tail) + len(tail.rstrip(b"\r\n"))
    while start < end and (found := _LINE_END.search(text.data, start + _BLOCK_BYTES, end)):
        yield text[start : found.end()]
        start = found.end()
    if start < end:
        yield np.append(text[start:end], np.uint8(_LF))


def _bounds(block: NDArray[np.uint8], table: Delimited) -> NDArray[np.int32]:
    """Rows × fields × 2: where each cell starts and ends."""
    fields, breaks = len(table.header), block == _LF
    ends = np.flatnonzero(breaks | (block == ord(table.separator)))
    regular = len(ends) == fields * np.count_nonzero(breaks) and breaks[ends[fields - 1 :: fields]].all()
    if not regular or len(block) > np.iinfo(np.int32).max:
        raise _IrregularError
    bounds = np.empty((len(ends), 2), np.int32)
    bounds[0, 0], bounds[:, 1] = 0, ends
    np.add(ends[:-1], 1, out=bounds[1:, 0], casting="unsafe")
    last = bounds[fields - 1 :: fields, 1]
    last -= block[last - 1] == _CR
    return bounds.reshape(-1, fields, 2)


def _numbers(block: NDArray[np.uint8], bounds: NDArray[np.int32], numeric: Bools) -> Floats:
    """Arrow's strings lie end to end, so cells and separators take turns, and a null hides each separator."""
    starts, ends = bounds[..., 0], bounds[..., 1]
    gaps = starts == ends
    if ((block[:-1] == _N) & (block[1:] == _A)).any():
        gaps |= (ends - starts == 2) & (block[starts] == _N) & (block[ends - 1] == _A)
    # As bytes, each of these is a cell's flag and then a zero for its separator.
    valid = np.packbits((numeric & ~gaps).astype("<u2").view(np.uint8), bitorder="little")
    cells = pa.Array.from_buffers(pa.string(), bounds.size - 1, [*map(pa.py_buffer, (valid, bounds, block))])
    numbers = np.frombuffer(cells.cast(pa.float64()).buffers()[1], np.float64, len(cells))[::2].reshape(gaps.shape)
    return np.where(gaps, np.nan, numbers) if gaps.any() else numbers


def _ids(block: NDArray[np.uint8], bounds: NDArray[np.int32], quoting: bool) -> list[str]:
    """Quotes may enclose an id. Any other could hide a separator."""
    names = [str(block.data[start:end], "utf-8") for start, end in bounds.tolist()]
    enclosed = [quoting and len(name) > 1 and name[0] == name[-1] == '"' for name in names]
    if (quoting and np.count_nonzero(block == _QUOTE) != 2 * sum(enclosed)) or any("\r" in name for name in names):
        raise _IrregularError
    return [clean(name[1:-1] if inside else name) for name, inside in zip(names, enclosed, strict=True)]
