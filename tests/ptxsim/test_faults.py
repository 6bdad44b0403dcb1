"""The simulator fails where a card might go wrong: on a compiled kernel, and on PTX that no compiler would write."""

import numpy as np
import pytest

from genesift import DeviceError
from tests.ptxsim import toy
from tests.ptxsim.kernel import Caches, Kernel, Memory, address_of
from tests.ptxsim.machine import Fault

LANES = np.arange(32)
_KERNEL = """
.visible .entry test(.param .u64 given)
{{
.shared .align 8 .b8 tile[4096];
.local .align 4 .b8 own[8];
ld.param.u64 %start, [given];
mov.u32 %lane, %tid.x;
mad.wide.u32 %at, %lane, 4, %start;
mov.u32 %tile, tile;
mad.lo.u32 %cell, %lane, 4, %tile;
{}
st.global.u32 [%at], %result;
ret;
}}
"""


def launched(lines, caches=None):
    """The faults, each lane's %result, and the kernel. At first lane k's word, at %at, holds k."""
    words = np.arange(64, dtype=np.uint32)
    kernel = Kernel(_KERNEL.format(lines.replace("; ", ";\n")), [Memory("words", words)], caches)
    return {one.fault for one in kernel.launch(1, [address_of(0).to_bytes(8, "little")])}, words[:32], kernel


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (toy.STRAY, "out of bounds in sums on line"),
        (toy.TRESPASS, "scratch of another worker in rows"),
        (toy.DIVERGE, "divergent barrier"),
        (toy.COLLIDE, "write after write in rows"),
        (toy.NO_BARRIER, "write after read in rows"),
        (toy.SHARE, "race between blocks in sums"),
        (toy.READ_SPARE, "read after write in spare"),
    ],
)
def test_a_mistake_fails_the_run(simulated, mistake, said):
    with pytest.raises(DeviceError, match=f"run_toy: .*{said}"):
        simulated.run(toy.run_toy, *toy.toy_job(simulated, mistake=mistake))


@pytest.mark.parametrize("mistake", [toy.SOUND, toy.COLLIDE_ON_SPARE, toy.COLLIDE_ON_SINK])
def test_a_declared_race_does_not(simulated, mistake):
    job, workers = toy.toy_job(simulated, 40, mistake)
    simulated.run(toy.run_toy, job, workers)
    np.testing.assert_array_equal(job.sums, toy.expected_sums(40))


@pytest.mark.parametrize(
    ("lines", "fault"),
    [
        ("add.u32 %result, %never, 1;", Fault.UNDEFINED_VALUE),
        ("setp.lt.u32 %p, %lane, 31; @%p mov.u32 %result, 1;", Fault.UNDEFINED_VALUE),
        ("mov.u32 %result, 1; setp.eq.u32 %p, %never, 0; @%p bra END; END:", Fault.UNDEFINED_VALUE),
        ("ld.shared.u32 %result, [%cell];", Fault.UNDEFINED_VALUE),
        ("ld.local.u32 %result, [own];", Fault.UNDEFINED_VALUE),
        ("ld.global.u32 %result, [%at+-4];", Fault.OUT_OF_BOUNDS),
        ("ld.shared.u32 %result, [%cell+4000];", Fault.OUT_OF_BOUNDS),
        ("ld.global.v2.u32 {%result, %next}, [%at];", Fault.MISALIGNED_ACCESS),
        ("st.shared.u32 [%cell], %lane; ld.shared.u32 %result, [%tile];", Fault.READ_AFTER_WRITE),
        (
            "setp.lt.u32 %p, %lane, 9; @%p bra LOW; shfl.sync.idx.b32 %result, 1, 0, 31, -1; bra END; "
            "LOW:; shfl.sync.idx.b32 %result, 0, 0, 31, -1; END:",
            Fault.DIVERGENT_BARRIER,
        ),
    ],
)
def test_faults(lines, fault):
    assert launched(lines)[0] == {fault}


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("setp.lt.u32 %p, %lane, 32; selp.u32 %result, 7, %never, %p;", np.full(32, 7)),
        ("st.shared.u32 [%cell], %lane; bar.warp.sync -1; ld.shared.u32 %result, [%tile+12];", np.full(32, 3)),
        ("st.local.u32 [own+4], %lane; cvta.local.u64 %far, own; ld.u32 %result, [%far+4];", LANES),
        ("ld.global.v2.u32 {%a, %b}, [%start+128]; add.u32 %result, %a, %b;", np.full(32, 65)),
        ("atom.global.add.u32 %result, [%start+128], 2;", 32 + 2 * LANES),
        ("shfl.sync.up.b32 %result, %lane, 2, 0, -1;", np.where(LANES < 2, LANES, LANES - 2)),
        ("setp.lt.u32 %p, %lane, 3; vote.sync.ballot.b32 %result, %p, -1;", np.full(32, 7)),
        ("redux.sync.add.u32 %result, %lane, -1;", np.full(32, 496)),
        ("prmt.b32 %result, %lane, 255, 0x1104;", LANES << 8 | 255),
        ("clz.b32 %result, %lane;", [32 - int(lane).bit_length() for lane in LANES]),
        (
            "mov.u32 %result, 0; LOOP:; add.u32 %result, %result, 1; setp.lt.u32 %p, %result, %lane; @%p bra LOOP; "
            "shfl.sync.bfly.b32 %result, %result, 1, 31, -1;",
            np.maximum(LANES ^ 1, 1),
        ),
    ],
)
def test_sound_code(lines, expected):
    faults, found, _ = launched(lines)
    assert not faults
    np.testing.assert_array_equal(found, expected)


def test_an_unknown_opcode_is_named():
    with pytest.raises(NotImplementedError, match=r"lacks sad\.u32"):
        launched("sad.u32 %result, 1, 2, 3;")


def test_sectors_and_bank_conflicts_are_counted():
    lines = (
        "ld.global.u32 %result, [%at+4]; bar.warp.sync -1; mad.lo.u32 %far, %lane, 64, %tile; st.shared.u32 [%far], 1;"
    )
    counts = launched(lines, caches=Caches(1 << 10, 1 << 12))[2].counts()
    expected = {"loads": 1, "load sectors": 5, "stores": 1, "store sectors": 4, "shared wavefronts": 16}
    assert {name: counts[name] for name in expected} == expected
    assert counts["PTX instructions"] == 11
    assert counts["cycles"] > Caches(0, 0).latencies[1]
