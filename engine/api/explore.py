"""``explore``: a first look at a study, and a split into a training and a validation set."""

from dataclasses import replace

import pandas as pd

from genesift.engine.api.command import command
from genesift.engine.api.options import ExploreOptions
from genesift.engine.data.classes import Classes
from genesift.engine.data.composition import corrected_together
from genesift.engine.data.covariates import covariate_table, labels_of
from genesift.engine.data.labels import only_classed
from genesift.engine.data.outcome import as_labels
from genesift.engine.data.outcome_choice import without_outcome
from genesift.engine.data.study import Study
from genesift.engine.data.survival import Survival
from genesift.engine.data.systematic_split import systematic_split
from genesift.engine.data.trait import Trait
from genesift.engine.errors import InputError, Rank
from genesift.engine.io.leakage import check_no_duplicates, check_no_hidden_pairs, pairing_cautions
from genesift.engine.io.shared_genes import overlap_cautions
from genesift.engine.io.training import as_study, ignoring_omics, with_scale_caution
from genesift.engine.names import counted, quoted
from genesift.engine.progress import progress_bar
from genesift.engine.reporting.cohort_folders import renaming_notes, split_folders
from genesift.engine.reporting.explore import Exploration, ExploreResult
from genesift.engine.reporting.result import describe_run
from genesift.engine.stats.batch_effects import batch_effects, factors_of, named_columns
from genesift.engine.stats.ordination import (
    MAX_CLUSTERED_GENES,
    MAX_SAMPLES,
    cluster,
    filled_values,
    most_variable,
    principal_components,
)

MIN_SAMPLES = 3


@command(ExploreOptions)
def explore(options: ExploreOptions) -> ExploreResult:
    """Filter genes by variation, find components and clusters, and set every third patient aside for validation.

    ``data`` may also be a study, or what ``make_study`` takes. Labels and sample sheets are optional. With ``case``,
    samples of neither class are left out. A trait, or a time and its event, is a covariate that the split balances.
    """
    read = as_study(options.data, options.reading, options.progress)
    given, of_outcome, for_find = _with_outcome_as_covariates(read)
    given = _samples_to_explore(given)
    study = ignoring_omics(with_scale_caution(corrected_together(given)), "explore")
    study = study.with_warnings(cautions=overlap_cautions(study))
    covariates, aligned = covariate_table(study), study.with_shared_genes()
    batches = named_columns(covariates, options.batch, "batch", study)
    balanced = named_columns(covariates, [*of_outcome, *as_labels(options.strata)], "strata", study)
    samples = study.samples[["sample", "cohort", "label", "patient"]].assign(label=labels_of(study))

    with progress_bar("Exploring", 4, options.progress) as advance:
        ranking = most_variable(aligned, options.variation, options.top)
        genes = ranking.kept
        values = filled_values(aligned.with_genes(genes), options.within_cohorts)
        advance(1)
        pca = principal_components(values, genes, options.components)
        effects = batch_effects(pca.scores, factors_of(study, covariates, batches), samples)
        study = study.with_warnings([*ranking.notes, *effects.notes], effects.cautions, Rank.INVALID)
        advance(1)
        sample_tree = cluster(values, samples[["sample", "cohort", "label"]])
        gene_tree = cluster(values.T[:MAX_CLUSTERED_GENES], pd.DataFrame({"gene": genes[:MAX_CLUSTERED_GENES]}))
        if len(genes) > (shown := len(gene_tree.leaves)):
            study = study.with_warnings([f"The gene dendrogram shows only the first {shown:,} of the kept genes."])
        advance(1)
        study, sets = _split(study, aligned, covariates[balanced], options.every) if options.split else (study, None)
        advance(1)

    ids = samples[["sample", "cohort"]]
    tables = {
        "genes.csv": ranking.genes.join(pca.loadings, on="gene"),
        "components.csv": pd.DataFrame(pca.variance),
        "scores.csv": samples.join(pca.scores),
        "covariates.csv": ids.join(covariates.rename(columns={name: f"{name} (covariate)" for name in ids.columns})),
        "associations.csv": effects.with_components,
        "confounding.csv": effects.with_labels,
        "sample_order.csv": sample_tree.leaves,
        "gene_order.csv": gene_tree.leaves,
        "sample_merges.csv": sample_tree.merges,
        "gene_merges.csv": gene_tree.merges,
        **({} if sets is None else {"split.csv": sets}),
    }
    found = Exploration(
        genes, ranking, pca.variance, None if sets is None else split_folders(study, sets["set"], for_find)
    )
    settings = options.settings | {"batch": batches, "strata": balanced}
    return ExploreResult(found, describe_run(options, study, settings), tables, given)


def _with_outcome_as_covariates(read: Study) -> tuple[Study, list[str], list[str]]:
    """The study, those covariates, and the options by which ``find`` reads the outcome from the split's folders."""
    study = without_outcome(read)
    match read.outcome:
        case Survival(time=time):
            # The user's column may be coded in any way, so the events as 1 and 0 get another name.
            names = {"event": f"{time}_event", "time": time}
            study = study.with_cohorts(
                replace(c, covariates=c.covariates.assign(**{name: c.samples[own] for own, name in names.items()}))
                for c in study.cohorts
            )
            note = f"The covariate {quoted(names['event'])} is 1 for an event, and 0 for a censored time."
            return study.with_warnings([note]), [*names.values()], [f"--time={time}", f"--event={names['event']}"]
        case Trait(name=name):
            return study, [name], [f"--trait={name}", *["--uncensored"] * ("uncensored" in dict(read.settings))]
        case Classes(labels=labels):
            return study, [], [f"--classes={label}" for label in labels]
    return study, [], []


def _samples_to_explore(study: Study) -> Study:
    source = study.cohorts[0].source
    study = only_classed(study)
    if not MIN_SAMPLES <= len(study) <= MAX_SAMPLES:
        raise InputError(
            f"{source}: the study has {counted(len(study), 'sample')}, and explore takes {MIN_SAMPLES} to "
            f"{MAX_SAMPLES:,}. {'Add samples' if len(study) < MIN_SAMPLES else 'Explore it in parts'}."
        )
    return study


def _split(study: Study, aligned: Study, strata: pd.DataFrame, every: int) -> tuple[Study, pd.DataFrame | None]:
    """A duplicate or a hidden pair is worth seeing in the trees, but could stand on both sides of a split."""
    try:
        check_no_duplicates(aligned)
    except InputError as error:
        hint = "" if study.case else " An empty label leaves a sample out only with --case."
        return study.with_warnings(cautions=[f"No split was made. {error}{hint}"]), None
    try:
        check_no_hidden_pairs(study, study)
    except InputError as error:
        return study.with_warnings(cautions=[f"No split was made. {error}"]), None
    split = systematic_split(study, strata, every)
    return study.with_warnings(renaming_notes(study), [*pairing_cautions(study, study), *split.cautions]), split.samples
