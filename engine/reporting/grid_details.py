"""What ``compare`` and ``sweep`` record of their grid, and their methods paragraph."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from genesift.engine.data.outcome import Outcome
from genesift.engine.evaluation.study_ranking import StudyRanking
from genesift.engine.names import counted
from genesift.engine.records import inline, optional, unrecorded
from genesift.engine.reporting.study_ranking import ranking_sentences
from genesift.engine.reporting.wording import (
    CROSS_VALIDATED_INTERVALS,
    StudyDescription,
    adjustment_sentences,
    held_out_words,
    in_words,
    strata_sentences,
    study_sentences,
    usable_sentence,
)

_SIZES_NAMED = 10


@dataclass(frozen=True)
class TaskCounts:
    total: int
    failed: int
    run: int | None = optional()
    refitted: int | None = optional()
    """Of those that ran, how many took their panels from stored searches."""
    to_run: int | None = optional()
    """In a dry run."""


@dataclass(frozen=True)
class StudyDetails:
    folds: tuple[str, ...]
    scaling: str
    reading: dict[str, object]
    metric: str
    """The name of its columns, such as ``auc``."""
    study: StudyDescription = inline()
    settings: int = unrecorded()
    """How many of the grid's can take its outcome."""

    @property
    def held_out(self) -> str:
        return held_out_words(self.study, len(self.folds))


class GridCounts(NamedTuple):
    settings: int
    seeds: int


@dataclass(frozen=True, eq=False)
class RankingDetails:
    strategies: list[dict[Hashable, object]]
    """The first rows of ranking.csv."""
    across: StudyRanking = inline()


@dataclass(frozen=True, eq=False, kw_only=True)
class GridDetails:
    tasks: TaskCounts
    ranking: RankingDetails | None = optional()
    leaderboard: list[dict[Hashable, object]] | None = optional()
    """Its first rows."""
    grid: GridCounts
    studies: dict[str, StudyDetails]
    strategies: list[str] = unrecorded()
    sizes: Sequence[int | None] = unrecorded()
    first_seed: int = unrecorded()
    panels: int = unrecorded()
    permutations: int = unrecorded()


def grid_sentence(found: GridDetails) -> str:
    folds, studies = sum(len(study.folds) for study in found.studies.values()), len(found.studies)
    axes = [
        f"{counted(folds, 'fold')} of {studies:,} {'study' if studies == 1 else 'studies'}",
        counted(found.grid.settings, "setting"),
        counted(found.grid.seeds, "seed"),
    ]
    if any(study.settings < found.grid.settings for study in found.studies.values()):
        axes[1] = f"up to {axes[1]}"
    axes += [f"the true labels and {counted(found.permutations, 'permutation')}"] * bool(found.permutations)
    return f"{counted(found.tasks.total, 'task')}: {' × '.join(axes)}, each at {counted(len(found.sizes), 'size')}."


def _metric_sentence(outcome: Outcome, *, named: bool) -> str:
    lead = f"For {outcome.kind}, the" if named else "The"
    pairs = " and pair of classes" * bool(outcome.score_shape)
    return f"{lead} {outcome.metric_name} was computed within each cohort{pairs}, and averaged."


def leaderboard_methods(found: GridDetails) -> list[str]:
    studies, names = found.studies, found.strategies
    varied = f", in {found.grid.settings:,} settings," * (found.grid.settings > len(names))
    limits = [f"{size:,}" for size in found.sizes if size is not None]
    if len(limits) > _SIZES_NAMED:
        limits = [f"{len(limits):,} sizes up to {max(filter(None, found.sizes)):,}"]
    sizes = [f"at most {in_words(limits)} genes"] * bool(limits) + ["their default sizes"] * (None in found.sizes)
    sentences = [
        sentence
        for name, study in studies.items()
        for sentence in (
            f"{f'{name}: ' * (len(studies) > 1)}{study_sentences(study.study)} It was validated with {study.held_out}.",
            *adjustment_sentences(study.study),
            *strata_sentences(study.study),
        )
    ]
    outcomes = {study.study.outcome.kind: study.study.outcome for study in studies.values()}
    sentences += [
        f"The strategies ({in_words(names)}){varied} were compared on the same folds, with {' and with '.join(sizes)}.",
        "Filtering, scaling, gene selection and model fitting were repeated inside each fold.",
        *(_metric_sentence(outcome, named=len(outcomes) > 1) for outcome in outcomes.values()),
        usable_sentence(*(each.study for each in studies.values())),
        CROSS_VALIDATED_INTERVALS,
        "Differences from a t-test panel of the same size used the same replicates, and their p-values were adjusted "
        "within each study by Holm's method. Stability is Nogueira's index over the folds' genes.",
    ]
    sentences += ranking_sentences(found.ranking.across) if found.ranking else []
    if (seeds := found.grid.seeds) > 1:
        sentences.append(f"Metrics are means over {seeds:,} seeds.")
    else:
        sentences.append(f"The seed was {found.first_seed}.")
    if found.panels:
        sentences.append(f"For each row, {counted(found.panels, 'random panel')} of its size were refitted.")
    if found.permutations:
        sentences.append(
            f"The whole procedure was repeated on {counted(found.permutations, 'permutation')} of the outcome "
            "within cohorts."
        )
    return sentences
