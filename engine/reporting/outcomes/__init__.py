"""What the reports of ``find`` and ``predict`` say for each kind of outcome."""

from typing import Any

from genesift.engine.data.classes import Classes
from genesift.engine.data.outcome import Outcome, TwoClasses
from genesift.engine.data.survival import Survival
from genesift.engine.data.trait import Trait
from genesift.engine.reporting.outcomes.base import OutcomeReport
from genesift.engine.reporting.outcomes.classes import ClassesReport
from genesift.engine.reporting.outcomes.survival import SurvivalReport
from genesift.engine.reporting.outcomes.trait import TraitReport
from genesift.engine.reporting.outcomes.two_classes import TwoClassReport

_REPORTS: dict[type[Outcome], type[OutcomeReport[Any, Any]]] = {
    TwoClasses: TwoClassReport,
    Classes: ClassesReport,
    Survival: SurvivalReport,
    Trait: TraitReport,
}


def report_for(outcome: Outcome) -> OutcomeReport[Any, Any]:
    """Its methods take the validation that ``performance`` gives for this outcome."""
    return _REPORTS[type(outcome)](outcome)
