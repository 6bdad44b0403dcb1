"""A size that is added to a finished sweep has the rows of a fresh one, and needs no search."""

from dataclasses import dataclass

import pytest
from sklearn.feature_selection import SelectKBest

import genesift
from genesift.engine.evaluation import stored_searches
from genesift.engine.methods.registry import make_strategy, strategy_names
from tests.engine import studies
from tests.engine.evaluation import test_compare_outcomes as outcomes
from tests.engine.evaluation.test_store import execute, tables

OPTIONS = {
    "rdfs": {"runs": 3, "branches": 3},
    "forest": {"trees": 8, "candidates": 6},
    "probit": {"sizes": "2-12"},
    "stable": {"subsamples": 20},
    "panel": {"panel": [f"GENE{k:02}" for k in range(1, 10)]},
}
SELECTOR = genesift.from_selector(SelectKBest(k=3))


def strategy(name):
    return SELECTOR if name == "selector" else make_strategy(name, OPTIONS.get(name, {}))


@pytest.fixture
def searches(monkeypatch):
    """The names of the strategies that were asked to search."""
    called = []
    for name in ("searches_of", "panels_of_batch"):
        search = getattr(stored_searches, name)
        monkeypatch.setattr(
            stored_searches, name, lambda one, *rest, own=search: called.append(one.name) or own(one, *rest)
        )
    return called


def grow(study, name, folder, searches, before=(5, "own"), after=(2, 5, 8, 30, "own"), **options):
    """The result with more sizes, and the searches that it took."""
    options |= {"strategy": strategy(name) if isinstance(name, str) else name, "device": "cpu"}
    genesift.compare(study, size=before, out=folder, **options)
    searches.clear()
    grown = genesift.compare(study, size=after, out=folder, **options)
    repeated = set(searches)
    assert not grown.summary["tasks"]["failed"]
    assert tables(grown) == tables(genesift.compare(study, size=after, **options))
    return grown, repeated


@pytest.fixture(scope="module")
def study():
    return studies.study(studies.frames(sizes=(16, 14, 18), genes=60))


@pytest.mark.parametrize("name", [*strategy_names(), "panel", "selector"])
def test_every_strategy(study, name, tmp_path, searches):
    grown, repeated = grow(study, name, tmp_path, searches)
    assert not repeated
    assert grown.summary["tasks"]["refitted"] == grown.summary["tasks"]["run"] > 0


@pytest.mark.parametrize("name", ["rdfs", "selector"])
def test_permutations_and_required_genes(study, name, tmp_path, searches):
    _, repeated = grow(study, name, tmp_path, searches, after=(2, 8), permutations=2, require="GENE01,GENE02")
    assert repeated == {"ttest"}


def test_several_classes(tmp_path, searches):
    assert not grow(outcomes.study("classes"), "rdfs", tmp_path, searches, before=5, after=(3, 200))[1]


def test_a_search_among_the_held_out_platforms_genes_is_stored_too(tmp_path, searches):
    cohorts = studies.frames(sizes=(16,) * 5, genes=60)
    strongest = list(genesift.find(studies.study(cohorts), strategy="ttest", size=6, validate="none").signature.genes)
    cohorts["cohort_1"] = cohorts["cohort_1"][0].drop(columns=strongest), cohorts["cohort_1"][1]
    grown, repeated = grow(studies.study(cohorts), "mrmr", tmp_path, searches, before=4, after=(3, 40))
    held_out = grown.results.query("strategy == 'ttest' and fold == 'cohort_1'").set_index("size")["genes"]
    assert (repeated, strongest[0] in held_out[3], strongest[0] in held_out[40]) == (set(), False, True)


@dataclass(frozen=True)
class CutShort(genesift.Ranking):
    """Its own ``search`` has not said that it can give other sizes."""

    name = "cut-short"

    def rank(self, training):
        return range(training.most)

    def search(self, trainings, context):
        return super().search(trainings, context)


@pytest.mark.parametrize(("name", "size"), [("mrmr", 55), ("probit", 8), ("sift", "own"), (CutShort(), 8)])
def test_a_size_that_the_search_cannot_give_is_searched(study, name, size, tmp_path, searches):
    assert grow(study, name, tmp_path, searches, before=4, after=size)[1] == {getattr(name, "name", name)}


@pytest.mark.parametrize(
    ("change", "damaged", "refitted"),
    [("DROP TABLE searches", False, None), ("UPDATE searches SET panels = x'00' WHERE rowid = 1", True, 2)],
)
def test_a_store_without_searches_or_with_a_damaged_one(study, tmp_path, caplog, change, damaged, refitted):
    def run(size):
        return genesift.compare(study, strategy="ttest", size=size, out=tmp_path).summary["tasks"]

    run(3)
    execute(tmp_path / "tasks.sqlite", change)
    assert (run(3)["run"], run(4).get("refitted"), "was damaged" in caplog.text) == (0, refitted, damaged)
