"""The `stable` strategy: its share of false genes and its power in simulations, and its time beside peers' loops."""

from functools import partial

import numpy as np
import pandas as pd

import genesift
from bench import lasso
from bench.measure import Figure, peer_seconds, r_version, seconds
from genesift.engine.data.scaler import with_scaling
from genesift.engine.io.training import training_study
from genesift.engine.methods.stable import Stable
from genesift.engine.model.strategy import Context
from genesift.kernels.lasso.lasso_paths import lasso_paths
from genesift.kernels.lasso.responses import gaussian
from tests import datasets

SAMPLES, GENES, TRUE_GENES, REPEATS = 200, 1000, 8, 40
DESIGNS = "genes drive a trait", "genes drive the class", "the class shifts genes", "noise"


def _blocks(random, size, correlation):
    shared = random.normal(size=(SAMPLES, GENES // size)).repeat(size, axis=1)
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * random.normal(size=(SAMPLES, GENES))


def _factors(random):
    shared = random.normal(size=(SAMPLES, 5)) @ random.normal(size=(5, GENES)) / np.sqrt(5)
    return shared + random.normal(size=(SAMPLES, GENES))


def _real(random, values):
    return values[np.ix_(random.permutation(len(values))[:SAMPLES], random.permutation(values.shape[1])[:GENES])]


def covariances():
    made = {
        "blocks of 10, r = 0.8": partial(_blocks, size=10, correlation=0.8),
        "blocks of 50, r = 0.5": partial(_blocks, size=50, correlation=0.5),
        "five factors": _factors,
    }
    if folder := datasets.data_folder():
        values = genesift.read_study(folder / "luad" / "tcga").cohorts[0].values
        made["TCGA lung"] = partial(
            _real, values=values[:, np.ptp(np.quantile(values, [0.25, 0.75], axis=0), axis=0) > 0]
        )
    return made


def as_study(X, column, **outcome):
    ids = [f"s{k:04}" for k in range(len(X))]
    tables = pd.DataFrame(X + 8, ids, [f"G{k:05}" for k in range(X.shape[1])]), pd.DataFrame(column, ids)
    return with_scaling(training_study(genesift.make_study({"one": tables}, scale="log", **outcome))[0], None)


def simulate(random, X, design):
    """A study and its true genes. Either they drive the outcome, or the class shifts them, or there are none."""
    X, true = (X - X.mean(axis=0)) / X.std(axis=0), random.choice(GENES, TRUE_GENES * (design != "noise"), False)
    signs, cases = random.choice([-1, 1], len(true)), np.arange(len(X)) % 2 == 0
    driven = X[:, true] @ signs + random.normal(size=len(X))
    if design == "genes drive a trait":
        return as_study(X, {"trait": driven}, trait="trait"), true
    if design == "genes drive the class":
        cases = driven > 0
    else:
        X[:, true] += 0.8 * signs * cases[:, None]
    return as_study(X, {"label": np.where(cases, "case", "control")}, case="case", control="control"), true


def false_and_found(strategy, study, true, context):
    chosen = [int(gene[1:]) for gene in next(strategy.search([study], context)).panels(None)[0].genes]
    found = np.isin(chosen, true).sum()
    return (len(chosen) - found) / max(len(chosen), 1), found / max(len(true), 1)


def false_genes(setting):
    """Any gene that was not planted counts as false, which is more than the default's definition asks."""
    return _false_genes(setting, Stable(), DESIGNS)


def false_genes_conditional(setting):
    return _false_genes(setting, Stable(association="conditional"), DESIGNS[:3])


def _false_genes(setting, strategy, designs):
    for name, draw in covariances().items():
        random, context = np.random.default_rng(setting.seed), Context(setting.seed, setting.device)
        for design in designs:
            runs = [false_and_found(strategy, *simulate(random, draw(random), design), context) for _ in range(REPEATS)]
            false, found = 100 * np.mean(runs, axis=0)
            yield Figure(f"{name}; {design}: false genes", false, "%", at_most=100 * strategy.fdr)
            if design != "noise":
                yield Figure(f"{name}; {design}: true genes found", found, "%")


def stable(setting):
    """The peers' loops have the genes and one set of decoys, as Stabl's has."""
    random = np.random.default_rng(setting.seed)
    X, trait = lasso.simulate(random)
    labels = {"label": np.where(trait > 0, "case", "control")}
    studies = {
        "least squares": as_study(X, {"trait": trait}, trait="trait"),
        "logistic": as_study(X, labels, case="case", control="control"),
    }

    def whole_search(study):
        context = Context(setting.seed, setting.device)
        return next(Stable(subsamples=lasso.SUBSAMPLES).search([study], context)).findings(None, context)

    taken = {name: seconds(partial(whole_search, study), repeats=1) for name, study in studies.items()}
    for name, value in taken.items():
        yield Figure(f"{name}: {lasso.SUBSAMPLES:,} subsamples of {len(X)} × {X.shape[1]:,}", value, "s", at_most=30)
    both = np.hstack([X, random.permuted(X, axis=0)])
    masks = random.permuted(np.tile(np.arange(len(X)) % 2 == 0, (lasso.PEER_SUBSAMPLES, 1)), axis=1)
    penalties = lasso_paths(both, gaussian(trait), lasso.SIZE, weights=masks, device=setting.device).penalties
    jobs, first = [(both, trait, masks, penalties)] * setting.cores, (both, trait, masks[:1], penalties[:1])
    loop = peer_seconds(lasso.scikit_learn, jobs, first) * lasso.SUBSAMPLES / lasso.PEER_SUBSAMPLES
    yield Figure("least squares: against a loop over scikit-learn", loop / taken["least squares"], "×", 20)
    if version := r_version("glmnet"):
        loop = lasso.glmnet_seconds(both, trait > 0, setting.cores)
        yield Figure(f"logistic: against a loop over glmnet {version}", loop / taken["logistic"], "×", 20)
