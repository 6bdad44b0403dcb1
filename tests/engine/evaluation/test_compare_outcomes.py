"""``compare`` and ``sweep`` for survival, a numeric trait and several classes."""

import json

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift import InputError, compare, sweep
from tests.engine import pages, studies

READING = {
    "two": {"case": "disease"},
    "survival": {"time": "months", "event": "died"},
    "trait": {"trait": "severity"},
    "classes": {"label": "grade", "classes": ["low", "middle", "high"]},
}
KEYS = {"two": "auc", "survival": "concordance", "trait": "spearman", "classes": "auc"}


def frames():
    """Every outcome follows the label, and so the planted genes."""
    random, cohorts = np.random.default_rng(0), {}
    for name, (expression, sheet) in studies.frames(genes=60, effect=2).items():
        severity = 3 * (sheet["label"] == "disease") + random.normal(size=len(sheet))
        sheet = sheet[["label"]].assign(
            severity=severity,
            months=20 * np.exp(-severity) * random.exponential(size=len(sheet)),
            died=(random.random(len(sheet)) < 0.8).astype(int),
            grade=pd.qcut(severity, 3, READING["classes"]["classes"]).astype(str),
        )
        cohorts[name] = expression, sheet
    return cohorts


def study(kind):
    return genesift.make_study(frames(), **READING[kind])


@pytest.mark.parametrize("kind", ["survival", "trait", "classes"])
def test_every_table_names_the_outcomes_metric(kind, tmp_path):
    key, options = KEYS[kind], {"strategy": "random", "size": 4, "panels": 20, "permutations": 3, "out": tmp_path}
    result = compare(study(kind), **options)
    top, outcome = result.leaderboard.iloc[0], study(kind).outcome
    assert top["strategy"] == "ttest"
    assert outcome.chance < top[f"{key}_low"] < top[key] < top[f"{key}_high"]
    assert max(top[f"random_{key}"], top[f"permuted_{key}"]) < top[key]
    assert result.results.query("strategy == 'ttest'")[key].mean() == pytest.approx(top[key])
    assert key in result.tables["permutations.csv"]
    assert "sensitivity" not in result.results
    assert json.loads((tmp_path / "summary.json").read_text())["leaderboard"][0][key] == top[key]
    assert list(result.plots) == ["ranking", f"{key}_by_size", f"{key}_by_stability"]
    assert result.plot("ranking").axes[0].get_xlabel() == f"Held-out {outcome.metric_name}"
    assert f"Highest held-out {outcome.metric_name}" in pages.words(tmp_path)
    assert key == "auc" or "AUC" not in pages.words(tmp_path)
    resumed = compare(study(kind), **options)
    assert resumed.summary["tasks"]["run"] == 0
    pd.testing.assert_frame_equal(resumed.leaderboard, result.leaderboard)


def test_all_leaves_out_what_cannot_take_the_outcome(monkeypatch):
    monkeypatch.setattr("genesift.engine.methods.registry.strategy_names", lambda: ["tsp", "ttest", "random"])
    result = compare(study("survival"))
    assert set(result.leaderboard["strategy"]) == {"ttest", "random"}
    assert "Left out 'tsp', which cannot take survival as the outcome." in result.summary["notes"]
    for named in ("tsp", "all,tsp"):
        with pytest.raises(InputError, match=r"tsp cannot take survival.*Those that can"):
            compare(study("survival"), strategy=named)


def test_a_sweep_mixes_outcomes(tmp_path):
    studies.write(tmp_path / "data", frames())
    tables = [{"name": kind, "data": str(tmp_path / "data" / "*"), **READING[kind]} for kind in READING]
    result = sweep({"sizes": 4, "strategies": ["ttest", "tsp"], "studies": tables})
    board = result.leaderboard
    assert board.groupby("study", sort=False).size().to_dict() == {"two": 2, "survival": 1, "trait": 1, "classes": 1}
    assert result.summary["tasks"] == {"total": 15, "failed": 0, "run": 15}
    assert "trait: Left out 'tsp', which cannot take a numeric trait as the outcome." in result.summary["notes"]
    for table in (board, result.results):
        assert table["metric"].tolist() == table["study"].map(KEYS).tolist()
        assert table[["auc", "concordance", "spearman"]].notna().idxmax(axis=1).equals(table["metric"])
    alone = compare(study("trait"), strategy="ttest", size=4).leaderboard
    assert board.query("study == 'trait'")["spearman_low"].item() == pytest.approx(alone["spearman_low"].item())
    assert "For survival, the concordance was computed" in result.methods()
    assert "spearman_by_size_3" in result.plots
    with pytest.raises(InputError, match="tsp cannot take survival"):
        sweep({"strategies": ["tsp"], "studies": tables})
