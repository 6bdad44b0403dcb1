"""A permutation must give the metric that the plain evaluator gives, however it is computed."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import genesift
from genesift.engine.data.confounders import with_adjustment
from genesift.engine.data.scaler import with_scaling
from genesift.engine.data.splits import PERSON, OuterFolds
from genesift.engine.data.thresholds import ThresholdRule
from genesift.engine.evaluation.evaluator import Procedure, evaluate
from genesift.engine.evaluation.permutations import Permuted, in_batches, permuted_metrics
from genesift.engine.io.training import as_training
from genesift.engine.methods.baselines import Forward, Mrmr, Random, Ttest
from genesift.engine.methods.lasso import Lasso
from genesift.engine.methods.rdfs import Rdfs
from genesift.engine.methods.shortlist import Shortlist
from genesift.engine.methods.tsp import Tsp
from genesift.engine.model.strategy import Context
from genesift.kernels.devices.cpu import CpuDevice
from genesift.kernels.devices.selection import select_device
from tests.engine.studies import frames
from tests.kernels.emulation import StrictDevice

OUTCOMES = {
    "two classes": {"case": "disease"},
    "trait": {"trait": "weight"},
    "survival": {"time": "months", "event": "died"},
    "three classes": {"label": "state", "classes": ["a", "b", "c"]},
}
DESIGNS = [((26, 22, 24), "sample"), ((26, 22, 24), "cohort"), ((34, 30), "sample"), ((34, 30), "cohort")]
DESIGNS += [((44,), "frozen"), ((44,), "sample")]
QUICK_RDFS = Rdfs(runs=3, branches=4, candidates=12)


def awkward(sizes, scaling, outcome="two classes", *, gaps=True, required=0, adjust=None, genes=130):
    """With repeated patients, one person in two cohorts, repeated ids, and lacking, constant and copied genes."""
    random, cohorts = np.random.default_rng(0), {}
    for name, (expression, sheet) in frames(1, sizes, genes).items():
        count = len(sheet)
        columns = {
            "patient": [f"{name}-{k // 2 if k < 8 else k}" for k in range(count)],
            "weight": random.normal(50 + count, 9, count).round(),
            "months": random.exponential(20, count).round() + 1,
            "died": (random.random(count) < 0.7).astype(int),
            "state": random.permutation(np.arange(count) % 3).choose(["a", "b", "c"]),
            "site": random.choice(["north", "south"], count),
        }
        cohorts[name] = expression * random.uniform(0.8, 1.2), sheet.assign(**columns)
    study = as_training(genesift.make_study(cohorts, **OUTCOMES[outcome]), {}, False)[0]

    def spoilt(cohort):
        values = cohort.values.copy()
        values[:, 11], values[:, random.random(genes) < 0.1] = values[:, 10], 4.1
        values[1:, 12] = 3.3
        if len(sizes) > 1:
            values[:, random.random(genes) < (0.35 if cohort is study.cohorts[0] else 0.03)] = np.nan
        if gaps:
            values[random.random(values.shape) < 0.03] = values[3, 2:] = np.nan
        maxima = {gene: values[:, k] + random.random(len(values)) for k, gene in enumerate(cohort.genes[:20])}
        samples = cohort.samples
        if gaps and len(sizes) > 1:
            samples = samples.assign(**{PERSON: [*samples["patient"][:-1], "twice"]})
        return replace(cohort, values=values, probe_maxima=maxima, samples=samples)

    study = replace(study.with_cohorts(map(spoilt, study.cohorts)), required=tuple(study.genes[20 : 20 + required]))
    return with_scaling(with_adjustment(study, adjust or "none"), scaling)


def assert_as_evaluated(strategy, study, sizes=(2, 5, None), permutations=2, device=None):
    folds, procedure = OuterFolds(study), Procedure(strategy, ThresholdRule(), sizes)
    tasks = [Permuted(b % 2, b, k) for b in range(1, permutations + 1) for k in range(len(folds.names))]
    found = permuted_metrics(procedure, folds, tasks, device or CpuDevice())
    # The plain evaluator takes most of the time, so it gets the tasks of one permutation and the first of the others.
    for task, metrics in list(zip(tasks, found, strict=True))[: len(folds.names) + 1]:
        split = folds.splits(task.seed, task.permutation)[task.fold]
        (plain,) = evaluate(procedure, [split], Context(task.seed, CpuDevice()))
        assert metrics == [pytest.approx(result.metrics(), abs=1e-12) for result in plain.results], task


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(("sizes", "scaling"), DESIGNS)
def test_ttest_under_each_scaling(sizes, scaling, gaps):
    study = awkward(sizes, scaling, gaps=gaps)
    assert in_batches(Ttest(), study)
    assert_as_evaluated(Ttest(), study)


@pytest.mark.parametrize("outcome", list(OUTCOMES)[1:])
@pytest.mark.parametrize(("sizes", "scaling"), [DESIGNS[0], DESIGNS[3]])
def test_each_outcome(outcome, sizes, scaling):
    study = awkward(sizes, scaling, outcome)
    assert_as_evaluated(Ttest(), study, (4,))
    assert_as_evaluated(QUICK_RDFS, study, (None,), permutations=1)


@pytest.mark.parametrize(("sizes", "scaling"), [*DESIGNS[:3], DESIGNS[4], ((22,) * 4, "sample")])
def test_rdfs(sizes, scaling):
    study = awkward(sizes, scaling, gaps=len(sizes) < 4)
    assert in_batches(QUICK_RDFS, study)
    assert_as_evaluated(QUICK_RDFS, study, (2, None))


@pytest.mark.parametrize("candidates", [25, 50])
def test_rdfs_without_a_size(candidates, monkeypatch):
    """A batch skips the ranks where all the genes that pass are candidates. Its descents must get the same values."""
    strategy, study = replace(QUICK_RDFS, candidates=candidates), awkward(*DESIGNS[5], required=2, genes=600)
    assert_as_evaluated(strategy, study, (None,))
    seen, on_searched = [], Shortlist.on_searched
    monkeypatch.setattr(Shortlist, "on_searched", lambda one: seen.append(on_searched(one)) or seen[-1])
    for sizes in ((None,), (2,)):
        permuted_metrics(
            Procedure(strategy, ThresholdRule(), sizes), OuterFolds(study), [Permuted(0, 1, 0)], CpuDevice()
        )
    unsized, sized = seen
    np.testing.assert_allclose(unsized.X, sized.X, rtol=0, atol=1e-12)


@pytest.mark.parametrize("strategy", [Ttest(), Mrmr(), Random(), Forward(), Lasso(), QUICK_RDFS], ids=lambda s: s.name)
@pytest.mark.parametrize(("sizes", "scaling"), [DESIGNS[0], DESIGNS[3]])
def test_required_genes(strategy, sizes, scaling):
    assert_as_evaluated(strategy, awkward(sizes, scaling, required=2), (2, 5), permutations=1)


@pytest.mark.parametrize(
    ("strategy", "scaling", "options"),
    [
        (Ttest(), "sample", {"adjust": "site"}),
        (Ttest(), "reference", {}),
        (Ttest(), "sample", {"genes": 40}),
        (Tsp(), "sample", {}),
    ],
)
def test_what_cannot_be_batched(strategy, scaling, options):
    study = awkward((36, 32, 34), scaling, **options)
    assert not in_batches(strategy, study)
    assert_as_evaluated(strategy, study, (4,), permutations=1)


def test_a_subclass_keeps_its_own_ranking():
    @dataclass(frozen=True)
    class Worst(Ttest):
        def rank(self, training):
            return super().rank(training)[::-1]

    assert_as_evaluated(Worst(), awkward(*DESIGNS[0]), (4,), permutations=1)


def test_blocks_change_nothing(monkeypatch):
    monkeypatch.setattr("genesift.engine.data.split_batch._BLOCK_VALUES", 300)
    for strategy, design in ((Ttest(), DESIGNS[0]), (Ttest(), DESIGNS[2]), (Mrmr(), DESIGNS[1])):
        assert_as_evaluated(strategy, awkward(*design), (4,), permutations=3)


@pytest.mark.parametrize(("sizes", "scaling"), [DESIGNS[0], DESIGNS[3]])
def test_on_each_device(sizes, scaling, device):
    place = StrictDevice() if device == "cpu" else select_device(device)
    assert_as_evaluated(Ttest(), awkward(sizes, scaling), (4,), permutations=1, device=place)
