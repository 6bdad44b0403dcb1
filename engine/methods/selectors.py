"""``from_selector``: a strategy from a scikit-learn selector. docs/strategies.md states how it is fitted and read."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from genesift.engine.data.classes import Classes
from genesift.engine.data.outcome import Categorical, Outcome, TwoClasses
from genesift.engine.data.study import Study
from genesift.engine.data.survival import Survival, follow_up
from genesift.engine.data.trait import Trait
from genesift.engine.errors import InputError
from genesift.engine.methods.ranking import DEFAULT_SIZE, Ranked, Ranking, TrainingSet
from genesift.engine.methods.selector_order import Estimator, Selection, selection_of
from genesift.engine.methods.selector_specs import SelectorSpec, is_estimator, parameters_of, spec_of
from genesift.engine.model.strategy import STORED_SIZES, Context, Findings
from genesift.engine.names import quoted
from genesift.kernels.arrays import Ints
from genesift.kernels.draws import task_key

_Kinds: TypeAlias = tuple[type[Outcome], ...]
_KINDS: _Kinds = (TwoClasses, Classes, Survival, Trait)
_CLASSES: _Kinds = (TwoClasses, Classes)
_NUMBERS: _Kinds = (TwoClasses, Survival, Trait)
_SCORE_FUNCTIONS = {
    **dict.fromkeys(("f_classif", "chi2", "mutual_info_classif"), _CLASSES),
    **dict.fromkeys(("f_regression", "r_regression", "mutual_info_regression"), _NUMBERS),
}


def from_selector(selector: Estimator, name: str | None = None) -> "Selector":
    """A strategy from a scikit-learn selector, an estimator with ``coef_`` or ``feature_importances_``, or a pipeline.

    A copy is fitted inside each training set, and its genes are scored by their signed mean. ``name`` is what tables
    call it, in place of its class.
    """
    if not is_estimator(selector):
        raise InputError(
            f"from_selector takes an object with a method fit, such as SelectKBest(k=20), and not {quoted(selector)}."
        )
    if name is not None and not (isinstance(name, str) and name.strip() and name != "ttest"):
        raise InputError(f"A selector cannot be named {quoted(name)}. Give some text other than 'ttest'.")
    return Selector(spec_of(selector), name)


@dataclass(frozen=True)
class Selector(Ranking):
    """Without a selector it only fits and loads models, which is all that a stored signature needs."""

    selector: SelectorSpec | None = None
    title: str | None = None

    name = "selector"
    description = "the genes that the selector ranked first"
    outcomes = ()

    def __post_init__(self) -> None:
        kinds = set(_KINDS).intersection(*map(_kinds_of, _parts(self.selector.source if self.selector else None)))
        object.__setattr__(self, "outcomes", tuple(kind for kind in _KINDS if kind in kinds))

    @property
    def spec(self) -> SelectorSpec:
        if self.selector is None:
            raise InputError("The strategy selector is made by genesift.from_selector, or in a sweep's file.")
        return self.selector

    @property
    def label(self) -> str:
        return self.title or type(self.spec.source).__name__

    @property
    def changed_options(self) -> str:
        return self.spec.words

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"selector": self.spec.record}

    def cautions(self, study: Study, sizes: Iterable[int | None]) -> list[str]:
        as_number = isinstance(study.outcome, Survival) and not _survival_package(self.spec.source)
        return [
            f"{self.label} was fitted to martingale residuals, since it does not support censored times."
        ] * as_number

    def search_sentences(self, study: Study, findings: Findings) -> list[str]:
        source, words = self.spec.source, self.spec.words
        return [
            f"Genes were ranked by {type(source).__name__}{f' ({words})' * bool(words)}, from {self.spec.packages}.",
            "Tied genes were ordered by their association with the outcome.",
        ]

    def stores_searches(self, *, permuted: bool) -> bool:
        return True

    def searches_batches(self, study: Study) -> bool:
        """Its fit takes nearly all the time, so a batch would only limit the sizes that are stored."""
        return False

    def rank(self, training: TrainingSet) -> Ints:
        return self._selection(training).order

    def _ranked(self, training: TrainingSet, context: Context) -> Ranked:
        """One fit gives both the order and the default size."""
        order, chosen = self._selection(training)
        default = chosen or DEFAULT_SIZE
        most = max(STORED_SIZES, context.largest_size(default))
        caution = (
            f"{self.label} selected no gene, so the panel is ordered by its scores if it has any, and otherwise is a "
            "t-test's. To get its own selection, relax its penalty or threshold."
        )
        return Ranked(order[:most].tolist(), default, most, (caution,) * (chosen == 0))

    def _selection(self, training: TrainingSet) -> Selection:
        seed, fallback = task_key(training.seed, "selector") % 2**31, np.abs(training.relevance())
        estimator = _seeded_copy(self.spec.source, seed)
        try:
            with _global_seed(seed):
                estimator.fit(training.X.copy(), _target(estimator, training))
        except (ValueError, TypeError, IndexError, AttributeError) as error:
            raise InputError(
                f"{self.label} could not be fitted on {len(training.X):,} samples × {len(training.genes):,} scaled "
                f"genes, for {training.study.outcome.kind}: {' '.join(str(error).split()).rstrip('.')}. Change its "
                "parameters, or choose another selector."
            ) from error
        return selection_of(estimator, fallback)


def _parts(value: object) -> Iterator[Any]:
    """It, and everything among its parameters at any depth."""
    yield value
    if is_estimator(value):
        value = list(parameters_of(value).values())
    for item in value if isinstance(value, list | tuple) else ():
        yield from _parts(item)


def _kinds_of(part: object) -> _Kinds:
    """A regressor takes two classes as 0 and 1. What does not say what it is for may take anything."""
    if not is_estimator(part):
        return _SCORE_FUNCTIONS.get(getattr(getattr(part, "func", part), "__name__", ""), _KINDS)
    if _survival_package(part):
        return (Survival,)
    tags = part.__sklearn_tags__() if hasattr(part, "get_metadata_routing") else None  # type: ignore[attr-defined]
    role = getattr(tags, "estimator_type", None) or getattr(part, "_estimator_type", None)
    if classifier := getattr(tags, "classifier_tags", None):
        return _CLASSES if classifier.multi_class else (TwoClasses,)
    return _CLASSES if role == "classifier" else _NUMBERS if role == "regressor" else _KINDS


def _survival_package(estimator: object) -> str | None:
    """scikit-learn has no convention for censored times, so these two packages' are known by name."""
    for kind in map(type, filter(is_estimator, _parts(estimator))):
        package = kind.__module__.partition(".")[0]
        if package == "sksurv" or (package, kind.__name__) == ("abess", "CoxPHSurvivalAnalysis"):
            return package
    return None


def _target(estimator: Estimator, training: TrainingSet) -> NDArray[Any]:
    study = training.study
    if isinstance(study.outcome, Categorical):
        return np.array(study.y, np.int64)
    if not (package := _survival_package(estimator)):
        return np.array(training.y)
    time, event = follow_up(study.y)
    if package == "abess":
        return np.column_stack([time, event])
    return np.array(list(zip(event, time, strict=True)), [("event", bool), ("time", np.float64)])


def _seeded_copy(estimator: Estimator, seed: int) -> Estimator:
    """Unfitted, with every ``random_state`` set that was left open: also a splitter's and a score function's."""
    from sklearn.base import clone

    copy = clone(estimator, safe=False)
    for part in list(_parts(copy)):
        if getattr(part, "random_state", seed) is None:
            part.random_state = seed
        if inspect.isfunction(score := getattr(part, "score_func", None)) or isinstance(score, partial):
            state = inspect.signature(score).parameters.get("random_state")
            part.score_func = partial(score, random_state=seed) if state and state.default is None else score
    return copy


@contextmanager
def _global_seed(seed: int) -> Iterator[None]:
    """For a selector that draws from NumPy's global generator, which is left as it was."""
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002
