"""The CUDA kernels' exact counts on the simulator, and their modelled speed: ``python -m bench.modelled``."""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

from bench.measure import BASELINE, tree_of
from genesift import descend, forest_cv, pc1_t, probit_loocv
from tests import datasets
from tests.ptxsim.costs import H100, PRODUCT_SECONDS, RTX_4090
from tests.ptxsim.device import SimulatedCard

ROOT = Path(__file__).parent.parent
CARDS = {"h100": H100, "4090": RTX_4090}
EXACT = ("PTX instructions", "float64 instructions", "shuffles", "loads", "load sectors", "stores", "store sectors")
EXACT += ("shared accesses", "shared wavefronts")
MODELLED = ("from L2", "from DRAM", "to DRAM", "cycles")
WORKERS, CALL = 10, 200


def descents(device, seed, size=2):
    return descend(*datasets.copd_like(seed), branches=size, device=device).removed, size


def forests(device, seed, size=64):
    """Ten forests of 64 trees, which is the size of the benchmark's tasks on an H100. Counted in 500 trees."""
    X, y = datasets.copd_like(seed, 289)
    masks = datasets.random_subsets(np.random.default_rng(seed), 2, 436, 6)
    return forest_cv(X, y, masks, folds=datasets.dealt(y), trees=size, device=device), 10 * size / 500


def subsets(device, seed, size=512):
    masks = datasets.random_subsets(np.random.default_rng(seed), size, 436, 10)
    return pc1_t(*datasets.copd_like(seed), masks, device=device), size


def probit(device, seed, size=76):
    from bench.probit import ipf_like

    return probit_loocv(*ipf_like(seed, size), [150], device=device), size


def lasso(device, seed, size=4):
    """Paths to 20 of 5,000 genes, on halves of the samples."""
    # The commit that this is compared with may lack them.
    from genesift.kernels.lasso.lasso_paths import lasso_paths
    from genesift.kernels.lasso.responses import logistic

    X, y = datasets.copd_like(seed, 200, 5000)
    halves = datasets.random_subsets(np.random.default_rng(seed), size, 200, 100)
    return lasso_paths(X, logistic(y), 20, weights=halves, device=device).genes, size


PROBLEMS = {problem.__name__: problem for problem in (descents, forests, subsets, probit, lasso)}


def _is_set_up(run):
    """The root of the descents is solved once, however many follow."""
    return getattr(run.job, "branches", None) == 0


def _one_call(problem, card):
    """Milliseconds for 200 descents, of which each has half a multiprocessor or more."""
    device = SimulatedCard(WORKERS, model=card, warps=-(-CALL // card.multiprocessors), ignore_races=True)
    # Blocks are simulated in turn, so the first would take all the descents that fit in its launch.
    copies = CALL / problem(device, size=1)[1]
    kernels = sum(card.call_seconds(run, 1 if _is_set_up(run) else copies) for run in device.runs)
    return 1000 * (kernels + sum(PRODUCT_SECONDS + card.product_seconds(product) for product in device.products))


def _print_profile(runs, tasks, path):
    traffic = {array: sum((run.traffic.get(array, Counter()) for run in runs), Counter()) for array in runs[-1].traffic}
    for array, counts in sorted(traffic.items(), key=lambda item: -item[1]["load sectors"])[:12]:
        print(f"  {array:<16}", "; ".join(f"{what} {count / tasks:,.0f}" for what, count in counts.items()))
    cycles = sum((run.cycles for run in runs if run.ptx == runs[-1].ptx), Counter())
    path.write_text(runs[-1].ptx)
    blocks = (f"{line} ({count / cycles.total():.1%})" for line, count in cycles.most_common(20))
    print(f"  The costliest basic blocks start on these lines of {path}:", ", ".join(blocks))


def measure(name, card, options):
    """Each row of the table, for one task of a problem on one card."""
    problem = partial(PROBLEMS[name], seed=options.seed, **({"size": options.size} if options.size else {}))
    # Another commit may not declare its harmless races.
    device = SimulatedCard(WORKERS, model=card, ignore_races=options.json)
    found, tasks = problem(device)
    np.testing.assert_allclose(found, problem("cpu")[0], rtol=1e-6, atol=1e-6)
    runs = [run for run in device.runs if not _is_set_up(run)]
    if options.profile:
        _print_profile(runs, tasks, options.profile)
    counts, used = sum((run.counts for run in runs), Counter()), runs[-1].used
    # Products ahead of the first kernel set the problem up.
    seconds, limits = card.batch_seconds(runs, [product for product in device.products if product.after_runs])
    rows = {f"exact: {what}": counts[what] / tasks for what in EXACT}
    rows |= {f"exact: {what.replace('_', ' ')}": value for what, value in used._asdict().items()}
    rows |= {"exact: resident warps": runs[-1].warps}
    rows |= {f"modelled: {what}": counts[what] / tasks for what in MODELLED}
    rows |= {f"modelled: tasks/s that {what} allows": tasks / taken for what, taken in limits.items() if taken}
    rows |= {"modelled: TASKS/S ON A LARGE BATCH": tasks / seconds}
    if name == "descents":
        rows[f"modelled: ms for one call of {CALL}"] = _one_call(problem, card)
    return rows


def measure_commit(commit, name, card, options):
    """The same for another commit's kernels, with today's simulator. The result is kept until that changes."""
    tree = tree_of(commit)
    arguments = [name, "--card", card, "--seed", str(options.seed), "--size", str(options.size), "--json"]
    sources = [Path(__file__), Path(datasets.__file__), *sorted(ROOT.glob("tests/ptxsim/[!t]*.*"))]
    digest = hashlib.sha256(b"".join([repr(arguments).encode(), *map(Path.read_bytes, sources)]))
    stored = tree / f"{digest.hexdigest()[:16]}.json"
    if not stored.exists():
        command = [sys.executable, "-m", "bench.modelled", *arguments]
        environment = os.environ | {"PYTHONPATH": str(tree / "src")}
        stored.write_bytes(subprocess.check_output(command, cwd=ROOT, env=environment))
    return json.loads(stored.read_bytes())


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.modelled", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(PROBLEMS)}; the first two by default")
    parser.add_argument("--card", choices=CARDS, help="both by default")
    parser.add_argument("--against", default=BASELINE, metavar="COMMIT", help="or none")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", type=int, default=0, help="the descents, trees, subsets, samples or paths")
    parser.add_argument("--profile", type=Path, metavar="FILE", help="write the PTX there, and say what costs most")
    parser.add_argument("--json", action="store_true", help="print this tree's rows alone, as JSON")
    options = parser.parse_args()
    if unknown := set(options.names) - set(PROBLEMS):
        parser.error(f"no problem is named {', '.join(unknown)}")
    for name in options.names or ("descents", "forests"):
        for card in [options.card] if options.card else CARDS:
            rows = measure(name, CARDS[card], options)
            if options.json:
                print(json.dumps(rows))
                continue
            try:
                other = {} if options.against == "none" else measure_commit(options.against, name, card, options)
            except subprocess.CalledProcessError:
                other = {}
                print(f"This clone lacks the commit {options.against}, or that lacks {name}.")
            print(f"\n{f'{name}, each, on a simulated {CARDS[card].name}':<44}{'this tree':>14}{options.against:>14}")
            for what, value in rows.items():
                beside = f"{other[what]:>14,.0f}{value / other[what]:>8.2f} ×" if other.get(what) else ""
                print(f"{what:<44}{value:>14,.0f}{beside}", flush=True)


if __name__ == "__main__":
    main()
