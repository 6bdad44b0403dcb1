"""study.toml: a list of cohorts, with the options in which they differ."""

from os.path import exists
from pathlib import Path
from typing import Any, NamedTuple

from genesift.engine.errors import InputError
from genesift.engine.names import quoted
from genesift.engine.readers.toml_files import known_key, path_from, read_toml
from genesift.engine.studies.labels import as_labels
from genesift.engine.studies.probes import NO_PLATFORM
from genesift.engine.studies.value_scale import SCALES

STUDY_FILE = "study.toml"

_SHARED_KEYS = ("case", "control", "label", "cohort", "patient", "patient_pattern", "platform", "scale")
_COHORT_KEYS = ("path", "name", "samples", *_SHARED_KEYS)
_PATH_KEYS = ("path", "samples", "platform")


class StudyFile(NamedTuple):
    shared: dict[str, Any]
    """Options of ``read_study``, for every cohort that does not give its own."""
    cohorts: list[dict[str, Any]]
    """Each has a ``path``. Paths are resolved, and labels are tuples."""


def read_study_file(path: Path) -> StudyFile:
    document = read_toml(path)
    entries = document.pop("cohorts", None)
    if not (isinstance(entries, list) and entries and all(isinstance(entry, dict) for entry in entries)):
        raise InputError(f"{path} lists no cohorts. Start each with a line [[cohorts]], and give it a path.")
    cohorts = [_options(path, entry, _COHORT_KEYS, f"cohort {k}") for k, entry in enumerate(entries, 1)]
    if lacking := [k for k, cohort in enumerate(cohorts, 1) if "path" not in cohort]:
        raise InputError(f"{path}: cohort {lacking[0]} has no path. Give it that of its folder or expression file.")
    return StudyFile(_options(path, document, _SHARED_KEYS, "the top of the file"), cohorts)


def _options(path: Path, table: dict[str, Any], keys: tuple[str, ...], where: str) -> dict[str, Any]:
    options = {}
    for written, value in table.items():
        key = known_key(written, keys, f"{path}: {where}")
        options[key] = _value(path, key, value, f"{path}: {key} in {where}")
    return options


def _value(path: Path, key: str, value: Any, place: str) -> Any:
    if key in ("case", "control"):
        labels = value if isinstance(value, list) else [value]
        if not labels or not all(isinstance(label, str | int) and label != "" for label in labels):
            raise InputError(f"{place} must be a label or a list of labels, such as 'tumour' or ['I', 'II'].")
        return as_labels(labels)
    if not (isinstance(value, str) and value):
        raise InputError(f"{place} must be text in quotes, not {quoted(value)}.")
    if key == "scale" and value not in SCALES:
        raise InputError(f"{place} must be one of {', '.join(SCALES)}, not {quoted(value)}.")
    if key not in _PATH_KEYS or (key, value) == ("platform", NO_PLATFORM):
        return value
    if not exists(file := path_from(path.parent, value)):  # noqa: PTH110 (Path raises on odd names)
        raise InputError(f"{place} is {quoted(value)}, but {file} does not exist. Paths start from the file's folder.")
    return file
