"""One table and its sheet, in the layouts, encodings and packings in which they come."""

import bz2
import datetime
import gzip
import lzma
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from genesift import InputError, read_expression, read_study
from genesift.engine.io import files
from genesift.engine.io.formats import delimited, expression_table
from tests.engine import formats
from tests.engine.formats import LABELS, PROBES, SAMPLES, VALUES, lines, tabs, write
from tests.engine.io.test_formats import ROWS, book_of, check

TABLE = VALUES.T.rename_axis("gene").to_csv(sep="\t")
LONG = VALUES.rename_axis("sample").reset_index().melt("sample", var_name="gene")
COUNTS = (VALUES * 400).astype(int)


def assert_values(path, expected=VALUES):
    assert read_expression(path).to_dict() == expected.to_dict()


def with_sheet(folder, sheet, name="sheet.tsv", **options):
    return read_study(write(folder / "a.tsv", TABLE), samples=write(folder / name, sheet), case="sick", **options)


class TestBytes:
    @pytest.mark.parametrize(
        ("encoding", "word"),
        [
            *((encoding, word) for encoding in ("utf-8", "utf-8-sig", "utf-16") for word in ("≥65", "−1 β", "肿瘤")),
            *(("cp1252", word) for word in ("Sjögren", "Crohn’s", "37 °C")),
        ],
    )
    def test_encodings(self, tmp_path, encoding, word):
        sheet = lines("sample,label", *map(",".join, zip(SAMPLES, LABELS, strict=True))).replace("sick", word)
        (tmp_path / "samples.csv").write_bytes(sheet.encode(encoding))
        (tmp_path / "expression.txt").write_bytes(TABLE.encode(encoding))
        check(read_study(tmp_path, case=word))

    def test_bytes_of_no_encoding_in_geos_remarks(self, tmp_path):
        (tmp_path / "a.txt").write_bytes(formats.series_matrix().encode().replace(b"bare", b"\x81\x9d\xe9"))
        check(read_study(tmp_path / "a.txt", case="sick"))

    @pytest.mark.parametrize(
        ("ending", "pack"),
        [
            ("tsv.bz2", bz2.compress),
            ("tsv.xz", lzma.compress),
            ("tsv.zst", lambda text: pa.compress(text, "zstd", asbytes=True)),
            ("tsv", gzip.compress),
            ("tsv.gz", bytes),
            ("xls", bytes),
        ],
    )
    def test_packings_go_by_content(self, tmp_path, monkeypatch, ending, pack):
        monkeypatch.setattr(files, "_UNCOUNTED_BYTES", 50)
        (tmp_path / f"expression.{ending}").write_bytes(pack(TABLE.encode()))
        formats.write_sheet(tmp_path / "samples.csv")
        check(read_study(tmp_path, case="sick"))

    def test_zip(self, tmp_path):
        formats.write_sheet(tmp_path / "samples.csv")
        with zipfile.ZipFile(tmp_path / "expression.zip", "w") as archive:
            archive.mkdir("data")
            archive.writestr("data/a.tsv", TABLE)
            archive.writestr("__MACOSX/data/._a.tsv", "")
        check(read_study(tmp_path, case="sick"))
        with zipfile.ZipFile(tmp_path / "expression.zip", "a") as archive:
            archive.writestr("b.tsv", TABLE)
        with pytest.raises(InputError, match=r"zip archive of 'data/a\.tsv', 'b\.tsv'\. Unpack"):
            read_study(tmp_path)

    @pytest.mark.parametrize("pack", [bz2.compress, lzma.compress, gzip.compress])
    def test_a_cut_file(self, tmp_path, pack):
        (tmp_path / "a.tsv").write_bytes(pack(TABLE.encode())[:-9])
        with pytest.raises(InputError, match="complete"):
            read_expression(tmp_path / "a.tsv")

    def test_an_oversized_file_is_not_kept(self, tmp_path, monkeypatch):
        monkeypatch.setattr(files, "_UNCOUNTED_BYTES", 2 << 20)
        monkeypatch.setattr(delimited, "MAX_BYTES", 40 << 20)
        (tmp_path / "a.tsv.gz").write_bytes(gzip.compress(b"G\t1\n" * (1 << 18)) * 41)
        tracemalloc.start()
        with pytest.raises(InputError, match="limit"):
            read_expression(tmp_path / "a.tsv.gz")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 10 << 20


class TestWorkbooks:
    @pytest.mark.parametrize(("day", "number"), [((1907, 9, 3), 2803), ((1900, 1, 20), 20)])
    def test_a_number_under_a_date_format(self, tmp_path, day, number):
        path = book_of(tmp_path / "a.xlsx", one=[*ROWS, ["G", datetime.date(*day), 1, 2, 3]])
        assert read_expression(path).loc["GSM1", "G"] == number

    @pytest.mark.parametrize("cell", [datetime.date(2024, 5, 3), datetime.date(1945, 3, 1), "#DIV/0!"])
    def test_decimals_that_became_dates_and_errors_are_no_values(self, tmp_path, cell):
        with pytest.raises(InputError, match=f"'{cell}' in row 'G'"):
            read_expression(book_of(tmp_path / "a.xlsx", one=[*ROWS, ["G", cell, 1, 2, 3]]))

    def test_a_panic_of_the_library_is_an_input_error(self, tmp_path):
        with pytest.raises(InputError, match="damaged"), expression_table.with_read_errors(tmp_path, "a workbook"):
            raise type("PanicException", (BaseException,), {})

    def test_olink(self, tmp_path):
        rows = [
            ["demo", "NPX Manager"],
            ["Panel", *["Inflammation"] * 8],
            ["Assay", *PROBES, "Inc Ctrl 1", "Plate ID"],
            ["OlinkID", *(f"OID{k}" for k in range(7))],
            *([sample, *row, 1, "plate 1"] for sample, row in VALUES.iterrows()),
            ["LOD", *[1] * 7],
            ["Missing Data freq.", *["0%"] * 7],
            ["Normalization", *["Intensity"] * 7],
        ]
        study = read_study(book_of(tmp_path / "a.xlsx", one=rows), samples=formats.write_sheet(tmp_path / "s.csv"))
        assert study.cohorts[0].expression.to_dict() == VALUES.to_dict()
        assert study.cohorts[0].covariates["Plate ID"].tolist() == ["plate 1"] * 4


class TestLongTables:
    @pytest.mark.parametrize(
        "names",
        [
            ("sample", "gene", "value"),
            ("SampleID", "Assay", "NPX"),
            ("name", "gene", "value"),
            ("Var2", "Var1", "value"),
        ],
    )
    @pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0]])
    @pytest.mark.parametrize("numbered", [False, True])
    def test_headings_and_orders(self, tmp_path, names, order, numbered):
        LONG.set_axis(names, axis=1).iloc[:, order].to_csv(tmp_path / "a.csv", index=numbered)
        assert_values(tmp_path / "a.csv")

    def test_parquet(self, tmp_path):
        LONG.astype({"gene": "category"}).iloc[::-1].sort_values("sample").to_parquet(tmp_path / "a.parquet")
        assert_values(tmp_path / "a.parquet")

    def test_counts_are_no_counters_file(self, tmp_path):
        table = LONG.assign(count=(LONG["value"] * 400).astype(int)).drop(columns="value")
        table.to_csv(tmp_path / "a.tsv", sep="\t", index=False)
        assert_values(tmp_path / "a.tsv", COUNTS)

    def test_its_own_sheet_and_more_rows_than_a_matrix_may_have(self, tmp_path, monkeypatch):
        monkeypatch.setattr(expression_table, "MAX_IDS", 10)
        table = LONG.assign(label=LABELS * 6, LOD=np.repeat(range(6), 4))
        table.to_csv(tmp_path / "a.csv", index=False, sep=";", decimal=",")
        check(read_study(tmp_path / "a.csv", case="sick"))

    def test_absent_and_repeated_rows(self, tmp_path):
        LONG[:-1].to_csv(tmp_path / "a.csv")
        assert read_expression(tmp_path / "a.csv").isna().to_numpy().nonzero() == (3, 5)
        twice = pd.concat([LONG, LONG[:1].assign(value=2.0)])
        twice.to_csv(tmp_path / "a.csv", index=False)
        with pytest.raises(InputError, match="several values of 'p1' for 'GSM1'"):
            read_expression(tmp_path / "a.csv")
        twice.assign(Panel=["a"] * 24 + ["b"]).to_csv(tmp_path / "a.csv", index=False)
        assert read_expression(tmp_path / "a.csv").loc["GSM1", "p1"].tolist() == [1, 2]

    def test_replicate_wells(self, tmp_path):
        wells = ("1,S1,A,20", "2,S1,A,21", "3,S1,B,Undetermined", "4,S2,A,25", "5,S2,B,30", "6,,A,Undetermined")
        path = write(tmp_path / "a.csv", lines("Well,Sample Name,Target Name,CT", *wells))
        np.testing.assert_array_equal(read_expression(path), [[20.5, np.nan], [25, 30]])

    def test_genes_in_columns_are_not_long(self, tmp_path):
        genes = pd.DataFrame(1.5, range(4), ["CP", *(f"G{k}" for k in range(60))])
        table = pd.concat([pd.DataFrame({"patient": list("aabb"), "target": LABELS}), genes], axis=1)
        table.to_csv(tmp_path / "a.csv", index=False)
        assert read_expression(tmp_path / "a.csv").shape == (4, 61)

    def test_one_annotated_sample_is_not_long(self, tmp_path):
        path = write(tmp_path / "a.csv", lines("probe,symbol,value", "p1,A,1.5", "p2,A,2.5", "p3,B,3.5", "p4,B,4.5"))
        assert read_expression(path).shape == (1, 4)


class TestHeaderRows:
    HEADER, *BODY = TABLE.splitlines()

    @pytest.mark.parametrize(
        "rows",
        [
            [HEADER, tabs("class", *LABELS), *BODY],
            [HEADER, tabs("", *LABELS), *BODY],
            [HEADER, tabs("#class", *LABELS), tabs("age", 61, 40, 58, 70), *BODY],
            [tabs("label", *LABELS), HEADER, *BODY],
            [tabs("", *LABELS), HEADER, *BODY],
            [tabs("sample", *SAMPLES), tabs("label", *LABELS), tabs("gene", "", "", "", ""), *BODY],
            [HEADER, *BODY, tabs("Class", *LABELS)],
        ],
    )
    def test_a_row_of_classes(self, tmp_path, rows):
        check(read_study(write(tmp_path / "a.tsv", lines(*rows)), case="sick"))

    def test_classes_as_numbers(self, tmp_path):
        check(read_study(write(tmp_path / "a.tsv", lines(self.HEADER, "class\t0\t1\t0\t1", *self.BODY)), case="1"))

    def test_firehose(self, tmp_path):
        rows = [tabs("Hybridization REF", *SAMPLES), tabs("gene_id", *["normalized_count"] * 4), *self.BODY]
        assert_values(write(tmp_path / "a.txt", lines(*rows)))
        units = ["raw_count", "scaled_estimate", "transcript_id"]
        rows = [tabs("Hybridization REF", *np.repeat(SAMPLES, 3)), tabs("gene_id", *units * 4)]
        rows += [tabs(gene, *(f"{n}\t1e-5\tuc001" for n in column)) for gene, column in COUNTS.items()]
        assert_values(write(tmp_path / "a.txt", lines(*rows)), COUNTS)

    def test_a_row_of_units(self, tmp_path):
        assert_values(write(tmp_path / "a.tsv", lines(self.HEADER, "\t-\t[log2]\tAU\t", *self.BODY)))
        with pytest.raises(InputError, match="'<LOD' in row 'G'"):
            read_expression(write(tmp_path / "a.tsv", lines(self.HEADER, tabs("G", *["<LOD"] * 4), *self.BODY)))

    def test_a_first_gene_that_never_amplified_stays(self, tmp_path):
        rows = [self.HEADER, tabs("G", *["Undetermined"] * 4), *self.BODY]
        assert read_expression(write(tmp_path / "a.tsv", lines(*rows))).columns[0] == "G"


class TestColumns:
    @pytest.mark.parametrize(
        "before",
        [
            {"#chr": "chr1", "start": range(6), "end": range(1, 7)},
            {"Description": [f"protein {k}" for k in range(6)]},
            {"Panel": ["a", "b"] * 3},
            {"id": range(6)},
            {"No.": range(1, 7)},
        ],
    )
    def test_annotation_before_the_ids(self, tmp_path, before):
        table = pd.concat([pd.DataFrame(before), VALUES.T.rename_axis("gene_id").reset_index()], axis=1)
        table.to_csv(tmp_path / "a.tsv", sep="\t", index=False)
        assert_values(tmp_path / "a.tsv")

    @pytest.mark.parametrize("form", ["{sample}_{unit}", "{unit}.{sample}", "{sample} ({unit})"])
    def test_each_sample_in_several_units(self, tmp_path, form):
        units = {"TPM": VALUES * 30, "FPKM": VALUES * 20, "read_count": COUNTS}
        columns = {form.format(sample=s, unit=unit): table.loc[s] for s in SAMPLES for unit, table in units.items()}
        pd.DataFrame(columns).to_csv(tmp_path / "a.csv")
        assert_values(tmp_path / "a.csv", COUNTS)
        linear = read_study(tmp_path / "a.csv", scale="linear").cohorts[0]
        assert linear.totals.tolist() == (VALUES * 30).sum(axis=1).tolist()

    def test_one_sample_in_several_units(self, tmp_path):
        path = write(tmp_path / "P7.txt", lines("gene\tTPM\tFPKM\tcount", "A\t1.5\t2.5\t30", "B\t3.5\t4.5\t70"))
        assert read_expression(path).to_dict("index") == {"P7": {"A": 30, "B": 70}}

    def test_names_that_only_look_like_units_stay(self, tmp_path):
        for names in (["CPM", "TPM1", "A", "B"], ["a_TPM", "b_TPM", "c_count", "d_count"]):
            VALUES.set_axis(names).T.to_csv(tmp_path / "a.csv")
            assert read_expression(tmp_path / "a.csv").index.tolist() == names

    def test_gct_row_numbers_and_missing_values(self, tmp_path):
        text = lines("#1.3", "2\t2\t2\t0", "id\tName\tDescription\tS1\tS2", "0\tE1\tA\t1\t-666", "7\tE2\tB\t3\t4")
        table = read_expression(write(tmp_path / "a.gct", text))
        assert table.fillna(0).to_dict("list") == {"E1": [1, 0], "E2": [3, 4]}
        assert read_expression(write(tmp_path / "a.gct", text.replace("\t3\t", "\t-700\t"))).loc["S2", "E1"] == -666


class TestSheets:
    ROWS = tuple(map(tabs, SAMPLES, LABELS))

    def test_more_samples_than_the_table(self, tmp_path):
        study = with_sheet(tmp_path, lines("sample\tlabel", "GSM9\tother", "\tsick", *self.ROWS, "GSM9\twell"))
        check(study)
        assert "left out 1 sample of the sheet without expression values: 'GSM9'" in study.notes[0]

    def test_the_advice_on_a_sample_that_the_sheet_lacks_works(self, tmp_path):
        with pytest.raises(InputError, match=r"only .*a\.tsv has 'GSM4'.*row in the sheet with an empty label"):
            with_sheet(tmp_path, lines("sample\tlabel", *self.ROWS[:3]))
        assert with_sheet(tmp_path, lines("sample\tlabel", *self.ROWS[:3], "GSM4\t")).cohorts[0].y[3] < 0

    @pytest.mark.parametrize(
        ("separator", "cell", "read"), [(";", "41,500", 41.5), ("\t", "41,5", 41.5), ("\t", "41,500", "41,500")]
    )
    def test_decimal_commas(self, tmp_path, separator, cell, read):
        text = lines("sample\tlabel\tage", *map(tabs, self.ROWS, [cell, 50, "", 60])).replace("\t", separator)
        assert with_sheet(tmp_path, text).cohorts[0].covariates["age"][0] == read

    def test_sdrf(self, tmp_path):
        rows = [f"{row}\tP-1\tP-2\t{row[:4]}_{k}.fastq" for row in self.ROWS for k in (1, 2)]
        text = lines("Source Name\tFactor Value[disease]\tProtocol REF\tProtocol REF\tComment[FASTQ_URI]", *rows)
        check(with_sheet(tmp_path, text, label="Factor Value[disease]"))
        with pytest.raises(InputError, match=r"rows of 'GSM1' differ in 'Factor Value\[disease\]': 'sick', 'well'"):
            with_sheet(tmp_path, text.replace("well", "sick", 1), label="Factor Value[disease]")

    @pytest.mark.parametrize("given", ["sample", "patient"])
    def test_cbioportal(self, tmp_path, given):
        top = ["#Patient Identifier\tOther", "#Identifier of a patient\tOther", "#STRING\tSTRING", "#1\t1"]
        texts = {
            "sample": lines(*top, "PATIENT_ID\tSAMPLE_ID", *(f"P{name}\t{name}" for name in SAMPLES)),
            "patient": lines(*top, "PATIENT_ID\tSTATUS", *(f"P{row}" for row in self.ROWS), "P9\t[Not Available]"),
        }
        paths = [write(tmp_path / f"data_clinical_{name}.txt", text) for name, text in texts.items()]
        study = with_sheet(tmp_path, texts[given], f"data_clinical_{given}.txt", label="STATUS")
        check(study)
        assert {*paths} < {one.path for one in study.inputs}


class TestGeo:
    def series(self, path, second):
        return write(path, formats.series_matrix(characteristics=[[f"state: {x}" for x in LABELS], second]))

    def test_a_second_label(self, tmp_path):
        path = self.series(tmp_path / "a.txt", ["state: sick", "state: sick", "", ""])
        with pytest.raises(InputError, match="conflicting labels under 'state' for 'GSM1': "):
            read_study(path, label="state", case="sick")
        check(read_study(path, samples=formats.write_sheet(tmp_path / "s.csv"), case="sick"))
        study = read_study(self.series(path, ["", "state: severe", "", ""]), label="state", case="sick")
        assert "second value under 'state' for 'GSM2'" in study.cautions[0]

    def test_the_parts_of_a_series_are_one_cohort(self, tmp_path):
        labels = [["label: well", "label: sick"]]
        paths = [
            write(tmp_path / f"GSE1_series_matrix-{k}.txt", formats.series_matrix(part, labels))
            for k, part in ((2, VALUES.iloc[2:, ::-1]), (1, VALUES[:2]))
        ]
        study = read_study(paths, case="sick")
        check(study)
        assert ([cohort.name for cohort in study.cohorts], len(study.inputs)) == (["GSE1_series_matrix"], 2)
        assert "one part of a series" in read_study(paths[0]).notes[0]
        write(paths[0], paths[0].read_bytes().decode().replace("GPL1", "GPL2"))
        with pytest.raises(InputError, match="platforms 'GPL1', 'GPL2'"):
            read_study(paths)
