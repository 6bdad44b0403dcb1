"""One narrow platform does not cut the search to the genes that all cohorts have."""

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift import InputError
from genesift.engine.evaluation.nulls import _callable_panels

GENES = [f"G{k:03}" for k in range(150)]
QUICK = {"case": "disease", "size": 6, "panels": 0, "device": "cpu"}
OPTIONS = {
    "rdfs": {"runs": 2, "branches": 4},
    "forest": {"trees": 10, "candidates": 8, "size": 2},
    **{name: {} for name in ("ttest", "lasso", "mrmr", "forward", "tsp", "probit", "random")},
}


def cohorts(lacking, count=4, narrow=1):
    """G000 to G005 are much higher in cases, and the next six a little. The first cohorts lack the first genes."""
    rng, y, frames = np.random.default_rng(0), np.arange(20) % 2, {}
    for k in range(count):
        values = np.linspace(4, 12, 150) + rng.normal(0, 0.5, (20, 150))
        values[:, :12] += np.outer(y, [3] * 6 + [1] * 6)
        index = pd.Index([f"c{k}s{n:02}" for n in range(20)], name="sample")
        sheet = pd.DataFrame({"label": np.where(y, "disease", "healthy")}, index)
        frames[f"c{k}"] = pd.DataFrame(values, index, GENES).iloc[:, lacking * (k < narrow) :], sheet
    return frames


@pytest.mark.parametrize("scaling", ["cohort", "sample"])
def test_a_held_out_cohort_s_missing_genes_are_treated_as_in_predict(scaling):
    data, options = cohorts(2), QUICK | {"strategy": "ttest", "scaling": scaling}
    found = genesift.find(data, **options)
    assert (found.summary["shared_genes"], found.genes) == (150, GENES[:6])
    assert any("'G000' (not in 'c0')" in note for note in found.summary["notes"])
    held_out, new = found.predictions.query("cohort == 'c0'"), data.pop("c0")
    alone = genesift.predict(genesift.find(data, **options, validate="none").signature, new).predictions
    assert held_out["missing_genes"].tolist() == alone["missing_genes"].tolist() == [2] * 20
    # The anchors of a study are drawn from the genes that all its cohorts have.
    np.testing.assert_allclose(held_out["score"], alone["score"], atol=1e-9 if scaling == "cohort" else 0.05)


@pytest.mark.parametrize("strategy", OPTIONS)
def test_every_held_out_cohort_gets_calls(strategy):
    # By default a forest ranks a gene lower for each cohort that lacks it, and here stops at two of the others.
    paper = {"paper": True} if strategy == "forest" else {}
    found = genesift.find(cohorts(6), strategy=strategy, **QUICK | OPTIONS[strategy] | {"panels": 5} | paper)
    assert (found.predictions["call"] != "").all()
    if strategy != "random":
        assert set(found.genes) & set(GENES[:6])
        assert found.auc > 0.8


@pytest.mark.parametrize("listed", [None, GENES[:90]])
def test_a_targeted_panel_among_whole_tables(listed):
    data = cohorts(0)
    data["c0"] = data["c0"][0].iloc[:, 6::6], data["c0"][1]
    found = genesift.find(data, strategy="ttest", genes=listed, **QUICK)
    assert found.genes == GENES[:6]
    assert (found.predictions["call"] != "").all()


def test_a_size_gives_the_same_alone_as_among_others():
    options = QUICK | {"strategy": "ttest"}
    board = genesift.compare(cohorts(3), **options | {"size": [4, 12]}).tables["leaderboard.csv"]
    for size, auc in zip(board["size"], board["auc"], strict=True):
        assert genesift.find(cohorts(3), **options | {"size": size}).auc == pytest.approx(auc)


def test_low_counts_are_scored_as_in_predict():
    data, rng = cohorts(0), np.random.default_rng(1)
    for name, (values, _) in data.items():
        values[:] = rng.poisson(2 ** (values - 9 * (name == "c0") * values.columns.isin(GENES[:2])))
    options = QUICK | {"strategy": "panel", "panel": GENES[:6], "scaling": "cohort", "scale": "counts"}
    found = genesift.find(data, **options)
    assert any("'c0' keep their values" in note for note in found.run.notes)
    assert found.predictions["missing_genes"].max() == 0
    again = genesift.predict(found.signature, {"c0": data["c0"]}, scale="counts")
    assert any("trained on" in caution for caution in again.run.cautions)
    assert genesift.find(data, **options, shared_by="all", validate="none").genes == GENES[2:6]


@pytest.mark.parametrize("strategy", OPTIONS)
def test_a_list_that_one_of_three_cohorts_lacks_is_searched(strategy):
    found = genesift.find(cohorts(3, 3), strategy=strategy, genes=GENES[:3], **QUICK | OPTIONS[strategy])
    assert (found.predictions.query("cohort != 'c0'")["call"] != "").all()


@pytest.mark.parametrize("panel", [["G000", "G001"], ["G000", "G001", "G004", "G005"]])
def test_a_given_panel_is_whole_in_every_fold(panel):
    found = genesift.find(cohorts(2, 3), strategy="panel", panel=panel, **QUICK)
    assert found.tables["fold_genes.csv"].groupby("fold")["gene"].apply(sorted).tolist() == [panel] * 3
    assert ((found.predictions["call"] == "") == (found.predictions["cohort"] == "c0")).all()
    assert any("'G001' (not in 'c0')" in caution for caution in found.run.cautions)


def test_de_and_network_can_keep_to_the_genes_of_all():
    options = {"case": "disease", "shared_by": "all", "device": "cpu"}
    tested = genesift.de(cohorts(2), **options)
    assert sorted(tested.consensus["gene"]) == GENES[2:]
    staged = genesift.network(cohorts(2), **options, scaling="cohort", validate="none", trees=10, repeats=1)
    assert staged.run.settings["scaling"] == "cohort"
    assert not any("that most cohorts have" in note for note in staged.run.notes)
    assert tested.run.settings["shared_by"] == staged.run.settings["shared_by"] == "all"


def test_random_panels_can_be_called_too():
    absent = np.arange(100) < 60
    assert absent[_callable_panels(absent, 6, range(200), 0)].sum(axis=1).max() == 2


def test_the_search_can_keep_to_the_genes_of_all():
    found = genesift.find(cohorts(6), strategy="ttest", shared_by="all", **QUICK)
    assert (found.summary["shared_genes"], found.genes) == (144, GENES[6:12])
    plan = {"studies": [{"data": "nowhere", "shared_by": "some"}], "strategies": [{"name": "ttest"}]}
    with pytest.raises(InputError, match=r"shared.by"):
        genesift.sweep(plan)


def test_de_combines_the_cohorts_that_have_a_gene():
    data = cohorts(2)
    rows = [genesift.de(one, case="disease").consensus.set_index("gene") for one in (data, dict([*data.items()][1:]))]
    pd.testing.assert_series_equal(*(one.loc["G000"].drop(["p", "q"]) for one in rows))


@pytest.mark.parametrize("option", ["require", "genes"])
def test_a_message_names_the_cohorts_that_lack_a_listed_gene(option):
    with pytest.raises(InputError, match=r"'G000' \(not in 'c0', 'c1'\)") as caught:
        genesift.find(cohorts(2, narrow=2), strategy="ttest", **QUICK, **{option: "G000"})
    assert "kind of id" not in str(caught.value)


def test_a_gene_that_most_cohorts_have_can_be_required():
    assert "G000" in genesift.find(cohorts(2, 5, 2), strategy="ttest", require="G000", **QUICK).genes


def test_a_duplicate_is_found_on_a_narrower_platform():
    data = cohorts(6)
    data["c0"][0].iloc[0] = data["c1"][0].iloc[0, 6:]
    with pytest.raises(InputError, match="the same values"):
        genesift.find(data, strategy="ttest", **QUICK)
