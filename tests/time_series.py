"""Simulated time series, for the tests and the benchmark."""

import numpy as np


def time_series(seed, points, genes):
    """Time × genes, from white noise to random walks, with a shared part so that some pairs are correlated."""
    random = np.random.default_rng(seed)
    series = random.normal(size=(points, genes)) + random.normal(size=(points, 1)) * random.uniform(0, 2, genes)
    memory = random.choice([0, 0.5, 0.9, 1], genes)
    for now in range(1, points):
        series[now] += memory * series[now - 1]
    return series
