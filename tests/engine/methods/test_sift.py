import numpy as np
import pytest

import genesift
from genesift.engine.data.scaler import pool, with_scaling
from genesift.engine.methods import sift
from genesift.engine.model.strategy import Context, Strategy
from genesift.kernels.devices.cpu import CpuDevice
from tests.engine import studies
from tests.engine.populations import Population
from tests.reference.sift import scores_and_weights

ONE_COHORT = np.zeros(80, np.int64)
CASES = np.arange(80) % 2 == 0


@pytest.mark.parametrize("seed", range(4))
def test_it_ranks_and_weighs_as_the_reference_does(seed, monkeypatch):
    monkeypatch.setattr(sift, "PARTNERS", 15)
    random, cohorts = np.random.default_rng(seed), np.repeat([0, 1, 2], [20, 25, 15])
    y = random.normal(size=60) if seed % 2 else random.random(60) < 0.4
    X = random.normal(size=(60, 3)) @ random.normal(size=(3, 40)) + random.standard_t(3, (60, 40)) + cohorts[:, None]
    X = (X + np.outer(y, random.normal(size=40))) * random.uniform(0.3, 1, 40)
    scores, weights = scores_and_weights(X, y, cohorts, partners=15)
    assert sift.ranking(X, y, cohorts).tolist() == np.argsort(-scores).tolist()
    np.testing.assert_allclose(sift.gene_weights(X, y, cohorts), weights, atol=1e-8)


def with_correlation(noise, r):
    """Unit columns whose correlation with the classes is exactly r."""
    target = np.where(CASES, 1.0, -1.0)
    noise = noise - noise.mean(axis=0) - np.outer(target, target @ noise / 80)
    return r * target[:, None] + np.sqrt(1 - r * r) * noise / noise.std(axis=0)


def test_of_genes_with_one_t_those_with_partners_come_first_and_those_that_owe_it_to_outliers_last():
    random = np.random.default_rng(0)
    module = with_correlation(random.normal(size=(80, 1)) + random.normal(size=(80, 8)), 0.35)
    lone, spiked = with_correlation(random.normal(size=(80, 8)), 0.35), random.normal(size=(80, 4))
    for k in range(4):
        spiked[20 * k : 20 * k + 18 : 2, k] += 30
    order = sift.ranking(np.hstack([spiked / spiked.std(axis=0), lone, module]), CASES, ONE_COHORT)
    assert set(order[:8]) == set(range(12, 20))
    assert np.isin(order[-5:], range(4)).sum() >= 3


def test_a_strong_gene_needs_no_partner():
    random = np.random.default_rng(1)
    module = with_correlation(2 * random.normal(size=(80, 1)) + random.normal(size=(80, 30)), 0.4)
    assert (
        sift.ranking(np.hstack([module, with_correlation(random.normal(size=(80, 1)), 0.75)]), CASES, ONE_COHORT)[0]
        == 30
    )


def test_genes_beyond_the_candidates_follow_them(monkeypatch):
    monkeypatch.setattr(sift, "CANDIDATES", 5)
    X = with_correlation(np.random.default_rng(2).normal(size=(80, 12)), np.linspace(0.1, 0.7, 12))
    order = sift.ranking(X, CASES, ONE_COHORT)
    assert (set(order[:5]), order[5:].tolist()) == ({7, 8, 9, 10, 11}, [6, 5, 4, 3, 2, 1, 0])


@pytest.mark.parametrize("sizes", [(90,), (40, 40, 40)])
def test_its_own_size_grows_with_the_number_of_genes_that_matter(sizes):
    def size(planted, effect):
        population = Population("trait", planted=planted, effect=effect, genes=200)
        return len(genesift.find(population.study(population.cohorts(sizes)), strategy="sift", validate="none").genes)

    assert size(1, 10) == 1
    assert size(60, 0.4) >= 15


def test_random_panels_are_scored_as_fitted_ones():
    training, context = with_scaling(studies.study(), None), Context(0, CpuDevice(threads=1))
    pooled, panels = pool(training, sift.Sift.units), np.array([[0, 5, 9], [7, 3, 50]])
    given = pooled, training, pooled.X[:7], panels, context
    np.testing.assert_allclose(sift.Sift().score_panels(*given), Strategy.score_panels(sift.Sift(), *given), atol=1e-9)


def test_noise_validates_at_chance_and_planted_genes_come_back():
    options = {"strategy": "sift", "panels": 0, "permutations": 0}
    noise = [genesift.find(studies.study(studies.frames(seed, effect=0)), **options).auc for seed in range(6)]
    assert np.mean(noise) == pytest.approx(0.5, abs=0.08)
    assert genesift.find(studies.study(), **options).auc > 0.9
