"""The benchmark tasks of the public data, as studies, and each strategy on those that are not of two classes."""

from functools import partial

import numpy as np
import pandas as pd

import genesift
from bench.measure import Figure, seconds
from genesift.engine.data.confounders import with_adjustment
from genesift.engine.data.scaler import with_scaling
from genesift.engine.data.splits import OuterFolds
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.evaluation.evaluator import Procedure, evaluate, mean_over_folds
from genesift.engine.io.training import as_training
from genesift.engine.methods.registry import make_strategy
from genesift.engine.model.strategy import Context
from tests.datasets import data_folder


def _tasks():
    """Empty without the public data."""
    folder = data_folder()
    if folder is None or not (folder / "tasks.csv").exists():
        return []
    rows = pd.read_csv(folder / "tasks.csv").itertuples()
    return [(task, [folder / task.folder / name for name in task.cohorts.split(";")]) for task in rows]


def _outcome(task, cohorts):
    if task.kind == "multiclass":
        labels = pd.concat(pd.read_csv(cohort / "samples.csv")[task.column] for cohort in cohorts)
        return {"label": task.column, "classes": sorted(labels.dropna().unique())}
    return {
        "binary": {"label": task.column, "case": task.case, "control": task.control},
        "survival": {"time": task.column, "event": task.event},
        "continuous": {"trait": task.column},
    }[task.kind]


def task_tables():
    """Each task as a sweep's [[studies]] table, by its name."""
    return {task.task: {"name": task.task, "data": cohorts, **_outcome(task, cohorts)} for task, cohorts in _tasks()}


def _studies(wanted) -> dict[str, genesift.Study]:
    return {
        task.task: genesift.read_study(*cohorts, **_outcome(task, cohorts), progress=False)
        for task, cohorts in _tasks()
        if wanted(task.kind)
    }


def two_class_tasks() -> dict[str, genesift.Study]:
    return _studies(lambda kind: kind == "binary")


def other_tasks() -> dict[str, genesift.Study]:
    """Survival, numeric traits and several classes."""
    return _studies(lambda kind: kind != "binary")


SIZE = 20
PEERS = {
    "icb_recist": 0.570,
    "tb_three_states": 0.745,
    "icb_os": 0.577,
    "icb_pfs": 0.619,
    "ovarian_os": 0.549,
    "blood_age": 0.343,
    "ovarian_age": 0.206,
}
"""As given with the tasks, and not measured here: a filter with multinomial regression, Coxnet, and the lasso."""
STRATEGIES = {"ttest": {}, "lasso": {}, "mrmr": {}, "forward": {}, "rdfs": {}, "random": {}}


def _held_out(study, name, setting):
    procedure = Procedure(make_strategy(name, STRATEGIES[name]), ThresholdRule(), (SIZE,))
    folds = evaluate(procedure, OuterFolds(study).splits(setting.seed), Context(setting.seed, setting.device))
    return mean_over_folds([fold.results[0].metrics() for fold in folds])


def other_outcomes(setting):
    """Each strategy at 20 genes under default settings, with each cohort held out, and FEV1 in five folds."""
    if not (studies := other_tasks()):
        return
    studies["copd_fev1"] = genesift.read_study(data_folder() / "copd" / "mrna", trait="fev1_pct", progress=False)
    studies = {
        task: with_scaling(with_adjustment(as_training(s, {}, False)[0], None), None) for task, s in studies.items()
    }
    for name in STRATEGIES:
        found = {task: _held_out(study, name, setting) for task, study in studies.items()}
        for task, study in studies.items():
            yield Figure(f"{name}: {task}, {study.outcome.metric_name}", found[task], "")
        target = round(np.mean(list(PEERS.values())), 3) if name == "lasso" else None
        yield Figure(f"{name}: mean of the seven tasks", np.mean([found[task] for task in PEERS]), "", target)


def _ovarian_outcomes():
    """The same samples with each kind of outcome. The classes are cut from age."""
    frames = {}
    for cohort in next(cohorts for task, cohorts in _tasks() if task.task == "ovarian_age"):
        sheet = pd.read_csv(cohort / "samples.csv", index_col="sample").dropna(subset=["age", "os_months", "os_event"])
        halves, thirds = (pd.qcut(sheet["age"], len(names), list(names)).astype(str) for names in ("ab", "abc"))
        sheet = sheet[["age", "os_months", "os_event"]].assign(halves=halves, thirds=thirds)
        frames[cohort.name] = genesift.read_expression(cohort / "expression.csv.gz").loc[sheet.index], sheet
    outcomes = {
        "two classes": {"label": "halves", "case": "b"},
        "survival": {"time": "os_months", "event": "os_event"},
        "a trait": {"trait": "age"},
        "three classes": {"label": "thirds", "classes": "a,b,c"},
    }
    return {name: genesift.make_study(frames, **outcome) for name, outcome in outcomes.items()}


def outcome_times(setting):
    """``find`` in memory, without reading or figures, which would bring the ratios nearer to 1."""
    studies = _ovarian_outcomes() if _tasks() else {}
    for name in STRATEGIES if studies else ():
        find = partial(genesift.find, strategy=name, seed=setting.seed, device=setting.device.kind, progress=False)
        find(studies["two classes"], validate="none", **STRATEGIES[name])
        two, *others = (seconds(partial(find, study, **STRATEGIES[name]), repeats=1) for study in studies.values())
        yield Figure(f"{name}: two classes", two, "s")
        for kind, taken in zip(list(studies)[1:], others, strict=True):
            yield Figure(f"{name}: {kind}, against two classes", taken / two, "×", at_most=1.5)
