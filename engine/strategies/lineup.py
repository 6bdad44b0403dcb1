"""The strategies that ``compare`` is asked for, each with the options that it has."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from genesift.engine.errors import InputError
from genesift.engine.names import listing
from genesift.engine.strategies.base import Strategy
from genesift.engine.strategies.baselines.ttest import Ttest
from genesift.engine.strategies.fixed_panel import FixedPanel, each_panel
from genesift.engine.strategies.registry import make_strategy, strategy_class, strategy_names

ALL = "all"


def line_up(asked: str | Strategy | Iterable[str | Strategy], options: Mapping[str, Any]) -> list[Strategy]:
    """``ttest`` is always among them."""
    chosen: list[str | Strategy] = []
    for item in [asked] if isinstance(asked, str | Strategy) else asked:
        names = [name.strip() for name in item.split(",")] if isinstance(item, str) else [item]
        chosen += [one for name in names for one in (strategy_names() if name == ALL else [name])]
    chosen += [FixedPanel.name] if "panel" in options else []
    known = {name: [f.name for f in fields(strategy_class(name))] for name in chosen if isinstance(name, str)}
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
    return list({(strategy.name, repr(strategy)): strategy for strategy in strategies}.values())
