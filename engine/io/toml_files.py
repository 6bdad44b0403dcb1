"""TOML files, whose keys and values are checked against the declared options."""

import tomllib
from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from os.path import expanduser
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from genesift.engine.errors import InputError
from genesift.engine.names import listing, quoted
from genesift.engine.options.declaration import declared

MAX_BYTES = 16 << 20
CLASS_OPTIONS = ("case", "control", "classes")
_Text = Annotated[str, msgspec.Meta(min_length=1)]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size <= MAX_BYTES:
            return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Give the path of a TOML file.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not TOML in UTF-8 ({error}). Correct it; text values need quotes, as in 'tumour'."
        ) from None
    raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, which is the limit for a TOML file. Check that it is one.")


def known_key(written: object, known: Collection[str], owner: str, hint: str = "") -> str:
    """A key may have hyphens for underscores, as on the command line. ``hint`` ends the error for any other."""
    key = str(written).replace("-", "_")
    if key not in known:
        near = get_close_matches(key.lower(), known, 1)
        fix = f"Did you mean {quoted(near[0])}?" if near else f"The keys are {listing(known, len(known))}."
        raise InputError(f"{owner} takes no key {quoted(written)}. {fix}{hint}")
    return key


class Shape(NamedTuple):
    """What a key may hold: a type for msgspec, and the same in words."""

    type: Any
    words: str


def one_or_more(item: Any, words: str) -> Shape:
    return Shape(item | Annotated[list[item], msgspec.Meta(min_length=1)], words)


TEXT = Shape(_Text, "text in quotes")
SHAPES: dict[Any, Shape] = {
    bool: Shape(bool, "true or false"),
    int: Shape(int, "a whole number"),
    float: Shape(int | float, "a number"),
    str: TEXT,
    Path: TEXT,
    list[Path]: one_or_more(_Text, "a path in quotes, or a list of them"),
    list[str]: one_or_more(_Text | int | bool, "a label or a list of labels, such as 'tumour' or ['I', 'II']"),
}
"""By an option's ``value_type``."""


def shapes_of(*groups: type) -> dict[str, Shape]:
    """The keys that these groups of options have in a TOML table."""
    return {name: SHAPES[one.value_type] for group in groups for name, one in declared(group).items()}


def convert_table(
    table: Mapping[str, Any], shapes: Mapping[str, Shape], owner: str, place: Callable[[str], str] = str
) -> dict[str, Any]:
    """The table with checked keys and values. Errors call it ``owner``, and one of its keys ``place(key)``."""
    converted = {}
    for written, value in table.items():
        key = known_key(written, shapes, owner)
        try:
            converted[key] = msgspec.convert(value, shapes[key].type)
        except msgspec.ValidationError:
            raise InputError(f"{place(key)} must be {shapes[key].words}, not {quoted(value)}.") from None
    return converted


def path_from(folder: Path, written: str) -> Path:
    return folder / expanduser(written)  # noqa: PTH111 (Path raises on an unknown user)
