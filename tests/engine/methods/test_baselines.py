import json

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift import Context, InputError, Strategy
from genesift.engine.data.outcome import TwoClasses
from genesift.engine.data.scaler import pool
from genesift.engine.data.scaling import Z_SCORES
from genesift.engine.methods.baselines import weighted_metrics
from genesift.engine.methods.registry import make_strategy
from genesift.kernels.auc import auc
from genesift.kernels.devices.selection import select_device
from genesift.kernels.lasso.turns import PENALTY_RATIO
from tests.engine import studies
from tests.reference import baselines as reference

SEARCHING = ["ttest", "lasso", "mrmr", "forward", "tsp"]
BASELINES = [*SEARCHING, "random"]
CONTEXT = Context(0, select_device("cpu"))


def weak(seed=0, genes=30):
    return studies.study(studies.frames(seed, genes=genes, effect=0.6))


def single(columns, y):
    expression = pd.DataFrame(columns, [f"s{k:03}" for k in range(len(y))], dtype=float)
    sheet = pd.DataFrame({"label": np.where(y, "disease", "healthy")}, expression.index)
    return studies.study({"only": (expression, sheet)})


def chosen(name, study, size, seed=0, **options):
    (search,) = make_strategy(name, options).search([study], CONTEXT._replace(seed=seed, sizes=(size,)))
    return list(search.panels(size)[0].genes)


def find(name, study, **options):
    return genesift.find(study, **{"strategy": name, "device": "cpu", "validate": "none"} | options)


@pytest.mark.parametrize("name", ["ttest", "mrmr"])
def test_filters_match_their_references(name):
    study = weak()
    X, y, _ = reference.z_scores(study)
    assert chosen(name, study, 20) == list(study.genes[getattr(reference, name)(X, y, 20)])


def test_the_score_is_the_signed_mean_of_z_scores():
    study = weak()
    X, y, _ = reference.z_scores(study)
    columns = reference.ttest(X, y, 6)
    expected = (X * np.sign(reference.t_values(X, y)))[:, columns].mean(axis=1)
    np.testing.assert_allclose(
        find("ttest", study, size=6, scaling="cohort").predictions["score"], expected, atol=1e-12
    )


def test_forward_matches_its_reference_and_stops_by_itself():
    study = weak(genes=12)
    columns, aucs = reference.forward(*reference.z_scores(study), 12)
    stop = 1 + np.flatnonzero(np.diff(aucs) <= 0)[0]
    assert chosen("forward", study, 12) == list(study.genes[columns])
    assert chosen("forward", study, None) == list(study.genes[columns[:stop]])
    assert set(chosen("forward", study, 12, candidates=3)) == set(chosen("ttest", study, 3))


def test_forward_counts_a_tie_as_a_half():
    random = np.random.default_rng(0)
    scores, y, first = random.integers(-2, 3, (9, 31)) / 3, np.arange(31) % 3 == 0, np.arange(31) < 10
    expected = [(10 * auc(row[first], y[first]) + 21 * auc(row[~first], y[~first])) / 31 for row in scores]
    np.testing.assert_allclose(weighted_metrics(TwoClasses(), scores, y, [first, ~first]), expected)


def test_tsp_matches_its_reference():
    study = weak(genes=31)
    X, y, _ = reference.z_scores(study)
    pairs = reference.tsp(X, y, 15)
    assert chosen("tsp", study, 31) == list(study.genes[np.ravel(pairs)])
    result = find("tsp", study, size=9, scaling="cohort")
    votes = np.mean([X[:, high] > X[:, low] for high, low in pairs[:4]], axis=0)
    np.testing.assert_allclose(result.predictions["score"], votes)
    table = result.tables["genes.csv"].set_index("gene")
    for k, (high, low) in enumerate(study.genes[list(pair)] for pair in pairs[:4]):
        assert table.loc[high, ["pair", "side", "partner"]].tolist() == [k + 1, 1, low]
        assert table.loc[low, ["pair", "side", "partner"]].tolist() == [k + 1, -1, high]


def test_tsp_compares_a_lone_gene_with_its_mean():
    y = np.arange(12) < 6
    result = find("tsp", single({"down": np.arange(12), "noise": np.arange(12) % 5}, y), size=1)
    assert result.genes == ["down"]
    assert result.predictions["score"].tolist() == y.tolist()


def test_lasso_follows_the_path_on_all_genes():
    study = weak(genes=150)
    X, y, _ = reference.z_scores(study)
    penalty, beta, entered = np.abs((y - y.mean()) @ X).max(), np.zeros(151), []
    for _ in range(16):
        beta = reference.lasso(X, y, penalty := penalty * PENALTY_RATIO, beta)
        entered += [k for k in np.argsort(-np.abs(beta[1:])) if beta[1 + k] and k not in entered]
    assert len(entered) > 15
    assert chosen("lasso", study, 15) == list(study.genes[entered[:15]])


def test_random_is_uniform_and_differs_by_seed_and_by_fold():
    study = studies.study(studies.frames(sizes=(12,), genes=10))
    counts = pd.Series([chosen("random", study, 1, seed)[0] for seed in range(500)]).value_counts()
    assert len(counts) == 10
    assert counts.between(25, 75).all()
    folds = find("random", studies.study(), validate="auto").tables["fold_genes.csv"]
    assert folds.groupby("fold")["gene"].agg(frozenset).nunique() == 3


@pytest.mark.parametrize("name", BASELINES)
def test_no_panel_depends_on_the_batch_or_on_the_other_sizes(name):
    batch, sizes, seeds, progress = [weak(k) for k in range(3)], (None, 1, 4, 13), (5, 6, 7), []
    context = CONTEXT._replace(sizes=sizes, seeds=seeds, advance=progress.append)
    for study, seed, search in zip(batch, seeds, make_strategy(name, {}).search(iter(batch), context), strict=True):
        panels = [list(search.panels(size)[0].genes) for size in sizes]
        assert panels == [chosen(name, study, size, seed) for size in sizes]
        assert [len(panel) for panel in panels[1:]] == [1, 4, 12 if name == "tsp" else 13]
        assert name == "forward" or len(panels[0]) == 10
    assert sum(progress) == 3


def test_a_size_that_was_not_listed_is_not_served_short():
    (search,) = make_strategy("ttest", {}).search([weak()], CONTEXT._replace(sizes=(3,)))
    with pytest.raises(ValueError, match="stopped at 3 genes"):
        search.panels(4)


@pytest.mark.parametrize("name", BASELINES)
def test_the_order_of_rows_and_columns_changes_nothing(name):
    cohorts = studies.frames(genes=30)
    turned = {key: (values.iloc[::-1, ::-1], sheet) for key, (values, sheet) in reversed(cohorts.items())}
    first, second = (find(name, studies.study(own)) for own in (cohorts, turned))
    pd.testing.assert_frame_equal(first.predictions, second.predictions)


@pytest.mark.parametrize("name", SEARCHING)
def test_ties_go_to_the_name(name):
    y = np.arange(20) % 2 == 0
    signal = np.random.default_rng(0).normal(2 * y)
    assert chosen(name, single({"c": signal, "a": 7 - 3 * signal, "b": signal + 0.1}, y), 1) == ["a"]


@pytest.mark.parametrize("name", BASELINES)
def test_gaps_and_constant_genes(name):
    random, y = np.random.default_rng(0), np.arange(30) % 2 == 0
    good, sparse = random.normal(3 * y), random.normal(9 * y)
    good[:3], sparse[:10] = np.nan, np.nan
    study = single({"flat": 0.1, "good": good, "noise": random.normal(size=30), "sparse": sparse}, y)
    result = find(name, study, size=50)
    assert result.genes == ["good", "noise"]
    assert np.isfinite(result.predictions["score"]).all()
    with pytest.raises(InputError, match="no gene can be searched"):
        chosen(name, single({"flat": 0.1, "sparse": sparse}, y), 2)


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.parametrize("values", [[5.5, 6.5, 1.5, 2.5], [1.5, 2.5, 2.5, 1.5]])
def test_one_gene_and_two_samples_in_each_class(name, values):
    result = find(name, single({"only": values}, np.arange(4) < 2), size=3)
    assert result.genes == ["only"]
    assert auc(result.predictions["score"].to_numpy(), np.arange(4) < 2) == (1 if values[0] > 5 else 0.5)


@pytest.mark.parametrize("name", SEARCHING)
def test_planted_genes_are_found_and_noise_gives_chance(name):
    # These platforms shift each gene by more than the class does, which decides a pair's vote in a sample alone.
    for scaling, least in (("cohort", 0.85), ("sample", 0.7 if name == "tsp" else 0.85)):
        assert find(name, studies.study(), size=4, validate="auto", scaling=scaling).auc > least
    noise = studies.study(studies.frames(sizes=(60, 60, 60), genes=400, effect=0))
    assert abs(find(name, noise, size=4, validate="auto").auc - 0.5) < 0.13


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.parametrize("size", [1, 2, 7, 20])
def test_batched_panels_equal_the_loop(name, size):
    cohorts = {key: (values.round().assign(FLAT=1.0), sheet) for key, (values, sheet) in studies.frames().items()}
    study, random, strategy = studies.study(cohorts), np.random.default_rng(size), make_strategy(name, {})
    pooled = pool(study, Z_SCORES)
    panels = np.array([random.permutation(25)[:size] for _ in range(150 if size == 20 else 25)])
    arguments = (pooled, study, pooled.X[::4], panels, CONTEXT)
    expected = Strategy.score_panels(strategy, *arguments)
    np.testing.assert_allclose(strategy.score_panels(*arguments), expected, atol=1e-10)


@pytest.mark.parametrize("name", BASELINES)
def test_signatures_survive_their_file(name, tmp_path):
    study = studies.study(studies.frames(sizes=(40,)))
    result, cohort = find(name, study, size=5, out=tmp_path), study.cohorts[0]
    signature = genesift.read_signature(tmp_path)
    scores = signature.score(cohort, "frozen").score
    np.testing.assert_allclose(scores, result.predictions["score"], atol=1e-12)
    if name != "tsp":
        intercept, coefficients = signature.equation()
        np.testing.assert_allclose(intercept + cohort.expression[result.genes] @ coefficients, scores, atol=1e-10)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("ttest", {"coefficients": [1.0]}),
        ("lasso", {"intercept": "high"}),
        ("tsp", {"high": [0, 1], "low": [1, 2]}),
        ("tsp", {"high": [0, 1, 2], "low": [3]}),
        ("tsp", {"high": [0, 4]}),
        ("tsp", {"high": [0.0, 1.0]}),
        ("ttest", {"intercept": float("nan")}),
        ("ttest", {"intercept": True}),
    ],
)
def test_a_damaged_model_is_refused(name, damage, tmp_path):
    find(name, weak(), size=4, out=tmp_path)
    record = json.loads((file := tmp_path / "signature.json").read_text())
    file.write_text(json.dumps(record | {"model": record["model"] | damage}))
    with pytest.raises(InputError, match=f"not a usable signature: .*['`]{next(iter(damage))}\\b"):
        genesift.read_signature(file)


@pytest.mark.parametrize(("name", "candidates"), [("forward", 0), ("tsp", 1), ("tsp", 10**6)])
def test_bad_options(name, candidates):
    with pytest.raises(InputError, match="--candidates must be"):
        make_strategy(name, {"candidates": candidates})
