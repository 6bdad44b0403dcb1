import numpy as np
import pandas as pd
import pytest
from scipy import stats

import genesift
from genesift.engine.data.scaler import fit_scaler, with_scaling
from genesift.engine.data.splits import OuterFolds, Split, permuted
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.evaluation.default_permutations import affordable_permutations
from genesift.engine.evaluation.discovery import cross_validated
from genesift.engine.evaluation.evaluator import evaluate_panel
from genesift.engine.evaluation.nulls import draw_panels
from genesift.engine.methods.baselines import Ttest
from genesift.engine.methods.rdfs import Rdfs
from genesift.engine.methods.registry import make_strategy
from genesift.engine.model.strategy import Context, Panel, Strategy
from genesift.engine.stats.bootstrap import p_value
from genesift.kernels.devices.cpu import CpuDevice
from genesift.kernels.devices.selection import select_device
from genesift.kernels.pc1.panels import pc1_scores
from tests import datasets
from tests.engine import omics, studies
from tests.engine.studies import frames
from tests.kernels.emulation import StrictDevice


class TestPermutations:
    def test_labels_stay_within_cohorts_and_with_patients(self):
        cohorts = frames(sizes=(30, 24))
        expression, sheet = cohorts["cohort_1"]
        patients = [f"pair{k // 2}" for k in range(10)] + [f"twins{k // 2}" for k in range(20)]
        labels = ["disease", "healthy"] * 5 + ["disease"] * 6 + ["healthy"] * 14
        study = studies.study(cohorts | {"cohort_1": (expression, sheet.assign(patient=patients, label=labels))})
        y = np.array([permuted(study, number).y for number in range(1, 401)])
        assert (y[:, 0:10:2] != y[:, 1:10:2]).all()
        assert (y[:, 10:30:2] == y[:, 11:30:2]).all()
        assert set(y[:, 10:30].sum(axis=1)) == {6}
        assert set(y[:, 30:].sum(axis=1)) == {study.y[30:].sum()}
        expected = [0.5] * 10 + [0.3] * 20 + [study.y[30:].mean()] * 24
        np.testing.assert_allclose(y.mean(axis=0), expected, atol=0.09)

    def test_side_tables_follow_their_patients(self):
        shuffled = permuted(study := omics.study(**omics.assays()), 1)
        assert (shuffled.y != study.y).any()
        for assay in (shuffled.omics.methylation, shuffled.omics.mirna):
            np.testing.assert_array_equal(assay.cohort.y, shuffled.y)

    def test_p_counts_ties_and_the_observation(self):
        assert p_value(0.7, [0.5, 0.7 - 1e-15, 0.9, 0.6]) == 3 / 5

    def test_p_is_uniform_on_noise(self):
        def p(seed):
            noise = studies.study(frames(seed, (14, 12, 14), genes=100, planted=0))
            return genesift.compare(noise, strategy="ttest", size=3, permutations=9).leaderboard["permutation_p"][0]

        counts = np.bincount(np.round([10 * p(seed) for seed in range(80)]).astype(int), minlength=11)[1:]
        assert stats.chisquare(counts.reshape(5, 2).sum(axis=1)).pvalue > 0.01

    def test_a_permutation_is_the_whole_procedure(self, tmp_path):
        study = studies.study(frames(sizes=(40,)))
        found = genesift.find(study, strategy="ttest", size=4, permutations=3, out=tmp_path)
        again = [genesift.find(permuted(study, k), strategy="ttest", size=4, panels=0).auc for k in (1, 2, 3)]
        np.testing.assert_allclose(pd.read_csv(tmp_path / "permutations.csv")["auc"], again)
        assert found.summary["nulls"]["permutations"]["p"] == 1 / 4


class TestRandomPanels:
    def test_draws_are_even_and_grow_by_adding(self):
        panels = draw_panels(12, 5, range(3000), seed=0)
        assert all(len(set(panel)) == 5 for panel in panels)
        assert stats.chisquare(np.bincount(panels.ravel())).pvalue > 0.01
        np.testing.assert_array_equal(draw_panels(12, 3, range(10, 20), seed=0), panels[10:20, :3])

    @pytest.mark.parametrize(
        ("sizes", "scaling"),
        [((40,), "frozen"), ((20, 24), "cohort"), ((20, 24, 22), "cohort"), ((40, 44, 42), "sample")],
    )
    def test_each_is_validated_as_a_signature_would_be(self, sizes, scaling):
        """Under sample scaling, a batch keeps a panel's genes among the anchors, which can flip a weak sign."""
        study, context = studies.study(frames(sizes=sizes)), Context(0, CpuDevice())
        found, strategy = (
            genesift.find(study, strategy="ttest", size=4, panels=9, scaling=scaling),
            make_strategy("ttest", {}),
        )
        gaps = []
        for columns, null in zip(
            draw_panels(120, 4, range(9), 0), found.tables["random_panels.csv"]["auc"], strict=True
        ):
            panel, splits = (
                Panel("", tuple(study.genes[columns]), ""),
                OuterFolds(with_scaling(study, scaling)).splits(0),
            )
            folds = [evaluate_panel(strategy, ThresholdRule(), one, one.training(), panel, context) for one in splits]
            gaps.append(abs(null - cross_validated(folds, 0).validation.metric.value))
        assert np.median(gaps) < 0.02 if scaling == "sample" else max(gaps) < 1e-9

    @pytest.mark.parametrize(("name", "tolerance"), [("rdfs", 1e-6), ("probit", 0.01), ("forest", 0.12)])
    @pytest.mark.parametrize("size", [1, 6, 40])
    def test_batches_score_as_the_strategys_own_model(self, name, tolerance, size, device):
        study, strategy, context = (
            studies.study(frames(sizes=(40,))),
            make_strategy(name, {}),
            Context(0, select_device(device)),
        )
        split = Split(with_scaling(study, "frozen"), np.arange(40) % 4 == 0)
        scaler, pooled, training, _ = fit_scaler(split.training(), study.genes, strategy.units_for(study))
        arguments = pooled, training, scaler.held_out(split).X, draw_panels(120, size, range(2), 0), context
        np.testing.assert_allclose(
            strategy.score_panels(*arguments), Strategy.score_panels(strategy, *arguments), atol=tolerance
        )

    def test_pc1_stays_on_its_device(self):
        (X, y), panels = datasets.copd_like(0, 20, 30), draw_panels(30, 4, range(5), 0)
        np.testing.assert_allclose(
            *(pc1_scores(X, y == 1, X[:3], panels, place) for place in (StrictDevice(), CpuDevice()))
        )

    def test_find_always_shows_them(self):
        planted, everywhere = (
            genesift.find(studies.study(frames(genes=genes, planted=planted)), strategy="ttest", size=5)
            for genes, planted in ((400, 5), (40, 40))
        )
        assert planted.summary["nulls"]["random_panels"]["count"] == 2000
        assert planted.summary["nulls"]["random_panels"]["p"] < 0.01
        assert "not significantly better than random genes" in str(everywhere.report())


class TestDefaultPermutations:
    def test_they_are_those_that_would_be_asked_for(self, tmp_path):
        options = {"strategy": "ttest", "size": 4, "panels": 0}
        found = genesift.find(studies.study(), **options, out=tmp_path)
        assert found.summary["default_permutations"] == found.summary["settings"]["permutations"] == 100
        assert found.summary["nulls"]["permutations"]["p"] == 1 / 101
        assert "Runs on permuted labels (n = 100)" in str(found.report())
        assert not (tmp_path / "tasks.sqlite").exists()
        asked = genesift.find(studies.study(), **options, permutations=20)
        assert "default_permutations" not in asked.summary
        pd.testing.assert_frame_equal(asked.tables["permutations.csv"], found.tables["permutations.csv"][:20])

    @pytest.mark.parametrize("options", [{"permutations": 0}, {"validate": "none"}])
    def test_they_can_be_turned_off(self, options):
        found = genesift.find(studies.study(), strategy="ttest", panels=0, **options)
        assert not found.summary["nulls"]
        assert "permutation test" not in str(found.report())

    def test_the_report_says_when_they_cost_too_much(self):
        found = genesift.find(studies.study(), strategy="mrmr", size=3, panels=0)
        assert (found.summary["default_permutations"], found.summary["nulls"]) == (0, {})
        assert "No permutation test was run" in str(found.report())

    def test_their_number_follows_the_work_and_not_the_threads(self):
        def count(strategy, cohorts=None, threads=1):
            folds = OuterFolds(with_scaling(studies.study(cohorts), None))
            return affordable_permutations(strategy, folds, 2000, 0, CpuDevice(threads))

        assert count(Ttest()) == count(Ttest(), threads=8) > count(Ttest(), frames(sizes=(30, 30), genes=3000)) > 0
        assert count(Rdfs(runs=1, branches=1)) > count(Rdfs()) == 0
