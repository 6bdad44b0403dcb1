"""What reports say where a plain rendering of the numbers would mislead."""

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift.engine.data.outcome import TwoClasses
from genesift.engine.records import Estimate
from genesift.engine.reporting.leaderboard_plots import leaderboard_plots
from genesift.engine.reporting.page import Paragraph
from genesift.engine.reporting.sections import difference, null_p, random_panel_verdict
from genesift.engine.reporting.wording import share, with_span
from tests.engine import studies


def cautions(result):
    return [block.text for block in result.report() if isinstance(block, Paragraph) and block.style == "caution"]


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (0.876, "0.88"),
        (0.9964, "0.996"),
        (0.99972, "0.9997"),
        (1.0, "1.00"),
        (-0.001, "0.00"),
        (None, "–"),
        (np.nan, "–"),
    ],
)
def test_only_a_perfect_figure_reads_as_perfect(value, shown):
    assert share(value) == shown


def test_an_interval_has_the_decimals_of_its_figure():
    assert with_span(0.9987, 0.9962, 0.9999) == "0.999 (0.996 to 1.000)"


@pytest.mark.parametrize(("change", "words"), [(0.003, "0.003 higher"), (-0.031, "0.03 lower"), (1e-5, "the same")])
def test_differences(change, words):
    assert difference(Estimate(change, -0.1, 0.1)).startswith(f"{words} (95%")


def test_a_null_of_few_draws_says_so():
    assert (null_p(1 / 4, 3), null_p(2 / 4, 3)) == ("p = 0.25, the smallest possible with 3", "p = 0.5")
    assert (random_panel_verdict(1 / 4, 3), bool(random_panel_verdict(2 / 4, 3))) == ("", True)


@pytest.mark.parametrize("command", ["find", "de", "explore", "compare"])
def test_methods_say_how_values_were_logged_and_genes_left_out(command):
    counts = {name: ((20 * 2 ** (x - x.mean())).round(), sheet) for name, (x, sheet) in studies.frames().items()}
    options = {"strategy": "ttest", "size": 2, "panels": 0} if command in ("find", "compare") else {}
    methods = getattr(genesift, command)(studies.study(counts, scale="counts"), **options).methods()
    assert methods.count("Read counts were converted to log2(counts per million + 1).") == 1
    assert "were constant, or were missing in over" in methods


def test_training_cohorts_share_one_caution():
    (caution,) = (
        text for text in cautions(genesift.predict(studies.find().signature, studies.study())) if "trained" in text
    )
    assert "'cohort_1', 'cohort_2', 'cohort_3'" in caution


def test_a_trait_that_goes_with_the_label_gets_a_caution():
    x, sheet = studies.frames(sizes=(60,))["cohort_1"]
    study = studies.study({"one": (x, sheet.assign(lung=sheet["age"] + 40 * (sheet["label"] == "disease")))})
    assert "groups differ in lung" in cautions(genesift.associate(study, trait="lung"))[-1]
    assert not any(
        "groups differ" in text for text in cautions(genesift.associate(study, trait="lung", covariates="label"))
    )


def test_figures_name_the_setting_that_varies():
    settings = [f"runs=10 branches={count} candidates=100 keep=persistent" for count in (5, 50)]
    board = pd.DataFrame({"study": "s", "strategy": "rdfs", "settings": settings, "size": 5, "gene_count": 5})
    board = board.assign(auc=0.8, auc_low=0.7, auc_high=0.9, stability=0.5, random_auc=np.nan, permuted_auc=np.nan)
    names = [tick.get_text() for tick in leaderboard_plots(board, TwoClasses())[0].figure().axes[0].get_yticklabels()]
    assert names == ["rdfs branches=5 (5)", "rdfs branches=50 (5)"]


def test_inspect_shows_itself_in_a_notebook(tmp_path):
    x, sheet = studies.frames(sizes=(20,))["cohort_1"]
    (folder,) = studies.write(tmp_path, {"one": (x, sheet.replace({"disease": "<script>"}))})
    shown = genesift.inspect(folder)._repr_html_()
    assert all(part in shown for part in ("20 samples", "<td>&lt;script&gt;</td>", "<pre>genesift find "))
    assert "<script>" not in shown
