"""What a kernel's host code needs from a device."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from genesift.kernels.arrays import Bools, DeviceArray, Floats

Body: TypeAlias = Callable[[int, Any], bool]
"""``body(worker, job)`` does a bounded amount of work, and says whether that worker has more to do.

``job`` is a named tuple of arrays and scalars. Its ``tickets`` array counts the tasks ``STARTED`` and
``FINISHED``. All state lives in the job's arrays, so the body goes on from where its last launch stopped.
"""

Progress: TypeAlias = Callable[[int], None]
"""Called with the number of tasks finished since the last call."""

Layout: TypeAlias = dict[str, tuple[tuple[int, ...], DTypeLike]]
"""The shape and type of each scratch array of one worker."""

STARTED, FINISHED = 0, 1
BATCH_SECONDS = 0.005
"""What a card is taken to need for any batch: its copies, allocations and launches."""

T = TypeVar("T")
Job = TypeVar("Job", bound=NamedTuple)


def with_plain_scalars(job: Job) -> Job:
    """The job with its ``int``, ``float`` and ``bool`` fields as those types, and not as NumPy's.

    A launcher would take a NumPy scalar for an array, and a compiler would build the kernel anew for its type.
    """
    declared = type(job).__annotations__.items()
    return job._replace(**{name: kind(getattr(job, name)) for name, kind in declared if kind in (int, float, bool)})


class DeviceError(RuntimeError):
    """The device that was asked for cannot do the job."""


def one_line(error: Exception) -> str:
    """What a driver or a compiler says, short enough for a message."""
    kind = "" if isinstance(error, DeviceError) else f"{type(error).__name__}: "
    return " ".join(f"{kind}{error}".split())[:400].rstrip(".")


class Check(NamedTuple):
    """A small problem on which a card must agree with the CPU before it is trusted with a kernel."""

    name: str
    results: Callable[["Device"], list[Floats]]
    tolerance: float


class CardSpeed(NamedTuple):
    """A kernel on a card beside one core: by ``bench.modelled``, for the slower of its two cards."""

    cores: float
    """The cores that a full card equals."""
    slowdown: float
    """How many times as long as a core a warp takes over one task."""


class Work(NamedTuple):
    """A rough estimate of a batch, by which ``auto`` chooses its device."""

    check: Check
    speed: CardSpeed
    tasks: int
    seconds_each: float
    """On one core."""

    def saving(self, cores: int) -> float:
        """The seconds by which a card would beat so many cores."""
        on_card = max(self.tasks / self.speed.cores, self.speed.slowdown) * self.seconds_each
        return max(self.tasks / cores, 1) * self.seconds_each - on_card - BATCH_SECONDS


class Device(ABC):
    """A place for arrays, and a way to run kernel bodies on them."""

    kind: str
    description: str
    xp: Any
    """The array library: only calls from the array API standard may be made on it."""
    launch_work: int
    """Multiply-adds that a worker may spend in one launch: a few hundredths of a second's worth."""

    @abstractmethod
    def put(self, array: NDArray[Any]) -> DeviceArray:
        """The array in this device's memory, C-contiguous. Kernels must not write to it."""

    @abstractmethod
    def get(self, array: DeviceArray) -> NDArray[Any]:
        """The array in host memory."""

    @abstractmethod
    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        """A new array that starts on a 64-byte line."""

    @abstractmethod
    def memory_budget(self) -> int:
        """The bytes that one batch should stay within."""

    @abstractmethod
    def workers(self, tasks: int, scratch_bytes: int) -> int:
        """How many groups of lanes to run at once, if each needs this much scratch."""

    @abstractmethod
    def run(self, body: Body, job: Any, workers: int, progress: Progress | None = None) -> None:
        """Launch ``body`` for each worker until none has more to do."""

    @property
    def used(self) -> tuple[str, ...]:
        """The description of all the hardware that has worked for this device."""
        return (self.description,)

    def for_batch(self, work: Work) -> "Device":
        """The device to lay this batch out on and to run it. Only ``auto`` ever gives another."""
        return self

    def product(self, a: DeviceArray, b: DeviceArray) -> DeviceArray:
        """a @ b, for use just before a kernel runs."""
        return a @ b

    def each(self, function: Callable[[int], T], blocks: range) -> list[T]:
        """The function's result for each block, where it is array code on many small matrices."""
        return list(map(function, blocks))

    def scratch(self, tasks: int, layout: Layout) -> tuple[int, dict[str, DeviceArray]]:
        """The number of workers, and zeroed arrays of these shapes and types with a first axis of workers."""
        each = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout.values())
        workers = self.workers(tasks, each)
        return workers, {name: self.zeros((workers, *shape), dtype) for name, (shape, dtype) in layout.items()}


def check_problem(samples: int, genes: int) -> tuple[Floats, Bools]:
    """Values with one strong component that follows the labels, and those labels."""
    random, y = np.random.default_rng(0), np.arange(samples) % 2 == 1
    return random.normal(size=(samples, genes)) + random.normal(y, 1.0)[:, None], y
