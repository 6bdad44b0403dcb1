"""Ids of one gene meet, and whatever is no human gene is left alone."""

import datetime
import zipfile

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift import InputError
from genesift.engine.evaluation.grid import study_digest
from genesift.engine.io.gene_ids.hgnc import Kind, symbols_by
from genesift.engine.io.training import as_training
from scripts.build_hgnc import build
from tests.engine import studies

ENSEMBL, ENTREZ = ({gene: name for name, gene in symbols_by(kind).items()} for kind in (Kind.ENSEMBL, Kind.ENTREZ))
OLD = {"WARS1": "WARS", "SEPTIN4": "SEPT4", "MCEMP1": "C19orf59", "CXCL8": "IL8"}
GENES = [*OLD, "TP53", "ERBB2", *sorted(ENSEMBL.keys() & ENTREZ.keys() - {*OLD, "TP53", "ERBB2"})[::300][:114]]
FORMS = {
    "approved": str,
    "previous": lambda gene: OLD.get(gene, gene),
    "ensembl": lambda gene: f"{ENSEMBL[gene]}.7",
    "entrez": ENTREZ.get,
    "tcga": lambda gene: f"{OLD.get(gene, gene)}|{ENTREZ[gene]}",
    "pair": lambda gene: f"{ENSEMBL[gene]}.2|{gene}",
    "rsem": lambda gene: f"{ENSEMBL[gene]}_{gene}",
}
TTEST = {"case": "disease", "strategy": "ttest", "size": 4, "panels": 0, "device": "cpu"}


def cohort(form="approved", seed=0):
    """The genes of OLD are higher in cases."""
    rng, y = np.random.default_rng(seed), np.arange(24) % 2
    values = np.linspace(4, 12, len(GENES)) + rng.normal(0, 0.5, (24, len(GENES)))
    values[:, :4] += 2 * y[:, None]
    index = pd.Index([f"s{seed}x{k:02}" for k in range(24)], name="sample")
    sheet = pd.DataFrame({"label": np.where(y, "disease", "healthy")}, index)
    return pd.DataFrame(values, index, list(map(FORMS[form], GENES))), sheet


def genes_of(*tables, **options):
    frames = {f"c{k}": (pd.DataFrame([np.arange(len(ids)) % 9], ["s"], ids), None) for k, ids in enumerate(tables)}
    return [set(one.genes) for one in genesift.make_study(frames, scale="log", **options).cohorts]


def test_every_kind_of_id_gives_the_same_signature(tmp_path):
    mixed = genesift.find({form: cohort(form, k) for k, form in enumerate(FORMS)}, **TTEST, out=tmp_path)
    plain = genesift.find({form: cohort(seed=k) for k, form in enumerate(FORMS)}, **TTEST)
    assert (mixed.genes, mixed.summary["shared_genes"]) == (sorted(OLD), len(GENES))
    pd.testing.assert_frame_equal(mixed.predictions, plain.predictions)
    row = pd.read_csv(tmp_path / "genes.csv").set_index("gene").loc["WARS1"]
    assert row["name"] == "tryptophanyl-tRNA synthetase 1"
    assert {"WARS", "7453", "WARS|7453"} < set(row["renamed_from"].split("; "))
    assert ["previous", "IL8", "CXCL8"] in pd.read_csv(tmp_path / "renamed_genes.csv").to_numpy().tolist()
    assert row["name"] in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert sum("to HGNC's approved symbols" in note for note in mixed.summary["notes"]) == 1
    assert ("HGNC" in mixed.methods(), "renamed_genes.csv" in plain.tables) == (True, False)


@pytest.mark.parametrize("trained", ["approved", "previous", "ensembl", "entrez", "tcga"])
def test_a_signature_under_any_ids_scores_samples_under_any(trained):
    signature = genesift.find(cohort(trained), **TTEST, platform="none", validate="none").signature
    assert set(signature.genes) == set(map(FORMS[trained], OLD))
    results = [genesift.predict(signature, cohort(form, 1)) for form in ("approved", "previous", "ensembl", "entrez")]
    for result in results:
        pd.testing.assert_frame_equal(result.predictions, results[0].predictions)
    assert results[0].predictions["missing_genes"].sum() == 0
    scores = signature.score(genesift.make_study({"new": cohort("pair", 1)}).cohorts[0], "frozen").score
    np.testing.assert_allclose(scores, results[0].predictions["score"])


def test_predict_finds_the_genes_axis_and_names_the_cause_of_a_refusal():
    signature = genesift.find(cohort(), **TTEST, validate="none").signature
    values = cohort("ensembl", 1)[0]
    result = genesift.predict(signature, values.T)
    assert (len(result.predictions), len(result.tables["renamed_genes.csv"])) == (24, 4)
    with pytest.raises(InputError, match="ids were recognised"):
        genesift.predict(signature, values.iloc[:, 2:])


@pytest.mark.parametrize(
    "ids",
    [
        [str(k) for k in range(1, 3000)],
        [str(k) for k in np.random.default_rng(0).choice(9000, 2000, replace=False) + 2],
        ["1", "2", "3"],
        [f"SYM{k}" for k in range(6)],
        ["Wars", "Sept4", "Actb", "Gapdh", "Trp53", "C3", "Rab7", "H19"],
        ["WARS", "ACTB", "GAPDH", "TRP53", "0610007P14RIK"],
        ["ENSMUSG00000059552", "ENSMUSG00000024164|C3", "ENST00000269305", "ENST00000269305|TP53"],
        ["Trp53|22059", "Actb|11461", "C3|12266"],
        ["A", "B", "C", "H", "P", "T", "C2", "C3"],
        [f"{stem}{k}" for stem in ("G", "F", "GENE", "SYM") for k in range(100)],
        ["hsa-mir-21", "hsa-let-7a-1", "TP53", "ACTB", "GAPDH"],
        ["ADP", "AST", "LDL", "HDL", "BMI", "CRP", "glucose"],
        ["TP53", "ACTB", "GAPDH", "EPRS1", "MYC", "1-Mar", "2-Sep", "44441", "NA", "QARS", "ENSG00000182378.14_PAR_Y"],
    ],
)
def test_other_ids_are_left(ids):
    assert genes_of(ids, ids) == [set(ids)] * 2


def test_aliases_and_collisions():
    assert "PRG1" not in symbols_by(Kind.ALIAS)
    (genes,) = genes_of([*GENES[6:], "HER2", "C1ORF43", "WARS", "WARS1", "IL8", ENSEMBL["CXCL8"], "HGNC:11998"])
    assert genes - set(GENES[6:]) == {"ERBB2", "C1orf43", "WARS", "WARS1", "IL8", "CXCL8", "TP53"}


def test_a_doubtful_id_is_renamed_only_to_meet_its_gene():
    others = ["GENEA", "GENEB", "GENEC"]
    assert genes_of([*others, "WARS"]) == [{*others, "WARS"}]
    assert genes_of([*others, "WARS"], [*others, "WARS1"]) == [{*others, "WARS1"}] * 2
    assert genes_of(["7157", "672"], ["TP53", "BRCA1"]) == [{"TP53", "BRCA1"}] * 2


def test_approved_symbols_keep_their_digest():
    digests = {study_digest(genesift.make_study({"a": cohort()}, platform=platform)) for platform in (None, "none")}
    assert len(digests) == 1


@pytest.mark.parametrize("form", ["approved", "previous", "entrez"])
def test_gene_lists_take_any_id(form, tmp_path):
    (tmp_path / "list.tsv").write_text(f"{ENSEMBL['TP53']}\tTP53\t12\n{ENSEMBL['ERBB2']}\tERBB2\t14\n")
    lists = {"require": ["wars", ENSEMBL["CXCL8"], int(ENTREZ["SEPTIN4"])], "exclude": tmp_path / "list.tsv"}
    study = as_training(cohort(form), {"case": "disease", **lists}, False)[0]
    assert (study.required, study.unlisted) == (("CXCL8", "SEPTIN4", "WARS1"), 2)


def test_omics_tables_take_any_id():
    network = pd.DataFrame({"gene_a": ["WARS", "IL8"], "gene_b": [ENSEMBL["TP53"], "TP53"]})
    course = cohort("entrez")[0].set_axis(range(24)).rename_axis("time")
    omics = genesift.make_study({"a": cohort("ensembl")}, network=network, time_course=course).omics
    assert ["TP53", "WARS1"] in omics.network.among(omics.network.genes)[["gene_a", "gene_b"]].to_numpy().tolist()
    assert set(omics.time_course.genes) == set(GENES)


def test_cohorts_whose_ids_do_not_meet_are_refused():
    values, sheet = cohort(seed=1)
    probes = values.set_axis([*GENES[:2], *(f"{k}_at" for k in range(len(GENES) - 2))], axis=1)
    for command in (genesift.find, genesift.de, genesift.explore):
        with pytest.raises(InputError, match=r"only 2 of its 120 genes.*--platform"):
            command({"a": cohort(), "b": (probes, sheet)}, case="disease")


def test_simulated_genes_get_no_name():
    assert "name" not in genesift.find(studies.frames(), **TTEST).tables["genes.csv"]


def test_the_table_is_rebuilt_from_the_complete_set(tmp_path):
    (tmp_path / "set.txt").write_text(
        "hgnc_id\tsymbol\tname\tstatus\talias_symbol\tprev_symbol\tentrez_id\tensembl_gene_id\n"
        'HGNC:1\tAA1\tfirst, one\tApproved\t"BOTH|OWN|BB1|1-Mar"\t"OLD|BB1"\t11\tENSG00000000001\n'
        'HGNC:2\tBB1\tsecond\tApproved\t"both|OLD"\t\t12\t\n'
        "HGNC:3\tCC1\tgone\tEntry Withdrawn\t\t\t\t\n"
    )
    build(tmp_path / "set.txt", datetime.date(2026, 1, 31), "a test", tmp_path / "hgnc.zip")
    with zipfile.ZipFile(tmp_path / "hgnc.zip") as archive:
        texts = {name: archive.read(name).decode() for name in archive.namelist()}
    assert (texts["alias.tsv"], texts["previous.tsv"]) == ("OWN\tAA1\n", "OLD\tAA1\n")
    assert (texts["symbols.txt"], texts["names.txt"]) == ("AA1\nBB1\n", "first, one\nsecond\n")
    assert texts["README.txt"].startswith("2026-01-31\n")
