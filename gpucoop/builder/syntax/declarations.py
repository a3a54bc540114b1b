"""The types that a user gives variables and parameters by annotating them."""

import ast
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.builder.values import Value, cast, is_float, is_number
from gpucoop.errors import Error, InvalidTypeError, InvalidValueError, describe


def named_dtype(annotation: object) -> DType | None:
    """The dtype that an annotation names, if any. Python's `int` and `float` name none."""
    if isinstance(annotation, DType):
        return annotation
    if isinstance(annotation, type):
        return (
            dtypes.BY_NAME.get(annotation.__name__) if issubclass(annotation, np.generic) else None
        )
    is_dtype = isinstance(annotation, np.dtype) or type(annotation).__name__ == "dtype"
    return dtypes.BY_NAME.get(str(annotation).removeprefix("torch.")) if is_dtype else None


def of_parameter(annotation: object, names: dict[str, Any]) -> DType | None:
    """The dtype of a parameter's annotation, which may be text that `names` gives a meaning."""
    if not isinstance(annotation, str):
        return named_dtype(annotation)
    module, _, name = annotation.strip("'\"").rpartition(".")
    return dtypes.BY_NAME.get(name) if module else named_dtype(names.get(name))


def of_node(node: ast.expr | None, evaluate: Callable[[ast.expr], object]) -> DType | None:
    """The dtype of a local annotation. Python never evaluates one, so its names may not exist."""
    if isinstance(node, ast.Constant):
        return of_parameter(node.value, {})
    if isinstance(node, ast.Name | ast.Attribute):
        with suppress(Error):
            return named_dtype(evaluate(node))
    return None


def as_declared(thing: Any, dtype: DType | None, name: str) -> Any:
    """What a variable of that type holds once the thing is assigned to it."""
    if dtype is None or not is_number(thing):
        return thing
    if is_float(thing) and not dtype.is_float:
        raise InvalidTypeError(f"{name} is declared {dtype}; got {describe(thing)}, so cast that")
    if isinstance(thing, int) and not dtype.is_float and not dtype.holds(thing):
        raise InvalidValueError(f"{name} is declared {dtype}, which cannot hold {thing}")
    return cast(thing, dtype)


def applied(
    function: Any, arguments: list[Any], keywords: dict[str, Any]
) -> Callable[[], Any] | None:
    """The call of a plain function or a dataclass, with its run-time numbers as it declares them.

    None if it declares no type.
    """
    names = getattr(sys.modules.get(getattr(function, "__module__", "")), "__dict__", {})
    annotations = getattr(function, "__annotations__", {})
    declared = {name: of_parameter(each, names) for name, each in annotations.items()}
    if not any(declared.values()):
        return None

    def held(thing: object, name: str) -> Any:
        is_run_time = isinstance(thing, Value)
        return as_declared(thing, declared.get(name), repr(name)) if is_run_time else thing

    bound = inspect.signature(function).bind(*arguments, **keywords)
    bound.arguments.update({name: held(each, name) for name, each in bound.arguments.items()})
    return lambda: held(function(*bound.args, **bound.kwargs), "return")
