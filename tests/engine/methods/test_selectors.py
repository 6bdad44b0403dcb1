import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import (
    RFE,
    SelectFdr,
    SelectFromModel,
    SelectKBest,
    SequentialFeatureSelector,
    chi2,
    f_regression,
    mutual_info_classif,
)
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import genesift
from genesift import InputError, from_selector
from genesift.engine.data.scaler import with_scaling
from genesift.engine.methods.ranking import training_set
from genesift.engine.methods.selector_order import selection_of
from tests.engine import studies
from tests.engine.evaluation import test_compare_outcomes as outcomes

X = np.random.default_rng(0).normal(size=(1000, 12))
Y = X[:, [7, 2, 9]] @ [2, -1.5, 1] > 0


class Drawn(BaseEstimator):
    """It draws from NumPy's global generator."""

    def fit(self, X, y):
        self.feature_importances_ = np.random.random(X.shape[1])  # noqa: NPY002
        return self


def genes(selector, study=None, **options):
    options = {"validate": "none", "panels": 0} | options
    return list(genesift.find(study or studies.study(), strategy=from_selector(selector), **options).signature.genes)


@pytest.mark.parametrize(
    ("selector", "chosen"),
    [
        (SelectKBest(k=2), 2),
        (SelectKBest(k="all"), None),
        (RFE(RidgeClassifier(), n_features_to_select=4, step=3), 4),
        (SelectFromModel(Lasso(0.04)), 3),
        (Lasso(0.04), 3),
        (SVC(kernel="linear"), None),
        (ExtraTreesClassifier(30, random_state=0), None),
        (GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=2), None),
        (make_pipeline(StandardScaler(), SelectKBest(k=6), RidgeClassifier()), 6),
        (make_pipeline(SelectKBest(k=6), RFE(RidgeClassifier(), n_features_to_select=2)), 2),
        (make_pipeline(SelectKBest(k=5), KNeighborsClassifier()), 5),
        (make_pipeline(SelectKBest(k=5), PCA(2), RidgeClassifier()), 5),
        (RFE(make_pipeline(StandardScaler(), Ridge()), importance_getter="named_steps.ridge.coef_"), 6),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_column_is_ordered_and_the_planted_come_first(selector, chosen):
    order, count = selection_of(selector.fit(X, Y), np.zeros(12))
    assert (order[:3].tolist(), sorted(order), count) == ([7, 2, 9], list(range(12)), chosen)


def test_what_a_selector_leaves_tied_is_ordered_by_association():
    selector = SequentialFeatureSelector(RidgeClassifier(), n_features_to_select=2, cv=2).fit(X, Y)
    assert selection_of(selector, np.arange(12.0)).order[:4].tolist() == [7, 2, 11, 10]


def test_an_f_test_is_the_t_test():
    board = genesift.compare(studies.study(), strategy=from_selector(SelectKBest(k=3)), size=[2, 30], scaling="cohort")
    rows = board.leaderboard.query("strategy == 'SelectKBest' and settings == 'k=3'")
    assert rows["difference"].tolist() == [0, 0]


def test_its_own_size_is_what_it_selects():
    study = studies.study()
    training = training_set(with_scaling(study, None), "z-scores", 0)
    selector = RFE(RidgeClassifier(), n_features_to_select=7, step=0.3)
    assert sorted(genes(selector)) == training.genes[selector.fit(training.X, training.y).support_].tolist()
    assert len(genes(SelectFdr(alpha=1e-300))) == len(genes(Ridge())) == 10


@pytest.mark.parametrize("selector", [ExtraTreesClassifier(3), SelectKBest(mutual_info_classif), Drawn()])
def test_the_seed_fixes_the_genes(selector):
    study, before = studies.study(studies.frames(genes=30)), np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other = (genes(selector, study, seed=seed) for seed in (1, 1, 2))
    assert first == again
    assert first != other or isinstance(selector, SelectKBest)
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002
    assert not hasattr(selector, "n_features_in_")


@pytest.mark.parametrize(
    ("kind", "able", "unable"),
    [
        ("trait", SelectKBest(f_regression), SelectKBest()),
        ("survival", Lasso(0.1), RFE(LogisticRegression())),
        ("classes", RFE(RidgeClassifier(), step=0.5), make_pipeline(StandardScaler(), Lasso())),
    ],
)
def test_each_outcome(kind, able, unable):
    study = outcomes.study(kind)
    row = genesift.compare(study, strategy=from_selector(able, "mine"), size=5).leaderboard.query("strategy == 'mine'")
    assert row[f"{outcomes.KEYS[kind]}_low"].item() > study.outcome.chance
    with pytest.raises(InputError, match=f"{type(unable).__name__} cannot take"):
        genesift.compare(study, strategy=from_selector(unable))


def test_stored_tasks_follow_the_parameters(tmp_path):
    def run(selector):
        return genesift.compare(studies.study(), strategy=from_selector(selector), out=tmp_path).summary["tasks"]["run"]

    def scorer(power):
        return SelectKBest(lambda X, y: np.abs(y @ X) ** power)

    nested = [RFE(RidgeClassifier(alpha), step=0.5) for alpha in (1, 1, 2)]
    others = [scorer(1), scorer(1), scorer(-1), SelectKBest(lambda X, y: X.var(axis=0))]
    assert list(map(run, [*nested, *others])) == [6, 0, 3, 3, 0, 3, 3]


def test_its_signature_opens_without_the_selectors_package(tmp_path):
    found = genesift.find(studies.study(), strategy=from_selector(Ridge(2)), size=4, panels=0, out=tmp_path)
    assert "Genes were ranked by Ridge (alpha=2), from scikit-learn" in found.methods()
    assert found.summary["settings"]["selector"]["alpha"] == 2
    (folder,) = studies.write(tmp_path / "new", studies.frames(1, sizes=(10,)))
    code = "import sys; sys.modules['sklearn'] = None; import genesift; genesift.predict(*sys.argv[1:])"
    subprocess.run([sys.executable, "-c", code, tmp_path, folder], check=True)


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (SelectKBest, "an object with a method fit"),
        (KNeighborsClassifier(), "neither selects nor weights"),
        (make_pipeline(PCA(3), Ridge()), "a step that mixes the genes"),
        (SelectKBest(chi2), "SelectKBest could not be fitted on 90 samples.*non-negative"),
    ],
)
def test_unusable_selectors(selector, message):
    with pytest.raises(InputError, match=message):
        genes(selector)


PLAN = """
sizes = 4
studies = [{ data = "data", case = "disease" }]

[[strategies]]
name = "rfe"
selector = "sklearn.feature_selection.RFE"
parameters = { step = 0.5, estimator = { import = "sklearn.linear_model.RidgeClassifier", alpha = [2, 30] } }

[[strategies]]
selector = "sklearn.pipeline.Pipeline"
parameters.steps = [
    { import = "sklearn.feature_selection.SelectKBest", score_func.import = "sklearn.feature_selection.f_regression" },
    { import = "sklearn.linear_model.Ridge" },
]
"""


class TestInASweep:
    @pytest.fixture
    def plan(self, tmp_path):
        studies.write(tmp_path / "data", studies.frames(genes=40))
        (tmp_path / "plan.toml").write_text(PLAN)
        return tmp_path / "plan.toml"

    def test_a_file_gives_what_objects_give_on_workers_too(self, plan):
        made = [from_selector(RFE(RidgeClassifier(alpha), step=0.5), "rfe") for alpha in (2, 30)]
        made.append(from_selector(make_pipeline(SelectKBest(f_regression), Ridge())))
        same = {"sizes": 4, "studies": [{"data": plan.parent / "data", "case": "disease"}], "strategies": made}
        tables = [result.results for result in (genesift.sweep(plan, workers=1), genesift.sweep(same))]
        pd.testing.assert_frame_equal(*(table.drop(columns=["seconds", "settings"]) for table in tables))
        assert tables[0]["settings"][0] == "estimator=RidgeClassifier(alpha=2) step=0.5"

    @pytest.mark.parametrize(
        ("old", "new", "message"),
        [
            ("selection.RFE", "selection.RFF", "cannot be imported"),
            ("sklearn.feature_selection.RFE", "pathlib.Path", "not an estimator class"),
            ("step =", "stop =", "RFE cannot take these parameters.*It has estimator"),
            ("[2, 30]", "[]", "empty list"),
            ("parameters =", "parameter =", "Did you mean 'parameters'"),
            ('"rfe"', '"ttest"', "cannot be named"),
        ],
    )
    def test_mistakes(self, plan, old, new, message):
        plan.write_text(PLAN.replace(old, new))
        with pytest.raises(InputError, match=message):
            genesift.sweep(plan, dry_run=True)


@pytest.mark.parametrize("alpha", [0.05, 1e4])
def test_a_selector_that_keeps_no_gene_gets_a_caution(alpha):
    found = genesift.find(studies.study(), strategy=from_selector(Lasso(alpha=alpha)), validate="none", panels=0)
    assert any("Lasso selected no gene" in caution for caution in found.summary["cautions"]) == (alpha > 1)
