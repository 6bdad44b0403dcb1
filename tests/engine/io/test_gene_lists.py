import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

import genesift
from genesift import InputError
from genesift.engine.io.gene_lists import read_gene_list
from genesift.engine.methods.fixed_panel import MODELS
from tests.engine import studies

KNOWN = pd.Index(["1", "2", "=1+1", "BRCA1", "EGFR", "ENSG00000000003.14", "HLA-A", "TP53"])
OPTIONS = {
    "rdfs": {"runs": 4, "branches": 8},
    "probit": {"sizes": "2-8"},
    "forest": {"trees": 20, "repeats": 1, "candidates": 8},
}


@pytest.fixture(scope="module")
def study():
    return studies.study()


@pytest.fixture(scope="module")
def ranked(study):
    """The genes, strongest first."""
    return genesift.de(study).tables["genes.csv"]["gene"].tolist()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "TP53\nEGFR\nHLA-A\n"),
        ("a.txt", "\ufeff tp53 \r\n\r\nEgfr\r\nHLA-A\r\nTP53"),
        ("a.txt", "TP53, EGFR,\nHLA-A"),
        ("a.txt", "TP53 EGFR HLA-A"),
        ("a.grp", "# Our assay, version 2\n#draft\nTP53\nEGFR\nHLA-A"),
        ("a.csv", 'Table S2\n\nrank;Gene Symbol;partner\n1;"TP53";BRCA1\n2;EGFR;BRCA1\n;;\n3;HLA-A;\n'),
        ("a.tsv", "gene_id\tsymbol\tlogFC\n7157\tTP53\t1,5\n1956\tEGFR\t2\n3105\tHLA-A\t1"),
        ("a.csv", "TP53,1.5\nEGFR,-2\nHLA-A,3"),
        ("a.csv", "TP53,BRCA1 like 1\nEGFR,BRCA1 like 2\nHLA-A,x y"),
        ("a.txt", "TP53  # replaces BRCA1\nEGFR\nHLA-A"),
        ("a.csv", '"","x"\n"1","TP53"\n"2","EGFR"\n"3","HLA-A"'),
        ("a.txt", '"gene" "fc"\n"1" "TP53" 2\n"2" "EGFR" 1\n"3" "HLA-A" 1'),
        ("a.csv", ",0\n0,TP53\n1,EGFR\n2,HLA-A"),
        ("a.csv", "1,TP53\n2,EGFR\n3,HLA-A"),
        ("a.csv", "Gene,logFC,Gene,logFC\nTP53,1,EGFR,-1\nHLA-A,2,,"),
        ("a.txt", '"TP53", "EGFR", "HLA-A"'),
        ("a.gmt", "SET\tBRCA1\tTP53\tEGFR\tHLA-A\n"),
        ("signature.json", json.dumps({"genes": ["TP53", "EGFR", "HLA-A"]})),
    ],
)
def test_lists_as_users_save_them(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    assert read_gene_list(str(tmp_path / name), "genes").among(KNOWN) == (["EGFR", "HLA-A", "TP53"], [])


def test_workbooks_names_and_our_own_tables(tmp_path):
    book = openpyxl.Workbook()
    for row in (["The assay"], [], ["gene", "note"], ["TP53", "x"], ["MYC"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_gene_list(tmp_path / "a.xlsx", "genes").among(KNOWN) == (["TP53"], ["MYC"])
    assert read_gene_list("tp53, ENSG00000000003", "genes").among(KNOWN).genes == ["ENSG00000000003.14", "TP53"]
    (tmp_path / "genes.csv").write_text("gene,direction\n'=1+1,up\n")
    assert read_gene_list(tmp_path / "genes.csv", "genes").among(KNOWN).genes == ["=1+1"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"\n \n", "holds no gene"),
        ("a.txt", "\n \n".encode("utf-16"), "holds no gene"),
        ("a.gmt", b"A\t\tTP53\nB\t\tEGFR", "holds the gene sets 'A', 'B'"),
        ("a.csv", b"TP53,EGFR\nBRCA1,MYC", "unclear which"),
        ("a.json", b"[1]", "not a list of genes"),
        ("a.txt", None, "is not a file"),
    ],
)
def test_bad_files(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_gene_list(str(tmp_path / name), "genes").among(KNOWN)


def test_lists_equal_cutting_the_table(ranked, tmp_path):
    allowed, banned = ranked[:60:2], ranked[:3]
    (tmp_path / "assay.txt").write_text("\n".join([*allowed, "ELSEWHERE"]))
    found = studies.find(genes=tmp_path / "assay.txt", exclude=banned, panels=10)
    kept = [gene for gene in allowed if gene not in banned]
    cut = studies.find({name: (X[kept], sheet) for name, (X, sheet) in studies.frames().items()}, panels=10)
    assert (found.genes, found.auc, found.summary["nulls"]) == (cut.genes, cut.auc, cut.summary["nulls"])
    assert "'ELSEWHERE'" in " ".join(found.summary["notes"])
    assert found.summary["inputs"][0]["path"].endswith("assay.txt")
    assert found.signature.stored.genes == 120


@pytest.mark.parametrize("strategy", genesift.strategy_names())
def test_required_genes_stay_in_every_fold_at_every_size(study, ranked, strategy, tmp_path):
    required, options = ranked[-2:], OPTIONS.get(strategy, {}) | ({"scaling": "cohort"} if strategy == "tsp" else {})
    found = genesift.find(study, strategy=strategy, require=required, size=6, panels=0, out=tmp_path / "a", **options)
    assert sorted(found.tables["genes.csv"].query("required")["gene"]) == sorted(required)
    assert genesift.read_signature(tmp_path / "a").genes == found.signature.genes
    assert found.auc > 0.7 or strategy == "random"
    results = genesift.compare(study, strategy=strategy, require=required, size=[2, 3, 6, None], **options).results
    for size, genes in zip(results["size"].fillna(120), results["genes"].str.split(), strict=True):
        assert set(required) <= set(genes)
        assert len(set(genes)) == len(genes) <= size
    assert results.query("strategy == @strategy and size == 6")["auc"].mean() == pytest.approx(found.auc)


def test_a_search_that_knows_the_required_gene_avoids_its_twin():
    ((X, sheet),) = studies.frames(sizes=(200,), effect=0).values()
    random, y = np.random.default_rng(0), sheet["label"] == "disease"
    X = X.assign(A=2 * y + random.normal(size=200), B=1.2 * y + random.normal(size=200))
    X["TWIN"] = X["A"] + random.normal(0, 0.05, 200)
    found = genesift.find((X, sheet), case="disease", strategy="forward", require="A", size=2, validate="none")
    assert found.genes == ["A", "B"]


def test_required_genes_do_not_make_probit_sure_of_noise():
    (training, new) = studies.frames(sizes=(60, 60), genes=2000, effect=0).values()
    options = {"strategy": "probit", "sizes": "50-52", "scaling": "cohort", "validate": "none"}
    found = genesift.find(training, case="disease", require="GENE0007", **options)
    assert "GENE0007" in found.genes
    assert genesift.predict(found.signature, new).predictions["probability"].between(0.2, 0.8).all()


def test_a_sweep_reruns_when_a_list_changes(ranked, tmp_path):
    studies.write(tmp_path / "study", studies.frames())
    (tmp_path / "plan.toml").write_text(
        'min_specificity = 0.9\n[[studies]]\ndata = "study"\ncase = "disease"\nrequire = "must.txt"\n'
        '[[strategies]]\nname = "panel"\npanel = "published.txt"\nmodel = ["pc1", "logistic"]'
    )
    ran = []
    for must, published in ((9, 3), (9, 3), (10, 3), (10, 4)):
        (tmp_path / "must.txt").write_text(ranked[must])
        (tmp_path / "published.txt").write_text("\n".join(ranked[:published]))
        result = genesift.sweep(tmp_path / "plan.toml", out=tmp_path / "out")
        ran.append(result.summary["tasks"]["run"])
        assert set(result.leaderboard["gene_count"]) == {published + 1}
    assert ran == [6, 0, 6, 6]


def test_faults(study, ranked):
    constant = {name: (X.assign(FLAT=1.0), sheet) for name, (X, sheet) in studies.frames().items()}
    for options, message in [
        ({"genes": "NOPE,NOR"}, "--genes: none of the data's genes is in the list"),
        ({"exclude": ["NOPE"]}, "--exclude: none"),
        ({"panel": ["NOPE"]}, "--panel: none"),
        ({"strategy": "panel"}, "needs --panel"),
        ({"genes": []}, "names no gene"),
        ({"require": [ranked[0], "NOPE"]}, "'NOPE', which no cohort has"),
        ({"require": "FLAT"}, "no model can use"),
        ({"require": ranked[:2], "exclude": ranked[1:3]}, "both name"),
        ({"require": ranked[:3], "size": 2}, "too small"),
        ({"genes": ranked[:2], "exclude": ranked[:2]}, "leave no candidate genes"),
    ]:
        for command in (genesift.find, genesift.compare):
            with pytest.raises(InputError, match=message):
                command(studies.study(constant), **{"strategy": "panel" if "panel" in options else "ttest"} | options)


@pytest.mark.parametrize("model", MODELS)
def test_a_fixed_panel_is_fitted_stored_and_refitted(study, ranked, model, tmp_path):
    found = genesift.find(study, panel=[*ranked[:4], "NOPE"], model=model, panels=3, out=tmp_path)
    assert found.genes == sorted(ranked[:4])
    assert set(found.tables["fold_genes.csv"]["gene"]) == set(ranked[:4])
    assert found.auc > 0.6
    assert "4 of its 5 genes" in " ".join(found.summary["cautions"])
    stored, direct = (genesift.predict(one, study, refit=True) for one in (tmp_path, found.signature))
    pd.testing.assert_frame_equal(stored.predictions, direct.predictions)


def test_fixed_panels_stand_on_the_same_folds(study, ranked, tmp_path):
    (tmp_path / "weak.txt").write_text("\n".join(ranked[-5:]))
    board = genesift.compare(study, strategy="lasso", panel=[ranked[:4], tmp_path / "weak.txt"]).leaderboard
    strong, weak = board.query("strategy == 'panel'").to_dict("records")
    assert strong["auc"] == pytest.approx(genesift.find(study, panel=ranked[:4], panels=0).auc)
    assert (weak["verdict"], weak["stability"]) == ("worse", 1)
    assert weak["settings"].endswith("weak.txt")
    cut = genesift.find(study, panel=[ranked[0], *ranked[-5:]], size=1, panels=0)
    assert cut.genes == ranked[:1]


def test_a_required_gene_beside_a_panel_hides_no_unusable_one():
    cohorts = studies.frames()
    first, second, constant, required = cohorts["cohort_1"][0].columns[:4]
    for values, _ in cohorts.values():
        values[constant] = 1.0
    options = {"panel": [first, second, constant], "require": [required], "validate": "none"}
    result = genesift.find(studies.study(cohorts), **options)
    assert result.genes == sorted([first, second, required])
    assert "Left out 1 gene of the panel" in " ".join(result.summary["cautions"])
