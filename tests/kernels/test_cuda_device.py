"""The CUDA device's launches, memory and messages, on the simulator."""

import dis
from unittest.mock import Mock

import numpy as np
import pytest

from genesift import DeviceError
from genesift.kernels import rows
from tests.ptxsim import toy

MIB = 1 << 20


@pytest.fixture
def cuda(simulated):
    """The module of the real device, which imported a stand-in for CuPy."""
    from tests.ptxsim.device import cuda

    return cuda


@pytest.fixture
def card(cuda):
    """With no limit on its workers but the launcher's."""
    from tests.ptxsim.device import SimulatedCard

    return SimulatedCard(workers=10_000)


def test_launches_fill_the_card_until_the_work_is_done(card, cuda):
    (job, workers), finished = toy.toy_job(card, 100), []
    card.run(toy.run_toy, job, workers, finished.append)
    np.testing.assert_array_equal(job.sums, toy.expected_sums(100))
    assert workers == finished[0] == cuda.WORKERS_PER_MULTIPROCESSOR
    assert len(finished) == card.launches > 3
    assert sum(finished) == 100


def test_numpy_scalars_are_not_arrays(card, cuda):
    job, workers = toy.toy_job(card)
    card.run(toy.run_toy, job, workers)
    job, workers = toy.toy_job(card)
    card.run(toy.run_toy, job._replace(mistake=np.array(0), scale=np.float32(1), negate=np.True_), np.int64(workers))
    assert job.sums.tolist() == [-1, -497]
    assert card.runs[0].code is card.runs[1].code


def test_a_kernel_comes_back_from_the_disk(card, cuda, monkeypatch):
    card.run(toy.run_toy, *toy.toy_job(card))
    monkeypatch.setattr(cuda.cuda_compiler, "_compiled", cuda.cuda_compiler._compiled.__wrapped__)
    monkeypatch.setattr("numba.cuda.dispatcher.compile_cuda", None)
    card.run(toy.run_toy, *toy.toy_job(card))
    first, second = (run.code for run in card.runs)
    assert first is not second
    (cubin,), (stored,) = first._cubin_cache.values(), second._cubin_cache.values()
    assert cubin.code[:4] == b"\x7fELF"
    assert cubin.code == stored.code


def test_anywhere_does_not_branch_before_its_shuffle():
    """Python 3.12 copies the end of a function into both branches, where lanes would wait apart."""
    assert not [step for step in dis.get_instructions(rows.anywhere) if "JUMP" in step.opname]


def test_workers_fit_the_free_memory(card):
    card._card.mem_info = (10 * MIB, 1 << 30)
    assert card.workers(1000, MIB) == 5
    assert card.workers(2, MIB) == 2
    assert card.memory_budget() < 10 * MIB
    with pytest.raises(DeviceError, match="10 MiB free"):
        card.workers(1000, 11 * MIB)


def test_cupys_memory_limit_counts(card, cuda, monkeypatch):
    pool = cuda.cupy.get_default_memory_pool()
    monkeypatch.setattr(pool, "get_limit", lambda: 11 * MIB)
    monkeypatch.setattr(pool, "used_bytes", lambda: MIB)
    assert card.workers(1000, MIB) == 5


def test_another_allocator_cannot_use_what_cupys_pool_holds(card, cuda, monkeypatch):
    """Of the pool's 20 idle MiB, 4 lie in blocks that it cannot give back."""
    pool, card._card.mem_info = cuda.cupy.get_default_memory_pool(), (4 * MIB, 1 << 30)
    monkeypatch.setattr(pool, "free_bytes", lambda: 20 * MIB)
    monkeypatch.setattr(pool, "free_all_blocks", lambda: setattr(card._card, "mem_info", (20 * MIB, 1 << 30)))
    assert card.workers(1000, MIB) == 12
    monkeypatch.setattr(cuda.cupy.cuda, "get_allocator", lambda: "rmm_cupy_allocator")
    assert card.workers(1000, MIB) == 10


@pytest.mark.parametrize(
    ("place", "fault", "said"),
    [
        ("zeros", MemoryError("Out of memory allocating 8 bytes"), "ran out of memory.*8 bytes.*Free GPU memory"),
        ("asnumpy", RuntimeError("cudaErrorIllegalAddress"), "simulated.*failed.*IllegalAddress.*--device cpu"),
        ("synchronize", Exception("CUDA_ERROR_LAUNCH_TIMEOUT"), "simulated.*failed.*TIMEOUT.*--device cpu"),
    ],
)
def test_a_fault_on_the_card_is_one_message(card, cuda, monkeypatch, place, fault, said):
    monkeypatch.setattr(
        cuda.cuda_compiler.cuda if place == "synchronize" else cuda.cupy, place, Mock(side_effect=fault)
    )
    with pytest.raises(DeviceError, match=said):
        card.run(toy.run_toy, *toy.toy_job(card))


def test_a_change_of_card_is_refused(card, cuda, monkeypatch):
    monkeypatch.setattr(cuda.cupy.cuda.runtime, "getDevice", lambda: 1)
    with pytest.raises(DeviceError, match="CUDA_VISIBLE_DEVICES"):
        toy.toy_job(card)


def test_an_array_with_gaps_is_refused(card):
    job, workers = toy.toy_job(card, 4)
    with pytest.raises(DeviceError, match="sums is not"):
        card.run(toy.run_toy, job._replace(sums=job.sums[::2]), workers)
