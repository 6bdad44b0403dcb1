"""The report of ``find``, with the answer first and search scores last, and its methods paragraph."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple

import pandas as pd

from genesift.engine.data.scaling import USUAL_REFERENCE
from genesift.engine.data.splits import MIN_COHORTS
from genesift.engine.data.study import COHORT, FROZEN, REFERENCE, SAMPLE, Study
from genesift.engine.data.thresholds import YOUDEN, ThresholdRule
from genesift.engine.errors import Rank, ranked
from genesift.engine.evaluation.added_value import AddedValue
from genesift.engine.evaluation.discovery import Baseline
from genesift.engine.evaluation.evaluator import Procedure
from genesift.engine.evaluation.nulls import Null
from genesift.engine.model.signature import Signature
from genesift.engine.model.strategy import Equation, Findings, Panel
from genesift.engine.names import counted, listing
from genesift.engine.records import inline, optional, unrecorded
from genesift.engine.reporting.gene_names import NAME_TITLES
from genesift.engine.reporting.page import Block, Heading, Paragraph, Table
from genesift.engine.reporting.performance import Scored, contingency, rivals, roc, scores
from genesift.engine.reporting.probabilities import credible_intervals, probability_blocks, probability_sentences
from genesift.engine.reporting.result import Run
from genesift.engine.reporting.search_plots import search_plots
from genesift.engine.reporting.searches import model_sentences, search_sentences
from genesift.engine.reporting.sections import (
    added_value,
    auc_sentence,
    call_metrics,
    calls_sentence,
    cautions,
    clinical_sentences,
    difference,
    input_notes,
    interval,
    long_table,
    null_p,
    predictive_values,
    random_panel_verdict,
    some_names,
)
from genesift.engine.reporting.signature_genes import gene_effects, selection, signature_heat_map
from genesift.engine.reporting.subgroups import heterogeneity_sentences, subgroups
from genesift.engine.reporting.wording import (
    CROSS_VALIDATED_INTERVALS,
    MOST_NAMED,
    UNIT_WORDS,
    StudyDescription,
    adjustment_sentences,
    describe_study,
    held_out_words,
    in_words,
    number,
    share,
    strata_sentences,
    usable_sentence,
    within_strata,
)
from genesift.engine.stats.metrics import Validation

GENES_NAMED = 40
"""At the top of the page, where more would push the performance off the screen."""
WEAK_AUC = 0.6
"""A held-out cohort below this is named in a caution."""
_NORMALISERS = "Normaliser genes: {}. With --scaling sample, an assay of the signature and these can call one patient."
_GENE_TITLES = {"frequency": "Share of runs"}
_CHOSEN_HERE = " Samples that helped to choose the genes differ more than new ones will."
_CRITERIA = {YOUDEN: "Youden's index", "f-score": "the F-score"}
_EXPECTED = "the training samples, with the genes' class differences shrunk by empirical Bayes"
_IN_FOLDS = "on the same folds, with the score's weight learnt from held-out scores only"


class PanelDetails(NamedTuple):
    description: str
    genes: tuple[str, ...]
    validation: Validation | None


@dataclass(frozen=True, kw_only=True)
class SearchDetails:
    summary: object = inline()
    account: list[str]
    findings: Findings = unrecorded()


class EquationDetails(NamedTuple):
    intercept: float | list[float]
    units: str


@dataclass(frozen=True, eq=False, kw_only=True)
class FindDetails:
    genes: tuple[str, ...]
    normalisers: tuple[str, ...]
    validation: Validation | None
    panels: dict[str, PanelDetails]
    """The first is the signature's."""
    search: SearchDetails
    ttest_panel: Baseline | None
    nulls: dict[str, Null]
    shared_genes: int
    seed: int
    equation: EquationDetails | None = optional()
    covariates: AddedValue | None = optional()
    tasks: dict[str, int] | None = optional()
    """How many tasks of the permutations ``failed``."""
    demo: dict[str, list[str]] | None = optional()
    """For a simulated study, the genes that were ``planted`` and those ``recovered``."""
    scored: Scored = unrecorded()


_IN_MOST = (
    "were measured in most cohorts. Where a held-out cohort lacked over a third of its fold's signature, that fold was "
    "searched again among the genes that the cohort had"
)


def find_report(found: FindDetails, run: Run, tables: Mapping[str, pd.DataFrame]) -> list[Block]:
    validation, genes, scored = found.validation, tables["genes.csv"], found.scored
    return [
        Heading(f"A signature of {counted(len(genes), 'gene')} for {scored.case} against {scored.control}"),
        *([_demo(found.demo, len(genes))] if found.demo else []),
        *_gene_list(genes, scored.case),
        *(_performance(found, validation, run) if validation else []),
        *cautions(run),
        *predictive_values(validation.at_prevalence if validation else None, "the held-out calls"),
        *([rivals(validation, found.ttest_panel, found.nulls)] if validation and validation.metric.defined else []),
        *added_value(found.covariates),
        *([*_held_out(validation, scored), *_other_panels(found.panels)] if validation else []),
        Heading("The genes"),
        *_genes(found, tables),
        Heading("Inside the search (search scores, which flatter)"),
        *map(Paragraph, found.search.account),
        *search_plots(found.search.findings),
        *([] if validation else _training(scored)),
        *input_notes(run),
    ]


def validation_cautions(study: Study, validation: Validation | None, rule: ThresholdRule) -> list[str]:
    if not validation:
        text = "Nothing was held out. predictions.csv scores the training samples, and says nothing of new ones."
        return ranked(Rank.CONCLUSION, [text])
    if not validation.metric.defined:
        return ranked(Rank.CONCLUSION, ["No fold held out both classes of one cohort, so there is no held-out AUC."])
    texts = []
    if validation.metric.low <= study.outcome.chance:
        texts.append("The held-out AUC is not clearly above 0.5. These genes may be no better than chance.")
    elif weak := [entry.cohort for entry in validation.cohorts if entry.metric.value < WEAK_AUC]:
        texts.append(f"The held-out AUC is under {WEAK_AUC} in {listing(weak)}.")
    texts += [
        f"The held-out {name} is {validation.calls[name].value:.2f}, short of the {least:g} that the threshold gave on "
        "training samples. Expect the held-out figure."
        for name, least in rule.minimums.items()
        if validation.calls[name].value < least
    ]
    if validation.scheme == "cohorts" and not rule.minimums and (leaning := _leaning(validation)):
        texts.append(
            f"The threshold did not suit {listing(leaning)}: sensitivity or specificity was clearly under 0.5 there. "
            "A new cohort's calls may lean one way too; known controls (--reference in predict) correct that."
        )
    texts = ranked(Rank.CONCLUSION, texts)
    if validation.scheme == "folds":
        texts.append(
            f"With {counted(len(study.cohorts), 'cohort')}, the held-out samples were measured alongside the "
            "training ones. Expect less from a new cohort: the intervals cannot show how far cohorts differ."
        )
    return ranked(Rank.LIMITATION, texts)


def _leaning(validation: Validation) -> list[str]:
    """The cohorts whose scores tell the classes apart, but whose calls miss most of one."""
    separated = (one for one in validation.cohorts if one.metric.low > 0.5)
    return [one.cohort for one in separated if one.sensitivity.high < 0.5 or one.specificity.high < 0.5]


def _demo(genes: dict[str, list[str]], size: int) -> Paragraph:
    planted, recovered = len(genes["planted"]), len(genes["recovered"])
    others = counted(size - recovered, "other gene")
    text = f"This study was simulated: {recovered} of the {planted} planted genes came back, with {others}."
    return Paragraph(text, "headline")


def _largest_first(genes: pd.DataFrame) -> pd.DataFrame:
    return genes.sort_values("log2_fold_change", key=abs, ascending=False, kind="stable")


def _gene_list(genes: pd.DataFrame, case: str) -> list[Block]:
    """Each direction gets at least its half of the room."""
    ordered = _largest_first(genes)
    up, down = (ordered["gene"][ordered["direction"] == way].tolist() for way in ("up", "down"))
    return [
        Paragraph(
            f"{way} in {case} ({len(own):,}): {some_names(own, max(GENES_NAMED // 2, GENES_NAMED - len(other)))}."
        )
        for way, own, other in (("Higher", up, down), ("Lower", down, up))
        if own
    ]


def _performance(found: FindDetails, validation: Validation, run: Run) -> list[Block]:
    basis = (
        f"These figures are from {run.study.samples:,} samples in {counted(len(run.study.cohorts), 'cohort')}. The "
        "whole procedure, from the gene filter to the threshold, was repeated with "
        f"{find_folds(run.study, validation)}.{within_strata(run.study)}"
    )
    return [
        *auc_sentence("Held-out AUC", validation),
        *calls_sentence("Held-out calls", validation),
        *([_ttest_panel(found.ttest_panel)] if found.ttest_panel else []),
        *starmap(_null, found.nulls.items()),
        Paragraph(basis),
    ]


def _held_out(validation: Validation, scored: Scored) -> list[Block]:
    remark = "Each row was scored by a signature that never saw it, so compare scores only within a row."
    return [
        Heading("How well it holds in held-out samples"),
        *subgroups(validation),
        *([roc(scored, validation.scheme == "folds")] if validation.metric.defined else []),
        scores(scored, "Held-out scores by class", remark),
        *call_metrics(validation),
        *([contingency(validation.confusion, scored)] if validation.called else []),
        *credible_intervals(scored),
        *probability_blocks(validation, scored),
    ]


def _other_panels(panels: dict[str, PanelDetails]) -> list[Block]:
    first, *others = panels
    rows = [
        [name, str(len(genes)), share(validation.metric.value), interval(validation.metric)]
        for name, (_, genes, validation) in panels.items()
        if validation
    ]
    text = " ".join(f"The {name} panel is {panels[name].description}." for name in others)
    table = Table(["Panel", "Genes", "Held-out AUC", "95% interval"], rows)
    return [Paragraph(f"The signature is the {first} panel. {text}"), table] if others else []


def _genes(found: FindDetails, tables: Mapping[str, pd.DataFrame]) -> list[Block]:
    (name, panel), chosen, scored = next(iter(found.panels.items())), tables["fold_genes.csv"], found.scored
    mixed = int((scored.samples.groupby("cohort")["y"].nunique() == 2).sum())
    return [
        Paragraph(f"Chosen from {counted(found.shared_genes, 'gene')}: {panel.description}."),
        *gene_table(scored.case, tables["genes.csv"]),
        *([Paragraph(_NORMALISERS.format(", ".join(found.normalisers)))] if found.normalisers else []),
        signature_heat_map(scored, _CHOSEN_HERE),
        *([gene_effects(scored, mixed, _CHOSEN_HERE)] if mixed else []),
        *([selection(chosen[chosen["panel"] == name], list(found.genes))] if len(chosen) else []),
    ]


def _training(scored: Scored) -> list[Block]:
    remark = "The signature was fitted on these samples, so they say nothing of new ones."
    return [scores(scored, "Training scores by class", remark), *credible_intervals(scored)]


def _ttest_panel(found: Baseline) -> Paragraph:
    verdict = "which is within noise" if found.verdict == "within noise" else f"so it does {found.verdict}"
    return Paragraph(
        f"A t-test panel of the same size had an AUC of {share(found.metric.value)}. The signature's is "
        f"{difference(found.difference)}, {verdict}."
    )


def _null(name: str, null: Null) -> Paragraph:
    lead = "Random panels of the same size" if name == "random_panels" else "Runs on permuted labels"
    (low, high), verdict = null.metric_range, random_panel_verdict(null.p, null.count) * (name == "random_panels")
    return Paragraph(
        f"{lead} ({null.count:,}) had a median AUC of {share(null.median_metric)}, and 95% lay from {share(low)} to "
        f"{share(high)} ({null_p(null.p, null.count)}).{verdict}"
    )


def gene_table(case: str, genes: pd.DataFrame) -> list[Block]:
    genes = _largest_first(genes)
    columns = {
        "Gene": genes["gene"].tolist(),
        f"In {case}": ["higher" if way == "up" else "lower" for way in genes["direction"]],
        "log2 fold change": [f"{change:+.2f}" for change in genes["log2_fold_change"]],
    }
    for name in genes.columns[3:]:
        # A rank is a float only for the sake of the required genes, which have none.
        if genes[name].dtype == float and name != "rank":
            form = "z.4f" if genes[name].abs().median() < 0.1 else "z.2f"
            title = _GENE_TITLES.get(name, name.replace("_", " ").capitalize())
            columns[title] = [number(value, form) for value in genes[name]]
    columns |= {title: genes[name].tolist() for name, title in NAME_TITLES.items() if name in genes}
    if "required" in genes:
        columns["Required"] = ["yes" if required else "" for required in genes["required"]]
    return long_table(list(columns), [list(row) for row in zip(*columns.values(), strict=True)], "genes.csv")


def genes_table(signature: Signature, searched: pd.DataFrame, required: Collection[str]) -> pd.DataFrame:
    """``searched`` has the search's own columns, indexed by gene."""
    genes = pd.DataFrame(
        {"gene": signature.genes, "direction": signature.directions, "log2_fold_change": signature.fold_changes}
    )
    genes = genes.assign(**signature.model.gene_columns()).join(searched, on="gene")
    return genes.assign(required=genes["gene"].isin(required)) if required else genes


def equation_table(signature: Signature, equation: Equation) -> pd.DataFrame:
    return pd.DataFrame(
        {"term": ["(intercept)", *signature.genes], "coefficient": [equation.intercept, *equation.coefficients]}
    )


def describe_equation(signature: Signature, equation: Equation) -> EquationDetails:
    known = {
        SAMPLE: "normalised on the anchor genes",
        FROZEN: "as given",
        REFERENCE: "z-scores against the reference controls",
    }
    return EquationDetails(equation.intercept, known.get(signature.scaling, f"{signature.units}, within each cohort"))


def procedure_sentences(procedure: Procedure, study: Study, panel: Panel, findings: Findings) -> list[str]:
    """From the genes to the threshold."""
    (strategy, rule, (size,)), scaling = procedure, study.scaling
    limit = f", with at most {size:,} allowed" if size else ""
    return [
        *_probes(study, scaling),
        *_gene_lists(study),
        usable_sentence(describe_study(study)),
        *adjustment_sentences(describe_study(study)),
        _training_scale(study, strategy.units_for(study), scaling),
        *search_sentences(strategy, study, findings),
        f"The signature ({counted(len(panel.genes), 'gene')}{limit}) consisted of {panel.description}.",
        *model_sentences(strategy, study),
        _threshold(rule, scaling, held_out=panel.held_out is not None and scaling != SAMPLE),
    ]


def _probes(study: Study, scaling: str) -> list[str]:
    if not any(cohort.probe_maxima for cohort in study.cohorts):
        return []
    model = "" if scaling == COHORT else ", but the model took each sample's highest value"
    return [f"Of a gene's several probes, that of highest mean was used{model}."]


def _gene_lists(study: Study) -> list[str]:
    settings, genes = dict(study.settings), len(study.cohorts[0].genes)
    shared = "were common to all cohorts" if len(study.cohorts) > 1 else "were available"
    partial = len(study.cohorts) >= MIN_COHORTS and not all(cohort.measured.all() for cohort in study.cohorts)
    sentences = [f"In all, {counted(genes + study.unlisted, 'gene')} {_IN_MOST if partial else shared}."]
    ways = {"genes": "limited to a given list", "exclude": "cleared of an exclusion list"}
    if limits := [way for option, way in ways.items() if settings.get(option)]:
        sentences.append(f"They were {in_words(limits)}, which left {genes:,}.")
    if study.required:
        sentences.append(f"Every signature was required to hold {some_names(list(study.required), MOST_NAMED)}.")
    return sentences


def _training_scale(study: Study, units: str, scaling: str) -> str:
    gaps = "a missing value took its gene's training mean"
    if (anchors := study.cohorts[0].anchors) and scaling == SAMPLE:
        line = (
            f"Each sample was regressed on the mean training profile over {counted(len(anchors.genes), 'anchor gene')}"
        )
        lead = (
            f"{line}, and its residuals were kept" if anchors.genes else "There were too few genes to normalise samples"
        )
        return (
            f"{lead}. Each gene was centred midway between the classes within each training cohort, and divided by "
            f"the root of its variance within cohorts plus half of that between them; {gaps}."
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


def _threshold(rule: ThresholdRule, scaling: str, *, held_out: bool) -> str:
    criterion = (
        _CRITERIA[rule.threshold] if rule.threshold else ({"sensitivity", "specificity"} - {*rule.minimums}).pop()
    )
    least = in_words([f"a {name} of at least {share:g}" for name, share in rule.minimums.items()])
    shifts = " and the shifts between cohorts added as noise" * (scaling == SAMPLE)
    basis = "the training samples" if scaling == COHORT or held_out else f"{_EXPECTED}{shifts}"
    return f"The threshold maximised {criterion} on {basis}{f', subject to {least}' if least else ''}."


def find_folds(study: StudyDescription, validation: Validation) -> str:
    return held_out_words(study, len({fold.fold for fold in validation.folds}))


def validation_sentences(
    study: Study,
    validation: Validation | None,
    ttest: Baseline | None,
    nulls: Mapping[str, Null],
    added: AddedValue | None,
) -> list[str]:
    if not validation:
        return ["No samples were held out, so the signature was not validated."]
    by_cohort, several = validation.scheme == "cohorts", len(validation.cohorts) > 1
    strata = "" if by_cohort else f", stratified by {'cohort and class' if several else 'class'}"
    spent = "of their own cohort, which counted in no figure" if by_cohort else "from outside the fold"
    scales = {
        SAMPLE: "each on itself, and those unlike the training profile got no call",
        FROZEN: "as their fold's training samples had been",
        COHORT: "within their whole cohort, without its labels",
        REFERENCE: f"on up to {USUAL_REFERENCE} controls {spent}",
    }
    within = "each cohort" if by_cohort else "each fold of each cohort" if several else "each fold"
    sentences = [
        "For validation, the whole procedure, from the scaling and the choice of genes to the threshold, was repeated "
        f"with {find_folds(describe_study(study), validation)}{strata}.",
        f"Held-out samples were scaled {scales[study.scaling]}.",
        f"The AUC was computed within {within} and averaged{', with equal weight for each cohort' * several}; "
        "sensitivity, specificity and the other figures of the calls were pooled.",
        *strata_sentences(describe_study(study)),
        CROSS_VALIDATED_INTERVALS,
        *heterogeneity_sentences(validation),
        "Probabilities were calibrated on held-out scores by Platt's method, with the slope shrunk where the evidence "
        "was weak.",
        *probability_sentences(validation),
    ]
    if ttest:
        sentences.append(
            "The signature was compared, on the same folds and bootstrap replicates, with the signed mean of as many "
            "genes of largest |t|."
        )
    return [*sentences, *_nulls(nulls), *clinical_sentences(validation.at_prevalence, added, _IN_FOLDS)]


def _nulls(nulls: Mapping[str, Null]) -> list[str]:
    texts = {
        "random_panels": "Random panels of the same size ({:,}) were fitted with the same model on the same folds.",
        "permutations": "The whole procedure was repeated on labels permuted by patient within cohorts ({:,} times).",
    }
    sentences = [texts[name].format(null.count) for name, null in nulls.items()]
    p = "A null's p value is (b + 1)/(B + 1), where b of its B AUCs reached the signature's."
    return [*sentences, p] if sentences else []
