import base64
import json
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.cbook import boxplot_stats
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import genesift
from genesift import InputError
from genesift.cli.app import app
from genesift.engine.api import normalize as command
from genesift.engine.io.arrays import rma
from genesift.engine.reporting.normalize import box_plots
from genesift.kernels.devices.cpu import CpuDevice
from tests import raw_arrays as raw
from tests.reference import affy

AFFY = json.loads(affy.STORED.read_text())
CHIP = raw.chip()
CELLS = raw.intensities(CHIP.columns * CHIP.rows, 1)[0]
TABLE = raw.intensities(affy.TABLE_PROBES, affy.TABLE_ARRAYS)
PROBES = raw.probe_names(affy.TABLE_PROBES)


@pytest.fixture
def cdf(tmp_path):
    return raw.write(tmp_path / "Sim-1.CDF", raw.binary_cdf(CHIP))


def assert_equals_affy(expression, name):
    assert_allclose(expression.sort_index(axis=1), AFFY[name], rtol=0, atol=1e-7)


def write_illumina(folder, values=TABLE, samples="abc", probes=PROBES, name="table.txt"):
    return raw.write(folder / name, raw.illumina(probes, samples, values))


@pytest.mark.parametrize(("kind", "layout"), [("text", "text"), ("calvin", "xda")])
def test_test3_equals_affy(kind, layout):
    folder = (affy.formats_folder() or pytest.skip("GENESIFT_DATA has no sample formats")) / "cel"
    result = genesift.normalize(folder.glob(f"Test3-?.{kind}.CEL"), cdf=folder / f"Test3.{layout}.CDF")
    assert_equals_affy(result.expression, f"test3_{kind}")


@pytest.mark.parametrize("cel", [raw.text_cel, raw.binary_cel, raw.calvin_cel])
@pytest.mark.parametrize(("layout", "packed", "arrays"), [(raw.text_cdf, "", 5), (raw.binary_cdf, ".gz", 6)])
def test_non_square_chip_equals_affy(tmp_path, cel, layout, packed, arrays):
    raw.write_cels(tmp_path, CHIP, arrays, cel, f".cel{packed}")
    result = genesift.normalize(tmp_path, cdf=raw.write(tmp_path / f"Sim-1.CDF{packed}", layout(CHIP)))
    assert_equals_affy(result.expression, f"simulated_{arrays}")
    assert list(result.expression.index) == [f"array{k:03}" for k in range(arrays)]
    assert result.summary["cautions"] == result.summary["notes"] == []


def test_order_and_threads_change_nothing(tmp_path, cdf, monkeypatch):
    files = raw.write_cels(tmp_path, CHIP)
    expected = genesift.normalize(files, cdf=cdf).expression
    monkeypatch.setattr(command, "CpuDevice", lambda threads=None: CpuDevice(3))
    assert genesift.normalize(files[::-1], cdf=cdf).expression.equals(expected)


def test_illumina_equals_preprocesscore_across_files(tmp_path):
    write_illumina(tmp_path, TABLE[[2, 0]], "ca")
    write_illumina(tmp_path, np.roll(TABLE[1:2], 7), "b", np.roll(PROBES, 7), "z.txt.gz")
    raw.write(tmp_path / "samples.csv", "sample,label\n")
    assert_equals_affy(genesift.normalize(tmp_path).expression.iloc[:, :: affy.TABLE_STEP], "table")


def test_agilent_controls_are_normalised_and_then_left_out(tmp_path):
    for k, red in enumerate(TABLE):
        raw.write(tmp_path / f"a{k}.txt", raw.agilent(PROBES, red[::-1], red, controls=affy.TABLE_STEP))
    red, green = genesift.normalize(tmp_path, channel="red"), genesift.normalize(tmp_path)
    assert_allclose(red.expression.iloc[:, :: affy.TABLE_STEP], np.array(AFFY["table"])[:, 1:], rtol=0, atol=1e-7)
    assert (red.summary["notes"], red.summary["cautions"]) == (["Left out 15 control spots after normalising."], [])
    assert "--channel red" in green.summary["cautions"][0]
    assert_array_equal(green.expression.iloc[:, -1 - affy.TABLE_STEP], red.expression.iloc[:, 0])


def test_negative_intensities_stay_and_gaps_go(tmp_path):
    values = TABLE - 120
    values[1, 4] = np.nan
    result = genesift.normalize(write_illumina(tmp_path, values))
    assert list(result.expression.columns) == PROBES[:4] + PROBES[5:]
    assert np.isfinite(result.expression).all(axis=None)
    assert result.summary["notes"] == ["Left out 1 probe without a signal on some array."]


def test_boxes_mark_a_failed_array(tmp_path):
    values = raw.intensities(len(PROBES), 5)
    values[3] = values[3, ::-1]
    result = genesift.normalize(write_illumina(tmp_path, values, "abcde"))
    assert [caution[:38] for caution in result.summary["cautions"]] == ["The relative log expression of 'd' is "]
    expression = result.expression.to_numpy()
    stages = {"raw": np.log2(values), "normalised": expression, "relative": expression - np.median(expression, axis=0)}
    for stage, table in stages.items():
        expected = pd.DataFrame(boxplot_stats(table.T))[["whislo", "q1", "med", "q3", "whishi"]]
        assert_allclose(result.boxes[result.boxes["stage"] == stage].iloc[:, 2:], expected, atol=1e-12)


@pytest.mark.figures
def test_names_are_drawn_and_saved_as_text(tmp_path):
    samples = ["$\\oops{$", "<b>肺\x07", "=1+1"]
    result = genesift.normalize(write_illumina(tmp_path, samples=samples, probes=["@a,b", *PROBES[1:]]))
    result.save(tmp_path / "out")
    svg = (tmp_path / "out" / "figures" / "boxplots.svg").read_bytes()
    assert {"$\\oops{$", "<b>肺?", "=1+1"} <= set(ElementTree.fromstring(svg).itertext())
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert base64.b64decode(re.search(r'base64,([^"]+)', page).group(1)) == svg
    assert "<b>" not in page
    assert "'=1+1" in (tmp_path / "out" / "expression.csv").read_text(encoding="utf-8")
    saved = genesift.read_expression(tmp_path / "out" / "expression.csv")
    assert (list(saved.index), saved.columns[0]) == (samples, "@a,b")
    assert_allclose(saved, result.expression, rtol=0, atol=1e-8)


def test_many_arrays_are_numbered():
    rows = [(f"array{k}", stage, 1, 2, 3, 4, 5) for k in range(400) for stage in ("raw", "normalised", "relative")]
    columns = ["sample", "stage", *rma.Box._fields]
    texts = set(ElementTree.fromstring(box_plots(pd.DataFrame(rows, columns=columns)).figure().svg()).itertext())
    assert "400" in texts
    assert "array0" not in texts


def test_command_makes_a_cohort(tmp_path, cdf):
    values = raw.intensities(len(CELLS), 12)
    values[6:, CHIP.sets["set007_at"][:, 0]] *= 4
    for k, row in enumerate(values):
        raw.write(tmp_path / "cels" / f"s{k}.CEL", raw.binary_cel(CHIP, row))
    out = tmp_path / "cohort"
    arguments = ["normalize", str(tmp_path / "cels"), "--cdf", str(cdf), "--out", str(out)]
    assert "120 probe sets on 12 arrays" in CliRunner().invoke(app, arguments).stdout
    raw.write(out / "samples.csv", "sample,label\n" + "".join(f"s{k},{'ab'[k // 6]}\n" for k in range(12)))
    assert [CliRunner().invoke(app, arguments + more).exit_code for more in ([], ["--overwrite"])] == [2, 0]
    assert genesift.de(out, case="b", device="cpu").consensus["gene"].iloc[0] == "set007_at"
    assert len(json.loads((out / "summary.json").read_text())["inputs"]) == 13


@pytest.mark.parametrize(
    ("in_cel", "cdf_name", "fits"),
    [
        ("HG-U133A", "HG-U133B.cdf", False),
        ("HG_U95A", "HG_U95Av2.CDF", False),
        ("HG-U133A", "HG-U133A_2.cdf", False),
        ("", "HG-U133A.cdf", False),
        ("HuGene-1_0-st-v1", "HuGene-1_0-st-v1.r3.cdf.gz", True),
        ("HG-U133_Plus_2", "GPL14877_HGU133Plus2_Hs_ENTREZG.cdf", True),
    ],
)
def test_chip_names(tmp_path, in_cel, cdf_name, fits):
    files, cdf = (
        raw.write_cels(tmp_path, CHIP._replace(name=in_cel)),
        raw.write(tmp_path / cdf_name, raw.binary_cdf(CHIP)),
    )
    if not fits:
        with pytest.raises(InputError, match=r"array000\.CEL .*--chip"):
            genesift.normalize(files, cdf=cdf)
    result = genesift.normalize(files, cdf=cdf, chip=None if fits else in_cel or "HG-U133A")
    assert_equals_affy(result.expression, "simulated_5")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("z.CEL", raw.binary_cel(CHIP._replace(columns=44, rows=60), CELLS), r"z\.CEL is from a different chip"),
        ("z.CEL", raw.calvin_cel(CHIP._replace(name="Sim-2"), CELLS), r"z\.CEL is from the chip 'Sim-2'"),
        ("z.CEL", raw.binary_cel(CHIP, np.full_like(CELLS, 500)), r"z\.CEL.* background model"),
        ("z.CEL", raw.binary_cel(CHIP, np.where(CELLS > 900, np.nan, CELLS)), r"z\.CEL.* not a number"),
        ("z.CEL", raw.binary_cel(CHIP, np.log2(CELLS)), r"z\.CEL.* already log-transformed"),
        ("z.CEL", raw.agilent(PROBES, TABLE[0]), r"z\.CEL is from Agilent"),
        ("z.CEL", b"<html>", r"z\.CEL is not a CEL file"),
        ("array001.CEL.gz", raw.binary_cel(CHIP, CELLS), r"'array001' is in .* and again in"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_bad_array_stops_the_run(tmp_path, cdf, name, content, message):
    raw.write_cels(tmp_path, CHIP, 2)
    raw.write(tmp_path / name, content)
    with pytest.raises(InputError, match=message):
        genesift.normalize(tmp_path, cdf=cdf, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_bad_requests(tmp_path, cdf, monkeypatch):
    cels, table = raw.write_cels(tmp_path / "cels", CHIP, 2), write_illumina(tmp_path)
    whole, cut = (raw.write(tmp_path / f"{n}.txt", raw.agilent(PROBES[:n], TABLE[0, :n])) for n in (1500, 900))
    gappy = write_illumina(tmp_path, TABLE * [[1], [np.nan], [1]], name="gappy.txt")
    (tmp_path / "empty").mkdir()
    for data, options, message in [
        ([], {}, "No arrays"),
        (tmp_path / "absent.CEL", {}, "absent.CEL cannot be read"),
        (tmp_path / "empty", {}, "unpack it first"),
        (cels, {}, "Give its chip's --cdf"),
        (cels, {"cdf": cels[0]}, "is not that of a text or binary CDF"),
        (cels, {"cdf": tmp_path}, "cannot be read"),
        (table, {"cdf": cdf}, "--cdf is for Affymetrix"),
        (whole, {"channel": "blue"}, "--channel must be"),
        (whole, {"channel": "red"}, "has no red channel"),
        ([whole, cut], {}, "900.txt has different probes"),
        (gappy, {}, "'b' lacks the most"),
    ]:
        with pytest.raises(InputError, match=message):
            genesift.normalize(data, **options)
    monkeypatch.setattr(rma, "MAX_VALUES", 4_000)
    with pytest.raises(InputError, match="limit of 4,000 values"):
        genesift.normalize(table)
