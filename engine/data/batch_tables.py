"""A study's values as the batches of its permutations read them, and the products that their folds share."""

import threading
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import pandas as pd

from genesift.engine.data.relabelling import Relabeller
from genesift.engine.data.sample_fit import (
    AnchorTable,
    cohort_table,
)
from genesift.engine.data.sample_scaling import FEW_GENES, NORMALISERS
from genesift.engine.data.scaling import (
    CENTRED,
    Z_SCORES,
    own_scale,
)
from genesift.engine.data.study import SAMPLE, Cohort, Study
from genesift.kernels.arrays import Floats
from genesift.kernels.devices.base import Device
from genesift.kernels.moments import CohortTable, Rows, t_statistics

COHORTS_TO_SHARE = 4
"""With fewer, a fold's own product costs no more than its part of ``WholeProducts``."""
_MOST_TESTS = 1 << 24


def takes_batches(study: Study) -> bool:
    """Adjustment, reference scaling and the anchors of a small table make the values themselves follow the outcome."""
    if study.adjustment.columns or study.on_controls:
        return False
    anchors = study.cohorts[0].anchors
    many = anchors is not None and anchors.searched >= FEW_GENES and len(anchors.genes) >= NORMALISERS
    return study.scaling != SAMPLE or many


class StudyTables:
    """A study's values, as all its batches read them."""

    def __init__(self, study: Study, device: Device) -> None:
        self.study, self.device, cohorts = study, device, study.cohorts
        self.samples = study.samples
        self.collapsed = tuple(cohort.collapse_by_max() for cohort in cohorts)
        self.searched = self.fitted = _table(cohorts, device, standardised=study.scaling != SAMPLE)
        """Under sample scaling, a model is fitted on ``collapsed`` values, and a search sees the others."""
        if study.scaling == SAMPLE and any(cohort.probe_maxima for cohort in cohorts):
            self.fitted = _table(self.collapsed, None)
        given = [cohort.anchors for cohort in cohorts if cohort.anchors and study.scaling == SAMPLE]
        self.anchors = AnchorTable([each.values for each in given], device) if given else None
        self.own_anchors = [AnchorTable([each.values], device) for each in given]
        self.anchor_columns = cohorts[0].genes.get_indexer(pd.Index(given[0].genes if given else ()))
        self.drawn_from = given[0].searched if given else 0


def _table(cohorts: Sequence[Cohort], device: Device | None, *, standardised: bool = False) -> CohortTable:
    if standardised:
        spreads = (own_scale(cohort, Z_SCORES).spread for cohort in cohorts)
        tables = [cohort.values / np.where(own > 0, own, 1) for cohort, own in zip(cohorts, spreads, strict=True)]
        return cohort_table(tables, device)
    return cohort_table([cohort.values for cohort in cohorts], device, [own_scale(one, CENTRED) for one in cohorts])


class WholeProducts:
    """Each permutation's products with all the cohorts. A fold's are these, less the cohorts that it leaves out."""

    def __init__(self, relabeller: Relabeller) -> None:
        self._places = relabeller.places
        self._contrasts = cache(lambda: np.array([relabeller.contrast(number).T for number in self._places]))
        self._products, self._lock = dict[CohortTable, Floats](), threading.Lock()
        self._tests: dict[CohortTable, tuple[Floats, Floats]] = {}

    def of(self, table: CohortTable, permutations: Iterable[int], rows: Rows, contrast: Floats) -> Floats:
        """``rows`` must be whole cohorts. ``contrast`` is the training sets' own, which may have another unit."""
        if len(table.parts) < COHORTS_TO_SHARE:
            return table.values.times(contrast)
        with self._lock:
            if table not in self._products:
                self._products[table] = table.values.times(self._contrasts())
        places = [self._places[number] for number in permutations]
        whole, products = self._contrasts()[places], self._products[table][places]
        for k in set(range(len(table.parts))).difference(rows.cohorts):
            products -= table.values.times(whole, table.parts[k])
        own, full = (np.linalg.norm(one * rows.mask[:, None], axis=(1, 2), keepdims=True) for one in (contrast, whole))
        units = own / np.where(full > 0, full, 1.0)
        return products if (units == 1).all() else np.multiply(products, units, out=products)

    def tests(self, table: CohortTable, permutations: Iterable[int], rows: Rows) -> tuple[Floats, Floats] | None:
        """``t_statistics`` of these whole cohorts, which are the same in every fold. None if too many to keep."""
        if len(self._places) * table.counts.size > _MOST_TESTS:
            return None
        if table not in self._tests:
            every = Rows(np.ones_like(rows.mask), tuple(range(len(table.parts))))
            self._tests[table] = t_statistics(table.moments(every), self._contrasts()[:, 0])
        (t, degrees), places = self._tests[table], np.array([[self._places[number]] for number in permutations])
        return t[places, rows.cohorts], degrees[places if len(degrees) > 1 else [[0]], rows.cohorts]
