"""Training values in which the classes differ only net of the confounders. docs/confounding.md states the method.

Within a cohort, each gene is regressed on the confounders Z and the class y together: x = Zγ + yβ + e. A search is
then handed x* = Gγ + y·β·√(1 − R²) + e, where R² is that of y on Z, and G is like Z but unrelated to the class.

- The factor gives β the standard error that it would have without confounding, so the t of x* is the adjusted t.
  Removing Zγ and keeping all of β, as ComBat does when it protects the label, inflates t by 1/√(1 − R²) on noise.
- New samples are not adjusted, so a gene that follows Z is noisy there. Gγ keeps it so here: it is less often chosen,
  and its scale and the threshold suit the values as they are measured.

A trait, or the martingale residuals of survival times, stand in for the class. Several classes have a column each.
"""

from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from genesift.engine.data.outcome import Outcome
from genesift.engine.data.scaling import observed_mean, value_range
from genesift.engine.data.study import Cohort, Study
from genesift.kernels.arrays import Floats
from genesift.kernels.draws import task_key

KEPT_VARIANCE = 0.5
"""Of the confounders' effects. They partly average out over a panel, as the shifts between platforms do."""
_RANK_TOLERANCE = 1e-9
_GAP_ITERATIONS = 30


def centred_basis(design: Floats) -> Floats:
    """Orthonormal columns that span the centred design."""
    centred = design - design.mean(axis=0)
    norms = np.linalg.norm(centred, axis=0)
    varies = norms > _RANK_TOLERANCE * np.linalg.norm(design, axis=0)
    vectors, lengths, _ = np.linalg.svd(centred[:, varies] / norms[varies], full_matrices=False)
    basis: Floats = vectors[:, lengths > _RANK_TOLERANCE]
    return basis


def _columns(cohort: Cohort, outcome: Outcome) -> Floats:
    return outcome.target(cohort.y).reshape(len(cohort), -1).astype(np.float64)


class _Regression(NamedTuple):
    """Of one cohort's genes on its confounders and its classes."""

    basis: Floats
    """Of the centred confounders."""
    contrast: Floats
    """Orthonormal columns that span the centred target."""
    net: Floats
    """What the confounders leave of them."""

    @classmethod
    def of(cls, cohort: Cohort, outcome: Outcome) -> "_Regression":
        assert cohort.confounders is not None
        basis, contrast = centred_basis(cohort.confounders), centred_basis(_columns(cohort, outcome))
        return cls(basis, contrast, contrast - basis @ (basis.T @ contrast))

    def _power(self, exponent: float) -> Floats:
        """Of net'net, which is 1 − R². A direction of which the confounders leave nothing gets 0."""
        shares, directions = np.linalg.eigh(self.net.T @ self.net)
        powers = (shares > _RANK_TOLERANCE) * np.maximum(shares, _RANK_TOLERANCE) ** exponent
        power: Floats = (directions * powers) @ directions.T
        return power

    def coefficients(self, filled: Floats) -> tuple[Floats, Floats]:
        """γ, on the basis, and β, on the contrast."""
        difference = self._power(-1) @ (self.net.T @ filled)
        return self.basis.T @ filled - (self.basis.T @ self.contrast) @ difference, difference

    def fitted(self, effects: Floats, difference: Floats) -> Floats:
        fitted: Floats = self.basis @ effects + self.contrast @ difference
        return fitted

    def filled(self, values: Floats) -> Floats:
        """Each gap takes its fitted value, which by iteration gives the regression on the values that are there."""
        gaps = np.isnan(values)
        if not gaps.any():
            return values
        columns = np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0))
        filled = np.where(gaps, np.nan_to_num(observed_mean(values)), values)
        part, gaps = filled[:, columns], gaps[:, columns]
        for _ in range(_GAP_ITERATIONS):
            np.copyto(part, part.mean(axis=0) + self.fitted(*self.coefficients(part)), where=gaps)
        filled[:, columns] = part
        return filled

    def unrelated(self) -> Floats:
        """G: as many orthonormal columns as the basis has, which are also orthogonal to the mean and the class."""
        random = np.random.default_rng(task_key("adjustment")).normal(size=self.basis.shape)
        vectors, triangle = np.linalg.qr(np.column_stack([np.ones(len(random)), self.contrast, random]))
        signed: Floats = (vectors * np.sign(np.diag(triangle)))[:, 1 + self.contrast.shape[1] :]
        return signed

    def adjust(self, values: Floats) -> Floats:
        filled, (samples, rank) = self.filled(values), self.basis.shape
        mean, (effects, difference) = filled.mean(axis=0), self.coefficients(filled)
        # The effects hold some of the noise, and the residuals make up for the part of it that is not kept.
        stretch = np.sqrt(1 + (1 - KEPT_VARIANCE) * rank / max(samples - rank - 1 - len(difference), 1))
        unrelated = self.unrelated()
        adjusted: Floats = (values - mean - self.fitted(effects, difference)) * stretch + mean
        adjusted += unrelated @ (np.sqrt(KEPT_VARIANCE) * effects[: unrelated.shape[1]])
        adjusted += self.contrast @ self._power(1 / 2) @ difference
        # Rounding errors must not make a constant gene vary.
        np.copyto(adjusted, values, where=~np.less(*value_range(values)))
        return adjusted


_adjusted: WeakKeyDictionary[Cohort, Cohort] = WeakKeyDictionary()


def adjusted(training: Study) -> Study:
    """The training samples as a strategy is handed them. Folds share most cohorts, which are then adjusted once."""
    if not training.adjustment.columns:
        return training
    return training.with_cohorts(_adjusted_cohort(cohort, training.outcome) for cohort in training.cohorts)


def _adjusted_cohort(cohort: Cohort, outcome: Outcome) -> Cohort:
    if cohort.confounders is None:
        return cohort
    if cohort not in _adjusted:
        adjust, anchors, maxima = _Regression.of(cohort, outcome).adjust, cohort.anchors, cohort.probe_maxima
        columns = adjust(np.column_stack(list(maxima.values()))).T if maxima else ()
        _adjusted[cohort] = replace(
            cohort,
            values=adjust(cohort.values),
            probe_maxima=dict(zip(maxima, columns, strict=True)),
            anchors=anchors and anchors._replace(values=adjust(anchors.values)),
            confounders=None,
        )
    return _adjusted[cohort]


def net_differences(cohort: Cohort, outcome: Outcome) -> Floats:
    """Each gene's slope on the target, net of the cohort's confounders: for two classes, the difference of the means.

    With a target of several columns it is columns × genes, each alone: a class against the rest. NaN for one that the
    cohort lacks.
    """
    values, columns = cohort.values, _columns(cohort, outcome)
    if cohort.confounders is not None:
        regression = _Regression.of(cohort, outcome)
        values = regression.contrast @ regression.coefficients(regression.filled(values))[1]
    seen, columns = ~np.isnan(values), columns - columns.mean(axis=0)
    squares = (columns**2).T @ seen - (columns.T @ seen) ** 2 / np.maximum(seen.sum(axis=0), 1)
    varies = squares > _RANK_TOLERANCE * (columns**2).sum(axis=0)[:, None]
    slopes: Floats = columns.T @ np.nan_to_num(values - observed_mean(values)) / np.where(varies, squares, np.nan)
    return slopes.reshape(*outcome.score_shape, -1)
