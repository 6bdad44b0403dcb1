"""New values are read as the training values were, in a batch and alone."""

import json

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift import InputError
from genesift.engine.model.signature_file import to_record

QUICK = {"strategy": "ttest", "size": 4, "case": "d", "panels": 0, "validate": "none", "progress": False}
SHEET = pd.DataFrame({"label": ["d", "h"] * 10}, [f"s{k:02}" for k in range(20)])
STORED = {
    "log": lambda logs: logs,
    "tpm": lambda logs: 2**logs,
    "counts": lambda logs: (2 ** (logs + 3)).round(),
    "estimated": lambda logs: 2 ** (logs + 3) * (2**logs > 2),
    "ct": lambda logs: 30 - logs,
}


def table(seed, kind, genes=300):
    random = np.random.default_rng(seed)
    logs = np.random.default_rng(99).normal(3, 1.5, genes) + random.normal(0, 0.4, (20, genes))
    logs[::2, :4] += 1.5
    logs += random.normal(0, 0.4, (20, 1))
    return STORED[kind](pd.DataFrame(logs, SHEET.index, [f"g_{k:03}" for k in range(genes)]))


def trained(kind, genes=300, cohorts=3, /, **options):
    study = {
        f"c{k}": (table(k, kind, genes).add_prefix(f"{k}", axis=0), SHEET.add_prefix(f"{k}", axis=0))
        for k in range(cohorts)
    }
    return genesift.find(study, **QUICK, **options).signature


def scores(signature, data, **options):
    return genesift.predict(signature, data, progress=False, **options).predictions["score"].to_numpy()


@pytest.mark.parametrize(
    ("training", "new", "scale", "whole"),
    [
        ("tpm", "tpm", "linear", False),
        ("counts", "counts", "counts", False),
        ("estimated", "estimated", "counts", True),
        ("log", "estimated", "linear", True),
        ("log", "counts", "counts", False),
    ],
)
def test_a_sample_is_read_alike_alone_and_in_a_batch(training, new, scale, whole):
    signature, X = trained(training), table(9, new)
    X = X if whole else X[[*signature.genes, *signature.normalisers]]
    expected = scores(signature, X, scale=scale)
    np.testing.assert_allclose(scores(signature, X), expected, atol=1e-6)
    np.testing.assert_allclose([scores(signature, X[k : k + 1])[0] for k in range(6)], expected[:6], atol=1e-6)


def test_logs_of_other_platforms_are_not_logged_again():
    signature, logs = trained("tpm"), table(9, "log")
    assay = logs[[*signature.genes, *signature.normalisers]]
    for X in (assay, assay + 6, assay * 0.5 + 6, assay * 1.5 + 4, assay - assay.mean(), logs + 6):
        for batch in (X, X[:1], X[1:2]):
            np.testing.assert_array_equal(scores(signature, batch), scores(signature, batch, scale="log"))


def test_without_anchors_values_must_be_normalised_as_in_training():
    references = {"scale": "ct", "reference_genes": "g_010,g_011"}
    X = table(9, "ct", 12)
    with pytest.raises(InputError, match="lacks the reference genes 'g_011'"):
        scores(trained("ct", 12, **references), X.iloc[:, :11])
    with pytest.raises(InputError, match="the training data was not"):
        scores(trained("ct", 12, scale="ct"), X, **references)
    excerpt = table(9, "counts").iloc[:, :15]
    with pytest.raises(InputError, match="Give the whole table"):
        scores(trained("counts", genes=list(excerpt)), excerpt)


@pytest.mark.parametrize(("genes", "cohorts"), [(12, 1), (12, 3), (120, 3)])
def test_a_failed_reference_gene_costs_only_its_sample_the_call(genes, cohorts):
    references = {"scale": "ct", "reference_genes": "g_010,g_011"}
    signature, X = trained("ct", genes, cohorts, **references), table(9, "ct", genes)
    expected = scores(signature, X)
    X.loc["s00", "g_010"] = np.nan
    for options in ({}, references):
        result = genesift.predict(signature, (X, SHEET), progress=False, **options)
        assert (result.predictions["call"] == "").tolist() == [True, *[False] * 19]
        np.testing.assert_allclose(result.predictions["score"][1:], expected[1:])
        assert any(
            "no prediction for 's00', in which the reference genes" in caution for caution in result.run.cautions
        )


def test_a_sample_that_is_reread_as_counts_is_corrected_as_its_reference_is():
    signature, X = trained("estimated", scaling="reference"), table(9, "estimated")
    X.iloc[0, 20] = X.iloc[0].sum()
    options = {"reference": X[1::2]}
    np.testing.assert_allclose(scores(signature, X[:1], **options), scores(signature, X[:1], scale="counts", **options))


@pytest.mark.parametrize(("kind", "scale"), [("estimated", "linear"), ("counts", "counts"), ("ct", "log")])
def test_format_1_reads_tables_by_its_own_rules(kind, scale, tmp_path):
    signature, X = trained(kind, scale=scale, scaling="cohort"), table(9, kind)
    record = to_record(signature) | {"format_version": 1, "scale": {"kind": scale, "looked": scale, "genes": 300}}
    (tmp_path / "signature.json").write_text(json.dumps(record))
    old = genesift.read_signature(tmp_path)
    assert to_record(old)["format_version"] == 1
    expected = old.score(genesift.make_study({"a": (X, None)}, scale=scale).cohorts[0], "cohort").score
    spare = [gene for gene in X if gene not in old.genes][:6]
    X = X.rename(columns={gene: f"POS_{letter}" for gene, letter in zip(spare, "ABCDEF", strict=True)})
    np.testing.assert_allclose(scores(old, X), expected)
    if kind == "ct":
        cautions = genesift.predict(old, X, scale="ct", progress=False).run.cautions
        assert any("every call is reversed: then pass --scale log" in caution for caution in cautions)
