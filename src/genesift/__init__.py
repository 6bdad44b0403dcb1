"""Small diagnostic gene signatures from case/control expression data, honestly validated.

Names are imported when they are first used, so that ``genesift --help`` loads no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genesift.engine.commands.de import DeResult, de
    from genesift.engine.commands.demo import DemoResult, demo
    from genesift.engine.commands.find import FindResult, find
    from genesift.engine.commands.inspect import Inspection, inspect
    from genesift.engine.commands.network import NetworkResult, network
    from genesift.engine.commands.predict import PredictResult, predict
    from genesift.engine.errors import InputError
    from genesift.engine.readers.expression import read_expression
    from genesift.engine.readers.sources import read_study
    from genesift.engine.signatures.files import read_signature
    from genesift.engine.signatures.signature import Signature
    from genesift.engine.studies.assembly import make_study
    from genesift.engine.studies.study import Cohort, Study
    from genesift.kernels.devices.base import DeviceError
    from genesift.kernels.devices.selection import devices
    from genesift.kernels.forest.forest_cv import forest_cv
    from genesift.kernels.pc1.descend import Descents, descend
    from genesift.kernels.pc1.pc1_t import pc1_t
    from genesift.kernels.series.granger import granger

__version__ = "0.1.0"

__all__ = [
    "Cohort",
    "DeResult",
    "DemoResult",
    "Descents",
    "DeviceError",
    "FindResult",
    "InputError",
    "Inspection",
    "NetworkResult",
    "PredictResult",
    "Signature",
    "Study",
    "de",
    "demo",
    "descend",
    "devices",
    "find",
    "forest_cv",
    "granger",
    "inspect",
    "make_study",
    "network",
    "pc1_t",
    "predict",
    "read_expression",
    "read_signature",
    "read_study",
]

_MODULES = {
    "engine.commands.de": ("DeResult", "de"),
    "engine.commands.demo": ("DemoResult", "demo"),
    "engine.commands.find": ("FindResult", "find"),
    "engine.commands.inspect": ("Inspection", "inspect"),
    "engine.commands.network": ("NetworkResult", "network"),
    "engine.commands.predict": ("PredictResult", "predict"),
    "engine.errors": ("InputError",),
    "engine.readers.expression": ("read_expression",),
    "engine.readers.sources": ("read_study",),
    "engine.signatures.files": ("read_signature",),
    "engine.signatures.signature": ("Signature",),
    "engine.studies.assembly": ("make_study",),
    "engine.studies.study": ("Cohort", "Study"),
    "kernels.devices.base": ("DeviceError",),
    "kernels.devices.selection": ("devices",),
    "kernels.forest.forest_cv": ("forest_cv",),
    "kernels.pc1.descend": ("Descents", "descend"),
    "kernels.pc1.pc1_t": ("pc1_t",),
    "kernels.series.granger": ("granger",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"genesift.{module}"), name)
    raise AttributeError(f"module 'genesift' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
