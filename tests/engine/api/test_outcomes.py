"""``find`` and ``predict`` for survival, a trait and several classes."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import confusion_matrix

import genesift
from genesift import InputError
from genesift.engine.stats.survival import horizon_auc, log_rank
from genesift.kernels.survival.concordance import concordance
from tests.engine.populations import KINDS, LABELS, OPTIONS, Population

QUICK = {"strategy": "ttest", "size": 9, "panels": 0, "permutations": 0, "device": "cpu", "progress": False}
KEYS = {"survival": "concordance", "trait": "spearman", "classes": "auc"}


def find(population, cohorts=None, **options):
    return genesift.find(population.study(cohorts), **QUICK | options)


@pytest.fixture(scope="module", params=KINDS)
def trained(request):
    population = Population(request.param)
    return population, find(population, panels=50, permutations=19)


def test_planted_genes_come_back_and_beat_both_nulls(trained):
    population, found = trained
    key = KEYS[population.kind]
    assert len(set(found.genes) & set(population.planted)) >= 7
    assert found.summary["validation"][key] == getattr(found, key) == found.metric > 0.7
    assert {f"{key}_interval", f"{key}_prediction_interval"} <= found.summary["validation"].keys()
    for null in found.summary["nulls"].values():
        assert null["p"] <= 0.05
        assert null[f"median_{key}"] < found.metric - 0.1
    assert ("auc" in found.summary["validation"]) == (found.auc is not None) == (population.kind == "classes")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sizes", [(60,), (30, 30, 30)])
def test_noise_validates_at_chance(kind, sizes):
    populations = [Population(kind, seed, effect=0, genes=60) for seed in range(10)]
    found = [find(one, one.cohorts(sizes)) for one in populations]
    chance = found[0].signature.outcome.chance
    assert np.mean([one.metric for one in found]) == pytest.approx(chance, abs=0.15 * (1 - chance))
    assert sum(one.details.validation.metric.low < chance for one in found) >= 9


def test_a_stored_signature_scores_one_sample_as_it_does_a_batch(trained, tmp_path):
    population, found = trained
    found.save(tmp_path, figures=False)
    values, sheet = population.cohort("new", 30)
    batch = genesift.predict(found.signature, {"new": (values, sheet)}, scale="log").predictions
    alone = genesift.predict(tmp_path, {"new": (values[3:4], None)}, scale="log")
    assert alone.summary["validation"] is None
    same = batch.filter(regex="^(score|call|predicted|probability)").columns
    pd.testing.assert_frame_equal(alone.predictions[same], batch[same][3:4].reset_index(drop=True))


def test_a_damaged_outcome_is_refused(trained, tmp_path):
    trained[1].save(tmp_path, figures=False)
    record = json.loads((file := tmp_path / "signature.json").read_text())
    nested = {"intercept": [0, 0], "coefficients": [[0] * 9] * 2}
    for change in ({"outcome": None}, {"outcome": record["outcome"] | {"kind": "other"}}, {"model": nested}):
        file.write_text(json.dumps(record | change))
        with pytest.raises(InputError, match="not a usable signature"):
            genesift.read_signature(file)


def test_the_metrics_of_new_samples_follow_from_their_predictions(trained):
    population, found = trained
    new = genesift.predict(found.signature, {"new": population.cohort("new", 80)}, scale="log")
    table, validation = new.predictions, new.summary["validation"]
    if population.kind == "survival":
        followed = table["time"].to_numpy(), table["event"].to_numpy() == 1
        assert validation["concordance"] == pytest.approx(concordance(table["score"].to_numpy(), *followed))
        assert validation["horizon"] == found.summary["validation"]["horizon"]
        assert validation["horizon_auc"] == pytest.approx(
            horizon_auc(table["score"].to_numpy(), *followed, validation["horizon"])
        )
        assert (table["call"] == np.where(table["score"] > found.signature.threshold, "high risk", "low risk")).all()
        assert validation["log_rank"]["p"] == pytest.approx(log_rank(*followed, pd.factorize(table["call"])[0]).p)
        assert validation["hazard_ratio_interval"][0] > 1
    elif population.kind == "trait":
        assert validation["spearman"] == pytest.approx(stats.spearmanr(table["score"], table["observed"]).statistic)
        assert validation["mae"] == pytest.approx((table["predicted"] - table["observed"]).abs().mean())
        assert validation["mae"] < 0.7 * validation["baseline_mae"]
        assert np.polyfit(table["predicted"], table["observed"], 1)[0] == pytest.approx(1, abs=0.3)
    else:
        probabilities = table[[f"probability_{label}" for label in LABELS]].to_numpy()
        assert probabilities.sum(axis=1) == pytest.approx(1)
        assert table["call"].tolist() == [LABELS[k] for k in probabilities.argmax(axis=1)]
        assert validation["confusion_matrix"] == confusion_matrix(table["label"], table["call"], labels=LABELS).tolist()
        assert validation["auc"] == pytest.approx(np.mean([pair["auc"] for pair in validation["pairwise"]]))


def test_on_noise_predictions_stay_near_the_training_mean_and_shares():
    trait, classes = (Population(kind, genes=1000, effect=0) for kind in ("trait", "classes"))
    assert find(trait).predictions.groupby("cohort")["predicted"].std().max() < 3
    assert find(classes).predictions["probability_latent"].between(0.3, 0.7).all()


@pytest.mark.parametrize("kind", KINDS)
def test_the_equation_gives_the_scores(kind):
    population = Population(kind)
    found, (values, _) = find(population, population.cohorts([60]), validate="none"), population.cohort("new", 5)
    equation, cohort = found.signature.equation(), genesift.make_study({"new": (values, None)}, scale="log").cohorts[0]
    expected = equation.intercept + values[found.genes].to_numpy() @ equation.coefficients.T
    np.testing.assert_allclose(found.signature.score(cohort, "frozen").score, expected)


@pytest.mark.parametrize("kind", KINDS)
def test_a_plate_that_goes_with_the_outcome_is_adjusted_for(kind):
    population = Population(kind, effect=0)
    values, sheet = population.cohort("c", 160)
    target = population.study({"c": (values, sheet)}).design.contrast[:, 0]
    plate = (target > np.mean(target)) ^ (population.random.random(160) < 0.15)
    values.iloc[:, :20] += 2.0 * plate[:, None]
    cohorts = {"c": (values, sheet.assign(plate=np.where(plate, "A", "B")))}
    net, fooled = find(population, cohorts), find(population, cohorts, adjust="none")
    assert net.summary["study"]["adjusted_for"] == ["plate"]
    assert net.details.validation.metric.low < net.signature.outcome.chance < fooled.details.validation.metric.low


@pytest.mark.parametrize("kind", KINDS)
def test_a_signature_adds_to_a_covariate_of_noise(kind):
    population = Population(kind)
    cohorts = {
        name: (values, sheet.assign(weight=population.random.normal(size=len(sheet))))
        for name, (values, sheet) in population.cohorts((50, 50, 50, 50, 120)).items()
    }
    new = {"new": cohorts.pop("c4")}
    found = find(population, cohorts, covariates="weight")
    locked = genesift.predict(found.signature, new, scale="log", covariates="weight", refit=True)
    for added in (found.summary["covariates"], locked.summary["covariates"]):
        assert added["verdict"] == "better"
        assert added[f"{KEYS[kind]}_together"] == pytest.approx(added[f"{KEYS[kind]}_signature"], abs=0.05)
    assert locked.summary["refitted"][KEYS[kind]] > 0.65


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "probit"}, "cannot take .* Those that can are .*'ttest'"),
        ({"scaling": "reference"}, "needs cases and controls"),
        ({"prevalence": 0.1}, "needs cases and controls"),
        ({"min_sensitivity": 0.9}, "needs cases and controls"),
    ],
)
def test_options_for_two_classes_are_refused(kind, options, message):
    with pytest.raises(InputError, match=message):
        find(Population(kind), **options)


def test_new_samples_may_name_their_outcome_otherwise(trained):
    population, found = trained
    values, sheet = population.cohort("new", 40)
    usual = genesift.predict(found.signature, {"new": (values, sheet)}, scale="log")
    if population.kind == "classes":
        sheet, options = sheet.assign(label=sheet["label"] + "!"), {"classes": [f"{label}!" for label in LABELS]}
    else:
        sheet, options = sheet.add_suffix("_2"), {key: f"{name}_2" for key, name in OPTIONS[population.kind].items()}
    renamed = genesift.predict(found.signature, {"new": (values, sheet)}, scale="log", **options)
    assert renamed.details.validation.metric == usual.details.validation.metric
    with pytest.raises(InputError, match="were given two classes as their outcome"):
        genesift.predict(found.signature, {"new": (values, sheet)}, scale="log", case="active")


def test_probabilities_that_held_out_cohorts_do_not_bear_out_are_tempered():
    population = Population("classes", seed=1, effect=1.0, spread=4)
    cohorts = population.cohorts((60, 60, 60))
    validated, trusting = (find(population, cohorts, validate=validate).signature for validate in ("auto", "none"))
    assert validated.line.slope < 0.7 * trusting.line.slope


def test_predict_finds_the_labels_in_the_column_that_training_used(tmp_path):
    population = Population("classes")
    cohorts = {name: (X, sheet.add_prefix("my_")) for name, (X, sheet) in population.cohorts((30, 30, 30, 30)).items()}
    new = {"new": cohorts.pop("c3")}
    study = genesift.make_study(cohorts, label="my_label", case="active", control="latent")
    genesift.find(study, **QUICK).save(tmp_path, figures=False)
    assert genesift.predict(tmp_path, new).summary["validation"]["auc"] > 0.8
    assert genesift.predict(tmp_path, {"new": (new["new"][0], None)}).summary["validation"] is None


def test_a_patients_call_repeats_that_its_signature_may_be_chance(tmp_path):
    population = Population("survival", effect=0)
    find(population).save(tmp_path, figures=False)
    values, sheet = population.cohort("new", 40)
    alone, batch = (
        genesift.predict(tmp_path, {"new": one}, scale="log") for one in ((values[:1], None), (values, sheet))
    )
    assert "may be no better than chance" in alone.run.cautions[0]
    assert any("do not confirm the signature" in caution for caution in batch.run.cautions)


def test_a_sheet_of_ones_is_not_taken_for_events_after_training_on_ones_and_twos(tmp_path):
    population = Population("survival")
    cohorts = {name: (X, sheet.assign(died=sheet["died"] + 1)) for name, (X, sheet) in population.cohorts().items()}
    find(population, cohorts, out=tmp_path)
    values, sheet = population.cohort("new", 40)

    def predict(died, **options):
        return genesift.predict(tmp_path, {"new": (values, sheet.assign(died=died))}, scale="log", **options)

    unclear = predict(1)
    assert unclear.summary["validation"] is None
    assert any("--event 'died=" in caution for caution in unclear.run.cautions)
    assert predict(1, time="months", event="died=1").summary["validation"]["concordance"] > 0.6
    assert predict(sheet["died"]).summary["validation"] == predict(sheet["died"] + 1).summary["validation"]


def test_a_new_cohort_that_falls_into_one_risk_group_gets_a_caution():
    population = Population("survival", shift=0.2)
    signature, (values, _) = find(population).signature, population.cohort("new", 40)
    shifted = values.assign(**{gene: values[gene] + 1.5 * (-1) ** k for k, gene in enumerate(population.planted)})
    for table, options, warned in (values, {}, 0), (shifted, {}, 1), (shifted, {"scaling": "cohort", "mixed": True}, 0):
        cautions = genesift.predict(signature, {"new": (table, None)}, scale="log", **options).summary["cautions"]
        assert sum("'new' fell into one risk group" in caution for caution in cautions) == warned


def test_a_horizon_beyond_the_follow_up_is_explained():
    found = find(Population("survival"), horizon=10_000)
    assert "no time-dependent AUC at months = 10000" in " ".join(block.text for block in found.terminal_report())


def test_a_trait_s_extreme_values_are_named():
    cohorts = (population := Population("trait")).cohorts()
    cohorts["c1"][1].iloc[:3, 0] = [-999, -999, np.nan]
    (note,) = [note for note in find(population, cohorts).summary["notes"] if "extreme" in note]
    assert note.startswith("c1: fev1 has 2 extreme values, such as -999.")


@pytest.mark.parametrize("correlation", [-0.3, 0.3])
def test_a_pc1_that_subtracts_one_associated_gene_from_another_gets_a_caution(correlation):
    values, sheet = (population := Population("trait", effect=0)).cohort("one", 120)
    values["G001"] += correlation * values["G000"]
    sheet["fev1"] = values["G000"] + values["G001"]
    found = genesift.find(population.study({"one": (values, sheet)}), panel="G000,G001", model="pc1", validate="none")
    assert any("against the direction" in caution for caution in found.summary["cautions"]) == (correlation < 0)
