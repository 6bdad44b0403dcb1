"""How ``--size`` makes a panel of RDFS's runs, by default and with ``--paper``."""

import numpy as np
import pytest

from genesift.engine.api.demo import simulate
from genesift.engine.methods.rdfs import Rdfs
from genesift.engine.methods.shortlist import best_ranked, strongest_kept
from genesift.engine.model.strategy import Context
from genesift.kernels.devices.cpu import CpuDevice
from tests.engine.studies import find, frames, study, with_every_outcome

CONTEXT = Context(0, CpuDevice(threads=1))


@pytest.fixture(scope="module")
def search():
    return next(
        Rdfs(runs=6, branches=8, paper=True).search([study(frames(genes=300, planted=60, effect=1.0))], CONTEXT)
    )


@pytest.mark.parametrize(("size", "columns"), [(1, [3]), (2, [0, 3]), (3, [0, 3, 4]), (9, [0, 1, 3, 4])])
def test_one_run_is_enough_and_none_is_not(size, columns):
    counts, ranks = np.array([4, 10, 0, 1, 9]), np.array([3, 5, 1, 2, 4])
    assert strongest_kept(counts, ranks, size).tolist() == columns


def test_a_larger_panel_gives_way_to_the_strongest_of_any_run(search):
    kept = search.findings(None, CONTEXT).tables["candidates.csv"].query("frequency > 0")
    strongest = kept.sort_values("z", key=abs, ascending=False)["gene"].tolist()
    whole = search.panels(None)[0].genes
    assert not set(strongest[: len(whole) - 1]) <= set(whole)
    for size in range(1, len(whole)):
        assert search.panels(size)[0].genes == tuple(sorted(strongest[:size]))


def test_a_panel_that_fits_is_left_alone(search):
    majority, persistent = search.panels(None)
    assert search.panels(len(majority.genes)) == search.panels(1000) == [majority, persistent]
    cut, whole = search.panels(len(persistent.genes))
    assert whole == persistent
    assert "any run kept" in cut.description


def test_a_replaced_panel_does_not_claim_the_most_frequent_genes():
    search = next(Rdfs(runs=30, branches=1, paper=True).search([study(frames(planted=0))], CONTEXT))
    assert "most frequent" in search.panels(2)[1].cautions[0]
    assert search.panels(1)[1].cautions == ()


@pytest.mark.parametrize(("size", "columns"), [(1, [6]), (3, [0, 1, 6]), (4, [0, 1, 3, 6]), (5, [0, 1, 2, 3, 6])])
def test_a_gene_that_was_not_kept_counts_at_twice_its_rank(size, columns):
    ranks, kept = np.arange(7) + 1, np.array([0, 0, 0, 1, 0, 1, 1], bool)
    assert best_ranked(ranks, kept, ranks == 7, size).tolist() == columns


def test_a_size_is_filled_from_genes_that_were_not_searched():
    found = find(frames(planted=4), size=20, validate="none")
    searched = set(found.tables["candidates.csv"]["gene"])
    assert len(found.genes) == 20
    assert searched < set(found.genes)
    assert (found.tables["genes.csv"].set_index("gene").drop(list(searched))["frequency"] == 0).all()


def test_several_classes_fill_a_size_as_far_as_there_are_genes():
    cohorts = with_every_outcome(time="days", event="died", trait="fev", labels=["a", "b", "c"])
    search = next(Rdfs(runs=2, branches=2).search([study(cohorts, case=None, classes=["a", "b", "c"])], CONTEXT))
    assert [len(search.panels(size)[0].genes) for size in (2, 40, 500)] == [2, 40, 110]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, (20, 50)), ({"paper": True}, (200, 1000)), ({"paper": True, "branches": 9}, (9, 1000))],
)
def test_the_settings_say_what_the_defaults_came_to(options, expected):
    settings = Rdfs(**options).settings
    assert (settings["branches"], settings["candidates"]) == expected


def test_ties_go_to_the_name_on_any_device(device):
    cohorts = frames(genes=1, planted=1)
    twins = {
        name: (expression.set_axis(["B"], axis=1).assign(C=expression["GENE1"], A=expression["GENE1"]), sheet)
        for name, (expression, sheet) in cohorts.items()
    }
    assert find(twins, size=1, device=device, validate="none").genes == ["A"]


@pytest.mark.parametrize("seed", range(3))
def test_a_small_panel_is_made_of_planted_genes(seed):
    cohorts, planted = simulate(seed, sizes=(40, 40, 40), genes=200, planted=12, effect=1.5)
    found = find(cohorts, size=3, seed=seed)
    assert len(set(found.genes) & set(planted["gene"])) == 3
    assert found.auc > 0.8
