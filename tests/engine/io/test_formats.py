"""Tables in each format give the same study."""

import datetime
import gzip
import pickle
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

import genesift
from genesift import InputError, make_study, read_expression, read_study
from genesift.engine.io import matching
from genesift.engine.io.formats import delimited, expression_table, h5ad, parquet, workbook
from genesift.engine.io.formats import soft as characteristics
from tests.engine import formats, studies
from tests.engine.formats import LABELS, PROBES, SAMPLES, VALUES, write

SHEET = pd.DataFrame({"label": LABELS}, SAMPLES)
ANNOTATED = VALUES.T.assign(note=["a, b", "", "c", "d", "e", "f"], Gene_Length=range(6))


def check(study):
    cohort = pickle.loads(pickle.dumps(study)).cohorts[0]
    assert cohort.expression.to_dict() == VALUES.to_dict()
    assert cohort.y.tolist() == [0, 1, 0, 1]


def book_of(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


ROWS = [["gene", *SAMPLES], *([probe, *column] for probe, column in VALUES.items())]


@pytest.mark.parametrize("table", [VALUES, VALUES.T, ANNOTATED], ids=["samples in rows", "genes in rows", "annotated"])
@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("indexed", [True, False])
def test_a_cohort_folder(tmp_path, table, ending, indexed):
    for name, frame in (("expression", table), ("samples", SHEET)):
        frame = frame if indexed else frame.reset_index(names="id")
        getattr(frame, f"to_{ending.replace('xlsx', 'excel')}")(tmp_path / f"{name}.{ending}", index=indexed)
    study = read_study(tmp_path, case="sick")
    check(study)
    assert ("annotation in 'note', 'Gene_Length'" in study.notes[0]) == (table is ANNOTATED)


@pytest.mark.parametrize("store", [np.float32, sparse.csr_matrix, sparse.csc_matrix])
def test_h5ad_and_anndata(tmp_path, monkeypatch, store):
    monkeypatch.setattr(h5ad, "BLOCK_VALUES", 12)
    data = formats.annotated(store=store)
    for study in (
        read_study(formats.write_h5ad(tmp_path / "a.h5ad", store), case="sick"),
        make_study({"a": data}, case="sick"),
    ):
        check(study)
        np.testing.assert_array_equal(study.cohorts[0].covariates["age"], [61, np.nan, 58, 70])


def test_commands_take_frames_and_leave_them_alone():
    expression, sheet = studies.frames()["cohort_1"]
    linear = 2**expression
    wide = linear.T.assign(description="words").reset_index()
    options = {"case": "disease", "device": "cpu"}
    found = [genesift.de(data, **options).tests["t"] for data in ((linear, sheet), {"a": (wide, sheet)})]
    pd.testing.assert_series_equal(*found)
    pd.testing.assert_series_equal(genesift.de(linear, samples=sheet, **options).tests["t"], found[0])
    pd.testing.assert_frame_equal(linear, 2**expression)
    assert len(genesift.de(formats.annotated(VALUES**1.1), case="sick", device="cpu").tests) == 6


@pytest.mark.parametrize("transposed", [False, True])
def test_a_large_table_is_rearranged_in_place_to_the_same_result(tmp_path, monkeypatch, transposed):
    monkeypatch.setattr(matching, "BLOCK_VALUES", 7)
    monkeypatch.setattr(parquet, "BLOCK_VALUES", 13)
    table = VALUES.assign(Total=9.0).iloc[[2, 0, 3, 1], [3, 6, 0, 5, 1, 4, 2]]
    (table.T if transposed else table).to_parquet(tmp_path / "a.parquet")
    check(read_study(tmp_path / "a.parquet", samples=formats.write_sheet(tmp_path / "s.csv"), case="sick"))


def test_a_workbook_with_titles_and_both_sheets(tmp_path):
    titled = [["Lung study"], [], *([None, f" {row[0]} ", *row[1:]] for row in ROWS)]
    labels = [["sample", "label"], *zip(SAMPLES, LABELS, strict=True)]
    check(read_study(book_of(tmp_path / "a.xlsx", Notes=[["x"]], Expression=titled, Samples=labels), case="sick"))
    with pytest.raises(InputError, match=r"sheets 'one', 'two'.*Name that one 'expression'"):
        read_expression(book_of(tmp_path / "b.xlsx", one=ROWS, two=ROWS))


def test_a_formula_that_was_never_calculated_is_not_a_missing_value(tmp_path):
    with pytest.raises(InputError, match=r"formula.*B8"):
        read_expression(book_of(tmp_path / "a.xlsx", one=[*ROWS, ["G", "=B2*2", 1, 2, 3]]))


@pytest.mark.parametrize("date", [datetime.date(2021, 9, 2), "2-Sep", "Mar-01", "01. Mrz", "9/2/2021", 44441])
def test_symbols_that_became_dates_are_named(tmp_path, date):
    rows = [*ROWS, [date, 1, 2, 3, 4], ["SEPT2", 1, 2, 3, 5], ["MARCH1", 1, 2, 3, 6], ["DEC1", 1, 2, 3, 7]]
    (caution,) = read_study(book_of(tmp_path / "a.xlsx", one=rows)).cautions
    assert "1 gene id that Excel" in caution
    assert repr(str(date)) in caution


def test_gct_with_its_labels_or_a_cls_file(tmp_path):
    check(read_study(write(tmp_path / "a.gct", formats.gct()), case="sick"))
    old = formats.lines("#1.2", "6\t4", formats.tabs("Name", "Description", *SAMPLES), *formats.rows_of(VALUES, 12))
    for labels in ("0 1 0 1", "well sick well sick", "x y\nx y"):
        write(tmp_path / "b.cls", f"4 2 1\r\n# well sick\r\n{labels}\r\n")
        check(read_study(write(tmp_path / "b.gct", old), case="sick"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("4 2 1\n# a b\n1 0 1 0", "programs differ"),
        ("4 2 1\n# a b\n0 1 0", "3 labels"),
        ("5 2 1\n# a b\n0 1 0 1 1", "table of 4 samples"),
        ("#numeric\n#dose\n1 2 3 4", "not a valid CLS file"),
    ],
)
def test_bad_cls(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"x\.cls.*{message}"):
        read_study(write(tmp_path / "a.gct", formats.gct()), samples=write(tmp_path / "x.cls", text))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.gct", formats.gct().replace("6\t4", "7\t4"), "declares 7 rows.*truncated"),
        ("a.gct", formats.gct().replace("6\t4", "2000000\t2000000"), "limit"),
        ("a.txt", "<!DOCTYPE html><p>a, b", "web page"),
        ("a.CEL.gz", "", "genesift normalize"),
        ("a.ods", "", "Save it as .xlsx"),
        ("a.txt", "%%MatrixMarket matrix coordinate integer general\n1 1 1\n1 1 4\n", "Matrix Market.*scanpy"),
        ("a.gctx", "", "GCTX.*gctx2gct"),
        ("a.fastq.gz", "@read\nACGT\n", "sequencing reads.*salmon"),
        ("a.txt", "G1\t5\t6\nG2\t7\t8\n__no_feature\t1\t2\n", "no header"),
        ("a.txt", "gene\tS1\tS2\nG1\t1,234.5\t6\nG2\t2,234.5\t8\n", "'1,234.5'.*not a number"),
    ],
)
def test_refusals(tmp_path, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_expression(write(tmp_path / name, text))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("missing", ["", "NA"])
def test_text_keeps_every_digit_and_quoted_id(tmp_path, newline, missing):
    random = np.random.default_rng(0)
    values = random.normal(size=(300, 9)) * 10.0 ** random.integers(-4, 9, (300, 9))
    table = pd.DataFrame(values, [f'gène, "{k}"' for k in range(300)], list("abcdefghi")).mask(
        random.random((300, 9)) < 0.1
    )
    table.to_csv(tmp_path / "a.csv", na_rep=missing, lineterminator=newline)
    found = read_expression(tmp_path / "a.csv")
    assert list(found.columns) == list(table.index)
    np.testing.assert_array_equal(found, table.T)


def test_numbers_are_rounded_as_in_python(tmp_path):
    random = np.random.default_rng(0)
    numbers = random.normal(size=8000) * 10.0 ** random.integers(-25, 25, 8000)
    cells = [format(number, form) for number in numbers.tolist() for form in ("", ".3f", ".16e", ".6E", ".18g")]
    # Ties between two floats, and near misses of them.
    cells += [f"{whole}.{end}" for whole in range(2**52, 2**52 + 200) for end in ("5", "49", "51", "50")]
    cells += ["-0", ".5", "5.", "+5", "0.000", "1e400", "1e-400", "9007199254740993", "0." + "0" * 30 + "1", " 7 "]
    path = write(tmp_path / "a.csv", "gene,S1\n" + "".join(f"G,{cell}\n" for cell in cells))
    assert read_expression(path).iloc[0].tolist() == list(map(float, cells))


def test_rows_longer_than_the_csv_modules_limit_for_a_cell(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(3, 8000)), list("abc")).add_prefix("G")
    table.to_csv(tmp_path / "a.csv")
    np.testing.assert_array_equal(read_expression(tmp_path / "a.csv"), table.T)


class TestLimits:
    @pytest.mark.parametrize("text", [formats.series_matrix(), formats.family(), formats.gct(), formats.star(range(6))])
    def test_gzipped_text(self, tmp_path, monkeypatch, text):
        (tmp_path / "a.txt.gz").write_bytes(gzip.compress(text.encode() + b"\n" * 100_000))
        monkeypatch.setattr(delimited, "MAX_BYTES", 10_000)
        with pytest.raises(InputError, match="limit"):
            read_expression(tmp_path / "a.txt.gz")

    @pytest.mark.parametrize("text", [formats.series_matrix(), formats.family()], ids=["series", "family"])
    def test_what_geo_says_of_the_samples(self, tmp_path, monkeypatch, text):
        monkeypatch.setattr(characteristics, "MAX_CELLS", 10)
        with pytest.raises(InputError, match="limit"):
            read_expression(write(tmp_path / "a.txt", text))

    def test_values_in_any_format(self, tmp_path, monkeypatch):
        VALUES.to_parquet(tmp_path / "a.parquet")
        VALUES.to_csv(tmp_path / "a.csv")
        formats.write_h5ad(tmp_path / "a.h5ad")
        write(tmp_path / "a.soft", formats.family())
        monkeypatch.setattr(expression_table, "MAX_VALUES", 20)
        for path in tmp_path.iterdir():
            with pytest.raises(InputError, match="limit"):
                read_expression(path)

    @pytest.mark.parametrize("name", ["X", "obs/age"])
    def test_an_h5ad_that_claims_a_huge_array(self, tmp_path, name):
        with h5py.File(formats.write_h5ad(tmp_path / "a.h5ad"), "r+") as file:
            del file[name]
            file.create_dataset(name, (10**6, 10**6) if name == "X" else (10**12,), "f8", chunks=True)
        with pytest.raises(InputError, match="limit"):
            read_expression(tmp_path / "a.h5ad")

    def test_a_workbook_that_unpacks_to_too_much(self, tmp_path, monkeypatch):
        with zipfile.ZipFile(book_of(tmp_path / "a.xlsx", one=ROWS), "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/filler.xml", " " * 1_000_000)
        monkeypatch.setattr(workbook, "MAX_UNPACKED", 500_000)
        with pytest.raises(InputError, match="limit"):
            read_expression(tmp_path / "a.xlsx")

    @pytest.mark.parametrize(
        ("old", "new"), [(b'ref="A1:E7"', b'ref="A1:XFD1048576"'), (b'<c r="E7"', b'<c r="XFD1048576"')]
    )
    def test_a_workbook_that_claims_a_huge_range(self, tmp_path, old, new):
        path = tmp_path / "b.xlsx"
        with zipfile.ZipFile(book_of(tmp_path / "a.xlsx", one=ROWS)) as source, zipfile.ZipFile(path, "w") as copy:
            for name in source.namelist():
                copy.writestr(name, source.read(name).replace(old, new))
            assert new in copy.read("xl/worksheets/sheet2.xml")
        if b"<c" in new:
            with pytest.raises(InputError, match="limit"):
                read_expression(path)
        else:
            assert list(read_expression(path).columns) == PROBES
