"""Stand-ins for a CUDA card, which check on a CPU what a card would get wrong."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from genesift.kernels import lanes
from genesift.kernels.devices.cpu import CpuDevice
from genesift.kernels.devices.target import Target


class Group:
    """Lanes as threads, of which one runs at a time, from one barrier to the next.

    That is the most uneven schedule that a warp may take, so a missing barrier gives a wrong result every
    time in one of the two orders. Lanes that meet at different barriers fail the test.
    """

    def __init__(self, count, backwards):
        self.count = count
        self.order = list(range(count))[:: -1 if backwards else 1]
        self.local = threading.local()
        self.target = Target(
            lambda function, inline: function,
            {
                lanes.lane: lambda: self.local.lane,
                lanes.strided: lambda n: range(self.local.lane, n, count),
                lanes.sync: lambda: self._exchange(None),
                lanes.lane_sum: lambda value: sum(self._exchange(value)),
                lanes.take_ticket: self._take_ticket,
                lanes.add_shared: lanes.add_shared,
                lanes.popcount: lanes.popcount,
                lanes.pinned: lanes.pinned,
            },
        )

    def _take_ticket(self, counters, index):
        return self._exchange(lanes.take_ticket(counters, index) if self.local.lane == 0 else None)[0]

    def _exchange(self, value):
        caller, me = sys._getframe(2), self.local.lane
        meeting = self.meetings[self.local.barriers % 2]
        self.local.barriers += 1
        meeting[me] = (self.local.barriers, caller.f_code, caller.f_lineno), value
        self.turns[self.order[(self.order.index(me) + 1) % self.count]].release()
        self._wait(me)
        assert len({place for place, _ in meeting}) == 1, "lanes diverged at a barrier"
        return [value for _, value in meeting]

    def _wait(self, me):
        assert self.turns[me].acquire(timeout=60), "a lane never reached the barrier"
        if self.failed:
            raise threading.BrokenBarrierError

    def launch(self, body, worker, job):
        entry = self.target.entry(body)
        self.turns = [threading.Semaphore(lane == self.order[0]) for lane in range(self.count)]
        self.meetings = [[None] * self.count, [None] * self.count]
        self.failed = []

        def run(me):
            self.local.lane, self.local.barriers = me, 0
            try:
                self._wait(me)
                with np.errstate(over="ignore"):
                    busy = entry(worker, job)
            except Exception as error:
                self.failed.append(error)
                for turn in self.turns:
                    turn.release()
                return None
            self.turns[self.order[(self.order.index(me) + 1) % self.count]].release()
            return busy

        with ThreadPoolExecutor(self.count) as pool:
            answers = set(pool.map(run, range(self.count)))
        if self.failed:
            raise self.failed[0]
        assert len(answers) == 1, "lanes disagree on whether the worker is done"
        return answers.pop()


class LaneDevice(CpuDevice):
    """Runs kernel bodies as plain Python on several lanes, in short launches. NumPy checks every index."""

    launch_work = 15_000

    def __init__(self, count, backwards=False):
        super().__init__(threads=2)
        self.group = Group(count, backwards)
        self.launches = 0

    def run(self, body, job, workers, progress=None):
        while any([self.group.launch(body, worker, job) for worker in range(workers)]):  # noqa: C419
            self.launches += 1


class StrictDevice(CpuDevice):
    """Keeps arrays on array-api-strict's second device, which refuses host arrays and non-standard calls."""

    def __init__(self):
        super().__init__()
        self.xp = pytest.importorskip("array_api_strict")
        self.place = self.xp.Device("device1")

    def put(self, array):
        return self.xp.asarray(np.ascontiguousarray(array), device=self.place)

    def get(self, array):
        assert array.device == self.place
        return np.asarray(array.to_device(self.xp.Device("CPU_DEVICE")))

    def zeros(self, shape, dtype):
        return self.put(np.zeros(shape, dtype))

    def run(self, body, job, workers, progress=None):
        arrays = {name: value for name, value in job._asdict().items() if hasattr(value, "ndim")}
        host = {name: np.array(self.get(value), order="C") for name, value in arrays.items()}
        CpuDevice().run(body, job._replace(**host), workers, progress)
        for name, value in arrays.items():
            value[...] = self.put(host[name])


class RecordingDevice(CpuDevice):
    """Keeps the last job of each body, and runs none."""

    def __init__(self):
        super().__init__()
        self.jobs = {}

    def run(self, body, job, workers, progress=None):
        self.jobs[body] = job
