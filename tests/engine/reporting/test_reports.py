"""What all reports share, with ``de`` as the example."""

import copy
import errno
import pickle
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from typer.testing import CliRunner

import genesift
from genesift import InputError
from genesift.cli.app import app
from genesift.engine.plots import marks
from genesift.engine.plots.plot import Plot
from genesift.engine.plots.style import group_mark
from genesift.engine.reporting import effect_figures
from tests.engine import pages, studies

pytestmark = pytest.mark.figures
PLOTS = ["volcano", "differential_genes", "overlap", "fold_changes"]


@pytest.fixture(scope="module")
def found():
    return genesift.de(studies.study(), device="cpu")


@pytest.fixture(scope="module")
def saved(found, tmp_path_factory):
    out = tmp_path_factory.mktemp("de")
    found.save(out)
    return out


def failing(error):
    def fail(*arguments, **options):
        raise error

    return fail


def test_the_page_is_whole_and_opens_with_the_answer(found, saved):
    pages.assert_whole(saved, PLOTS)
    text = pages.words(saved)
    marks_ = [f"{len(found.summary['genes'])} of 120 genes", "Figure 1.", "Figure 4.", found.methods(), "genesift.de("]
    assert [text.index(mark) for mark in marks_] == sorted(map(text.index, marks_))
    assert "90 samples in 3 cohorts" in found.methods()


def test_the_figures_hold_the_numbers_of_the_tables(found, saved):
    genes, tests = found.consensus, found.tests
    volcano = pages.numbers(saved, "volcano")
    assert volcano["gene"].tolist() == genes["gene"].tolist()
    np.testing.assert_allclose(10 ** -volcano["minus_log10_p"], 2 * stats.norm.sf(genes["z"].abs()), rtol=1e-9)
    rising = tests.query("p < 0.05 and t > 0").groupby("cohort").size()
    assert pages.numbers(saved, "differential_genes")["up"].tolist() == rising.tolist()
    overlap = pages.numbers(saved, "overlap").set_index("cohorts")
    assert overlap.loc[3, "up"] + overlap.loc[3, "down"] == len(found.summary["genes"])
    assert overlap.to_numpy().sum() == tests.query("p < 0.05")["gene"].nunique()
    changes = pages.numbers(saved, "fold_changes").merge(tests, on=["gene", "cohort"])
    assert len(changes) == 3 * len(found.summary["genes"])
    np.testing.assert_allclose(changes["log2_fold_change_x"], changes["log2_fold_change_y"])


def test_figures_are_the_same_each_time_whatever_the_users_settings(found, saved):
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True, "svg.hashsalt": None}):
        before = dict(matplotlib.rcParams.copy())
        assert found.plot("volcano").svg() == (saved / "figures" / "volcano.svg").read_text(encoding="utf-8")
        assert dict(matplotlib.rcParams.copy()) == before


def test_awkward_names_stay_text(tmp_path):
    frames = studies.frames(sizes=(12,) * 7, genes=7, planted=7, effect=6).values()
    cohorts = {
        name: (expression.set_axis(pages.AWKWARD, axis=1), sheet)
        for name, (expression, sheet) in zip(pages.AWKWARD, frames, strict=True)
    }
    result = genesift.de(studies.study(cohorts, scale="log"), device="cpu", out=tmp_path)
    pages.assert_whole(tmp_path, PLOTS)
    for name in ("differential_genes", "fold_changes"):
        assert set(pages.DRAWN) <= pages.texts(tmp_path, name)
        assert set(pages.numbers(tmp_path, name)["cohort"]) == set(pages.AWKWARD)
    assert "\n'=1+1," in (tmp_path / "figures" / "volcano.csv").read_text(encoding="utf-8")
    assert "<script>" in pages.words(tmp_path)
    assert "<script>" not in result._repr_html_()
    assert result.plot_fold_changes()._repr_png_().startswith(b"\x89PNG")


def test_legends_name_thirty_groups_apart():
    groups = {name: group_mark(k) for k, name in enumerate([*pages.DRAWN, *range(24)])}
    figure = Plot("a", "A", "", lambda: None, lambda figure, _: marks.legend(figure, groups)).figure()
    assert [text.get_text() for text in figure.legends[0].get_texts()] == list(map(str, groups))
    assert len({mark[:2] for mark in groups.values()}) == 30


def test_dense_layers_stay_small():
    found = genesift.de(studies.study(studies.frames(sizes=(10,), genes=40_000)), device="cpu")
    assert len(found.plot_volcano().svg()) < 200_000


@pytest.mark.parametrize(("step", "error"), [("_draw_counts", ValueError("odd")), ("_by_chance", MemoryError())])
def test_a_figure_that_fails_costs_nothing_else(tmp_path, monkeypatch, step, error):
    monkeypatch.setattr(effect_figures, step, failing(error))
    folders, out = studies.write(tmp_path, studies.frames()), tmp_path / "out"
    done = CliRunner().invoke(app, ["de", *map(str, folders), "--case", "disease", "--out", str(out)])
    assert done.exit_code == 0
    assert f"differential_genes was not drawn: {type(error).__name__}" in done.stderr
    assert "Methods" not in done.stdout
    assert f"(differential_genes) was not drawn: {type(error).__name__}" in pages.words(out)
    assert pages.page(out).count("<img") == 3
    assert list(pages.summary(out)["failed_figures"]) == ["differential_genes"]
    assert pages.summary(out)["files"] == pages.files(out)


def test_ctrl_c_while_drawing_keeps_the_results_and_the_finished_figures(found, tmp_path, monkeypatch):
    def interrupt(*arguments, **keywords):
        assert pages.summary(tmp_path)["files"] == pages.files(tmp_path)
        raise KeyboardInterrupt

    monkeypatch.setattr(effect_figures, "_draw_counts", interrupt)
    with pytest.raises(KeyboardInterrupt):
        found.save(tmp_path)
    assert list(pages.summary(tmp_path)["failed_figures"]) == PLOTS[1:]
    assert pages.summary(tmp_path)["files"] == pages.files(tmp_path)
    assert pages.page(tmp_path).count("<img") == 1


PRESSED = """
import signal
from genesift.cli.__main__ import main
from genesift.engine.reporting import effect_figures
effect_figures._draw_counts = lambda *_, **__: signal.raise_signal(signal.SIGINT)
main()
"""


def test_the_terminal_names_the_figures_that_ctrl_c_cost(tmp_path):
    folders, out = studies.write(tmp_path, studies.frames()), tmp_path / "out"
    command = [sys.executable, "-c", PRESSED, "de", *folders, "--case", "disease", "--out", out]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (130, False)
    assert "overlap, fold_changes were not drawn" in done.stderr
    assert pages.summary(out)["files"] == pages.files(out)


def test_a_disk_too_full_for_the_figures(found, tmp_path, monkeypatch, caplog):
    write_text, full = Path.write_text, failing(OSError(errno.ENOSPC, "No space left on device"))
    monkeypatch.setattr(
        Path, "write_text", lambda path, *a, **k: (full if path.suffix == ".svg" else write_text)(path, *a, **k)
    )
    found.save(tmp_path)
    assert "No space left" in caplog.text
    assert pages.summary(tmp_path)["files"] == pages.files(tmp_path)
    assert "was not drawn" in pages.words(tmp_path)


def test_a_report_that_fails_loses_no_result(found, tmp_path, monkeypatch):
    monkeypatch.setattr(type(found), "report", failing(KeyError("odd")))
    with pytest.raises(KeyError):
        found.save(tmp_path)
    assert (
        pages.files(tmp_path) == pages.summary(tmp_path)["files"] == ["de.csv", "genes.csv", *pages.files(tmp_path)[2:]]
    )


def test_overwrite_removes_the_earlier_figures_and_no_others(found, tmp_path):
    found.save(tmp_path)
    (tmp_path / "figures" / "mine.svg").touch()
    found.save(tmp_path, overwrite=True, figures=False)
    assert pages.files(tmp_path) == ["de.csv", "figures/mine.svg", "genes.csv", "report.html", "summary.json"]
    assert "igure " not in pages.words(tmp_path)


def test_a_users_own_figure_is_not_replaced(found, tmp_path, caplog):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures" / "volcano.svg").write_text("mine")
    found.save(tmp_path)
    assert (tmp_path / "figures" / "volcano.svg").read_text() == "mine"
    assert "--overwrite was not given" in caplog.text


def test_notebook_use(found):
    assert list(found.plots) == PLOTS
    assert {f"plot_{name}" for name in PLOTS} <= set(dir(found))
    assert isinstance(found.plot_overlap(), Figure)
    assert found.summary["genes"][0] in found._repr_html_()
    with pytest.raises(InputError, match="'volcano', 'differential_genes'"):
        found.plot("vulcano")
    with pytest.raises(AttributeError, match="'plot_volcano'"):
        found.plot_vulcano()
    assert not hasattr(found, "auc")
    assert pickle.loads(pickle.dumps(found)).summary == copy.deepcopy(found).summary


LAZY = """
import sys, genesift
signature, sample, data, out = sys.argv[1:]
genesift.predict(signature, sample, out=out)
result = genesift.de(data, case="disease", device="cpu")
result._repr_html_(), dir(result)
assert "matplotlib" not in sys.modules
assert "<svg" in result.plot_volcano()._repr_svg_()
assert "matplotlib.pyplot" not in sys.modules
"""


def test_matplotlib_is_imported_only_to_draw(tmp_path):
    cohorts = studies.frames(sizes=(40,))
    studies.find(cohorts, strategy="rdfs").save(tmp_path / "run", figures=False)
    cohorts["cohort_1"][0][:1].T.to_csv(tmp_path / "one.csv")
    paths = [tmp_path / "run", tmp_path / "one.csv", *studies.write(tmp_path, cohorts), tmp_path / "out"]
    subprocess.run([sys.executable, "-c", LAZY, *paths], check=True)
    assert "1 sample" in pages.words(tmp_path / "out")
