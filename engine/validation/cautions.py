"""What should be said of held-out figures."""

from typing import Any

from genesift.engine.names import counted, listing
from genesift.engine.signatures.threshold import ThresholdRule
from genesift.engine.studies.study import Study
from genesift.engine.validation.folds import holds_out_cohorts

WEAK_AUC = 0.6
"""A held-out cohort below this is named in a caution."""


def validation_cautions(study: Study, validation: dict[str, Any] | None, rule: ThresholdRule) -> list[str]:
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
    cautions += [
        f"The held-out {name} is {validation[name]:.2f}, short of the {least:g} that the threshold gave on training "
        "samples. Expect the held-out figure."
        for name, least in rule.minimums.items()
        if validation[name] is not None and validation[name] < least
    ]
    if not holds_out_cohorts(study):
        cautions.append(
            f"With {counted(len(study.cohorts), 'cohort')}, the held-out samples were measured alongside the "
            "training ones. Expect less from a new cohort."
        )
    return cautions
