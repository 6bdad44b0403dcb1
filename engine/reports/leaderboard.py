"""The reports of ``compare`` and ``sweep``."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from genesift.engine.names import counted
from genesift.engine.reports.blocks import Block, Heading, Paragraph
from genesift.engine.reports.sections import cautions, class_names, input_notes, long_table

_CAUSES_SHOWN = 5


def _grid(summary: dict[str, Any]) -> str:
    settings, grid = summary["settings"], summary["grid"]
    folds = sum(len(study["folds"]) for study in summary["studies"].values())
    studies = len(summary["studies"])
    axes = [
        f"{counted(folds, 'fold')} of {studies:,} {'study' if studies == 1 else 'studies'}",
        counted(grid["settings"], "setting"),
        counted(grid["seeds"], "seed"),
    ]
    axes += [f"the true labels and {counted(settings['permutations'], 'permutation')}"] * bool(settings["permutations"])
    tasks, sizes = counted(summary["tasks"]["total"], "task"), counted(len(settings["sizes"]), "size")
    return f"{tasks}: {' × '.join(axes)}, each at {sizes}."


def dry_run_report(summary: dict[str, Any]) -> list[Block]:
    tasks = summary["tasks"]
    left = Paragraph(f"{tasks['total'] - tasks['to_run']:,} are stored, and {tasks['to_run']:,} would run.")
    return [Heading("A dry run"), Paragraph(_grid(summary), "headline"), left, *cautions(summary)]


def leaderboard_report(summary: dict[str, Any], tables: Mapping[str, pd.DataFrame]) -> list[Block]:
    blocks: list[Block] = []
    for name, board in tables["leaderboard.csv"].groupby("study", sort=False):
        study = summary["studies"][name]
        case, control = class_names(study)
        lead = f"{name}: " if summary["command"] == "sweep" else ""
        held = "each cohort" if len(study["cohorts"]) > 2 else "each fifth of the patients"
        blocks += [
            Heading(f"{lead}{case} against {control}, with {held} held out in turn"),
            *_verdict(board),
            *_board(board),
        ]
    tasks = summary["tasks"]
    return [
        *blocks,
        Paragraph(
            "The difference is from ttest at the same size, on the same patients. It is within noise if its 95% "
            "interval holds 0, or if it is at most 0.02. Stability is 1 if every fold chose the same genes, and 0 for "
            "chance. The top row was picked by its held-out AUC, so expect a little less of it in a new cohort."
        ),
        Paragraph(f"{_grid(summary)} {tasks['run']:,} ran now, and the others were stored."),
        *_failures(tables.get("failures.csv")),
        *cautions(summary),
        *input_notes(summary),
    ]


def _name(row: Mapping[Any, Any]) -> str:
    return f"{row['strategy']} {row['settings']}".strip()


def _verdict(board: pd.DataFrame) -> list[Block]:
    verdicts = board["verdict"].value_counts()
    if not (compared := sum(verdicts.get(name, 0) for name in ("better", "worse", "within noise"))):
        return [] if "reference" in verdicts else [Paragraph("There is no ttest row to compare the others with.")]
    better = board[board["verdict"] == "better"].to_dict("records")
    winners = ", ".join(dict.fromkeys(map(_name, better[:_CAUSES_SHOWN])))
    lead = f"Better than ttest beyond noise: {winners}." if better else "No strategy beats ttest by more than noise."
    counts = ", ".join(f"{verdicts.get(name, 0):,} {name}" for name in ("better", "within noise", "worse"))
    return [Paragraph(f"{lead} Of {counted(compared, 'comparison')}: {counts}.", "headline")]


def _board(board: pd.DataFrame) -> list[Block]:
    def shown(value: Any, form: str) -> str:
        return "–" if pd.isna(value) else format(value, form)

    def main(row: Mapping[Any, Any]) -> list[str]:
        auc = "–" if pd.isna(row["auc"]) else f"{row['auc']:.3f} ({row['auc_low']:.2f}–{row['auc_high']:.2f})"
        against = row["verdict"] if pd.isna(row["difference"]) else f"{row['difference']:+.3f} {row['verdict']}"
        return [auc, against, shown(row["stability"], ".2f"), shown(row["seconds"], ".1f")]

    def names(row: Mapping[Any, Any]) -> list[str]:
        return [_name(row), f"own {shown(row['gene_count'], '.0f')}" if pd.isna(row["size"]) else str(row["size"])]

    records, file = board.to_dict("records"), "leaderboard.csv"
    columns = ["Strategy", "Size", "AUC (95%)", "Against ttest", "Stability", "Seconds"]
    blocks = long_table(columns, [names(row) + main(row) for row in records], file)
    titles = {
        "random_auc": "Random panels' AUC",
        "random_p": "p",
        "permuted_auc": "Permuted labels' AUC",
        "permutation_p": "p",
    }
    if nulls := [name for name in titles if board[name].notna().any()]:
        rows = [names(row) + [shown(row[name], ".3g") for name in nulls] for row in records]
        blocks += long_table(["Strategy", "Size", *map(titles.__getitem__, nulls)], rows, file)
    return blocks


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
