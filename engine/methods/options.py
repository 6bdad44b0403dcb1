"""The options of the built-in strategies, which inherit them. ``--help`` reads them without importing a strategy.

A stored task is found by these names and defaults.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING

from genesift.engine.errors import InputError
from genesift.engine.options.declaration import Option, Options, count, declared, one_of, option
from genesift.engine.options.groups import SELECTION, STAGES

if TYPE_CHECKING:
    from genesift.engine.io.gene_lists import Genes

MAX_BRANCH_GENES = 200_000_000
"""Branches times candidates: each takes 8 bytes while a run is in flight."""
MAX_STAGE_GENES = 5000
"""Hubs or candidates. The pairs to be tested can grow with the square of their number."""
FIXED_PANEL = "Evaluating a fixed or published gene panel"
_CANDIDATES = "The maximum number of candidate genes that a search starts from."
_PAPER = "Use the larger search of the method's paper, which overfits the training cohorts more."
_selection = partial(option, panel=SELECTION)
_FDR = "The false discovery rate: of the genes that stable selects, or of the differential tests before a forest."
_rdfs, _stable = partial(option, panel="The rdfs strategy"), partial(option, panel="The stable strategy")
_forests, _stages = partial(option, panel="Random forests"), partial(option, panel=STAGES)


def _check_number(flag: str, value: object, most: float = 1) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= most:
        raise InputError(f"--{flag} must be a number from 0 to {most}, not {value!r}.")


@dataclass(frozen=True, eq=False, repr=False)
class RdfsOptions(Options):
    runs: int = _rdfs(10, "The number of searches, each on a random 90% of the samples.", count(1, 1000))
    branches: int | None = _rdfs(
        None,
        "The number of random backward eliminations (descents) in each run.",
        count(1, 100_000),
        shown="20 (200 with --paper)",
    )
    candidates: int | None = _selection(None, _CANDIDATES, count(2, 100_000), shown="50 (1000 with --paper)")
    keep: str = _rdfs(
        "majority",
        "majority keeps the genes selected in at least half of the runs, persistent those selected in all.",
        one_of(("majority", "persistent")),
    )
    paper: bool = _selection(False, _PAPER)

    @property
    def descents(self) -> int:
        """In each run."""
        return self.branches or (200 if self.paper else 20)

    @property
    def most_candidates(self) -> int:
        return self.candidates or (1000 if self.paper else 50)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.descents * self.most_candidates > MAX_BRANCH_GENES:
            raise InputError(f"--branches times --candidates may be at most {MAX_BRANCH_GENES:,}. Lower one of them.")


@dataclass(frozen=True, eq=False, repr=False)
class ProbitOptions(Options):
    sizes: str | Sequence[int] = option(
        "50-250",
        "The numbers of genes to choose among: a range, one with a step (50-2000:10), or a list (5,10,20).",
        kind=str,
        commas=True,
        panel="The probit strategy",
    )


@dataclass(frozen=True, eq=False, repr=False)
class ForwardOptions(Options):
    candidates: int = _selection(100, _CANDIDATES, count(1, 100_000))


@dataclass(frozen=True, eq=False, repr=False)
class TspOptions(Options):
    candidates: int = _selection(200, _CANDIDATES, count(2, 1000))


@dataclass(frozen=True, eq=False, repr=False)
class StableOptions(Options):
    fdr: float = _selection(0.1, _FDR, _check_number)
    subsamples: int = _stable(200, "The number of half-samples on which the lasso is fitted.", count(20, 100_000))
    association: str = _stable(
        "pairwise",
        "What a true gene needs: any association with the outcome (marginal), one that no other gene explains "
        "(pairwise), or one that no set of genes explains (conditional).",
        one_of(("marginal", "pairwise", "conditional")),
    )


@dataclass(frozen=True, eq=False, repr=False)
class PanelOptions(Options):
    panel: "Genes | None" = option(
        None,
        "Evaluate this gene list, with no gene selection. Signs, as in GBP5,DUSP3,-KLF2, and weights are used as "
        "given.",
        kind=str,
        metavar="FILE|GENES",
        panel=FIXED_PANEL,
    )
    model: str = option(
        "signed-mean",
        "The panel's model: signed-mean, ridge (or logistic), pc1, probit, forest or pairs.",
        one_of(("signed-mean", "ridge", "logistic", "pc1", "probit", "forest", "pairs")),
        panel=FIXED_PANEL,
    )


@dataclass(frozen=True, eq=False, repr=False)
class StageOptions(Options):
    candidates: int = _selection(
        50, f"{_CANDIDATES} With a network, --hubs is used instead.", count(1, MAX_STAGE_GENES)
    )
    hubs: int = _stages(148, "The number of hub genes (those of highest degree) to keep.", count(1, MAX_STAGE_GENES))
    min_degree: int | None = _stages(
        None, "Keep every gene of at least this degree, instead of --hubs.", count(1, 1_000_000)
    )
    lag: int = _stages(1, "The lag of the time-series tests, in time steps.", count(1, 50))
    fold_change: float = _stages(
        1.0, "The |log2 fold change| cutoff for differential expression.", partial(_check_number, most=100)
    )
    beta_change: float = _stages(0.35, "The |Δ beta| cutoff for differential methylation.", _check_number)
    fdr: float = _selection(0.01, _FDR, _check_number)


@dataclass(frozen=True, eq=False, repr=False)
class ForestOptions(Options):
    trees: int = _forests(500, "The number of trees in each random forest.", count(1, 10_000))
    engine: str = _forests(
        "genesift",
        "The random forest implementation: genesift, sklearn or cuml.",
        one_of(("genesift", "sklearn", "cuml")),
    )
    repeats: int = _forests(
        10,
        "Repeats of the five-fold cross-validation of the final genes on the training samples. The paper uses 2000.",
        count(1, 100_000),
    )


@dataclass(frozen=True, eq=False, repr=False)
class StepwiseOptions(ForestOptions, StageOptions):
    criterion: str | None = _forests(
        None,
        "The metric that stepwise selection maximises: accuracy, balanced-accuracy, mcc or auc.",
        one_of(("accuracy", "balanced-accuracy", "mcc", "auc")),
        shown="auc (balanced-accuracy with --paper)",
    )
    paper: bool = _selection(False, _PAPER)

    @property
    def maximised(self) -> str:
        return self.criterion or ("balanced-accuracy" if self.paper else "auc")


BUILT_IN: dict[str, type[Options]] = {
    "rdfs": RdfsOptions,
    "probit": ProbitOptions,
    "forest": StepwiseOptions,
    "sift": Options,
    "ttest": Options,
    "lasso": Options,
    "stable": StableOptions,
    "mrmr": Options,
    "forward": ForwardOptions,
    "tsp": TspOptions,
    "random": Options,
    "panel": PanelOptions,
}
"""The options of each built-in strategy, by its name."""


def merged(groups: Iterable[type]) -> dict[str, Option]:
    """The options of several strategies. One that they share with different defaults shows each strategy's."""
    found: dict[str, Option] = {}
    for group in groups:
        for name, one in declared(group).items():
            if found.setdefault(name, one).default != one.default:
                takers = {taker: declared(own).get(name) for taker, own in BUILT_IN.items()}
                shown = ", ".join(f"{own.shown or own.default} for {taker}" for taker, own in takers.items() if own)
                found[name] = replace(found[name], default=None, shown=shown)
    return found


def prefixed(strategy: str, name: str) -> str:
    """The keyword that reaches this strategy's option and nothing else."""
    return f"{strategy.replace('-', '_').lower()}_{name}"


def strategy_keywords(strategies: Mapping[str, type], taken: Collection[str]) -> dict[tuple[str, str], Option]:
    """Each strategy's options, by its name and theirs, under the keywords that a command gives them.

    Strategies share an option of one name and type. One whose name is ``taken`` by the command, or by an option of
    another type, is ``prefixed``.
    """
    types = {name: one.value_type for name, one in merged(BUILT_IN.values()).items()}
    keywords = {}
    for strategy, group in strategies.items():
        for name, one in declared(group).items():
            clashes = name in (*taken, "help") or types.setdefault(name, one.value_type) != one.value_type
            clashes &= strategy not in BUILT_IN
            keywords[strategy, name] = replace(one, name=prefixed(strategy, name)) if clashes else one
    return keywords
