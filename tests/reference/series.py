"""The time-series tests, one series or pair at a time, by SciPy and statsmodels."""

import numpy as np
from scipy import stats
from statsmodels.tsa import stattools


def pearson(series, pairs):
    return np.array([tuple(stats.pearsonr(series[:, a], series[:, b])) for a, b in pairs]).T


def dickey_fuller(series, lag):
    return np.array([stattools.adfuller(x, lag, "c", autolag=None, result_object=False)[1] for x in series.T])


def engle_granger(series, pairs, lag):
    return np.array([stattools.coint(series[:, b], series[:, a], maxlag=lag, autolag=None)[1] for a, b in pairs])


def granger(series, pairs, lag):
    results = (stattools.grangercausalitytests(series[:, [b, a]], [lag]) for a, b in pairs)
    return np.array([result[lag][0]["ssr_ftest"][1] for result in results])


def is_arrow(series, cause, effect, lag=1):
    """The paper's flow chart, for one pair in one direction."""
    pair = [(cause, effect)]
    if pearson(series, pair)[1, 0] >= 0.01:
        return False
    if dickey_fuller(series[:, [cause, effect]], lag).max() >= 0.05 and engle_granger(series, pair, lag)[0] >= 0.05:
        return False
    forward, backward = granger(series, [(cause, effect), (effect, cause)], lag)
    return bool(forward < 0.05 <= backward)
