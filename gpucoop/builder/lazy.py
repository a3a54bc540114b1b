"""The builder, imported at first use, for modules that a cached call imports and does not trace."""

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from gpucoop.locks import holding_off_forks

__all__ = ["LazyModule", "func", "host", "lang"]

Function = TypeVar("Function", bound=Callable[..., Any])


class LazyModule:
    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, attribute: str) -> Any:
        with holding_off_forks():
            return getattr(importlib.import_module(self.__name), attribute)


if TYPE_CHECKING:
    from gpucoop.builder import host
    from gpucoop.builder import language as lang
else:
    host, lang = LazyModule("gpucoop.builder.host"), LazyModule("gpucoop.builder.language")


def func(function: Function) -> Function:
    """A lazy `gp.func`, for code that branches or loops on run-time values."""
    walked = functools.cache(lambda: lang.func(function))

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return walked()(*arguments, **keywords)

    return call  # type: ignore[return-value]
