import itertools
import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import genesift
from genesift import InputError
from genesift.engine.methods import ranking
from genesift.engine.methods.forest import causality
from genesift.engine.methods.forest.causality import roles
from genesift.engine.methods.forest.stages import run_stages
from genesift.engine.methods.options import StageOptions
from genesift.engine.model.strategy import Context
from genesift.engine.records import as_record
from genesift.engine.reporting.network import as_graphml, stage_account, stage_cautions
from genesift.engine.reporting.result import as_csv
from genesift.kernels.devices.selection import select_device
from tests.engine import omics
from tests.reference import series as reference
from tests.time_series import time_series


def stages_of(study, device="cpu", seed=0, **options):
    return next(run_stages([study], StageOptions(**options), Context(seed, select_device(device))))


def findings_of(stages, seed=0):
    """With the summary as it is recorded, and the report's words."""
    findings = stages.findings(Context(seed, select_device("cpu")))
    account, cautions = list(stage_account(findings.summary)), list(stage_cautions(findings.summary))
    return findings._replace(summary=as_record(findings.summary), account=account, cautions=cautions)


def arrows_of(stages):
    return sorted(stages.causality.edges[["cause", "effect"]].itertuples(index=False, name=None))


def everything(**changes):
    """On a cycle each gene also predicts its cause a little. With this seed, none does so at p < 0.05."""
    network = {"physical": omics.edges(omics.FIGURE_2), "domain": omics.edges([("B", "A"), ("F", "A"), ("G", "H")])}
    return omics.assays() | {"network": network, "time_course": omics.driven(omics.FIGURE_2, seed=6)} | changes


def written(stages):
    findings = findings_of(stages)
    return findings.summary, findings.account, {name: as_csv(table) for name, table in findings.tables.items()}


def test_figure_2(device):
    stages = stages_of(
        omics.study(network=omics.edges(omics.FIGURE_2), time_course=everything()["time_course"]), device
    )
    assert arrows_of(stages) == omics.FIGURE_2
    assert stages.candidates == tuple("AEFGHI")
    assert [(name, "".join(genes)) for name, genes in stages.gene_sets.items()] == [
        ("diff-genes", "ABCDEFGHI"),
        ("hubs", "ABCDEFGHI"),
        ("independent", "AEFGHI"),
        ("direct dependants", "BD"),
        ("indirect dependants", "C"),
        ("G+D", "ABDEFGHI"),
        ("G+I", "ACEFGHI"),
    ]
    findings = findings_of(stages)
    assert findings.summary["shuffled_arrows"]["mean"] < 1
    assert findings.cautions == []


@pytest.mark.parametrize("seed", range(20))
def test_roles_follow_their_definition(seed):
    joined = np.random.default_rng(seed).random((12, 12)) < 0.12
    np.fill_diagonal(joined, False)
    on_cycle = sum(np.linalg.matrix_power(joined, steps).diagonal() for steps in range(1, 13)) > 0
    kept = on_cycle | ~joined.any(axis=0)
    direct = ~kept & joined[kept].any(axis=0)
    expected = [tuple(np.flatnonzero(group)) for group in (kept, direct, ~kept & ~direct)]
    assert list(roles(range(12), np.argwhere(joined).tolist())) == expected


@pytest.mark.parametrize("lag", [1, 2])
def test_arrows_are_those_of_a_statsmodels_loop(lag):
    names, series = omics.DIFFERENT + omics.QUIET[:11], time_series(lag, 40, 20)
    series[1:, 10:] += 0.8 * series[:-1, :10]
    cohorts = {"lung": omics.cohort("-rna", dict.fromkeys(names, 3))}
    network = omics.edges(itertools.combinations(names, 2))
    found = stages_of(omics.study(cohorts, network=network, time_course=pd.DataFrame(series, columns=names)), lag=lag)
    pairs = itertools.permutations(range(20), 2)
    expected = [(names[a], names[b]) for a, b in pairs if reference.is_arrow(series, a, b, lag)]
    assert arrows_of(found) == expected
    assert len(expected) > 5


def test_sources_of_diff_genes(device):
    findings = findings_of(stages_of(omics.study(**omics.assays()), device))
    table = findings.tables["stages.csv"].query("stage == 'diff-genes'")
    expected = dict.fromkeys(omics.DIFFERENT, "expression") | {"A": "expression; methylation", "Q02": "miRNA"}
    assert dict(zip(table["gene"], table["sources"], strict=True)) == expected | dict.fromkeys(
        ["Q00", "Q01"], "methylation"
    )
    assert findings.summary["differential_features"] == {"methylation": 2, "miRNA": 4}


def test_differential_expression_matches_scipy_with_missing_values():
    random = np.random.default_rng(0)
    values, sheet = omics.cohort("", {f"G{k:03}": random.normal(0, 1) for k in range(300)}, noise=1.2)
    values = values.mask(random.random(values.shape) < 0.03)
    cases, controls = values[sheet["label"] == "tumour"], values[sheet["label"] == "normal"]
    test = stats.ttest_ind(cases, controls, nan_policy="omit")
    differs = (stats.false_discovery_control(test.pvalue) < 0.01) & ((cases.mean() - controls.mean()).abs() > 1)
    expected = tuple(pd.Series(test.pvalue, values.columns)[differs].sort_values().index)
    sparse = values["G000"].mask(np.arange(40) < 12) + 9 * (sheet["label"] == "tumour")
    stages = stages_of(omics.study({"lung": (values.assign(FLAT=1.0, SPARSE=sparse), sheet)}))
    assert stages.gene_sets == {"diff-genes": expected, "candidates": stages.candidates}
    assert stages.candidates == expected[:50]
    assert len(expected) > 50


def test_cohorts_must_agree():
    effects = {"A": (3, 3, 3), "B": (9, 9, -3), "C": (9, 0, 0), "D": (-2, -2, -2)}
    cohorts = {str(k): omics.cohort("", {gene: sizes[k] for gene, sizes in effects.items()}, k) for k in range(3)}
    assert stages_of(omics.study(cohorts)).gene_sets["diff-genes"] == ("A", "D")


def test_without_a_network_the_strongest_make_up_the_candidates():
    stages = stages_of(omics.study(**everything(network=None)), candidates=15)
    assert (stages.candidates[:9], len(stages.candidates)) == (tuple(omics.DIFFERENT), 15)
    assert {"Q00", "Q01", "Q02"} < set(stages.candidates)
    findings = findings_of(stages)
    assert (findings.genes["sources"] == "strongest").sum() == 3
    assert "Add --network" in findings.cautions[0]
    assert set(nx.parse_graphml(as_graphml(stages))) == set(stages.candidates)


def test_hubs_by_number_and_by_degree():
    star = [("I", gene) for gene in "FGH"] + [("G", "H")] + [("A", gene) for gene in omics.QUIET]
    study = omics.study(network=omics.edges(star))
    assert stages_of(study, hubs=2).candidates == ("G", "I")
    assert stages_of(study, hubs=5).candidates == tuple("AFGHI")
    assert stages_of(study, hubs=1, min_degree=2).candidates == tuple("GHI")
    beyond = stages_of(study, hubs=2, min_degree=121)
    assert beyond.candidates == ("G", "I")
    assert "leaves 0 hubs, as the highest degree is 3" in findings_of(beyond).cautions[0]
    assert list(findings_of(beyond).tables) == ["stages.csv", "edge_types.csv"]


@pytest.mark.parametrize("side", [{}, everything()], ids=["alone", "with side tables"])
def test_an_empty_stage_goes_on_with_the_strongest(side):
    stages = stages_of(omics.study(**side), fold_change=100, beta_change=1, hubs=50)
    assert "diff-genes" not in stages.gene_sets
    assert (stages.candidates[0], len(stages.pool)) == ("A", 50)
    assert "differential genes is empty" in findings_of(stages).cautions[0]


def test_stages_that_find_nothing_say_so():
    cohorts = {"one": omics.expression(), "two": omics.expression(1, [f"X-{k:02}" for k in range(20)])}
    tables = everything(network=omics.edges([("Q20", "Q21")]))
    stages = stages_of(omics.study(cohorts, **tables).take(np.arange(60) >= 40))
    assert sorted(stages.candidates) == omics.DIFFERENT
    cautions = " ".join(findings_of(stages).cautions)
    for words in ("no cases or no controls", "miRNA stage is empty", "No edge of", "every hub was kept"):
        assert words in cautions


def test_no_usable_gene_is_an_error():
    values, sheet = omics.expression()
    with pytest.raises(InputError, match="no gene can be tested"):
        stages_of(omics.study({"lung": (values * 0, sheet)}))


@pytest.mark.parametrize(
    ("points", "lag", "fix"), [(10, 3, "need 11. Use --lag 2 or less"), (5, 1, "need 6. Give a longer")]
)
def test_a_series_too_short_for_its_lag(points, lag, fix):
    study = omics.study(**everything(time_course=omics.driven([], points=points)))
    with pytest.raises(InputError, match=f"time course.*too short for its lag.*{fix}"):
        stages_of(study, lag=lag)


def test_absent_and_constant_genes_are_kept_untested():
    course = everything()["time_course"].drop(columns="D").assign(C=2.0)
    stages = stages_of(omics.study(network=omics.edges(omics.FIGURE_2), time_course=course))
    assert stages.candidates == tuple("ACDEFGHI")
    assert list(findings_of(stages).genes.query("not tested").index) == ["C", "D"]
    nothing = stages_of(omics.study(network=omics.edges(omics.FIGURE_2), time_course=course * 0))
    assert findings_of(nothing).summary["untested_hubs"] == len(nothing.candidates) == 9


def test_edges_are_counted_by_type():
    tables = findings_of(stages_of(omics.study(**everything()))).tables
    assert tables["edge_types.csv"].to_numpy().tolist() == [["domain", 3, 3, 2, 1, 2 / 3], ["physical", 7, 7, 7, 3, 1]]
    assert tables["arrows.csv"]["types"].tolist()[:2] == ["domain; physical", "physical"]


def test_arrows_from_noise_are_called_chance_and_the_shuffles_are_seeded():
    random, names = np.random.default_rng(0), omics.QUIET[:30]
    course = pd.DataFrame(random.normal(size=(24, 30)) + 1.5 * random.normal(size=(24, 1)), columns=names)
    cohorts = {"lung": omics.cohort("", dict.fromkeys(names, 3))}
    study = omics.study(cohorts, network=omics.edges(itertools.combinations(names, 2)), time_course=course)
    first, again, other = (findings_of(stages_of(study), seed) for seed in (0, 0, 1))
    assert first.summary == again.summary != other.summary
    assert 0.5 < first.summary["shuffled_arrows"]["mean"] / first.summary["arrows"] < 2
    assert "Do not interpret the edges as regulation" in first.cautions[0]


def test_the_order_of_rows_and_columns_changes_nothing():
    def shuffled(item):
        if isinstance(item, pd.DataFrame):
            return item.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=1)
        return tuple(map(shuffled, item)) if isinstance(item, tuple) else {k: shuffled(item[k]) for k in reversed(item)}

    found = stages_of(omics.study(shuffled({"lung": omics.expression()}), **shuffled(everything())))
    expected = stages_of(omics.study(**everything()))
    assert written(found) == written(expected)
    assert as_graphml(found) == as_graphml(expected)


def test_held_out_patients_values_change_nothing():
    rows, tables, (values, sheet) = np.arange(40) >= 10, everything(), omics.expression()
    expected = stages_of(omics.study(**tables).take(rows))
    for table in (values, tables["methylation"][0], tables["mirna"][0]):
        table[~rows] = 1.0
    assert written(stages_of(omics.study({"lung": (values, sheet)}, **tables).take(rows))) == written(expected)


def test_folds_are_lazy_and_share_their_tests(monkeypatch):
    def record(module, name):
        calls, function = [], getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args, **more: calls.append(args) or function(*args, **more))
        return calls

    cohorts = {str(k): omics.expression(k, omics.PATIENTS[10 * k : 10 * k + 10]) for k in range(4)}
    study = omics.study(cohorts, **everything())
    trainings = [study.take(np.arange(40) // 10 != k) for k in range(4)]
    alone = [stages_of(training, hubs=7).causality.tests for training in trainings]
    tested, correlated = record(ranking, "cohort_tests"), record(causality, "pearson")
    results = run_stages(iter(trainings), StageOptions(hubs=7), Context(0, select_device("cpu")))
    together = [next(results)]
    assert len(tested) == 3
    for stages, expected in zip([*together, *results], alone, strict=True):
        pd.testing.assert_frame_equal(stages.causality.tests, expected)
    assert len(tested) == 4
    assert sum(len(pairs) for _, pairs in correlated) == len(pd.concat(alone).drop_duplicates(["gene_a", "gene_b"]))


def test_graphml_keeps_text_as_text():
    names = {"A": '<b a="1">&amp;', "B": "007", "D": "β\x07"}
    values, sheet = omics.expression()
    network = omics.edges(omics.FIGURE_2, type="1e5").replace(names)
    course = everything()["time_course"].rename(columns=names)
    stages = stages_of(
        omics.study({"lung": (values.rename(columns=names), sheet)}, network=network, time_course=course)
    )
    graph = nx.parse_graphml(as_graphml(stages))
    assert (graph.is_directed(), len(graph), graph.size()) == (True, 9, 7)
    assert set(graph.successors(names["A"])) == {"007", "β\\x07"}
    assert graph.edges["007", "C"]["types"] == "1e5"
    assert [graph.nodes["007"][key] for key in ("sources", "degree", "candidate")] == ["expression", 3, False]
    assert json.loads(json.dumps(findings_of(stages).summary))["arrows"] == 7


@pytest.mark.parametrize(
    "option",
    [
        {"hubs": 0},
        {"candidates": 10**6},
        {"min_degree": 0},
        {"lag": 1.5},
        {"fdr": 5},
        {"fold_change": np.nan},
        {"beta_change": "0.2"},
    ],
)
def test_bad_options(option):
    with pytest.raises(InputError, match=f"--{next(iter(option)).replace('_', '-')} must be"):
        StageOptions(**option)


def test_lung(data):
    names = {"methylation": "methylation", "mirna": "mirna", "time_course": "timecourse"}
    names |= {"mirna_targets": "mirtarbase_targets.csv.gz", "network": "biogrid_edges.csv.gz"}
    files = {option: data / "luad-omics" / name for option, name in names.items()}
    stages = stages_of(genesift.read_study(data / "luad" / "tcga", case="tumor", **files))
    findings = findings_of(stages)
    assert [findings.summary[key] for key in ("diff_genes", "hubs", "independent")] == [2490, 148, 145]
    assert arrows_of(stages) == [("EGFR", "CSNK2A1"), ("RPS2", "RPS15A"), ("RPS4X", "EEF2"), ("RPS5", "EEF2")]
    assert findings.summary["shuffled_arrows"]["p"] > 0.05
    # As in the paper, EGFR comes in through its miRNAs alone.
    assert findings.genes.loc["EGFR", "sources"] == "miRNA"
