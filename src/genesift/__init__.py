"""Small diagnostic gene signatures from case/control expression data, honestly validated.

Names are imported when they are first used, so that ``genesift --help`` loads no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genesift.engine.commands.associate import AssociateResult, associate
    from genesift.engine.commands.compare import CompareResult, compare, sweep
    from genesift.engine.commands.de import DeResult, de
    from genesift.engine.commands.demo import DemoResult, demo
    from genesift.engine.commands.explore import ExploreResult, explore
    from genesift.engine.commands.fetch import FetchResult, fetch
    from genesift.engine.commands.find import FindResult, find
    from genesift.engine.commands.inspect import Inspection, inspect
    from genesift.engine.commands.network import NetworkResult, network
    from genesift.engine.commands.normalize import NormalizeResult, normalize
    from genesift.engine.commands.predict import PredictResult, predict
    from genesift.engine.errors import InputError
    from genesift.engine.estimators.classifier import SignatureClassifier
    from genesift.engine.readers.expression import read_expression
    from genesift.engine.readers.sources import read_study
    from genesift.engine.signatures.files import read_signature
    from genesift.engine.signatures.scaling import Pooled
    from genesift.engine.signatures.signature import Signature
    from genesift.engine.strategies.base import Context, Equation, Findings, Model, Panel, Search, Strategy
    from genesift.engine.strategies.linear_model import LinearModel
    from genesift.engine.strategies.ranking import Ranking, TrainingSet
    from genesift.engine.strategies.registry import register_strategy, strategy_names
    from genesift.engine.studies.in_memory import make_study
    from genesift.engine.studies.study import Cohort, Study
    from genesift.kernels.devices.base import DeviceError
    from genesift.kernels.devices.selection import devices
    from genesift.kernels.forest.forest_cv import forest_cv
    from genesift.kernels.pc1.descend import Descents, descend
    from genesift.kernels.pc1.pc1_t import pc1_t
    from genesift.kernels.probit.probit_loocv import probit_loocv
    from genesift.kernels.series.granger import granger

__version__ = "0.1.0"

__all__ = [
    "AssociateResult",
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
    "Panel",
    "Pooled",
    "PredictResult",
    "Ranking",
    "Search",
    "Signature",
    "SignatureClassifier",
    "Strategy",
    "Study",
    "TrainingSet",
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

_MODULES = {
    "engine.commands.associate": ("AssociateResult", "associate"),
    "engine.commands.compare": ("CompareResult", "compare", "sweep"),
    "engine.commands.de": ("DeResult", "de"),
    "engine.commands.demo": ("DemoResult", "demo"),
    "engine.commands.explore": ("ExploreResult", "explore"),
    "engine.commands.fetch": ("FetchResult", "fetch"),
    "engine.commands.find": ("FindResult", "find"),
    "engine.commands.inspect": ("Inspection", "inspect"),
    "engine.commands.network": ("NetworkResult", "network"),
    "engine.commands.normalize": ("NormalizeResult", "normalize"),
    "engine.commands.predict": ("PredictResult", "predict"),
    "engine.errors": ("InputError",),
    "engine.estimators.classifier": ("SignatureClassifier",),
    "engine.readers.expression": ("read_expression",),
    "engine.readers.sources": ("read_study",),
    "engine.signatures.files": ("read_signature",),
    "engine.signatures.scaling": ("Pooled",),
    "engine.signatures.signature": ("Signature",),
    "engine.strategies.base": ("Context", "Equation", "Findings", "Model", "Panel", "Search", "Strategy"),
    "engine.strategies.linear_model": ("LinearModel",),
    "engine.strategies.ranking": ("Ranking", "TrainingSet"),
    "engine.strategies.registry": ("register_strategy", "strategy_names"),
    "engine.studies.in_memory": ("make_study",),
    "engine.studies.study": ("Cohort", "Study"),
    "kernels.devices.base": ("DeviceError",),
    "kernels.devices.selection": ("devices",),
    "kernels.forest.forest_cv": ("forest_cv",),
    "kernels.pc1.descend": ("Descents", "descend"),
    "kernels.pc1.pc1_t": ("pc1_t",),
    "kernels.probit.probit_loocv": ("probit_loocv",),
    "kernels.series.granger": ("granger",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"genesift.{module}"), name)
    raise AttributeError(f"module 'genesift' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
