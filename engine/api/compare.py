"""``compare`` and ``sweep``: many strategies and sizes on the same folds, resumably."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pandas as pd

from genesift.engine.api.command import command
from genesift.engine.api.options import CompareOptions, SweepOptions
from genesift.engine.api.plan import GridOptions, Plan, StudyPlan, as_plan, as_sizes, read_plan
from genesift.engine.data.confounders import with_adjustment
from genesift.engine.data.scaler import with_scaling
from genesift.engine.data.study import InputFile, Study
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.errors import Rank, rank_of, ranked
from genesift.engine.evaluation.confounding import with_confounders_named
from genesift.engine.evaluation.grid import Entry, Grid
from genesift.engine.evaluation.leaderboard import TABLES, Leaderboard, leaderboard
from genesift.engine.evaluation.runner import Hardware, completed, count_missing
from genesift.engine.evaluation.store import FILE_NAME, peek_at_store
from genesift.engine.evaluation.study_ranking import RANKING
from genesift.engine.io.files import as_setting, input_file
from genesift.engine.io.training import as_training, ignoring_omics
from genesift.engine.methods.fixed_panel import without_absent_sets
from genesift.engine.methods.registry import as_items, check_outcome, make_strategies
from genesift.engine.model.strategy import Strategy
from genesift.engine.names import listing
from genesift.engine.options.declaration import part_of
from genesift.engine.reporting.folder import Overwrite, check_folder, remove_unfinished
from genesift.engine.reporting.grid_details import (
    GridCounts,
    GridDetails,
    RankingDetails,
    StudyDetails,
    TaskCounts,
    leaderboard_methods,
)
from genesift.engine.reporting.leaderboard import dry_run_report, leaderboard_answer, leaderboard_report
from genesift.engine.reporting.page import Block
from genesift.engine.reporting.result import Result, describe_run
from genesift.engine.reporting.wording import describe_study

_SHOWN_IN_SUMMARY = 1000


@dataclass(frozen=True, eq=False, repr=False)
class CompareResult(Result[GridDetails]):
    """What ``compare`` and ``sweep`` return. After a dry run it has only the counts of tasks."""

    @property
    def leaderboard(self) -> pd.DataFrame:
        """A row for each study, setting and size, the highest held-out metric first."""
        return self.tables["leaderboard.csv"]

    @property
    def results(self) -> pd.DataFrame:
        """A row for each held-out fold."""
        return self.tables["results.csv"]

    @property
    def ranking(self) -> pd.DataFrame | None:
        """A row for each setting across a sweep's studies, the best first. It needs at least two of each."""
        return self.tables.get(RANKING)

    def report(self) -> list[Block]:
        if not self.tables:
            return dry_run_report(self.details, self.run)
        return leaderboard_report(self.details, self.run, self.tables)

    def _answer(self) -> list[Block]:
        return leaderboard_answer(self.details, self.run, self.tables) if self.tables else self.report()

    def _methods(self) -> list[str]:
        return leaderboard_methods(self.details)


@command(CompareOptions, saves=False)
def compare(options: CompareOptions) -> CompareResult:
    """Validate several strategies at several sizes on identical folds, and rank them.

    ``data`` may also be a study, or what ``make_study`` takes. ``strategy`` may hold ``Strategy`` objects. A script
    that starts ``workers`` needs ``if __name__ == "__main__":``. The same call resumes from ``out``. A task that fails
    is recorded in ``failures.csv`` and counted in ``failed``, and the others continue.
    """
    panel = {} if options.panel is None else {"panel": options.panel}
    asked = as_items(options.strategy)
    strategies = make_strategies(asked, {**options.strategy_options, **panel})
    optional = {one.name for one in strategies} - {getattr(item, "name", item) for item in asked} - {*panel}
    study, sizes = StudyPlan("study", options.data, options.reading, options.adjust), as_sizes(options.size)
    plan = Plan([study], strategies, sizes, [options.seed], part_of(options, GridOptions), optional)
    return _run(replace(options, size=sizes), plan, [])


@command(SweepOptions, saves=False)
def sweep(options: SweepOptions) -> CompareResult:
    """Run studies × strategies × settings × seeds × permutations, as ``compare`` runs one study.

    ``plan`` may also be the file's content as a dictionary. A dry run reads the studies, and writes nothing.
    """
    if isinstance(options.plan, Mapping):
        return _run(options, as_plan(options.plan, Path()), [])
    return _run(options, read_plan(Path(options.plan)), [input_file(Path(options.plan))])


def _run(options: CompareOptions | SweepOptions, plan: Plan, inputs: list[InputFile]) -> CompareResult:
    hardware, out = part_of(options, Hardware), options.folder
    if isinstance(options, SweepOptions) and options.dry_run:
        grid = _grid(plan, options.progress)
        with peek_at_store(out) as store:
            counts = TaskCounts(grid.tasks, 0, to_run=count_missing(grid, store))
        return _result(
            options, grid, counts, "", inputs, Leaderboard({}, None), [entry.study for entry in grid.entries]
        )
    overwrite: Overwrite = options.overwrite
    if out is not None:
        # The earlier tables of a folder with stored tasks can always be made again.
        overwrite = overwrite or ("resume" if (out / FILE_NAME).is_file() else False)
        check_folder(out, overwrite, TABLES)
    grid = _grid(plan, options.progress)
    # It saves while it holds the store, so that no other run writes to the folder.
    with completed(grid, out, hardware, options.progress) as (store, ran, device, refitted):
        found = leaderboard(grid, store)
        counts = TaskCounts(grid.tasks, len(found.tables.get("failures.csv", ())), run=ran, refitted=refitted or None)
        studies = [with_confounders_named(grid, entry, store) for entry in grid.entries]
        result = _result(options, grid, counts, device, inputs, found, studies)
        if out is not None:
            result.save(out, overwrite=overwrite)
            remove_unfinished(out)
    return result


def _grid(plan: Plan, progress: bool) -> Grid:
    entries, options = list[Entry](), plan.options
    studies = [with_adjustment(as_training(one.data, one.reading, progress)[0], one.adjust) for one in plan.studies]
    strategies, left_out = without_absent_sets(plan.strategies, studies)
    _check_outcomes(plan, studies)
    for (name, *_), study in zip(plan.studies, studies, strict=True):
        able = [one for one in strategies if _takes(one, study)]
        if unable := [*dict.fromkeys(one.label for one in strategies if not _takes(one, study))]:
            note = f"Left out {listing(unable, len(unable))}, which cannot take {study.outcome.kind} as the outcome."
            study = study.with_warnings([note])
        cautions = dict.fromkeys(text for one in able for text in one.cautions(study, plan.sizes))
        study = study.with_warnings(cautions=[*cautions, *left_out * (not entries)], rank=Rank.LIMITATION)
        if not any(one.reads_omics for one in able):
            study = ignoring_omics(study, "any strategy")
        entries.append(Entry(name, with_scaling(study, options.scaling)))
    rule = part_of(options, ThresholdRule)
    used = [one for one in strategies if any(_takes(one, study) for study in studies)]
    return Grid(entries, used, plan.sizes, plan.seeds, options.permutations, options.panels, rule)


def _takes(strategy: Strategy, study: Study) -> bool:
    return isinstance(study.outcome, strategy.outcomes)


def _check_outcomes(plan: Plan, studies: Sequence[Study]) -> None:
    """Each strategy that was named must suit some study, and each study some strategy."""
    for strategy in plan.strategies:
        if strategy.name not in plan.optional and not any(_takes(strategy, study) for study in studies):
            check_outcome(strategy, studies[0].outcome)
    for study in studies:
        if not any(_takes(strategy, study) for strategy in plan.strategies):
            check_outcome(plan.strategies[0], study.outcome)


def _first_rows(table: pd.DataFrame) -> list[dict[Hashable, object]]:
    rows = table[:_SHOWN_IN_SUMMARY].astype(object)
    return rows.where(rows.notna(), None).to_dict("records")


def _study_details(grid: Grid, entry: Entry) -> StudyDetails:
    study, settings = entry.study, len(grid.strategies_for(entry))
    reading, metric = dict[str, object](study.settings), study.outcome.metric_key
    return StudyDetails(entry.folds, study.scaling, reading, metric, describe_study(study), settings)


def _result(
    options: CompareOptions | SweepOptions,
    grid: Grid,
    counts: TaskCounts,
    device: str,
    inputs: list[InputFile],
    found: Leaderboard,
    studies: Sequence[Study],
) -> CompareResult:
    """``studies`` are the grid's, with all that is to be said of them."""
    others, tables = grid.entries[1:], found.tables
    strategies = [strategy.settings for strategy in grid.strategies[:_SHOWN_IN_SUMMARY]]
    seeds = len(grid.seeds) if isinstance(grid.seeds, range) else list(grid.seeds)
    settings = {"strategies": strategies, "sizes": list(grid.sizes), "seeds": seeds, **asdict(grid.rule)}
    settings |= {"permutations": grid.permutations, "panels": grid.panels}
    # A sweep's file is the only input that belongs to no study or strategy.
    settings |= {"plan": as_setting(inputs[0].path)[0]} if inputs else {}
    details = GridDetails(
        tasks=counts,
        ranking=RankingDetails(_first_rows(tables[RANKING]), found.ranking) if found.ranking else None,
        leaderboard=_first_rows(tables["leaderboard.csv"]) if tables else None,
        grid=GridCounts(len(grid.strategies), len(grid.seeds)),
        studies={one.name: _study_details(grid, one) for one in grid.entries},
        strategies=list(dict.fromkeys(strategy.label for strategy in grid.strategies)),
        sizes=grid.sizes,
        first_seed=grid.seeds[0],
        panels=grid.panels,
        permutations=grid.permutations,
    )
    remarks = [(f"{one.name}: " * bool(others), study) for one, study in zip(grid.entries, studies, strict=True)]
    whole = replace(studies[0], notes=(), cautions=()).with_warnings(
        (lead + note for lead, study in remarks for note in study.notes),
        (named for lead, study in remarks for text in study.cautions for named in ranked(rank_of(text), [lead + text])),
    )
    inputs = [*(file for entry in others for file in entry.study.inputs), *inputs]
    inputs += dict.fromkeys(file for strategy in grid.strategies for file in strategy.inputs)
    named: Sequence[Strategy] = ()
    if isinstance(options, CompareOptions):
        options, named = replace(options, scaling=whole.scaling), grid.strategies
        settings["adjust"] = whole.adjustment.setting
    return CompareResult(details, describe_run(options, whole, settings, device, inputs, strategies=named), tables)
