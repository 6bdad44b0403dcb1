"""Whole commands, start-up included, with their kernels already compiled."""

import statistics
import tempfile
from pathlib import Path

import pandas as pd

from bench.measure import Figure, python, run_genesift, run_timed
from tests import datasets

# One process, so that the noise of two searches is not taken for the cost of the report.
_REPORT = """
import sys, time, genesift
data, device, out = sys.argv[1:]
result = genesift.find(data, case="active_tb", device=device)
start = time.perf_counter()
result.save(out, overwrite=True, figures=True)
print(time.perf_counter() - start)
"""


def commands(setting):
    yield Figure("--help", statistics.median(run_genesift("--help").seconds for _ in range(5)), "s", at_most=0.5)
    with tempfile.TemporaryDirectory() as out:
        common = "--device", setting.device.kind, "--out", out, "--overwrite"
        run_genesift("demo", *common)
        yield Figure("demo", run_genesift("demo", *common).seconds, "s", at_most=20)
        scored = run_genesift("predict", out, f"{out}/study/cohort_1", "--out", f"{out}/new")
        yield Figure("predict", scored.seconds, "s")
        yield Figure("predict on one sample", _one_sample_seconds(Path(out)), "s", at_most=2)
        if data := datasets.data_folder():
            done, inside = run_timed(".", "find", data / "tb", "--case", "active_tb", *common)
            yield Figure("find on tb, with validation", done.seconds, "s", at_most=300)
            yield Figure("find on tb: outside the compiled kernels", done.seconds - inside, "s")
            yield Figure("find on tb: peak memory", done.gigabytes, "GB", at_most=2)
            added = float(python("-c", _REPORT, data / "tb", setting.device.kind, out).output)
            yield Figure("seconds that the report adds on tb", added, "s", at_most=5)
            size = sum(path.stat().st_size for path in (Path(out, "report.html"), *Path(out).glob("figures/*")))
            yield Figure("megabytes that the report adds on tb", size / 1e6, "MB", at_most=3)


def _one_sample_seconds(demo):
    """A signature from one cohort, since only a frozen scale can call a sample on its own."""
    cohort, run, sample = demo / "study" / "cohort_1", demo / "frozen", demo / "sample.csv"
    run_genesift("find", cohort, "--case", "disease", "--validate", "none", "--device", "cpu", "--out", run)
    pd.read_csv(cohort / "expression.csv").iloc[:, :2].to_csv(sample, index=False)
    arguments = "predict", run, sample, "--out", demo / "one", "--overwrite"
    return statistics.median(run_genesift(*arguments).seconds for _ in range(5))
