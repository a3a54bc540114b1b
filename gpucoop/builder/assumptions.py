"""Lets a trace depend on the sizes of the call that set it off.

That call's arguments are the example. What the trace learns from them becomes a guard, and a later
call for which a guard fails is traced anew. A value that depends on a loop's iteration, or on what
an array holds, has no example.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from gpucoop.builder import dtypes
from gpucoop.builder.reporting import Text
from gpucoop.builder.tracer import current_tracer, emit, require_host_code
from gpucoop.builder.values import Condition, Integer, Value, cast, is_number, require_integer
from gpucoop.dialects import host
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe

_ASSUMED = "this program was traced for arrays of another layout or size"


def _example(value: Value) -> Any:
    examples = current_tracer().examples
    number = examples.value_of(value.ssa) if examples else None
    if number is None or value.dtype.is_float or value.dtype.is_signed:
        return number
    return bool(number) if value.dtype is dtypes.bool else number & value.dtype.highest


def _guarded(value: Value) -> Any:
    """The value's example, which every later call must share; None if it has none."""
    if (number := _example(value)) is not None:
        current_tracer().examples.guard(value.ssa)  # type: ignore[union-attr]
    return number


def has_example(condition: Value | int) -> bool:
    """Whether the example tells a condition, so that False from `guard` means that it is false."""
    return not isinstance(condition, Value) or _example(condition) is not None


def guard(condition: Integer) -> bool:
    """Whether the code that follows may take the condition for true. False says nothing."""
    if not is_number(condition):
        raise InvalidTypeError(f"guard takes a condition; got {describe(condition)}")
    if not isinstance(condition, Value):
        return bool(condition)
    require_host_code("guard")
    return _assume(condition)


def _assume(condition: Integer, *detail: object) -> bool:
    if not isinstance(condition, Value):
        return bool(condition)
    if holds := bool(_guarded(condition := cast(condition, dtypes.bool))):
        _assert(condition, _ASSUMED, *detail)
    return holds


def _assert(condition: Condition, *message: object) -> None:
    text = Text.join("", message)
    emit(host.AssertOp(cast(condition, dtypes.bool).ssa, text.format, [x.ssa for x in text.values]))


def size_class(number: Integer, bounds: Sequence[int]) -> int | None:
    """The least of the bounds that the number does not exceed; None if none is known."""
    require_host_code("size_class")
    require_integer(number, "the number of size_class")
    if not isinstance(bounds, Sequence) or not all(isinstance(each, int) for each in bounds):
        raise InvalidTypeError(
            f"the bounds are a list of constant integers; got {describe(bounds)}"
        )
    ascending = sorted(bounds)
    example = _example(number) if isinstance(number, Value) else number
    if example is None:
        current_tracer().has_unknown_sizes = True
        return None
    position = bisect_left(ascending, example)
    for bound in ascending[max(position - 1, 0) : position + 1]:
        _assume(number <= bound, f": one of at most {bound}, and not ", number)
    return ascending[position] if position < len(ascending) else None


def known(thing: object, role: str) -> Any:
    """A run-time number as a constant, so that each new value is a new trace."""
    if not isinstance(thing, Value):
        return thing
    if (number := _guarded(thing)) is None:
        raise InvalidTypeError(
            f"{role} must be known when compiling, so it cannot depend on a loop's round, a branch "
            "or what an array holds"
        )
    _assert(
        (thing == number) | (number != number), f"{_ASSUMED}: {role} of {number}, and not ", thing
    )
    return number if thing.is_weak or thing.dtype is dtypes.bool else thing.dtype.dtype.type(number)


def require(condition: Condition, *message: object) -> None:
    """Raise the message if the condition is false: before anything runs, if that can be told."""
    if condition is True:
        return
    tracer, text = current_tracer(), Text.join("", message)
    is_sure_to_run = tracer.examples is not None and len(tracer.open_blocks) == 1
    holds = _guarded(condition) if is_sure_to_run and isinstance(condition, Value) else condition
    numbers = list(map(_example, text.values)) if is_sure_to_run and holds is False else [None]
    if None not in numbers:
        raise InvalidValueError(text.format % tuple(numbers))
    _assert(condition, text)
