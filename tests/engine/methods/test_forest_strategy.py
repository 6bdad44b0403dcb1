import json
import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier

import genesift
from genesift import InputError
from genesift.engine.methods.forest import engines
from genesift.engine.methods.forest.model import InnerCv
from genesift.engine.methods.forest.strategy import ADDITIONS_TRIED, MAX_GENES, Forest, Stepwise
from genesift.engine.model.strategy import Context
from genesift.kernels.devices.cpu import CpuDevice
from tests import datasets
from tests.engine import omics, studies
from tests.engine.studies import frames

QUICK = {"strategy": "forest", "trees": 30, "candidates": 8, "repeats": 2, "panels": 0, "device": "cpu"}


def find(cohorts=None, **options):
    return genesift.find(studies.study(cohorts), **QUICK | options)


def select(candidates, score):
    search = Stepwise(candidates)
    while search.pending:
        assert not set(search.pending) & set(search.scores), "no set is scored twice"
        search.tell(map(score, search.pending))
    return search


class TestStepwise:
    def test_adds_drops_and_stops(self):
        scores = {(0,): 0.7, (0, 1): 0.8, (0, 1, 2): 0.85, (1, 2): 0.9, (1, 2, 3): 0.9}
        search = select(4, lambda genes: scores.get(genes, 0.5))
        assert [step[:2] for step in search.steps] == [("add", 0), ("add", 1), ("add", 2), ("drop", 0)]
        assert (search.best(None), search.best(1)) == ((1, 2), (0,))

    def test_with_ranks_an_addition_is_one_of_the_best(self):
        search = Stepwise(30, ranks=30 - np.arange(30))
        assert search.pending == [(gene,) for gene in range(30 - ADDITIONS_TRIED, 30)]
        search.tell(genes == (25,) for genes in search.pending)
        assert set().union(*search.pending) == set(range(29 - ADDITIONS_TRIED, 30))

    def test_ties_go_to_fewer_genes_and_then_to_names(self):
        assert select(5, lambda genes: float(bool({2, 3} & set(genes)))).best(None) == (2,)

    @pytest.mark.parametrize(("candidates", "expected"), [(1, 1), (3, 3), (40, MAX_GENES)])
    def test_stops_when_candidates_or_room_run_out(self, candidates, expected):
        assert len(select(candidates, len).best(None)) == expected

    @pytest.mark.parametrize("seed", range(20))
    def test_no_neighbour_of_the_last_set_is_better(self, seed):
        table = np.random.default_rng(seed).random(1 << 7).round(2)

        def score(genes):
            return table[sum(1 << gene for gene in genes)]

        search = select(7, score)
        last = set(search.steps[-1].genes)
        assert all(score(last ^ {gene}) <= score(last) for gene in range(7) if last ^ {gene})
        assert score(search.best(None)) == score(last)


def test_criteria_match_scikit_learn():
    random, y, cohorts = np.random.default_rng(0), np.arange(60) % 3 == 0, np.arange(60) // 25
    votes = (0.7 * random.random((4, 60)) + 0.3 * y).round(1)
    found = InnerCv(np.empty((60, 0)), y, pd.DataFrame({"cohort": cohorts})).metrics(votes)
    for k, row in enumerate(votes):
        expected = {
            "auc": np.mean([metrics.roc_auc_score(y[cohorts == c], row[cohorts == c]) for c in range(3)]),
            "accuracy": metrics.accuracy_score(y, row > 0.5),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, row > 0.5),
            "mcc": metrics.matthews_corrcoef(y, row > 0.5),
        }
        assert {name: found[name][k] for name in expected} == pytest.approx(expected)


class TestFind:
    def test_noise_gives_chance(self):
        results = [find(frames(seed, (90,), genes=1000, planted=0), seed=seed) for seed in range(8)]
        assert np.mean([result.auc for result in results]) == pytest.approx(0.5, abs=0.07)
        assert np.mean([result.summary["search"]["repeated"]["auc"] for result in results]) > 0.65

    def test_finds_a_pair_that_only_works_together(self):
        X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=list("ABCD"))
        sheet = pd.DataFrame({"label": np.where((X["A"] > -0.8) == (X["C"] > 0), "disease", "healthy")})
        result = find({"a": (X, sheet)}, size=2, paper=True)
        assert result.genes == ["A", "C"]
        assert result.auc > 0.95
        assert {"A", "C"} <= set(find({"a": (X, sheet)}, validate="none").genes)

    def test_a_size_is_filled_unless_the_papers_search_is_asked_for(self):
        ours, papers = (find(size=12, candidates=15, validate="none", paper=paper) for paper in (False, True))
        assert len(papers.genes) < len(ours.genes) == 12
        assert [one.summary["settings"]["criterion"] for one in (ours, papers)] == ["auc", "balanced-accuracy"]
        assert ours.summary["search"]["search_score"] > 0.9

    @pytest.mark.parametrize("engine", ["genesift", "sklearn"])
    def test_small_bags_give_small_trees(self, engine):
        options = {"engine": engine, "trees": 4, "candidates": 1, "repeats": 1, "device": CpuDevice(1)}
        found = (find(frames(planted=0), validate="none", paper=paper, **options) for paper in (False, True))
        ours, papers = (len(one.signature.model.trees.genes) for one in found)
        assert 2 * ours < papers

    def test_held_out_labels_change_no_score(self):
        cohorts = frames()
        expression, sheet = cohorts["cohort_2"]
        rolled = cohorts | {"cohort_2": (expression, sheet.assign(label=np.roll(sheet["label"], 7)))}
        before, after = (find(each).predictions.query("cohort == 'cohort_2'")["score"] for each in (cohorts, rolled))
        np.testing.assert_array_equal(before, after)

    def test_order_batching_and_device_change_nothing(self, device, monkeypatch):
        expected = find()
        monkeypatch.setattr("genesift.engine.methods.forest.strategy.SEARCHES_AT_ONCE", 1)
        turned = {name: (expression.iloc[::-1, ::-1], sheet) for name, (expression, sheet) in frames().items()}
        pd.testing.assert_frame_equal(find(turned, device=device).predictions, expected.predictions, check_exact=True)

    @pytest.mark.parametrize("criterion", ["accuracy", "balanced-accuracy", "mcc", "auc"])
    def test_every_criterion_and_a_size(self, criterion):
        result = find(criterion=criterion, size=2)
        assert result.tables["fold_genes.csv"].groupby("fold").size().max() <= 2
        assert result.tables["steps.csv"]["search_score"].is_monotonic_increasing
        assert len(result.tables["repeats.csv"]) == 2
        assert result.auc > 0.7

    @pytest.mark.parametrize("samples", [4, 6])
    def test_tiny_studies(self, samples):
        X = pd.DataFrame(np.random.default_rng(0).normal(size=(samples, 3)))
        sheet = pd.DataFrame({"label": ["disease", "healthy"] * (samples // 2)})
        assert find({"a": (X, sheet)}, validate="auto" if samples > 4 else "none").predictions["score"].notna().all()

    def test_progress_adds_up(self):
        steps, study = [], studies.study()
        context = Context(0, CpuDevice(), steps.append)
        list(Forest(trees=10, candidates=5).search([study, study], context))
        assert (sum(steps), min(steps) >= 0) == (pytest.approx(2), True)

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"criterion": "f1"}, "--criterion"),
            ({"engine": "r"}, "--engine"),
            ({"trees": 0}, "--trees"),
            ({"runs": 3}, "no option"),
        ],
    )
    def test_bad_options(self, options, message):
        with pytest.raises(InputError, match=message):
            find(**options)

    def test_other_strategies_say_that_they_ignore_side_tables(self):
        result = genesift.find(omics.study(**omics.assays()), **studies.QUICK)
        assert any("not used by the rdfs strategy" in caution for caution in result.summary["cautions"])


class TestSignature:
    @pytest.fixture(scope="class")
    @classmethod
    def saved(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("forest")
        return folder, find({"a": frames(sizes=(80, 40))["cohort_1"]}, out=folder)

    def test_the_file_scores_as_its_format_says(self, saved):
        record, (expression, sheet) = (
            json.loads((saved[0] / "signature.json").read_text()),
            frames(sizes=(80,))["cohort_1"],
        )
        model, frozen = record["model"], record["frozen"]

        def vote(link, x):
            while link >= 0:
                link = model["left" if x[model["genes"][link]] <= model["thresholds"][link] else "right"][link]
            return link == -2

        scaled = ((expression[record["genes"]] - frozen["offset"]) / frozen["spread"]).to_numpy()
        scored = genesift.predict(saved[0], studies.study({"a": (expression, sheet)})).predictions
        assert scored["score"].tolist() == [np.mean([vote(root, x) for root in model["roots"]]) for x in scaled]

    @pytest.mark.parametrize(
        "damage",
        [
            {"roots": []},
            {"roots": [0, 0]},
            {"left": [0]},
            {"genes": [99]},
            {"thresholds": "x"},
            {"right": [-3]},
            {"left": [10**30]},
            {"genes": [True]},
            {"thresholds": []},
        ],
    )
    def test_damaged_trees_are_refused(self, saved, damage, tmp_path):
        record = json.loads((saved[0] / "signature.json").read_text())
        stump = {"roots": [0], "genes": [0], "thresholds": [0.5], "left": [-1], "right": [-2]}
        (tmp_path / "good.json").write_text(json.dumps(record | {"model": stump}))
        (tmp_path / "bad.json").write_text(json.dumps(record | {"model": stump | damage}))
        assert genesift.read_signature(tmp_path / "good.json").model.score(np.array([[0.5], [0.6]])).tolist() == [0, 1]
        with pytest.raises(InputError, match=f"not a usable signature: .*['`]{next(iter(damage))}\\b"):
            genesift.read_signature(tmp_path / "bad.json")

    def test_refitting_stands_apart(self, saved):
        expression, sheet = frames(sizes=(80, 40))["cohort_2"]
        new = studies.study({"b": (-expression, sheet)})
        locked, both = (genesift.predict(saved[0], new, scaling="cohort", refit=refit) for refit in (False, True))
        pd.testing.assert_frame_equal(both.predictions.drop(columns="score_refitted"), locked.predictions)
        assert both.summary["validation"]["auc"] < 0.3 < 0.7 < both.summary["refitted"]["auc"]
        with pytest.raises(InputError, match="--refit needs"):
            genesift.predict(saved[0], genesift.make_study({"b": (expression, None)}), scaling="cohort", refit=True)


class TestEngines:
    def test_scikit_learns_trees_vote_as_it_does(self):
        X, y = datasets.copd_like(0, 120, 5)
        X = X.astype(np.float32).astype(float)
        theirs = RandomForestClassifier(20, random_state=0).fit(X[:80], y[:80] == 1)
        trees = engines._grow(X[:80], y[:80] == 1, 20, 0, lambda *_: theirs)
        np.testing.assert_allclose(trees.votes(X[80:]), theirs.predict_proba(X[80:])[:, 1])

    def test_scikit_learn(self):
        options = {"engine": "sklearn", "trees": 8, "candidates": 2, "repeats": 1}
        result = find(**options, device=CpuDevice(1))
        assert result.auc == pytest.approx(find(**options | {"engine": "genesift"}).auc, abs=0.12)

    def test_a_card_does_not_set_the_number_of_processes(self):
        card = SimpleNamespace(kind="cuda", workers=lambda tasks, scratch: 2112)
        assert engines.cores_of(card) == CpuDevice().threads

    def test_cuml_gets_the_parameters_that_it_documents(self, monkeypatch):
        class StandIn:
            def __init__(self, *, n_estimators, max_features, max_depth, random_state, n_bins, max_samples):
                assert isinstance(max_samples, float)
                assert 0 < max_samples <= 1
                assert isinstance(max_features, int)
                assert 0 <= random_state < 2**32
                self.bins, self.forest = n_bins, RandomForestClassifier(n_estimators, max_depth=max_depth)

            def fit(self, X, y):
                assert (X.dtype, y.dtype, self.bins <= len(y)) == (np.float32, np.int32, True)
                return SimpleNamespace(as_sklearn=lambda: self.forest.fit(X, y))

        monkeypatch.setitem(sys.modules, "cuml", SimpleNamespace(__spec__=ModuleSpec("cuml", None)))
        monkeypatch.setitem(sys.modules, "cuml.ensemble", SimpleNamespace(RandomForestClassifier=StandIn))
        assert len(find(engine="cuml", trees=3, candidates=1, validate="none").signature.model.trees.roots) == 3

    def test_cuml_names_its_extra(self, monkeypatch):
        monkeypatch.setattr(engines, "find_spec", lambda name: None)
        with pytest.raises(InputError, match=r"\[cuml\]"):
            find(engine="cuml")


class TestNetworkCommand:
    def test_the_papers_figure_2(self, tmp_path):
        study = omics.study(
            network=omics.edges([*omics.FIGURE_2, ("F", "Q00")]), time_course=omics.driven(omics.FIGURE_2)
        )
        result = genesift.network(study, trees=20, repeats=2, out=tmp_path, device="cpu")
        comparison = pd.read_csv(tmp_path / "comparison.csv", index_col="stage")
        assert comparison.loc["independent", "genes"] == len(result.genes)
        assert set("AEGHI") <= set(result.genes) <= set("AEFGHI")
        assert {"diff-genes", "hubs", "direct dependants", "G+D"} <= set(comparison.index)
        assert (comparison[["accuracy", "search_accuracy"]] > 0.9).all(axis=None)
        arrows = ElementTree.parse(tmp_path / "network.graphml").iterfind(".//{*}edge")
        assert (
            {(edge.get("source"), edge.get("target")) for edge in arrows}
            == set(result.tables["arrows.csv"][["cause", "effect"]].itertuples(index=False, name=None))
            >= {("A", "B"), ("E", "B")}
        )

    def test_held_out_figures_do_not_flatter(self):
        noise = studies.study(frames(0, (100,), genes=3000, planted=0))
        (row,) = genesift.network(noise, trees=60, repeats=1, device="cpu").comparison.to_dict("records")
        assert row["auc"] < 0.65 < 0.85 < row["search_auc"]

    def test_unknown_option(self):
        with pytest.raises(InputError, match="no option 'criterion'"):
            genesift.network(omics.study(), criterion="auc")


def test_the_whole_pipeline_on_the_lung_data(data, tmp_path):
    side = data / "luad-omics"
    found = genesift.find(
        data / "luad" / "tcga",
        case="tumor",
        methylation=side / "methylation",
        mirna=side / "mirna",
        mirna_targets=side / "mirtarbase_targets.csv.gz",
        network=side / "biogrid_edges.csv.gz",
        time_course=side / "timecourse",
        out=tmp_path,
        paper=True,
        **QUICK,
    )
    assert found.summary["search"]["candidates"] == 145
    assert found.auc > 0.95
    assert genesift.predict(tmp_path, data / "luad" / "GSE33532", scaling="cohort").summary["validation"]["auc"] > 0.9
