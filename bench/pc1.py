"""The PC1 kernels beside the literal loop and the scatter-matrix loop."""

import os
import subprocess
import sys

import numpy as np
from scipy import linalg

from bench.measure import BASELINE, Figure, peer_seconds, python, seconds, tree_of
from genesift import descend, pc1_t
from tests import datasets
from tests.reference import pc1 as reference

WIDE_GENES = (2125, 4250, 8500, 17_000)
# It runs under both commits, in CPU time.
_FLAT_TIMER = """
import sys, time, numpy as np, genesift
tables, y = np.random.default_rng(int(sys.argv[1])).normal(size=(6, 365, 436)), np.arange(365) % 2
genesift.descend(tables[0, :, :20], y, branches=1, device="cpu")
start = time.process_time()
for X in tables:
    genesift.descend(X, y, branches=10, device="cpu")
print((time.process_time() - start) / 60)
"""


def _literal_descent(X, y, branch):
    reference.descend(X, y, branch=branch)


def _lapack_descent(X, y, branch):
    """The scatter matrix once, and LAPACK's top eigenpair for each candidate."""
    centred, labels = X - X.mean(axis=0), (y - y.mean()) / np.linalg.norm(y - y.mean())
    scatter, target = centred.T @ centred, labels @ centred

    def score(genes):
        top = [len(genes) - 1] * 2
        value, vector = linalg.eigh(scatter[np.ix_(genes, genes)], subset_by_index=top, check_finite=False)
        r2 = (target[genes] @ vector[:, 0]) ** 2 / value[0]
        return np.sqrt((len(y) - 2) * r2 / (1 - r2))

    reference.descend(X, y, branch=branch, score=score)


def _literal_subsets(X, y, masks):
    for mask in masks:
        reference.pc1_t(X[:, mask], y)


def _descents(name, X, y, setting, target, gpu_goal=None):
    branches = 20_000 if setting.on_gpu else 200 * setting.cores
    ours = seconds(lambda: descend(X, y, branches=branches, device=setting.device)) / branches
    jobs = [(X, y, branch) for branch in range(setting.cores)]
    yield Figure(f"{name}: descents", 1 / ours, "/s", gpu_goal if setting.on_gpu else None)
    yield Figure(f"{name}: against the literal descent", peer_seconds(_literal_descent, jobs) / ours, "×", target)
    yield Figure(f"{name}: against the LAPACK loop", peer_seconds(_lapack_descent, jobs) / ours, "×")


def descents(setting):
    descend(*datasets.copd_like(0, 20, 10), branches=1, device=setting.device)
    for seed in (setting.seed, setting.seed + 1):
        yield from _descents(f"365 × 436, seed {seed}", *datasets.copd_like(seed), setting, 3000, 10_000)
    if data := datasets.data_folder():
        yield from _descents("near tie, copd/mirna", *datasets.copd_mirna(data), setting, 300)
    else:
        yield from _descents("near tie, simulated", *datasets.near_tie(setting.seed), setting, 300)


def flat(setting):
    """Noise, whose top eigenvalues all lie close together."""
    command = [sys.executable, "-c", _FLAT_TIMER, str(setting.seed)]
    trees = {"PYTHONPATH": str(tree_of(BASELINE) / "src")}, {}
    before, now = (float(subprocess.check_output(command, env=os.environ | tree)) for tree in trees)
    yield Figure("365 × 436 of noise: CPU time of a descent", 1000 * now, "ms")
    yield Figure(f"  against {BASELINE}", before / now, "×", 5)


def subsets(setting):
    random, (X, y) = np.random.default_rng(setting.seed), datasets.copd_like(setting.seed)
    pc1_t(X, y, np.ones((1, X.shape[1]), bool), device=setting.device)
    for size in (10, 100):
        masks = datasets.random_subsets(random, 100_000, X.shape[1], size)
        batch = np.tile(masks, (20, 1)) if setting.on_gpu else masks
        ours = seconds(lambda batch=batch: pc1_t(X, y, batch, device=setting.device)) / len(batch)
        share = 20_000 // size
        literal = peer_seconds(_literal_subsets, [(X, y, masks[:share])] * setting.cores) / share
        yield Figure(f"subsets of {size}", 1 / ours, "/s", 10_000_000 if setting.on_gpu and size == 10 else None)
        yield Figure(f"subsets of {size}: against the literal loop", literal / ours, "×", 100)


def print_wide_seconds(genes, seed, device, branches):
    X, y = datasets.copd_like(seed, 400, genes)
    descend(X[:, :10], y, branches=1, device=device)
    print(seconds(lambda: descend(X, y, branches=branches, device=device), repeats=1))


def wide(setting):
    branches, times = 200 if setting.on_gpu else 8 * setting.cores, []
    for genes in WIDE_GENES:
        arguments = genes, setting.seed, setting.device.kind, branches
        done = python("-c", f"import bench.pc1; bench.pc1.print_wide_seconds{arguments}")
        times.append(float(done.output) / branches)
        yield Figure(f"400 × {genes:,}: wall time per descent", 1000 * times[-1], "ms")
    yield Figure(f"400 × {genes:,}: peak memory", done.gigabytes, "GB", at_most=2)
    power = np.polyfit(np.log(WIDE_GENES), np.log(times), 1)[0]
    yield Figure("time grows as the genes to the power of", power, "", at_most=1.2)
