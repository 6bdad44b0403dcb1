"""A trait's effect on each gene, as a table."""

import numpy as np
import pandas as pd
from scipy import special

from genesift.engine.clinical.least_squares import Fits, f_test
from genesift.engine.clinical.models import TraitModel
from genesift.engine.genes.differential import benjamini_hochberg
from genesift.kernels.arrays import Floats

CONFIDENCE = 0.95
TOO_FEW, CONSTANT, EXACT, ALIASED = "too few values", "constant", "fitted exactly", "aliased"


def effects(model: TraitModel, expression: pd.DataFrame, fits: Fits | None = None) -> pd.DataFrame:
    """A row for each gene and each term of the trait, the strongest gene first.

    ``trait_p`` tests all the terms at once. ``untested`` says why a row has no figures. ``fits`` saves fitting anew.
    """
    values = expression.to_numpy()
    fits = model.fit(values) if fits is None else fits
    terms, errors = model.terms.columns, np.sqrt(fits.unit_variances * fits.variance)
    coefficients = np.where(np.isnan(errors), np.nan, fits.coefficients)
    t, df = coefficients / errors, np.maximum(fits.df, 1)
    p, margin = 2 * special.stdtr(df, -np.abs(t)), errors * special.stdtrit(df, (1 + CONFIDENCE) / 2)
    overall = p[0] if len(terms) == 1 else f_test(model.fit(values, np.empty((len(model.trait), 0))), fits)
    faults = [fits.df <= 0, fits.total == 0, fits.unexplained == 0, np.isnan(p)]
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
        "untested": np.select(faults, [TOO_FEW, CONSTANT, EXACT, ALIASED], "").astype(object),
    }
    # p underflows for the strongest genes, so t decides among them. Rounding keeps a tie a tie.
    with np.errstate(divide="ignore"):
        order = np.lexsort((-np.fmax.reduce(np.abs(t), initial=0).round(6), np.log(overall).round(9)))
    return pd.DataFrame({name: np.broadcast_to(cells, p.shape).T[order].ravel() for name, cells in columns.items()})


def adjusted_values(model: TraitModel, values: pd.Series, coefficients: Floats) -> pd.DataFrame:
    """Each sample's value without what the covariates and the cohort explain, beside the trait's fit for it."""
    own = model.take(values.iloc[model.rows].notna().to_numpy(bool))
    effect = model.terms.loc[own.rows].to_numpy() @ np.nan_to_num(coefficients)
    rest = values.to_numpy()[own.rows] - effect
    adjustment = own.adjustment - own.adjustment.mean(axis=0)
    design = np.hstack([adjustment, np.eye(own.cohorts.max() + 1)[own.cohorts]])
    fitted = effect + rest.mean()
    adjusted = fitted + rest - design @ np.linalg.lstsq(design, rest)[0]
    return own.samples[["sample", "cohort", "group"]].assign(value=own.trait, adjusted=adjusted, fitted=fitted)
