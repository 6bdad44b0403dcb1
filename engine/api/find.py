"""``find``: a signature, and held-out metrics for the whole procedure that found it."""

from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import pandas as pd

from genesift.engine.api.command import as_device, command, strategy_settings
from genesift.engine.api.options import FindOptions
from genesift.engine.data.confounders import with_adjustment
from genesift.engine.data.covariates import Covariates, given_covariates
from genesift.engine.data.outcome import as_labels
from genesift.engine.data.outcome_choice import with_horizon
from genesift.engine.data.scaler import check_prevalence, with_scaling
from genesift.engine.data.study import Study
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.errors import Rank
from genesift.engine.evaluation.added_value import CovariateComparison, added_in_folds, check_enough, inner_searches
from genesift.engine.evaluation.confounding import confounder_cautions
from genesift.engine.evaluation.default_permutations import affordable_permutations, unstored_null
from genesift.engine.evaluation.discovery import Baseline, CrossValidation, Discovery, discover
from genesift.engine.evaluation.evaluator import Procedure
from genesift.engine.evaluation.gene_evidence import GeneEvidence, gene_evidence
from genesift.engine.evaluation.grid import Entry, Grid
from genesift.engine.evaluation.leaderboard import PermutationNull, permutation_null
from genesift.engine.evaluation.nulls import Null, describe_null
from genesift.engine.evaluation.runner import Hardware, completed
from genesift.engine.io.shared_genes import partial_gene_notes
from genesift.engine.io.training import as_training, ignoring_omics
from genesift.engine.methods.baselines import Ttest
from genesift.engine.methods.fixed_panel import FixedPanel
from genesift.engine.methods.rdfs import Rdfs
from genesift.engine.methods.registry import check_outcome, make_strategy
from genesift.engine.model import signature_file
from genesift.engine.model.predictions import as_written, uncalled_note, unused_predictions, withheld_cautions
from genesift.engine.model.signature import Signature
from genesift.engine.model.strategy import Context, Findings
from genesift.engine.options.declaration import part_of
from genesift.engine.progress import progress_bar
from genesift.engine.reporting.find import (
    FindDetails,
    PanelDetails,
    SearchDetails,
    find_answer,
    find_report,
    validation_cautions,
)
from genesift.engine.reporting.find_methods import procedure_sentences, validation_sentences
from genesift.engine.reporting.folder import as_json
from genesift.engine.reporting.gene_evidence import evidence_sentences, evidence_tables, with_evidence
from genesift.engine.reporting.gene_names import with_names
from genesift.engine.reporting.gene_tables import (
    describe_equation,
    equation_table,
    gene_table,
    genes_table,
    loading_cautions,
)
from genesift.engine.reporting.outcomes import report_for
from genesift.engine.reporting.page import Block, as_notebook_html
from genesift.engine.reporting.result import Result, describe_run
from genesift.engine.reporting.searches import search_account, search_cautions


@dataclass(frozen=True, eq=False, repr=False)
class FindResult(Result[FindDetails]):
    signature: Signature
    _sentences: list[str]
    """The methods paragraph, from gene selection to validation."""

    @property
    def genes(self) -> list[str]:
        return list(self.signature.genes)

    @property
    def predictions(self) -> pd.DataFrame:
        """Each sample's score and call from the fold that held it out."""
        return self.tables["predictions.csv"]

    @property
    def metric(self) -> float | None:
        """The outcome's mean held-out metric, or None without validation."""
        validation = self.details.validation
        return validation.metric.value if validation and validation.metric.defined else None

    @property
    def auc(self) -> float | None:
        """``metric``, for two or more classes."""
        return self._metric_named("auc")

    @property
    def concordance(self) -> float | None:
        """``metric``, for survival."""
        return self._metric_named("concordance")

    @property
    def spearman(self) -> float | None:
        """``metric``, for a numeric trait."""
        return self._metric_named("spearman")

    def _metric_named(self, key: str) -> float | None:
        return self.metric if self.signature.outcome.metric_key == key else None

    def report(self) -> list[Block]:
        return find_report(self.details, self.run, self.tables)

    def _answer(self) -> list[Block]:
        return find_answer(self.details, self.run, self.tables["genes.csv"])

    def _repr_html_(self) -> str:
        """With the genes for its table."""
        genes = gene_table(self.tables["genes.csv"], self.signature.outcome)
        return as_notebook_html([*genes, *self.report()], list(self.plots))

    def _methods(self) -> list[str]:
        return [*super()._methods(), *self._sentences]

    def _other_files(self) -> dict[str, str]:
        return {signature_file.FILE_NAME: as_json(signature_file.to_record(self.signature))}


class _Comparisons(NamedTuple):
    """What the signature was compared with."""

    nulls: dict[str, Null]
    ttest: Baseline | None = None
    covariates: CovariateComparison | None = None


@command(FindOptions)
def find(options: FindOptions) -> FindResult:
    """Find a signature on all the samples, and repeat the whole procedure in folds to estimate its performance.

    ``data`` may also be a study, or what ``make_study`` takes. ``strategy`` may be a ``Strategy`` object, and is
    ``"panel"`` by default if ``panel`` is given. Without ``out``, nothing is written. Permutations that are asked for
    are stored there as they finish, so the same call resumes them. A plug-in's options are further keywords.
    """
    given, seed, progress = options.strategy_options, options.seed, options.progress
    strategy = make_strategy(options.strategy or (FixedPanel.name if "panel" in given else Rdfs.name), given)
    rule, hardware = part_of(options, ThresholdRule), part_of(options, Hardware)
    study, one_class = as_training(options.data, options.reading, progress)
    check_outcome(strategy, study.outcome)
    if not strategy.reads_omics:
        study = ignoring_omics(study, f"the {strategy.name} strategy")
    study = with_scaling(with_adjustment(with_horizon(study, options.horizon), options.adjust), options.scaling)
    study = study.with_warnings(cautions=strategy.cautions(study, [options.size]), rank=Rank.LIMITATION)
    check_prevalence(options.prevalence, study.scaling, study.outcome)
    if clinical := given_covariates(study, options.covariates, options.categorical):
        check_enough(study, clinical, clinical.complete)
    entry = Entry("study", study, validated=options.validate == "auto")
    grid = Grid([entry], [strategy], [options.size], [seed], options.permutations or 0, rule=rule, observed=False)

    # These are stored as they finish and the search is not, so they go first: a fault in them then loses nothing.
    permuted, unasked = None, None
    if options.permutations:
        with completed(grid, options.folder, hardware, progress) as done:
            permuted = permutation_null(grid, grid.settings[0], grid.sizes[0], done.store)
    context, procedure = Context(seed, as_device(options.device, strategy.kernels)), grid.procedure(strategy)
    with progress_bar("Searching", len(entry.folds) + 1, progress) as advance:
        discovery = discover(
            procedure, study, entry.splits(seed), context._replace(advance=advance), options.prevalence
        )
    with progress_bar("Summarising", 1, progress) as advance:
        findings = discovery.search.findings(options.size, context._replace(advance=advance))
        evidence = gene_evidence(procedure, study, discovery, context)
    comparisons = _Comparisons({})
    if (validated := next(iter(discovery.panels.values()), None)) and validated.validation.metric.defined:
        comparisons = _compare(options, procedure, validated, clinical, context)
        if options.permutations is None:
            permuted = _default_null(options, procedure, entry, context)
            unasked = len(permuted.metrics) if permuted else 0
        if permuted and len(permuted.finished):
            comparisons.nulls["permutations"] = describe_null(validated.validation.metric.value, permuted.finished)

    details, tables, study = _describe(options, study, one_class, discovery, findings, evidence, comparisons, permuted)
    details = replace(details, default_permutations=unasked)
    settings = {**options.settings, **strategy_settings(options, strategy), **asdict(rule), "scaling": study.scaling}
    settings |= {"covariates": clinical and clinical.names, "categorical": as_labels(options.categorical)}
    settings |= {"adjust": study.adjustment.setting, "permutations": options.permutations or unasked or 0}
    run = describe_run(options, study, settings, context.device.description, strategy.inputs, strategies=[strategy])
    sentences = [
        *procedure_sentences(procedure, study, discovery.search.panels(options.size)[0], findings),
        *evidence_sentences(evidence, study),
        *validation_sentences(
            study, details.validation, details.ttest_panel, details.nulls, details.covariates, options.prevalence
        ),
    ]
    return FindResult(details, run, tables, discovery.signature, sentences)


def _default_null(options: FindOptions, procedure: Procedure, entry: Entry, context: Context) -> PermutationNull | None:
    assert entry.outer
    if not (
        count := affordable_permutations(procedure.strategy, entry.outer, options.panels, context.seed, context.device)
    ):
        return None
    with progress_bar("Permutations", count, options.progress) as advance:
        return unstored_null(procedure, entry.outer, count, context._replace(advance=advance))


def _compare(
    options: FindOptions,
    procedure: Procedure,
    validated: CrossValidation,
    clinical: Covariates | None,
    context: Context,
) -> _Comparisons:
    nulls, ttest, added, folds = {}, None, None, len(validated.folds)
    if clinical:
        with progress_bar("Covariates", inner_searches(folds), options.progress) as advance:
            added = added_in_folds(procedure, validated, clinical, context._replace(advance=advance))
    if not isinstance(procedure.strategy, Ttest):
        ttest = validated.against(procedure._replace(strategy=Ttest()), context)
    if options.panels:
        with progress_bar("Random panels", folds, options.progress) as advance:
            context = context._replace(advance=advance)
            nulls["random_panels"] = validated.random_panels(procedure.strategy, options.panels, context)
    return _Comparisons(nulls, ttest, added)


def _describe(
    options: FindOptions,
    study: Study,
    one_class: Study,
    discovery: Discovery,
    findings: Findings,
    evidence: GeneEvidence,
    comparisons: _Comparisons,
    permuted: PermutationNull | None,
) -> tuple[FindDetails, dict[str, pd.DataFrame], Study]:
    """The summary's part, the CSV files, and the study with all that is to be said of the run."""
    signature, panels, (nulls, ttest, added) = discovery.signature, discovery.search.panels(options.size), comparisons
    validations = {name: panel.validation for name, panel in discovery.panels.items()}
    validation, equation = validations.get(panels[0].name), signature.equation()
    unseen, unscored = unused_predictions(signature, one_class)
    predictions = as_written(pd.concat([discovery.predictions, *unseen]), study)
    scored = report_for(study.outcome).scored(study, discovery.predictions, signature.genes)
    genes = with_evidence(genes_table(signature, scored, findings.genes, study.required), evidence)
    tables = {
        "genes.csv": with_names(genes, study),
        "predictions.csv": predictions.join(added.scores) if added else predictions,
        "fold_genes.csv": discovery.fold_genes,
        **evidence_tables(evidence, study.outcome),
        **findings.tables,
        **{f"{name}.csv": pd.DataFrame({study.outcome.metric_key: null.metrics}) for name, null in nulls.items()},
        **({"equation.csv": equation_table(signature, equation)} if equation else {}),
    }
    details = FindDetails(
        genes=signature.genes,
        normalisers=signature.normalisers,
        validation=validation,
        panels={one.name: PanelDetails(one.description, one.genes, validations.get(one.name)) for one in panels},
        search=SearchDetails(summary=findings.summary, account=search_account(findings), findings=findings),
        evidence=evidence,
        ttest_panel=ttest,
        nulls=nulls,
        shared_genes=len(study.cohorts[0].genes),
        seed=options.seed,
        equation=describe_equation(signature, equation) if equation else None,
        covariates=added.added if added else None,
        tasks={"failed": len(permuted.failures)} if permuted and options.permutations else None,
        scored=scored,
    )
    idle = (options.workers or options.scheduler) and not options.permutations
    notes = ["No cluster was used: find distributes only its --permutations over workers."] if idle else []
    notes += partial_gene_notes(study, signature.genes)
    notes += [*uncalled_note(discovery.predictions, study.outcome), *unscored, *(added.notes if added else ())]
    folds = validated.folds if (validated := discovery.panels.get(panels[0].name)) else []
    rule, sizes = part_of(options, ThresholdRule), [len(fold.predictor.genes) for fold in folds]
    cautions = validation_cautions(study, validation, rule, sizes) if signature.genes else []
    cautions += [*search_cautions(findings), *panels[0].cautions, *loading_cautions(genes)]
    cautions += withheld_cautions(discovery.predictions, study.outcome)
    if folds:
        cautions += confounder_cautions([fold.split for fold in folds], [fold.scores for fold in folds])
    if permuted and permuted.failures:
        lost = len(permuted.metrics) - len(permuted.finished)
        cautions.append(f"{lost:,} permutations failed and are left out: {permuted.failures[0]}")
    return details, tables, study.with_warnings(notes, cautions, Rank.LIMITATION)
