"""``de``: differential expression in each cohort, and the genes on which cohorts agree."""

from dataclasses import replace

import pandas as pd

from genesift.engine.api.command import as_device, command
from genesift.engine.api.options import DeOptions, SharedByOptions
from genesift.engine.data.classes import Classes
from genesift.engine.data.composition import corrected_apart
from genesift.engine.data.confounders import with_adjustment
from genesift.engine.data.study import Study
from genesift.engine.data.survival import Survival
from genesift.engine.data.trait import Trait
from genesift.engine.errors import Rank
from genesift.engine.io.leakage import check_no_duplicates
from genesift.engine.io.shared_genes import comparable, overlap_cautions
from genesift.engine.io.shared_patients import shared_patient_cautions
from genesift.engine.io.training import as_study, for_training, ignoring_omics, with_scale_caution
from genesift.engine.options.declaration import changed
from genesift.engine.options.groups import MOST
from genesift.engine.progress import progress_bar
from genesift.engine.reporting.de import DeResult
from genesift.engine.reporting.gene_names import with_names
from genesift.engine.reporting.result import describe_run
from genesift.engine.stats.class_differences import ClassDifferences, class_differences
from genesift.engine.stats.gene_effects import (
    Advance,
    DifferentialExpression,
    class_effects,
    few_events_cautions,
    survival_effects,
    trait_effects,
)
from genesift.kernels.devices.base import Device


@command(DeOptions)
def de(options: DeOptions) -> DeResult:
    """Test every gene within each cohort: log2 fold change, moderated t, p, and Benjamini–Hochberg q.

    Patients with both classes are compared with themselves. Several cohorts also get a random-effects meta-analysis.
    ``trait`` gives slopes, ``classes`` a moderated F, and ``time`` with ``event`` a Cox model for each gene.

    ``data`` may also be a study, or what ``make_study`` takes.
    """
    study = with_scale_caution(for_training(as_study(options.data, options.reading, options.progress))[0])
    # These say how a signature treats a class that a cohort lacks.
    lacks = study.outcome.cohort_notes({cohort.name: cohort.y for cohort in study.cohorts})
    study = replace(study, notes=tuple(note for note in study.notes if note not in lacks))
    study = with_adjustment(ignoring_omics(study, "de"), options.adjust)
    study = study.with_warnings(cautions=overlap_cautions(study))
    check_no_duplicates(aligned := comparable(study))
    study = study.with_warnings(cautions=shared_patient_cautions(aligned), rank=Rank.INVALID)
    study = corrected_apart(study)
    device = as_device(options.device)
    with progress_bar("Testing", len(study.cohorts), options.progress) as advance:
        shared = study.majority_genes if options.shared_by == MOST else study.with_shared_genes().genes
        found = _tested(study, shared, advance, device)
    tables = {"de.csv": found.by_cohort, "genes.csv": with_names(found.consensus, study)}
    if isinstance(found, ClassDifferences):
        tables |= {"de_pairs.csv": found.pairs_by_cohort, "pairs.csv": found.pairs}
    elif found.cox:
        study = study.with_warnings(cautions=few_events_cautions(study), rank=Rank.LIMITATION)
    # Linear models are fitted on the CPU, though a device that is asked for must exist.
    used = device if isinstance(study.outcome, Survival) else as_device("cpu")
    settings = options.settings | {"adjust": study.adjustment.setting} | changed(options, SharedByOptions)
    return DeResult(found, describe_run(options, study, settings, used.description), tables)


def _tested(
    study: Study, shared: pd.Index, advance: Advance, device: Device
) -> DifferentialExpression | ClassDifferences:
    match study.outcome:
        case Survival():
            return survival_effects(study, shared, advance, device)
        case Trait():
            return trait_effects(study, shared, advance)
        case Classes(labels=labels):
            return class_differences(study, labels, shared, advance)
    return class_effects(study, shared, advance)
