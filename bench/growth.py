"""How each command and public function grows with ten times the samples, the genes or the cohorts."""

import os
import shlex
import shutil
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import genesift
from bench.measure import Figure, run_timed, seconds
from genesift.engine.api.demo import CASE_LABEL, simulate
from tests import datasets, raw_arrays
from tests.engine.studies import write

SHAPES = {
    "usual": (3, 40, 8000),
    "10× samples": (3, 400, 8000),
    "10× genes": (3, 40, 80_000),
    "10× cohorts": (30, 40, 8000),
}
"""Cohorts, samples in each, and genes."""
TRAINING = f"study --case {CASE_LABEL}"
COMMANDS = {
    "inspect": "inspect study/cohort_1/expression.csv",
    "de": f"de {TRAINING}",
    "explore": f"explore {TRAINING}",
    "associate": "associate study --trait age --covariates label",
    "find ttest": f"find {TRAINING} --strategy ttest",
    "predict": "predict find-ttest study",
    "find rdfs": f"find {TRAINING} --branches 50 --panels 200",
    "find probit": f"find {TRAINING} --strategy probit --sizes 50-250:50 --panels 200",
    "find forest": f"find {TRAINING} --strategy forest --trees 100 --candidates 20 --panels 200",
    "network": f"network {TRAINING} --trees 100 --network edges.csv",
    "compare": f"compare {TRAINING} --strategy lasso,mrmr,forward,tsp --size 5,10",
    "sweep": "sweep plan.toml",
    "normalize": "normalize cels --cdf Sim-1.cdf",
}
PLAN = f'seeds = 3\nstrategies = ["ttest", "mrmr"]\n[[studies]]\ndata = "study"\ncase = "{CASE_LABEL}"\n'


FEATURES = {
    "two classes": {"case": CASE_LABEL},
    "survival": {"time": "months", "event": "died"},
    "a trait": {"trait": "severity"},
    "three classes": {"label": "grade", "classes": "0,1,2"},
    "sift": {"case": CASE_LABEL, "strategy": "sift"},
    "stable": {"case": CASE_LABEL, "strategy": "stable"},
}
"""Options of ``find``, which otherwise has its defaults."""


def _with_outcomes(sheet, seed):
    """They all follow the label."""
    random = np.random.default_rng([seed, *sheet.index[0].encode()])
    severity = 2.0 * (sheet["label"] == CASE_LABEL) + random.normal(size=len(sheet))
    months, died = random.exponential(20 * np.exp(-severity)).round(2), (random.random(len(sheet)) < 0.7) * 1
    return sheet.assign(severity=severity, months=months, died=died, grade=pd.qcut(severity, 3, labels=False))


def write_inputs(folder, seed, cohorts, samples, genes):
    study = simulate(seed, sizes=(samples,) * cohorts, genes=genes, planted=200, effect=0.6).cohorts
    for name, (values, sheet) in study.items():
        (folder / "study" / name).mkdir(parents=True)
        pyarrow.csv.write_csv(pa.Table.from_pandas(values.T.reset_index()), folder / "study" / name / "expression.csv")
        _with_outcomes(sheet, seed).to_csv(folder / "study" / name / "samples.csv")
    edges = np.random.default_rng(seed).choice(values.columns, (20 * genes, 2))
    pyarrow.csv.write_csv(pa.table({"gene_a": edges[:, 0], "gene_b": edges[:, 1]}), folder / "edges.csv")
    (folder / "plan.toml").write_text(PLAN)
    side = int((30 * genes // 4) ** 0.5)
    chip = raw_arrays.chip(columns=side, rows=side, sets=genes // 4, sizes=(11,))
    raw_arrays.write(folder / "Sim-1.cdf", raw_arrays.binary_cdf(chip))
    raw_arrays.write_cels(folder / "cels", chip, samples)


def _run(folder, name, command, device):
    words, out = shlex.split(command), Path(folder, name.replace(" ", "-"))
    shutil.rmtree(out, ignore_errors=True)
    words += [] if name == "inspect" else ["--out", out]
    words += ["--device", device] if words[0] in ("find", "network", "compare", "sweep", "de") else []
    return run_timed(folder, *words)


def growth(setting):
    """The commands, start-up and figures included. Each calls the public function of its name."""
    for shape, sizes in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            write_inputs(Path(folder), setting.seed, *sizes)
            for name, command in COMMANDS.items():
                if shape == "usual":
                    _run(folder, name, command, setting.device.kind)
                done, inside = _run(folder, name, command, setting.device.kind)
                details = f"{inside:.1f} s in compiled kernels, {done.gigabytes:.2f} GB"
                yield Figure(f"{shape}: {name} ({details})", done.seconds, "s")


def features(setting):
    """Each outcome and strategy through the command line, with figures, and through Python, without files."""
    for shape in ("usual", "10× samples", "10× genes"):
        with tempfile.TemporaryDirectory() as folder:
            write_inputs(Path(folder), setting.seed, *SHAPES[shape])
            for name, options in FEATURES.items():
                call = partial(genesift.find, Path(folder, "study"), **options, device=setting.device)
                command = "find study " + " ".join(f"--{key} {value}" for key, value in options.items())
                if shape == "usual":
                    call()
                done, _ = _run(folder, name, command, setting.device.kind)
                yield Figure(
                    f"{shape}: {name} ({seconds(call, 1):.1f} s in Python, {done.gigabytes:.2f} GB)", done.seconds, "s"
                )


def cold(setting):
    """What a first run takes more than a second one."""
    commands = {name: COMMANDS[name] for name in ("find rdfs", "find probit", "find forest", "network")}
    commands["compare, all strategies"] = f"compare {TRAINING} --runs 2 --branches 4 --sizes 5 --trees 10"
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder), setting.seed, 3, 20, 400)
        for name, command in commands.items():
            with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder)):
                first, second = (_run(folder, name, command, setting.device.kind)[0].seconds for _ in range(2))
            yield Figure(f"compiling for {name}", first - second, "s", at_most=30)


def _calls(seed, samples, genes, folder, device):
    random = np.random.default_rng(seed)
    X, y = datasets.copd_like(seed, samples, genes)
    table = pd.DataFrame(X, [f"S{k}" for k in range(samples)], [f"G{k}" for k in range(genes)])
    sheet = pd.DataFrame({"label": y}, table.index.rename("sample"))
    (cohort,) = write(Path(folder), {"cohort": (table.round(4), sheet)})
    masks, pairs = datasets.random_subsets(random, 2000, genes, 6), random.integers(genes, size=(5 * genes, 2))
    model = genesift.SignatureClassifier("ttest", device=device).fit(table, y)
    genesift.find(cohort, case=1, strategy="ttest", validate="none").save(Path(folder, "found"), figures=False)
    return {
        "pc1_t, 2,000 subsets": lambda: genesift.pc1_t(X, y, masks, device=device),
        "descend, 10 branches": lambda: genesift.descend(X, y, branches=10, device=device),
        "forest_cv, 8 subsets": lambda: genesift.forest_cv(X, y, masks[:8], folds=datasets.dealt(y), device=device),
        "probit_loocv, 5 sizes": lambda: genesift.probit_loocv(X, y, range(50, 251, 50), device=device),
        "granger, 5 pairs a gene": lambda: genesift.granger(X, pairs[pairs[:, 0] != pairs[:, 1]], device=device),
        "read_expression": lambda: genesift.read_expression(cohort / "expression.csv"),
        "read_study": lambda: genesift.read_study(cohort, case=1, progress=False),
        "make_study": lambda: genesift.make_study({"cohort": (table, sheet)}, case=1),
        "read_signature": lambda: genesift.read_signature(Path(folder, "found")),
        "SignatureClassifier.fit and predict": lambda: model.fit(table, y).predict(table),
    }


def functions(setting):
    """The other public functions. The memory is the most that the call itself holds on the host."""
    for shape, sizes in {"usual": (120, 1000), "10× samples": (1200, 1000), "10× genes": (120, 10_000)}.items():
        with tempfile.TemporaryDirectory() as folder:
            for name, call in _calls(setting.seed, *sizes, folder, setting.device.kind).items():
                call()
                tracemalloc.start()
                call()
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                yield Figure(f"{shape}: {name} ({peak / 1e6:,.0f} MB)", 1000 * seconds(call, 1), "ms")
