"""What a study file and a sweep's file share: loading TOML, and naming a key that is not known."""

import tomllib
from collections.abc import Collection
from difflib import get_close_matches
from os.path import expanduser
from pathlib import Path
from typing import Any

from genesift.engine.errors import InputError
from genesift.engine.names import listing, quoted

MAX_BYTES = 16 << 20


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size <= MAX_BYTES:
            return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Give the path of a TOML file.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8 ({error}). Mend it; text goes in single quotes.") from None
    raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, which is the limit for a TOML file. Check that it is one.")


def known_key(written: object, known: Collection[str], owner: str, hint: str = "") -> str:
    """A key may have hyphens for underscores, as on the command line. ``hint`` ends the error for any other."""
    key = str(written).replace("-", "_")
    if key not in known:
        near = get_close_matches(key.lower(), known, 1)
        fix = f"Did you mean {quoted(near[0])}?" if near else f"The keys are {listing(known, len(known))}."
        raise InputError(f"{owner} takes no key {quoted(written)}. {fix}{hint}")
    return key


def path_from(folder: Path, written: str) -> Path:
    return folder / expanduser(written)  # noqa: PTH111 (Path raises on an unknown user)
