"""``python -m bench.gpu``, up to where it needs a card."""

import sys

import numpy as np
import pytest

from bench import gpu


@pytest.fixture
def commands(monkeypatch):
    """Those of the steps that were started."""
    pytest.importorskip("numba_cuda", reason="the CUDA compiler is not installed")
    started = []
    monkeypatch.setattr(gpu, "outcome", lambda command: started.append(command) or "passed")
    return started


def test_it_prints_versions_and_stops_at_once_without_libdevice(commands, monkeypatch, capsys):
    monkeypatch.setattr("numba.cuda.cudadrv.libs.get_libdevice", lambda: None)
    assert gpu.main([]).startswith("libdevice is missing")
    assert f"numpy {np.__version__}" in capsys.readouterr().out
    assert not commands


def test_the_steps_share_out_the_gpu_tests(commands):
    assert gpu.main(["tests", "tests-pc1"]) == 0
    files = [[part for part in command if part.endswith(".py")] for command in commands]
    every = [file for some in files for file in some]
    assert all(files)
    assert len(every) == len(set(every))
    assert {"tests/kernels/test_on_a_card.py", "tests/engine/api/test_find.py"} < set(every)


def test_an_unknown_step_lists_the_others():
    assert "check, tests-pc1, " in gpu.main(["bench-descents", "nothing"])


def test_a_step_that_overruns_is_stopped():
    assert gpu.STEP_SECONDS < 600
    assert gpu.outcome([sys.executable, "-c", "import time; time.sleep(60)"], 0.1) == "FAILED to end within 0.1 s"
    assert gpu.outcome([sys.executable, "-c", "exit(1)"]).startswith("FAILED in")
    assert gpu.outcome(["no-such-sanitizer"]).startswith("not run")
