"""Published panels: their signs and weights are used as given, in every command."""

import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import genesift
from genesift.cli.app import app
from genesift.engine.errors import InputError
from genesift.engine.io.published_panels import SignedList, each_panel
from tests.engine import studies

FAST = {"panels": 0, "device": "cpu", "progress": False}
GENES = [f"G{k}" for k in range(60)]
SIGNED = "G0,G1,-G2"


def frames(cohorts=3):
    """G0 and G1 rise and G2 falls. The genes differ in spread, so that z-scores would give another score."""
    random, y, made = np.random.default_rng(0), np.arange(40) % 2, {}
    for name in "abc"[:cohorts]:
        values = (random.normal(size=(40, 60)) + np.outer(y, [1, 1, -1] + [0] * 57)) * np.resize([0.3, 1, 2], 60)
        ids = [f"{name}{k:02}" for k in range(40)]
        sheet = pd.DataFrame({"sample": ids, "label": np.where(y, "disease", "healthy")})
        made[name] = pd.DataFrame(values + np.linspace(5, 12, 60), ids, GENES), sheet
    return made


def file(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def weights(given):
    (panel,) = each_panel(given)
    return panel.weights_of(GENES[:4]).tolist() if isinstance(panel, SignedList) else None


@pytest.mark.parametrize("given", [SIGNED, "-g2, +G1,G0,ABSENT", ["G0", "G1", "\N{MINUS SIGN}G2"]])
def test_signs_give_a_difference_of_means(given):
    assert weights(given) == [0.5, 0.5, -1, 0]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.txt", "-G2\nG0\nG1\n", [0.5, 0.5, -1, 0]),
        ("a.csv", "Symbol,Direction\nG0,Up\nG1,+\nG2,down-regulated\n", [0.5, 0.5, -1, 0]),
        ("a.tsv", "G0\t1\nG2\t-1\n", [1, 0, -1, 0]),
        ("a.csv", "gene,coef\n(Intercept),3\nG0,0.25\nG1,.\nG2,-2\n", [0.25, 0, -2, 0]),
        ("a.csv", "term;Coefficient\nG0;0,25\nG2;-2\n", [0.25, 0, -2, 0]),
        ("a.csv", "gene,weight,direction\nG0,2,up\nG2,3,down\n", [2, 0, -3, 0]),
        ("a.gmt", "S_DN\t\tG2\nS_UP\tna\tG0\tG1\t\n", [0.5, 0.5, -1, 0]),
        ("a.gmt", "S\tna\tG0\tG1\n", None),
        ("a.tsv", "G0\t1.5\nG2\t-1\n", None),
        ("a.csv", "gene,note\nG0,beta\nG2,-x\n", None),
        ("a.csv", "gene,direction,log2_fold_change,coefficient\nG0,up,1,1\nG2,down,-1,-1\n", None),
    ],
)
def test_files(tmp_path, name, text, expected):
    assert weights(file(tmp_path, name, text)) == expected


def test_weights_in_python_and_faults(tmp_path):
    for given in ({"G0": 0.25, "G2": -2}, pd.Series({"G0": 0.25, "G2": -2}), ".25*G0,-2*G2"):
        assert weights(given) == [0.25, 0, -2, 0]
    for given, message in [
        ("G0,-G0", "both directions"),
        ({"G0": np.nan}, "finite"),
        (file(tmp_path, "a.csv", "gene,weight\nG0,big\n"), "weight of 'G0' is 'big'"),
        (file(tmp_path, "b.csv", "gene,direction\nG0,sideways\n"), "Write up or down"),
        (file(tmp_path, "c.csv", "gene,weight\nG0,0\n"), "other than 0"),
        (str(file(tmp_path, "a.gmt", "S\t\tG0")) + "#T", "no gene set 'T'"),
    ]:
        with pytest.raises(InputError, match=message):
            each_panel(given)


@pytest.mark.parametrize(("cohorts", "scaling"), [(1, "frozen"), (3, "cohort"), (3, "sample")])
def test_find_keeps_the_weights_whatever_the_labels_say(cohorts, scaling):
    made, given = frames(cohorts), {"G0": -2.0, "G1": 0.5, "G2": 1.0}
    found = genesift.find(studies.study(made), panel=given, scaling=scaling, **FAST | {"panels": 20})
    assert found.auc < 0.4
    expected = made["a"][0][list(given)] @ pd.Series(given)
    scores = genesift.predict(found.signature, made["a"], progress=False).predictions["score"]
    assert np.corrcoef(scores, expected)[0, 1] > (0.98 if scaling == "sample" else 1 - 1e-9)
    if scaling != "cohort":
        assert found.signature.equation().coefficients == pytest.approx(list(given.values()))
    assert genesift.find(studies.study(made), panel=given, model="logistic", scaling=scaling, **FAST).auc > 0.7


def test_compare_holds_a_panel_against_ttest_of_its_size_and_says_what_is_left_of_it():
    result = genesift.compare(
        studies.study(frames()), strategy="mrmr", panel=[SIGNED, "G0,G5,G6,G7,ABSENT"], size=[2, None], **FAST
    )
    board = result.leaderboard.assign(size=result.leaderboard["size"].fillna(0)).set_index(["settings", "size"])
    ttest = board[board["strategy"] == "ttest"]["auc"].droplevel(0)
    assert sorted(ttest.index) == [0, 2, 3, 4]
    for name, size, genes in [
        (SIGNED, 0, 3),
        (f"{SIGNED} (2 of 3 genes)", 2, 2),
        ("G0,G5,G6,G7,ABSENT (4 of 5 genes)", 0, 4),
        ("G0,G5,G6,G7,ABSENT (2 of 5 genes)", 2, 2),
    ]:
        row = board[board.index.isin([(f"panel={name}", size)])].iloc[0]
        assert np.allclose(row["difference"], row["auc"] - ttest[genes])
    published = result.tables["published.csv"]
    assert len(published) == 2 * 4
    assert np.allclose(published["difference"], published["auc"] - published["panel_auc"])


def test_every_set_of_a_gmt_file(tmp_path):
    sets = file(tmp_path, "s.gmt", "A_UP\t\tG0\tG1\nB\t\tG3\tG4\nNONE\t\tX\tY\nA_DN\t\tG2\n")
    folders = studies.write(tmp_path / "data", frames())
    plan = {
        "studies": [{"data": list(map(str, folders)), "case": "disease"}],
        "strategies": [{"name": "panel", "panel": str(sets)}],
    }
    compared = genesift.compare(folders, case="disease", strategy="ttest", panel=sets, **FAST)
    for result in (compared, genesift.sweep(plan, progress=False, device="cpu")):
        names = result.leaderboard.query("strategy == 'panel'")["settings"]
        assert [name.split("#")[1] for name in names] == ["A", "B"]
        assert any("#NONE" in text for text in result.summary["cautions"])
    with pytest.raises(InputError, match=r"--panel .*s\.gmt#A"):
        genesift.find(folders, case="disease", panel=sets, **FAST)
    assert genesift.find(folders, case="disease", panel=f"{sets}#A", **FAST).genes == ["G0", "G1", "G2"]


def test_predict_scores_panels_beside_the_signature(tmp_path):
    made = frames()
    *training, new = studies.write(tmp_path, made)
    genesift.find(training, case="disease", strategy="ttest", size=3, out=tmp_path / "ours", **FAST)
    panels = ["-G2,G0,G1", "G10,G11,ABSENT", tmp_path / "ours/genes.csv"]
    result = genesift.predict(tmp_path / "ours", new, panel=panels, progress=False)
    X, (good, poor, own) = made["c"][0], result.summary["published"]
    expected = (X["G0"] + X["G1"]) / 2 - X["G2"]
    assert np.allclose(result.predictions[good["column"]], expected)
    assert good["auc"] == pytest.approx(roc_auc_score(np.arange(40) % 2, expected))
    assert good["difference"] == pytest.approx(result.summary["validation"]["auc"] - good["auc"])
    assert (poor["panel"], poor["verdict"]) == ("G10,G11,ABSENT (2 of 3 genes)", "better")
    assert own["auc"] > 0.7
    assert any("Without signs" in text for text in result.summary["cautions"])

    words = [word.replace("--panel=", "--panel ") for word in shlex.split(result.run.call.line)[1:]]
    ran = CliRunner().invoke(app, [*" ".join(words).split(), "--verbose", "--out", str(tmp_path / "again")])
    assert "Comparison with published panels" in ran.output
    assert np.allclose(pd.read_csv(tmp_path / "again/predictions.csv")[good["column"]], expected)

    (alone,) = genesift.predict(tmp_path / "ours", X[:1], panel=SIGNED, progress=False).summary["published"]
    assert alone["auc"] is alone["verdict"] is None


@pytest.mark.parametrize("given", ["FAM26F,-KLF2", "ENSG00000188820,-ENSG00000127528", "441168,-10365"])
def test_signs_follow_a_gene_under_another_id(given):
    (panel,) = each_panel(given)
    assert panel.weights_of(["CALHM6", "KLF2"]).tolist() == [1, -1]
