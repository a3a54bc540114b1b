"""What Python's built-ins, `math` and NumPy's scalar functions mean on run-time values."""

import builtins
import functools
import inspect
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from gpucoop.builder import control, conversions, dtypes, limits, math, reporting
from gpucoop.builder.arrays import Array, ThreadData
from gpucoop.builder.columns import ColumnArgument
from gpucoop.builder.comparisons import extreme
from gpucoop.builder.nested import Counted
from gpucoop.builder.syntax.operators import truth_of
from gpucoop.builder.values import Integer, Value, WideInteger, class_of
from gpucoop.errors import InvalidTypeError

Step: TypeAlias = Callable[[Any, Any], Any]
"""Takes a running result and an item, and gives the next result."""

_OTHER_NAMES = {"fabs": "abs", "absolute": "abs", "power": "pow"}


def substitute(function: Any, arguments: Sequence[object]) -> Any:
    """The function to call in place of `function`, given its positional arguments."""
    if function is builtins.print:
        return reporting.print
    if function is builtins.bool:
        return lambda thing=False: truth_of(thing)
    if function is builtins.sum and arguments and isinstance(arguments[0], Iterator):
        return _sum
    if function is builtins.type and len(arguments) == 1:
        return _type
    if not any(map(_is_run_time, arguments)):
        is_of_python = all(type(each) in (int, float, WideInteger) for each in arguments)
        is_ufunc = isinstance(function, np.ufunc)
        return _giving_python(function) if is_ufunc and is_of_python else function
    for builtin, ours in _BUILTINS:
        if function is builtin:
            return ours
    if isinstance(function, type) and issubclass(function, np.generic):
        return dtypes.as_dtype(function)
    is_math = inspect.isbuiltin(function) and function.__module__ == "math"
    if not is_math and not isinstance(function, np.ufunc):
        return function
    name = _OTHER_NAMES.get(function.__name__, function.__name__)
    if name == "prod":
        return lambda items, start=1: _fold(operator.mul, items, start)
    if name not in math.__all__:
        raise InvalidTypeError(f"{name} does not work on run-time values; gp.math lists what does")
    if is_math and name in ("floor", "ceil", "trunc"):
        return lambda x: conversions.to_int(getattr(math, name)(x))
    return getattr(math, name)


def _is_run_time(thing: object) -> bool:
    if isinstance(thing, tuple | list):
        return any(map(_is_run_time, thing))
    return isinstance(thing, Value | Array | ThreadData | ColumnArgument | control.Range)


def _giving_python(ufunc: np.ufunc) -> Callable[..., object]:
    """Wrap a ufunc to give Python numbers, since `np.sqrt(2)` is no request for a float64."""

    def call(*numbers: object, **options: object) -> Any:
        result = ufunc(*numbers, **options)
        return result.item() if isinstance(result, np.generic) and not options else result

    return call


def _sum(items: Iterable[object], start: object = 0) -> object:
    return _fold(operator.add, items, start)


def _reduce(step: Step, items: Iterable[object], *start: object) -> object:
    return _fold(step, items, *start) if start else functools.reduce(step, items)


def _fold(step: Step, items: Iterable[object], start: Any) -> object:
    """Fold the items. A total that starts at a literal does not wrap in the type of the items."""
    for item in limits.unrolled(items) if _is_run_time(start) else items:
        is_literal = type(start) is int and isinstance(item, Value)
        start = step(WideInteger(start) if is_literal else start, item)
    return start


def _range(*bounds: Integer) -> control.Range:
    start, stop, step = {1: (0, *bounds, 1), 2: (*bounds, 1)}.get(len(bounds), bounds)
    return control.Range(start, stop, step)


def _extreme(wants_least: bool, *items: Any) -> object:
    step = functools.partial(extreme, wants_least)
    return functools.reduce(step, items[0] if len(items) == 1 else items)


def _of_truths(step: Step, start: bool) -> Callable[[Iterable[object]], object]:
    return lambda items: functools.reduce(step, map(truth_of, items), start)


def _isinstance(thing: object, kinds: Any) -> bool:
    if isinstance(thing, kinds):
        return True
    if isinstance(thing, Array) and issubclass(np.ndarray, kinds):
        raise InvalidTypeError("in a kernel every array is a gp.Array, whatever its library")
    return issubclass(_type(thing), kinds)


def _length(sized: Any) -> Integer:
    if isinstance(sized, Counted):
        raise InvalidTypeError(
            "inside a program this call gives whole arrays and then their count; unpack them, as "
            "in `kept, count = ...`, and read `count[()]`"
        )
    return sized.shape[0] if isinstance(sized, Array | ColumnArgument) else len(sized)


def _type(thing: object) -> type:
    if isinstance(thing, Value):
        return class_of(thing)
    return {control.Range: range, WideInteger: int}.get(type(thing), type(thing))


_BUILTINS: tuple[tuple[object, Callable[..., object]], ...] = (
    (range, _range),
    (len, _length),
    (min, functools.partial(_extreme, True)),
    (max, functools.partial(_extreme, False)),
    (any, _of_truths(operator.or_, False)),
    (all, _of_truths(operator.and_, True)),
    (sum, _sum),
    (functools.reduce, _reduce),
    (int, conversions.to_int),
    (float, conversions.to_float),
    (round, conversions.rounded),
    (isinstance, _isinstance),
)
