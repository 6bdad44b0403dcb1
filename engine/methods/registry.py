"""The strategies, by name: ours, those registered from Python, and those of installed plug-ins."""

import inspect
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields
from importlib.metadata import EntryPoint, entry_points
from typing import Any, TypeVar

from genesift.engine.data.outcome import Outcome
from genesift.engine.data.scaling import UNITS
from genesift.engine.errors import InputError, check_choice
from genesift.engine.io.published_panels import each_panel
from genesift.engine.methods.baselines import Forward, Mrmr, Random, Ttest
from genesift.engine.methods.fixed_panel import FixedPanel
from genesift.engine.methods.forest.strategy import Forest
from genesift.engine.methods.lasso import Lasso
from genesift.engine.methods.options import prefixed
from genesift.engine.methods.probit import Probit
from genesift.engine.methods.rdfs import Rdfs
from genesift.engine.methods.selectors import Selector
from genesift.engine.methods.sift import Sift
from genesift.engine.methods.stable import Stable
from genesift.engine.methods.tsp import Tsp
from genesift.engine.model.strategy import Strategy
from genesift.engine.names import listing

ENTRY_POINT_GROUP = "genesift.strategies"
STRATEGIES: dict[str, type[Strategy]] = {
    strategy.name: strategy
    for strategy in (Rdfs, Probit, Forest, Sift, Ttest, Lasso, Stable, Mrmr, Forward, Tsp, Random, FixedPanel)
}
"""The built-in ones that commands take by name."""
OURS = STRATEGIES | {Selector.name: Selector}
_NAME = re.compile(r"[A-Za-z][\w-]{0,63}", re.ASCII)
_added: dict[str, type[Strategy]] = {}
S = TypeVar("S", bound=type[Strategy])
ALL = "all"


def register_strategy(strategy: S) -> S:
    """Make a subclass of ``Strategy`` or ``Ranking`` available by its ``name``. It can be used as a decorator.

    It replaces an earlier class of that name, unless that is built in.
    """
    if fault := _fault(strategy):
        raise InputError(f"{getattr(strategy, '__name__', strategy)!r} cannot be registered as a strategy: {fault}.")
    _added[strategy.name] = strategy
    return strategy


def strategy_names() -> list[str]:
    """The built-in strategies that search, and then the registered and installed ones. No plug-in is imported."""
    searching = [name for name in STRATEGIES if name != FixedPanel.name]
    return [*searching, *sorted({*_added, *(point.name for point in _plug_ins())} - set(OURS))]


def is_installed(name: str) -> bool:
    """Whether every process finds this plug-in by its name."""
    return any(point.name == name for point in _plug_ins())


def strategy_class(name: str) -> type[Strategy]:
    """A plug-in is imported when it is first asked for."""
    if name not in OURS and name not in _added:
        check_choice("strategy", name, [*strategy_names(), FixedPanel.name])
        _added[name] = _load([point for point in _plug_ins() if point.name == name])
    return OURS.get(name) or _added[name]


def check_outcome(strategy: Strategy, outcome: Outcome) -> None:
    if not isinstance(outcome, strategy.outcomes):
        able = [name for name, kind in (STRATEGIES | _added).items() if isinstance(outcome, kind.outcomes)]
        raise InputError(
            f"The strategy {strategy.label} cannot take {outcome.kind} as its outcome. Those that can are "
            f"{listing(able, len(able))}. Choose one with --strategy."
        )


def make_strategy(name: str | Strategy, options: Mapping[str, Any]) -> Strategy:
    if isinstance(name, Strategy):
        if options:
            raise InputError(f"The strategy object has its options already. Give {listing(options)} to it instead.")
        # A signature names its strategy, and is read back by that name.
        if OURS.get(name.name) is not type(name):
            register_strategy(type(name))
        return name
    strategy = strategy_class(name)
    known = _keywords(name)
    if unknown := [option for option in options if option not in known]:
        own = listing(dict.fromkeys(known.values()), 20)
        raise InputError(f"The strategy {name} has no option {listing(unknown)}. It has {own}.")
    return strategy(**{field: options[keyword] for keyword, field in known.items() if keyword in options})


def _keywords(name: str) -> dict[str, str]:
    """The field that each keyword sets. A plug-in also takes them after its name, as a command may have the same."""
    own = {option.name: option.name for option in fields(strategy_class(name))}
    return own if name in STRATEGIES else own | {prefixed(name, field): field for field in own}


def _plug_ins() -> list[EntryPoint]:
    return list(entry_points(group=ENTRY_POINT_GROUP))


def _load(points: list[EntryPoint]) -> type[Strategy]:
    point, packages = points[0], listing(point.dist.name if point.dist else point.module for point in points)
    if len({point.value for point in points}) > 1:
        raise InputError(f"The packages {packages} each offer a strategy {point.name}. Uninstall all but one.")
    broken = f"The strategy {point.name} ({point.value}, from the package {packages}) cannot be used"
    try:
        strategy: type[Strategy] = point.load()
    except Exception as error:  # Importing a plug-in may raise anything.
        raise InputError(f"{broken}: {type(error).__name__}: {error}. Fix or reinstall that package.") from error
    fault = _fault(strategy) or (strategy.name != point.name and f"its class is named {strategy.name!r}")
    if fault:
        raise InputError(f"{broken}: {fault}.")
    return strategy


def _fault(strategy: object) -> str | None:
    """What keeps this from being a user's strategy, and how to fix it."""
    if not (isinstance(strategy, type) and issubclass(strategy, Strategy)):
        return "it must be a subclass of genesift.Ranking or genesift.Strategy, and not an instance"
    name = getattr(strategy, "name", None)
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        return 'it needs a name of letters, digits, _ and - that starts with a letter, as in name = "mine"'
    if name in OURS:
        return f"{name} is the name of a built-in strategy, so choose another"
    if inspect.isabstract(strategy):
        return f"it must define {listing(sorted(strategy.__abstractmethods__))}"
    if not isinstance(getattr(strategy, "version", None), int):
        return "it needs a whole number as its version, as in version = 1"
    if getattr(strategy, "units", None) not in list(UNITS):
        return f"its units must be one of {listing(UNITS)}"
    return _option_fault(strategy)


def _option_fault(strategy: type[Strategy]) -> str | None:
    options = {option.name: option for option in fields(strategy)}
    annotated = [name for name, kind in inspect.get_annotations(strategy).items() if "ClassVar" not in str(kind)]
    if lost := [name for name in annotated if name not in options and not hasattr(Strategy, name)]:
        return f"decorate it with @dataclass(frozen=True), below register_strategy, to make {listing(lost)} options"
    if taken := [name for name in ("size", "seed") if name in options]:
        return f"every strategy receives {listing(taken)}, so no option may have that name"
    if needed := [name for name, option in options.items() if option.default is option.default_factory is MISSING]:
        return f"give its options {listing(needed)} default values"
    return None


def as_items(asked: str | Strategy | Iterable[str | Strategy]) -> list[str | Strategy]:
    """One or several, where a text may hold several names with commas between them."""
    items: list[str | Strategy] = []
    for item in [asked] if isinstance(asked, str | Strategy) else asked:
        items += map(str.strip, item.split(",")) if isinstance(item, str) else [item]
    return items


def make_strategies(asked: str | Strategy | Iterable[str | Strategy], options: Mapping[str, Any]) -> list[Strategy]:
    """For a comparison. Each takes those of the options that it has, and ``ttest`` is always among them."""
    chosen = [one for item in as_items(asked) for one in (strategy_names() if item == ALL else [item])]
    chosen += [FixedPanel.name] if "panel" in options else []
    known = {name: _keywords(name) for name in chosen if isinstance(name, str)}
    if unknown := [option for option in options if not any(option in names for names in known.values())]:
        raise InputError(
            f"None of the strategies {listing(known, 12)} has the option {listing(unknown)}. Leave it out."
        )
    made = [item for item in chosen if isinstance(item, Strategy)]
    for name, own in known.items():
        given = {option: value for option, value in options.items() if option in own}
        variants = [given | {"panel": one} for one in each_panel(given["panel"])] if "panel" in given else [given]
        made += [make_strategy(name, variant) for variant in variants]
    return distinct([*made, Ttest()])


def distinct(strategies: Iterable[Strategy]) -> list[Strategy]:
    """Without repeats. Two that tables would not tell apart are an error."""
    found = list({(strategy.name, repr(strategy)): strategy for strategy in strategies}.values())
    rows = Counter(f"{one.label} {one.changed_options}".strip() for one in found if isinstance(one, Selector))
    if alike := [row for row, count in rows.items() if count > 1 or row in {one.name for one in found}]:
        raise InputError(f"Several strategies would be listed as {listing(alike)}. Give each selector its own name.")
    return found
