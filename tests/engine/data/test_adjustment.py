"""``--adjust``, its defaults, and the cautions on other columns."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import genesift
from genesift import InputError
from genesift.engine.data.adjustment import adjusted, net_differences
from genesift.engine.data.confounders import is_technical, with_adjustment
from genesift.engine.data.splits import OuterFolds, permuted
from genesift.engine.evaluation.grid import study_digest
from genesift.engine.io.training import as_training
from genesift.engine.stats.metrics import validate
from tests.datasets import PLANTED, PLATE_GENES, SEX_GENES, confounded_cohort, labelled_by_sex

QUICK = {"case": "d", "strategy": "ttest", "size": 5, "panels": 0, "progress": False}


def study_of(data, adjust=None, **reading):
    return with_adjustment(as_training(data, {"case": "d", **reading}, False)[0], adjust)


def with_columns(frames, **columns):
    return frames[0], frames[1].assign(**columns)


def renamed(frames, name):
    return frames[0], frames[1].rename(columns={"plate": name})


def linear_model(values, y, design):
    """The class's coefficient and its t, for each column."""
    X = np.column_stack([y, np.ones(len(y)), design])
    beta, residual, rank, _ = np.linalg.lstsq(X, values)
    return beta[0], beta[0] / np.sqrt(residual / (len(y) - rank) * np.linalg.inv(X.T @ X)[0, 0])


def test_noise_keeps_the_t_distribution():
    """ComBat with the label as a covariate would give these a standard deviation of 1.67."""
    study = study_of(confounded_cohort(0, genes=4000, overlap=0.1, shift=0))
    (cohort,), (given,) = adjusted(study).cohorts, study.cohorts
    t = stats.ttest_ind(cohort.values[cohort.y == 1], cohort.values[cohort.y == 0]).statistic
    assert t.std() == pytest.approx(1, abs=0.05)
    assert np.corrcoef(t, linear_model(given.values, given.y, given.confounders)[1])[0, 1] > 0.99


def test_gaps_stay_and_are_left_out_of_the_regression():
    values, sheet = confounded_cohort(1)
    values.iloc[::7, -1], values.iloc[:, 20] = np.nan, 3.3
    study = study_of((values, sheet))
    (cohort,), seen = study.cohorts, values.iloc[:, -1].notna().to_numpy()
    expected = linear_model(cohort.values[seen, -1:], cohort.y[seen], cohort.confounders[seen])[0]
    assert net_differences(cohort, study.outcome)[-1] == pytest.approx(expected[0], abs=1e-6)
    after = adjusted(study).cohorts[0].values
    assert (np.isnan(after) == np.isnan(cohort.values)).all()
    assert (after[:, 20] == 3.3).all()


def test_a_fold_is_adjusted_on_its_training_samples_alone():
    values, sheet = confounded_cohort(2)
    split = OuterFolds(study_of((values, sheet))).splits(0)[0]
    other = OuterFolds(study_of((values.add(5.0 * split.held_out, axis=0), sheet))).splits(0)[0]
    assert (split.training().cohorts[0].values == other.training().cohorts[0].values).all()


def test_noise_validates_at_chance():
    found = [genesift.find(confounded_cohort(seed), **QUICK) for seed in range(6)]
    assert np.mean([one.auc for one in found]) == pytest.approx(0.5, abs=0.1)
    assert not any(set(one.genes) & PLATE_GENES for one in found)
    fooled = genesift.find(confounded_cohort(0), adjust="none", **QUICK)
    assert fooled.auc > 0.7
    assert set(fooled.genes) <= PLATE_GENES
    assert "'plate' is associated with the label, and --adjust none" in fooled.run.cautions[0]


@pytest.mark.parametrize(
    ("cohorts", "options"),
    [
        (1, {}),
        (1, {"scaling": "reference"}),
        (2, {"scaling": "cohort"}),
        (3, {}),
        (1, {"strategy": "rdfs", "branches": 3, "runs": 2}),
        (1, {"strategy": "tsp", "size": 6}),
        (1, {"strategy": "lasso"}),
    ],
)
def test_planted_genes_come_back_and_predict_needs_no_columns(cohorts, options):
    data = {f"c{k}": confounded_cohort(k, effect=1.6) for k in range(cohorts)}
    found = genesift.find(data, **QUICK | options)
    assert len(set(found.genes) & PLANTED) >= min(3, len(found.genes))
    assert not set(found.genes) & PLATE_GENES
    assert found.auc > 0.75
    if "scaling" not in options:
        values, sheet = confounded_cohort(9, effect=1.6, overlap=0.8)
        new = genesift.predict(found.signature, (values, sheet[["label"]]), progress=False)
        assert new.details.validation.calls["balanced_accuracy"].value > 0.7


def test_metrics_are_within_strata_and_compare_agrees():
    data, nulls = confounded_cohort(3, effect=0.7), {"panels": 30, "permutations": 4}
    found = genesift.find(data, **QUICK | nulls)
    aucs = []
    for _, fold in found.predictions.groupby("fold"):
        pairs = fold.query("label == 'd'").merge(fold.query("label == 'h'"), on="stratum")
        aucs.append((pairs["score_x"] > pairs["score_y"]).mean())
    assert found.auc == pytest.approx(np.mean(aucs))
    row = genesift.compare(data, **QUICK | nulls).leaderboard.iloc[0]
    assert [row["auc"], row["auc_low"], row["auc_high"]] == pytest.approx(list(found.details.validation.metric))
    medians = [null.median_metric for null in found.details.nulls.values()]
    assert [row["random_auc"], row["permuted_auc"]] == pytest.approx(medians)
    assert found.summary["study"]["adjusted_for"] == found.summary["settings"]["adjust"] == ["plate"]
    assert "adjusted for it by default" in found.run.cautions[0]
    assert "adjusted for plate" in found.methods()


def test_calls_that_only_follow_the_plate_are_at_chance():
    study = study_of(confounded_cohort(4))
    on_second = (study.samples["stratum"] == "plate=2").astype(int)
    validation = validate(study.samples.assign(score=on_second * 1.0, called=on_second), study.outcome, 0)
    assert validation.confusion == (32, 8, 8, 32)
    assert [validation.metric.value, validation.calls["balanced_accuracy"].value] == pytest.approx([0.5, 0.5])


def test_a_plug_in_is_handed_adjusted_values():
    class ByFoldChange(genesift.Ranking):
        name = "fold-change"

        def rank(self, training):
            values = training.study.cohorts[0].values
            return np.argsort(-np.abs(values[training.y].mean(axis=0) - values[~training.y].mean(axis=0)))

    found = genesift.find(confounded_cohort(0, effect=1.6), **QUICK | {"strategy": ByFoldChange()})
    assert set(found.genes) == PLANTED


def test_permutations_keep_each_stratum_s_cases():
    study = study_of(confounded_cohort(5))
    other = permuted(study, 1)
    assert (other.y != study.y).any()
    assert other.samples.groupby("stratum")["y"].sum().equals(study.samples.groupby("stratum")["y"].sum())


def test_folds_keep_matched_pairs_together():
    study = study_of(with_columns(confounded_cohort(5, overlap=0.5), pair=[f"p{k // 2}" for k in range(80)]), "pair")
    for split in OuterFolds(study).splits(0):
        assert (study.samples[split.held_out].groupby("stratum").size() == 2).all()


def test_the_digest_changes_exactly_with_the_adjustment():
    age = np.random.default_rng(0).uniform(20, 80, 80)
    even, uneven = (with_columns(confounded_cohort(6, overlap=share), age=age, lot="a") for share in (0.5, 0.2))
    digests = [study_digest(study_of(even, adjust)) for adjust in (None, "none", "lot", "age", "plate")]
    assert digests[0] == digests[1] == digests[2] == study_digest(as_training(even, {"case": "d"}, False)[0])
    assert len(set(digests)) == 3
    digests = [study_digest(study_of(uneven, adjust)) for adjust in (None, "Plate", "age", "plate,age", "none")]
    assert digests[0] == digests[1] != digests[2] == digests[3] != digests[4] != digests[0]


@pytest.mark.parametrize("command", [genesift.find, genesift.compare, genesift.de])
@pytest.mark.parametrize("samples", [6, 60])
def test_a_plate_that_equals_the_label_stops(command, samples):
    with pytest.raises(InputError, match=r"'plate' is completely confounded with the label.*--adjust none"):
        command(confounded_cohort(0, samples=samples, overlap=0), case="d", progress=False)


def test_dates_count_as_times_and_ids_as_nothing():
    frames = renamed(confounded_cohort(0, overlap=0.5), "other")
    order = np.argsort(np.argsort(frames[1]["label"].to_numpy(), kind="stable"))
    dates = (pd.Timestamp("2020-01-01") + pd.to_timedelta(order, "D")).strftime("%d %b %Y")
    with pytest.raises(InputError, match="'scan_date' is completely confounded"):
        study_of(with_columns(frames, scan_date=dates))
    ids = with_columns(frames, Run=[f"SRR{k}" for k in order], chip_no=order, date_of_birth=dates)
    assert not study_of(ids).adjustment.columns
    with pytest.raises(InputError, match="is an id"):
        study_of(ids, "Run")


def test_names_of_technical_columns():
    assert all(map(is_technical, ["Batch", "plate_id", "seqRun", "site", "flow_cell", "date of collection", "center"]))
    assert not any(map(is_technical, ["platelets", "tumour_site", "hospital stay", "death_date", "treatment protocol"]))


def test_sex_that_restates_the_label_of_one_tiny_cohort_is_a_caution():
    sizes = {"a": (80, 0.2), "b": (80, 0.2), "tiny": (6, 0)}
    data = {name: renamed(confounded_cohort(ord(name[0]), n, overlap=o), "sex") for name, (n, o) in sizes.items()}
    found = genesift.find(data, **QUICK)
    assert any("completely confounded with the label in 'tiny'" in text for text in found.run.cautions)
    assert [cohort.metric.defined for cohort in found.details.validation.cohorts] == [True, True, False]


def test_columns_are_read_within_each_cohort():
    first, second, third = (confounded_cohort(k, effect=1.6) for k in range(3))
    first[1].loc[first[1].index[:6], "plate"] = None
    data = {"a": first, "b": with_columns(second, plate=3 - second[1]["plate"]), "c": (third[0], third[1][["label"]])}
    study = study_of(data)
    assert [None if c.confounders is None else c.confounders.shape[1] for c in study.cohorts] == [2, 1, None]
    assert any("missing for 6" in note for note in study.notes)
    assert any("'plate' in 'c'" in note for note in study.notes)


def test_age_is_named_and_can_be_adjusted_for():
    random, (values, sheet) = np.random.default_rng(0), confounded_cohort(7, samples=160, shift=0)
    cases = (sheet["label"] == "d").to_numpy()
    age = random.normal(45 + 15 * cases, 10)
    values[sorted(PLATE_GENES)] += age[:, None] / 8
    age[::20] = np.nan
    sheet = sheet[["label"]].assign(
        age=age,
        diagnosis=np.where(cases, random.choice(["a", "b"], 160), "none"),
        stage=np.where(cases, age // 20, np.nan),
        grade=cases * age,
        marker=cases + random.normal(size=160),
        number=np.argsort(np.argsort(cases)),
    )
    found = genesift.find((values, sheet), **QUICK)
    for cautions in (found.run.cautions, genesift.compare((values, sheet), **QUICK).run.cautions):
        assert [text for text in cautions if "confounder" in text] == [cautions[0]]
        assert cautions[0].startswith("'age' is associated with both the label and the score")
    net = genesift.find((values, sheet), adjust="age", **QUICK)
    assert found.auc > 0.75
    assert net.auc < 0.65
    assert not set(net.genes) & PLATE_GENES
    with pytest.raises(InputError, match="'stage' is completely confounded"):
        study_of((values, sheet), "stage")


def test_de_is_net_of_the_columns():
    data = confounded_cohort(8, effect=1.8)
    net, fooled = (genesift.de(data, case="d", adjust=adjust, progress=False) for adjust in (None, "none"))
    called = [set(one.tables["de.csv"].query("q < 0.01")["gene"]) for one in (net, fooled)]
    assert called[0] == PLANTED
    assert called[1] >= PLATE_GENES
    assert "adjusted for plate" in net.methods()


def test_a_sweep_s_study_and_the_repeat_command(tmp_path):
    values, sheet = renamed(confounded_cohort(0), "smoker")
    values.T.rename_axis("gene").to_csv(tmp_path / "expression.csv")
    sheet.rename_axis("sample").to_csv(tmp_path / "samples.csv")
    found = genesift.find(tmp_path, adjust="Smoker", **QUICK)
    assert "--adjust smoker" in found.run.call.line
    assert "--adjust none" in genesift.compare(tmp_path, adjust="none", **QUICK).run.call.line
    plan = {"studies": {"data": str(tmp_path), "case": "d", "adjust": "smoker"}, "strategies": "ttest", "sizes": 5}
    assert genesift.sweep(plan, progress=False).leaderboard["auc"][0] == pytest.approx(found.auc)
    with pytest.raises(InputError, match="Did you mean 'smoker'"):
        genesift.find(tmp_path, adjust="smokers", **QUICK)


def test_a_real_cohort_with_more_men_among_its_cases(data):
    frames = labelled_by_sex(data / "tb" / "GSE19439_london", 0)
    found, fooled = (genesift.find(frames, adjust=adjust, **QUICK | {"size": 20}) for adjust in (None, "none"))
    assert found.run.study.adjusted_for == ("sex",)
    assert set(fooled.genes) & SEX_GENES
    assert not set(found.genes) & SEX_GENES
