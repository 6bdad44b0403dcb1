"""The PC1 kernels as the paper describes them: an SVD and a t-test for every subset."""

import numpy as np
from scipy import stats

from genesift.kernels.draws import draw, task_key
from genesift.kernels.pc1.descent import candidate

MIN_GAIN = 1e-9


def pc1_t(X, y):
    centred = X - X.mean(axis=0)
    if not np.ptp(X, axis=0).any():
        return 0.0
    scores = np.linalg.svd(centred, full_matrices=False)[0][:, 0]
    if not np.isin(y, (0, 1)).all():
        line = stats.linregress(scores, y)
        return abs(line.slope / line.stderr)
    return abs(stats.ttest_ind(scores[y == 1], scores[y == 0]).statistic)


def candidate_order(pool, key, required=0):
    """The kernel's order for one step. It shuffles ``pool`` as it goes, as the kernel does."""
    size = len(pool)
    for tried in range(size - required):
        with np.errstate(over="ignore"):
            k = candidate(key, size, tried, required)
        place = size - 1 - tried
        pool[k], pool[place] = pool[place], pool[k]
        yield pool[place]


def descend(X, y, *, seed=0, run=0, branch=0, score=None, required=()):
    """The removed genes in order, the final |t|, and the number of candidates tried. ``required`` lists genes."""
    score = score or (lambda genes: pc1_t(X[:, genes], y))
    with np.errstate(over="ignore"):
        key = draw(np.uint64(task_key(seed, run)), branch)
    pool, removed, tries = sorted(range(X.shape[1]), key=lambda gene: gene not in required), [], 0
    best = score(pool)
    while len(pool) > 1:
        for gene in candidate_order(pool, key, len(required)):
            tries += 1
            t = score([other for other in pool if other != gene])
            if t > best * (1 + MIN_GAIN):
                pool[pool.index(gene)] = pool[-1]
                pool.pop()
                removed.append(gene)
                best = t
                break
        else:
            break
    return removed, best, tries
