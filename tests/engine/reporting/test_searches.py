import pickle
import subprocess
import sys

import pandas as pd
import pytest

from genesift.engine.methods.baselines import Ttest
from genesift.engine.methods.lasso import Lasso
from genesift.engine.methods.rdfs import Rdfs
from genesift.engine.methods.registry import make_strategy
from genesift.engine.model.strategy import Context, Findings
from genesift.engine.records import as_record
from genesift.engine.reporting.search_plots import search_plots
from genesift.engine.reporting.searches import (
    model_sentences,
    search_account,
    search_cautions,
    search_sentences,
)
from genesift.engine.stats.differential import CohortTests
from genesift.kernels.devices.cpu import CpuDevice
from tests.engine import studies

CONTEXT = Context(0, CpuDevice(threads=1))
STUDY = studies.study()


def findings_of(strategy):
    return next(strategy.search([STUDY], CONTEXT)).findings(None, CONTEXT)


@pytest.mark.parametrize(
    ("name", "options", "keys"),
    [
        ("ttest", {}, "usable_genes size"),
        ("tsp", {}, "candidates pairs"),
        ("panel", {"panel": "GENE001,GENE002"}, "listed_genes"),
        ("probit", {"sizes": "2-4"}, "size search_auc deviance"),
        (
            "rdfs",
            {"runs": 2, "branches": 2},
            "consistent_genes expected_by_chance candidates search_auc_90 search_auc_10 persistent_by_runs",
        ),
        (
            "forest",
            {"trees": 5, "candidates": 3, "repeats": 1},
            "diff_genes diff_genes_by_source differential_features candidates sets_scored search_score repeated",
        ),
    ],
)
def test_a_built_in_returns_data_from_which_its_words_are_made(name, options, keys):
    strategy = make_strategy(name, options)
    findings = pickle.loads(pickle.dumps(findings_of(strategy)))
    assert list(as_record(findings.summary)) == keys.split()
    assert (findings.account, findings.cautions, findings.plots()) == ((), (), [])
    assert search_account(findings)
    assert "the strategy" not in " ".join(
        [*search_sentences(strategy, STUDY, findings), *model_sentences(strategy, STUDY)]
    )


def test_a_subclass_keeps_the_sentences_that_it_does_not_override():
    class OwnSearch(Lasso):
        def search_sentences(self, study, findings):
            return [f"We took {findings.summary['size']}.", *findings.account]

    class OwnModel(Ttest):
        def model_sentences(self):
            return ["Ours."]

    findings = findings_of(Ttest())
    assert search_sentences(OwnSearch(), STUDY, findings) == ["We took 10.", *search_account(findings)]
    assert model_sentences(OwnSearch(), STUDY) == model_sentences(Lasso(), STUDY)
    assert search_sentences(OwnModel(), STUDY, findings) == search_sentences(Ttest(), STUDY, findings)
    assert model_sentences(OwnModel(), STUDY) == ["Ours."]


def test_a_plug_ins_findings_are_passed_on():
    findings = Findings({"mine": 1}, pd.DataFrame(), {}, ["Said."], ["Warned."], lambda: ["plot"])
    assert [of(findings) for of in (search_account, search_cautions, search_plots)] == [
        ["Said."],
        ["Warned."],
        ["plot"],
    ]
    assert search_sentences(Rdfs(), STUDY, findings)[0].startswith("Genes were chosen by the strategy rdfs (runs = 10")


def test_a_fold_works_out_nothing_for_figures(monkeypatch):
    for name in ("counts", "table", "take"):
        monkeypatch.delattr(CohortTests, name)
    assert next(Rdfs(runs=2, branches=2).search([STUDY], CONTEXT)).panels(None)[0].genes


def test_strategies_import_no_report():
    code = "import sys, genesift.engine.methods.registry; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {f"genesift.engine.{layer}" for layer in ("evaluation", "plots", "reporting")} & set(loaded)
