"""Ctrl-C reaches the whole process group, as from a terminal. The program must end, and say nothing."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from genesift.kernels.devices.cpu import CpuDevice
from tests.cli.test_interruptions import wait_until
from tests.engine import studies

psutil = pytest.importorskip("psutil")
pytestmark = pytest.mark.skipif(os.name != "posix", reason="process groups are POSIX's")

PROGRAM = """
import hashlib, time
from genesift.cli.interrupts import stopping_at_ctrl_c

def wait():
    print(flush=True)
    time.sleep(1000)

class Finaliser:
    def __del__(self):
        wait()

with stopping_at_ctrl_c():
"""
BODIES = {
    "in a long call into C": "print(flush=True); hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1, 999)",
    "swallowed by a finaliser": "Finaliser(); time.sleep(1000)",
    "turned into another error": "try: wait()\n    except KeyboardInterrupt: raise ImportError",
}


@pytest.fixture
def start(tmp_path):
    started = []

    def python(*arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(
            subprocess.Popen(
                [sys.executable, *arguments],
                cwd=tmp_path,
                start_new_session=True,
                # A shell makes its background jobs ignore the signal.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                **pipes,
            )
        )
        return started[-1]

    yield python
    for process in started:
        with process, suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def interrupt(process):
    """The pipes close only once every worker has gone too."""
    os.killpg(process.pid, signal.SIGINT)
    errors = process.communicate(timeout=120)[1]
    return process.returncode, [line for line in errors.splitlines() if not line.startswith("Compiling")]


@pytest.mark.parametrize("case", BODIES)
def test_an_interruption_that_python_would_delay_or_lose(start, case):
    process = start("-c", f"{PROGRAM}    {BODIES[case]}")
    process.stdout.readline()
    assert interrupt(process) == (130, [])


def workers_past(process, cpu_seconds):
    assert process.poll() is None, process.communicate()
    with suppress(psutil.NoSuchProcess):
        return any(child.cpu_times().user > cpu_seconds for child in psutil.Process(process.pid).children())


@pytest.mark.parametrize(
    ("command", "cpu_seconds", "left"),
    [
        ("compare --strategy ttest --permutations 10000 --workers 1", 0.2, ["tasks.sqlite"]),
        ("compare --strategy ttest --permutations 10000 --workers 1", 4, ["tasks.sqlite"]),
        ("find --strategy forest --engine sklearn", 0.2, []),
    ],
)
def test_workers_that_are_starting_or_busy(start, tmp_path, command, cpu_seconds, left):
    pytest.importorskip("distributed")
    if CpuDevice().threads < 2:
        pytest.skip("scikit-learn starts no workers on one core")
    folders = studies.write(tmp_path / "data", studies.frames())
    process = start("-m", "genesift.cli", *command.split(), *folders, "--case", "disease", "--out", "out")
    wait_until(lambda: workers_past(process, cpu_seconds))
    assert interrupt(process) == (130, [])
    assert [path.name for path in tmp_path.glob("out/*") if not path.name.endswith("-journal")] == left
