"""A simulated problem for each likelihood, and its path in R's glmnet.

``python -m tests.reference.glmnet`` runs R again, and stores the results.
"""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from genesift.kernels.lasso import responses

STORED = Path(__file__).parent.parent / "kernels" / "stored" / "glmnet.json"
FAMILIES, STEPS = ("gaussian", "binomial", "multinomial", "cox"), 16


class Problem(NamedTuple):
    family: str
    X: np.ndarray
    weights: np.ndarray
    y: np.ndarray
    event: np.ndarray
    strata: np.ndarray

    @property
    def response(self):
        if self.family == "cox":
            return responses.cox(self.y, self.event, self.strata)
        return getattr(responses, self.family.replace("binomial", "logistic"))(self.y)


def simulate(family, samples=90, genes=300, seed=0):
    """Correlated genes of unequal means and spreads, bootstrap weights, and times with many ties."""
    # The legacy generator is the one whose stream NumPy never changes.
    random = np.random.RandomState(seed)
    X = random.normal(size=(samples, genes)) + random.normal(size=(samples, 7))[:, np.arange(genes) % 7]
    signal = X[:, :4] @ [0.8, -0.8, 0.5, 0.5] + random.normal(size=samples)
    X = X * random.uniform(0.8, 1.25, genes) + random.normal(8, 2, genes)
    y = {
        "gaussian": signal + 50,
        "binomial": signal > 0.5,
        "multinomial": np.digitize(signal, [-1, 1.5]),
        "cox": np.ceil(8 * np.exp(-signal / 2)),
    }[family]
    weights = np.bincount(random.randint(samples, size=samples), minlength=samples)
    return Problem(family, X, weights, y.astype(float), random.rand(samples) < 0.6, np.arange(samples) % 3)


def _run(problem):
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "table.csv"
        np.savetxt(table, np.column_stack([*problem[2:], problem.X]), delimiter=",")
        command = ["Rscript", Path(__file__).with_suffix(".R"), table, problem.family, str(STEPS)]
        versions, *lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    rows = np.loadtxt(lines).round(8)
    found = {"genes": rows[:, 0].astype(int), "penalties": rows[:, 1], "coefficients": rows[:, 2:]}
    return dict(zip(("R", "glmnet"), versions.split(), strict=True)) | {k: v.tolist() for k, v in found.items()}


if __name__ == "__main__":
    lines = [f"  {json.dumps(family)}: {json.dumps(_run(simulate(family)))}" for family in FAMILIES]
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
