"""Each command's default output fits one screen, and holds its answer."""

import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from genesift.cli.app import app
from genesift.cli.display import show
from genesift.engine.reporting.page import Heading, Paragraph, Table, as_page
from genesift.engine.reporting.screen import one_screen
from genesift.engine.reporting.wording import row_name, share
from tests.engine import studies

OUTCOMES = {
    "two classes": ("--case high --control low", "auc", "Held-out AUC"),
    "survival": ("--time months --event died", "concordance", "Held-out concordance"),
    "trait": ("--trait fev1", "spearman", "Held-out Spearman correlation"),
    "classes": ("--classes low,mid,high", "auc", "Held-out AUC"),
}


@pytest.fixture(autouse=True)
def _in_a_folder_with_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    cohorts = studies.with_every_outcome(time="months", event="died", trait="fev1", labels=["low", "mid", "high"])
    studies.write(tmp_path / "data", cohorts)


def printed(line, out="out"):
    done = CliRunner().invoke(app, [*line.split(), "--out", out], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def screen(line, out="out"):
    """The output with its lines joined."""
    text = printed(line, out)
    assert len(text.splitlines()) <= 24, text
    assert max(map(len, text.splitlines())) <= 80, text
    assert f"{out}/report.html" in text
    return " ".join(text.split())


@pytest.mark.parametrize("kind", OUTCOMES)
def test_find_and_predict(kind, tmp_path):
    outcome, key, name = OUTCOMES[kind]
    text = screen(f"find data {outcome} --strategy mrmr --size 4 --panels 20 --permutations 2 --device cpu")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    metric = f"{name}: {share(summary['validation'][key])} (95% interval"
    for part in (*summary["genes"], metric, "t-test panel", "Permutation test: p = 0.33", "Random panels: p ="):
        assert part in text

    assert "33 samples scored on 4 genes" in screen("predict out data/site2", "cohort")
    pd.read_csv("data/site2/expression.csv").iloc[:, :2].to_csv("one.csv", index=False)
    assert "1 sample scored on 4 genes s0x2x0 " in screen("predict out one.csv", "one")


@pytest.mark.parametrize("kind", OUTCOMES)
def test_de_and_compare(kind):
    outcome, _, name = OUTCOMES[kind]
    text = screen(f"de data {outcome}", "de")
    assert all(gene in text for gene in pd.read_csv("de/genes.csv")["gene"][:3])
    text = screen(f"compare data {outcome} --strategy ttest,mrmr,random --size 1,2,3,4,5,6 --panels 0 --device cpu")
    assert f"Highest {name[0].lower()}{name[1:]}" in text
    assert "more rows" in text


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("associate data --trait fev1 --covariates age", "genes are associated at q < 0.05"),
        ("associate data --time months --event died", "hazard ratio"),
        ("explore data --case high --control low", "PC1"),
        ("network data --case high --control low --trees 10 --repeats 1 --engine sklearn --device cpu", "held-out AUC"),
    ],
)
def test_other_commands(line, answer):
    assert answer in screen(line)


def test_sweep(tmp_path):
    plan = [
        f'[[studies]]\nname = "{case}"\ndata = "data"\ncase = "{case}"\ncontrol = "low"' for case in ("mid", "high")
    ]
    plan += [f'[[strategies]]\nname = "{name}"' for name in ("ttest", "random")]
    (tmp_path / "plan.toml").write_text("\n".join(["sizes = [3]", *plan]))
    assert "Across 2 studies" in screen("sweep plan.toml --device cpu")


def test_the_demo_ends_with_one_patient_whose_call_can_be_repeated(tmp_path):
    text = screen("demo")
    patient = json.loads((tmp_path / "out/summary.json").read_text())["patient"]
    assert f"called alone: {patient['sample']} is called {patient['call']}" in text
    assert f"The true label is {patient['label']}. Ran on" in text
    assert "called alone" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    printed("predict out/signature.json out/patient.csv", "call")
    assert pd.read_csv("call/predictions.csv")["score"][0] == pytest.approx(patient["score"], abs=1e-5)


def test_verbose_prints_the_whole_report():
    line = "de data --case high --control low --overwrite"
    assert ["In each cohort" in printed(line + flag) for flag in ("", " --verbose")] == [False, True]


def test_cautions_that_do_not_fit_are_counted_and_serious_ones_are_always_shown():
    cautions = [Paragraph(f"Caution {k}: {'word ' * 200}", "caution") for k in range(5)]
    for serious, shown in ((0, 1), (3, 2)):
        blocks = one_screen([Heading("Title"), *cautions], serious)
        assert blocks[1:] == [*cautions[:shown], Paragraph(f"The report has {5 - shown} more cautions.")]


def test_a_wide_table_is_split_and_wraps_no_name(capsys):
    gene, cells = "ENSG00000141510.17|TP53", [f"+{k}.123456" for k in range(12)]
    show([Table(["Gene", *(f"class {k} vs rest" for k in range(12))], [[gene, *cells]])])
    text = capsys.readouterr().out
    assert text.count(gene) == 3
    assert all(cell in text for cell in cells)
    assert max(map(len, text.splitlines())) <= 80


def test_a_size_that_replaces_the_majority_panel_is_not_called_by_its_name():
    text = " ".join(block.text for block in studies.find(size=2).report() if isinstance(block, Paragraph))
    assert "majority" not in text.replace("ajority-class", "")


def test_a_given_panel_is_named_once():
    assert row_name("panel", "panel=/home/me/sigs/sweeney.csv") == "panel sigs/sweeney.csv"
    assert row_name("panel", "panel=GBP5,-KLF2") == "panel GBP5,-KLF2"


def test_a_page_keeps_a_flag_on_one_line():
    page = as_page("find", [Paragraph("Name <b> in --adjust.")], {}, {})
    assert 'Name &lt;b&gt; in <span class="flag">--adjust.</span></p>' in page
