import re
from pathlib import Path

import pytest

import genesift

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    ("layer", "forbidden"), [("kernels", "genesift.engine|genesift.cli|pandas"), ("engine", "genesift.cli|typer")]
)
def test_layers_import_one_way(layer, forbidden):
    pattern = re.compile(rf"^\s*(from|import) ({forbidden})", re.MULTILINE)
    assert [
        path.name for path in (ROOT / layer).rglob("*.py") if pattern.search(path.read_text(encoding="utf-8"))
    ] == []


def test_every_public_name_resolves_and_is_documented():
    assert sorted(name for names in genesift._MODULES.values() for name in names) == sorted(genesift.__all__)
    for name in genesift.__all__:
        assert getattr(genesift, name).__doc__
