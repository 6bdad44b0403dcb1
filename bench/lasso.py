"""Lasso paths on half-subsamples, as stability selection needs them, beside loops over glmnet and scikit-learn."""

import tempfile
from pathlib import Path

import numpy as np

from bench.measure import Figure, peer_seconds, r_seconds, r_version, seconds
from genesift.kernels.lasso.lasso_paths import STEPS, lasso_paths
from genesift.kernels.lasso.responses import cox, gaussian, logistic, multinomial
from genesift.kernels.lasso.turns import PENALTY_RATIO

SAMPLES, GENES, SUBSAMPLES, SIZE = 160, 34_000, 1000, 20
PEER_SUBSAMPLES = 5
_GLMNET = f"""
suppressMessages(library(glmnet))
table <- matrix(readBin(commandArgs(TRUE)[1], "double", 1e8), {SAMPLES})
y <- table[, 1]
X <- table[, -1]
fit <- function(rows) glmnet(X[rows, ], y[rows], "binomial", nlambda = {STEPS + 1}, standardize = FALSE,
                             lambda.min.ratio = {PENALTY_RATIO**STEPS}, dfmax = {SIZE - 1})
invisible(fit(1:{SAMPLES}))
timed <- function() for (k in 1:{PEER_SUBSAMPLES}) fit(sample({SAMPLES}, {SAMPLES // 2}))
"""


def simulate(random):
    """z-scores in modules of 50 correlated genes, and a trait that follows ten of them."""
    X = random.normal(size=(SAMPLES, GENES)) + 0.7 * random.normal(size=(SAMPLES, GENES // 50)).repeat(50, axis=1)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    return X, X[:, :1000:100].sum(axis=1) + 2 * random.normal(size=SAMPLES)


def scikit_learn(X, y, masks, penalties):
    """It is told the penalty at which to stop."""
    from sklearn.linear_model import lasso_path

    for rows, own in zip(masks, penalties, strict=True):
        alphas = own[0] * PENALTY_RATIO ** np.arange(STEPS)
        half = X[rows]
        lasso_path(half - half.mean(axis=0), y[rows] - y[rows].mean(), alphas=alphas[alphas > 0.99 * own[-1]])


def glmnet_seconds(X, y, cores):
    with tempfile.TemporaryDirectory() as folder:
        np.vstack([y, X.T]).tofile(file := Path(folder) / "table")
        return r_seconds(_GLMNET, [file], cores) * SUBSAMPLES / PEER_SUBSAMPLES


def lasso(setting):
    random = np.random.default_rng(setting.seed)
    X, trait = simulate(random)
    masks = random.permuted(np.tile(np.arange(SAMPLES) % 2 == 0, (SUBSAMPLES, 1)), axis=1)
    few = lasso_paths(X, gaussian(trait), SIZE, weights=masks[:PEER_SUBSAMPLES], device=setting.device)

    def ours(values, response, size=SIZE):
        return seconds(lambda: lasso_paths(values, response, size, weights=masks, device=setting.device), repeats=1)

    responses = {
        "logistic": logistic(trait > 0),
        "least squares": gaussian(trait),
        "three classes": multinomial(np.digitize(trait, [-1.5, 1.5])),
        "Cox": cox(-trait, random.random(SAMPLES) < 0.7, np.arange(SAMPLES) % 3),
    }
    taken = {name: ours(X, response) for name, response in responses.items()}
    for name, value in taken.items():
        yield Figure(f"{name}: {SUBSAMPLES:,} paths to {SIZE} of {GENES:,} genes", value, "s", at_most=30)
    with_decoys = np.hstack([X, random.permuted(X, axis=0)])
    for size in (SIZE, 50):
        value = ours(with_decoys, responses["logistic"], size)
        yield Figure(f"logistic: to {size} genes, with as many decoys", value, "s", at_most=30)
    jobs = [(X, trait, masks[:PEER_SUBSAMPLES], few.penalties)] * setting.cores
    loop = peer_seconds(scikit_learn, jobs, (X, trait, masks[:1], few.penalties[:1])) * SUBSAMPLES / PEER_SUBSAMPLES
    yield Figure("least squares: against a loop over scikit-learn", loop / taken["least squares"], "×", 20)
    if version := r_version("glmnet"):
        loop = glmnet_seconds(X, trait > 0, setting.cores)
        yield Figure(f"logistic: against a loop over glmnet {version}", loop / taken["logistic"], "×", 20)
