import shlex

import pytest
from typer.testing import CliRunner

import genesift
from genesift.cli.app import app
from tests.engine import formats, studies
from tests.engine.formats import VALUES, write


def test_the_command_that_it_prints_runs(tmp_path):
    expression, sheet = studies.frames(sizes=(24,))["cohort_1"]
    states = ["it's $HOME; [red]ill" if label == "disease" else "normal" for label in sheet["label"]]
    rows = [[f"sex: {'fm'[k % 2]}" for k in range(24)], [f"disease state: {state}" for state in states]]
    path = write(tmp_path / "my series.txt", formats.series_matrix(2**expression, rows))
    shown = CliRunner().invoke(app, ["inspect", str(path)]).output
    for fact in (
        "GEO series matrix",
        "24 samples × 120 features",
        "Scale: linear",
        "gene symbols",
        "--label sex",
        "[red]",
    ):
        assert fact in shown
    words = shlex.split(shown.splitlines()[-1])
    more = ["--runs", "2", "--branches", "4", "--validate", "none", "--device", "cpu", "--out", str(tmp_path / "run")]
    assert CliRunner().invoke(app, [*words[1:], *more]).exit_code == 0
    assert genesift.read_signature(tmp_path / "run").control == ("normal",)


def test_a_table_with_and_without_a_sheet(tmp_path):
    VALUES.rename(columns="{}_at".format).to_csv(tmp_path / "a.csv")
    assert "--samples SHEET" in genesift.inspect(tmp_path / "a.csv").command
    found = genesift.inspect(tmp_path / "a.csv", samples=formats.write_sheet(tmp_path / "s.csv"))
    assert (found.shape, found.scale, found.labels) == ((4, 6), "log", {"label": {"well": 2, "sick": 2}})
    assert "Affymetrix" in found.ids
    assert "--platform" in found.notes[-1]


@pytest.mark.parametrize(
    ("text", "status", "fact"),
    [
        (formats.platform(), 0, "3 have one gene"),
        (formats.series_matrix(VALUES.iloc[:, :0]), 0, "--label label"),
        (formats.series_matrix()[:-30], 2, "truncated"),
    ],
)
def test_files_without_values(tmp_path, text, status, fact):
    result = CliRunner().invoke(app, ["inspect", str(write(tmp_path / "a.txt", text))])
    assert result.exit_code == status
    assert fact in " ".join(result.output.split())


def test_a_folder_without_a_sheet_takes_one(tmp_path):
    (folder := tmp_path / "normalised").mkdir()
    VALUES.T.to_csv(folder / "expression.csv")
    assert "--samples SHEET" in genesift.inspect(folder).command
    sheet = formats.write_sheet(tmp_path / "s.csv")
    assert genesift.read_study(folder, samples=sheet, case="sick").cohorts[0].y.tolist() == [0, 1, 0, 1]
    write(folder / "samples.csv", "\n".join(["sample,age", *(f"{name},61" for name in VALUES.index)]))
    assert "--samples" not in genesift.inspect(folder).command


@pytest.mark.parametrize(
    ("column", "case", "control"), [("label", "sick", "normal"), ("label", "1", "0"), ("type", "a", "non")]
)
def test_a_table_with_samples_in_rows_is_its_own_sheet(tmp_path, column, case, control):
    table = VALUES.assign(**{column: [control, case] * 2, "age": [61, 58, 70, 44]})
    table.to_csv(path := tmp_path / "wide.csv", index_label="sample")
    found = genesift.inspect(path)
    assert found.shape == (4, 6)
    assert f"--label {column} --case {case} --control {control}" in found.command
    for sheet in ((), path):
        cohort = genesift.read_study(path, samples=sheet, label=column, case=case).cohorts[0]
        assert cohort.expression.to_dict() == VALUES.to_dict()
        assert cohort.y.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("case", ["abnormal", "non-small cell carcinoma"])
def test_a_word_of_health_inside_a_disease_marks_no_control(tmp_path, case):
    table = VALUES.assign(label=[case, case, "normal", "normal"]).rename_axis("sample")
    table.to_csv(tmp_path / "a.csv")
    assert genesift.inspect(tmp_path / "a.csv").command.endswith("--control normal")
