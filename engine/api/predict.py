"""``predict``: scores new samples with a locked signature."""

from dataclasses import dataclass, replace

import pandas as pd

from genesift.engine.api.command import as_device, as_locked, command
from genesift.engine.api.options import PredictOptions
from genesift.engine.data.covariates import given_covariates
from genesift.engine.data.outcome import TwoClasses, as_labels
from genesift.engine.data.outcome_choice import with_horizon
from genesift.engine.data.scaler import check_prevalence
from genesift.engine.data.study import COHORT
from genesift.engine.errors import InputError, Rank, ranked
from genesift.engine.evaluation.added_value import added_when_locked
from genesift.engine.evaluation.discovery import refit_genes
from genesift.engine.evaluation.published import beside_signature
from genesift.engine.io.published_panels import each_panel
from genesift.engine.io.training import rereadable
from genesift.engine.methods.registry import strategy_class
from genesift.engine.model.new_samples import read_new, with_outcome, with_reference
from genesift.engine.model.predictions import apply_signature, as_written, checked_scaling
from genesift.engine.model.signature import NO_GENES, Signature
from genesift.engine.model.strategy import Context
from genesift.engine.progress import progress_bar
from genesift.engine.reporting.outcomes import report_for
from genesift.engine.reporting.page import Block
from genesift.engine.reporting.predict import (
    PredictDetails,
    chance_cautions,
    inversion_cautions,
    locked_sentences,
    predict_answer,
    predict_report,
    prediction_sentences,
)
from genesift.engine.reporting.result import Result, describe_run
from genesift.engine.stats.metrics import (
    PredictiveValues,
    Validation,
    expected_predictive_values,
    with_prevalence,
    with_rank_sums,
)
from genesift.engine.stats.outcome_models import performance


@dataclass(frozen=True, eq=False, repr=False)
class PredictResult(Result[PredictDetails]):
    _procedure: list[str]
    """The methods paragraph, from reading the data to the predictions."""

    @property
    def predictions(self) -> pd.DataFrame:
        return self.tables["predictions.csv"]

    def report(self) -> list[Block]:
        return predict_report(self.details, self.run, self.predictions)

    def _answer(self) -> list[Block]:
        return predict_answer(self.details, self.run, self.predictions)

    def _methods(self) -> list[str]:
        prevalence = self.run.settings["prevalence"]
        return [*self._procedure, *prediction_sentences(self.details, prevalence)]


@command(PredictOptions)
def predict(options: PredictOptions) -> PredictResult:
    """Score new samples, and validate the signature where their outcome is known. Labels never affect a score.

    ``signature`` may also be a ``Signature``, and ``data`` and ``reference`` a study or what ``make_study`` takes.
    Sample sheets are optional. ``case`` and ``control`` are needed only if they are not the signature's.
    """
    locked, data = as_locked(options.signature), rereadable(options.data)
    signature, seed = locked.signature, options.seed
    if not signature.genes:
        raise InputError(f"The signature {NO_GENES}")
    scaling = checked_scaling(signature, options.scaling, options.reference is not None)
    check_prevalence(options.prevalence, scaling, signature.outcome)
    panels, published = [] if options.panel is None else each_panel(options.panel), None
    study = read_new(data, options.reading, options.progress, signature, scaling)
    study = with_horizon(
        with_outcome(study, signature, options.case, options.control, options.classes), options.horizon
    )
    study, references, settings, inputs = with_reference(
        study, data, options.reference, options.reading, options.progress, signature
    )
    clinical = given_covariates(study, options.covariates, options.categorical)

    study, table, missing = apply_signature(signature, study, scaling, references, mixed=options.mixed)
    table = with_prevalence(table, signature.case_share, prevalence := options.prevalence)
    validation = performance(table, study.outcome, seed, prevalence)
    expected, notes = _expected(signature, scaling, options, labelled=validation is not None)
    study, refitted, added = study.with_warnings(notes), None, None
    study = replace(
        study, cautions=(*ranked(Rank.INVALID, inversion_cautions(validation, study.outcome)), *study.cautions)
    )
    on_batch = report_for(study.outcome).batch_cautions(as_written(table, study))
    study = study.with_warnings(cautions=[*chance_cautions(signature, validation), *on_batch], rank=Rank.CONCLUSION)
    if options.refit:
        strategy = strategy_class(signature.strategy).refitting(signature.model)
        with progress_bar("Refitting", len(study.cohorts), options.progress) as advance:
            again, notes = refit_genes(signature, strategy, study, Context(seed, as_device("cpu"), advance))
        refitted, study, ids = performance(again, study.outcome, seed), study.with_warnings(notes), ["cohort", "sample"]
        table = table.merge(again[[*ids, "score"]], "left", ids, suffixes=("", "_refitted"))
    if clinical:
        added, scores, notes = added_when_locked(study, table, clinical, seed)
        study, table = study.with_warnings(notes), table.join(scores)
    if panels:
        published, table, study = beside_signature(panels, study, table, seed)
        inputs = [*inputs, *dict.fromkeys(file for panel in panels for file in panel.inputs)]
        settings["panel"] = [panel.source for panel in panels]

    details = PredictDetails(
        genes=signature.genes,
        missing_genes=missing,
        validation=with_rank_sums(validation, table) if isinstance(validation, Validation) else validation,
        expected=expected,
        seed=seed,
        signature_scaling=signature.scaling,
        refitted=refitted,
        covariates=added,
        published=published,
        scaling=scaling,
        scored=report_for(study.outcome).scored(study, table, signature.genes),
    )
    settings |= options.settings | {"signature": locked.setting, "strategy": signature.strategy, "scaling": scaling}
    settings |= {"covariates": clinical and clinical.names, "categorical": as_labels(options.categorical)}
    classes = {"case": options.case, "control": options.control, "classes": options.classes}
    settings |= {name: as_labels(given) for name, given in classes.items() if given is not None}
    return PredictResult(
        details,
        describe_run(options, study, settings, inputs=[*locked.inputs, *inputs]),
        {"predictions.csv": as_written(table, study)},
        locked_sentences(signature, study, scaling, references),
    )


def _expected(
    signature: Signature, scaling: str, options: PredictOptions, *, labelled: bool
) -> tuple[PredictiveValues | None, list[str]]:
    """The PPV and NPV that the signature's own validation gives at ``--prevalence``, and notes on them."""
    if options.prevalence is None:
        return None, []
    if signature.scaling == COHORT:
        return None, ["No expected PPV or NPV is given, because the validation used cohort scaling."]
    if not signature.held_out_calls:
        note = "There is no PPV or NPV: the signature was not validated, and no sample has a label."
        return None, [] if labelled else [note]
    note = f"The expected PPV and NPV come from validation with {signature.scaling} scaling."
    cohorts = signature.held_out_cohorts or [signature.held_out_calls]
    values = expected_predictive_values(cohorts, TwoClasses(), options.prevalence, options.seed)
    return values, [] if scaling == signature.scaling else [note]
