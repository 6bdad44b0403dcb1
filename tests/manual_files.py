"""Small stand-ins for the files that the manual's commands name, by the page that needs them."""

import gzip
import shutil

import pytest

from tests import raw_arrays
from tests.datasets import data_folder
from tests.engine import omics, studies


def tutorial(folder):
    """What ``fetch`` would save. GPL96 has the same probes as GPL571."""
    formats = data_folder() and data_folder().parent / "formats"
    if not (formats and formats.is_dir()):
        pytest.skip("GENESIFT_DATA does not name a folder with the sample files")
    (folder / "geo").mkdir()
    shutil.copy(formats / "series_matrix/GSE14520-GPL571_series_matrix.txt.gz", folder / "geo")
    shutil.copy(formats / "gpl/GPL96.txt.gz", folder / "geo/GPL571.annot.gz")


def network(folder):
    side = omics.assays()
    for name, (values, sheet) in {"tcga": omics.expression(), **{k: side[k] for k in ("methylation", "mirna")}}.items():
        omics.write_cohort(folder / name, (values, sheet.replace({"tumour": "tumor"})))
    side["probe_map"].to_csv(folder / "methylation/probe_to_gene.csv", index=False)
    side["mirna_targets"].to_csv(folder / "targets.csv", index=False)
    omics.edges(omics.FIGURE_2).to_csv(folder / "biogrid.csv", index=False)
    course = omics.driven(omics.FIGURE_2, points=40).rename(index="t{:02}".format).rename_axis("sample")
    omics.write_cohort(folder / "timecourse", (course, course[[]].assign(time=range(40))))


def normalize(folder):
    chip, probes = raw_arrays.chip(), raw_arrays.probe_names(500)
    raw_arrays.write_cels(folder / "cel-files", chip)
    raw_arrays.write(folder / "HG-U133_Plus_2.cdf", raw_arrays.text_cdf(chip))
    values = raw_arrays.intensities(len(probes), 4)
    for k, row in enumerate(values):
        raw_arrays.write(folder / f"agilent-files/array{k}.txt", raw_arrays.agilent(probes, row))
    (folder / "GSE12345_non-normalized.txt.gz").write_bytes(gzip.compress(raw_arrays.illumina(probes, "abcd", values)))


def outcomes(folder):
    names = {"time": "os_months", "event": "os_status", "trait": "fev1", "labels": ["active", "latent", "uninfected"]}
    *training, new = studies.with_every_outcome(sizes=(30, 30, 30, 30), **names).items()
    studies.write(folder / "cohorts", dict(training))
    studies.write(folder, {"new-cohort": new[1]})


def own_cohorts(folder):
    """A user's three cohorts and a fourth, with labels and survival, and one patient's file."""
    names = {"time": "os_months", "event": "os_event", "trait": "fev1", "labels": ["disease", "healthy", "healthy"]}
    *training, (_, new) = studies.with_every_outcome(sizes=(30, 30, 30, 30), **names).items()
    studies.write(folder / "cohorts", dict(training))
    studies.write(folder, {"new-cohort": new})
    new[0][:1].T.to_csv(folder / "patient.csv")


MAKERS = {f"{make.__name__}.md": make for make in (tutorial, network, normalize, outcomes)}
MAKERS |= dict.fromkeys(("README.md", "one-patient.md"), own_cohorts)
