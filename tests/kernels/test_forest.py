import json
from fractions import Fraction
from itertools import combinations, cycle

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from genesift import forest_cv
from genesift.kernels.devices.base import FINISHED
from genesift.kernels.devices.cpu import CpuDevice, _launcher
from genesift.kernels.devices.selection import select_device
from genesift.kernels.draws import draw
from genesift.kernels.forest import grower
from genesift.kernels.forest.gains import EXACT_WEIGHT
from genesift.kernels.forest.grower import Grower, Problem, Subset
from genesift.kernels.forest.growth import run_forests
from genesift.kernels.forest.job import SHIFT_GROUPS
from tests import datasets
from tests.kernels import r_forests
from tests.kernels.emulation import RecordingDevice, StrictDevice
from tests.reference import forest as reference

KINDS = ["plain", "ties", "constant genes", "all constant", "repeated samples", "one case", "extreme values"]


def awkward(kind, seed):
    random = np.random.default_rng(seed)
    samples, genes = random.integers(8, 70), random.integers(1, 12)
    y = random.permutation(samples) < (1 if kind == "one case" else random.integers(2, samples - 1))
    X = random.normal(size=(samples, genes)) + random.uniform(0, 2) * y[:, None]
    if kind == "ties":
        X = X.round()
    elif kind in ("constant genes", "all constant"):
        X[:, int(kind == "constant genes") :] = 7.0
    elif kind == "repeated samples":
        X = X[random.integers(samples // 3, size=samples)]
    elif kind == "extreme values":
        X = np.where(np.arange(genes) % 2, X * 1e300, 1 + X.round() * np.finfo(float).eps)
    return X, y.astype(int)


def whole(X):
    return np.ones((1, X.shape[1]), bool)


def fit(X, y, trees, device):
    return Grower([Problem(X, y == 1, np.zeros((1, len(y)), int), [5])], trees, select_device(device)).fit()


def nested(trees, link):
    if link < 0:
        return -1 - link
    return trees.genes[link], trees.thresholds[link], *(nested(trees, child) for child in trees.children[link])


def gap(first, second):
    return np.mean([np.abs(a - b).mean() for a in first for b in second])


def own_gap(votes):
    return np.mean([np.abs(a - b).mean() for a, b in combinations(votes, 2)])


def our_votes(X, y, device, trees=500):
    return forest_cv(X, y, whole(X), folds=[datasets.dealt(y)] * 4, trees=trees, device=device)[0]


class TestAgainstTheSlowReference:
    @pytest.mark.parametrize("kind", KINDS)
    def test_trees_are_equal(self, kind, device):
        for seed in range(6):
            X, y = awkward(kind, seed)
            trees = fit(X, y, 4, device)
            expected = reference.forest(X, y, 4, key=5, fold=1)
            assert [nested(trees, root) for root in trees.roots] == expected
            assert trees.votes(X).tolist() == [np.mean([reference.vote(root, x) for root in expected]) for x in X]

    @pytest.mark.parametrize("kind", KINDS)
    def test_votes_are_equal(self, kind, device):
        for seed in range(10, 13):
            X, y = awkward(kind, seed)
            folds = np.arange(len(y)) % 3
            found = forest_cv(X, y, whole(X), folds=folds, trees=5, seed=seed, device=device)
            np.testing.assert_array_equal(found[0], reference.forest_cv(X, y, folds, 5, seed))

    @pytest.mark.parametrize(("samples", "genes"), [(20, 300), (2200, 2)], ids=["many genes", "wide keys"])
    def test_other_shapes(self, samples, genes, device):
        random = np.random.default_rng(0)
        X, y = random.normal(size=(samples, genes)), np.arange(samples) % 2
        trees = fit(X, y, 1, device)
        assert [nested(trees, trees.roots[0])] == reference.forest(X, y, 1, key=5, fold=1)

    @pytest.mark.parametrize("kind", KINDS)
    def test_votes_on_one_gene_are_equal(self, kind, device):
        """They come from the nearest value, and from the tree only where its classes weigh the same."""
        X, y = awkward(kind, 3)
        folds, masks = np.arange(len(y)) % 2, np.eye(X.shape[1], dtype=bool)[:2]
        for mask, found in zip(masks, forest_cv(X, y, masks, folds=folds, trees=35, device=device), strict=True):
            np.testing.assert_array_equal(found, reference.forest_cv(X[:, mask], y, folds, 35))

    @pytest.mark.parametrize("genes", [1, 4])
    def test_trees_take_the_shifts_in_turn(self, genes, device):
        (X, y), held = datasets.copd_like(0, 30, genes), np.arange(30) < 8
        shifts = np.random.default_rng(0).normal(0, 0.3, (SHIFT_GROUPS, genes))
        problem = Problem(X, y == 1, 1 - held[None], [5], tested_folds=1, shifts=shifts)
        (found,) = Grower([problem], 40, select_device(device)).cross_validate([Subset(0, np.arange(genes))])
        grown = list(zip(reference.forest(X[~held], y[~held], 40, key=5, fold=0), cycle(shifts)))
        assert found[0, held].tolist() == [
            np.mean([reference.vote(root, x - by) for root, by in grown]) for x in X[held]
        ]

    @pytest.mark.parametrize("genes", [1, 4])
    def test_each_problem_has_its_own_size_of_bags(self, genes, device):
        (X, y), held, sizes = datasets.copd_like(0, 30, genes), np.arange(30) < 8, (2, 7, 10, 25)
        problems = [Problem(X, y == 1, 1 - held[None], [5], tested_folds=1, bag_size=size) for size in sizes]
        subsets = [Subset(k, np.arange(genes)) for k in range(len(sizes))]
        for size, found in zip(sizes, Grower(problems, 35, select_device(device)).cross_validate(subsets), strict=True):
            grown = reference.forest(X[~held], y[~held], 35, key=5, fold=0, bag_size=size)
            assert found[0, held].tolist() == [np.mean([reference.vote(root, x) for root in grown]) for x in X[held]]
        trees = Grower(problems[1:], 35, select_device(device)).fit()
        assert [nested(trees, root) for root in trees.roots] == reference.forest(X, y, 35, key=5, fold=2, bag_size=7)

    def test_light_nodes_have_no_near_ties(self):
        for total in range(2, EXACT_WEIGHT + 1):
            for cases in range(1, total // 2 + 1):
                a, b = np.indices((cases + 1, total - cases + 1)).reshape(2, -1)[:, 1:-1]
                gains = np.unique((a * total - (a + b) * cases) ** 2 / ((a + b) * (total - a - b)))
                assert (np.diff(gains) > 2.0**-18 * gains[1:]).all()

    def test_many_cuts_tie(self, device):
        """With the classes in turn, rough gains cannot tell a node's best cuts apart."""
        X, y = np.arange(40.0)[:, None] * [1, -1, 1, -1], np.arange(40) % 2
        trees = fit(X, y, 40, device)
        assert [nested(trees, root) for root in trees.roots] == reference.forest(X, y, 40, key=5, fold=1)

    def test_no_cut_gains_anything(self, device):
        """Every value has a case and a control, so some bags leave nodes whose cuts all have a gain of 0."""
        X, y = (np.arange(8.0) // 2)[:, None] * [1, -1, 1, -1], np.arange(8) % 2
        trees = fit(X, y, 900, device)
        assert [nested(trees, root) for root in trees.roots] == reference.forest(X, y, 900, key=5, fold=1)

    def test_training_samples_of_one_class(self, device):
        X, y = awkward("plain", 0)
        np.testing.assert_array_equal(forest_cv(X, y, whole(X), folds=y, trees=5, device=device)[0], 1 - y)

    def test_nodes_too_heavy_for_float32(self, device):
        """The root's products do not fit in its 24 bits."""
        y = np.arange(60_000) % 2
        X = np.random.default_rng(0).normal(y)[:, None]
        trees = fit(X, y, 3, device)
        for number, root in enumerate(trees.roots):
            with np.errstate(over="ignore"):
                weights = reference.bag(y, draw(draw(np.uint64(5), 1), number))
            order = [sample for sample in np.argsort(X[:, 0]) if weights[sample]]
            total, cases = np.cumsum(weights[order]).tolist(), np.cumsum((weights * y)[order]).tolist()
            gains = [
                Fraction((a * total[-1] - n * cases[-1]) ** 2, n * (total[-1] - n))
                for n, a in zip(total[:-1], cases, strict=False)
            ]
            assert np.searchsorted(X[order, 0], trees.thresholds[root]) - 1 == gains.index(max(gains))


class TestAgainstOtherForests:
    @pytest.mark.parametrize("name", r_forests.SIMULATED + r_forests.REAL)
    def test_r(self, name, device, request):
        X, y = r_forests.problem(name, request.getfixturevalue("data") if name in r_forests.REAL else None)
        stored = json.loads(r_forests.STORED.read_text())["case_votes"][name]
        theirs = np.array([line.split() for line in stored], float) / r_forests.TREES
        assert gap(our_votes(X, y, device), theirs) <= 1.25 * own_gap(theirs)

    def test_scikit_learn(self, device):
        (X, y), theirs = r_forests.problem("no ties"), np.empty((2, 200))
        for seed, fold in np.ndindex(2, 5):
            held = datasets.dealt(y) == fold
            grown = RandomForestClassifier(200, random_state=5 * seed + fold).fit(X[~held], y[~held])
            theirs[seed, held] = grown.predict_proba(X[held])[:, 1]
        assert gap(our_votes(X, y, device, 200), theirs) <= 1.25 * own_gap(theirs)

    def test_the_papers_genes(self, data, device):
        X, y = r_forests.problem("easy", data)
        random = np.random.default_rng(0)
        folds = [random.permutation(len(y)) % 5 for _ in range(10)]
        votes = forest_cv(X, y, whole(X), folds=folds, device=device)
        assert ((votes > 0.5) == y).mean() == pytest.approx(0.990, abs=0.003)


class TestBatches:
    X, y = datasets.copd_like(0, 60, 12)
    masks = np.random.default_rng(0).random((9, 12)) < np.linspace(0, 1, 9)[:, None]
    folds = datasets.dealt(y, 4)

    def votes(self, masks=masks, y=y, **options):
        return forest_cv(self.X, y, masks, **{"folds": self.folds, "trees": 70, "device": "cpu"} | options)

    def test_a_subset_does_not_depend_on_its_batch(self, device, monkeypatch):
        together = self.votes(device=device)
        np.testing.assert_array_equal(together, [self.votes(mask[None])[0] for mask in self.masks])
        np.testing.assert_array_equal(together, self.votes(device=CpuDevice(threads=7)))
        monkeypatch.setattr(CpuDevice, "memory_budget", lambda self: 5000)
        monkeypatch.setattr(CpuDevice, "launch_work", 1)
        monkeypatch.setattr(grower, "ITEMS_IN_FLIGHT", 1)
        np.testing.assert_array_equal(together, self.votes())

    def test_lists_of_genes_count_toward_a_batch(self, monkeypatch):
        """Otherwise a task's 32-bit place in that list could wrap."""
        X, y = datasets.copd_like(0, 6, 1000)
        device, masks = RecordingDevice(), np.ones((40, 1000), bool)
        monkeypatch.setattr(CpuDevice, "memory_budget", lambda self: 100_000)
        forest_cv(X, y, masks, folds=np.arange(6) % 2, trees=1, device=device)
        assert device.jobs[run_forests].genes.nbytes < 100_000

    def test_a_launch_ends_although_no_gene_is_tried(self):
        device = RecordingDevice()
        self.votes(self.masks[:1], device=device)
        job = device.jobs[run_forests]._replace(launch_work=300_000)
        assert _launcher(run_forests)(0, job)
        assert job.tickets[FINISHED] == 0

    def test_a_kept_forest_does_not_depend_on_the_memory(self, monkeypatch):
        expected = fit(self.X, self.y, 40, "cpu")
        monkeypatch.setattr(CpuDevice, "memory_budget", lambda self: 20_000)
        for found, field in zip(fit(self.X, self.y, 40, "cpu"), expected, strict=True):
            np.testing.assert_array_equal(found, field)

    def test_training_sets_share_a_batch(self, device):
        sets = [awkward("plain", seed) for seed in range(3)]
        problems = [Problem(X, y == 1, datasets.dealt(y, 2 + k)[None], [k]) for k, (X, y) in enumerate(sets)]
        subsets = [Subset(k, np.arange(sets[k][0].shape[1])) for k in (2, 0, 1, 0)]
        together = Grower(problems, 20, select_device(device)).cross_validate(subsets)
        for subset, votes in zip(subsets, together, strict=True):
            alone = Grower([problems[subset.problem]], 20, CpuDevice()).cross_validate([subset._replace(problem=0)])
            np.testing.assert_array_equal(votes, next(alone))

    def test_repeats(self):
        finished = []
        votes = self.votes(folds=[self.folds, self.folds, 10 * self.folds - 3], progress=finished.append)
        assert votes.shape == (9, 3, 60)
        assert sum(finished) == 9 * 3 * 4
        np.testing.assert_array_equal(votes[:, 0], self.votes())
        assert (votes[:, 0] != votes[:, 1]).any()
        assert (self.votes(seed=1) != votes[:, 0]).any()

    def test_held_out_labels_change_no_vote(self):
        held = self.folds == 0
        flipped = self.votes(y=np.where(held, 1 - self.y, self.y))
        np.testing.assert_array_equal(flipped[:, held], self.votes()[:, held])

    def test_too_many_values(self, monkeypatch):
        monkeypatch.setattr(grower, "MAX_VALUES", 700)
        with pytest.raises(ValueError, match="at most 700 values"):
            self.votes()

    def test_no_subsets(self):
        assert self.votes(self.masks[:0]).shape == (0, 60)

    def test_twenty_thousand_samples(self, device):
        random = np.random.default_rng(0)
        X = random.normal(size=(20_000, 4))
        y = X[:, 0] * X[:, 1] + 0.3 * random.normal(size=len(X)) > 0
        votes = forest_cv(X, y, whole(X), folds=np.arange(len(y)) % 2, trees=15, device=device)
        assert ((votes[0] > 0.5) == y).mean() == pytest.approx(((X[:, 0] * X[:, 1] > 0) == y).mean(), abs=0.04)

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"folds": np.zeros(60)}, "at least two folds"),
            ({"folds": np.arange(59)}, "each of 60 samples"),
            ({"folds": 5}, "each of 60 samples"),
            ({"folds": np.linspace(0, 4, 60)}, "whole numbers"),
            ({"folds": ["a", "b"] * 30}, "whole numbers"),
            ({"trees": 0}, "1 to 100,000 trees"),
            ({"y": np.zeros(60)}, "both classes"),
            ({"masks": np.ones((1, 5))}, "each of 12 genes"),
        ],
    )
    def test_bad_input(self, options, message):
        with pytest.raises(ValueError, match=message):
            self.votes(**options)


def assert_same_forests(X, y, device, trees):
    masks, folds = np.tri(X.shape[1], dtype=bool)[[0, -1]], np.arange(len(y)) % 2
    found, expected = (forest_cv(X, y, masks, folds=folds, trees=trees, device=place) for place in (device, "cpu"))
    np.testing.assert_array_equal(found, expected)
    for found, expected in zip(fit(X, y, trees, device), fit(X, y, trees, "cpu"), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_arrays_stay_on_their_device():
    assert_same_forests(*datasets.copd_like(0, 30, 4), StrictDevice(), trees=40)
