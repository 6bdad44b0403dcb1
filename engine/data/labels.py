"""Decides which labels are cases and which are controls."""

from collections import Counter
from dataclasses import replace

from genesift.engine.data.outcome import NO_CLASS, Categorical, TwoClasses, as_labels, label_key
from genesift.engine.data.study import Study
from genesift.engine.errors import InputError
from genesift.engine.names import counted, listing, quoted
from genesift.engine.options.groups import Labels


def spellings(study: Study) -> dict[str, str]:
    """Each label's commonest spelling, by its key."""
    counts = Counter(label for cohort in study.cohorts for label in cohort.samples["label"] if label)
    return {label_key(label): label for label in sorted(counts, key=lambda label: (counts[label], label))}


def describe_labels(study: Study) -> str:
    counts = Counter(label_key(label) for cohort in study.cohorts for label in cohort.samples["label"] if label)
    spelt = spellings(study)
    shown = ", ".join(f"{quoted(spelt[key])} ({count:,})" for key, count in counts.most_common(8))
    return f"{shown} and {len(counts) - 8:,} more" if len(counts) > 8 else shown or "none"


def with_classes(study: Study, case: tuple[str, ...], control: tuple[str, ...]) -> Study:
    return with_encoding(study, TwoClasses(case, control))


def with_encoding(study: Study, outcome: Categorical) -> Study:
    """Give each sample the class of its label. The study need not have any of these labels."""
    cohorts = (replace(c, samples=c.samples.assign(y=outcome.encode(c.samples["label"]))) for c in study.cohorts)
    return replace(study, cohorts=tuple(cohorts), outcome=outcome)


def choose_classes(study: Study, case: Labels, control: Labels, source: str) -> Study:
    """Classes from the user's options. Without ``control``, the one other label is the control."""
    cases, controls, spelt = as_labels(case), as_labels(control), spellings(study)
    if not cases:
        if controls:
            raise InputError("--control also needs --case.")
        return study
    # New samples may well be all of one class, so a label is called absent only among several.
    absent = [label for label in (*cases, *controls) if label_key(label) not in spelt]
    if absent and len(spelt) > 1:
        raise InputError(
            f"{source}: no sample has the label {listing(absent)}. The labels are {describe_labels(study)}. "
            "Choose from these, or name another column with --label."
        )
    if not controls:
        controls = tuple(label for key, label in spelt.items() if key not in map(label_key, cases))
        if len(controls) > 1:
            raise InputError(
                f"{source}: the labels are {describe_labels(study)}, so it is unclear which are the controls. "
                "Name them with --control, once for each; samples with other labels are then left out."
            )
    cases, controls = (tuple(spelt.get(label_key(label), label) for label in labels) for labels in (cases, controls))
    return with_classes(study, cases, controls)


def only_classed(study: Study) -> Study:
    """For a command to which ``--case`` is optional. With it, the samples of neither class are left out."""
    if not (study.case and (unused := int((study.y == NO_CLASS).sum()))):
        return study
    if unused == len(study):
        raise InputError(
            f"{study.cohorts[0].source}: no sample is a case or a control. The labels are {describe_labels(study)}. "
            "Choose from these, or leave out --case."
        )
    note = f"Left out {counted(unused, 'sample')} of neither class. Without --case, all are used."
    return study.take(study.y != NO_CLASS).with_warnings([note])
