"""The parallel dimension map: what the loops of a kernel make of each axis of its launch."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from gpucoop.builder import dtypes, host
from gpucoop.builder.tracer import emit
from gpucoop.builder.values import cast, from_index
from gpucoop.dialects import kernel
from gpucoop.dialects.arrays import launches_of
from gpucoop.dialects.coop.group_types import BLOCK, CLUSTER, ROLE
from gpucoop.dialects.coop.groups import CollectiveOp
from gpucoop.dialects.flow import terminator
from gpucoop.dialects.locations import error_at, location_of
from gpucoop.dialects.walks import find_ops
from gpucoop.passes import rewriting
from gpucoop.passes.launch_shape.extents import Extent, extent_of, largest
from gpucoop.target import WARP_SIZE


@dataclass(frozen=True)
class Dimension:
    extent: Extent
    is_exact: bool
    """Whether every loop on the axis provably has its extent, so that none needs a guard."""
    loops: tuple[kernel.ParallelOp, ...] = ()
    padding: int = 0

    def __str__(self) -> str:
        padding = f" + {self.padding}" if self.padding else ""
        return f"{self.extent.text}{padding}, {'exact' if self.is_exact else 'not exact'}"


DimensionMap: TypeAlias = dict[str, Dimension]
"""The dimension of each axis, by its name. One that is unused is missing."""

UNBOUND = Dimension(Extent.of_constant(1), is_exact=True)


def find_dimensions(function: kernel.FuncOp) -> DimensionMap:
    loops: dict[str, list[kernel.ParallelOp]] = {}
    for op in find_ops(function, kernel.ParallelOp):
        loops.setdefault(op.axis_name.data, []).append(op)
    dimensions = {}
    for axis, bound in loops.items():
        for inner in (op for loop in bound for op in _guarded_ops(loop) if op in bound):
            raise error_at(
                inner, f"this loop stands in another on {axis}; use another axis, or range"
            )
        extents = list(map(extent_of, bound))
        extent = largest(extents)
        if axis == kernel.BLOCK_AXES[0] and _needs_whole_warps(function):
            extent = extent.rounded_up(WARP_SIZE)
        dimensions[axis] = Dimension(extent, all(each == extent for each in extents), tuple(bound))
    return dimensions


def _needs_whole_warps(function: kernel.FuncOp) -> bool:
    """Whether to round up to whole warps, which suits collectives, if the block shape allows."""
    allows_it = not function.block or function.block[0] % WARP_SIZE == 0
    return allows_it and bool(find_ops(function, CollectiveOp))


def constant_block(dimensions: DimensionMap) -> kernel.Shape:
    """The block shape that the loops spell out; nothing if they leave it open."""
    extents = [
        dimensions[axis].extent.constant if axis in dimensions else 1 for axis in kernel.BLOCK_AXES
    ]
    is_bound = any(axis in dimensions for axis in kernel.BLOCK_AXES)
    return tuple(each for each in extents if each) if is_bound and None not in extents else ()


class _Requirement(NamedTuple):
    """An extent that the launch must have on a loop's axis, and who says so."""

    loop: kernel.ParallelOp
    extent: Extent
    reason: str

    def message(self, expected: object, found: object) -> list[object]:
        axis = self.loop.axis_name.data
        formula = "" if self.extent.constant else f"{self.extent.text} = "
        place = f" in the {'block' if axis in kernel.BLOCK_AXES else 'grid'}'s shape"
        return [f"{self.reason} the extent {formula}", expected, "; found ", found, place]


def fit_to_launches(function: kernel.FuncOp, dimensions: DimensionMap) -> DimensionMap:
    """Hold the map against the block shape and each launch's grid, and put in the former."""
    block = dict(zip(kernel.BLOCK_AXES, function.block, strict=True))
    for axis, dimension in dimensions.items():
        _enforce(
            _Requirement(dimension.loops[0], dimension.extent, f"the loops on {axis} expect"), block
        )
        for loop in dimension.loops if axis in block and not dimension.is_exact else ():
            if any(map(_needs_every_thread, _guarded_ops(loop))):
                reason = f"all threads must reach a collective, so this loop on {axis} expects"
                _enforce(_Requirement(loop, extent_of(loop), reason), block)
    given = {
        axis: replace(dimensions.get(axis, UNBOUND), extent=Extent.of_constant(extent))
        for axis, extent in block.items()
        if extent > 1 or axis in dimensions
    }
    return dimensions | given


def _enforce(requirement: _Requirement, block: dict[str, int]) -> None:
    axis, constant = requirement.loop.axis_name.data, requirement.extent.constant
    if axis in block and constant not in (None, block[axis]):
        raise error_at(
            requirement.loop, "".join(map(str, requirement.message(constant, block[axis])))
        )
    for launch in launches_of(kernel.enclosing_kernel(requirement.loop)):
        with rewriting.before(launch, location_of(requirement.loop)):
            found = block.get(axis) or launch.grid[kernel.GRID_AXES.index(axis)]
            number = from_index(found) if isinstance(found, SSAValue) else found
            expected = requirement.extent.evaluate(launch.arguments)
            host.require(expected == number, *requirement.message(expected, number))


def _guards(loop: kernel.ParallelOp) -> list[scf.IfOp]:
    return [use.operation for use in loop.is_inside.uses if isinstance(use.operation, scf.IfOp)]


def _guarded_ops(loop: kernel.ParallelOp) -> list[Operation]:
    return [op for guard in _guards(loop) for op in guard.true_region.walk()]


def _needs_every_thread(op: Operation) -> bool:
    return isinstance(op, CollectiveOp) and op.group_type.kind in (ROLE, BLOCK, CLUSTER)


def lower_loops(dimensions: DimensionMap) -> None:
    """Give each loop its index, and a guard unless the axis is exact."""
    for dimension in dimensions.values():
        for loop in dimension.loops:
            if dimension.is_exact:
                _drop_guards(loop)
            rewriting.replace(loop, partial(_lowered, loop, dimension.is_exact))


def _drop_guards(loop: kernel.ParallelOp) -> None:
    for guard in _guards(loop):
        results = list((ending := terminator(guard.true_region)).operands)
        Rewriter.erase_op(ending)
        Rewriter.inline_block(guard.true_region.detach_block(0), InsertPoint.before(guard))
        Rewriter.replace_op(guard, [], results)


def _lowered(loop: kernel.ParallelOp, is_exact: bool) -> list[SSAValue]:
    name = loop.axis_name.data
    coordinate = kernel.ThreadIndexOp if name in kernel.BLOCK_AXES else kernel.BlockIndexOp
    index = emit(coordinate(name[-1])).result
    is_inside = is_exact or from_index(index) < from_index(loop.extent)
    return [index, cast(is_inside, dtypes.bool).ssa]
