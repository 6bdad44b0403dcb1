"""Each trait's effect on each gene, overall and by stratum where a category modifies it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from genesift.engine.data.covariates import coded, is_numeric
from genesift.engine.data.study import Study
from genesift.engine.names import listing, quoted
from genesift.engine.records import unrecorded
from genesift.engine.stats.differential import ALPHA, benjamini_hochberg
from genesift.engine.stats.least_squares import Fits, f_test
from genesift.engine.stats.trait_models import TraitModel

CONFIDENCE = 0.95
TOO_FEW, CONSTANT, EXACT, ALIASED = "too few values", "constant", "fitted exactly", "aliased"
MAX_INTERACTION_TERMS = 20
STRATUM_COLUMNS = [
    *("gene", "trait", "modifier", "stratum", "term", "reference", "coefficient", "se", "low", "high", "t", "p"),
    *("n", "df", "trait_p", "interaction_p", "interaction_q", "untested"),
]
DRAWN_GENES = 4
SPREAD_RATIO, SPREAD_GENES = 2, 500


class Modifier(NamedTuple):
    """For how many genes a category was tested, and for how many it modifies the trait's effect."""

    modifier: str
    tested: int
    modified: int
    q_under_005: int


@dataclass(frozen=True, eq=False)
class Regression:
    """Of every gene on one trait. The counts are of genes."""

    trait: str
    reference: str | None
    adjusted_for: list[str]
    samples: int
    patients: int
    cohorts: int
    repeats: str
    tested: int
    untested: dict[str, int]
    """By reason."""
    p_under_005: int
    q_under_005: int
    modifiers: list[Modifier]
    notes: list[str] = unrecorded()
    effects: pd.DataFrame = unrecorded()
    strata: pd.DataFrame = unrecorded()
    points: pd.DataFrame = unrecorded()
    """The adjusted values of the strongest genes."""


def regress(model: TraitModel, expression: pd.DataFrame, covariates: list[str]) -> Regression:
    """``expression`` has a row for each sample of the study. The cohort and categorical covariates may be modifiers."""
    fits = model.fit(expression.to_numpy())
    table = effects(model, expression, fits)
    strata, modifiers, skipped = [], [], []
    for category in _categories(model, covariates):
        if model.terms.shape[1] * (category.nunique() - 1) > MAX_INTERACTION_TERMS:
            skipped.append(str(category.name))
            continue
        modifier, by_stratum = _stratify(model, expression, fits, category)
        modifiers.append(modifier)
        strata.append(by_stratum)
    note = f"Too many levels to be tested as modifiers of {quoted(model.name)}: {listing(skipped)}."
    genes = table.drop_duplicates("gene")
    strongest = table.dropna(subset="trait_p")[: DRAWN_GENES * model.terms.shape[1]].groupby("gene", sort=False)
    return Regression(
        trait=model.name,
        reference=model.reference,
        adjusted_for=list(model.adjusters.columns),
        samples=len(model.trait),
        patients=model.patients.max() + 1,
        cohorts=model.cohorts.max() + 1,
        repeats=model.repeats,
        tested=genes["trait_p"].count(),
        untested=dict(genes["untested"][genes["trait_p"].isna()].value_counts().sort_index()),
        p_under_005=(genes["trait_p"] < ALPHA).sum(),
        q_under_005=(genes["trait_q"] < ALPHA).sum(),
        modifiers=modifiers,
        notes=[note] if skipped else [],
        effects=table,
        strata=stacked(strata, STRATUM_COLUMNS),
        points=stacked([_adjusted(model, expression[gene], rows["coefficient"]) for gene, rows in strongest], []),
    )


def effects(model: TraitModel, expression: pd.DataFrame, fits: Fits | None = None) -> pd.DataFrame:
    """A row for each gene and each term of the trait, the strongest gene first.

    ``trait_p`` tests all the terms at once. ``untested`` says why a row has no estimate. ``fits`` saves fitting anew.
    """
    values = expression.to_numpy()
    fits = model.fit(values) if fits is None else fits
    terms, errors = model.terms.columns, np.sqrt(fits.unit_variances * fits.variance)
    coefficients = np.where(np.isnan(errors), np.nan, fits.coefficients)
    t, df = coefficients / errors, np.maximum(fits.df, 1)
    p, margin = 2 * special.stdtr(df, -np.abs(t)), errors * special.stdtrit(df, (1 + CONFIDENCE) / 2)
    overall = p[0] if len(terms) == 1 else f_test(model.fit(values, np.empty((len(model.trait), 0))), fits)
    reasons = [fits.df <= 0, fits.total == 0, fits.residual == 0, np.isnan(p)]
    columns = {
        "gene": expression.columns.to_numpy(object),
        "trait": np.array(model.name, object),
        "term": terms.to_numpy(object)[:, None],
        "reference": np.array(model.reference, object),
        "coefficient": coefficients,
        "se": errors,
        "low": coefficients - margin,
        "high": coefficients + margin,
        "t": t,
        "p": p,
        "q": np.array([benjamini_hochberg(row) for row in p]).reshape(p.shape),
        "n": fits.n,
        "df": np.maximum(fits.df, 0),
        "partial_r": t / np.sqrt(t**2 + df),
        "trait_p": overall,
        "trait_q": benjamini_hochberg(overall),
        "untested": np.select(reasons, [TOO_FEW, CONSTANT, EXACT, ALIASED], "").astype(object),
    }
    # p underflows for the strongest genes, so t decides among them. Rounding keeps a tie a tie.
    with np.errstate(divide="ignore"):
        order = np.lexsort((-np.fmax.reduce(np.abs(t), initial=0).round(6), np.log(overall).round(9)))
    return pd.DataFrame({name: np.broadcast_to(cells, p.shape).T[order].ravel() for name, cells in columns.items()})


def joined_tables(regressions: list[Regression]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The effects and the strata of all traits."""
    strata = stacked([fit.strata for fit in regressions], STRATUM_COLUMNS)
    return pd.concat([fit.effects for fit in regressions], ignore_index=True), strata


def associated_genes(regressions: list[Regression]) -> list[str]:
    """Those with q < 0.05 for any trait, the strongest first."""
    rows = stacked([fit.effects[fit.effects["trait_q"] < ALPHA] for fit in regressions], ["gene", "trait_p"])
    return list(rows.sort_values("trait_p", kind="stable")["gene"].unique())


def spread_cautions(study: Study) -> list[str]:
    """One slope and one residual variance serve all cohorts, which needs like scales."""
    if len(study.cohorts) < 2:
        return []
    shared = study.genes
    sampled = study.with_genes(shared[:: max(1, len(shared) // SPREAD_GENES)])
    deviations = {cohort.name: cohort.expression.std() for cohort in sampled.cohorts}
    spreads = {name: own[own > 0].median() for name, own in deviations.items() if (own > 0).any()}
    order = sorted(spreads, key=spreads.__getitem__)
    if not order or (ratio := spreads[order[-1]] / spreads[order[0]]) <= SPREAD_RATIO:
        return []
    return [
        f"Genes vary {ratio:.1f} times as much in {quoted(order[-1])} as in {quoted(order[0])}, but the models assume "
        "one slope and one variance for all cohorts, so their p values are approximate. Run each cohort alone as well."
    ]


def stacked(tables: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    filled = [table for table in tables if len(table)]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame(columns=columns)


def _adjusted(model: TraitModel, values: pd.Series, coefficients: pd.Series) -> pd.DataFrame:
    """Each sample's value without what the covariates and the cohort explain, beside the trait's fit for it."""
    own = model.take(values.iloc[model.rows].notna().to_numpy(bool))
    effect = model.terms.loc[own.rows].to_numpy() @ coefficients.fillna(0).to_numpy()
    rest = values.to_numpy()[own.rows] - effect
    adjustment = own.adjustment - own.adjustment.mean(axis=0)
    design = np.hstack([adjustment, np.eye(own.cohorts.max() + 1)[own.cohorts]])
    fitted = effect + rest.mean()
    adjusted = fitted + rest - design @ np.linalg.lstsq(design, rest)[0]
    table = pd.DataFrame({"gene": values.name, "trait": model.name, **own.samples[["sample", "cohort", "group"]]})
    return table.assign(value=own.trait, adjusted=adjusted, fitted=fitted)


def _stratify(
    model: TraitModel, expression: pd.DataFrame, fits: Fits, category: pd.Series
) -> tuple[Modifier, pd.DataFrame]:
    """It modifies an effect if its interaction with the trait has p < 0.05, and so has the trait in a stratum."""
    terms = (model.terms - model.terms.mean()).to_numpy()
    products = [terms * member[:, None] for member in coded(category).to_numpy().T]
    p = f_test(fits, model.fit(expression.to_numpy(), np.hstack([terms, *products])))
    tests = pd.DataFrame({"interaction_p": p, "interaction_q": benjamini_hochberg(p)}, expression.columns)
    candidates = expression.loc[:, p < ALPHA]
    parts = [
        effects(model.take((category == level).to_numpy(bool)), candidates).assign(stratum=level)
        for level in sorted(category.unique())
    ]
    table = pd.concat(parts, ignore_index=True).assign(modifier=str(category.name)).join(tests, on="gene")
    table = table[table.groupby("gene")["trait_p"].transform("min") < ALPHA]
    significant = table["gene"][table["interaction_q"] < ALPHA].nunique()
    modifier = Modifier(str(category.name), tests["interaction_p"].count(), table["gene"].nunique(), significant)
    return modifier, table.sort_values(["interaction_p", "gene"], kind="stable")[STRATUM_COLUMNS]


def _categories(model: TraitModel, covariates: list[str]) -> list[pd.Series]:
    """Of those that divide the samples alike, only the first."""
    found: dict[bytes, pd.Series] = {}
    for column in (model.samples["cohort"], *(model.adjusters[name] for name in covariates)):
        if not is_numeric(column) and column.nunique() > 1:
            found.setdefault(pd.factorize(column)[0].tobytes(), column)
    return list(found.values())
