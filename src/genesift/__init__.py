"""Small gene signatures for classes, survival or a numeric trait, validated on held-out cohorts.

Names are imported when they are first used, so that ``genesift --help`` loads no numerical library.
"""

import ast
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genesift.engine.api.associate import associate
    from genesift.engine.api.command import read_signature
    from genesift.engine.api.compare import CompareResult, compare, sweep
    from genesift.engine.api.de import de
    from genesift.engine.api.demo import DemoResult, demo
    from genesift.engine.api.estimator import SignatureClassifier, SignatureRegressor, SignatureSurvival
    from genesift.engine.api.explore import explore
    from genesift.engine.api.fetch import FetchResult, fetch
    from genesift.engine.api.find import FindResult, find
    from genesift.engine.api.inspect import inspect
    from genesift.engine.api.network import network
    from genesift.engine.api.normalize import normalize
    from genesift.engine.api.predict import PredictResult, predict
    from genesift.engine.data.classes import Classes
    from genesift.engine.data.outcome import Outcome, TwoClasses
    from genesift.engine.data.scaling import Pooled
    from genesift.engine.data.study import Cohort, Study
    from genesift.engine.data.survival import Survival
    from genesift.engine.data.trait import Trait
    from genesift.engine.errors import InputError
    from genesift.engine.io.formats.readers import read_expression
    from genesift.engine.io.studies import make_study, read_study
    from genesift.engine.methods.ranking import LinearModel, Ranking, TrainingSet
    from genesift.engine.methods.registry import register_strategy, strategy_names
    from genesift.engine.methods.selectors import from_selector
    from genesift.engine.model.signature import Signature
    from genesift.engine.model.strategy import Context, Equation, Findings, Model, Panel, Search, Strategy
    from genesift.engine.plots.plot import Plot
    from genesift.engine.reporting.associate import AssociateResult
    from genesift.engine.reporting.de import DeResult
    from genesift.engine.reporting.explore import ExploreResult
    from genesift.engine.reporting.inspect import Inspection
    from genesift.engine.reporting.network import NetworkResult
    from genesift.engine.reporting.normalize import NormalizeResult
    from genesift.kernels.devices.base import DeviceError
    from genesift.kernels.devices.checks import devices
    from genesift.kernels.forest.forest_cv import forest_cv
    from genesift.kernels.pc1.descend import Descents, descend
    from genesift.kernels.pc1.pc1_t import pc1_t
    from genesift.kernels.probit.probit_loocv import probit_loocv
    from genesift.kernels.series.dependence import granger

__version__ = "0.1.0"

__all__ = [
    "AssociateResult",
    "Classes",
    "Cohort",
    "CompareResult",
    "Context",
    "DeResult",
    "DemoResult",
    "Descents",
    "DeviceError",
    "Equation",
    "ExploreResult",
    "FetchResult",
    "FindResult",
    "Findings",
    "InputError",
    "Inspection",
    "LinearModel",
    "Model",
    "NetworkResult",
    "NormalizeResult",
    "Outcome",
    "Panel",
    "Plot",
    "Pooled",
    "PredictResult",
    "Ranking",
    "Search",
    "Signature",
    "SignatureClassifier",
    "SignatureRegressor",
    "SignatureSurvival",
    "Strategy",
    "Study",
    "Survival",
    "TrainingSet",
    "Trait",
    "TwoClasses",
    "associate",
    "compare",
    "de",
    "demo",
    "descend",
    "devices",
    "explore",
    "fetch",
    "find",
    "forest_cv",
    "from_selector",
    "granger",
    "inspect",
    "make_study",
    "network",
    "normalize",
    "pc1_t",
    "predict",
    "probit_loocv",
    "read_expression",
    "read_signature",
    "read_study",
    "register_strategy",
    "strategy_names",
    "sweep",
]


@cache
def _modules() -> dict[str, str]:
    """Each public name's module, as the imports above state it."""
    nodes = ast.walk(ast.parse(Path(__file__).read_bytes()))
    return {alias.name: str(node.module) for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'genesift' has no attribute {name!r}")
    return getattr(import_module(_modules()[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
