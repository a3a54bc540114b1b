"""Keeps `torch.compile` out of calls that read files or give Python objects: its graph breaks."""

import functools
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from types import FunctionType
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)
Item = TypeVar("Item")

_SPECIAL_METHODS = ("__array", "__arrow", "__getstate__", "__setstate__")


def untraced(function: Function) -> Function:
    reason = (
        f"gpucoop's {function.__qualname__} cannot be part of a graph. Call it beforehand; a "
        "column can decode to a tensor as out=, and gp.nearest can take a model's centres"
    )

    disabled: Any = None

    def call(*arguments: Any, **keywords: Any) -> Any:
        nonlocal disabled
        if "torch._dynamo" not in sys.modules:
            return function(*arguments, **keywords)
        if disabled is None:  # Between two graphs, Dynamo would still look at each new frame.
            disabled = sys.modules["torch"].compiler.disable(function, reason=reason)
        return disabled(*arguments, **keywords)

    # Dynamo counts recompiles by the code object, so each needs its own.
    call.__code__ = call.__code__.replace(co_name=function.__name__)
    vars(call).update(_torchdynamo_disable=True, _torchdynamo_disable_msg=reason)
    return functools.update_wrapper(call, function)  # type: ignore[return-value]


def traced(method: Function) -> Function:
    """Exempts a method from `with_untraced_methods`."""
    vars(method)["is_traced"] = True
    return method


def with_untraced_methods(cls: Class) -> Class:
    """Makes a class's public methods `untraced`."""
    for name, method in list(vars(cls).items()):
        is_public = not name.startswith("_") or name.startswith(_SPECIAL_METHODS)
        if is_public and isinstance(method, FunctionType) and not hasattr(method, "is_traced"):
            setattr(cls, name, untraced(method))
    return cls


def untraced_steps(items: Generator[Item]) -> Iterator[Item]:
    """The items, none of which is None. No variable holds one, so the caller can free it."""
    with closing(items):
        yield from iter(functools.partial(_next, items), None)


@untraced
def _next(items: Iterator[Any]) -> Any:
    return next(items, None)
