import json

import numpy as np
import pandas as pd
import pytest
from scipy import special

import genesift
from genesift import InputError
from genesift.engine.data.sample_checks import BLOOD, SOLID
from genesift.engine.model.signature_file import to_record

GENES = [f"G{k:03}" for k in range(260)] + f"{BLOOD} {SOLID}".split()
_fixed = np.random.default_rng(99)
LEVELS = np.concatenate([_fixed.uniform(4, 12, 260), np.full(20, 12.0), np.full(20, 4.0)])
EFFECT = np.concatenate([[1.0] * 8, [-1.0] * 4, np.zeros(len(GENES) - 12)])
QUICK = {
    "rdfs": {"runs": 3, "branches": 4},
    "probit": {"sizes": "8"},
    "forest": {"trees": 30, "candidates": 6, "repeats": 1},
}


def cohort(seed, samples=40, share=0.5, effect=0.7, shift=0.15):
    """On a platform of its own, with its own background, dynamic range and shift of each gene."""
    random = np.random.default_rng(seed)
    y, ids = np.arange(samples) < round(share * samples), [f"s{seed}-{k:03}" for k in range(samples)]
    true = LEVELS + effect * np.outer(y, EFFECT) + random.normal(0, 0.5, (samples, len(GENES)))
    values = random.uniform(0, 2) + random.uniform(0.9, 1.1) * true + random.normal(0, shift, len(GENES))
    values += random.normal(0, 0.3, (samples, 1))
    return pd.DataFrame(values, ids, GENES), pd.DataFrame({"label": np.where(y, "d", "h")}, ids)


def trained(strategy="ttest", cohorts=None, **options):
    study = genesift.make_study(cohorts or {f"c{k}": cohort(k) for k in range(4)}, case="d")
    return genesift.find(study, strategy=strategy, panels=0, progress=False, **QUICK.get(strategy, {}) | options)


def predicted(signature, data, **options):
    return genesift.predict(signature, data, progress=False, **options)


def calls(signature, data, **options):
    return predicted(signature, data, **options).predictions.set_index("sample")


@pytest.fixture(scope="module")
def found():
    return trained(prevalence=0.05)


@pytest.mark.parametrize("cohorts", [1, 3])
@pytest.mark.parametrize("strategy", genesift.strategy_names())
def test_by_default_no_score_or_call_depends_on_the_batch(strategy, cohorts, tmp_path):
    training = {f"c{k}": cohort(k, 60 if cohorts == 1 else 24) for k in range(cohorts)}
    result = trained(strategy, training)
    result.save(tmp_path)
    assert result.signature.scaling == ("frozen" if cohorts == 1 else "sample")
    random, X = np.random.default_rng(cohorts), cohort(0 if cohorts == 1 else 7, 60)[0][20:40].copy()
    X.iloc[0] -= 2
    X.iloc[1] = random.permutation(X.iloc[1])
    X.iloc[2, random.random(len(GENES)) < 0.1] = np.nan
    whole, columns = calls(result.signature, X), ["score", "call", "probability"]
    assert (whole["call"] != "").sum() >= 16
    for batch in (X[2:3], X[15:16], X[10:], X[:10], X.iloc[[0, 12]], X.sample(7, random_state=0).iloc[:, ::-1]):
        pd.testing.assert_frame_equal(
            calls(tmp_path, batch)[columns], whole.loc[sorted(batch.index), columns], check_exact=True
        )


@pytest.mark.parametrize("strategy", ["ttest", "forest", "probit"])
def test_validation_scores_a_cohort_as_predict_does(strategy):
    cohorts = {f"c{k}": cohort(k, 24) for k in range(4)}
    cohorts["c3"][0].iloc[0] *= -1
    held_out = trained(strategy, cohorts).predictions.query("cohort == 'c3'").set_index("sample")
    alone = calls(trained(strategy, {name: cohorts[name] for name in ("c0", "c1", "c2")}).signature, cohorts["c3"][0])
    columns = ["score", "call", "threshold", "no_call_reason"]
    pd.testing.assert_frame_equal(alone[columns], held_out[columns])
    assert alone["no_call_reason"].iloc[0] == "reversed values"


def test_a_sample_is_its_residual_from_a_ridge_regression_on_the_profile(found):
    sample, X = found.signature.scaler.sample, cohort(9, 3)[0]
    anchors, levels, own, _ = sample.profile
    assert not {*anchors} & {*found.genes}
    design = np.vstack([np.column_stack([np.ones(len(levels)), levels]), [0, 1]])
    equation = found.tables["equation.csv"].set_index("term")["coefficient"]
    for name, row in X.iterrows():
        intercept, slope = np.linalg.lstsq(design, np.append(row[list(anchors)], 1))[0]
        normalised = row[found.genes] - intercept - (slope - 1) * own
        score = equation["(intercept)"] + normalised @ equation[found.genes]
        assert calls(found.signature, X).loc[name, "score"] == pytest.approx(score)


def test_what_is_reported_is_what_batches_with_few_cases_get(found):
    batches = [cohort(seed, 100, 0.05) for seed in range(100, 120)]
    called = np.concatenate([calls(found.signature, X)["call"] == "d" for X, _ in batches])
    y = np.concatenate([sheet["label"] == "d" for _, sheet in batches])
    validation = found.details.validation
    real = {"sensitivity": called[y].mean(), "specificity": 1 - called[~y].mean()}
    for name, value in real.items():
        assert validation.calls[name].low <= value <= validation.calls[name].high
    assert validation.at_prevalence.ppv.low <= y[called].mean() <= validation.at_prevalence.ppv.high


def test_other_genes_log_ratios_and_normalisers(found):
    (X, sheet), signature = cohort(11, 80), found.signature
    y, whole = sheet["label"], calls(signature, X)
    more = X.join(pd.DataFrame(np.random.default_rng(0).normal(3, 1, (80, 500)), X.index).add_prefix("NEW"))
    np.testing.assert_array_equal(calls(signature, more)["score"], whole["score"])
    np.testing.assert_allclose(calls(signature, X + 5)["score"], whole["score"], atol=1e-12)
    assert len(signature.normalisers) == 5
    assert found.summary["normalisers"] == list(signature.normalisers)
    assay = X[[*signature.genes, *signature.normalisers]]
    bright = X.loc[:, (LEVELS > 8) | X.columns.isin(signature.genes)]
    for table in (X, bright, X - LEVELS - EFFECT * 0.35 - X.mean().mean() + LEVELS.mean(), assay):
        assert (calls(signature, table)["call"] == y).mean() >= 0.85
    assert "on 5 of" in predicted(signature, assay).summary["cautions"][0]
    with pytest.raises(InputError, match=f"normalisers '{signature.normalisers[0]}'"):
        predicted(signature, X[list(signature.genes)])


def test_genes_that_platforms_shift_are_passed_over():
    cohorts = {f"c{k}": cohort(k) for k in range(4)}
    for k, (X, _) in enumerate(cohorts.values()):
        X[GENES[:6]] += 3 * (-1) ** k
    assert trained(cohorts=cohorts, size=6).genes == GENES[6:12]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda row: 35 - row, "reversed values"),
        (lambda row: row * 0 + 7, "constant values"),
        (lambda row: np.random.default_rng(0).permutation(row), "unlike the training profile"),
        (
            lambda row: np.concatenate([row[:260], *(np.append(row[k : k + 6], [np.nan] * 14) for k in (280, 260))]),
            "another tissue",
        ),
        (lambda row: np.where(np.arange(len(row)) < 13, row, np.nan), "too few anchor genes"),
    ],
)
def test_a_sample_unlike_the_training_gets_no_call_and_says_why(found, spoil, reason):
    X = cohort(12, 6)[0]
    X.iloc[0] = spoil(X.iloc[0].to_numpy())
    result = predicted(found.signature, X)
    assert result.predictions["no_call_reason"].tolist() == [reason, *[""] * 5]
    assert (result.predictions["call"] != "").tolist() == [False, *[True] * 5]
    assert result.predictions["probability"].notna().tolist() == [False, *[True] * 5]
    assert any(f"No call for '{X.index[0]}'" in caution for caution in result.summary["cautions"])


@pytest.mark.parametrize("shift", [0, 0.1])
def test_a_flat_profile_shifts_no_new_score(shift):
    X = {k: cohort(k, 80, shift=shift)[0] for k in range(5)}
    X = {k: table - np.polyval(np.polyfit(LEVELS, table.mean(), 1), LEVELS) + 8 for k, table in X.items()}
    signature = trained(cohorts={f"c{k}": (X[k], cohort(k, 80)[1]) for k in range(4)}).signature
    assert not signature.scaler.sample.profile.sloped
    assert np.mean(calls(signature, X[4], scale="log")["call"] == cohort(4, 80)[1]["label"]) > 0.9


def test_a_flat_profile_raises_no_false_alarm():
    cohorts = {f"c{k}": (cohort(k, shift=0)[0] - LEVELS + 8, cohort(k)[1]) for k in range(4)}
    assert (trained(cohorts=cohorts).predictions["call"] != "").all()


def test_known_controls_correct_a_platform_that_shifts_the_score(found):
    X, sheet = cohort(13, 60)
    X += 1.2 * EFFECT
    new, y, controls = X[:-8], sheet["label"][:-8], X[-8:]
    assert (calls(found.signature, new)["call"] == y).mean() < 0.7
    refined = calls(found.signature, new, reference=controls)
    assert (refined["call"] == y).mean() > 0.85
    assert (
        calls(found.signature, new[:1], reference=controls, scaling="sample")["score"].item()
        == refined["score"].iloc[0]
    )
    panel = calls(found.signature, new[found.genes], reference=controls[found.genes])
    assert (panel["call"] == y).mean() > 0.8


def test_a_one_cohort_signature_takes_sample_scaling():
    signature, (X, sheet) = trained(cohorts={"one": cohort(0, 80)}).signature, cohort(14)
    with pytest.raises(InputError, match="--scaling sample"):
        predicted(signature, X + 6)
    assert (calls(signature, X + 6, scaling="sample")["call"] == sheet["label"]).mean() > 0.85
    own = trained(cohorts={"one": cohort(0, 80)}, scaling="sample")
    assert own.auc > 0.95
    assert (calls(own.signature, X + 6)["call"] == sheet["label"]).mean() > 0.85


def test_tables_of_few_genes_say_what_was_done():
    for count, words in ((14, "were not normalised"), (40, "With only 40 genes")):
        result = trained(cohorts={f"c{k}": (cohort(k)[0].iloc[:, :count], cohort(k)[1]) for k in range(3)})
        assert any(words in caution for caution in result.summary["cautions"])
        assert result.auc > 0.9
        assert calls(result.signature, cohort(9)[0][:1])["call"].item() != ""


@pytest.mark.parametrize("moving", [24, 30])
def test_a_targeted_panel_whose_genes_rise_together_keeps_its_signal(moving):
    cohorts = {f"c{k}": cohort(k, effect=0, shift=0.05) for k in range(3)}
    for X, sheet in cohorts.values():
        X.loc[sheet["label"] == "d", GENES[:moving]] += 1
    result = trained(cohorts={name: (X.iloc[:, :30], sheet) for name, (X, sheet) in cohorts.items()})
    assert result.auc > 0.93
    assert {*result.signature.normalisers} <= {*GENES[moving:30]}


def test_the_threshold_holds_where_the_search_overfits_rare_cases():
    """A threshold on the training scores finds 29% of these cases."""
    (X, sheet), right = cohort(200, 400, effect=0.3, shift=0), []
    for first in range(0, 80, 10):
        cohorts = {f"c{k}": cohort(first + k, 60, 0.1, effect=0.3, shift=0) for k in range(3)}
        right.append(calls(trained(cohorts=cohorts, size=30, validate="none").signature, X)["call"] == sheet["label"])
    assert pd.concat(right, axis=1).mean(axis=1).groupby(sheet["label"]).mean().min() > 0.55


@pytest.mark.parametrize("strategy", ["ttest", "tsp", "lasso"])
def test_probabilities_are_calibrated_at_a_prevalence(strategy):
    signature = trained(strategy, {f"c{k}": cohort(k, 60, effect=0.35, shift=0.1) for k in range(5)}).signature
    batches = [cohort(seed, 100, 0.2, effect=0.35, shift=0.1) for seed in range(200, 215)]
    table = pd.concat([calls(signature, X, prevalence=0.2) for X, _ in batches])
    y, p = pd.concat([sheet["label"] == "d" for _, sheet in batches]), table["probability_at_prevalence"]
    for _, rows in p.groupby(pd.qcut(p.rank(method="first"), 4), observed=True):
        assert rows.mean() == pytest.approx(y[rows.index].mean(), abs=0.08)
    np.testing.assert_allclose(special.logit(p) - special.logit(table["probability"]), special.logit(0.2))


def test_on_noise_the_probability_stays_at_the_share_of_cases():
    result = trained(cohorts={f"c{k}": cohort(k, 50, 0.3, effect=0) for k in range(4)})
    assert result.predictions["probability"].between(0.2, 0.4).all()
    assert calls(result.signature, cohort(8, effect=0)[0])["probability"].between(0.2, 0.4).all()


def test_an_inverted_auc_is_said_first(found):
    X, sheet = cohort(15)
    result = predicted(found.signature, (X, sheet.replace({"d": "h", "h": "d"})))
    assert "clearly under 0.5" in result.summary["cautions"][0]
    assert "swapped labels" in result.report()[1].text
    assert not predicted(found.signature, (X, sheet)).summary["cautions"]


def test_the_estimator_scores_each_row_alone():
    X, sheet = (pd.concat(parts) for parts in zip(*map(cohort, range(3)), strict=True))
    model = genesift.SignatureClassifier("ttest", case="d").fit(X, sheet["label"], cohorts=np.repeat([0, 1, 2], 40))
    new, labels = cohort(16)
    assert model.decision_function(new[:1]) == model.decision_function(new)[0]
    assert (model.predict(new + 3) == labels["label"]).mean() > 0.85


def test_the_file_holds_all_of_it(found, tmp_path):
    found.save(tmp_path)
    path = tmp_path / "signature.json"
    record = json.loads(path.read_text())
    assert to_record(genesift.read_signature(path)) == record
    damaged = [{"sample": None}, {"deviations": [1.0]}, {"calibration": {"slope": 1}}]
    for change in damaged + [{"sample": record["sample"] | {key: [1.0]}} for key in record["sample"]]:
        path.write_text(json.dumps(record | change))
        with pytest.raises(InputError, match="not a usable signature"):
            genesift.read_signature(path)


@pytest.fixture(scope="module")
def paper():
    return trained("rdfs", scaling="cohort")


class TestCohortScaling:
    @pytest.mark.parametrize("shift", [-3, -2, 2])
    def test_one_sample_does_not_flip_the_others(self, paper, shift):
        X = cohort(17)[0]
        before = calls(paper.signature, X[1:], mixed=True)
        X.iloc[0] += shift
        result = predicted(paper.signature, X, mixed=True)
        assert result.predictions["score"][1:].tolist() == before["score"].tolist()
        assert "not used to estimate its scale" in result.summary["cautions"][0]

    def test_a_signature_of_format_1_keeps_its_scores_and_withholds_the_calls(self, paper, tmp_path):
        record = to_record(paper.signature)
        (tmp_path / "signature.json").write_text(json.dumps(record | {"format_version": 1}))
        X = cohort(17)[0]
        X.iloc[0] -= 3
        table, own, model = calls(tmp_path, X, mixed=True), X[paper.genes], paper.signature.model
        np.testing.assert_allclose(
            table["score"], model.score(((own - own.min()) / (own.max() - own.min())).to_numpy())
        )
        assert (table["call"] == "").all()

    def test_prevalence_is_refused(self, paper):
        with pytest.raises(InputError, match="--prevalence cannot be combined with cohort scaling"):
            trained(scaling="cohort", prevalence=0.1)
        with pytest.raises(InputError, match="--prevalence cannot be combined with cohort scaling"):
            predicted(paper.signature, cohort(17), prevalence=0.1)

    @pytest.mark.parametrize(("share", "called"), [(0.1, False), (0.35, True), (0.9, False)])
    def test_calls_need_about_the_trainings_share_of_cases(self, paper, share, called):
        result = predicted(paper.signature, cohort(18, share=share), mixed=True)
        assert set(result.predictions["call"] != "") == {called}
        assert result.summary["validation"]["auc"] > 0.9

    def test_a_sample_scaled_signature_takes_it_too(self, found):
        X, sheet = cohort(19)
        assert (calls(found.signature, (X, sheet), scaling="cohort")["call"] == sheet["label"]).mean() > 0.9
        with pytest.raises(InputError, match="Use --scaling sample"):
            predicted(found.signature, X[:3], scaling="cohort")

    def test_its_signature_says_how_to_get_sample_scaling(self, paper):
        with pytest.raises(InputError, match="Run find again with --scaling sample"):
            predicted(paper.signature, cohort(19), scaling="sample")


def test_genes_that_a_cohort_of_log_ratios_lacks_keep_their_level():
    ratios, sheet = cohort(3)
    training = {f"c{k}": cohort(k) for k in range(3)} | {"ratios": ((ratios - ratios.mean()).iloc[:, 12:], sheet)}
    signature, (X, sheet) = trained(cohorts=training, size=5).signature, cohort(7, 100)
    assert set(signature.genes) <= set(GENES[:12])
    assert np.mean((calls(signature, X)["score"] > signature.threshold) == (sheet["label"] == "d")) > 0.8


def test_a_forest_still_ranks_a_cohort_that_a_shift_puts_beyond_its_splits():
    training = {f"c{k}": cohort(k, effect=3) for k in range(3)}
    signature, (X, sheet) = trained("forest", training, trees=200).signature, cohort(7, effect=3)
    X[list(signature.genes)] += 2.5 * np.sign(signature.fold_changes)
    scores, cases = calls(signature, X)["score"], sheet["label"] == "d"
    assert np.mean(scores[cases].to_numpy()[:, None] > scores[~cases].to_numpy()) > 0.95


@pytest.mark.parametrize("seed", range(5))
def test_on_noise_about_half_of_new_samples_are_called(seed):
    X, sheet = cohort(seed, 460, effect=0)
    rows = np.arange(460) % 8 == 0
    signature = trained(cohorts={"c": (X[rows], sheet[rows])}).signature
    assert np.mean(calls(signature, X[~rows])["score"] > signature.threshold) == pytest.approx(0.5, abs=0.2)


def test_training_on_one_platform_still_calls_sound_samples_from_a_distant_one():
    result = predicted(
        trained(cohorts={f"c{k}": cohort(k, shift=0) for k in range(3)}).signature, cohort(7, shift=6)[0], scale="log"
    )
    assert "unlike the training profile" not in result.predictions["no_call_reason"].tolist()
