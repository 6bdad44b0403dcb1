"""Whole commands, start-up included, with their kernels already compiled."""

import statistics
import tempfile

from bench.measure import Figure, python
from tests import datasets


def _genesift(*arguments):
    return python("-m", "genesift.cli", *arguments)


def commands(setting):
    yield Figure("--help", statistics.median(_genesift("--help").seconds for _ in range(5)), "s", at_most=0.5)
    with tempfile.TemporaryDirectory() as out:
        common = "--device", setting.device.kind, "--out", out, "--overwrite"
        _genesift("demo", *common)
        yield Figure("demo", _genesift("demo", *common).seconds, "s", at_most=20)
        yield Figure("predict", _genesift("predict", out, f"{out}/study/cohort_1", "--out", f"{out}/new").seconds, "s")
        if data := datasets.data_folder():
            done = _genesift("find", data / "tb", "--case", "active_tb", *common)
            yield Figure("find on tb, with validation", done.seconds, "s", at_most=300)
            yield Figure("find on tb: peak memory", done.gigabytes, "GB", at_most=2)
