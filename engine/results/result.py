"""What every command returns: a summary, tables, and the means to show and save them."""

import json
import math
import platform
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

import genesift
from genesift.engine.reports.blocks import Block, as_html
from genesift.engine.results.folder import SUMMARY, Content, write_folder
from genesift.engine.spreadsheets import guarded
from genesift.engine.studies.study import CASE, InputFile, Study

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "pyarrow")


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    summary: dict[str, Any]
    """The content of summary.json."""
    tables: dict[str, pd.DataFrame]
    """The CSV files, by name."""

    _study_folders: ClassVar[tuple[str, ...]] = ()
    """Subfolders that are read as a whole, and so must hold no cohort but this result's."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(tables={list(self.tables)}, summary keys={list(self.summary)})"

    @abstractmethod
    def report(self) -> list[Block]:
        """The result in words and small tables."""

    def _other_files(self) -> Mapping[str, Content]:
        return {}

    def save(self, out: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the result files into a folder. Those of an earlier run are replaced only with ``overwrite``."""
        command = self.summary["command"]
        files: dict[str, Content] = {name: as_csv(table) for name, table in self.tables.items()}
        files |= self._other_files()
        files["report.html"] = as_html(f"genesift {command}", self.report())
        files[SUMMARY] = as_json(self.summary | {"files": sorted([*files, SUMMARY])})
        inputs = (Path(file["path"]) for file in self.summary["inputs"])
        write_folder(Path(out), files, overwrite, inputs, self._study_folders)


def as_csv(table: pd.DataFrame) -> str:
    safe = table.rename(columns=guarded)
    for name in safe.columns[[not pd.api.types.is_numeric_dtype(kind) for kind in safe.dtypes]]:
        safe[name] = safe[name].map(guarded, na_action="ignore")
    return safe.to_csv(index=False, float_format="%.12g", lineterminator="\n")


def as_json(record: dict[str, Any]) -> str:
    return json.dumps(record, indent=2, allow_nan=False) + "\n"


def _plain(value: Any) -> Any:
    """Only what JSON holds: no NumPy types, and null for NaN and infinity."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def describe_study(study: Study) -> dict[str, Any]:
    cohorts = [
        {
            "cohort": cohort.name,
            "samples": len(cohort),
            "cases": (cohort.y == CASE).sum(),
            "patients": cohort.samples["patient"].nunique(),
        }
        for cohort in study.cohorts
    ]
    return {"case": study.case, "control": study.control, "samples": len(study), "cohorts": cohorts}


def provenance(inputs: Iterable[InputFile], libraries: Iterable[str]) -> dict[str, Any]:
    return {
        "versions": {"genesift": genesift.__version__, "python": platform.python_version()}
        | {name: version(name) for name in libraries},
        "inputs": [{"path": str(path.absolute()), "sha256": sha256} for path, sha256 in inputs],
    }


def make_summary(
    command: str,
    study: Study,
    findings: dict[str, Any],
    settings: dict[str, Any],
    device: str,
    other_inputs: Iterable[InputFile] = (),
) -> dict[str, Any]:
    """A command's own findings, followed by what is needed to trust and to repeat them."""
    summary: dict[str, Any] = _plain(
        {
            "command": command,
            **findings,
            "cautions": study.cautions,
            "notes": study.notes,
            "study": describe_study(study),
            "settings": dict(study.settings) | settings,
            "device": device,
            **provenance((*study.inputs, *other_inputs), _LIBRARIES),
        }
    )
    return summary
