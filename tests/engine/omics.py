"""A small study with side tables, whose every stage has a known answer."""

import numpy as np
import pandas as pd

import genesift

DIFFERENT = list("ABCDEFGHI")
"""These differ in expression, A the most."""
QUIET = [f"Q{k:02}" for k in range(60)]
PATIENTS = [f"TCGA-{k:02}" for k in range(40)]
FIGURE_2 = [tuple(pair) for pair in ("AB", "AD", "BC", "EB", "GH", "HI", "IG")]


def sheet(suffix, patients=PATIENTS):
    labels = ["tumour" if int(patient[-2:]) % 2 else "normal" for patient in patients]
    return pd.DataFrame({"label": labels, "patient": patients}, pd.Index([p + suffix for p in patients], name="sample"))


def cohort(suffix, effects, seed=0, patients=PATIENTS, centre=8.0, noise=0.3):
    """``effects`` gives each feature's rise in the cases."""
    samples = sheet(suffix, patients)
    values = np.random.default_rng(seed).normal(centre, noise, (len(patients), len(effects)))
    values += np.outer(samples["label"] == "tumour", list(effects.values()))
    return pd.DataFrame(values, samples.index, list(effects)), samples


def expression(seed=0, patients=PATIENTS):
    effects = {gene: 40 * 0.7**k for k, gene in enumerate(DIFFERENT)} | dict.fromkeys(QUIET, 0)
    return cohort("-rna", effects, seed, patients)


def assays(patients=PATIENTS):
    """Methylation marks Q00, Q01 and A. Only Q02 is the target of three differential miRNAs."""
    mirnas = dict.fromkeys(["hsa-mir-21", "hsa-mir-9-1", "hsa-mir-9-2", "hsa-let-7a-1"], 2) | {"hsa-mir-210": 0}
    works, fails = "Functional MTI", "Non-Functional MTI (Weak)"
    targets = [(mirna, gene, works) for mirna in ("hsa-miR-21-5p", "hsa-miR-9-5p") for gene in QUIET[2:6]]
    targets += [("hsa-let-7a-5p", "Q02", works), ("hsa-let-7a-5p", "Q03", fails)]
    targets += [("hsa-miR-21-3p", "Q04", works), ("hsa-miR-210", "Q05", works), ("mmu-let-7a-5p", "Q05", works)]
    return {
        "methylation": cohort("-dna", {"cg1": 0.45, "cg2": 0.45, "cg3": 0.2}, 1, patients, centre=0.3, noise=0.03),
        "probe_map": pd.DataFrame({"probe": ["cg1", "cg2", "cg3"], "gene": ["Q00;Q01", "A;UNMEASURED", "Q09"]}),
        "mirna": cohort("-mir", mirnas, 2, patients),
        "mirna_targets": pd.DataFrame(targets, columns=["mirna", "gene", "support"]),
    }


def edges(pairs, **columns):
    return pd.DataFrame(list(pairs), columns=["gene_a", "gene_b"]).assign(**columns)


def driven(arrows, genes=DIFFERENT, points=400, seed=0):
    """A time course in which each cause acts on its effect one step later."""
    values = np.random.default_rng(seed).normal(size=(points, len(genes)))
    weights = 0.6 * np.eye(len(genes))
    for cause, effect in arrows:
        weights[genes.index(cause), genes.index(effect)] = 0.3
    for now in range(1, points):
        values[now] += values[now - 1] @ weights
    return pd.DataFrame(values, columns=genes)


def study(cohorts=None, **options):
    return genesift.make_study(cohorts or {"lung": expression()}, **{"case": "tumour"} | options)


def write_cohort(folder, frames):
    folder.mkdir(parents=True, exist_ok=True)
    frames[0].T.to_csv(folder / "expression.csv")
    frames[1].to_csv(folder / "samples.csv")
    return folder
