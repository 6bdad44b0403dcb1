"""What a signature's probabilities are worth: calibration, the decision curve, and a model's credible intervals."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from genesift.engine.data.outcome import CASE, NO_CLASS
from genesift.engine.plots import marks
from genesift.engine.plots.marks import Axes, Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import BLUE, GREY, INK, ORANGE, PALE, VERMILION, Mark
from genesift.engine.reporting.page import Block, Paragraph
from genesift.engine.reporting.performance import CLASS_MARKS, Scored, group_names
from genesift.engine.reporting.wording import class_name, number
from genesift.engine.stats.metrics import Validation
from genesift.engine.stats.probabilities import CalibrationMetrics, decision_curve, with_probability

MOST_BINS, LEAST_PER_BIN = 10, 10
CURVE_STEPS = 100
_KINDS = {"probability": ("Calibrated probability", Mark(BLUE)), "score": ("Score", Mark(ORANGE, "s", ":"))}
_POLICIES = {
    "probability": ("Calibrated probability", Mark(BLUE, "")),
    "calls": ("Calls at the threshold", Mark(VERMILION, "", "--")),
    "treat_all": ("Treat all", Mark(GREY, "", "-.")),
    "treat_none": ("Treat none", Mark(INK, "", ":")),
}


def probability_blocks(validation: Validation, scored: Scored) -> list[Block]:
    """For samples that the signature was not fitted on."""
    if not (found := validation.calibration):
        return []
    prevalence = validation.at_prevalence and validation.at_prevalence.prevalence
    return [Paragraph(_calibration_sentences(found)), _calibration(found, scored), _decision(scored, prevalence)]


def probability_sentences(validation: Validation) -> list[str]:
    """For a methods paragraph."""
    sentence = (
        "The probabilities were pooled and assessed by the Brier score, the calibration slope and intercept (logistic "
        "regression on their logits), and decision curve analysis."
    )
    return [sentence] if validation.calibration else []


def credible_intervals(scored: Scored) -> list[Plot]:
    return [_intervals(scored)] if _has_posterior(scored.samples) else []


def _has_posterior(samples: pd.DataFrame) -> bool:
    """Then the score is a probability too."""
    return {"score_low", "score_high"} <= set(samples)


def _calibration_sentences(found: CalibrationMetrics) -> str:
    (brier, least, most), (slope, low, high) = found.brier_score, found.slope
    text = (
        f"The Brier score is {brier:.3f} ({least:.3f} to {most:.3f}); predicting the prevalence for every sample "
        f"would score {found.null_brier_score:.3f}, and lower is better. "
    )
    if not found.slope.defined:
        return text + "There is no calibration slope: the probabilities barely vary, or they separate the classes."
    return text + (
        f"The calibration slope is {slope:z.2f} ({low:z.2f} to {high:z.2f}); 1 is ideal, and less means that the "
        "probabilities are too extreme."
    )


def _intervals(scored: Scored) -> Plot:
    def numbers() -> pd.DataFrame:
        table = scored.samples.sort_values([*scored.keys, "score"], ignore_index=True, kind="stable")
        columns = ["sample", *scored.keys, "class", "score", "score_low", "score_high"]
        return table[columns].assign(threshold=table["threshold"].where(table["called"] != NO_CLASS))

    return Plot(
        "intervals",
        "Posterior probabilities with credible intervals",
        f"Each sample's score, the posterior probability of {class_name(scored.outcome.case)}, with its 95% credible "
        "interval and the threshold in black. The intervals ignore the uncertainty of gene selection, so they are too "
        f"narrow.{scored.reference_note}",
        numbers,
        partial(_draw_intervals, scored=scored),
    )


def _draw_intervals(figure: Figure, table: pd.DataFrame, scored: Scored) -> None:
    figure.set_figheight(2.9)
    axes = figure.add_subplot(xlabel="Samples, in the order of their scores", ylabel="Score", ylim=(-0.03, 1.03))
    groups, names = pd.factorize(group_names(table))
    x, dense = np.arange(len(table)), len(table) > marks.DENSE
    for kind, mark in CLASS_MARKS.items():
        own = table[table["class"] == kind]
        look = {"linewidth": float(np.clip(90 / len(table), 0.3, 1.2)), "alpha": 0.45, "rasterized": dense}
        axes.vlines(own.index, own["score_low"], own["score_high"], mark.colour, **look)  # type: ignore[arg-type]
        marks.points(axes, own.index, own["score"], mark, 2 * len(table), alpha=1, rasterized=dense)
    first, last = (pd.Series(x).groupby(groups).agg(end).to_numpy() for end in ("min", "max"))
    axes.hlines(table["threshold"].groupby(groups).first(), first - 0.5, last + 0.5, INK, linewidth=1)
    axes.vlines(first[1:] - 0.5, -0.03, 1.03, PALE, linewidth=0.7)
    named = names.tolist() if len(names) > 1 else table["sample"].tolist()
    marks.name_columns(axes, named)
    if len(names) > 1 and len(axes.get_xticks()):
        axes.set_xticks((first + last) / 2, [tick.get_text() for tick in axes.get_xticklabels()])
    axes.set_xlim(-1, len(table))
    marks.legend(figure, scored.legend(table))


def _calibration(found: CalibrationMetrics, scored: Scored) -> Plot:
    return Plot(
        "calibration",
        "Calibration",
        f"Predicted probability against the observed frequency of {class_name(scored.outcome.case)}, in bins of about "
        "equal size. Bars are Jeffreys's 95% intervals, which assume independent samples. Points on the diagonal are "
        f"well calibrated. The probability assumes the training prevalence.{scored.reference_note}",
        partial(_calibration_numbers, scored),
        partial(_draw_calibration, found=found),
    )


def _calibration_numbers(scored: Scored) -> pd.DataFrame:
    samples = with_probability(scored.samples)
    kinds = _KINDS if _has_posterior(samples) else ["probability"]
    each = {kind: calibration_groups(samples[kind], samples["y"] == CASE) for kind in kinds}
    return pd.concat(each, names=["of"]).reset_index(0).reset_index(drop=True)


def calibration_groups(predicted: pd.Series, cases: pd.Series, least: int = LEAST_PER_BIN) -> pd.DataFrame:
    """Groups of like probability, with the share of cases in each. Beyond two, each has ``least`` samples."""
    count = int(np.clip(len(predicted) // least, 2, MOST_BINS))
    # Tied values share a rank, and so a group.
    bins = ((predicted.rank() - 0.5) * count // len(predicted)).to_numpy()
    groups = pd.DataFrame({"value": predicted, "case": cases}).groupby(bins)
    table = groups.agg(predicted=("value", "mean"), samples=("case", "size"), cases=("case", "sum"))
    observed = table["cases"] / table["samples"]
    shapes = table["cases"] + 0.5, table["samples"] - table["cases"] + 0.5
    low, high = (special.betaincinv(*shapes, tail) for tail in (0.025, 0.975))
    return table.assign(observed=observed, low=np.minimum(low, observed), high=np.maximum(high, observed))


def draw_calibration(figure: Figure, curves: Sequence[tuple[pd.DataFrame, Mark]], ylabel: str) -> Axes:
    """Each curve is a table of ``calibration_groups``. The first lies on top."""
    limits = (-0.03, 1.03)
    axes: Axes = figure.add_subplot(
        xlabel="Predicted probability", ylabel=ylabel, xlim=limits, ylim=limits, box_aspect=1
    )
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, linestyle="--")
    for own, (colour, marker, line) in reversed(curves):
        axes.vlines(own["predicted"], own["low"], own["high"], colour, linewidth=0.8, alpha=0.6)
        axes.plot(own["predicted"], own["observed"], color=colour, marker=marker, linestyle=line)
    return axes


def _draw_calibration(figure: Figure, table: pd.DataFrame, found: CalibrationMetrics) -> None:
    kinds = {kind: _KINDS[kind] for kind in table["of"].unique()}
    curves = [(table[table["of"] == kind], mark) for kind, (_, mark) in kinds.items()]
    axes = draw_calibration(figure, curves, "Observed frequency of cases")
    slope, intercept = (number(one.value, "z.2f") for one in (found.slope, found.intercept))
    axes.set_title(f"Slope {slope}, intercept {intercept}, Brier score {found.brier_score.value:.3f}")
    marks.legend(figure, dict(kinds.values()) if len(kinds) > 1 else {}, lines=True)


def _decision(scored: Scored, prevalence: float | None) -> Plot:
    def numbers() -> pd.DataFrame:
        curve = decision_curve(with_probability(scored.samples), prevalence, CURVE_STEPS)
        return pd.DataFrame(curve._asdict()).assign(treat_none=0.0)[["prevalence", "threshold", *_POLICIES]]

    basis = "the prevalence in these samples; --prevalence gives another"
    return Plot(
        "decision_curve",
        "Decision curve",
        "Net benefit is true positives minus false positives weighted by the odds of the threshold, per person "
        "tested. The signature is useful at thresholds where it lies above both treating all and treating none. It "
        f"assumes {f'a prevalence of {100 * prevalence:.4g}%' if prevalence else basis}.{scored.reference_note}",
        numbers,
        _draw_decision,
    )


def _draw_decision(figure: Figure, table: pd.DataFrame) -> None:
    figure.set_figheight(2.8)
    most = table["prevalence"].iloc[0]
    axes = figure.add_subplot(xlabel="Threshold probability", ylabel="Net benefit", ylim=(-0.2 * most, 1.05 * most))
    for name, (_, (colour, _, line)) in reversed(_POLICIES.items()):
        axes.plot(table["threshold"], table[name], color=colour, linestyle=line)
    axes.set_xlim(0, table["threshold"].iloc[0] + table["threshold"].iloc[-1])
    marks.legend(figure, dict(_POLICIES.values()), lines=True)
