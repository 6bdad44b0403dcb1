"""Everything that needs a CUDA card, from a tree that is not installed: ``python -m bench.gpu [steps]``."""

import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import time
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).parent.parent
STEP_SECONDS = 570
"""A step is stopped here, so that it reports within a borrowed machine's ten minutes."""
_PACKAGES = re.compile(
    r"numpy|scipy|numba|numba.cuda|llvmlite|pytest|cupy.*|cuml.*|cuda.(core|bindings)|nvidia.nv\w+.*"
)
_SELF_CHECK = "import genesift; card = genesift.devices()[1]; print(card); assert card.usable"
_TEST_FILES = {
    "pc1": "descend|pc1",
    "forests": "kernels/test_forest",
    "probit": "kernels/test_probit",
    "kernels": "kernels/",
}
"""Each file goes to the first step whose pattern its path holds, and the rest to one for the engine."""
_BENCHMARKS = ("descents", "subsets", "forests", "probit", "series", "wide", "commands")


def _test_steps():
    """Only the files with a test that takes a device. The others may need packages that a GPU machine lacks."""
    wanted = re.compile(r"mark\.gpu|def test_\w+\([^)]*\bdevice\b")
    # Other versions of the libraries may warn of other things, which is no reason to stop here.
    command = [sys.executable, "-m", "pytest", "-m", "gpu", "--require-gpu", "-q", "-W", "default"]
    steps = {name: list(command) for name in (*_TEST_FILES, "engine")}
    for path in sorted(ROOT.glob("tests/**/test_*.py")):
        if wanted.search(path.read_text(encoding="utf-8")):
            file = path.relative_to(ROOT).as_posix()
            steps[next((name for name, part in _TEST_FILES.items() if re.search(part, file)), "engine")].append(file)
    return {f"tests-{name}": step for name, step in steps.items()}


def steps():
    """The first compiles every kernel for the card and for the CPU, and the others find them on disk."""
    self_check = [sys.executable, "-c", _SELF_CHECK]
    sanitizer = ["compute-sanitizer", "--error-exitcode", "1", "--tool"]
    return {
        "check": self_check,
        **_test_steps(),
        **{f"sanitizer-{tool}": [*sanitizer, tool, *self_check] for tool in ("memcheck", "synccheck")},
        **{f"bench-{name}": [sys.executable, "-m", "bench", "--device", "cuda", name] for name in _BENCHMARKS},
    }


def versions():
    packages = {f"{one.name} {one.version}" for one in distributions() if _PACKAGES.fullmatch(one.name.lower())}
    cards = "nvidia-smi is not on the PATH"
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version,memory.total", "--format=csv"]
        cards = subprocess.run(query, capture_output=True, text=True).stdout.strip() or "nvidia-smi found no card"
    return f"Python {platform.python_version()}, {', '.join(sorted(packages, key=str.lower))}\n{cards}"


def missing_compiler():
    """What no kernel can be compiled without, if it is missing."""
    try:
        import numba_cuda  # noqa: F401
        from numba.cuda.cudadrv.libs import get_libdevice
    except ImportError as error:
        return f'The CUDA compiler cannot be imported ({error}). Run pip install "numba-cuda[cu13]".'
    if not (path := get_libdevice()) or not Path(path).is_file():
        return (
            'libdevice is missing, so no kernel can be compiled. Run pip install "numba-cuda[cu13]", or [cu12] where '
            "nvidia-smi shows CUDA 12; or set CUDA_HOME to a toolkit that has nvvm/libdevice."
        )
    return None


def outcome(command, seconds=STEP_SECONDS):
    if not shutil.which(command[0]):
        return f"not run: {command[0]} is not on the PATH"
    path = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
    environment, start = os.environ | {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1"}, time.perf_counter()
    with subprocess.Popen(command, cwd=ROOT, env=environment, start_new_session=True) as step:
        try:
            return f"{'FAILED' if step.wait(seconds) else 'passed'} in {time.perf_counter() - start:.0f} s"
        except subprocess.TimeoutExpired:
            return f"FAILED to end within {seconds} s"
        finally:
            if step.poll() is None:
                os.killpg(step.pid, signal.SIGKILL)


def main(names):
    """A name is that of a step, or what several have before their hyphen."""
    known = steps()
    named = [[step for step in known if name in (step, step.partition("-")[0])] for name in names or known]
    if not all(named):
        return f"The steps are {', '.join(known)}."
    print(versions(), flush=True)
    if missing := missing_compiler():
        return missing
    outcomes = {}
    for step in dict.fromkeys(step for some in named for step in some):
        outcomes[step] = outcome(known[step])
        print(f"{step}: {outcomes[step]}", flush=True)
    failed = [step for step, said in outcomes.items() if said.startswith("FAILED")]
    return f"Failed: {', '.join(failed)}." if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
