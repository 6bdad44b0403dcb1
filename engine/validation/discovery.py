"""The signature on all the samples, together with what the folds say of it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from genesift.engine.signatures.signature import Signature
from genesift.engine.strategies.base import Context, Findings, Panel
from genesift.engine.studies.study import Study
from genesift.engine.validation.figures import CELLS, figures
from genesift.engine.validation.folds import holds_out_cohorts
from genesift.engine.validation.prevalence import with_prevalence
from genesift.engine.validation.procedure import Outcome, Procedure, score_samples


@dataclass(frozen=True, eq=False)
class Discovery:
    signature: Signature
    panels: list[Panel]
    """The first is the signature's."""
    findings: Findings
    validations: dict[str, dict[str, Any]]
    """Each panel's held-out figures, by its name. Empty without folds."""
    predictions: pd.DataFrame
    """Held out, or without folds those of the training samples. Indexed by place in the study."""
    fold_genes: pd.DataFrame

    @property
    def validation(self) -> dict[str, Any] | None:
        return self.validations.get(self.panels[0].name)

    @property
    def auc(self) -> float:
        """NaN where no fold held out both classes of a cohort."""
        auc = (self.validation or {}).get("auc")
        return np.nan if auc is None else float(auc)

    @property
    def summary(self) -> dict[str, Any]:
        panels = {
            name: {"description": description, "genes": genes, "validation": self.validations.get(name)}
            for name, genes, description, *_ in self.panels
        }
        search = self.findings.summary | {"account": self.findings.account}
        return {"genes": self.signature.genes, "validation": self.validation, "panels": panels, "search": search}


def conclude(
    procedure: Procedure, study: Study, outcome: Outcome, prevalence: float | None, context: Context
) -> Discovery:
    panels, findings = outcome.search.panels(procedure.size), outcome.search.findings(procedure.size, context)
    signature = procedure.lock(study, panels[0], context, final=True)
    if not outcome.held_out:
        table = score_samples(signature, study, np.ones(len(study), bool)).assign(fold="training")
        return Discovery(signature, panels, findings, {}, table, outcome.fold_genes)
    scheme = {"scheme": "cohorts" if holds_out_cohorts(study) else "folds"}
    validations = {
        name: scheme | (figures(table, context.seed, prevalence) or {}) for name, table in outcome.held_out.items()
    }
    signature = replace(signature, held_out_calls=tuple(int(validations[panels[0].name][cell]) for cell in CELLS))
    trained = {fold: own.case_share for fold, own in outcome.signatures.items()}
    table = with_prevalence(outcome.predictions, outcome.predictions["fold"].map(trained), prevalence)
    table = table.assign(**{f"score_{panel.name}": outcome.held_out[panel.name]["score"] for panel in panels[1:]})
    return Discovery(signature, panels, findings, validations, table, outcome.fold_genes)
