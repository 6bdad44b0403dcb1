import numpy as np
import pandas as pd
import pytest

import genesift
from genesift.engine.data.covariates import read_columns, read_covariates
from tests import clinics

SAMPLES = 24


def cohort(prefix="s", **columns):
    ids = [f"{prefix}{k:02}" for k in range(SAMPLES)]
    values = np.random.default_rng(0).normal(8, 1, (SAMPLES, 3))
    cells = {name: [cycle[k % len(cycle)] for k in range(SAMPLES)] for name, cycle in columns.items()}
    sheet = pd.DataFrame({"label": ["ill", "well"] * (SAMPLES // 2)} | cells, ids, dtype=object)
    return pd.DataFrame(values, ids, ["A", "B", "C"]), sheet


def study(**columns):
    return genesift.make_study({"one": cohort(**columns)}, case="ill")


def test_numbers_stay_and_categories_are_coded_against_their_commonest_level():
    given = study(Age_Years=[50, 61.5, 70], smoking=["never", "Former ", "FORMER", "current  smoker"])
    covariates = read_covariates(given, "age years, Smoking,age.years")
    assert covariates.names == ["Age_Years", "smoking"]
    assert list(covariates.design) == ["Age_Years", "smoking=current smoker", "smoking=never"]
    np.testing.assert_array_equal(covariates.design[:4], [[50, 0, 1], [61.5, 0, 0], [70, 0, 0], [50, 1, 0]])
    assert covariates.complete.all()
    assert covariates.notes == []


@pytest.mark.parametrize("gap", ["", "NA", "n.a.", "Unknown", "[Not Available]", "--", "-", "?", ".", "n.d.", "inf"])
def test_decimal_commas_and_spellings_of_a_gap(gap):
    covariates = read_covariates(study(fev=["61,5", "70", gap, "−0,25", "80 %", "1,5"]), ["fev"])
    np.testing.assert_array_equal(covariates.design["fev"][:6], [61.5, 70, np.nan, -0.25, 80, 1.5])


def test_signs_none_and_codes_are_levels():
    given = study(er=["+", "-"], drug=["none", "steroid", "unknown"], site=["01", "02", "10"], stage=[1, 2, 3, None])
    table = read_covariates(given, "er,drug,site,stage", categorical="stage").table
    assert [sorted(table[name].dropna().unique()) for name in table] == [
        ["+", "-"],
        ["none", "steroid"],
        ["01", "02", "10"],
        ["1", "2", "3"],
    ]


def test_the_note_counts_the_samples_left_out_and_says_why():
    covariates = read_covariates(study(age=[50, 60, 70, None], sex=["f", "m", "f", "m", "f", "NA"]), "age,sex")
    assert covariates.notes == ["Left out 8 samples of 24: 'age' is missing for 6, and 'sex' for 4."]
    assert covariates.design[~covariates.complete].isna().all(axis=None)
    assert covariates.design[covariates.complete].notna().all(axis=None)


def test_cohorts_may_spell_a_column_and_its_cells_differently():
    cohorts = {"a": cohort("a", Age=[50.5, 60], sex=["F", "M"]), "b": cohort("b", age=["40,5", "70"], SEX=["m", "f"])}
    design = read_covariates(genesift.make_study(cohorts), "age,sex").design
    np.testing.assert_array_equal(design.iloc[[0, 1, 24, 25]], [[50.5, 0], [60, 1], [40.5, 1], [70, 0]])


def test_a_name_may_hold_a_comma_and_the_labels_count_only_when_asked():
    given = study(**{"FEV1, % predicted": [1, 2, 3]})
    assert list(read_columns(given, ["fev1, % predicted", "label"], "trait", with_label=True)) == [
        "FEV1, % predicted",
        "label",
    ]
    assert read_covariates(given, None).design.shape == (SAMPLES, 0)


@pytest.mark.parametrize(
    ("columns", "names", "message"),
    [
        ({"smoking": ["a", "b"]}, "smokng", "no column 'smokng'.*Did you mean 'smoking'"),
        ({"age:ch1": [1, 2]}, "age", "Did you mean 'age:ch1'"),
        ({}, "age", "no column 'age'.*Add it"),
        ({"sex": ["male", "MALE ", "NA"]}, "sex", "single level, 'MALE'"),
        ({"dose": [5]}, "dose", "single level, 5,"),
        ({"code": [f"x{k}" for k in range(24)]}, "code", "an id or free text"),
        ({"patient": range(24)}, "patient", "column of ids"),
        ({}, "sample", "column of ids"),
        ({}, "Label", "holds the labels"),
        ({"age": [50, 60, *[None] * 22]}, "age", "value for 2 of 24 samples"),
        ({"age": [*range(50, 73), ">89"]}, "age", "numbers, but also '>89'"),
        ({"cells": ["950", "1,250"]}, "cells", "decimals or thousands"),
        ({"a": [1, None, 2, None], "b": [None, 1, None, 2]}, "a,b", "0 samples of 24 would be left"),
        ({"a": [1, None, 2, None], "b": ["x", "y"]}, "a,b", "'b' has a single level, 'x', among"),
    ],
)
def test_a_column_that_cannot_be_used_gets_one_clear_message(columns, names, message):
    with pytest.raises(genesift.InputError, match=f"^The sample sheet of 'one'.*{message}"):
        read_covariates(study(**columns), names)


def test_categorical_needs_covariates():
    with pytest.raises(genesift.InputError, match="needs --covariates"):
        genesift.find(clinics.clinic(11, 60, 30), case="ill", strategy="ttest", categorical="sex")
