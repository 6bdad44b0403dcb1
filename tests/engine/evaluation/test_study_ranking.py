"""A sweep's ranking across its studies."""

import json

import numpy as np
import pytest
from scipy import stats

import genesift
from genesift.engine.data.overlap import related_studies
from tests.engine import pages, studies


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """Five unrelated studies, whose cohorts and samples have the same names."""
    folder = tmp_path_factory.mktemp("studies")
    for seed in range(5):
        studies.write(folder / str(seed), studies.frames(seed, sizes=(20, 20, 20), genes=200, planted=4))
    return [{"data": str(folder / str(seed)), "case": "disease"} for seed in range(5)]


def test_the_ranking_follows_from_the_leaderboard(tables, tmp_path):
    plan = {"studies": tables, "strategies": ["random", "ttest", "mrmr"], "sizes": [2, 4, "own"]}
    result = genesift.sweep(plan)
    ranking, board = result.ranking.set_index("strategy"), result.leaderboard.dropna(subset="size")
    aucs = board.pivot_table("auc", "study", "strategy")
    differences = aucs["random"] - aucs["ttest"]
    expected = stats.ttest_1samp(differences, 0)
    row = ranking.iloc[-1]
    assert (row.name, row["verdict"], row["wins"], row["losses"], row["studies"]) == ("random", "worse", 0, 5, 5)
    assert row[["difference", "difference_low", "difference_high", "adjusted_p"]].tolist() == pytest.approx(
        [differences.mean(), *expected.confidence_interval(), 2 * expected.pvalue]
    )
    assert ranking["mean_rank"].to_dict() == pytest.approx(
        aucs.round(12).rank(axis=1, ascending=False).mean().to_dict()
    )
    assert ranking["stability"].to_dict() == pytest.approx(board.groupby("strategy")["stability"].mean().to_dict())
    assert result.tables["ranking_by_size.csv"]["size"].fillna(0).tolist() == [2] * 3 + [4] * 3 + [0] * 3

    result.save(tmp_path, figures=False)
    stored = json.loads((tmp_path / "summary.json").read_text())["ranking"]
    assert (stored["studies"], stored["effective_studies"], stored["sizes"]) == (5, 5, [2, 4])
    assert stored["strategies"][-1]["difference"] == row["difference"]
    assert "Across 5 studies, averaged over 2 and 4 genes" in pages.words(tmp_path)
    assert result.terminal_report()[-1].rows[-1][:3:2] == ["random", "worse"]
    assert "Nemenyi" in result.methods()
    for name in ("differences", "critical_difference"):
        assert "random" in [tick.get_text() for tick in result.plot(name).axes[0].get_yticklabels()]


def test_one_study_listed_twice_is_no_evidence(tables):
    result = genesift.sweep(
        {"studies": [tables[0] | {"name": name} for name in "ab"], "strategies": ["ttest", "random"]}
    )
    assert result.summary["ranking"]["effective_studies"] == pytest.approx(1)
    assert result.ranking["verdict"].tolist() == ["reference", ""]
    assert "no difference was tested" in str(result.report())
    result.plot("critical_difference")


def test_metrics_of_different_scales_and_missing_cells(tables):
    age = {"data": tables[2]["data"], "trait": "age"}
    result = genesift.sweep({"studies": [*tables[:2], age], "strategies": ["ttest", "random", "tsp"], "sizes": 4})
    ranking, rows = result.ranking.set_index("strategy"), result.leaderboard.query("strategy == 'random'")
    assert ranking["studies"].to_dict() == {"ttest": 3, "random": 3, "tsp": 2}
    assert ranking.loc["random", "difference"] == pytest.approx(np.mean(rows["difference"] * [1, 1, 0.5]))
    assert all(words in result.methods() for words in ("were halved", "Fewer studies had results for tsp (2)"))


def test_without_ttest_there_are_only_ranks(tables):
    result = genesift.sweep({"studies": tables[:2], "strategies": ["random", "mrmr"], "sizes": 3})
    assert result.ranking[["strategy", "mean_rank"]].to_numpy().tolist() == [["mrmr", 1], ["random", 2]]
    assert "Add ttest to the sweep" in str(result.report())
    assert genesift.sweep({"studies": tables[:2], "strategies": ["random"]}).ranking is None


def test_studies_are_related_by_shared_samples_and_correlated_outcomes():
    cohorts = studies.frames(sizes=(40, 40))
    whole, age = studies.study(cohorts), genesift.make_study(cohorts, trait="age")
    half, other = studies.study({"cohort_1": cohorts["cohort_1"]}), studies.study(studies.frames(1, sizes=(40, 40)))
    correlation = np.corrcoef(whole.design.contrast.T, age.design.contrast.T)[0, 1]
    assert related_studies([whole, half, age, other])[0] == pytest.approx([1, 0.5**0.5, abs(correlation), 0], abs=0.02)
