"""Numbers, names and sentences as the reports, their figures and the methods paragraphs share them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from genesift.engine.data.outcome import Categorical, Outcome
from genesift.engine.data.scaling import CENTRED, MAX_MISSING_SHARE, MIN_MAX, Z_SCORES
from genesift.engine.data.splits import MIN_COHORTS
from genesift.engine.data.study import COHORT, COUNTS, CT, FROZEN, LINEAR, REFERENCE, SAMPLE, Study
from genesift.engine.data.survival import Survival
from genesift.engine.names import counted
from genesift.engine.records import inline, optional, unrecorded
from genesift.engine.stats.bootstrap import FEW_PATIENTS, REPLICATES
from genesift.engine.stats.differential import ALPHA, PER_DISSENT, agreement_rule

UNKNOWN = "–"
_MOST_DECIMALS = 4
MOST_NAMED = 12
_PANEL_KEY = re.compile(r"\bpanel=(\S*/(?=[^/\s]+/))?")
_LOGARITHMS = {
    (COUNTS, False): ("Read counts", "log2(counts per million + 1)"),
    (COUNTS, True): ("Counts", "log2(1,000 × count / reference + 1), with each sample's geometric mean of {}"),
    (LINEAR, False): ("Linear values", "log2(x + 1)"),
    (CT, False): ("Ct values", "40 − Ct"),
    (CT, True): ("Ct values", "−ΔCt, from each sample's mean Ct of {}"),
}
"""By the kind of values, and whether there are reference genes."""
UNIT_WORDS = {MIN_MAX: "scaled to the range 0 to 1", CENTRED: "centred", Z_SCORES: "converted to z-scores"}
SCALED = {
    SAMPLE: "with single-sample normalisation",
    FROZEN: "on its training scale",
    COHORT: "on each cohort's own scale",
    REFERENCE: "on the scale of known controls",
}
"""How a locked signature met new samples."""
REPLICATED = f"The 95% intervals came from {REPLICATES:,} replicates of a Bayesian bootstrap of patients"
BOOTSTRAP = (
    f"{REPLICATED}, with the fitted models held fixed and a Jeffreys prior that added 0.5 to each cell of the "
    f"confusion matrix. An AUC's interval was widened if the AUC was perfect, or rested on fewer than {FEW_PATIENTS} "
    "patients of a class per cohort."
)
CROSS_VALIDATED_INTERVALS = (
    f"{REPLICATED}. Their variance was "
    "doubled, since the folds share training samples, or was taken from the differences between cohorts if that was "
    "larger; upper limits allowed for the final signature's larger training set."
)


def number(value: float | None, form: str) -> str:
    return UNKNOWN if value is None or math.isnan(value) else format(value, form)


def decimals(value: float, least: int = 2) -> int:
    """Enough that a metric just short of 1 does not read as perfect."""
    enough = (count for count in range(least, _MOST_DECIMALS) if value >= 1 or round(value, count) < 1)
    return next(enough, _MOST_DECIMALS)


def share(value: float | None, least: int = 2) -> str:
    """An AUC, a sensitivity, or any other metric whose best is 1."""
    return UNKNOWN if value is None else number(value, f"z.{least if math.isnan(value) else decimals(value, least)}f")


def span(value: float, low: float, high: float, least: int = 2) -> str:
    """The interval of such a metric, to as many decimals."""
    form = f"z.{decimals(value, least)}f"
    return f"{low:{form}} to {high:{form}}"


def with_span(value: float | None, low: float, high: float, least: int = 2) -> str:
    if value is None or math.isnan(value):
        return UNKNOWN
    return f"{share(value, least)} ({span(value, low, high, least)})"


def significant(value: float, digits: int = 3) -> str:
    """A quantity of any size, such as a time or a trait, without an exponent unless it is extreme."""
    if math.isnan(value) or (value and not 1e-4 <= abs(value) < 1e9):
        return number(value, f".{digits}g")
    return format(value, f"z,.{max(digits - 1 - math.floor(math.log10(abs(value) or 1)), 0)}f")


def ratio(value: float) -> str:
    """Such as a hazard ratio."""
    return f"{value:.2f}" if 0.1 <= value < 10 else significant(value, 2)


def ratio_with_span(value: float, low: float, high: float, lead: str = "") -> str:
    return UNKNOWN if math.isnan(value) else f"{ratio(value)} ({lead}{ratio(low)} to {ratio(high)})"


def capitalised(text: str) -> str:
    """Unlike ``str.capitalize``, it leaves "AUC" as it is."""
    return text[:1].upper() + text[1:]


def class_name(labels: Sequence[str]) -> str:
    return " or ".join(labels)


def row_name(strategy: str, settings: str) -> str:
    """Of a leaderboard. A given panel goes by its genes, or by its file and that file's folder."""
    return f"{strategy} {_PANEL_KEY.sub('', settings)}".strip()


def in_words(items: Sequence[str]) -> str:
    """a, b and c"""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


@dataclass(frozen=True)
class CohortDescription:
    cohort: str
    samples: int
    patients: int
    scale: str
    counts: dict[str, int | dict[str, int]] = inline()
    """Its ``cases``, its ``events``, or the samples of each of its ``classes``."""
    reference_genes: tuple[str, ...] | None = optional()
    library_sizes: str | None = optional()
    """``TMM`` where counts were corrected for composition."""

    @property
    def cases(self) -> int:
        return cases if isinstance(cases := self.counts.get("cases"), int) else 0


@dataclass(frozen=True)
class StudyDescription:
    case: tuple[str, ...]
    control: tuple[str, ...]
    samples: int
    cohorts: list[CohortDescription]
    outcome: Outcome = unrecorded()
    adjusted_for: tuple[str, ...] | None = optional()
    unlabelled: int | None = optional()


def describe_study(study: Study) -> StudyDescription:
    cohorts = [
        CohortDescription(
            cohort.name,
            len(cohort),
            cohort.samples["patient"].nunique(),
            cohort.scale.kind,
            study.outcome.tally(cohort.y),
            cohort.scale.reference_genes or None,
            "TMM" if cohort.count_profile else None,
        )
        for cohort in study.cohorts
    ]
    adjusted_for = study.adjustment.columns or None
    return StudyDescription(
        study.case, study.control, len(study), cohorts, study.outcome, adjusted_for, study.unlabelled or None
    )


def study_sentences(study: StudyDescription) -> str:
    cohorts, samples = study.cohorts, study.samples
    patients, cases = sum(cohort.patients for cohort in cohorts), sum(cohort.cases for cohort in cohorts)
    names = f" ({in_words([cohort.cohort for cohort in cohorts])})" if len(cohorts) <= MOST_NAMED else ""
    source = f" from {counted(patients, 'patient')}" if patients < samples else ""
    text = f"The study included {counted(samples, 'sample')}{source} in {counted(len(cohorts), 'cohort')}{names}."
    if study.case and study.control:
        text += f" Cases ({cases:,}) were labelled {class_name(study.case)}, and controls {class_name(study.control)}."
    return " ".join([text, *logarithm_sentences(study)])


def logarithm_sentences(study: StudyDescription) -> list[str]:
    sentences = []
    for kind, (values, formula) in _LOGARITHMS.items():
        alike = [cohort for cohort in study.cohorts if (cohort.scale, bool(cohort.reference_genes)) == kind]
        names, sets = [cohort.cohort for cohort in alike], {cohort.reference_genes or () for cohort in alike}
        genes = in_words(list(sets.pop())) if len(sets) == 1 else "its cohort's reference genes"
        some = in_words(names) if len(names) <= MOST_NAMED else counted(len(names), "cohort")
        where = "" if len(names) == len(study.cohorts) else f" in {some}"
        sentences += [f"{values}{where} were converted to {formula.format(genes)}."] * bool(names)
    if any(cohort.library_sizes for cohort in study.cohorts):
        sentences.append(
            "Library sizes were corrected for composition by the trimmed mean of M values (TMM) of each sample "
            "against a reference profile."
        )
    return sentences


def usable_sentence(*studies: StudyDescription, samples: str = "training samples") -> str:
    counts = any(cohort.scale == COUNTS for study in studies for cohort in study.cohorts)
    return (
        f"Genes were excluded if they {'had very low counts, or ' * counts}were constant, or were missing in over "
        f"{MAX_MISSING_SHARE:.0%} of the {samples}."
    )


def adjustment_sentences(study: StudyDescription) -> list[str]:
    if not study.adjusted_for:
        return []
    target, effect = f"the {study.outcome.subject}", "association"
    if isinstance(study.outcome, Categorical):
        target, effect = "the class", "class difference"
    elif isinstance(study.outcome, Survival):
        target = "the martingale residuals"
    return [
        f"The search was adjusted for {in_words(study.adjusted_for)}: within each training cohort, each gene was "
        f"regressed on {'them' if len(study.adjusted_for) > 1 else 'it'} and {target}, and only the net {effect} was "
        "kept, shrunk for its larger standard error. Samples were scored without adjustment."
    ]


def strata_sentences(study: StudyDescription) -> list[str]:
    if not study.adjusted_for:
        return []
    compared, permutation = "samples", "Any permutation"
    if study.outcome.has_controls:
        compared, permutation = (
            "cases and controls",
            "Pooled classification metrics used overlap weights, and any permutation",
        )
    return [
        f"The {study.outcome.metric_name} compared only {compared} of one stratum of {in_words(study.adjusted_for)}, "
        f"with any numeric column cut at its quantiles. {permutation} was within the strata."
    ]


def within_strata(study: StudyDescription) -> str:
    """For the end of a paragraph on held-out metrics."""
    names = in_words(study.adjusted_for or ())
    return f" The search was adjusted for {names}, and the metrics are within strata of {names}." * bool(names)


def held_out_words(study: StudyDescription, folds: int) -> str:
    parts = "cohort" if len(study.cohorts) >= MIN_COHORTS else f"of {folds or 'the'} folds of the patients"
    return f"each {parts} held out in turn"


def agreement_words(cohorts: int, other: str = "the other way") -> str:
    needed, veto = agreement_rule(cohorts)
    dissent = f"{other} in none" if veto else f"in {PER_DISSENT} more for each cohort {other}"
    return f"in at least {needed} cohorts, and {dissent}"


def consistency_sentences(cohorts: int, kind: str) -> str:
    """The tests of ``de``, and those of the filter of RDFS."""
    test = f"cases were compared with controls for each gene by a two-sided {kind} t-test on log2 values."
    if cohorts == 1:
        return f"The {test} Genes with p < {ALPHA} were considered differentially expressed."
    return (
        f"Within each cohort, {test} A gene was considered consistent if it had p < {ALPHA} with one sign "
        f"{agreement_words(cohorts, 'with the other sign')}. Such genes were ranked by Stouffer's z, with each cohort "
        "weighted by the square root of its size."
    )
