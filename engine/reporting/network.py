"""What reports say and show of the stages before the forests: the result of ``network``, and a part of ``find``'s."""

import io
import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.methods.forest.causality import ALPHA, CORRELATION_ALPHA
from genesift.engine.methods.forest.diff_genes import EXPRESSION, METHYLATION, MIN_HUBS, MIN_MIRNAS, MIRNA
from genesift.engine.methods.forest.stages import FILLER, ROLE_NAMES, Stages, StageSummary
from genesift.engine.methods.forest.strategy import StageMetrics
from genesift.engine.names import counted, listing
from genesift.engine.plots import marks
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import BLUE, GREY, INK, PALE, PALETTE, SMALL, VERMILION, Mark
from genesift.engine.records import inline
from genesift.engine.reporting.page import Block, Heading, Paragraph, Table
from genesift.engine.reporting.result import Result
from genesift.engine.reporting.sections import cautions, class_names, input_notes, long_table
from genesift.engine.reporting.wording import (
    CROSS_VALIDATED_INTERVALS,
    held_out_words,
    share,
    study_sentences,
    usable_sentence,
    with_span,
)

GENES_SHOWN = 10
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_JOINED_SETS = {
    "G+D": "G+D is the independent genes with their direct dependants.",
    "G+I": "G+I is the independent genes with their indirect dependants.",
}
MAX_EDGES = 80
_SOURCES = (
    *("expression", "methylation", "miRNA", "expression; methylation", "expression; miRNA", "methylation; miRNA"),
    "expression; methylation; miRNA",
)
_COLOURS = dict(zip(_SOURCES, PALETTE, strict=True)) | {FILLER: PALE}
_HELD_OUT, _SEARCH = Mark(BLUE, "o"), Mark(VERMILION, "X")


@dataclass(frozen=True, kw_only=True)
class StageDetails:
    summary: StageSummary = inline()
    account: list[str]


class NetworkDetails(NamedTuple):
    genes: tuple[str, ...]
    stages: StageDetails
    comparison: list[StageMetrics]
    seed: int


@dataclass(frozen=True, eq=False, repr=False)
class NetworkResult(Result[NetworkDetails]):
    @property
    def genes(self) -> list[str]:
        """What the last stage kept, strongest first."""
        return list(self.details.genes)

    @property
    def comparison(self) -> pd.DataFrame:
        """A row for each stage's genes and each of the paper's comparison sets."""
        return self.tables["comparison.csv"]

    @property
    def graphml(self) -> str:
        """The directed graph."""
        return as_graphml(self.details.stages.summary.stages)

    def report(self) -> list[Block]:
        found, tables = self.details, self.tables
        case, control = class_names(self.run.study)
        edges = [
            [f"{row['cause']} → {row['effect']}", f"{row['r']:+.2f}", f"{row['granger_p']:.2g}"]
            for row in tables.get("arrows.csv", pd.DataFrame()).to_dict("records")
        ]
        return [
            Heading(f"The stages kept {counted(len(found.genes), 'gene')} for {case} against {control}"),
            Paragraph(_headline(found), "headline"),
            *cautions(self.run),
            _strongest(found.stages.summary.stages),
            Heading("Stage by stage"),
            *map(Paragraph, found.stages.account),
            *stage_plots(tables),
            *(long_table(["Directed edge", "Pearson r", "Granger p"], edges, "arrows.csv") if edges else []),
            *_comparison(found.comparison, self.run.settings["repeats"]),
            _stage_scores(tables["comparison.csv"]),
            *input_notes(self.run),
        ]

    def _methods(self) -> list[str]:
        found = self.details
        settings, folds = self.run.settings, max(row.folds for row in found.comparison)
        held_out = f"For held-out metrics, all stages were repeated with {held_out_words(self.run.study, folds)}."
        return [
            study_sentences(self.run.study),
            usable_sentence(self.run.study),
            *stage_sentences(found.stages.summary),
            f"Each stage's genes were scored with a random forest of {counted(settings['trees'], 'tree')}.",
            f"{held_out} {CROSS_VALIDATED_INTERVALS}" if folds else "No samples were held out.",
            f"Training metrics are means of {counted(settings['repeats'], 'repeat')} of five-fold cross-validation on "
            "the samples on which the genes were selected.",
        ]

    def _other_files(self) -> dict[str, str]:
        return {"network.graphml": self.graphml}


def _headline(found: NetworkDetails) -> str:
    summary, last = found.stages.summary, "candidates"
    steps = [counted(summary.diff_genes, "differential gene"), counted(summary.candidates, "candidate")]
    if summary.network:
        steps[1], last = counted(summary.network.hubs, "hub"), "hubs"
    if summary.causal:
        steps, last = [*steps, counted(summary.causal.independent, "independent gene")], "independent"
    auc = next(row for row in found.comparison if row.stage == last).held_out("auc")
    score = f" A random forest on the last set has a held-out AUC of {with_span(*auc, 3)}." * auc.defined
    return f"The stages gave {', then '.join(steps)}.{score}"


def _strongest(stages: Stages) -> Table:
    known, hubs = stages.genes.loc[list(stages.candidates[:GENES_SHOWN])].to_dict("index"), stages.hubs is not None
    rows = [
        [str(gene), f"{row['log2_fold_change']:+.2f}", *([f"{row['degree']:,.0f}"] if hubs else []), row["sources"]]
        for gene, row in known.items()
    ]
    return Table(["Gene", "log2 fold change", *["Degree"] * hubs, "Sources"], rows)


def _comparison(sets: list[StageMetrics], repeats: int) -> list[Block]:
    blocks = list[Block]()
    if any(row.folds for row in sets):
        rows = [
            [row.stage, str(row.folds), *(with_span(*row.held_out(name), 3) for name in ("accuracy", "auc"))]
            for row in sets
        ]
        blocks += [
            Heading("Held-out performance of each stage's genes"),
            Paragraph("The stages were run again in each fold. A set is scored in the folds in which it had genes."),
            Table(["Gene set", "Folds", "Accuracy (95%)", "AUC (95%)"], rows),
        ]
    names = {
        "accuracy": "Accuracy",
        "sensitivity": "Sensitivity",
        "specificity": "Specificity",
        "mcc": "MCC",
        "auc": "AUC",
    }
    rows = [[row.stage, f"{row.genes:,}", *(share(row.training(name), 3) for name in names)] for row in sets]
    return [
        *blocks,
        Heading("Training metrics, as in the paper (optimistic: do not report these)"),
        Paragraph(
            f"Means of {counted(repeats, 'repeat')} of five-fold cross-validation, on the samples on which the genes "
            "were selected."
        ),
        Table(["Gene set", "Genes", *names.values()], rows),
        *(Paragraph(_JOINED_SETS[row.stage]) for row in sets if row.stage in _JOINED_SETS),
    ]


def as_graphml(stages: Stages) -> str:
    """The hubs and their directed edges. With no time course there are no edges; with no network, the candidates."""
    import networkx as nx

    genes = stages.genes.loc[stages.nodes].assign(candidate=stages.nodes.isin(stages.candidates))
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from((_as_xml(gene), _attributes(row)) for gene, row in genes.to_dict("index").items())
    for row in map(_attributes, stages.causality.edges.to_dict("records") if stages.causality else []):
        graph.add_edge(row.pop("cause"), row.pop("effect"), **row)
    file = io.BytesIO()
    nx.write_graphml_xml(graph, file, named_key_ids=True)
    return file.getvalue().decode()


def _attributes(row: Mapping[Hashable, Any]) -> dict[str, Any]:
    return {str(name): _as_xml(value) if isinstance(value, str) else value for name, value in row.items()}


def _as_xml(text: Hashable) -> str:
    """XML cannot hold most control characters, even as entities, so they are spelt out."""
    return _NOT_XML.sub(lambda found: ascii(found.group())[1:-1], str(text))


def stage_sentences(summary: StageSummary) -> Iterator[str]:
    """The methods of the stages that ran."""
    options = summary.stages.options
    change = f"|log2 fold change| > {options.fold_change:g}"
    rules = {
        EXPRESSION: f"differed in expression ({change})",
        METHYLATION: f"had a methylation probe that differed (|Δβ| > {options.beta_change:g})",
        MIRNA: f"were targets of at least {MIN_MIRNAS} miRNAs that differed ({change})",
    }
    ways = ", or ".join(rules[source] for source in summary.diff_genes_by_source)
    yield (
        f"Diff-genes ({summary.diff_genes:,}) were the genes that {ways}, by pooled-variance t-tests at a "
        f"Benjamini–Hochberg false discovery rate of {options.fdr:g}."
    )
    if network := summary.network:
        rule = "of highest degree" if options.min_degree is None else f"of degree {options.min_degree} or more"
        yield f"In the interaction network among them, the {counted(network.hubs, 'gene')} {rule} were hubs."
    else:
        yield f"The {counted(summary.candidates, 'strongest gene')} were kept as candidates."
    if causal := summary.causal:
        yield (
            f"Interacting hubs whose time courses were correlated (Pearson p < {CORRELATION_ALPHA}), and either "
            "stationary (augmented Dickey–Fuller test) or cointegrated (Engle–Granger test), were given Granger's "
            f"test both ways at lag {options.lag}. A pair with p < {ALPHA} in one direction only became a directed "
            f"edge ({causal.arrows:,} did), and the {counted(causal.independent, 'hub')} with no incoming edge, on a "
            "cycle, or untestable were kept."
        )


def _rules(summary: StageSummary) -> dict[str, str]:
    options = summary.stages.options
    probes, mirnas = (summary.differential_features.get(source, 0) for source in (METHYLATION, MIRNA))
    return {
        EXPRESSION: f"by expression (|log2 fold change| > {options.fold_change:g}, q < {options.fdr:g})",
        METHYLATION: f"by methylation ({counted(probes, 'probe')} with |Δβ| > {options.beta_change:g})",
        MIRNA: f"as targets of at least {MIN_MIRNAS} differential miRNAs (of which there are {mirnas:,})",
    }


def _by_source(summary: StageSummary) -> str:
    return ", ".join(f"{count:,} {_rules(summary)[source]}" for source, count in summary.diff_genes_by_source.items())


def stage_account(summary: StageSummary) -> Iterator[str]:
    stages, network, causal = summary.stages, summary.network, summary.causal
    yield f"{counted(summary.diff_genes, 'differential gene')} among {len(stages.diff.genes):,}: {_by_source(summary)}."
    if network and stages.hubs:
        yield (
            f"The network joins {counted(int(stages.hubs.degrees.sum()) // 2, 'pair')} of them. It gives "
            f"{counted(network.hubs, 'hub')} of degree {network.least_hub_degree:,} to {stages.hubs.degrees.max():,}, "
            f"with {counted(network.hub_pairs, 'interacting pair')} among them."
        )
    elif (others := summary.candidates - summary.diff_genes) > 0:
        yield f"With no network, the candidates are the differential genes and the {others:,} strongest others."
    else:
        yield f"With no network, the candidates are the {summary.candidates:,} strongest of them."
    if causal and stages.course:
        null = causal.shuffled_arrows
        yield (
            f"On {len(stages.course.grid):,} time points, {counted(causal.tested_pairs, 'pair')} could be tested, "
            f"{causal.correlated_pairs:,} showed a correlation, and {causal.arrows:,} gave a directed edge. Shuffled "
            f"time points give {null.mean:,.1f} edges on average, and at least as many in {null.at_least_as_many} of "
            f"{null.shuffles} shuffles."
        )
        yield (
            f"Globally independent genes: {causal.independent:,}. Left out: "
            f"{counted(causal.direct_dependants, 'direct dependant')} and {causal.indirect_dependants:,} indirect."
        )
        if causal.untested_hubs:
            yield (
                "Kept untested, as absent from the time course, constant or too often missing: "
                f"{counted(causal.untested_hubs, 'hub')} ({listing(stages.untested)})."
            )


def stage_cautions(summary: StageSummary) -> Iterator[str]:
    stages, causal = summary.stages, summary.causal
    for source in stages.diff.one_class:
        yield f"The {source} table has no cases or no controls among the training patients."
    if stages.diff.too_few:
        yield (
            f"The stage of differential genes is {'nearly ' * (summary.diff_genes > 0)}empty ({_by_source(summary)}), "
            f"so the search used {counted(len(stages.pool), 'gene')}, filled up with the most significant others. "
            "Where values are z-scores or effects are small, lower --fold-change."
        )
    else:
        empty = (source for source, count in summary.diff_genes_by_source.items() if not count)
        yield from (f"The {source} stage is empty: no gene qualifies {_rules(summary)[source]}." for source in empty)
    if hubs := stages.hubs:
        least = stages.options.min_degree
        if least is not None and (passing := int((hubs.degrees >= least).sum())) < MIN_HUBS:
            yield (
                f"--min-degree {least} leaves {counted(passing, 'hub')}, as the highest degree is "
                f"{hubs.degrees.max():,}. The {len(hubs.genes):,} genes of highest degree were taken instead."
            )
        if not hubs.degrees.any():
            yield (
                f"No edge of {hubs.source} joins two of the {len(stages.pool):,} genes that entered this stage, so "
                "the hubs are simply the strongest of them."
            )
    if not stages.course:
        return
    if not causal:
        yield f"{stages.course.source} was not used: only interacting genes are tested. Add --network."
    elif not causal.tested_pairs:
        yield f"No two interacting hubs can be tested in {stages.course.source}, so every hub was kept."
    elif causal.arrows and (null := causal.shuffled_arrows).p > ALPHA:
        yield (
            f"The time course gives {counted(causal.arrows, 'directed edge')}, and shuffled time points give "
            f"{null.mean:,.1f} on average (p = {null.p:.2f}). Do not interpret the edges as regulation."
        )


def stage_plots(tables: Mapping[str, pd.DataFrame]) -> list[Plot]:
    """Those that a result's ``stages.csv`` and ``arrows.csv`` call for."""
    stages, edges = tables["stages.csv"], tables.get("arrows.csv")
    genes = Plot(
        "stages",
        "Genes left at each stage, and their sources",
        "The number of genes, and the percentage from each omics source, in the order of the legend. The candidates "
        "are the last stage's output, which excludes dependent genes.",
        lambda: stages.groupby(["stage", "sources"], sort=False).size().reset_index(name="genes"),
        _draw_stages,
    )
    return [genes] if edges is None or edges.empty else [genes, _causal_network(edges, stages)]


def _draw_stages(figure: Figure, table: pd.DataFrame) -> None:
    counts = table.pivot_table("genes", "stage", "sources", "sum", 0).loc[table["stage"].unique()]
    counts = counts[[source for source in _COLOURS if source in counts]]
    totals, rows = counts.sum(axis=1), np.arange(len(counts))
    marks.fit_rows(figure, len(counts), row_inches=0.28)
    left, right = figure.add_subplot(121, xlabel="Genes"), figure.add_subplot(122, xlabel="By source (%)")
    left.bar_label(left.barh(rows, totals, 0.7, color=GREY), fmt="{:,.0f}", padding=2, fontsize=SMALL)
    left.set_xlim(0, 1.3 * totals.max())
    marks.whole_numbers(left.xaxis)
    shares = 100 * counts.div(totals, axis=0)
    for source, ends in shares.cumsum(axis=1).items():
        share, colour = shares[source], _COLOURS[str(source)]
        right.barh(rows, share, 0.7, ends - share, color=colour, edgecolor="white", linewidth=0.5)
    right.set_xlim(0, 100)
    marks.name_rows(left, counts.index.tolist())
    marks.name_rows(right, counts.index.tolist(), most=0)
    names = {source: "none (added to fill up)" if source == FILLER else source.replace(";", " +") for source in counts}
    marks.legend(figure, {name: Mark(_COLOURS[source], "") for source, name in names.items()}, width=34)


def _causal_network(edges: pd.DataFrame, stages: pd.DataFrame) -> Plot:
    def numbers() -> pd.DataFrame:
        roles = stages[stages["stage"].isin(ROLE_NAMES)].set_index("gene")["stage"]
        table = edges.nsmallest(MAX_EDGES, "granger_p")[["cause", "effect", "r", "granger_p"]]
        return table.assign(cause_role=table["cause"].map(roles), effect_role=table["effect"].map(roles))

    cut = f" These are the {MAX_EDGES} strongest of {len(edges):,} edges." if len(edges) > MAX_EDGES else ""
    return Plot(
        "causal_network",
        "The causal network",
        "An edge points from a gene to one whose time course it predicts, by Granger's test. Only independent genes "
        f"are kept: those with no incoming edge, and those on a cycle. Hubs without any edge are not shown.{cut}",
        numbers,
        _draw_network,
    )


def _layout(table: pd.DataFrame) -> dict[str, tuple[int, float]]:
    """A column for each role. A gene lies as near to the genes that point to it as the others allow."""
    roles = {row[end]: row[f"{end}_role"] for row in table.to_dict("records") for end in ("cause", "effect")}
    columns = [[gene for gene, role in roles.items() if role == name] for name in ROLE_NAMES]
    causes = table.groupby("effect")["cause"].agg(list)
    positions: dict[str, tuple[int, float]] = {}
    for x, genes in enumerate(columns):
        levels = {gene: [positions[cause][1] for cause in causes.get(gene, []) if cause in positions] for gene in genes}
        ordered = sorted(genes, key=lambda gene: float(np.mean(levels[gene] or [1])))
        positions |= {gene: (x, (k + 0.5) / len(genes)) for k, gene in enumerate(ordered)}
    return positions


def _draw_network(figure: Figure, table: pd.DataFrame) -> None:
    from matplotlib.patches import FancyArrowPatch

    positions = _layout(table)
    counts = np.bincount([x for x, _ in positions.values()])
    figure.set_figheight(0.5 + max(0.9, 0.24 * counts.max()))
    axes = figure.add_subplot(xlim=(-0.55, len(counts) - 0.45), ylim=(1, 0), yticks=[])
    axes.set_xticks(range(len(counts)), [name.capitalize() for name in ROLE_NAMES[: len(counts)]], fontsize=9.5)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    half = 0.085 * len(counts)
    for gene, (x, y) in positions.items():
        axes.barh(y, 2 * half, 0.7 / max(counts.max(), 3.5), x - half, color="#e8ebef" if x else "#cfe6f5", zorder=2)
        axes.text(x, y, marks.label(gene, 11), ha="center", va="center", fontsize=SMALL, in_layout=False)
    for cause, effect, r in zip(table["cause"], table["effect"], table["r"], strict=True):
        (x0, y0), (x1, y1) = positions[cause], positions[effect]
        # Within a column, an arrow bows out on the side that faces the page's edge, by the same distance at any length.
        out, into = (1, -1) if x1 > x0 else (-1, 1) if x1 < x0 else (1, 1) if x0 else (-1, -1)
        inches = abs(y1 - y0) * figure.get_figheight()
        bow = 0 if x0 != x1 else -out * np.sign(y1 - y0) * min(0.9, 0.55 / inches)
        look: dict[str, Any] = {"color": VERMILION if r > 0 else BLUE, "linestyle": "-" if r > 0 else (0, (3, 1.5))}
        look |= {"arrowstyle": "-|>", "connectionstyle": f"arc3,rad={bow}", "mutation_scale": 8, "linewidth": 0.8}
        axes.add_artist(FancyArrowPatch((x0 + out * half, y0), (x1 + into * half, y1), in_layout=False, **look))
    kinds = {"Positively correlated": Mark(VERMILION, "", "-"), "Negatively correlated": Mark(BLUE, "", "--")}
    marks.legend(figure, kinds, lines=True)


def _stage_scores(comparison: pd.DataFrame) -> Plot:
    return Plot(
        "stage_scores",
        "Random forest AUC of each stage's genes",
        "Held-out AUC with its 95% interval, and the training AUC, which is optimistic because the genes were "
        "selected on the same samples.",
        lambda: comparison[["stage", "genes", "auc", "auc_low", "auc_high", "search_auc"]],
        _draw_scores,
    )


def _draw_scores(figure: Figure, table: pd.DataFrame) -> None:
    names = [f"{stage} ({genes:,})" for stage, genes in zip(table["stage"], table["genes"], strict=True)]
    axes, rows = marks.row_axes(figure, names, "AUC", 0.28, 30), np.arange(len(table))
    axes.hlines(rows - 0.14, table["auc_low"], table["auc_high"], INK, linewidth=0.9)
    marks.points(axes, table["auc"], rows - 0.14, _HELD_OUT, alpha=1)
    marks.points(axes, table["search_auc"], rows + 0.2, _SEARCH, alpha=1)
    axes.locator_params(axis="x", nbins=6)
    marks.auc_ticks(axes, "x")
    marks.legend(figure, ({"Held out": _HELD_OUT} if table["auc"].count() else {}) | {"Training (optimistic)": _SEARCH})
