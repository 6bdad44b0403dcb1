"""Sentences that the methods paragraphs share."""

from collections.abc import Mapping, Sequence
from typing import Any

from genesift.engine.genes.differential import ALPHA
from genesift.engine.names import counted

_COHORTS_NAMED = 12


def in_words(items: Sequence[str]) -> str:
    """a, b and c"""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def study_sentence(study: Mapping[str, Any]) -> str:
    """``study`` is that of a summary."""
    cohorts, samples = study["cohorts"], study["samples"]
    patients, cases = (sum(cohort[name] for cohort in cohorts) for name in ("patients", "cases"))
    names = f" ({in_words([cohort['cohort'] for cohort in cohorts])})" if len(cohorts) <= _COHORTS_NAMED else ""
    source = f" from {counted(patients, 'patient')}" if patients < samples else ""
    text = f"The study held {counted(samples, 'sample')}{source} in {counted(len(cohorts), 'cohort')}{names}."
    if study["case"] and study["control"]:
        text += (
            f" Cases ({cases:,}) were labelled {' or '.join(study['case'])}, and controls "
            f"{' or '.join(study['control'])}."
        )
    return text


def held_out_words(study: Mapping[str, Any]) -> str:
    return f"{'each cohort' if len(study['cohorts']) > 2 else 'each fifth of the patients'} held out in turn"


def consistency_sentences(cohorts: int, needed: int) -> str:
    """The tests of ``de``, which are also the filter of RDFS."""
    test = "cases were compared with controls for each gene by a two-sided pooled-variance t-test on log2 values."
    if cohorts == 1:
        return f"The {test} Genes with p < {ALPHA} were taken to differ."
    return (
        f"Within each cohort, {test} A gene was taken to be consistent if it had p < {ALPHA} with one sign in at least "
        f"{needed} cohorts, and with the other sign in none. Genes were ranked by Stouffer's z, with each cohort "
        "weighted by the square root of its size."
    )


def software_sentence(summary: Mapping[str, Any]) -> str:
    versions = summary["versions"]
    seed = f", with seed {summary['seed']}" if summary.get("seed") is not None else ""
    return f"The analysis used genesift {versions['genesift']} on Python {versions['python']}{seed}."
