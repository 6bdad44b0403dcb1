"""The body of the descent kernel: each worker takes descents from a queue and walks them to their end.

A turn of the loop does one small thing and leaves all its state in memory. A launch can therefore stop
after any turn, and a GPU thread holds little in its registers.
"""

import numpy as np
from numpy.typing import NDArray

from genesift.kernels.arrays import Bools, Indices, Whole
from genesift.kernels.devices.base import FINISHED, STARTED
from genesift.kernels.draws import draw, draw_below
from genesift.kernels.lanes import inline, lane, pinned, strided, sync, take_ticket, write_state
from genesift.kernels.pc1.bounds import ZERO
from genesift.kernels.pc1.lanczos import Krylov
from genesift.kernels.pc1.narrowing import (
    MIN_SHARED_WIDTH,
    NEW_BOUNDS,
    ROOT_TURNS,
    cheapest_method,
    has_stale_bounds,
    narrow,
    root_method,
)
from genesift.kernels.pc1.record import HIGH, LOW, RITZ, STEPS, copy_record, rate
from genesift.kernels.pc1.screening import KEEP, MIN_GAIN, REMOVE, UNDECIDED, Screen, make_screen, screen
from genesift.kernels.pc1.tracker import Gene, Tracker, copy_vectors, downdate, probe_of, row_probe, take_out
from genesift.kernels.pc1.worker import (
    CURRENT,
    DRAWING,
    ENDING,
    FORKED,
    IDLE,
    IMPROVED,
    ON_TRIAL,
    PROBLEM,
    RESCREENING,
    ROOTING,
    SIZE,
    SPENT,
    STAGE,
    TASK,
    TRIAL,
    TRIED,
    UNRENEWED,
    WIDTH,
    WORK,
    DescentJob,
    begin,
    catch_up,
    compact_if_it_pays,
    exact_subset,
    gene_at,
    rounded_subset,
    tracker_of,
)

FINAL_WIDTH = 1e-9
"""A descent's last interval is narrowed to this share of r²(1 − r²), which gives t to a quarter of that."""
_PASS_WORK, _TURN_WORK = 8, 2000
"""What a pass over a tracker costs for each coordinate, and a turn beside its passes, in multiply-adds."""
_WIDE, _WIDE_FORKED = 0.15, 0.5
"""The subset's interval is narrowed first from this share of the trial's: before the trial has vectors, and after."""
_NEITHER = -1


@inline
def candidate(key: np.uint64, size: int, tried: int, required: int) -> np.int64:
    """The position of the next gene to try: after the required genes, and before the tried ones."""
    return required + draw_below(key, (size << 32) + tried, size - tried - required)


@inline
def needed(r2: float) -> float:
    """The r² at which |t| is MIN_GAIN larger, to first order, since t² is proportional to r² / (1 − r²)."""
    return r2 + 2.0 * MIN_GAIN * r2 * (1.0 - r2)


@inline
def write_result(
    mask: Bools, removed: NDArray[np.int32], pool: Indices, genes: int, size: int, position: Whole
) -> None:
    """For one gene of a pool that holds ``size`` that are left, and then the removed ones from last to first."""
    mask[pool[position]] = position < size
    removed[genes - 1 - position] = -1 if position < size else np.int64(pool[position])


@inline
def _swap(job: DescentJob, worker: int, j: int, k: int) -> None:
    pool, slots = job.pools[worker], job.slots[worker]
    sync()
    if lane() == 0:
        pool[j], pool[k] = pool[k], pool[j]
        if not job.by_sample:
            slots[j], slots[k] = slots[k], slots[j]
    sync()


@inline
def _remove_if_sure(current: Tracker, shared: Screen, gene: Gene, variance: float) -> int:
    """Screen a gene, at first without its row of A. Returns the verdict."""
    probe = probe_of(current.vectors, gene, variance)
    row, verdict = probe, UNDECIDED
    for attempt in range(1 if gene.by_sample else 2):
        if attempt:
            row = row_probe(current.vectors, gene)
        verdict = screen(shared, probe, gene.by_sample, row, attempt > 0)
        if verdict != UNDECIDED:
            break
    if verdict == REMOVE:
        downdate(current, gene, probe, current.record, True)
    return verdict


@inline
def _draw(job: DescentJob, worker: int) -> None:
    """Screen candidates until one is removed or needs a trial, and put that one last in the pool.

    The required genes lead the pool, and the untried ones follow.
    """
    state, current = job.states[worker], tracker_of(job, worker, CURRENT)
    size, tried, required = state[SIZE], state[TRIED], job.required[state[PROBLEM]]
    key = draw(job.keys[state[PROBLEM]], state[TASK] - state[PROBLEM] * job.branches)
    shared, verdict, again = make_screen(current.record, job.by_sample), KEEP, state[STAGE] == RESCREENING
    while verdict == KEEP and size > 1 and tried < size - required:
        position = size - 1 - tried
        drawn = size - 1 if again else int(candidate(key, size, tried, required))
        _swap(job, worker, drawn, position)
        again = False
        variance = job.variances[state[PROBLEM], job.pools[worker, position]]
        if variance > 0.0:
            verdict = UNDECIDED
            if shared.gap > ZERO:
                verdict = _remove_if_sure(current, shared, gene_at(job, worker, position), variance)
        tried += verdict == KEEP
    if verdict != KEEP:
        _swap(job, worker, size - 1 - tried, size - 1)
    sync()
    if lane() == 0:
        state[STAGE] = DRAWING if verdict == REMOVE else ENDING if verdict == KEEP else ON_TRIAL
        state[SIZE], state[TRIED] = (size - 1, 0) if verdict == REMOVE else (size, tried)


@inline
def _judge(job: DescentJob, worker: int) -> int:
    """Remove or keep the gene on trial if the intervals settle it. If not, name the tracker to narrow.

    The current subset's goes first: that also narrows the trial downdate's, and is not lost if the gene stays.
    Only then does the trial get vectors of its own.
    """
    state, vectors = job.states[worker], job.vectors[worker]
    current, trial = job.records[worker, CURRENT], job.records[worker, TRIAL]
    last, tried, forked = state[SIZE] - 1, state[TRIED], state[STAGE] == FORKED
    helps = trial[LOW] > needed(current[HIGH])
    undecided = not helps and trial[HIGH] > needed(current[LOW])
    wide = current[HIGH] - current[LOW] > (_WIDE_FORKED if forked else _WIDE) * (trial[HIGH] - trial[LOW])
    if undecided and (wide or (not forked and has_stale_bounds(current, state[UNRENEWED]))):
        return CURRENT
    if (helps and forked) or (undecided and not forked):
        copy_vectors(vectors[CURRENT if forked else TRIAL], vectors[TRIAL if forked else CURRENT], state[WIDTH])
        sync()
    if (helps or undecided) and not forked:
        gene = gene_at(job, worker, last)
        take_out(vectors[CURRENT if helps else TRIAL], gene, probe_of(vectors[CURRENT], gene, 0.0).z)
    if undecided:
        write_state(state, STAGE, FORKED)
        return TRIAL
    if helps:
        copy_record(current, trial)
    _swap(job, worker, last if helps else last - tried, last)
    if lane() == 0:
        state[STAGE] = DRAWING
        state[SIZE], state[TRIED] = (last, 0) if helps else (last + 1, tried + 1)
        if helps:
            current[STEPS] = 0.0
    return _NEITHER


@inline
def _finish(job: DescentJob, worker: int) -> None:
    """Hand a root to its branches, or record where a descent ended."""
    state, pool, record = job.states[worker], job.pools[worker], job.records[worker, CURRENT]
    task, problem, size = state[TASK], state[PROBLEM], state[SIZE]
    if job.branches == 0:
        copy_vectors(job.root_vectors[problem], job.vectors[worker, CURRENT], state[WIDTH])
        copy_record(job.root_records[problem], record)
        if lane() == 0:
            job.root_records[problem, STEPS] = 0.0
    else:
        genes = job.genes[problem]
        for i in strided(genes):
            write_result(job.masks[task], job.removed[task], pool, genes, size, np.int64(i))
        if lane() == 0:
            job.squared_correlations[task] = 0.5 * (record[LOW] + record[HIGH])
    take_ticket(job.tickets, FINISHED)
    write_state(state, STAGE, IDLE)


@inline
def _side_to_narrow(job: DescentJob, worker: int) -> int:
    """Do what the intervals allow, and name the tracker whose interval is too wide for more."""
    state, current = job.states[worker], tracker_of(job, worker, CURRENT)
    stage, record = state[STAGE], current.record
    if stage == ON_TRIAL:
        gene = gene_at(job, worker, state[SIZE] - 1)
        downdate(current, gene, probe_of(current.vectors, gene, 0.0), job.records[worker, TRIAL], False)
    on_trial = stage in (ON_TRIAL, FORKED)
    for side in range(1 + on_trial):
        rate(job.records[pinned(worker), side], job.by_sample)
    if stage == IMPROVED:
        # Rounding that both subsets share widens their intervals, but hardly affects screening.
        write_state(state, STAGE, RESCREENING)
        return _NEITHER
    if on_trial:
        return _judge(job, pinned(worker))
    narrow_enough = record[HIGH] - record[LOW] <= FINAL_WIDTH * record[LOW] * (1.0 - record[HIGH])
    if state[TRIED] == ROOT_TURNS if stage == ROOTING else narrow_enough:
        _finish(job, pinned(worker))
        return _NEITHER
    return CURRENT


@inline
def _turn(job: DescentJob, worker: int) -> None:
    state = job.states[worker]
    if state[STAGE] in (DRAWING, RESCREENING):
        compact_if_it_pays(job, worker)
        _draw(job, pinned(worker))
        return
    side = _side_to_narrow(job, worker)
    if side == _NEITHER:
        return
    catch_up(job, pinned(worker))
    worker = pinned(worker)
    # New bounds on a trial would be lost with it.
    stale = state[STAGE] == ON_TRIAL and has_stale_bounds(job.records[worker, CURRENT], state[UNRENEWED])
    large, ending = state[WIDTH] >= MIN_SHARED_WIDTH, state[STAGE] == ENDING
    tracker, size, turn = tracker_of(job, worker, side), state[SIZE] - side, state[TRIED]
    method = NEW_BOUNDS if stale else cheapest_method(tracker.record, large, side == TRIAL, ending)
    if state[STAGE] == ROOTING:
        method = root_method(tracker.record, turn)
        write_state(state, TRIED, turn + 1)
    write_state(state, UNRENEWED, (state[UNRENEWED] + 1) * (side == TRIAL or method != NEW_BOUNDS))
    if state[STAGE] == ON_TRIAL:
        write_state(state, STAGE, IMPROVED)
    krylov = Krylov(job.bases[worker], job.tridiagonals[worker])
    exact = exact_subset(job, worker, size, tracker.record[RITZ])
    narrow(exact, rounded_subset(job, worker, size), tracker, krylov, method)


@inline
def run_descents(worker: int, job: DescentJob) -> bool:
    state = job.states[worker]
    write_state(state, SPENT, 0)
    while state[SPENT] < job.launch_work:
        if state[STAGE] == IDLE:
            task = take_ticket(job.tickets, STARTED)
            if task >= job.genes.size * max(job.branches, 1):
                return False
            begin(job, pinned(worker), task)
        before = state[SPENT]
        sync()
        _turn(job, pinned(worker))
        sync()
        if lane() == 0:
            spent = state[SPENT] + _PASS_WORK * state[WIDTH]
            state[SPENT], state[WORK] = spent + _TURN_WORK, state[WORK] + spent - before
        sync()
    return True
