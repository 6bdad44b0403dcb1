"""Counts, linear and logged values, in training and in new samples."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift import InputError, make_study, read_study
from genesift.engine.io.training import as_training
from genesift.engine.io.value_scale import guess_scale
from tests.engine import formats, omics, studies
from tests.engine.formats import PROBES, SAMPLES, write

RANDOM = np.random.default_rng(0)
LOGS, SHEET = studies.frames(sizes=(30,))["cohort_1"]
COUNTS = pd.DataFrame(RANDOM.poisson(2**LOGS * RANDOM.uniform(1, 3, (30, 1))), LOGS.index, LOGS.columns)
FPKM = RANDOM.lognormal(0, 1.8, (5, 5000)) * (RANDOM.random((5, 5000)) < 0.5)
STORED = {"counts": COUNTS, "linear": 2**LOGS - 20, "log": LOGS}


def cpm(counts):
    return np.log2(counts.div(counts.sum(axis=1), axis=0) * 1e6 + 1)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        *((table, kind) for kind, table in STORED.items()),
        *((table[:1], kind) for kind, table in STORED.items()),
        (LOGS.round(), "log"),
        (LOGS - 12, "log"),
        (LOGS + 25, "log"),
        (LOGS.mask(RANDOM.random(LOGS.shape) < 0.1, 999), "log"),
        (LOGS.assign(age=SHEET["age"], weight=SHEET["age"] + 20, height=SHEET["age"] + 110), "log"),
        (FPKM, "linear"),
        ((2**LOGS - 200).round(), "linear"),
        (COUNTS + 0.5 * (RANDOM.random(LOGS.shape) < 0.2), "counts"),
    ],
)
def test_the_guess(values, kind):
    assert guess_scale(np.asarray(values, float)) == kind


def sequenced(samples=12, genes=3000, depth=3):
    """Length-scaled counts, none of which is whole, and the genes' lengths in kilobases."""
    random = np.random.default_rng(1)
    means = random.lognormal(5, 2.5, genes) * np.geomspace(1, depth, samples)[:, None]
    reads = random.poisson(means * random.gamma(10, 0.1, means.shape)) * random.uniform(0.9, 1.1, means.shape)
    return reads.round(3), random.uniform(0.5, 5, genes)


READS, KILOBASES = sequenced()
TPM = READS / KILOBASES / (READS / KILOBASES).sum(axis=1, keepdims=True) * 1e6
Z_SCORES = np.where(RANDOM.random((40, 500)) < 0.01, RANDOM.lognormal(4, 1, (40, 500)), RANDOM.normal(size=(40, 500)))


@pytest.mark.parametrize(
    ("values", "name", "kind"),
    [
        (READS, "", "counts"),
        (READS[:1], "", "counts"),
        (READS[:, :150], "", "counts"),
        (READS[:, :6], "salmon.merged.gene_counts.tsv", "counts"),
        (READS, "tumour_vs_normal.tsv", "counts"),
        (np.where(np.arange(3000) % 3, READS, READS.round())[:1, :200], "", "counts"),
        (READS, "normalized_counts.tsv", "linear"),
        (sequenced(depth=1)[0], "", "linear"),
        (TPM, "", "linear"),
        (TPM, "counts.tsv", "linear"),
        (TPM[:1].round(1), "", "linear"),
        (TPM[:, :500], "", "linear"),
        (READS / KILOBASES / READS.sum(axis=1, keepdims=True) * 1e6, "", "linear"),
        (np.log2(READS + 1), "counts.tsv", "log"),
        (Z_SCORES, "", "log"),
        (Z_SCORES[:1], "", "log"),
    ],
)
def test_estimated_counts_tpm_and_z_scores(values, name, kind):
    assert guess_scale(values, None, name) == kind


def test_doubtful_depth_and_floored_values_are_reported():
    few = pd.DataFrame(READS[:, :20]).add_prefix("G")
    assert "pass --scale counts" in make_study({"a": (few, None)}).cautions[0]
    assert not make_study({"a": (few, None)}, scale="linear").cautions
    negative = int((STORED["linear"] < 0).sum().sum())
    assert f"{negative:,} negative values set to 0" in make_study({"a": (STORED["linear"], None)}).notes[0]


def test_whole_intensities_are_not_counts(tmp_path):
    assert make_study({"a": (COUNTS.clip(20, 16000), SHEET)}).cohorts[0].scale.kind == "linear"
    probes = COUNTS.add_suffix("_at")
    for platform in (None, pd.DataFrame({"probe": probes.columns, "gene": COUNTS.columns})):
        assert make_study({"a": (probes, SHEET)}, platform=platform).cohorts[0].scale.kind == "linear"
    probes.T.to_csv(tmp_path / "a.csv")
    assert genesift.inspect(tmp_path / "a.csv").scale == "linear"


def test_what_each_kind_becomes():
    study = make_study({kind: (table, SHEET) for kind, table in STORED.items()})
    expected = [cpm(COUNTS), np.log2(STORED["linear"].clip(lower=0) + 1), LOGS]
    assert (STORED["linear"] < 0).any(axis=None)
    for cohort, values, note, word in zip(
        study.cohorts, expected, study.notes, ("per million", "x + 1", "as they are"), strict=True
    ):
        np.testing.assert_allclose(cohort.values, values, rtol=1e-13)
        assert word in note
    np.testing.assert_array_equal(make_study({"a": (COUNTS, SHEET)}, scale="log").cohorts[0].values, COUNTS)


def test_nothing_is_logged_twice(tmp_path):
    mixed, sheet = pd.concat([LOGS[:15], 2 ** LOGS[15:]]), SHEET.assign(site=["a"] * 15 + ["b"] * 15)
    with pytest.raises(InputError, match=r"'C1-001'.*appear to be log-transformed"):
        make_study({"a": (mixed, sheet)})
    assert [c.scale.kind for c in make_study({"a": (mixed, sheet)}, cohort="site").cohorts] == ["log", "linear"]
    LOGS.assign(__no_feature=20.5).T.to_csv(tmp_path / "a.csv")
    np.testing.assert_array_equal(read_study(tmp_path / "a.csv").cohorts[0].values, LOGS)


@pytest.mark.parametrize("size", [10, 100, 2000])
def test_one_unlogged_sample_is_named(size):
    table = pd.DataFrame(np.random.default_rng(0).normal(8, 2, (size, 200))).add_prefix("G").rename(index="S{}".format)
    table.loc["S3", "G0"] = 999
    assert make_study({"a": (table, None)}).cohorts[0].scale.kind == "log"
    table.loc["S7"] = 2 ** table.loc["S7"]
    table.loc["S3", "G0"] = 9
    with pytest.raises(InputError, match="values of 'S7' appear to be untransformed"):
        make_study({"a": (table, None)})


@pytest.mark.parametrize(
    ("table", "scale", "message"),
    [(LOGS - 8, "counts", "negative"), (COUNTS.mul([0] + [1] * 29, axis=0), None, "no reads"), (LOGS, "ln", "one of")],
)
def test_refusals(table, scale, message):
    with pytest.raises(InputError, match=message):
        make_study({"a": (table, SHEET)}, scale=scale)


def test_the_override_leaves_side_tables_alone():
    tables = omics.assays()
    plain, overridden = (omics.study(**tables, **options).omics for options in ({}, {"scale": "linear"}))
    for name in ("methylation", "mirna"):
        np.testing.assert_array_equal(getattr(plain, name).cohort.values, getattr(overridden, name).cohort.values)


def test_faint_genes_are_not_learnt_from_but_can_be_scored():
    rare = np.where(np.arange(30) < 3, 500, 0)
    study = studies.study({"a": (COUNTS.assign(faint=2, rare=rare), SHEET)})
    training = as_training(study, {}, False)[0]
    assert (set(study.genes) - set(training.genes), "1 low-count gene" in training.notes[-1]) == (
        {"faint"},
        True,
    )


class TestCountFiles:
    COUNTS = pd.DataFrame(np.arange(24).reshape(4, 6), SAMPLES, PROBES)

    @pytest.mark.parametrize(
        ("tool", "name"),
        [
            (formats.htseq, "{}.counts"),
            (formats.htseq, "{}_lung_htseq.txt"),
            (formats.star, "{}_ReadsPerGene.out.tab"),
            (formats.star, "{}/ReadsPerGene.out.tab"),
            (formats.gdc, "x/{}.rna_seq.augmented_star_gene_counts.tsv"),
            (formats.featurecounts, "{}.featureCounts.txt"),
        ],
    )
    def test_a_file_for_each_sample(self, tmp_path, tool, name):
        files = [write(tmp_path / name.format(sample), tool(row)) for sample, row in self.COUNTS.iterrows()]
        write(tmp_path / "MANIFEST.txt", "id\tfilename\tsize\na\tb.tsv\t12\n")
        sheet = formats.write_sheet(tmp_path / "samples.csv")
        for study in (read_study(tmp_path, case="sick"), read_study(files, samples=sheet, case="sick")):
            found = study.cohorts[0].expression.rename(columns=lambda gene: gene.removeprefix("S-"))
            np.testing.assert_allclose(found[PROBES[:5]], cpm(self.COUNTS)[PROBES[:5]])
            assert (list(found.index), study.y.tolist()) == (SAMPLES, [0, 1, 0, 1])
            assert {file.path for file in study.inputs} == {*files, sheet}

    def test_bam_paths_meet_the_sheets_ids(self, tmp_path):
        table = self.COUNTS.rename(index="/data/{}.sorted.bam".format).T
        table.assign(Length=900).to_csv(tmp_path / "a.tsv", sep="\t")
        study = read_study(
            tmp_path / "a.tsv", samples=formats.write_sheet(tmp_path / "s.csv", SAMPLES[::-1]), case="sick"
        )
        assert (study.samples["sample"].tolist(), study.y.tolist()) == (SAMPLES, [1, 0, 1, 0])

    def test_a_cut_file_among_them(self, tmp_path):
        write(tmp_path / "a.txt", formats.htseq(range(6)))
        write(tmp_path / "b.txt", formats.htseq(range(6)).partition("p5")[0])
        with pytest.raises(InputError, match=r"b\.txt.*truncated"):
            read_study(tmp_path)


class TestPredict:
    def trained(self, table, tmp_path, **options):
        genesift.find((table, SHEET), case="disease", validate="none", out=tmp_path / "run", **studies.QUICK, **options)
        return genesift.read_signature(tmp_path / "run")

    def scores(self, signature, table, **options):
        return genesift.predict(signature, table, **options).predictions["score"].to_numpy()

    @pytest.mark.parametrize(
        ("kind", "scale"),
        [("counts", None), ("linear", None), ("counts", "linear"), ("linear", "log"), ("log", "linear")],
    )
    def test_a_sample_alone_is_treated_as_in_training(self, tmp_path, kind, scale):
        table = STORED[kind].rename(columns={"GENE002": "GENE001"})
        signature = self.trained(table, tmp_path, scale=scale)
        assert signature.stored[:2] == (scale or kind, kind)
        as_trained = make_study({"a": (table, None)}, scale=scale).cohorts[0]
        expected = signature.score(as_trained, "frozen").score
        np.testing.assert_allclose(self.scores(signature, table), expected, atol=1e-12)
        for k, layout in ((0, table[:1].T), (7, table[7:8])):
            layout.to_csv(tmp_path / "one.csv")
            np.testing.assert_allclose(self.scores(signature, tmp_path / "one.csv"), expected[k], atol=1e-12)

    def test_dim_genes_alone_are_logged_and_logged_ones_are_not(self, tmp_path):
        genes = list(studies.find({"a": (LOGS, SHEET)}, validate="none").genes)
        table = (2**LOGS).assign(**(2 ** (LOGS[genes] - LOGS[genes].max() + 5)))
        signature = self.trained(table, tmp_path)
        expected = self.scores(signature, table)
        dim = table[[gene for gene in signature.genes if gene in genes]][:1]
        assert guess_scale(dim.to_numpy()) == "log"
        result = genesift.predict(signature, table[list(signature.genes)][:1])
        np.testing.assert_allclose(result.predictions["score"], expected[0])
        assert "were read as linear, as in training" in result.summary["notes"][-1]
        np.testing.assert_allclose(self.scores(signature, np.log2(table + 1)), expected)

    def test_counts_need_their_whole_table_and_a_silent_gene_stays(self, tmp_path):
        signature = self.trained(COUNTS, tmp_path)
        with pytest.raises(InputError, match="Give the whole table"):
            self.scores(signature, COUNTS[list(signature.genes)])
        silent = genesift.predict(signature, COUNTS.assign(**{signature.genes[0]: 0})[:3])
        assert silent.summary["missing_genes"] == {"data": []}
        np.testing.assert_allclose(self.scores(signature, cpm(COUNTS)), self.scores(signature, COUNTS))

    def test_another_kind_can_be_scaled_on_itself(self, tmp_path):
        signature = self.trained(LOGS, tmp_path)
        scores = [self.scores(signature, table, scaling="cohort") for table in (LOGS, 2**LOGS - 1)]
        np.testing.assert_allclose(*scores)

    @pytest.mark.parametrize("kind", ["linear", "log"])
    def test_a_panel_with_one_bright_gene_is_unlogged_under_cohort_scaling(self, tmp_path, kind):
        signature = self.trained(STORED[kind], tmp_path)
        logs = LOGS[list(signature.genes)]
        panel = 2 ** (logs - logs.max() + 4)
        panel.iloc[:, 0] *= 100
        panel = panel.assign(**{f"dim{k}": 1.5 for k in range(3)})
        assert guess_scale(panel.to_numpy()) == "log"
        scores = [self.scores(signature, panel, scaling="cohort", scale=scale) for scale in (None, "linear")]
        np.testing.assert_allclose(*scores)
        logs = logs.copy()
        logs.iloc[:3, 0] = 999
        scores = [self.scores(signature, logs, scaling="cohort", scale=scale) for scale in (None, "log")]
        np.testing.assert_allclose(*scores)

    def test_an_override_holds_only_for_values_of_the_same_look(self, tmp_path):
        signature = self.trained(LOGS * 10, tmp_path, scale="log")
        for table, note in ((LOGS * 10, "log-transformed, as in training"), (COUNTS, "appear to be read counts")):
            assert note in genesift.predict(signature, table, scaling="cohort").summary["notes"][-1]
        with pytest.raises(InputError, match="appear to be read counts"):
            self.scores(signature, COUNTS)

    def test_reading_loads_no_heavy_library(self, tmp_path):
        self.trained(COUNTS, tmp_path)
        COUNTS.T.to_csv(tmp_path / "new.csv")
        code = (
            "import sys, genesift; "
            "genesift.predict('run', 'new.csv'); print(sorted({'numba', 'h5py', 'python_calamine'} & set(sys.modules)))"
        )
        assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == "[]"
