import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import genesift
from genesift import InputError
from genesift.engine.io.omics.links import match_mirnas
from genesift.engine.io.training import for_training, with_scale_caution
from genesift.engine.methods.rdfs import Rdfs
from tests.engine import omics, studies

OTHERS = [f"OTHER-{k:02}" for k in range(10)]


def assayed(study):
    """The people in both assays, read off their sample ids."""
    methylation, mirna = (
        set(a.cohort.samples["sample"].str[:-4]) for a in (study.omics.methylation, study.omics.mirna)
    )
    assert methylation == mirna
    return mirna


def with_sheets(change, patients=omics.PATIENTS):
    tables = omics.assays(patients)
    return tables | {name: (tables[name][0], change(tables[name][1])) for name in ("methylation", "mirna")}


def links(assay):
    return sorted(zip(assay.cohort.genes[assay.links["feature"]], assay.links["gene"], strict=True))


@pytest.fixture
def files(tmp_path):
    tables = omics.assays()
    options = {name: omics.write_cohort(tmp_path / name, tables[name]) for name in ("methylation", "mirna")}
    tables["probe_map"].to_csv(tmp_path / "methylation" / "probe_to_gene.csv", index=False)
    tables["mirna_targets"].to_csv(tmp_path / "targets.csv", index=False)
    options |= {"data": omics.write_cohort(tmp_path / "lung", omics.expression())}
    return options | {"mirna_targets": tmp_path / "targets.csv"}


def read(files, **options):
    options = files | options
    return genesift.read_study(options.pop("data"), case="tumour", **options)


def test_files_give_what_frames_give_and_are_recorded(files, tmp_path):
    (tmp_path / "edges.sif").write_text("A pp B\n")
    course = omics.driven([], points=9)
    omics.write_cohort(tmp_path / "course", (course, pd.DataFrame({"Time (h)": range(9)})))
    found = read(files, network=tmp_path / "edges.sif", time_course=tmp_path / "course")
    expected = omics.study(**omics.assays(), time_course=course)
    assert links(found.omics.methylation) == links(expected.omics.methylation)
    assert links(found.omics.mirna) == links(expected.omics.mirna)
    np.testing.assert_allclose(found.omics.time_course.values, expected.omics.time_course.values)
    assert [file.path for file in found.inputs] == sorted(path for path in tmp_path.rglob("*") if path.is_file())
    assert found.omics
    assert not omics.study().omics


def test_no_fold_of_find_sees_a_held_out_patient(files, monkeypatch):
    seen, search = [], Rdfs.search
    monkeypatch.setattr(
        Rdfs, "search", lambda self, sets, context: search(self, (seen.append(s) or s for s in sets), context)
    )
    genesift.find(files.pop("data"), case="tumour", **files, **studies.QUICK)
    assert [len(training) for training in seen] == [32] * 5 + [40]
    assert all(assayed(training) == set(training.samples["patient"]) for training in seen)


@pytest.mark.parametrize("seed", range(8))
def test_no_spelling_lets_a_held_out_patient_stay(seed):
    random = np.random.default_rng(seed)
    forms = [str, str.lower, lambda p: p.replace("-", "."), lambda p: p[5:], lambda p: p + "x", lambda p: ""]
    chosen = random.integers(len(forms), size=40)
    spelt = [forms[k](patient) for k, patient in zip(chosen, omics.PATIENTS, strict=True)]
    study, rows = omics.study(**with_sheets(lambda sheet: sheet.assign(patient=spelt))), random.random(40) < 0.7
    assert assayed(study.take(rows)) == set(np.array(omics.PATIENTS)[rows & (chosen < 3)])
    assert "left out" in study.cautions[0]


def test_holding_out_one_sample_holds_out_its_patient_but_an_unlabelled_one_does_not():
    values, sheet = omics.expression()
    sheet.loc["TCGA-02-rna", "patient"] = "TCGA-00"
    sheet.loc[["TCGA-02-rna", "TCGA-03-rna"], "label"] = ""
    study = omics.study({"lung": (values, sheet)}, **omics.assays())
    assert "TCGA-00" not in assayed(study.take(np.arange(40) != 2))
    assert assayed(for_training(study)[0]) == set(omics.PATIENTS) - {"TCGA-02", "TCGA-03"}


def test_other_people_are_used_only_when_the_user_says_so():
    tables = omics.assays(omics.PATIENTS + OTHERS[:2])
    study = omics.study(**tables)
    assert (assayed(study), study.cautions) == (set(omics.PATIENTS), ())
    assert any("left out 2 samples" in note for note in study.notes)
    kept = omics.study(**tables, keep_unlinked=True).take(np.arange(40) >= 10)
    assert assayed(kept) == set(omics.PATIENTS[10:] + OTHERS[:2])
    with pytest.raises(InputError, match=r"none of its patients \('OTHER-00'.*'TCGA-00'.*--keep-unlinked"):
        omics.study(**omics.assays(OTHERS))
    with pytest.raises(InputError, match="all of one class"):
        omics.study(**omics.assays(OTHERS + omics.PATIENTS[::2]))


def test_without_a_patient_column():
    tables = with_sheets(lambda sheet: sheet.drop(columns="patient"))
    with pytest.raises(InputError, match=r"no fold could hold them out.*--patient-pattern"):
        omics.study(**tables)
    with pytest.raises(InputError, match="no fold could hold them out"):
        omics.study(**omics.assays(), patient="none")
    study = omics.study(**tables, patient_pattern=r"^TCGA-\d\d")
    assert (assayed(study.take(np.arange(40) >= 10)), study.cautions) == (set(omics.PATIENTS[10:]), ())


@pytest.mark.parametrize("lacking", ["study", "assay", "both"])
def test_equal_sample_ids_link_with_a_caution_unless_the_classes_disagree(lacking):
    def study(labels):
        (values, sheet), (betas, _) = omics.expression(), omics.assays()["methylation"]
        own, other = (
            sheet.drop(columns="patient") if lacking in (part, "both") else sheet for part in ("study", "assay")
        )
        assay = betas.set_axis(sheet.index), other.assign(label=labels(sheet["label"].to_numpy()))
        return omics.study({"lung": (values, own)}, methylation=assay, probe_map=omics.assays()["probe_map"])

    linked = study(lambda labels: labels).take(np.arange(40) >= 10)
    assert list(linked.omics.methylation.cohort.samples["sample"]) == list(linked.samples["sample"])
    assert "by sample id" in linked.cautions[0]
    with pytest.raises(InputError, match="has a different class"):
        study(lambda labels: labels[::-1])


def test_an_id_in_several_cohorts_leaves_with_any_of_them():
    cohorts = {"one": omics.expression(0, omics.PATIENTS[:24]), "two": omics.expression(1, omics.PATIENTS[20:])}
    study = omics.study(cohorts, **omics.assays())
    assert assayed(study.take(np.arange(44) < 24)) == set(omics.PATIENTS[:20])
    assert "occur in several cohorts" in study.cautions[0]


def test_an_assay_may_keep_the_default_column_names():
    values, sheet = omics.expression()
    cohorts = {"lung": (values, sheet.set_axis(["tissue", "case_id"], axis=1).assign(site=["a", "a", "b", "b"] * 10))}
    study = omics.study(cohorts, label="tissue", patient="case_id", cohort="site", **omics.assays())
    assert assayed(study) == set(omics.PATIENTS)


@pytest.mark.parametrize(
    "text",
    [
        "probe,gene\ncg1,A;B\ncg2,C;C\ncg3,\ncg9,D;E\n",
        "cg3,\ncg1,A;B\ncg2,C;C\n",
        'Annotation;\n\nProbe ID;Gene Symbol\nCG1;"a; b"\nCG2;c\n',
        "IlmnID\tName\tCHR\tUCSC_RefGene_Name\ncg1\tcg1\t7\tA;A;B\ncg2\tcg2\tX\tC\n",
        "hgnc\tsite\nA /// B\tcg1\nC\tcg2\n",
        "cg1 A\ncg1 B\ncg2 C\n",
    ],
)
def test_probe_maps(files, tmp_path, text):
    (tmp_path / "map.txt").write_text(text)
    assert links(read(files, probe_map=tmp_path / "map.txt").omics.methylation) == [
        ("cg1", "A"),
        ("cg1", "B"),
        ("cg2", "C"),
    ]


def test_methylation_by_gene_needs_no_map():
    betas, sheet = omics.assays()["methylation"]
    assert links(omics.study(methylation=(betas.rename(columns={"cg1": "a"}), sheet)).omics.methylation) == [("a", "A")]


@pytest.mark.parametrize(
    "text",
    [
        "miRTarBase ID,miRNA,Species (miRNA),Target Gene,Target Gene (Entrez ID),Experiments,Support Type\n"
        "MIRT1,hsa-miR-21-5p,Homo sapiens,A,1,qRT-PCR//Western blot,Functional MTI\n"
        "MIRT1,hsa-miR-21-5p,Homo sapiens,A,1,Microarray,Non-Functional MTI (Weak)\n"
        'MIRT2,hsa-miR-9-5p,Homo sapiens,B,2,"Reporter assay;Other, too",Functional MTI (Weak)\n'
        "MIRT3,hsa-miR-210,Homo sapiens,C,3,Western blot,Non-Functional MTI\n",
        "A\tmiR-21\tfunctional\nB\tmiR-9\t\nC\tmiR-210\tnon functional\n",
    ],
)
def test_target_tables(files, tmp_path, text):
    (tmp_path / "targets.csv").write_text(text)
    assert links(read(files).omics.mirna) == [("hsa-mir-21", "A"), ("hsa-mir-9-1", "B"), ("hsa-mir-9-2", "B")]


def test_mirna_names():
    measured = ["hsa-mir-21", "hsa-mir-29b-1", "hsa-mir-29b-2", "hsa.miR.17.5p", "hsa-let-7c", "hsa-mir-7-1", "novel_3"]
    wanted = {"hsa-miR-21-3p": [0], "hsa-miR-210": [], "mmu-miR-21": [], "miR21": [0], "hsa-miR-29b-3p": [1, 2]}
    wanted |= {"hsa-miR-29b-2-5p": [2], "hsa-miR-29a": [], "hsa-miR-17-5p.1": [3], "hsa-miR-17-3p": []}
    wanted |= {"hsa-let-7c*": [4], "hsa-miR-7-5p": [5], "NOVEL_3": [6]}
    assert match_mirnas(list(wanted), measured) == list(wanted.values())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: {"mirna_targets": None}, "--mirna also needs --mirna-targets"),
        (lambda t: {"mirna": None}, "--mirna-targets also needs --mirna"),
        (lambda t: {"methylation": None}, "--probe-map also needs --methylation"),
        (lambda t: {"case": None}, "Name the cases with --case"),
        (lambda t: {"probe_map": None}, r"'cg1'.* there is no probe map"),
        (lambda t: {"probe_map": t["probe_map"].assign(probe="ch5")}, r"none of its probes match.*'ch5'.*'cg1'"),
        (lambda t: {"probe_map": t["probe_map"].assign(gene="1956")}, r"none of its genes match.*'1956'"),
        (lambda t: {"probe_map": pd.DataFrame({"probe": ["cg1", "x"], "gene": ["x", "A"]})}, "no row links"),
        (lambda t: {"mirna_targets": t["mirna_targets"].assign(mirna="MIMAT76")}, "none of its miRNAs match"),
        (lambda t: {"mirna_targets": t["mirna_targets"].assign(support="Non-Functional")}, "holds no rows"),
        (lambda t: {"methylation": (t["methylation"][0] * 100, t["methylation"][1])}, "beta values lie between"),
        (lambda t: {"methylation": t["methylation"][0]}, "pair of DataFrames"),
        (lambda t: {"mirna": (t["mirna"][0], None)}, "has no sample sheet"),
        (lambda t: {"mirna": (t["mirna"][0], t["mirna"][1].replace("tumour", "TP"))}, r"'TP'.*needs both cases"),
    ],
)
def test_bad_assays(change, message):
    with pytest.raises(InputError, match=message):
        omics.study(**omics.assays() | change(omics.assays()))


def test_a_folder_of_assays_is_refused(files, tmp_path):
    with pytest.raises(InputError, match="--mirna takes one"):
        read(files, mirna=tmp_path)


def test_mirna_counts_bring_the_scale_caution():
    tables = omics.assays()
    study = omics.study(**tables | {"mirna": (2 ** tables["mirna"][0], tables["mirna"][1])})
    assert "'mirna' look like counts" in with_scale_caution(study).cautions[0]


def course_of(times, **columns):
    values = pd.DataFrame(columns or {"A": np.arange(len(times)) ** 2})
    study = omics.study(time_course=(values, pd.DataFrame({"hour": times})))
    course = study.omics.time_course
    return pd.DataFrame(course.on_grid(np.arange(len(course.genes))), columns=course.genes), study.cautions


@pytest.mark.parametrize(
    ("times", "points"),
    [([0, 0.5, *range(1, 25)], 25), ([0, 1, 2, 4, 8, 16, 24, 48], 8), ([0, 1, 2, 3, 5, 6, 7, 8], 9), ([0, 1, 1e12], 3)],
)
def test_uneven_times_go_to_an_even_grid(times, points):
    found, cautions = course_of(times)
    np.testing.assert_allclose(
        found["A"], np.interp(np.linspace(0, times[-1], points), times, np.arange(len(times)) ** 2)
    )
    assert f"even grid of {points} points" in cautions[0]


@pytest.mark.parametrize(
    "times",
    [
        [0, 0.333, 0.667, 1],
        ["0", "30min", "1 h", "1,5h"],
        ["T1", "T2", "T3", "t4"],
        ["Day 8", "day 9", "d10", "11 days"],
    ],
)
def test_even_times_however_written(times):
    found, cautions = course_of(times)
    assert (found["A"].tolist(), cautions) == ([0, 1, 4, 9], ())


def test_replicates_gaps_and_rows_in_any_order():
    nan, times = np.nan, np.array([0, 1, 1, 1, 2, 3, 4, np.nan])
    columns = {
        "a": [0, 1, nan, 3, nan, 8, 9, 99],
        "B": [0.1] * 8,
        "C": [0, nan, nan, nan, nan, 1, 2, 3],
        "XIST": range(8),
    }
    order = np.random.default_rng(0).permutation(8)
    found, _ = course_of(times[order], **{gene: np.array(values)[order] for gene, values in columns.items()})
    assert found.to_dict("list") == {"A": [0, 2, 5, 8, 9]}


def test_a_lone_file_with_times_as_headings(files, tmp_path):
    for text in ("gene\t10h\t0h\t5h\t5h\nA\t3\t1\t0\t4\n", "hour,A,XIST\n0,1,1\n0.5,2,1\n1,3,1\n"):
        (tmp_path / "course.tsv").write_text(text)
        assert read(files, time_course=tmp_path / "course.tsv").omics.time_course.values.tolist() == [[1], [2], [3]]
    for ids in ("GSM1\tGSM2", "S1\tS2"):
        (tmp_path / "course.tsv").write_text(f"gene\t{ids}\nA\t3\t1\n")
        with pytest.raises(InputError, match=r"course\.tsv: '.*S.*1' is not a time"):
            read(files, time_course=tmp_path / "course.tsv")


@pytest.mark.parametrize(
    ("gene", "sheet", "message"),
    [
        ("ENSG1", {"time": [0, 1, 2]}, r"none of its genes match.*'ENSG1'.*'A'"),
        ("A", {"stage": [0, 1, 2]}, r"no column of times.*'stage'"),
        ("A", {"day": [0, 0, 1], "hour": [0, 12, 0]}, "could each contain the times"),
        ("A", {"time": ["early", 1, 2]}, "'early' is not a time"),
        ("A", {"time": ["30min", "1h", "2"]}, "several units"),
        ("A", {"time": [1, 1, 1]}, "has 1 time point"),
    ],
)
def test_bad_time_courses(gene, sheet, message):
    with pytest.raises(InputError, match=message):
        omics.study(time_course=(pd.DataFrame({gene: [1, 2, 4]}), pd.DataFrame(sheet)))


def test_importing_the_stages_loads_no_heavy_library():
    code = "import sys, genesift.engine.api.predict, genesift.engine.methods.forest.stages; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "genesift.engine.methods.forest.causality" in loaded
    assert not {"numba", "statsmodels", "networkx"} & set(loaded)
