"""The report of ``predict``, and its methods paragraph."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from genesift.engine.data.outcome import CASE, CONTROL
from genesift.engine.data.study import COHORT, FROZEN, REFERENCE, SAMPLE, Cohort, Study
from genesift.engine.evaluation.added_value import AddedValue
from genesift.engine.evaluation.published import PublishedScore
from genesift.engine.model.signature import Signature
from genesift.engine.names import counted
from genesift.engine.records import optional, unrecorded
from genesift.engine.reporting.page import Block, Heading, Paragraph, Table
from genesift.engine.reporting.performance import Scored, contingency, roc, scores
from genesift.engine.reporting.probabilities import credible_intervals, probability_blocks, probability_sentences
from genesift.engine.reporting.published import published_blocks, published_sentences
from genesift.engine.reporting.result import Run
from genesift.engine.reporting.sections import (
    added_value,
    auc_sentence,
    call_metrics,
    calls_sentence,
    cautions,
    clinical_sentences,
    input_notes,
    predictive_values,
    some_names,
)
from genesift.engine.reporting.signature_genes import gene_effects, signature_heat_map
from genesift.engine.reporting.subgroups import cohort_table, heterogeneity_sentences, subgroups
from genesift.engine.reporting.wording import (
    BOOTSTRAP,
    MOST_NAMED,
    SCALED,
    UNIT_WORDS,
    UNKNOWN,
    class_name,
    describe_study,
    in_words,
    logarithm_sentences,
    number,
    share,
)
from genesift.engine.stats.metrics import PredictiveValues, Validation

MAX_SAMPLES_SHOWN, GENES_NAMED = 30, 30
_TRAINING_SHARE = "the training samples' share of cases"
MIN_HEAT_MAP_SAMPLES = 6
"""Fewer give no z-scores worth a look."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictDetails:
    genes: tuple[str, ...]
    missing_genes: dict[str, list[str]]
    """By cohort."""
    validation: Validation | None
    expected: PredictiveValues | None = optional()
    """From the signature's held-out calls."""
    seed: int
    signature_scaling: str
    refitted: Validation | None = optional()
    covariates: AddedValue | None = optional()
    published: list[PublishedScore] | None = optional()
    scaling: str = unrecorded()
    scored: Scored = unrecorded()

    @property
    def evaluated(self) -> Validation | None:
        """The validation, if it has any metric."""
        validation = self.validation
        return validation if validation and (validation.metric.defined or validation.called) else None


def predict_report(found: PredictDetails, run: Run, predictions: pd.DataFrame) -> list[Block]:
    validation, scored = found.evaluated, found.scored
    warnings, inverted = cautions(run), len(inversion_cautions(validation))
    return [
        Heading(f"{counted(len(predictions), 'sample')} scored on {counted(len(found.genes), 'gene')}"),
        *warnings[:inverted],
        *_answer(found, predictions),
        *(auc_sentence("AUC", validation) if validation else []),
        *(calls_sentence("At the locked threshold", validation) if validation else []),
        *warnings[inverted:],
        *predictive_values(found.expected, "the signature's held-out calls"),
        *predictive_values(validation.at_prevalence if validation else None, "the calls on these samples"),
        *added_value(found.covariates),
        *published_blocks(found.published),
        *(_against_labels(validation, scored) if validation else []),
        *_samples(predictions, scored),
        *_genes(found),
        *(_refitted(found.refitted) if found.refitted and found.refitted.metric.defined else []),
        *input_notes(run),
    ]


def inversion_cautions(validation: Validation | None) -> list[str]:
    if not (validation and validation.metric.high < 0.5):
        return []
    return [
        f"The AUC of {share(validation.metric.value)} is clearly under 0.5: cases score lower than controls, so do not "
        "use these calls. Likely causes are swapped labels, values that fall as expression rises (Ct values, or log "
        "ratios with the channels swapped), or another meaning of case and control than in training."
    ]


def _answer(found: PredictDetails, predictions: pd.DataFrame) -> list[Block]:
    first = predictions.iloc[0]
    if len(predictions) == 1:
        call = f"is called {first['call']}" if first["call"] else "has no call"
        call += f" ({first['no_call_reason']})" if first.get("no_call_reason") else ""
        answer = f"{first['sample']} {call}, with a score of {first['score']:.3f}."
        if first["call"] and "probability" in first:
            answer += _probability(first, found)
        if first["call"] and "score_low" in first and first["score_low"] <= first["threshold"] < first["score_high"]:
            answer += " The call is uncertain: the score's 95% interval holds the threshold."
    else:
        calls = predictions["call"].value_counts().sort_index().sort_index(key=lambda call: call == "", kind="stable")
        tally = (f"{count:,} {f'called {call}' if call else 'without a call'}" for call, count in calls.items())
        answer = f"{', '.join(tally)}."
    case, control = found.scored.case, found.scored.control
    return [
        Paragraph(answer, "headline"),
        Paragraph(
            f"A score above {first['threshold']:.3f} is on the side of {case}, and any other on that of {control}. "
            f"The signature was used {SCALED[found.scaling]}."
        ),
    ]


def _probability(sample: "pd.Series[Any]", found: PredictDetails) -> str:
    restated = "probability_at_prevalence" in sample
    value, basis = sample["probability_at_prevalence" if restated else "probability"], "the given prevalence"
    return f" The probability of {found.scored.case} is {share(value)}, at {basis if restated else _TRAINING_SHARE}."


def _against_labels(validation: Validation, scored: Scored) -> list[Block]:
    blocks: list[Block] = [Heading("Against the labels"), *subgroups(validation)]
    if len(validation.cohorts) == 1 and validation.metric.defined:
        p = validation.cohorts[0].rank_sum_p
        blocks.append(Paragraph(f"Rank-sum test of the scores, taking samples to be independent: p = {p:.2g}."))
    blocks += [roc(scored, in_folds=False)] if validation.metric.defined else []
    blocks += call_metrics(validation)
    blocks += [contingency(validation.confusion, scored)] if validation.called > 1 else []
    return [*blocks, *probability_blocks(validation, scored)]


def _samples(predictions: pd.DataFrame, scored: Scored) -> list[Block]:
    """A single sample gets no figure, and so is answered without matplotlib."""
    many = Paragraph("predictions.csv has each sample's score and call.")
    blocks: list[Block] = _sample_table(predictions) if len(predictions) <= MAX_SAMPLES_SHOWN else [many]
    if len(scored.samples) > 1:
        blocks += [scores(scored, "Scores", "Each mark is a sample."), *credible_intervals(scored)]
    return [Heading("The sample" + "s" * (len(predictions) > 1)), *blocks]


def _genes(found: PredictDetails) -> list[Block]:
    scored = found.scored
    blocks: list[Block] = [Heading("The genes"), Paragraph(f"{some_names(found.genes, GENES_NAMED)}.")]
    if scored.samples["cohort"].value_counts().to_numpy().max(initial=0) >= MIN_HEAT_MAP_SAMPLES:
        blocks.append(signature_heat_map(scored))
    mixed = sum(entry.metric.defined for entry in found.validation.cohorts) if found.validation else 0
    return [*blocks, gene_effects(scored, mixed)] if mixed else blocks


def _refitted(refitted: Validation) -> list[Block]:
    return [
        Heading("Refitted on these samples (not the locked signature)"),
        Paragraph("The same genes got a new model, cross-validated within each cohort."),
        *auc_sentence("Refitted AUC", refitted),
        *cohort_table(refitted),
        *call_metrics(refitted),
    ]


def _sample_table(predictions: pd.DataFrame) -> list[Block]:
    records = predictions.to_dict("records")
    columns = {
        "Sample": [row["sample"] for row in records],
        "Score": [number(row["score"], ".3f") for row in records],
        "Call": [row["call"] or row.get("no_call_reason") or UNKNOWN for row in records],
    }
    if any(row["label"] for row in records):
        columns["Label"] = [row["label"] or UNKNOWN for row in records]
    remarks = []
    if "score_low" in predictions:
        remarks.append("The score and its credible interval take the genes as given, and are overconfident.")
    if "probability" in predictions:
        columns["Probability"] = [number(row["probability"], ".2f") for row in records]
        remarks.append(f"The probability is calibrated on held-out scores, at {_TRAINING_SHARE}.")
    if "probability_at_prevalence" in predictions:
        columns["At the prevalence"] = [number(row["probability_at_prevalence"], ".2f") for row in records]
    if "score_low" in predictions:
        columns["Score's 95% interval"] = [f"{row['score_low']:.2f} to {row['score_high']:.2f}" for row in records]
    table = Table(list(columns), list(zip(*columns.values(), strict=True)))
    return [table, Paragraph(" ".join(remarks))] if remarks else [table]


def locked_sentences(signature: Signature, study: Study, scaling: str, references: Mapping[str, Cohort]) -> list[str]:
    """From the new values to their calls."""
    controls = in_words([f"{count:,}" for count in sorted({len(cohort) for cohort in references.values()})])
    scales = {
        SAMPLE: "scaled as in training, after each sample had been regressed on the training profile",
        FROZEN: f"{UNIT_WORDS[signature.units]} by the figures stored from the training samples",
        COHORT: f"{UNIT_WORDS[signature.units]} within each new cohort",
        REFERENCE: f"scaled so that known controls ({controls}), which counted in no figure, had the mean and standard "
        "deviation of the training controls",
    }
    cases, others = (int((study.y == code).sum()) for code in (CASE, CONTROL))
    labels = f"Labels gave {counted(cases, 'case')} and {counted(others, 'control')}, and had no part in any score."
    return [
        f"A locked signature of {counted(len(signature.genes), 'gene')} for {class_name(signature.case)} against "
        f"{class_name(signature.control)} (strategy {signature.strategy}, trained on "
        f"{counted(signature.training_samples, 'sample')}) was applied to {counted(len(study), 'sample')} in "
        f"{counted(len(study.cohorts), 'cohort')}.",
        *logarithm_sentences(describe_study(study)),
        f"Each gene was {scales[scaling]}; a missing value took its gene's training mean.",
        f"A score above the threshold of {signature.threshold:.4g}, which was fixed in training, counted for a case.",
        *[labels] * bool(cases + others),
    ]


def prediction_sentences(found: PredictDetails) -> list[str]:
    validation, sentences = found.validation, []
    if lacking := sorted({gene for genes in found.missing_genes.values() for gene in genes}):
        sentences.append(f"Absent or constant in at least one cohort: {some_names(lacking, MOST_NAMED)}.")
    if validation and validation.metric.defined:
        mean = "The AUC was computed within each cohort and averaged with equal weight, and the calls were pooled."
        sentences.append(mean if len(validation.cohorts) > 1 else "The classes were compared by AUC and rank-sum test.")
    if evaluated := found.evaluated:
        sentences += [BOOTSTRAP, *heterogeneity_sentences(evaluated), *probability_sentences(evaluated)]
    sentences += published_sentences(found.published)
    if found.refitted:
        sentences.append(
            "Apart from that, the strategy's model was refitted on the same genes at its default settings, and "
            "cross-validated within each cohort in up to five folds of the patients."
        )
    values = (validation and validation.at_prevalence) or found.expected
    return [*sentences, *clinical_sentences(values, found.covariates, "by cross-validation")]
