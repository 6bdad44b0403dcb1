"""``normalize``: raw microarray files to a table of log2 expression."""

from pathlib import Path

import pandas as pd

from genesift.engine.api.command import command
from genesift.engine.api.options import NormalizeOptions
from genesift.engine.data.study import Study
from genesift.engine.errors import InputError
from genesift.engine.io.arrays.files import (
    AFFYMETRIX,
    AGILENT,
    Arrays,
    affymetrix_arrays,
    agilent_arrays,
    check_samples,
    find_files,
    illumina_arrays,
    maker_of,
)
from genesift.engine.io.arrays.rma import box_table, outlier_cautions, rma
from genesift.engine.io.files import as_paths, as_setting, input_file
from genesift.engine.names import counted
from genesift.engine.options.groups import OnePath
from genesift.engine.reporting.normalize import MEDIAN_POLISH, STEPS, Normalization, NormalizeResult
from genesift.engine.reporting.result import describe_run
from genesift.kernels.devices.cpu import CpuDevice

MAX_THREADS = 8
"""Each holds a whole file in memory."""
FEW_PROBES = 1_000


@command(NormalizeOptions)
def normalize(options: NormalizeOptions) -> NormalizeResult:
    """Full RMA for Affymetrix arrays; RMA background, quantile normalisation and log2 for Agilent and Illumina.

    With a ``samples.csv`` added, the folder ``out`` is a cohort.
    """
    data, cdf = as_paths(options.data), options.cdf
    files = find_files(data)
    maker = maker_of(files)
    arrays = _open_arrays(maker, files, cdf, options.chip, options.channel)
    check_samples(arrays.samples, arrays.files)
    device = CpuDevice(min(CpuDevice().threads, MAX_THREADS))
    values, backgrounds, raw_boxes = rma(arrays, device.threads, options.progress)
    values, features = values[:, ~arrays.controls], arrays.features[~arrays.controls]
    boxes = box_table(arrays.samples, raw_boxes, values)

    found = Normalization(maker, [*STEPS, *[MEDIAN_POLISH] * (maker == AFFYMETRIX)], arrays.samples, len(features))
    cautions = [*arrays.cautions, *_size_cautions(arrays), *outlier_cautions(boxes)]
    run = describe_run(
        options,
        Study((), notes=tuple(arrays.notes), cautions=tuple(cautions)),
        options.settings | {"data": as_setting(data), "cdf": as_setting(cdf)[0] if cdf else None},
        device.description,
        map(input_file, [*files, Path(cdf)] if cdf else files),
        libraries=("numpy", "scipy", "pyarrow"),
    )
    fits = pd.DataFrame(backgrounds, columns=["background_mean", "background_sd", "signal_mean"])
    sources = pd.DataFrame({"sample": arrays.samples, "file": [path.name for path in arrays.files]}, dtype=object)
    expression = pd.DataFrame(values, pd.Index(arrays.samples, name="sample"), features.rename("probe"), copy=False)
    return NormalizeResult(found, run, {"arrays.csv": sources.join(fits), "boxplots.csv": boxes}, expression)


def _open_arrays(maker: str, files: list[Path], cdf: OnePath | None, chip: str | None, channel: str | None) -> Arrays:
    for option, value, user in (("cdf", cdf, AFFYMETRIX), ("chip", chip, AFFYMETRIX), ("channel", channel, AGILENT)):
        if value is not None and maker != user:
            raise InputError(f"--{option} is for {user} arrays, but {files[0]} is from {maker}. Leave it out.")
    if maker != AFFYMETRIX:
        return agilent_arrays(files, channel) if maker == AGILENT else illumina_arrays(files)
    if cdf is None:
        raise InputError(f"{files[0]} is a CEL file, which does not contain the probe layout. Give its chip's --cdf.")
    return affymetrix_arrays(files, Path(cdf), chip)


def _size_cautions(arrays: Arrays) -> list[str]:
    probes = int(arrays.sizes.sum())
    few = f"A background estimated from {counted(probes, 'probe')} is imprecise. Check that the files are complete."
    alone = "A single array cannot be quantile-normalised. Give all arrays of a cohort together."
    return [few] * (probes < FEW_PROBES) + [alone] * (len(arrays.samples) == 1)
