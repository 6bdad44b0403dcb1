"""What grows the forests: our kernel, or an estimator in scikit-learn's style."""

from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from genesift.engine.errors import InputError, deaf_to_ctrl_c
from genesift.kernels.arrays import Bools, Floats
from genesift.kernels.devices.base import Device, DeviceError, Progress, one_line
from genesift.kernels.devices.selection import cores_of, give_cupy_a_cache, how_to_install
from genesift.kernels.draws import task_key
from genesift.kernels.forest.grower import MAX_SAMPLES, Grower, Problem, Subset
from genesift.kernels.forest.trees import CASE_LEAF, CONTROL_LEAF, Trees, joined
from genesift.kernels.forest.trial import genes_to_try

OWN = "genesift"
CUML_BINS = 128
Fitter = Callable[[Floats, Bools, dict[str, Any]], Any]
"""Fits a forest with the parameters that the libraries share, and returns it as scikit-learn's."""


def _fit_sklearn(X: Floats, y: Bools, parameters: dict[str, Any]) -> Any:
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(**parameters).fit(X, y)


def _fit_cuml(X: Floats, y: Bools, parameters: dict[str, Any]) -> Any:
    # cuML warns of more bins than samples.
    own = {"n_bins": min(CUML_BINS, len(y)), "max_features": _cuml_features(parameters["max_features"], X.shape[1])}
    own["max_samples"] = parameters["max_samples"] / len(y)
    try:
        give_cupy_a_cache()
        from cuml.ensemble import RandomForestClassifier

        return RandomForestClassifier(**parameters | own).fit(X.astype(np.float32), y.astype(np.int32)).as_sklearn()
    except (ImportError, MemoryError, OSError, RuntimeError) as error:
        raise DeviceError(
            f"cuML failed ({one_line(error)}). It needs a CUDA GPU with free memory. Without one, use --engine {OWN}."
        ) from error


def _cuml_features(tried: int, genes: int) -> float:
    """cuML turns a count into a float32 share, and truncates it on the way back: 6 of 37 would become 5."""
    return tried if int(np.float32(tried / genes) * np.float32(genes)) == tried else (tried + 0.5) / genes


_FITTERS: dict[str, Fitter] = {"sklearn": _fit_sklearn, "cuml": _fit_cuml}


def check_engine(name: str) -> None:
    if name == "cuml" and find_spec("cuml") is None:
        raise InputError(f"--engine cuml needs cuML and a CUDA GPU. {how_to_install('cuml')}")


def make_engine(name: str, problems: Sequence[Problem], trees: int, device: Device) -> "Grower | _Estimators":
    if name == OWN:
        return Grower(problems, trees, device)
    return _Estimators(problems, trees, _FITTERS[name], 1 if name == "cuml" else cores_of(device))


class _Estimators:
    """A ``Grower`` that fits an estimator for each subset and fold. A signature keeps only the trees, as ours."""

    def __init__(self, problems: Sequence[Problem], trees: int, fitter: Fitter, processes: int) -> None:
        self._problems, self._trees, self._fitter, self._processes = problems, trees, fitter, processes

    def cross_validate(self, subsets: Sequence[Subset], progress: Progress | None = None) -> Iterator[Floats]:
        from sklearn.utils.parallel import Parallel, delayed

        asked = (self._problems[owner]._replace(X=self._problems[owner].X[:, genes]) for owner, genes in subsets)
        jobs = (delayed(_cross_validate)(problem, self._trees, self._fitter) for problem in asked)
        with Parallel(min(self._processes, len(subsets)), return_as="generator") as parallel:
            with deaf_to_ctrl_c():
                answers = parallel(jobs)
            for votes, subset in zip(answers, subsets, strict=True):
                if progress:
                    progress(self._problems[subset.problem].forests)
                yield votes

    def fit(self) -> Trees:
        problem = self._problems[0]
        return _grow(problem.X, problem.y, self._trees, problem.keys[0], self._fitter, problem.bag_size)


def _cross_validate(problem: Problem, trees: int, fitter: Fitter) -> Floats:
    X, y, folds, keys, *_ = problem
    votes = np.empty(folds.shape)
    for repeat, fold in problem.held_out:
        held = folds[repeat] == fold
        grown = _grow(X[~held], y[~held], trees, task_key(keys[repeat], fold), fitter, problem.bag_size)
        votes[repeat, held] = grown.votes(X[held])
    return votes


def _grow(X: Floats, y: Bools, trees: int, key: int, fitter: Fitter, bag_size: int = MAX_SAMPLES) -> Trees:
    draws = {"max_features": genes_to_try(X.shape[1]), "max_samples": min(bag_size, len(y)), "random_state": key >> 33}
    forest = fitter(X, y, {"n_estimators": trees, "max_depth": None, **draws})
    return joined([_as_trees(member.tree_, np.asarray(forest.classes_)) for member in forest.estimators_])


def _as_trees(tree: Any, classes: Any) -> Trees:
    splits = tree.children_left >= 0
    leaves = np.where(classes[tree.value[:, 0].argmax(axis=1)], CASE_LEAF, CONTROL_LEAF)
    links = np.where(splits, np.cumsum(splits) - 1, leaves)
    children = links[np.column_stack([tree.children_left, tree.children_right])[splits]]
    return Trees(links[:1], tree.feature[splits].astype(np.int64), tree.threshold[splits], children)
