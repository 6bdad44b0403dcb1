"""Time to an event, with right censoring. It is evaluated by Harrell's concordance, and called as high or low risk."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from genesift.engine.data.outcome import CASE, CONTROL, NO_CLASS, Decision, Outcome, Target, TrainingScores, Y
from genesift.engine.data.thresholds import ThresholdRule
from genesift.kernels.arrays import Bools, Floats, Ints
from genesift.kernels.lasso.responses import Response, cox
from genesift.kernels.survival.concordance import comparable_pairs, concordance, concordant_pairs, row_concordances
from genesift.kernels.survival.risk_sets import martingale_residuals

RISK_GROUPS = {CASE: "high risk", CONTROL: "low risk", NO_CLASS: ""}
_ROUNDING = 1e-9


class FollowUp(NamedTuple):
    time: Floats
    event: Bools
    """False where the time is censored."""


def follow_up(y: Y) -> FollowUp:
    return FollowUp(np.abs(y), ~np.signbit(y) & ~np.isnan(y))


def signed_times(time: Floats, event: Bools) -> Floats:
    return np.copysign(time, np.where(event, 1.0, -1.0))


@dataclass(frozen=True, kw_only=True, repr=False)
class Survival(Outcome):
    """``y`` is the time, with a minus if it is censored (0 has a sign too), or NaN. A score is a risk."""

    time: str = "time"
    """The column of the sample sheet."""
    event: str = "event"
    """As ``--event`` takes it."""
    horizon: float = np.nan
    """The time by which an event counts in the time-dependent AUC."""
    one_is_censored: bool = field(default=False, compare=False)
    """Whether events were coded 1 and 2. A new sheet that has only 1 is then ambiguous."""

    kind, subject, prediction = "survival", "survival time", "risk group"
    metric_key = metric_name = "concordance"
    group_words = "patients with an event, and as many with longer follow-up"
    unknown_words = "no survival time or no event status"
    flat_cohort_words = "a cohort without events, or in which no patient is followed beyond an event,"
    no_contrast_message = (
        "no cohort has a comparable pair (an event, and a patient with longer follow-up), so survival cannot be "
        "compared. If there are events, name their value, as in --event 'status=dead'."
    )

    def __repr__(self) -> str:
        return f"Survival(time={self.time!r}, event={self.event!r})"

    @property
    def columns(self) -> tuple[str, ...]:
        return self.time, self.event.partition("=")[0]

    def decode(self, calls: Ints) -> list[str]:
        return [RISK_GROUPS[call] for call in calls.tolist()]

    def sample_columns(self, y: Y) -> dict[str, Y]:
        time, event = follow_up(y)
        return {"y": y, "time": time, "event": np.where(self.known(y), event, np.nan)}

    def known(self, y: Y) -> Bools:
        return np.asarray(~np.isnan(y))

    def target(self, y: Y) -> Floats:
        """Martingale residuals: the event less the cumulative hazard. A gene's sum over them is Cox's score."""
        return martingale_residuals(*follow_up(y))

    def response(self, y: Y, target: Target, cohorts: Ints) -> Response:
        return cox(*follow_up(y), cohorts)

    def has_contrast(self, y: Y) -> bool:
        """Whether anyone is known to outlast the first event."""
        time, event = follow_up(y)
        first = time[event].min(initial=np.inf)
        return bool(((time > first) | ((time == first) & ~event)).any())

    def groups(self, y: Y) -> list[Bools]:
        """The events that came sooner than expected, and the rest."""
        known, early = self.known(y), np.zeros(len(y), bool)
        if known.any():
            early[known] = self.target(y[known]) > _ROUNDING
        return [early, known & ~early]

    @property
    def group_names(self) -> tuple[str, ...]:
        return "the patients with early events", "the others"

    def tally(self, y: Y) -> dict[str, int | dict[str, int]]:
        return {"events": int(follow_up(y).event.sum())}

    def horizon_for(self, y: Y) -> float:
        """Unless one is set, the median time of the events, to one digit. That leaves patients on both sides of it."""
        time, event = follow_up(y)
        return float(f"{np.median(time[event]):.1g}") if np.isnan(self.horizon) and event.any() else self.horizon

    def strata(self, y: Y, patients: Ints) -> Ints:
        """Censored patients, then late events, then early ones."""
        event, early = (np.bincount(patients, rows) > 0 for rows in (follow_up(y).event, self.groups(y)[0]))
        return 1 + np.add(event, early, dtype=np.int64)

    def metric(self, scores: Floats, y: Y) -> float:
        return concordance(scores, *follow_up(y))

    def metrics(self, scores: Floats, y: Y) -> Floats:
        return row_concordances(scores, *follow_up(y))

    def weighted_metric(self, scores: Floats, y: Y, weights: Floats) -> Floats:
        shares: Floats = np.array(concordant_pairs(scores, *follow_up(y), weights)) / self.pairs(y)
        return shares

    def pairs(self, y: Y) -> int:
        return comparable_pairs(*follow_up(y))

    def counts(self, y: Y, patients: Ints) -> tuple[int, int]:
        """The patients with an event, and all of them."""
        return len(np.unique(patients[follow_up(y).event])), len(np.unique(patients))

    def null_count(self, fewer: Ints, more: Ints) -> Floats:
        """A rare event is one of a few cases among many controls. Without censoring, the variance is Kendall's."""
        count: Floats = 3 * fewer * (more - 1) / (more + 1 + fewer / 3 + 1)
        return count

    def decision(self, training: TrainingScores, rule: ThresholdRule, *, strict: bool) -> Decision:
        """The risk groups are cut at the median training score. A cut that was chosen on the events would overfit."""
        return Decision(float(np.median(training.scores)))
