"""How often a leaderboard of pure noise, or a ranking across such studies, calls some strategy better than ttest."""

import tempfile
from pathlib import Path

import pandas as pd

import genesift
from bench.measure import Figure
from genesift.engine.stats.bootstrap import NOISE
from tests.engine import studies

SWEEPS, GENES = 40, 200
DESIGNS = [(60,), (120,), (40, 40), (30, 30, 30), (24, 24, 24, 24, 24)]
"""The cohorts' sizes in each study of a sweep."""
STRATEGIES = ["ttest", "lasso", "mrmr", "forward", "tsp", "random", {"name": "rdfs", "runs": 3, "branches": 5}]


def _noise_sweep(seed, device):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(k)) for k in range(len(DESIGNS))]
        for k, (path, sizes) in enumerate(zip(paths, DESIGNS, strict=True)):
            studies.write(path, studies.frames(seed * len(DESIGNS) + k, sizes, GENES, effect=0))
        tables = [{"data": path, "case": "disease", "adjust": "none"} for path in paths]
        plan = {"studies": tables, "strategies": STRATEGIES, "sizes": [5, 10, 20]}
        return genesift.sweep(plan, device=device, progress=False)


def verdicts(setting):
    results = (_noise_sweep(setting.seed * SWEEPS + k, setting.device) for k in range(SWEEPS))
    tables = ((one.leaderboard.assign(sweep=k), one.ranking.assign(sweep=k)) for k, one in enumerate(results))
    boards, rankings = (pd.concat(parts, ignore_index=True) for parts in zip(*tables, strict=True))
    for name, table, unit, least in (
        ("leaderboards", boards, ["sweep", "study"], NOISE),
        ("rankings", rankings, ["sweep"], 0),
    ):
        alone = (table["difference_low"] > 0) & (table["difference"] > least)
        found = table.assign(alone=alone, holm=table["verdict"] == "better").groupby(unit)[["alone", "holm"]].any()
        lead = f"{len(found)} noise {name} with a better row"
        yield Figure(f"{lead}: each row tested alone", 100 * found["alone"].mean(), "%")
        yield Figure(f"{lead}: by Holm's method", 100 * found["holm"].mean(), "%", at_most=5)
