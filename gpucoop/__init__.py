"""gpucoop compiles cooperative GPU kernels, and runs them on a GPU or on a checking simulator."""

import importlib as _importlib
import importlib.util as _import_tools
import typing as _typing

from gpucoop import errors as _errors
from gpucoop import locks as _locks
from gpucoop.errors import CompileError as CompileError
from gpucoop.errors import DeviceError as DeviceError
from gpucoop.errors import Error as Error

if _typing.TYPE_CHECKING:
    from gpucoop._public import *  # noqa: F403
    from gpucoop.ops.kmeans.estimator import KMeans as KMeans
else:
    # The compiler takes half a second to import, so that waits until one of its names is used.
    def __dir__() -> list[str]:
        extras = ["KMeans"] if _import_tools.find_spec("sklearn") else []
        return ["CompileError", "DeviceError", "Error", *_public_module().__all__, *extras]

    def __getattr__(name: str) -> _typing.Any:
        if name == "KMeans":
            return _estimator_module().KMeans
        if name.startswith("_") or name not in _public_module().__all__:
            raise AttributeError(f"module 'gpucoop' has no attribute {name!r}")
        globals()[name] = getattr(_public_module(), name)
        return globals()[name]

    def _public_module() -> _typing.Any:
        return _imported("gpucoop._public")

    def _imported(name: str) -> _typing.Any:
        with _locks.holding_off_forks():
            return _importlib.import_module(name)

    def _estimator_module() -> _typing.Any:
        try:
            return _imported("gpucoop.ops.kmeans.estimator")
        except ImportError as error:
            if not (error.name or "").startswith("sklearn"):
                raise
            raise _errors.MissingExtraError(
                "gp.KMeans needs scikit-learn 1.6 or later: pip install 'gpucoop[sklearn]'"
            ) from error
