"""The probit sweep beside R's MCMCpack::MCMCprobit, which runs a chain for each size and left-out sample."""

import tempfile
from pathlib import Path

import numpy as np

from bench.measure import Figure, python, r_seconds, r_version, seconds
from genesift.kernels.probit.probit_loocv import probit_loocv
from genesift.kernels.probit.sample import sample_posterior
from tests.reference import probit as reference

GENES = 22_078
PAPER_SIZES, WIDE_SIZES = range(50, 251), range(50, 2001)
CHAINS_TIMED = 10

# Times the chains alone. R would also have to choose the genes and take an SVD for each.
_CHAINS = """
suppressMessages(library(MCMCpack))
folds <- lapply(commandArgs(trailingOnly = TRUE), read.table, col.names = c("y", "z1", "z2"))
chain <- function(fold) MCMCprobit(y ~ z1 + z2, fold, burnin = 1000, mcmc = 5000, b0 = 0, B0 = 1 / 25, beta.start = 0)
invisible(chain(folds[[1]]))
timed <- function() for (i in 1:3) lapply(folds, chain)
"""


def ipf_like(seed, samples):
    """Independent genes, 50 of them shifted in the 77% of samples that are cases.

    This is the slow case. With 76 samples the chosen genes separate every fold's classes, and the second
    component is barely larger than the third.
    """
    random = np.random.default_rng(seed)
    y = (random.permutation(samples) < round(0.77 * samples)).astype(int)
    X = random.normal(size=(samples, GENES))
    X[:, :50] += 0.6 * y[:, None]
    return X, y


def _fold(X, y, left_out, size):
    train, labels = np.delete(X, left_out, axis=0), np.delete(y, left_out)
    chosen = train[:, reference.strongest(train, labels)[:size]]
    return reference.scores(chosen, chosen)[0], labels


def _chain_seconds(X, y, setting):
    """The wall time per chain, on a sample of the sweep's regressions, with one process on each core."""
    random = np.random.default_rng(setting.seed)
    with tempfile.TemporaryDirectory() as folder:
        tables = [Path(folder) / str(k) for k in range(CHAINS_TIMED)]
        for table in tables:
            scores, labels = _fold(X, y, random.integers(len(y)), random.choice(PAPER_SIZES))
            np.savetxt(table, np.column_stack([labels, scores]))
        return r_seconds(_CHAINS, tables, setting.cores) / (3 * CHAINS_TIMED)


def print_sweep_seconds(samples, sizes, seed, device, repeats):
    X, y = ipf_like(seed, samples)
    probit_loocv(X[:40, :10], np.arange(40) % 2, [2], device=device)
    print(seconds(lambda: probit_loocv(X, y, sizes, device=device), repeats))


def probit(setting):
    if no_r := not r_version("MCMCpack"):
        print("R with MCMCpack is not installed, so the ratios against it are left out.")
    # Compiled here, so that the processes whose memory is measured load the kernel from the disk.
    probit_loocv(np.eye(4), np.arange(4) % 2, [2], device=setting.device)
    chain_seconds = {n: None if no_r else _chain_seconds(*ipf_like(setting.seed, n), setting) for n in (76, 600)}
    for samples, sizes in ((76, PAPER_SIZES), (600, PAPER_SIZES), (76, WIDE_SIZES)):
        papers = (samples, sizes) == (76, PAPER_SIZES)
        arguments = samples, sizes, setting.seed, setting.device.kind, 3 if papers else 1
        done = python("-c", f"import bench.probit; bench.probit.print_sweep_seconds{arguments}")
        ours, name = float(done.output), f"sizes {sizes[0]} to {sizes[-1]:,} × {samples} × {GENES:,}"
        yield Figure(f"{name}: sweep", ours, "s", at_most=0.5 if papers and setting.on_gpu else None)
        yield Figure(f"{name}: peak memory", done.gigabytes, "GB", at_most=1 if papers else None)
        if not no_r:
            theirs = chain_seconds[samples] * len(sizes) * samples
            yield Figure(f"{name}: against MCMCpack", theirs / ours, "×", 50 if papers else None)
    scores, labels = _fold(*ipf_like(setting.seed, 76), 0, 108)
    sample_posterior(scores, labels, device=setting.device)
    final = seconds(lambda: sample_posterior(scores, labels, device=setting.device))
    yield Figure("final model's draws, 75 samples", final, "s")
