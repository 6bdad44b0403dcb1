"""The procedure is honest, repeatable and as the method states it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

import genesift
from genesift import InputError
from genesift.engine.api.demo import simulate
from genesift.engine.methods.rdfs import Rdfs
from genesift.engine.stats.differential import agreement_rule, cohort_tests, consensus
from genesift.kernels.devices.cpu import CpuDevice
from tests.engine import studies
from tests.engine.studies import QUICK, find, frames


def scores_of(result, cohort):
    return result.predictions.query("cohort == @cohort")["score"].to_numpy()


class TestHonesty:
    @pytest.mark.parametrize("sizes", [(120,), (40, 40, 40)])
    def test_noise_gives_chance(self, sizes):
        results = [find(frames(seed, sizes, genes=2000, planted=0), seed=seed) for seed in range(8)]
        assert np.mean([result.auc for result in results]) == pytest.approx(0.5, abs=0.06)
        assert sum("no better than chance" in result.summary["cautions"][0] for result in results) >= 6
        assert min(result.summary["search"]["search_auc_90"] for result in results) > 0.7

    def test_random_labels_in_unbalanced_real_cohorts_give_chance(self, data):
        real = genesift.read_study(data / "glioma" / "Phillips", data / "glioma" / "Sun")
        random, aucs = np.random.default_rng(0), []
        for seed in range(24):
            cohorts = {}
            for cohort, share in zip(real.cohorts, (0.2, 0.8), strict=True):
                labels = np.where(random.permutation(len(cohort)) < share * len(cohort), "disease", "healthy")
                cohorts[cohort.name] = cohort.expression, pd.DataFrame({"label": labels}, cohort.expression.index)
            aucs.append(find(cohorts, seed=seed).auc)
        assert np.mean(aucs) == pytest.approx(0.5, abs=0.06)

    def test_a_patients_twin_samples_do_not_leak(self):
        def twins(seed):
            expression, sheet = frames(seed, (40,), genes=1000, planted=0)["cohort_1"]
            sheet = sheet.assign(patient=sheet.index)
            again = expression + np.random.default_rng(seed).normal(0, 0.05, expression.shape)
            return {
                "a": tuple(
                    pd.concat([a, b.rename(index="{}b".format)]) for a, b in ((expression, again), (sheet, sheet))
                )
            }

        assert np.mean([find(twins(seed)).auc for seed in range(6)]) == pytest.approx(0.5, abs=0.12)
        assert genesift.find(studies.study(twins(0), patient="none", shared_patients="none"), **QUICK).auc > 0.8

    def test_held_out_labels_change_no_score(self):
        cohorts = frames()
        before = find(cohorts)
        expression, sheet = cohorts["cohort_2"]
        after = find(cohorts | {"cohort_2": (expression, sheet.assign(label=np.roll(sheet["label"], 7)))})
        np.testing.assert_array_equal(scores_of(after, "cohort_2"), scores_of(before, "cohort_2"))
        assert not np.array_equal(scores_of(after, "cohort_1"), scores_of(before, "cohort_1"))

    def test_a_fold_is_find_on_the_rest_and_then_predict(self):
        cohorts = frames()
        whole = find(cohorts, size=4).predictions.query("cohort == 'cohort_1'")
        held = studies.study({"cohort_1": cohorts.pop("cohort_1")})
        by_hand = genesift.predict(find(cohorts, size=4, validate="none").signature, held).predictions
        pd.testing.assert_frame_equal(whole[by_hand.columns], by_hand)

    @pytest.mark.parametrize("sizes", [(40,), (30, 30), (20, 20, 20)])
    def test_a_strategy_never_sees_a_held_out_sample(self, sizes, monkeypatch):
        seen, search = [], Rdfs.search

        def spy(self, trainings, context):
            return search(self, (seen.append(set(t.samples["sample"])) or t for t in trainings), context)

        monkeypatch.setattr(Rdfs, "search", spy)
        predictions = find(frames(sizes=sizes)).predictions
        folds = [set(group["sample"]) for _, group in predictions.groupby("fold")]
        assert len(folds) == (3 if len(sizes) == 3 else 5)
        assert seen == [set(predictions["sample"]) - fold for fold in [*folds, set()]]

    def test_auc_is_the_mean_within_cohorts_and_folds(self):
        result = find(frames(sizes=(40, 50), effect=0.6))
        groups = result.predictions.groupby(["cohort", "fold"])
        assert result.auc == pytest.approx(
            np.mean([roc_auc_score(g["label"] == "disease", g["score"]) for _, g in groups])
        )

    def test_a_cohort_of_one_class_is_no_evidence(self):
        cohorts = frames(sizes=(30, 26, 34, 20))
        expression, sheet = cohorts.pop("cohort_4")
        found, without = find(cohorts | {"cohort_4": (expression, sheet.assign(label="healthy"))}), find(cohorts)
        assert (found.genes, found.auc) == (without.genes, without.auc)
        assert any("cohort_4" in caution for caution in found.summary["cautions"])
        alone = genesift.predict(found.signature, expression).predictions["call"]
        assert found.predictions.query("cohort == 'cohort_4'")["call"].tolist() == alone.tolist()
        paper = find(cohorts | {"cohort_4": (expression, sheet.assign(label="healthy"))}, scaling="cohort")
        assert paper.predictions.query("cohort == 'cohort_4'")["call"].tolist() == [""] * 20


def test_planted_genes_come_back(device):
    cohorts, planted = simulate(3)
    found = find(cohorts, runs=10, branches=20, device=device)
    genes = found.tables["genes.csv"].merge(planted, on="gene")
    assert len(genes) >= 9
    assert len(found.genes) - len(genes) <= 1
    assert genes["direction_x"].tolist() == genes["direction_y"].tolist()
    assert found.auc > 0.9


@pytest.mark.parametrize("sizes", [(60,), (30, 26, 34)])
def test_one_seed_gives_one_result(sizes, device):
    cohorts = frames(sizes=sizes, genes=400, planted=40, effect=0.9)
    for expression, _ in cohorts.values():
        expression[[f"{gene}_copy" for gene in expression.columns[:90]]] = expression.iloc[:, :90].to_numpy()
    shuffled = {
        name: (expression.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2), sheet[::-1])
        for name, (expression, sheet) in reversed(cohorts.items())
    }
    first = find(cohorts, device=CpuDevice(threads=1))
    second = find(shuffled, device=CpuDevice(threads=7) if device == "cpu" else device)
    for name, table in first.tables.items():
        pd.testing.assert_frame_equal(second.tables[name], table, rtol=1e-9)
    assert second.summary["validation"] == first.summary["validation"]
    assert not find(cohorts, seed=1).tables["runs.csv"].equals(first.tables["runs.csv"])


class TestMethod:
    @pytest.fixture(scope="class")
    @staticmethod
    def found():
        return find(frames(genes=300, planted=60, effect=1.0), runs=6, scaling="cohort")

    def test_the_model_is_pc1_of_the_cohorts_scaled_and_pooled(self, found):
        cohorts = frames(genes=300, planted=60, effect=1.0).values()
        X = pd.concat([((e - e.min()) / (e.max() - e.min()))[found.genes] for e, _ in cohorts]).to_numpy()
        y = np.concatenate([sheet["label"] == "disease" for _, sheet in cohorts])
        expected = PCA(1, svd_solver="full").fit_transform(X)[:, 0]
        np.testing.assert_allclose(found.signature.model.score(X), expected * np.sign(expected[y].mean()), atol=1e-9)

    def test_both_panels_come_from_the_one_search(self, found):
        frequency, panels = found.tables["candidates.csv"].set_index("gene")["frequency"], found.summary["panels"]
        assert panels["majority"]["genes"] == found.genes == sorted(frequency.index[frequency >= 0.5])
        assert panels["persistent"]["genes"] == sorted(frequency.index[frequency == 1])
        assert found.summary["search"]["persistent_by_runs"][-1] == len(panels["persistent"]["genes"])
        other = find(frames(genes=300, planted=60, effect=1.0), runs=6, keep="persistent", scaling="cohort")
        assert other.genes == panels["persistent"]["genes"]
        assert other.auc == panels["persistent"]["validation"]["auc"]

    @pytest.mark.parametrize("size", [1, 3, 1000])
    def test_size_holds_in_every_fold(self, found, size):
        cut = find(frames(genes=300, planted=60, effect=1.0), runs=6, size=size, scaling="cohort")
        assert len(cut.genes) == size or 3 < len(found.genes) < len(cut.genes) < size
        assert size > 3 or set(cut.genes) <= set(found.tables["candidates.csv"].query("frequency > 0")["gene"])
        assert cut.tables["fold_genes.csv"].groupby(["fold", "panel"]).size().max() <= size

    def test_candidates_are_the_strongest_consistent_genes(self):
        study = studies.study(frames(planted=30))
        searched = genesift.find(study, candidates=5, paper=True, **QUICK).tables["candidates.csv"]["gene"]
        tests = [cohort_tests(cohort, CpuDevice()) for cohort in study.cohorts]
        assert set(searched) == set(consensus(study.genes, tests, agreement_rule(3)).query("consistent")["gene"][:5])

    def test_without_consistent_genes_it_goes_on_and_says_so(self):
        found = find(frames(planted=0))
        assert found.summary["search"]["candidates"] == 50
        assert any("used the 50 strongest" in caution for caution in found.summary["cautions"])

    def test_a_single_gene(self):
        assert find(frames(genes=1, planted=1)).genes == ["GENE1"]

    def test_missing_values_and_constant_genes(self):
        cohorts, random = frames(sizes=(40, 40, 40, 40)), np.random.default_rng(0)
        gappy, flat, *_ = find(cohorts).genes
        for expression, _ in cohorts.values():
            expression[random.random(expression.shape) < 0.03] = np.nan
            expression.loc[expression.index[:12], gappy] = np.nan
        cohorts["cohort_1"][0][flat] = 7.0
        found = find(cohorts)
        assert gappy not in found.tables["candidates.csv"]["gene"].tolist()
        assert np.isfinite(found.predictions["score"]).all()
        assert found.auc > 0.9

    def test_without_validation(self):
        found = find(validate="none")
        assert found.genes == find().genes
        assert found.summary["validation"] is None
        assert set(found.predictions["fold"]) == {"training"}


@pytest.mark.parametrize("seed", range(25))
def test_tiny_and_lopsided_studies_give_a_result_or_a_clear_error(seed):
    random = np.random.default_rng(seed)
    cohorts = frames(
        seed, tuple(random.integers(10, 14, random.integers(1, 4))), genes=random.integers(2, 30), planted=1
    )
    for expression, sheet in cohorts.values():
        sheet["label"] = np.where(random.permutation(len(sheet)) < random.integers(1, 5), "disease", "healthy")
        sheet["patient"] = random.integers(0, random.choice([4, 100]), len(sheet))
        expression[:] = expression.round(random.integers(2))
    try:
        found = find(cohorts)
    except InputError as error:
        assert "patients" in str(error) or "same values" in str(error)  # noqa: PT017
    else:
        assert np.isfinite(found.predictions["score"]).all()
        assert found.report()


@pytest.mark.parametrize(
    "options",
    [
        {"runs": 0},
        {"branches": 2.5},
        {"branches": 100_000, "candidates": 100_000},
        {"size": 0},
        {"keep": "all"},
        {"strategy": "magic"},
        {"scaling": "frozen"},
        {"threshold": "best"},
        {"validate": "yes"},
        {"device": "tpu"},
        {"brnaches": 5},
        {"case": "disease"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        find(**options)


def test_real_collection(data):
    found = genesift.find(data / "prostate", case="primary", device="cpu")
    assert found.auc > 0.85
    assert [entry["cohort"] for entry in found.summary["validation"]["cohorts"]] == ["Lapointe", "Tomlins", "Yu"]
