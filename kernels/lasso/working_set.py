"""Solves a task at one penalty. Its working set is the genes in the model, and the candidates that should be."""

import math
from typing import NamedTuple

from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.lanes import dot, fill, inline, lane, lane_sum, routine, strided, sync
from genesift.kernels.lasso.likelihoods import Likelihood, write_residuals
from genesift.kernels.lasso.newton import (
    SLOPES,
    Quadratic,
    newton_step,
    term_norm,
    worst_violation,
    write_predictors,
    write_slopes,
)

TOLERANCE = 1e-9
"""Of the Karush–Kuhn–Tucker conditions, as a share of the penalty. Values closer than this are tied."""
ADMITTED_AT_ONCE = 16
MAX_NEWTON_STEPS = 200
_FORCING = 0.03
"""A quadratic model is solved until its violation is this share of the true one, or less near the solution."""
_SAME_STRENGTH, _SAME_GENE = 1e-4, 1.0 - 1e-9
"""Two genes are duplicates if their slopes agree to the first, and their squared correlation reaches the second."""

OPTIMAL, MOVED, FULL, STUCK = range(4)
"""How a solve ended: with nothing to do, at a new solution, for want of room, or without converging."""


class WorkingSet(NamedTuple):
    profiles: Floats
    """Genes × all samples."""
    order: Ints
    """Where each of the task's samples is among all."""
    residuals: Floats
    """Classes × all samples, and centred, so that their product with a profile needs no centring of the gene."""
    members: Ints
    """The gene of each term. In place of the intercept's stands the number of terms."""
    candidates: Ints
    strengths: Floats
    """For each candidate, the norm of its slopes, or 0 once it cannot be admitted."""


@inline
def load_gene(model: Likelihood, genes: WorkingSet, gene: int, row: Floats) -> None:
    profile = genes.profiles[gene]
    for i in strided(model.samples):
        row[i] = profile[genes.order[i]]
    mean = dot(row, model.weights, model.samples)
    for i in strided(model.samples):
        row[i] -= mean


@routine
def evaluate(model: Likelihood, own: Quadratic, genes: WorkingSet) -> None:
    """The residuals of the current coefficients."""
    write_predictors(own.design, own.coefficients, genes.members[0], model.samples, own.changes)
    write_residuals(model, own.changes)
    for k in range(model.residuals.shape[0]):
        fill(genes.residuals[k], 0.0, genes.residuals.shape[1])
        total = 0.0
        for i in strided(model.samples):
            total += model.residuals[k, i]
        total = lane_sum(total)
        for i in strided(model.samples):
            genes.residuals[k, genes.order[i]] = model.residuals[k, i] - total * model.weights[i]
    sync()


@inline
def strength(genes: WorkingSet, gene: int) -> float:
    """A gene belongs in the model if this exceeds the penalty."""
    squares = 0.0
    for k in range(genes.residuals.shape[0]):
        squares += dot(genes.profiles[gene], genes.residuals[k], genes.residuals.shape[1]) ** 2
    return math.sqrt(squares)


@inline
def _evict_zeros(model: Likelihood, own: Quadratic, members: Ints) -> None:
    classes, terms = own.changes.shape[0], members[0]
    for term in range(terms - 1, 0, -1):
        if term_norm(own.coefficients, term, classes) == 0.0:
            terms -= 1
            for i in strided(model.samples):
                own.design[term, i] = own.design[terms, i]
            sync()
            if lane() == 0:
                members[0], members[term] = terms, members[terms]
                for k in range(classes):
                    own.coefficients[term * classes + k] = own.coefficients[terms * classes + k]
            sync()


@routine
def _is_duplicate(model: Likelihood, own: Quadratic, terms: int, value: float) -> bool:
    """Whether the row after the last term repeats a term. The solver would share one coefficient between them."""
    for term in range(1, terms):
        if abs(term_norm(own.rows[SLOPES], term, own.changes.shape[0]) - value) <= _SAME_STRENGTH * value:
            both, old, new = 0.0, 0.0, 0.0
            for i in strided(model.samples):
                a, b, weight = own.design[term, i], own.design[terms, i], model.weights[i]
                both, old, new = both + weight * a * b, old + weight * a * a, new + weight * b * b
            if lane_sum(both) ** 2 >= _SAME_GENE * lane_sum(old) * lane_sum(new):
                return True
    return False


@inline
def _write_strengths(genes: WorkingSet, count: int, limit: float) -> None:
    for c in range(count):
        value = strength(genes, genes.candidates[c])
        if value > limit:
            for term in range(1, genes.members[0]):
                if genes.members[term] == genes.candidates[c]:
                    value = 0.0
        if lane() == 0:
            genes.strengths[c] = value
    sync()


@routine
def _admit(model: Likelihood, own: Quadratic, genes: WorkingSet, count: int, limit: float) -> bool:
    """Add the strongest candidates over the limit, the earlier gene first in a tie. False if there is no room."""
    members, classes = genes.members, own.changes.shape[0]
    _write_strengths(genes, count, limit)
    most = members[0] + ADMITTED_AT_ONCE
    while members[0] < most:
        terms, best, value, bar = members[0], -1, 0.0, limit
        for c in range(count):
            if genes.strengths[c] > bar:
                best, value = c, genes.strengths[c]
                bar = value * (1.0 + TOLERANCE)
        if best < 0:
            break
        if terms == members.size:
            return False
        load_gene(model, genes, genes.candidates[best], own.design[terms])
        write_slopes(model, own, terms)
        duplicate = _is_duplicate(model, own, terms, value)
        if lane() == 0:
            genes.strengths[best] = 0.0
            if not duplicate:
                members[0], members[terms] = terms + 1, genes.candidates[best]
                for k in range(classes):
                    own.coefficients[terms * classes + k] = 0.0
        sync()
    return True


@routine
def solve(model: Likelihood, own: Quadratic, genes: WorkingSet, count: int, penalty: float) -> int:
    """Minimise over the members and the first ``count`` candidates. The residuals must be current, and stay so."""
    for step in range(MAX_NEWTON_STEPS):
        _evict_zeros(model, own, genes.members)
        for term in range(genes.members[0]):
            write_slopes(model, own, term)
        if not _admit(model, own, genes, count, penalty * (1.0 + TOLERANCE)):
            return FULL
        violation = worst_violation(own, genes.members[0], penalty) / penalty
        if violation <= TOLERANCE:
            return MOVED if step else OPTIMAL
        enough = max(violation * min(_FORCING, violation), 0.1 * TOLERANCE)
        newton_step(model, own, genes.members[0], penalty, enough * penalty)
        evaluate(model, own, genes)
    return STUCK
