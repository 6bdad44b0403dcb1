"""The parsers of CEL, CDF, Agilent and Illumina files."""

import gzip
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from genesift import InputError
from genesift.engine.io.arrays import affymetrix, content
from genesift.engine.io.arrays.affymetrix import read_cdf, read_cel
from genesift.engine.io.arrays.probe_tables import read_agilent, read_illumina
from tests import raw_arrays as raw
from tests.reference.affy import formats_folder

CHIP = raw.chip(columns=9, rows=5, sets=4, sizes=(1, 3, 4))
VALUES = raw.intensities(45, 2)
PROBES = raw.probe_names(45)
FILES = {
    "text CEL": (read_cel, raw.text_cel(CHIP, VALUES[0])),
    "binary CEL": (read_cel, raw.binary_cel(CHIP, VALUES[0])),
    "Calvin CEL": (read_cel, raw.calvin_cel(CHIP, VALUES[0])),
    "text CDF": (read_cdf, raw.text_cdf(CHIP)),
    "binary CDF": (read_cdf, raw.binary_cdf(CHIP)),
    "Agilent": (lambda path: read_agilent(path, "a"), raw.agilent(PROBES, VALUES[0])),
    "Illumina": (read_illumina, raw.illumina(PROBES, "ab", VALUES)),
}


@pytest.fixture(scope="module")
def formats():
    return formats_folder() or pytest.skip("GENESIFT_DATA has no sample formats")


@pytest.mark.parametrize(("array", "first", "total"), [(1, 190, 11028279.7), (2, 164, 11457860.3)])
def test_real_cels(formats, array, first, total):
    text, calvin = (read_cel(formats / "cel" / f"Test3-{array}.{kind}.CEL") for kind in ("text", "calvin"))
    assert text[:2] == calvin[:2] == ("Test3", (126, 126))
    assert (text.intensities[0], text.intensities.sum()) == (first, pytest.approx(total))
    assert_allclose(calvin.intensities, text.intensities, atol=0.002)


def test_real_binary_cel_is_cut_short(formats, tmp_path):
    path = formats / "cel" / "GSM306831.part.CEL.gz"
    with pytest.raises(InputError, match="truncated"):
        read_cel(path)
    padded = read_cel(raw.write(tmp_path / "a.CEL", gzip.decompress(path.read_bytes()) + bytes(5_069_440)))
    assert (padded.chip, padded.grid, padded.intensities[0]) == ("Zebrafish", (712, 712), 590)


def test_real_cdfs(formats):
    text, binary = (read_cdf(formats / "cel" / f"Test3.{kind}.CDF") for kind in ("text", "xda"))
    assert (len(text.probe_sets), text.probe_sets[0], text.sizes[0]) == (345, "Pae_16SrRNA_s_at", 16)
    assert (len(text.cells), text.cells[0]) == (6354, 10065)
    assert (binary.probe_sets, binary.grid) == (text.probe_sets, text.grid)
    assert_array_equal(binary.cells, text.cells)


@pytest.mark.parametrize(
    ("name", "spots", "genes", "first", "two_colour"),
    [("GSM1662306.agilent2.txt", 11, 8, 31272, False), ("scanner_file_1.txt", 163, 121, 26391.5, True)],
)
def test_real_agilent(formats, name, spots, genes, first, two_colour):
    scan = read_agilent(formats / "agilent" / name, "a")
    assert (scan.intensities.shape, (~scan.controls).sum(), scan.two_colour) == ((1, spots), genes, two_colour)
    assert (scan.probes[0], scan.intensities[0, 0]) == ("GE_BrightCorner", first)


def test_real_illumina(formats):
    scan = read_illumina(formats / "illumina" / "SpikesAveragedControls.txt")
    assert scan.intensities.shape == (48, 7)
    assert (scan.probes[0], scan.samples[0], scan.intensities[0, 0]) == ("biotin", "1377192003_A", 10597.15)


def test_binary_cel_with_columns_first(tmp_path):
    cel = read_cel(raw.write(tmp_path / "a.CEL", raw.binary_cel(CHIP, VALUES[0], rows_first=False)))
    assert cel.grid == (9, 5)
    assert_array_equal(cel.intensities, VALUES[0])


def test_text_cel_in_any_order_of_cells(tmp_path):
    lines = FILES["text CEL"][1].split(b"\r\n")
    k = lines.index(b"CellHeader=X\tY\tMEAN\tSTDV\tNPIXELS") + 1
    lines[k : k + 45] = lines[k : k + 45][::-1]
    assert_array_equal(read_cel(raw.write(tmp_path / "a.CEL", b"\n".join(lines))).intensities, VALUES[0])


def test_cdf_leaves_out_other_units_and_shares_cells(tmp_path):
    pairs = CHIP.sets["set001_at"]
    shared = CHIP._replace(sets={"snp": pairs, "one": pairs, "two": pairs})
    found = read_cdf(raw.write(tmp_path / "a.CDF", raw.text_cdf(shared).replace(b"UnitType=3", b"UnitType=2", 1)))
    assert (found.probe_sets, found.left_out) == (["one", "two"], 1)
    assert_array_equal(found.cells, np.tile(pairs[:, 0], 2))


@pytest.mark.parametrize(
    "layout",
    [
        {"signal": "AVG_Signal-{}"},
        {"signal": "{}"},
        {"preamble": "[Header]\nGSGX Version\t1.9.0\nNormalization\tnone\n\n[Sample Probe Profile]\n"},
    ],
)
def test_illumina_layouts(tmp_path, layout):
    scan = read_illumina(raw.write(tmp_path / "a.txt.gz", raw.illumina(PROBES, ["S 1", "S 2"], VALUES, **layout)))
    assert (scan.samples, list(scan.probes)) == (["S 1", "S 2"], PROBES)
    assert_array_equal(scan.intensities, VALUES)


def test_illumina_prefers_probe_ids_to_addresses(tmp_path):
    table = "TargetID,ProbeID,a.AVG_Signal,PROBE_ID\nTP53,101,5.5,ILMN_1\nTP53,102,-2,ILMN_2\n"
    scan = read_illumina(raw.write(tmp_path / "a.csv", table))
    assert (list(scan.probes), scan.intensities.tolist()) == (["ILMN_1", "ILMN_2"], [[5.5, -2]])


def test_illumina_numbers_are_read_as_in_any_table(tmp_path):
    table = "ID_REF;a;Detection Pval\nILMN_1;5,5;0,01\nILMN_2;1234,25;0\n"
    assert read_illumina(raw.write(tmp_path / "a.csv", table)).intensities.tolist() == [[5.5, 1234.25]]
    with pytest.raises(InputError, match="thousands separator"):
        read_illumina(raw.write(tmp_path / "a.csv", table.replace("5,5", "567").replace("1234,25", "1.234")))


HUGE = struct.pack("<i", 2**31 - 1)


@pytest.mark.parametrize(
    ("kind", "old", "new", "cause"),
    [
        ("text CEL", b"Cols=9", b"Cols=999999999", "a chip has from 1 to 16,777,216 cells"),
        ("text CEL", b"Rows=5", b"Rows=6", "45 cells where 9 columns × 6 rows need 54"),
        ("text CEL", b"  1\t  0\t", b"  0\t  0\t", "a cell twice"),
        ("text CEL", b"  1\t  0\t", b"  9\t  0\t", "outside"),
        ("binary CEL", struct.pack("<i", 45), HUGE, "2,147,483,647 cells"),
        ("binary CEL", b"Cols=9", b"Cols=8", "disagree"),
        ("Calvin CEL", struct.pack(">i12x", 9), b"\x7f" * 16, "a chip has from"),
        ("Calvin CEL", b"\0S\0\0\0\x03", b"\0S" + HUGE[::-1], "parameters, and the limit"),
        ("Calvin CEL", b"calvin-intensity", b"calvin-scan-acqu", "not the intensities"),
        ("text CDF", b"NumberOfUnits=4", b"NumberOfUnits=4000000000", "units, and the limit"),
        ("text CDF", b"NumberOfUnits=4", b"NumberOfUnits=3", "whole units"),
        ("text CDF", b"\nCell2=", b"\nCall2=", "lacks the"),
        ("binary CDF", struct.pack("<HHi", 9, 5, 4), struct.pack("<HH", 9, 5) + HUGE, "units, and the limit"),
        ("binary CDF", struct.pack("<ii", 67, 1), struct.pack("<ii", 67, 4), "binary version 4"),
        ("Agilent", b"gMedianSignal", b"gOther", "no column gMedianSignal"),
        ("Illumina", b"\nprobe0003\t", b"\nprobe0003\tx", "in row 'probe0003'.* is not a number"),
    ],
)
def test_false_claims(tmp_path, kind, old, new, cause):
    read, whole = FILES[kind]
    with pytest.raises(InputError, match=rf"file\.txt.*{cause}"):
        read(raw.write(tmp_path / "file.txt", whole.replace(old, new, 1)))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [(b"p\t5\t0\n" * 99 + b"p\xff\n", "'pÿ' has 1 field"), (b"\tNA\tNA\n", "no probes under its header")],
    ids=["bytes", "empty"],
)
def test_illumina_without_readable_rows(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        read_illumina(raw.write(tmp_path / "a.txt", b"ID_REF\ta\tDetection Pval\n" + rows))


def test_limits_hold_after_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(content, "MAX_BYTES", 1 << 20)
    path = raw.write(tmp_path / "a.CEL.gz", FILES["binary CEL"][1] + bytes(2 << 20))
    assert path.stat().st_size < 1 << 20
    with pytest.raises(InputError, match="over 1 MiB"):
        read_cel(path)


@pytest.mark.parametrize("kind", ["text CDF", "binary CDF"])
def test_limit_on_listed_cells(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(affymetrix, "MAX_CELLS", 10)
    with pytest.raises(InputError, match="10 cells, which are the limits"):
        read_cdf(raw.write(tmp_path / "a.CDF", FILES[kind][1]))


@pytest.mark.parametrize("kind", [kind for kind in FILES if " " in kind])
def test_cut_affymetrix_files_never_pass(tmp_path, kind):
    read, whole = FILES[kind]
    last_row = whole.rindex(b"\t1.0" if kind == "text CEL" else b"\t-1\t-1") if "text" in kind else len(whole) - 1
    for end in np.linspace(0, last_row, 60).astype(int):
        with pytest.raises(InputError, match=r"cut\.bin"):
            read(raw.write(tmp_path / "cut.bin", whole[:end]))


def damaged(whole, random):
    changed = bytearray(whole)
    for _ in range(random.integers(1, 4)):
        # Cubed, so that headers get their share.
        start = int(len(changed) * random.random() ** random.choice([1, 3]))
        patch = [random.bytes(4), HUGE, HUGE[::-1], b"\xff" * 4, bytes(4), b"\t", b"\n", b"-", b"9" * 30, b""]
        changed[start : start + random.choice([0, 1, 4, 4, 40, len(changed)])] = patch[random.integers(len(patch))]
    return bytes(changed)


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize(("name", "rounds"), [("fuzzed.txt", 200), ("fuzzed.txt.gz", 30)])
def test_fuzz(tmp_path, kind, name, rounds):
    (read, whole), path, random = FILES[kind], tmp_path / name, np.random.default_rng(0)
    stored, messages = raw.write(path, whole).read_bytes(), []
    for _ in range(rounds):
        path.write_bytes(damaged(stored, random))
        try:
            read(path)
        except InputError as error:
            messages.append(str(error))
    assert len(messages) > rounds / 4
    assert all(message.startswith(str(path)) for message in messages)
