"""Which device a name gives, and which batches ``auto`` hands to a card."""

import os
import sys
import tempfile
from collections import defaultdict
from functools import cache
from math import isqrt
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

import genesift
from genesift import DeviceError, descend
from genesift.engine.methods.forest import engines
from genesift.kernels.devices import checks, selection
from genesift.kernels.devices.base import CardSpeed, Work
from genesift.kernels.devices.cpu import CpuDevice
from genesift.kernels.gene_tests import ARRAY_CHECK
from genesift.kernels.pc1.descend import DESCENT_CHECK
from genesift.kernels.pc1.tabled import walk_tables
from tests import datasets
from tests.engine import studies
from tests.kernels.emulation import StrictDevice

NAME = "CUDA GPU 0 (Fake)"
SPEED = CardSpeed(cores=100, slowdown=40)


@pytest.fixture
def cuda(monkeypatch):
    """A module for the card, on a process that has opened none. Its device refuses the host's arrays."""
    card = StrictDevice()
    card.kind, card.description = "cuda", NAME
    module = SimpleNamespace(CudaDevice=Mock(return_value=card), describe_cards=lambda: [NAME, "another"], card=card)
    monkeypatch.setitem(sys.modules, "genesift.kernels.devices.cuda", module)
    monkeypatch.setenv("CUPY_CACHE_DIR", "unused")
    monkeypatch.setattr(selection, "find_spec", lambda name: True)
    monkeypatch.setattr(selection, "_open_card", cache(selection._open_card.__wrapped__))
    monkeypatch.setattr(selection, "_verdicts", {})
    monkeypatch.setattr(selection, "_forgone", defaultdict(float))
    return module


def chosen(tasks, cores=10, check=ARRAY_CHECK):
    """The kind of device for tasks of a millisecond."""
    return selection.select_device("auto", threads=cores).for_batch(Work(check, SPEED, tasks, 0.001)).kind


class TestAuto:
    def test_a_small_job_never_opens_the_card(self, cuda):
        descend(*datasets.copd_like(0, 40, 60), branches=50)
        found = genesift.find(studies.study(), runs=2, branches=4, panels=10, progress=False)
        assert found.summary["device"] == CpuDevice().description
        cuda.CudaDevice.assert_not_called()

    def test_each_batch_goes_where_it_is_faster(self, cuda):
        assert [chosen(tasks) for tasks in (1000, 100_000, 1000, 300, 1)] == ["cpu", "cuda", "cuda", "cpu", "cpu"]
        assert chosen(100_000, cores=128) == "cpu"
        cuda.CudaDevice.assert_called_once()

    def test_many_middling_batches_pay_for_the_card(self, cuda):
        assert [chosen(10_000) for _ in range(5)] == ["cpu"] * 3 + ["cuda"] * 2

    def test_only_the_kernels_that_go_to_the_card_are_checked(self, cuda):
        selection.select_device("auto", DESCENT_CHECK).for_batch(Work(ARRAY_CHECK, SPEED, 100_000, 0.001))
        assert list(selection._verdicts) == [ARRAY_CHECK]

    def test_a_card_that_computes_wrongly_is_not_trusted(self, cuda, caplog):
        get, cuda.card.get = cuda.card.get, lambda array: get(array).round(2)
        assert chosen(100_000) == "cpu"
        assert "different results from the CPU" in caplog.text
        with pytest.raises(DeviceError, match="different results from the CPU"):
            selection.select_device("cuda")

    @pytest.mark.parametrize(
        "check", [one for one in checks.EVERY_CHECK if "sampling" not in one.name], ids=lambda check: check.name
    )
    def test_every_kernel_asks_for_the_card_and_keeps_its_arrays_there(self, cuda, check, monkeypatch):
        selection._verdicts.update(dict.fromkeys(checks.EVERY_CHECK, ""))
        monkeypatch.setattr(Work, "saving", lambda self, cores: 1)
        device = selection.select_device("auto")
        on_host = device.run

        def run(body, *arguments):
            assert body is walk_tables, "only descents that are read from a table stay on the host"
            on_host(body, *arguments)

        monkeypatch.setattr(device, "run", run)
        for found, expected in zip(check.results(device), check.results(CpuDevice()), strict=True):
            np.testing.assert_allclose(found, expected, rtol=check.tolerance, atol=check.tolerance)
        assert device.used == (CpuDevice().description, NAME)

    def test_results_name_the_devices_that_worked(self, cuda, monkeypatch):
        options = {"runs": 2, "branches": 4, "panels": 10, "progress": False}
        expected = genesift.find(studies.study(), **options)
        monkeypatch.setattr(Work, "saving", lambda self, cores: 10 if self.check == DESCENT_CHECK else -1)
        found, both = genesift.find(studies.study(), **options), f"{CpuDevice().description} and {NAME}"
        assert (found.genes, found.summary["device"]) == (expected.genes, both)
        board = genesift.compare(studies.study(), strategy="rdfs", size=3, **options)
        assert board.summary["device"] == both


def test_the_devices_are_listed(cuda):
    notes = [found.note for found in checks.devices()]
    assert [note.split()[-2] for note in notes] == ["small", "large", "with"]


def test_a_missing_driver_is_named(cuda):
    cuda.CudaDevice.side_effect = RuntimeError("cudaErrorInsufficientDriver: CUDA driver version is insufficient")
    with pytest.raises(DeviceError, match="NVIDIA driver is missing"):
        selection.select_device("cuda")


def test_cuda_without_its_packages_names_the_extra(cuda, monkeypatch, caplog):
    monkeypatch.setattr(selection, "find_spec", lambda name: None)
    assert chosen(100_000) == "cpu"
    assert not caplog.text
    with pytest.raises(DeviceError, match=r'\.\[cuda13\].*anywhere, pip install "cupy-cuda13x[^ ]*" "numba-cuda'):
        selection.select_device("cuda")


def test_cupy_gets_a_cache_without_a_home(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "file")})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    selection.give_cupy_a_cache()
    assert Path(os.environ["CUPY_CACHE_DIR"]).parent.parent == tmp_path


class TestCuml:
    def test_it_tries_as_many_genes_as_our_forests(self):
        for genes in range(1, 3000):
            # cuML's compute_max_features, and then its tree builder.
            given = engines._cuml_features(isqrt(genes), genes)
            share = np.float32(given / genes if isinstance(given, int) else given)
            assert int(share * np.float32(genes)) == isqrt(genes)

    def test_without_a_card(self, monkeypatch):
        forest = Mock(side_effect=RuntimeError("cudaErrorNoDevice"))
        monkeypatch.setenv("CUPY_CACHE_DIR", "unused")
        monkeypatch.setitem(sys.modules, "cuml.ensemble", SimpleNamespace(RandomForestClassifier=forest))
        with pytest.raises(DeviceError, match=r"NoDevice.*--engine genesift"):
            engines._fit_cuml(np.eye(4), np.arange(4) < 2, {"max_features": 2, "max_samples": 4})
