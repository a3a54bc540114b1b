"""The compiler's modules, imported at first use: a cached call needs neither xDSL nor LLVM."""

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from gpucoop.locks import holding_off_forks

__all__ = ["compiler", "func", "host", "inlining", "tracing", "values"]

Function = TypeVar("Function", bound=Callable[..., Any])


class LazyModule:
    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, attribute: str) -> Any:
        with holding_off_forks():
            return getattr(importlib.import_module(self.__name), attribute)


if TYPE_CHECKING:
    from gpucoop.builder import host, values
    from gpucoop.builder.syntax import functions
    from gpucoop.jit import compiler, inlining, tracing
else:
    host, values = LazyModule("gpucoop.builder.host"), LazyModule("gpucoop.builder.values")
    functions = LazyModule("gpucoop.builder.syntax.functions")
    compiler, tracing = LazyModule("gpucoop.jit.compiler"), LazyModule("gpucoop.jit.tracing")
    inlining = LazyModule("gpucoop.jit.inlining")


def func(function: Function) -> Function:
    """A lazy `gp.func`, for a library's host code that branches or loops on run-time values."""
    walked = functools.cache(lambda: functions.func(function))

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return walked()(*arguments, **keywords)

    return call  # type: ignore[return-value]
