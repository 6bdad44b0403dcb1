"""signature.json. docs/results.md describes the format."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct

import genesift
from genesift.engine.data.classes import MAX_CLASSES, Classes
from genesift.engine.data.outcome import Confusion, Outcome, ScoreLine, TwoClasses
from genesift.engine.data.sample_checks import SampleCheck
from genesift.engine.data.sample_scaling import Profile, SampleScale
from genesift.engine.data.scaler import Controls, Scaler
from genesift.engine.data.scaling import Scale
from genesift.engine.data.study import FROZEN, REFERENCE, SAMPLE, CountProfile
from genesift.engine.data.survival import Survival
from genesift.engine.data.trait import Trait
from genesift.engine.errors import InputError
from genesift.engine.model.platform import Landmarks, Pattern, PlatformProfile
from genesift.engine.model.signature import NO_GENES, Signature
from genesift.engine.model.stored_scale import StoredScale
from genesift.engine.model.strategy import Number, Strategy, parse_record, per_gene
from genesift.engine.records import Estimate, Json, as_record
from genesift.engine.stats.calibration import Calibration
from genesift.kernels.arrays import Floats

FORMAT_VERSION = 2
FILE_NAME = "signature.json"
MAX_BYTES = 4 << 30
_Names = Annotated[tuple[str, ...], Meta(min_length=1)]
_Count = Annotated[int, Meta(ge=0, lt=1 << 53)]
_Kind = Literal["counts", "linear", "log", "ct", "mixed"]


class _Version(Struct):
    format_version: int


class _CountProfile(Struct):
    genes: _Names
    levels: list[Annotated[float, Meta(gt=-100, lt=100)]]


class _Stored(Struct):
    kind: _Kind
    looked: _Kind
    genes: _Count
    reference_genes: tuple[str, ...] = ()
    count_profile: _CountProfile | None = None


class _Training(Struct):
    samples: Annotated[int, Meta(ge=1)]
    cases: int
    cohort_digests: _Names


class _Controls(Struct):
    means: list[Number]
    deviations: list[Number]


class _Frozen(Struct):
    offset: list[Number]
    spread: list[Number]
    low: list[Number]
    high: list[Number]
    control_means: list[Number]
    case_means: list[Number]
    deviations: list[Number]
    misfit: Number
    landmarks: tuple[str, ...]
    landmark_means: list[Number]
    landmark_deviations: list[Annotated[float, Meta(gt=0, lt=1e300)]]
    landmark_discord: Number


class _Sample(Struct):
    anchors: tuple[str, ...]
    anchor_levels: list[Number]
    levels: list[Number]
    sloped: bool
    offset: list[Number]
    spread: list[Number]
    check_levels: list[Number]
    least_correlation: Number
    tissue_range: tuple[Number, Number]
    normalisers: tuple[str, ...]


class _Calibration(Struct):
    intercept: Number
    slope: Number


_Slope = Annotated[float, Meta(gt=0, lt=1e300)]


class _Survival(Struct, tag="survival", tag_field="kind"):
    time: str
    event: str
    horizon: Annotated[float, Meta(ge=0, lt=1e300)] | None
    effects: list[Number]
    threshold: Number
    one_is_censored: bool = False


class _Trait(Struct, tag="trait", tag_field="kind"):
    trait: str
    effects: list[Number]
    intercept: Number
    slope: _Slope
    mean: Number
    deviation: Number


class _Classes(Struct, tag="classes", tag_field="kind"):
    classes: Annotated[tuple[str, ...], Meta(min_length=3, max_length=MAX_CLASSES)]
    log2_fold_changes: list[list[Number]]
    intercepts: list[Number]
    slope: _Slope


class _TwoClasses(Struct):
    """Its keys stand at the top of the file, which then has no ``outcome``."""

    case: _Names
    control: _Names
    log2_fold_changes: list[Number]
    threshold: Number
    threshold_rule: str


class _Learnt(NamedTuple):
    """The fields of a ``Signature`` whose form depends on its outcome."""

    outcome: Outcome
    fold_changes: Floats
    threshold: float = math.nan
    threshold_rule: str = ""
    line: ScoreLine | None = None
    score_scale: tuple[float, float] = (0.0, 1.0)


class _File(_Version):
    strategy: str
    genes: _Names
    scale: _Stored
    units: Literal["min-max", "centred", "z-scores"]
    scaling: Literal["sample", "frozen", "cohort", "reference"]
    means: list[Number]
    model: dict[str, Any]
    training: _Training
    outcome: _Survival | _Trait | _Classes | None = None
    held_out_calls: tuple[_Count, _Count, _Count, _Count] | None = None
    held_out_cohorts: tuple[tuple[_Count, _Count, _Count, _Count], ...] = ()
    held_out_metric: tuple[Number, Number, Number] | None = None
    label_column: str = ""
    controls: _Controls | None = None
    frozen: _Frozen | None = None
    sample: _Sample | None = None
    deviations: list[Number] | None = None
    calibration: _Calibration | None = None


def _outcome_record(signature: Signature) -> dict[str, Json]:
    effects, line, part = signature.fold_changes.tolist(), signature.line, Struct()
    match signature.outcome:
        case Survival(time=time, event=event, horizon=horizon, one_is_censored=coding):
            part = _Survival(
                time, event, None if math.isnan(horizon) else horizon, effects, signature.threshold, coding
            )
        case Trait(name=name) if line:
            part = _Trait(name, effects, float(line.intercept), line.slope, *signature.score_scale)
        case Classes(labels=labels) if line:
            part = _Classes(labels, effects, line.intercept.tolist(), line.slope)
        case _:
            both = _TwoClasses(
                signature.case, signature.control, effects, signature.threshold, signature.threshold_rule
            )
            return as_record(msgspec.structs.asdict(both))
    return as_record({"outcome": msgspec.to_builtins(part)})


def _learnt(part: _Survival | _Trait | _Classes | _TwoClasses, genes: int) -> _Learnt:
    match part:
        case _Survival(time, event, horizon, effects, threshold, coding):
            horizon = math.nan if horizon is None else horizon
            outcome = Survival(time=time, event=event, horizon=horizon, one_is_censored=coding)
            return _Learnt(outcome, per_gene(effects, genes, "effects"), threshold)
        case _Trait(name, effects, intercept, slope, mean, deviation):
            line, slopes = ScoreLine(np.asarray(intercept), slope), per_gene(effects, genes, "effects")
            return _Learnt(Trait(name=name), slopes, line=line, score_scale=(mean, deviation))
        case _Classes(labels, rows, intercepts, slope):
            if not len(labels) == len(set(labels)) == len(rows):
                raise ValueError("'classes' must differ from each other, and each have its 'log2_fold_changes'")
            changes = np.array([per_gene(row, genes, "log2_fold_changes") for row in rows])
            line = ScoreLine(per_gene(intercepts, len(labels), "intercepts"), slope)
            return _Learnt(Classes(labels=labels), changes, line=line)
    changes = per_gene(part.log2_fold_changes, genes, "log2_fold_changes")
    return _Learnt(TwoClasses(part.case, part.control), changes, part.threshold, part.threshold_rule)


def to_record(signature: Signature) -> dict[str, Json]:
    scaler, profile, frozen = signature.scaler, signature.profile, None
    if profile and scaler.frozen:
        arrays = (*scaler.frozen, profile.low, profile.high, *profile.pattern, *profile.landmarks)
        frozen = dict(zip(_Frozen.__struct_fields__, arrays, strict=True))
    sample = None
    if own := scaler.sample:
        sample = dict(
            zip(_Sample.__struct_fields__, (*own.profile, *own.scale, *own.check, own.normalisers), strict=True)
        )
    training = signature.training_samples, signature.training_cases, signature.training_digests
    return as_record(
        {
            "format_version": 1 if scaler.format_1 else FORMAT_VERSION,
            "genesift_version": genesift.__version__,
            "strategy": signature.strategy,
            "genes": signature.genes,
            **_outcome_record(signature),
            "scale": signature.stored,
            "units": scaler.units,
            "scaling": scaler.scaling,
            "means": scaler.means,
            "training": msgspec.structs.asdict(_Training(*training)),
            "held_out_calls": signature.held_out_calls and list(signature.held_out_calls),
            "held_out_cohorts": [list(calls) for calls in signature.held_out_cohorts],
            "held_out_metric": signature.held_out_metric and list(signature.held_out_metric),
            "label_column": signature.label_column,
            "controls": scaler.controls,
            "frozen": frozen,
            "sample": sample,
            "deviations": scaler.deviations,
            "calibration": signature.calibration,
        }
    ) | {"model": signature.model.to_record()}


def load_signature(file: Path, strategy_named: Callable[[str], type[Strategy]]) -> Signature:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES >> 30} GiB")
        record = json.loads(file.read_bytes())
        version = parse_record(record, _Version).format_version
        if version <= FORMAT_VERSION:
            if record.get("genes") == []:
                raise InputError(f"the signature {NO_GENES}")
            parsed = parse_record(record, _File)
            learnt = _learnt(parsed.outcome or parse_record(record, _TwoClasses), len(parsed.genes))
            return _from_file(parsed, learnt, strategy_named)
    except OSError as error:
        raise InputError(f"{file} cannot be read ({error.strerror}). Give the {FILE_NAME} that find wrote.") from None
    except InputError as error:
        raise InputError(f"{file}: {error}") from error.__cause__
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not a usable signature: {error}. Give the {FILE_NAME} that find wrote.") from None
    raise InputError(
        f"{file} has format version {version}, so it comes from a newer genesift. "
        f"This one ({genesift.__version__}) reads up to version {FORMAT_VERSION}. Upgrade genesift."
    )


def _from_file(file: _File, learnt: _Learnt, strategy_named: Callable[[str], type[Strategy]]) -> Signature:
    genes, frozen, scale, profile = file.genes, file.frozen, None, None

    def arrays(part: Struct, *names: str, count: int = len(genes)) -> list[Floats]:
        return [per_gene(getattr(part, name), count, name) for name in names]

    if len(set(genes)) < len(genes):
        raise ValueError("'genes' repeats a gene")
    if not {SAMPLE: file.sample, FROZEN: frozen, REFERENCE: file.controls}.get(file.scaling, True):
        raise ValueError(f"'scaling' is {file.scaling!r}, but its parameters are missing")
    if frozen:
        offset, spread, low, high = arrays(frozen, "offset", "spread", "low", "high")
        control_means, case_means, deviations = arrays(frozen, "control_means", "case_means", "deviations")
        means, spreads = arrays(frozen, "landmark_means", "landmark_deviations", count=len(frozen.landmarks))
        pattern = Pattern(control_means, case_means, deviations, frozen.misfit)
        landmarks = Landmarks(frozen.landmarks, means, spreads, frozen.landmark_discord)
        scale, profile = Scale(offset, spread), PlatformProfile(low, high, pattern, landmarks)
    sample = None
    if own := file.sample:
        anchor_levels, check_levels = arrays(own, "anchor_levels", "check_levels", count=len(own.anchors))
        levels, offset, spread = arrays(own, "levels", "offset", "spread")
        check = SampleCheck(check_levels, own.least_correlation, own.tissue_range)
        line = Profile(own.anchors, anchor_levels, levels, own.sloped)
        sample = SampleScale(line, Scale(offset, spread), check, own.normalisers)
    spreads_in_units = None if file.deviations is None else per_gene(file.deviations, len(genes), "deviations")
    controls = Controls(*arrays(file.controls, "means", "deviations")) if file.controls else None
    stored = StoredScale(*msgspec.structs.astuple(file.scale))
    if reads := file.scale.count_profile:
        (levels,) = arrays(reads, "levels", count=len(reads.genes))
        stored = stored._replace(count_profile=CountProfile(reads.genes, tuple(levels.tolist())))
    (means,), model = arrays(file, "means"), strategy_named(file.strategy).load_model(file.model, len(genes))
    if (equation := model.equation()) and np.shape(equation.intercept) != learnt.outcome.score_shape:
        raise ValueError("'model' does not give the scores that its outcome needs")
    return Signature(
        **learnt._asdict(),
        strategy=file.strategy,
        scaler=Scaler(
            genes, file.units, file.scaling, means, scale, controls, sample, spreads_in_units, file.format_version == 1
        ),
        model=model,
        training_samples=file.training.samples,
        training_cases=file.training.cases,
        stored=stored,
        profile=profile,
        training_digests=file.training.cohort_digests,
        held_out_calls=Confusion(*file.held_out_calls) if file.held_out_calls else None,
        held_out_cohorts=tuple(Confusion(*calls) for calls in file.held_out_cohorts),
        held_out_metric=Estimate(*file.held_out_metric) if file.held_out_metric else None,
        label_column=file.label_column,
        calibration=Calibration(file.calibration.intercept, file.calibration.slope) if file.calibration else None,
    )
