import numpy as np
from scipy import stats

from genesift.kernels.draws import draw, draw_below, draw_uniform, task_key


def test_draws_are_splitmix64():
    """The first outputs of the reference implementation for the seed 1234567."""
    with np.errstate(over="ignore"):
        found = [int(draw(np.uint64(1234567), counter)) for counter in range(3)]
    assert found == [6457827717110365317, 3203168211198807973, 9817491932198370423]


def test_draws_are_uniform():
    key, counters = np.uint64(task_key(0, "uniform")), np.arange(20_000)
    assert stats.kstest(draw_uniform(key, counters), "uniform").pvalue > 0.001
    assert stats.chisquare(np.bincount(draw_below(key, counters, 7), minlength=7)).pvalue > 0.001


def test_keys_tell_tasks_apart_and_ignore_the_integer_type():
    assert len({task_key(1, 23), task_key(12, 3), task_key("1", 23), task_key(-1, 23), task_key(2**70)}) == 5
    assert task_key(np.int32(5), "run") == task_key(5, "run")
