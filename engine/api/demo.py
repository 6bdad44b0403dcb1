"""``demo``: ``find`` on a simulated study, whose true genes are known."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.api.command import command
from genesift.engine.api.find import FindResult, find
from genesift.engine.api.options import DemoOptions
from genesift.engine.api.predict import PredictResult, predict
from genesift.engine.io.studies import make_study
from genesift.engine.reporting.find import DemoPatient, patient_blocks
from genesift.engine.reporting.outcomes import report_for
from genesift.engine.reporting.page import Block
from genesift.engine.reporting.repeat import repeat_call
from genesift.engine.reporting.screen import one_screen
from genesift.kernels.draws import task_key

CASE_LABEL, CONTROL_LABEL = "disease", "healthy"
SIZES = (70, 60, 80, 50)
SHIFT = 0.25
"""About half of a planted gene's effect. With far more, no single sample could be called on a new platform."""


class Simulation(NamedTuple):
    cohorts: dict[str, tuple[pd.DataFrame, pd.DataFrame]]
    """Expression and sample sheet, as ``make_study`` takes them."""
    planted: pd.DataFrame
    """Each planted ``gene`` and its ``direction`` in cases."""


def simulate(
    seed: int,
    *,
    sizes: tuple[int, ...] = SIZES,
    genes: int = 2000,
    planted: int = 12,
    effect: float = 0.9,
    shift: float = 1.0,
) -> Simulation:
    """Cohorts on platforms of their own, with nuisance factors, and genes that differ by ``effect`` deviations.

    Each platform moves each gene with a standard deviation of ``shift`` log2 units.
    """
    random = np.random.default_rng(task_key(seed, "simulation"))
    names = np.array([f"GENE{k + 1:0{len(str(genes))}}" for k in range(genes)])
    chosen = np.sort(random.choice(genes, planted, replace=False))
    shifts = np.zeros(genes)
    shifts[chosen] = effect * np.where(random.random(planted) < 2 / 3, 1, -1)
    baseline, loadings = random.uniform(5, 11, genes), random.normal(0, 0.15, (4, genes))

    cohorts = {}
    for number, size in enumerate(sizes, 1):
        y = random.permutation(size) < size * random.uniform(0.35, 0.65)
        biology = np.outer(y, shifts) + random.normal(size=(size, 4)) @ loadings + random.normal(size=(size, genes))
        values = baseline + random.normal(0, shift, genes) + biology * random.uniform(0.4, 0.8, genes)
        ids = pd.Index([f"C{number}-{k + 1:03}" for k in range(size)], name="sample")
        sheet = {"label": np.where(y, CASE_LABEL, CONTROL_LABEL), "age": random.integers(35, 80, size)}
        expression = pd.DataFrame(values.round(3), ids, pd.Index(names, name="gene"))
        cohorts[f"cohort_{number}"] = expression, pd.DataFrame(sheet, ids)
    directions = np.where(shifts[chosen] > 0, "up", "down")
    return Simulation(cohorts, pd.DataFrame({"gene": names[chosen], "direction": directions}))


@dataclass(frozen=True, eq=False, repr=False)
class DemoResult(FindResult):
    """Its summary also has the genes that were planted, those that were recovered, and one new patient's call."""

    patient: PredictResult

    def terminal_report(self) -> list[Block]:
        return one_screen(self._answer(), self.run.serious, patient_blocks(self.details.patient))


@command(DemoOptions)
def demo(options: DemoOptions) -> DemoResult:
    """Simulate four cohorts with planted genes, run ``find`` on them with its defaults, and call one new patient.

    ``out`` also gets the cohorts, under ``study``, and ``patient.csv``, as examples of input.
    """
    cohorts, planted = simulate(options.seed, sizes=(*SIZES, 1), shift=SHIFT)
    _, (patient, truth) = cohorts.popitem()
    found = find(
        make_study(cohorts, case=CASE_LABEL), seed=options.seed, device=options.device, progress=options.progress
    )
    tables = found.tables | {"planted.csv": planted.assign(recovered=planted["gene"].isin(found.genes))}
    for name, (expression, sheet) in cohorts.items():
        tables[f"study/{name}/expression.csv"] = expression.T.reset_index()
        tables[f"study/{name}/samples.csv"] = sheet.reset_index()
    genes = planted["gene"].tolist()
    verdict = {"planted": genes, "recovered": [gene for gene in genes if gene in found.genes]}
    tables["patient.csv"] = patient.T.reset_index()
    called = predict(found.signature, patient, progress=False)
    row, (answer, _) = called.predictions.iloc[0], report_for(found.signature.outcome).answer(called.predictions)
    call = DemoPatient(row["sample"], truth["label"].iloc[0], row["call"], float(row["score"]), answer)
    run = replace(found.run, command=options.command, call=repeat_call(options, options.settings))
    details = replace(found.details, demo=verdict, patient=call)
    return DemoResult(details, run, tables, found.signature, found._sentences, called)
