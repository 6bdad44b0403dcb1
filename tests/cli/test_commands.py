import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pandas as pd
import pytest
from typer.testing import CliRunner

import genesift
from genesift.cli.app import app
from genesift.engine.reporting.wording import share
from tests.engine import studies

QUICK = ["--runs", "4", "--branches", "8", "--device", "cpu"]
COMMAND = [sys.executable, "-m", "genesift.cli"]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, env={"COLUMNS": "200"})


@pytest.fixture
def folders(tmp_path):
    return studies.write(tmp_path / "data", studies.frames())


def test_find_then_predict(folders, tmp_path):
    done = run("find", *folders, "--case", "disease", "--size", 3, "--out", tmp_path / "run", "--verbose", *QUICK)
    expected = studies.find(size=3)
    assert done.exit_code == 0
    for text in (*expected.genes, "higher", f"Held-out AUC: {share(expected.auc)} (95% interval", "Sensitivity", "CPU"):
        assert text in done.stdout

    new, both, by_cohort = folders[0] / "expression.csv", {"disease", "healthy"}, ["--scaling", "cohort", "--overwrite"]
    for options, calls in (([], both), (by_cohort, {""}), ([*by_cohort, "--mixed"], both)):
        assert (
            run("predict", tmp_path / "run" / "signature.json", new, "--out", tmp_path / "new", *options).exit_code == 0
        )
        assert set(pd.read_csv(tmp_path / "new" / "predictions.csv", keep_default_na=False)["call"]) == calls


def test_de(folders, tmp_path):
    done = run("de", *folders, "--case", "disease", "--out", tmp_path / "de")
    assert pd.read_csv(tmp_path / "de" / "genes.csv")["gene"][0] in done.stdout
    assert len(pd.read_csv(tmp_path / "de" / "de.csv")) == 3 * 120


def test_demo_writes_a_study_that_gives_its_result(tmp_path):
    assert "of the 12 planted genes were recovered" in run("demo", "--out", tmp_path).stdout
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert len(summary["demo"]["recovered"]) >= 9
    assert genesift.find(tmp_path / "study", case="disease").auc == summary["validation"]["auc"]


def test_devices_and_version():
    assert run("devices").stdout.startswith("cpu: CPU")
    assert genesift.__version__ in run("--version").stdout


def test_bad_input_gives_one_message_and_writes_nothing(folders, tmp_path):
    done = run("find", *folders, "--case", "[bold]ill\x1b", "--out", tmp_path / "run")
    assert done.exit_code == 2
    assert done.stderr.count("\n") == 1
    assert "no sample has the label '[bold]ill" in done.stderr
    assert not (tmp_path / "run").exists()


def test_cuda_without_a_card_is_an_error(folders, tmp_path):
    arguments = ["de", *folders, "--case", "disease", "--device", "cuda", "--out", tmp_path / "run"]
    done = subprocess.run(
        [*COMMAND, *arguments], capture_output=True, text=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    assert done.returncode == 2
    assert "--device cpu" in done.stderr


def imports_of(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], capture_output=True, text=True, check=True
    )
    return {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_help_and_predict_load_only_what_they_need(folders, tmp_path):
    for command in ([], ["find"], ["compare"], ["find", "--strategy", "forest"]):
        assert not imports_of(*command, "--help") & {"numpy", "pandas", "numba"}
    studies.find(out=tmp_path / "run")
    assert "numba" not in imports_of("predict", tmp_path / "run", folders[0], "--out", tmp_path / "new")


def test_a_terminal_shows_time_left_and_ctrl_c_leaves_nothing(tmp_path):
    folders = studies.write(tmp_path / "data", studies.frames(genes=600, planted=300))
    ours, theirs = pty.openpty()
    arguments = [
        "find",
        *folders,
        "--case",
        "disease",
        "--branches",
        "100000",
        "--device",
        "cpu",
        "--out",
        tmp_path / "run",
    ]
    with subprocess.Popen(
        [*COMMAND, *arguments], stderr=theirs, env=os.environ | {"TERM": "xterm", "NO_COLOR": "1"}
    ) as process:
        os.close(theirs)
        shown = b""
        while not re.search(rb"Searching.*\d:\d\d:\d\d left", shown):
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 130
    assert b"Traceback" not in shown
    assert not (tmp_path / "run").exists()
