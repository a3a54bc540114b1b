"""Loops whose iterations are bound to an axis of the launch."""

from typing import NoReturn

from xdsl.dialects import arith

from gpucoop.builder import dtypes
from gpucoop.builder.bounds import Bounds
from gpucoop.builder.tracer import emit
from gpucoop.builder.values import Integer, Value, from_index, require_integer, to_index
from gpucoop.dialects import kernel
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe
from gpucoop.target import MAX_BLOCK_THREADS, MAX_GRID_SHAPE


class Parallel:
    """The caller's index in the loop, and whether it has one."""

    def __init__(self, index: Value, is_inside: Value) -> None:
        self.index, self.is_inside = index, is_inside

    def __iter__(self) -> NoReturn:
        raise InvalidTypeError("only a `for` statement can go through gp.parallel(...)")


def parallel(extent: Integer, axis: Value | str) -> Parallel:
    """`for i in gp.parallel(n, gp.thread_idx.x)` runs iteration `i` in the threads at that place.

    The axis is a component of `gp.thread_idx` or `gp.block_idx`, or its name, "thread_idx.x".
    """
    require_integer(extent, "the extent of a parallel loop")
    name = _name_of(axis)
    if name not in (names := kernel.GRID_AXES + kernel.BLOCK_AXES):
        raise InvalidValueError(f"the axis is one of {', '.join(names)}; got {describe(axis)}")
    op = emit(kernel.ParallelOp(to_index(extent), name))
    is_thread = name in kernel.BLOCK_AXES
    dtype = dtypes.int32 if is_thread else dtypes.int64
    bounds = Bounds(0, (MAX_BLOCK_THREADS if is_thread else MAX_GRID_SHAPE[0]) - 1)
    return Parallel(from_index(op.index, dtype, bounds), Value(op.is_inside, dtypes.bool))


def _name_of(axis: object) -> str:
    cast = axis.ssa.owner if isinstance(axis, Value) else None
    origin = cast.input.owner if isinstance(cast, arith.IndexCastOp) else None
    if isinstance(origin, kernel.AxisOp):
        return f"{origin.name.removeprefix('kernel.')}.{origin.axis_name.data}"
    return axis if isinstance(axis, str) else ""
