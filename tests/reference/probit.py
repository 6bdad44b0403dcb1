"""Bayesian probit signatures as the paper describes them: a t-test, an SVD and an integral for every fold and size."""

import numpy as np
from scipy import optimize, special, stats

PRIOR_SD = 5.0


def strongest(X, y):
    """Columns by falling pooled-variance |t|. Ties go to the lower column, and a constant gene has t = 0."""
    cases, controls = X[y == 1] - X[0], X[y == 0] - X[0]
    squares = sum(len(group) * (group - group[0]).var(axis=0) for group in (cases, controls))
    error = np.sqrt(squares / (len(X) - 2) * (1 / len(cases) + 1 / len(controls)))
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.abs(cases.mean(axis=0) - controls.mean(axis=0)) / error
    t[np.isnan(t)] = 0.0
    return np.argsort([-float(f"{value:.9e}") if value > 1e-12 else 0.0 for value in t], kind="stable")


def scores(train, new):
    """Both sets of samples on the training samples' top two components. One that is missing scores 0."""
    train, new = train - train[0], new - train[0]
    mean = train.mean(axis=0)
    u, singular, vt = np.linalg.svd(train - mean, full_matrices=False)
    old, projected = np.zeros((len(train), 2)), np.zeros((len(new), 2))
    for c in np.flatnonzero(singular[:2] > 1e-9 * singular[0]):
        sd = np.std(u[:, c] * singular[c], ddof=1)
        old[:, c], projected[:, c] = u[:, c] * singular[c] / sd, (new - mean) @ vt[c] / sd
    return old, projected


def with_intercept(scores):
    return np.column_stack([np.ones(len(scores)), scores])


def weighted_points(scores, y, log_count=14):
    """Coefficients and weights that stand for the posterior: importance sampling on Sobol' points.

    The proposal has logistic tails. It starts wide around the mode, and moves to the moments that it finds.
    """
    signed = with_intercept(scores) * np.where(y == 1, 1, -1)[:, None]

    def log_posterior(beta):
        return special.log_ndtr(beta @ signed.T).sum(axis=-1) - (beta**2).sum(axis=-1) / (2 * PRIOR_SD**2)

    centre = optimize.minimize(lambda beta: -log_posterior(beta), np.zeros(3)).x
    margins = signed @ centre
    mills = np.exp(stats.norm.logpdf(margins) - special.log_ndtr(margins))
    covariance = 2 * np.linalg.inv((signed.T * mills * (mills + margins)) @ signed + np.eye(3) / PRIOR_SD**2)
    for log_size in (10, 10, 10, log_count):
        uniform = stats.qmc.Sobol(3, seed=log_size).random_base2(log_size)
        beta = centre + 0.65 * special.logit(uniform) @ np.linalg.cholesky(covariance).T
        weights = special.softmax(log_posterior(beta) - np.log(uniform * (1 - uniform)).sum(axis=1))
        centre, covariance = weights @ beta, np.cov(beta.T, aweights=weights)
    return beta, weights


def posterior_mean(scores, y, new, log_count=14):
    """The posterior mean of Φ for each row of ``new``. With 2¹⁴ points it is good to about 0.002."""
    beta, weights = weighted_points(scores, y, log_count)
    return special.ndtr(with_intercept(new) @ beta.T) @ weights


def held_out(X, y, size, left_out, log_count=14):
    """The probabilities of the samples ``left_out``, from a fit to the others."""
    train, labels = np.delete(X, left_out, axis=0), np.delete(y, left_out)
    genes = strongest(train, labels)[:size]
    old, new = scores(train[:, genes], X[np.ix_(left_out, genes)])
    return posterior_mean(old, labels, new, log_count)


def probit_loocv(X, y, sizes, patients=None, log_count=14):
    patients = np.arange(len(y)) if patients is None else np.asarray(patients)
    probabilities = np.empty((len(sizes), len(y)))
    for patient in np.unique(patients):
        left_out = np.flatnonzero(patients == patient)
        probabilities[:, left_out] = [held_out(X, y, size, left_out, log_count) for size in sizes]
    return probabilities
