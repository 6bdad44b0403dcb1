"""The problems on which R's randomForest has voted. ``python -m tests.kernels.r_forests`` stores its votes anew."""

import json
import subprocess
from pathlib import Path

import numpy as np

from tests import datasets

STORED = Path(__file__).parent / "stored" / "r_forests.json"
TREES, SEEDS = 500, 4
SIMULATED, REAL = ("no ties", "ties and constant genes", "one gene", "thirty genes"), ("easy", "hard")

_SCRIPT = f"""
table <- read.csv(file("stdin"), header = FALSE)
y <- factor(table[, 1]); folds <- table[, 2]; X <- as.matrix(table[, -(1:2)])
cat(R.version.string, "and randomForest", format(packageVersion("randomForest")), "\\n")
for (seed in 1:{SEEDS}) {{
    set.seed(seed)
    votes <- numeric(length(y))
    for (fold in unique(folds)) {{
        held <- folds == fold
        grown <- randomForest::randomForest(X[!held, , drop = FALSE], y[!held], ntree = {TREES})
        votes[held] <- predict(grown, X[held, , drop = FALSE], type = "vote", norm.votes = FALSE)[, "1"]
    }}
    cat(votes, "\\n")
}}
"""


def problem(name, data=None):
    if name == "easy":
        expression, y = datasets.easy_for_forests(data)
        return expression[datasets.PAPER_GENES].to_numpy(), y
    if name == "hard":
        expression, y = datasets.hard_for_forests(data)
        return expression.to_numpy()[:, :6], y
    # NumPy promises that RandomState's stream never changes.
    random, genes = np.random.RandomState(0), {"one gene": 1, "thirty genes": 30}.get(name, 5)
    y = (random.rand(200) < 0.4).astype(int)
    X = random.randn(200, genes) + np.outer(y, 1.2 / np.arange(1, genes + 1))
    return (X.round() * [1, 0, 1, 0, 0] if name == "ties and constant genes" else X), y


def _ask_r(X, y):
    table = "\n".join(",".join(map(repr, row)) for row in np.column_stack([y, datasets.dealt(y), X]).tolist())
    answer = subprocess.run(["Rscript", "-e", _SCRIPT], input=table, text=True, check=True, stdout=subprocess.PIPE)
    return [line.strip() for line in answer.stdout.splitlines()]


if __name__ == "__main__":
    answers = {name: _ask_r(*problem(name, datasets.data_folder())) for name in SIMULATED + REAL}
    votes = {name: lines[1:] for name, lines in answers.items()}
    STORED.write_text(json.dumps({"made_with": answers["easy"][0], "case_votes": votes}, indent=1) + "\n")
