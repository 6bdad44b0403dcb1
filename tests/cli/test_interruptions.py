"""Whatever befalls a sweep, the same command ends with the table of an undisturbed one."""

import os
import random
import resource
import subprocess
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pandas as pd
import pytest

import genesift
from tests.engine import studies

PLAN = """
seeds = 100
sizes = [2, 4]
permutations = 1
strategies = ["ttest", "random"]

[[studies]]
data = "cohort_1"
case = "disease"
"""
TASKS = 100 * 2 * 2 * 5


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    studies.write(folder, studies.frames(sizes=(20,), genes=30))
    (folder / "plan.toml").write_text(PLAN)
    genesift.sweep(folder / "plan.toml", out=folder / "calm", device="cpu")
    return folder / "plan.toml"


def start(plan, out, *arguments, **options):
    command = [sys.executable, "-m", "genesift.cli", "sweep", plan, "--out", out, "--device", "cpu", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def finish(process):
    output, errors = process.communicate(timeout=200)
    return process.returncode, " ".join((output + errors).split())


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def stored_bytes(out):
    return (out / "tasks.sqlite").stat().st_size if (out / "tasks.sqlite").exists() else 0


def assert_as_if_undisturbed(plan, out):
    for name in ("results.csv", "leaderboard.csv", "permutations.csv"):
        found, expected = (
            pd.read_csv(folder / name).drop(columns="seconds", errors="ignore")
            for folder in (out, plan.parent / "calm")
        )
        pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_killed_at_random_moments(plan, tmp_path):
    luck = random.Random(0)
    for _ in range(3):
        process, before = start(plan, tmp_path), max(stored_bytes(tmp_path), 60_000)
        wait_until(lambda: stored_bytes(tmp_path) > before or process.poll() is not None)  # noqa: B023
        time.sleep(luck.random() * 0.3)
        process.kill()
        finish(process)
    assert genesift.sweep(plan, out=tmp_path, device="cpu").summary["tasks"]["run"] < TASKS
    assert_as_if_undisturbed(plan, tmp_path)


def test_a_full_disk(plan, tmp_path):
    process = start(plan, tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)))
    status, said = finish(process)
    assert (status, "Free some disk space" in said, "Traceback" in said) == (2, True, False)
    assert 0 < genesift.sweep(plan, out=tmp_path, device="cpu").summary["tasks"]["run"] < TASKS
    assert_as_if_undisturbed(plan, tmp_path)


def test_local_workers(plan, tmp_path):
    pytest.importorskip("distributed")
    status, said = finish(start(plan, tmp_path, "--workers", "2"))
    assert (status, "on a cluster of" in said, "Traceback" in said) == (0, True, False)
    assert_as_if_undisturbed(plan, tmp_path)


def test_a_worker_of_a_real_scheduler_is_killed(plan, tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback, file, out = (
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        tmp_path / "scheduler.json",
        tmp_path / "out",
    )
    with ExitStack() as stack:

        def dask(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *loopback, "--scheduler-file", file]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=tmp_path))
            stack.callback(process.kill)
            return process

        dask("scheduler", "--port", "0")
        workers = [dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        client = stack.enter_context(distributed.Client(scheduler_file=os.fspath(file), timeout=120))
        client.wait_for_workers(2)
        process = start(plan, out, "--scheduler", client.scheduler.address)
        wait_until(lambda: any(client.processing().values()) and stored_bytes(out) > 40_000)
        workers[0].kill()
        assert process.poll() is None
        assert finish(process)[0] == 0
        assert not any(
            "genesift" in name
            for name in client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.worker_plugins))
        )
    assert_as_if_undisturbed(plan, out)


DEADLY = """
import os, sys, genesift

class Deadly(genesift.Ranking):
    name = "deadly"

    def rank(self, training):
        return os._exit(1) if training.seed == 2 and len(training.y) == 24 else [0]

if __name__ == "__main__":
    genesift.register_strategy(Deadly)
    plan = {"seeds": 3, "strategies": ["deadly"], "studies": [{"data": "study", "case": "disease"}]}
    genesift.sweep(plan, workers=1, device="cpu", out="out")
"""


def test_a_task_that_kills_its_worker_fails_alone(tmp_path):
    pytest.importorskip("distributed")
    studies.write(tmp_path / "study", studies.frames(sizes=(12, 12, 14), genes=20))
    (tmp_path / "deadly.py").write_text(DEADLY)
    subprocess.run([sys.executable, "deadly.py"], cwd=tmp_path, check=True, timeout=250)
    assert pd.read_csv(tmp_path / "out" / "failures.csv")[["seed", "fold"]].to_numpy().tolist() == [[2, "cohort_3"]]


def test_one_worker_for_each_card_or_core(monkeypatch):
    cluster = pytest.importorskip("genesift.engine.evaluation.cluster")
    cores, cpu, card = cluster.select_device("cpu").threads, SimpleNamespace(kind="cpu"), SimpleNamespace(kind="cuda")
    assert cluster.local_workers(1, cpu) == ([{}], cores)
    assert cluster.local_workers(999, cpu) == ([{}] * cores, 1)
    monkeypatch.setitem(sys.modules, "genesift.kernels.devices.cuda", SimpleNamespace(describe_cards=lambda: "ab"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, GPU-8f")
    assert cluster.local_workers(5, card)[0] == [{"CUDA_VISIBLE_DEVICES": "3"}, {"CUDA_VISIBLE_DEVICES": "GPU-8f"}]


def test_a_failed_task_sets_the_exit_status(tmp_path):
    expression, sheet = studies.frames(sizes=(6,), genes=5, planted=0)["cohort_1"]
    # Only the first sample makes a gene vary, so its fold has nothing to search.
    studies.write(
        tmp_path,
        {
            "cohort_1": (
                expression * (expression.index == expression.index[0])[:, None],
                sheet.assign(label=["disease", "healthy"] * 3),
            )
        },
    )
    (tmp_path / "plan.toml").write_text(PLAN.replace("100", "1"))
    status, said = finish(start(tmp_path / "plan.toml", tmp_path / "out"))
    assert (status, "no gene can be searched" in said) == (1, True)
    assert pd.read_csv(tmp_path / "out" / "results.csv")["gene_count"].notna().any()
