import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift import InputError, make_study, predict, read_signature
from tests.engine import studies
from tests.engine.methods.test_outcome_kinds import simulated
from tests.engine.studies import find, frames


@pytest.fixture(scope="module")
def single():
    """A signature from one cohort, and new samples from the same one."""
    expression, sheet = frames(sizes=(160,), genes=300, planted=10)["cohort_1"]
    return find({"a": (expression[:100], sheet[:100])}, validate="none"), expression[100:], sheet[100:]


@pytest.fixture(scope="module")
def several():
    """A signature from three cohorts, and a new cohort."""
    cohorts = frames(sizes=(40, 40, 40, 60), planted=10)
    new = cohorts.pop("cohort_4")
    return find(cohorts, validate="none", scaling="cohort"), *new


def score(found, expression, sheet=None, **options):
    return predict(found.signature, make_study({"new": (expression, sheet)}), **options)


class TestFrozen:
    def test_a_sample_alone_is_scored_as_in_any_batch(self, single):
        found, expression, sheet = single
        batch = score(found, expression, sheet)
        assert batch.summary["validation"]["accuracy"] > 0.85
        assert not batch.summary["cautions"]
        alone = pd.concat([score(found, expression[k : k + 1]).predictions for k in range(len(expression))])
        assert alone[["score", "call"]].to_dict("list") == batch.predictions[["score", "call"]].to_dict("list")

    def test_repeated_gene_ids_do_not_tie_a_score_to_its_batch_or_to_their_order(self):
        expression, sheet = frames(sizes=(40,))["cohort_1"]
        probes = pd.concat([expression, expression + np.random.default_rng(0).normal(0, 0.5, expression.shape)], axis=1)
        found = find({"a": (probes, sheet)}, validate="none")
        alone = pd.concat([score(found, probes.iloc[k : k + 1, ::-1]).predictions for k in range(40)])
        for batch in (score(found, probes), found):
            assert alone[["score", "call"]].to_dict("list") == batch.predictions[["score", "call"]].to_dict("list")
        assert abs(alone["score"].mean()) < 1e-12

    def test_controls_alone_are_called_controls(self, single):
        found, expression, sheet = single
        assert (score(found, expression[sheet["label"] == "healthy"]).predictions["call"] == "healthy").mean() > 0.8

    def test_another_scale_is_refused_with_the_way_out(self, single):
        found, expression, sheet = single
        for other in (2**expression, expression + 5, (expression - 8)[:1]):
            with pytest.raises(InputError, match=r"outside the training range.*--scaling cohort"):
                score(found, other)
        assert score(found, expression + 5, sheet, scaling="cohort").summary["validation"]["auc"] > 0.9

    def test_a_shift_within_the_range_withholds_calls(self, single):
        found, expression, sheet = single
        result = score(found, expression[sheet["label"] == "healthy"] + 0.6)
        assert set(result.predictions["call"]) == {""}
        assert "not on the training scale" in result.summary["cautions"][0]

    def test_a_panel_gets_the_same_calls_with_a_caution(self, single):
        found, expression, sheet = single
        for label in ("healthy", "disease"):
            batch = expression[sheet["label"] == label]
            calls, panel = score(found, batch).predictions["call"].tolist(), score(found, batch[found.genes])
            alone = [score(found, batch[found.genes][k : k + 1]).predictions["call"][0] for k in range(len(batch))]
            assert alone == calls == panel.predictions["call"].tolist()
            assert "" not in calls
            assert "could not be fully checked" in panel.summary["cautions"][0]

    def test_a_panel_from_another_platform_gets_no_calls(self, single):
        found, expression, sheet = single
        panel = expression.loc[sheet["label"] == "healthy", found.genes]
        result = score(found, panel + 0.6 * np.resize([1, -1], len(found.genes)))
        assert set(result.predictions["call"]) == {""}
        assert "fits neither class" in result.summary["cautions"][0]

    def test_a_sample_from_another_platform_gets_no_call_alone_or_in_a_batch(self, single):
        found, expression, _ = single
        others = expression.columns.difference(found.genes)
        expression = expression.copy()
        expression.loc[expression.index[0], others] += np.random.default_rng(0).normal(0, 1, len(others))
        for size in (1, 60):
            result = score(found, expression[:size])
            assert (result.predictions["call"] == "").tolist() == [True] + [False] * (size - 1)
            assert expression.index[0] in result.summary["cautions"][0]
        assert "" not in set(score(found, expression, mixed=True).predictions["call"])

    def test_real_controls_as_a_panel_and_one_by_one(self, data):
        """Both cohorts are log ratios in one range, yet most of Tomlins's normals score as Lapointe's tumours."""
        found = genesift.find(data / "prostate" / "Lapointe", case="primary", validate="none", **studies.QUICK)
        cohort = genesift.read_study(data / "prostate" / "Tomlins", case="primary").cohorts[0]
        normals = cohort.expression[cohort.y == 0]
        assert set(score(found, normals[found.genes]).predictions["call"]) == {""}
        assert [score(found, normals[k : k + 1]).predictions["call"][0] for k in range(27)].count("primary") <= 1

    def test_real_platforms(self, data):
        """Frozen on South India, most South African controls score as cases though few values leave the range."""
        tb = genesift.read_study(data / "tb", case="active_tb")
        signature = genesift.find(tb.with_cohorts(tb.cohorts[:1]), validate="none", **studies.QUICK).signature
        for cohort in tb.cohorts[1:]:
            try:
                calls = predict(signature, tb.with_cohorts([cohort.take(cohort.y == 0)])).predictions["call"]
            except InputError:
                continue
            assert (calls == "active_tb").mean() < 0.3


class TestCohortScaling:
    def test_controls_alone_get_scores_and_no_calls(self, several):
        found, expression, sheet = several
        controls = sheet["label"] == "healthy"
        for labels in (None, sheet[controls]):
            result = score(found, expression[controls], labels)
            assert set(result.predictions["call"]) == {""}
            assert "--mixed" in result.summary["cautions"][0]
            assert result.report()

    def test_labels_or_mixed_give_calls_and_touch_no_score(self, several):
        found, expression, sheet = several
        wrong = sheet.assign(label=np.roll(sheet["label"], 3))
        results = score(found, expression, sheet), score(found, expression, wrong), score(found, expression, mixed=True)
        for result in results[1:]:
            assert result.predictions[["score", "call"]].equals(results[0].predictions[["score", "call"]])
        assert results[0].summary["validation"]["auc"] > 0.9
        assert results[2].summary["validation"] is None

    def test_a_batch_that_lacks_one_of_three_classes_gets_no_calls(self):
        found = genesift.find(simulated("classes"), scaling="cohort", validate="none", **studies.QUICK)
        result = predict(found.signature, simulated("classes", seed=1, without_c=(2,)), mixed=True)
        called = (result.predictions["call"] != "").groupby(result.predictions["cohort"]).mean()
        assert called.to_dict() == {"c0": 1, "c1": 1, "c2": 0}
        assert any("No sample is labelled 'c'" in caution for caution in result.summary["cautions"])

    def test_too_few_samples_and_no_frozen_scale(self, several):
        found, expression, _ = several
        with pytest.raises(InputError, match="at least 10"):
            score(found, expression[:9])
        with pytest.raises(InputError, match="no frozen scale"):
            score(found, expression, scaling="frozen")


class TestMissingGenes:
    def test_an_absent_gene_takes_its_training_mean_and_is_named(self, single):
        found, expression, _ = single
        gene = found.genes[0]
        mean = frames(sizes=(160,), genes=300, planted=10)["cohort_1"][0][gene][:100].mean()
        result = score(found, expression.drop(columns=gene))
        expected = score(found, expression.assign(**{gene: mean})).predictions["score"]
        np.testing.assert_allclose(result.predictions["score"], expected, atol=1e-12)
        assert result.summary["missing_genes"] == {"new": [gene]}
        assert gene in result.summary["cautions"][0]

    def test_over_a_third_is_refused(self, several):
        found, expression, _ = several
        third = len(found.genes) // 3
        assert len(score(found, expression.drop(columns=found.genes[:third])).predictions) == 60
        with pytest.raises(InputError, match="at most a third"):
            score(found, expression.drop(columns=found.genes[: third + 1]))
        with pytest.raises(InputError, match="constant"):
            score(found, expression.assign(**dict.fromkeys(found.genes, 1.0)))

    def test_a_sample_with_too_many_gaps_gets_no_call(self, single):
        found, expression, _ = single
        expression = expression.copy()
        expression.loc[expression.index[0], found.genes[:-2]] = np.nan
        assert (score(found, expression).predictions["call"] == "").tolist() == [True] + [False] * 59


def test_other_labels(several):
    found, expression, sheet = several
    sheet = sheet.replace({"disease": "ill", "healthy": "well"})
    unnamed = score(found, expression, sheet)
    assert unnamed.summary["validation"] is None
    assert any("--case" in caution for caution in unnamed.summary["cautions"])
    assert set(score(found, expression, sheet, case="ill").predictions["call"]) == {"ill", "well"}


def test_swapped_labels_are_refused(several):
    found, expression, sheet = several
    for labels in (sheet, None, sheet.replace({"disease": "ill"})):
        with pytest.raises(InputError, match="inverted"):
            score(found, expression, labels, case="Healthy")
    with pytest.raises(InputError, match="inverted"):
        predict(found.signature, make_study({"new": (expression, sheet)}, case="healthy"))


def test_training_samples_are_recognised():
    cohorts = frames()
    assert "was trained on" in score(find(cohorts), *cohorts["cohort_2"]).summary["cautions"][0]


def test_most_of_a_single_training_cohort_is_recognised(single):
    expression = frames(sizes=(160,), genes=300, planted=10)["cohort_1"][0]
    assert "was trained on" in score(single[0], expression[5:100]).summary["cautions"][0]


class TestSignatureFile:
    def test_round_trip(self, single, several, tmp_path):
        for k, (found, expression, sheet) in enumerate([single, several]):
            found.save(tmp_path / str(k))
            stored = predict(tmp_path / str(k), make_study({"new": (expression, sheet)}))
            pd.testing.assert_frame_equal(
                stored.predictions, score(found, expression, sheet).predictions, check_exact=True
            )
            assert "C1-001" not in (tmp_path / str(k) / "signature.json").read_text()

    def test_version_1_still_opens(self):
        """Scaled: A = 0.75, B = 0.25. Score: 0.6 × 0.25 − 0.8 × (−0.25)."""
        signature = read_signature(Path(__file__).parent.parent / "stored" / "rdfs_version_1.json")
        result = predict(signature, make_study({"new": (pd.DataFrame({"A": [8.0], "B": [3.0]}, ["p"]), None)}))
        assert result.predictions.loc[0, ["score", "call"]].tolist() == [pytest.approx(0.35), "ill"]

    def test_a_newer_version(self, tmp_path):
        (tmp_path / "signature.json").write_text('{"format_version": 3}')
        with pytest.raises(InputError, match=r"newer genesift.*Upgrade"):
            read_signature(tmp_path)

    def test_damage_to_any_field_is_caught(self, single, tmp_path):
        single[0].save(tmp_path)
        path = tmp_path / "signature.json"
        text = path.read_text()
        record = json.loads(text)
        damaged = ["", "[]", text[:200], "[" * 100_000]
        for wrong in (None, [float("nan")], {}, True):
            harmless = [("genesift_version", wrong), ("controls", None), ("held_out_calls", None)]
            harmless += [("sample", None), ("deviations", None), ("calibration", None), ("held_out_metric", None)]
            damaged += [json.dumps(record | {key: wrong}) for key in record if (key, wrong) not in harmless]
            for part in ("model", "controls", "frozen", "training"):
                damaged += [json.dumps(record | {part: record[part] | {key: wrong}}) for key in record[part]]
        for text in damaged:
            path.write_text(text)
            with pytest.raises(InputError, match="not a usable signature"):
                read_signature(path)
