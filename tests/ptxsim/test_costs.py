"""The model's arithmetic, on counts that can be followed by hand."""

from collections import Counter

import pytest

from tests.ptxsim import toy
from tests.ptxsim.costs import H100, RTX_4090, Product
from tests.ptxsim.cubin import Resources


@pytest.mark.parametrize(
    ("registers", "shared_bytes", "warps"),
    [(255, 0, 8), (169, 0, 8), (168, 0, 12), (128, 0, 16), (32, 0, 32), (32, 40 << 10, 5)],
)
def test_resident_warps(registers, shared_bytes, warps):
    assert H100.resident_warps(Resources(registers, 0, shared_bytes), most=64) == warps


def test_a_workstation_card_lacks_float64():
    counts = Counter({"float64 machine instructions": 1000, "machine instructions": 4000, "cycles": 20_000})
    assert [max(limits, key=limits.get) for limits in (card.seconds(counts, 8) for card in (H100, RTX_4090))] == [
        "latency",
        "float64",
    ]
    double, single = (RTX_4090.product_seconds(Product(10**9, 1, item_bytes, 0)) for item_bytes in (8, 4))
    assert double == pytest.approx(64 * single)


def test_more_resident_warps_hide_latency(simulated):
    def seconds(warps):
        card = type(simulated)(model=H100, warps=warps)
        card.run(toy.run_toy, *toy.toy_job(card, 50))
        (run,) = card.runs
        assert (run.warps, 8 <= run.used.registers <= 64) == (warps, True)
        return H100.batch_seconds(card.runs, [])[0]

    assert seconds(1) == pytest.approx(2 * seconds(2))
