"""`gp.atomic`: indivisible updates of one element. Each gives the old value, and is relaxed."""

from gpucoop.builder.arrays import Array, Key
from gpucoop.builder.tracer import emit
from gpucoop.builder.values import Number, Value, cast
from gpucoop.dialects import kernel
from gpucoop.errors import InvalidTypeError, describe

__all__ = [
    "add",
    "and_",
    "compare_exchange",
    "exchange",
    "fence",
    "load",
    "max",
    "min",
    "or_",
    "sub",
    "xor",
]


def _atomic(kind: str, array: Array, index: Key, *numbers: Number) -> Value:
    dtype = _checked(array).dtype
    if kind in ("min", "max") and not dtype.is_float and not dtype.is_signed:
        kind = f"u{kind}"
    if problem := kernel.atomic_problem(kind, array.type):
        raise InvalidTypeError(problem)
    values = [cast(number, dtype).ssa for number in numbers]
    return Value(emit(kernel.AtomicOp(kind, array.ssa, array.indices(index), values)).result, dtype)


def _checked(array: Array) -> Array:
    if not isinstance(array, Array):
        raise InvalidTypeError(
            f"an atomic takes an array, an index and a value; got {describe(array)} as the array"
        )
    return array


def add(array: Array, index: Key, value: Number) -> Value:
    return _atomic("add", array, index, value)


def sub(array: Array, index: Key, value: Number) -> Value:
    return _atomic("add", array, index, -cast(value, _checked(array).dtype))


def min(array: Array, index: Key, value: Number) -> Value:
    """Keep the lesser value. NaN propagates."""
    return _atomic("min", array, index, value)


def max(array: Array, index: Key, value: Number) -> Value:
    """Keep the greater value. NaN propagates."""
    return _atomic("max", array, index, value)


def and_(array: Array, index: Key, value: Number) -> Value:
    return _atomic("and", array, index, value)


def or_(array: Array, index: Key, value: Number) -> Value:
    return _atomic("or", array, index, value)


def xor(array: Array, index: Key, value: Number) -> Value:
    return _atomic("xor", array, index, value)


def exchange(array: Array, index: Key, value: Number) -> Value:
    return _atomic("exchange", array, index, value)


def compare_exchange(array: Array, index: Key, expected: Number, value: Number) -> Value:
    """Store `value` if the element has the bits of `expected`."""
    return _atomic("compare_exchange", array, index, expected, value)


def load(array: Array, index: Key) -> Value:
    """Read the element afresh each time, as a loop that waits on another thread must."""
    return _atomic("load", array, index)


def fence() -> None:
    """Order this thread's earlier accesses before its later ones, as the whole device sees them."""
    emit(kernel.FenceOp())
