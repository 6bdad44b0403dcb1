"""The rival that every signature must face: as many genes of largest |t|, on the same folds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from genesift.engine.strategies.base import Context
from genesift.engine.strategies.baselines.ttest import Ttest
from genesift.engine.studies.study import Study
from genesift.engine.validation.differences import compare_scores
from genesift.engine.validation.procedure import Outcome, Procedure, score_samples, training_of
from genesift.kernels.arrays import Bools


def against_ttest(
    procedure: Procedure, study: Study, folds: Mapping[str, Bools], outcome: Outcome, context: Context
) -> dict[str, Any] | None:
    """The t-test panel's ``auc``, and the signature's ``difference`` from it."""
    scores, study = [], replace(study, required=())
    for fold, held in folds.items():
        rival = procedure._replace(strategy=Ttest(), size=len(outcome.signatures[fold].genes))
        training = training_of(study, held)
        (panel,) = next(rival.search([training], context)).panels(rival.size)
        scores.append(score_samples(rival.lock(training, panel, context), study, held)["score"])
    table = outcome.predictions.assign(rival=pd.concat(scores))
    found = compare_scores(table, {"auc": "rival", "signature": "score"}, context.seed)
    return found and {name: value for name, value in found.items() if not name.startswith("signature")}
