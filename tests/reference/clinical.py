"""Stores R's clinical statistics for simulated data: ``python -m tests.reference.clinical``.

Needs Debian's r-cran-car, r-cran-jsonlite and r-cran-nortest.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm

from tests import clinics

STORED = Path(__file__).parent.parent / "engine" / "stored" / "clinical.json"


def tables():
    """Random ones of many shapes, then ties by symmetry, an empty row, and a far tail."""
    random = np.random.default_rng(3)
    shapes = [(2, 2, 12), (2, 2, 900), (3, 2, 40), (3, 2, 600), (5, 2, 200), (2, 7, 90), (10, 2, 80)]
    shapes += [(3, 3, 150), (4, 3, 60), (4, 4, 36), (5, 4, 25)]
    drawn = [random.multinomial(n, random.dirichlet(np.full(r * c, 9))).reshape(r, c).tolist() for r, c, n in shapes]
    return [*drawn, [[3, 1], [1, 3]], [[4, 4], [4, 4], [4, 4]], [[5, 0], [0, 0], [1, 7]], [[90, 3], [10, 40], [2, 55]]]


def two_samples():
    """Normal, skewed and tied values, on both sides of the size at which R's rank test stops being exact."""
    random = np.random.default_rng(4)
    draws = (random.normal, random.lognormal, lambda size: random.normal(size=size).round(1))
    sizes = ((6, 9), (30, 49), (50, 20), (300, 200))
    return [((draw(size=m) + 0.5).round(6), draw(size=n).round(6)) for draw in draws for m, n in sizes]


def looped_ols(values, design):
    """Each gene's coefficient, standard error and p for the design's first column, one statsmodels fit at a time."""
    design = sm.add_constant(design, prepend=False)
    fits = (sm.OLS(gene, design, missing="drop").fit() for gene in values.T)
    return np.array([(fit.params[0], fit.bse[0], fit.pvalues[0]) for fit in fits])


def in_r(folder):
    joined = [sheet.join(values).assign(cohort=name) for name, (values, sheet) in clinics.two_clinics().items()]
    pd.concat(joined).to_csv(folder / "clinics.csv")
    pd.concat(clinics.revisited(5), axis=1).to_csv(folder / "visits.csv")
    cases, controls = ([values.tolist() for values in side] for side in zip(*two_samples(), strict=True))
    (folder / "given.json").write_text(json.dumps({"tables": tables(), "cases": cases, "controls": controls}))
    command = ["Rscript", Path(__file__).with_suffix(".R"), folder]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record = in_r(Path(scratch))
    lines = [f"{json.dumps(name)}:{json.dumps(value, separators=(',', ':'))}" for name, value in record.items()]
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
