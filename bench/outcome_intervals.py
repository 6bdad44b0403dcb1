"""Whether what ``find`` and ``predict`` report of survival, a trait or several classes holds in new cohorts."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.measure import Figure
from genesift.engine.data.outcome_choice import with_horizon
from genesift.engine.data.scaler import with_scaling
from genesift.engine.data.splits import OuterFolds
from genesift.engine.data.study import Cohort
from genesift.engine.data.survival import follow_up, signed_times
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.evaluation.discovery import discover
from genesift.engine.evaluation.evaluator import Procedure
from genesift.engine.methods.baselines import Ttest
from genesift.engine.model.predictions import prediction_table
from genesift.engine.model.strategy import Context
from genesift.engine.stats.outcome_models import performance
from genesift.engine.stats.survival import hazard_ratio, horizon_auc
from tests.engine.populations import KINDS, Population

STUDIES, HORIZON = 100, 6.0
NEW_COHORTS, NEW_SAMPLES = 20, 200


class Design(NamedTuple):
    cohorts: int
    samples: int
    effect: float = 0.0
    spread: float = 0.0
    censoring: float = 0.5

    def __str__(self):
        signal = f"d {self.effect:g}" + f" ± {self.spread:.0%}" * bool(self.spread) if self.effect else "noise"
        return f"{self.cohorts} × {self.samples}, {signal}" + ", mostly censored" * (self.censoring > 1)


DESIGNS = [
    Design(1, 60),
    Design(3, 40),
    Design(1, 80, 0.4),
    Design(3, 40, 0.4, 0.5),
    Design(6, 30, 0.5, 0.5),
    Design(1, 150, 0.5, censoring=6),
]


def _new_cohort(population, outcome):
    """Without the checks of ``make_study``, which would take most of the time."""
    values, sheet = population.cohort("new", NEW_SAMPLES)
    if population.kind == "survival":
        y = signed_times(sheet["months"].to_numpy(), sheet["died"].to_numpy() == 1)
    else:
        y = sheet["fev1"].to_numpy() if population.kind == "trait" else outcome.encode(sheet["label"])
    samples = pd.DataFrame({"sample": sheet.index, "patient": sheet.index, "cohort": "new", "y": y})
    return Cohort("new", "", values.columns, values.to_numpy(), samples, samples[[]])


def _scored(predictor, cohort):
    return predictor.apply(predictor.scaler.transform(cohort, predictor.scaler.scaling))


def _truths(kind, predictor, cohorts):
    """The final predictor's metrics in large new cohorts."""
    outcome, pairs = predictor.outcome, [(_scored(predictor, cohort).score, cohort.y) for cohort in cohorts]
    truths = {"metric": np.mean([outcome.metric(*pair) for pair in pairs])}
    score, y = map(np.concatenate, zip(*pairs, strict=True))
    if kind == "survival":
        truths["hazard_ratio"] = np.exp(np.mean([hazard_ratio(s, *follow_up(y)).coefficient for s, y in pairs]))
        truths["horizon_auc"] = np.mean([horizon_auc(s, *follow_up(y), HORIZON) for s, y in pairs])
    elif kind == "trait":
        truths |= {"mae": np.abs(score - y).mean(), "rmse": np.sqrt(np.mean((score - y) ** 2))}
    else:
        right, top = score.argmax(axis=1) == y, 1 / np.exp(score - score.max(axis=1)[:, None]).sum(axis=1)
        truths |= {"accuracy": right.mean(), "balanced_accuracy": np.mean([right[y == k].mean() for k in range(3)])}
        return truths, top.mean() - right.mean()
    return truths, np.nan


def _covered(found, truths, lead=""):
    estimates = {name: getattr(found.errors if name in ("mae", "rmse") else found, name) for name in truths}
    return {lead + name: one.low <= truths[name] <= one.high for name, one in estimates.items() if one.defined}


def simulate(kind, design, seed, device):
    """Of one study: whether each interval holds its truth."""
    shift = 0.5 * (design.cohorts > 1)
    population = Population(kind, seed, 120, 9, design.effect, design.spread, shift, design.censoring)
    study = with_scaling(population.study(population.cohorts([design.samples] * design.cohorts), patient="none"), None)
    study = with_horizon(study, HORIZON if kind == "survival" else None)
    discovery = discover(Procedure(Ttest(), ThresholdRule()), study, OuterFolds(study).splits(0), Context(0, device))
    found, signature = next(iter(discovery.panels.values())).validation, discovery.signature
    new = [_new_cohort(population, study.outcome) for _ in range(NEW_COHORTS)]
    truths, overconfidence = _truths(kind, signature, new)
    row = {**_covered(found, truths), "below": truths["metric"] < found.metric.low, "overconfidence": overconfidence}
    if kind == "classes":
        row["optimism"] = found.accuracy.value - truths["accuracy"]
    if kind == "survival" and not design.effect and found.log_rank:
        row["log-rank p < 0.05"] = found.log_rank.p < 0.05
    if design.cohorts == 1:
        # Every cohort is then from one population, in which a locked signature has that truth.
        cohort = new[0].take(np.arange(NEW_SAMPLES) < design.samples)
        table = prediction_table(signature, cohort.samples, _scored(signature, cohort), None)
        row |= _covered(performance(table, study.outcome, 0), truths, "locked ")
    return row


def outcome_intervals(setting, studies=STUDIES, kinds=KINDS):
    print("Shares covered, but for: truth below the interval; the highest probability less the true accuracy")
    print("(overconfidence); and the reported less the true accuracy (optimism).")
    for kind in kinds:
        designs = [design for design in DESIGNS if kind == "survival" or design.censoring < 1]
        seeds = range(setting.seed, setting.seed + studies)
        rows = {
            d: pd.DataFrame([simulate(kind, d, seed, setting.device) for seed in seeds]).astype(float).mean()
            for d in designs
        }
        table, signal = pd.DataFrame(rows.values(), list(map(str, designs))), np.array([d.effect > 0 for d in designs])
        print(table.dropna(axis=1, how="all").T.round(3).to_string(na_rep=""), flush=True)
        yield Figure(f"{kind}: metric covered on noise, worst design", 100 * table["metric"][~signal].min(), "%", 93)
        yield Figure(f"{kind}: metric covered with signal, worst design", 100 * table["metric"][signal].min(), "%", 85)
        yield Figure(f"{kind}: truth below the interval, worst design", 100 * table["below"].max(), "%", at_most=4)
