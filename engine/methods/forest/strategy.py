"""The stages, stepwise selection by random forests, and the paper's comparison of the stages. See docs/forest.md."""

import math
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, tee
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from genesift.engine.data.scaler import pool
from genesift.engine.data.scaling import MIN_MAX, Pooled
from genesift.engine.data.study import SAMPLE, Study
from genesift.engine.errors import InputError
from genesift.engine.methods.forest.engines import check_engine, make_engine
from genesift.engine.methods.forest.model import ForestModel, InnerCv, load_forest, platform_shifts
from genesift.engine.methods.forest.stages import Stages, StageSummary, run_stages
from genesift.engine.methods.options import StepwiseOptions
from genesift.engine.methods.shortlist import REJECTED, best_ranked, evidence_ranks
from genesift.engine.model.strategy import Context, Findings, Model, Panel, Search, Strategy
from genesift.engine.names import counted
from genesift.engine.records import Estimate, as_record, inline, unrecorded
from genesift.engine.stats.metrics import Validation
from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.draws import task_key
from genesift.kernels.forest.grower import FOREST_CHECK, MAX_SAMPLES, Grower, Problem, Subset
from genesift.kernels.forest.job import SHIFT_GROUPS

GeneSet: TypeAlias = tuple[int, ...]
"""Rising numbers of candidates, which are in the order of their names."""
MAX_GENES = 20
ADDITIONS_TRIED = 10
"""A step tries only so many of the strongest candidates. The best of more is more often the luckiest."""
BAG_FACTOR = 2
"""A tree draws this many times √n of the n samples. Grown to purity on all of them, it learns its cohorts' noise."""
_DECIMALS = 12
"""Scores that agree this far differ by the order of a sum alone."""
SEARCHES_AT_ONCE = 16
ADDITION_SHARE = 0.15
"""The number of steps is not known ahead, so an addition counts as this share of the progress that is left."""
MAX_TREE_SAMPLES = 100_000_000
"""Trees times samples, which bounds the size of signature.json."""
_VOTES_AT_ONCE = 4_000_000
METRICS = ("accuracy", "sensitivity", "specificity", "mcc", "auc")
_ENDS = ("", "_low", "_high")


class Step(NamedTuple):
    action: str
    """``add`` or ``drop``."""
    gene: int
    genes: GeneSet
    """After the step."""


class Stepwise:
    """One search. ``pending`` lists the sets that it waits for, and is empty once it has ended."""

    def __init__(self, candidates: int, required: GeneSet = (), ranks: Ints | None = None) -> None:
        """With the candidates' ``ranks``, an addition is one of the ``ADDITIONS_TRIED`` best that are not members."""
        self._required, self._tried = required, candidates if ranks is None else ADDITIONS_TRIED
        self.scores: dict[GeneSet, float] = {}
        self.steps: list[Step] = []
        self._search = self._run(range(candidates) if ranks is None else np.argsort(ranks).tolist())
        self.pending = next(self._search)

    def tell(self, scores: Iterable[float]) -> None:
        self.scores.update((genes, round(score, _DECIMALS)) for genes, score in zip(self.pending, scores, strict=True))
        self.pending = next(self._search, [])

    def best(self, size: int | None) -> GeneSet:
        """Of all the sets that were scored and have at most this many genes."""
        return self._best_of(genes for genes in self.scores if size is None or len(genes) <= size)

    def _best_of(self, sets: Iterable[GeneSet]) -> GeneSet:
        return min(sets, key=lambda genes: (-self.scores[genes], len(genes), genes))

    def _run(self, candidates: Sequence[int]) -> Generator[list[GeneSet], None, None]:
        """Every step raises the score, so no set is ever reached twice."""
        if self._required:
            yield [self._required]
        while len(self._members) - len(self._required) < MAX_GENES:
            others = [gene for gene in candidates if gene not in self._members]
            if not (yield from self._step("add", others[: self._tried])):
                return
            while len(self._members) > 1 and (yield from self._step("drop", {*self._members} - {*self._required})):
                pass

    @property
    def _members(self) -> GeneSet:
        return self.steps[-1].genes if self.steps else self._required

    def _step(self, action: str, genes: Iterable[int]) -> Generator[list[GeneSet], None, bool]:
        """Add or drop the best of these genes, if that raises the score."""
        members = self._members
        options = {tuple(sorted(set(members) ^ {gene})): gene for gene in sorted(genes)}
        if unknown := [option for option in options if option not in self.scores]:
            yield unknown
        if not options:
            return False
        best = self._best_of(options)
        if members and self.scores[best] <= self.scores[members]:
            return False
        self.steps.append(Step(action, options[best], best))
        return True


@dataclass(frozen=True)
class Forest(StepwiseOptions, Strategy):
    name = "forest"
    version = 3
    units = MIN_MAX
    kernels = (FOREST_CHECK,)
    mixes_seeds = True
    reads_omics = True
    keeps_required = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_engine(self.engine)

    @classmethod
    def refitting(cls, model: Model) -> Self:
        """The refitted figure is the paper's."""
        return cls(paper=True)

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"criterion": self.maximised}

    @property
    def criterion_name(self) -> str:
        return {"auc": "AUC", "mcc": "MCC"}.get(self.maximised, self.maximised.replace("-", " "))

    def bag_size(self, samples: int) -> int:
        return samples if self.paper else math.ceil(BAG_FACTOR * math.sqrt(samples))

    def inner_cv(self, pooled: Pooled, training: Study) -> InnerCv:
        return InnerCv(pooled.X, pooled.y, training.samples, self.bag_size(len(training)))

    def scores(self, cv: InnerCv, votes: Floats) -> list[float]:
        """The criterion, for each row of votes."""
        return list(map(float, cv.metrics(votes)[self.maximised.replace("-", "_")]))

    def stores_searches(self, *, permuted: bool) -> bool:
        return True

    def search(self, trainings: Iterable[Study], context: Context) -> Iterator[Search]:
        searches = (
            _ForestSearch(self, *staged, own.seed)
            for staged, own in zip(self.staged(trainings, context), context.each(), strict=False)
        )
        while batch := list(islice(searches, SEARCHES_AT_ONCE)):
            self._select(batch, context)
            yield from batch

    def staged(self, trainings: Iterable[Study], context: Context) -> Iterator[tuple[Study, Stages]]:
        """Each training set, with what its stages kept."""
        ahead, behind = tee(trainings)
        return zip(map(self._checked, behind), run_stages(ahead, self, context), strict=True)

    def fit(self, pooled: Pooled, training: Study, context: Context, held_out: Floats | None) -> tuple[Model, Floats]:
        """A forest calls its own training samples right, so the threshold is set on out-of-fold votes."""
        cv = self.inner_cv(pooled, training)
        engine = make_engine(self.engine, [cv.problem(context.seed)], self.trees, context.device)
        (votes,) = engine.cross_validate([cv.all_genes])
        trees, genes = engine.fit(), pooled.X.shape[1]
        if training.scaling == SAMPLE:
            trees = trees.shifted(platform_shifts(len(trees.roots), genes, context.seed))
        return ForestModel(trees, genes), votes[0]

    def score_panels(self, pooled: Pooled, training: Study, new: Floats, panels: Ints, context: Context) -> Floats:
        """Always on our own kernel: the other engines would take hours."""
        y = np.concatenate([np.zeros(len(new), np.bool_), pooled.y])
        folds = (np.arange(len(y)) >= len(new))[None].astype(np.int64)
        subsets = [Subset(0, row) for row in np.sort(panels)]
        sample_scaled = training.scaling == SAMPLE
        shifts = platform_shifts(min(SHIFT_GROUPS, self.trees), new.shape[1], context.seed) if sample_scaled else None
        keys = [task_key(context.seed, "panels")]
        X, bag_size = np.vstack([new, pooled.X]), self.bag_size(len(pooled.y))
        problem = Problem(X, y, folds, keys, tested_folds=1, shifts=shifts, bag_size=bag_size)
        votes = Grower([problem], self.trees, context.device).cross_validate(subsets)
        return np.array([shares[0, : len(new)] for shares in votes])

    load_model = staticmethod(load_forest)

    def repeated_metrics(self, cv: InnerCv, context: Context) -> pd.DataFrame:
        """A row of metrics for each repeat, on all its genes. Advances the progress by one."""
        step, parts = max(1, _VOTES_AT_ONCE // len(cv.samples)), []
        for first in range(1, self.repeats + 1, step):
            problem = cv.problem(context.seed, range(first, min(first + step, self.repeats + 1)))
            engine = make_engine(self.engine, [problem], self.trees, context.device)
            each = len(problem.keys) / self.repeats / problem.forests
            (votes,) = engine.cross_validate([cv.all_genes], context.part(each).advance)
            parts.append(pd.DataFrame(cv.metrics(votes)))
        return pd.concat(parts, ignore_index=True)

    def _checked(self, training: Study) -> Study:
        samples = len(training)
        if samples > MAX_SAMPLES:
            raise InputError(f"Forests take at most {MAX_SAMPLES:,} samples, not {samples:,}. Leave some out.")
        if samples * self.trees > MAX_TREE_SAMPLES:
            raise InputError(f"With {samples:,} samples, --trees may be at most {MAX_TREE_SAMPLES // samples:,}.")
        return training

    def _select(self, batch: list["_ForestSearch"], context: Context) -> None:
        """Run the searches in step, so that all the sets that they want next are grown together."""
        problems = [search.cv.problem(search.seed) for search in batch]
        forests = [problem.forests for problem in problems]
        engine, left = make_engine(self.engine, problems, self.trees, context.device), float(len(batch))
        while waiting := {k: search for k, search in enumerate(batch) if search.stepwise.pending}:
            subsets = [Subset(k, np.array(genes)) for k, search in waiting.items() for genes in search.stepwise.pending]
            share = left * ADDITION_SHARE * len(subsets) / sum(len(search.genes) for search in waiting.values())
            each = share / sum(forests[subset.problem] for subset in subsets)
            votes, left = engine.cross_validate(subsets, context.part(each).advance), left - share
            for search in waiting.values():
                own = np.concatenate(list(islice(votes, len(search.stepwise.pending))))
                search.stepwise.tell(self.scores(search.cv, own))
        context.advance(left)


@dataclass(frozen=True, eq=False, kw_only=True)
class ForestSummary:
    filters: StageSummary = inline()
    sets_scored: int
    search_score: float
    repeated: dict[str, float]
    """The chosen genes' mean metrics over the repeats of cross-validation."""
    searched: int = unrecorded()
    """The number of candidates and required genes."""
    criterion: str = unrecorded()


class _ForestSearch(Search):
    def __init__(self, options: Forest, training: Study, stages: Stages, seed: int) -> None:
        self._options, self._stages, self.seed = options, stages, seed
        self.genes = pd.Index(sorted({*stages.candidates, *training.required}))
        pooled = pool(training.with_genes(self.genes), options.units)
        self.cv, self._required = options.inner_cv(pooled, training), self.genes.isin(training.required)
        self._ranks = None if options.paper else evidence_ranks(pooled, training.cohort_numbers, ~self._required)
        self.stepwise = Stepwise(len(self.genes), tuple(np.flatnonzero(self._required).tolist()), self._ranks)

    def _chosen(self, size: int | None) -> GeneSet:
        if self._ranks is None or size is None:
            return self.stepwise.best(size)
        kept = np.isin(np.arange(len(self.genes)), self.stepwise.best(None))
        return tuple(best_ranked(self._ranks, kept, self._required, size).tolist())

    def panels(self, size: int | None) -> list[Panel]:
        selection = f"stepwise selection by a forest's {self._options.criterion_name}"
        if size is None:
            description = f"the best set in {selection}"
        elif self._options.paper:
            description = f"the best set of at most {counted(size, 'gene')} in {selection}"
        else:
            description = f"the genes of best rank, multiplied by {REJECTED} for one that was left out in {selection}"
        if required := int(self._required.sum()):
            description += f", which started from {counted(required, 'required gene')}"
        return [Panel("stepwise", tuple(self.genes[list(self._chosen(size))]), description)]

    def findings(self, size: int | None, context: Context) -> Findings:
        stages, scores, best = self._stages.findings(context), self.stepwise.scores, self._chosen(size)
        rows = [
            (k, action, self.genes[gene], len(genes), scores[genes])
            for k, (action, gene, genes) in enumerate(self.stepwise.steps, 1)
        ]
        steps = pd.DataFrame(rows, columns=["step", "action", "gene", "genes", "search_score"])
        alone = pd.Series([scores.get((k,), np.nan) for k in range(len(self.genes))], self.genes)
        repeats = self._options.repeated_metrics(self.cv._replace(X=self.cv.X[:, list(best)]), context)
        summary = ForestSummary(
            filters=stages.summary,
            sets_scored=len(scores),
            search_score=scores[best] if best in scores else self._score(best, context),
            repeated={str(name): mean for name, mean in repeats.mean().items()},
            searched=len(self.genes),
            criterion=self._options.criterion_name,
        )
        genes = stages.genes.join(alone.to_frame("search_score_alone").dropna(axis=1, how="all"), how="outer")
        return Findings(summary, genes, stages.tables | {"steps.csv": steps, "repeats.csv": repeats})

    def _score(self, genes: GeneSet, context: Context) -> float:
        """Of a set that the search did not try, on the search's folds."""
        engine = make_engine(self._options.engine, [self.cv.problem(self.seed)], self._options.trees, context.device)
        (votes,) = engine.cross_validate([Subset(0, np.array(genes))])
        return self._options.scores(self.cv, votes)[0]


@dataclass(frozen=True)
class StageMetrics:
    """A row of comparison.csv."""

    stage: str
    genes: int
    folds: int
    """Those in which the stage had genes, which alone count in its held-out metrics."""
    columns: dict[str, float] = inline()

    def held_out(self, metric: str) -> Estimate:
        return Estimate(*(self.columns[metric + end] for end in _ENDS))

    def training(self, metric: str) -> float:
        """The paper's number, cross-validated on the samples from which the genes were chosen."""
        return self.columns[f"search_{metric}"]


def comparison_table(rows: list[StageMetrics]) -> pd.DataFrame:
    return pd.DataFrame([as_record(row) for row in rows]).astype(dict.fromkeys(rows[0].columns, float))


@dataclass(frozen=True)
class StageComparison(Forest):
    """Offers every stage's genes as a panel, so that each is validated as a signature would be."""

    paper: bool = True

    def search(self, trainings: Iterable[Study], context: Context) -> Iterator[Search]:
        for _, stages in self.staged(trainings, context):
            yield _StagePanels(stages)
            context.advance(1)

    def compare(
        self, study: Study, stages: Stages, validations: Mapping[str, tuple[int, Validation]], context: Context
    ) -> Iterator[StageMetrics]:
        """``validations`` has each stage's number of folds and held-out metrics. Advances the progress by one."""
        work = sum(len(genes) ** 0.5 for genes in stages.gene_sets.values())
        for name, genes in stages.gene_sets.items():
            folds, validation = validations.get(name, (0, None))
            held_out = (
                validation.calls | {"auc": validation.metric} if validation else dict.fromkeys(METRICS, Estimate())
            )
            X, y, _ = pool(study.with_genes(sorted(genes)), self.units)
            means = self.repeated_metrics(InnerCv(X, y, study.samples), context.part(len(genes) ** 0.5 / work)).mean()
            columns = {metric + end: held_out[metric][k] for metric in METRICS for k, end in enumerate(_ENDS)}
            yield StageMetrics(name, len(genes), folds, columns | {f"search_{one}": means[one] for one in METRICS})


@dataclass(frozen=True)
class _StagePanels(Search):
    stages: Stages

    def panels(self, size: int | None) -> list[Panel]:
        return [Panel(name, genes, name) for name, genes in self.stages.gene_sets.items()]

    def findings(self, size: int | None, context: Context) -> Findings:
        return self.stages.findings(context)
