"""Makes a library program of a Python function that allocates arrays and launches kernels."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Attribute, SSAValue

from gpucoop.builder.arrays import Array
from gpucoop.builder.dtypes import DType, int64
from gpucoop.builder.forms import make_like
from gpucoop.builder.syntax.functions import Function
from gpucoop.builder.values import Value
from gpucoop.dialects import types
from gpucoop.dialects.facts import Facts, set_argument_facts
from gpucoop.jit.library import Runner, host_function
from gpucoop.runtime.views import ArrayView


class Aligned(NamedTuple):
    """An array whose rows are contiguous, and start at multiples of so many bytes."""

    view: ArrayView
    bytes: int


def program(function: Callable[..., None]) -> Callable[..., None]:
    """The result takes a runner, and then the function's arguments.

    Views and NumPy integers, in tuples too, are run-time values. All else is a constant. Only an
    array's dtype and rank are compiled in, unless it comes as `Aligned`.
    """
    traced = Function(function)

    def run(runner: Runner, *arguments: Any) -> None:
        values: list[Any] = []
        runner.run(_Kind(traced, _classified(arguments, values)), values)

    return run


class _Parameter(NamedTuple):
    dtype: DType
    rank: int | None = None
    alignment: int = 1

    def ir_type(self) -> Attribute:
        if self.rank is None:
            return self.dtype.ir_type
        strides = [*[None] * (self.rank - 1), 1 if self.alignment > 1 else None]
        return types.array_type(self.dtype.ir_type, [None] * self.rank, strides)


def _classified(thing: Any, values: list[Any]) -> Any:
    """The thing with a parameter in place of each run-time part, which goes to `values`."""
    if isinstance(thing, Aligned):
        return _classified(thing.view, values)._replace(alignment=thing.bytes)
    if isinstance(thing, ArrayView):
        values.append(thing)
        return _Parameter(thing.layout.unaligned_kind.dtype, len(thing.shape))
    if isinstance(thing, np.integer):
        values.append(int(thing))
        return _Parameter(int64)
    if isinstance(thing, tuple):
        return make_like(type(thing), [_classified(item, values) for item in thing])
    return thing


def _parameters(thing: Any) -> Iterator[_Parameter]:
    if isinstance(thing, _Parameter):
        yield thing
    elif isinstance(thing, tuple):
        for item in thing:
            yield from _parameters(item)


def _bound(thing: Any, values: Iterator[SSAValue]) -> Any:
    if isinstance(thing, _Parameter):
        return (Value if thing.rank is None else Array)(next(values), thing.dtype)
    if isinstance(thing, tuple):
        return make_like(type(thing), [_bound(item, values) for item in thing])
    return thing


class _Kind(NamedTuple):
    function: Callable[..., None]
    arguments: tuple[Any, ...]

    def build(self) -> func.FuncOp:
        parameters = list(_parameters(self.arguments))
        main = host_function(
            {f"argument{n}": each.ir_type() for n, each in enumerate(parameters)},
            lambda *values: self.function(*_bound(self.arguments, iter(values))),
        )
        set_argument_facts(main, [Facts(align=each.alignment) for each in parameters])
        return main
