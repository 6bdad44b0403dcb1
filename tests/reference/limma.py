"""Stores what limma, edgeR and metafor give for simulated data: ``python -m tests.reference.limma``.

Needs Debian's r-bioc-limma, r-bioc-edger, r-cran-metafor, r-cran-statmod and r-cran-jsonlite.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

STORED = Path(__file__).parent.parent / "engine" / "stored" / "limma.json"
GENES = 80
PATIENTS = {
    "unpaired": (range(7), range(7, 12)),
    "paired": (range(6), range(6)),
    "repeated": ([0, 0, 1, 1, 2, 2, 3, 3], [4, 4, 5, 5, 6, 6]),
    "partly": (range(16), range(8, 22)),
}
"""Of the controls and of the cases."""


def frames(values, controls, cases, random):
    ids, genes = [f"s{k:02}" for k in range(len(values))], [f"G{k:04}" for k in range(values.shape[1])]
    columns = {
        "label": ["healthy"] * len(controls) + ["disease"] * len(cases),
        "patient": [f"P{k}" for k in (*controls, *cases)],
        "dose": random.normal(size=len(ids)).round(2),
    }
    return pd.DataFrame(values, ids, genes), pd.DataFrame(columns, pd.Index(ids, name="sample"))


def logged(design, seed=0):
    """Genes of unequal variance, of which the first 20 differ. The unpaired design has gaps."""
    random, (controls, cases) = np.random.RandomState(seed), PATIENTS[design]
    patients = np.array([*controls, *cases])
    values = random.normal(size=(patients.max() + 1, GENES))[patients] + random.normal(size=(len(patients), GENES))
    values = 8 + values / np.sqrt(random.chisquare(6, GENES))
    values[len(controls) :, :20] += random.normal(0.8, 0.6, 20)
    if design == "unpaired":
        values[random.random_sample(values.shape) < 0.03] = np.nan
    return frames(values.round(4), controls, cases, random)


def three_classes(seed=0, patients=15):
    """Classes a, b and c take turns, so 5 patients make a complete block design. The first 20 genes follow the dose."""
    random = np.random.RandomState(seed)
    owners, classes = np.arange(15) * patients // 15, np.arange(15) % 3
    values = random.normal(size=(patients, GENES))[owners] + random.normal(size=(15, GENES))
    expression, sheet = frames(8 + values / np.sqrt(random.chisquare(6, GENES)), owners, [], random)
    expression.iloc[:, :20] += 0.6 * sheet[["dose"]].to_numpy()
    expression.iloc[:, 20:40] += random.normal(0, 0.8, (3, 20))[classes]
    return expression.round(4), sheet.assign(label=np.array(list("abc"))[classes], age=20 + 4 * np.arange(15))


def counts(seed=0, genes=1500, samples=12, depth=3e6):
    """Ten abundant genes are eight times as high in the cases, and no other gene differs."""
    random, half = np.random.RandomState(seed), samples // 2
    levels = np.exp(np.random.RandomState(0).normal(5, 1.2, genes))
    levels[:10] = levels.sum() / 100
    means = levels * random.gamma(10, 0.1, (samples, genes))
    means[half:, :10] *= 8
    reads = random.poisson(means / means.sum(axis=1, keepdims=True) * depth * random.uniform(0.5, 2, (samples, 1)))
    return frames(reads, range(half), range(half, samples), random)


if __name__ == "__main__":
    cohorts = {design: logged(design) for design in PATIENTS} | {"counts": counts()}
    cohorts |= {f"cohort{seed}": logged("unpaired", seed) for seed in range(4)}
    cohorts |= {f"classes{seed}": three_classes(seed) for seed in range(3)} | {"blocks": three_classes(patients=5)}
    with tempfile.TemporaryDirectory() as folder:
        for name, (expression, sheet) in cohorts.items():
            sheet.join(expression).to_csv(Path(folder) / f"{name}.csv")
        command = ["Rscript", Path(__file__).with_suffix(".R"), folder]
        record = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    lines = [f"{json.dumps(name)}:{json.dumps(value, separators=(',', ':'))}" for name, value in record.items()]
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
