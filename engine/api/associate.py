"""``associate``: the cohort table, and how genes and a signature's score go with clinical traits or survival."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pandas as pd

from genesift.engine.api.command import as_device, as_locked, command
from genesift.engine.api.options import AssociateOptions
from genesift.engine.data.censoring import check_uncensored
from genesift.engine.data.composition import corrected_apart
from genesift.engine.data.covariates import read_columns, sheet_source, usable_columns
from genesift.engine.data.labels import only_classed, with_classes
from genesift.engine.data.outcome import CASE, CONTROL, NO_CLASS, as_labels
from genesift.engine.data.outcome_choice import without_outcome, without_values
from genesift.engine.data.study import COHORT, REFERENCE, Study
from genesift.engine.data.survival import Survival
from genesift.engine.data.trait import Trait
from genesift.engine.errors import InputError, Rank
from genesift.engine.io.gene_lists import GeneList, read_gene_list
from genesift.engine.io.leakage import check_no_duplicates, check_no_hidden_pairs
from genesift.engine.io.training import ignoring_omics, rereadable, with_scale_caution
from genesift.engine.io.value_scale import without_low_count_genes
from genesift.engine.model.new_samples import first_reading, like_training, reader_of, with_labels, with_reference
from genesift.engine.model.predictions import Applied, apply_signature, checked_scaling
from genesift.engine.model.signature import Signature
from genesift.engine.names import counted, listing, match_ids
from genesift.engine.options.declaration import changed
from genesift.engine.options.groups import Labels, Names
from genesift.engine.progress import progress_bar
from genesift.engine.reporting.associate import AssociateResult, Associations
from genesift.engine.reporting.result import LIBRARIES, describe_run
from genesift.engine.stats.cohort_table import cohort_table, group_sizes
from genesift.engine.stats.cox_regressions import CoxRegression, cox_model, cox_regression, score_regression
from genesift.engine.stats.regressions import Regression, associated_genes, joined_tables, regress, spread_cautions
from genesift.engine.stats.signature_tests import Agreement, ScoreTest, SignatureTests, directions, score_tests
from genesift.engine.stats.trait_models import plan_models

Tables = dict[str, pd.DataFrame]
MAX_VALUES = 1_000_000_000


@command(AssociateOptions)
def associate(options: AssociateOptions) -> AssociateResult:
    """Describe the cohorts, and regress each gene's expression on clinical traits, adjusted for covariates.

    ``data`` may also be a study, or what ``make_study`` takes. Labels are optional, and count as a column. With
    ``case``, samples of neither class are left out. Without a trait, no gene is regressed. If no column is named at
    all, the cohort table shows every usable one. With ``time`` and ``event`` in place of a trait, each gene gets a Cox
    model, stratified by cohort.
    """
    _check_options(options)
    scaling, reference, data = options.scaling, options.reference, rereadable(options.data)
    listed = None if options.genes is None else read_gene_list(options.genes, "genes")
    given = None if options.signature is None else as_locked(options.signature)
    locked, inputs, panel = (given.signature, given.inputs, given.signature.genes) if given else (None, [], ())
    read = reader_of(data, options.reading, options.progress, locked)
    whole = first_reading(read, locked)
    survival = whole.outcome if isinstance(whole.outcome, Survival) else None
    wanted = options.trait or (whole.outcome.name if isinstance(whole.outcome, Trait) else None)
    _check_regressions(options, wanted, survival)
    study = corrected_apart(_checked(without_outcome(whole)))
    referenced = {"reference": None}
    if locked:
        if scaling is None and reference is None and locked.scaling == REFERENCE:
            scaling = COHORT
            study = study.with_warnings(["Without --reference, the score is scaled within each cohort."])
        scaling = checked_scaling(locked, scaling, reference is not None)
        new = _to_score(like_training(whole, read, locked, scaling), locked, options.control)
        new, references, named, files = with_reference(new, data, reference, options.reading, options.progress, locked)
        study, scores = _scored(study, apply_signature(locked, new, scaling, references, mixed=True), survival)
        referenced, inputs = referenced | named, [*inputs, *files]
    study, traits, covariates, described = _read_columns(study, options, wanted)
    tables = {"cohort_table.csv": cohort_table(study, described)}
    on_genes, on_score, signature = list[Regression](), list[Regression](), None
    if traits.shape[1]:
        study, expression = _expression(study, listed, panel)
        plan = plan_models(study, traits, covariates, options.separate)
        with progress_bar("Regressing", len(plan.models), options.progress) as advance:
            for model in plan.models:
                on_genes.append(regress(model, expression, list(covariates.columns)))
                on_score += [regress(model, scores.to_frame("score"), list(covariates.columns))] if locked else []
                advance(1)
        study = study.with_warnings(
            [*plan.notes, *(note for fit in on_genes for note in fit.notes)], plan.cautions, Rank.LIMITATION
        )
        tables["associations.csv"], tables["strata.csv"] = joined_tables(on_genes)
        tables["vif.csv"] = plan.inflation
    hazards = score_hazard = None
    if survival:
        study, expression = _expression(study, listed, panel)
        cox, device = cox_model(study, survival, covariates), as_device("cpu")
        study = study.with_warnings(cox.notes, cox.cautions, Rank.LIMITATION)
        hazards = cox_regression(cox, expression, device)
        score_hazard = score_regression(cox, scores, device) if locked else None
        tables["associations.csv"] = hazards.effects
    if locked:
        signature, score_tables = _test_signature(study, locked, scores, on_score, score_hazard)
        tables |= score_tables

    settings = options.settings | {
        "trait": list(traits),
        "covariates": list(covariates),
        "categorical": as_labels(options.categorical),
        "describe": as_labels(options.describe),
        "signature": given and given.setting,
        "scaling": scaling,
        **referenced,
        "genes": listed and listed.source,
        **({"uncensored": True} if options.uncensored else {}),
    }
    inputs += listed.inputs if listed else ()
    run = describe_run(options, study, settings, inputs=inputs, libraries=[*LIBRARIES, "statsmodels"])
    genes = hazards.associated if hazards else associated_genes(on_genes)
    found = Associations(genes, on_genes, group_sizes(study), signature, hazards)
    return AssociateResult(found, run, tables)


def _check_options(options: AssociateOptions) -> None:
    if options.signature is None and (options.scaling is not None or options.reference is not None):
        raise InputError("--scaling and --reference are for a signature's score, so each also needs --signature.")


def _check_regressions(options: AssociateOptions, traits: Names, survival: Survival | None) -> None:
    if survival and as_labels(traits):
        raise InputError(
            "--trait and --time each ask for a model of every gene, and a run has one kind. To adjust the Cox models "
            "for a column, give it in --covariates."
        )
    given = [name for name in ("separate", *(() if survival else ("covariates", "genes"))) if name in changed(options)]
    if given and not as_labels(traits):
        other = "" if given[0] == "separate" else ", or --time and --event"
        raise InputError(f"--{given[0]} is for the regressions, so it also needs --trait{other}.")


def _to_score(study: Study, signature: Signature, control: Labels) -> Study:
    """The samples with the signature's kind of outcome."""
    if signature.outcome.score_shape:
        raise InputError(
            f"The signature is for {signature.outcome.kind}, so it has no single score to test. Give its genes.csv as "
            "--genes to test its genes, or run predict."
        )
    if signature.outcome.has_controls:
        return with_labels(without_outcome(study), signature, None, control)
    return without_values(study, signature.outcome)


def _checked(study: Study) -> Study:
    """The samples to use, none of which may count twice unnoticed."""
    study = only_classed(study)
    check_no_duplicates(study.with_shared_genes())
    try:
        check_no_hidden_pairs(study, study)
    except InputError as error:
        study = study.with_warnings(
            cautions=[f"The tests treated all samples as independent. {error}"], rank=Rank.INVALID
        )
    return ignoring_omics(with_scale_caution(study), "associate")


def _scored(study: Study, applied: Applied, survival: Survival | None) -> tuple[Study, pd.Series]:
    """The study with the classes and the cautions of the scoring, and its samples' scores."""
    classed = with_classes(study, applied.study.case, applied.study.control)
    study = classed if (classed.y != NO_CLASS).any() else study
    rows = study.samples[["cohort", "sample"]].merge(applied.predictions, "left", ["cohort", "sample"])
    notes = []
    if len(lacking := rows["sample"][rows["incomplete"]]):
        notes.append(f"No score for {listing(lacking)}: over a third of the signature's genes are missing.")
    if applied.study.case and not survival and not any(cohort.has_both_classes for cohort in study.cohorts):
        notes.append(
            "No cohort has both cases and controls, so neither the score nor a gene was compared between them."
        )
    cautions = [text for text in applied.study.cautions if text not in study.cautions]
    return study.with_warnings(notes, cautions), rows["score"].mask(rows["incomplete"])


def _test_signature(
    study: Study, signature: Signature, scores: pd.Series, regressions: list[Regression], hazard: CoxRegression | None
) -> tuple[SignatureTests, Tables]:
    tests, rows = score_tests(study, scores), []
    # A direction in cases can only be compared with one that was estimated in cases.
    comparable = study if signature.outcome.has_controls else study.with_cohorts([])
    genes = directions(comparable, signature.genes, signature.directions, signature.fold_changes)
    tables = {
        "scores.csv": study.samples[["sample", "cohort", "label", "patient"]].assign(score=scores),
        "score_tests.csv": pd.DataFrame(tests, columns=list(ScoreTest._fields)),
        "directions.csv": genes,
    }
    if regressions:
        effects, strata = joined_tables(regressions)
        tables["score_associations.csv"] = effects.drop(columns=["gene", "q", "trait_q"])
        tables["score_strata.csv"] = strata.drop(columns=["gene", "interaction_q"])
    if hazard:
        tables["score_associations.csv"] = hazard.effects.drop(columns=["gene", "q"])
    if "score_associations.csv" in tables:
        rows = list(tables["score_associations.csv"].itertuples(index=False))
    agreement = Agreement(genes["agrees"].count(), genes["agrees"].sum())
    return SignatureTests(signature.genes, tests, agreement, rows, regressions, hazard), tables


def _read_columns(
    study: Study, options: AssociateOptions, wanted: Names
) -> tuple[Study, pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The ``wanted`` traits, the covariates, and all that the cohort table shows."""
    traits, covariates, others = (
        read_columns(study, names, option, categorical=options.categorical, with_label=True)
        for option, names in (("trait", wanted), ("covariates", options.covariates), ("describe", options.describe))
    )
    if as_labels(wanted) and not traits.shape[1]:
        raise InputError("--trait names no column. Give a column of the sample sheet, or several with commas.")
    if as_labels(options.trait) and not options.uncensored:
        for name, values in traits.items():
            check_uncensored(study, str(name), values)
    if both := [name for name in traits.columns if name in covariates.columns]:
        raise InputError(f"{sheet_source(study)}: {listing(both)} is in both --trait and --covariates. Keep it in one.")
    named = pd.concat([traits, covariates, others], axis=1)
    described, notes = named.loc[:, ~named.columns.duplicated()], []
    if not named.shape[1]:
        described, unusable = usable_columns(study, options.categorical)
        if unusable:
            notes.append(
                f"Not in the cohort table: {listing(unusable, 20)}. Name a column in --describe to add it, or to see "
                "why it cannot be used."
            )
    samples = study.samples[(study.y == CASE) | (study.y == CONTROL)].drop_duplicates(["cohort", "patient", "y"])
    if paired := int(samples.duplicated(["cohort", "patient"]).sum()):
        notes.append(
            f"Both classes hold samples of {counted(paired, 'patient')}. The cohort table and the test of a score "
            "count them in each, as if they were different people. --trait with the label column pairs them."
        )
    return study.with_warnings(notes), traits, covariates, described


def _expression(study: Study, listed: GeneList | None, signature: Sequence[str]) -> tuple[Study, pd.DataFrame]:
    """Samples × genes, with NaN where a cohort lacks the gene. Low-count genes are left out unless asked for."""
    if listed is None and not signature:
        study = without_low_count_genes(study)
    genes = reduce(pd.Index.union, (cohort.genes for cohort in study.cohorts))
    if signature:
        indices = match_ids(signature, genes.tolist())
        genes = genes[np.sort(indices[indices >= 0])]
    if listed is not None:
        if signature and not listed.among(genes).genes:
            raise InputError(f"--genes: none of the signature's genes is in {listed}. Give one of the two options.")
        matches = listed.found_among(genes, "genes")
        genes, source = pd.Index(matches.genes), "signature" if signature else "data"
        note = f"Of --genes, the {source} lacks {counted(len(matches.absent), 'gene')}: {listing(matches.absent, 10)}."
        study = study.with_warnings([note] if matches.absent else [])
    if len(study) * len(genes) > MAX_VALUES:
        raise InputError(
            f"{study.cohorts[0].source}: the study has {len(study):,} samples and {len(genes):,} genes, and associate "
            f"takes at most {MAX_VALUES:,} values. Choose fewer genes with --genes."
        )
    if partial := len(genes.difference(study.genes)):
        study = study.with_warnings(
            [f"Only some cohorts have {counted(partial, 'gene')}, which were fitted in those cohorts only."]
        )
    parts = [c.values if c.genes.equals(genes) else c.expression.reindex(columns=genes) for c in study.cohorts]
    values = np.asarray(parts[0]) if len(parts) == 1 else np.vstack(parts)
    return study.with_warnings(cautions=spread_cautions(study)), pd.DataFrame(values, columns=genes, copy=False)
