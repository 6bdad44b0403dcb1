"""Ids that hide a patient's samples from each other, in ``find`` and in ``explore``."""

import re
import shlex

import pytest

import genesift
from genesift import InputError
from genesift.engine.io.leakage import hidden_pairs
from genesift.engine.io.training import as_training
from tests.engine import studies

FORMS = ["P{patient}{letter}", "P{patient}_{letter}_S{run}", "P{patient}_S{run}_{mark}", "P{patient}{letter}_rep1"]
EVIDENT_FORMS = [
    "P{patient}{mark}",
    "TCGA-05-40{patient:02}-{code}A-01R-1107-07",
    "TCGA-A{patient:X}-A0CM-{code}A-{run}R-A{run}-07",
    "TCGA.05.40{patient:02}.{code}",
    "GTEX-1{patient:03}F-0{code}6-SM-{run}",
    "P{patient}_{mark}_S{run}",
    "P{patient}{mark}_rep1",
    "03-2{patient}{mark}_L{run}",
]


def cohort(form, seed=0, **columns):
    expression, sheet = studies.frames(seed, sizes=(30,))["cohort_1"]
    ids = [
        form.format(patient=k // 2, mark="TN"[k % 2], code=("01", "11")[k % 2], letter="AB"[k % 2], run=k, site=k // 15)
        for k in range(30)
    ]
    sheet = sheet.assign(label=["disease", "healthy"] * 15, **columns)
    return expression.set_axis(ids), sheet.set_axis(ids).rename_axis("sample")


def training(data, **reading):
    return as_training(data, {"case": "disease"} | reading, False)[0]


def pattern_in(message):
    return shlex.split(message.partition("--patient-pattern ")[2].partition(". If")[0])[0]


@pytest.mark.parametrize("form", EVIDENT_FORMS)
def test_ids_that_leave_no_doubt_are_joined(form):
    joined = training(cohort(form))
    assert joined.samples.groupby("patient")["y"].agg(sorted).tolist() == [[0, 1]] * 15
    assert any("were treated as samples of one patient" in note for note in joined.notes)
    for option in ({"patient": "none"}, {"patient_pattern": ".+"}):
        assert training(cohort(form), **option).samples["patient"].nunique() == 30


def test_barcodes_are_joined_within_a_class_and_in_a_patient_column():
    barcodes = [f"TCGA-05-40{k % 28:02}-01{'AB'[k // 28]}" for k in range(30)]
    assert training(cohort("S{run}", patient=barcodes)).samples["patient"].nunique() == 28


@pytest.mark.parametrize("form", FORMS)
def test_find_stops_and_its_pattern_joins_the_pairs(form):
    with pytest.raises(InputError, match="15 patients") as caught:
        training(cohort(form))
    joined = training(cohort(form), patient_pattern=pattern_in(str(caught.value)))
    assert joined.samples.groupby("patient")["y"].agg(sorted).tolist() == [[0, 1]] * 15


@pytest.mark.parametrize(
    "form", ["TCGA-0{site}-40{run:02}-{code}A-01R-1107-07", "site{site}_{mark}_{run}", "{mark}{run}"]
)
def test_strangers_pass(form):
    assert training(cohort(form)).cautions == ()


def test_strangers_from_small_sites_pass():
    ids = [f"TCGA-0{k // 6}-40{k:02}-{('01', '11')[k % 2]}" for k in range(30)]
    assert hidden_pairs(ids, [k % 2 for k in range(30)]) is None


def test_a_mark_in_front_brings_a_caution():
    data = cohort("{mark}{patient}")
    (caution,) = training(data).cautions
    joined = training(data, patient_pattern=pattern_in(caution))
    assert (joined.samples["patient"].nunique(), joined.cautions) == (15, ())
    assert caution in genesift.explore(data).summary["cautions"]


@pytest.mark.parametrize("case", ["disease", None])
def test_explore_divides_no_pair(case):
    result = genesift.explore(cohort(FORMS[0]), case=case)
    assert result.summary["split"] is None
    pattern = pattern_in(result.summary["cautions"][0])
    sets = genesift.explore(cohort(FORMS[0]), case=case, patient_pattern=pattern).tables["split.csv"]
    assert sets.groupby(sets["sample"].str[:-1])["set"].nunique().tolist() == [1] * 15


def test_advice_for_one_cohort_leaves_the_others_alone(tmp_path):
    studies.write(tmp_path, {"a": cohort("P{patient}_{mark}{mark}"), "b": cohort("Sample_{run}", 1)})
    with pytest.raises(InputError, match=r"study\.toml") as caught:
        training(tmp_path)
    assert "--patient" not in str(caught.value)
    for key, patients in zip(re.findall(r"\w+ = '.+?'", str(caught.value)), (15, 30), strict=True):
        (tmp_path / "study.toml").write_text(f"[[cohorts]]\npath = 'a'\n{key}\n[[cohorts]]\npath = 'b'\n")
        assert [c.samples["patient"].nunique() for c in training(tmp_path).cohorts] == [patients, 30]


def test_none_over_a_column_of_repeated_ids_brings_a_caution():
    (caution,) = training(cohort("S{run}", donor=[k // 2 for k in range(30)]), patient="none").cautions
    assert "'donor' repeats ids" in caution
    assert training(cohort("S{run}", donor=range(30)), patient="none").cautions == ()
