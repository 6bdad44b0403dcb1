"""Figures of a signature's genes: their values, their effect in each cohort, and how often the folds chose them."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.scaling import UNITS, Z_SCORES
from genesift.engine.plots import marks
from genesift.engine.plots.heat import HEAT_MAP_SAMPLES, colour_bar, dendrogram, heat_map, strips
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import BLUE, GREY, INK, PALE, SMALL, Mark, group_mark
from genesift.engine.reporting.performance import Scored
from genesift.engine.stats.signature_effects import Effects
from genesift.kernels.arrays import Floats, Ints

HEAT_MAP_GENES = 500
EFFECT_GENES, MOST_COHORTS_APART = 50, 3
_Z, _Z_LIMIT, _GENE_INCHES = "z_", 2.5, 0.13


class GeneEffect(NamedTuple):
    """How a kind of outcome measures a gene's effect."""

    column: str
    axis: str
    meaning: str
    """To open a caption."""
    of: Callable[[Floats, pd.DataFrame], Effects]
    """From the values and the table of one cohort's samples."""


class _Tree(NamedTuple):
    merges: Floats
    order: Ints


class _Clustered(NamedTuple):
    table: pd.DataFrame
    samples: _Tree
    genes: _Tree


def signature_heat_map(scored: Scored, observed: str, remark: str) -> Plot:
    """``observed`` names what the samples' groups come from."""
    clustered = cache(partial(_clustered, scored))
    counts = {"samples": (HEAT_MAP_SAMPLES, len(scored.samples)), "genes": (HEAT_MAP_GENES, len(scored.genes))}
    cuts = "".join(
        f" An even selection of {most} of the {count:,} {noun} is shown."
        for noun, (most, count) in counts.items()
        if count > most
    )
    return Plot(
        "heat_map",
        "Heat map of the signature's genes",
        "Values are z-scores within each cohort, and grey where missing. Samples and genes are clustered by Ward's "
        f"method, without the {observed}, which the strips below show.{remark}{cuts}"
        f"{scored.reference_note}",
        lambda: clustered().table,
        partial(_draw_heat_map, clustered=clustered, scored=scored),
    )


def _tree(rows: Floats) -> _Tree:
    """On Euclidean distance. Pearson's would not see a sample in which all the genes rise together."""
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import pdist

    if len(rows) == 1:
        return _Tree(np.empty((0, 4)), np.zeros(1, np.int64))
    merges = linkage(pdist(np.nan_to_num(rows)), "ward")
    return _Tree(merges, leaves_list(merges).astype(np.int64))


def _clustered(scored: Scored) -> _Clustered:
    samples, z = scored.samples, scored.values
    for own in samples.groupby("cohort").indices.values():
        z[own] = UNITS[Z_SCORES](z[own]).apply(z[own])
    rows = np.lexsort((samples["y"], pd.factorize(samples["cohort"])[0]))[marks.spaced(len(z), HEAT_MAP_SAMPLES)]
    columns = marks.spaced(len(scored.genes), HEAT_MAP_GENES)
    across, down = _tree(z[np.ix_(rows, columns)]), _tree(z[np.ix_(rows, columns)].T)
    rows, columns = rows[across.order], columns[down.order]
    values = pd.DataFrame(z[np.ix_(rows, columns)].round(3), columns=[_Z + scored.genes[k] for k in columns])
    ids = samples.iloc[rows][["sample", "cohort", "class"]].reset_index(drop=True)
    return _Clustered(ids.join(values), across, down)


def _draw_heat_map(figure: Figure, table: pd.DataFrame, clustered: Callable[[], _Clustered], scored: Scored) -> None:
    genes, classes = [name.removeprefix(_Z) for name in table.columns[3:]], scored.legend(table)
    inches = max(0.9, _GENE_INCHES * len(genes)) if len(genes) <= marks.MOST_NAMED else 4.5
    heights = [0.45, inches, _GENE_INCHES * len(classes)]
    figure.set_figheight(sum(heights) + 0.3)
    figure.get_layout_engine().set(h_pad=0.02, w_pad=0.02, hspace=0, wspace=0)  # type: ignore[union-attr, call-arg]
    grid = figure.add_gridspec(3, 2, height_ratios=heights, width_ratios=[1, 11])
    axes, below = figure.add_subplot(grid[1, 1]), figure.add_subplot(grid[2, 1])
    image = heat_map(axes, table.iloc[:, 3:].to_numpy(float).T, _Z_LIMIT)
    for place, tree, sideways in ((grid[0, 1], clustered().samples, False), (grid[1, 0], clustered().genes, True)):
        beside = figure.add_subplot(place)
        dendrogram(beside, *tree, sideways=sideways)
        beside.set_axis_off()
    rows = [(group.mark.colour, table["class"] == kind) for kind, group in scored.groups.items()]
    strips(below, [(colour, members) for colour, members in rows if members.any()])
    for panel, names in ((axes, genes), (below, list(classes))):
        panel.yaxis.tick_right()
        marks.name_rows(panel, names, 16)
        panel.tick_params(labelsize=SMALL)
    axes.set_xticks([])
    marks.name_columns(below, table["sample"].tolist(), most=24)
    colour_bar(axes, image, "z-score")


def gene_effects(scored: Scored, effect: GeneEffect, cohorts: int, remark: str = "") -> Plot:
    """``cohorts`` counts those that have a contrast."""
    count, each = len(scored.genes), "with its 95% interval" if cohorts <= MOST_COHORTS_APART else "in grey"
    mean = ", and in black the mean over cohorts, weighted by their sizes" * (cohorts > 1)
    cut = f" These are the {EFFECT_GENES} largest of {count:,}; the CSV file has all." * (count > EFFECT_GENES)
    return Plot(
        "gene_effects",
        "Each gene's effect" + " across cohorts" * (cohorts > 1),
        f"{effect.meaning} within a cohort, {each}{mean}.{remark}{cut}{scored.reference_note}",
        partial(cohort_effects, scored, effect),
        partial(_draw_effects, effect=effect),
    )


def cohort_effects(scored: Scored, effect: GeneEffect) -> pd.DataFrame:
    """Each gene's in each cohort that has a contrast, and its ``mean`` over them."""
    samples, values, parts = scored.samples, scored.values, []
    for cohort, own in samples[scored.outcome.known(samples["y"].to_numpy())].groupby("cohort", sort=False):
        if scored.outcome.has_contrast(own["y"].to_numpy()):
            value, low, high = effect.of(values[own.index], own)
            part = {"gene": scored.genes, "cohort": cohort, "samples": len(own), effect.column: value}
            parts.append(pd.DataFrame(part).assign(low=low, high=high))
    table = pd.concat(parts, ignore_index=True).dropna(subset=effect.column)
    sums = table.assign(total=table["samples"] * table[effect.column]).groupby("gene")[["total", "samples"]].sum()
    table["mean"] = table["gene"].map(sums["total"] / sums["samples"])
    return table.sort_values(["mean", "gene"], ascending=[False, True], kind="stable", ignore_index=True)


def _draw_effects(figure: Figure, table: pd.DataFrame, effect: GeneEffect) -> None:
    means = table.groupby("gene", sort=False)["mean"].first()
    means = means[means.abs().rank(method="first", ascending=False) <= EFFECT_GENES]
    table = table[table["gene"].isin(means.index)]
    rows, cohorts = means.index.get_indexer(pd.Index(table["gene"])), sorted(table["cohort"].unique())
    apart = len(cohorts) <= MOST_COHORTS_APART
    inches = _GENE_INCHES + 0.03 * apart * (len(cohorts) - 1)
    axes, legend = marks.row_axes(figure, means.index.tolist(), effect.axis, inches, 18), {}
    for k, cohort in enumerate(cohorts if apart else []):
        own, legend[cohort] = (table["cohort"] == cohort).to_numpy(), group_mark(k)
        y = rows[own] + 0.24 * (k - (len(cohorts) - 1) / 2)
        axes.hlines(y, table["low"][own], table["high"][own], legend[cohort].colour, linewidth=0.8)
        marks.points(axes, table[effect.column][own], y, legend[cohort], markersize=3.8, alpha=1)
    if not apart:
        legend["One cohort"] = Mark(GREY)
        marks.points(axes, table[effect.column], rows, Mark(GREY), markersize=3.8, alpha=0.55)
    if len(cohorts) > 1:
        places = np.arange(len(means))
        axes.vlines(means, places - 0.42, places + 0.42, INK, linewidth=1.6, zorder=3)
        marks.legend(figure, legend | {"Mean over cohorts": Mark(INK, "|")})
    marks.guide(axes, x=0)


def selection(chosen: pd.DataFrame, genes: Sequence[str], folds: int) -> Plot:
    """``chosen`` has every ``gene`` of each fold's signature. ``folds`` also counts those that selected none."""

    def numbers() -> pd.DataFrame:
        counts = chosen["gene"].value_counts()
        counts = counts.reindex(sorted({*counts.index, *genes}), fill_value=0)
        table = counts.rename_axis("gene").reset_index(name="folds")
        table = table.assign(share=table["folds"] / folds, in_signature=table["gene"].isin(genes))
        return table.sort_values(["folds", "in_signature"], ascending=False, kind="stable", ignore_index=True)

    return Plot(
        "selection",
        "Selection frequency across folds",
        "The signature's genes, and any other selected in over half of the folds. A rarely selected gene depends on "
        "particular samples, or is interchangeable with correlated genes.",
        numbers,
        partial(_draw_selection, folds=folds),
    )


def _draw_selection(figure: Figure, table: pd.DataFrame, folds: int) -> None:
    """A bar for each gene, or where they are too many to name, for each number of folds."""
    table = table[table["in_signature"] | (table["share"] > 0.5)].reset_index(drop=True)
    axes, legend = figure.add_subplot(xlabel=f"Folds that selected the gene, of {folds}"), {}
    named, below = len(table) <= marks.MOST_NAMED, np.zeros(folds + 1)
    for inside, name, colour in ((True, "In the signature", BLUE), (False, "Not in the signature", PALE)):
        if (own := table[table["in_signature"] == inside]).empty:
            continue
        legend[name] = Mark(colour, "")
        if named:
            axes.barh(own.index, own["folds"], 0.72, color=colour)
        else:
            counts = np.bincount(own["folds"], minlength=folds + 1)
            axes.bar(np.arange(folds + 1), counts, 0.72, below, color=colour)
            below = below + counts
    if named:
        marks.fit_rows(figure, len(table), row_inches=_GENE_INCHES)
        marks.name_rows(axes, table["gene"].tolist(), 18)
        axes.set_xlim(0, folds)
    else:
        figure.set_figheight(2.4)
        axes.set_ylabel("Genes")
    axes.grid(axis="x" if named else "y")
    marks.whole_numbers(axes.xaxis)
    marks.legend(figure, legend if len(legend) > 1 else {})
