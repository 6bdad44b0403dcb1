import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import genesift
from genesift.engine.methods.rdfs import Rdfs
from genesift.engine.stats.differential import agreement_rule, benjamini_hochberg, paper_rule
from genesift.engine.stats.moderated_t import moderated_fit, p_and_z
from genesift.engine.stats.random_effects import random_effects
from tests.engine import studies
from tests.reference import limma

R = json.loads(limma.STORED.read_text())


def de(cohorts, **options):
    return genesift.de(studies.study(cohorts, **options), device="cpu", progress=False)


def by_class(cohort, confounders=None):
    return moderated_fit(replace(cohort, confounders=confounders), cohort.y[:, None])


@pytest.mark.parametrize("design", ["unpaired", "paired", "repeated"])
def test_de_gives_limmas_tests(design):
    found = de({"a": limma.logged(design)})
    for column, expected in R[design].items():
        np.testing.assert_allclose(found.tests[column], expected, rtol=1e-6, atol=1e-12)
    assert not any("independent" in caution for caution in found.summary["cautions"])


@pytest.mark.parametrize("design", ["unpaired", "paired"])
def test_covariates_join_the_model_and_aliased_ones_do_no_harm(design):
    cohort = studies.study({"a": limma.logged(design)}).cohorts[0]
    dose = cohort.covariates["dose"].to_numpy()
    fit = by_class(cohort, np.column_stack([dose, 2 * dose, np.ones(len(dose))]))
    np.testing.assert_allclose(fit.t, R[f"{design}_with_dose"]["t"], rtol=1e-6)
    assert np.isnan(by_class(cohort, cohort.y[:, None] * 1.0).t).all()


def test_counts_get_limmas_trend():
    cohort = studies.study({"a": limma.counts()}).cohorts[0]
    np.testing.assert_allclose(by_class(cohort).t[: limma.GENES], R["trend"]["t"], rtol=1e-6)


def test_a_partly_paired_design_is_close_to_limmas_consensus_correlation():
    found = de({"a": limma.logged("partly")})
    assert np.corrcoef(found.tests["t"], R["partly"]["t"])[0, 1] > 0.98
    assert found.summary["designs"] == [{"cohort": "a", "patients": 22, "pairs": 8, "repeats": 0}]
    assert "partly paired" in found.methods()


@pytest.mark.parametrize(
    ("controls", "cases"),
    [
        (range(5), range(30)),
        (range(10), range(9, 19)),
        (range(6), range(3, 9)),
        (range(20), [20, 21, 22, 23] * 5),
        ([*range(5)] * 3, [*range(5)] * 2),
    ],
)
def test_any_design_keeps_its_level_whatever_a_genes_correlation(controls, cases):
    random, patients, genes = np.random.default_rng(0), np.array([*controls, *cases]), 6000
    correlation = np.tile([0.0, 0.9], genes // 2)
    values = np.sqrt(correlation) * random.normal(size=(patients.max() + 1, genes))[patients]
    values += np.sqrt(1 - correlation) * random.normal(size=values.shape)
    values[random.random(values.shape) < 0.01] = np.nan
    cohort = studies.study({"a": limma.frames(8 + values, controls, cases, random)}).cohorts[0]
    fit = by_class(cohort)
    assert 0.035 < np.mean(p_and_z(fit.t, fit.df)[0] < 0.05) < 0.065
    assert 0.035 < np.mean(fit.effect_size**2 / fit.effect_variance > 1.96**2) < 0.065


@pytest.mark.parametrize("genes", [1, 2, 3, 7])
@pytest.mark.parametrize("design", list(limma.PATIENTS))
def test_a_few_genes_and_a_constant_one(design, genes):
    expression, sheet = limma.logged(design)
    reads = (2 ** expression.iloc[:, :genes].fillna(8)).round().assign(ZERO=0)
    for values, scale in ((expression.iloc[:, :genes].assign(ZERO=3.3), "log"), (reads.assign(MORE=500), "counts")):
        tests = de({"a": (values, sheet)}, scale=scale).tests.set_index("gene")
        assert tests.filter(like="G0", axis=0)["p"].between(0, 1).all()
        assert np.isnan(tests["p"].get("ZERO", np.nan))


def test_random_effects_are_metafors():
    found = de({f"c{seed}": limma.logged("unpaired", seed) for seed in range(4)})
    genes = found.consensus.sort_values("gene")
    for column, expected in R["meta"].items():
        np.testing.assert_allclose(genes[column], expected, rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(genes["q"], stats.false_discovery_control(genes["p"]))
    planted = de(studies.frames())
    assert planted.summary["random_effects"]["q_under_005"] == (planted.consensus["q"] < 0.05).sum() >= 8


@pytest.mark.parametrize(("cohorts", "tau", "power"), [(2, 0, 0.9), (3, 0, 0.95), (3, 0.4, 0.5), (10, 0.4, 0.95)])
def test_random_effects_keep_the_false_discovery_rate(cohorts, tau, power):
    random, true = np.random.default_rng(0), np.arange(10_000) < 1000
    effects = random.normal(true * 1.0, np.sqrt(tau**2 + 0.1), (cohorts, len(true)))
    found = benjamini_hochberg(random_effects(effects, np.full_like(effects, 0.1)).p) < 0.05
    assert found[~true].sum() < 0.065 * found.sum()
    assert found[true].mean() > power


def test_random_effects_use_the_cohorts_that_have_a_gene():
    effects = np.array([[1.0, 1.0, np.nan], [2.0, np.nan, np.nan]])
    pooled = pd.DataFrame(random_effects(effects, np.full((2, 3), 0.25))._asdict())
    np.testing.assert_allclose(pooled[["effect_size", "i_squared"]], [[1.5, 0.5], [1, np.nan], [np.nan, np.nan]])


def test_the_agreement_rule_is_the_papers_up_to_ten_cohorts_and_then_scales():
    assert all(agreement_rule(cohorts) == (min(cohorts, 3), True) for cohorts in range(1, 11))
    assert paper_rule(40).chance(40) > 0.05
    for cohorts in (11, 20, 40, 300):
        rule = agreement_rule(cohorts)
        up, down, _ = np.random.default_rng(0).multinomial(cohorts, [0.025, 0.025, 0.95], 1_000_000).T
        assert rule.holds(up, down).mean() == pytest.approx(rule.chance(cohorts), rel=0.2)
        assert rule.chance(cohorts) <= paper_rule(10).chance(10)
    assert agreement_rule(40).holds(np.array([4, 5, 6, 20]), np.array([0, 0, 1, 1])).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(("cohorts", "variant"), [(10, ()), (11, ("scaled agreement",))])
def test_only_stored_tasks_of_over_ten_cohorts_are_outdated(cohorts, variant):
    assert Rdfs().variant(studies.study(studies.frames(sizes=(6,) * cohorts))) == variant


def test_rdfs_and_de_follow_the_rule_with_many_cohorts():
    cohorts = studies.frames(sizes=(12,) * 40, genes=300, effect=1.0)
    search = studies.find(cohorts, validate="none").summary["search"]
    found = de(cohorts)
    assert search["expected_by_chance"] == found.summary["expected_by_chance"] < 1
    assert 8 <= search["consistent_genes"] < 40
    assert found.summary["cohorts_needed"] == 5
    assert "2 more for each cohort with the other sign" in found.methods()
