"""A signature's report for survival: hazard ratios, the risk groups and their Kaplan–Meier curves."""

import numpy as np
import pandas as pd

from genesift.engine.data.splits import patient_numbers
from genesift.engine.data.study import Study
from genesift.engine.data.survival import RISK_GROUPS, Survival, follow_up
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.model.signature import Signature
from genesift.engine.names import counted, listing
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import CASE_MARK, CONTROL_MARK, INK, OTHER_MARK, Mark
from genesift.engine.records import Estimate
from genesift.engine.reporting.outcomes.base import (
    Columns,
    OutcomeReport,
    averaging,
    call_cells,
    column_table,
    held_out,
    reason,
)
from genesift.engine.reporting.outcomes.survival_plots import hazard_ratio_forest, kaplan_meier_plot
from genesift.engine.reporting.page import Block, Paragraph, Table
from genesift.engine.reporting.performance import Group, Scored, scores
from genesift.engine.reporting.sections import interval
from genesift.engine.reporting.signature_genes import GeneEffect, gene_effects
from genesift.engine.reporting.subgroups import metric_forest
from genesift.engine.reporting.wording import (
    UNKNOWN,
    capitalised,
    number,
    ratio,
    ratio_with_span,
    share,
    significant,
    with_span,
)
from genesift.engine.stats.signature_effects import log_hazard_ratios
from genesift.engine.stats.survival_metrics import SurvivalValidation

LOPSIDED_SHARE, LOPSIDED_SAMPLES = 0.9, 20
"""A held-out or new cohort of this size, with this share in one risk group, is named in a caution."""
MIN_EVENTS = 5
"""In some cohort, for a figure of the genes' hazard ratios. With fewer, they often have no finite estimate."""
_EFFECT = GeneEffect(
    "log_hazard_ratio",
    "log hazard ratio per SD",
    "The log hazard ratio per standard deviation of the gene, from a Cox model",
    log_hazard_ratios,
)


class SurvivalReport(OutcomeReport[Survival, SurvivalValidation]):
    observed = "survival times"
    last_step = "the risk-group cut-off"
    stratified_by = "event status"
    centre = "within each training cohort"
    regressions = "Cox models"
    baseline = "the signed mean of as many genes of largest |t| against the martingale residuals"
    baseline_test = " (each gene against the martingale residuals)"
    contrast = "an event, and a patient with longer follow-up,"
    weak = 0.55
    inversion = (
        "patients with higher scores had later events, so do not use these risk groups. Likely causes are reversed "
        "event codes",
        "another endpoint than in training",
    )
    written = "risk score and risk group"

    @property
    def subject(self) -> str:
        return f"the survival time {self.outcome.time}"

    @property
    def groups(self) -> dict[str, Group]:
        return {
            "event": Group("Early event", CASE_MARK),
            "event_free": Group("No early event", CONTROL_MARK),
            "censored": Group("Censored early", OTHER_MARK),
            "unknown": Group("No follow-up", Mark(INK, "D")),
        }

    def group_remark(self, scored: Scored) -> str:
        return f" An early event is one by {self._horizon}." * bool(scored.samples["y"].notna().any())

    def group_of(self, predictions: pd.DataFrame) -> list[str]:
        time, event = follow_up(predictions["y"].to_numpy())
        sooner = time <= self.outcome.horizon
        kinds = np.select([sooner & event, sooner, np.isnan(time)], ["event", "censored", "unknown"], "event_free")
        return list(map(str, kinds))

    def score_plots(self, scored: Scored, which: str, remark: str) -> list[Block]:
        caption = f"{remark} High risk is to the right of the black line.{self.group_remark(scored)}"
        return [scores(scored, capitalised(f"{which} risk scores".strip()), caption, "Risk score")]

    @property
    def _horizon(self) -> str:
        return f"{self.outcome.time} = {self.outcome.horizon:g}"

    def answer(self, predictions: pd.DataFrame) -> tuple[str, str]:
        first, counts = predictions.iloc[0], predictions["call"].value_counts()
        if len(predictions) == 1:
            group = f"is at {first['call']}" if first["call"] else f"has no risk group{reason(first)}"
            answer = f"{first['sample']} {group}, with a risk score of {first['score']:.3f}."
        else:
            tally = {group: f"at {group}" if group else "without a risk group" for group in RISK_GROUPS.values()}
            answer = f"{', '.join(f'{counts[key]:,} {words}' for key, words in tally.items() if key in counts)}."
        return answer, (
            f"A higher score predicts an earlier event. High risk is a score above {first['threshold']:.3f}, the "
            "median of the training samples."
        )

    def sample_columns(self, predictions: pd.DataFrame) -> Columns:
        columns = {
            "Risk score": [number(score, ".3f") for score in predictions["score"]],
            "Risk group": call_cells(predictions),
        }
        if predictions["time"].notna().any():
            columns["Time"] = [number(time, ".4g") for time in predictions["time"]]
            columns["Status"] = [{1: "event", 0: "censored"}.get(event, UNKNOWN) for event in predictions["event"]]
        return columns

    def effect_columns(self, signature: Signature, scored: Scored) -> pd.DataFrame:
        logarithms = log_hazard_ratios(scored.values, scored.samples).value
        directions = np.select([logarithms > 0, logarithms < 0], ["up", "down"], np.array(signature.directions))
        return pd.DataFrame({"direction": directions, "hazard_ratio": np.exp(logarithms)})

    def effect_sizes(self, genes: pd.DataFrame) -> pd.Series:
        return genes["hazard_ratio"].transform("log").abs()

    @property
    def directions(self) -> dict[str, str]:
        return {"up": "Higher in high-risk patients", "down": "Lower in high-risk patients"}

    def effect_cells(self, genes: pd.DataFrame) -> Columns:
        return {
            "At high risk": ["higher" if way == "up" else "lower" for way in genes["direction"]],
            "Hazard ratio per SD": [ratio(value) for value in genes["hazard_ratio"]],
        }

    def effect_remarks(self) -> list[str]:
        return [
            "Each hazard ratio is per standard deviation (SD) of the gene, from its own Cox model stratified by "
            "cohort. The genes were selected on these patients, so the ratios lie further from 1 than they will in "
            "new patients."
        ]

    def effect_plots(self, scored: Scored, cohorts: int, remark: str = "") -> list[Plot]:
        events = scored.samples.groupby("cohort")["event"].sum().max()
        return [gene_effects(scored, _EFFECT, cohorts, remark)] if events >= MIN_EVENTS else []

    def headline(self, validation: SurvivalValidation) -> list[Block]:
        sentences = []
        if validation.hazard_ratio.defined:
            estimate = ratio_with_span(*validation.hazard_ratio, "95% interval ")
            lead = held_out(validation, "hazard ratio per standard deviation of the score")
            sentences.append(f"{lead}: {estimate}, from {counted(validation.events, 'event')}.")
        if test := validation.log_rank:
            between = validation.group_hazard_ratio
            hazards = f"hazard ratio {ratio_with_span(*between)}, " if between.defined else ""
            sentences.append(f"High against low risk: {hazards}log-rank p = {test.p:.2g}.")
        if (auc := validation.horizon_auc).defined:
            sentences.append(f"The time-dependent AUC at {self._horizon} is {with_span(*auc)}.")
        elif validation.metric.defined:
            sentences.append(
                f"There is no time-dependent AUC at {self._horizon}, which needs events by then and longer follow-up. "
                "--horizon sets another time."
            )
        return [Paragraph(" ".join(sentences))] if sentences else []

    def details(self, validation: SurvivalValidation, scored: Scored, scores: list[Block]) -> list[Block]:
        if not validation.metric.defined:
            return scores
        curves = [*self._group_table(validation), kaplan_meier_plot(validation, self.outcome.time)]
        return [
            *self.cohort_table(validation),
            *metric_forest(validation, self.outcome, {"events": [one.events for one in validation.cohorts]}),
            *_ratio_table(validation),
            *hazard_ratio_forest(validation),
            *(curves if validation.risk_groups else []),
            *scores,
        ]

    def _group_table(self, validation: SurvivalValidation) -> list[Block]:
        rows = [
            [
                capitalised(one.group),
                f"{one.patients:,}",
                f"{one.events:,}",
                _median(one.median_survival),
                share(one.survival_at_horizon.value)
                + f" ({interval(one.survival_at_horizon)})" * bool(np.isfinite(one.survival_at_horizon.low)),
            ]
            for one in validation.risk_groups
        ]
        titles = ["Risk group", "Patients", "Events", "Median survival", f"Survival at time {validation.horizon:g}"]
        unreached = " NR: not reached." * any("NR" in row[3] for row in rows)
        lacking = validation.samples - sum(one.high_risk + one.low_risk for one in validation.cohorts)
        left_out = f" They leave out {counted(lacking, 'sample')} without a risk group." * bool(lacking)
        remark = f"Kaplan–Meier estimates with 95% intervals, in the units of {self.outcome.time}.{left_out}{unreached}"
        return [Table(titles, rows), Paragraph(remark)]

    def cohort_columns(self, validation: SurvivalValidation) -> Columns:
        return {"Events": [f"{one.events:,}" for one in validation.cohorts]}

    def cautions(self, validation: SurvivalValidation, rule: ThresholdRule) -> list[str]:
        lopsided = [one.cohort for one in validation.cohorts if _is_lopsided(one.high_risk, one.low_risk)]
        remedy = "The concordance is unaffected. For risk groups in a new cohort, consider --scaling cohort."
        return [f"{_lopsided(lopsided)} {remedy}"] if lopsided and validation.scheme == "cohorts" else []

    def batch_cautions(self, predictions: pd.DataFrame) -> list[str]:
        calls = predictions[predictions["call"] != ""].groupby("cohort", sort=False)["call"]
        lopsided = [str(cohort) for cohort, own in calls if _is_lopsided(*own.value_counts())]
        remedy = "If these patients are a mix like the training samples, use --scaling cohort --mixed."
        return [f"{_lopsided(lopsided)} {remedy}"] if lopsided else []

    def study_sentences(self, study: Study) -> list[str]:
        return [
            f"The outcome was the right-censored time {self.outcome.time}, with its status in {self.outcome.event} "
            f"({_events(study)})."
        ]

    def decision_sentence(self, rule: ThresholdRule, scaling: str, *, held_out: bool) -> str:
        return "High risk was defined as a score above the median of the training samples."

    def locked_sentences(self, signature: Signature, study: Study) -> list[str]:
        known = f"The follow-up ({_events(study)}) was not used in scoring."
        return [
            f"High risk was a score above {signature.threshold:.4g}, the median of the training samples.",
            *[known] * bool(self.outcome.known(study.y).any()),
        ]

    def metric_sentences(self, validation: SurvivalValidation) -> list[str]:
        several = len(validation.cohorts) > 1
        pooled = (
            " in each cohort, and pooled by DerSimonian and Laird's random effects, with Hartung and Knapp's interval "
            "where three or more cohorts made it wider"
        )
        repeated = sum(one.patients for one in validation.risk_groups) < sum(
            one.high_risk + one.low_risk for one in validation.cohorts
        )
        once = "In the Cox models and the curves, a patient with several samples counted once."
        return [
            f"Harrell's concordance was computed {averaging(validation)}, as was the cumulative/dynamic AUC at "
            f"{self._horizon}, with inverse probability of censoring weights.",
            "The hazard ratio per standard deviation of the score was estimated by Cox regression with Efron's "
            f"treatment of ties{pooled * several}; proportional hazards were assumed, and not tested.",
            "The risk groups were described by Kaplan–Meier curves with Greenwood's intervals, and compared by a "
            f"log-rank test{' stratified by cohort' * several}"
            f"{', whose statistic was halved because the folds share training samples' * bool(validation.scheme)}.",
            *[once] * repeated,
        ]


def _ratio_table(validation: SurvivalValidation) -> list[Block]:
    cohorts = validation.cohorts
    columns = {
        "Cohort": [one.cohort for one in cohorts],
        "Hazard ratio per SD (95%)": [ratio_with_span(*one.hazard_ratio) for one in cohorts],
        f"AUC at time {validation.horizon:g}": [share(one.horizon_auc.value) for one in cohorts],
        "High risk": [f"{one.high_risk:,}" for one in cohorts],
        "Low risk": [f"{one.low_risk:,}" for one in cohorts],
    }
    return column_table(columns, "summary.json") if len(cohorts) > 1 else []


def _median(median: Estimate) -> str:
    value, low, high = ("NR" if np.isnan(time) else significant(time) for time in median)
    return value if low == "NR" else f"{value} ({low} to {high})"


def _is_lopsided(*groups: int) -> bool:
    return sum(groups) >= LOPSIDED_SAMPLES and max(groups) >= LOPSIDED_SHARE * sum(groups)


def _lopsided(cohorts: list[str]) -> str:
    return (
        f"At least {LOPSIDED_SHARE:.0%} of the samples of {listing(cohorts)} fell into one risk group, as when a "
        "platform shifts all scores."
    )


def _events(study: Study) -> str:
    patients, known = patient_numbers(study.samples), study.outcome.known(study.y)
    events, followed = (len(np.unique(patients[rows])) for rows in (follow_up(study.y).event, known))
    return f"{counted(events, 'event')} in {counted(followed, 'patient')}"
