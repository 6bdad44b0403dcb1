import numpy as np
import pytest

from genesift import InputError, read_study
from genesift.engine.api.plan import as_plan
from tests.engine import formats, studies
from tests.engine.formats import write

COHORTS = studies.frames()
STUDY = """
case = 'disease'

[[cohorts]]
path = 'data/cohort_1'

[[cohorts]]
path = 'data/cohort_2/expression.csv'
samples = 'data/cohort_2/samples.csv'
name = 'second'
label = 'status'
case = 1
platform = 'map.txt'

[[cohorts]]
path = 'data/cohort_3'
case = [0, 'worse']
control = 1
scale = 'log'
"""


@pytest.fixture
def folder(tmp_path):
    first, (second, coded), (third, inverted) = COHORTS.values()
    coded = coded.assign(status=(coded["label"] == "disease").astype(int)).drop(columns="label")
    inverted = inverted.assign(label=[*np.where(inverted["label"] == "disease", "0", "1")[:-2], "worse", "disease"])
    tables = [first, (second.rename(columns="p{}".format), coded), (third, inverted)]
    studies.write(tmp_path / "data", dict(zip(COHORTS, tables, strict=True)))
    write(tmp_path / "map.txt", formats.lines(*(f"p{gene}\t{gene}" for gene in second)))
    return tmp_path


def test_cohorts_have_their_own_options(folder):
    file = write(folder / "study.toml", STUDY)
    first, second, third = ((sheet["label"] == "disease").tolist() for _, sheet in COHORTS.values())
    for study in (read_study(file), read_study(folder)):
        assert {c.name: c.y.tolist() for c in study.cohorts} == {
            "cohort_1": first,
            "second": second,
            "cohort_3": [*third[:-2], 1, -1],
        }
        assert (study.case, study.control, len(study.genes)) == (("disease",), ("healthy",), 120)
        assert {file, folder / "map.txt"} <= {each.path for each in study.inputs}


def test_the_first_cohort_names_the_classes_if_all_have_their_own(folder):
    study = read_study(write(folder / "study.toml", STUDY[STUDY.index("[[cohorts]]\npath = 'data/cohort_2") :]))
    assert (study.case, study.control) == (("1",), ("0",))
    assert study.cohorts[0].y[:-2].tolist() == (COHORTS["cohort_3"][1]["label"] == "disease")[:-2].tolist()


def test_the_callers_option_comes_before_the_shared_one_only(folder):
    file = write(folder / "study.toml", STUDY)
    swapped, usual = read_study(file, case="healthy").cohorts, read_study(file).cohorts
    assert [(a.y == b.y).mean() for a, b in zip(swapped, usual, strict=True)] == [0, 1, 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("label =", "lable =", "cohort 2 takes no key 'lable'. Did you mean 'label'"),
        ("case = 'disease'", "cases = 'disease'", "no key 'cases'"),
        ("[[cohorts]]", "[[cohort]]", "lists no cohorts"),
        ("path = 'data/cohort_1'", "", "cohort 1 has no path"),
        ("map.txt", "mop.txt", "mop.txt does not exist"),
        ("'status'", "3", "label in cohort 2 must be text"),
        ("'status'", "status", "is not TOML"),
        ("'log'", "'ln'", "must be one of"),
        ("case = 1", "case = []", "must be a label"),
        ("scale = 'log'", "name = 'second'", "several cohorts named 'second'"),
    ],
)
def test_mistakes(folder, old, new, message):
    with pytest.raises(InputError, match=rf"study\.toml.*{message}"):
        read_study(write(folder / "study.toml", STUDY.replace(old, new)))


def test_a_cohort_without_a_case(folder):
    with pytest.raises(InputError, match=r"cohort_1.*has no case label"):
        read_study(write(folder / "study.toml", STUDY.replace("case = 'disease'", "")))


def test_a_sweep_reads_keys_and_paths_as_a_study_file_does(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    study = {"data": "~/data/*/", "platform": "none", "patient-pattern": ".+"}
    (planned,) = as_plan({"studies": [study], "strategies": "ttest"}, folder / "plans").studies
    assert planned.data == [folder / "data" / name for name in COHORTS]
    assert planned.reading == {"platform": "none", "patient_pattern": ".+"}


def test_true_and_false_are_labels(folder):
    file = write(folder / "study.toml", "case = true\n[[cohorts]]\npath = 'data/cohort_1'")
    sheet = folder / "data/cohort_1/samples.csv"
    write(sheet, sheet.read_text().replace("disease", "TRUE").replace("healthy", "FALSE"))
    assert read_study(file).case == ("TRUE",)
