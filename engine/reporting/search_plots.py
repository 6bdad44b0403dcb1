"""The figures of a search. Every number in them is a training metric. A plug-in gives its own in ``Findings.plots``."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from genesift.engine.data.outcome import Target
from genesift.engine.methods.forest.strategy import ForestSummary
from genesift.engine.methods.one_against_rest import JoinedSummary
from genesift.engine.methods.probit import ProbitSummary
from genesift.engine.methods.rdfs import RdfsSummary, fit_pc1
from genesift.engine.methods.stable import StableSummary
from genesift.engine.model.strategy import Findings
from genesift.engine.plots import marks
from genesift.engine.plots.heat import tiles
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import BLUE, GREY, INK, VERMILION, Mark
from genesift.engine.reporting.effect_figures import BETWEEN_CLASSES, Effect, differential_genes, fold_changes, overlap
from genesift.engine.reporting.network import stage_plots
from genesift.engine.reporting.performance import CLASS_MARKS, CLASSES, class_legend
from genesift.engine.reporting.stable import stable_plots
from genesift.engine.reporting.wording import class_name
from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.pc1.scatter import t_statistic

TRACED_RUNS, TRACE_POINTS = 20, 25
"""Each point takes an eigenvector, and a descent has up to thousands of steps."""
_WITH_SCORE = Effect(up="Rises with the risk or trait", down="Falls with the risk or trait")
_CHOSEN = Mark(VERMILION, "D")
_ACTIONS = {"add": ("Added", Mark(BLUE, "^")), "drop": ("Dropped", Mark(VERMILION, "v"))}


def search_plots(findings: Findings) -> list[Plot]:
    tables, own = findings.tables, []
    match summary := findings.summary:
        case JoinedSummary(searches=searches):
            own = [
                replace(_descents(one.summary), name=f"descents_{k}", title=f"The best descents for {label}")
                for k, (label, one) in enumerate(searches.items(), 1)
            ]
        case RdfsSummary():
            cohorts, runs = len(summary.cohorts), tables["runs.csv"]
            candidates = summary.tests["gene"].unique().tolist()
            effect = BETWEEN_CLASSES if summary.outcome.has_controls else _WITH_SCORE
            own = [
                differential_genes(summary.cohorts, "Shared genes" if cohorts > 1 else "Genes", effect),
                *[overlap(summary.votes, cohorts, effect)] * (cohorts > 1),
                *[fold_changes(summary.tests, candidates, "candidates")] * summary.outcome.has_controls,
                _descents(summary),
                *[_persistent_genes(runs)] * (len(runs) > 1),
                *[_components(summary)] * (summary.signature.shape[1] > 1),
            ]
        case ProbitSummary() if len(tables["sizes.csv"]) > 1:
            own = [_size_curve(tables["sizes.csv"])]
        case StableSummary():
            own = stable_plots(summary, tables["fdr_thresholds.csv"])
        case ForestSummary():
            steps = tables["steps.csv"]
            own = [*stage_plots(tables), *[_stepwise(steps, summary.criterion)] * (len(steps) > 0)]
    return [*own, *findings.plots()]


def _descents(summary: RdfsSummary) -> Plot:
    cut = f" The first {TRACED_RUNS} runs are shown." * (len(summary.runs) > TRACED_RUNS)
    return Plot(
        "descents",
        "The best descent of each run",
        "PC1's association with the outcome in the run's training samples, as genes are removed. A dot marks where no "
        f"further removal raised it. Each line joins up to {TRACE_POINTS} of its steps.{cut}",
        partial(_traces, summary),
        _draw_descents,
    )


def _traces(summary: RdfsSummary) -> pd.DataFrame:
    (X, y, _), parts = summary.pooled, []
    for run, (rows, _, _, removed) in enumerate(summary.runs[:TRACED_RUNS], 1):
        # In this order, the genes that are left at any step are the last ones.
        order = np.concatenate([removed, np.setdiff1d(np.arange(X.shape[1]), removed)])
        profiles = np.ascontiguousarray(X[np.ix_(rows, order)].T)
        # The steps are taken more closely toward the end, where each gene counts for more.
        spaced = (len(removed) * (1 - np.linspace(1, 0, TRACE_POINTS) ** 1.6)).round().astype(np.int64)
        steps = np.unique(spaced) if len(removed) >= TRACE_POINTS else np.arange(len(removed) + 1)
        t = _t_after(profiles - profiles.mean(axis=1, keepdims=True), y[rows], steps)
        parts.append(pd.DataFrame({"run": run, "removed": steps, "genes": len(order) - steps, "t": t.round(6)}))
    return pd.concat(parts, ignore_index=True)


def _t_after(profiles: Floats, y: Target, steps: Ints) -> Floats:
    """|t| of PC1 without the first so many of these centred genes. The kernel for that would have to be compiled."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    labels, samples = y - y.mean(), len(y)
    scores, r = np.random.default_rng(0).normal(size=samples), np.zeros(len(steps))
    for k, step in enumerate(steps):
        left = profiles[step:]
        gram = LinearOperator((samples, samples), partial(_gram_times, left), dtype=np.float64)
        if left.any():
            scores = eigsh(gram, 1, v0=scores, ncv=min(samples, 8), tol=1e-10)[1][:, 0]
            r[k] = scores @ labels / np.linalg.norm(labels)
    return t_statistic(r * r, samples)


def _gram_times(profiles: Floats, scores: Floats) -> Floats:
    return profiles.T @ (profiles @ scores)


def _draw_descents(figure: Figure, table: pd.DataFrame) -> None:
    axes = marks.count_axes(figure, 2.8, xlabel="Genes removed", ylabel="|t| of PC1 (training)")
    runs = table.groupby("run")
    for _, run in runs:
        axes.plot(run["removed"], run["t"], color=BLUE, linewidth=0.9, alpha=0.6)
    marks.points(axes, runs["removed"].last(), runs["t"].last(), Mark(INK), markersize=4)


def _persistent_genes(runs: pd.DataFrame) -> Plot:
    return Plot(
        "persistent",
        "Persistent genes against runs",
        "The number of genes that every run so far has kept. While that line still falls, more runs would leave fewer.",
        lambda: runs[["run", "genes", "persistent_so_far"]],
        _draw_persistent,
    )


def _draw_persistent(figure: Figure, table: pd.DataFrame) -> None:
    axes = marks.count_axes(figure, 2.3, xlabel="Run", ylabel="Genes", ylim=(0, 1.1 * table["genes"].max()))
    own, kept = Mark(GREY, "s", ""), Mark(BLUE)
    marks.points(axes, table["run"], table["genes"], own)
    axes.plot(table["run"], table["persistent_so_far"], color=kept.colour, marker=kept.marker * (len(table) <= 50))
    marks.whole_numbers(axes.yaxis)
    marks.legend(figure, {"Kept by this run": own, "Kept by every run so far": kept}, lines=True)


def _components(summary: RdfsSummary) -> Plot:
    outcome = summary.outcome
    case, control = map(class_name, (outcome.case, outcome.control)) if outcome.has_controls else outcome.group_names

    def numbers() -> pd.DataFrame:
        X, y = summary.signature, summary.pooled.y
        first = fit_pc1(X, y)
        rest = X - np.outer(first.score(X), first.loadings)
        higher = summary.samples.groupby("cohort")["y"].transform(lambda own: outcome.groups(own.to_numpy())[0])
        table = summary.samples[["sample", "cohort"]].assign(**{"class": higher.astype(int).map(CLASSES)})
        return table.assign(pc1=first.score(X), pc2=fit_pc1(rest, y).score(rest))

    return Plot(
        "components",
        "PC1 and PC2 by cohort",
        "The training samples on the first two components of the signature's genes, on the same axes for every "
        "cohort. PC1 is the score. The genes were selected on these samples, so new samples will separate less well.",
        numbers,
        partial(_draw_components, case=case, control=control),
    )


def _draw_components(figure: Figure, table: pd.DataFrame, case: str, control: str) -> None:
    from matplotlib.ticker import MaxNLocator

    cohorts, names = pd.factorize(table["cohort"])
    points = table[["pc1", "pc2"]].to_numpy(float)
    if len(names) == 1:
        axes = figure.add_subplot()
    else:
        span = 1.12 * np.maximum(np.ptp(points, axis=0), 1e-6)
        low = (points.min(axis=0) + points.max(axis=0) - span) / 2
        x_ticks, y_ticks = (
            {
                (tick - start) / width: f"{tick + 0:g}".replace("-", "−")
                for tick in MaxNLocator(5, steps=[1, 2, 5]).tick_values(start, start + width)
                if 0.04 < (tick - start) / width < 0.96
            }
            for start, width in zip(low, span, strict=True)
        )
        axes, corners = tiles(figure, names.tolist(), x_ticks, y_ticks)
        points = (points - low) / span + corners[cohorts]
    axes.set(xlabel="PC1", ylabel="PC2")
    for kind, mark in CLASS_MARKS.items():
        x, y = points[table["class"] == kind].T
        marks.points(axes, x, y, mark, len(table))
    marks.legend(figure, class_legend(table, case, control))


def _size_curve(sizes: pd.DataFrame) -> Plot:
    return Plot(
        "sizes",
        "AUC and deviance by size",
        "From leave-one-patient-out cross-validation. Deviance is the sum of |score − label|. The size of highest AUC "
        "was chosen, and among ties that of least deviance, so its metrics are optimistic.",
        lambda: sizes,
        _draw_sizes,
    )


def _draw_sizes(figure: Figure, table: pd.DataFrame) -> None:
    panels, chosen = figure.subplots(2, sharex=True), table[table["chosen"]]
    for axes, column, title in zip(panels, ("search_auc", "deviance"), ("Search AUC", "Deviance"), strict=True):
        axes.plot(table["size"], table[column], color=BLUE, linewidth=1.1, marker="o" * (len(table) <= 30))
        marks.points(axes, chosen["size"], chosen[column], _CHOSEN, markersize=6.5, alpha=1)
        axes.set_ylabel(title)
        axes.grid(axis="y")
        axes.locator_params(axis="y", nbins=4)
    marks.auc_ticks(panels[0], "y")
    panels[1].set_xlabel("Genes")
    marks.whole_numbers(panels[1].xaxis)
    marks.legend(figure, {f"Chosen: {chosen['size'].iloc[0]:,}": _CHOSEN})


def _stepwise(steps: pd.DataFrame, criterion: str) -> Plot:
    return Plot(
        "steps",
        "The stepwise selection",
        f"The five-fold {criterion} of a forest after each step, from the top. The same folds chose the steps, so it "
        "can only rise. With a given size, the signature need not be one of these sets.",
        lambda: steps,
        partial(_draw_steps, criterion=criterion),
    )


def _draw_steps(figure: Figure, table: pd.DataFrame, criterion: str) -> None:
    signs = table["action"].map({"add": "+", "drop": "−"})
    names = [f"{sign} {marks.label(gene, 18)}" for sign, gene in zip(signs, table["gene"], strict=True)]
    axes, rows = marks.row_axes(figure, names, f"Training {criterion} (optimistic)", 0.22), np.arange(len(table))
    axes.plot(table["search_score"], rows, color=GREY, linewidth=0.9)
    for action, (_, mark) in _ACTIONS.items():
        own = (table["action"] == action).to_numpy()
        marks.points(axes, table["search_score"][own], rows[own], mark, markersize=6.5, alpha=1)
    axes.locator_params(axis="x", nbins=5)
    marks.auc_ticks(axes, "x")
    marks.legend(figure, dict(_ACTIONS.values()) if table["action"].nunique() > 1 else {})
