"""``find``: a signature, and held-out figures for the whole procedure that found it."""

import operator
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genesift.engine.commands.inputs import (
    Data,
    as_device,
    as_training,
    check_out,
    ignoring_side_tables,
    pop_reading,
)
from genesift.engine.commands.nulls import add_null, add_permutations, permutation_null, random_panel_null
from genesift.engine.errors import InputError, check_choice, check_count
from genesift.engine.names import counted, listing
from genesift.engine.progress import progress_bar
from genesift.engine.reports.blocks import Block
from genesift.engine.reports.find import find_report
from genesift.engine.results.result import Result, as_json, make_summary
from genesift.engine.signatures import files
from genesift.engine.signatures.calls import as_written, uncalled_note, unused_predictions
from genesift.engine.signatures.scaling import COHORT, FROZEN, SCALINGS, choose_scaling
from genesift.engine.signatures.signature import Signature
from genesift.engine.signatures.threshold import THRESHOLD_RULES
from genesift.engine.strategies.base import Context
from genesift.engine.strategies.registry import make_strategy
from genesift.engine.studies.study import Study
from genesift.engine.sweeps.completion import Hardware
from genesift.engine.sweeps.grid import MAX_TASKS
from genesift.engine.validation.figures import figures
from genesift.engine.validation.folds import VALIDATIONS, holds_out_cohorts, outer_folds
from genesift.engine.validation.procedure import MAX_SIZE, Outcome, Procedure, run_procedure, score_samples
from genesift.engine.validation.random_panels import MAX_PANELS, PANELS
from genesift.kernels.devices.base import Device

WEAK_AUC = 0.6
"""A held-out cohort below this is named in a caution."""


@dataclass(frozen=True, eq=False, repr=False)
class FindResult(Result):
    signature: Signature

    @property
    def genes(self) -> list[str]:
        return list(self.signature.genes)

    @property
    def predictions(self) -> pd.DataFrame:
        """Each sample's score and call from the fold that held it out."""
        return self.tables["predictions.csv"]

    @property
    def auc(self) -> float | None:
        """The mean held-out AUC, or None without validation."""
        auc: float | None = (self.summary["validation"] or {}).get("auc")
        return auc

    def report(self) -> list[Block]:
        return find_report(self.summary, self.tables["genes.csv"])

    def _other_files(self) -> dict[str, str]:
        return {files.FILE_NAME: as_json(files.to_record(self.signature))}


def find(
    data: Data,
    *,
    strategy: str = "rdfs",
    size: int | None = None,
    seed: int = 0,
    validate: str = "auto",
    scaling: str | None = None,
    threshold: str = "youden",
    panels: int = PANELS,
    permutations: int = 0,
    device: str | Device = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **options: Any,
) -> FindResult:
    """Find a signature on all the samples, and repeat the whole procedure in folds to see how it holds.

    Args:
        data: A study, or what ``read_study`` takes.
        strategy: ``"rdfs"``, ``"probit"``, ``"forest"``, a baseline such as ``"ttest"``, or one that was registered.
        size: The most genes that the signature may have.
        seed: Fixes the result, on any device.
        validate: ``"auto"`` holds out each cohort if there are three, and otherwise five folds of the patients.
            ``"none"`` skips that.
        scaling: How the signature scales new samples: ``"frozen"`` (the default for one cohort) or ``"cohort"``.
        threshold: ``"youden"`` or ``"f-score"``, on the training samples.
        panels: How many random panels of the same size are refitted on the same folds.
        permutations: How many times the whole procedure is repeated on permuted labels. They are stored in
            ``out`` as they finish, so the same call resumes them.
        device: ``"auto"``, ``"cpu"`` or ``"cuda"``.
        workers: A local cluster for the permutations, as for ``compare``.
        scheduler: Or the address of one to join.
        out: A folder for the result files. Without it, nothing is written.
        overwrite: Replace the results of an earlier run in that folder.
        progress: Show progress bars in a terminal or a notebook.
        options: Those of ``read_study`` if ``data`` is not a study, such as ``case``; and the strategy's. For
            ``rdfs`` they are ``runs`` (10), ``branches`` (200), ``candidates`` (1000) and ``keep``. For ``forest``
            they are ``trees`` (500), ``criterion``, ``engine``, ``repeats`` (10) and the stages' options.
            ``probit`` has ``sizes`` (``"50-250"``).
    """
    reading = pop_reading(options)
    method, seed = make_strategy(strategy, options), operator.index(seed)
    check_choice("validate", validate, VALIDATIONS)
    check_choice("threshold", threshold, THRESHOLD_RULES)
    check_choice("scaling", scaling or COHORT, SCALINGS)
    check_count("size", 1 if size is None else size, 1, MAX_SIZE)
    check_count("panels", panels, 0, MAX_PANELS)
    check_count("permutations", permutations, 0, MAX_TASKS)
    if permutations and validate == "none":
        raise InputError("--permutations tests the held-out AUC, so it cannot go with --validate none.")
    hardware = Hardware(device, workers, scheduler)
    check_out(out, overwrite)
    study, one_class = as_training(data, reading, progress)
    if not method.reads_side_tables:
        study = ignoring_side_tables(study, f"the {method.name} strategy")
    procedure = Procedure(method, size, choose_scaling(study, scaling), threshold)
    folds = outer_folds(study, seed) if validate == "auto" else {}

    # These are stored as they finish and the search is not, so they go first: a fault in them then loses nothing.
    folder = None if out is None else Path(out)
    permuted = (
        permutation_null(procedure, study, seed, permutations, hardware, folder, progress) if permutations else None
    )
    place = as_device(device, method.kernels)
    with progress_bar("Searching", len(folds) + 1, progress) as advance:
        outcome = run_procedure(procedure, study, folds, Context(seed, place, advance))
    settings = {"strategy": method.name, "strategy_version": method.version, **asdict(method), "size": size}
    settings |= {"seed": seed, "validate": validate, "scaling": procedure.scaling, "threshold": threshold}
    settings |= {"panels": panels, "permutations": permutations}
    if (workers or scheduler) and not permutations:
        study = study.remarking(["No cluster was used: find spreads only its --permutations over workers."])
    with progress_bar("Fitting", 1, progress) as advance:
        result = _collect(procedure, study, one_class, outcome, Context(seed, place, advance), settings)
    if result.auc is not None and panels:
        chosen = outcome.fold_genes[outcome.fold_genes["panel"] == next(iter(outcome.held_out))]
        add_null(
            result,
            "random_panels",
            random_panel_null(procedure, study, folds, chosen, panels, Context(seed, place), progress),
        )
    if result.auc is not None and permuted:
        add_permutations(result, *permuted)
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result


def _collect(
    procedure: Procedure, study: Study, one_class: Study, outcome: Outcome, context: Context, settings: dict[str, Any]
) -> FindResult:
    panels, findings = outcome.search.panels(procedure.size), outcome.search.findings(procedure.size, context)
    signature = procedure.lock(study, panels[0], context)
    scheme = {"scheme": "cohorts" if holds_out_cohorts(study) else "folds"}
    validations = {name: scheme | (figures(table, context.seed) or {}) for name, table in outcome.held_out.items()}
    validation = validations.get(panels[0].name)

    if validation:
        table = outcome.held_out[panels[0].name]
        table = table.assign(**{f"score_{panel.name}": outcome.held_out[panel.name]["score"] for panel in panels[1:]})
    else:
        table = score_samples(signature, study, np.ones(len(study), bool)).assign(fold="training")
    cautions = [*_validation_cautions(study, validation), *findings.cautions, *panels[0].cautions]
    study = study.remarking(uncalled_note(table), cautions)
    unseen, unscored = unused_predictions(signature, one_class)
    study = study.remarking(unscored)

    genes = pd.DataFrame(
        {"gene": signature.genes, "direction": signature.directions, "log2_fold_change": signature.fold_changes}
    )
    genes = genes.assign(**signature.model.gene_columns()).join(findings.genes, on="gene")
    found: dict[str, Any] = {
        "genes": signature.genes,
        "validation": validation,
        "panels": {
            panel.name: {
                "description": panel.description,
                "genes": panel.genes,
                "validation": validations.get(panel.name),
            }
            for panel in panels
        },
        "nulls": {},
        "search": findings.summary | {"account": findings.account},
        "shared_genes": len(study.cohorts[0].genes),
        "seed": context.seed,
    }
    tables = {
        "genes.csv": genes,
        "predictions.csv": as_written(pd.concat([table, *unseen]), study),
        "fold_genes.csv": outcome.fold_genes,
        **findings.tables,
    }
    if equation := signature.equation():
        terms = {"term": ["(intercept)", *signature.genes], "coefficient": [equation.intercept, *equation.coefficients]}
        tables["equation.csv"] = pd.DataFrame(terms)
        units = "as given" if signature.scaling == FROZEN else f"{signature.units}, within each cohort"
        found["equation"] = {"intercept": equation.intercept, "units": units}
    return FindResult(make_summary("find", study, found, settings, context.device.description), tables, signature)


def _validation_cautions(study: Study, validation: dict[str, Any] | None) -> list[str]:
    if not validation:
        return ["Nothing was held out. predictions.csv scores the training samples, and says nothing of new ones."]
    if validation["auc"] is None:
        return ["No fold held out both classes of one cohort, so there is no held-out AUC."]
    cautions = []
    if validation["auc_interval"][0] <= 0.5:
        cautions.append("The held-out AUC is not clearly above 0.5. These genes may be no better than chance.")
    elif weak := [
        entry["cohort"] for entry in validation["cohorts"] if (entry["auc"] is not None and entry["auc"] < WEAK_AUC)
    ]:
        cautions.append(f"The held-out AUC is under {WEAK_AUC} in {listing(weak)}.")
    if not holds_out_cohorts(study):
        cautions.append(
            f"With {counted(len(study.cohorts), 'cohort')}, the held-out samples were measured alongside the "
            "training ones. Expect less from a new cohort."
        )
    return cautions
