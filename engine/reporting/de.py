"""The result of ``de``: its report and its methods paragraph, for each kind of outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genesift.engine.data.study import COUNTS
from genesift.engine.data.survival import Survival
from genesift.engine.data.trait import Trait
from genesift.engine.names import counted
from genesift.engine.reporting.effect_figures import (
    BETWEEN_CLASSES,
    SIGNIFICANT,
    Effect,
    differential_genes,
    fold_changes,
    overlap,
    volcano,
)
from genesift.engine.reporting.hazards import (
    HAZARDS,
    PER_UNIT,
    RATIO_TITLES,
    cox_sentences,
    follow_up_section,
    ratio_cells,
    strongest_ratios,
)
from genesift.engine.reporting.page import Block, Heading, Paragraph, Table
from genesift.engine.reporting.result import Result, Run
from genesift.engine.reporting.sections import cautions, class_names, input_notes, long_table
from genesift.engine.reporting.wording import (
    agreement_words,
    consistency_sentences,
    in_words,
    number,
    study_sentences,
    usable_sentence,
)
from genesift.engine.stats.class_differences import ClassDifferences, Contrast
from genesift.engine.stats.differential import ALPHA, FOLD_CHANGE, SLOPE
from genesift.engine.stats.gene_effects import CohortDesign, DifferentialExpression, StratifiedCox

GENES_SHOWN, PAIRS_DRAWN = 20, 6
Columns = Mapping[str, tuple[str, str]]
"""By title, a column of genes.csv and its format."""
_Q: Columns = {"q": ("q", ".1g")}
_I_SQUARED: Columns = {"I²": ("i_squared", ".0%")}
_VOTES: Columns = {"z": ("z", "+.1f"), "Cohorts higher": ("up", "d"), "Cohorts lower": ("down", "d")}


@dataclass(frozen=True, eq=False, repr=False)
class DeResult(Result[DifferentialExpression | ClassDifferences]):
    @property
    def tests(self) -> pd.DataFrame:
        """A row for each gene of each cohort."""
        return self.tables["de.csv"]

    @property
    def consensus(self) -> pd.DataFrame:
        """A row for each gene that most cohorts have, strongest first."""
        return self.tables["genes.csv"]

    def report(self) -> list[Block]:
        found, genes, outcome = self.details, self.consensus, self.run.study.outcome
        if isinstance(found, ClassDifferences):
            blocks = _classes_report(found, genes, self.run)
        elif isinstance(outcome, Survival) and found.cox:
            blocks = _survival_report(found, found.cox, genes, self.run, outcome.time)
        elif isinstance(outcome, Trait):
            blocks = _trait_report(found, genes, self.run, outcome.name)
        else:
            blocks = _two_class_report(found, genes, self.run)
        return [*blocks, *input_notes(self.run)]

    def _methods(self) -> list[str]:
        found, study, outcome = self.details, self.run.study, self.run.study.outcome
        if isinstance(found, ClassDifferences):
            sentences = _classes_methods(found, self.run)
        elif isinstance(outcome, Survival) and found.cox:
            sentences = _survival_methods(found, found.cox, self.run, outcome.time)
        elif isinstance(outcome, Trait):
            sentences = _trait_methods(found, self.run, outcome.name)
        else:
            sentences = _two_class_methods(found, self.run)
        return [study_sentences(study), usable_sentence(study, samples="samples"), *sentences]


def _two_class_report(found: DifferentialExpression, genes: pd.DataFrame, run: Run) -> list[Block]:
    case, control = class_names(run.study)
    columns = {"log2 fold change": (FOLD_CHANGE, "+.2f"), **_VOTES, **_pooled_columns(found, "Hedges' g")}
    return [
        Heading(f"Genes that differ in {case} against {control}"),
        *_consistent_genes(found, genes, run, "differ", columns, BETWEEN_CLASSES),
        *_cohort_section(
            found,
            BETWEEN_CLASSES,
            f"Higher and Lower count the genes up- and down-regulated in {case}",
            found.genes,
            "consistent genes",
        ),
    ]


def _trait_report(found: DifferentialExpression, genes: pd.DataFrame, run: Run, trait: str) -> list[Block]:
    effect = Effect(SLOPE, "slope", f"Slope on {trait}", f"Rises with {trait}", f"Falls with {trait}")
    columns = {"Slope": (SLOPE, "+.2g"), **_VOTES, **_pooled_columns(found, "Fisher's z")}
    return [
        Heading(f"Genes associated with {trait}"),
        *_consistent_genes(found, genes, run, f"change with {trait}", columns, effect),
        *_cohort_section(
            found,
            effect,
            f"Higher and Lower count the genes that rise and fall with {trait}",
            found.genes,
            "consistent genes",
        ),
    ]


def _consistent_genes(
    found: DifferentialExpression, genes: pd.DataFrame, run: Run, verb: str, columns: Columns, effect: Effect
) -> list[Block]:
    several = len(found.tests) > 1
    rule = (
        f"in the same direction {agreement_words(len(found.tests)).replace(', and', ' and')}"
        if several
        else f"at p < {ALPHA}"
    )
    source = "the cohorts' t-tests, combined by Stouffer's method" if several else "its t-test"
    lead = f"Each gene's {effect.name}{', averaged over cohorts,' * several} against the p value of {source}."
    return [
        Paragraph(
            f"{len(found.genes):,} of {counted(len(genes), 'gene')} {verb} {rule}. By chance, "
            f"{found.expected_by_chance:,.1f} are expected. {_discoveries(found)}",
            "headline",
        ),
        *cautions(run),
        *_strongest(genes[genes["consistent"]], columns),
        *([volcano(genes, effect, lead)] if len(genes) else []),
    ]


def _survival_report(
    found: DifferentialExpression, cox: StratifiedCox, genes: pd.DataFrame, run: Run, time: str
) -> list[Block]:
    several, tested = len(found.tests) > 1, genes.dropna(subset="p")
    patients, events = sum(one.patients for one in cox.cohorts), sum(one.events for one in cox.cohorts)
    answer = (
        f"{cox.q_under_005:,} of {counted(cox.tested, 'gene')} are associated with {time} at q < {ALPHA}, in Cox models"
        f"{' stratified by cohort' * several} ({counted(events, 'event')} in {counted(patients, 'patient')})."
    )
    shown = tested[:GENES_SHOWN]
    cells = pd.DataFrame([ratio_cells(row) for _, row in shown.iterrows()], shown.index, RATIO_TITLES)
    columns = {**{title: (title, "s") for title in RATIO_TITLES}, **_Q, **(_I_SQUARED if several else {})}
    lead = (
        f"Each gene's log hazard ratio per standard deviation{', pooled over cohorts,' * several} against its p value."
    )
    return [
        Heading(f"Genes associated with {time}"),
        Paragraph(f"{answer} {_discoveries(found)}" if several else answer, "headline"),
        *cautions(run),
        *_strongest(shown.join(cells), columns),
        Paragraph(PER_UNIT),
        *strongest_ratios(genes),
        *([volcano(genes, HAZARDS, lead, SIGNIFICANT)] if len(tested) else []),
        *_cohort_section(
            found,
            HAZARDS,
            "Higher and Lower count the genes with a hazard ratio above and below 1",
            tested["gene"].tolist() * several,
            "genes",
        ),
        *follow_up_section(cox.cohorts),
    ]


def _classes_report(found: ClassDifferences, genes: pd.DataFrame, run: Run) -> list[Block]:
    several = len(found.tests) > 1
    labels = list(dict.fromkeys(label for contrast in found.contrasts for label in contrast[:2]))
    how = "a random-effects meta-analysis of each pair of classes" if several else "a moderated F-test"
    columns = {"Strongest pair": ("pair", "s"), "log2 fold change": (FOLD_CHANGE, "+.2f")}
    columns |= {**_Q, **_I_SQUARED} if several and "i_squared" in genes else _Q
    shown = genes[genes["q"] < ALPHA][:GENES_SHOWN]
    pairs = [[f"{label} against {against}", *(f"{n:,}" for n in counts)] for label, against, *counts in found.contrasts]
    counts = [[cohort, *(f"{n:,}" for n in numbers)] for cohort, *numbers in found.tests]
    return [
        Heading(f"Genes that differ among {in_words(labels)}"),
        Paragraph(
            f"{len(found.genes):,} of {counted(len(genes), 'gene')} differ at q < {ALPHA}, in {how}.", "headline"
        ),
        *cautions(run),
        *_strongest(
            shown.assign(pair=[f"{a} against {b}" for a, b in shown[["label", "against"]].to_numpy()]), columns
        ),
        Heading("Each pair of classes"),
        *long_table(["Pair", "Cohorts", "Consistent", f"q < {ALPHA}"], pairs, "summary.json"),
        Paragraph("A pair is compared in the cohorts that have both of its classes. pairs.csv has each gene's tests."),
        *(_pair_volcano(found.pairs, contrast, k) for k, contrast in enumerate(found.contrasts[:PAIRS_DRAWN], 1)),
        Heading("In each cohort"),
        *long_table(["Cohort", "Classes", "Tested", f"p < {ALPHA}", f"q < {ALPHA}"], counts, "summary.json"),
        Paragraph("The counts are from the moderated F-test of the cohort's classes, among all the genes that it has."),
    ]


def _pair_volcano(pairs: pd.DataFrame, contrast: Contrast, k: int) -> Block:
    """They are numbered, since a label need not suit a file."""
    label, against = contrast[:2]
    own = pairs[(pairs["label"] == label) & (pairs["against"] == against)]
    source = "the random-effects meta-analysis" if contrast.cohorts > 1 else "its t-test"
    lead = f"Each gene's fold change in {label} over {against} against the p value of {source}."
    effect = Effect(up=f"Higher in {label}", down=f"Higher in {against}")
    return volcano(own, effect, lead, SIGNIFICANT, name=f"volcano_{k}", title=f"{label} against {against}")


def _pooled_columns(found: DifferentialExpression, size: str) -> Columns:
    return {size: ("effect_size", "+.2f"), **_Q, **_I_SQUARED} if found.random_effects else {}


def _strongest(genes: pd.DataFrame, columns: Columns) -> list[Block]:
    columns = {"Gene": ("gene", "s"), **columns, **({"Name": ("name", "s")} if "name" in genes else {})}
    rows = [
        [row[name] if form == "s" else number(row[name], form) for name, form in columns.values()]
        for row in genes[:GENES_SHOWN].to_dict("records")
    ]
    return [Table(list(columns), rows)] if rows else []


def _cohort_section(
    found: DifferentialExpression, effect: Effect, sides: str, genes: Sequence[str], which: str
) -> list[Block]:
    """``genes`` are drawn cohort by cohort, and ``which`` says what they are."""
    cohorts, counts = len(found.tests), [[cohort, *(f"{n:,}" for n in numbers)] for cohort, *numbers in found.tests]
    return [
        Heading("In each cohort"),
        *long_table(["Cohort", "Tested", "Higher", "Lower", f"q < {ALPHA}"], counts, "summary.json"),
        Paragraph(f"{sides}, at p < {ALPHA}, among all the genes that the cohort has."),
        differential_genes(found.tests, effect=effect),
        *([overlap(found.consensus, cohorts, effect)] if cohorts > 1 else []),
        *([fold_changes(found.by_cohort, genes, which, effect)] if genes else []),
    ]


def _discoveries(found: DifferentialExpression) -> str:
    if not (meta := found.random_effects):
        return f"At a false-discovery rate of {ALPHA:.0%}, the count is {found.tests[0].q_under_005:,}."
    spread = "" if np.isnan(meta.median_i_squared) else f", with a median I² of {meta.median_i_squared:.0%}"
    return f"A random-effects meta-analysis gives {counted(meta.q_under_005, 'gene')} at q < {ALPHA}{spread}."


def _two_class_methods(found: DifferentialExpression, run: Run) -> list[str]:
    return [
        consistency_sentences(len(found.tests), "moderated"),
        *_linear_sentences(found.designs, run, "class", "Classes were compared within the {} who had both."),
        "The log2 fold change is the class's coefficient in the linear model, and q values are Benjamini and "
        "Hochberg's, within a cohort.",
        *_consensus_sentences(found, "Hedges' g"),
    ]


def _trait_methods(found: DifferentialExpression, run: Run, trait: str) -> list[str]:
    return [
        f"Within each cohort, each gene's log2 values were regressed on {trait}, and the slope was tested by a "
        "two-sided moderated t-test, with Benjamini and Hochberg's q values.",
        *_linear_sentences(
            found.designs, run, f"value of {trait}", "Slopes were also fitted within the {} who had several."
        ),
        _rule_sentence(len(found.tests)),
        *_consensus_sentences(found, "Fisher's z of the partial correlation"),
    ]


def _survival_methods(found: DifferentialExpression, cox: StratifiedCox, run: Run, time: str) -> list[str]:
    several, adjusted = len(found.tests) > 1, run.study.adjusted_for
    adjustment = f", and adjusted {'within each ' * several}for {in_words(adjusted)}" if adjusted else ""
    sentences = cox_sentences(time, cox.cohorts, run.study.samples, adjustment)
    if not several:
        return sentences
    alone = "The same model was fitted in each cohort alone."
    size = "the log hazard ratio per standard deviation"
    return [*sentences, alone, _rule_sentence(len(found.tests)), *_consensus_sentences(found, size)]


def _classes_methods(found: ClassDifferences, run: Run) -> list[str]:
    across = [
        _meta_analysis("Hedges' g of each pair"),
        "A gene's p value across cohorts was the smallest of its pairwise p values, with a Bonferroni correction.",
    ]
    return [
        "Within each cohort, each gene's log2 values were compared among the classes by a moderated F-test, and "
        "between each pair of them by a two-sided moderated t-test in the same linear model, with Benjamini and "
        "Hochberg's q values.",
        *_linear_sentences(found.designs, run, "class", "Classes were compared within the {} who had several."),
        *(across if len(found.tests) > 1 else []),
    ]


def _linear_sentences(designs: Sequence[CohortDesign], run: Run, outcome: str, within: str) -> list[str]:
    """``within`` has a place for the patients whose samples differ in the ``outcome``."""
    pairs, counts = sum(design.pairs for design in designs), any(c.scale == COUNTS for c in run.study.cohorts)
    trend = ", with a trend in the mean for counts" * counts
    sentences = [f"Each gene's variance was moderated by empirical Bayes, as in limma{trend}."]
    if any(design.repeats for design in designs):
        sentences.append(f"A patient's samples of one {outcome} were averaged.")
    if pairs:
        sentences.append(within.format(counted(pairs, "patient")))
    if any(0 < design.pairs < design.patients for design in designs):
        sentences.append(
            "In a partly paired cohort, that estimate and the one between patients were pooled by inverse variance."
        )
    if adjusted := run.study.adjusted_for:
        sentences.append(f"Each cohort's linear model was adjusted for {in_words(adjusted)}.")
    return sentences


def _rule_sentence(cohorts: int) -> str:
    rule = f" with one sign {agreement_words(cohorts, 'with the other sign')}" if cohorts > 1 else ""
    return f"A gene was considered consistent if it had p < {ALPHA}{rule}."


def _consensus_sentences(found: DifferentialExpression, size: str) -> list[str]:
    return [
        f"{counted(len(found.genes), 'gene')} passed, where {found.expected_by_chance:,.1f} would be expected if no "
        "gene differed.",
        *([_meta_analysis(size), _discoveries(found)] if found.random_effects else []),
    ]


def _meta_analysis(size: str) -> str:
    return (
        f"The cohorts' effect sizes ({size}) were pooled by DerSimonian and Laird's random-effects model. Its p values "
        "were averaged over each gene's posterior variance between cohorts, under a prior estimated from all genes, "
        "and adjusted by Benjamini and Hochberg's method."
    )
