"""Ct values: telling them from log expression, reference genes, and new samples."""

import json

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift import InputError, make_study, read_study
from genesift.engine.io.training import as_training
from tests.engine import studies
from tests.engine.formats import write

RANDOM = np.random.default_rng(0)
LOGS, SHEET = studies.frames(sizes=(30,))["cohort_1"]
LOGS = LOGS.iloc[:, :80]
LOADING = RANDOM.normal(0, 1, len(LOGS))
CT = (35 - LOGS).assign(ACTB=18.0, GAPDH=20.0).add(LOADING, axis=0).round(3)
MINUS_DELTA = CT.rsub(CT[["ACTB", "GAPDH"]].mean(axis=1), axis=0)
ON_REFERENCES = {"scale": "ct", "reference_genes": "ACTB,gapdh"}


def proteins(count):
    """Log2 intensities, of which the lowest are missing."""
    values = pd.DataFrame(RANDOM.normal(RANDOM.normal(26, 2.5, count), 0.6, (30, count)), LOGS.index).add_prefix("P")
    return values.mask(values < 23)


def trained(table, tmp_path, **options):
    genesift.find((table, SHEET), case="disease", validate="none", out=tmp_path / "run", **studies.QUICK, **options)
    return genesift.read_signature(tmp_path / "run")


def scores(signature, data, **options):
    return genesift.predict(signature, data, **options).predictions["score"].to_numpy()


@pytest.mark.parametrize(
    "table", [CT, CT[:1], CT.round(), CT + 12, CT.mask(CT > 29, 999), CT.mask(CT > 29, 0), proteins(2000).clip(0, 29)]
)
def test_what_may_be_ct_is_asked_about(table):
    with pytest.raises(InputError, match=r"may hold Ct values.*--scale ct.*--scale log"):
        make_study({"a": (table, None)})
    np.testing.assert_array_equal(
        make_study({"a": (table, None)}, scale="log").cohorts[0].expression[table.columns], table
    )


def test_a_files_name_is_a_reason_to_ask(tmp_path):
    for name in ("delta_Ct.csv", "products.csv"):
        (-MINUS_DELTA).T.to_csv(tmp_path / name)
    assert read_study(tmp_path / "products.csv").cohorts[0].scale.kind == "log"
    with pytest.raises(InputError, match="may hold Ct values"):
        read_study(tmp_path / "delta_Ct.csv")
    found = genesift.inspect(tmp_path / "delta_Ct.csv")
    assert (found.scale, found.command.endswith("--scale ct")) == ("ct", True)


def test_a_proteome_is_logged_and_so_is_its_panel(tmp_path):
    table = proteins(3000)
    signature = trained(table, tmp_path)
    np.testing.assert_allclose(scores(signature, table[list(signature.genes)]), scores(signature, table))


def test_no_public_log_table_is_taken_for_ct(data):
    for path in data.glob("[gp]*/*/expression.csv.gz"):
        assert genesift.inspect(path).scale == "log"


def test_a_lower_ct_is_more_rna():
    np.testing.assert_allclose(make_study({"a": (CT, SHEET)}, scale="ct").cohorts[0].expression[CT.columns], 40 - CT)
    study = make_study({"a": (CT, SHEET)}, case="disease", **ON_REFERENCES)
    np.testing.assert_allclose(study.cohorts[0].expression[CT.columns], MINUS_DELTA, atol=1e-9)
    assert set(as_training(study, {}, False)[0].genes) == set(LOGS.columns)


@pytest.mark.parametrize("asked", ["WARS", "WARS1"])
def test_a_reference_gene_may_have_a_previous_symbol(tmp_path, asked):
    names = ["WARS", "GAPDH", "GBP5", "GBP1", "DUSP3", "KLF2", "BATF2", "C1QB"]
    table = CT[["ACTB", "GAPDH", *LOGS.columns[:6]]].set_axis(names, axis=1)
    options = {"scale": "ct", "reference_genes": [asked, "GAPDH"]}
    assert set(as_training((table, SHEET), options | {"case": "disease"}, False)[0].genes) == set(names[2:])
    signature = trained(table, tmp_path, **options)
    np.testing.assert_allclose(scores(signature, table.rename(columns={"WARS": "WARS1"})), scores(signature, table))


def test_undetermined_is_missing_and_tells_the_scale(tmp_path):
    table = CT.astype(object)
    table.iloc[2, :70] = "Undetermined"
    table.T.to_csv(tmp_path / "a.csv")
    table.T.to_excel(tmp_path / "a.xlsx")
    for study in (read_study(tmp_path / "a.csv"), read_study(tmp_path / "a.xlsx"), make_study({"a": (table, None)})):
        values = study.cohorts[0].expression[CT.columns]
        np.testing.assert_allclose(values, 40 - CT.mask(table == "Undetermined"))
        assert "a: read Undetermined as missing, in 70 cells." in study.notes


def test_codes_and_replicates():
    table = pd.concat([CT - 0.1, CT + 0.1], axis=1)
    table.iloc[0, 0], table.iloc[1, 0] = 999, 0
    expected = 40 - CT
    expected.iloc[:2, 0] -= 0.1
    np.testing.assert_allclose(make_study({"a": (table, None)}, scale="ct").cohorts[0].expression[CT.columns], expected)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (CT.drop(columns="ACTB"), "lacks the reference genes 'ACTB'"),
        (CT.assign(ACTB=CT["ACTB"][1:]), "not all detected in 'C1-001'"),
        (CT * 10, "which is too high for a Ct"),
    ],
)
def test_refusals(table, message):
    with pytest.raises(InputError, match=message):
        make_study({"a": (table, None)}, **ON_REFERENCES)


@pytest.mark.parametrize(
    ("table", "options"), [(CT, ON_REFERENCES), (CT, {"scale": "ct"}), (-MINUS_DELTA, {"scale": "ct"})]
)
def test_one_new_sample_is_treated_as_in_training(tmp_path, table, options):
    signature = trained(table, tmp_path, **options)
    stored = json.loads((tmp_path / "run" / "signature.json").read_text())["scale"]
    assert (stored["kind"], stored["reference_genes"]) == ("ct", ["ACTB", "GAPDH"] * (len(options) - 1))
    expected = signature.score(make_study({"a": (table, None)}, **options).cohorts[0], "frozen").score
    table[[*signature.genes, "ACTB", "GAPDH"]][4:5].T.to_csv(tmp_path / "new.csv")
    np.testing.assert_allclose(scores(signature, tmp_path / "new.csv"), expected[4], atol=1e-8)


def test_the_frozen_scale_needs_the_reference_genes(tmp_path):
    signature = trained(CT, tmp_path, **ON_REFERENCES)
    with pytest.raises(InputError, match="lacks the reference genes"):
        scores(signature, CT[list(signature.genes)])
    with pytest.raises(InputError, match="Pass --scale ct"):
        scores(signature, -MINUS_DELTA, scaling="sample")


def test_known_controls_are_read_as_the_new_samples_are(tmp_path):
    signature, controls = trained(LOGS, tmp_path), SHEET["label"] != "disease"
    with pytest.raises(InputError, match="may hold Ct values"):
        scores(signature, CT[~controls], reference=CT[controls])
    found = scores(signature, CT[~controls], reference=CT[controls], **ON_REFERENCES)
    np.testing.assert_allclose(found, scores(signature, MINUS_DELTA[~controls], reference=MINUS_DELTA[controls]))


def test_a_signature_from_arrays_and_sequencing_calls_real_ct_values(data):
    folder = data / "tb-qpcr" / "GSE74092"
    ct, sheet = genesift.read_expression(folder / "expression.csv.gz"), pd.read_csv(folder / "samples.csv", index_col=0)
    signature = genesift.find(data / "tb", case="active_tb", genes=list(ct), validate="none", **studies.QUICK).signature
    with pytest.raises(InputError, match="may hold Ct values"):
        genesift.predict(signature, folder)
    options, controls = {"scale": "ct", "case": "TB", "control": "HC"}, sheet.index[sheet["label"] == "HC"][:8]
    assert genesift.predict(signature, folder, **options).summary["validation"]["auc"] > 0.9
    batch = genesift.predict(
        signature, (ct.drop(controls), sheet.drop(controls)), reference=ct.loc[controls], **options
    )
    assert batch.summary["validation"]["balanced_accuracy"] > 0.85
    first_call = {"TB": "active_tb", "HC": "no_active_tb"}[batch.predictions["call"][0]]
    alone = genesift.predict(signature, ct.drop(controls)[:1], reference=ct.loc[controls], scale="ct").predictions
    assert (alone["score"][0], alone["call"][0]) == (pytest.approx(batch.predictions["score"][0]), first_call)


def test_a_study_file_and_a_split_that_reads_back(tmp_path):
    studies.write(tmp_path, {"pcr": (CT, SHEET)})
    file = write(
        tmp_path / "study.toml", "[[cohorts]]\npath = 'pcr'\nscale = 'ct'\nreference_genes = ['ACTB', 'GAPDH']"
    )
    genesift.explore(file, split=True, out=tmp_path / "out")
    part = read_study(tmp_path / "out" / "validation").cohorts[0]
    np.testing.assert_allclose(part.expression[CT.columns], MINUS_DELTA.loc[part.samples["sample"]], atol=1e-9)
    written = genesift.read_expression(tmp_path / "out" / "validation" / "pcr" / "expression.csv")
    np.testing.assert_allclose(written[CT.columns], CT.loc[written.index])
