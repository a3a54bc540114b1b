"""Sorts each argument into a kind, which code is specialized for, and a value, which it takes."""

import dataclasses
import itertools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from types import BuiltinFunctionType, FunctionType
from typing import Annotated, Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe
from gpucoop.runtime.calls import Call
from gpucoop.runtime.interop import viewer_for
from gpucoop.runtime.views import ArrayKind, ArrayView

Const: TypeAlias = Annotated[Any, "gpucoop.Const"]
"""Marks a parameter as known when compiling. Each new value compiles again."""
AnyArray: TypeAlias = Annotated[Any, "gpucoop.AnyArray"]
"""Marks a parameter of a library call that takes an array of any library, and nothing else."""

Extents: TypeAlias = int | Sequence[int]


class ScalarKind(NamedTuple):
    dtype: DType
    is_weak: bool = False
    """Whether it is a Python number."""


PYTHON_INTEGER = ScalarKind(dtypes.int64, is_weak=True)
PYTHON_FLOAT = ScalarKind(dtypes.float64, is_weak=True)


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

    def __repr__(self) -> str:
        return repr(self._key)


class CompositeKind(Hashable, Protocol):
    """The kind of an argument that is passed as several arrays and numbers."""

    @property
    def parts(self) -> Sequence[ArrayKind | ScalarKind]: ...

    def assembled(self, parts: list[Any]) -> Any:
        """What traced code sees, given an array or a number for each part."""


Kind: TypeAlias = ArrayKind | ScalarKind | Constant | CompositeKind


@dataclasses.dataclass(frozen=True, eq=False)
class Classified:
    """An argument whose kind is settled, with the run-time values of its parts."""

    kind: Kind
    values: Sequence[Any] = ()
    memory: Any = None
    """Keeps what the values point to."""


Classifier: TypeAlias = Callable[[Any], Classified]


class Composite(ABC):
    """An argument that never changes, and is several arrays and numbers once it is on a device."""

    _identities = itertools.count()

    def __init__(self) -> None:
        self._identity = next(self._identities)
        """A number that stands for this object.

        Unlike an `id`, it is never used again, so a table can hold it and not the object.
        """

    @property
    @abstractmethod
    def _borrowed(self) -> Sequence[ArrayView]:
        """The user's arrays that it reads. Nothing may write to them meanwhile."""

    @staticmethod
    @abstractmethod
    def _placed(arguments: Sequence[Any], call: Call) -> list[Classified]:
        """All such arguments of a call, which get to its device sooner together."""


def _strict_key(value: Any) -> tuple[Any, ...]:
    if type(value) in (int, bool, str):  # The tests below take ten times as long.
        return type(value), value
    if isinstance(value, tuple | list):
        return type(value), *map(_strict_key, value)
    if isinstance(value, float | np.floating):
        return type(value), float(value).hex()
    if isinstance(value, complex | np.complexfloating):
        return type(value), repr(value)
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
    return _strict_key(value) if field.compare or _is_number(value) else id(value)


def _is_number(thing: Any) -> bool:
    if isinstance(thing, np.generic):
        return dtypes.is_number_type(thing.dtype)
    return isinstance(thing, int | float)


def extents(given: Any, role: str) -> tuple[int, ...]:
    """A grid, a block or a cluster as three integers."""
    numbers = given if isinstance(given, tuple | list) else (given,)
    try:
        if 1 <= len(numbers) <= 3:
            return (*map(operator.index, numbers), 1, 1)[:3]
    except TypeError:
        pass
    raise InvalidTypeError(f"a {role} is an integer or a tuple of one to three; got {given!r}")


def as_constant(value: Any) -> Classified:
    return Classified(Constant(value))


def as_number_of(dtype: DType, number: Any) -> Classified:
    """Classify the argument of a parameter whose annotation names a type."""
    if number is None:
        return as_constant(None)
    is_integer = isinstance(number, int | np.integer | np.bool_)
    if not _is_number(number) or not (dtype.is_float or is_integer):
        raise InvalidTypeError(f"expected a number of type {dtype}; got {describe(number)}")
    if not dtype.is_float and not dtype.holds(int(number)):
        raise InvalidValueError(f"{dtype} cannot hold {number}")
    return _as_numpy_scalar(dtype.dtype.type(number))


def by_type(value: Any) -> Classified:
    return _classifier_for(value.__class__)(value)


@cache
def _classifier_for(kind: Any) -> Classifier:
    if issubclass(kind, np.generic) and not issubclass(kind, str):
        return _as_numpy_scalar
    is_function = getattr(kind, "is_walked", False)
    if is_function or (kind.__module__, kind.__name__) == ("torch", "dtype"):
        return as_constant
    return next((each for base, each in _CLASSIFIERS if issubclass(kind, base)), _refuse)


def _refuse(thing: Any) -> Classified:
    usual = "For any other value, annotate the parameter with gp.Const"
    advice = getattr(type(thing), "_advice_as_argument", usual)
    raise InvalidTypeError(
        "expected a number, None, an array (NumPy, torch, CuPy, JAX, DLPack), or a tuple, list, "
        f"dict or dataclass of those; got {type(thing).__name__}. {advice}"
    )


def _typed_integer(number: int, dtype: DType) -> Classified:
    # The IR's integers have no sign, and host code holds them as signed ones.
    half = 1 << dtype.bits - 1
    return Classified(ScalarKind(dtype), [(number + half) % (2 * half) - half])


def _as_integer(number: int) -> Classified:
    if -(2**63) <= number < 2**63:
        return Classified(PYTHON_INTEGER, [int(number)])
    if not dtypes.uint64.holds(number):
        raise InvalidValueError(f"an integer must fit in 64 bits; got {number}")
    return _typed_integer(number, dtypes.uint64)


def _as_numpy_scalar(scalar: Any) -> Classified:
    if (dtype := dtypes.as_dtype(scalar.dtype)).is_float:
        return Classified(ScalarKind(dtype), [float(scalar)])
    return _typed_integer(int(scalar), dtype)


_NEVER_RUN_TIME = (
    type(None),
    str,
    type,
    DType,
    np.dtype,
    np.ufunc,
    FunctionType,
    BuiltinFunctionType,
)
_CLASSIFIERS: tuple[tuple[Any, Classifier], ...] = (
    (ArrayView, lambda view: Classified(view.kind, [view])),
    (Classified, lambda settled: settled),
    (bool, lambda flag: _typed_integer(flag, dtypes.bool)),
    (int, _as_integer),
    (float, lambda number: Classified(PYTHON_FLOAT, [number])),
    (_NEVER_RUN_TIME, as_constant),
)
