"""Runs a command in a folder, and then prints the seconds that it spent in compiled kernels."""

import os
import sys
import time
from importlib import import_module

from genesift.cli.app import app

_KINDS = {"cpu": ("cpu", "CpuDevice"), "cuda": ("cuda", "CudaDevice")}


def main(folder, *arguments):
    spent = []
    if "--device" in arguments:
        module, name = _KINDS[arguments[arguments.index("--device") + 1]]
        device = getattr(import_module(f"genesift.kernels.devices.{module}"), name)
        run = device.run

        def timed(*given, **options):
            start = time.perf_counter()
            run(*given, **options)
            spent.append(time.perf_counter() - start)

        device.run = timed
    os.chdir(folder)
    failed = app(list(arguments), standalone_mode=False)
    print(sum(spent))
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
