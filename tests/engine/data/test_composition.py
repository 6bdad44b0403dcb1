import json

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift.engine.data.composition import corrected_apart
from tests.engine import studies
from tests.reference import limma

R = json.loads(limma.STORED.read_text())
ABUNDANT = [f"G{k:04}" for k in range(10)]


def study(*cohorts):
    return studies.study(dict(zip("abc", cohorts, strict=False)), scale="counts")


def train(*cohorts, **options):
    options = {"strategy": "ttest", "size": 12, "validate": "none", "panels": 0, "device": "cpu"} | options
    return genesift.find(study(*cohorts), **options)


def scores(signature, expression, **options):
    predicted = genesift.predict(signature, expression, **{"scale": "counts"} | options)
    return predicted.predictions.set_index("sample")["score"]


def spread(a, b):
    return np.ptp(np.log2(np.divide(a, b)))


@pytest.fixture(scope="module")
def frozen():
    return train(limma.counts(samples=30))


def test_library_sizes_and_tests_are_edgers():
    given = study(limma.counts())
    sizes = corrected_apart(given).cohorts[0].totals
    # edgeR also uses the few genes that should have under 10 reads.
    np.testing.assert_allclose(sizes, R["sizes_against_mean"], rtol=2e-3)
    # edgeR's own reference is one of the samples, which is noisier.
    assert spread(sizes, R["sizes"]) < 0.1 < 0.6 < spread(given.cohorts[0].totals, R["sizes"])
    tests = genesift.de(given, device="cpu").tests[: limma.GENES]
    np.testing.assert_allclose(tests["log2_fold_change"], R["tmm_trend"]["log2_fold_change"], atol=0.03)
    assert np.corrcoef(tests["t"], R["tmm_trend"]["t"])[0, 1] > 0.999


@pytest.mark.parametrize(("depth", "dropouts"), [(3e6, 0), (3e4, 0), (3e6, 0.6)])
def test_unchanged_genes_stay_unchanged_with_few_reads_and_many_zeros(depth, dropouts):
    """Uncorrected, they fall by 0.7."""
    expression, sheet = limma.counts(samples=40, depth=depth)
    expression.iloc[:, 10:] *= np.random.default_rng(0).random((40, 1490)) >= dropouts
    cohort = corrected_apart(study((expression, sheet))).cohorts[0]
    unchanged = expression.iloc[:, 10:].sum(axis=1) / cohort.totals
    assert abs(np.log2(unchanged[20:].mean() / unchanged[:20].mean())) < 0.1


def test_de_find_and_compare_see_only_the_genes_that_rose():
    cohorts = [limma.counts(seed, samples=24) for seed in range(3)]
    found = genesift.de(study(*cohorts), device="cpu")
    assert sorted(found.summary["genes"]) == ABUNDANT
    assert (found.consensus["q"] < 0.05).sum() <= 12
    assert "TMM" in found.methods()
    options = {"genes": [f"G{k:04}" for k in range(10, 300)], "scaling": "cohort"}
    assert train(*cohorts, **options, validate="auto").auc < 0.75
    board = genesift.compare(study(*cohorts), strategy="ttest", size=12, panels=0, device="cpu", **options)
    assert board.tables["leaderboard.csv"]["auc"].max() < 0.75


def test_cohorts_that_share_few_genes_are_corrected_on_their_own():
    (a, first), (b, second) = limma.counts(0, samples=30), limma.counts(1, samples=30)
    b.columns = [gene if k < 15 else f"other{k}" for k, gene in enumerate(b.columns)]
    signature = train((a, first), (b, second), size=15, scaling="cohort").signature
    assert np.abs(signature.fold_changes[10:]).max() < 0.3


def test_a_sample_depends_on_no_other_sample_and_on_no_other_gene(frozen, tmp_path):
    frozen.save(tmp_path / "found")
    new = limma.counts(5)[0]
    batch = scores(frozen.signature, new)
    assert scores(tmp_path / "found", new).equals(batch)
    assert scores(frozen.signature, new.iloc[[7]]).item() == batch.iloc[7]
    assert scores(frozen.signature, new.iloc[:4, ::-1]).equals(batch.iloc[:4])
    np.testing.assert_allclose(scores(frozen.signature, new.assign(HBB=np.arange(12) * 10**6)), batch, atol=1e-9)
    excerpt = new[sorted({*new.columns[::3], *frozen.genes})]
    np.testing.assert_allclose(scores(frozen.signature, excerpt), batch, atol=0.1 * batch.std())
    per_million = new.div(new.sum(axis=1), axis=0) * 1e6
    np.testing.assert_allclose(scores(frozen.signature, per_million, scale="linear"), batch, atol=0.02 * batch.std())
    with pytest.raises(genesift.InputError, match="library size"):
        scores(frozen.signature, new[list(frozen.genes)])


def test_the_profile_is_of_the_training_samples_which_predict_knows_again(frozen):
    expression, sheet = limma.counts(samples=30)
    more, others = (part.rename(index=lambda name: f"x{name}") for part in limma.counts(9))
    both = pd.concat([expression, more]), pd.concat([sheet, others.assign(label="", patient=others.index)])
    profile = train(both).signature.stored.count_profile
    np.testing.assert_array_equal(profile.levels, frozen.signature.stored.count_profile.levels)
    assert "train" in " ".join(genesift.predict(frozen.signature, study((expression, sheet))).summary["cautions"])


def test_a_signature_without_a_profile_scores_plain_counts_per_million(frozen, tmp_path):
    frozen.save(tmp_path)
    file, new = tmp_path / "signature.json", limma.counts(5)[0]
    record = json.loads(file.read_text())
    record["scale"]["count_profile"]["levels"].pop()
    file.write_text(json.dumps(record))
    with pytest.raises(genesift.InputError, match="levels"):
        scores(file, new)
    del record["scale"]["count_profile"]
    file.write_text(json.dumps(record))
    logged = np.log2(new.div(new.sum(axis=1), axis=0) * 1e6 + 1)
    intercept, coefficients = frozen.signature.equation()
    np.testing.assert_allclose(scores(file, new), intercept + logged[list(frozen.genes)] @ coefficients)


def test_explore_corrects_what_it_shows_and_writes_the_counts_as_given(tmp_path):
    expression, sheet = limma.counts(samples=30)
    explored = genesift.explore(study((expression, sheet)), out=tmp_path)
    written = pd.read_csv(tmp_path / "training" / "a" / "expression.csv", index_col=0).T
    np.testing.assert_array_equal(written, expression.loc[written.index])
    assert explored.summary["study"]["cohorts"][0]["library_sizes"] == "TMM"


def test_associate_regresses_corrected_counts():
    table = genesift.associate(study(limma.counts(samples=30)), trait="label").tables["associations.csv"]
    assert 10 <= (table["q"] < 0.05).sum() <= 13


def test_a_small_panel_is_left_as_it_is_with_a_caution():
    expression, sheet = limma.counts()
    found = genesift.de(study((expression.iloc[:, :30], sheet)), device="cpu")
    assert "not corrected for composition" in found.summary["cautions"][0]
