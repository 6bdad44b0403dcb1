"""A given list of genes: scored by its published signs or weights, or with another strategy's model fitted on it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd

from genesift.engine.data.outcome import Outcome
from genesift.engine.data.sample_scaling import normalise_training
from genesift.engine.data.scaler import pool
from genesift.engine.data.scaling import CENTRED, Z_SCORES, Pooled, cohort_scales, observed_mean, usable_genes
from genesift.engine.data.study import SAMPLE, InputFile, Study
from genesift.engine.errors import InputError
from genesift.engine.io.gene_lists import GeneList
from genesift.engine.io.published_panels import SignedList, is_gene_set, one_panel
from genesift.engine.io.shared_genes import lacking_cohorts, partial_genes
from genesift.engine.io.value_scale import low_count_hint
from genesift.engine.methods.baselines import Ttest
from genesift.engine.methods.forest.strategy import Forest
from genesift.engine.methods.lasso import Lasso
from genesift.engine.methods.options import PanelOptions
from genesift.engine.methods.probit import Probit
from genesift.engine.methods.ranking import LinearModel, best_first, class_correlations
from genesift.engine.methods.rdfs import Rdfs
from genesift.engine.methods.tsp import Tsp
from genesift.engine.model.strategy import (
    Context,
    Equation,
    Findings,
    GivenGenes,
    Model,
    Panel,
    Search,
    Strategy,
    parse_record,
    with_required,
)
from genesift.engine.names import listing
from genesift.engine.records import unrecorded
from genesift.kernels.arrays import Floats, Ints
from genesift.kernels.devices.base import Check

MODELS: dict[str, type[Strategy]] = {
    "signed-mean": Ttest,
    "ridge": Lasso,
    "logistic": Lasso,
    "pc1": Rdfs,
    "probit": Probit,
    "forest": Forest,
    "pairs": Tsp,
}
"""Each model, and the strategy that fits it."""


@dataclass(frozen=True)
class FixedPanel(PanelOptions, Strategy):
    name = "panel"
    version = 1
    units = CENTRED
    mixes_seeds = True
    keeps_required = True
    outcomes = (Outcome,)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.panel is not None:
            object.__setattr__(self, "panel", one_panel(self.panel))

    @classmethod
    def refitting(cls, model: Model) -> Self:
        assert isinstance(model, _PanelModel)
        return cls(model=model.kind)

    @property
    def kernels(self) -> tuple[Check, ...]:  # type: ignore[override]
        # Only its search runs the lasso's kernel.
        return () if isinstance(self.fitter, Lasso) else self.fitter.kernels

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"panel": self.gene_list.source}

    @property
    def inputs(self) -> tuple[InputFile, ...]:
        return self.gene_list.inputs

    @property
    def fitter(self) -> Strategy:
        return Forest(paper=True) if self.model == "forest" else MODELS[self.model]()

    @property
    def gene_list(self) -> GeneList:
        if not isinstance(self.panel, GeneList):
            raise InputError("The strategy panel needs --panel: a file of genes, or names with commas between them.")
        return self.panel

    def published(self, outcome: Outcome) -> SignedList | None:
        """The list, if its own signs or weights give the score.

        Any ``model`` but the default is fitted instead, and so is one for several classes, which need a score each.
        """
        as_given = self.model == PanelOptions.model and not outcome.score_shape
        return self.panel if as_given and isinstance(self.panel, SignedList) else None

    def units_for(self, training: Study) -> str:
        return super().units_for(training) if self.published(training.outcome) else self.fitter.units_for(training)

    def given_genes(self, study: Study) -> GivenGenes:
        genes, absent = self.gene_list.among(study.cohorts[0].genes)
        usable = set(usable_genes(study.with_genes(genes), in_most=False)) if genes else set()
        return GivenGenes(len(genes) + len(absent), len(usable), len(set(study.required) - usable))

    def cautions(self, study: Study, sizes: Iterable[int | None]) -> list[str]:
        if not isinstance(study.outcome, self.fitter.outcomes):
            able = [model for model in MODELS if isinstance(study.outcome, MODELS[model].outcomes)]
            raise InputError(
                f"--model {self.model} cannot take {study.outcome.kind} as its outcome. Those that can are "
                f"{listing(able, len(able))}. Choose one of them."
            )
        genes, absent = self.gene_list.found_among(study.cohorts[0].genes, "panel", low_count_hint(study))
        name = f"The panel {listing([self.gene_list])}"
        if self.published(study.outcome) and (unlisted := sorted({*study.required} - {*genes})):
            raise InputError(f"{name} has no sign or weight for {listing(unlisted)}. Take them out of --require.")
        # The sets of one file share this caution.
        given = f"Each panel of {self.inputs[0].path.name}" if is_gene_set(self.gene_list) else name
        cautions = [
            f"{given} was used as given, with no gene selection. If it was derived from any of these samples, its "
            "metrics are optimistic."
        ]
        if isinstance(self.panel, SignedList) and not self.published(study.outcome):
            why = " One score cannot separate several classes." * bool(study.outcome.score_shape)
            cautions.append(f"{given} was refitted by --model {self.model}, which ignores its signs and weights.{why}")
        if absent:
            cautions.append(
                f"{name} is evaluated on {len(genes):,} of its {len(genes) + len(absent):,} genes. Not among the "
                f"genes that the cohorts share and that the lists allow: {listing(absent, 20)}.{low_count_hint(study)}"
            )
        if partial := partial_genes(study, genes):
            cautions.append(
                f"{name} is evaluated without the genes that a cohort lacks: "
                f"{lacking_cohorts(partial, study.cohorts)}. A cohort that lacks over a third of the panel gets no "
                f"{study.outcome.prediction}s."
            )
        if all(size is not None and size < len({*genes, *study.required}) for size in sizes):
            cautions.append(f"{name} has {len(genes):,} genes here, so --size cut it to those of largest |t|.")
        return cautions

    def stores_searches(self, *, permuted: bool) -> bool:
        return True

    def search(self, trainings: Iterable[Study], context: Context) -> Iterator[Search]:
        for study in trainings:
            listed = self.gene_list.found_among(study.cohorts[0].genes, "panel").genes
            usable = usable_genes(study.with_genes(sorted({*listed, *study.required})), in_most=False)
            X, y, _ = pool(study.with_genes(usable), Z_SCORES)
            ranked = usable[best_first(np.abs(class_correlations(X, y)))]
            context.advance(1)
            summary = PanelSummary(len(listed), len(set(listed).difference(ranked)))
            yield _FixedSearch(study.required, tuple(ranked.drop(list(study.required))), summary)

    def fit(self, pooled: Pooled, training: Study, context: Context, held_out: Floats | None) -> tuple[Model, Floats]:
        if published := self.published(training.outcome):
            weights = published.weights_of(training.cohorts[0].genes.tolist())
            given = LinearModel(0.0, weights * self._log2_per_unit(training))
            return _PanelModel(self.model, given, learnt=False), given.score(pooled.X)
        model, scores = self.fitter.fit(pooled, training, context, held_out)
        return _PanelModel(self.model, model), scores

    def _log2_per_unit(self, training: Study) -> Floats:
        """Published weights are for log2 values, and the model gets scaled ones."""
        if training.scaling == SAMPLE:
            return normalise_training(training, training.cohorts[0].genes.tolist()).scale.spread
        spreads = np.array([scale.spread for scale in cohort_scales(training, self.units_for(training))])
        return np.nan_to_num(observed_mean(np.where(spreads > 0, spreads, np.nan)))

    def score_panels(self, pooled: Pooled, training: Study, new: Floats, panels: Ints, context: Context) -> Floats:
        if self.published(training.outcome):
            # Random panels are signed means of z-scores, and these values may only be centred.
            deviations = pooled.X.std(axis=0) if self.units_for(training) == CENTRED else np.ones(new.shape[1])
            new = new / np.where(deviations > 0, deviations, 1)
        return self.fitter.score_panels(pooled, training, new, panels, context)

    @staticmethod
    def load_model(record: Mapping[str, Any], genes: int) -> Model:
        stored = parse_record(record, _PanelRecord)
        if stored.kind not in MODELS:
            raise ValueError(f"'kind' is {stored.kind!r}, which this version does not know")
        return _PanelModel(stored.kind, MODELS[stored.kind].load_model(stored.fitted, genes))


def without_absent_sets(strategies: Sequence[Strategy], studies: Sequence[Study]) -> tuple[list[Strategy], list[str]]:
    """One set of a GMT file must not stop the others because a study has none of its genes. Also gives cautions."""
    sets = [one for one in strategies if isinstance(one, FixedPanel) and is_gene_set(one.gene_list)]
    absent = [one for one in sets if not all(one.given_genes(study).usable for study in studies)]
    if not absent or len(absent) == len(sets):
        return list(strategies), []
    caution = f"Left out {listing([one.gene_list for one in absent], 10)}: a study has none of those genes."
    return [one for one in strategies if not any(one is other for other in absent)], [caution]


@dataclass(frozen=True)
class PanelSummary:
    listed_genes: int
    unusable: int = unrecorded()
    """How many of them are constant or often missing."""


@dataclass(frozen=True)
class _FixedSearch(Search):
    required: tuple[str, ...]
    ranked: tuple[str, ...]
    """The other usable genes of the list, by falling |t|."""
    summary: PanelSummary

    def panels(self, size: int | None) -> list[Panel]:
        genes = (*self.required, *self.ranked)
        cut = "" if genes[:size] == genes else " that have the largest |t|"
        return [Panel("panel", genes[:size], with_required(f"the genes of the given panel{cut}", len(self.required)))]

    def findings(self, size: int | None, context: Context) -> Findings:
        return Findings(self.summary, pd.DataFrame(), {})


class _PanelRecord(msgspec.Struct):
    kind: str
    fitted: dict[str, Any]


@dataclass(frozen=True, eq=False)
class _PanelModel(Model):
    """Another strategy's model, which remembers whose it is."""

    kind: str
    fitted: Model
    learnt: bool = True

    def score(self, X: Floats) -> Floats:
        return self.fitted.score(X)

    def to_record(self) -> dict[str, Any]:
        return {"kind": self.kind, "fitted": self.fitted.to_record()}

    def gene_columns(self) -> dict[str, Floats]:
        return self.fitted.gene_columns()

    def sample_columns(self, X: Floats) -> dict[str, Floats]:
        return self.fitted.sample_columns(X)

    def equation(self) -> Equation | None:
        return self.fitted.equation()
