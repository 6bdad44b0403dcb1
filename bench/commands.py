"""Whole commands, start-up included, with their kernels already compiled."""

import statistics
import tempfile

from bench.measure import Figure, run_genesift
from tests import datasets


def commands(setting):
    yield Figure("--help", statistics.median(run_genesift("--help").seconds for _ in range(5)), "s", at_most=0.5)
    with tempfile.TemporaryDirectory() as out:
        common = "--device", setting.device.kind, "--out", out, "--overwrite"
        run_genesift("demo", *common)
        yield Figure("demo", run_genesift("demo", *common).seconds, "s", at_most=20)
        scored = run_genesift("predict", out, f"{out}/study/cohort_1", "--out", f"{out}/new")
        yield Figure("predict", scored.seconds, "s")
        if data := datasets.data_folder():
            done = run_genesift("find", data / "tb", "--case", "active_tb", *common)
            yield Figure("find on tb, with validation", done.seconds, "s", at_most=300)
            yield Figure("find on tb: peak memory", done.gigabytes, "GB", at_most=2)
