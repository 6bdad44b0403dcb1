"""The signature that ``predict`` and ``associate`` are given."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

from genesift.engine.errors import InputError
from genesift.engine.readers.paths import IN_MEMORY, as_setting, input_file
from genesift.engine.signatures.files import holds_signature, read_signature, signature_path
from genesift.engine.signatures.signature import Signature
from genesift.engine.studies.study import InputFile


class Locked(NamedTuple):
    signature: Signature
    setting: str
    """How summary.json names it."""
    inputs: list[InputFile]


def as_locked(given: Signature | str | PathLike[str], out: str | PathLike[str] | None) -> Locked:
    if isinstance(given, Signature):
        locked = Locked(given, IN_MEMORY, [])
    else:
        path = signature_path(given)
        locked = Locked(read_signature(path), as_setting(path)[0], [input_file(path)])
    if out is not None and holds_signature(Path(out), locked.signature):
        raise InputError(f"{out} holds the signature, which is an input, and is kept as it is. Choose another --out.")
    return locked
