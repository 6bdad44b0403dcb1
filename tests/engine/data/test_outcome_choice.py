import numpy as np
import pandas as pd
import pytest

import genesift
from genesift import InputError
from genesift.engine.data.survival import follow_up
from genesift.engine.io.training import training_study
from tests.engine import studies
from tests.engine.populations import Population

EVENTS = [True, False, True, False, False, True]


def cohort(name="a", **columns):
    ids = [f"{name}{k}" for k in range(len(EVENTS))]
    values = np.random.default_rng(ord(name)).normal(8, 1, (len(ids), 30))
    return pd.DataFrame(values, ids).add_prefix("G"), pd.DataFrame({"months": [1, 2, 3, 4, 5, 6]} | columns, ids)


def coded(event, censored):
    return [event if one else censored for one in EVENTS]


def read(*cohorts, **options):
    return genesift.make_study(
        dict(zip("abc", cohorts, strict=False)), **{"time": "months", "event": "status"} | options
    )


@pytest.mark.parametrize(
    "codes",
    [
        (1, 0),
        (2, 1),
        (1.0, 0.0),
        ("1,0", "0,0"),
        (True, False),
        ("TRUE", "false"),
        ("Yes", "No"),
        ("Dead", "Alive"),
        ("1:DECEASED", "0:LIVING"),
        ("0:Dead", "1:Alive"),
        ("1:Recurred/Progressed", "0:DiseaseFree"),
        ("1:DEAD WITH TUMOR", "0:ALIVE OR DEAD TUMOR FREE"),
        ("death (2)", "censored (1)"),
        ("DOD", "NED"),
        ("relapse", "no relapse"),
    ],
)
def test_events_are_read_in_their_usual_codes(codes):
    study = read(cohort(status=coded(*codes)))
    assert follow_up(study.y).event.tolist() == EVENTS
    assert any("as an event" in note for note in study.notes)
    assert study.cohorts[0].covariates.columns.empty


def test_each_cohort_has_its_own_code_and_one_of_ones_follows_the_others():
    mixed = read(
        cohort(status=coded(1, 0)), cohort("b", status=coded(2, 1)), cohort("c", status=coded("dead", "alive"))
    )
    assert follow_up(mixed.y).event.tolist() == EVENTS * 3
    for codes, expected in (((1, 0), True), ((2, 1), False)):
        study = read(cohort(status=coded(*codes)), cohort("b", status=1))
        assert follow_up(study.cohorts[1].y).event.tolist() == [expected] * 6
    with pytest.raises(InputError, match="an event in the cohorts coded 0 and 1, and censored in those coded 1 and 2"):
        read(cohort(status=coded(1, 0)), cohort("b", status=coded(2, 1)), cohort("c", status=1))


@pytest.mark.parametrize(
    ("name", "cells", "fault", "named"),
    [
        ("status", [2, 0, 2, 1, 0, 2], "which of them are events", "2"),
        ("status", coded("D", "A"), "whether 'A', 'D' is an event", "d"),
        ("censored", coded(0, 1), "either value could mark the event", "0"),
        ("is_alive", coded("no", "yes"), "either value could mark the event", "No"),
    ],
)
def test_an_ambiguous_code_is_named_and_can_be_settled(name, cells, fault, named):
    with pytest.raises(InputError, match=f"{fault}.*--event '{name}=VALUE"):
        read(cohort(**{name: cells}), event=name)
    assert follow_up(read(cohort(**{name: cells}), event=f"{name}={named}").y).event.tolist() == EVENTS
    with pytest.raises(InputError, match="no sample has 'gone'"):
        read(cohort(**{name: cells}), event=f"{name}=gone")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"months": [1, -2, 3, 4, 5, 6]}, {}, "negative times, such as -2, for 'a1'"),
        ({"months": [1, "> 60", 3, 4, 5, 6]}, {}, "holds numbers, but also '> 60'"),
        ({}, {"time": "month"}, "Did you mean 'months'"),
        ({}, {"event": None}, "--time and --event must be given together"),
        ({}, {"trait": "months"}, "--time and --trait each name an outcome"),
        ({"sex": coded("F", "M")}, {"time": None, "event": None, "trait": "sex"}, "must hold numbers"),
        ({"label": [*"aabbcc"]}, {"time": None, "event": None, "classes": "a,b"}, "For two classes, give --case"),
        ({"label": [*"aabbcc"]}, {"time": None, "event": None, "classes": "a,b,d"}, "no sample has the label 'd'"),
        ({"label": [*"aabbcc"]}, {"time": None, "event": None, "classes": "a,b,A"}, "names 'a' twice"),
    ],
)
def test_faults_are_named(columns, options, message):
    with pytest.raises(InputError, match=message):
        read(cohort(**{"status": coded(1, 0)} | columns), **options)


def test_no_events_and_a_constant_trait_stop_training():
    with pytest.raises(InputError, match="no cohort has a comparable pair"):
        training_study(read(cohort(status=0)))
    with pytest.raises(InputError, match="the trait is constant"):
        training_study(read(cohort(age=50), cohort("b", age=60), time=None, event=None, trait="age"))


def test_samples_and_cohorts_without_an_outcome_are_left_out_with_a_note():
    gaps = cohort(status=[1, 0, 1, None, 0, 1], months=["1,5", 2, 3, 4, "[Not Available]", 6])
    study, flat = training_study(read(gaps, cohort("b"), cohort("c", status=0)))
    assert (study.y.tolist(), [one.name for one in flat.cohorts]) == ([1.5, -2, 3, 6], ["c"])
    assert "Left out 8 samples with no survival time or no event status. That is all of 'b'." in study.notes


def test_times_in_other_units_get_a_caution():
    study = read(cohort(status=coded(1, 0)), cohort("b", status=coded(1, 0), months=[30, 60, 90, 120, 150, 180]))
    assert "different units" in study.cautions[0]


def test_a_class_that_a_cohort_lacks_is_noted():
    population = Population("classes")
    cohorts = population.cohorts()
    cohorts["c0"][1].replace({"healthy": "latent"}, inplace=True)
    study, _ = training_study(population.study(cohorts))
    assert any(note.startswith("'c0': no sample is 'healthy'") for note in study.notes)


def test_a_study_file_names_each_cohorts_columns(tmp_path):
    cohorts = {"a": cohort(status=coded(1, 0)), "b": cohort("b", vital=coded("x", "y"))}
    studies.write(tmp_path, {name: (values, sheet.rename_axis("sample")) for name, (values, sheet) in cohorts.items()})
    text = "time = 'months'\nevent = 'status'\n[[cohorts]]\npath = 'a'\n[[cohorts]]\npath = 'b'\nevent = 'vital=x'\n"
    (tmp_path / "study.toml").write_text(text)
    assert follow_up(genesift.read_study(tmp_path).y).event.tolist() == EVENTS * 2


@pytest.mark.parametrize(
    ("kind", "heading", "options"),
    [
        ("survival", "sample", {"time": "months", "event": "died"}),
        ("survival", "", {"time": "MONTHS", "event": "died=1"}),
        ("trait", "GSM", {"trait": "CRP"}),
    ],
)
def test_a_table_with_samples_in_rows_may_hold_the_outcome(tmp_path, kind, heading, options):
    population = Population(kind, genes=30)
    values, sheet = population.cohort("c", 20)
    table = sheet.rename(columns={"fev1": "CRP"}).assign(age=np.arange(40, 60)).join(values)
    table.rename_axis(heading).to_csv(tmp_path / "table.csv")
    study = genesift.read_study(tmp_path / "table.csv", **options)
    assert study.y == pytest.approx(population.study({"c": (values, sheet)}).y)
    assert (list(study.genes), list(study.cohorts[0].covariates)) == (population.genes, ["age"])


def test_a_class_that_only_fills_a_cohort_of_its_own_is_explained():
    population = Population("classes", genes=30)
    (a, first), (b, second) = population.cohorts((12, 12)).values()
    cohorts = {"a": (a, first.replace("healthy", "latent")), "b": (b, second.assign(label="healthy"))}
    with pytest.raises(InputError, match="Those of 'b' do not count, because a cohort of one class"):
        training_study(population.study(cohorts))


def test_predict_validates_on_the_outcome_in_such_a_table(tmp_path):
    population = Population("survival", genes=30)
    signature = genesift.find(population.study(), strategy="ttest", size=3, validate="none").signature
    values, sheet = population.cohort("new", 20)
    sheet.join(values).rename_axis("sample").to_csv(tmp_path / "new.csv")
    predictions = genesift.predict(signature, tmp_path / "new.csv").predictions
    assert predictions["time"].tolist() == sheet["months"].tolist()


@pytest.mark.parametrize(
    "fault", [{"status": coded("x", "z")}, {"months": [-1, 2, 3, 4, 5, 6]}, {"months": list("uvwxyz")}]
)
def test_a_fault_in_an_outcome_column_is_placed_in_the_sheet(fault):
    with pytest.raises(InputError, match=r"^The sample sheet of 'b': the column"):
        read(cohort(status=coded(1, 0)), cohort("b", **{"status": coded(1, 0)} | fault))
