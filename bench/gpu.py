"""Everything that needs a CUDA card, from a tree that is not installed: ``python -m bench.gpu [steps]``."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
_SELF_CHECK = "import genesift; card = genesift.devices()[1]; print(card); assert card.usable"
_KERNELS = ("descents", "subsets", "forests", "probit", "series", "wide", "commands")


def _gpu_tests():
    """The files with a test that takes a device. The others may need packages that a GPU machine lacks."""
    wanted = re.compile(r"mark\.gpu|def test_\w+\([^)]*\bdevice\b")
    return [path for path in sorted(ROOT.glob("tests/**/test_*.py")) if wanted.search(path.read_text(encoding="utf-8"))]


def _sanitizer(tool):
    return ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", sys.executable, "-c", _SELF_CHECK]


STEPS = {
    # Other versions of the libraries may warn of other things, which is no reason to stop here.
    "tests": [[sys.executable, "-m", "pytest", "-m", "gpu", "--require-gpu", "-q", "-W", "default", *_gpu_tests()]],
    "sanitizer": [_sanitizer(tool) for tool in ("memcheck", "synccheck")],
    "bench": [[sys.executable, "-m", "bench", "--device", "cuda", *_KERNELS]],
}


def main(names):
    if not set(names) <= set(STEPS):
        return f"The steps are {', '.join(STEPS)}."
    path = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1"}
    outcomes = {}
    for name in names or STEPS:
        if not shutil.which(STEPS[name][0][0]):
            outcomes[name] = f"not run: {STEPS[name][0][0]} is not on the PATH"
            continue
        codes = [subprocess.run(command, cwd=ROOT, env=environment).returncode for command in STEPS[name]]
        outcomes[name] = "FAILED" if any(codes) else "passed"
    print(*(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    return int("FAILED" in outcomes.values())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
