"""Timing, and the table of figures against targets."""

import io
import multiprocessing
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from genesift.kernels.devices.base import Device
from genesift.kernels.devices.disk_cache import private_folder

BASELINE = "a9bdccf"
"""The commit against which the targets are set."""


def tree_of(commit):
    """A folder with the files of one of the repository's commits. Its ``src`` can stand on ``PYTHONPATH``."""
    tree = private_folder() / f"commit-{commit}"
    if not tree.exists():
        archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parent.parent)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(tree, filter="data")
    return tree


class Setting(NamedTuple):
    device: Device
    cores: int
    seed: int

    @property
    def on_gpu(self):
        return self.device.kind == "cuda"


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self):
        return self.value < (self.at_least or 0) or self.value > (self.at_most or float("inf"))

    def __str__(self):
        target = f"≥ {self.at_least:,}" if self.at_least else f"≤ {self.at_most:,}" if self.at_most else ""
        verdict = ("MISSED" if self.missed else "met") if target else ""
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return f"{self.name:<66}{value:>11} {self.unit:<5}{target:>13} {verdict}"


def seconds(call, repeats=3):
    """The median time of a call."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return sorted(times)[repeats // 2]


_barrier = None


def _join(barrier):
    global _barrier
    _barrier = barrier


def _timed(function, arguments, warm_up):
    if warm_up:
        function(*warm_up)
    with threadpool_limits(1):
        _barrier.wait()
        return seconds(lambda: function(*arguments), repeats=1)


def peer_seconds(function, jobs, warm_up=None):
    """The wall time per job, when each job has a core and a process of its own and all run at once."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(len(jobs), context, _join, (context.Barrier(len(jobs)),)) as pool:
        times = list(pool.map(_timed, [function] * len(jobs), jobs, [warm_up] * len(jobs)))
    return sum(times) / len(jobs) ** 2


def r_version(package):
    """None if R or the package is missing."""
    ask = ["Rscript", "-e", f"cat(format(packageVersion('{package}')))"]
    return (shutil.which("Rscript") and subprocess.run(ask, capture_output=True, text=True).stdout) or None


_R_TIMER = """
cat("ready\\n")
invisible(readLines("stdin", 1))
cat(system.time(timed())[["elapsed"]])
"""


def r_seconds(script, arguments, cores):
    """Like ``peer_seconds``, for the function ``timed`` that an R script defines."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "peer.R").write_text(script + _R_TIMER)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        peers = [subprocess.Popen(["Rscript", file, *arguments], **pipes) for _ in range(cores)]
        for peer in peers:
            peer.stdout.readline()
        for peer in peers:
            print(file=peer.stdin, flush=True)
        return sum(float(peer.communicate()[0]) for peer in peers) / cores**2


class Process(NamedTuple):
    seconds: float
    gigabytes: float
    output: str


# A child starts with its parent's peak memory, so a small process stands between this one and the one measured.
_WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def python(*arguments):
    """Run Python in a new process. Returns its wall time, its peak memory and what it printed."""
    command = [sys.executable, "-c", _WATCHER, sys.executable, *map(os.fspath, arguments)]
    *lines, last = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    wall, peak = map(float, last.split())
    return Process(wall, peak * (1 if sys.platform == "darwin" else 1024) / 1e9, "\n".join(lines))


def run_genesift(*arguments):
    return python("-m", "genesift.cli", *arguments)


def run_timed(folder, *arguments):
    """A command that is run in this folder, and its seconds in compiled kernels."""
    done = python("-m", "bench.timed_command", folder, *arguments)
    return done, float(done.output.split()[-1])
