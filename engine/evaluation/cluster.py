"""Runs batches on a dask.distributed cluster: one that it starts on loopback, or one that it joins."""

import hashlib
import logging
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import cloudpickle
import dask.config
from distributed import Client, KilledWorker, Nanny, Scheduler, SpecCluster, WorkerPlugin, as_completed, get_worker
from distributed.core import Status
from distributed.utils import silence_logging_cmgr
from threadpoolctl import threadpool_limits

import genesift
from genesift.engine.data.splits import OuterFolds
from genesift.engine.errors import InputError, deaf_to_ctrl_c
from genesift.engine.evaluation.grid import Grid
from genesift.engine.evaluation.tasks import BATCH_SECONDS, Batch, Done, Finished, describe, run_batch
from genesift.kernels.devices.base import Device, DeviceError
from genesift.kernels.devices.selection import checked_card, cores_of, select_device

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 15
BATCHES_PER_SLOT = 2
"""A worker has its next batch waiting while its last one's results travel."""
_LOCAL_CONFIG = {
    # dask would set these in our own environment too, and one of them slows every large allocation.
    "distributed.nanny.pre-spawn-environ": {},
    # Compiling a kernel holds the interpreter for longer than dask expects.
    "distributed.admin.tick.limit": "1h",
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.allowed-failures": 0,
}
_log = logging.getLogger(__name__)
_setting_up = threading.Lock()


def source_digest(package: Path) -> str:
    """Of the Python files in a package's folder, wherever that is and whichever line endings they have."""
    # The first * follows the links that a clone has in place of the sub-packages.
    found = (path.relative_to(package) for pattern in ("*.py", "*/**/*.py") for path in package.glob(pattern))
    modules = sorted(path.as_posix() for path in found if all(map(str.isidentifier, path.with_suffix("").parts)))
    sources = [(name, (package / name).read_bytes().splitlines()) for name in modules]
    return hashlib.sha256(repr(sources).encode()).hexdigest()


INSTALLED = f"genesift {genesift.__version__} (source {source_digest(Path(genesift.__file__).parent)[:12]})"
"""Taken on import, so that a worker is known by the code that it runs, also after the files have been upgraded."""


def _guarded(function: Callable[..., object], *arguments: object) -> Callable[[], tuple[str, object]]:
    """A call that returns what its worker has installed, and the function's result only if that is what we have.

    The closure is sent as code and the rest as bytes, so a worker can answer with any genesift, or with none.
    """
    expected, module, call = INSTALLED, __name__, cloudpickle.dumps(partial(function, *arguments))

    def run() -> tuple[str, object]:
        try:
            installed = import_module(module).INSTALLED
        except Exception as error:  # Another version may fail in any way.
            installed = f"a different genesift, or none ({error!r})"
        return installed, pickle.loads(call)() if installed == expected else None

    return run


class _OtherVersionError(InputError):
    """It ends the run, where any other error of a batch only fails its tasks."""


def _result(future: Any) -> Any:
    installed, result = future.result()
    if installed != INSTALLED:
        raise _OtherVersionError(
            f"A worker of the cluster has {installed}, and this process has {INSTALLED}. Install the same version on "
            "every worker and restart them, and the same command will resume."
        )
    return result


def _check_device(name: str) -> None:
    select_device(name)


def _run_batch(plugin: str, batch: Batch, device: str, threads: int) -> Done:
    held = get_worker().plugins[plugin]
    with _setting_up:
        if isinstance(held.study, bytes):
            held.study = OuterFolds(pickle.loads(held.study))
    with threadpool_limits(threads):
        return run_batch(held.study, batch, select_device(device, *batch.strategy.kernels, threads=threads))


class Cluster:
    def __init__(self, client: Any, grid: Grid, run_name: str, device: str, threads: int) -> None:
        self._client, self._run_name, self._device, self._threads = client, run_name, device, threads
        self._unsent = {entry.digest: entry.study for entry in grid.entries}
        self._plugins: list[str] = []
        self._suspects: list[Batch] = []
        if not client.nthreads():
            _log.info("The scheduler has no workers yet. Waiting for one.")
        try:
            _result(client.submit(_guarded(_check_device, device), pure=False))
        except (ImportError, KilledWorker, RuntimeError) as error:
            if isinstance(error, DeviceError):
                raise
            raise InputError(
                f"The cluster cannot run genesift ({describe(error)}). Install the same version on every worker."
            ) from None
        self.workers = len(client.nthreads())

    def _submit(self, batch: Batch) -> Any:
        # A run that resumes has the same names, so it replaces what a killed one left on the cluster.
        plugin = f"genesift-{self._run_name}-{batch.study}"
        if study := self._unsent.pop(batch.study, None):
            self._plugins.append(plugin)
            # The scheduler hands a plugin to every worker, also to one that joins or restarts later.
            holder = WorkerPlugin()
            holder.study = cloudpickle.dumps(study)
            self._client.register_plugin(holder, name=plugin)
        return self._client.submit(_guarded(_run_batch, plugin, batch, self._device, self._threads), pure=False)

    def run(self, batches: Iterable[Batch]) -> Iterator[Done]:
        waiting, running, completed = iter(batches), dict[Any, Batch](), as_completed(loop=self._client.loop)
        while True:
            room = BATCHES_PER_SLOT * max(sum(self._client.nthreads().values()), 1) - len(running)
            for batch in islice(waiting, 0 if self._suspects else max(room, 0)):
                running[future := self._submit(batch)] = batch
                completed.add(future)
            if running:
                future = next(completed)
                yield from self._outcome(future, running.pop(future), alone=False)
            elif self._suspects:
                batch = self._suspects.pop()
                yield from self._outcome(self._submit(batch), batch, alone=True)
            else:
                return

    def _outcome(self, future: Any, batch: Batch, alone: bool) -> Iterator[Done]:
        """dask blames every batch that a dead worker held. They run again alone, in halves, to find the task."""
        try:
            done = _result(future)
        except (CancelledError, DeviceError, _OtherVersionError):
            raise
        except Exception as error:  # Such as a batch that cannot be unpickled there.
            died, half = isinstance(error, KilledWorker), len(batch.tasks) // 2
            if died and (half or not alone):
                parts = batch.tasks[half:], batch.tasks[:half]
                self._suspects += [batch._replace(tasks=part) for part in parts if part]
                return
            cause = "Its worker died, possibly from lack of memory." if died else describe(error)
            done = Done(batch, [Finished(task, [], cause) for task in batch.tasks], BATCH_SECONDS * len(batch.tasks))
        yield done

    def clear(self) -> None:
        for plugin in self._plugins if self._client.status == "running" else ():
            with suppress(OSError, ValueError):
                self._client.unregister_worker_plugin(plugin)


def local_workers(asked: int, device: Device) -> tuple[list[dict[str, str]], int]:
    """Each worker's environment, and its threads: one worker for each card, or for each share of the cores."""
    cores = cores_of(select_device("cpu"))
    if device.kind == "cuda":
        from genesift.kernels.devices.cuda import describe_cards

        count, visible = len(describe_cards()), os.environ.get("CUDA_VISIBLE_DEVICES")
        cards = (visible.split(",") if visible else list(map(str, range(count))))[:count]
        environments = [{"CUDA_VISIBLE_DEVICES": card.strip()} for card in cards[:asked]]
    else:
        environments = [{} for _ in range(min(asked, cores))]
    if len(environments) < asked:
        _log.info("Starting %d workers, one for each %s.", len(environments), "GPU" if environments[0] else "core")
    return environments, max(1, cores // len(environments))


class _Nanny(Nanny):  # type: ignore[misc]
    async def instantiate(self) -> Any:
        with deaf_to_ctrl_c():
            return await super().instantiate()

    def abandon(self) -> None:
        """Kill the worker for good. Asked to close, it would first go on with its batch for some seconds."""
        self.status = Status.closing_gracefully
        if self.pid:
            with suppress(OSError):
                os.kill(self.pid, signal.SIGTERM)


def _local_cluster(environments: list[dict[str, str]]) -> Any:
    quiet = {"host": LOOPBACK, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    worker = {**quiet, "nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    workers = {k: {"cls": _Nanny, "options": {**worker, "env": env}} for k, env in enumerate(environments)}
    return SpecCluster(workers, {"cls": Scheduler, "options": quiet}, silence_logs=logging.CRITICAL)


@contextmanager
def cluster(grid: Grid, run_name: str, device: str, workers: int | None, scheduler: str | None) -> Iterator[Cluster]:
    """On a cluster that is joined, each of a worker's threads runs one batch on one core, as dask expects."""
    with ExitStack() as stack:
        address, threads, nannies = scheduler, 1, []
        for name in ("distributed", "asyncio", "tornado"):
            # What they would log with a traceback reaches us as an exception too.
            stack.enter_context(silence_logging_cmgr(logging.CRITICAL, name))
        if workers:
            card = checked_card() if device == "auto" else None
            environments, threads = local_workers(workers, card if isinstance(card, Device) else select_device(device))
            stack.enter_context(dask.config.set(_LOCAL_CONFIG))
            address = stack.enter_context(_local_cluster(environments))
            nannies = list(address.workers.values())
        try:
            client = stack.enter_context(Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"No dask scheduler answers at {scheduler} ({error}). Check --scheduler.") from None
        try:
            executor = Cluster(client, grid, run_name, device, threads)
            if scheduler:
                stack.callback(executor.clear)
            yield executor
        except KeyboardInterrupt:
            for nanny in nannies:
                nanny.abandon()
            raise
        except (CancelledError, ConnectionError) as error:
            raise InputError(
                f"The connection to the scheduler was lost ({error!r}). Run the same command again to resume."
            ) from None
