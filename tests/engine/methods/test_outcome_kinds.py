"""Each strategy on survival, a numeric trait and several classes."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import genesift
from genesift import InputError
from genesift.engine.data.scaler import pool, with_scaling
from genesift.engine.data.splits import OuterFolds
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.evaluation.evaluator import Procedure, evaluate, mean_over_folds
from genesift.engine.methods.registry import check_outcome, make_strategy
from genesift.engine.model.strategy import Context, Strategy
from genesift.engine.records import as_record
from genesift.engine.reporting.search_plots import search_plots
from genesift.engine.reporting.searches import model_sentences, search_account, search_cautions, search_sentences
from genesift.engine.stats.differential import correlation_tests
from genesift.kernels.devices.cpu import CpuDevice

CONTEXT = Context(0, CpuDevice(threads=1))
KINDS = {"survival": {"time": "months", "event": "died"}, "trait": {"trait": "age"}, "classes": {"classes": "a,b,c"}}
PLANTED = [f"G{k:03}" for k in range(6)]
OPTIONS = {"rdfs": {"runs": 3, "branches": 3, "candidates": 12}, "panel": {"panel": PLANTED}}
SEARCHING = ["ttest", "sift", "lasso", "mrmr", "forward", "rdfs"]
SPARING = ["mrmr", "forward", "rdfs"]
every_kind = pytest.mark.parametrize("kind", KINDS)


@cache
def simulated(kind, effect=1.5, seed=0, without_c=()):
    """Three cohorts that differ in their outcomes and levels. Two genes mark each class, and odd ones fall."""
    random, cohorts = np.random.default_rng(seed), {}
    for k in range(3):
        risk, label = random.normal(size=60), np.arange(60) % (2 if k in without_c else 3)
        X = random.normal(size=(60, 120)) + np.linspace(4, 12, 120) + 0.3 * random.normal(size=120)
        signal = 1.5 * (label[:, None] == np.arange(6) // 2) if kind == "classes" else risk[:, None]
        X[:, :6] += effect * signal * [1, -1, 1, -1, 1, -1]
        death, end = random.exponential(np.exp(k - 2.5 * risk)), random.exponential(2 * np.exp(k), 60)
        columns = {
            "survival": {"months": np.minimum(death, end), "died": (death < end).astype(int)},
            "trait": {"age": 40 + 10 * k + 8 * risk + 3 * random.normal(size=60)},
            "classes": {"label": np.array(list("abc"))[label]},
        }
        ids = [f"s{k}_{i:02}" for i in range(60)]
        cohorts[f"c{k}"] = pd.DataFrame(X, ids, [f"G{g:03}" for g in range(120)]), pd.DataFrame(columns[kind], ids)
    return with_scaling(genesift.make_study(cohorts, **KINDS[kind]), None)


def strategy(name, **options):
    return make_strategy(name, OPTIONS.get(name, {}) | options)


def folds(chosen, study, size=6):
    procedure = Procedure(chosen, ThresholdRule(), (size,))
    return [one.results[0] for one in evaluate(procedure, OuterFolds(study).splits(0), CONTEXT)]


def over_chance(results):
    """From −1 to 1."""
    chance = results[0].split.study.outcome.chance
    return (mean_over_folds([fold.metrics() for fold in results]) - chance) / (1 - chance)


@every_kind
@pytest.mark.parametrize("name", [*SEARCHING, "panel"])
def test_planted_genes_come_back(name, kind):
    results = folds(strategy(name), simulated(kind))
    assert over_chance(results) > 0.45
    # The planted genes repeat each other, which mrmr, forward and rdfs hold against them.
    assert min(len({*fold.panel.genes} & {*PLANTED}) for fold in results) >= (3 if name in SPARING else 5)


@every_kind
@pytest.mark.parametrize("name", [*SEARCHING, "panel", "random"])
def test_noise_validates_at_chance(name, kind):
    """The standard error of this mean is under 0.06."""
    assert abs(np.mean([over_chance(folds(strategy(name), simulated(kind, 0.0, seed))) for seed in range(2)])) < 0.15


@every_kind
@pytest.mark.parametrize("name", ["ttest", "lasso", "rdfs"])
def test_batches_of_panels_and_stored_models_score_as_single_fits(name, kind):
    chosen, study = strategy(name), simulated(kind).with_genes([f"G{k:03}" for k in range(9)])
    pooled, panels = pool(study, chosen.units_for(study)), np.array([[0, 3, 7], [8, 2, 1], [0, 1, 4]])
    expected = Strategy.score_panels(chosen, pooled, study, pooled.X[:7], panels, CONTEXT)
    np.testing.assert_allclose(chosen.score_panels(pooled, study, pooled.X[:7], panels, CONTEXT), expected, atol=1e-7)
    model, scores = chosen.fit(pooled, study, CONTEXT, None)
    np.testing.assert_array_equal(
        chosen.load_model(json.loads(json.dumps(model.to_record())), 9).score(pooled.X), scores
    )


@every_kind
@pytest.mark.parametrize("name", [*SEARCHING, "panel", "random"])
def test_reports_speak_of_the_outcome(name, kind):
    chosen, study = strategy(name), simulated(kind)
    search = next(chosen.search([study], CONTEXT))
    findings = search.findings(None, CONTEXT)
    said = [
        *search_sentences(chosen, study, findings),
        *model_sentences(chosen, study),
        *search_account(findings),
        *search_cautions(findings),
        search.panels(None)[0].description,
    ]
    wrong = ["cases", "controls", "logistic", "the strategy", *["class", "AUC", "log-odds"] * (kind != "classes")]
    assert not [word for word in wrong if word in " ".join(said)]
    json.dumps(as_record(findings.summary))
    assert all(len(plot.table) for plot in search_plots(findings))


@every_kind
def test_find_names_the_search_scores_of_rdfs_after_the_metric(kind):
    result = genesift.find(simulated(kind), **OPTIONS["rdfs"], validate="none", device="cpu")
    search, key = result.summary["search"], f"search_{simulated(kind).outcome.metric_key}_90"
    assert key in (search["classes"]["a"] if kind == "classes" else search)
    assert key in result.tables["runs.csv"]


@pytest.mark.parametrize("name", SEARCHING)
def test_a_class_may_be_absent_from_a_fold(name):
    results = folds(strategy(name), simulated("classes", without_c=(0, 1)))
    assert min(metric for fold in results for metric in fold.metrics().values()) > 0.7


def test_rdfs_takes_genes_from_each_class_in_turn_with_each_training_sets_seed():
    chosen, study = strategy("rdfs"), simulated("classes")
    search = next(chosen.search([study], CONTEXT))
    assert [int(gene[1:]) // 2 for gene in search.panels(3)[0].genes] == [0, 1, 2]
    assert [len(search.panels(size)[0].genes) for size in range(1, 7)] == [1, 2, 3, 4, 5, 6]
    noise = simulated("classes", 0.0)
    together = [one.panels(None) for one in chosen.search([noise] * 2, CONTEXT._replace(seeds=(1, 2)))]
    assert together == [next(chosen.search([noise], CONTEXT._replace(seed=seed))).panels(None) for seed in (1, 2)]
    required = next(chosen.search([replace(study, required=("G100",))], CONTEXT))
    assert all("G100" in required.panels(size)[0].genes for size in (1, 3, None))


@pytest.mark.parametrize("kind", ["survival", "trait"])
def test_given_signs_point_to_a_higher_risk_or_trait(kind):
    right, wrong = (folds(strategy("panel", panel=panel), simulated(kind)) for panel in ("G000,-G001", "-G000,G001"))
    assert over_chance(right) == pytest.approx(-over_chance(wrong))
    assert over_chance(right) > 0.4


def test_given_signs_are_refitted_for_several_classes():
    chosen, study = strategy("panel", panel="-G000,G002,G004"), simulated("classes")
    assert "One score cannot separate several classes" in " ".join(chosen.cautions(study, [None]))
    assert over_chance(folds(chosen, study)) > 0.6


@every_kind
def test_what_cannot_take_an_outcome_names_what_can(kind):
    study = simulated(kind)
    for name in ("tsp", "probit", "forest"):
        with pytest.raises(InputError, match=f"{name} cannot take {study.outcome.kind}.*rdfs.*ttest.*lasso.*mrmr"):
            check_outcome(strategy(name), study.outcome)
    with pytest.raises(InputError, match=r"--model pairs cannot take.*signed-mean.*ridge.*pc1"):
        strategy("panel", model="pairs").cautions(study, [None])


@every_kind
def test_a_plug_in_takes_two_classes_until_it_opts_in(kind):
    class Mine(genesift.Ranking):
        name = "mine"

        def rank(self, training):
            return np.argsort(-np.abs(training.relevance()))

    study = simulated(kind)
    with pytest.raises(InputError, match="mine cannot take"):
        check_outcome(Mine(), study.outcome)
    Mine.outcomes = (genesift.Outcome,)
    check_outcome(Mine(), study.outcome)
    assert over_chance(folds(Mine(), study)) == over_chance(folds(strategy("ttest"), study))


def test_correlation_tests_are_scipys_on_the_values_that_are_there():
    cohort = simulated("trait").cohorts[0]
    values = cohort.values[:, :5].copy()
    values[:9, 1], values[:, 2], values[:, 3], values[2:, 4] = np.nan, 0.1, np.nan, np.nan
    found = correlation_tests(replace(cohort, values=values), cohort.y)
    assert found.tested.tolist() == [True, True, False, False, False]
    assert found.p[2:].tolist() == [1, 1, 1]
    for gene, rows in enumerate([slice(None), slice(9, None)]):
        line = stats.linregress(cohort.y[rows] / cohort.y.std(), values[rows, gene])
        np.testing.assert_allclose([found.fold_change[gene], found.p[gene]], [line.slope, line.pvalue])
