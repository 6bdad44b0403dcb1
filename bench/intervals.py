"""Whether ``find``'s 95% intervals hold what its final signature does in new cohorts, on simulated studies."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import genesift
from bench.measure import Figure
from bench.tasks import two_class_tasks
from genesift.engine.data.outcome import TwoClasses
from genesift.engine.data.scaler import with_scaling
from genesift.engine.data.splits import OuterFolds, Split
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.evaluation.evaluator import Procedure, evaluate
from genesift.engine.io.training import training_study
from genesift.engine.methods.registry import make_strategy
from genesift.engine.model.strategy import Context
from genesift.engine.stats.bootstrap import Bootstrap, compare_scores, mean_of_cohorts
from genesift.engine.stats.metrics import validate

STUDIES, GENES, PLANTED = 400, 300, 10
SIZES = 10, 3
"""Of the signature, and of the rival from which its difference is taken. Both are t-test panels."""
NEW_COHORTS, NEW_SAMPLES = 200, 400
_NAMES = pd.Index([f"G{k:03}" for k in range(GENES)])


class Design(NamedTuple):
    cohorts: int
    cases: int
    controls: int
    effect: float = 0.0
    """Of each planted gene, in standard deviations."""
    spread: float = 0.0
    """The standard deviation of that effect between cohorts, as a share of it. Half its variance is common to genes."""

    def __str__(self):
        signal = f"d {self.effect:g}" + f" ± {self.spread:.0%}" * bool(self.spread) if self.effect else "noise"
        return f"{self.cohorts} × ({self.cases} + {self.controls}), {signal}"

    def means(self, random, levels, count):
        """Cohorts × (controls, cases) × genes. Where there are several, each platform shifts each gene."""
        means = levels + np.repeat(random.normal(0, 0.5 * (self.cohorts > 1), (count, 1, GENES)), 2, axis=1)
        deviations = (random.normal(size=(count, 1)) + random.normal(size=(count, PLANTED))) / np.sqrt(2)
        means[:, 1, :PLANTED] += self.effect * (1 + self.spread * deviations)
        return means


DESIGNS = [
    Design(1, 30, 30),
    Design(1, 5, 250),
    Design(1, 5, 5),
    Design(3, 20, 20),
    Design(1, 30, 30, 0.5),
    Design(1, 30, 30, 0.9),
    Design(1, 10, 190, 0.8),
    Design(2, 25, 25, 0.6, 0.5),
    Design(3, 20, 20, 0.6),
    Design(3, 30, 30, 0.6, 0.7),
    Design(5, 20, 20, 1.0, 0.5),
    Design(10, 15, 15, 0.3, 1.0),
]


class Truth(NamedTuple):
    """A predictor's metrics in each of many new cohorts, without sampling error."""

    auc: np.ndarray
    sensitivity: np.ndarray
    specificity: np.ndarray


def _study(means, y, random):
    cohorts = {}
    for k, own in enumerate(means):
        ids = [f"c{k}s{i:03}" for i in range(len(y))]
        values = pd.DataFrame(own[y] + random.normal(size=(len(y), GENES)), ids, _NAMES)
        cohorts[f"c{k}"] = values, pd.DataFrame({"sample": ids, "label": np.where(y, "case", "control")})
    return genesift.make_study(cohorts, case="case", scale="log", patient="none")


def _truth(predictor, means, noise):
    """Scores are all but linear in the values, and so are normal about those of the class means."""
    values, scaler = np.vstack([means.reshape(-1, GENES), means[0, 0] + noise]), predictor.scaler
    own = values[:, _NAMES.get_indexer(scaler.genes)]
    if sample := scaler.sample if scaler.scaling == "sample" else None:
        own = sample.profile.normalise(own, values[:, _NAMES.get_indexer(sample.profile.anchors)])
    scores = predictor.model.score((sample.scale if sample else scaler.frozen).apply(own))
    controls, cases = (scores[: -len(noise)].reshape(-1, 2).T - predictor.threshold) / scores[-len(noise) :].std()
    return Truth(*special.ndtr([(cases - controls) / np.sqrt(2), cases, -controls]))


def simulate(design, seed, device):
    """The held-out predictions of one study, with a column ``rival``, and the truths of both final predictors."""
    random = np.random.default_rng([seed, *design[:3], round(100 * design.effect)])
    levels, y = random.normal(8, 2, GENES), np.repeat([1, 0], [design.cases, design.controls])
    study = with_scaling(_study(design.means(random, levels, design.cohorts), y, random), None)
    procedure = Procedure(make_strategy("ttest", {}), ThresholdRule(), SIZES)
    *folds, final = evaluate(procedure, [*OuterFolds(study).splits(0), Split.final(study)], Context(0, device))
    tables = [own.predictions().assign(rival=rival.held_out.score) for _, _, (own, rival) in folds]
    means, noise = design.means(random, levels, NEW_COHORTS), random.normal(size=(NEW_SAMPLES, GENES))
    return pd.concat(tables).sort_index(), *(_truth(result.predictor, means, noise) for result in final.results)


def left_out(study, device):
    """For each cohort, the held-out predictions of ``find`` on the others, and its final signature's AUC there."""
    procedure, context = Procedure(make_strategy("ttest", {}), ThresholdRule()), Context(0, device)
    for split in OuterFolds(study).splits(0):
        *folds, final = (
            next(evaluate(procedure, [one], context)).results[0]
            for one in (*OuterFolds(split.training()).splits(0), split)
        )
        yield pd.concat([fold.predictions() for fold in folds]).sort_index(), *final.metrics().values()


def _sketch_width(table):
    """The yardstick: twice the usual variance, or Student's t on three or more cohorts if wider, on the logit scale."""
    cohorts = Bootstrap(table, TwoClasses(), 0).cohorts(table["score"].to_numpy(), pd.factorize(table["fold"])[0])
    auc, replicates, each, *_ = mean = mean_of_cohorts(cohorts, 0)
    if not 1e-9 < auc < 1 - 1e-9:
        return np.ptp(mean.estimate()[1:])
    between = special.stdtrit(len(each) - 1, 0.975) * each.std(ddof=1) / np.sqrt(len(each)) if len(each) > 2 else 0
    reach = max(1.96 * np.sqrt(2) * replicates.std(), between) / (auc * (1 - auc))
    return np.ptp(special.expit(special.logit(auc) + np.array([-reach, reach])))


def judge(table, truth, rival):
    """Of one study: whether each interval holds its truth, and the widths."""
    found = validate(table, TwoClasses(), 0)
    _, (difference, verdict) = compare_scores(table, table[["rival", "score"]].to_numpy().T, TwoClasses(), 0)
    means, (low, high) = Truth(*map(np.mean, truth)), found.metric_prediction_interval or (np.nan, np.nan)
    gap = means.auc - rival.auc.mean()
    return {
        "AUC": found.metric.low <= means.auc <= found.metric.high,
        "below": means.auc < found.metric.low,
        "width": found.metric.high - found.metric.low,
        "sketch": _sketch_width(table),
        "sens.": found.calls["sensitivity"].low <= means.sensitivity <= found.calls["sensitivity"].high,
        "spec.": found.calls["specificity"].low <= means.specificity <= found.calls["specificity"].high,
        "diff.": difference.low <= gap <= difference.high,
        "verdict": verdict != "within noise" and gap * difference.value <= 0,
        "cohort": np.mean((low <= truth.auc) & (truth.auc <= high)) if found.metric_prediction_interval else np.nan,
    }


def figures(designs):
    """``designs`` gives each with its simulated studies."""
    print("Shares covered, but for: truth below the interval, its width, the sketch's, and wrong verdicts.")
    print("cohort: one new cohort's AUC lies in the prediction interval.")
    rows = {}
    for design, studies in designs:
        row = rows[design] = pd.DataFrame([judge(*study) for study in studies]).mean()
        if len(rows) == 1:
            print(f"{'cohorts × (cases + controls)':<32}" + "".join(f"{name:>8}" for name in row.index))
        print(f"{design!s:<32}" + "".join(f"{value:8.3f}" for value in row), flush=True)
    table, signal = pd.DataFrame(rows.values()), np.array([design.effect > 0 for design in rows])
    yield Figure("AUC covered on noise, in the worst design", 100 * table["AUC"][~signal].min(), "%", at_least=93)
    yield Figure("AUC covered with signal, in the worst design", 100 * table["AUC"][signal].min(), "%", at_least=85)
    yield Figure("truth below the interval, in the worst design", 100 * table["below"].max(), "%", at_most=4)
    yield Figure(
        "width over the sketch's, in the worst design", (table["width"] / table["sketch"]).max(), "×", None, 1.2
    )


def _locked_coverage(seed):
    """``predict``'s intervals, for normal scores one standard deviation apart in one cohort."""
    random, auc, found = np.random.default_rng(seed), special.ndtr(0.5**0.5), []
    y = np.arange(60) % 2
    for scores in random.normal(y, size=(STUDIES, len(y))):
        table = pd.DataFrame({"y": y, "score": scores, "called": (scores > 0.5) * 1, "patient": range(len(y))})
        _, low, high = validate(table.assign(cohort="new"), TwoClasses(), 0).metric
        found.append(low <= auc <= high)
    return Figure("a locked signature's AUC covered, 30 + 30", 100 * np.mean(found), "%", at_least=92)


def intervals(setting):
    seeds = range(setting.seed, setting.seed + STUDIES)
    yield from figures((design, (simulate(design, seed, setting.device) for seed in seeds)) for design in DESIGNS)
    yield _locked_coverage(setting.seed)


def new_cohorts(setting):
    """The prediction interval on the real tasks that keep three cohorts when one is left out."""
    rows = []
    for name, given in two_class_tasks().items():
        study = with_scaling(training_study(given)[0], None)
        for table, auc in left_out(study, setting.device) if len(study.cohorts) > 3 else ():
            found = validate(table, study.outcome, 0)
            low, high = found.metric_prediction_interval
            rows.append(
                (name, 1, low <= auc <= high, auc < low, found.metric.low <= auc <= found.metric.high, high - low)
            )
    if rows:
        table = pd.DataFrame(rows, columns=["task", "cohorts", "inside", "below", "in the mean's interval", "width"])
        print(table.groupby("task").agg(dict.fromkeys(table.columns[1:-1], "sum") | {"width": "mean"}).round(2))
        yield Figure("left-out cohorts inside the prediction interval", 100 * table["inside"].mean(), "%", at_least=90)
