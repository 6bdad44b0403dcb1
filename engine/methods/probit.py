"""Bayesian probit regression on two components of the strongest genes. docs/probit.md states the method."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd
from scipy import special

from genesift.engine.data.scaler import pool
from genesift.engine.data.scaling import CENTRED, Z_SCORES, Pooled, usable_genes
from genesift.engine.data.splits import person_numbers
from genesift.engine.data.study import REFERENCE, SAMPLE, Study
from genesift.engine.errors import InputError, check_count
from genesift.engine.methods.options import ProbitOptions
from genesift.engine.methods.ranking import row_dot
from genesift.engine.model.strategy import (
    Context,
    Equation,
    Findings,
    Model,
    Number,
    Panel,
    Search,
    Strategy,
    UnsearchedSizeError,
    parse_record,
    per_gene,
    with_required,
)
from genesift.engine.names import counted, quoted
from genesift.engine.records import unrecorded
from genesift.engine.stats.calibration import Calibration, calibrate
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.auc import mean_cohort_aucs
from genesift.kernels.probit.predictive import Predictive, predictive
from genesift.kernels.probit.probit_loocv import SWEEP_CHECK, Problem, as_folds, as_sizes, probit_scores, sweep_all
from genesift.kernels.probit.projection import project, strongest_genes
from genesift.kernels.probit.sample import SAMPLER_CHECK, sample_posterior

SCORE_CLIP = 1e-4
"""Scores nearer to 0 or 1 than this are no surer."""


MAX_SIZE = 100_000
_RANGE = re.compile(r"(\d{1,9})(?:\s*(?:-|–|:|\.\.)\s*(\d{1,9})(?::([1-9]\d{0,8}))?)?")


def _probits(scores: Floats) -> Floats:
    return special.ndtri(np.clip(scores, SCORE_CLIP, 1 - SCORE_CLIP))


class _Calibration(msgspec.Struct):
    intercept: Number
    slope: Number


class _Loadings(msgspec.Struct):
    pc1: list[Number]
    pc2: list[Number]


class _Draws(msgspec.Struct):
    intercept: Annotated[list[Number], msgspec.Meta(min_length=1)]
    pc1: list[Number]
    pc2: list[Number]


class _ProbitRecord(msgspec.Struct):
    centre: list[Number]
    loadings: _Loadings
    draws: _Draws
    monte_carlo_error: Number
    calibration: _Calibration


@dataclass(frozen=True, eq=False)
class ProbitModel(Model):
    centre: Floats
    loadings: Floats
    """Genes × 2, scaled so that the training scores have unit standard deviation."""
    draws: Floats
    error: float
    """The Monte Carlo standard error of a score."""
    calibration: Calibration
    """Of Φ⁻¹(score)."""

    def _predict(self, X: Floats) -> Predictive:
        return predictive(self.draws, np.column_stack([row_dot(X - self.centre, pc) for pc in self.loadings.T]))

    def score(self, X: Floats) -> Floats:
        return self._predict(X).mean

    def sample_columns(self, X: Floats) -> dict[str, Floats]:
        mean, low, high = self._predict(X)
        return {"score_low": low, "score_high": high, "probability": self.calibration.apply(_probits(mean))}

    def equation(self) -> Equation:
        """The posterior mean of the linear predictor. Φ of it is not the score."""
        beta = self.draws.mean(axis=0)
        coefficients = self.loadings @ beta[1:]
        return Equation(float(beta[0] - self.centre @ coefficients), coefficients)

    def gene_columns(self) -> dict[str, Floats]:
        return {"coefficient": self.equation().coefficients}

    def to_record(self) -> dict[str, Any]:
        loadings, draws = _Loadings(*self.loadings.T.tolist()), _Draws(*self.draws.T.tolist())
        stored = _ProbitRecord(
            self.centre.tolist(), loadings, draws, float(self.error), _Calibration(*self.calibration)
        )
        return dict(msgspec.to_builtins(stored))


def _columns(stored: msgspec.Struct, rows: int) -> Floats:
    return np.column_stack([per_gene(values, rows, name) for name, values in msgspec.structs.asdict(stored).items()])


def parse_sizes(sizes: str | int | Iterable[int]) -> tuple[int, ...]:
    """``50-250``, ``50-2000:10`` (with a step), ``5,10,20``, or the numbers themselves."""
    numbers: list[Any] = []
    if isinstance(sizes, str):
        for part in sizes.split(","):
            if not (found := _RANGE.fullmatch(part.strip())):
                raise InputError(f"--sizes {quoted(sizes)} is not of the form 50-250, 50-2000:10 or 5,10,20.")
            check_count("sizes", last := int(found[2] or found[1]), 1, MAX_SIZE)
            numbers += range(int(found[1]), last + 1, int(found[3] or 1))
    else:
        numbers += sizes if isinstance(sizes, Iterable) else [sizes]
    if not numbers:
        raise InputError("--sizes holds no size. Give the smallest first, as in 50-250.")
    for number in numbers:
        check_count("sizes", number, 1, MAX_SIZE)
    return tuple(sorted(set(map(int, numbers))))


@dataclass(frozen=True)
class Probit(ProbitOptions, Strategy):
    name = "probit"
    holds_out_in_search = True
    version = 1
    units = Z_SCORES
    kernels = (SWEEP_CHECK, SAMPLER_CHECK)
    mixes_seeds = True
    keeps_required = True

    def __post_init__(self) -> None:
        numbers = parse_sizes(self.sizes)
        if not isinstance(self.sizes, str):
            object.__setattr__(self, "sizes", numbers)

    def units_for(self, training: Study) -> str:
        return self.units if len(training.cohorts) > 1 or training.scaling in (SAMPLE, REFERENCE) else CENTRED

    def sizes_up_to(self, size: int | None, genes: int, required: int) -> list[int]:
        """A limit under the whole range is the only size."""
        allowed = [k for k in parse_sizes(self.sizes) if size is None or k <= size] or [size or 1]
        return sorted({min(max(k, required), genes) for k in allowed})

    def stores_searches(self, *, permuted: bool) -> bool:
        return True

    def search(self, trainings: Iterable[Study], context: Context) -> Iterator[Search]:
        prepared: deque[_Prepared] = deque()
        progress = _Progress(context)

        def problems() -> Iterator[Problem]:
            for training in trainings:
                genes = usable_genes(training)
                pooled = pool(training.with_genes(genes), self.units_for(training))
                required = [genes.tolist().index(gene) for gene in training.required]
                sizes = sorted({k for size in context.sizes for k in self.sizes_up_to(size, len(genes), len(required))})
                patients = person_numbers(training.samples)
                problem = _checked(Problem(pooled.X, pooled.y, sizes, patients, required), training)
                ranked = genes[strongest_genes(pooled.X, pooled.y, sizes[-1], required=required, device=context.device)]
                prepared.append(_Prepared(ranked, len(genes), len(required), sizes, pooled.y, training.cohort_numbers))
                progress.expect(len(sizes) * (int(patients.max()) + 1))
                yield problem

        for held_out in sweep_all(problems(), context.device, progress.advance):
            yield _ProbitSearch(self, prepared.popleft(), held_out)

    def fit(self, pooled: Pooled, training: Study, context: Context, held_out: Floats | None) -> tuple[Model, Floats]:
        X, y, _ = pooled
        if held_out is None:
            problem = _checked(Problem(X, y, [X.shape[1]], person_numbers(training.samples)), training)
            held_out = next(sweep_all([problem], context.device))[0]
        centre, loadings = project(X, y)
        posterior = sample_posterior((X - centre) @ loadings, y, seed=context.seed, device=context.device)
        calibration = calibrate(_probits(held_out), y, training.cohort_numbers)
        return ProbitModel(centre, loadings, posterior.draws, posterior.error, calibration), held_out

    def score_panels(self, pooled: Pooled, training: Study, new: Floats, panels: Ints, context: Context) -> Floats:
        return probit_scores(pooled.X, pooled.y, new, panels, context.device)

    @staticmethod
    def load_model(record: Mapping[str, Any], genes: int) -> Model:
        stored = parse_record(record, _ProbitRecord)
        centre, loadings = per_gene(stored.centre, genes, "centre"), _columns(stored.loadings, genes)
        draws = _columns(stored.draws, len(stored.draws.intercept))
        return ProbitModel(
            centre, loadings, draws, stored.monte_carlo_error, Calibration(*msgspec.structs.astuple(stored.calibration))
        )


def _checked(problem: Problem, training: Study) -> Problem:
    try:
        as_sizes(problem.sizes, *np.shape(problem.X))
        as_folds(problem.patients, np.asarray(problem.y))
    except ValueError as error:
        raise InputError(
            f"{training.cohorts[0].source}: a training set of {counted(len(training), 'sample')} does not suit the "
            f"probit strategy: {error}. Change the samples or --sizes, or pass --validate none."
        ) from None
    return problem


class _Progress:
    """Turns finished regressions into training sets, which may differ in how many they have."""

    def __init__(self, context: Context) -> None:
        self._context, self._sets, self._regressions = context, 0.0, 0

    def expect(self, regressions: int) -> None:
        self._sets, self._regressions = self._sets + 1, self._regressions + regressions

    def advance(self, done: int) -> None:
        share = self._sets * done / max(self._regressions, 1)
        self._sets, self._regressions = self._sets - share, self._regressions - done
        self._context.advance(share)


class _Prepared(NamedTuple):
    ranked: pd.Index
    """The strongest genes on all the training samples, as many as the largest size."""
    usable: int
    required: int
    sizes: list[int]
    y: Bools
    cohorts: Ints


@dataclass(frozen=True)
class ProbitSummary:
    size: int
    search_auc: float
    deviance: float
    """The sum of |score − label|."""
    capped_at: int | None = unrecorded()
    """The number of usable genes, if a larger size was asked for."""


class _ProbitSearch(Search):
    def __init__(self, options: Probit, training: _Prepared, held_out: Floats) -> None:
        self._options, self._training, self._held_out = options, training, held_out
        aucs, deviances = mean_cohort_aucs(held_out, training.y, training.cohorts), np.abs(held_out - training.y).sum(1)
        self._table = pd.DataFrame({"search_auc": aucs, "deviance": deviances}, pd.Index(training.sizes, name="size"))

    def panels(self, size: int | None) -> list[Panel]:
        """The highest AUC, then the least deviance, then the fewest genes. Rounding keeps ties on every device."""
        ranked, usable, required, sizes, *_ = self._training
        choices = self._options.sizes_up_to(size, usable, required)
        if not set(choices) <= set(sizes):
            raise UnsearchedSizeError(f"Not every size up to {size} was scored. List every size in Context.sizes.")
        table = self._table.loc[choices]
        best = choices[np.lexsort((table["deviance"].round(4), -table["search_auc"].round(12)))[0]]
        how = (
            f", the best size from {choices[0]:,} to {choices[-1]:,} by leave-one-out cross-validation"
            if len(choices) > 1
            else ""
        )
        description = with_required(f"the genes of largest |t|{how}", required)
        return [Panel("strongest", tuple(ranked[:best]), description, (), self._held_out[sizes.index(best)])]

    def findings(self, size: int | None, context: Context) -> Findings:
        (ranked, usable, *_), best = self._training, len(self.panels(size)[0].genes)
        auc, deviance = self._table.loc[best].to_numpy()
        capped = any(usable < k <= (size or k) for k in parse_sizes(self._options.sizes))
        return Findings(
            summary=ProbitSummary(best, float(auc), float(deviance), usable if capped else None),
            genes=pd.DataFrame({"rank": np.arange(len(ranked)) + 1}, ranked),
            tables={"sizes.csv": self._table.assign(chosen=self._table.index == best).reset_index()},
        )
