"""Runs the public tasks as one sweep, and prints the tables of docs/compare.md. The same command resumes."""

import argparse
import sys
from importlib.util import find_spec

import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import genesift
from bench.tasks import task_tables
from genesift.engine.reporting.leaderboard_plots import short_names
from genesift.engine.reporting.page import Paragraph, Table
from genesift.engine.reporting.study_ranking import ranking_answer, ranking_details

BORUTA_GENES, BORUTA_ROUNDS = 500, 30
"""Boruta grows a forest on twice its genes in each round, so it starts from those of largest F."""


def _boruta(size):
    from boruta import BorutaPy

    forest = RandomForestClassifier(class_weight="balanced", max_depth=5)
    return make_pipeline(SelectKBest(k=BORUTA_GENES), BorutaPy(forest, n_estimators=100, max_iter=BORUTA_ROUNDS))


def _abess(size):
    """The best subset of the largest size. The multinomial model takes two classes too."""
    from abess import MultinomialRegression

    return MultinomialRegression(support_size=[size])


def _rfe(size):
    """Each pass drops its share of the genes that it started from, so the second has the fine steps."""
    machine = LinearSVC(C=0.01, max_iter=10_000)
    return make_pipeline(*(RFE(machine, n_features_to_select=left, step=0.1) for left in (10 * size, size)))


PEERS = {"boruta": (_boruta, "boruta"), "abess": (_abess, "abess"), "rfe": (_rfe, "sklearn")}
"""Each one's maker and package. All are classifiers, and so are left out of survival and traits."""
PEER_SIZE = 20
"""What the peers select. It is fixed, so that their stored searches serve any --sizes."""


def _strategies(names):
    groups = {"all": genesift.strategy_names(), "peers": list(PEERS)}
    for name in dict.fromkeys(["ttest", *(one for given in names for one in groups.get(given, [given]))]):
        if name not in PEERS:
            yield name
        elif find_spec(PEERS[name][1]):
            yield genesift.from_selector(PEERS[name][0](PEER_SIZE), name)
        else:
            print(f"{name} is not installed, and is left out. `make bench` installs it.", file=sys.stderr)


def markdown(table):
    rows = [table.columns, ["---"] * len(table.columns), *table.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows).replace(" --- ", "---")


def _by_task(result):
    """Each task's held-out metric, averaged over the sizes, with the strategies in the order of the ranking."""
    ranking, cells = result.ranking, result.tables["ranking_by_study.csv"]
    wide = cells.pivot(index="study", columns=["strategy", "settings"], values="value")
    wide = wide.reindex(result.summary["studies"], columns=pd.MultiIndex.from_frame(ranking[["strategy", "settings"]]))
    rows = [
        [f"`{task}`", result.summary["studies"][task]["metric"], *(f"{x:.3f}".replace("nan", "–") for x in values)]
        for task, values in wide.iterrows()
    ]
    return Table(["Task", "Metric", *short_names(ranking)], rows)


def _parser(tasks):
    parser = argparse.ArgumentParser(prog="python -m bench.benchmark", description=__doc__)
    parser.add_argument("out", help="the folder that keeps finished tasks, the report and the CSV files")
    parser.add_argument("--strategies", type=_listed, default=["all"], help=f"all, peers, {', '.join(PEERS)} or ours")
    parser.add_argument("--sizes", type=_listed, default=["5", "10", "20"], help="5,10,20 by default; 'own' is allowed")
    parser.add_argument("--tasks", type=_listed, default=list(tasks), help=f"two-class, or any of {', '.join(tasks)}")
    parser.add_argument("--seeds", type=int, default=1, help="how many")
    parser.add_argument("--scaling", help="that of find by default")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--workers", type=int)
    return parser


def _listed(text):
    return text.split(",")


def main():
    tasks = task_tables()
    options = (parser := _parser(tasks)).parse_args()
    if not tasks:
        parser.error("GENESIFT_DATA must name the folder of the public data, with tasks.csv")
    groups = {"two-class": [name for name, table in tasks.items() if "case" in table]}
    chosen = dict.fromkeys(one for name in options.tasks for one in groups.get(name, [name]))
    if unknown := chosen.keys() - tasks.keys():
        parser.error(f"no task is named {', '.join(sorted(unknown))}")
    plan = {
        "studies": [tasks[name] for name in chosen],
        "strategies": list(_strategies(options.strategies)),
        "sizes": [int(size) if size.isdecimal() else size for size in options.sizes],
        "seeds": options.seeds,
        "scaling": options.scaling,
    }
    try:
        result = genesift.sweep(plan, out=options.out, device=options.device, workers=options.workers)
    except genesift.InputError as error:
        parser.error(str(error))
    if result.ranking is None:
        print(result.leaderboard.to_string())
    else:
        across = result.details.ranking.across
        for block in [*ranking_answer(across), *ranking_details(across), _by_task(result)]:
            if isinstance(block, Paragraph | Table):
                print(block.text if isinstance(block, Paragraph) else markdown(block), end="\n\n")
    print(f"Tasks: {result.summary['tasks']}, on {result.run.device}")
    return int(result.summary["tasks"]["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
