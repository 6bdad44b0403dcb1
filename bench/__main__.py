"""Runs benchmarks and prints each figure beside its target. The exit status is 1 if a target is missed."""

import argparse
import secrets
import sys
from importlib import import_module
from importlib.metadata import version

from threadpoolctl import threadpool_info

from bench.measure import Setting
from genesift.kernels.devices.cpu import CpuDevice
from genesift.kernels.devices.selection import select_device
from tests import datasets

# Each is imported only when it runs, since some need packages that a GPU machine may lack.
BENCHMARKS = {
    **dict.fromkeys(("descents", "flat", "subsets", "wide"), "pc1"),
    "forests": "forest",
    "lasso": "lasso",
    **dict.fromkeys(("stable", "false_genes", "false_genes_conditional"), "stable"),
    **dict.fromkeys(("other_outcomes", "outcome_times"), "tasks"),
    "verdicts": "verdicts",
    "confounding": "confounding",
    "outcome_intervals": "outcome_intervals",
    **dict.fromkeys(("intervals", "new_cohorts"), "intervals"),
    **dict.fromkeys(("calls", "scalings", "normalising"), "calls"),
    **{name: name for name in ("series", "probit", "commands", "readers", "salmon", "associate", "floors")},
    **dict.fromkeys(("designs", "meta", "agreement"), "differential"),
    **dict.fromkeys(("cox", "hazards", "outcomes"), "cox"),
    **dict.fromkeys(("compare", "sweeps", "workers"), "sweeps"),
    **dict.fromkeys(("permutations", "rdfs_permutations", "default_p", "uniform_p"), "nulls"),
    **dict.fromkeys(("growth", "features", "functions", "cold"), "growth"),
}


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(100_000), help="a fresh one by default")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is named {', '.join(unknown)}")

    setting = Setting(select_device(options.device), CpuDevice().threads, options.seed)
    blas = {
        f"{pool['internal_api']} {pool.get('architecture', '')}"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    print(f"{setting.device.description}; peers on {setting.cores} cores with {', '.join(blas)}; seed {setting.seed}")
    print(", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "numba")))
    if not datasets.data_folder():
        print("GENESIFT_DATA is not set, so the benchmarks on real cohorts are left out.")
    missed = False
    for name in options.names or BENCHMARKS:
        print(f"\n{name}")
        for figure in getattr(import_module(f"bench.{BENCHMARKS[name]}"), name)(setting):
            print(figure, flush=True)
            missed |= figure.missed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
