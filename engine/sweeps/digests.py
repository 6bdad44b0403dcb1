"""What a stored result depends on, as a digest: the data, and the method with its settings."""

import hashlib
import inspect
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import fields, is_dataclass
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from genesift.engine.strategies.base import Strategy
from genesift.engine.studies.study import Cohort, Study

PROCEDURE_VERSION = 1
"""Raised whenever folds, permutations, scaling or thresholds change what a task gives."""


def _pieces(value: Any) -> Iterator[bytes | memoryview]:
    """Bytes that follow from a value's content alone, on any machine."""
    if isinstance(value, Cohort):
        samples = value.samples[["sample", "y", "patient"]]
        yield from _pieces([value.name, value.genes, value.values, samples, value.covariates, value.peaks])
    elif isinstance(value, pd.DataFrame):
        yield from _pieces([[name, column] for name, column in value.items()])
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield repr(value.shape).encode()
        yield np.ascontiguousarray(value, "<f8").reshape(-1).view(np.uint8).data
    elif isinstance(value, np.ndarray | pd.Index | pd.Series):
        numeric = isinstance(value.dtype, np.dtype) and value.dtype.kind in "biuf"
        yield from _pieces(np.asarray(value)) if numeric else [ascii(value.tolist()).encode()]
    elif is_dataclass(value):
        yield from _pieces([getattr(value, field.name) for field in fields(value)])
    elif isinstance(value, Mapping | Set):
        yield from _pieces(sorted(value.items() if isinstance(value, Mapping) else value))
    elif isinstance(value, list | tuple):
        yield f"[{len(value)}".encode()
        for item in value:
            yield from _pieces(item)
    elif isinstance(value, CodeType):
        yield from _pieces([value.co_code, value.co_consts, value.co_names])
    else:
        yield ascii(value.item() if isinstance(value, np.generic) else value).encode() + b","


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(piece)
    return digest.hexdigest()


def study_digest(study: Study) -> str:
    """It leaves out where the data came from, so a study that was moved or reordered is the same study."""
    return _digest([study.cohorts, study.side])


def changed_options(strategy: Strategy) -> dict[str, Any]:
    """Those that differ from the defaults, so that a new option leaves stored results as they are."""
    values = {field.name: (getattr(strategy, field.name), field.default) for field in fields(strategy)}
    return {name: value for name, (value, default) in values.items() if _digest(value) != _digest(default)}


def _own_code(strategy: Strategy) -> list[Any]:
    """What a user wrote of a strategy, who may well edit it and forget its version."""
    code: list[Any] = []
    for kind in type(strategy).__mro__:
        if kind.__module__.split(".")[0] not in ("genesift", "abc", "builtins"):
            code += [member.__code__ for member in vars(kind).values() if inspect.isfunction(member)]
            code += [getattr(strategy, field.name) for field in fields(strategy)]
            with suppress(OSError, TypeError):
                code.append(inspect.getsource(kind))
    return code


def setting_digest(data: str, strategy: Strategy, scaling: str, threshold_rule: str) -> str:
    method = [strategy.name, strategy.version, changed_options(strategy), _own_code(strategy)]
    return _digest([PROCEDURE_VERSION, data, method, scaling, threshold_rule])
