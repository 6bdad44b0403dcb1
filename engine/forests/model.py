"""A forest as a signature's model: the score is the share of its trees that vote for a case."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from genesift.engine.signatures.fields import numbers, whole_numbers
from genesift.engine.strategies.base import Model
from genesift.kernels.arrays import Floats
from genesift.kernels.forest.trees import CASE_LEAF, Trees


@dataclass(frozen=True, eq=False)
class ForestModel(Model):
    trees: Trees
    genes: int

    def score(self, X: Floats) -> Floats:
        return self.trees.votes(X)

    def to_record(self) -> dict[str, Any]:
        roots, genes, thresholds, children = self.trees
        columns = {
            "roots": roots,
            "genes": genes,
            "thresholds": thresholds,
            "left": children[:, 0],
            "right": children[:, 1],
        }
        return {name: values.tolist() for name, values in columns.items()}

    def gene_columns(self) -> dict[str, Floats]:
        return {"split_share": np.bincount(self.trees.genes, minlength=self.genes) / max(len(self.trees.genes), 1)}


def load_forest(record: Mapping[str, Any], genes: int) -> ForestModel:
    used = whole_numbers(record, "genes", range(genes))
    roots, left, right = (
        whole_numbers(record, name, range(CASE_LEAF, len(used))) for name in ("roots", "left", "right")
    )
    links = np.concatenate([roots, left, right])
    # With one way into each split, no path from a root can come round again.
    if not (len(roots) and len(left) == len(right) == len(used) and (np.bincount(links[links >= 0]) <= 1).all()):
        raise ValueError("'roots', 'left' and 'right' do not make trees")
    thresholds = numbers(record, "thresholds", len(used))
    return ForestModel(Trees(roots, used, thresholds, np.column_stack([left, right])), genes)
