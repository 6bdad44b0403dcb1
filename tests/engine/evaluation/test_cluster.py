"""A cluster's workers must run the client's own genesift."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

import genesift
from tests.cli.test_interruptions import PLAN, finish, start, wait_until
from tests.engine import studies

distributed = pytest.importorskip("distributed")
from genesift.engine.evaluation.cluster import source_digest  # noqa: E402

PACKAGE = Path(genesift.__file__).parent


@pytest.fixture
def copy(tmp_path):
    """Another installation of this genesift."""
    return shutil.copytree(PACKAGE, tmp_path / "site" / "genesift", ignore=shutil.ignore_patterns("__pycache__"))


def edit(path):
    path.write_bytes(path.read_bytes() + b"# Another commit.\n")


def test_the_digest_is_of_the_source_alone(copy):
    for path in copy.rglob("*.py"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    (copy / "engine" / ".ipynb_checkpoints").mkdir()
    (copy / "engine" / ".ipynb_checkpoints" / "errors.py").touch()
    assert source_digest(copy) == source_digest(PACKAGE)
    edit(copy / "kernels" / "pc1" / "lanczos.py")
    assert source_digest(copy) != source_digest(PACKAGE)


@pytest.mark.parametrize("late", [False, True], ids=["one line differs", "a worker without the modules joins later"])
def test_a_worker_with_another_genesift_is_refused(copy, tmp_path, late):
    studies.write(tmp_path, studies.frames(sizes=(20,), genes=30))
    (plan := tmp_path / "plan.toml").write_text(PLAN.replace("100", "100_000"))
    if late:
        shutil.rmtree(copy / "engine")
    else:
        edit(copy / "engine" / "errors.py")
    out = tmp_path / "out"
    with ExitStack() as stack:

        def running(process):
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        def dask(*arguments, **environment):
            options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *options, "--scheduler-file", tmp_path / "file.json"]
            return running(
                subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=tmp_path, env=os.environ | environment)
            )

        def stored(table):
            with closing(sqlite3.connect(out / "tasks.sqlite")) as database:
                return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

        dask("scheduler", "--port", "0")
        client = stack.enter_context(distributed.Client(scheduler_file=str(tmp_path / "file.json"), timeout=120))
        process = running(start(plan, out, "--scheduler", client.scheduler.address))
        if late:
            dask("worker", "--nthreads", "1", "--no-nanny")
            wait_until(lambda: (out / "tasks.sqlite").exists() and (out / "tasks.sqlite").stat().st_size > 60_000)
        dask("worker", "--nthreads", "1", "--no-nanny", PYTHONPATH=str(copy.parent))
        status, said = finish(process)
    assert (status, said.count("Error: A worker of the cluster has"), "Traceback" in said) == (2, 1, False)
    assert (stored("results") > 0, stored("failures")) == (late, 0)
