import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import genesift
from genesift import InputError, SignatureClassifier
from genesift.engine.methods import registry
from tests.engine import studies
from tests.engine.populations import KINDS, Population

SMALL = {
    "rdfs": {"runs": 2, "branches": 2},
    "probit": {"sizes": "2"},
    "forest": {"trees": 15, "candidates": 3},
    "stable": {"subsamples": 20},
}


def estimator(name="ttest", **options):
    return SignatureClassifier(name, **{"options": SMALL.get(name), "device": "cpu"} | options)


def table(sizes=(40,), **options):
    cohorts = studies.frames(sizes=sizes, genes=30, **options)
    X, sheet = (pd.concat(parts) for parts in zip(*cohorts.values(), strict=True))
    return X, sheet["label"].to_numpy(), np.repeat(list(cohorts), sizes), studies.study(cohorts)


@pytest.mark.parametrize("name", [name for name in genesift.strategy_names() if name != "stable"])
def test_scikit_learns_checks(name):
    """They ask for accuracy on two features, of which stability selection may rightly select none."""
    results = estimator_checks.check_estimator(estimator(name), on_skip=None)
    assert {result["check_name"] for result in results if result["status"] != "passed"} <= {"check_array_api_input"}


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_set_output_transform,
    ],
)
def test_scikit_learns_checks_of_names(check):
    check("SignatureClassifier", estimator())


@pytest.mark.parametrize("name", genesift.strategy_names())
@pytest.mark.parametrize("sizes", [(40,), (20, 24, 22)])
def test_it_gives_what_find_gives(name, sizes):
    X, y, cohorts, study = table(sizes)
    fitted = estimator(name, size=4, seed=3, case="disease").fit(X.iloc[:, ::-1], y, cohorts=cohorts)
    found = genesift.find(study, strategy=name, size=4, seed=3, validate="none", device="cpu", **SMALL.get(name, {}))
    assert list(fitted.signature_.genes) == found.genes == sorted(fitted.get_feature_names_out())
    expected = found.predictions.set_index("sample").loc[X.index]
    assert fitted.predict(X.iloc[:, ::-1], cohorts).tolist() == expected["call"].tolist()


@pytest.mark.parametrize("name", ["rdfs", "forest", "random"])
def test_the_order_of_an_arrays_rows_changes_nothing(name):
    X, y, _, _ = table(effect=0.5)
    X = X.to_numpy()
    first, second = (estimator(name).fit(X[::step], y[::step]).decision_function(X) for step in (1, -1))
    np.testing.assert_array_equal(first, second)


def test_scores_point_toward_the_last_class_whichever_is_the_case():
    X, y, _, _ = table()
    first, last = (estimator(case=case).fit(X, y) for case in np.unique(y))
    np.testing.assert_allclose(first.decision_function(X), last.decision_function(X), atol=1e-12)
    np.testing.assert_allclose(first.signature_.fold_changes, -last.signature_.fold_changes)


def test_it_selects_named_genes_in_a_pipeline_under_a_grid_search():
    X, y, _, _ = table()
    pipeline = make_pipeline(estimator(), LogisticRegression()).set_output(transform="pandas")
    grid = {"signatureclassifier__strategy": ["ttest", "random"], "signatureclassifier__size": [2, 3]}
    search = GridSearchCV(pipeline, grid, cv=3, scoring="roc_auc", error_score="raise").fit(X, y)
    selector, model = search.best_estimator_
    assert selector.strategy == "ttest"
    assert list(model.feature_names_in_) == list(selector.signature_.genes)
    pd.testing.assert_frame_equal(selector.transform(X), X[list(selector.signature_.genes)], check_names=False)


@pytest.mark.parametrize("routing", [False, True])
def test_cross_validation_by_cohort_gives_finds_auc(routing):
    X, y, cohorts, study = table((20, 24, 22), effect=0.7)
    with sklearn.config_context(enable_metadata_routing=routing):
        model = estimator().set_fit_request(cohorts=True) if routing else estimator()
        folds = list(LeaveOneGroupOut().split(X, y, cohorts))
        aucs = cross_val_score(model, X, y, cv=folds, scoring="roc_auc", params={"cohorts": cohorts})
    assert aucs.mean() == pytest.approx(genesift.find(study, strategy="ttest", device="cpu").auc)


def test_a_class_of_ones_own_is_handed_the_patients(monkeypatch):
    monkeypatch.setattr(registry, "_added", {})

    class ByPatients(genesift.Ranking):
        name = "by-patients"

        def rank(self, training):
            return [training.study.samples["patient"].nunique()]

    X, y, _, _ = table()
    fitted = SignatureClassifier(ByPatients, device="cpu").fit(X.to_numpy(), y, patients=np.arange(40) // 2)
    assert fitted.get_feature_names_out().tolist() == [sorted(f"x{k}" for k in range(30))[20]]


def test_a_cohort_of_one_class_is_left_out_with_a_warning():
    X, y, _, _ = table()
    cohorts = np.where((y == "disease") & (np.arange(40) < 12), "lone", "mixed")
    with pytest.warns(UserWarning, match="Not used for training: 'lone'"):
        fitted = estimator().fit(X, y, cohorts)
    assert fitted.signature_.training_samples == (cohorts == "mixed").sum()


def test_a_column_that_codes_one_cohorts_labels_is_left_out():
    X, y, cohorts, _ = table((20, 20))
    code = np.where(cohorts == cohorts[0], y == "disease", np.arange(40.0))
    fitted = estimator(size=40).fit(X.assign(CODE=code), y, cohorts)
    assert list(fitted.get_feature_names_out()) == list(X)
    assert "only encode the labels" in fitted.notes_[0]


def test_cohort_scaling_refuses_a_small_batch():
    X, y, cohorts, _ = table((20, 20))
    with pytest.raises(InputError, match="Score a larger batch"):
        estimator(scaling="cohort").fit(X, y, cohorts).predict(X[:3])


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"size": 0}, {}, "size must be"),
        ({"strategy": "magic"}, {}, "strategy must be"),
        ({"options": {"runs": 2}}, {}, "no option 'runs'"),
        ({"case": "ill"}, {}, "case is 'ill'"),
        ({"scaling": "robust"}, {}, "scaling must be"),
        ({"threshold": "half"}, {}, "threshold must be"),
        ({}, {"cohorts": ["a"]}, "cohorts must hold a name for each"),
        ({}, {"patients": [None] * 40}, "patients must hold a name for each"),
    ],
)
def test_bad_input(options, arguments, message):
    X, y, _, _ = table()
    with pytest.raises(InputError, match=message):
        estimator().set_params(**options).fit(X, y, **arguments)


def test_genes_that_a_fixed_panel_lacks_are_named():
    X, y, *_ = table()
    model = estimator("panel", options={"panel": [*X.columns[:3], "ABSENT"]}).fit(X, y)
    assert "'ABSENT'" in " ".join(model.notes_)


def test_the_regressor_passes_scikit_learns_checks():
    results = estimator_checks.check_estimator(genesift.SignatureRegressor("lasso", device="cpu"), on_skip=None)
    assert {result["check_name"] for result in results if result["status"] != "passed"} <= {"check_array_api_input"}


@pytest.mark.parametrize("kind", KINDS)
def test_each_outcomes_estimator_gives_what_find_gives(kind):
    population, options = Population(kind), {"strategy": "ttest", "size": 6, "device": "cpu"}
    cohorts, (new, _) = population.cohorts(), population.cohort("new", 12)
    X, sheet = (pd.concat(parts) for parts in zip(*cohorts.values(), strict=True))
    kinds = {
        "survival": genesift.SignatureSurvival,
        "trait": genesift.SignatureRegressor,
        "classes": SignatureClassifier,
    }
    fitted = kinds[kind](**options).fit(X, sheet.squeeze(), cohorts=np.repeat(list(cohorts), 40))
    found = genesift.find(population.study(cohorts), validate="none", **options)
    expected = genesift.predict(found.signature, {"new": (new, None)}, scale="log").predictions
    assert sorted(fitted.get_feature_names_out()) == found.genes
    if kind == "classes":
        assert fitted.predict(new).tolist() == expected["call"].tolist()
        np.testing.assert_allclose(fitted.predict_proba(new), expected[["probability_" + c for c in fitted.classes_]])
    else:
        np.testing.assert_allclose(fitted.predict(new), expected["score"])


def test_the_survival_estimator_takes_its_times_in_any_usual_form():
    X, sheet = Population("survival").cohort("c", 90)
    records, model = (
        sheet[["died", "months"]].astype({"died": bool}).to_records(index=False),
        genesift.SignatureSurvival("ttest"),
    )
    scores = [cross_val_score(model, X, y, cv=3) for y in (sheet, sheet.to_numpy(), records)]
    assert scores[0].tolist() == scores[1].tolist() == scores[2].tolist()
    assert scores[0].mean() > 0.65
    assert model.fit(X, sheet).predict_high_risk(X).sum() == 45
    for y, message in ((sheet["months"], "two columns"), (sheet.assign(months=-1 - sheet["months"]), "at least 0")):
        with pytest.raises(InputError, match=message):
            model.fit(X, y)
