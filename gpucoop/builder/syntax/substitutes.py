"""What Python's built-ins, `math` and NumPy's scalar functions mean on run-time values."""

import builtins
import functools
import inspect
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from gpucoop.builder import control, dtypes, math, reporting
from gpucoop.builder.arithmetic import extreme
from gpucoop.builder.arrays import Array, ThreadData
from gpucoop.builder.codec.columns import ColumnArgument
from gpucoop.builder.values import Value, cast, truth
from gpucoop.errors import InvalidTypeError

_OTHER_NAMES = {"fabs": "abs", "absolute": "abs", "power": "pow"}


def substitute(function: Any, arguments: Sequence[Any]) -> Any:
    """The function to call in place of `function`, given its positional arguments."""
    if function is builtins.print:
        return reporting.print
    if not any(map(_is_run_time, arguments)):
        return function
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
        return function
    if name not in math.__all__:
        raise InvalidTypeError(f"{name} does not work on run-time values; gp.math lists what does")
    if is_math and name in ("floor", "ceil", "trunc"):
        return lambda x: cast(getattr(math, name)(x), dtypes.int64)
    return getattr(math, name)


def _is_run_time(thing: Any) -> bool:
    if isinstance(thing, tuple | list):
        return any(map(_is_run_time, thing))
    return isinstance(thing, Value | Array | ThreadData | ColumnArgument)


def _range(*bounds: Any) -> control.Range:
    start, stop, step = {1: (0, *bounds, 1), 2: (*bounds, 1)}.get(len(bounds), bounds)
    return control.Range(start, stop, step)


def _min(*items: Any) -> Any:
    return functools.reduce(
        functools.partial(extreme, True), items[0] if len(items) == 1 else items
    )


def _max(*items: Any) -> Any:
    return functools.reduce(
        functools.partial(extreme, False), items[0] if len(items) == 1 else items
    )


def _of_truths(step: Callable[[Any, Any], Any], start: bool) -> Callable[[Iterable[Any]], Any]:
    return lambda items: functools.reduce(step, map(truth, items), start)


def _int(value: Value) -> Value:
    return value if value.dtype is dtypes.uint64 else cast(value, dtypes.int64)


def _float(value: Value) -> Value:
    return value if value.dtype is dtypes.float64 else cast(value, dtypes.float32)


def _round(value: Value) -> Value:
    return _int(math.rint(value))


_BUILTINS: tuple[tuple[Any, Callable[..., Any]], ...] = (
    (range, _range),
    (
        len,
        lambda sized: sized.shape[0] if isinstance(sized, Array | ColumnArgument) else len(sized),
    ),
    (min, _min),
    (max, _max),
    (any, _of_truths(operator.or_, False)),
    (all, _of_truths(operator.and_, True)),
    (bool, truth),
    (int, _int),
    (float, _float),
    (round, _round),
)
