"""The result of ``explore``: its report and its figures."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.data.covariates import COHORT, LABEL
from genesift.engine.data.study import Study
from genesift.engine.data.systematic_split import SETS, TRAINING, VALIDATION
from genesift.engine.errors import InputError, check_count
from genesift.engine.names import counted, listing, quoted
from genesift.engine.plots import marks
from genesift.engine.plots.heat import HEAT_MAP_SAMPLES, colour_bar, dendrogram, heat_map, strips
from genesift.engine.plots.marks import Axes, Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import (
    BLUE,
    CASE_MARK,
    CONTROL_MARK,
    GREY,
    INK,
    PALE,
    PALETTE,
    SEQUENTIAL,
    SMALL,
    Mark,
    group_mark,
)
from genesift.engine.reporting.cohort_folders import SplitFolders, count_by_label, set_files, split_section
from genesift.engine.reporting.folder import Content
from genesift.engine.reporting.page import Block, Heading, Paragraph, Table
from genesift.engine.reporting.result import Result, Run
from genesift.engine.reporting.sections import cautions, input_notes, long_table
from genesift.engine.reporting.wording import in_words, study_sentences
from genesift.engine.stats.differential import ALPHA
from genesift.engine.stats.ordination import CV, EQUAL, Component, GeneFilter, filled_values
from genesift.kernels.arrays import Bools, Floats

COMPONENTS_SHOWN = 5
COVARIATES_DRAWN = 3
OUTLIERS_NAMED = 5
"""A branch of at most this many samples, and at most a tenth of all, is named."""
_OWN = (LABEL, COHORT)
_BETWEEN = "A factor that varies only between cohorts is confounded with their other differences, such as the platform."
Tables = dict[str, pd.DataFrame]
MOST_GROUPS = 32
HEAT_MAP_GENES = 40
UNKNOWN, OTHERS = "(unknown)", "(others)"
_STRIP_INCHES = 0.135
_MUTED = {OTHERS: Mark(PALE, "h"), UNKNOWN: Mark(GREY, ".")}


class Exploration(NamedTuple):
    genes: list[str]
    """What the filter kept, the most variable first."""
    filter: GeneFilter
    components: list[Component]
    split: SplitFolders | None


@dataclass(frozen=True, eq=False, repr=False)
class ExploreResult(Result[Exploration]):
    study: Study
    """The samples that were explored, with all their genes."""

    _study_folders = SETS

    @property
    def genes(self) -> list[str]:
        """What the filter kept, the most variable first."""
        return list(self.details.genes)

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each sample, with its score on each component."""
        return self.tables["scores.csv"]

    @property
    def associations(self) -> pd.DataFrame:
        """A row for each component and each of the label, the cohort and the covariates."""
        return self.tables["associations.csv"]

    @property
    def training(self) -> Study:
        """The training set, for ``find``."""
        return self._part(TRAINING)

    @property
    def validation(self) -> Study:
        """The validation set, for ``predict``."""
        return self._part(VALIDATION)

    def report(self) -> list[Block]:
        found, run, tables = self.details, self.run, self.tables
        headline, *explained = _components(found.components[:COMPONENTS_SHOWN], tables["associations.csv"])
        return [
            Heading(f"Principal components of {counted(run.study.samples, 'sample')}"),
            headline,
            *cautions(run),
            Paragraph(_filter_sentence(found, run)),
            *explained,
            *(_components_plot(run, tables, factor, name=name) for name, factor in _colourings(tables).items()),
            _variance(tables["components.csv"]),
            Heading("Clusters of samples"),
            *_branches(tables["sample_order.csv"]),
            _sample_tree(tables["sample_order.csv"], tables["sample_merges.csv"]),
            _clustered_heat_map(tables, found.genes, self._values),
            *(split_section(found.split, run, tables) if found.split else []),
            *input_notes(run),
        ]

    def _answer(self) -> list[Block]:
        if not (split := self.details.split):
            return super()._answer()
        sets = f"The folders training and validation hold {split.training:,} and {split.validation:,} samples."
        return [*super()._answer(), Paragraph(sets)]

    def plot_components(self, by: str = "label", x: int | None = None, y: int | None = None) -> Figure:
        """Two components, PC1 and PC2 by default, coloured by ``"label"``, ``"cohort"`` or any covariate."""
        pair = None if x is None and y is None else (1 if x is None else x, 2 if y is None else y)
        return _components_plot(self.run, self.tables, by, pair).figure()

    def _values(self, genes: list[str]) -> Floats:
        return filled_values(self.study.with_genes(genes), self.run.settings["within_cohorts"])

    def _methods(self) -> list[str]:
        found, run = self.details, self.run
        sentences = [
            study_sentences(run.study),
            "Genes were excluded if they were constant, or were missing in over half of the samples.",
            _filter_sentence(found, run),
            "Missing values were imputed with the gene's mean. Principal components were computed on centred values, "
            "and each was regressed on the label, the cohort and each covariate in turn, within cohorts where "
            "possible, with Benjamini–Hochberg control of the F-tests. Samples and genes were clustered by average "
            "linkage on Pearson distance.",
        ]
        if split := found.split:
            sentences.append(
                f"Patients were sorted by {in_words(['cohort', 'label', *run.settings['strata']])}, and one in "
                f"{run.settings['every']} was set aside, which gave {split.training:,} samples for training and "
                f"{split.validation:,} for validation."
            )
        return sentences

    def _rows(self, name: str) -> Bools:
        return (self.tables["split.csv"]["set"] == name).to_numpy()

    def _part(self, name: str) -> Study:
        if not (self.details.split and self._rows(name).any()):
            raise InputError(f"There is no {name} set. Pass split=True, and see the cautions in the summary.")
        return self.study.take(self._rows(name))

    def _other_files(self) -> dict[str, Content]:
        sets = (set_files(self.study, name, self._rows(name)) for name in SETS if self.details.split)
        return {path: content for files in sets for path, content in files.items()}


def _colourings(tables: Tables) -> dict[str, str]:
    """By each plot's name: the label, the cohort, and the covariates that go most closely with PC1 or PC2."""
    tests = tables["associations.csv"]
    near = tests[tests["component"].isin(["PC1", "PC2"]) & ~tests["role"].isin([LABEL, COHORT])]
    covariates = [name for name in near.sort_values("p", kind="stable")["factor"].unique() if name not in _OWN]
    own = [name for name in (LABEL, COHORT) if tables["scores.csv"][name].nunique() > 1] or [COHORT]
    names: dict[str, str] = {}
    for factor in (*own, *covariates[:COVARIATES_DRAWN]):
        stem = "components_by_" + ("_".join(re.findall("[a-z0-9]+", factor.lower()))[:40] or "covariate")
        names[stem if stem not in names else f"{stem}_{len(names)}"] = factor
    return names


def _filter_sentence(found: Exploration, run: Run) -> str:
    measure, ranked = found.filter.measure, found.filter.ranked
    genes = f"all {counted(ranked, 'usable gene')}"
    if measure != EQUAL and len(found.genes) < ranked:
        by = "coefficient of variation" if measure == CV else "standard deviation"
        genes = f"the {len(found.genes):,} of {ranked:,} genes with the largest {by}"
    units = ", as z-scores within each cohort" if run.settings["within_cohorts"] else ""
    return f"The samples were compared on {genes}{units}."


def _components(components: list[Component], tests: pd.DataFrame) -> list[Block]:
    names, first = [entry.component for entry in components], components[0]
    lead = f"PC1 explains {first.share:.0%} of the variance."
    shares = ["Variance explained", *(f"{entry.share:.0%}" for entry in components)]
    if tests.empty:
        return [Paragraph(lead, "headline"), Table(["", *names], [shares])]
    between = ~tests["within_cohorts"] & (tests["role"] != COHORT)
    tests, rows = tests.assign(factor=tests["factor"].mask(between, tests["factor"] + " (between cohorts)")), []
    for (factor, _), own in tests.groupby(["factor", "role"], sort=False):
        cells = dict(zip(own["component"], map(_share, own["adjusted_r2"], own["q"]), strict=True))
        rows.append([f"Explained by {factor}", *(cells.get(name, "–") for name in names)])
    linked = tests[(tests["component"] == "PC1") & (tests["q"] < ALPHA)].sort_values("adjusted_r2")
    verdict = "It is not significantly associated with any sample annotation."
    if len(linked):
        best = linked.iloc[-1]
        verdict = (
            f"It is most strongly associated with {best['factor']}, which explains {best['adjusted_r2']:.0%} of it."
        )
    return [
        Paragraph(f"{lead} {verdict}", "headline"),
        *long_table(["", *names], [shares, *rows], "associations.csv"),
        Paragraph(
            "A factor's row gives its adjusted R² for each principal component (PC), and an asterisk marks a "
            f"significant association (q < {ALPHA})."
        ),
        *([Paragraph(_BETWEEN)] if between.any() else []),
    ]


def _share(explained: float, q: float) -> str:
    return f"{'* ' if q < ALPHA else ''}{max(explained, 0):.0%}"


def _branches(leaves: pd.DataFrame) -> list[Block]:
    first, second = (part["sample"] for _, part in leaves.groupby("branch"))
    small, large = sorted((first, second), key=len)
    if len(small) <= min(OUTLIERS_NAMED, len(leaves) / 10):
        text = (
            f"The dendrogram's first split separates {listing(small)} from the other {len(large):,} samples. Check "
            "for outliers there."
        )
        return [Paragraph(text)]
    branches = {f"Branch {k}": leaves["branch"] == k for k in (1, 2)}
    return [
        Paragraph(f"The dendrogram's two main branches contain {len(first):,} and {len(second):,} samples."),
        *(count_by_label(leaves["label"], branches, "sample_order.csv") if leaves["label"].nunique() > 1 else []),
    ]


def _variance(components: pd.DataFrame) -> Plot:
    return Plot(
        "variance",
        "Scree plot",
        "The percentage of the retained genes' variance that each component explains. Components beyond the elbow "
        "are mostly noise.",
        lambda: components[["component", "share", "cumulative_share"]],
        _draw_variance,
    )


def _draw_variance(figure: Figure, table: pd.DataFrame) -> None:
    axes = marks.count_axes(figure, 2.2, xlabel="Principal component", ylabel="Variance (%)")
    axes.bar(np.arange(1, len(table) + 1), 100 * table["share"], 0.75, color=BLUE)
    axes.set_xlim(0.4, len(table) + 0.6)


def _components_plot(
    run: Run, tables: Tables, factor: str, components: Sequence[int] | None = None, name: str = "components"
) -> Plot:
    scores, covariates, tests = (tables[f"{file}.csv"] for file in ("scores", "covariates", "associations"))
    shares = tables["components.csv"].set_index("component")["share"]
    for number in components or ():
        check_count("components", number, 1, len(shares))
    if factor not in _OWN and factor not in covariates:
        raise InputError(
            f"There is no covariate {quoted(factor)}. Choose from {listing([LABEL, *covariates.columns[1:]], 30)}."
        )
    values = (scores if factor in _OWN else covariates)[factor]
    if pd.api.types.is_numeric_dtype(values) and (tests["kind"][tests["factor"] == factor] == "categorical").any():
        values = values.map("{:g}".format, na_action="ignore")
    drawn = shares.iloc[:2] if components is None else shares.iloc[[number - 1 for number in components]]
    cases = list(run.study.case) if factor == LABEL else []
    return Plot(
        name,
        f"Samples by {factor}",
        f"Each sample's score on {' and '.join(drawn.index)}.",
        lambda: scores[["sample", "cohort", *drawn.index]].assign(value=values),
        partial(_draw_components, factor=factor, shares=drawn, cases=cases),
    )


def _groups(values: pd.Series) -> pd.Series:
    """Categories in their order in a legend. The rarest are joined if there are too many."""
    counts = values.dropna().astype(str).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    kept = sorted(counts.index[: MOST_GROUPS if len(counts) <= MOST_GROUPS else 12])
    texts = values.astype(object).map(str, na_action="ignore").astype(object)
    named = texts.where(texts.isin(kept), OTHERS).where(values.notna(), UNKNOWN)
    order = dict.fromkeys([*kept, *(name for name in (OTHERS, UNKNOWN) if (named == name).any())])
    return named.astype(pd.CategoricalDtype(list(order)))


def _marks_of(names: list[str], cases: list[str]) -> dict[str, Mark]:
    if len(names) == 2 and sum(name in cases for name in names) == 1:
        return {name: CASE_MARK if name in cases else CONTROL_MARK for name in names}
    return {name: _MUTED.get(name) or group_mark(k) for k, name in enumerate(names)}


def _draw_components(figure: Figure, table: pd.DataFrame, factor: str, shares: pd.Series, cases: list[str]) -> None:
    titles = [*(f"{name} ({share:.0%} of the variance)" for name, share in shares.items()), "Sample"]
    x, y, *_ = *(table[name] for name in shares.index), pd.Series(np.arange(1, len(table) + 1), table.index)
    axes, values = figure.add_subplot(xlabel=titles[0], ylabel=titles[1]), table["value"]
    if len(shares) == 1:
        axes.set_yticks([])
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > 2:
        known = values.notna()
        marks.points(axes, x[~known], y[~known], _MUTED[UNKNOWN], len(table), zorder=0.9)
        size, dense = marks.point_size(len(table)) ** 2, len(table) > marks.DENSE
        dots = axes.scatter(x[known], y[known], size, values[known], cmap=SEQUENTIAL, linewidths=0, rasterized=dense)
        colour_bar(axes, dots, marks.label(factor, 32))
        marks.legend(figure, {} if known.all() else {UNKNOWN: _MUTED[UNKNOWN]})
        return
    axes.set_title(f"By {marks.label(factor, 40)}", loc="left")
    groups = _groups(values)
    styles = _marks_of(list(groups.cat.categories), cases)
    for name in groups.value_counts().index:
        marks.points(axes, x[groups == name], y[groups == name], styles[name], len(table))
    if len(styles) > len(PALETTE):
        _number_groups(axes, pd.DataFrame({"x": x, "y": y}), groups)
        styles = {f"{k} {name}": mark for k, (name, mark) in enumerate(styles.items(), 1)}
    marks.legend(figure, styles)


def _number_groups(axes: Axes, points: pd.DataFrame, groups: pd.Series) -> None:
    """Colours recur and small markers blur, so each group gets a number at its middle, or at the nearest free spot."""
    box = {"boxstyle": "round,pad=0.12", "facecolor": "white", "linewidth": 0, "alpha": 0.75}
    step, taken = 0.055 * np.ptp(points.to_numpy(), axis=0), list[Floats]()
    moves = sorted(product(range(-4, 5), repeat=2), key=lambda move: move[0] ** 2 + move[1] ** 2)
    for k, middle in enumerate(points.groupby(groups, observed=True).median().to_numpy(), 1):
        spots = (middle + step * move for move in moves)
        spot = next((s for s in spots if all((abs(s - other) > 0.9 * step).any() for other in taken)), middle)
        axes.text(spot[0], spot[1], str(k), ha="center", va="center", fontsize=SMALL, bbox=box, in_layout=False)
        taken.append(spot)


def _over_strips(figure: Figure, samples: pd.DataFrame, inches: float) -> Axes:
    """Axes of this height, and under them the members of each label and each cohort, where there are several."""
    rows = []
    for column, colour in (("label", INK), ("cohort", BLUE)):
        groups = _groups(samples[column])
        rows += [(name, colour, groups == name) for name in groups.cat.categories if groups.nunique() > 1]
    heights = [inches, _STRIP_INCHES * len(rows)][: 1 + bool(rows)]
    figure.set_figheight(sum(heights) + 0.35)
    panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    if rows:
        strips(panels[1], [(colour, members) for _, colour, members in rows])
        marks.name_rows(panels[1], [name for name, *_ in rows], 18, 2 * MOST_GROUPS + 2)
        panels[0].set_xticks([])
    return panels[0]  # type: ignore[no-any-return]


def _sample_tree(leaves: pd.DataFrame, merges: pd.DataFrame) -> Plot:
    def numbers() -> pd.DataFrame:
        nodes = [leaves[["node", "sample", "cohort", "label"]], merges[["node", "left", "right", "distance"]]]
        return pd.concat(nodes, ignore_index=True)

    return Plot(
        "sample_tree",
        "Sample dendrogram",
        "Average linkage on Pearson distance. The rows below mark each sample's label in black and its cohort in "
        "blue, where there are several. A sample that merges late may be an outlier.",
        numbers,
        _draw_tree,
    )


def _draw_tree(figure: Figure, table: pd.DataFrame) -> None:
    leaves, merges = table[table["left"].isna()], table[table["left"].notna()]
    axes = _over_strips(figure, leaves, 2)
    dendrogram(axes, merges[["left", "right", "distance"]], leaves["node"])
    axes.set_ylabel("1 − r")
    axes.spines["bottom"].set_visible(False)
    marks.name_columns(figure.axes[-1], leaves["sample"].tolist())


def _clustered_heat_map(tables: Tables, kept: list[str], values: Callable[[list[str]], Floats]) -> Plot:
    """``values`` gives these genes' values, in the order of ``scores.csv``."""
    samples, leaves, genes = tables["scores.csv"], tables["sample_order.csv"], tables["gene_order.csv"]["gene"]

    def numbers() -> pd.DataFrame:
        shown = genes[genes.isin(kept[:HEAT_MAP_GENES])].tolist()
        z = values(shown)
        spread = z.std(axis=0)
        z = (z - z.mean(axis=0)) / np.where(spread > 0, spread, 1)
        spaced = marks.spaced(len(leaves), HEAT_MAP_SAMPLES)
        ids = samples[["sample", "cohort", "label"]].reset_index(names="row")
        ordered = leaves.iloc[spaced][["sample", "cohort"]].merge(ids, "left", ["sample", "cohort"])
        table = ordered.drop(columns="row").merge(pd.DataFrame({"gene": shown}), "cross")
        return table.assign(z=z[ordered["row"]].ravel().round(4))

    cut = f" {HEAT_MAP_SAMPLES} samples are shown, evenly spaced along the dendrogram." * (
        len(leaves) > HEAT_MAP_SAMPLES
    )
    return Plot(
        "heat_map",
        "The most variable genes",
        f"The first {min(len(kept), HEAT_MAP_GENES)} of the retained genes, as z-scores over all samples. Genes and "
        "samples are ordered by hierarchical clustering. The rows below mark labels and cohorts, as under the "
        f"dendrogram.{cut}",
        numbers,
        _draw_heat_map,
    )


def _draw_heat_map(figure: Figure, table: pd.DataFrame) -> None:
    genes = table["gene"].unique().tolist()
    samples = table.iloc[:: len(genes)]
    axes = _over_strips(figure, samples, _STRIP_INCHES * max(len(genes), 8))
    colour_bar(axes, heat_map(axes, table["z"].to_numpy().reshape(-1, len(genes)).T), "z-score")
    marks.name_rows(axes, genes, 18)
    marks.name_columns([panel for panel in figure.axes if panel.images][-1], samples["sample"].tolist(), most=28)
