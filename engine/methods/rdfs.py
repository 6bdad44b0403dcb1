"""Random depth-first search on PC1. docs/rdfs.md states the method."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, tee
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd

from genesift.engine.data.outcome import Outcome, Target, Y
from genesift.engine.data.scaler import pool
from genesift.engine.data.scaling import MIN_MAX, Pooled, no_usable_gene
from genesift.engine.data.splits import PatientFolds
from genesift.engine.data.study import Study
from genesift.engine.methods.one_against_rest import against_rest
from genesift.engine.methods.options import RdfsOptions
from genesift.engine.methods.ranking import (
    CohortTestCache,
    LinearModel,
    class_differences,
    fit_signed_mean,
    row_dot,
    signed_mean_scores,
)
from genesift.engine.model.strategy import (
    Context,
    Equation,
    Findings,
    Model,
    Number,
    Panel,
    Search,
    Strategy,
    parse_record,
    per_gene,
)
from genesift.engine.names import counted
from genesift.engine.records import named_for_metric, unrecorded
from genesift.engine.stats.differential import CohortCounts, CohortTests, agreement_rule, consensus
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.draws import task_key
from genesift.kernels.pc1.descend import DESCENT_CHECK, Descents, Problem, descend_all
from genesift.kernels.pc1.descent import MIN_GAIN
from genesift.kernels.pc1.panels import pc1_scores

KEEP_RULES = {"majority": "in at least half of the runs", "persistent": "in every run"}
RUN_PARTS = 10
"""A run leaves one part in this many of the training samples out of its search."""
MIN_RUN_SAMPLES = 4
FALLBACK_CANDIDATES = 50
"""How many of the strongest genes are searched when fewer than two are consistent."""


@dataclass(frozen=True, eq=False)
class Pc1Model(Model):
    """The first principal component as a score: (x − μ)·L."""

    centre: Floats
    loadings: Floats
    """Of unit length, and pointing toward the cases, a higher risk or a higher trait."""

    def score(self, X: Floats) -> Floats:
        return row_dot(X - self.centre, self.loadings)

    def to_record(self) -> dict[str, Any]:
        return {"centre": self.centre.tolist(), "loadings": self.loadings.tolist()}

    def equation(self) -> Equation:
        return Equation(-float(self.centre @ self.loadings), self.loadings)

    def gene_columns(self) -> dict[str, Floats]:
        return {"loading": self.loadings}


def fit_pc1(X: Floats, y: Target) -> Pc1Model:
    centre = X.mean(axis=0)
    loadings = np.linalg.svd(X - centre, full_matrices=False)[2][0]
    return Pc1Model(centre, loadings if class_differences(X, y) @ loadings >= 0 else -loadings)


class _Pc1Record(msgspec.Struct):
    centre: list[Number]
    loadings: list[Number]


@dataclass(frozen=True)
class Rdfs(RdfsOptions, Strategy):
    name = "rdfs"
    version = 2
    units = MIN_MAX
    kernels = (DESCENT_CHECK,)
    mixes_seeds = True
    keeps_required = True
    outcomes = (Outcome,)

    def variant(self, study: Study) -> tuple[str, ...]:
        return () if agreement_rule(len(study.cohorts)).veto else ("scaled agreement",)

    def search(self, trainings: Iterable[Study], context: Context) -> Iterator[Search]:
        others = iter(trainings)
        first = next(others)
        trainings = chain([first], others)
        if not first.outcome.score_shape:
            return self._search(trainings, context)
        # The classes share a run's descents, so that several cost about what two do.
        (classes,) = first.outcome.score_shape
        each = replace(self, branches=-(-self.branches // classes))
        return against_rest(each._search, trainings, context.part(1 / classes))

    def _search(self, trainings: Iterable[Study], context: Context) -> Iterator[Search]:
        cache = CohortTestCache(context.device)
        ahead, behind = tee(
            self._filter(one, cache, own.seed) for one, own in zip(trainings, context.each(), strict=False)
        )
        problems = (
            Problem(one.pooled.X[rows], one.pooled.y[rows], key, one.required if one.required.any() else None)
            for one in ahead
            for key, rows in one.runs
        )
        each = self.runs * self.branches
        descents = descend_all(problems, self.branches, context.device, lambda done: context.advance(done / each))
        for one in behind:
            yield _RdfsSearch(self, one, [_best(next(descents), rows) for _, rows in one.runs])

    def fit(self, pooled: Pooled, training: Study, context: Context, held_out: Floats | None) -> tuple[Model, Floats]:
        model = fit_signed_mean(pooled) if training.outcome.score_shape else fit_pc1(pooled.X, pooled.y)
        return model, model.score(pooled.X)

    def score_panels(self, pooled: Pooled, training: Study, new: Floats, panels: Ints, context: Context) -> Floats:
        if training.outcome.score_shape:
            return signed_mean_scores(pooled, new, panels)
        return pc1_scores(pooled.X, pooled.y, new, panels, context.device)

    @staticmethod
    def load_model(record: Mapping[str, Any], genes: int) -> Model:
        if "coefficients" in record:
            return LinearModel.from_record(record, genes)
        stored = parse_record(record, _Pc1Record)
        return Pc1Model(per_gene(stored.centre, genes, "centre"), per_gene(stored.loadings, genes, "loadings"))

    def _filter(self, training: Study, cache: CohortTestCache, seed: int) -> "_Filtered":
        genes, tests = training.cohorts[0].genes, cache.of(training)
        table = consensus(genes, list(tests.values()), agreement_rule(len(tests)))
        if table.empty:
            raise no_usable_gene(training)
        consistent = table[table["consistent"]]
        chosen = consistent if len(consistent) >= 2 else table[:FALLBACK_CANDIDATES]
        searched = chosen["gene"].tolist()[: self.candidates]
        searched += sorted(set(training.required) - set(searched))
        # A fold may leave a required gene without a test.
        chosen = table.set_index("gene")[["z", "up", "down"]].reindex(searched, fill_value=0)
        chosen = chosen.assign(rank=np.arange(len(chosen)) + 1).sort_index()
        samples, outcome = training.samples, training.outcome
        keys = [task_key(seed, "run", k) for k in range(self.runs)]
        return _Filtered(
            candidates=chosen[["rank", "z", "up", "down"]],
            required=chosen.index.isin(training.required),
            consistent=len(consistent),
            by_chance=float(table["chance"].sum()),
            pooled=pool(training.with_genes(chosen.index), self.units),
            samples=samples,
            runs=[(task_key(seed, k), _run_samples(samples, outcome, key)) for k, key in enumerate(keys)],
            genes=genes,
            tests=tests,
            outcome=outcome,
        )


def _run_samples(samples: pd.DataFrame, outcome: Outcome, key: int) -> Bools:
    """All but one part of the patients, or all of them if none can be spared."""
    used = PatientFolds(samples, outcome).deal(RUN_PARTS, key) > 0
    enough = used.sum() >= MIN_RUN_SAMPLES and outcome.has_contrast(samples["y"].to_numpy()[used])
    return used if enough else np.ones(len(samples), bool)


class _Filtered(NamedTuple):
    """A training set on its candidates, ready for its descents."""

    candidates: pd.DataFrame
    """Indexed by gene, in the order of the names and of ``pooled``'s columns."""
    required: Bools
    consistent: int
    by_chance: float
    pooled: Pooled
    samples: pd.DataFrame
    runs: list[tuple[int, Bools]]
    """Each run's random key and samples."""
    genes: pd.Index
    tests: dict[str, CohortTests]
    """Of all those genes, by cohort."""
    outcome: Outcome


class Run(NamedTuple):
    """A run's best descent."""

    samples: Bools
    kept: Bools
    t: float
    removed: Ints
    """Columns, in the order of their removal."""


def _best(descents: Descents, samples: Bools) -> Run:
    """The descent of highest t. Ties go to fewer genes, and then to the genes' names."""
    tied = np.flatnonzero(descents.t >= descents.t.max() * (1 - MIN_GAIN))
    best = min(tied, key=lambda k: (descents.masks[k].sum(), (~descents.masks[k]).tobytes()))
    removed = descents.removed[best]
    return Run(samples, descents.masks[best].copy(), float(descents.t[best]), removed[removed >= 0].astype(np.int64))


@named_for_metric
@dataclass(frozen=True, eq=False)
class RdfsSummary:
    consistent_genes: int
    expected_by_chance: float
    candidates: int
    search_metric_90: float
    """The mean metric of a run's genes on the samples that it searched."""
    search_metric_10: float
    """And on the other training samples."""
    persistent_by_runs: list[int]
    branches: int = unrecorded()
    runs: list[Run] = unrecorded()
    cohorts: list[CohortCounts] = unrecorded()
    votes: pd.DataFrame = unrecorded()
    """For each usable gene, the numbers of cohorts in which it is ``up`` and ``down``."""
    tests: pd.DataFrame = unrecorded()
    """Of the candidates in each cohort, strongest first."""
    pooled: Pooled = unrecorded()
    signature: Bools = unrecorded()
    """Over the columns of ``pooled``."""
    samples: pd.DataFrame = unrecorded()
    outcome: Outcome = unrecorded()


class _RdfsSearch(Search):
    def __init__(self, options: Rdfs, training: _Filtered, runs: list[Run]) -> None:
        self._options, self._training, self._runs = options, training, runs
        self._counts = np.sum([run.kept for run in runs], axis=0)

    def panels(self, size: int | None) -> list[Panel]:
        return [self._panel(rule, size) for rule in sorted(KEEP_RULES, key=lambda rule: rule != self._options.keep)]

    def _panel(self, rule: str, size: int | None) -> Panel:
        runs, description, cautions = len(self._runs), f"the genes {KEEP_RULES[rule]}", []
        required = self._training.required
        columns = np.flatnonzero(self._counts >= (runs if rule == "persistent" else runs / 2))
        if len(columns) < 2:
            cautions.append(f"Fewer than two genes were {KEEP_RULES[rule]}, so the most frequent were taken.")
            columns = np.sort(np.argsort(-self._counts, kind="stable")[: min(2, np.count_nonzero(self._counts))])
            description = f"the most frequent genes, as fewer than two were {KEEP_RULES[rule]}"
        if size is not None and len(columns) > size:
            ranks = self._training.candidates["rank"].to_numpy()
            columns, cautions = strongest_kept(self._counts, ranks - required * (ranks.max() + 1), size), []
            most = "differ most between the classes" if self._training.outcome.has_controls else "have the largest |z|"
            description = f"the genes that any run kept, cut to the {size} that {most}"
        description += f", with {counted(int(required.sum()), 'required gene')} among them" if required.any() else ""
        return Panel(rule, tuple(self._training.candidates.index[columns]), description, tuple(cautions))

    def _run_table(self) -> pd.DataFrame:
        (X, y, _), cohorts, rows = self._training.pooled, pd.factorize(self._training.samples["cohort"])[0], []
        outcome, own = self._training.outcome, self._training.samples["y"].to_numpy()
        persistent = np.logical_and.accumulate([run.kept for run in self._runs]).sum(axis=1)
        for k, (used, kept, t, _) in enumerate(self._runs):
            scores = fit_pc1(X[np.ix_(used, kept)], y[used]).score(X[:, kept])
            inside, outside = (_mean_metric(outcome, scores[part], own[part], cohorts[part]) for part in (used, ~used))
            rows.append((k + 1, kept.sum(), t, inside, outside, persistent[k]))
        metrics = (f"search_{outcome.metric_key}_{share}" for share in (90, 10))
        return pd.DataFrame(rows, columns=["run", "genes", "t", *metrics, "persistent_so_far"])

    def findings(self, size: int | None, context: Context) -> Findings:
        training, runs, frequency = self._training, self._run_table(), self._counts / len(self._runs)
        genes = pd.DataFrame({"frequency": frequency, "persistent": frequency == 1}, training.candidates.index)
        candidates = training.candidates.join(genes).sort_values("frequency", ascending=False, kind="stable")
        ranked = training.candidates["rank"].sort_values().index
        columns = training.genes.get_indexer(ranked)
        votes = consensus(training.genes, list(training.tests.values()), agreement_rule(len(training.tests)))
        inside, outside = runs.filter(like="search_").mean()
        summary = RdfsSummary(
            consistent_genes=training.consistent,
            expected_by_chance=training.by_chance,
            candidates=len(genes),
            search_metric_90=inside,
            search_metric_10=outside,
            persistent_by_runs=runs["persistent_so_far"].tolist(),
            branches=self._options.branches,
            runs=self._runs,
            cohorts=[tests.counts(cohort) for cohort, tests in training.tests.items()],
            votes=votes[["up", "down"]],
            tests=pd.concat(tests.take(columns).table(cohort, ranked) for cohort, tests in training.tests.items()),
            pooled=training.pooled,
            signature=genes.index.isin(self.panels(size)[0].genes),
            samples=training.samples,
            outcome=training.outcome,
        )
        return Findings(summary, genes, {"runs.csv": runs, "candidates.csv": candidates.reset_index()})


def _mean_metric(outcome: Outcome, scores: Floats, y: Y, cohorts: Ints) -> float:
    metrics = [outcome.metric(scores[rows], y[rows]) for rows in outcome.with_contrast(y, cohorts).values()]
    return float(np.mean(metrics)) if metrics else np.nan


def strongest_kept(counts: Ints, ranks: Ints, size: int) -> Ints:
    """The columns, in order, of the ``size`` best-ranked candidates that any run kept.

    ``counts`` says how many runs kept each candidate, and ``ranks`` has no ties. One run is enough: strong genes
    can replace each other and so split the vote, while a frequent gene may only cancel the noise of others.
    """
    kept = np.flatnonzero(counts)
    return np.sort(kept[np.argsort(ranks[kept])[:size]])
