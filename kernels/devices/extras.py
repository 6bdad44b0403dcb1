"""How to install one of genesift's extras."""

import re
from importlib.metadata import PackageNotFoundError, requires


def how_to_install(extra: str) -> str:
    """genesift is in no package index, so the way that needs no clone names the extra's own packages."""
    try:
        lines = requires("genesift") or []
    except PackageNotFoundError:
        lines = []
    packages = [f'"{line.partition(";")[0].strip()}"' for line in lines if re.search(f"extra == .{extra}.$", line)]
    in_a_clone = f'In a clone of genesift, run pip install ".[{extra}]"'
    return f"{in_a_clone}; or anywhere, pip install {' '.join(packages)}" if packages else in_a_clone
