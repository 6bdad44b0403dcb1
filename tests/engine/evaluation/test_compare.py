import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift import InputError, compare, sweep
from genesift.engine.evaluation.grid import study_digest
from genesift.engine.evaluation.leaderboard import nogueira
from genesift.engine.evaluation.store import open_store
from genesift.engine.methods.rdfs import Rdfs
from genesift.engine.methods.registry import strategy_class
from tests.engine import omics, studies
from tests.engine.studies import frames

Ttest = strategy_class("ttest")
SMALL = {"runs": 2, "branches": 4, "trees": 10, "candidates": 6, "sizes": "2-8:2"}


@dataclass(frozen=True)
class Fussy(Ttest):
    """Fails on a training set without the first cohort, while a file exists."""

    flag: str = ""
    name = "fussy"

    def search(self, trainings, context):
        trainings = list(trainings)
        if Path(self.flag).exists() and any(study.cohorts[0].name != "cohort_1" for study in trainings):
            raise KeyError("cohort_1")
        return super().search(trainings, context)


@dataclass(frozen=True)
class DeadCard(Ttest):
    name = "dead-card"

    def search(self, trainings, context):
        raise genesift.DeviceError("The card failed.")


def untimed(table):
    return table.drop(columns="seconds")


@pytest.mark.parametrize("sizes", [(40,), (24, 20), (20, 24, 22)])
def test_compare_gives_what_find_gives(sizes):
    cohorts = frames(sizes=sizes, effect=0.9)
    cohorts["cohort_1"][0].iloc[::7, ::3] = np.nan
    study, names = studies.study(cohorts), ["rdfs", "probit", "forest", "ttest", "random"]
    board = compare(study, strategy=names, size=[3, None], seed=4, panels=5, **SMALL)
    for name, size in [(name, size) for name in names for size in (3, None)]:
        options = {key: value for key, value in SMALL.items() if key in strategy_class(name).__dataclass_fields__}
        found = genesift.find(study, strategy=name, size=size, seed=4, panels=5, **options)
        (row,), folds = (
            table[(table["strategy"] == name) & (table["size"].fillna(0) == (size or 0))].to_dict("records")
            for table in (board.leaderboard, board.results)
        )
        validation, chosen = found.summary["validation"], found.tables["fold_genes.csv"]
        assert [row["auc"], row["auc_low"], row["auc_high"]] == pytest.approx([found.auc, *validation["auc_interval"]])
        assert row["random_auc"] == pytest.approx(found.summary["nulls"]["random_panels"]["median_auc"])
        chosen = chosen[chosen["panel"] == chosen["panel"][0]].groupby("fold", sort=False)["gene"].agg(" ".join)
        assert {fold["fold"]: fold["genes"] for fold in folds} == chosen.to_dict()
        cases = (
            found.predictions.query("label == 'disease' and call != ''")
            .groupby("fold")["call"]
            .agg(lambda c: (c == "disease").mean())
        )
        assert {fold["fold"]: fold["sensitivity"] for fold in folds} == pytest.approx(cases.to_dict())


def test_verdicts():
    result = compare(studies.study(frames(genes=300)), strategy=["random", Fussy(flag="no such file")], size=5)
    board = result.leaderboard.set_index("strategy")
    assert board["verdict"].to_dict() == {"ttest": "reference", "fussy": "within noise", "random": "worse"}
    assert board.loc["fussy", ["difference", "difference_low", "difference_high"]].tolist() == [0, 0, 0]
    assert board.loc["random", "difference"] == pytest.approx(board.loc["random", "auc"] - board.loc["ttest", "auc"])
    assert abs(board.loc["random", "stability"]) < 0.2 < 0.5 < board.loc["ttest", "stability"]
    assert "No strategy beats ttest by more than noise" in str(result.report())


def test_nogueira_matches_its_definition():
    chosen = np.random.default_rng(0).random((7, 30)) < np.linspace(0, 0.8, 30)
    expected = 1 - chosen.var(axis=0, ddof=1).mean() / (chosen.mean() * (1 - chosen.mean()))
    assert nogueira([np.flatnonzero(row) for row in chosen], 30) == pytest.approx(expected)
    assert nogueira(["ab", "ab"], 5) == 1


class TestResuming:
    def test_only_what_is_new_runs(self, tmp_path):
        def run(**options):
            result = compare(studies.study(), **{"strategy": "ttest", "size": 3, "out": tmp_path} | options)
            return result.summary["tasks"]["run"]

        assert [run(), run(), run(strategy="random"), run(permutations=2), run(permutations=3)] == [3, 0, 3, 6, 3]
        assert [run(size=[3, 4]), run(size=4), run(seed=1), run(panels=4), run(panels=2)] == [3, 0, 3, 3, 0]
        assert run(threshold="f-score") == 3
        grown, fresh = (
            compare(studies.study(), strategy="random", size=[4, 3], permutations=3, panels=2, out=out)
            for out in (tmp_path, None)
        )
        for name in ("results.csv", "leaderboard.csv"):
            pd.testing.assert_frame_equal(untimed(grown.tables[name]), untimed(fresh.tables[name]), check_exact=True)

    def test_numpy_integers_resume(self, tmp_path):
        def run(panels):
            options = {"size": np.array([2, 3]), "panels": panels, "out": tmp_path}
            return compare(studies.study(), strategy="ttest", **options).summary["tasks"]["run"]

        assert [run(np.int64(3)), run(3), run(9)] == [3, 0, 3]

    def test_an_edited_class_is_run_again(self, tmp_path):
        def run(column, attribute):
            class Mine(genesift.Ranking):
                name, setting = "mine", attribute

                def rank(self, training):
                    return [column]

            return compare(studies.study(), strategy=Mine(), out=tmp_path).summary["tasks"]["run"]

        assert [run(0, 1), run(0, 1), run(1, 1), run(1, 2)] == [6, 0, 3, 3]

    def test_a_moved_network_is_the_same(self, tmp_path):
        def digest(folder):
            omics.write_cohort(folder / "lung", omics.expression())
            omics.edges(omics.FIGURE_2).to_csv(folder / "edges.csv", index=False)
            return study_digest(genesift.read_study(folder / "lung", case="tumour", network=folder / "edges.csv"))

        assert digest(tmp_path / "a") == digest(tmp_path / "b")

    def test_a_changed_method_is_run_again(self, tmp_path, monkeypatch):
        def run(strategy):
            return compare(studies.study(), strategy=strategy, out=tmp_path).summary["tasks"]["run"]

        assert [run(Fussy(flag="a")), run(Fussy(flag="a")), run(Fussy(flag="b"))] == [6, 0, 3]
        monkeypatch.setattr(Fussy, "search", lambda self, *arguments: Ttest.search(self, *arguments))
        assert run(Fussy(flag="a")) == 3
        monkeypatch.setattr(Ttest, "version", 99)
        assert run("ttest") == 3

    def test_the_digest_follows_the_content_alone(self):
        expression, sheet = frames()["cohort_1"]
        variants = [
            (expression, sheet),
            (expression.iloc[::-1, ::-1], sheet),
            (expression + 1e-9 * np.eye(*expression.shape, 119), sheet),
            (expression.rename(columns={expression.columns[-1]: "ZZ"}), sheet),
            (expression, sheet.assign(label=np.roll(sheet["label"], 1))),
            (expression, sheet.assign(patient=np.arange(30) // 2)),
        ]
        same, reordered, *changed = (study_digest(studies.study({"a": variant})) for variant in variants)
        assert same == reordered
        assert len({same, *changed}) == 5

    def test_the_digest_holds_the_side_tables(self):
        def digest(pairs=omics.FIGURE_2, seed=0, **more):
            tables = {"network": omics.edges(pairs), "time_course": omics.driven([], seed=seed)} | omics.assays() | more
            return study_digest(omics.study(**tables))

        mirna = omics.assays()["mirna"]
        assert digest() == digest()
        assert len({digest(), digest(omics.FIGURE_2[1:]), digest(seed=1), digest(mirna=(mirna[0] + 1, mirna[1]))}) == 4

    def test_a_failed_task_is_recorded_and_tried_again(self, tmp_path):
        (flag := tmp_path / "flag").touch()
        first = compare(studies.study(), strategy=Fussy(flag=str(flag)), permutations=1, out=tmp_path / "out")
        failures = pd.read_csv(tmp_path / "out" / "failures.csv")
        assert failures[["strategy", "permutation", "fold"]].to_numpy().tolist() == [
            ["fussy", k, "cohort_1"] for k in (0, 1)
        ]
        assert failures["cause"][0].startswith("KeyError: 'cohort_1'")
        assert (
            first.results["auc"].isna().tolist()
            == (first.results["error"] != "").tolist()
            == [False] * 3 + [True, False, False]
        )
        assert first.leaderboard["verdict"].tolist() == ["reference", "incomplete"]
        flag.unlink()
        second = compare(studies.study(), strategy=Fussy(flag=str(flag)), permutations=1, out=tmp_path / "out")
        assert second.summary["tasks"] == {"total": 12, "run": 2, "failed": 0}
        assert not (tmp_path / "out" / "failures.csv").exists()

    def test_a_failed_device_stops_the_run_and_keeps_finished_tasks(self, tmp_path):
        with pytest.raises(genesift.DeviceError, match="The card failed"):
            compare(studies.study(), strategy=[Ttest(), DeadCard()], out=tmp_path)
        assert compare(studies.study(), strategy="ttest", size="own", out=tmp_path).summary["tasks"]["run"] == 0

    def test_two_runs_cannot_share_a_folder(self, tmp_path):
        with open_store(tmp_path), pytest.raises(InputError, match="in use by another run"):
            compare(studies.study(), strategy="ttest", out=tmp_path)

    def test_a_users_own_table_is_kept(self, tmp_path):
        (tmp_path / "results.csv").write_text("mine")
        for _ in range(2):
            with pytest.raises(InputError, match="already holds"):
                compare(studies.study(), strategy="ttest", out=tmp_path)

    def test_another_commands_results_are_kept(self, tmp_path):
        genesift.find(studies.study(), strategy="ttest", permutations=1, panels=0, out=tmp_path)
        with pytest.raises(InputError, match="already holds"):
            compare(studies.study(), strategy="ttest", out=tmp_path)

    @pytest.mark.parametrize(
        ("change", "message"), [("user_version = 3", "newer genesift"), ("application_id = 1", "another program")]
    )
    def test_a_store_that_is_not_ours(self, tmp_path, change, message):
        compare(studies.study(), strategy="ttest", out=tmp_path)
        with closing(sqlite3.connect(tmp_path / "tasks.sqlite")) as database:
            database.execute(f"PRAGMA {change}")
        with pytest.raises(InputError, match=message):
            compare(studies.study(), strategy="ttest", out=tmp_path)
        (tmp_path / "tasks.sqlite").write_text("not a database" * 99)
        with pytest.raises(InputError, match="is damaged"):
            compare(studies.study(), strategy="ttest", out=tmp_path)

    def test_version_1_still_resumes(self, tmp_path):
        values = pd.DataFrame(np.arange(72).reshape(12, 6) ** 2 % 17, columns=list("ABCDEF"))
        study = studies.study({"a": (values, pd.DataFrame({"label": ["disease", "healthy"] * 6}))})
        with closing(sqlite3.connect(tmp_path / "tasks.sqlite")) as database:
            database.executescript((Path(__file__).parent.parent / "stored" / "tasks_version_1.sql").read_text())
        stored, fresh = (
            compare(study, strategy="ttest", size=2, permutations=1, panels=2, out=out) for out in (tmp_path, None)
        )
        assert stored.summary["tasks"]["run"] == 0
        pd.testing.assert_frame_equal(untimed(stored.leaderboard), untimed(fresh.leaderboard))


PLAN = """
seeds = [3, 5]
sizes = [2, "own"]
permutations = 1

[[studies]]
data = "many/*"
case = "disease"

[[studies]]
name = "=one"
data = ["many/cohort_1"]
case = "disease"

[[strategies]]
name = "ttest"

[[strategies]]
name = "rdfs"
runs = [1, 2]
branches = 3
"""


class TestSweep:
    @pytest.fixture
    def plan(self, tmp_path):
        studies.write(tmp_path / "many", frames(genes=40))
        (tmp_path / "plan.toml").write_text(PLAN)
        return tmp_path / "plan.toml"

    def test_the_grid(self, plan, tmp_path):
        out = tmp_path / "out"
        assert sweep(plan, dry_run=True, out=out).summary["tasks"]["to_run"] == (3 + 5) * 3 * 2 * 2
        assert not out.exists()
        result = sweep(plan, out=out)
        assert sweep(plan, dry_run=True, out=out).summary["tasks"]["to_run"] == 0
        with open_store(out):
            assert sweep(plan, dry_run=True, out=out).summary["tasks"]["to_run"] == 0
        assert (len(result.results), len(result.leaderboard)) == ((3 + 5) * 3 * 2 * 2, 2 * 3 * 2)
        assert "\n'=one," in (out / "results.csv").read_text()
        row = result.leaderboard.query("study == '=one' and settings == 'runs=2 branches=3' and size == 2")
        each = [
            genesift.find(tmp_path / "many/cohort_1", case="disease", runs=2, branches=3, size=2, seed=s, panels=0).auc
            for s in (3, 5)
        ]
        assert row["auc"].item() == pytest.approx(np.mean(each))

    def test_seeds_and_permutations_share_kernel_batches(self, plan, monkeypatch):
        batches, descend = [], Rdfs._descend
        monkeypatch.setattr(Rdfs, "_descend", lambda *given: batches.append(given[2].seeds) or descend(*given))
        monkeypatch.setattr("genesift.engine.evaluation.runner.BATCH_SECONDS", 1e6)
        sweep(plan)
        assert set(max(batches, key=len)) == {3, 5}
        # Of a batch of 16 tasks, 9 have the true labels. The permuted ones of one study share their launches too.
        assert len(max(batches, key=len)) == 9
        assert (3, 3, 3, 3, 3, 5, 5) in batches

    @pytest.mark.parametrize(
        ("old", "new", "message"),
        [
            ("seeds =", "seed =", "no key 'seed'. Did you mean 'seeds'"),
            ("branches", "branchs", "Did you mean 'branches'"),
            ('name = "=one"', 'lable = "x"', "Did you mean 'label'"),
            ('name = "ttest"', 'name = "ttest"\npermutations = 3', "must stand above"),
            ('name = "ttest"', 'name = "t-test"', "--strategy"),
            ('name = "=one"', 'name = "many"', "its own name"),
            ("[3, 5]", "[]", "seeds must be"),
            ("[3, 5]", "100000000", "It needs from 1 to"),
            ('"own"', '"all"', "size"),
            ("[1, 2]", "[[1]]", "runs must be"),
            ("permutations = 1", "permutations = [", "not TOML"),
            ("permutations = 1", 'scaling = "cohrt"', "--scaling"),
            ("permutations = 1", 'threshold = ["youden"]', "--threshold"),
            ('name = "=one"', 'time_course = ["a", "b"]', "one path"),
            ("many/*", "none/*", "does not exist"),
        ],
    )
    def test_mistakes(self, plan, old, new, message):
        plan.write_text(PLAN.replace(old, new))
        with pytest.raises(InputError, match=message):
            sweep(plan, dry_run=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trees": 5}, "None of the strategies"),
        ({"workers": 2, "scheduler": "x"}, "only one"),
        ({"size": []}, "0 tasks"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        compare(studies.study(), strategy="ttest", **options)
