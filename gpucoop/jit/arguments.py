"""Sorts each argument into a kind, which a kernel is compiled for, and a value, which it takes."""

import inspect
import operator
import re
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.builder.syntax.functions import Function
from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.runtime.interop import view_of, viewer_for

Const: TypeAlias = Annotated[Any, "gpucoop.Const"]
"""Marks a parameter as known when compiling. Each new value compiles the kernel again."""

Extents: TypeAlias = int | Sequence[int]
Sorter: TypeAlias = Callable[[Any], tuple[Hashable, Any]]


class ScalarKind(NamedTuple):
    dtype: DType
    is_weak: bool = False


class Constant:
    """A compile-time argument. 1, 1.0 and True are different ones, and so are 0.0 and -0.0."""

    __slots__ = ("_key", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        self._key = _strict_key(value)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._key == other._key


def _strict_key(value: Any) -> tuple[Any, ...]:
    if isinstance(value, tuple | list):
        return type(value), *map(_strict_key, value)
    if isinstance(value, float | np.floating):
        return type(value), float(value).hex()
    if not isinstance(value, Hashable) or viewer_for(type(value)):
        raise InvalidTypeError(
            f"a gp.Const argument must be hashable, and no array; got {type(value).__name__}"
        )
    return type(value), value


def extents(given: Any, role: str) -> tuple[int, ...]:
    """A grid, a block or a cluster as three integers."""
    numbers = given if isinstance(given, tuple | list) else (given,)
    try:
        if 1 <= len(numbers) <= 3:
            return (*map(operator.index, numbers), 1, 1)[:3]
    except TypeError:
        pass
    raise InvalidTypeError(f"a {role} is an integer or a tuple of one to three; got {given!r}")


def is_const(parameter: inspect.Parameter) -> bool:
    annotation = parameter.annotation
    if isinstance(annotation, str):
        return re.fullmatch(r"""['"]?(\w+\.)?Const['"]?""", annotation) is not None
    return annotation is Const


def sort_constant(value: Any) -> tuple[Hashable, Any]:
    return Constant(value), None


@cache
def sorter_for(kind: Any) -> Sorter:
    """How to sort a run-time argument of this type. A constant has None for its value."""
    if issubclass(kind, np.generic) and not issubclass(kind, str):
        return _sort_numpy_scalar
    for python_type, sorter in _PYTHON_SORTERS:
        if issubclass(kind, python_type):
            return sorter
    viewer = viewer_for(kind) or view_of

    def sort_array(array: Any) -> tuple[Hashable, Any]:
        view = viewer(array)
        return view.kind, view

    return sort_array


def _as_signed(number: int) -> int:
    return number - 2**64 if number >= 2**63 else number


def _sort_integer(number: int) -> tuple[Hashable, Any]:
    if -(2**63) <= number < 2**63:
        return _INT64, number
    if not dtypes.uint64.holds(number):
        raise InvalidValueError(f"an integer must fit in 64 bits; got {number}")
    return ScalarKind(dtypes.uint64), _as_signed(number)


def _sort_numpy_scalar(scalar: Any) -> tuple[Hashable, Any]:
    dtype = dtypes.as_dtype(scalar.dtype)
    return ScalarKind(dtype), float(scalar) if dtype.is_float else _as_signed(int(scalar))


_INT64 = ScalarKind(dtypes.int64)
_BOOL = ScalarKind(dtypes.bool)
_WEAK_FLOAT = ScalarKind(dtypes.float64, is_weak=True)
_NEVER_RUN_TIME = (
    type(None),
    str,
    type,
    DType,
    np.dtype,
    np.ufunc,
    Function,
    type(is_const),
    type(min),
)
_PYTHON_SORTERS: tuple[tuple[Any, Sorter], ...] = (
    (bool, lambda flag: (_BOOL, flag)),
    (int, _sort_integer),
    (float, lambda number: (_WEAK_FLOAT, number)),
    (_NEVER_RUN_TIME, sort_constant),
)
