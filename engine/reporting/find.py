"""The report of ``find``, with the answer first and training metrics last. It is the same for every outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from genesift.engine.data.outcome import Outcome
from genesift.engine.data.study import Study
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.errors import Rank, ranked
from genesift.engine.evaluation.added_value import AddedValue
from genesift.engine.evaluation.discovery import Baseline
from genesift.engine.evaluation.gene_evidence import GeneEvidence
from genesift.engine.evaluation.nulls import Null
from genesift.engine.model.strategy import Findings
from genesift.engine.names import counted, listing
from genesift.engine.records import inline, optional, unrecorded
from genesift.engine.reporting.find_methods import find_folds
from genesift.engine.reporting.gene_evidence import evidence_section
from genesift.engine.reporting.gene_tables import EquationDetails, gene_list, gene_table
from genesift.engine.reporting.outcomes import report_for
from genesift.engine.reporting.page import Block, Heading, Paragraph, Table, headlines
from genesift.engine.reporting.performance import Scored, baselines
from genesift.engine.reporting.result import Run
from genesift.engine.reporting.search_plots import search_plots
from genesift.engine.reporting.sections import (
    added_value,
    cautions,
    difference,
    input_notes,
    interval,
    metric_sentence,
    null_p,
    random_panel_verdict,
)
from genesift.engine.reporting.signature_genes import selection
from genesift.engine.reporting.wording import (
    share,
    within_strata,
)
from genesift.engine.stats.performance import AnyPerformance

_NORMALISERS = (
    "Normaliser genes: {}. With --scaling sample, an assay that measures these and the signature's genes is enough to "
    "{} one patient."
)
_NO_PERMUTATIONS = "No permutation test was run, as it could add over 20% to the run time. --permutations 100 runs one."
_ASK_FOR_PERMUTATIONS = "Permutation test: not run. --permutations 100 runs one."
_TO_CALL = (
    Paragraph("The patient comes from a fifth simulated platform. To repeat the call, run in the results folder:"),
    Paragraph("genesift predict signature.json patient.csv --out call", "command"),
)
GENES_ON_SCREEN = 20
_FITTED_HERE = "The signature was fitted on these samples, so their scores are optimistic."
_CHOSEN_HERE = " The genes were selected on these samples, so their effects are overestimated."


class PanelDetails(NamedTuple):
    description: str
    genes: tuple[str, ...]
    validation: AnyPerformance | None


@dataclass(frozen=True, kw_only=True)
class SearchDetails:
    summary: object = inline()
    account: list[str]
    findings: Findings = unrecorded()


@dataclass(frozen=True)
class DemoPatient:
    """A simulated sample that the signature called alone."""

    sample: str
    label: str
    call: str
    score: float
    answer: str = unrecorded()


@dataclass(frozen=True, eq=False, kw_only=True)
class FindDetails:
    genes: tuple[str, ...]
    normalisers: tuple[str, ...]
    validation: AnyPerformance | None
    panels: dict[str, PanelDetails]
    """The first is the signature's."""
    search: SearchDetails
    evidence: GeneEvidence
    ttest_panel: Baseline | None
    nulls: dict[str, Null]
    shared_genes: int
    seed: int
    equation: EquationDetails | None = optional()
    covariates: AddedValue | None = optional()
    tasks: dict[str, int] | None = optional()
    """How many tasks of the permutations ``failed``."""
    default_permutations: int | None = optional()
    """How many were run without ``--permutations``. 0 if even the fewest would have added over a fifth to the run."""
    demo: dict[str, list[str]] | None = optional()
    """For a simulated study, the genes that were ``planted`` and those ``recovered``."""
    patient: DemoPatient | None = optional()
    scored: Scored = unrecorded()


def find_report(found: FindDetails, run: Run, tables: Mapping[str, pd.DataFrame]) -> list[Block]:
    validation, genes, scored = found.validation, tables["genes.csv"], found.scored
    outcome, report = scored.outcome, report_for(scored.outcome)
    rows = {"random_panels": "Random panels", "permutations": f"Permuted {report.observed}"}
    nulls = {rows[name]: null for name, null in found.nulls.items()}
    if not found.genes:
        return [*_without_genes(found, run), *search_plots(found.search.findings), *input_notes(run)]
    return [
        _title(genes, outcome),
        *([_demo(found.demo, len(genes))] if found.demo else []),
        *gene_list(genes, outcome),
        *(_performance(found, validation, run) if validation else []),
        *cautions(run),
        *(report.after_cautions(validation) if validation else []),
        *(
            [baselines(validation, outcome, found.ttest_panel, nulls)]
            if validation and validation.metric.defined
            else []
        ),
        *added_value(found.covariates, outcome),
        *([*_held_out(validation, scored), *_other_panels(found.panels, outcome)] if validation else []),
        Heading("The genes"),
        *_genes(found, tables),
        *evidence_section(found.evidence, outcome),
        Heading("Gene selection and training metrics"),
        Paragraph("A training metric is optimistic, since the same samples selected the genes. Do not report it."),
        *map(Paragraph, found.search.account),
        *search_plots(found.search.findings),
        *([] if validation else report.score_plots(scored, "Training", _FITTED_HERE)),
        *input_notes(run),
        *([Heading("One new patient"), *patient_blocks(found.patient), *_TO_CALL] if found.patient else []),
    ]


def find_answer(found: FindDetails, run: Run, genes: pd.DataFrame) -> list[Block]:
    """For a terminal: the genes, and how they did in held-out samples against the t-test panel and chance."""
    if not found.genes:
        return _without_genes(found, run)
    validation, outcome, report = found.validation, found.scored.outcome, report_for(found.scored.outcome)
    blocks: list[Block] = [_title(genes, outcome), *gene_list(genes, outcome, GENES_ON_SCREEN)]
    blocks += [_demo(found.demo, len(genes))] if found.demo else []
    if validation:
        samples = f"{run.study.samples:,} samples in {counted(len(run.study.cohorts), 'cohort')}"
        samples += f" ({run.study.unlabelled:,} more lack the outcome)" if run.study.unlabelled else ""
        blocks += [
            Paragraph(f"Validation: {samples}, with {find_folds(run.study, validation)}."),
            *metric_sentence("Held-out", validation, outcome),
            *report.headline(validation),
            *([_ttest_panel(found.ttest_panel, outcome)] if found.ttest_panel else []),
            *(_null_in_brief(name, null, outcome) for name, null in found.nulls.items()),
            *([Paragraph(_ASK_FOR_PERMUTATIONS)] if found.default_permutations == 0 else []),
            *headlines([*report.after_cautions(validation), *added_value(found.covariates, outcome)]),
        ]
    return [*blocks, *cautions(run)]


def _title(genes: pd.DataFrame, outcome: Outcome) -> Heading:
    return Heading(f"A signature of {counted(len(genes), 'gene')} for {report_for(outcome).subject}")


def patient_blocks(patient: DemoPatient | None) -> list[Block]:
    if not patient:
        return []
    text = f"One new patient, called alone: {patient.answer} The true label is {patient.label}."
    return [Paragraph(text, "headline")]


def _without_genes(found: FindDetails, run: Run) -> list[Block]:
    outcome, validation = found.scored.outcome, found.validation
    text = f"None of the {counted(found.shared_genes, 'gene')} was selected, so predict has no signature to apply."
    blocks: list[Block] = [
        Heading(f"No gene was selected for {report_for(outcome).subject}"),
        Paragraph(text, "headline"),
        *map(Paragraph, found.search.account),
    ]
    if validation and validation.metric.defined:
        text = (
            f"The whole procedure, repeated with {find_folds(run.study, validation)}, had a held-out "
            f"{outcome.metric_name} of {share(validation.metric.value)}. A fold that selects no gene scores "
            f"{outcome.chance:g}, which is chance."
        )
        blocks.append(Paragraph(text))
    return [*blocks, *cautions(run)]


def validation_cautions(
    study: Study, validation: AnyPerformance | None, rule: ThresholdRule, fold_sizes: Sequence[int]
) -> list[str]:
    """``fold_sizes`` has the number of genes that each fold selected."""
    if not validation:
        text = (
            "Nothing was held out. predictions.csv has the training samples' scores, which do not show performance on "
            "new samples."
        )
        return ranked(Rank.CONCLUSION, [text])
    report, metric, chance = report_for(study.outcome), study.outcome.metric_name, study.outcome.chance
    if not validation.metric.defined:
        text = f"No fold held out {report.contrast} of one cohort, so there is no held-out {metric}."
        return ranked(Rank.CONCLUSION, [text])
    texts = []
    if empty := fold_sizes.count(0):
        texts.append(
            f"{empty:,} of the {len(fold_sizes):,} folds selected no gene, with fewer training samples than the final "
            f"search. Such a fold gives all its samples one score, and so has a held-out {metric} of {chance:g}."
        )
    if validation.metric.low <= chance:
        texts.append(
            f"The held-out {metric} is not clearly above {chance:g}. These genes may be no better than chance."
        )
    elif weak := [entry.cohort for entry in validation.cohorts if entry.metric.value < report.weak]:
        texts.append(f"The held-out {metric} is under {report.weak} in {listing(weak)}.")
    texts = ranked(Rank.CONCLUSION, [*texts, *(report.cautions(validation, rule) if any(fold_sizes) else [])])
    if validation.scheme == "folds":
        texts.append(
            f"With {counted(len(study.cohorts), 'cohort')}, validation was internal: the held-out samples came from "
            "the training cohorts. Expect lower performance in a new cohort, since the intervals omit between-cohort "
            "variation."
        )
    return ranked(Rank.LIMITATION, texts)


def _demo(genes: dict[str, list[str]], size: int) -> Paragraph:
    planted, recovered = len(genes["planted"]), len(genes["recovered"])
    others = counted(size - recovered, "other gene")
    text = f"Simulated study: {recovered} of the {planted} planted genes were recovered, with {others}."
    return Paragraph(text, "headline")


def _performance(found: FindDetails, validation: AnyPerformance, run: Run) -> list[Block]:
    outcome, report = found.scored.outcome, report_for(found.scored.outcome)
    basis = (
        f"These metrics are from {run.study.samples:,} samples in {counted(len(run.study.cohorts), 'cohort')}. The "
        f"whole procedure, from the gene filter to {report.last_step}, was repeated with "
        f"{find_folds(run.study, validation)}.{within_strata(run.study)}"
    )
    return [
        *metric_sentence("Held-out", validation, outcome),
        *report.headline(validation),
        *([_ttest_panel(found.ttest_panel, outcome)] if found.ttest_panel else []),
        *(_null(name, null, outcome) for name, null in found.nulls.items()),
        *([Paragraph(_NO_PERMUTATIONS)] if found.default_permutations == 0 else []),
        Paragraph(basis),
    ]


def _held_out(validation: AnyPerformance, scored: Scored) -> list[Block]:
    remark = "Each row was scored by a signature trained without it, so scores are comparable only within a row."
    report = report_for(scored.outcome)
    scores = report.score_plots(scored, "Held-out", remark)
    return [Heading("Held-out performance"), *report.details(validation, scored, scores)]


def _other_panels(panels: dict[str, PanelDetails], outcome: Outcome) -> list[Block]:
    """``--size`` can replace the rule that a panel is named for, so the signature goes by its description."""
    (_, signature), *rest = panels.items()
    others = {name: panel for name, panel in rest if panel.description != signature.description}
    rows = [
        [name, str(len(genes)), share(validation.metric.value), interval(validation.metric)]
        for name, (_, genes, validation) in {"signature": signature, **others}.items()
        if validation
    ]
    text = " ".join(f"The {name} panel is {panel.description}." for name, panel in others.items())
    table = Table(["Panel", "Genes", f"Held-out {outcome.metric_name}", "95% interval"], rows)
    return [Paragraph(f"The signature is {signature.description}. {text}"), table] if others else []


def _genes(found: FindDetails, tables: Mapping[str, pd.DataFrame]) -> list[Block]:
    (name, panel), chosen, scored = next(iter(found.panels.items())), tables["fold_genes.csv"], found.scored
    report, verb = report_for(scored.outcome), "call" if scored.outcome.prediction == "call" else "score"
    mixed = len(scored.outcome.with_contrast(scored.samples["y"].to_numpy(), pd.factorize(scored.samples["cohort"])[0]))
    folds = scored.samples["fold"].nunique()
    return [
        Paragraph(
            f"The signature was selected from {counted(found.shared_genes, 'gene')}. It consists of "
            f"{panel.description}."
        ),
        *gene_table(tables["genes.csv"], scored.outcome),
        *([Paragraph(_NORMALISERS.format(", ".join(found.normalisers), verb))] if found.normalisers else []),
        report.heat_map(scored, _CHOSEN_HERE),
        *(report.effect_plots(scored, mixed, _CHOSEN_HERE) if mixed else []),
        *([selection(chosen[chosen["panel"] == name], list(found.genes), folds)] if len(chosen) else []),
    ]


def _ttest_panel(found: Baseline, outcome: Outcome) -> Paragraph:
    metric = f"{'an' if outcome.metric_name.startswith('A') else 'a'} {outcome.metric_name}"
    verdict = "which is within noise" if found.verdict == "within noise" else f"so it does {found.verdict}"
    return Paragraph(
        f"A t-test panel of the same size{report_for(outcome).baseline_test} had {metric} of "
        f"{share(found.metric.value)}. The signature's is {difference(found.difference)}, {verdict}."
    )


def _null_in_brief(name: str, null: Null, outcome: Outcome) -> Paragraph:
    lead, noun = ("Random panels", "panel") if name == "random_panels" else ("Permutation test", "permutation")
    verdict = random_panel_verdict(null.p, null.count) * (name == "random_panels")
    median = f"median {outcome.metric_name} {share(null.median_metric)}"
    return Paragraph(f"{lead}: p = {null.p:.2g} ({counted(null.count, noun)}, {median}).{verdict}")


def _null(name: str, null: Null, outcome: Outcome) -> Paragraph:
    lead = (
        "Random panels of the same size"
        if name == "random_panels"
        else f"Runs on permuted {report_for(outcome).observed}"
    )
    (low, high), verdict = null.metric_range, random_panel_verdict(null.p, null.count) * (name == "random_panels")
    return Paragraph(
        f"{lead} (n = {null.count:,}) had a median {outcome.metric_name} of {share(null.median_metric)}, and 95% lay "
        f"from {share(low)} to {share(high)} ({null_p(null.p, null.count)}).{verdict}"
    )
