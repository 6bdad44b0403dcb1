"""The report of ``predict``, and its methods paragraph."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from genesift.engine.data.outcome import Outcome
from genesift.engine.data.study import COHORT, FROZEN, REFERENCE, SAMPLE, Cohort, Study
from genesift.engine.evaluation.added_value import AddedValue
from genesift.engine.evaluation.published import PublishedScore
from genesift.engine.model.signature import Signature
from genesift.engine.names import counted
from genesift.engine.records import optional, unrecorded
from genesift.engine.reporting.outcomes import report_for
from genesift.engine.reporting.outcomes.base import column_table
from genesift.engine.reporting.page import Block, Heading, Paragraph, Table, headlines
from genesift.engine.reporting.performance import Scored
from genesift.engine.reporting.published import published_blocks, published_sentences
from genesift.engine.reporting.result import Run
from genesift.engine.reporting.sections import (
    added_value,
    added_value_sentences,
    cautions,
    input_notes,
    metric_sentence,
    predictive_values,
    prevalence_sentences,
    some_names,
)
from genesift.engine.reporting.subgroups import heterogeneity_sentences
from genesift.engine.reporting.wording import (
    MOST_NAMED,
    SCALED,
    UNIT_WORDS,
    describe_study,
    in_words,
    logarithm_sentences,
    share,
    with_span,
)
from genesift.engine.stats.metrics import PredictiveValues
from genesift.engine.stats.performance import AnyPerformance

MAX_SAMPLES_SHOWN, GENES_NAMED = 30, 30
MIN_HEAT_MAP_SAMPLES = 6
"""Fewer give no z-scores worth a look."""
_NOT_VALIDATED = "No outcome is known, so there are no metrics. Name its column as for find, such as with --label."
_NO_CONTRAST = "There are no metrics, since no cohort has {}."


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictDetails:
    genes: tuple[str, ...]
    missing_genes: dict[str, list[str]]
    """By cohort."""
    validation: AnyPerformance | None
    expected: PredictiveValues | None = optional()
    """From the signature's held-out calls."""
    seed: int
    signature_scaling: str
    refitted: AnyPerformance | None = optional()
    covariates: AddedValue | None = optional()
    published: list[PublishedScore] | None = optional()
    scaling: str = unrecorded()
    scored: Scored = unrecorded()

    @property
    def evaluated(self) -> AnyPerformance | None:
        """The validation, if it has any metric."""
        validation = self.validation
        return validation if validation and report_for(self.scored.outcome).has_metrics(validation) else None


def predict_report(found: PredictDetails, run: Run, predictions: pd.DataFrame) -> list[Block]:
    validation, scored = found.evaluated, found.scored
    outcome, report = scored.outcome, report_for(scored.outcome)
    warnings, inverted = cautions(run), len(inversion_cautions(validation, outcome))
    answer, reading = report.answer(predictions)
    return [
        _title(found, predictions),
        *warnings[:inverted],
        Paragraph(answer, "headline"),
        Paragraph(f"{reading} The signature was used {SCALED[found.scaling]}."),
        *([*metric_sentence("", validation, outcome), *report.headline(validation)] if validation else []),
        *warnings[inverted:],
        *predictive_values(found.expected, "the signature's held-out calls"),
        *(report.after_cautions(validation) if validation else []),
        *added_value(found.covariates, outcome),
        *published_blocks(found.published, outcome.metric_name),
        *(
            [Heading(f"Performance against the known {report.observed}"), *report.details(validation, scored, [])]
            if validation
            else []
        ),
        *_samples(predictions, scored),
        *_genes(found),
        *(_refitted(found.refitted, outcome) if found.refitted and found.refitted.metric.defined else []),
        *input_notes(run),
    ]


def predict_answer(found: PredictDetails, run: Run, predictions: pd.DataFrame) -> list[Block]:
    """For a terminal: the calls, the metrics where there are labels, and the published panels or else the samples."""
    validation, outcome, report = found.evaluated, found.scored.outcome, report_for(found.scored.outcome)
    (answer, reading), refitted = report.answer(predictions), found.refitted
    extras = [
        *predictive_values(found.expected, "the signature's held-out calls"),
        *(report.after_cautions(validation) if validation else []),
        *added_value(found.covariates, outcome),
        *(metric_sentence("Refitted", refitted, outcome) if refitted else []),
    ]
    why = _NO_CONTRAST.format(report.contrast.rstrip(",")) if found.validation else _NOT_VALIDATED
    tables = published_blocks(found.published, outcome.metric_name)
    if 1 < len(predictions) <= MAX_SAMPLES_SHOWN:
        tables += _sample_table(predictions, outcome)
    return [
        _title(found, predictions),
        Paragraph(answer, "headline"),
        Paragraph(reading),
        *([*metric_sentence("", validation, outcome), *report.headline(validation)] if validation else []),
        *[Paragraph(why)] * (not validation and len(predictions) > 1),
        *headlines(extras),
        *(block for block in tables if isinstance(block, Table)),
        *cautions(run),
    ]


def _title(found: PredictDetails, predictions: pd.DataFrame) -> Heading:
    return Heading(f"{counted(len(predictions), 'sample')} scored on {counted(len(found.genes), 'gene')}")


def _sample_table(predictions: pd.DataFrame, outcome: Outcome) -> list[Block]:
    columns = {"Sample": predictions["sample"].tolist(), **report_for(outcome).sample_columns(predictions)}
    return column_table(columns, "predictions.csv")


def inversion_cautions(validation: AnyPerformance | None, outcome: Outcome) -> list[str]:
    if not (validation and validation.metric.high < outcome.chance):
        return []
    meaning, last_cause = report_for(outcome).inversion
    return [
        f"The {outcome.metric_name} of {share(validation.metric.value)} is clearly under {outcome.chance:g}: "
        f"{meaning}, values that fall as expression rises (Ct values, or log ratios with the channels swapped), or "
        f"{last_cause}."
    ]


def chance_cautions(signature: Signature, validation: AnyPerformance | None) -> list[str]:
    """These samples' metric counts if they have one, and otherwise the signature's own held-out metric."""
    name, chance, held_out = signature.outcome.metric_name, signature.outcome.chance, signature.held_out_metric
    if validation and validation.metric.defined:
        text = f"The {name} in these samples is not clearly above {chance:g}, so they do not confirm the signature."
        return [text] if validation.metric.low <= chance <= validation.metric.high else []
    if not (held_out and held_out.low <= chance):
        return []
    return [f"The signature may be no better than chance: its held-out {name} was {with_span(*held_out)}."]


def _samples(predictions: pd.DataFrame, scored: Scored) -> list[Block]:
    """A single sample gets no figure, and so is answered without matplotlib."""
    report = report_for(scored.outcome)
    blocks: list[Block] = [Paragraph(f"predictions.csv has each sample's {report.written}.")]
    if len(predictions) <= MAX_SAMPLES_SHOWN:
        remarks = " ".join(report.sample_remarks(predictions))
        blocks = [*_sample_table(predictions, scored.outcome), *[Paragraph(remarks)] * bool(remarks)]
    if len(scored.samples) > 1:
        blocks += report.score_plots(scored, "", "Each point is a sample.")
    return [Heading("The sample" + "s" * (len(predictions) > 1)), *blocks]


def _genes(found: PredictDetails) -> list[Block]:
    scored, report = found.scored, report_for(found.scored.outcome)
    blocks: list[Block] = [Heading("The genes"), Paragraph(f"{some_names(found.genes, GENES_NAMED)}.")]
    if scored.samples["cohort"].value_counts().to_numpy().max(initial=0) >= MIN_HEAT_MAP_SAMPLES:
        blocks.append(report.heat_map(scored))
    mixed = sum(entry.metric.defined for entry in found.validation.cohorts) if found.validation else 0
    return [*blocks, *report.effect_plots(scored, mixed)] if mixed else blocks


def _refitted(refitted: AnyPerformance, outcome: Outcome) -> list[Block]:
    return [
        Heading("Refitted on these samples (not the locked signature)"),
        Paragraph("A new model was fitted on the same genes, and cross-validated within each cohort."),
        *metric_sentence("Refitted", refitted, outcome),
        *report_for(outcome).refitted(refitted),
    ]


def locked_sentences(signature: Signature, study: Study, scaling: str, references: Mapping[str, Cohort]) -> list[str]:
    """From the new values to their predictions."""
    controls = in_words([f"{count:,}" for count in sorted({len(cohort) for cohort in references.values()})])
    scales = {
        SAMPLE: "scaled as in training, after each sample had been regressed on the training profile",
        FROZEN: f"{UNIT_WORDS[signature.units]} with the parameters stored from the training samples",
        COHORT: f"{UNIT_WORDS[signature.units]} within each new cohort",
        REFERENCE: (
            f"scaled so that known controls ({controls}), which were excluded from all metrics, had the mean "
            "and standard deviation of the training controls"
        ),
    }
    return [
        f"A locked signature of {counted(len(signature.genes), 'gene')} for {report_for(signature.outcome).subject} "
        f"(strategy {signature.strategy}, trained on "
        f"{counted(signature.training_samples, 'sample')}) was applied to {counted(len(study), 'sample')} in "
        f"{counted(len(study.cohorts), 'cohort')}.",
        *logarithm_sentences(describe_study(study)),
        f"Each gene was {scales[scaling]}; missing values were imputed with the gene's training mean.",
        *report_for(study.outcome).locked_sentences(signature, study),
    ]


def prediction_sentences(found: PredictDetails, prevalence: float | None) -> list[str]:
    outcome, report, sentences = found.scored.outcome, report_for(found.scored.outcome), []
    if lacking := sorted({gene for genes in found.missing_genes.values() for gene in genes}):
        sentences.append(f"Absent or constant in at least one cohort: {some_names(lacking, MOST_NAMED)}.")
    if validation := found.evaluated:
        sentences += [*report.metric_sentences(validation), report.bootstrap]
        sentences += [*heterogeneity_sentences(validation, outcome), *report.calibration_sentences(validation)]
    sentences += published_sentences(found.published, outcome.metric_name)
    if found.refitted:
        sentences.append(
            "In addition, the strategy's model was refitted on the same genes at its default settings, and "
            "cross-validated within each cohort in up to five folds of the patients."
        )
    sentences += prevalence_sentences(prevalence if found.validation or found.expected else None)
    added = added_value_sentences(found.covariates, report.regressions, outcome.metric_name, "by cross-validation")
    return [*sentences, *added]
