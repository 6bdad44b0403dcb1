"""``compare`` on real cohorts, and what a sweep costs beside its tasks."""

import json
import os
import tempfile
from pathlib import Path
from unittest import mock

import genesift
from bench.measure import Figure, run_genesift, seconds
from genesift.engine.methods.registry import make_strategy
from genesift.engine.model.strategy import Context
from tests import datasets
from tests.engine import studies

BASELINES = "ttest,lasso,mrmr,forward,tsp,random"
TASKS = 100_000


def compare(setting):
    if data := datasets.data_folder():
        for name, strategies, target in (("the six baselines", BASELINES, 60), ("all strategies", "all", 1200)):
            with tempfile.TemporaryDirectory() as out:
                options = "--strategy", strategies, "--size", "5,10,20", "--device", setting.device.kind, "--out", out
                done = run_genesift("compare", data / "tb", "--case", "active_tb", *options)
            yield Figure(f"compare on tb, {name}", done.seconds, "s", at_most=target)


def _sweep(folder, seeds, strategy, out, *arguments):
    plan = f'seeds = {seeds}\nsizes = 3\n[[studies]]\ndata = "cohort_1"\ncase = "disease"\n[[strategies]]\n{strategy}'
    (folder / "plan.toml").write_text(plan)
    return run_genesift("sweep", folder / "plan.toml", "--device", "cpu", "--out", folder / out, *arguments)


def _search_seconds(folder, setting):
    """The part of a tiny task that is the strategy's own search."""
    study, strategy = genesift.read_study(folder / "cohort_1", case="disease"), make_strategy("ttest", {})
    return seconds(lambda: list(strategy.search([study] * 1000, Context(0, setting.device, sizes=(3,))))) / 1000


def sweeps(setting):
    with tempfile.TemporaryDirectory() as name:
        folder, tiny = Path(name), 'name = "ttest"'
        studies.write(folder, studies.frames(setting.seed, sizes=(20,), genes=30))
        few, many = (_sweep(folder, tasks // 5, tiny, str(tasks)) for tasks in (TASKS // 10, TASKS))
        each = many.seconds / TASKS
        yield Figure(f"{TASKS:,} tiny tasks: time for each, all told", 1000 * each, "ms")
        yield Figure("of which not the search", 1000 * (each - _search_seconds(folder, setting)), "ms", at_most=2)
        yield Figure(f"peak memory with {TASKS // 10:,}", few.gigabytes, "GB")
        yield Figure(f"peak memory with {TASKS:,}", many.gigabytes, "GB", at_most=round(1.5 * few.gigabytes, 2))
        counting = _sweep(folder, TASKS // 5 + 1, tiny, str(TASKS), "--dry-run")
        yield Figure("a resume finds its missing tasks within", counting.seconds, "s", at_most=5)
        resumed = _sweep(folder, TASKS // 5 + 1, tiny, str(TASKS))
        assert json.loads((folder / str(TASKS) / "summary.json").read_text())["tasks"]["run"] == 5
        yield Figure("and has run five and written its tables within", resumed.seconds, "s")


def workers(setting):
    with tempfile.TemporaryDirectory() as name:
        folder, heavy = Path(name), 'name = "rdfs"\nruns = 4'
        studies.write(folder, studies.frames(setting.seed, sizes=(200,), genes=3000))
        _sweep(folder, 1, f"{heavy}\nbranches = 1", "warm")
        with mock.patch.dict(os.environ, NUMBA_NUM_THREADS="1"):
            one = _sweep(folder, 50, heavy, "one", "--workers", "1").seconds
        two = _sweep(folder, 50, heavy, "two", "--workers", "2").seconds
        yield Figure("250 RDFS tasks on one single-threaded worker", one, "s")
        yield Figure("two workers against that, start-up included", one / two, "×", 1.7)
