"""How each command and public function grows with ten times the samples, the genes or the cohorts."""

import shlex
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bench.measure import Figure, python
from genesift.engine.studies.simulation import CASE_LABEL, simulate
from tests import raw_arrays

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
    "find rdfs": f"find {TRAINING} --branches 50",
    "find probit": f"find {TRAINING} --strategy probit --sizes 50-250:50 --panels 200",
    "find forest": f"find {TRAINING} --strategy forest --trees 100 --candidates 20 --panels 200",
    "network": f"network {TRAINING} --trees 100 --network edges.csv",
    "compare": f"compare {TRAINING} --strategy lasso,mrmr,forward,tsp --size 5,10",
    "sweep": "sweep plan.toml",
    "normalize": "normalize cels --cdf Sim-1.cdf",
}
PLAN = f'seeds = 3\nstrategies = ["ttest", "mrmr"]\n[[studies]]\ndata = "study"\ncase = "{CASE_LABEL}"\n'


def write_inputs(folder, seed, cohorts, samples, genes):
    study = simulate(seed, sizes=(samples,) * cohorts, genes=genes, planted=200, effect=0.6).cohorts
    for name, (values, sheet) in study.items():
        (folder / "study" / name).mkdir(parents=True)
        pyarrow.csv.write_csv(pa.Table.from_pandas(values.T.reset_index()), folder / "study" / name / "expression.csv")
        sheet.to_csv(folder / "study" / name / "samples.csv")
    edges = np.random.default_rng(seed).choice(values.columns, (20 * genes, 2))
    pyarrow.csv.write_csv(pa.table({"gene_a": edges[:, 0], "gene_b": edges[:, 1]}), folder / "edges.csv")
    (folder / "plan.toml").write_text(PLAN)
    side = int((30 * genes // 4) ** 0.5)
    chip = raw_arrays.chip(columns=side, rows=side, sets=genes // 4, sizes=(11,))
    raw_arrays.write(folder / "Sim-1.cdf", raw_arrays.binary_cdf(chip))
    raw_arrays.write_cels(folder / "cels", chip, samples)


def _run(folder, name, device):
    """The process, and its seconds in compiled kernels."""
    words = shlex.split(COMMANDS[name])
    words += (
        []
        if name == "inspect"
        else [
            "--out",
            tempfile.mkdtemp(dir=folder) if "sweep" in name or "compare" in name else name.replace(" ", "-"),
            "--overwrite",
        ]
    )
    words += ["--device", device] if words[0] in ("find", "network", "compare", "sweep", "de") else []
    done = python("-m", "bench.timed_command", folder, *words)
    return done, float(done.output.split()[-1])


def growth(setting):
    for shape, sizes in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            write_inputs(Path(folder), setting.seed, *sizes)
            for name in COMMANDS:
                if shape == "usual":
                    _run(folder, name, setting.device.kind)
                done, inside = _run(folder, name, setting.device.kind)
                yield Figure(f"{shape}: {name} ({inside:.1f} s in kernels, {done.gigabytes:.2f} GB)", done.seconds, "s")
