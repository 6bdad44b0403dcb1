"""Cohorts that have their own words for a case and a control."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from genesift.engine.errors import InputError
from genesift.engine.names import listing
from genesift.engine.studies.labels import Labels, as_labels, choose_classes, label_key, spellings, with_classes
from genesift.engine.studies.study import CASE, CONTROL, NO_CLASS, Study


class Part(NamedTuple):
    """One source's cohorts, and the labels that were given for that source alone."""

    study: Study
    source: str
    case: Labels
    control: Labels


def in_common_labels(parts: Sequence[Part], case: Labels, control: Labels) -> tuple[list[Study], Labels, Labels]:
    """The parts in one vocabulary, and its case and control. One cohort's ``1`` may be another's ``0``.

    The words are those of the cohorts without labels of their own, or else of the first that has both classes.
    """
    own = {k: _classified(part, case, control) for k, part in enumerate(parts) if part.case or part.control}
    if not own:
        return [part.study for part in parts], case, control
    rest = [part for k, part in enumerate(parts) if k not in own and spellings(part.study)]
    if rest and not as_labels(case):
        raise InputError(f"{rest[0].source}: its cohort has no case, though others do. Give it one in the study file.")
    models = list(own.values())
    if rest:
        joined = Study(tuple(cohort for part in rest for cohort in part.study.cohorts))
        models.insert(0, choose_classes(joined, case, control, rest[0].source))
    model = models[0]
    spare = (name for other in models for name in other.control if label_key(name) not in map(label_key, model.case))
    model = replace(model, control=model.control or (next(spare, "control"),))
    return [_relabelled(own[k], model) if k in own else p.study for k, p in enumerate(parts)], model.case, model.control


def _classified(part: Part, case: Labels, control: Labels) -> Study:
    """The shared control holds only where it occurs, and is not this cohort's word for a case."""
    cases = as_labels(part.case or case)
    present = spellings(part.study).keys() - set(map(label_key, cases))
    shared = [name for name in as_labels(control) if label_key(name) in present]
    return choose_classes(part.study, cases, part.control or shared, part.source)


def _relabelled(study: Study, model: Study) -> Study:
    if all(
        (a.y == b.y).all()
        for a, b in zip(study.cohorts, with_classes(study, model.case, model.control).cohorts, strict=True)
    ):
        return study
    words = {CASE: model.case[0], CONTROL: model.control[0], NO_CLASS: ""}
    cohorts = [replace(c, samples=c.samples.assign(label=[words[y] for y in c.y])) for c in study.cohorts]
    note = (
        f"{', '.join(cohort.name for cohort in cohorts)}: the cases ({listing(study.case)}) are called "
        f"{listing(model.case[:1])} here, and the controls ({listing(study.control)}) {listing(model.control[:1])}."
    )
    return study.with_cohorts(cohorts).remarking([note])
