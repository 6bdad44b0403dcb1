"""From the paths that a user gives to raw arrays of one maker, which share their probes and load one at a time."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.io.arrays.affymetrix import CEL_STARTS, Cdf, Cel, read_cdf, read_cel
from genesift.engine.io.arrays.probe_tables import AGILENT_START, Scan, mentions_signals, read_agilent, read_illumina
from genesift.engine.io.files import as_paths, read_start
from genesift.engine.names import column_key, counted, folded, quoted
from genesift.engine.options.groups import Paths
from genesift.kernels.arrays import Bools, Floats, Ints

AFFYMETRIX, AGILENT, ILLUMINA = "Affymetrix", "Agilent", "Illumina"
_CEL_EXTENSION = re.compile(r"\.cel(\.gz)?$", re.IGNORECASE)
_TABLE_EXTENSION = re.compile(r"\.(txt|tsv|csv)(\.gz)?$", re.IGNORECASE)
_START_BYTES = 1 << 16
_ADDITIONS = re.compile(r"^GPL\d+_|[.,].*|_[A-Z][a-z]{1,2}_[A-Z]+\b")
"""What a CDF's name may add to its chip's: GEO's prefix, a revision or an ending, and Brainarray's ``_Hs_ENTREZG``."""


def find_files(data: Paths) -> list[Path]:
    """In the order of their sample ids, so that the order in which they were given changes nothing."""
    paths = as_paths(data)
    if not paths:
        raise InputError("No arrays were given. Name their files, or a folder that holds them.")
    try:
        files = [file for path in paths for file in (_in_folder(path) if path.is_dir() else [path])]
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read ({error.strerror}). Check the path.") from None
    return sorted(files, key=lambda path: (sample_id(path), path))


def _in_folder(folder: Path) -> list[Path]:
    files = [path for path in folder.iterdir() if not path.name.lower().startswith((".", "samples."))]
    for extension in (_CEL_EXTENSION, _TABLE_EXTENSION):
        if found := [path for path in files if extension.search(path.name)]:
            return found
    raise InputError(
        f"{folder} holds no .CEL, .txt, .tsv or .csv files (plain or .gz). Give the folder of the raw files; "
        "if they are in a .tar, unpack it first."
    )


def sample_id(path: Path) -> str:
    name = path.name.encode(errors="replace").decode()
    return (_CEL_EXTENSION if _CEL_EXTENSION.search(name) else _TABLE_EXTENSION).sub("", name).strip()


def maker_of(files: Sequence[Path]) -> str:
    maker = _manufacturer(files[0])
    for path in files[1:]:
        if (other := _manufacturer(path)) != maker:
            raise InputError(f"{files[0]} is from {maker}, but {path} is from {other}. Normalise each kind on its own.")
    return maker


def _manufacturer(path: Path) -> str:
    start = read_start(path, _START_BYTES)
    if start.startswith(CEL_STARTS):
        return AFFYMETRIX
    if start.startswith(AGILENT_START):
        return AGILENT
    if mentions_signals(start.decode("latin-1")):
        return ILLUMINA
    raise InputError(
        f"{path} is not a CEL file, Agilent Feature Extraction file, or Illumina table with AVG_Signal or Detection "
        "Pval columns. Name only raw files, with any CDF after --cdf; a gzipped file's name must end in .gz."
    )


def check_samples(samples: Sequence[str], files: Sequence[Path]) -> None:
    """``files`` has the file of each sample."""
    seen: dict[str, Path] = {}
    for sample, path in zip(samples, files, strict=True):
        if not sample:
            raise InputError(f"{path} holds an array without a name. Name its file or its column after the sample.")
        if folded(sample) in seen:
            raise InputError(
                f"The sample {quoted(sample)} is in {seen[folded(sample)]} and again in {path}. "
                "Give each array once, under a name of its own."
            )
        seen[folded(sample)] = path


@dataclass(frozen=True)
class Arrays:
    samples: list[str]
    files: list[Path]
    """The file of each sample."""
    load: Callable[[int], Floats]
    """A sample's intensities, by its number."""
    features: pd.Index
    sizes: Ints
    """How many probes in a row make up each feature."""
    controls: Bools
    """The features that are normalised with the others, and then left out."""
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


def affymetrix_arrays(files: list[Path], cdf_path: Path, chip: str | None) -> Arrays:
    cdf = read_cdf(cdf_path)

    def load(k: int) -> Floats:
        cel = read_cel(files[k])
        _check_chip(files[k], cel, cdf, chip)
        # A damaged file can hold a signalling NaN, which is reported with the other values that are no numbers.
        with np.errstate(invalid="ignore"):
            return cel.intensities[cdf.cells].astype(np.float64)

    note = f"Left out {counted(cdf.left_out, 'block')} of {cdf_path.name} without perfect-match expression probes."
    samples, controls = [sample_id(path) for path in files], np.zeros(len(cdf.sizes), bool)
    return Arrays(samples, files, load, pd.Index(cdf.probe_sets), cdf.sizes, controls, [note] * bool(cdf.left_out))


def _check_chip(path: Path, cel: Cel, cdf: Cdf, chip: str | None) -> None:
    """``chip`` is the user's word for the chip that the CDF describes."""
    if cel.grid != cdf.grid:
        raise InputError(
            f"{path} is from a different chip than {cdf.path}: {quoted(cel.chip)} has {cel.grid}, and the CDF has "
            f"{cdf.grid}. Give --cdf the CDF of its chip, and normalise each kind of chip on its own."
        )
    if not cel.chip and not chip:
        raise InputError(
            f"{path} does not name its chip. If {cdf.path} is its CDF, say so with --chip {quoted(cdf.chip)}."
        )
    if cel.chip and _key(cel.chip) != _key(chip or cdf.chip):
        raise InputError(
            f"{path} is from the chip {quoted(cel.chip)}, but {cdf.path} is for {quoted(chip or cdf.chip)}. Give "
            "--cdf the CDF of its chip, and normalise each kind of chip on its own. If these are two names for the "
            f"same chip, pass --chip {quoted(cel.chip)}."
        )


def _key(name: str) -> str:
    return column_key(_ADDITIONS.sub("", name))


def agilent_arrays(files: list[Path], channel: str | None) -> Arrays:
    samples = [sample_id(path) for path in files]
    first = read_agilent(files[0], samples[0], channel or "green")

    def load(k: int) -> Floats:
        scan = read_agilent(files[k], samples[k], channel or "green") if k else first
        if scan.two_colour != first.two_colour:
            raise InputError(
                f"Only one of {files[0]} and {files[k]} is a two-colour array. Normalise each kind on its own."
            )
        intensities: Floats = _aligned(scan, files[k], first, files[0])[0]
        return intensities

    if first.controls.all():
        raise InputError(f"{files[0]} holds only control probes, so it may be truncated. Get a complete copy of it.")
    notes = [f"Left out {counted(int(first.controls.sum()), 'control spot')} after normalising."]
    caution = (
        "These are two-colour arrays, and the green channel was used. If the samples are in red, pass --channel red."
    )
    cautions = [caution] * (first.two_colour and not channel)
    sizes = np.ones(len(first.probes), np.int64)
    return Arrays(samples, files, load, first.probes, sizes, first.controls, notes, cautions)


def illumina_arrays(files: list[Path]) -> Arrays:
    scans = [read_illumina(path) for path in files]
    found = [
        (sample, path, intensities)
        for path, scan in zip(files, scans, strict=True)
        for sample, intensities in zip(scan.samples, _aligned(scan, path, scans[0], files[0]), strict=True)
    ]
    found.sort(key=lambda array: array[0])
    # Quantiles need every probe on every array.
    missing = np.array([np.isnan(intensities) for _, _, intensities in found])
    complete, gaps = missing.sum(axis=0) == 0, missing.sum(axis=1)
    if 2 * complete.sum() <= len(complete):
        sample, path, _ = found[gaps.argmax()]
        raise InputError(
            f"{path}: only {complete.sum():,} of {counted(len(complete), 'probe')} have a signal on every array, "
            f"and {quoted(sample)} lacks the most ({gaps.max():,}). Export all probes, without the failed arrays."
        )
    note = f"Left out {counted(int((~complete).sum()), 'probe')} without a signal on some array."
    return Arrays(
        [sample for sample, _, _ in found],
        [path for _, path, _ in found],
        lambda k: found[k][2][complete],
        scans[0].probes[complete],
        np.ones(complete.sum(), np.int64),
        scans[0].controls[complete],
        [note] * (not complete.all()),
    )


def _aligned(scan: Scan, path: Path, first: Scan, first_path: Path) -> Floats:
    """The intensities in the first file's order of probes. Repeated probes are matched in their own order."""
    if scan.probes.equals(first.probes):
        return scan.intensities
    order, first_order = (np.argsort(one.probes.to_numpy(), kind="stable") for one in (scan, first))
    if not scan.probes[order].equals(first.probes[first_order]):
        raise InputError(
            f"{path} has different probes from {first_path} ({len(scan.probes):,} against {len(first.probes):,}). "
            "Check that neither is truncated, and normalise each design on its own."
        )
    return scan.intensities[:, order[np.argsort(first_order)]]
