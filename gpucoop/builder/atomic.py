"""`gp.atomic`: indivisible accesses of one element. All but `store` give the old value."""

from collections.abc import Callable

from xdsl.dialects.builtin import StringAttr

from gpucoop.builder import math
from gpucoop.builder.arrays import Array, Key
from gpucoop.builder.dtypes import int32
from gpucoop.builder.tracer import emit, verified
from gpucoop.builder.values import Integer, Number, Value, cast, require_integer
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
    "store",
    "sub",
    "xor",
]

_LONGEST_SLEEP = 10**6


def _emit_ordered(op: kernel.OrderedOp, order: str, scope: str) -> None:
    for name, given, default in ("order", order, op.order), ("scope", scope, op.scope):
        if not isinstance(given, str):
            raise InvalidTypeError(f"the {name} is a string; got {describe(given)}")
        if given != default:
            op.attributes[name] = StringAttr(given)
    verified(emit(op))


def _atomic(
    kind: str, array: Array, index: Key, order: str, scope: str, *numbers: Number
) -> kernel.AtomicOp:
    dtype = _checked(array).dtype
    if kind in ("min", "max") and not dtype.is_float and not dtype.is_signed:
        kind = f"u{kind}"
    if problem := kernel.atomic_problem(kind, array.type):
        raise InvalidTypeError(problem)
    values = [cast(number, dtype).ssa for number in numbers]
    op = kernel.AtomicOp(kind, array.ssa, array.indices(index), values)
    _emit_ordered(op, order, scope)
    return op


def _checked(array: Array) -> Array:
    if not isinstance(array, Array):
        raise InvalidTypeError(
            f"an atomic takes an array, an index and a value; got {describe(array)} as the array"
        )
    return array


def _update(name: str, summary: str) -> Callable[..., Value]:
    def update(
        array: Array, index: Key, value: Number, *, order: str = "relaxed", scope: str = "device"
    ) -> Value:
        kind = name.removesuffix("_")
        if kind == "sub":
            kind, value = "add", -cast(value, _checked(array).dtype)
        return Value(_atomic(kind, array, index, order, scope, value).results[0], array.dtype)

    update.__name__ = update.__qualname__ = name
    update.__doc__ = summary
    return update


add = _update("add", "Add the value.")
sub = _update("sub", "Subtract the value.")
min = _update("min", "Keep the lesser value. NaN propagates.")
max = _update("max", "Keep the greater value. NaN propagates.")
and_ = _update("and_", "Clear the bits that the value lacks.")
or_ = _update("or_", "Set the bits that the value has.")
xor = _update("xor", "Flip the bits that the value has.")
exchange = _update("exchange", "Store the value.")


def compare_exchange(
    array: Array,
    index: Key,
    expected: Number,
    value: Number,
    *,
    order: str = "relaxed",
    scope: str = "device",
) -> Value:
    """Store `value` if the element has the bits of `expected`."""
    op = _atomic("compare_exchange", array, index, order, scope, expected, value)
    return Value(op.results[0], array.dtype)


def load(array: Array, index: Key, *, order: str = "relaxed", scope: str = "device") -> Value:
    """Read the element afresh each time, as a loop that waits on another thread must."""
    return Value(_atomic("load", array, index, order, scope).results[0], array.dtype)


def store(
    array: Array, index: Key, value: Number, *, order: str = "relaxed", scope: str = "device"
) -> None:
    """Write the element, where another thread may be reading it with `load`."""
    _atomic("store", array, index, order, scope, value)


def fence(*, order: str = "seq_cst", scope: str = "device") -> None:
    """Order this thread's earlier accesses before its later ones, for the scope's threads."""
    _emit_ordered(kernel.FenceOp(), order, scope)


def sleep(nanoseconds: Integer) -> None:
    """Suspend the thread for about so long, up to a millisecond, to spare the memory its polls."""
    require_integer(nanoseconds, "the number of nanoseconds")
    duration = cast(math.clamp(nanoseconds, 0, _LONGEST_SLEEP), int32)
    emit(kernel.SleepOp.build(operands=[duration.ssa]))
