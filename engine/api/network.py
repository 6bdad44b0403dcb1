"""``network``: the stages before the forests, and how well each stage's genes separate the classes."""

from typing import cast

from genesift.engine.api.command import as_device, command
from genesift.engine.api.options import NetworkOptions
from genesift.engine.data.scaler import with_scaling
from genesift.engine.data.splits import OuterFolds
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.errors import Rank
from genesift.engine.evaluation.discovery import by_panel
from genesift.engine.evaluation.evaluator import Procedure, evaluate
from genesift.engine.io.training import as_training
from genesift.engine.methods.forest.strategy import StageComparison, comparison_table
from genesift.engine.methods.options import merged
from genesift.engine.model.strategy import Context
from genesift.engine.progress import progress_bar
from genesift.engine.reporting.network import NetworkDetails, NetworkResult, StageDetails, stage_account, stage_cautions
from genesift.engine.reporting.result import describe_run
from genesift.engine.stats.metrics import Validation


@command(NetworkOptions)
def network(options: NetworkOptions) -> NetworkResult:
    """Run the stages before stepwise selection, and score a forest on each stage's genes.

    ``data`` may also be a study, or what ``make_study`` takes.
    """
    method, seed, progress = StageComparison(**options.strategy_options), options.seed, options.progress
    study = with_scaling(as_training(options.data, options.reading, progress)[0], options.scaling)
    study.outcome.check_two_classes("network")
    splits = OuterFolds(study).splits(seed) if options.validate == "auto" else []

    device = as_device(options.device, method.kernels)
    with progress_bar("Running the stages", len(splits) + 1, progress) as advance:
        context, procedure = Context(seed, device, advance), Procedure(method, ThresholdRule())
        evaluations = evaluate(procedure, splits, context, every_panel=True) if splits else ()
        panels = by_panel([fold for evaluation in evaluations for fold in evaluation.results], seed)
        # Not by the evaluator, which would also fit a final forest.
        _, stages = next(method.staged([study], context))
        findings = stages.findings(context)
        advance(1)
    with progress_bar("Comparing the stages", 1, progress) as advance:
        validations = {name: (len(one.folds), cast(Validation, one.validation)) for name, one in panels.items()}
        comparison = list(method.compare(study, stages, validations, Context(seed, device, advance)))

    stage_details = StageDetails(summary=findings.summary, account=list(stage_account(findings.summary)))
    details = NetworkDetails(stages.candidates, stage_details, comparison, seed)
    settings = {name: getattr(method, name) for name in merged(options.strategy_groups)} | options.settings
    settings["scaling"] = study.scaling
    study = study.with_warnings(cautions=stage_cautions(findings.summary), rank=Rank.LIMITATION)
    run = describe_run(options, study, settings, device.description, strategies=[method])
    return NetworkResult(details, run, findings.tables | {"comparison.csv": comparison_table(comparison)})
