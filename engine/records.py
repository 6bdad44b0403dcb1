"""How typed results become the plain JSON of summary.json. A result's fields are named as its keys there."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import field, fields, is_dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

Json: TypeAlias = "dict[str, Json] | list[Json] | str | int | float | None"
_OPTIONAL, _INLINE, _UNRECORDED = "optional", "inline", "unrecorded"
_METRIC = re.compile(r"(?<![a-z])metric(?![a-z])")
_named_for_metric: set[type] = set()
T = TypeVar("T", bound=type)


class Estimate(NamedTuple):
    """A value with its 95% interval, or NaN if undefined. A field ``x`` is recorded as ``x`` and ``x_interval``."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @property
    def defined(self) -> bool:
        return not math.isnan(self.value)


def optional() -> Any:
    """A dataclass field that defaults to None, and then has no key."""
    return field(default=None, metadata={_OPTIONAL: True})


def inline() -> Any:
    """A field whose own keys stand among its owner's. None has no keys."""
    return field(metadata={_INLINE: True})


def unrecorded() -> Any:
    """A field that only reports use, such as a table or an array."""
    return field(repr=False, metadata={_UNRECORDED: True})


def named_for_metric(kind: T) -> T:
    """In the keys of this class and its subclasses, the word ``metric`` becomes the outcome's, such as ``auc``."""
    _named_for_metric.add(kind)
    return kind


def as_record(result: object, metric: str = "auc") -> dict[str, Json]:
    """A dataclass, a named tuple or a mapping as a JSON object."""
    record: dict[str, Json] = {}
    for name, value in _items(result, metric):
        if isinstance(value, Estimate):
            record[name] = as_plain(value.value)
            record[f"{name}_interval"] = as_plain([value.low, value.high]) if value.defined else None
        else:
            record[name] = as_plain(value, metric)
    return record


def as_plain(value: Any, metric: str = "auc") -> Json:
    """Only what JSON holds: no NumPy types, and null for NaN and infinity."""
    if is_dataclass(value) or isinstance(value, Mapping) or hasattr(value, "_asdict"):
        return as_record(value, metric)
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [as_plain(item, metric) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def _items(result: Any, metric: str) -> Iterator[tuple[str, object]]:
    renames = not _named_for_metric.isdisjoint(type(result).__mro__)
    return ((_METRIC.sub(metric, name) if renames else name, value) for name, value in _fields(result, metric))


def _fields(result: Any, metric: str) -> Iterator[tuple[str, object]]:
    if not is_dataclass(result):
        yield from (result if isinstance(result, Mapping) else result._asdict()).items()
        return
    for one in fields(result):
        value = getattr(result, one.name)
        if _INLINE in one.metadata:
            yield from () if value is None else _items(value, metric)
        elif not (_UNRECORDED in one.metadata or (_OPTIONAL in one.metadata and value is None)):
            yield one.name, value
