"""Simulated chips and arrays, and writers for the raw formats. RandomState keeps its numbers in every NumPy."""

import gzip
import struct
from typing import NamedTuple

import numpy as np


class Chip(NamedTuple):
    name: str
    columns: int
    rows: int
    sets: dict
    """Each probe set's cells, as pairs of a perfect match and a mismatch."""


def chip(name="Sim-1", columns=60, rows=44, sets=120, sizes=(1, 2, 8, 11, 11, 16, 20)):
    random = np.random.RandomState(0)
    ends = np.cumsum(random.choice(sizes, sets))
    pairs = random.permutation(columns * rows)[: 2 * ends[-1]].reshape(-1, 2)
    return Chip(name, columns, rows, {f"set{k:03}_at": cells for k, cells in enumerate(np.split(pairs, ends[:-1]))})


def intensities(probes, arrays, seed=1):
    """Arrays × probes, in halves, so that they tie and every format holds them exactly."""
    random = np.random.RandomState(seed)
    signal = random.lognormal(4, 1.3, probes)
    return np.array(
        [
            np.round(2 * (signal * random.lognormal(k % 5 / 10, 0.2, probes) + random.normal(80, 9, probes))) / 2
            for k in range(arrays)
        ]
    )


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = content.encode() if isinstance(content, str) else content
    path.write_bytes(gzip.compress(content, 1, mtime=0) if path.suffix.lower() == ".gz" else content)
    return path


def _header(chip):
    sizes = f"Cols={chip.columns}\nRows={chip.rows}\nTotalX={chip.columns}\nTotalY={chip.rows}\nOffsetX=0\nOffsetY=0\n"
    corners = "".join(f"GridCorner{corner}=1 1\n" for corner in ("UL", "UR", "LR", "LL"))
    scan = f"DatHeader=[0..9]  a scan:CLS=9 RWS=9 01/01/01 10:00:00 \x14  \x14 {chip.name}.1sq \x14  \x14 6\n"
    return f"{sizes}{corners}Axis-invertX=0\nAxisInvertY=0\nswapXY=0\n{scan}Algorithm=P\nAlgorithmParameters=P:75\n"


def text_cel(chip, values):
    cells = "".join(f"{k % chip.columns:3}\t{k // chip.columns:3}\t{v}\t1.0\t 16\n" for k, v in enumerate(values))
    table = f"[INTENSITY]\nNumberCells={len(values)}\nCellHeader=X\tY\tMEAN\tSTDV\tNPIXELS\n{cells}"
    rest = "".join(f"\n[{name}]\nNumberCells=0\nCellHeader=X\tY\n" for name in ("MASKS", "OUTLIERS", "MODIFIED"))
    return f"[CEL]\nVersion=3\n\n[HEADER]\n{_header(chip)}\n{table}{rest}".replace("\n", "\r\n").encode()


def binary_cel(chip, values, rows_first=True):
    cells = np.ones(len(values), "<f4,<f4,<i2")
    cells["f0"] = values
    sides = (chip.rows, chip.columns) if rows_first else (chip.columns, chip.rows)
    texts = b"".join(struct.pack("<i", len(text)) + text.encode() for text in (_header(chip), "P", "P:75"))
    return struct.pack("<5i", 64, 4, *sides, len(values)) + texts + struct.pack("<4i", 2, 0, 0, 0) + cells.tobytes()


def _narrow(content):
    return struct.pack(">i", len(content)) + content


def _wide(text):
    return struct.pack(">i", len(text)) + text.encode("utf-16-be")


def calvin_cel(chip, values, kind=b"affymetrix-calvin-intensity"):
    parameters = [
        ("affymetrix-array-type", chip.name.encode("utf-16-be").ljust(200, b"\0"), "text/plain"),
        ("affymetrix-cel-cols", struct.pack(">i12x", chip.columns), "text/x-calvin-integer-32"),
        ("affymetrix-cel-rows", struct.pack(">i12x", chip.rows), "text/x-calvin-integer-32"),
    ]
    header = _narrow(kind) + _narrow(b"id") + _wide("") + _wide("en-US") + struct.pack(">i", len(parameters))
    header += b"".join(_wide(name) + _narrow(value) + _wide(mime) for name, value, mime in parameters) + bytes(4)
    group_name = _wide("Default Group")
    table = _wide("Intensity") + struct.pack(">ii", 0, 1) + _wide("Intensity") + struct.pack(">biI", 6, 4, len(values))
    group = 10 + len(header)
    data_set = group + 12 + len(group_name)
    first_value = data_set + 8 + len(table)
    start = struct.pack(">BBiI", 59, 1, 1, group) + header + struct.pack(">IIi", 0, data_set, 1) + group_name
    places = struct.pack(">II", first_value, first_value + 4 * len(values))
    return start + places + table + np.asarray(values, ">f4").tobytes()


def _cells(chip, pairs):
    """Atom, x, y, probe base and target base. The mismatch comes first in every other pair."""
    for atom, pair in enumerate(pairs.tolist()):
        target = "ACGT"[atom % 4]
        both = [(pair[0], "TGCA"[atom % 4]), (pair[1], target)]
        for cell, base in both[:: 1 if atom % 2 else -1]:
            yield atom, cell % chip.columns, cell // chip.columns, base, target


def text_cdf(chip):
    columns = "X Y PROBE FEAT QUAL EXPOS POS CBASE PBASE TBASE ATOM INDEX CODONIND CODON REGIONTYPE REGION"
    lines = ["[CDF]", "Version=GC3.0", "", "[Chip]", f"Name={chip.name}", f"Rows={chip.rows}", f"Cols={chip.columns}"]
    lines += [f"NumberOfUnits={len(chip.sets)}", f"MaxUnit={len(chip.sets)}", "NumQCUnits=0", "ChipReference="]
    for k, (name, pairs) in enumerate(chip.sets.items(), 1):
        counts = [f"NumAtoms={len(pairs)}", f"NumCells={pairs.size}"]
        lines += ["", f"[Unit{k}]", "Name=NONE", "Direction=1", *counts, f"UnitNumber={k}", "UnitType=3"]
        lines += ["NumberBlocks=1", "", f"[Unit{k}_Block1]", f"Name={name}", "BlockNumber=1", *counts]
        lines += ["StartPosition=0", f"StopPosition={len(pairs) - 1}", "CellHeader=" + columns.replace(" ", "\t")]
        for j, (atom, x, y, base, target) in enumerate(_cells(chip, pairs), 1):
            cell = (x, y, "N", "control", name, atom, 13, target, base, target, atom, x + chip.columns * y)
            lines.append(f"Cell{j}=" + "\t".join(map(str, (*cell, -1, -1, 99, ""))))
    return "\r\n".join([*lines, ""]).encode()


def binary_cdf(chip):
    units = []
    for k, (name, pairs) in enumerate(chip.sets.items()):
        unit = struct.pack("<HBiiiiB", 1, 1, len(pairs), 1, pairs.size, k, 2)
        block = struct.pack("<iiBBii64s", len(pairs), pairs.size, 2, 1, 0, 0, name.encode())
        cells = (struct.pack("<iHHi2s", a, x, y, a, (base + t).encode()) for a, x, y, base, t in _cells(chip, pairs))
        units.append(unit + block + b"".join(cells))
    header = struct.pack("<iiHHiii", 67, 1, chip.columns, chip.rows, len(units), 0, 0)
    names = b"".join(struct.pack("64s", name.encode()) for name in chip.sets)
    places = len(header) + len(names) + 4 * len(units) + np.cumsum([0, *map(len, units[:-1])])
    return header + names + places.astype("<i4").tobytes() + b"".join(units)


def probe_names(count):
    return [f"probe{k:04}" for k in range(count)]


def agilent(probes, green, red=None, controls=0):
    """The first ``controls`` spots are controls. A description may hold a lone quote."""
    channels = {"gMedianSignal": green} | ({} if red is None else {"rMedianSignal": red})
    lines = ["TYPE\ttext", "FEPARAMS\tProtocol_Name", "DATA\tGE1", "*", "TYPE\tfloat", "STATS\tgDark", "DATA\t1", "*"]
    lines += ["TYPE\tinteger", "\t".join(["FEATURES\tFeatureNum\tControlType\tProbeName\tDescription", *channels])]
    for k, (probe, *signals) in enumerate(zip(probes, *channels.values(), strict=True)):
        lines.append("\t".join(map(str, ["DATA", k + 1, -int(k < controls), probe, '"5 end', *signals])))
    return "\r\n".join([*lines, ""]).encode()


def illumina(probes, samples, values, signal="{}.AVG_Signal", preamble=""):
    header = ["PROBE_ID", *(name for sample in samples for name in (signal.format(sample), "Detection Pval"))]
    rows = ([probe, *(f"{v}\t0.01" for v in row)] for probe, row in zip(probes, np.transpose(values), strict=True))
    return (preamble + "".join("\t".join(row) + "\n" for row in (header, *rows))).encode()


def write_cels(folder, chip, arrays=5, writer=binary_cel, ending=".CEL"):
    values = intensities(chip.columns * chip.rows, arrays)
    return [write(folder / f"array{k:03}{ending}", writer(chip, row)) for k, row in enumerate(values)]
