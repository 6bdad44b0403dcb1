"""The result of ``associate``: its report and its methods paragraph."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genesift.engine.data.covariates import LABEL
from genesift.engine.errors import InputError
from genesift.engine.names import counted
from genesift.engine.plots.plot import Plot
from genesift.engine.records import optional
from genesift.engine.reporting.hazards import cox_answer, cox_methods, cox_section, score_answer
from genesift.engine.reporting.page import Block, Heading, Paragraph
from genesift.engine.reporting.result import Result, Run
from genesift.engine.reporting.sections import caution, cautions, class_names, input_notes, long_table
from genesift.engine.reporting.trait_figures import adjustment_words, trait_plots
from genesift.engine.reporting.wording import SCALED, UNKNOWN, in_words, number, study_sentences
from genesift.engine.stats.cohort_table import ANOVA, FISHER, SIMULATED, T_TEST, GroupSize
from genesift.engine.stats.cox_regressions import CoxRegression
from genesift.engine.stats.differential import ALPHA
from genesift.engine.stats.regressions import Regression
from genesift.engine.stats.signature_tests import SignatureTests
from genesift.engine.stats.trait_models import AVERAGED, MAX_SHARED_VIF, WITHIN_PATIENTS

ROWS_SHOWN, MODIFIED_SHOWN, COHORTS_SHOWN = 10, 3, 12
_ESTIMATE = ["Coefficient", "95% interval", "p"]
_TESTS = {
    T_TEST: "the pooled-variance t-test",
    ANOVA: "one-way analysis of variance",
    FISHER: "Fisher's exact test",
    SIMULATED: "Fisher's test with a simulated p for large tables",
}
_REPEATS = {AVERAGED: "each patient's samples were averaged", WITHIN_PATIENTS: "each patient had an intercept"}


@dataclass(frozen=True, eq=False)
class Associations:
    genes: list[str]
    traits: list[Regression]
    groups: list[GroupSize]
    signature: SignatureTests | None
    survival: CoxRegression | None = optional()


@dataclass(frozen=True, eq=False, repr=False)
class AssociateResult(Result[Associations]):
    @property
    def cohort_table(self) -> pd.DataFrame:
        """A row for each cohort, column, level and group of patients."""
        return self.tables["cohort_table.csv"]

    @property
    def associations(self) -> pd.DataFrame:
        """A row for each trait, gene and term, with each trait's strongest gene first. For survival, for each gene."""
        return self._table("associations.csv", "a trait, or a time and an event")

    @property
    def strata(self) -> pd.DataFrame:
        """The fits by stratum, for the genes whose effect a category modifies."""
        return self._table("strata.csv", "a trait")

    @property
    def vif(self) -> pd.DataFrame:
        """The variance inflation factors of each model's terms."""
        return self._table("vif.csv", "a trait")

    @property
    def score_tests(self) -> pd.DataFrame:
        """The signature's score between the classes, a row for each cohort that has both."""
        return self._table("score_tests.csv", "a signature")

    @property
    def score_associations(self) -> pd.DataFrame:
        """As ``associations``, for the signature's score."""
        return self._table("score_associations.csv", "a signature and a trait")

    @property
    def directions(self) -> pd.DataFrame:
        """Each of the signature's genes in each cohort, against its direction in training."""
        return self._table("directions.csv", "a signature")

    def report(self) -> list[Block]:
        run, tables = self.run, self.tables
        traits, signature, cohort_table = self.details.traits, self.details.signature, self.cohort_table
        answers = [*(_score_answers(signature, run) if signature else ()), *map(_trait_answer, traits)]
        survival = self.details.survival
        answers += [cox_answer(survival)] if survival else []
        against = [survival.time] if survival else [fit.trait for fit in traits]
        plots = trait_plots(traits, "genes", "The strongest genes", bool(run.study.case))
        subject = "The signature" if signature else "Genes" if against else "The patients"
        return [
            Heading(f"{subject}: association with {in_words(against)}" if against else subject),
            *(Paragraph(text, "headline") for text in answers or [_table_answer(run, cohort_table)]),
            *_confounded(traits, str(run.settings.get(LABEL) or LABEL), cohort_table),
            *cautions(run),
            *(_score_section(signature, run, tables) if signature else ()),
            *(block for fit in traits for block in _trait_section(fit, plots.get(fit.trait))),
            *(cox_section(survival) if survival else ()),
            *(_inflation_section(tables["vif.csv"]) if traits else ()),
            *_cohort_sections(self.details.groups, cohort_table),
            *input_notes(run),
        ]

    def _methods(self) -> list[str]:
        return list(_method_sentences(self.details, self.run, self.cohort_table))

    def _table(self, name: str, needs: str) -> pd.DataFrame:
        if name not in self.tables:
            raise InputError(f"This result has no {name}. Give associate {needs}.")
        return self.tables[name]


def _number(value: float, form: str = "#.3g") -> str:
    """Thousands are written out, and not as powers of ten."""
    if 99.95 <= abs(value) < 1e9:
        return format(value, f"{'+' * form.startswith('+')},.0f")
    return number(value, form)


def _p(value: float) -> str:
    return "< 1e-300" if value == 0 else _number(value, ".2g")


def _p_is(value: float, name: str = "p") -> str:
    return f"{name} {'' if value == 0 else '= '}{_p(value)}"


def _estimate(row: pd.Series) -> list[str]:
    ends = UNKNOWN if pd.isna(row["low"]) else f"{_number(row['low'])} to {_number(row['high'])}"
    return [_number(row["coefficient"], "+#.3g"), ends, _p(row["p"])]


def _slope(coefficient: float, trait: str) -> str:
    return f"rises with {trait}" if coefficient > 0 else f"falls as {trait} rises"


def _trait_answer(fit: Regression) -> str:
    lead = f"{fit.trait}, {adjustment_words(fit)}:"
    if not fit.tested:
        return f"{lead} no gene could be tested."
    best = fit.effects.iloc[0]
    slope = f", which {_slope(best['coefficient'], fit.trait)}" if fit.q_under_005 and not fit.reference else ""
    people = f" from {counted(fit.patients, 'patient')}" if fit.patients < fit.samples else ""
    return (
        f"{lead} {fit.q_under_005:,} of {counted(fit.tested, 'gene')} are associated at q < {ALPHA}, in "
        f"{counted(fit.samples, 'sample')}{people}. The strongest is {best['gene']}{slope} "
        f"({_p_is(best['trait_q'], 'q')})."
    )


def _score_answers(signature: SignatureTests, run: Run) -> Iterator[str]:
    if tests := signature.between_classes:
        (case, control), first, (tested, agree) = class_names(run.study), tests[0], signature.directions
        verdict = f"{control} ({first.test}, {_p_is(first.p)})"
        if len(tests) > 1:
            higher = sum(test.p < ALPHA and test.higher_in_cases for test in tests)
            text = f"is higher in {case} than in {control}, at p < {ALPHA}, in {higher} of {len(tests)} cohorts"
        elif first.p < ALPHA:
            text = f"is {'higher' if first.higher_in_cases else 'lower'} in {case} than in {verdict}"
        else:
            text = f"does not clearly differ between {case} and {verdict}"
        yield f"The score {text}. Its genes keep their training direction in {agree:,} of {tested:,} tests."
    if signature.hazard:
        yield score_answer(signature.hazard)
    for fit in signature.regressions:
        row = fit.effects.iloc[0]
        if not fit.tested:
            yield f"The score could not be regressed on {fit.trait}: {row['untested']}."
            continue
        text = f"differs by {fit.trait}" if fit.reference else _slope(row["coefficient"], fit.trait)
        text = text if fit.p_under_005 else f"is not significantly associated with {fit.trait}"
        yield f"The score {text} ({_p_is(row['trait_p'])}, {adjustment_words(fit)})."


def _table_answer(run: Run, table: pd.DataFrame) -> str:
    study, tested = run.study, table.dropna(subset="p")
    lead = f"{counted(study.samples, 'sample')} in {counted(len(study.cohorts), 'cohort')}."
    if tested.empty:
        return f"{lead} Nothing was compared. --trait regresses the genes on a column of the sample sheet."
    unlike = tested["variable"][tested["p"] < ALPHA].unique()
    where = " in at least one cohort" if len(study.cohorts) > 1 else ""
    which = in_words(list(unlike)) if len(unlike) else f"none of {counted(tested['variable'].nunique(), 'column')}"
    return f"{lead} At p < {ALPHA}{where}, the groups differ in {which}."


def _confounded(traits: list[Regression], label: str, cohort_table: pd.DataFrame) -> list[Block]:
    """Where the groups differ in a trait, every gene that differs between them seems to go with it."""
    unlike = set(cohort_table["variable"][cohort_table["p"] < ALPHA])
    names = [fit.trait for fit in traits if fit.trait in unlike and label not in (fit.trait, *fit.adjusted_for)]
    text = (
        f"The labelled groups differ in {in_words(names)}, so a gene that differs between them will seem associated. "
        f"Add {label} to --covariates to compare within the groups."
    )
    return [caution(text)] if names else []


def _score_section(signature: SignatureTests, run: Run, tables: Mapping[str, pd.DataFrame]) -> list[Block]:
    blocks: list[Block] = []
    if signature.between_classes:
        rows = [
            [t.cohort, _mean(t.case_mean, t.case_sd), _mean(t.control_mean, t.control_sd), t.test, _p(t.p)]
            for t in signature.between_classes
        ]
        blocks += long_table(["Mean score ± SD", *class_names(run.study), "Test", "p"], rows, "score_tests.csv")
    if signature.regressions:
        effects, strata = tables["score_associations.csv"], tables["score_strata.csv"]
        rows = [[_term(row), *_estimate(row), f"{row['n']:,}"] for _, row in effects.iterrows()]
        blocks += long_table(["Term", *_ESTIMATE, "n"], rows, "score_associations.csv")
        blocks += trait_plots(signature.regressions, "score", "The score", bool(run.study.case)).values()
        blocks += _strata_table(strata.assign(gene=strata["term"]), "score_strata.csv")
    return [*([Heading("The score"), *blocks] if blocks else []), *_direction_section(tables["directions.csv"])]


def _term(row: pd.Series) -> str:
    return f"{row['term']} against {row['reference']}" if isinstance(row["reference"], str) else str(row["term"])


def _direction_section(table: pd.DataFrame) -> list[Block]:
    if table.empty:
        return []
    rows = [
        [
            str(gene),
            own["training_direction"].iloc[0],
            f"{own['agrees'].sum()} of {own['agrees'].count()}",
            *(str((own["agrees"].isin([agrees]) & (own["p"] < ALPHA)).sum()) for agrees in (True, False)),
        ]
        for gene, own in table.groupby("gene")
    ]
    titles = ["Gene", "In training", "Concordant cohorts", f"Concordant, p < {ALPHA}", f"Discordant, p < {ALPHA}"]
    return [Heading("Each gene's direction in cases"), *long_table(titles, rows, "directions.csv")]


def _trait_section(fit: Regression, plot: Plot | None) -> list[Block]:
    table = fit.effects.dropna(subset="p")
    genes = table["gene"].unique()[: -(-ROWS_SHOWN // max(table["term"].nunique(), 1))]
    rows = [
        [row["gene"] + f", {row['term']}" * bool(fit.reference), *_estimate(row), _p(row["q"]), f"{row['n']:,}"]
        for _, row in table[table["gene"].isin(genes)].iterrows()
    ]
    unit = f"against {fit.reference}" if fit.reference else f"for each unit of {fit.trait}"
    untested = ", ".join(f"{count:,} {reason}" for reason, count in fit.untested.items())
    text = (
        f"{fit.p_under_005:,} of {counted(fit.tested, 'gene')} have p < {ALPHA}, against {ALPHA * fit.tested:,.1f} "
        f"expected by chance. A coefficient is the change in expression {unit}."
    )
    return [
        Heading(f"The genes most associated with {fit.trait}"),
        Paragraph(f"{text} Not tested: {untested}." if untested else text),
        *(long_table(["Gene", *_ESTIMATE, "q", "n"], rows, "associations.csv") if rows else ()),
        *([plot] if plot else ()),
        *_modifier_blocks(fit),
    ]


def _modifier_blocks(fit: Regression) -> list[Block]:
    counts = [
        f"{one.modifier} in {counted(one.modified, 'gene')} ({one.q_under_005:,} at q < {ALPHA})"
        for one in fit.modifiers
        if one.tested
    ]
    if not counts:
        return []
    text = (
        f"At p < {ALPHA}, the effect varies with {in_words(counts)}. Up to {ALPHA * fit.tested:,.1f} are expected by "
        "chance for each. strata.csv has the fits by stratum."
    )
    strongest = fit.strata.sort_values("interaction_p", kind="stable")[["gene", "modifier"]].drop_duplicates()
    return [Paragraph(text), *_strata_table(strongest[:MODIFIED_SHOWN].merge(fit.strata), "strata.csv")]


def _strata_table(strata: pd.DataFrame, file: str) -> list[Block]:
    """A trait of over two levels has too many rows to read here."""
    simple = (row for _, row in strata[strata.groupby("trait")["term"].transform("nunique") == 1].iterrows())
    rows = [[f"{row['gene']}, {row['modifier']}: {row['stratum']}", *_estimate(row), f"{row['n']:,}"] for row in simple]
    return long_table(["By stratum", *_ESTIMATE, "n"], rows, file) if rows else []


def _inflation_section(table: pd.DataFrame) -> list[Block]:
    if table.groupby("model").size().max() < 2:
        return []
    models = table["model"].unique()
    wide = table.pivot_table("vif", "variable", "model", "first", sort=False).reindex(columns=models)
    wide = wide.loc[:, ~wide.round(6).T.duplicated()]
    rows = [[str(name), *(_number(vif, ".2f") for vif in own)] for name, own in wide.iterrows()]
    return [
        Heading("Collinearity"),
        Paragraph(
            "Variance inflation factors in each model. A VIF of 1 means that the term is uncorrelated with the others."
        ),
        *long_table(["VIF", *wide.columns], rows, "vif.csv"),
    ]


def _mean(mean: float, sd: float) -> str:
    return _number(mean) if np.isnan(sd) else f"{_number(mean)} ± {_number(sd)}"


def _cohort_sections(groups: list[GroupSize], table: pd.DataFrame) -> list[Block]:
    cohorts = list(dict.fromkeys(size.cohort for size in groups))
    blocks: list[Block] = [Heading("Cohort table")]
    for cohort in cohorts[:COHORTS_SHOWN]:
        sizes = {size.group: f"{size.patients:,}" for size in groups if size.cohort == cohort}
        rows = [["Patients", *sizes.values(), ""]]
        for _, own in table[table["cohort"] == cohort].groupby("variable", sort=False):
            rows += _variable_rows(own)
        width = None if len(sizes) > 1 else -1
        blocks += long_table([cohort, *sizes, "p"][:width], [row[:width] for row in rows], "cohort_table.csv")
    text = "Numbers are mean ± SD, and categories are counts."
    if table["p"].count():
        text += " p is from a t-test (ANOVA for over two groups) or from Fisher's exact test."
    if (table["test"] == SIMULATED).any():
        text += " ≈ marks a table too large for the exact test, whose p was simulated."
    if len(cohorts) > COHORTS_SHOWN:
        text += f" cohort_table.csv has {counted(len(cohorts) - COHORTS_SHOWN, 'more cohort')}."
    return [*blocks, Paragraph(text)] if len(table) else blocks


def _variable_rows(own: pd.DataFrame) -> list[list[str]]:
    first, groups = own.iloc[0], own.drop_duplicates("group")
    name, p = first["variable"], f"{'≈ ' if first['test'] == SIMULATED else ''}{_p(first['p'])}"
    if pd.isna(first["level"]):
        rows = [[name, *map(_mean, own["mean"], own["sd"]), p]]
    else:
        rows = [
            [f"{name}: {level}", *map(_share, cells["count"], cells["percent"]), "" if k else p]
            for k, (level, cells) in enumerate(own.groupby("level", sort=False))
        ]
    missing = [f"{name}: missing", *(f"{count:,}" for count in groups["missing"]), ""]
    return [*rows, missing] if groups["missing"].any() else rows


def _share(count: float, percent: float) -> str:
    return UNKNOWN if np.isnan(percent) else f"{count:,.0f} ({percent:.0f}%)"


def _method_sentences(details: Associations, run: Run, cohort_table: pd.DataFrame) -> Iterator[str]:
    yield study_sentences(run.study)
    if tests := [words for test, words in _TESTS.items() if (cohort_table["test"] == test).any()]:
        yield f"Groups of patients were compared within each cohort by {in_words(tests)}."
    if details.traits:
        yield from _regression_sentences(details.traits, bool(run.settings["separate"]))
    if details.survival:
        yield from cox_methods(details.survival)
    if signature := details.signature:
        size, scale = counted(len(signature.genes), "gene"), SCALED[str(run.settings["scaling"])]
        regressed = ", and the score was regressed in the same way as the genes" if details.traits else ""
        regressed += (
            ", and the score, standardised within each cohort, was modelled in the same way as the genes"
            * bool(signature.hazard)
        )
        yield f"Samples were scored with a locked signature of {size}, {scale}{regressed}."
        if signature.between_classes:
            yield (
                "Scores were compared between the classes of each cohort by the pooled-variance t-test, or by the "
                f"Mann–Whitney test where Lilliefors's test rejected normality in a class at p < {ALPHA} or could not "
                "be made."
            )
    yield f"All tests were two-sided, and used statsmodels {run.versions['statsmodels']} and SciPy."


def _regression_sentences(traits: list[Regression], separate: bool) -> Iterator[str]:
    models = [f"on {fit.trait} ({counted(fit.samples, 'sample')}), {adjustment_words(fit)}" for fit in traits]
    yield f"Each gene's expression was regressed by least squares, over complete cases, {'; and '.join(models)}."
    if len(traits) > 1 and not separate:
        yield f"A trait with a variance inflation factor above {MAX_SHARED_VIF} was given a model of its own."
    for repeats, words in _REPEATS.items():
        if names := [fit.trait for fit in traits if fit.repeats == repeats]:
            yield f"For {in_words(names)}, {words}."
    if any(fit.reference for fit in traits):
        yield "The levels of a categorical trait were tested together by an F-test."
    yield "The q values are Benjamini and Hochberg's, over the genes tested for a trait."
    if modifiers := list(dict.fromkeys(one.modifier for fit in traits for one in fit.modifiers)):
        yield (
            f"A gene was also fitted by stratum of {' or '.join(modifiers)} if the interaction with the trait had "
            f"p < {ALPHA} in an F-test, and the trait had p < {ALPHA} in at least one stratum."
        )
