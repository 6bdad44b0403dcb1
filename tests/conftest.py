import os
import signal
from functools import cache

import pytest

from genesift import DeviceError
from genesift.engine.reporting.result import SWITCH
from genesift.kernels.devices import selection
from tests.datasets import data_folder


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail the GPU tests where they would be skipped")
    parser.addoption("--simulate-gpu", action="store_true", help="run the GPU tests on tests/ptxsim")
    parser.addoption("--instructions", type=float, default="inf", help="skip a simulated test after so many millions")


def pytest_configure(config):
    # A shell's background jobs ignore Ctrl-C, and so would the commands that tests interrupt.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "figures: saved results get their figures, which other tests skip for speed")


def _simulate_a_card(millions):
    """``cuda`` gives a new simulated card, and ``auto`` leaves it alone."""
    from tests.ptxsim.device import SimulatedCard

    class Limited(SimulatedCard):
        def after_launch(self, instructions):
            if instructions > millions * 1e6:
                pytest.skip(f"it takes over {millions:g} million instructions; see --instructions")

    selection._open_card, selection._card_for = cache(Limited), lambda check, saving: None


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    os.environ[SWITCH] = "1" if item.get_closest_marker("figures") else "0"
    if item.get_closest_marker("gpu"):
        if item.config.getoption("--simulate-gpu"):
            _simulate_a_card(item.config.getoption("--instructions"))
        try:
            selection.select_device("cuda")
        except DeviceError as error:
            if item.config.getoption("--require-gpu") or item.config.getoption("--simulate-gpu"):
                raise
            pytest.skip(str(error))


@pytest.fixture(scope="session")
def data():
    return data_folder() or pytest.skip("GENESIFT_DATA does not name the folder of public cohorts")


@pytest.fixture
def simulated(tmp_path_factory, monkeypatch):
    """A simulated card for the tests' own kernels, whose source the usual disk cache does not watch."""
    pytest.importorskip("numba_cuda", reason="the CUDA compiler is not installed")
    from tests.ptxsim.device import SimulatedCard

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path_factory.getbasetemp() / "compiled"))
    return SimulatedCard()


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """A test that takes this runs on the CPU, and under ``pytest -m gpu`` on a card."""
    return request.param
