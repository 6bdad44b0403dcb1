"""The methods paragraph of ``find``."""

from collections.abc import Mapping

from genesift.engine.data.outcome import Outcome
from genesift.engine.data.scaling import USUAL_REFERENCE
from genesift.engine.data.splits import MIN_COHORTS
from genesift.engine.data.study import COHORT, FROZEN, REFERENCE, SAMPLE, Study
from genesift.engine.evaluation.added_value import AddedValue
from genesift.engine.evaluation.discovery import Baseline
from genesift.engine.evaluation.evaluator import Procedure
from genesift.engine.evaluation.nulls import Null
from genesift.engine.model.strategy import Findings, Panel
from genesift.engine.names import counted
from genesift.engine.reporting.outcomes import report_for
from genesift.engine.reporting.searches import model_sentences, search_sentences
from genesift.engine.reporting.sections import (
    added_value_sentences,
    prevalence_sentences,
    some_names,
)
from genesift.engine.reporting.subgroups import heterogeneity_sentences
from genesift.engine.reporting.wording import (
    CROSS_VALIDATED_INTERVALS,
    MOST_NAMED,
    UNIT_WORDS,
    StudyDescription,
    adjustment_sentences,
    describe_study,
    held_out_words,
    in_words,
    strata_sentences,
    usable_sentence,
)
from genesift.engine.stats.performance import AnyPerformance

_IN_FOLDS = "on the same folds, with the score's coefficient estimated from held-out scores only"
_IN_MOST = (
    "were measured in most cohorts. Where a held-out cohort lacked over a third of its fold's signature, that fold was "
    "searched again among the genes that the cohort had"
)


def procedure_sentences(procedure: Procedure, study: Study, panel: Panel, findings: Findings) -> list[str]:
    """From the outcome to the predictions."""
    (strategy, rule, (size,)), scaling = procedure, study.scaling
    limit = f", with at most {size:,} allowed" if size else ""
    report = report_for(study.outcome)
    search = [
        *report.study_sentences(study),
        *_probes(study, scaling),
        *_gene_lists(study),
        usable_sentence(describe_study(study)),
        *adjustment_sentences(describe_study(study)),
        _training_scale(study, strategy.units_for(study), scaling),
        *search_sentences(strategy, study, findings),
    ]
    if not panel.genes:
        return [*search, "No gene was selected, so no model was fitted."]
    return [
        *search,
        f"The signature ({counted(len(panel.genes), 'gene')}{limit}) consisted of {panel.description}.",
        *model_sentences(strategy, study),
        report.decision_sentence(rule, scaling, held_out=panel.held_out is not None and scaling != SAMPLE),
    ]


def _probes(study: Study, scaling: str) -> list[str]:
    if not any(cohort.probe_maxima for cohort in study.cohorts):
        return []
    model = "" if scaling == COHORT else ", but the model took each sample's highest value"
    return [f"Of a gene's several probes, the one with the highest mean was used{model}."]


def _gene_lists(study: Study) -> list[str]:
    settings, genes = dict(study.settings), len(study.cohorts[0].genes)
    shared = "were common to all cohorts" if len(study.cohorts) > 1 else "were available"
    partial = len(study.cohorts) >= MIN_COHORTS and not all(cohort.measured.all() for cohort in study.cohorts)
    sentences = [f"In all, {counted(genes + study.unlisted, 'gene')} {_IN_MOST if partial else shared}."]
    ways = {"genes": "limited to a given list", "exclude": "filtered by an exclusion list"}
    if limits := [way for option, way in ways.items() if settings.get(option)]:
        sentences.append(f"They were {in_words(limits)}, which left {genes:,}.")
    if study.required:
        sentences.append(f"Every signature was required to include {some_names(list(study.required), MOST_NAMED)}.")
    return sentences


def _training_scale(study: Study, units: str, scaling: str) -> str:
    gaps = "missing values were imputed with the gene's training mean"
    if (anchors := study.cohorts[0].anchors) and scaling == SAMPLE:
        line = (
            f"Each sample was regressed on the mean training profile over {counted(len(anchors.genes), 'anchor gene')}"
        )
        lead = (
            f"{line}, and its residuals were kept" if anchors.genes else "There were too few genes to normalise samples"
        )
        return (
            f"{lead}. Each gene was centred {report_for(study.outcome).centre}, and divided by the square root of its "
            f"within-cohort variance plus half its between-cohort variance; {gaps}."
        )
    if scaling == REFERENCE:
        return (
            "Within each cohort, each gene was standardised on the mean and standard deviation of the controls, and "
            f"then {UNIT_WORDS[units]} over all training samples; {gaps}."
        )
    if scaling == FROZEN:
        return f"Each gene was {UNIT_WORDS[units]} on the training samples, whose scale was kept for new ones; {gaps}."
    pooled = " before the cohorts were pooled" * (len(study.cohorts) > 1)
    return f"For the model, each gene was {UNIT_WORDS[units]} within each cohort{pooled}; {gaps}."


def find_folds(study: StudyDescription, validation: AnyPerformance) -> str:
    return held_out_words(study, len({fold.fold for fold in validation.folds}))


def validation_sentences(
    study: Study,
    validation: AnyPerformance | None,
    ttest: Baseline | None,
    nulls: Mapping[str, Null],
    added: AddedValue | None,
    prevalence: float | None,
) -> list[str]:
    if not validation:
        return ["No samples were held out, so the signature was not validated."]
    outcome, report = study.outcome, report_for(study.outcome)
    by_cohort, several = validation.scheme == "cohorts", len(validation.cohorts) > 1
    strata = "" if by_cohort else f", stratified by {'cohort and ' * several}{report.stratified_by}"
    spent = "of their own cohort, which were excluded from all metrics" if by_cohort else "from outside the fold"
    scales = {
        SAMPLE: f"one at a time, and those unlike the training profile got no {outcome.prediction}",
        FROZEN: "as their fold's training samples had been",
        COHORT: f"within their whole cohort, without its {report.observed}",
        REFERENCE: f"on up to {USUAL_REFERENCE} controls {spent}",
    }
    sentences = [
        f"For validation, the whole procedure, from the scaling and gene selection to {report.last_step}, was "
        f"repeated with {find_folds(describe_study(study), validation)}{strata}.",
        f"Held-out samples were scaled {scales[study.scaling]}.",
        *report.metric_sentences(validation),
        *strata_sentences(describe_study(study)),
        CROSS_VALIDATED_INTERVALS,
        *heterogeneity_sentences(validation, outcome),
        *report.calibration_sentences(validation),
    ]
    if ttest:
        sentences.append(
            f"The signature was compared, on the same folds and bootstrap replicates, with {report.baseline}."
        )
    return [
        *sentences,
        *_nulls(nulls, outcome),
        *prevalence_sentences(prevalence),
        *added_value_sentences(added, report.regressions, outcome.metric_name, _IN_FOLDS),
    ]


def _nulls(nulls: Mapping[str, Null], outcome: Outcome) -> list[str]:
    observed = report_for(outcome).observed
    texts = {
        "random_panels": "Random panels of the same size ({:,}) were fitted with the same model on the same folds.",
        "permutations": f"The whole procedure was repeated on {observed} permuted by patient within cohorts "
        "({:,} times).",
    }
    sentences = [texts[name].format(null.count) for name, null in nulls.items()]
    p = (
        f"Empirical p values were (b + 1)/(B + 1), where b of the B null {outcome.metric_name}s were at least the "
        "signature's."
    )
    return [*sentences, p] if sentences else []
