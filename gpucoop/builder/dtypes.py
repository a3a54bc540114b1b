"""The number types of the kernel language, and how they promote."""

import builtins
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from gpucoop.builder.context import is_tracing
from gpucoop.errors import InvalidTypeError

if TYPE_CHECKING:
    from xdsl.ir import Attribute


DTypeLike: TypeAlias = object
"""What `as_dtype` takes: a `DType`, a type of NumPy, torch or Python, or a name."""


def numpy_dtype(name: str) -> np.dtype[Any]:
    try:
        return np.dtype(name)
    except TypeError:
        importlib.import_module("ml_dtypes")  # It has the narrow floats, but is slow to import.
        return np.dtype(name)


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """A number type. Calling it casts."""

    name: str
    bits: int
    emit_cast: ClassVar[Callable[..., object]]
    """The cast of a traced number, which `value_operators.py` supplies."""

    @cached_property
    def ir_name(self) -> str:
        if self.name.startswith("float8"):
            return "f8" + self.name.removeprefix("float8_").upper()
        letters = "bf" if self.name == "bfloat16" else "f" if self.is_float else "i"
        return f"{letters}{self.bits}"

    @cached_property
    def ir_type(self) -> "Attribute":
        """The type in the IR. xDSL is imported only here, so that a cached call is spared it."""
        from xdsl.dialects import builtin

        found: Attribute = getattr(builtin, self.ir_name)
        return found

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type, under the name that lets NumPy take a DType in its place."""
        return numpy_dtype(self.name)

    @cached_property
    def is_float(self) -> builtins.bool:
        return "float" in self.name

    @cached_property
    def is_signed(self) -> builtins.bool:
        """Whether this is a signed integer type."""
        return self.name.startswith("int")

    @property
    def is_unsigned(self) -> builtins.bool:
        return self.name.startswith("uint")

    @property
    def itemsize(self) -> int:
        return -(-self.bits // 8)

    @cached_property
    def significant_bits(self) -> int:
        """Of a float type, with the leading one."""
        narrow = {"float8_e5m2": 3, "float8_e4m3fn": 4, "bfloat16": 8}.get(self.name)
        return narrow or int(np.finfo(self.dtype).nmant) + 1

    @cached_property
    def lowest(self) -> int:
        """The least value of an integer type."""
        if self.is_float:
            raise InvalidTypeError(f"{self} is no integer type; for its limits, ask numpy.finfo")
        return -(1 << self.bits - 1) if self.is_signed else 0

    @cached_property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits) - 1

    def holds(self, number: int) -> builtins.bool:
        return self.lowest <= number <= self.highest

    def __call__(self, value: object) -> Any:
        """Cast in a kernel; outside one, make a NumPy scalar to pass as a typed argument."""
        if not is_tracing():
            return self.dtype.type(value)
        return DType.emit_cast(value, self)

    def __eq__(self, other: object) -> builtins.bool:
        """A type also equals its name, and its counterparts in NumPy and torch."""
        if isinstance(other, DType) or other is None:
            return self is other
        return repr(other) == f"torch.{self.name}" or builtins.bool(self.dtype == other)

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return as_dtype, (self.name,)


bool = DType("bool", 1)
int8 = DType("int8", 8)
int16 = DType("int16", 16)
int32 = DType("int32", 32)
int64 = DType("int64", 64)
uint8 = DType("uint8", 8)
uint16 = DType("uint16", 16)
uint32 = DType("uint32", 32)
uint64 = DType("uint64", 64)
float8_e4m3fn = DType("float8_e4m3fn", 8)
float8_e5m2 = DType("float8_e5m2", 8)
float16 = DType("float16", 16)
bfloat16 = DType("bfloat16", 16)
float32 = DType("float32", 32)
float64 = DType("float64", 64)

_SIGNED = (int8, int16, int32, int64)
_UNSIGNED = (uint8, uint16, uint32, uint64)
_FLOATS = (float16, bfloat16, float32, float64)
FLOAT8S = (float8_e4m3fn, float8_e5m2)
ALL = (bool, *_SIGNED, *_UNSIGNED, *_FLOATS)
"""The types that the library's calls take. Kernels also take those of `FLOAT8S`."""

BY_NAME = {dtype.name: dtype for dtype in (*ALL, *FLOAT8S)}
_PYTHON_TYPES = {builtins.bool: bool, int: int64, float: float64}


def as_dtype(dtype: DTypeLike) -> DType:
    """The `DType` for one of ours, of NumPy's, of torch's or of Python's, or for a name."""
    if isinstance(dtype, DType):
        return dtype
    if isinstance(dtype, type):
        name = _PYTHON_TYPES[dtype].name if dtype in _PYTHON_TYPES else dtype.__name__
    else:
        name = str(dtype).removeprefix("torch.")
    if name not in BY_NAME:
        raise InvalidTypeError(f"the dtype must be one of {', '.join(BY_NAME)}; got {name}")
    return BY_NAME[name]


def is_number_type(element: np.dtype[Any]) -> builtins.bool:
    """Whether a NumPy type is one of ours."""
    return element.isnative and element.name in BY_NAME


def is_host_number(candidate: object) -> builtins.bool:
    """Whether this is a Python number, or a NumPy scalar of one of our types."""
    if isinstance(candidate, np.generic):
        return is_number_type(candidate.dtype)
    return isinstance(candidate, int | float)


def is_float_type(element: np.dtype[Any]) -> builtins.bool:
    return is_number_type(element) and BY_NAME[element.name].is_float


@cache
def from_ir(type_: "Attribute") -> DType:
    """The type that an IR type stands for. Its integers have no sign, and are read as signed."""
    signless = {each.ir_type: each for each in (bool, *_SIGNED, *_FLOATS, *FLOAT8S)}
    return int64 if type_.name == "index" else signless[type_]


def integer(bits: int, *, signed: builtins.bool) -> DType:
    return BY_NAME[f"int{bits}" if signed else f"uint{bits}"]


def sum_dtype(*inputs: DTypeLike) -> DType:
    """The float type in which products of these are summed."""
    return float64 if any(as_dtype(each) is float64 for each in inputs) else float32


def common_float(*inputs: DType) -> DType:
    """The narrowest float type that holds every value of these floats and bytes."""
    floats = {each for each in inputs if each.is_float} or {float16}
    return floats.pop() if len(floats) == 1 else sum_dtype(*floats)


def of_literal(number: float) -> DType:
    """The type that a Python number takes when nothing else decides."""
    if isinstance(number, builtins.bool):
        return bool
    if isinstance(number, float):
        return float64
    for dtype in (int32, int64, uint64):
        if dtype.holds(number):
            return dtype
    raise InvalidTypeError(f"an integer must fit in 64 bits; got {number}")


def promote(left: DType, right: DType) -> DType:
    """The type in which two typed values are combined.

    A float beats an integer, and a narrow one gives float32 with anything but its like or a bool.
    Integers give the narrowest type that holds both, or uint64 if none does.
    """
    if left is right or bool is right:
        return left
    if bool is left:
        return right
    if left.is_float or right.is_float:
        return float64 if left is float64 or right is float64 else float32
    lowest, highest = min(left.lowest, right.lowest), max(left.highest, right.highest)
    candidates = _SIGNED if lowest < 0 else _UNSIGNED
    return next((each for each in candidates if each.holds(highest)), uint64)
