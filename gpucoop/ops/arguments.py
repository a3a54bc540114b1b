"""Checks that library calls share. They serve traced arguments and plain ones alike."""

import math
import operator
from functools import reduce
from numbers import Integral, Real
from typing import Any

from gpucoop.builder import dtypes
from gpucoop.builder.context import is_tracing
from gpucoop.builder.dtypes import DType
from gpucoop.builder.lazy import host, lang
from gpucoop.errors import Error, InvalidTypeError, InvalidValueError, describe
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.views import ArrayView


def require(condition: Any, *message: Any) -> None:
    """Raise the message unless the condition holds. Its parts may be run-time numbers."""
    if is_tracing():
        host.require(condition, *message)
    elif not condition:
        raise InvalidValueError("".join(map(str, message)))


def same_shape(first: tuple[Any, ...], second: tuple[Any, ...]) -> Any:
    if len(first) != len(second):
        return False
    equal = [a == b for a, b in zip(first, second, strict=True)]
    return reduce(operator.and_, equal) if equal else True


def _is_traced_number(thing: Any) -> bool:
    return is_tracing() and isinstance(thing, lang.Value) and thing.dtype is not dtypes.bool


def is_traced_array(thing: Any) -> bool:
    return hasattr(type(thing), "assign") and hasattr(thing, "ssa")


def shown(thing: Any) -> str:
    """An argument as a message shows it. A traced value is known by its type alone."""
    if is_traced_array(thing):
        return "an array"
    if isinstance(thing, list | tuple) and is_tracing():
        return f"a {type(thing).__name__} of {len(thing)}"
    is_traced = is_tracing() and isinstance(thing, lang.Value)
    return f"a {lang.class_of(thing).__name__}" if is_traced else describe(thing)


def checked_integer(number: Any, name: str, least: int, most: float = math.inf) -> Any:
    is_plain = isinstance(number, Integral) and not isinstance(number, bool)
    if not is_plain and not (_is_traced_number(number) and not number.dtype.is_float):
        raise InvalidTypeError(f"{name} is an integer; got {shown(number)}")
    number = int(number) if is_plain else number
    bounds = f"at least {least}" if most == math.inf else f"from {least} to {most}"
    holds = number >= least if most == math.inf else (number >= least) & (number <= most)
    require(holds, f"{name} is {bounds}; got ", number)
    return number


def checked_real(number: Any, name: str, rule: str, most: float) -> Any:
    """A number from 0 to `most`, which the rule says in words."""
    is_plain = isinstance(number, Real) and not isinstance(number, bool)
    if not is_plain and not _is_traced_number(number):
        raise InvalidTypeError(f"{name} is a number; got {shown(number)}")
    number = float(number) if is_plain else dtypes.float64(number)
    require((number >= 0) & (number <= most), f"{name} is {rule}; got ", number)
    return number


FLOATS = ("float16", "bfloat16", "float32", "float64")
FLOATS_AND_BYTES = (*FLOATS, "int8", "uint8")


def checked_dtype(array: Any, name: str, allowed: tuple[str, ...] = FLOATS) -> DType:
    if not is_traced_array(array) and not hasattr(array, "shape"):
        raise InvalidTypeError(f"{name} must be an array; got {type(array).__name__}")
    if str(array.dtype) not in allowed:
        *others, last = allowed
        raise InvalidTypeError(f"{name} is {', '.join(others)} or {last}; got {array.dtype}")
    return dtypes.as_dtype(array.dtype)


def require_apart(name: str, array: Any, others: dict[str, Any]) -> None:
    for other_name, other in others.items():
        if is_traced_array(other) and (meets := host.overlap(array, other)) is not False:
            require(~meets, f"{name} must not overlap {other_name}")


def array_argument(array: Any, name: str, call: str) -> ArrayView:
    """View an argument of something that is no program itself, such as the estimator."""
    try:
        view = view_of(array)
    except Error as error:
        raise type(error)(f"argument {name!r} of {call}: {error}") from None
    if view.library and (why := view.library.gradient_problem(array)):
        raise InvalidValueError(f"{call} has no gradient, and {name!r} {why}")
    return view
