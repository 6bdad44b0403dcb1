"""GEO's files, platforms, and pairs that hide in the ids."""

import shlex

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift import InputError, make_study, read_expression, read_study
from genesift.engine.io.formats.readers import read_platform
from genesift.engine.io.probes import Dropped
from genesift.engine.io.training import as_training
from tests.engine import formats, studies
from tests.engine.formats import LABELS, PROBES, SAMPLES, VALUES, write

GENES = VALUES[["NA", "p2"]].set_axis(["EGFR", "TP53"], axis=1)


@pytest.fixture
def series(tmp_path):
    return write(tmp_path / "GSE1_series_matrix.txt", formats.series_matrix())


@pytest.mark.parametrize("text", [formats.series_matrix(), formats.family(), formats.data_set()])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_probes_become_genes(tmp_path, text, newline):
    path = write(tmp_path / "a.txt", "\ufeff" + text.replace("\n", newline))
    assert read_expression(path).to_dict() == VALUES.to_dict()
    given = [write(tmp_path / "GPL1.txt", formats.platform())] if text[0] == "!" else []
    study = read_study(path, case="sick", platform=given)
    assert study.cohorts[0].expression.to_dict() == GENES.to_dict()
    assert study.y.tolist() == [0, 1, 0, 1]
    assert "3 of 6 probes map to 2 genes" in study.notes[0]
    assert "1 controls, 1 without a gene, 1 with several genes" in study.notes[0]
    assert {file.path for file in study.inputs} == {path, *given}
    assert list(read_study(path, platform="none").genes) == sorted(PROBES)


def test_characteristics_are_parsed_cell_by_cell(tmp_path):
    rows = [
        ["sex: f", "Label: sick", "sex: m", "smoker"],
        ["label: well", "time: 10:30", "label: well", "label: sick"],
        ["sample: A", "time: 11:00", "", ""],
    ]
    cohort = read_study(write(tmp_path / "a.txt", formats.series_matrix(characteristics=rows)), case="sick").cohorts[0]
    assert cohort.samples["label"].tolist() == LABELS
    assert cohort.covariates.drop(columns=["title", "platform_id"]).fillna("").to_dict("list") == {
        "sex": ["f", "", "m", ""],
        "sample (2)": ["A", "", "", ""],
        "time": ["", "10:30", "", ""],
        "time (2)": ["", "11:00", "", ""],
        "characteristics": ["", "", "", "smoker"],
    }


def test_another_sheet_keeps_the_files_patients(tmp_path):
    path = write(tmp_path / "a.txt", formats.series_matrix(characteristics=[[f"donor: {k}" for k in "aabc"]]))
    study = read_study(path, samples=formats.write_sheet(tmp_path / "s.csv", SAMPLES[::-1]), case="sick")
    assert (study.y.tolist(), study.samples["patient"].tolist()) == ([1, 0, 1, 0], list("aabc"))


def test_a_series_without_values_is_a_sheet_for_its_counts(tmp_path):
    empty = write(tmp_path / "a.txt", formats.series_matrix(VALUES.iloc[:, :0]))
    with pytest.raises(InputError, match=r"4 samples but holds no table.*--samples"):
        read_study(empty)
    VALUES.rename(index="title {}".format).T.to_csv(tmp_path / "counts.csv")
    assert read_study(tmp_path / "counts.csv", samples=empty, case="sick").y.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("text", [formats.series_matrix(), formats.family(), formats.data_set()])
def test_a_file_cut_at_any_line_is_refused(tmp_path, text):
    for end in (k for k, character in enumerate(text[:-1]) if character == "\n"):
        with pytest.raises(InputError, match="truncated"):
            read_expression(write(tmp_path / "a.txt", text[: end + 1]))


def test_a_family_of_two_platforms_is_refused(tmp_path):
    with pytest.raises(InputError, match="'GPL1', 'GPL2'"):
        read_expression(write(tmp_path / "a.soft", formats.family().replace("_id = GPL1", "_id = GPL2", 1)))


class TestPlatforms:
    def test_makers_columns(self, tmp_path):
        cells = ["N1 // A // x /// N2 // A // y", "N1 // A // x /// N3 // B // y", "---"]
        text = formats.platform(["1", "2", "3"], cells, heading="gene_assignment")
        assert list(read_platform(write(tmp_path / "a.txt", text)).genes.values()) == [
            "A",
            Dropped.SEVERAL,
            Dropped.UNMAPPED,
        ]
        assert read_platform(write(tmp_path / "c.csv", "gene,probe\nA,p1\nB,p2\n")).genes == {"p1": "A", "p2": "B"}
        text = "#ID = a note\nID\tCONTROL_TYPE\tGENE\tGENE_SYMBOL\n1\tpos\t5\tA\n2\tFALSE\t6\tB\n"
        assert read_platform(write(tmp_path / "b.txt", text)).genes == {"1": Dropped.CONTROL, "2": "B"}

    @pytest.mark.parametrize("header", ["", "Gene stable ID,Gene name\n"])
    @pytest.mark.parametrize("row", ["{0},{1}", "{0}.7,{1}", "{1},{0}"])
    def test_ensembl_ids_meet_symbols(self, tmp_path, header, row):
        ids, symbols = [f"ENSG0000000000{k}" for k in range(6)], list("ABCDEF")
        pairs = [*zip(ids, symbols, strict=True), (ids[5], "G")]
        platform = write(tmp_path / "map.csv", header + formats.lines(*(row.format(*pair) for pair in pairs)))
        sheet = pd.DataFrame({"label": LABELS}, SAMPLES)
        names = {"a": ids, "b": [f"{name}.12" for name in ids], "c": symbols}
        folders = studies.write(tmp_path, {k: (VALUES.set_axis(genes, axis=1), sheet) for k, genes in names.items()})
        study = read_study(folders, platform=platform).with_shared_genes()
        assert list(study.genes) == symbols[:5]
        for cohort in study.cohorts:
            np.testing.assert_array_equal(cohort.values, VALUES.iloc[:, :5])

    def test_a_frame_and_another_letter_case(self):
        table = pd.DataFrame({"probe": [name.upper() for name in PROBES], "gene": formats.SYMBOLS})
        assert make_study({"a": (VALUES, None)}, platform=table).cohorts[0].expression.to_dict() == GENES.to_dict()

    def test_one_that_does_not_fit(self, tmp_path, series):
        other = write(tmp_path / "GPL2.txt", formats.platform(list("uvwxyz"), accession="GPL2"))
        with pytest.raises(InputError, match=r"does not match.*measured on GPL1"):
            read_study(series, platform=other)
        assert len(read_study(series, platform=[other, write(tmp_path / "GPL1.txt", formats.platform())]).genes) == 2

    def test_row_numbers_belong_to_one_platform(self, tmp_path):
        numbers = list("123456")
        series = write(tmp_path / "a.txt", formats.series_matrix(VALUES.set_axis(numbers, axis=1)))
        right = write(tmp_path / "GPL1.txt", formats.platform(numbers, list("ABCDEF")))
        wrong = write(tmp_path / "GPL2.txt", formats.platform(numbers, list("UVWXYZ"), "GPL2"))
        assert list(read_study(series, platform=[wrong, right]).genes) == list("ABCDEF")
        with pytest.raises(InputError, match="row numbers mean other probes"):
            read_study(series, platform=wrong)
        read_expression(series).T.to_csv(tmp_path / "a.csv")
        with pytest.raises(InputError, match="different genes"):
            read_study(tmp_path / "a.csv", platform=[wrong, right])

    def test_one_that_lacks_declared_rows(self, tmp_path, series):
        text = formats.platform(PROBES[:4], formats.SYMBOLS[:4]).replace("count = 4", "count = 6")
        with pytest.raises(InputError, match="truncated"):
            read_study(series, platform=write(tmp_path / "GPL1.txt", text))


class TestHiddenPairs:
    def patients(self, marks, ids="03-{:03}{}", column="individual", **options):
        expression, sheet = studies.frames(sizes=(12,))["cohort_1"]
        names = [ids.format(k // 2, marks[k % len(marks)]) for k in range(12)]
        sheet = sheet.assign(label=["disease", "healthy"] * 6, **{column: names})
        expression = expression.set_axis(names) if column == "sample" else expression
        study = as_training(studies.study({"a": (expression, sheet)}, **options), {}, False)[0]
        return study.samples["patient"].nunique()

    @pytest.mark.parametrize("column", ["individual", "sample"])
    @pytest.mark.parametrize("marks", ["AB", ("_ill", "_well"), ("-01A", "-11A"), ("tum", "norm")])
    def test_the_pattern_in_the_message_joins_them(self, marks, column):
        with pytest.raises(InputError, match=r"6 patients.*--patient none") as caught:
            self.patients(marks, column=column)
        pattern = shlex.split(str(caught.value).partition("--patient-pattern ")[2].partition(". If")[0])[0]
        assert self.patients(marks, column=column, patient_pattern=pattern) == 6
        assert self.patients(marks, column=column, patient="none") == 12

    @pytest.mark.parametrize("column", ["individual", "sample"])
    def test_marks_of_tissue_join_them_unasked(self, column):
        assert self.patients(("_tumour", "_normal"), column=column) == 6

    @pytest.mark.parametrize(("marks", "ids"), [("ABBA", "03-{:03}{}"), ("01", "P{}{}"), ("AB", "{1}{0}")])
    def test_other_ids_pass(self, marks, ids):
        assert self.patients(marks, ids) == 12

    def test_find_stops(self):
        expression, sheet = studies.frames(sizes=(12,))["cohort_1"]
        sheet = sheet.assign(label=["disease", "healthy"] * 6, donor=[f"{k // 2}{'BA'[k % 2]}" for k in range(12)])
        with pytest.raises(InputError, match="'0A', '0B'"):
            genesift.find((expression, sheet), case="disease", patient="donor")
