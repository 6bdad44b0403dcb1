"""Compiled code is kept, and no state of the cache's folders or files stops a run or changes a result."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import sys, numba
from genesift.kernels.devices.disk_cache import cached_on_disk

@cached_on_disk
@numba.njit
def half(x):
    return x * 0.5 if isinstance(x, float) else x // 2

print(half(eval(sys.argv[1])))
"""
COMPILING, NOT_KEPT = "Compiling for this machine", "Set NUMBA_CACHE_DIR"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the folders are Linux's")


@pytest.fixture
def start(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "tmp").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.endswith(("CACHE_DIR", "CACHE_HOME"))}
    environment |= {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "tmp")}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": tmp_path}
    return lambda x="7": subprocess.Popen([sys.executable, tmp_path / "program.py", x], env=environment, **options)


def said(process, answer="3"):
    output, errors = process.communicate(timeout=200)
    assert (process.returncode, output.strip()) == (0, answer), errors
    return [phrase for phrase in (COMPILING, NOT_KEPT) if phrase in errors]


def test_damaged_and_stale_files_are_compiled_again(start, tmp_path):
    assert (said(start()), said(start())) == ([COMPILING], [])
    (file,) = (tmp_path / "__pycache__").iterdir()
    whole = file.read_bytes()
    machine_code = whole.index(b"\x7fELF") + 64
    for damaged in (whole[:10], whole[:machine_code] + bytes(64) + whole[machine_code + 64 :]):
        file.write_bytes(damaged)
        assert said(start()) == [COMPILING]
    assert said(start()) == []
    (tmp_path / "program.py").write_text(PROGRAM.replace("// 2", "// 7"))
    assert said(start(), "1") == [COMPILING]
    assert list((tmp_path / "__pycache__").iterdir()) == [file]


def test_processes_that_compile_at_once_keep_their_own_signatures(start):
    answers = [("7", "3"), ("7.0", "3.5")]
    for process, answer in [(start(x), answer) for x, answer in 2 * answers]:
        assert NOT_KEPT not in said(process, answer)
    assert [said(start(x), answer) for x, answer in answers] == [[], []]


@pytest.mark.parametrize(("blocked", "used"), [(["__pycache__"], "home"), (["__pycache__", "home"], "tmp")])
def test_the_next_folder_is_used_where_one_cannot_be_written(start, tmp_path, blocked, used):
    for name in blocked:
        # A file in a folder's place stops root too.
        (tmp_path / name).touch()
    assert (said(start()), said(start())) == ([COMPILING], [])
    assert len(list((tmp_path / used).rglob("*.nbc"))) == 1


def test_a_user_whom_the_system_does_not_know(start, tmp_path):
    (tmp_path / "__pycache__").touch()
    (tmp_path / "program.py").write_text("import os; os.path.expanduser = lambda path: path" + PROGRAM)
    assert said(start()) == [COMPILING]
    assert [path.relative_to(tmp_path).parts[0] for path in tmp_path.rglob("*.nbc")] == ["tmp"]


def test_a_temporary_folder_that_others_can_write_to_is_not_used(start, tmp_path):
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    shared = tmp_path / "tmp" / f"genesift-{os.geteuid()}"
    shared.mkdir()
    shared.chmod(0o777)
    assert said(start()) == [COMPILING, NOT_KEPT]
    assert not list(shared.iterdir())
