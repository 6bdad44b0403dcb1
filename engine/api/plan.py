"""Reads a sweep's TOML file. docs/sweeps.md describes it."""

import glob
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from os.path import expanduser
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import msgspec
import numpy as np

from genesift.engine.api.options import AdjustOptions, GeneListOptions, NullOptions, ScalingOptions
from genesift.engine.errors import InputError
from genesift.engine.io.gene_lists import LIST_OPTIONS
from genesift.engine.io.probes import NO_PLATFORM
from genesift.engine.io.published_panels import each_panel, names_a_panel_file
from genesift.engine.io.toml_files import (
    SHAPES,
    TEXT,
    Shape,
    convert_table,
    known_key,
    one_or_more,
    path_from,
    read_toml,
    shapes_of,
)
from genesift.engine.io.training import Data
from genesift.engine.methods.fixed_panel import FixedPanel
from genesift.engine.methods.registry import distinct, make_strategy, strategy_class
from genesift.engine.methods.selector_specs import IMPORT, estimators_from
from genesift.engine.methods.selectors import Selector, from_selector
from genesift.engine.model.strategy import Strategy
from genesift.engine.names import listing
from genesift.engine.options.declaration import Option, declared
from genesift.engine.options.groups import MAX_TASKS, OWN_SIZE, Names, ReadingOptions, ThresholdOptions

MAX_SETTINGS = 1_000_000
_VALUE = str | int | float | bool
_VALUES = one_or_more(_VALUE, "a value, or a list of one or more values")
_TABLES = one_or_more(str | dict[str, Any], "one or more [[tables]], or texts")
_SEEDS = Annotated[int, msgspec.Meta(ge=1, le=MAX_TASKS)] | Annotated[list[int], msgspec.Meta(min_length=1)]
_PATHS, _ONE_PATH = SHAPES[list[Path]], Shape(TEXT.type, "one path in quotes")


class GridOptions(NullOptions, ScalingOptions, ThresholdOptions):
    """The options of ``compare`` that a sweep has too. They check their own values."""


_SWEEP = {
    "studies": _TABLES,
    "strategies": _TABLES,
    "sizes": _VALUES,
    "seeds": Shape(_SEEDS, "a list of whole numbers, or how many to take from 0"),
    **dict.fromkeys(declared(GridOptions), Shape(Any, "")),
}
_STUDY = {"name": Shape(str | int, TEXT.words), "data": _PATHS, **shapes_of(ReadingOptions)}
_STUDY |= {name: _ONE_PATH for name, one in declared(ReadingOptions).items() if one.value_type is Path}
_STUDY |= shapes_of(GeneListOptions, AdjustOptions) | dict.fromkeys(LIST_OPTIONS, _VALUES)
_SELECTOR = {"name": TEXT, Selector.name: TEXT, "parameters": Shape(dict[str, Any], "a table, such as { k = 20 }")}


class StudyPlan(NamedTuple):
    name: str
    data: Data
    reading: dict[str, Any]
    """Options of ``read_study``, and gene lists."""
    adjust: Names = None


class Plan(NamedTuple):
    studies: list[StudyPlan]
    strategies: list[Strategy]
    sizes: list[int | None]
    seeds: Sequence[int]
    options: GridOptions
    optional: Collection[str] = ()
    """The names of strategies that only ``all`` asked for. It is no error if they can take no study's outcome."""


def read_plan(path: Path) -> Plan:
    record = read_toml(path)
    try:
        return as_plan(record, path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def as_plan(record: Mapping[str, Any], base: Path) -> Plan:
    """Paths count from ``base``. A plan from Python may hold ``Strategy`` objects."""
    given = record.get("strategies")
    listed = list(given) if isinstance(given, list | tuple) else [given]
    made = {k: make_strategy(item, {}) for k, item in enumerate(listed) if isinstance(item, Strategy)}
    if made:
        record = {**record, "strategies": [made[k].name if k in made else item for k, item in enumerate(listed)]}
    record = convert_table(msgspec.to_builtins(dict(record), enc_hook=_as_toml), _SWEEP, "a sweep")
    studies = [_study(item, base) for item in _tables(record, "studies", "data")]
    if len({study.name for study in studies}) < len(studies):
        raise InputError(f"the studies are named {listing(study.name for study in studies)}. Give each its own name.")
    tables = enumerate(_tables(record, "strategies", "name"))
    strategies = [one for k, table in tables for one in ([made[k]] if k in made else _settings(table, base))]
    options = GridOptions(**{key: record[key] for key in declared(GridOptions) if key in record})
    sizes, seeds = as_sizes(record.get("sizes")), record.get("seeds", 1)
    seeds = range(seeds) if isinstance(seeds, int) else _values(seeds)
    return Plan(studies, distinct(strategies), sizes, seeds, options)


def as_sizes(sizes: Any) -> list[int | None]:
    """One or several, as a ``Grid`` takes them, which checks them."""
    several = sizes if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
    return list(dict.fromkeys(None if size == OWN_SIZE else size for size in several))


def _as_toml(value: object) -> object:
    """A plan from Python may hold paths and ranges."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.generic):
        return value.item()
    return list(value) if isinstance(value, Iterable) else str(value)


def _converted(table: Mapping[str, Any], shapes: Mapping[str, Shape], owner: str) -> dict[str, Any]:
    for key in table.keys() & _SWEEP.keys():
        known_key(key, shapes, owner, " A sweep's own keys must stand above the first [[table]].")
    return convert_table(table, shapes, owner, lambda key: f"{owner}'s {key}")


def _values(value: Any) -> list[Any]:
    """One value or a list, without repeats."""
    return list(dict.fromkeys(value if isinstance(value, list) else [value]))


def _tables(record: Mapping[str, Any], key: str, main: str) -> list[Mapping[str, Any]]:
    """Plain text stands for a table that has only its main key."""
    if key not in record:
        raise InputError(f"a sweep needs at least one [[{key}]] table.")
    items = record[key] if isinstance(record[key], list) else [record[key]]
    return [{main: item} if isinstance(item, str) else item for item in items]


def _paths(value: str | list[str], base: Path) -> list[Path]:
    """A name that matches nothing is kept, for the reader to say so."""
    paths = []
    for name in _values(value):
        literal, pattern = path_from(base, name), expanduser(name)  # noqa: PTH111 (Path drops a final slash)
        found = [] if literal.exists() else sorted(glob.glob(pattern, root_dir=base))  # noqa: PTH207 (may be absolute)
        paths += [base / match for match in found] or [literal]
    return paths


def _study(table: Mapping[str, Any], base: Path) -> StudyPlan:
    table = _converted(table, _STUDY, "a study")
    if "data" not in table:
        raise InputError("a study needs data: a cohort folder, or a list of them.")
    for key, value in table.items():
        if _STUDY[key] in (_PATHS, _ONE_PATH) and (key, value) != ("platform", NO_PLATFORM):
            table[key] = paths = _paths(value, base)
            if _STUDY[key] is _ONE_PATH:
                if len(paths) > 1:
                    raise InputError(f"a study's {key} must be one path, not {listing(paths)}.")
                table[key] = paths[0]
        elif key in LIST_OPTIONS:
            table[key] = _gene_list(value, base) if isinstance(value, str) else _values(value)
    data, adjust = table.pop("data"), table.pop("adjust", None)
    return StudyPlan(str(table.pop("name", _study_name(data))), data, table, adjust)


def _gene_list(value: str, base: Path) -> str | Path:
    file = path_from(base, value)
    return file if names_a_panel_file(str(file)) else value


def _study_name(data: Sequence[Path]) -> str:
    """The name of its one path, or of the folder that holds the first of several."""
    first = data[0].absolute()
    return (first if len(data) == 1 else first.parent).name or "study"


def _settings(table: Mapping[str, Any], base: Path) -> list[Strategy]:
    """Every combination of the options that are lists."""
    if Selector.name in table or table.get("name") == Selector.name:
        return _selectors(table)
    if not isinstance(name := table.get("name"), str):
        raise InputError('a strategy needs a name, such as name = "rdfs".')
    options = declared(strategy_class(name))
    shapes = {"name": TEXT} | {key: _axis_shape(one) for key, one in options.items()}
    table = _converted(table, shapes, f"the strategy {name}")
    axes = {key: _axis(options[key], value) for key, value in table.items() if key != "name"}
    if name == FixedPanel.name and "panel" in axes:
        axes["panel"] = [panel for value in axes["panel"] for panel in each_panel(_gene_list(str(value), base))]
    if (count := math.prod(map(len, axes.values()))) > MAX_SETTINGS:
        raise InputError(f"{name} has {count:,} settings, and the limit is {MAX_SETTINGS:,}. Split the sweep.")
    return [make_strategy(name, dict(zip(axes, values, strict=True))) for values in product(*axes.values())]


def _selectors(table: Mapping[str, Any]) -> list[Strategy]:
    table = _converted(table, _SELECTOR, "a selector")
    if Selector.name not in table:
        raise InputError("a selector needs its import path, such as selector = 'sklearn.feature_selection.RFE'.")
    estimators = estimators_from({**table.get("parameters", {}), IMPORT: table[Selector.name]}, MAX_SETTINGS)
    name = None if table.get("name") == Selector.name else table.get("name")
    return [from_selector(estimator, name) for estimator in estimators]


def _axis_shape(option: Option) -> Shape:
    """An option that has limits, or that takes several types, checks its own values."""
    kind = option.value_type
    if option.check or option.kind or kind is None:
        return _VALUES
    item = SHAPES[get_args(kind)[0] if get_origin(kind) else kind]
    if get_origin(kind):
        nested = GenericAlias(list, item.type | GenericAlias(list, item.type))
        return Shape(nested, f"a list, or a list of lists, each item {item.words}")
    return one_or_more(item.type, f"{item.words}, or a list of one or more")


def _axis(option: Option, value: Any) -> list[Any]:
    """The values to try. An option that is itself a list has several only in a list of lists."""
    if not get_origin(option.value_type):
        return _values(value)
    lists = value if value and all(isinstance(item, list) for item in value) else [value]
    return [tuple(one) if isinstance(option.default, tuple) else one for one in lists]
