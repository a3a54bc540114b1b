"""Sorts each argument into a kind, which a kernel is compiled for, and a value, which it takes."""

import dataclasses
import inspect
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import Annotated, Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.builder.syntax.functions import Function
from gpucoop.builder.values import is_number
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe
from gpucoop.runtime.device import Device
from gpucoop.runtime.interop import view_of, viewer_for
from gpucoop.runtime.views import ArrayKind, ArrayView

Const: TypeAlias = Annotated[Any, "gpucoop.Const"]
"""Marks a parameter as known when compiling. Each new value compiles the kernel again."""

Extents: TypeAlias = int | Sequence[int]
Sorter: TypeAlias = Callable[[Any], tuple[Hashable, Any]]


class ScalarKind(NamedTuple):
    dtype: DType
    is_weak: bool = False


class CompositeKind(Hashable, Protocol):
    @property
    def parts(self) -> Sequence[ArrayKind | ScalarKind]: ...

    def assembled(self, parts: list[Any]) -> Any:
        """What the kernel sees, from an array or a number for each part."""


class Placed(NamedTuple):
    """A composite on one device."""

    kind: CompositeKind
    values: Sequence[Any]
    memory: Any
    """Keeps what the values point to."""


class Composite(ABC):
    """An argument that reaches a kernel as several arrays and numbers, once it is on a device."""

    @property
    @abstractmethod
    def _borrowed(self) -> Sequence[ArrayView]:
        """The user's arrays that it reads. Nothing may write to them meanwhile."""

    @abstractmethod
    def _placed(self, device: Device, arrays: Sequence[ArrayView], stream: Any) -> Placed:
        """The arrays and the stream are those of the launch."""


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
    if not isinstance(value, Hashable) or isinstance(value, Composite) or viewer_for(type(value)):
        raise InvalidTypeError(
            f"a gp.Const argument must be hashable, and no array; got {type(value).__name__}"
        )
    if dataclasses.is_dataclass(value) and not isinstance(value, type | DType):
        return type(value), value, *(_field_key(value, each) for each in dataclasses.fields(value))
    if isinstance(value, frozenset):
        return type(value), frozenset(map(_strict_key, value))
    return type(value), value


def _field_key(record: Any, field: "dataclasses.Field[Any]") -> Hashable:
    """A kernel can also read a field that `==` leaves out, and that may be of any type."""
    value = getattr(record, field.name)
    return _strict_key(value) if field.compare or is_number(value) else id(value)


def extents(given: Any, role: str) -> tuple[int, ...]:
    """A grid, a block or a cluster as three integers."""
    numbers = given if isinstance(given, tuple | list) else (given,)
    try:
        if 1 <= len(numbers) <= 3:
            return (*map(operator.index, numbers), 1, 1)[:3]
    except TypeError:
        pass
    raise InvalidTypeError(f"a {role} is an integer or a tuple of one to three; got {given!r}")


def sorter_of(parameter: inspect.Parameter, dtype: DType | None) -> Sorter:
    """How to sort a parameter's arguments. `dtype` is the one that its annotation names."""
    annotation = parameter.annotation
    # It is text under `from __future__ import annotations`.
    is_text = isinstance(annotation, str) and annotation.strip("'\"").split(".")[-1] == "Const"
    if is_text or annotation is Const:
        return sort_constant
    return _sort_by_type if dtype is None else partial(_sort_as, dtype)


def _sort_by_type(value: Any) -> tuple[Hashable, Any]:
    return _sorter_for(value.__class__)(value)


def _sort_as(dtype: DType, number: Any) -> tuple[Hashable, Any]:
    if number is None:
        return sort_constant(None)
    is_integer = isinstance(number, int | np.integer | np.bool_)
    if not is_number(number) or not (dtype.is_float or is_integer):
        raise InvalidTypeError(f"expected a number of type {dtype}; got {describe(number)}")
    if not dtype.is_float and not dtype.holds(int(number)):
        raise InvalidValueError(f"{dtype} cannot hold {number}")
    return _sort_numpy_scalar(dtype.dtype.type(number))


def sort_constant(value: Any) -> tuple[Hashable, Any]:
    return Constant(value), None


@cache
def _sorter_for(kind: Any) -> Sorter:
    """How to sort a run-time argument of this type. A constant has None for its value."""
    if issubclass(kind, np.generic) and not issubclass(kind, str):
        return _sort_numpy_scalar
    if issubclass(kind, Composite):
        return lambda composite: (Composite, composite)
    if (kind.__module__, kind.__name__) == ("torch", "dtype"):
        return sort_constant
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
        return _PYTHON_INTEGER, number
    if not dtypes.uint64.holds(number):
        raise InvalidValueError(f"an integer must fit in 64 bits; got {number}")
    return ScalarKind(dtypes.uint64), _as_signed(number)


def _sort_numpy_scalar(scalar: Any) -> tuple[Hashable, Any]:
    dtype = dtypes.as_dtype(scalar.dtype)
    return ScalarKind(dtype), float(scalar) if dtype.is_float else _as_signed(int(scalar))


_PYTHON_INTEGER = ScalarKind(dtypes.int64, is_weak=True)
_BOOL = ScalarKind(dtypes.bool)
_PYTHON_FLOAT = ScalarKind(dtypes.float64, is_weak=True)
_NEVER_RUN_TIME = (
    type(None),
    str,
    type,
    DType,
    np.dtype,
    np.ufunc,
    Function,
    type(extents),
    type(min),
)
_PYTHON_SORTERS: tuple[tuple[Any, Sorter], ...] = (
    (bool, lambda flag: (_BOOL, flag)),
    (int, _sort_integer),
    (float, lambda number: (_PYTHON_FLOAT, number)),
    (_NEVER_RUN_TIME, sort_constant),
)
