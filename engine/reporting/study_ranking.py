"""The words and figures of a sweep's ranking across its studies."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from genesift.engine.evaluation.grid import BASELINE
from genesift.engine.evaluation.study_ranking import BY_SIZE, BY_STUDY, RANKING, SETTING, StudyRanking
from genesift.engine.names import counted
from genesift.engine.plots import marks
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import BLUE, GREY, INK, SMALL, Mark
from genesift.engine.reporting.leaderboard_plots import MOST_ROWS, short_names
from genesift.engine.reporting.page import Block, Paragraph
from genesift.engine.reporting.sections import long_table, some_names
from genesift.engine.reporting.wording import UNKNOWN, in_words, number
from genesift.engine.stats.multiplicity import BETTER, FAMILY_ERROR, WITHIN_NOISE, WORSE
from genesift.engine.stats.ranks import cliques

_MOST_NAMED, _MOST_SIZES = 5, 8
_MEAN, _STUDY = Mark(BLUE, "s"), Mark(GREY, "o")
_EXPLANATION = (
    f"Each study counts once. A verdict needs p < {FAMILY_ERROR} after Holm's adjustment for the number of strategies; "
    f"the intervals are not adjusted. A win is a study with a higher held-out metric than {BASELINE}'s. Rank, "
    "stability and seconds are means over the studies, and rank 1 is the best."
)


def ranking_answer(ranking: StudyRanking) -> list[Block]:
    """The verdict and the table."""
    table = ranking.tables[RANKING]
    rows = [
        [
            name,
            _difference(row["difference"], row["difference_low"], row["difference_high"]),
            row["verdict"] or UNKNOWN,
            f"{row['wins']}–{row['losses']}" if pd.notna(row["difference"]) else UNKNOWN,
            f"{row['mean_rank']:.1f}",
            number(row["stability"], "z.2f"),
            f"{row['seconds']:,.1f}",
        ]
        for name, row in zip(short_names(table), table.to_dict("records"), strict=True)
    ]
    titles = ["Strategy", f"Difference from {BASELINE} (95%)", "Verdict", "Wins–losses", "Rank", "Stability", "Seconds"]
    return [Paragraph(_headline(ranking), "headline"), *long_table(titles, rows, RANKING)]


def ranking_caveats(ranking: StudyRanking) -> list[Block]:
    return [Paragraph(" ".join(sentences))] if (sentences := _departures(ranking)) else []


def ranking_details(ranking: StudyRanking) -> list[Block]:
    """How the table was made, its rows by size, and the figures."""
    return [Paragraph(_EXPLANATION), *ranking_caveats(ranking), *_by_size(ranking), *_plots(ranking)]


def ranking_sentences(ranking: StudyRanking) -> list[str]:
    """For the methods paragraph."""
    sentences = [f"Strategies were ranked across the {ranking.studies:,} studies{_over_sizes(ranking.sizes)}."]
    if ranking.tables[RANKING]["difference"].notna().any():
        sentences.append(
            "Mean differences from the t-test panel were tested by Student's t with the study as the unit, and "
            "adjusted by Holm's method for the number of strategies."
        )
    if not math.isnan(ranking.critical_difference):
        sentences.append("Mean ranks were compared by Nemenyi's critical difference.")
    return sentences + _departures(ranking)


def _difference(value: float, low: float, high: float) -> str:
    return number(value, "+z.3f") + f" ({low:+z.3f} to {high:+z.3f})" * (not math.isnan(low))


def _over_sizes(sizes: Sequence[int | None]) -> str:
    if sizes == [None]:
        return ", each at its default size"
    named = in_words([f"{size:,}" for size in sizes]) if len(sizes) <= _MOST_SIZES else f"{len(sizes):,} numbers of"
    return f", averaged over {named} genes" if len(sizes) > 1 else f" at {counted(sizes[0] or 0, 'gene')}"


def _headline(ranking: StudyRanking) -> str:
    table = ranking.tables[RANKING]
    names, verdicts = short_names(table), table["verdict"]
    lead = f"Across {ranking.studies:,} studies{_over_sizes(ranking.sizes)}"
    if not (compared := int(table["adjusted_p"].count())):
        first = names.iloc[int(table["mean_rank"].argmin())]
        repeated = "The studies are too few, or repeat each other, so no difference was tested."
        why = repeated if "reference" in set(verdicts) else f"Add {BASELINE} to the sweep to test differences from it."
        return f"{lead}, {first} has the best mean rank. {why}"
    counts = ", ".join(f"{(verdicts == one).sum():,} {one}" for one in (BETTER, WITHIN_NOISE, WORSE))
    winners = names[verdicts == BETTER].tolist()
    found = f"{some_names(winners, _MOST_NAMED) or 'no strategy'} {'are' if len(winners) > 1 else 'is'} better"
    return f"{lead}, {found} than {BASELINE} beyond noise. Of {counted(compared, 'comparison')}: {counts}."


def _departures(ranking: StudyRanking) -> list[str]:
    """From independent studies of one metric, each with every strategy."""
    table, sentences = ranking.tables[RANKING], []
    if ranking.halved:
        sentences.append("Differences in Spearman correlation were halved, since its range is twice that of an AUC.")
    if round(ranking.effective_studies, 1) < ranking.studies:
        sentences.append(
            f"Some studies have related outcomes on the same samples, so tests treated the {ranking.studies:,} as "
            f"{ranking.effective_studies:.1f} independent studies."
        )
    if (partial := table["studies"] < ranking.studies).any():
        counts = [f"{name} ({count:,})" for name, count in zip(short_names(table), table["studies"], strict=True)]
        sentences.append(
            f"Fewer studies had results for {some_names(np.compress(partial, counts).tolist(), 2 * _MOST_NAMED)}; each "
            "pair of strategies was compared on the studies that had both."
        )
    return sentences


def _by_size(ranking: StudyRanking) -> list[Block]:
    table, by_size = ranking.tables[RANKING], ranking.tables.get(BY_SIZE)
    if by_size is None or by_size["difference"].isna().all() or by_size["size"].nunique() > _MOST_SIZES:
        return []
    marked = by_size["verdict"].isin([BETTER, WORSE]).map({True: "*", False: ""})
    texts = by_size.assign(text=by_size["difference"].map(partial(number, form="+z.3f")) + marked)
    wide = texts.fillna({"size": 0}).pivot(index=SETTING, columns="size", values="text")
    wide = wide.reindex(pd.MultiIndex.from_frame(table[SETTING]))[sorted(wide, key=lambda size: (not size, size))]
    titles = [counted(int(size), "gene") if size else "Default size" for size in wide.columns]
    rows = [[name, *row] for name, row in zip(short_names(table), wide.fillna(UNKNOWN).to_numpy(), strict=True)]
    return [
        Paragraph(f"The mean difference from {BASELINE} at each size. An asterisk marks one that is beyond noise."),
        *long_table(["Strategy", *titles], [row for row in rows if row[0] != BASELINE], BY_SIZE),
    ]


def _plots(ranking: StudyRanking) -> list[Plot]:
    table, distance = ranking.tables[RANKING], ranking.critical_difference
    table = table.assign(name=short_names(table))
    tested, plots = table[table["difference"].notna()][:MOST_ROWS], []
    best = f" Only the {MOST_ROWS} best are shown." * (len(table) > MOST_ROWS)
    if len(tested):
        means = tested[[*SETTING, "name", "difference", "difference_low", "difference_high"]]
        cells = ranking.tables[BY_STUDY][[*SETTING, "study", "difference"]].dropna()
        plots.append(
            Plot(
                "differences",
                f"Difference from {BASELINE} across studies",
                f"The held-out metric minus that of {BASELINE} in each study, and the mean with its 95% "
                f"interval.{best}",
                lambda: means.merge(cells, on=SETTING, suffixes=("", "_in_study")),
                _draw_differences,
            )
        )
    joined = (
        "There are too few studies for a critical difference."
        if math.isnan(distance)
        else (
            f"A bar joins strategies whose mean ranks differ by at most the critical difference, {distance:.2f} "
            "(Nemenyi's test at 5%): they do not differ significantly."
        )
    )
    ranks = table.nsmallest(MOST_ROWS, "mean_rank")[[*SETTING, "name", "mean_rank"]]
    numbers = partial(ranks.assign, critical_difference=distance)
    return [
        *plots,
        Plot("critical_difference", "Mean rank", f"Rank 1 is the best. {joined}{best}", numbers, _draw_ranks),
    ]


def _draw_differences(figure: Figure, table: pd.DataFrame) -> None:
    means = table.drop_duplicates(SETTING)
    axes = marks.row_axes(figure, means["name"].tolist(), f"Held-out metric minus that of {BASELINE}", 0.3, 32)
    rows, places = np.arange(len(means)), table.groupby(SETTING, sort=False).ngroup()
    marks.guide(axes, x=0)
    below = places + 0.12 + 0.2 * marks.jitter(table.index)
    marks.points(axes, table["difference_in_study"], below, _STUDY, markersize=3)
    axes.hlines(rows - 0.1, means["difference_low"], means["difference_high"], BLUE, linewidth=1.4)
    marks.points(axes, means["difference"], rows - 0.1, _MEAN, alpha=1, markersize=5)
    marks.legend(figure, {"Mean, with its 95% interval": _MEAN, "One study": _STUDY})


def _draw_ranks(figure: Figure, table: pd.DataFrame) -> None:
    """Demšar's diagram with a row for each strategy, which leaves room for long names. The bars stand beside them."""
    ranks, rows, distance = table["mean_rank"].to_numpy(), np.arange(len(table)), table["critical_difference"].iloc[0]
    axes = marks.row_axes(figure, table["name"].tolist(), "Mean rank", 0.24, 32)
    marks.points(axes, ranks, rows, _MEAN, alpha=1, markersize=5)
    last = max(float(np.ceil(ranks[-1])), 2.0, float(np.nan_to_num(np.ceil(1 + distance))))
    groups, step = [] if math.isnan(distance) else cliques(ranks, distance), 0.03 * last
    for k, (first, end) in enumerate(groups, 2):
        axes.vlines(last + k * step, first - 0.2, end + 0.2, INK, linewidth=2.5)
    axes.set_xticks(np.unique(np.linspace(1, last, min(int(last), 12)).round()))
    axes.set_xlim(1 - step, last + (len(groups) + 2) * step)
    if not math.isnan(distance):
        marks.grow(figure, 0.4)
        axes.set_ylim(len(table) - 0.5, -2)
        axes.errorbar(1 + distance / 2, -1, xerr=distance / 2, color=INK, linewidth=1, capsize=2.5)
        axes.text(1, -1.25, f" Critical difference: {distance:.2f}", fontsize=SMALL, in_layout=False)
