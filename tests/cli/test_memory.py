import numpy as np
from typer.testing import CliRunner

import genesift
from genesift.cli.app import app


def test_running_out_of_memory_is_one_message(monkeypatch):
    monkeypatch.setitem(vars(genesift), "demo", lambda **_: np.empty(1 << 58))
    done = CliRunner().invoke(app, ["demo"], catch_exceptions=False)
    assert (done.exit_code, done.stderr.count("\n")) == (2, 1)
    assert "Out of memory (Unable to allocate 2.00 EiB" in done.stderr
