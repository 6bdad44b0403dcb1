"""What reports say of published panels beside our own signatures."""

from collections.abc import Sequence

import pandas as pd

from genesift.engine.data.outcome import Outcome
from genesift.engine.evaluation.leaderboard import MetricColumns
from genesift.engine.evaluation.published import PublishedScore
from genesift.engine.reporting.page import Block, Heading, Paragraph
from genesift.engine.reporting.sections import long_table
from genesift.engine.reporting.wording import UNKNOWN, capitalised, share, with_span

_OURS = {"better": "the signature is better", "worse": "the signature is worse"}


def _difference(change: float, low: float, high: float, verdict: str) -> str:
    return f"{change:+z.3f} ({low:+z.3f} to {high:+z.3f}), {_OURS.get(verdict, verdict)}"


def against_best(table: pd.DataFrame | None, study: str, outcome: Outcome) -> list[Block]:
    """Of a leaderboard's published.csv, the rows of the strategy with the highest metric."""
    if table is None or (own := table[table["study"] == study]).empty:
        return []
    columns, metric = MetricColumns.of(outcome), outcome.metric_name
    best = own.iloc[int(own[columns.value].argmax())]
    same = (own["strategy"] == best["strategy"]) & (own["settings"] == best["settings"])
    own = own[same & (own["size"].isna() if pd.isna(best["size"]) else own["size"] == best["size"])]
    name = f"{best['strategy']} {best['settings']}".strip()
    name += "" if pd.isna(best["size"]) else f" at size {best['size']}"
    rows = [
        [
            row["panel"].removeprefix("panel="),
            share(row[columns.panel], 3),
            _difference(row["difference"], row["difference_low"], row["difference_high"], row["verdict"]),
        ]
        for row in own.sort_values(columns.panel, ascending=False, kind="stable").to_dict("records")
    ]
    return [
        Paragraph(f"Each given panel against {name}, whose {metric} is {share(best[columns.value], 3)}:"),
        *long_table(["Panel", f"Held-out {metric}", "Signature minus panel (95%)"], rows, "published.csv"),
    ]


def published_blocks(panels: Sequence[PublishedScore] | None, metric: str) -> list[Block]:
    if not panels:
        return []
    rows = [
        [
            one.panel,
            with_span(*one.metric),
            with_span(*one.signature_metric),
            _difference(*one.difference, one.verdict) if one.verdict else UNKNOWN,
            one.column,
        ]
        for one in panels
    ]
    columns = [
        "Panel",
        f"{capitalised(metric)} (95%)",
        f"Signature's {metric} (95%)",
        "Signature minus panel (95%)",
        "In predictions.csv",
    ]
    return [
        Heading("Comparison with published panels"),
        Paragraph("Each panel was scored on the same samples by its own signs or weights. Nothing was fitted."),
        *long_table(columns, rows, "summary.json"),
    ]


def published_sentences(panels: Sequence[PublishedScore] | None, metric: str) -> list[str]:
    if not panels:
        return []
    sentence = (
        "Published panels were scored on log2 values without refitting: by their weights, or as the mean of the "
        "up-regulated genes minus the mean of the down-regulated ones."
    )
    paired = f"Their {metric}s were compared with the signature's on the same bootstrap replicates."
    return [sentence, *[paired] * any(one.verdict for one in panels)]
