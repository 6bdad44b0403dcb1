import json

import numpy as np
import pytest
from sklearn.linear_model import lasso_path

from genesift.kernels.devices.cpu import CpuDevice
from genesift.kernels.lasso import lasso_paths as host
from genesift.kernels.lasso.lasso_paths import lasso_paths
from genesift.kernels.lasso.responses import cox, gaussian, logistic, multinomial
from genesift.kernels.lasso.turns import PENALTY_RATIO
from tests.kernels.emulation import StrictDevice
from tests.reference import glmnet
from tests.reference.glmnet import FAMILIES, simulate
from tests.reference.lasso import slopes

every_family = pytest.mark.parametrize("family", FAMILIES)


def paths_of(problem, size, device="cpu", **options):
    return lasso_paths(problem.X, problem.response, size, **{"weights": problem.weights} | options, device=device)


def assert_optimal(problem, steps, device="cpu"):
    # A constant gene never enters, so the path goes on when all the others have.
    problem = problem._replace(X=np.column_stack([problem.X, np.ones(len(problem.X))]))
    genes, penalties, found = (part[0] for part in paths_of(problem, problem.X.shape[1], device, steps=steps))
    coefficients = np.zeros((problem.X.shape[1], found.shape[1]))
    penalty = np.linalg.norm(slopes(problem, coefficients), axis=1).max() * PENALTY_RATIO**steps
    assert penalties[0] == pytest.approx(penalty / PENALTY_RATIO ** (steps - 1))
    coefficients[genes[genes >= 0]] = found[genes >= 0]
    relative, sizes = slopes(problem, coefficients) / penalty, np.linalg.norm(coefficients, axis=1)
    assert np.linalg.norm(relative, axis=1).max() < 1 + 1e-7
    np.testing.assert_allclose(relative[sizes > 0], coefficients[sizes > 0] / sizes[sizes > 0, None], atol=1e-7)


@every_family
def test_paths_are_glmnets(family, device):
    expected = json.loads(glmnet.STORED.read_text())[family]
    count = len(expected["genes"])
    genes, penalties, coefficients = (part[0] for part in paths_of(simulate(family), 99, device, steps=glmnet.STEPS))
    assert count > 8
    assert genes[: count + 1].tolist() == [*expected["genes"], -1]
    np.testing.assert_allclose(penalties[:count], expected["penalties"], rtol=1e-6)
    # glmnet's stratified Cox solver stops early. test_the_solution_is_optimal_on_all_genes holds ours closer.
    np.testing.assert_allclose(coefficients[:count], expected["coefficients"], atol=1e-3 if family == "cox" else 1e-6)


def test_least_squares_is_scikit_learns():
    _, X, _, y, _, _ = simulate("gaussian")
    genes, penalties, coefficients = (part[0] for part in lasso_paths(X, gaussian(y), 25, device="cpu"))
    alphas = penalties[0] * PENALTY_RATIO ** np.arange(60)
    path = lasso_path(X - X.mean(axis=0), y - y.mean(), alphas=alphas[alphas > 0.99 * penalties[-1]], tol=1e-12)[1]
    np.testing.assert_allclose(penalties, alphas[(path[genes] != 0).argmax(axis=1)])
    np.testing.assert_allclose(coefficients[:, 0], path[genes, -1], atol=1e-7)


@every_family
@pytest.mark.parametrize(("samples", "genes", "steps"), [(60, 2000, 25), (24, 200, 95), (150, 6, 95)])
def test_the_solution_is_optimal_on_all_genes(family, samples, genes, steps, device):
    assert_optimal(simulate(family, samples, genes, seed=samples), steps, device)


@every_family
def test_a_gene_that_is_the_outcome_overflows_nothing(family):
    problem = simulate(family, 120, 10)
    problem = problem._replace(y=np.arange(120.0)) if family == "cox" else problem
    problem.X[:, 3] = 5 * problem.y
    assert_optimal(problem, 95)


@every_family
def test_no_task_depends_on_its_batch(family, monkeypatch):
    problem, random = simulate(family), np.random.default_rng(0)
    weights, targets = random.random((9, 90)) < 0.5, random.permuted(np.tile(problem.y, (9, 1)), axis=1)
    finished = []
    together = paths_of(problem._replace(y=targets), 12, CpuDevice(2), weights=weights, progress=finished.append)
    assert sum(finished) == 9
    monkeypatch.setattr(CpuDevice, "memory_budget", lambda self: 1)
    apart = paths_of(problem._replace(y=targets), 12, CpuDevice(1), weights=weights)
    for expected, found in zip(together, apart, strict=True):
        np.testing.assert_array_equal(found, expected)
    alone = paths_of(problem._replace(y=targets[4]), 5, weights=weights[4])
    assert alone.genes[0].tolist() == together.genes[4, :5].tolist()


@every_family
def test_weights_repeat_samples_in_any_order(family):
    problem = simulate(family)
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(90), problem.weights))
    repeated = glmnet.Problem(family, *(part[rows] for part in problem[1:]))
    for expected, found in zip(paths_of(problem, 15), paths_of(repeated, 15, weights=None), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-7)


@every_family
def test_a_copy_of_a_gene_never_enters(family):
    problem = simulate(family, genes=60)
    differing_elsewhere = np.where(problem.weights[:, None] > 0, problem.X + 3, 0)
    copied = problem._replace(X=np.hstack([problem.X, problem.X, -problem.X, problem.X / 2, differing_elsewhere]))
    assert paths_of(copied, 20).genes.tolist() == paths_of(problem, 20).genes.tolist()


@every_family
def test_near_copies_are_solved_exactly(family):
    problem = simulate(family, genes=40)
    jitter = np.random.default_rng(0).normal(size=problem.X.shape)
    assert_optimal(problem._replace(X=np.hstack([problem.X, problem.X + 1e-2 * jitter, problem.X + 2e-4 * jitter])), 20)


def test_tied_genes_enter_in_order_and_outgrow_the_working_set():
    X = np.linalg.qr(np.column_stack([np.ones(100), np.random.default_rng(0).normal(size=(100, 80))]))[0][:, 1:]
    assert X.shape[1] > 2 * host.SPARE_TERMS
    assert lasso_paths(X, gaussian(X.sum(axis=1)), 3, device="cpu").genes.tolist() == [[0, 1, 2]]


@every_family
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_scale_of_the_matrix_changes_no_gene(family, scale):
    problem = simulate(family)
    assert paths_of(problem._replace(X=problem.X * scale), 15).genes.tolist() == paths_of(problem, 15).genes.tolist()


def test_nothing_enters_without_a_contrast():
    _, X, _, y, _, _ = simulate("multinomial")
    for response in (gaussian(y + 0.1), logistic(y == 1), logistic(y == 0), multinomial(y), cox(y + 1, y == 0)):
        assert (lasso_paths(X, response, 3, weights=y == 1, device="cpu").genes == -1).all()
    for constant in (0.0, 0.1):
        assert (lasso_paths(np.full_like(X, constant), gaussian(y), 3, device="cpu").genes == -1).all()


def test_a_class_that_a_subsample_lacks_is_left_out():
    _, X, _, y, _, _ = simulate("multinomial")
    found = lasso_paths(X, multinomial(y), 10, weights=y > 0, device="cpu")
    assert found.genes.tolist() == lasso_paths(X[y > 0], logistic(y[y > 0] == 2), 10, device="cpu").genes.tolist()


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda X: lasso_paths(X, gaussian([1, 2]), 1), "each of 4 samples"),
        (lambda X: lasso_paths(X, gaussian([1, 2, 3, np.nan]), 1), "finite"),
        (lambda X: lasso_paths(X, logistic([0, 1, 2, 0]), 1), "only 0 and 1"),
        (lambda X: lasso_paths(X, gaussian(X[0]), 0), "at least 1"),
        (lambda X: lasso_paths(X, gaussian(X[0]), 1, weights=np.zeros(4)), "positive"),
        (lambda X: lasso_paths(X, gaussian(X[:2]), 1, weights=X[:3]), "2 tasks"),
        (lambda X: lasso_paths(X * 1e40, gaussian(X[0]), 1), "scale it"),
    ],
)
def test_bad_input_is_named(call, said):
    with pytest.raises(ValueError, match=said):
        call(np.eye(4))


@every_family
def test_arrays_stay_on_their_device(family):
    problem = simulate(family, 30, 40)
    for found, expected in zip(paths_of(problem, 4, StrictDevice()), paths_of(problem, 4), strict=True):
        np.testing.assert_array_equal(found, expected)
