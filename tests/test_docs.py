"""The manual's commands and examples run, page by page, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config

import genesift
from genesift.engine.methods import registry
from scripts import build_reference
from tests.manual_files import MAKERS

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))}
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.DOTALL | re.MULTILINE)
MAX_WORDS = 28_000
NEEDS_A_NETWORK_OR_A_GPU = re.compile(r"^genesift fetch |--device cuda")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual") / "demo-run"
    genesift.demo(out=folder)
    return folder


def commands(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith("genesift ") and not NEEDS_A_NETWORK_OR_A_GPU.search(line)]


def runs_something(text):
    return any(kind == "python" or commands(block) for kind, block in BLOCK.findall(text))


@pytest.mark.parametrize("page", [path for path in PAGES if runs_something(PAGES[path])], ids=lambda path: path.name)
def test_examples_run(page, demo, tmp_path, monkeypatch):
    """A TOML block whose first line is a comment with a file's name is saved under that name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_added", {})
    (tmp_path / "demo-run").symlink_to(demo)
    MAKERS.get(page.name, id)(tmp_path)
    for kind, block in BLOCK.findall(PAGES[page]):
        if kind == "python":
            exec(block, {})
        elif kind == "toml" and (named := re.match(r"# (\S+\.toml)\n", block)):
            Path(named[1]).write_text(block, encoding="utf-8")
        for command in commands(block) if kind == "sh" else ():
            line = command.replace("genesift", f'"{sys.executable}" -m genesift.cli', 1)
            done = subprocess.run(line, shell=True, capture_output=True, text=True)
            assert done.returncode == 0, f"{command}\n{done.stderr}"


def anchors(text):
    headings = re.findall(r"^#+ (.*)$", BLOCK.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links():
    for path, text in PAGES.items():
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
            target = (path.parent / file).resolve() if file else path
            assert target.exists(), f"{path.name} links to {file}"
            assert not anchor or anchor in anchors(PAGES[target.resolve()]), f"{path.name} links to {file}#{anchor}"


def test_the_site_builds_with_every_page(tmp_path):
    """It is strict, so a page that its navigation lacks, or a broken link, fails it."""
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(tmp_path)))
    index = PAGES[ROOT / "docs/index.md"]
    assert [path.name for path in PAGES if f"{path.name})" not in index] == ["README.md", "index.md"]
    assert len(list(tmp_path.glob("**/*.html"))) >= len(PAGES) - 1


@pytest.mark.parametrize("file", build_reference.PAGES)
def test_the_generated_reference_is_current(file):
    assert PAGES[build_reference.FOLDER / file] == build_reference.PAGES[file](), "run make docs"


def test_the_manual_stays_short():
    written = (text for path, text in PAGES.items() if path.parent != build_reference.FOLDER)
    assert sum(len(re.findall(r"\S*\w\S*", text)) for text in written) <= MAX_WORDS
