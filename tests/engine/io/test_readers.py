import gzip

import numpy as np
import pandas as pd
import pytest

from genesift import InputError, find, make_study, predict, read_expression, read_study
from genesift.engine.io.formats import delimited
from genesift.engine.names import match_ids
from tests.engine import studies

EXPRESSION = "gene,01005,S2,S3\nNA,1.5,2.25,-3\nTP53,4,NA,6e-1\n007,7,8,9\n"
SHEET = "sample,label,patient,age\nS3,sick,p1,61\n01005,well,p2,\nS2,well,p1,58\n"

VARIANTS = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": lambda text: text.replace(",", "\t").replace(".", ","),
    "bars": lambda text: text.replace(",", "|"),
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR alone": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "title": lambda text: "Lung study\nExported on Monday, by hand\n\n" + text,
    "padded title": lambda text: "Lung study,,,\n,,,\n" + text,
    "comments": lambda text: "# made by, a, script, today\n" + text + "# end\n",
    "empty rows": lambda text: text.replace("\n", "\n\n,,,\n  \n"),
    "empty columns": lambda text: text.replace("\n", ",,\n"),
    "empty first column": lambda text: "".join(f",{line}\n" for line in text.splitlines()),
    "padded cells": lambda text: text.replace(",", " , "),
    "quotes": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    "R's write.csv": lambda text: '""' + text[text.index(",") :],
    "R's write.table": lambda text: "".join(
        '"' + line.replace(",", '" "') + '"\n' for line in text[text.index(",") + 1 :].splitlines()
    ),
    "header after a hash": lambda text: "#" + text,
    "Excel's sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
}


def cohort(folder, expression=EXPRESSION, sheet=SHEET, **options):
    (folder / "expression.csv").write_bytes(expression.encode() if isinstance(expression, str) else expression)
    (folder / "samples.csv").write_bytes(sheet.encode())
    return read_study(folder, **{"case": "sick"} | options).cohorts[0]


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_users_save_them(tmp_path, variant):
    found = cohort(tmp_path, VARIANTS[variant](EXPRESSION), VARIANTS[variant](SHEET))
    assert found.genes.tolist() == ["007", "NA", "TP53"]
    np.testing.assert_array_equal(found.values, [[7, 1.5, 4], [8, 2.25, np.nan], [9, -3, 0.6]])
    assert found.samples.to_dict("list") == {
        "sample": ["01005", "S2", "S3"],
        "label": ["well", "well", "sick"],
        "y": [0, 0, 1],
        "patient": ["p2", "p1", "p1"],
    }
    np.testing.assert_array_equal(found.covariates["age"], [np.nan, 58, 61])


def test_letter_case_does_not_matter(tmp_path):
    sheet = "Sample ID,LABEL,Patient_ID\ns3,SICK,P1\n01005,Well,p2\ns2,well,p1\n"
    found = cohort(tmp_path, sheet=sheet)
    assert found.y.tolist() == [0, 0, 1]
    assert found.samples["patient"].nunique() == 2


def test_samples_in_rows(tmp_path):
    found = cohort(tmp_path, "id,B,A\nS2,1,2\nS3,3,4\n01005,5,6\n")
    assert found.expression.to_dict("list") == {"A": [6, 2, 4], "B": [5, 1, 3]}


def test_read_expression_keeps_what_is_stored(tmp_path):
    path = tmp_path / "table.tsv.gz"
    path.write_bytes(gzip.compress(b"id\tb\ta\nZ\t1\t2\n'=1+1\t3\t4\nZ\t5\t6\n"))
    table = read_expression(path)
    assert (table.index.tolist(), table.columns.tolist()) == (["b", "a"], ["Z", "=1+1", "Z"])
    assert table.to_numpy().tolist() == [[1, 3, 5], [2, 4, 6]]


def test_one_sample_under_a_title(tmp_path):
    (tmp_path / "one.csv").write_text("Patient of Monday\ngene,P1\nA,1\nB,2\n")
    assert read_expression(tmp_path / "one.csv").to_dict() == {"A": {"P1": 1}, "B": {"P1": 2}}


def test_numbers_are_read_exactly(tmp_path):
    expression, sheet = studies.frames()["cohort_1"]
    expression = expression * np.pi
    found = read_study(studies.write(tmp_path, {"a": (expression, sheet)}), scale="log")
    np.testing.assert_array_equal(found.cohorts[0].values, expression)


def test_real_cohort_equals_pandas(data):
    path = data / "breast" / "test19" / "expression.csv.gz"
    expected = pd.read_csv(path, index_col=0).T
    np.testing.assert_allclose(read_expression(path), expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (EXPRESSION.replace("2.25", "high"), "'high' in row 'NA', column 'S2' is not a number"),
        (EXPRESSION.replace("2.25", "-Inf"), "'NA' is -inf in sample 'S2'"),
        ("gene\t01005\tS2\tS3\nA\t1,234\t5\t6\n", "decimal comma or a thousands separator"),
        (EXPRESSION + "LAST,1,", "'LAST,1,' has 3 fields.*truncated"),
        (EXPRESSION.replace("S3", "S2"), "duplicate sample ids: 'S2'"),
        (EXPRESSION.replace("01005", "1005"), "samples.csv has '01005', and only .*expression.csv has '1005'"),
        (EXPRESSION.replace("S3", ""), "no id"),
        ("gene,01005,S2,S3\nA,1,2,\nB,3,4,\n", "no values at all for 'S3'"),
        (EXPRESSION[EXPRESSION.index("NA") :], "no header"),
        ("", "no table"),
        ("gene,01005,S2,S3\n", "no table"),
        (EXPRESSION.encode("utf-16-le"), "binary file.*UTF-8"),
        (EXPRESSION.encode() + b"G,1,2,3\n" * 100 + b"\xe9,1,2\n", "'é,1,2' has 3 fields"),
    ],
)
def test_bad_expression(tmp_path, expression, message):
    with pytest.raises(InputError, match=message) as caught:
        cohort(tmp_path, expression)
    assert "expression.csv" in str(caught.value)


def test_cut_archive_and_size_limit(tmp_path, monkeypatch):
    path, packed = tmp_path / "table.csv.gz", gzip.compress(EXPRESSION.encode() + b"G,1,2,3\n" * 5000)
    path.write_bytes(packed[:-20])
    with pytest.raises(InputError, match="complete"):
        read_expression(path)
    path.write_bytes(packed)
    monkeypatch.setattr(delimited, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="limit"):
        read_expression(path)


def test_damaged_files_give_a_result_or_a_clear_error(tmp_path):
    random = np.random.default_rng(0)
    refused = 0
    for _ in range(400):
        texts = [list(EXPRESSION), list(SHEET)]
        for _ in range(random.integers(1, 6)):
            text = texts[random.integers(2)]
            at = random.integers(len(text))
            text[at : at + random.integers(4)] = random.choice(list(',;\t\n"# .e-\0é\r'))
        try:
            assert len(cohort(tmp_path, *map("".join, texts))) >= 1
        except InputError:
            refused += 1
    assert 0 < refused < 400


def test_ways_to_name_cohorts(tmp_path):
    cohorts = studies.frames()
    folders = studies.write(tmp_path / "all", cohorts)
    assert [c.name for c in read_study(tmp_path / "all").cohorts] == list(cohorts)
    assert [c.name for c in read_study(*folders[::-1]).cohorts] == list(cohorts)
    files = read_study([f / "expression.csv" for f in folders], samples=[f / "samples.csv" for f in folders])
    assert [c.name for c in files.cohorts] == [f"{name}/expression" for name in cohorts]
    for arguments, message in [
        ([folders[0], folders[0]], "given 2 times"),
        ([tmp_path / "nowhere"], "does not exist"),
        ([tmp_path], "not a cohort"),
        ([], "No data"),
    ]:
        with pytest.raises(InputError, match=message):
            read_study(arguments)
    (folders[0] / "expression.tsv").touch()
    with pytest.raises(InputError, match="Keep only the one"):
        read_study(folders)


def test_a_cohort_with_a_misnamed_table_is_not_passed_over(tmp_path):
    folders = studies.write(tmp_path, studies.frames())
    (tmp_path / "figures").mkdir()
    assert len(read_study(tmp_path).cohorts) == 3
    (folders[2] / "expression.csv").rename(folders[2] / "expression_log2.csv")
    with pytest.raises(InputError, match=r"cohort_3 holds 'expression_log2\.csv'"):
        read_study(tmp_path)


@pytest.mark.parametrize(("heading", "title"), [("note", ""), ("note; free", ""), ("note", "Lung; left\n")])
@pytest.mark.parametrize("notes", [["a; b"] * 3, ["a; b", "c; d", ""]])
def test_semicolons_in_the_cells_of_a_csv(tmp_path, heading, title, notes):
    sheet = "".join(f"{line},{note}\n" for line, note in zip(SHEET.splitlines(), [heading, *notes], strict=True))
    found = cohort(tmp_path, title + "gene,01005,S2,S3\nA;B,1,2,3\nC;D,4,5,6\n", title + sheet)
    assert (found.genes.tolist(), found.y.tolist()) == (["A;B", "C;D"], [0, 0, 1])


def test_decimal_commas_under_titles_with_commas(tmp_path):
    (tmp_path / "one.csv").write_text("Lung, left\nMonday, noon\ngene;P1\nA;1,5\nB;2,5\n")
    assert read_expression(tmp_path / "one.csv").to_dict() == {"A": {"P1": 1.5}, "B": {"P1": 2.5}}


@pytest.mark.parametrize("samples", [1, 2, 3])
@pytest.mark.parametrize("separator", ["\t", " ", ","])
def test_a_narrow_table_from_r_without_quotes(tmp_path, samples, separator):
    ids = ["S1", "S2", "S3"][:samples]
    expression = pd.DataFrame(np.arange(2 * samples).reshape(2, samples), ["A", "B"], ids)
    sheet = pd.DataFrame({"label": ["sick", "well", "well"][:samples]}, ids)
    found = cohort(tmp_path, *(table.to_csv(sep=separator, index_label=False) for table in (expression, sheet)))
    assert found.expression.to_dict() == expression.T.to_dict()
    assert found.y.tolist() == [1, 0, 0][:samples]


def test_a_numbered_sample_under_a_title(tmp_path):
    (tmp_path / "one.csv").write_text("Monday\ngene,1001\nA,1\nB,2\n")
    assert read_expression(tmp_path / "one.csv").to_dict() == {"A": {"1001": 1}, "B": {"1001": 2}}


@pytest.mark.parametrize(
    ("heading", "genes", "numbers"),
    [("Tag", ["A", "B"], [0, 1]), ("entrez", ["7157", "1956"], [1, 2]), ("gene", ["A", "B"], [9, 4])],
)
def test_row_numbers_before_the_ids(tmp_path, heading, genes, numbers):
    pd.DataFrame({heading: genes, "S1": [1.5, 2.5]}, numbers).to_csv(tmp_path / "table.csv")
    assert read_expression(tmp_path / "table.csv").loc["S1"].to_dict() == dict(zip(genes, [1.5, 2.5], strict=True))


def test_numbers_may_be_the_ids(tmp_path):
    (tmp_path / "table.csv").write_text(",S1,S2\n1,5,6\n2,7,8\n")
    assert read_expression(tmp_path / "table.csv").to_dict("list") == {"1": [5, 6], "2": [7, 8]}


@pytest.mark.parametrize("numbers", [(0, 1, 2), (1, 2, 3), (7, 2, 5)])
def test_row_numbers_do_not_stand_in_for_numeric_sample_ids(tmp_path, numbers):
    expression = '"",sample,A,B\n{},1001,1.5,2\n{},1002,3.5,4\n{},1003,5.5,7\n'.format(*numbers)
    sheet = '"",sample,label\n{},1003,sick\n{},1001,well\n{},1002,well\n'.format(*numbers)
    found = cohort(tmp_path, expression, sheet)
    frames = tuple(pd.read_csv(tmp_path / name, index_col=0) for name in ("expression.csv", "samples.csv"))
    for each in (found, make_study({"a": frames}, case="sick").cohorts[0]):
        assert each.expression.to_dict("list") == {"A": [1.5, 3.5, 5.5], "B": [2, 4, 7]}
        assert each.samples[["sample", "y"]].to_numpy().tolist() == [["1001", 0], ["1002", 0], ["1003", 1]]


def test_row_numbers_are_not_matched_beside_a_column_of_ids(tmp_path):
    with pytest.raises(InputError, match=r"samples\.csv has 'c', 'a', 'b'"):
        cohort(tmp_path, "gene,1,2,3\nG1,1.5,2,3\n", '"",sample,label\n1,c,sick\n2,a,well\n3,b,well\n')


@pytest.mark.parametrize("marks", [";.", ";,", "\t."])
def test_thousands_separators_are_not_read_as_decimals(tmp_path, marks):
    def read(rows):
        path = tmp_path / "a.csv"
        path.write_text(("gene;S1;S2;S3\n" + rows).translate(str.maketrans(";.", marks)))
        return read_expression(path)

    with pytest.raises(InputError, match=r"a\.csv.*'1[.,]234'.*thousands separator"):
        read("G1;567;1.234;115.146\nG2;0;NA;12\n")
    assert read("G1;7.123;8.000;11.146\nG2;0;NA;12\n")["G1"].tolist() == [7.123, 8, 11.146]
    assert read("G1;567;1.234;115.146\n" * 70 + "G2;0.125;3;12\n")["G2"].tolist() == [0.125, 3, 12]


@pytest.mark.parametrize("version", [".4", ""])
def test_ensembl_versions_match_between_cohorts_and_in_predict(version):
    def named(values, ending):
        return values.set_axis([f"ENSG{k:011}{ending}" for k in range(values.shape[1])], axis=1)

    (first, sheet), (second, other) = studies.frames(sizes=(24, 24)).values()
    study = make_study({"a": (named(first, ".3"), sheet), "b": (named(second, version), other)}, case="disease")
    assert study.cohorts[0].genes.equals(study.cohorts[1].genes)
    signature = find(study, strategy="ttest", panels=0, progress=False).signature
    tables = (named(second, ".3"), named(second, version), named(second, version).T)
    scores = [predict(signature, table, progress=False).predictions["score"].tolist() for table in tables]
    assert scores[0] == scores[1] == scores[2]


def test_versions_that_leave_a_doubt_do_not_match():
    assert match_ids(["ENSG000001.3", "AC01.1"], ["ENSG000001.4", "ENSG000001.5", "AC01.2"]).tolist() == [-1, -1]


@pytest.mark.parametrize("heading", ["hgnc_symbol", "external_gene_name"])
def test_a_filtered_table_keeps_its_symbols(tmp_path, heading):
    found = cohort(tmp_path, f",{heading},01005,S2,S3\n0,TP53,1.5,2,3\n10,EGFR,4,5,7\n")
    assert found.genes.tolist() == ["EGFR", "TP53"]


def test_a_map_with_its_ids_as_row_names(tmp_path):
    (tmp_path / "map.csv").write_text('"",SYMBOL,ENTREZID,GENENAME\n1_at,TP53,7157,p53\n2_at,EGFR,1956,receptor\n')
    found = cohort(tmp_path, "id,01005,S2,S3\n1_at,1.5,2,3\n2_at,4,5,7\n", platform=tmp_path / "map.csv")
    assert found.genes.tolist() == ["EGFR", "TP53"]


def test_sample_names_that_r_changed(tmp_path):
    sheet = "label,id\nsick,S-1\nwell,1001\nwell,CD4+\n"
    found = cohort(tmp_path, '"",X1001,CD4.,S.1\nA,1.5,2,3\nB,4,5,7\n', sheet)
    assert found.expression["A"].to_dict() == {"1001": 1.5, "CD4+": 2, "S-1": 3}
    with pytest.raises(InputError, match="has 'CD4-'"):
        cohort(tmp_path, '"",X1001,CD4-,S.1\nA,1.5,2,3\nB,4,5,7\n', sheet)


@pytest.mark.parametrize("text", ["G0,618\nG1,20\nG2,7\n", "ACTB,618\nG1,20\n", "A1BG,618,5\nA2M,20,9\n"])
def test_a_first_gene_is_not_taken_for_the_header(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=r"a\.csv seems to have no header"):
        read_expression(tmp_path / "a.csv")


def test_a_footnote_is_no_gene(tmp_path):
    found = cohort(tmp_path, EXPRESSION + "EMPTY,,,\n,,,\nNotes:,,,\nValues are log2 RMA,,,\n")
    assert found.genes.tolist() == ["007", "EMPTY", "NA", "TP53"]


@pytest.mark.parametrize("heading", ["Detection Pval", "{}.Detection Pval"])
def test_illumina_signals_are_read_without_their_detection_columns(tmp_path, heading):
    header = "".join(f",{name},{heading.format(name)}" for name in ("01005", "S2", "S3"))
    found = cohort(tmp_path, f"ID_REF{header}\nA,1.5,0.1,2,0,3,0.2\nB,4,0.3,5,0,7,0\n")
    assert found.values.tolist() == [[1.5, 4], [2, 5], [3, 7]]
    assert any("genesift normalize" in note for note in read_study(tmp_path).notes)


@pytest.mark.parametrize(
    ("wanted", "available", "places"),
    [
        (["HLA-A", "7SK", "TP53"], ["TP53", "X7SK", "HLA.A"], [2, 1, 0]),
        (["HLA.A", "X1007_s_at"], ["1007_s_at", "HLA-A"], [1, 0]),
        (["HLA-A", "IST"], ["HLA.A", "HLA-A", "XIST"], [1, -1]),
        (["A.B", "C-D"], ["A-B", "A/B", "C/D"], [-1, -1]),
    ],
)
def test_ids_match_the_names_that_r_makes_of_them(wanted, available, places):
    assert match_ids(wanted, available).tolist() == places


def test_genes_that_r_renamed_are_shared_mapped_and_scored():
    (first, sheet), (second, other) = studies.frames(sizes=(24, 24)).values()
    first, plain, renamed = first.add_prefix("7-"), second.add_prefix("7-"), second.add_prefix("X7.")
    study = make_study({"a": (first, sheet), "b": (renamed, other)}, case="disease")
    assert study.genes.tolist() == sorted(first)
    signature = find(study, strategy="ttest", panels=0, progress=False).signature
    scores = [predict(signature, t, progress=False).predictions["score"].tolist() for t in (plain, renamed, renamed.T)]
    assert scores[0] == scores[1] == scores[2]
    platform = pd.DataFrame({"probe": plain.columns, "gene": second.columns})
    assert make_study({"b": (renamed, other)}, platform=platform).genes.tolist() == sorted(second)


@pytest.mark.parametrize(
    ("genes", "clinical"),
    [
        ("BMI1,FEV,OS9", "BMI,fev1_pct,Survival (days),OS.time"),
        ("Actb,a,mt-Co1,dpp", "bmi,survival_days"),
        (",".join(["hsa-mir-21", "C1orf43", "cg00000029", *(f"G{k}" for k in range(20))]), "albumin,ldh_u_l"),
    ],
)
def test_numeric_clinical_columns_are_no_genes(tmp_path, genes, clinical):
    names = [*clinical.split(","), *genes.split(",")]
    table = pd.DataFrame(np.random.default_rng(0).uniform(2, 12, (6, len(names))), columns=names)
    table = table.assign(label=["sick", "well"] * 3, **{"Patient Nr": [1, 1, 2, 2, 3, 3]})
    table.set_axis(list("ABCDEF")).rename_axis("sample").to_csv(tmp_path / "wide.csv")
    (found,) = read_study(tmp_path / "wide.csv", case="sick").cohorts
    assert found.genes.tolist() == sorted(genes.split(","))
    assert found.covariates.columns.tolist() == clinical.split(",")
    assert found.samples["patient"].nunique() == 3


@pytest.mark.parametrize(
    "text",
    [
        "S1,S2,gene\n7.5,1,A\n2.5,3,B\n",
        "S1,S2,Symbol,Description\n75,1,A,a kinase\n25,3,B,a ligase\n",
        "S1,gene,S2\n7.5,A,1\n2.5,B,3\n",
    ],
)
def test_ids_behind_the_values(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    table = read_expression(tmp_path / "a.csv")
    assert (table.index.tolist(), table.loc["S2"].to_dict()) == (["S1", "S2"], {"A": 1, "B": 3})


def test_numbers_under_a_heading_of_their_own_stay_the_ids(tmp_path):
    (tmp_path / "a.csv").write_text("Locus,S1,S2,Symbol\n7157,7.5,1,TP53\n1956,2.5,3,EGFR\n")
    assert read_expression(tmp_path / "a.csv").loc["S2"].to_dict() == {"7157": 1, "1956": 3}


@pytest.mark.parametrize("order", [["B", "A", "label", "sample"], ["label", "sample", "A", "B"]])
def test_samples_in_rows_with_the_ids_in_a_later_column(tmp_path, order):
    columns = {"sample": list("wxyz"), "label": ["sick", "well"] * 2, "A": [1, 4, 2, 3], "B": [7.5, 2.5, 3.5, 1.5]}
    pd.DataFrame(columns)[order].to_csv(tmp_path / "a.csv", index=False)
    (found,) = read_study(tmp_path / "a.csv", case="sick").cohorts
    assert (found.expression["B"].to_dict(), found.y.tolist()) == (
        dict(zip("wxyz", columns["B"], strict=True)),
        [1, 0] * 2,
    )
