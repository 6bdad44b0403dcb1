"""Each input in the public data's ``formats/failing`` has the right outcome that its ``EXPECTED.tsv`` gives."""

import csv
import runpy
import shlex
import threading
from pathlib import Path

import pytest

import genesift
from genesift import InputError, read_expression, read_study
from genesift.engine.io.arrays.affymetrix import read_cdf
from genesift.engine.io.geo import server
from tests.reference.affy import formats_folder

FOLDER = (formats_folder() or Path("absent")) / "failing"
if not (FOLDER / "EXPECTED.tsv").is_file():
    pytest.skip("GENESIFT_DATA does not name the folder of public files", allow_module_level=True)
with (FOLDER / "EXPECTED.tsv").open(encoding="utf-8") as file:
    COMMANDS = {row["path"]: row["command"] for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)}


class Case:
    """A row's first command, through the Python API."""

    def __init__(self, path):
        _, self.command, *words = shlex.split(COMMANDS[path].partition(" --out ")[0])
        start = next((k for k, word in enumerate(words) if word.startswith("--")), len(words))
        self.data = words[:start]
        pairs = zip(words[start::2], words[start + 1 :: 2], strict=True)
        self.options = {name[2:]: int(value) if value.isdigit() else value for name, value in pairs}

    def run(self, **more):
        data = self.data[0] if len(self.data) == 1 else self.data
        return getattr(genesift, self.command)(data, **self.options | more)

    def study(self):
        return read_study(self.data, **{k: v for k, v in self.options.items() if k in ("samples", "label", "case")})

    def changes(self, **more):
        return self.run(**more).tests.set_index("gene")["log2_fold_change"]


def is_read(case):
    if case.command == "inspect":
        assert case.run().shape == (8, 6)
    else:
        (cohort,) = case.study().cohorts
        assert (cohort.values.shape, cohort.y.tolist()) == ((8, 6), [0] * 4 + [1] * 4)
        assert case.changes().idxmax() in cohort.genes[:2]


def equals(path):
    def check(case):
        is_read(case)
        assert read_expression(case.data[0]).equals(read_expression(path))

    return check


def refused(message):
    def check(case):
        with pytest.raises(InputError, match=message):
            case.run()

    return check


def noted(text):
    def check(case):
        assert text in " ".join(case.study().notes)

    return check


def one_sample(case):
    assert case.run().shape == (1, 6)
    assert read_expression(case.data[0]).index.tolist() == ["S1"]


def code_set(case):
    tests = genesift.de(case.study()).tests.set_index("gene")
    assert not [gene for gene in tests.index if gene.startswith(("POS", "NEG", "Endo"))]
    assert tests["log2_fold_change"].idxmax() == "GENEB"


def depth_only(case):
    assert (case.run().tests["q"] > 0.05).all()


def z_scores(case):
    assert case.changes()["GENEA"] < 0


def gtex(case):
    assert read_expression(case.data[0]).columns[1] == "ENSG00000900001.1"
    is_read(case)


def minus_666(case):
    assert case.changes()["GENEA"] == pytest.approx(2.2, abs=0.1)


def cycles(case):
    refused("--scale ct")(case)
    assert (case.changes(scale="ct")[["GENEA", "GENEB"]] > 0).all()


def parts(case):
    assert [len(cohort) for cohort in case.study().cohorts] == [36]


def one_call(case):
    assert len(genesift.predict(case.run().signature, "rsem_predict/new.genes.results").predictions) == 1


def site(case):
    assert case.study().cohorts[0].covariates["site"][0] == "Zürich"


def count_under_a_date(case):
    assert read_expression(case.data[0]).loc["S1", "GENEB"] == 2803


def class_row(case):
    is_read(case)
    assert case.run().labels == {"class": {"control": 4, "case": 4}}


def without_values(case):
    is_read(case)
    noted("without expression values: 'SRR900008'")(case)


PLAIN = equals("encodings/expression.tsv")
CHECKS = {
    "nanostring/counts.csv": code_set,
    "nanostring/controls_as_genes.csv": code_set,
    "scale/salmon.merged.gene_counts_length_scaled.tsv": depth_only,
    "scale/zscores.tsv": z_scores,
    "scale/negative_intensities.tsv": noted("7 negative values set to 0"),
    "gct/gtex_tissue.gct": gtex,
    "gct/minus_666.gct": minus_666,
    "qpcr/ct.tsv": cycles,
    "batch": refused("batch"),
    "geo/conflicting_label_series_matrix.txt": refused("conflicting labels.*GSM900001"),
    "geo/GSE900001_series_matrix-1.txt": parts,
    "salmon/S1/quant.sf": one_sample,
    "rsem_predict/new.genes.results": one_call,
    "stringtie/S1.gene_abund.tab": one_sample,
    "sra/SraRunTable.csv": without_values,
    "sra/SraRunTable_emptied.csv": without_values,
    "class_row/expression.tsv": class_row,
    "qpcr/ct_undetermined.tsv": noted("Undetermined"),
    "mtx/matrix.mtx": refused("Matrix Market.*Convert"),
    "gct/table.gctx": refused("GCTX.*Convert"),
    "excel/count_in_date_format.xlsx": count_under_a_date,
    "encodings/samples_cp1252.csv": site,
    "geo/rnaseq_family.soft": refused("GSE900001_counts.txt.gz"),
    "h5ad/zstd.h5ad": refused("compressed with zstd.*save it again"),
    "h5ad/before_0_7.h5ad": refused("before 0.7. Open it with anndata"),
    **dict.fromkeys(("long/npx.csv", "excel/text_named.xls", "encodings/utf16.txt"), PLAIN),
    **dict.fromkeys(("encodings/expression_cp1252.csv", "cbioportal/data_clinical_sample.txt"), PLAIN),
    **dict.fromkeys((path for path in COMMANDS if path.startswith("packed/")), PLAIN),
}
"""Any other input is to be read as 8 samples × 6 genes."""
FETCHED = {"fetch/split_and_whole": 3, "fetch/split": 2, "fetch/passing_403": 1}
CDF = "cdf/mixed_case_bases.cdf"


@pytest.mark.parametrize("path", [path for path in COMMANDS if path not in (*FETCHED, CDF)])
def test_the_right_outcome(path, monkeypatch):
    monkeypatch.chdir(FOLDER)
    CHECKS.get(path, is_read)(Case(path))


@pytest.mark.parametrize("path", FETCHED)
def test_every_matrix_is_fetched(path, tmp_path, monkeypatch):
    monkeypatch.setattr(server, "sleep", lambda _: None)
    monkeypatch.setenv("no_proxy", "*")
    with runpy.run_path(str(FOLDER / "fetch" / "serve.py"))["server"](0) as http:
        thread = threading.Thread(target=http.serve_forever, args=(0.005,))
        thread.start()
        try:
            address = f"http://127.0.0.1:{http.server_port}/{Path(path).name}/geo/"
            assert len(genesift.fetch("GSE900001", server=address, cache=tmp_path).matrices) == FETCHED[path]
        finally:
            http.shutdown()
            thread.join()


def test_bases_in_either_letter_case():
    assert read_cdf(FOLDER / CDF).probe_sets == ["set0_at", "set1_at"]
