from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.metrics import roc_auc_score

from genesift.engine.data.adjustment import adjusted, net_differences
from genesift.engine.data.classes import Classes
from genesift.engine.data.confounders import with_adjustment
from genesift.engine.data.splits import OuterFolds, permuted
from genesift.engine.data.survival import Survival, follow_up, signed_times
from genesift.engine.data.trait import Trait
from genesift.engine.errors import InputError
from tests.engine.populations import KINDS, Population

CLASSES = Classes(labels=("a", "b", "c", "d"))


@pytest.mark.parametrize("seed", range(5))
def test_spearman_is_scipys_with_ties_and_weights_as_copies(seed):
    random = np.random.default_rng(seed)
    y, scores, copies = random.normal(size=25).round(), random.normal(size=(3, 25)).round(1), random.integers(1, 4, 25)
    expected = [stats.spearmanr(row, y).statistic for row in scores]
    assert [Trait().metric(row, y) for row in scores] == pytest.approx(expected)
    assert Trait().metrics(scores, y) == pytest.approx(expected)
    (above,), (below,) = Trait().weighted_metric(scores[0], y, copies[None] * 1.0)
    assert above / below == pytest.approx(stats.spearmanr(scores[0].repeat(copies), y.repeat(copies)).statistic)
    assert Trait().metric(np.ones(25), y) == Trait().metrics(np.ones((1, 25)), y)[0] == 0


@pytest.mark.parametrize("seed", range(5))
def test_the_auc_of_several_classes_is_the_mean_over_the_pairs_that_are_there(seed):
    random = np.random.default_rng(seed)
    y, scores, weights = (
        random.permutation(np.arange(30) % 3) + 1,
        random.normal(size=(2, 30, 4)),
        random.gamma(1, size=30),
    )

    def expected(row, weights):
        pairs = ((i, j, np.isin(y, (i, j))) for i, j in combinations((1, 2, 3), 2))
        return np.mean(
            [roc_auc_score(y[r] == i, (row[:, i] - row[:, j])[r], sample_weight=weights[r]) for i, j, r in pairs]
        )

    plain = [expected(row, np.ones(30)) for row in scores]
    assert [CLASSES.metric(row, y) for row in scores] == pytest.approx(plain)
    assert CLASSES.metrics(scores, y) == pytest.approx(plain)
    assert np.divide(*CLASSES.weighted_metric(scores[0], y, weights[None]))[0] == pytest.approx(
        expected(scores[0], weights)
    )


def test_a_time_of_zero_keeps_its_status():
    time, event = follow_up(np.append(signed_times(np.array([0.0, 0.0, 2.0]), np.array([True, False, False])), np.nan))
    assert (time[:3].tolist(), event.tolist()) == ([0, 0, 2], [True, False, False, False])


@pytest.mark.parametrize("seed", range(40))
def test_survival_has_a_contrast_when_a_pair_can_be_compared(seed):
    random = np.random.default_rng(seed)
    y, outcome = signed_times(random.integers(0, 3, 3) * 1.0, random.random(3) < 0.5), Survival()
    assert outcome.has_contrast(y) == (outcome.pairs(y) > 0) == all(rows.any() for rows in outcome.groups(y))


@pytest.mark.parametrize("key", range(20))
def test_a_permutation_moves_a_patients_values_together(key):
    patients = np.array([0, 1, 1, 2, 2, 2, 3, 4, 3, 4, 5, 5, 5])
    y = np.array([1.0, 2, 2, 3, 3, 3, 10, 20, 11, 21, 30, 31, 32])
    shuffled = Trait().permuted(y, patients, key)
    before, after = (sorted(sorted(set(one[patients == k])) for k in range(6)) for one in (y, shuffled))
    assert before == after


def test_every_permutation_is_as_likely():
    counts = np.unique(
        [Trait().permuted(np.arange(3.0), np.arange(3), key) for key in range(1200)], axis=0, return_counts=True
    )[1]
    assert len(counts) == 6
    assert stats.chisquare(counts).pvalue > 0.001


def test_one_wild_value_does_not_make_the_target():
    y = np.append(np.random.default_rng(0).normal(60, 10, 50), 9999)
    assert np.corrcoef(Trait().design([y]).target[:-1], y[:-1])[0, 1] == pytest.approx(1)
    assert Trait().design([y]).target[-1] < 5


@pytest.mark.parametrize("kind", KINDS)
def test_folds_keep_patients_whole_and_each_has_a_contrast(kind):
    population = Population(kind)
    values, sheet = population.cohort("c", 40)
    twice = values.iloc[np.repeat(range(40), 2)].set_axis([f"s{k}" for k in range(80)])
    sheet = sheet.iloc[np.repeat(range(40), 2)].assign(patient=sheet.index.repeat(2)).set_axis(twice.index)
    study = population.study({"c": (twice + population.random.normal(size=twice.shape), sheet)})
    for split in (*OuterFolds(study).splits(1), *OuterFolds(study).splits(1, permutation=2)):
        assert set(study.samples["patient"][split.held_out]).isdisjoint(study.samples["patient"][~split.held_out])
        assert split.held_out.sum() == 16
        assert split.evaluated_cohorts
    shuffled = permuted(study, 1).samples
    assert (shuffled.groupby("patient")["y"].nunique() == 1).all()
    assert sorted(shuffled["y"]) == sorted(study.y)
    assert shuffled["y"].tolist() != study.y.tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_adjusted_values_keep_only_the_net_effect(kind):
    population = Population(kind, genes=30)
    values, sheet = population.cohort("c", 80)
    target = population.study({"c": (values, sheet)}).design.contrast
    age = target[:, 0] / target[:, 0].std() + population.random.normal(size=80)
    study = with_adjustment(population.study({"c": (values.add(2 * age, axis=0), sheet.assign(age=age))}), "age")
    columns, gene = target[:, :2], study.cohorts[0].values[:, -1]
    full, reduced = (sm.OLS(gene, sm.add_constant(np.column_stack(parts))).fit() for parts in ([age, columns], [age]))
    kept = sm.OLS(adjusted(study).cohorts[0].values[:, -1], sm.add_constant(columns)).fit()
    assert kept.ess == pytest.approx(reduced.ssr - full.ssr)
    assert kept.ess < sm.OLS(gene, sm.add_constant(columns)).fit().ess / 5
    assert net_differences(study.cohorts[0], study.outcome).shape == (*study.outcome.score_shape, 30)


@pytest.mark.parametrize("size", [10, 12])
def test_no_fold_of_a_small_adjusted_study_is_empty(size):
    population = Population("trait", genes=30)
    values, sheet = population.cohort("c", size)
    study = with_adjustment(population.study({"c": (values, sheet.assign(sex=["F", "M"] * (size // 2)))}), "sex")
    for permutation in range(3):
        assert all(split.held_out.any() for split in OuterFolds(study).splits(0, permutation))


def _classes_with(name, cells):
    """``cells`` has each class's values, which its samples take in turn."""
    population = Population("classes", genes=30)
    values, sheet = population.cohort("c", 24)
    turns = sheet.groupby("label").cumcount()
    column = [cells[label][turn % len(cells[label])] for label, turn in zip(sheet["label"], turns, strict=True)]
    return population.study({"c": (values, sheet.assign(**{name: column}))})


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("age", {"latent": range(38, 74, 3), "active": range(44, 59, 2), "healthy": (37, 39, 51, 62, 65, 68)}),
        ("plate", {"latent": "ab", "active": "a", "healthy": "b"}),
    ],
)
def test_two_classes_are_compared_through_a_third_that_meets_both(name, cells):
    assert with_adjustment(_classes_with(name, cells), name).adjustment.columns == (name,)


def test_a_class_on_a_plate_of_its_own_stops_the_run():
    with pytest.raises(InputError, match="'plate' is completely confounded"):
        with_adjustment(_classes_with("plate", {"latent": "ab", "active": "ab", "healthy": "c"}), None)


@pytest.mark.parametrize(("kind", "column"), [("survival", "Months"), ("survival", "died"), ("trait", "fev1")])
def test_the_outcomes_own_column_is_refused_as_such(kind, column):
    with pytest.raises(InputError, match=f"'{column}' holds the outcome"):
        with_adjustment(Population(kind, genes=30).study(), column)
