"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import genesift

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def test_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    genesift.demo(out="demo-run")
    for text in PAGES.values():
        for command in re.findall(r"^genesift (.*demo-run.*)$", text, re.MULTILINE):
            subprocess.run(f'"{sys.executable}" -m genesift.cli {command}', shell=True, check=True)
        for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
            exec(code, {})
    assert (tmp_path / "new" / "predictions.csv").exists()


def test_links():
    for path, text in PAGES.items():
        for target in re.findall(r"\]\(([^)#]+)", text):
            assert (path.parent / target).exists(), f"{path.name} links to {target}"
