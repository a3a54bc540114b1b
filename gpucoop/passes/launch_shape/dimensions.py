"""The parallel dimension map: what the loops of a kernel make of each axis of its launch."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from xdsl.dialects import scf
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from gpucoop.builder import dtypes, host
from gpucoop.builder.tracer import emit
from gpucoop.builder.values import cast, from_index
from gpucoop.dialects import kernel
from gpucoop.dialects.coop.groups import CollectiveOp
from gpucoop.dialects.flow import launches_of, terminator
from gpucoop.dialects.locations import error_at, location_of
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
"""By the name of the axis. One that is unused is missing."""


def find_dimensions(function: kernel.FuncOp) -> DimensionMap:
    loops: dict[str, list[kernel.ParallelOp]] = {}
    for op in function.walk():
        if isinstance(op, kernel.ParallelOp):
            loops.setdefault(op.axis_name.data, []).append(op)
    dimensions = {}
    for axis, bound in loops.items():
        extents = list(map(extent_of, bound))
        extent = largest(extents)
        if axis == kernel.BLOCK_AXES[0] and _needs_whole_warps(function):
            extent = extent.rounded_up(WARP_SIZE)
        dimensions[axis] = Dimension(extent, all(each == extent for each in extents), tuple(bound))
    return dimensions


def _needs_whole_warps(function: kernel.FuncOp) -> bool:
    """Collectives work best on whole warps, though a given block shape may overrule that."""
    allows_it = not function.block or function.block[0] % WARP_SIZE == 0
    return allows_it and any(isinstance(op, CollectiveOp) for op in function.walk())


def constant_block(dimensions: DimensionMap) -> kernel.Shape:
    """The block shape that the loops spell out; nothing if they leave it open."""
    extents = [
        dimensions[axis].extent.constant if axis in dimensions else 1 for axis in kernel.BLOCK_AXES
    ]
    is_bound = any(axis in dimensions for axis in kernel.BLOCK_AXES)
    return tuple(each for each in extents if each) if is_bound and None not in extents else ()


def fit_to_launches(function: kernel.FuncOp, dimensions: DimensionMap) -> DimensionMap:
    """Hold the map against the block shape and each launch's grid, and put in the former."""
    fitted = dict(dimensions)
    for axis, given in zip(kernel.BLOCK_AXES, function.block, strict=True):
        if dimension := dimensions.get(axis):
            if dimension.extent.constant not in (None, given):
                parts = _mismatch(axis, dimension, dimension.extent.constant, given)
                raise error_at(dimension.loops[0], "".join(map(str, parts)))
            fitted[axis] = replace(dimension, extent=Extent.of_constant(given))
        elif given > 1:
            fitted[axis] = Dimension(Extent.of_constant(given), is_exact=True)
    for launch in launches_of(function) if dimensions else ():
        shape = dict(
            zip(kernel.GRID_AXES + kernel.BLOCK_AXES, (*launch.grid, *function.block), strict=True)
        )
        for axis, dimension in dimensions.items():
            with rewriting.before(launch, location_of(dimension.loops[0])):
                found = shape[axis]
                number = from_index(found) if isinstance(found, SSAValue) else found
                expected = dimension.extent.evaluate(launch.arguments)
                host.require(expected == number, *_mismatch(axis, dimension, expected, number))
    return fitted


def _mismatch(axis: str, dimension: Dimension, expected: object, found: object) -> list[object]:
    formula = "" if dimension.extent.constant else f"{dimension.extent.text} = "
    shape = "block" if axis in kernel.BLOCK_AXES else "grid"
    start = f"the loops on {axis} expect the extent {formula}"
    return [start, expected, "; found ", found, f" in the {shape}'s shape"]


def lower_loops(dimensions: DimensionMap) -> None:
    """Give each loop its index, and a guard unless the axis is exact."""
    for dimension in dimensions.values():
        for loop in dimension.loops:
            if dimension.is_exact:
                _drop_guards(loop.is_inside)
            rewriting.replace(loop, partial(_lowered, loop, dimension.is_exact))


def _drop_guards(is_inside: SSAValue) -> None:
    for guard in [use.operation for use in is_inside.uses]:
        if isinstance(guard, scf.IfOp):
            results = list((ending := terminator(guard.true_region)).operands)
            Rewriter.erase_op(ending)
            body = guard.true_region.detach_block(0)
            Rewriter.inline_block(body, InsertPoint.before(guard))
            Rewriter.replace_op(guard, [], results)


def _lowered(loop: kernel.ParallelOp, is_exact: bool) -> list[SSAValue]:
    name = loop.axis_name.data
    coordinate = kernel.ThreadIndexOp if name in kernel.BLOCK_AXES else kernel.BlockIndexOp
    index = emit(coordinate(name[-1])).result
    is_inside = is_exact or from_index(index) < from_index(loop.extent)
    return [index, cast(is_inside, dtypes.bool).ssa]
