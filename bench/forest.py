"""The forest kernel beside ranger, R's randomForest, biosphere and scikit-learn-intelex."""

import tempfile
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from bench.measure import Figure, peer_seconds, r_seconds, r_version, seconds
from genesift import forest_cv
from tests import datasets

TREES, SUBSETS, REPEATS = 500, 63, 2000
TARGET, LEAST = 15, 12
"""Times the fastest peer: on six genes, and on any shape."""

_R = """
files <- commandArgs(trailingOnly = TRUE)
tables <- lapply(files, function(file) as.matrix(read.table(file)))
grow <- function(table) {{
    held <- table[, 2] == 1; y <- factor(table[!held, 1])
    X <- table[!held, -(1:2), drop = FALSE]; new <- table[held, -(1:2), drop = FALSE]
    {}
}}
invisible(grow(tables[[1]]))
timed <- function() lapply(tables, grow)
"""
R_PEERS = {
    "randomForest": f"randomForest::randomForest(X, y, xtest = new, ntree = {TREES})",
    "ranger": f"predict(ranger::ranger(x = X, y = y, num.trees = {TREES}, num.threads = 1, oob.error = FALSE), "
    "new, num.threads = 1, predict.all = TRUE)",
}


def _biosphere(problems):
    from biosphere import RandomForest

    for X, y, new in problems:
        grown = RandomForest(n_estimators=TREES, max_depth=None, max_features=int(X.shape[1] ** 0.5), n_jobs=1)
        grown.fit(X, y.astype(float))
        grown.predict(new)


def _intelex(problems):
    from sklearnex.ensemble import RandomForestClassifier

    for X, y, new in problems:
        RandomForestClassifier(TREES, n_jobs=1).fit(X, y).predict_proba(new)


PYTHON_PEERS = {"biosphere": ("biosphere", _biosphere), "scikit-learn-intelex": ("sklearnex", _intelex)}


def _peers():
    """The version of each, or None if it is not installed."""
    found = {name: version(name) if find_spec(module) else None for name, (module, _) in PYTHON_PEERS.items()}
    return found | {name: r_version(name) for name in R_PEERS}


def _peer_seconds(name, X, y, masks, setting):
    """The wall time per forest. Each process grows one fold's forest on each of these subsets."""
    held = [datasets.dealt(y) == k % 5 for k in range(len(masks))]
    if name in PYTHON_PEERS:
        problems = [(X[np.ix_(~h, mask)], y[~h], X[np.ix_(h, mask)]) for mask, h in zip(masks, held, strict=True)]
        jobs = [(problems,)] * setting.cores
        return peer_seconds(PYTHON_PEERS[name][1], jobs, warm_up=(problems[:1],)) / len(masks)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / str(k) for k in range(len(masks))]
        for file, mask, h in zip(files, masks, held, strict=True):
            np.savetxt(file, np.column_stack([y, h, X[:, mask]]))
        return r_seconds(_R.format(R_PEERS[name]), files, setting.cores) / len(masks)


def _compare(title, X, y, masks, timed, peers, setting, target):
    """Peers are timed on the first ``timed`` subsets."""
    folds = datasets.dealt(y)
    forest_cv(X, y, masks[:1], folds=folds, trees=1, device=setting.device)
    ours = seconds(lambda: forest_cv(X, y, masks, folds=folds, trees=TREES, device=setting.device)) / (5 * len(masks))
    yield Figure(f"{title}: forests", 1 / ours, "/s")
    times = {name: _peer_seconds(name, X, y, masks[:timed], setting) for name in peers}
    if times:
        fastest = min(times, key=times.get)
        yield Figure(f"{title}: against the fastest, {fastest}", times[fastest] / ours, "×", target)


def cohorts(seed):
    """The easy and the hard cohort, or simulations of their shapes. Each starts with six genes of note."""
    if data := datasets.data_folder():
        (easy, tumour), (hard, copd) = datasets.easy_for_forests(data), datasets.hard_for_forests(data)
        easy = easy[datasets.PAPER_GENES + [gene for gene in easy if gene not in datasets.PAPER_GENES]]
        return {"easy": (easy.to_numpy(), tumour), "hard": (hard.to_numpy(), copd)}
    random, y = np.random.default_rng(seed), (np.arange(572) >= 59).astype(int)
    easy = random.normal(size=(572, 1000)) + np.outer(y, random.normal(0, 1.5, 1000))
    return {"easy, simulated": (easy, y), "hard, simulated": datasets.copd_like(seed, 289)}


def forests(setting):
    random, versions = np.random.default_rng(setting.seed), _peers()
    studied = cohorts(setting.seed)
    print(", ".join(f"{name} {found or 'is not installed'}" for name, found in versions.items()))
    peers = [name for name, found in versions.items() if found]
    for name, (X, y) in studied.items():
        step = datasets.random_subsets(random, SUBSETS, X.shape[1] - 5, 1)
        step = np.hstack([np.ones((SUBSETS, 5), bool), step])
        yield from _compare(f"{name}, 5 genes and a candidate", X, y, step, 20, peers, setting, TARGET)
        for size, count, timed in ((6, SUBSETS, SUBSETS), (1, SUBSETS, 20), (20, 20, 10), (148, 8, 4)):
            masks = datasets.random_subsets(random, count, X.shape[1], size)
            yield from _compare(
                f"{name}, {size} random", X, y, masks, timed, peers, setting, TARGET if size == 6 else LEAST
            )
    X, y = datasets.copd_like(setting.seed, 5000, 100)
    yield from _compare(
        "5,000 samples, 6 genes", X, y, datasets.random_subsets(random, 4, 100, 6), 2, peers, setting, LEAST
    )

    X, y = next(iter(studied.values()))
    folds = [random.permutation(len(y)) % 5 for _ in range(REPEATS)]
    taken = seconds(lambda: forest_cv(X[:, :6], y, np.ones((1, 6), bool), folds=folds, device=setting.device), 1)
    yield Figure(f"{REPEATS:,} repeats of five folds", taken, "s", at_most=1 if setting.on_gpu else 30)
