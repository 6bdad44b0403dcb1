"""Simulated cohorts with clinical columns, for the tests and the benchmark of ``associate``."""

import numpy as np
import pandas as pd


def clinic(seed, samples=60, genes=8, *, prefix="s", gaps=0.0, shift=0.0, signal=1.0):
    """Expression and its sheet. G0 follows fev1, G1 does so in men only, G2 follows stage, and G3 the label."""
    random = np.random.default_rng(seed)
    ids = [f"{prefix}{k:03}" for k in range(samples)]
    ill = random.permutation(samples) % 2
    fev1 = random.normal(85 - 20 * ill + shift, 15)
    sheet = pd.DataFrame(
        {
            "label": np.where(ill, "ill", "well"),
            "age": random.normal(60 + 4 * ill, 9).round(),
            "sex": random.choice(["female", "male"], samples),
            "smoking": random.choice(["current", "former", "never"], samples, p=[0.2, 0.5, 0.3]),
            "stage": random.choice(["I", "II", "III"], samples, p=[0.5, 0.25, 0.25]),
            "fev1": fev1.round(1),
            "emphysema": (40 - 0.35 * fev1 + random.normal(0, 3, samples)).round(2),
            "bmi": random.normal(27, 4, samples).round(1),
        },
        pd.Index(ids, name="sample"),
    )
    values = random.normal(8 + shift / 10, 1, (samples, genes)) + 0.02 * (sheet[["age"]].to_numpy() - 60)
    slope = 0.05 * (fev1 - 75)
    planted = [slope, 2 * slope * (sheet["sex"] == "male"), 2.0 * (sheet["stage"] == "III"), 2.0 * ill]
    values[:, :4] += signal * np.column_stack(planted)
    values[random.random(values.shape) < gaps] = np.nan
    names = [f"G{k:0{len(str(genes - 1))}}" for k in range(genes)]
    return pd.DataFrame(values.round(4), ids, names), sheet


def two_clinics():
    """With gaps in the values and in the sheets, and a gene that one cohort lacks."""
    cohorts = {"north": clinic(1, 70, gaps=0.05), "south": clinic(2, 50, prefix="t", gaps=0.05, shift=-10)}
    cohorts["south"][0].pop("G7")
    for _, sheet in cohorts.values():
        sheet.loc[sheet.index[::11], "smoking"] = None
        sheet.loc[sheet.index[3::13], "emphysema"] = np.nan
    return cohorts


def revisited(seed, patients=30, visits=3, genes=8, *, signal=1.0):
    """Patients who differ much from each other. ``fev1`` is the same at each visit, and ``dose`` is not."""
    first, sheet = clinic(seed, patients, genes, signal=signal)
    random = np.random.default_rng([seed, 1])
    rows = np.repeat(np.arange(patients), random.integers(2, visits + 1, patients))
    ids = pd.Index([f"v{k:03}" for k in range(len(rows))], name="sample")
    sheet = sheet.iloc[rows].assign(patient=sheet.index[rows], dose=random.normal(size=len(rows)).round(2))
    values = first.to_numpy()[rows] + random.normal(0, 0.4, (len(rows), genes))
    return pd.DataFrame(values.round(4), ids, first.columns), sheet.set_axis(ids)
