"""Per-gene Cox tests beside a loop over statsmodels, and what ``de`` finds for survival, traits and several classes."""

from functools import partial

import numpy as np
import pandas as pd

import genesift
from bench.measure import Figure, peer_seconds, seconds
from genesift.engine.stats.hazards import Followed, gene_hazards
from genesift.kernels.survival.gene_tests import cox_tests
from tests.reference.survival import looped_cox

SAMPLES, GENES, PEER_GENES = 500, 20_000, 4
MODELS = {
    "one cohort": (1, 0, 0),
    "4 strata, 2% missing": (4, 0, 0.02),
    "4 strata, 3 covariates": (4, 3, 0),
    "4 strata, 3 covariates, 2% missing": (4, 3, 0.02),
}
"""The numbers of strata and covariates, and the share of missing values."""
SHAPES = {"normal": lambda normal: normal, "lognormal": np.exp}
NOISE_GENES, NOISE_STUDIES, TAIL = 10_000, 20, 1e-4
STUDIES, STUDY_GENES, TRUE = 10, 2000, 200


def cox(setting):
    random = np.random.default_rng(setting.seed)
    time, event = random.exponential(30, SAMPLES).round(1), random.random(SAMPLES) < 0.6
    for name, (strata, columns, gaps) in MODELS.items():
        X, covariates = random.normal(8, 1, (SAMPLES, GENES)), random.normal(size=(SAMPLES, columns))
        X[:, : GENES // 10] -= 0.3 * np.log1p(time)[:, None]
        X[random.random(X.shape) < gaps] = np.nan
        groups, sampled = np.arange(SAMPLES) % strata, X[:, :: GENES // PEER_GENES]
        ours = seconds(partial(cox_tests, X, time, event, setting.device, groups, covariates))
        job = sampled, time, event, groups, covariates
        loop = peer_seconds(looped_cox, [job] * setting.cores) * GENES / PEER_GENES
        gap = np.abs(cox_tests(*job[:3], setting.device, *job[3:]).coefficient - looped_cox(*job)[:, 0]).max()
        yield Figure(f"{GENES:,} × {SAMPLES}, {name}", ours, "s", at_most=2)
        yield Figure("  against the statsmodels loop", loop / ours, "×", at_least=100)
        yield Figure("  largest difference in a coefficient", gap, "", at_most=1e-6)


def hazards(setting):
    """How much more often than it should a gene of noise has p < 0.0001, by each test."""
    random = np.random.default_rng(setting.seed)
    for patients, events in ((25, 15), (60, 15), (150, 90)):
        for name, shape in SHAPES.items():
            tables, people = [], np.arange(patients)
            for _ in range(NOISE_STUDIES):
                followed = Followed(random.exponential(1, patients), people < events, people, 0 * people)
                values = shape(random.normal(size=(patients, NOISE_GENES)))
                tables.append(gene_hazards(values, followed, values[:, :0], setting.device).table())
            for column in ("wald_p", "likelihood_ratio_p", "p"):
                excess = (pd.concat(tables)[column] < TAIL).mean() / TAIL
                title = f"{events} events in {patients}, {name} genes: {column}"
                yield Figure(title, excess, "×", at_most=1.5 if column == "p" else None)


def _cohort(random, name, visits, effect, patients=60):
    """The first genes share a factor that goes with each outcome. Half of a gene's variance is its patient's."""
    owners, factor = np.repeat(np.arange(patients), visits), random.normal(size=patients)
    values = random.normal(size=(patients, STUDY_GENES))[owners] + random.normal(size=(len(owners), STUDY_GENES))
    values[:, :TRUE] += effect * factor[owners, None]
    death, end = random.exponential(np.exp(-factor)), random.exponential(1.5, patients)
    sheet = {
        "patient": [f"{name}{k}" for k in range(patients)],
        "time": np.minimum(death, end).round(2),
        "event": death < end,
        "dose": factor + random.normal(size=patients),
        "label": pd.qcut(factor + random.normal(size=patients), 3, list("abc")),
    }
    ids, genes = [f"{name}_{k}" for k in range(len(owners))], [f"G{k:04}" for k in range(STUDY_GENES)]
    return pd.DataFrame(8 + values, ids, genes), pd.DataFrame(sheet).take(owners).set_axis(ids)


def outcomes(setting):
    random = np.random.default_rng(setting.seed)
    kinds = {
        "survival": {"time": "time", "event": "event"},
        "trait": {"trait": "dose"},
        "classes": {"classes": "a,b,c"},
    }
    for cohorts, visits in ((1, 1), (1, 3), (3, 1)):
        studies = [{name: _cohort(random, name, visits, 0.8) for name in "xyz"[:cohorts]} for _ in range(STUDIES)]
        for kind, options in kinds.items():
            results = (genesift.de(one, **options, device=setting.device, progress=False) for one in studies)
            tables = [(found.consensus if cohorts > 1 else found.tests).sort_values("gene") for found in results]
            found = np.array([table["q"] < 0.05 for table in tables])
            false = found[:, TRUE:].sum(axis=1) / np.maximum(found.sum(axis=1), 1)
            title = f"{kind}, {cohorts} × 60 patients, {visits} samples each"
            yield Figure(f"{title}: false discoveries", 100 * false.mean(), "%", at_most=6.5)
            yield Figure(f"{title}: power", 100 * found[:, :TRUE].mean(), "%")
