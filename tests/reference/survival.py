"""Stores what R's survival package gives for simulated data: ``python -m tests.reference.survival``.

Needs Debian's r-cran-survival, r-cran-metafor and r-cran-jsonlite. Also holds the slow, obvious versions.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.duration.hazard_regression import PHReg

STORED = Path(__file__).parent.parent / "engine" / "stored" / "survival.json"
GENES = [f"G{k}" for k in range(8)]
DESIGNS = {"plain": (60, 2.0, 6), "tied": (120, 1.5, 0), "censored": (150, 0.12, 1)}
"""The number of patients, the mean follow-up against the mean survival, and the decimals of the times."""
HORIZON = 2


def followed(design):
    """Three cohorts with their own baseline hazards. G0 raises the hazard and G1 lowers it, G2 has ties, G3 gaps, and
    cohort c lacks G4.
    """
    (patients, follow_up, decimals), random = DESIGNS[design], np.random.RandomState(0)
    table = pd.DataFrame(random.normal(8, 1.5, (patients, len(GENES))).round(4), columns=GENES)
    cohort, age = np.arange(patients) % 3, random.normal(60, 10, patients).round()
    risk = 0.5 * (table["G0"] - 8) - 0.3 * (table["G1"] - 8) + 0.03 * (age - 60) + 0.4 * (cohort - 1)
    death, end = random.exponential(8 * np.exp(-risk)), random.exponential(8 * follow_up, patients)
    table["G2"] = table["G2"].round()
    table.loc[random.random_sample(patients) < 0.15, "G3"] = np.nan
    table.loc[cohort == 2, "G4"] = np.nan
    return table.assign(
        time=np.minimum(death, end).round(decimals),
        event=(death <= end).astype(int),
        cohort=np.array(list("abc"))[cohort],
        age=age,
        sex=random.choice(["female", "male"], patients),
        third=pd.qcut(table["G0"], 3, labels=False),
        weight=random.randint(1, 4, patients),
    ).set_axis(pd.Index([f"s{k:03}" for k in range(patients)], name="sample"))


def pair_by_pair(scores, time, event, weights):
    """The weight of the concordant pairs, and of the comparable ones, for each row of weights."""
    comparable = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    concordant = comparable * (np.sign(scores[:, None] - scores) + 1) / 2
    return [((weights @ pairs) * weights).sum(axis=1) for pairs in (concordant, comparable)]


def looped_cox(values, time, event, strata, covariates):
    """Each gene's coefficient and standard error, one statsmodels fit at a time."""
    found = []
    for gene in values.T:
        rows = ~np.isnan(gene)
        design = np.column_stack([gene, covariates])[rows]
        fit = PHReg(time[rows], design, event[rows], strata=strata[rows], ties="efron").fit()
        found.append((fit.params[0], fit.bse[0]))
    return np.array(found)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for design in DESIGNS:
            followed(design).to_csv(Path(folder) / f"{design}.csv")
        command = ["Rscript", Path(__file__).with_suffix(".R"), folder, str(HORIZON), *DESIGNS]
        record = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    lines = [f"{json.dumps(name)}:{json.dumps(value, separators=(',', ':'))}" for name, value in record.items()]
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
