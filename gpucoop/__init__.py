"""gpucoop compiles cooperative GPU kernels, and runs them on a GPU or on a checking simulator."""

import importlib as _importlib
import typing as _typing

from gpucoop.errors import CompileError as CompileError
from gpucoop.errors import DeviceError as DeviceError
from gpucoop.errors import Error as Error

if _typing.TYPE_CHECKING:
    from gpucoop._public import *  # noqa: F403
else:
    # The compiler takes half a second to import, so that waits until one of its names is used.
    def __dir__() -> list[str]:
        public = _importlib.import_module("gpucoop._public")
        return ["CompileError", "DeviceError", "Error", *public.__all__]

    def __getattr__(name: str) -> _typing.Any:
        if name.startswith("_") or name not in __dir__():
            raise AttributeError(f"module 'gpucoop' has no attribute {name!r}")
        globals()[name] = getattr(_importlib.import_module("gpucoop._public"), name)
        return globals()[name]
