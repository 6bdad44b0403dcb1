"""Lays descent problems of similar shape out on a device, as one job."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from genesift.kernels.arrays import Bools, DeviceArray, Floats
from genesift.kernels.devices.base import Device, Layout
from genesift.kernels.draws import draws
from genesift.kernels.lanes import ALIGNMENT
from genesift.kernels.pc1 import bounds, lanczos, narrowing, record, tracker, worker
from genesift.kernels.pc1.rounded import row_stride, tiled
from genesift.kernels.pc1.scatter import centre, scatter_and_target
from genesift.kernels.rows import WIDTH

OWN_WIDTH = 512
"""In gene space, subsets that are larger than this and than a third of the genes keep to their problem's matrix."""
GENES_PER_SAMPLE = 8
GENE_SPACE_RANGE = (256, 4096)
"""Gene space needs far fewer products, so it is the faster up to GENES_PER_SAMPLE times the samples.
That limit is held within this range, beyond which the smaller of the two matrices is taken."""
_BLOCK_BYTES = {"cpu": 1 << 20}
"""On a CPU, the threads share out blocks of problems that stay in the cache."""


class Problem(NamedTuple):
    """One training set, from which branches descend."""

    X: Floats
    y: Bools | Floats
    """Two classes, or a numeric target."""
    key: int
    """Branch b draws its candidates with ``draw(key, b)``."""
    required: Bools | None = None
    """The genes that are never tried for removal."""

    @property
    def by_sample(self) -> bool:
        (samples, genes), (least, most) = self.X.shape, GENE_SPACE_RANGE
        return bool(genes > max(samples, min(max(GENES_PER_SAMPLE * samples, least), most)))

    @property
    def dimensions(self) -> int:
        return int(self.X.shape[0 if self.by_sample else 1])


def problem_bytes(genes: int, width: int, by_sample: bool, branches: int) -> int:
    """What one problem's matrices, vectors and results take in a job of this shape."""
    matrices = 12 * (width + genes * by_sample) + 8 * tracker.VECTOR_ROWS
    return matrices * row_stride(width) + branches * (5 * genes + 8)


def _worker_layout(genes: int, width: int, by_sample: bool) -> Layout:
    own, stride = width if by_sample else min(width - WIDTH, max(tiled(width // 3), OWN_WIDTH)), row_stride(width)
    return {
        "states": ((worker.STATE_FIELDS,), np.int64),
        "traces": ((ALIGNMENT,), np.float64),
        "pools": ((tiled(genes) + WIDTH,), np.uint32),
        "slots": ((width,), np.uint32),
        "columns": ((width,), np.uint32),
        "vectors": ((2, tracker.VECTOR_ROWS, stride), np.float64),
        "directions": ((2, 3, stride), np.float32),
        "records": ((2, record.RECORD_LENGTH), np.float64),
        "own_matrices": ((max(own, 1), row_stride(own)), np.float32),
        "products": ((4, stride), np.float32),
        "orders": ((width,), np.uint32),
        **lanczos.krylov_layout(stride),
    }


def _first_vectors(targets: DeviceArray, present: DeviceArray, device: Device) -> DeviceArray:
    """Each root starts from its target, which is near PC1 where genes were chosen for it, and a random vector."""
    xp = device.xp
    random = device.put(draws(0, range(targets.shape[1])) * 2.0**-64 - 0.5) * present
    pair = xp.stack([targets, random], axis=1)
    lengths = xp.sqrt(xp.sum(pair * pair, axis=2, keepdims=True))
    return pair / xp.where(lengths > 0.0, lengths, 1.0)


def _fill(job: worker.DescentJob, problems: Sequence[Problem], part: slice, device: Device) -> None:
    """Write the matrices of some of the job's problems, and the vectors from which their roots are found."""
    xp, centred = device.xp, centre([(problem.X, problem.y) for problem in problems[part]], device, bounds.LARGEST_TOP)
    matrices, targets = scatter_and_target(centred, job.by_sample, device)
    n, genes = matrices.shape[1], centred.values.shape[2]
    job.matrices[part, :n, :n] = xp.astype(matrices, xp.float32)
    first = job.exact.shape[1] - job.matrices.shape[1]
    job.exact[part, first : first + n, :n] = matrices
    job.variances[part, :genes] = xp.sum(centred.values * centred.values, axis=1)
    job.root_records[part, record.SECOND : record.SQUARES + 1] = np.inf
    job.root_records[part, record.LOOSENESS] = narrowing.USUAL_LOOSENESS
    if job.by_sample:
        job.exact[part, :genes, :n] = centred.values.mT
        job.profiles[part, :genes, :n] = xp.astype(centred.values.mT, xp.float32)
    else:
        flat = xp.reshape(matrices, (-1, 1, n * n))
        job.root_records[part, record.SQUARES] = device.product(flat, flat.mT)[:, 0, 0]

    used = np.array([tiled(one.dimensions) if job.by_sample else one.dimensions for one in problems[part]])
    present = device.put(np.where(np.arange(job.root_vectors.shape[2]) < used[:, None], 1.0, 0.0))
    pair = _first_vectors(targets, present[:, :n], device)
    job.root_vectors[part, tracker.Z : tracker.Z + 2, :n] = pair
    job.root_vectors[part, tracker.AZ : tracker.AZ + 2, :n] = device.product(pair, matrices)
    job.root_vectors[part, tracker.TARGET, :n] = targets
    job.root_vectors[part, tracker.PRESENT, :] = present


def in_blocks(fill: Callable[[slice], None], count: int, bytes_each: int, device: Device) -> None:
    step = max(1, _BLOCK_BYTES.get(device.kind, device.memory_budget()) // bytes_each)
    if count <= step:
        # Alone, a block leaves the threads to its matrix products.
        fill(slice(0, count))
    else:
        device.each(lambda first: fill(slice(first, min(first + step, count))), range(0, count, step))


def shared_fields(problems: Sequence[Problem], branches: int, device: Device) -> dict[str, DeviceArray]:
    """What any job of descents has: what fixes the order of candidates, and the arrays for the results."""
    tasks, genes = len(problems) * branches, max(problem.X.shape[1] for problem in problems)
    pools = np.tile(np.arange(genes, dtype=np.uint32), (len(problems), 1))
    required = np.zeros(len(problems), np.int64)
    for k, problem in enumerate(problems):
        if problem.required is not None:
            pools[k, : len(problem.required)] = np.argsort(~problem.required, kind="stable")
            required[k] = problem.required.sum()
    return {
        "tickets": device.zeros((2,), np.int64),
        "launch_work": device.launch_work,
        "branches": branches,
        "keys": device.put(np.array([problem.key for problem in problems], np.uint64)),
        "required": device.put(required),
        "root_pools": device.put(pools),
        "masks": device.zeros((tasks, genes), np.bool_),
        "removed": device.zeros((tasks, genes), np.int32),
        "squared_correlations": device.zeros((tasks,), np.float64),
    }


def lay_out(problems: Sequence[Problem], branches: int, device: Device) -> tuple[worker.DescentJob, int]:
    """The job for problems in one space, and the number of workers that it has scratch for."""
    count, by_sample = len(problems), problems[0].by_sample
    shapes, dimensions = np.array([one.X.shape for one in problems]), np.array([one.dimensions for one in problems])
    (samples, genes), width = shapes.max(axis=0).tolist(), tiled(int(dimensions.max()))
    stride = row_stride(width)
    arrays = shared_fields(problems, branches, device) | {
        "genes": device.put(shapes[:, 1]),
        "dimensions": device.put(dimensions),
        "exact": device.zeros((count, genes * by_sample + width, stride), np.float64),
        "matrices": device.zeros((count, width, stride), np.float32),
        "profiles": device.zeros((count, genes if by_sample else 1, stride), np.float32),
        "variances": device.zeros((count, genes), np.float64),
        "root_vectors": device.zeros((count, tracker.VECTOR_ROWS, stride), np.float64),
        "root_records": device.zeros((count, record.RECORD_LENGTH), np.float64),
    }
    workers, scratch = device.scratch(count * branches, _worker_layout(genes, width, by_sample))
    job = worker.DescentJob(by_sample=by_sample, **arrays, **scratch)
    in_blocks(lambda part: _fill(job, problems, part, device), count, 8 * (samples * genes + width * width), device)
    return job, workers
