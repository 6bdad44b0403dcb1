import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import genesift
from genesift import InputError, LinearModel, Ranking, register_strategy, strategy_names
from genesift.engine.data.scaler import pool
from genesift.engine.methods import registry
from genesift.engine.methods.registry import make_strategy, strategy_class
from tests.engine import studies

BUILT_IN = ["rdfs", "probit", "forest", "sift", "ttest", "lasso", "stable", "mrmr", "forward", "tsp", "random"]
PLUG_IN = """
import genesift

class Last(genesift.Ranking):
    name = "last"

    def rank(self, training):
        return reversed(range(len(training.genes)))
"""


@pytest.fixture(autouse=True)
def _nothing_added(monkeypatch):
    monkeypatch.setattr(registry, "_added", {})


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package out as pip does."""

    def install(package, code, **points):
        folder = tmp_path / package / f"{package}-1.0.dist-info"
        folder.mkdir(parents=True)
        (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        lines = [f"{name} = {package}:{target}" for name, target in points.items()]
        (folder / "entry_points.txt").write_text("\n".join(["[genesift.strategies]", *lines]))
        (folder.parent / f"{package}.py").write_text(code)
        monkeypatch.syspath_prepend(folder.parent)

    return install


def ranking(columns=(0, 1), **attributes):
    return type("Mine", (Ranking,), {"name": "mine", "rank": lambda self, training: columns} | attributes)


def find(name, **options):
    return genesift.find(studies.study(), strategy=name, device="cpu", **options)


def test_a_registered_ranking_is_validated_saved_and_read(tmp_path):
    seen = []

    @register_strategy
    @dataclass(frozen=True)
    class Gap(Ranking):
        sign: int = 1
        name = "gap"

        def rank(self, training):
            seen.append((len(training.X), training.cohorts.max() + 1, training.seed))
            return np.argsort(-self.sign * np.abs(training.X[training.y].mean(axis=0)))

    result = find("gap", size=3, seed=4, out=tmp_path)
    assert seen == [(60, 2, 4), (64, 2, 4), (56, 2, 4), (90, 3, 4)]
    assert result.auc > 0.9 > find("gap", size=3, sign=-1).auc
    assert list(genesift.read_signature(tmp_path).genes) == result.genes
    assert strategy_names() == [*BUILT_IN, "gap"]
    assert strategy_class("gap") is Gap


def test_registering_again_replaces_the_class():
    register_strategy(ranking([0]))
    register_strategy(ranking([1]))
    assert find("mine").genes == [studies.study().genes[1]]


def test_random_panels_use_a_rankings_own_model():
    def fit(self, pooled, training, context, held_out):
        return LinearModel(7.0, np.zeros(2)), np.full(len(pooled.y), 7.0)

    study = studies.study()
    pooled = pool(study, "z-scores")
    assert (ranking(fit=fit)().score_panels(pooled, study, pooled.X, np.array([[0, 1]]), None) == 7).all()


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (dict, "must be a subclass"),
        (ranking()(), "not an instance"),
        (Ranking, "needs a name"),
        (ranking(name="a/b"), "needs a name"),
        (ranking(name="ttest"), "built-in"),
        (type("Mine", (Ranking,), {"name": "mine"}), "must define 'rank'"),
        (ranking(version="1"), "version"),
        (ranking(units="logs"), "units must be one of"),
        (ranking(__annotations__={"depth": int}, depth=3), "@dataclass"),
        (dataclass(frozen=True)(ranking(__annotations__={"depth": int})), "'depth' default values"),
        (dataclass(frozen=True)(ranking(__annotations__={"seed": int}, seed=3)), "receives 'seed'"),
    ],
)
def test_a_bad_class_is_refused(strategy, message):
    with pytest.raises(InputError, match=message):
        register_strategy(strategy)
    assert strategy_names() == BUILT_IN


@pytest.mark.parametrize("columns", [[], [1, 1], [-1], [120], [0.5], ["GENE01"], [True, False]])
def test_a_bad_ranking_is_refused(columns):
    register_strategy(ranking(columns))
    with pytest.raises(InputError, match=r"mine ranked .* column numbers from 0 to 119"):
        find("mine")


def test_a_signature_needs_its_strategy(tmp_path):
    register_strategy(ranking())
    find("mine", out=tmp_path)
    registry._added.clear()
    with pytest.raises(InputError, match=r"signature\.json: its 'strategy' is 'mine', which is not installed"):
        genesift.read_signature(tmp_path)


def test_a_plug_in_is_imported_when_it_is_asked_for(install, tmp_path):
    install("good_plug_in", PLUG_IN, last="Last", ttest="Last")
    assert strategy_names() == [*BUILT_IN, "last"]
    assert make_strategy("ttest", {}).name == "ttest"
    assert "good_plug_in" not in sys.modules
    genes = find("last", size=2, out=tmp_path / "run").genes
    registry._added.clear()
    assert list(genesift.read_signature(tmp_path / "run").genes) == genes == list(studies.study().genes[-2:])


def test_a_broken_plug_in_harms_only_itself(install):
    install("broken_plug_in", "raise RuntimeError('no licence')", broken="Gone")
    install("muddled_plug_in", PLUG_IN, first="Last", module="genesift", last="Last")
    install("rival_plug_in", PLUG_IN, last="Last")
    assert make_strategy("lasso", {}).name == "lasso"
    for name, message in {
        "broken": "package 'broken_plug_in'.* RuntimeError: no licence",
        "first": "its class is named 'last'",
        "module": "must be a subclass",
        "last": "each offer a strategy last",
        "absent": "must be one of rdfs, .*, random, broken, first",
    }.items():
        with pytest.raises(InputError, match=message):
            make_strategy(name, {})


def test_reading_a_signature_loads_neither_numba_nor_scikit_learn(tmp_path):
    find("lasso", out=tmp_path)
    code = "import sys, genesift; genesift.read_signature(sys.argv[1]); print({'numba', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).strip() == "set()"
