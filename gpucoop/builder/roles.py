"""`gp.roles`, which specializes warps as loaders and compute threads."""

import inspect
import math
from collections.abc import Callable
from typing import Literal

from xdsl.ir import Block, Region

from gpucoop.builder.coop.groups import Group
from gpucoop.builder.syntax.functions import interpreted
from gpucoop.builder.tracer import current_tracer, emit
from gpucoop.builder.values import require_positive_constant
from gpucoop.dialects import kernel
from gpucoop.dialects.coop.group_types import GroupType, role_groups
from gpucoop.dialects.kernel import shapes
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe
from gpucoop.target import AXES


def roles(
    loader: Callable[[Group], None],
    compute: Callable[[Group], None],
    *,
    axis: str | None = None,
    registers: tuple[int, int] | Literal[False] | None = None,
) -> None:
    """End the kernel by splitting it: its own threads compute, and 128 more threads load.

    Args:
        loader: what the added threads run. Like `compute`, it is called with its role's group.
        compute: what the threads of the given block shape run.
        axis: "x", "y" or "z", along which the loaders are added; by default the outermost in use.
        registers: how many a loader and a compute thread have. By default the loaders give up what
            they can, and with False nothing.
    """
    block = current_tracer().block_shape
    if axis is not None and axis not in AXES:
        raise InvalidValueError(f"the axis is 'x', 'y' or 'z'; got {describe(axis)}")
    number = shapes.outermost_axis(block) if axis is None else AXES.index(axis)
    if problem := shapes.padding_problem(block, number):
        raise InvalidValueError(problem)
    counts = _register_counts(registers)

    def trace() -> tuple[kernel.RolesOp, None]:
        regions = list(map(_trace_role, (loader, compute), role_groups(math.prod(block))))
        return kernel.RolesOp(axis, counts, regions), None

    current_tracer().append_retracing(trace)


def _register_counts(registers: object) -> list[int] | None:
    if registers is None or registers is False:
        return None if registers is None else []
    if not isinstance(registers, tuple | list) or len(registers) != 2:
        raise InvalidTypeError(f"registers is None, False or a pair; got {describe(registers)}")
    return [require_positive_constant(each, "a register count") for each in registers]


def _trace_role(function: Callable[[Group], object], group: GroupType) -> Region:
    tracer, block = current_tracer(), Block()
    if not callable(function):
        raise InvalidTypeError(f"a role is a function of its group; got {describe(function)}")
    outer, tracer.role = tracer.role, group
    try:
        with tracer.inside(block):
            role = interpreted(function) if inspect.isfunction(function) else function
            result = role(Group(group))
            emit(kernel.ReturnOp())
    finally:
        tracer.role = outer
    if result is not None:
        raise InvalidTypeError(f"a role returns nothing; got {describe(result)}")
    return Region(block)
