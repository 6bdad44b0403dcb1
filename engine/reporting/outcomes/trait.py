"""A signature's report for a numeric trait: the errors in its units, and the predicted against the observed values."""

from functools import partial

import numpy as np
import pandas as pd

from genesift.engine.data.study import SAMPLE, Study
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.data.trait import FENCE, TRAINING_MEAN, Trait
from genesift.engine.model.signature import Signature
from genesift.engine.names import counted
from genesift.engine.plots import marks
from genesift.engine.plots.marks import Figure
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import BLUE, CASE_MARK, CONTROL_MARK, GREY, OTHER_MARK, PALETTE, Mark, group_mark
from genesift.engine.records import Estimate
from genesift.engine.reporting.outcomes.base import Columns, OutcomeReport, averaging, held_out, reason
from genesift.engine.reporting.page import Block, Paragraph, Table
from genesift.engine.reporting.performance import Group, Scored, scores
from genesift.engine.reporting.signature_genes import GeneEffect, gene_effects
from genesift.engine.reporting.subgroups import metric_forest
from genesift.engine.reporting.wording import UNKNOWN, capitalised, number, significant
from genesift.engine.stats.signature_effects import rank_correlations
from genesift.engine.stats.trait_metrics import Errors, TraitValidation

MOST_COHORTS_APART = 2 * len(PALETTE)
_VALUE_DIGITS = 4


class TraitReport(OutcomeReport[Trait, TraitValidation]):
    observed = "trait values"
    last_step = "the predicted values"
    stratified_by = "quartile of the trait"
    centre = "within each training cohort, allowing for the cohort's mean trait"
    regressions = "linear regressions"
    baseline = "the signed mean of as many genes of largest |t| against the trait"
    baseline_test = " (each gene against the trait)"
    contrast = "two different values of the trait"
    weak = 0.2
    inversion = (
        "the predicted values fall as the trait rises, so do not use them. Likely causes are a reversed scale",
        "another trait than in training",
    )
    written = "predicted value"

    @property
    def subject(self) -> str:
        return self.outcome.name

    @property
    def groups(self) -> dict[str, Group]:
        return {
            "above_median": Group("Above median", CASE_MARK),
            "below_median": Group("Below median", CONTROL_MARK),
            "unknown": Group("Not observed", OTHER_MARK),
        }

    def group_remark(self, scored: Scored) -> str:
        return " The median is that of the sample's cohort." * bool(scored.samples["y"].notna().any())

    def group_of(self, predictions: pd.DataFrame) -> list[str]:
        y, kinds = predictions["y"].to_numpy(), np.empty(len(predictions), object)
        for rows in predictions.groupby("cohort").indices.values():
            kinds[rows] = np.select(self.outcome.groups(y[rows]), ["above_median", "below_median"], "unknown")
        return list(map(str, kinds))

    def score_plots(self, scored: Scored, which: str, remark: str) -> list[Block]:
        name, samples = self.outcome.name, scored.samples
        if len(samples.dropna(subset=["observed", "predicted"])) < 2:
            title = capitalised(f"{which} scores".strip())
            return [scores(scored, title, f"{remark} The score is in the units of {name}.")]
        lead = "Each sample was predicted by a signature trained without it." if which == "Held-out" else remark
        plot = Plot(
            "predicted_against_observed",
            f"Predicted against observed {name}",
            f"{lead} The dashed line marks perfect prediction. The weaker a signature is, the nearer its predictions "
            "stay to the training mean.",
            lambda: samples[["sample", *scored.keys, "observed", "predicted"]].dropna(ignore_index=True),
            partial(_draw_predictions, name=name),
        )
        return [plot]

    def answer(self, predictions: pd.DataFrame) -> tuple[str, str]:
        name, first, values = self.outcome.name, predictions.iloc[0], predictions["predicted"].dropna()
        least, median, most = (significant(value, _VALUE_DIGITS) for value in values.quantile([0, 0.5, 1]))
        if len(predictions) == 1:
            has = f"a predicted {name} of {median}" if len(values) else f"no predicted {name}{reason(first)}"
            answer = f"{first['sample']} has {has}."
        elif len(values):
            lacking = len(predictions) - len(values)
            answer = f"The predicted {name} ranges from {least} to {most}, with a median of {median}."
            answer += f" There is no predicted value for {counted(lacking, 'sample')}." * bool(lacking)
        else:
            answer = f"No sample has a predicted {name}."
        return (
            answer,
            f"Predictions are shrunk toward the training mean of {significant(first[TRAINING_MEAN], _VALUE_DIGITS)}.",
        )

    def sample_columns(self, predictions: pd.DataFrame) -> Columns:
        columns = {
            "Predicted": [
                row.get("no_call_reason") or significant(row["predicted"], _VALUE_DIGITS)
                for row in predictions.to_dict("records")
            ]
        }
        if predictions["observed"].notna().any():
            columns["Observed"] = [significant(value, _VALUE_DIGITS) for value in predictions["observed"]]
        return columns

    def effect_columns(self, signature: Signature, scored: Scored) -> pd.DataFrame:
        r = rank_correlations(scored.values, scored.samples).value
        directions = np.select([r > 0, r < 0], ["up", "down"], np.array(signature.directions))
        return pd.DataFrame({"direction": directions, "correlation": r})

    def effect_sizes(self, genes: pd.DataFrame) -> pd.Series:
        return genes["correlation"].abs()

    @property
    def directions(self) -> dict[str, str]:
        return {"up": f"Rising with {self.outcome.name}", "down": f"Falling with {self.outcome.name}"}

    def effect_cells(self, genes: pd.DataFrame) -> Columns:
        return {
            f"With {self.outcome.name}": ["rises" if way == "up" else "falls" for way in genes["direction"]],
            "Correlation": [number(r, "+z.2f") for r in genes["correlation"]],
        }

    def effect_remarks(self) -> list[str]:
        return [
            "Each correlation is Spearman's within cohorts, weighted by their sizes. The genes were selected on these "
            "samples, so the correlations are overestimated."
        ]

    def effect_plots(self, scored: Scored, cohorts: int, remark: str = "") -> list[Plot]:
        meaning = f"The gene's Spearman correlation with {self.outcome.name}"
        effect = GeneEffect("correlation", "Spearman correlation", meaning, rank_correlations)
        return [gene_effects(scored, effect, cohorts, remark)]

    def has_metrics(self, validation: TraitValidation) -> bool:
        return validation.metric.defined or validation.errors.predicted > 1

    def headline(self, validation: TraitValidation) -> list[Block]:
        errors = validation.errors
        text = (
            f"{held_out(validation, 'mean absolute error')}: {significant(errors.mae.value)} (95% interval "
            f"{_span(errors.mae)}) in the units of {self.outcome.name}, against {significant(errors.baseline_mae)} "
            "for predicting the training mean."
        )
        return [Paragraph(text)] if errors.predicted else []

    def details(self, validation: TraitValidation, scored: Scored, scores: list[Block]) -> list[Block]:
        forest = metric_forest(validation, self.outcome, {})
        return [*self.cohort_table(validation), *forest, *_error_table(validation.errors), *scores]

    def cohort_columns(self, validation: TraitValidation) -> Columns:
        errors = [one.errors for one in validation.cohorts]
        return {
            "MAE": [significant(one.mae.value) for one in errors],
            "Baseline MAE": [significant(one.baseline_mae) for one in errors],
            "Bias": [significant(one.bias.value) for one in errors],
        }

    def cautions(self, validation: TraitValidation, rule: ThresholdRule) -> list[str]:
        errors = validation.errors
        text = (
            f"The held-out mean absolute error ({significant(errors.mae.value)}) is no smaller than that of predicting "
            f"the training mean ({significant(errors.baseline_mae)}). Use the predicted values only to rank the "
            "samples of one cohort."
        )
        return [text] if validation.metric.low > 0 and errors.mae.value >= errors.baseline_mae else []

    def study_sentences(self, study: Study) -> list[str]:
        low, median, high = map(significant, np.nanquantile(study.y, [0.25, 0.5, 0.75]))
        return [
            f"The outcome was the numeric trait {self.outcome.name} (median {median}, interquartile range {low} to "
            f"{high}). For training only, it was winsorised at {FENCE:g} interquartile ranges beyond each cohort's "
            "quartiles."
        ]

    def decision_sentence(self, rule: ThresholdRule, scaling: str, *, held_out: bool) -> str:
        shifts = " and the shifts between cohorts added as noise" * (scaling == SAMPLE)
        return (
            "The score was converted to the trait's units by linear regression within the training cohorts, with the "
            f"genes' effects shrunk by empirical Bayes{shifts}."
        )

    def locked_sentences(self, signature: Signature, study: Study) -> list[str]:
        known = int(self.outcome.known(study.y).sum())
        return [
            "The score was converted to the trait's units by a linear calibration that was fixed in training.",
            *[f"The trait was observed in {counted(known, 'sample')}, and was not used in scoring."] * bool(known),
        ]

    def metric_sentences(self, validation: TraitValidation) -> list[str]:
        correlation = (
            f"Spearman's correlation of the predicted with the observed values was computed {averaging(validation)}."
        )
        errors = (
            "The mean absolute error, root mean squared error and bias were pooled over all samples, and compared with "
            "those of predicting the training mean."
        )
        return [*[correlation] * validation.metric.defined, *[errors] * bool(validation.errors.predicted)]


def _span(estimate: Estimate) -> str:
    return f"{significant(estimate.low)} to {significant(estimate.high)}"


def _error_table(errors: Errors) -> list[Block]:
    rows = [
        [title, significant(estimate.value), _span(estimate), baseline]
        for title, estimate, baseline in (
            ("Mean absolute error (MAE)", errors.mae, significant(errors.baseline_mae)),
            ("Root mean squared error", errors.rmse, significant(errors.baseline_rmse)),
            ("Bias (predicted − observed)", errors.bias, UNKNOWN),
        )
    ]
    blocks: list[Block] = [
        Table([f"Errors on {counted(errors.predicted, 'sample')}", "Value", "95% interval", "Baseline"], rows),
        Paragraph("The baseline predicts the training mean for every sample."),
    ]
    return blocks if errors.predicted else []


def _draw_predictions(figure: Figure, table: pd.DataFrame, name: str) -> None:
    values, shown = table[["observed", "predicted"]].to_numpy(float), marks.label(name, 30)
    margin = 0.04 * np.ptp(values) or 1.0
    limits = values.min() - margin, values.max() + margin
    figure.set_figheight(3.9)
    axes = figure.add_subplot(
        xlabel=f"Observed {shown}", ylabel=f"Predicted {shown}", xlim=limits, ylim=limits, box_aspect=1
    )
    axes.plot(limits, limits, color=GREY, linewidth=0.7, linestyle="--")
    axes.locator_params(nbins=6)
    cohorts, names = pd.factorize(table["cohort"])
    if not 1 < len(names) <= MOST_COHORTS_APART:
        marks.points(axes, values[:, 0], values[:, 1], Mark(BLUE))
        return
    for k in range(len(names)):
        marks.points(axes, values[cohorts == k, 0], values[cohorts == k, 1], group_mark(k), len(table))
    marks.legend(figure, {cohort: group_mark(k) for k, cohort in enumerate(names)})
