"""Whatever is damaged in tasks.sqlite, a run ends with the tables of an undamaged one."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from genesift import InputError, compare, sweep
from genesift.engine.evaluation import store
from tests.engine import studies

PAGE = 4096
VERSION_AND_OWNER = {*range(60, 64), *range(68, 72)}
"""Damage to these bytes cannot be told from a newer genesift's file or another program's, which are refused."""


def tables(result):
    return {name: table.drop(columns="seconds", errors="ignore").to_csv() for name, table in result.tables.items()}


def execute(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def query(path, sql):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


class Folder:
    """A finished sweep, whose store can be replaced by a damaged copy."""

    def __init__(self, out):
        studies.write(out / "study", studies.frames(sizes=(12, 12, 12), genes=12, planted=3))
        self.plan = {"seeds": 4, "sizes": [2, 3], "permutations": 1, "panels": 4, "strategies": ["ttest", "random"]}
        self.plan["studies"] = [{"data": str(out / "study" / "*"), "case": "disease"}]
        self.out, self.path = out / "out", out / "out" / "tasks.sqlite"
        self.clean = tables(self.sweep())
        self.content = self.path.read_bytes()

    def sweep(self, **options):
        return sweep(self.plan, out=self.out, device="cpu", progress=False, **options)

    def resume(self):
        """The number of tasks that ran again."""
        result = self.sweep()
        assert tables(result) == self.clean
        assert query(self.path, "PRAGMA integrity_check") == [("ok",)]
        assert [path.name for path in self.out.glob("tasks*")] == ["tasks.sqlite"]
        return result.summary["tasks"]["run"]

    def flip(self, offset, bits):
        damaged = bytearray(self.content)
        damaged[offset] ^= bits
        self.path.write_bytes(damaged)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GENESIFT_FIGURES", "0")
        return Folder(tmp_path_factory.mktemp("store"))


@pytest.fixture
def folder(finished):
    finished.path.write_bytes(finished.content)
    return finished


def test_an_intact_store_is_left_as_it_is(folder, caplog):
    inode = folder.path.stat().st_ino
    assert (folder.resume(), folder.path.stat().st_ino, caplog.text) == (0, inode, "")


@pytest.mark.parametrize(
    ("change", "again"),
    [
        ("UPDATE results SET aucs = '[[0, 0.25]]' WHERE rowid = 1", 1),
        ("UPDATE results SET genes = CAST(x'ff' AS TEXT) WHERE rowid = 1", 1),
        ("UPDATE results SET scores = CAST(scores AS TEXT) WHERE rowid = 1", 1),
        ("DELETE FROM results WHERE setting = 1 AND seed = 1; UPDATE results SET seed = 1 WHERE rowid = 1", 7),
        ("UPDATE settings SET id = id + 10; UPDATE settings SET id = 13 - id", 48),
        ("UPDATE settings SET digest = 'x' WHERE id = 1", 24),
        ("UPDATE folder SET id = CAST(x'ff' AS TEXT)", 0),
        ("ALTER TABLE results RENAME COLUMN genes TO jeans", 0),
        ("DROP TABLE failures", 0),
    ],
)
def test_only_the_damaged_tasks_run_again(folder, caplog, change, again):
    execute(folder.path, change)
    assert folder.resume() == again
    assert [" was damaged. " in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("share", [0, 0.001, 0.05, 0.9])
def test_a_truncated_file(folder, share):
    folder.path.write_bytes(folder.content[: int(share * len(folder.content))])
    assert (0 < folder.resume() < 48) == (share > 0.5)


def test_rows_beyond_a_damaged_page_are_kept(folder):
    folder.flip(folder.content.index(b"[[") // PAGE * PAGE, 0xFF)
    assert 0 < folder.resume() < 24


def test_flipped_bytes(folder):
    draw, size = random.Random(0), len(folder.content)
    page_headers = [page + draw.randrange(12) for page in range(PAGE, size, PAGE)]
    schema = draw.sample(range(folder.content.index(b"tablefailures"), PAGE), 10)
    for offset in {0, 16, 18, 19, 31, 47, 59, 100, *page_headers, *schema, *draw.sample(range(size), 15)}:
        if offset not in VERSION_AND_OWNER:
            folder.flip(offset, draw.randrange(1, 256))
            folder.resume()


def test_a_dry_run_counts_damaged_tasks_and_writes_nothing(folder):
    execute(folder.path, "UPDATE results SET counts = '[9, 0, 0, 9]' WHERE rowid = 1")
    before = {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in (folder.out, *folder.out.iterdir())}
    assert folder.sweep(dry_run=True).summary["tasks"]["to_run"] == 1
    assert before == {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in before}


@pytest.mark.parametrize("change", ["user_version = 3", "application_id = 1"])
@pytest.mark.parametrize("dry_run", [False, True])
def test_a_damaged_file_that_is_not_ours_is_kept(folder, change, dry_run):
    execute(folder.path, f"PRAGMA {change}")
    folder.path.write_bytes(content := folder.path.read_bytes()[: 3 * PAGE])
    with pytest.raises(InputError, match=r"newer genesift|another program"):
        folder.sweep(dry_run=dry_run)
    assert folder.path.read_bytes() == content


class TestVersion1:
    @pytest.fixture
    def path(self, tmp_path):
        execute(tmp_path / "tasks.sqlite", (Path(__file__).parents[1] / "stored" / "tasks_version_1.sql").read_text())
        return tmp_path / "tasks.sqlite"

    def resume(self, path):
        values = pd.DataFrame(np.arange(72).reshape(12, 6) ** 2 % 17, columns=list("ABCDEF"))
        study = studies.study({"a": (values, pd.DataFrame({"label": ["disease", "healthy"] * 6}))})
        stored, fresh = (
            compare(study, strategy="ttest", size=2, permutations=1, panels=2, out=out) for out in (path.parent, None)
        )
        assert tables(stored)["leaderboard.csv"] == tables(fresh)["leaderboard.csv"]
        assert query(path, "PRAGMA user_version") == [(2,)]
        return stored.summary["tasks"]["run"]

    def test_it_is_migrated_whole(self, path, caplog):
        before = query(path, "SELECT * FROM results")
        assert (self.resume(path), caplog.text) == (0, "")
        assert [row[:-1] for row in query(path, "SELECT * FROM results")] == before

    def test_its_calls_are_made_again_once_without_a_search(self, path, monkeypatch):
        execute(path, "UPDATE results SET counts = '[0, 1, 1, 0]' WHERE permutation = 0 AND fold = 4")
        values = pd.DataFrame(np.arange(72).reshape(12, 6) ** 2 % 17, columns=list("ABCDEF"))
        study = studies.study({"a": (values, pd.DataFrame({"label": ["disease", "healthy"] * 6}))})
        fresh, calls = compare(study, strategy="ttest", size=2).results, ["sensitivity", "specificity"]
        assert fresh[calls].iloc[4].tolist() != [0, 0]
        for spared in ("methods.baselines.Ttest.rank", "evaluation.runner.evaluate_panel"):
            monkeypatch.setattr(f"genesift.engine.{spared}", None)
            stored = compare(study, strategy="ttest", size=2, out=path.parent)
            assert stored.summary["tasks"]["run"] == 0
            pd.testing.assert_frame_equal(stored.results[calls], fresh[calls])

    @pytest.mark.parametrize(
        "change",
        [
            "aucs = '[[0, 1.5]]'",
            "aucs = '[[0, 0.3333333338333333]]'",
            "aucs = '[[0, 0.0}]'",
            "counts = '[0, 1, 7, 0]'",
            "genes = CAST(x'5b22ff225d' AS TEXT)",
            "scores = x'000000000000f87f0000000000000000'",
            "random_aucs = x'0000000000000000'",
            "seconds = 'x'",
        ],
    )
    def test_a_row_that_contradicts_itself_runs_again(self, path, caplog, change):
        execute(path, f"UPDATE results SET {change} WHERE rowid = 1")
        assert self.resume(path) == 1
        assert "9 verified results" in caplog.text

    def test_a_key_that_the_index_contradicts_runs_again(self, path):
        # The fourth row's key ends in size 2 and fold 3, before its 2 panels. It becomes a second fold 4.
        content = path.read_bytes()
        assert content.count(b"\2\3\2?") == 1
        path.write_bytes(content.replace(b"\2\3\2?", b"\2\4\2?"))
        assert self.resume(path) == 1

    def test_an_interrupted_migration_changes_nothing(self, path, monkeypatch):
        before, copy = path.read_bytes(), store.copy_verified

        def interrupted(*arguments):
            copy(*arguments)
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(store, "copy_verified", interrupted)
            self.resume(path)
        assert path.read_bytes() == before
        assert self.resume(path) == 0
        assert [found.name for found in path.parent.glob("tasks*")] == ["tasks.sqlite"]

    def test_a_dry_run_does_not_migrate(self, path):
        before = path.read_bytes()
        with store.peek_at_store(path.parent):
            pass
        assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])
