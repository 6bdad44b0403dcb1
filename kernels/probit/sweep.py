"""The body of the sweep kernel: a regression for each fold and size, and its held-out probabilities."""

from typing import NamedTuple

from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.devices.base import FINISHED, STARTED
from genesift.kernels.lanes import dot, inline, lane, padded, pinned, strided, sync, take_ticket, write_state
from genesift.kernels.pc1.lanczos import Krylov, top_eigenpair
from genesift.kernels.pc1.moments import Triple
from genesift.kernels.pc1.scatter import Scatter, absorb, resized
from genesift.kernels.probit.components import ILL_CONDITIONED, NEGLIGIBLE, TOLERANCE, write_scores
from genesift.kernels.probit.integral import (
    Posterior,
    fit_frame,
    level_for,
    mean_phi,
    node_count,
    refine,
    roughness,
)
from genesift.kernels.probit.lattice import FEWEST_NODES
from genesift.kernels.probit.likelihood import TERM_WORK, Singles

ABSORB_EVERY = 4
"""In sample space, genes enter the matrix in groups of this many, counted from the strongest. So the matrix
for a size is the same to the last bit, whichever sizes the worker took before it."""
ABSORB_AT_ONCE = 64
"""The most genes that enter it before the worker looks whether its launch is over."""
_FITTING_NODES = 3 * FEWEST_NODES
"""About what finding a frame costs."""

# A worker's state. It has the regressions from NEXT to END to do, and its matrix holds HELD genes of FOLD.
NEXT, END, FOLD, HELD, SPENT = range(5)
STATE_FIELDS = 8


class SweepJob(NamedTuple):
    """Folds with the same sizes, padded to one shape. Regression r is fold ``r // len(sizes)`` at one size."""

    tickets: Ints
    launch_work: int
    run: int
    """The regressions that one ticket is good for."""
    sizes: Ints
    """Ascending."""
    slots: Ints
    """0, 1, 2, …"""
    nodes: Floats
    single_nodes: Singles
    starts: Ints
    spacings: Floats
    # Per fold
    widths: Ints
    """The number of samples, with the held-out ones, padded."""
    gene_space_to: Ints
    """The largest size that is solved in gene space."""
    sample_matrix: Ints
    """1 if sample space has a matrix, and 0 if it multiplies through the profiles."""
    signs: Floats
    """1 for a training case, −1 for a training control, and otherwise 0."""
    present: Floats
    """|signs|"""
    profiles: Floats
    """Genes × samples, strongest gene first, centred on the training samples and zero at the others."""
    gene_matrices: Floats
    first_held_out: Ints
    """Where the fold's rows start in the next two arrays, with one entry more for the end."""
    # Per held-out sample
    held_out: Floats
    """Its fold's genes, centred as the profiles are."""
    probabilities: Floats
    # Per worker
    states: Ints
    own_matrices: Floats
    gene_masks: Floats
    designs: Floats
    loadings: Floats
    weights: Floats
    single_sums: Singles
    bases: Floats
    tridiagonals: Floats


@inline
def _scatter(job: SweepJob, worker: int, fold: int, size: int, from_profiles: bool) -> Scatter:
    """In gene space, a size's matrix is the top left corner of the fold's."""
    by_sample = from_profiles or size > job.gene_space_to[fold]
    return Scatter(
        by_sample,
        job.own_matrices[worker] if by_sample else job.gene_matrices[fold],
        job.profiles[fold],
        job.slots,
        job.slots,
        job.slots[:0],
        job.widths[fold] if by_sample else padded(size),
        0 if from_profiles else _to_hold(job, fold, size),
        size,
        job.states[worker, SPENT:],
    )


@inline
def _to_hold(job: SweepJob, fold: int, size: int) -> int:
    """The genes that the worker's own matrix must hold for this size."""
    needed = size > job.gene_space_to[fold] and job.sample_matrix[fold] == 1
    return size // ABSORB_EVERY * ABSORB_EVERY if needed else 0


@inline
def _catch_up(job: SweepJob, worker: int, fold: int, size: int) -> bool:
    """Add some genes to the worker's own matrix, and say whether it lacked any. Sizes only rise within a fold."""
    state = job.states[worker]
    held = state[HELD] if state[FOLD] == fold else 0
    target = min(_to_hold(job, fold, size), held + ABSORB_AT_ONCE)
    if target <= held:
        return False
    absorb(resized(_scatter(job, worker, fold, size, False), held, target))
    write_state(state, FOLD, fold)
    write_state(state, HELD, target)
    return True


@inline
def _eigenvalue(
    job: SweepJob, worker: int, fold: int, size: int, from_profiles: bool, rank: int, above: float
) -> float:
    """λ₁, or with ``rank`` 1 the λ₂ under it. The vector is left in that row of the basis."""
    A = _scatter(job, worker, fold, size, from_profiles)
    present = job.present[fold] if A.by_sample else job.gene_masks[worker]
    least_wanted = (NEGLIGIBLE**2 if from_profiles else ILL_CONDITIONED) * above
    return top_eigenpair(A, present, Krylov(job.bases[worker], job.tridiagonals[worker]), rank, TOLERANCE, least_wanted)


@inline
def _find_components(job: SweepJob, worker: int, fold: int, size: int) -> None:
    """Each component has a random start of its own, so that a double eigenvalue is found twice."""
    if size <= job.gene_space_to[fold]:
        for i in strided(padded(size)):
            job.gene_masks[worker, i] = 1.0 if i < size else 0.0
    first, second, from_profiles = 0.0, 0.0, False
    # Two solves with the matrix, and two more without it if the second component is too small for it.
    for solve in range(4):
        from_profiles, rank = solve >= 2, solve % 2
        first = second if rank else 0.0
        second = _eigenvalue(job, pinned(worker), pinned(fold), pinned(size), from_profiles, rank, first)
        if rank and (size == 1 or second > ILL_CONDITIONED * first):
            break
    worker, fold = pinned(worker), pinned(fold)
    A, signs = _scatter(job, worker, fold, size, from_profiles), job.signs[fold, : job.widths[fold]]
    write_scores(A, job.bases[worker], (first, second), signs, job.designs[worker], job.loadings[worker])


@inline
def _point(job: SweepJob, worker: int, sample: int, size: int) -> Triple:
    """(1, z₁, z₂) of a held-out sample."""
    genes, loadings = job.held_out[sample], job.loadings[pinned(worker)]
    return 1.0, dot(genes, loadings[0], size), dot(genes, loadings[1], size)


@inline
def _posterior(job: SweepJob, worker: int, fold: int) -> Posterior:
    """Made anew for each use, which keeps its addresses out of a GPU's registers in between."""
    worker, samples = pinned(worker), job.widths[fold]
    return Posterior(job.designs[worker], samples, job.nodes, job.starts, job.spacings, job.weights[worker])


@inline
def _predict(job: SweepJob, worker: int, fold: int, column: int) -> None:
    """A patient's samples share the finest rule that any of them needs."""
    size, first, end = job.sizes[column], job.first_held_out[fold], job.first_held_out[fold + 1]
    fitted, frame, least, misfit = fit_frame(_posterior(job, worker, fold))
    posterior = _posterior(job, worker, fold)
    rough, level = roughness(posterior, fitted, misfit), 0
    for sample in range(first, end):
        level = max(level, level_for(posterior, fitted, rough, _point(job, worker, sample, size)))
    if level > 0:
        frame = fitted
        refine(posterior, frame, least, level, job.single_nodes, job.single_sums[worker])
    for sample in range(first, end):
        probability = mean_phi(posterior, frame, level, _point(job, worker, sample, size))
        if lane() == 0:
            job.probabilities[sample, column] = probability
    if lane() == 0:
        terms = posterior.samples + 2 * (end - first)
        job.states[worker, SPENT] += TERM_WORK * terms * (_FITTING_NODES + node_count(posterior, level))


@inline
def run_sweep(worker: int, job: SweepJob) -> bool:
    regressions = job.widths.size * job.sizes.size
    write_state(job.states[worker], SPENT, 0)
    while job.states[worker, SPENT] < job.launch_work:
        sync()
        worker = pinned(worker)
        state = job.states[worker]
        if state[NEXT] == state[END]:
            first = take_ticket(job.tickets, STARTED) * job.run
            if first >= regressions:
                return False
            write_state(state, NEXT, first)
            write_state(state, END, min(first + job.run, regressions))
        regression = state[NEXT]
        fold, column = regression // job.sizes.size, regression % job.sizes.size
        if _catch_up(job, worker, fold, job.sizes[column]):
            continue
        _find_components(job, worker, fold, job.sizes[column])
        _predict(job, pinned(worker), pinned(fold), pinned(column))
        write_state(job.states[worker], NEXT, regression + 1)
        take_ticket(job.tickets, FINISHED)
    return True
