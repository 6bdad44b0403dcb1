"""Small simulated studies, in memory and on disk."""

import numpy as np
import pandas as pd

import genesift
from genesift.engine.api.demo import simulate

QUICK = {"runs": 4, "branches": 8, "panels": 0, "permutations": 0, "device": "cpu"}


def frames(seed=0, sizes=(30, 26, 34), genes=120, planted=8, effect=1.5):
    return simulate(seed, sizes=sizes, genes=genes, planted=planted, effect=effect).cohorts


def with_every_outcome(seed=0, sizes=(30, 36, 33), *, time, event, trait, labels):
    """G0 and G1 rise with a hidden value that sets all three outcomes, and G2 and G3 fall."""
    random, cohorts = np.random.default_rng(seed), {}
    for k, size in enumerate(sizes):
        hidden, ids = random.normal(size=size), pd.Index([f"s{seed}x{k}x{n}" for n in range(size)], name="sample")
        values = np.linspace(5, 12, 110) + random.normal(0, 0.5, (size, 110))
        values[:, :4] += np.outer(hidden, [1, 1, -1, -1])
        death, censoring = random.exponential(10 * np.exp(-1.5 * hidden)), random.exponential(30, size)
        sheet = {
            time: np.minimum(death, censoring).round(1),
            event: (death <= censoring).astype(int),
            trait: 50 + 10 * hidden + random.normal(0, 4, size),
            "label": np.array(labels)[np.digitize(hidden, np.quantile(hidden, [1 / 3, 2 / 3]))],
            "age": random.integers(30, 80, size),
            "ward": random.choice(["east", "west"], size),
        }
        cohorts[f"site{k}"] = pd.DataFrame(values, ids, [f"G{n}" for n in range(110)]), pd.DataFrame(sheet, ids)
    return cohorts


def study(cohorts=None, **options):
    return genesift.make_study(cohorts or frames(), **{"case": "disease"} | options)


def find(cohorts=None, **options):
    return genesift.find(study(cohorts), **QUICK | options)


def write(folder, cohorts):
    """Cohort folders, as pandas writes them."""
    for name, (expression, sheet) in cohorts.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        expression.T.to_csv(folder / name / "expression.csv")
        if sheet is not None:
            sheet.to_csv(folder / name / "samples.csv")
    return [folder / name for name in cohorts]
