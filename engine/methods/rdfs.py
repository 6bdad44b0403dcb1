"""Random depth-first search on PC1. docs/rdfs.md states the method."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import chain, cycle, tee
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
import pandas as pd

from genesift.engine.data.batch_panels import on_candidates
from genesift.engine.data.outcome import Outcome, Target, Y
from genesift.engine.data.scaler import pool
from genesift.engine.data.scaling import MIN_MAX, Pooled, no_usable_gene
from genesift.engine.data.split_batch import SplitBatch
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
from genesift.engine.methods.shortlist import REJECTED, SHORTLIST, Listed, Shortlist
from genesift.engine.model.batched import Batched
from genesift.engine.model.strategy import (
    Context,
    Equation,
    Findings,
    Model,
    Number,
    Panel,
    Search,
    parse_record,
    per_gene,
)
from genesift.engine.names import counted
from genesift.engine.records import named_for_metric, unrecorded
from genesift.engine.stats.differential import CohortCounts, CohortTests, Screen, agreement_rule, consensus
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.draws import task_key
from genesift.kernels.pc1.descend import DESCENT_CHECK, Descents, descend_all
from genesift.kernels.pc1.layout import Problem
from genesift.kernels.pc1.panels import pc1_scores
from genesift.kernels.pc1.screening import MIN_GAIN

KEEP_RULES = {"majority": "in at least half of the runs", "persistent": "in every run"}
RUN_PARTS = 10
"""A run leaves one part in this many of the training samples out of its search."""
MIN_RUN_SAMPLES = 4
FALLBACK_CANDIDATES = 50
"""How many of the strongest genes are searched when fewer than two are consistent."""
_TEST_SECONDS, _RUN_SECONDS, _DESCENT_SECONDS, _DESCENT_POWER = 8e-9, 0.3e-3, 0.4e-6, 1.25
"""On one core: a gene's test in one cohort, the set-up of a run, and a descent, by a power of its candidates."""
_LISTING_SECONDS = 1e-7
"""On one core: the scaling and ranking of a listed gene's value."""
_Runs: TypeAlias = list[tuple[int, Bools]]
"""Each run's random key and samples."""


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
class Rdfs(RdfsOptions, Batched):
    name = "rdfs"
    version = 3
    units = MIN_MAX
    kernels = (DESCENT_CHECK,)
    mixes_seeds = True
    keeps_required = True
    outcomes = (Outcome,)

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"branches": self.descents, "candidates": self.most_candidates}

    def variant(self, study: Study) -> tuple[str, ...]:
        return () if agreement_rule(len(study.cohorts)).veto else ("scaled agreement",)

    def stores_searches(self, *, permuted: bool) -> bool:
        return True

    def search(self, trainings: Iterable[Study], context: Context) -> Iterator[Search]:
        others = iter(trainings)
        first = next(others)
        trainings = chain([first], others)
        if not first.outcome.score_shape:
            return self._search(trainings, context)
        # The classes share a run's descents, so that several cost about what two do.
        (classes,) = first.outcome.score_shape
        each = replace(self, branches=-(-self.descents // classes))
        return against_rest(each._search, trainings, context.part(1 / classes))

    def _search(self, trainings: Iterable[Study], context: Context) -> Iterator[Search]:
        tests = CohortTestCache(context.device)
        ahead, behind = tee(
            self._filter(one, tests, own.seed) for one, own in zip(trainings, context.each(), strict=False)
        )
        found = self._descend(((one.shortlist, one.runs) for one in ahead), context)
        for one in behind:
            yield _RdfsSearch(self, one, [_best(next(found), rows) for _, rows in one.runs])

    def _descend(self, trainings: Iterable[tuple[Shortlist, _Runs]], context: Context) -> Iterator[Descents]:
        searched = ((one.on_searched(), one.required[one.searched], runs) for one, runs in trainings)
        problems = (
            Problem(X[rows], y[rows], key, required if required.any() else None)
            for (X, y, _), required, runs in searched
            for key, rows in runs
        )
        each = self.runs * self.descents
        return descend_all(problems, self.descents, context.device, lambda done: context.advance(done / each))

    def searches_batches(self, study: Study) -> bool:
        return type(self).search is Rdfs.search and not study.outcome.score_shape

    def search_batch(self, batch: SplitBatch, context: Context) -> list[list[Ints]]:
        samples, outcome = batch.tables.samples, batch.study.outcome
        dealer = cache(lambda rows: PatientFolds(samples[np.frombuffer(rows, bool)], outcome))
        runs = [
            _runs(dealer(member.training.tobytes()), member.y[member.training], outcome, own.seed, self.runs)
            for member, own in zip(batch.members, context.each(), strict=False)
        ]
        ahead, behind = tee(self._shortlists(batch, sized=any(context.sizes)))
        found, panels = self._descend(zip((one for _, one in ahead), runs, strict=True), context), []
        for (columns, shortlist), parts in zip(behind, runs, strict=True):
            votes = shortlist.votes([_best(next(found), rows).kept for _, rows in parts])
            panels.append([columns[votes.panel(self.keep, size, fill=not self.paper)] for size in context.sizes])
        return panels

    def search_seconds(self, batch: SplitBatch) -> float:
        """The candidates are counted, since correlated genes give permutations far more than chance would."""
        tests = len(batch) * len(batch.genes) * _TEST_SECONDS * len(batch.rows.cohorts)
        listed = [one for block in _blocks(batch) for one in self._screened(block)]
        ranks = 0 if self.paper else _LISTING_SECONDS * len(batch.study) * sum(len(one.columns) for one in listed)
        descents = _DESCENT_SECONDS * sum(one.candidates for one in listed)
        return float(tests + ranks + self.runs * (len(batch) * _RUN_SECONDS + self.descents * descents))

    def _shortlists(self, batch: SplitBatch, *, sized: bool) -> Iterator[tuple[Ints, Shortlist]]:
        """Each member's, with its columns."""
        cohorts = batch.study.cohort_numbers
        for block in _blocks(batch):
            listed = list(self._screened(block))
            scaled = on_candidates(block, [one.columns for one in listed], self.units)
            for member, one, pooled in zip(block.members, listed, scaled, strict=True):
                # Ranks fill a size, and choose the candidates unless those are just the genes that passed.
                by_evidence = not self.paper and (sized or one.passed.sum() != one.candidates)
                yield one.columns, Shortlist.of(one, pooled, cohorts[member.training], by_evidence=by_evidence)

    def _screened(self, block: SplitBatch) -> Iterator[Listed]:
        (t, degrees), required = block.cohort_tests(), np.flatnonzero(block.required)
        counts, sizes = block.moments.counts, block.moments.sizes
        screens = [
            Screen(sizes[k % len(sizes)], counts[k % len(counts)], own, block.genes) for k, own in enumerate(degrees)
        ]
        for own, screen in zip(t, cycle(screens)):
            if not screen.usable.any():
                raise no_usable_gene(block.study)
            yield self._listed(screen.consistent(own), partial(screen.strongest, own), required)

    def _listed(self, consistent: Ints, strongest: Callable[[int], Ints], required: Ints) -> Listed:
        """The consistent genes, and the strongest others where they are too few. Both come strongest first."""
        passed = consistent if len(consistent) >= 2 else consistent[:0]
        candidates = min(len(passed) or FALLBACK_CANDIDATES, self.most_candidates)
        length = candidates if self.paper else max(SHORTLIST, candidates)
        ranked = passed if len(passed) >= length else pd.unique(np.append(passed, strongest(length)))
        ranked = pd.unique(np.append(ranked[:length], required))
        columns, ranks = np.sort(ranked), np.argsort(ranked) + 1
        return Listed(columns, ranks, ranks <= min(len(passed), length), np.isin(columns, required), candidates)

    def fit_model(self, pooled: Pooled, training: Callable[[], Study], context: Context) -> Model:
        if type(self).fit is not Rdfs.fit:
            return super().fit_model(pooled, training, context)
        return fit_pc1(pooled.X, pooled.y)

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

    def _filter(self, training: Study, known: CohortTestCache, seed: int) -> "_Filtered":
        genes, tests = training.cohorts[0].genes, known.of(training)
        table = consensus(genes, list(tests.values()), agreement_rule(len(tests)))
        if table.empty:
            raise no_usable_gene(training)
        order, required = genes.get_indexer(pd.Index(table["gene"])), np.flatnonzero(genes.isin(training.required))
        listed = self._listed(order[table["consistent"].to_numpy()], lambda count: order[:count], required)
        names = genes[listed.columns].rename("gene")
        pooled = pool(training.with_genes(names), self.units)
        shortlist = Shortlist.of(listed, pooled, training.cohort_numbers, by_evidence=not self.paper)
        # A fold may leave a required gene without a test.
        statistics = table.set_index("gene")[["z", "up", "down"]].reindex(
            genes[listed.columns].rename("gene"), fill_value=0
        )
        samples, outcome = training.samples, training.outcome
        return _Filtered(
            listed=statistics.assign(rank=shortlist.ranks)[["rank", "z", "up", "down"]],
            shortlist=shortlist,
            consistent=int(table["consistent"].sum()),
            by_chance=float(table["chance"].sum()),
            samples=samples,
            runs=_runs(PatientFolds(samples, outcome), training.y, outcome, seed, self.runs),
            genes=genes,
            tests=tests,
            outcome=outcome,
        )


def _blocks(batch: SplitBatch) -> Iterable[SplitBatch]:
    return batch.blocks(len(batch.genes) * len(batch.rows.cohorts) // 4)


def _runs(dealer: PatientFolds, y: Y, outcome: Outcome, seed: int, count: int) -> _Runs:
    """A run takes all but one part of the patients, or all of them if none can be spared."""
    keys, deals = _run_keys(seed, count)
    return [
        (key, used if used.sum() >= MIN_RUN_SAMPLES and outcome.has_contrast(y[used]) else np.ones_like(used))
        for key, used in zip(keys, dealer.deals(RUN_PARTS, deals, y) > 0, strict=True)
    ]


@lru_cache(16)
def _run_keys(seed: int, count: int) -> tuple[list[int], list[int]]:
    """Of each run's descents, and of its samples."""
    return [task_key(seed, k) for k in range(count)], [task_key(seed, "run", k) for k in range(count)]


class _Filtered(NamedTuple):
    """A training set on its candidates, ready for its descents."""

    listed: pd.DataFrame
    """Indexed by gene, in the order of the names and of the shortlist."""
    shortlist: Shortlist
    consistent: int
    by_chance: float
    samples: pd.DataFrame
    runs: _Runs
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
    absent = ~descents.masks[tied]
    fewest = np.flatnonzero((counts := absent.sum(axis=1)) == counts.max())
    best = tied[fewest[absent[fewest].view(f"S{absent.shape[1]}").argmin()]]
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
    """The candidates' values."""
    signature: Floats = unrecorded()
    """Those of the signature's genes."""
    samples: pd.DataFrame = unrecorded()
    outcome: Outcome = unrecorded()


class _RdfsSearch(Search):
    def __init__(self, options: Rdfs, training: _Filtered, runs: list[Run]) -> None:
        self._options, self._training, self._runs = options, training, runs
        self._votes = training.shortlist.votes([run.kept for run in runs])

    def panels(self, size: int | None) -> list[Panel]:
        return [self._panel(rule, size) for rule in sorted(KEEP_RULES, key=lambda rule: rule != self._options.keep)]

    def _panel(self, rule: str, size: int | None) -> Panel:
        description, cautions = f"the genes {KEEP_RULES[rule]}", []
        required, paper = self._votes.required, self._options.paper
        columns = self._votes.panel(rule, size, fill=not paper)
        if size and not paper:
            description = f"the genes of best rank, where a gene that no run kept counts at {REJECTED} times its rank"
        elif len(columns) < len(self._votes.kept(rule)):
            most = "differ most between the classes" if self._training.outcome.has_controls else "have the largest |z|"
            description = f"the genes that any run kept, cut to the {size} that {most}"
        elif len(self._votes.qualified(rule)) < 2:
            cautions.append(f"Fewer than two genes were {KEEP_RULES[rule]}, so the most frequent were taken.")
            description = f"the most frequent genes, as fewer than two were {KEEP_RULES[rule]}"
        description += f", with {counted(int(required.sum()), 'required gene')} among them" if required.any() else ""
        return Panel(rule, tuple(self._training.listed.index[columns]), description, tuple(cautions))

    def _run_table(self) -> pd.DataFrame:
        X, y, _ = self._training.shortlist.on_searched()
        cohorts, rows = pd.factorize(self._training.samples["cohort"])[0], []
        outcome, own = self._training.outcome, self._training.samples["y"].to_numpy()
        persistent = np.logical_and.accumulate([run.kept for run in self._runs]).sum(axis=1)
        for k, (used, kept, t, _) in enumerate(self._runs):
            scores = fit_pc1(X[np.ix_(used, kept)], y[used]).score(X[:, kept])
            inside, outside = (_mean_metric(outcome, scores[part], own[part], cohorts[part]) for part in (used, ~used))
            rows.append((k + 1, kept.sum(), t, inside, outside, persistent[k]))
        metrics = (f"search_{outcome.metric_key}_{share}" for share in (90, 10))
        return pd.DataFrame(rows, columns=["run", "genes", "t", *metrics, "persistent_so_far"])

    def findings(self, size: int | None, context: Context) -> Findings:
        training, runs, frequency = self._training, self._run_table(), self._votes.counts / len(self._runs)
        genes = pd.DataFrame({"frequency": frequency, "persistent": frequency == 1}, training.listed.index)
        shortlist = training.shortlist
        candidates = training.listed.join(genes)[shortlist.searched]
        ranked = candidates["rank"].sort_values().index
        candidates = candidates.sort_values("frequency", ascending=False, kind="stable")
        columns = training.genes.get_indexer(ranked)
        votes = consensus(training.genes, list(training.tests.values()), agreement_rule(len(training.tests)))
        inside, outside = runs.filter(like="search_").mean()
        summary = RdfsSummary(
            consistent_genes=training.consistent,
            expected_by_chance=training.by_chance,
            candidates=len(candidates),
            search_metric_90=inside,
            search_metric_10=outside,
            persistent_by_runs=runs["persistent_so_far"].tolist(),
            branches=self._options.descents,
            runs=self._runs,
            cohorts=[tests.counts(cohort) for cohort, tests in training.tests.items()],
            votes=votes[["up", "down"]],
            tests=pd.concat(tests.take(columns).table(cohort, ranked) for cohort, tests in training.tests.items()),
            pooled=shortlist.on_searched(),
            signature=shortlist.pooled.X[:, genes.index.isin(self.panels(size)[0].genes)],
            samples=training.samples,
            outcome=training.outcome,
        )
        return Findings(summary, genes, {"runs.csv": runs, "candidates.csv": candidates.reset_index()})


def _mean_metric(outcome: Outcome, scores: Floats, y: Y, cohorts: Ints) -> float:
    metrics = [outcome.metric(scores[rows], y[rows]) for rows in outcome.with_contrast(y, cohorts).values()]
    return float(np.mean(metrics)) if metrics else np.nan
