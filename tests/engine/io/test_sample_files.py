"""A file for each sample from a quantifier or from NanoString. tests/reference/tximport.R gave the sums."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift import InputError, read_expression, read_study
from genesift.engine.io.training import as_training
from tests.engine import studies
from tests.engine.formats import write

TXIMPORT = Path(__file__).parents[2] / "reference" / "tximport"
MAP = TXIMPORT / "tx2gene.tsv"
LOGS, SHEET = studies.frames(sizes=(16,))["cohort_1"]
READS = (2 ** LOGS.iloc[:, :60]).round()
LENGTHS = np.random.default_rng(0).integers(300, 6000, READS.shape[1])
TPM = ((READS / LENGTHS).div((READS / LENGTHS).sum(axis=1), axis=0) * 1e6).round(4)


def cpm(counts):
    return np.log2(counts.div(counts.sum(axis=1), axis=0) * 1e6 + 1)


def text(columns, start=""):
    return start + pd.DataFrame(columns).to_csv(sep="\t", index=False)


def salmon(sample, ids=READS.columns):
    reads, tpm = READS.loc[sample].to_numpy(), TPM.loc[sample].to_numpy()
    return text({"Name": ids, "Length": LENGTHS, "EffectiveLength": LENGTHS - 1.5, "TPM": tpm, "NumReads": reads})


def kallisto(sample):
    lengths = {"length": LENGTHS, "eff_length": LENGTHS}
    return text({"target_id": READS.columns, **lengths, "est_counts": READS.loc[sample], "tpm": TPM.loc[sample]})


def rsem(sample):
    first = {"gene_id": READS.columns, "transcript_id(s)": "a,b", "length": LENGTHS, "effective_length": LENGTHS}
    return text(first | {"expected_count": READS.loc[sample], "TPM": TPM.loc[sample], "FPKM": TPM.loc[sample] / 2})


def rnaseqc(sample, heading="Counts"):
    columns = {"Name": "id" + READS.columns, "Description": READS.columns, heading: READS.loc[sample].astype(int)}
    return text(columns, "#1.2\n60\t1\n")


def stringtie(sample):
    """With the first gene's TPM in two loci, and the rows in another order in each sample."""
    place = {"Reference": "chr1", "Strand": "+", "Start": 1, "End": 900, "Coverage": 1.5, "FPKM": 2.5}
    rows = pd.DataFrame({"Gene ID": READS.columns, "Gene Name": "-", **place, "TPM": TPM.loc[sample].to_numpy()})
    rows.loc[0, "TPM"] /= 2
    return text(pd.concat([rows, rows[:1]]).sample(frac=1, random_state=int(sample[-2:])))


def cohort_of(folder, tool, name):
    SHEET.to_csv(folder / "samples.csv")
    return [write(folder / name.format(sample), tool(sample)) for sample in READS.index]


@pytest.mark.parametrize(
    ("tool", "name"),
    [
        *((salmon, name) for name in ("{}/quant.sf", "{}_quant/quant.sf", "{}/salmon/quant.sf", "{}.quant.genes.sf")),
        *((kallisto, name) for name in ("{}/abundance.tsv", "{}_abundance.tsv")),
        *((rsem, name) for name in ("{}.genes.results", "{}/rsem.genes.results", "{}.rsem.genes.results.txt")),
        (rnaseqc, "{}.bam.gene_reads.gct"),
        (lambda sample: rnaseqc(sample, sample), "{}.gene_reads.gct"),
    ],
)
def test_a_folder_of_counts(tmp_path, tool, name):
    files = cohort_of(tmp_path, tool, name)
    cohort = read_study(tmp_path, case="disease").cohorts[0]
    pd.testing.assert_frame_equal(cohort.expression, cpm(READS), check_names=False)
    assert cohort.y.tolist() == (SHEET["label"] == "disease").tolist()
    one = read_expression(files[0])
    assert (one.index.tolist(), one.to_numpy().tolist()) == ([READS.index[0]], READS[:1].to_numpy().tolist())


@pytest.mark.parametrize("name", ["salmon.liver", "salmon_1", "quantile", "abundance.2"])
def test_a_tools_name_may_be_part_of_a_samples(tmp_path, name):
    assert read_expression(write(tmp_path / f"{name}.sf", salmon(READS.index[0]))).index.tolist() == [name]


def test_stringtie_genes_have_only_tpm(tmp_path):
    files = cohort_of(tmp_path, stringtie, "{}.gene_abund.tab")
    np.testing.assert_allclose(read_study(tmp_path).cohorts[0].values, np.log2(TPM + 1))
    assert genesift.inspect(files[0]).shape == (1, 60)


def test_one_kind_of_a_tools_files_is_read(tmp_path):
    cohort_of(tmp_path, rnaseqc, "{}.gene_reads.gct")
    for name in ("gene_tpm", "exon_reads", "gene_fragments"):
        cohort_of(tmp_path, lambda sample: rnaseqc(READS.index[0]), f"{{}}.{name}.gct")
    np.testing.assert_allclose(read_study(tmp_path).cohorts[0].values, cpm(READS))


def test_gzipped_files_from_geo(tmp_path):
    for k, sample in enumerate(READS.index[:3]):
        (tmp_path / f"GSM{k}_liver_quant.sf.gz").write_bytes(gzip.compress(salmon(sample).encode()))
    write(tmp_path / "samples.csv", "sample,label\nGSM0,a\nGSM1,b\nGSM2,a\n")
    np.testing.assert_allclose(read_study(tmp_path).cohorts[0].values, cpm(READS[:3]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (kallisto(READS.index[1]), "different kinds of file"),
        ("".join(salmon(READS.index[1]).splitlines(True)[:30]), "do not list the same genes"),
        (salmon(READS.index[1]).rpartition("\t")[0] + "\t", "lacks a number"),
    ],
)
def test_an_odd_file_among_them(tmp_path, content, message):
    write(cohort_of(tmp_path, salmon, "{}/quant.sf")[1], content)
    with pytest.raises(InputError, match=message):
        read_study(tmp_path)


def stored(name):
    return pd.read_csv(TXIMPORT / f"{name}.csv", index_col=0).T


@pytest.mark.parametrize(("tool", "platform"), [("salmon", MAP), ("kallisto", MAP), ("rsem", ()), ("stringtie", ())])
def test_sums_match_tximport(tool, platform):
    cohort, expected = read_study(TXIMPORT / tool, platform=platform).cohorts[0], stored(f"{tool}_counts")
    pd.testing.assert_frame_equal(cohort.expression, cpm(expected), check_names=False, rtol=1e-12)
    np.testing.assert_allclose(cohort.totals, expected.sum(axis=1), rtol=1e-12)


def test_tpm_and_tximports_own_list():
    study = read_study(TXIMPORT / "salmon", platform=MAP, scale="linear")
    np.testing.assert_allclose(study.cohorts[0].values, np.log2(stored("salmon_tpm") + 1), rtol=1e-12)
    assert "left out 1 transcript without one gene" in " ".join(study.notes)
    np.testing.assert_allclose(read_expression(TXIMPORT / "salmon.rds"), stored("salmon_counts"), rtol=1e-12)
    assert "give --platform a map of transcripts" in " ".join(read_study(TXIMPORT / "salmon").notes)


@pytest.mark.parametrize("header", [False, ["transcript_id", "gene_id", "gene_name"]])
def test_nf_cores_map_and_merged_transcripts(tmp_path, header):
    rows = pd.read_csv(MAP, sep="\t")
    rows.insert(1, "id", rows["GENEID"].str.replace("GENE", "ENSG0000099999"))
    rows.assign(TXNAME=rows["TXNAME"].str[:-2]).to_csv(tmp_path / "map.tsv", sep="\t", index=False, header=header)
    merged = pd.concat([read_expression(path) for path in sorted(TXIMPORT.glob("salmon/*/quant.sf"))])
    merged.T.to_csv(tmp_path / "transcript_counts.tsv", sep="\t")
    study = read_study(tmp_path / "transcript_counts.tsv", platform=tmp_path / "map.tsv")
    np.testing.assert_allclose(study.cohorts[0].values, cpm(stored("salmon_counts")))


def test_gencodes_names_hold_the_gene(tmp_path):
    ids = [f"ENST{k:011}.1|ENSG{k // 2:011}.1|-|-|X-201|X{k // 2:02}|900|lncRNA|" for k in range(60)]
    cohort_of(tmp_path, lambda sample: salmon(sample, ids), "{}/quant.sf")
    sums = READS.T.groupby(np.arange(60) // 2).sum().T
    np.testing.assert_allclose(read_study(tmp_path).cohorts[0].values, cpm(sums))


@pytest.mark.parametrize("table", [READS, TPM], ids=["counts", "tpm"])
def test_predict_reads_the_column_that_training_had(tmp_path, table):
    signature = studies.find({"a": (table, SHEET)}, validate="none").signature
    file = write(tmp_path / "new.genes.results", rsem(READS.index[0]))
    one, expected = (genesift.predict(signature, data).predictions for data in (file, table))
    assert (one["sample"].tolist(), one["call"][0]) == (["new"], expected["call"][0])
    np.testing.assert_allclose(one["score"], expected["score"][0])


class TestNanoString:
    LOADING = np.linspace(1, 4, len(READS)).round()
    CLASSES = ("Positive", "Positive", "Negative", "Housekeeping", "Housekeeping", *["Endogenous"] * 60)
    CONTROLS = pd.DataFrame(
        {"POS_A(128)": 9000, "POS_B(32)": 2250, "NEG_A(0)": 5, "HK1": 500, "HK2": 2000}, READS.index
    )
    COUNTS = CONTROLS.join(READS).mul(LOADING, axis=0).astype(int)

    def rcc(self, sample):
        rows = "".join(
            f"{a},{b},NM_1.1,{c}\r\n" for a, (b, c) in zip(self.CLASSES, self.COUNTS.loc[sample].items(), strict=True)
        )
        return (
            "<Header>\r\nFileVersion,1.7\r\n</Header>\r\n\r\n<Sample_Attributes>\r\nID,01\r\n</Sample_Attributes>\r\n"
            f"<Code_Summary>\r\nCodeClass,Name,Accession,Count\r\n{rows}</Code_Summary>\r\n"
        )

    def table(self, path, headings=("Code Class", "Name", "Accession")):
        annotation = pd.DataFrame(dict(zip(headings, (self.CLASSES, self.COUNTS.columns, 12), strict=True)))
        table = annotation.join(self.COUNTS.T.reset_index(drop=True))
        table.to_excel(path, index=False) if path.suffix == ".xlsx" else table.to_csv(path, index=False)
        return path

    def test_housekeeping_genes_normalise_and_are_no_candidates(self, tmp_path):
        cohort_of(tmp_path, self.rcc, "{}.RCC")
        nsolver = self.table(tmp_path / "b.csv", ("Class Name", "Probe Name", "Avg Count"))
        for data in (tmp_path, self.table(tmp_path / "a.csv"), self.table(tmp_path / "a.xlsx"), nsolver):
            training = as_training(
                data, {"case": "disease", "samples": [tmp_path / "samples.csv"] * data.is_file()}, False
            )[0]
            pd.testing.assert_frame_equal(training.cohorts[0].expression, np.log2(READS + 1), check_names=False)
        assert read_expression(nsolver).columns.tolist() == self.COUNTS.columns.tolist()

    def test_without_code_classes_the_positive_controls_normalise(self):
        training = as_training((self.COUNTS, SHEET), {"case": "disease"}, False)[0]
        assert set(training.genes) == {*READS.columns, "HK1", "HK2"}
        np.testing.assert_allclose(training.cohorts[0].expression[READS.columns], np.log2(READS / 4.5 + 1))
        assert "--reference-genes" in training.cautions[0]

    def test_one_lane_is_scored_as_in_training(self, tmp_path):
        files = cohort_of(tmp_path, self.rcc, "{}.RCC")
        signature = genesift.find(tmp_path, case="disease", validate="none", **studies.QUICK).signature
        expected = genesift.predict(signature, tmp_path).predictions["score"][9]
        for data in (files[9], self.COUNTS[[*signature.genes, "HK1", "HK2"]][9:10]):
            np.testing.assert_allclose(genesift.predict(signature, data).predictions["score"], expected)

    def test_a_split_reads_back(self, tmp_path):
        cohort_of(tmp_path, self.rcc, "{}.RCC")
        whole = read_study(tmp_path)
        genesift.explore(whole, split=True, out=tmp_path / "out")
        part = read_study(tmp_path / "out" / "training").cohorts[0]
        assert part.scale.reference_genes == ("HK1", "HK2")
        np.testing.assert_allclose(part.values, whole.cohorts[0].expression.loc[part.samples["sample"]])

    @pytest.mark.parametrize(
        ("old", "new", "message"),
        [
            ("Endogenous", "Endogenous1s", "PlexSet"),
            ("</Code_Summary>", "", "truncated"),
            ("1.1,500\r", "1.1,\r", "Count"),
        ],
    )
    def test_refusals(self, tmp_path, old, new, message):
        with pytest.raises(InputError, match=message):
            read_expression(write(tmp_path / "a.RCC", self.rcc(READS.index[0]).replace(old, new)))
