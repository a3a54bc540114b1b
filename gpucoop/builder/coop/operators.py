"""The `binary_op` of a collective: the spellings of the built-in ones, and callbacks."""

import functools
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Block, Region

from gpucoop.builder import dtypes, math
from gpucoop.builder.bounds import ANY, hull
from gpucoop.builder.dtypes import DType
from gpucoop.builder.promotion import NumberType
from gpucoop.builder.syntax.functions import Closure, Function, interpreted
from gpucoop.builder.tracer import current_tracer, emit_plain
from gpucoop.builder.values import Number, Value, bounds_of, dtype_of, is_number
from gpucoop.dialects.coop.folds import YieldOp
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe

BinaryOp: TypeAlias = str | Callable[..., object] | None

_SPELLINGS: dict[str, tuple[object, ...]] = {
    "sum": ("sum", "+", "add", "plus", operator.add, np.add),
    "product": ("multiplies", "*", "mul", "multiply", "product", operator.mul, np.multiply),
    "min": ("min", "minimum", np.minimum, math.minimum),
    "max": ("max", "maximum", np.maximum, math.maximum),
    "fmin": ("fmin", np.fmin, math.fmin),
    "fmax": ("fmax", np.fmax, math.fmax),
    "and": ("bit_and", "&", operator.and_, np.bitwise_and),
    "or": ("bit_or", "|", operator.or_, np.bitwise_or),
    "xor": ("bit_xor", "^", operator.xor, np.bitwise_xor),
}
# Python's own min and max say nothing reliable about NaN, so they mean what the strings do.
_SPELLINGS["min"] += (min,)
_SPELLINGS["max"] += (max,)

_STATELESS_RULE = "a callback must be stateless, a plain function of its operands"


def builtin_operator(binary_op: Any) -> str | None:
    """The name of the built-in operator that `binary_op` spells; None for a callback."""
    if binary_op is None:
        return "sum"
    is_string = isinstance(binary_op, str)
    wanted = binary_op.strip().lower().replace("-", "_") if is_string else binary_op
    for name, spellings in _SPELLINGS.items():
        if any(wanted == each if is_string else wanted is each for each in spellings):
            return name
    if is_string:
        known = ", ".join(str(spellings[0]) for spellings in _SPELLINGS.values())
        raise InvalidValueError(f"the operator is one of {known}; got {binary_op!r}")
    return None


def ir_operator(name: str, fields: Sequence[DType]) -> str:
    """The operator's name in the IR, whose integers have no sign of their own."""
    names = {_ir_operator(name, dtype) for dtype in fields}
    if len(names) > 1:
        raise InvalidTypeError(
            f"{name} means different things on {', '.join(map(str, fields))}; reduce these "
            "fields one by one, or give a callback"
        )
    return names.pop()


def _ir_operator(name: str, dtype: DType) -> str:
    if dtype.is_float:
        if name in ("and", "or", "xor"):
            raise InvalidTypeError(f"the bitwise operator bit_{name} needs integers; got {dtype}")
        return name
    if name in ("min", "max", "fmin", "fmax"):
        return name[-3:] if dtype.is_signed else f"u{name[-3:]}"
    return name


def trace_callback(
    callback: object, types: list[NumberType], pack: Callable[[list[Value]], object]
) -> tuple[Region, list[NumberType]]:
    """The region that combines two payloads, and their types, which widen if it needs them to.

    `pack` gives fields the shape that the author chose.
    """
    with _calling(stateless(callback, "binary_op"), types, pack) as (block, result):
        parts = as_payload(result, [each.dtype for each in types])
        emit_plain(YieldOp, [each.ssa for each in map(NumberType.stored, types, parts)])
    if (needed := list(map(_wide_enough, types, parts))) == types:
        return Region(block), types
    block.drop_all_references()
    return trace_callback(callback, needed, pack)


def trace_comparator(
    callback: object, types: list[NumberType], pack: Callable[[list[Value]], object]
) -> Region:
    """The region that says whether its first key belongs before its second."""
    with _calling(stateless(callback, "compare_op"), types, pack) as (block, answer):
        if not is_number(answer) or dtype_of(answer) is not dtypes.bool:
            raise InvalidTypeError(f"compare_op returns a bool; got {describe(answer)}")
        emit_plain(YieldOp, [dtypes.bool(answer).ssa])
    return Region(block)


@contextmanager
def _calling(
    function: Callable[..., Any], types: list[NumberType], pack: Callable[[list[Value]], object]
) -> Iterator[tuple[Block, Any]]:
    """Opens a block that takes two payloads, and gives it and what the function makes of them."""
    block = Block(arg_types=[each.storage.ir_type for each in types] * 2)
    with current_tracer().isolated(block):
        operands = list(map(NumberType.loaded, types * 2, block.args))
        yield block, function(pack(operands[: len(types)]), pack(operands[len(types) :]))


def _wide_enough(type_: NumberType, result: Number) -> NumberType:
    """A Python integer that the callback only passes on keeps its bounds; a sum does not."""
    grows = type_.bounds and hull(type_.bounds, bounds_of(result)) != type_.bounds
    return type_.holding(ANY) if grows else type_


def stateless(callback: Any, role: str) -> Callable[..., Any]:
    """A user's function, in a form that can branch on run-time values."""
    if isinstance(callback, functools.partial):
        function = stateless(callback.func, role)
        return functools.partial(function, *callback.args, **callback.keywords)
    if inspect.isfunction(callback):
        return interpreted(callback)
    if isinstance(callback, Function | Closure):
        return callback
    if role != "binary_op" and getattr(callback, "__module__", "") == "_operator":
        return callback  # type: ignore[no-any-return]
    if (
        callable(callback)
        and not isinstance(callback, np.ufunc)
        and not inspect.isbuiltin(callback)
    ):
        raise InvalidTypeError(f"{_STATELESS_RULE}; got {describe(callback)}, which can hold state")
    names = "an operator's name, its alias or " * (role == "binary_op")
    raise InvalidTypeError(f"{role} is {names}a Python function; got {describe(callback)}")


def as_payload(result: object, fields: Sequence[DType]) -> tuple[Number, ...]:
    """The fields of what a callback has returned, which must be like those that it took."""
    parts = result if isinstance(result, tuple) else (result,)
    if len(parts) != len(fields) or not all(map(is_number, parts)):
        raise InvalidTypeError(
            f"a callback returns what it takes, ({', '.join(map(str, fields))}); "
            f"got {describe(result)}"
        )
    for part, dtype in zip(parts, fields, strict=True):
        is_truncated = dtype_of(part).is_float and not dtype.is_float
        if is_truncated or (dtype is dtypes.bool and dtype_of(part) is not dtype):
            raise InvalidTypeError(
                f"a callback returns the type that it takes, {dtype}; got {dtype_of(part)}"
            )
    return parts
