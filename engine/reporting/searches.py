"""What reports say and show of a search and its model. Every number in these figures is a search score.

A built-in strategy's words are made here, from its typed summary. A plug-in gives its own through the hooks of
``Strategy`` and the fields of ``Findings``.
"""

from functools import partial

import numpy as np
import pandas as pd

from genesift.engine.data.study import Study
from genesift.engine.io.published_panels import SignedList
from genesift.engine.methods.baselines import Forward, Mrmr, Random, Ttest
from genesift.engine.methods.fixed_panel import FixedPanel, PanelSummary
from genesift.engine.methods.forest.engines import OWN
from genesift.engine.methods.forest.strategy import MAX_GENES, Forest, ForestSummary
from genesift.engine.methods.lasso import RIDGE, Lasso
from genesift.engine.methods.probit import Probit, ProbitSummary
from genesift.engine.methods.ranking import Ranking, RankingSummary
from genesift.engine.methods.rdfs import FALLBACK_CANDIDATES, Rdfs, RdfsSummary, fit_pc1
from genesift.engine.methods.tsp import Tsp, TspSummary
from genesift.engine.model.strategy import Findings, Strategy
from genesift.engine.names import counted
from genesift.engine.plots import marks
from genesift.engine.plots.heat import tiles
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import BLUE, GREY, INK, VERMILION, Mark
from genesift.engine.records import as_record
from genesift.engine.reporting.effect_figures import differential_genes, fold_changes, overlap
from genesift.engine.reporting.network import stage_account, stage_cautions, stage_plots, stage_sentences
from genesift.engine.reporting.performance import CLASS_MARKS, CLASSES, class_legend
from genesift.engine.reporting.wording import class_name, consistency_sentences
from genesift.engine.stats.differential import agreement_rule
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.pc1.scatter import t_statistic

_BY_T = "Genes were ranked by their pooled-variance |t| between the classes."
TRACED_RUNS, TRACE_POINTS = 20, 25
"""Each point takes an eigenvector, and a descent has up to thousands of steps."""
_CHOSEN = Mark(VERMILION, "D")
_ACTIONS = {"add": ("Added", Mark(BLUE, "^")), "drop": ("Dropped", Mark(VERMILION, "v"))}


def search_sentences(strategy: Strategy, study: Study, findings: Findings) -> list[str]:
    """How the genes were chosen, for a methods paragraph."""
    if type(strategy).search_sentences is Strategy.search_sentences and (own := _search_sentences(strategy, findings)):
        return own
    plain = findings._replace(summary=as_record(findings.summary), account=search_account(findings))
    return strategy.search_sentences(study, plain)


def _search_sentences(strategy: Strategy, findings: Findings) -> list[str]:
    match strategy, findings.summary:
        case Rdfs() as rdfs, RdfsSummary() as summary:
            return _rdfs_sentences(rdfs, summary)
        case Probit(), ProbitSummary() if len(sizes := findings.tables["sizes.csv"]["size"]) > 1:
            return [
                _BY_T,
                f"Each of {len(sizes):,} sizes from {sizes.min():,} to {sizes.max():,} genes was scored with each "
                "patient left out in turn and the genes chosen anew. The size of highest AUC was taken, and among ties "
                "that with the least sum of |score − label|.",
            ]
        case Forest(), ForestSummary(filters=filters, criterion=criterion):
            return [
                *stage_sentences(filters),
                f"Stepwise selection then added the candidate that gave a random forest the highest {criterion} "
                "in five-fold cross-validation, and dropped any gene whose removal raised it, until no addition helped "
                f"or {MAX_GENES} genes had been gathered.",
            ]
        case Ttest() | Probit(), _:
            return [_BY_T]
        case Random(), _:
            return ["Genes were drawn at random."]
        case Lasso(), _:
            return ["Genes were ranked by their entry into the path of an L1-penalised logistic regression."]
        case Mrmr(), _:
            return [
                "Genes were taken in turn by minimum redundancy and maximum relevance: the largest F statistic over "
                "the mean |r| with the genes already taken."
            ]
        case Forward(candidates=candidates), _:
            return [
                f"From the {candidates:,} genes of largest |t|, a forward search added in turn the one that gave the "
                "signed mean the highest AUC, taken within cohorts and weighted by their sizes."
            ]
        case Tsp(), TspSummary(candidates=candidates):
            return [
                f"Among {counted(candidates, 'gene')}, half of highest t and half of lowest, disjoint pairs were "
                "ranked by how much the order of their two z-scores differed between the classes."
            ]
        case FixedPanel(gene_list=genes), PanelSummary(listed_genes=listed):
            name = f" ({genes})" if genes.inputs else ""
            return [
                f"No genes were searched for: a panel{name} was given, and {listed:,} of its genes were in the data."
            ]
    return []


def _rdfs_sentences(rdfs: Rdfs, summary: RdfsSummary) -> list[str]:
    passed, cohorts = summary.consistent_genes, len(summary.cohorts)
    searched = "strongest of all genes" if passed < 2 else "strongest" if passed > rdfs.candidates else None
    count = min(summary.candidates, rdfs.candidates, passed if passed >= 2 else FALLBACK_CANDIDATES)
    return [
        consistency_sentences(cohorts, "pooled-variance"),
        f"That gave {counted(passed, 'gene')}, against {summary.expected_by_chance:,.1f} expected by chance, and "
        f"{f'the {count:,} {searched}' if searched else 'all'} were candidates for a random depth-first search (RDFS).",
        "A descent tried the remaining genes in random order, and removed the first whose removal raised the "
        "pooled-variance |t| between the classes of the first principal component, until no removal did.",
        f"The search made {counted(rdfs.runs, 'run')}, each on a stratified 90% of the patients, and kept the best "
        f"of {counted(rdfs.branches, 'descent')} in each.",
    ]


def model_sentences(strategy: Strategy) -> list[str]:
    """How the genes become a score, for a methods paragraph."""
    if type(strategy).model_sentences is not Strategy.model_sentences:
        return strategy.model_sentences()
    match strategy:
        case Rdfs():
            return ["The score was the first principal component of the signature's genes, pointing toward the cases."]
        case Probit():
            return [
                "A Bayesian probit regression with independent N(0, 5²) priors was fitted on an intercept and the "
                "first two principal components of the signature's genes, each scaled to unit standard deviation, and "
                "was sampled by Markov chain Monte Carlo.",
                "The score was the posterior mean probability of being a case, with a 95% credible interval.",
                "Leave-one-out scores of the training samples served to set the threshold, and to calibrate the "
                "reported probability by Platt's method, with its slope shrunk where the evidence was weak.",
            ]
        case Forest(trees=trees, engine=engine):
            grown = "" if engine == OWN else f", grown by {engine}"
            return [
                f"The score was the share of votes for a case in a random forest of {counted(trees, 'tree')}{grown} "
                "(bootstrap samples, ⌊√p⌋ of the p genes tried at each split, Gini impurity, grown to purity).",
                "Out-of-fold votes of the training samples served to set the threshold.",
            ]
        case Lasso():
            return [
                "The score was the log-odds of a ridge logistic regression on the signature's genes, which minimised "
                f"the mean log-loss plus {RIDGE / 2:g} times the sum of the squared coefficients."
            ]
        case Ranking() if type(strategy).fit is Ranking.fit:
            return [
                "The score was the mean of the genes' scaled values, with a minus for those that were lower in cases."
            ]
        case Tsp():
            return ["The score was the share of the pairs whose order was that of the cases."]
        case FixedPanel(published=SignedList(signs_only=True)):
            return ["The score was the mean log2 value of the panel's up genes less that of its down genes, as given."]
        case FixedPanel(published=SignedList()):
            return ["The score was the sum of the genes' log2 values, each times its given weight."]
        case FixedPanel():
            return model_sentences(strategy.fitter)
    return strategy.model_sentences()


def search_account(findings: Findings) -> list[str]:
    """The report's paragraphs on the search, which are also ``account`` in summary.json."""
    tables, own = findings.tables, []
    match summary := findings.summary:
        case RdfsSummary():
            sizes = tables["runs.csv"]["genes"]
            inside, outside = (
                "none" if np.isnan(x) else f"{x:.2f}" for x in (summary.search_auc_90, summary.search_auc_10)
            )
            own = [
                f"{counted(summary.consistent_genes, 'gene')} differed {_consistency(summary)} (chance would give "
                f"{summary.expected_by_chance:,.1f}), and {summary.candidates:,} were searched in "
                f"{counted(len(sizes), 'run')} of {counted(summary.branches, 'descent')}. A run kept {sizes.min()} to "
                f"{sizes.max()}.",
                f"Genes in every run so far, run by run: {', '.join(map(str, summary.persistent_by_runs[:30]))}.",
                f"Mean AUC of a run's genes: {inside} on the 90% of samples that it searched, {outside} on the "
                "other 10%. Both saw the choice of candidates.",
            ]
        case ProbitSummary(capped_at=cap):
            aucs = tables["sizes.csv"]["search_auc"]
            capped = f" Sizes stop at the {counted(cap, 'usable gene')}." if cap else ""
            own = [
                f"Each patient was left out in turn at {counted(len(aucs), 'size')}, with the genes chosen anew."
                f"{capped} At {counted(summary.size, 'gene')}, the AUC was {summary.search_auc:.2f} and the sum of "
                f"|score − label| {summary.deviance:.1f}. The lowest AUC of any size was {aucs.min():.2f}."
            ]
        case ForestSummary(repeated=means):
            own = [
                *stage_account(summary.filters),
                f"Stepwise selection scored {counted(summary.sets_scored, 'set')} of "
                f"{counted(summary.searched, 'candidate')} by five-fold {summary.criterion}, and took "
                f"{counted(len(tables['steps.csv']), 'step')}. The chosen genes scored {summary.search_score:.3f}.",
                f"Over {counted(len(tables['repeats.csv']), 'repeat')} on new folds, they had accuracy "
                f"{means['accuracy']:.3f}, sensitivity {means['sensitivity']:.3f}, specificity "
                f"{means['specificity']:.3f}, MCC {means['mcc']:.3f} and AUC {means['auc']:.3f}. They were chosen on "
                "those same samples.",
            ]
        case RankingSummary():
            own = [f"Of {counted(summary.usable_genes, 'usable gene')}, {summary.strategy} chose {summary.size:,}."]
        case TspSummary():
            own = [f"Of {counted(summary.candidates, 'candidate')}, tsp kept {counted(summary.pairs, 'pair')}."]
        case PanelSummary():
            own = [f"Nothing was searched. The data has {counted(summary.listed_genes, 'gene')} of the panel."]
    return [*own, *findings.account]


def _consistency(summary: RdfsSummary) -> str:
    cohorts = len(summary.cohorts)
    return "at p < 0.05" if cohorts == 1 else f"the same way in at least {agreement_rule(cohorts).needed} cohorts"


def search_cautions(findings: Findings) -> list[str]:
    own = []
    match summary := findings.summary:
        case RdfsSummary(consistent_genes=0 | 1, candidates=count):
            rule = _consistency(summary)
            own = [f"Fewer than two genes differ {rule}, so the search went on with the {count} strongest."]
        case RdfsSummary(consistent_genes=passed, expected_by_chance=chance) if passed < 2 * chance:
            own = [f"{passed:,} genes differ {_consistency(summary)}, and chance alone would give {chance:,.0f}."]
        case ForestSummary():
            own = [*stage_cautions(summary.filters)]
        case PanelSummary() if summary.unusable:
            own = [f"Left out {counted(summary.unusable, 'gene')} of the panel for being constant or often missing."]
    return [*own, *findings.cautions]


def search_plots(findings: Findings) -> list[Plot]:
    tables, own = findings.tables, []
    match summary := findings.summary:
        case RdfsSummary():
            cohorts, runs = len(summary.cohorts), tables["runs.csv"]
            own = [
                differential_genes(summary.cohorts, "Shared genes" if cohorts > 1 else "Genes"),
                *[overlap(summary.votes, cohorts)] * (cohorts > 1),
                fold_changes(summary.tests, summary.tests["gene"].unique().tolist(), "candidates"),
                _descents(summary),
                *[_persistent_genes(runs)] * (len(runs) > 1),
                *[_components(summary)] * int(summary.signature.sum() > 1),
            ]
        case ProbitSummary() if len(tables["sizes.csv"]) > 1:
            own = [_size_curve(tables["sizes.csv"])]
        case ForestSummary():
            steps = tables["steps.csv"]
            own = [*stage_plots(tables), *[_stepwise(steps, summary.criterion)] * (len(steps) > 0)]
    return [*own, *findings.plots()]


def _descents(summary: RdfsSummary) -> Plot:
    cut = f" The first {TRACED_RUNS} runs are shown." * (len(summary.runs) > TRACED_RUNS)
    return Plot(
        "descents",
        "The best descent of each run",
        "How far PC1 parts the classes in the run's own samples as genes are removed. A dot marks where no removal "
        f"helped any more. Each line joins up to {TRACE_POINTS} of its steps.{cut}",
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


def _t_after(profiles: Floats, y: Bools, steps: Ints) -> Floats:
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
    axes = marks.count_axes(figure, 2.8, xlabel="Genes removed", ylabel="|t| of PC1 (search score)")
    runs = table.groupby("run")
    for _, run in runs:
        axes.plot(run["removed"], run["t"], color=BLUE, linewidth=0.9, alpha=0.6)
    marks.points(axes, runs["removed"].last(), runs["t"].last(), Mark(INK), markersize=4)


def _persistent_genes(runs: pd.DataFrame) -> Plot:
    return Plot(
        "persistent",
        "Persistent genes against runs",
        "The genes that every run so far has kept. While that line still falls, more runs would leave fewer.",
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
    case, control = map(class_name, summary.classes)

    def numbers() -> pd.DataFrame:
        X, y = summary.pooled.X[:, summary.signature], summary.pooled.y
        first = fit_pc1(X, y)
        rest = X - np.outer(first.score(X), first.loadings)
        table = summary.samples[["sample", "cohort"]].assign(**{"class": summary.samples["y"].map(CLASSES)})
        return table.assign(pc1=first.score(X), pc2=fit_pc1(rest, y).score(rest))

    return Plot(
        "components",
        "PC1 and PC2 by cohort",
        "The training samples on the first two components of the signature's genes, on the same axes for every cohort. "
        "PC1 is the score. These samples chose the genes, so new ones will part less cleanly.",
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
        "With each patient left out in turn. Deviance is the sum of |score − label|. The size of highest AUC was "
        "chosen, and among ties that of least deviance, so its figures flatter.",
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
        "can only rise. The signature is the best set tried that its size allows, and need not be one of these.",
        lambda: steps,
        partial(_draw_steps, criterion=criterion),
    )


def _draw_steps(figure: Figure, table: pd.DataFrame, criterion: str) -> None:
    signs = table["action"].map({"add": "+", "drop": "−"})
    names = [f"{sign} {marks.label(gene, 18)}" for sign, gene in zip(signs, table["gene"], strict=True)]
    axes, rows = marks.row_axes(figure, names, f"Search score ({criterion})", 0.22), np.arange(len(table))
    axes.plot(table["search_score"], rows, color=GREY, linewidth=0.9)
    for action, (_, mark) in _ACTIONS.items():
        own = (table["action"] == action).to_numpy()
        marks.points(axes, table["search_score"][own], rows[own], mark, markersize=6.5, alpha=1)
    axes.locator_params(axis="x", nbins=5)
    marks.auc_ticks(axes, "x")
    marks.legend(figure, dict(_ACTIONS.values()) if table["action"].nunique() > 1 else {})
