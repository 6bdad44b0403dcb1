"""The reports of ``compare`` and ``sweep``."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from genesift.engine.data.outcome import Outcome
from genesift.engine.evaluation.leaderboard import MetricColumns
from genesift.engine.methods.fixed_panel import FixedPanel
from genesift.engine.names import counted
from genesift.engine.reporting.grid_details import GridDetails, grid_sentence
from genesift.engine.reporting.leaderboard_plots import leaderboard_plots
from genesift.engine.reporting.outcomes import report_for
from genesift.engine.reporting.page import Block, Heading, Paragraph
from genesift.engine.reporting.published import against_best
from genesift.engine.reporting.result import Run
from genesift.engine.reporting.sections import (
    caution,
    cautions,
    input_notes,
    long_table,
    null_p,
    random_panel_verdict,
    some_names,
)
from genesift.engine.reporting.study_ranking import ranking_answer, ranking_caveats, ranking_details
from genesift.engine.reporting.wording import (
    capitalised,
    number,
    row_name,
    share,
    with_span,
    within_strata,
)
from genesift.engine.stats.bootstrap import NOISE
from genesift.engine.stats.multiplicity import BETTER, FAMILY_ERROR, WITHIN_NOISE, WORSE

Row = Mapping[Any, Any]
_FILE = "leaderboard.csv"
STUDIES_DRAWN = 8
_CAUSES_SHOWN, _WINNERS_NAMED = 5, 5


def dry_run_report(found: GridDetails, run: Run) -> list[Block]:
    to_run = found.tasks.to_run or 0
    left = Paragraph(f"{found.tasks.total - to_run:,} are stored, and {to_run:,} would run.")
    return [Heading("A dry run"), Paragraph(grid_sentence(found), "headline"), left, *cautions(run)]


def _boards(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    return {str(name): board for name, board in tables[_FILE].groupby("study", sort=False)}


def _warnings(run: Run, tables: Mapping[str, pd.DataFrame]) -> list[Block]:
    return [*_failures(tables.get("failures.csv")), *cautions(run)]


def leaderboard_answer(found: GridDetails, run: Run, tables: Mapping[str, pd.DataFrame]) -> list[Block]:
    """For a terminal: the ranking across studies, or else each study's best row, or one study's leaderboard."""
    boards, warnings = _boards(tables), _warnings(run, tables)
    if found.ranking:
        across = found.ranking.across
        return [Heading("Ranking across the studies"), *ranking_answer(across), *ranking_caveats(across), *warnings]
    if len(boards) != 1:
        return [*_overview(boards, found), *warnings]
    ((name, board),) = boards.items()
    return [*_findings(name, board, found, run), *warnings, *_ranking_table(board, found.studies[name].study.outcome)]


def _findings(name: str, board: pd.DataFrame, found: GridDetails, run: Run) -> list[Block]:
    study = found.studies[name]
    outcome, lead = study.study.outcome, f"{name}: " if run.command == "sweep" else ""
    top = _top(board, outcome)
    return [
        Heading(f"{lead}{report_for(outcome).subject}, with {study.held_out}"),
        *([_best(top, outcome)] if top else []),
        *_verdict(board),
        *([Paragraph(within_strata(study.study).lstrip())] if study.study.adjusted_for else []),
        *(_chance(top, outcome, found, run.command) if top else []),
    ]


def leaderboard_report(found: GridDetails, run: Run, tables: Mapping[str, pd.DataFrame]) -> list[Block]:
    boards, warnings, blocks = _boards(tables), _warnings(run, tables), list[Block]()
    if several := len(boards) > 1:
        (title, *studies), ranking = _overview(boards, found), found.ranking
        across = [*ranking_answer(ranking.across), *ranking_details(ranking.across)] if ranking else []
        blocks += [title, *across, *studies, *warnings]
    for k, (name, board) in enumerate(boards.items()):
        outcome = found.studies[name].study.outcome
        blocks += [
            *_findings(name, board, found, run),
            *([] if several else warnings),
            *_ranking_table(board, outcome),
            *against_best(tables.get("published.csv"), name, outcome),
            *(leaderboard_plots(board, outcome, f"_{k + 1}" * several) if k < STUDIES_DRAWN else []),
            *_null_table(board, outcome),
        ]
    ran = found.tasks.run or 0
    stored = f" {ran:,} ran now, and the others were stored." * (ran < found.tasks.total)
    if found.tasks.refitted:
        stored += f" Stored searches gave the panels of {counted(found.tasks.refitted, 'task')}."
    return [
        *blocks,
        Heading("How to read this"),
        Paragraph(
            "Each row is compared with ttest at the same size, on the same patients. It is better or worse if the "
            f"difference exceeds {NOISE} and has p < {FAMILY_ERROR} after Holm's adjustment for the study's number of "
            "comparisons. Stability is 1 if every fold selected the same genes, and 0 for random selection. The top "
            "row was selected by its held-out metric, which is therefore slightly optimistic."
        ),
        Paragraph(
            f"{grid_sentence(found)}{stored} Each size's seconds include the whole search, which the sizes share."
        ),
        *([Paragraph(f"Only the first {STUDIES_DRAWN} studies have figures.")] if len(boards) > STUDIES_DRAWN else []),
        *input_notes(run),
    ]


def _metric(row: Row, outcome: Outcome) -> str:
    columns = MetricColumns.of(outcome)
    return with_span(row[columns.value], row[columns.low], row[columns.high], 3)


def _top(board: pd.DataFrame, outcome: Outcome) -> Row | None:
    return next(iter(board[board[outcome.metric_key].notna()][:1].to_dict("records")), None)


def _overview(boards: Mapping[str, pd.DataFrame], found: GridDetails) -> list[Block]:
    outcomes = {name: found.studies[name].study.outcome for name in boards}
    metrics, rows = {outcome.metric_name for outcome in outcomes.values()}, []
    for name, outcome in outcomes.items():
        if top := _top(boards[name], outcome):
            study = f"{name} ({outcome.metric_name})" if len(metrics) > 1 else name
            rows.append([study, _metric(top, outcome), _name(top), f"{top['gene_count']:,.0f}", top["verdict"]])
    beaten = sum((board["verdict"] == BETTER).any() for board in boards.values())
    compared = sum(board["difference"].notna().any() for board in boards.values())
    verdict = f"Taken alone, {beaten:,} of {compared:,} studies have a strategy that beats ttest by more than noise."
    highest = f"Highest {metrics.pop() if len(metrics) == 1 else 'metric'} (95%)"
    return [
        Heading(f"A sweep of {len(boards):,} studies"),
        *([Paragraph(verdict)] if compared else []),
        *long_table(["Study", highest, "Strategy", "Genes", "Against ttest"], rows, _FILE),
    ]


def _best(top: Row, outcome: Outcome) -> Paragraph:
    genes = counted(round(top["gene_count"]), "gene")
    text = f"Highest held-out {outcome.metric_name}: {_metric(top, outcome)}, from {_name(top)} with {genes}."
    if pd.notna(top["difference"]):
        searched = top["strategy"] != FixedPanel.name
        size = "its default size" if searched and pd.isna(top["size"]) else "the same size"
        if searched and pd.notna(top["size"]) and round(top["gene_count"]) < top["size"]:
            size = f"up to {counted(int(top['size']), 'gene')}"
        text += f" A t-test panel of {size} has {share(top[outcome.metric_key] - top['difference'], 3)}."
    return Paragraph(text, "headline")


def _chance(top: Row, outcome: Outcome, found: GridDetails, command: str) -> list[Block]:
    columns, metric = MetricColumns.of(outcome), outcome.metric_name
    if not found.panels:
        option = "Pass --panels 200" if command == "compare" else "Put panels = 200 in the sweep's file"
        text = f"Random panels were not scored. {option} to compare with random genes."
    else:
        p, count, median = top["random_p"], found.panels, share(top[columns.random])
        text = f"Random panels of the top row's size have a median {metric} of {median} ({null_p(p, count)})."
        text += random_panel_verdict(p, count)
    if pd.notna(top[columns.permuted]):
        verdict = null_p(top["permutation_p"], found.permutations)
        text += f" Permutations of the outcome give {share(top[columns.permuted])} ({verdict})."
    weak = caution(f"Not even the highest {metric} is clearly above {outcome.chance:g}, which is chance.")
    return [Paragraph(text), *([weak] if top[columns.low] <= outcome.chance else [])]


def _name(row: Row) -> str:
    return row_name(row["strategy"], row["settings"])


def _verdict(board: pd.DataFrame) -> list[Block]:
    verdicts = board["verdict"].value_counts()
    if not (compared := sum(verdicts.get(name, 0) for name in (BETTER, WORSE, WITHIN_NOISE))):
        return [] if "reference" in verdicts else [Paragraph("There is no ttest row to compare the others with.")]
    better = board[board["verdict"] == BETTER].to_dict("records")
    winners = some_names(list(dict.fromkeys(map(_name, better))), _WINNERS_NAMED)
    lead = f"Better than ttest beyond noise: {winners}." if better else "No strategy beats ttest by more than noise."
    counts = ", ".join(f"{verdicts.get(name, 0):,} {name}" for name in (BETTER, WITHIN_NOISE, WORSE))
    return [Paragraph(f"{lead} Of {counted(compared, 'comparison')}: {counts}.", "headline")]


def _size(row: Row) -> str:
    return f"{number(row['gene_count'], '.0f')} (default)" if pd.isna(row["size"]) else str(row["size"])


def _ranking_table(board: pd.DataFrame, outcome: Outcome) -> list[Block]:
    rows = []
    for row in board.to_dict("records"):
        against = row["verdict"] if pd.isna(row["difference"]) else f"{row['difference']:+z.3f} {row['verdict']}"
        stability, seconds = number(row["stability"], "z.2f"), number(row["seconds"], ".1f")
        rows.append([_name(row), _size(row), _metric(row, outcome), against, stability, seconds])
    titles = ["Strategy", "Size", f"{capitalised(outcome.metric_name)} (95%)", "Against ttest", "Stability", "Seconds"]
    return long_table(titles, rows, _FILE)


def _null_table(board: pd.DataFrame, outcome: Outcome) -> list[Block]:
    columns, metric = MetricColumns.of(outcome), outcome.metric_name
    titles = {columns.random: "Random panels", "random_p": "p", columns.permuted: "Permutations", "permutation_p": "p"}
    nulls = {name: title for name, title in titles.items() if board[name].notna().any()}
    rows = [
        [_name(row), _size(row), *(number(row[name], ".2g" if name.endswith("_p") else ".3f") for name in nulls)]
        for row in board.to_dict("records")
    ]
    lead = Paragraph(f"Each row against chance: the median {metric} under each null, and the row's p-value.")
    return [lead, *long_table(["Strategy", "Size", *nulls.values()], rows, _FILE)] if nulls else []


def _failures(failures: pd.DataFrame | None) -> list[Block]:
    if failures is None:
        return []
    causes = failures.groupby(["strategy", "cause"], sort=False).size().reset_index().to_numpy()[:_CAUSES_SHOWN]
    return [
        Paragraph(
            f"{counted(len(failures), 'task')} failed; see failures.csv. The same command tries them again.", "caution"
        ),
        *(Paragraph(f"{strategy}, {counted(count, 'task')}: {cause}", "caution") for strategy, cause, count in causes),
    ]
