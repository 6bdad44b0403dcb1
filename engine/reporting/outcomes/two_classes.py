"""A signature's report for cases and controls: the calls at a threshold, and their probabilities."""

from functools import partial

import pandas as pd

from genesift.engine.data.outcome import CASE, CONTROL, TwoClasses
from genesift.engine.data.study import COHORT, SAMPLE, Study
from genesift.engine.data.thresholds import YOUDEN, ThresholdRule
from genesift.engine.model.signature import Signature
from genesift.engine.names import counted, listing
from genesift.engine.plots.plot import Plot
from genesift.engine.reporting.outcomes.base import (
    Columns,
    OutcomeReport,
    averaging,
    call_cells,
    call_tally,
    label_columns,
    reason,
)
from genesift.engine.reporting.page import Block, Paragraph, Table
from genesift.engine.reporting.performance import CLASSES, Group, Scored, class_groups, contingency, scores
from genesift.engine.reporting.probabilities import credible_intervals, probability_blocks, probability_sentences
from genesift.engine.reporting.roc import roc
from genesift.engine.reporting.sections import interval, predictive_values
from genesift.engine.reporting.signature_genes import GeneEffect, gene_effects
from genesift.engine.reporting.subgroups import metric_forest, subgroup_calls
from genesift.engine.reporting.wording import BOOTSTRAP, class_name, in_words, number, share, with_span
from genesift.engine.stats.metrics import Validation
from genesift.engine.stats.signature_effects import mean_differences

_CALL_METRICS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value (PPV)",
    "npv": "Negative predictive value (NPV)",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "f_score": "F-score",
    "mcc": "MCC",
}
_CRITERIA = {YOUDEN: "Youden's index", "f-score": "the F-score"}
_EXPECTED = "the training samples, with the genes' class differences shrunk by empirical Bayes"
_TRAINING_SHARE = "the training prevalence"
_CUT_NOT_AT_HALF = " The threshold weighs sensitivity against specificity, so it is not at a probability of 0.5."


def _calls_differ(predictions: pd.DataFrame) -> bool:
    """Whether any call is of the less probable class."""
    called = predictions[predictions["probability"].notna()]
    return bool(((called["probability"] > 1 / 2) != (called["score"] > called["threshold"])).any())


class TwoClassReport(OutcomeReport[TwoClasses, Validation]):
    last_step = "the threshold"
    centre = "midway between the classes within each training cohort"
    regressions = "logistic regressions"
    baseline = "the signed mean of as many genes of largest |t|"
    contrast = "both classes"
    inversion = (
        "cases score lower than controls, so do not use these calls. Likely causes are swapped labels",
        "another meaning of case and control than in training",
    )
    written = "score and call"
    bootstrap = BOOTSTRAP

    @property
    def _case(self) -> str:
        return class_name(self.outcome.case)

    @property
    def _control(self) -> str:
        return class_name(self.outcome.control)

    @property
    def subject(self) -> str:
        return f"{self._case} against {self._control}"

    @property
    def groups(self) -> dict[str, Group]:
        return class_groups(self._case, self._control)

    def group_of(self, predictions: pd.DataFrame) -> list[str]:
        return predictions["y"].map(CLASSES).tolist()

    def score_plots(self, scored: Scored, which: str, remark: str) -> list[Block]:
        side = f"Scores to the right of the black threshold are called {self._case}."
        plot = scores(scored, f"{which} scores by class" if which else "Scores", f"{remark} {side}")
        # Held-out intervals follow the calls, in ``details``.
        return [plot] if which == "Held-out" else [plot, *credible_intervals(scored)]

    def answer(self, predictions: pd.DataFrame) -> tuple[str, str]:
        first = predictions.iloc[0]
        return (
            self._one_answer(first) if len(predictions) == 1 else call_tally(predictions),
            f"A score above {first['threshold']:.3f} indicates {self._case}, and any other indicates {self._control}."
            + _CUT_NOT_AT_HALF * ("probability" in predictions and _calls_differ(predictions)),
        )

    def _one_answer(self, sample: pd.Series) -> str:
        call = f"is called {sample['call']}" if sample["call"] else "has no call"
        answer = f"{sample['sample']} {call}{reason(sample)}, with a score of {sample['score']:.3f}."
        if sample["call"] and "probability" in sample:
            restated = "probability_at_prevalence" in sample
            value = sample["probability_at_prevalence" if restated else "probability"]
            basis = "the given prevalence" if restated else _TRAINING_SHARE
            answer += f" The probability of {self._case} is {share(value)}, at {basis}."
        if (
            sample["call"]
            and "score_low" in sample
            and sample["score_low"] <= sample["threshold"] < sample["score_high"]
        ):
            answer += " The call is uncertain: the score's 95% interval includes the threshold."
        return answer

    def sample_columns(self, predictions: pd.DataFrame) -> Columns:
        columns = {"Score": [number(score, ".3f") for score in predictions["score"]], "Call": call_cells(predictions)}
        columns |= label_columns(predictions)
        for name, title in (
            ("probability", f"P({self._case})"),
            ("probability_at_prevalence", "At the given prevalence"),
        ):
            if name in predictions:
                columns[title] = [number(value, ".2f") for value in predictions[name]]
        if "score_low" in predictions:
            limits = zip(predictions["score_low"], predictions["score_high"], strict=True)
            columns["Score's 95% interval"] = [f"{low:.2f} to {high:.2f}" for low, high in limits]
        return columns

    def sample_remarks(self, predictions: pd.DataFrame) -> list[str]:
        remarks = {
            "score_low": (
                "The score and its credible interval ignore the uncertainty of gene selection, so they are "
                "overconfident."
            ),
            "probability": f"The probability is calibrated on held-out scores, at {_TRAINING_SHARE}.",
        }
        return [remark for column, remark in remarks.items() if column in predictions]

    def effect_columns(self, signature: Signature, scored: Scored) -> pd.DataFrame:
        return pd.DataFrame({"direction": signature.directions, "log2_fold_change": signature.fold_changes})

    def effect_sizes(self, genes: pd.DataFrame) -> pd.Series:
        return genes["log2_fold_change"].abs()

    @property
    def directions(self) -> dict[str, str]:
        return {"up": f"Higher in {self._case}", "down": f"Lower in {self._case}"}

    def effect_cells(self, genes: pd.DataFrame) -> Columns:
        return {
            f"In {self._case}": ["higher" if way == "up" else "lower" for way in genes["direction"]],
            "log2 fold change": [f"{change:+.2f}" for change in genes["log2_fold_change"]],
        }

    def effect_plots(self, scored: Scored, cohorts: int, remark: str = "") -> list[Plot]:
        meaning = f"The log2 fold change of {self._case} over {self._control}"
        effect = GeneEffect("log2_fold_change", "log2 fold change", meaning, partial(mean_differences, code=CASE))
        return [gene_effects(scored, effect, cohorts, remark)]

    def has_metrics(self, validation: Validation) -> bool:
        return validation.metric.defined or validation.called > 0

    def headline(self, validation: Validation) -> list[Block]:
        lead, calls = "Held-out calls" if validation.scheme else "At the locked threshold", validation.calls
        shares = [f"{name} {with_span(*calls[name])}" for name in ("sensitivity", "specificity") if calls[name].defined]
        return [Paragraph(f"{lead}: {', '.join(shares)}.")] if shares else []

    def after_cautions(self, validation: Validation) -> list[Block]:
        basis = "the held-out calls" if validation.scheme else "the calls on these samples"
        return predictive_values(validation.at_prevalence, basis)

    def details(self, validation: Validation, scored: Scored, scores: list[Block]) -> list[Block]:
        defined, cohorts = validation.metric.defined, validation.cohorts
        blocks = [
            *self.cohort_table(validation),
            *metric_forest(validation, self.outcome, {"cases": [one.cases for one in cohorts]}),
            *subgroup_calls(validation),
        ]
        if not validation.scheme and len(cohorts) == 1 and defined:
            p = cohorts[0].rank_sum_p
            blocks.append(Paragraph(f"Rank-sum test of the scores, assuming independent samples: p = {p:.2g}."))
        counts = [list(validation.confusion[:2]), list(validation.confusion[2:])]
        return [
            *blocks,
            *([roc(scored, validation.scheme == "folds")] if defined else []),
            *scores,
            *_call_metrics(validation),
            *([contingency(counts, scored)] if validation.called > 1 else []),
            *(credible_intervals(scored) if validation.scheme else []),
            *probability_blocks(validation, scored),
        ]

    def refitted(self, validation: Validation) -> list[Block]:
        return [*self.cohort_table(validation), *_call_metrics(validation)]

    def cohort_columns(self, validation: Validation) -> Columns:
        return {
            "Cases": [f"{one.cases:,}" for one in validation.cohorts],
            "Sens.": [share(one.sensitivity.value) for one in validation.cohorts],
            "Spec.": [share(one.specificity.value) for one in validation.cohorts],
        }

    def cautions(self, validation: Validation, rule: ThresholdRule) -> list[str]:
        texts = [
            (
                f"The held-out {name} is {validation.calls[name].value:.2f}, short of the {least:g} that the threshold "
                "gave on training samples. Expect the held-out value in new samples."
            )
            for name, least in rule.minimums.items()
            if validation.calls[name].value < least
        ]
        if validation.scheme == "cohorts" and not rule.minimums and (leaning := _leaning(validation)):
            texts.append(
                f"The threshold did not suit {listing(leaning)}: sensitivity or specificity was clearly under 0.5 "
                "there. A new cohort's calls may be biased too; known controls (--reference in predict) correct that."
            )
        return texts

    def decision_sentence(self, rule: ThresholdRule, scaling: str, *, held_out: bool) -> str:
        criterion = (
            _CRITERIA[rule.threshold] if rule.threshold else ({"sensitivity", "specificity"} - {*rule.minimums}).pop()
        )
        least = in_words([f"a {name} of at least {share:g}" for name, share in rule.minimums.items()])
        shifts = " and the shifts between cohorts added as noise" * (scaling == SAMPLE)
        basis = "the training samples" if scaling == COHORT or held_out else f"{_EXPECTED}{shifts}"
        return f"The threshold maximised {criterion} on {basis}{f', subject to {least}' if least else ''}."

    def locked_sentences(self, signature: Signature, study: Study) -> list[str]:
        cases, others = (int((study.y == code).sum()) for code in (CASE, CONTROL))
        labels = f"Labels gave {counted(cases, 'case')} and {counted(others, 'control')}, and were not used in scoring."
        return [
            f"A score above the threshold of {signature.threshold:.4g}, which was fixed in training, was called a "
            "case.",
            *[labels] * bool(cases + others),
        ]

    def metric_sentences(self, validation: Validation) -> list[str]:
        lead = f"The AUC was computed {averaging(validation)}"
        if validation.scheme:
            return [f"{lead}; sensitivity, specificity and the other classification metrics were pooled."]
        if not validation.metric.defined:
            return []
        if len(validation.cohorts) > 1:
            return [f"{lead}, and the calls were pooled."]
        return ["The classes were compared by AUC and rank-sum test."]

    def calibration_sentences(self, validation: Validation) -> list[str]:
        platt = (
            "Probabilities were calibrated on held-out scores by Platt's method, with the slope shrunk where the "
            "evidence was weak."
        )
        return [*[platt] * bool(validation.scheme), *probability_sentences(validation)]


def _leaning(validation: Validation) -> list[str]:
    """The cohorts whose scores tell the classes apart, but whose calls miss most of one."""
    separated = (one for one in validation.cohorts if one.metric.low > 0.5)
    return [one.cohort for one in separated if one.sensitivity.high < 0.5 or one.specificity.high < 0.5]


def _call_metrics(validation: Validation) -> list[Block]:
    if not validation.called:
        return []
    calls, guesses = validation.calls, validation.larger_class_guess
    rows = [
        [title, share(calls[name].value), interval(calls[name]), share(guesses[name])]
        for name, title in _CALL_METRICS.items()
    ]
    return [
        Table(
            [f"Calls on {counted(validation.called, 'sample')}", "Value", "95% interval", "Majority-class baseline"],
            rows,
        ),
        Paragraph("The majority-class baseline assigns every sample to the larger class."),
    ]
