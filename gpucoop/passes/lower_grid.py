"""The `lower-grid` pass."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from xdsl.ir import SSAValue

from gpucoop.builder import control, dtypes, host
from gpucoop.builder.arrays import Array, ThreadData, array_of
from gpucoop.builder.coop.groups import this_block, this_grid
from gpucoop.builder.instructions import word
from gpucoop.builder.math import clamp
from gpucoop.builder.tracer import emit_plain
from gpucoop.builder.values import from_index
from gpucoop.dialects import kernel, nvvm, types
from gpucoop.dialects.coop.group_types import GRID
from gpucoop.dialects.coop.groups import SyncOp, WorkspaceOp
from gpucoop.dialects.host import LaunchOp
from gpucoop.dialects.walks import find_ops
from gpucoop.passes.rewriting import KernelPass, add_argument, at_start, replace

_BEYOND_ANY_DEVICE = 2**16
"""A cap on a workspace's blocks, so that a larger grid is refused before it is allocated for."""


@dataclass(frozen=True)
class LowerGrid(KernelPass):
    """Gives each launch the memory through which its blocks meet, as further arguments.

    A `coop.sync` of the grid gets a counter, which is cleared first. A `coop.workspace` gets two
    buffers to alternate between, so that no barrier has to guard its reuse.
    """

    name = "lower-grid"

    def apply_to(self, function: kernel.FuncOp) -> None:
        counter = None
        for op in find_ops(function, WorkspaceOp, SyncOp):
            if isinstance(op, WorkspaceOp):
                replace(op, _alternating(op, function))
            elif isinstance(op, SyncOp) and op.group_type.kind == GRID:
                type_ = types.array_type(dtypes.int32.ir_type, [1])
                counter = counter or add_argument(function, type_, _cleared_counter)
                replace(op, partial(_barrier, counter))


def _cleared_counter(launch: LaunchOp) -> SSAValue:
    host.clear(counter := host.allocate([1], dtypes.int32))
    return counter.ssa


def _barrier(counter: SSAValue) -> list[SSAValue]:
    grid, block = this_grid(), this_block()

    def sync_blocks() -> None:
        numbers = (word(each).ssa for each in (grid.rank("block"), grid.count("block")))
        emit_plain(nvvm.GridBarrierOp, [counter, *numbers])

    block.sync()
    control.cond(block.rank() == 0, sync_blocks)
    block.sync()
    return []


def _alternating(op: WorkspaceOp, function: kernel.FuncOp) -> Callable[[], list[SSAValue]]:
    dtype = array_of(op.result).dtype

    def allocate(launch: LaunchOp) -> SSAValue:
        extents = (each if isinstance(each, int) else from_index(each) for each in launch.grid)
        blocks = clamp(dtypes.int64(math.prod(extents)), 0, _BEYOND_ANY_DEVICE)
        return host.allocate([2, blocks], dtype).ssa

    type_ = types.array_type(dtype.ir_type, [2, None])
    buffers = Array(add_argument(function, type_, allocate), dtype)
    with at_start(function):
        parity = ThreadData.of([dtypes.int32(0)])

    def next_buffer() -> list[SSAValue]:
        parity[0] ^= 1
        return [buffers[parity[0]].ssa]

    return next_buffer
