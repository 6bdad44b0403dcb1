"""Runs each trait's model on a table of responses, and gathers the results."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.clinical import strata
from genesift.engine.clinical.effects import adjusted_values, effects
from genesift.engine.clinical.models import TraitModel
from genesift.engine.genes.differential import ALPHA
from genesift.engine.names import listing, quoted

DRAWN_GENES = 4
POINT_COLUMNS = ["gene", "trait", "sample", "cohort", "group", "value", "adjusted", "fitted"]


class Regressions(NamedTuple):
    effects: pd.DataFrame
    strata: pd.DataFrame
    points: dict[str, pd.DataFrame]
    """For each trait, the adjusted values of its strongest genes."""
    records: list[dict[str, Any]]
    """Each trait's model and counts, for the summary."""
    notes: list[str]


def regress(
    models: Sequence[TraitModel], responses: pd.DataFrame, covariates: list[str], advance: Callable[[float], None]
) -> Regressions:
    """``responses`` has a row for each sample of the study, and a column for each gene."""
    tables, by_stratum, points, records, notes = [], [], {}, [], []
    for model in models:
        fits = model.fit(responses.to_numpy())
        table, found = effects(model, responses, fits), strata.stratify(model, responses, fits, covariates)
        tables.append(table)
        by_stratum.append(found.table)
        points[model.name] = strata.stacked(_points(model, responses, table), POINT_COLUMNS)
        records.append(_record(model, table) | {"modifiers": found.modifiers})
        if found.skipped:
            notes.append(
                f"Too many levels to be tested as modifiers of {quoted(model.name)}: {listing(found.skipped)}."
            )
        advance(1)
    return Regressions(
        pd.concat(tables, ignore_index=True),
        strata.stacked(by_stratum, strata.COLUMNS),
        points,
        records,
        notes,
    )


def _points(model: TraitModel, responses: pd.DataFrame, table: pd.DataFrame) -> list[pd.DataFrame]:
    strongest = table.dropna(subset="trait_p")[: DRAWN_GENES * model.terms.shape[1]]
    return [
        adjusted_values(model, responses[gene], rows["coefficient"].to_numpy(np.float64))
        .assign(gene=gene, trait=model.name)
        .loc[:, POINT_COLUMNS]
        for gene, rows in strongest.groupby("gene", sort=False)
    ]


def _record(model: TraitModel, table: pd.DataFrame) -> dict[str, Any]:
    genes = table.drop_duplicates("gene")
    return {
        "trait": model.name,
        "reference": model.reference,
        "adjusted_for": list(model.adjusters.columns),
        "samples": len(model.trait),
        "patients": model.patients.max() + 1,
        "cohorts": model.cohorts.max() + 1,
        "repeats": model.repeats,
        "tested": genes["trait_p"].count(),
        "untested": genes["untested"][genes["trait_p"].isna()].value_counts().sort_index().to_dict(),
        "p_under_005": (genes["trait_p"] < ALPHA).sum(),
        "q_under_005": (genes["trait_q"] < ALPHA).sum(),
    }
