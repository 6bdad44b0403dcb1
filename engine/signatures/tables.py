"""A signature as genes.csv and equation.csv show it."""

from collections.abc import Collection

import pandas as pd

from genesift.engine.signatures.scaling import FROZEN, REFERENCE
from genesift.engine.signatures.signature import Signature
from genesift.engine.strategies.base import Equation


def genes_table(signature: Signature, searched: pd.DataFrame, required: Collection[str]) -> pd.DataFrame:
    """``searched`` has the search's own columns, indexed by gene."""
    genes = pd.DataFrame(
        {"gene": signature.genes, "direction": signature.directions, "log2_fold_change": signature.fold_changes}
    )
    genes = genes.assign(**signature.model.gene_columns()).join(searched, on="gene")
    return genes.assign(required=genes["gene"].isin(required)) if required else genes


def equation_table(signature: Signature, equation: Equation) -> pd.DataFrame:
    return pd.DataFrame(
        {"term": ["(intercept)", *signature.genes], "coefficient": [equation.intercept, *equation.coefficients]}
    )


def equation_units(signature: Signature) -> str:
    known = {FROZEN: "as given", REFERENCE: "z-scores against the reference controls"}
    return known.get(signature.scaling, f"{signature.units}, within each cohort")
