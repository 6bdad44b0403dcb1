"""The same people twice: in two cohorts, or under two ids in one."""

import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift.engine.data.splits import OuterFolds, PatientFolds, Split, person_numbers
from genesift.engine.data.study import Assay, Omics
from genesift.engine.errors import InputError
from genesift.engine.evaluation.grid import study_digest
from genesift.engine.io.shared_patients import shared_patients
from genesift.engine.io.training import for_training, training_study

FAST = {"strategy": "ttest", "panels": 0, "device": "cpu", "progress": False}


def noise(seed, samples=30, genes=400):
    return 8 + np.random.default_rng(seed).normal(size=(samples, genes))


def again(values, sd=0.05):
    """Measured anew: another level and gain for each gene, and noise."""
    random, genes = np.random.default_rng(99), values.shape[1]
    return (values + sd * random.normal(size=values.shape)) * random.uniform(0.9, 1.1, genes) + random.normal(
        size=genes
    )


def cohort(values, ids, patients=None):
    ids = [f"{ids}{k:02}" for k in range(len(values))] if isinstance(ids, str) else ids
    sheet = pd.DataFrame({"sample": ids, "label": np.where(np.arange(len(ids)) % 2, "d", "h")})
    expression = pd.DataFrame(values, ids, [f"G{k:04}" for k in range(values.shape[1])])
    return expression, sheet if patients is None else sheet.assign(patient=patients)


def study(tables, **options):
    cohorts = {name: table if isinstance(table, tuple) else cohort(table, name) for name, table in tables.items()}
    return genesift.make_study(cohorts, case="d", **options)


def overlapping(sd=0.05, shared=3):
    a = noise(0)
    return {"a": a, "b": again(np.vstack([a[:shared], noise(1)[shared:]]), sd), "c": noise(2)}


def found(whole):
    whole = for_training(whole)[0].with_shared_genes()
    pairs = shared_patients(whole)
    return sorted(tuple(whole.cohorts[k].samples["sample"][row] for k, row in pair[:2]) for pair in pairs)


@pytest.mark.parametrize(("genes", "ids"), [(400, "b"), (400, "a"), (20, "b"), (6, "a")])
def test_a_renormalised_copy_of_a_cohort_stops_the_run(genes, ids):
    tables = {"a": noise(0, 40, genes), "b": cohort(again(noise(0, 40, genes)), ids)}
    for command in (partial(genesift.find, **FAST), genesift.de):
        with pytest.raises(InputError, match=r"'a' and 'b' share patients.*--shared-patients none"):
            command(study(tables), progress=False)
    assert not found(study(tables, shared_patients="none"))


@pytest.mark.parametrize("sd", [0.05, 1])
def test_a_few_shared_people_are_found(sd):
    assert found(study(overlapping(sd))) == [("a00", "b00"), ("a01", "b01"), ("a02", "b02")]


@pytest.mark.parametrize("names", ["ab", "abc"])
def test_no_split_has_a_person_on_both_sides(names):
    training = training_study(study({name: overlapping()[name] for name in names}))[0]
    pairs = [{f"a0{k}", f"b0{k}"} for k in range(3)]
    for seed in range(3):
        for split in OuterFolds(training).splits(seed, permutation=seed):
            held_out, rest = set(training.samples["sample"][split.held_out]), set(split.training().samples["sample"])
            assert not any(pair & held_out and pair & rest for pair in pairs)
            assert len(held_out | rest) >= len(training) - 3
        inner = PatientFolds(training.samples, training.outcome).deal(5, seed)
        assert (inner[:3] == inner[30:33]).all()
    assert person_numbers(training.samples).max() + 1 == len(training) - 3


@pytest.mark.parametrize("strategy", ["ttest", "lasso"])
def test_find_says_so_first_and_scores_everyone(strategy):
    result = genesift.find(study(overlapping()), **FAST | {"strategy": strategy, "size": 5})
    assert "in 3 pairs" in result.summary["cautions"][0]
    assert "'a00' of a and 'b00' of b (r = 0.9" in result.summary["cautions"][0]
    assert len(result.predictions) == 90
    assert "person" not in result.predictions


def test_replicates_within_a_cohort_become_one_patient():
    values = noise(0)
    values[[10, 21, 23]] = values[[0, 1, 1]] + noise(1)[:3] / 20
    patients = training_study(study({"a": values}))[0].samples["patient"]
    assert patients[[0, 10, 1, 21, 23]].tolist() == ["a00", "a00", "a01", "a01", "a01"]
    assert patients.nunique() == 27
    assert not found(study({"a": cohort(values, "a", patients)}))


def test_de_and_the_estimator_check_too():
    tables = overlapping()
    assert "count each such person twice" in genesift.de(study(tables), progress=False).summary["cautions"][0]
    X, y, cohorts = np.vstack(list(tables.values())), np.arange(90) % 2, np.repeat(list(tables), 30)
    with pytest.warns(UserWarning, match="in 3 pairs"):
        genesift.SignatureClassifier("ttest").fit(X, y, cohorts)
    genesift.SignatureClassifier("ttest", shared_patients="none").fit(X, y, cohorts)


@pytest.mark.parametrize(("cases", "subtypes"), [(20, 1), (2, 1), (20, 3), (3, 3), (20, 6)])
def test_classes_batches_and_subtypes_are_no_duplicates(cases, subtypes):
    random = np.random.default_rng(cases + subtypes)
    shifts, y = 2 * random.normal(size=(subtypes, 400)), np.arange(40) < cases
    signal = shifts[np.arange(40) % subtypes] + 4 * np.outer(y, np.arange(400) < 150)
    tables = {name: cohort(noise(k, 40) + signal, "Sample_") for k, name in enumerate("abc")}
    whole = study({name: (X, sheet.assign(label=np.where(y, "d", "h"))) for name, (X, sheet) in tables.items()})
    assert not found(whole)
    assert study_digest(training_study(whole)[0]) == study_digest(whole)


def with_patients(first, second, **options):
    return study({"a": cohort(noise(0), "a", first), "b": cohort(noise(1), "b", second)}, **options)


def test_only_ids_that_leave_no_doubt_join_people():
    barcodes = [f"TCGA-05-{4000 + k}" for k in range(58)]
    assert len(found(with_patients(barcodes[:30], [one.replace("-", ".") for one in barcodes[28:]]))) == 2
    scattered = [f"H{k}" for k in np.random.default_rng(0).integers(100_000, 999_999, 55)]
    assert len(found(with_patients(scattered[:30], scattered[25:]))) == 5
    for form in ("{}", "P{:02}", "Sample_{}", "10{}00", "2024-{:04}"):
        plain = [form.format(k) for k in range(55)]
        assert not found(with_patients(plain[:30], plain[25:]))
    assert "--shared-patients ids" in training_study(with_patients(plain[:30], plain[25:]))[0].notes[-1]
    assert len(found(with_patients(plain[:30], plain[25:], shared_patients="ids"))) == 5


def test_memory_does_not_grow_with_the_pairs():
    whole = study({"a": noise(0, 6000, 30)})
    tracemalloc.start()
    assert not shared_patients(whole)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 2


def test_the_public_cohorts(data):
    assert not found(genesift.read_study(data / "tb", case="active_tb", progress=False))
    glioma = found(genesift.read_study(data / "glioma", case="glioblastoma", progress=False))
    assert len(glioma) == 4
    assert ("Gravendeel_60", "Gravendeel_63") in glioma


def test_a_merged_patient_leaves_the_side_tables_with_either_id():
    values = noise(0)
    values[10] = values[0] + noise(1)[0] / 20
    whole = study({"a": values})
    (own,) = whole.cohorts
    assay = Assay(own, pd.DataFrame(), tuple(frozenset([name]) for name in own.samples["patient"]))
    training = training_study(replace(whole, omics=Omics(methylation=assay)))[0]
    rest = Split(training, (training.samples["patient"] == "a00").to_numpy()).training()
    assert set(own.samples["sample"]) - set(rest.omics.methylation.cohort.samples["sample"]) == {"a00", "a10"}
