import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from genesift.kernels.devices.cpu import CpuDevice
from genesift.kernels.lasso.responses import cox, gaussian, logistic, multinomial
from genesift.kernels.lasso.ridge import fit_ridge, ridge_strength
from tests.reference.glmnet import FAMILIES, simulate
from tests.reference.lasso import slopes


def fit_all(X, response):
    return (part[0] for part in fit_ridge(X, response, np.arange(X.shape[1])[None]))


@pytest.mark.parametrize(
    ("samples", "cases", "genes", "effect"), [(60, 25, 5, 1), (6, 3, 40, 9), (900, 2, 30, 50), (300, 297, 200, 20)]
)
def test_two_classes_are_scikit_learns_ridge_logistic_regression(samples, cases, genes, effect):
    y = np.arange(samples) < cases
    X = np.random.default_rng(0).normal(size=(samples, genes)) + effect * y[:, None]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    peer = LogisticRegression(C=4 / samples, solver="newton-cholesky", tol=1e-10).fit(X, y)
    intercept, coefficients = fit_all(X, logistic(y))
    np.testing.assert_allclose([*intercept, *coefficients[0]], [*peer.intercept_, *peer.coef_[0]], atol=1e-6)


def test_a_trait_and_several_classes_are_scikit_learns():
    _, X, _, y, _, _ = simulate("multinomial", genes=12)
    X -= 7
    intercept, coefficients = fit_all(X, gaussian(y))
    np.testing.assert_allclose(intercept + X @ coefficients[0], Ridge(alpha=90).fit(X, y).predict(X), atol=1e-8)
    intercept, coefficients = fit_all(X, multinomial(y))
    odds = np.exp(intercept + X @ coefficients.T) * np.bincount(y.astype(int))
    peer = LogisticRegression(C=3 / 90, solver="newton-cg", tol=1e-10).fit(X, y)
    np.testing.assert_allclose(odds / odds.sum(axis=1, keepdims=True), peer.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("size", "outlier"), [(1, 1), (8, 1), (150, 1), (8, 30)])
def test_each_panel_of_a_batch_is_at_its_optimum(family, size, outlier):
    problem = simulate(family)._replace(weights=np.ones(90))
    problem.X[0] *= outlier
    panels = np.array([np.random.default_rng(seed).permutation(160)[:size] for seed in range(3)])
    for columns, found in zip(panels, fit_ridge(problem.X, problem.response, panels).coefficients, strict=True):
        own = slopes(problem._replace(X=problem.X[:, columns]), found.T)
        np.testing.assert_allclose(own, ridge_strength(problem.response) * found.T, atol=1e-6)


def test_nothing_to_learn_gives_finite_scores():
    _, X, _, y, _, _ = simulate("multinomial", genes=4)
    for response in (gaussian(0 * y), logistic(0 * y), cox(y, 0 * y)):
        assert np.abs(fit_ridge(X, response, np.array([[0, 1]])).coefficients).max() < 1e-9
    intercept, coefficients = fit_all(X, multinomial(y, range(4)))
    assert np.abs([intercept[3], *coefficients[3]]).max() < 1e-6, "a class that is absent scores as the mean class"


def test_threads_change_no_fit():
    problem, random = simulate(FAMILIES[1]), np.random.default_rng(0)
    panels = np.array([random.permutation(160)[:100] for _ in range(80)])
    alone, shared = (fit_ridge(problem.X, problem.response, panels, device) for device in (None, CpuDevice(threads=2)))
    np.testing.assert_allclose(shared.coefficients, alone.coefficients, atol=1e-12)
