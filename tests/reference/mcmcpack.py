"""Simulated folds, and long runs of R's MCMCpack::MCMCprobit on them.

``python -m tests.reference.mcmcpack`` runs the chains again, which takes about ten minutes, and stores the results.
"""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

STORED = Path(__file__).parent.parent / "kernels" / "stored" / "mcmcpack.json"
HELD_OUT = 6


class Fold(NamedTuple):
    samples: int
    cases: int
    genes: int
    effect: float
    size: int
    iterations: int

    def simulate(self):
        """The last samples are held out. They run from control to case, and the very last is an outlier."""
        # The legacy generator is the one whose stream NumPy never changes.
        random = np.random.RandomState(self.samples)
        y = np.concatenate([np.arange(self.samples) < self.cases, np.arange(HELD_OUT) % 2]).astype(int)
        X = random.normal(size=(len(y), self.genes))
        X[:, :10] += self.effect * np.concatenate([y[: self.samples], np.linspace(0.2, 0.8, HELD_OUT)])[:, None]
        X[-1] *= 8
        return X, y


FOLDS = {
    "overlapping": Fold(75, 45, 30, 0.3, 12, 2_000_000),
    "one gene": Fold(30, 14, 20, 1.0, 1, 2_000_000),
    "separated by selection from noise": Fold(24, 12, 2000, 0.0, 50, 60_000_000),
    "widely separated": Fold(16, 8, 40, 3.0, 10, 80_000_000),
    "two cases": Fold(26, 2, 200, 2.0, 20, 60_000_000),
    "tiny": Fold(4, 2, 30, 1.0, 8, 20_000_000),
}


def _run(fold):
    X, y = fold.simulate()
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "table.csv"
        np.savetxt(table, np.column_stack([y, np.arange(len(y)) >= fold.samples, X]), delimiter=",")
        command = ["Rscript", Path(__file__).with_suffix(".R"), table, str(fold.size), str(fold.iterations)]
        versions, *rows = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    figures = dict(zip(("mean", "error", "lower", "upper"), np.loadtxt(rows).round(5).tolist(), strict=True))
    return dict(zip(("R", "MCMCpack"), versions.split(), strict=True)) | {"iterations": fold.iterations} | figures


if __name__ == "__main__":
    lines = [f"  {json.dumps(name)}: {json.dumps(_run(fold))}" for name, fold in FOLDS.items()]
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
