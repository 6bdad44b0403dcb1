"""The strategies, by name."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from genesift.engine.errors import InputError, check_choice
from genesift.engine.names import listing
from genesift.engine.strategies.base import Strategy
from genesift.engine.strategies.forest import Forest
from genesift.engine.strategies.probit import Probit
from genesift.engine.strategies.rdfs import Rdfs

STRATEGIES: dict[str, type[Strategy]] = {strategy.name: strategy for strategy in (Rdfs, Probit, Forest)}


def make_strategy(name: str, options: Mapping[str, Any]) -> Strategy:
    check_choice("strategy", name, STRATEGIES)
    known = [option.name for option in fields(STRATEGIES[name])]
    if unknown := [option for option in options if option not in known]:
        raise InputError(f"The strategy {name} has no option {listing(unknown)}. It has {listing(known, 20)}.")
    return STRATEGIES[name](**options)
