"""Simulated populations with a survival time, a trait or three classes, from which any number of cohorts is drawn."""

import numpy as np
import pandas as pd

import genesift

LABELS = ("latent", "active", "healthy")
OPTIONS = {"survival": {"time": "months", "event": "died"}, "trait": {"trait": "fev1"}, "classes": {"classes": LABELS}}
KINDS = list(OPTIONS)


class Population:
    """The first ``planted`` genes move by ``effect`` for each standard deviation of the outcome, or in one class each.

    Each platform shifts each gene by ``shift``, and ``spread`` is the effects' relative variation between cohorts.
    """

    def __init__(self, kind, seed=0, genes=150, planted=9, effect=0.8, spread=0.0, shift=0.5, censoring=0.5):
        self.kind, self.random = kind, np.random.default_rng([seed, KINDS.index(kind)])
        self.effect, self.spread, self.shift, self.censoring = effect, spread, shift, censoring
        self.genes, self.levels = [f"G{k:03}" for k in range(genes)], self.random.normal(8, 2, genes)
        self.planted = self.genes[:planted]

    def cohort(self, name, size):
        random, count = self.random, len(self.planted)
        ids, latent = [f"{name}s{k:04}" for k in range(size)], random.normal(size=size)
        signal = latent[:, None] * (-1.0) ** np.arange(count)
        if self.kind == "survival":
            death, loss = random.exponential(20 * np.exp(-latent)), random.exponential(20 / self.censoring, size)
            sheet = {"months": np.minimum(death, loss).round(1), "died": (death <= loss) * 1}
        elif self.kind == "trait":
            sheet = {"fev1": 60 + 15 * latent + random.normal(0, 8 * self.shift)}
        else:
            codes = random.permutation(np.arange(size) % 4 % 3)
            sheet, signal = {"label": np.array(LABELS)[codes]}, 2.0 * (codes[:, None] == np.arange(count) % 3)
        values = (
            self.levels + random.normal(0, self.shift, len(self.genes)) + random.normal(size=(size, len(self.genes)))
        )
        deviations = (random.normal() + random.normal(size=count)) / np.sqrt(2)
        values[:, :count] += signal * self.effect * (1 + self.spread * deviations)
        return pd.DataFrame(values, ids, self.genes), pd.DataFrame(sheet, ids).rename_axis("sample")

    def cohorts(self, sizes=(40, 40, 40), prefix="c"):
        return {f"{prefix}{k}": self.cohort(f"{prefix}{k}", size) for k, size in enumerate(sizes)}

    def study(self, cohorts=None, **options):
        return genesift.make_study(cohorts or self.cohorts(), scale="log", **OPTIONS[self.kind] | options)
