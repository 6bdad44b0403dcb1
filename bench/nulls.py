"""Permutations of the whole procedure: their speed beside an earlier commit's, their default, and their p-values."""

import os
import subprocess
import sys
import tempfile

import numpy as np
from scipy import stats

import genesift
from bench.measure import BASELINE, Figure, run_genesift, tree_of
from genesift.engine.api.demo import simulate
from tests import datasets

STUDIES = 150
# It runs under both commits. The labels are shuffled first, so that the search on them adds little time and noise.
_TIMER = """
import sys, time, genesift
folder, strategy, count, device, *scaling = sys.argv[1:]
cohorts = {
    cohort.name: (cohort.expression, cohort.samples.set_index("sample")[["label"]].apply(
        lambda labels: labels.sample(frac=1, random_state=0).to_numpy()
    ))
    for cohort in genesift.read_study(folder, case="active_tb").cohorts
}
study = genesift.make_study(cohorts, case="active_tb")
def timed(permutations):
    start, options = time.perf_counter(), {"scaling": scaling[0]} if scaling else {}
    genesift.find(study, strategy=strategy, permutations=permutations, panels=0, device=device, **options)
    return time.perf_counter() - start
timed(0)
print((timed(int(count)) - timed(0)) / int(count))
"""


def _seconds_each(setting, strategy, count, *scaling, commit=None):
    """Of a permutation of ``find`` on the tuberculosis cohorts."""
    command = [sys.executable, "-c", _TIMER, datasets.data_folder() / "tb", strategy, str(count), setting.device.kind]
    environment = os.environ | ({"PYTHONPATH": str(tree_of(commit) / "src")} if commit else {})
    return float(subprocess.check_output([*command, *scaling], env=environment))


def permutations(setting):
    if datasets.data_folder():
        before = _seconds_each(setting, "ttest", 40, commit=BASELINE)
        yield Figure(f"a ttest permutation on tb at {BASELINE}", 1000 * before, "ms")
        for scaling in ("sample", "cohort"):
            now = _seconds_each(setting, "ttest", 1000, scaling)
            yield Figure(f"one of 1,000 under {scaling} scaling", 1000 * now, "ms")
            yield Figure(f"  against {BASELINE}", before / now, "×", 20)


def rdfs_permutations(setting):
    """Their costs differ widely, so both commits get the same ones."""
    if datasets.data_folder():
        before, now = (_seconds_each(setting, "rdfs", 40, commit=commit) for commit in (BASELINE, None))
        yield Figure(f"an rdfs permutation on tb at {BASELINE}", 1000 * before, "ms")
        yield Figure("one of 40", 1000 * now, "ms")
        yield Figure(f"  against {BASELINE}", before / now, "×", 4)


def default_p(setting):
    """What the permutations that nobody asked for add to the command."""
    for name, case in (("tb", "active_tb"), ("glioma", "glioblastoma")) if datasets.data_folder() else ():
        command = "find", datasets.data_folder() / name, "--case", case, "--strategy", "ttest"
        with tempfile.TemporaryDirectory() as out:
            without, default = (
                run_genesift(*command, "--device", setting.device.kind, "--out", f"{out}/{k}", *more).seconds
                for k, more in enumerate([("--permutations", "0"), ()])
            )
        yield Figure(f"find with ttest on {name}: the default against none", default / without, "×", at_most=1.2)


def uniform_p(setting):
    """On noise, with correlated genes. A p-value from B permutations is spread evenly over its B + 1 values."""
    random = np.random.default_rng(setting.seed)
    for name, sizes in (("three cohorts", (30, 26, 34)), ("one cohort", (50,))):
        found = []
        for seed in random.integers(2**31, size=STUDIES).tolist():
            cohorts = simulate(seed, sizes=sizes, genes=200, planted=0).cohorts
            null = genesift.find(cohorts, case="disease", strategy="ttest", panels=0, progress=False).summary["nulls"]
            found.append((null["permutations"]["p"], null["permutations"]["count"]))
        p, counts = np.array(found).T
        spread = p - random.random(STUDIES) / (counts + 1)
        yield Figure(f"{STUDIES} studies of {name}: the share with p ≤ 0.05", np.mean(p <= 0.05), "", at_most=0.1)
        yield Figure("  Kolmogorov–Smirnov p against uniform", stats.kstest(spread, "uniform").pvalue, "", 0.001)
