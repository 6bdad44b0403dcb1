"""The figures of several classes: the ROC curve of each pair, the probabilities, and the genes' effects."""

from functools import partial

import numpy as np
import pandas as pd

from genesift.engine.data.classes import Classes
from genesift.engine.data.outcome import NO_CLASS
from genesift.engine.plots import marks
from genesift.engine.plots.heat import colour_bar, heat_map
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import BLUE, GREY, INK, PALE, SMALL
from genesift.engine.reporting.performance import Scored
from genesift.engine.reporting.probabilities import LEAST_PER_BIN, calibration_groups, draw_calibration
from genesift.engine.reporting.roc import MOST_OVERLAID, RATES, draw_roc, mean_roc
from genesift.engine.reporting.signature_genes import EFFECT_GENES, GeneEffect, cohort_effects
from genesift.engine.reporting.wording import capitalised, share
from genesift.engine.stats.signature_effects import mean_differences

MOST_PAIRED = 10
"""The ROC curves of more classes than this would be too small to read."""
_CHANGE = "log2_fold_change"


def pairwise_roc(scored: Scored, outcome: Classes) -> Plot:
    def numbers() -> pd.DataFrame:
        samples, parts = scored.samples, []
        y, scores = samples["y"].to_numpy(), outcome.scores_in(samples)
        for first, second, rows in outcome.class_pairs(y):
            pair = samples.assign(y=(y == first).astype(np.int64), score=scores[:, first] - scores[:, second])[rows]
            if (curve := mean_roc(pair, scored.keys)) is not None:
                parts.append(curve.assign(first=outcome.labels[first], second=outcome.labels[second]))
        table = pd.concat(parts, ignore_index=True)
        return table[["first", "second", *table.columns[:-2]]]

    cut = f" The first {MOST_PAIRED} classes are shown." * (len(outcome.labels) > MOST_PAIRED)
    grid = " The row is a pair's first class, and the number its AUC." * (len(outcome.labels) > MOST_OVERLAID)
    return Plot(
        "roc",
        "ROC curves of each pair of classes",
        "Sensitivity is for the first class of a pair. Each curve is the mean over the cohorts and folds that have "
        f"both classes, so its area is the pair's AUC. The dashed diagonal is chance.{grid}{cut}",
        numbers,
        _draw_pairs if len(outcome.labels) <= MOST_OVERLAID else partial(_draw_grid, labels=outcome.labels),
    )


def _draw_pairs(figure: Figure, table: pd.DataFrame) -> None:
    pairs = table.assign(part="curve").groupby(["first", "second"], sort=False)
    draw_roc(figure, [(" vs ".join(marks.label(name, 16) for name in names), own) for names, own in pairs], 36)


def _draw_grid(figure: Figure, table: pd.DataFrame, labels: tuple[str, ...]) -> None:
    """The upper triangle of a matrix of the classes."""
    shown = labels[:MOST_PAIRED]
    figure.set_figheight(3.9)
    axes = figure.add_subplot(xlabel="1 − specificity, in each panel", ylabel="Sensitivity, in each panel")
    frame = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0), (1, 1)])
    for (first, second), own in table[table["second"].isin(shown)].groupby(["first", "second"]):
        centre = np.array([shown.index(str(second)) - 1, shown.index(str(first))])
        box, curve = (centre + (unit - 0.5) * (0.88, -0.88) for unit in (frame, own[RATES].to_numpy(float)))
        axes.plot(*box[:5].T, color=PALE, linewidth=0.7)
        axes.plot(*box[4:].T, color=GREY, linewidth=0.5, linestyle="--")
        axes.plot(*curve.T, color=BLUE, linewidth=1.2)
        axes.text(
            centre[0] + 0.41, centre[1] + 0.41, share(own["auc"].iloc[0]), ha="right", va="bottom", fontsize=SMALL
        )
    marks.name_rows(axes, shown[:-1], 18)
    marks.name_columns(axes, shown[1:], 18)
    axes.tick_params(labelsize=SMALL)
    axes.spines[:].set_visible(False)


def probabilities(scored: Scored, outcome: Classes, title: str, remark: str) -> list[Plot]:
    """Nothing unless several samples have a call."""
    samples, columns = scored.samples, [f"probability_{label}" for label in outcome.labels]
    called = samples[samples["called"] != NO_CLASS]

    def numbers() -> pd.DataFrame:
        y = called["y"].to_numpy()
        shown = np.where(y == NO_CLASS, called["called"], y)
        own = called[columns].to_numpy()[np.arange(len(called)), shown]
        order = np.lexsort((-own, shown, y == NO_CLASS))
        return called.iloc[order][["sample", *scored.keys, "class", *columns]].reset_index(drop=True)

    order = "labelled class" if (called["y"] != NO_CLASS).any() else "call"
    plot = Plot(
        "probabilities",
        f"{capitalised(title)} of each class",
        f"Each column is a sample's probabilities. Samples are ordered by their {order}, and then by its probability. "
        f"{remark}",
        numbers,
        partial(_draw_probabilities, scored=scored, labels=outcome.labels),
    )
    return [plot] if len(called) > 1 else []


def _draw_probabilities(figure: Figure, table: pd.DataFrame, scored: Scored, labels: tuple[str, ...]) -> None:
    figure.set_figheight(2.6)
    axes, edges = figure.add_subplot(ylabel="Probability", ylim=(0, 1)), np.arange(len(table) + 1) - 0.5
    below, legend, dense = np.zeros(len(table)), {}, len(table) > marks.DENSE
    for label in labels:
        colour, above = scored.groups[label].mark.colour, below + table[f"probability_{label}"].to_numpy()
        axes.stairs(above, edges, baseline=below, fill=True, color=colour, rasterized=dense)
        axes.stairs(above, edges, baseline=None, color="white", linewidth=0.6, rasterized=dense)
        below, legend[label] = above, scored.groups[label].mark._replace(marker="")
    groups, names = pd.factorize(table["class"])
    if names.tolist() == [""]:
        marks.name_columns(axes, table["sample"].tolist())
        axes.set_xlabel("Samples")
    else:
        ends = np.cumsum(sizes := np.bincount(groups)) - 0.5
        marks.name_columns(axes, [scored.groups[name].name for name in names], most=marks.MOST_NAMED)
        axes.set_xticks(ends - sizes / 2, [tick.get_text() for tick in axes.get_xticklabels()])
        axes.vlines(ends[:-1], 0, 1, INK, linewidth=1.6)
        axes.set_xlabel("Samples, by their label")
    axes.set_xlim(edges[0], edges[-1])
    marks.legend(figure, legend)


def calibration(scored: Scored, outcome: Classes) -> Plot:
    def numbers() -> pd.DataFrame:
        samples = scored.samples[(scored.samples[["y", "called"]] != NO_CLASS).all(axis=1)]
        each = {
            label: calibration_groups(samples[f"probability_{label}"], samples["y"] == k, 2 * LEAST_PER_BIN)
            for k, label in enumerate(outcome.labels)
        }
        table = pd.concat(each, names=["class"]).reset_index(0).reset_index(drop=True)
        return table.rename(columns={"cases": "in_class"})

    def draw(figure: Figure, table: pd.DataFrame) -> None:
        curves = [(own, scored.groups[str(label)].mark) for label, own in table.groupby("class", sort=False)]
        draw_calibration(figure, curves, "Observed frequency of the class")
        marks.legend(figure, scored.legend(table), lines=True)

    return Plot(
        "calibration",
        "Calibration of each class",
        "Each class's predicted probability against its observed frequency, in bins of about equal size. Bars are "
        "Jeffreys's 95% intervals, which assume independent samples. Points on the diagonal are well calibrated.",
        numbers,
        draw,
    )


def class_effects(scored: Scored, outcome: Classes, remark: str) -> Plot:
    def numbers() -> pd.DataFrame:
        each = {
            label: cohort_effects(scored, GeneEffect(_CHANGE, "", "", partial(mean_differences, code=k)))
            for k, label in enumerate(outcome.labels)
        }
        return pd.concat(each, names=["class"]).reset_index(0).reset_index(drop=True)

    count = len(scored.genes)
    cut = f" These are the {EFFECT_GENES} largest of {count:,} genes." * (count > EFFECT_GENES)
    return Plot(
        "gene_effects",
        "Each gene's effect in each class",
        "The log2 fold change of each class over all other samples within a cohort, averaged over cohorts weighted by "
        f"size. The CSV file has each cohort's, with 95% intervals.{remark}{cut}",
        numbers,
        _draw_class_effects,
    )


def _draw_class_effects(figure: Figure, table: pd.DataFrame) -> None:
    means = table.groupby(["gene", "class"])["mean"].first().unstack()[table["class"].unique()]
    means = means.loc[means.abs().max(axis=1).nlargest(EFFECT_GENES).index]
    known = means.fillna(-np.inf).to_numpy()
    means = means.iloc[np.lexsort((-known.max(axis=1), known.argmax(axis=1)))]
    marks.fit_rows(figure, max(len(means), 8), 0.4, 0.135)
    axes = figure.add_subplot()
    image = heat_map(axes, means.to_numpy(float))
    marks.name_rows(axes, means.index.tolist(), 18)
    marks.name_columns(axes, means.columns.tolist(), most=marks.MOST_NAMED)
    colour_bar(axes, image, "log2 fold change")
