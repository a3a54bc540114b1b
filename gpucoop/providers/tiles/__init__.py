"""The providers of `tile.matmul`, and the one way to do each of the other ops on tiles."""

from collections.abc import Callable
from functools import partial
from typing import Any

from xdsl.ir import Operation, SSAValue

from gpucoop.dialects.tile import arithmetic, selections, views
from gpucoop.dialects.tile.accesses import AtomicAddOp, IndicesOp, LoadOp, StoreOp
from gpucoop.dialects.tile.arithmetic import MatmulOp
from gpucoop.providers.provider import Provider
from gpucoop.providers.tiles import (
    accesses,
    elements,
    minima,
    queues,
    rearranging,
    reductions,
    wgmma,
)
from gpucoop.providers.tiles.mma import Mma
from gpucoop.providers.tiles.wgmma import Wgmma
from gpucoop.target import Target


def lowerings(target: Target) -> dict[type[Operation], Callable[[Any], list[SSAValue]]]:
    return {
        LoadOp: accesses.load,
        StoreOp: partial(accesses.store, target=target),
        AtomicAddOp: accesses.atomic_add,
        IndicesOp: accesses.indices,
        views.SliceOp: rearranging.slice_of,
        views.TransposeOp: rearranging.transpose,
        arithmetic.FullOp: elements.full,
        arithmetic.MapOp: elements.apply_map,
        arithmetic.WaitOp: wgmma.wait,
        arithmetic.ReduceOp: reductions.reduce_tile,
        selections.StartOp: minima.start,
        selections.ScanOp: minima.scan,
        selections.ArgminOp: minima.argmin,
        selections.EnqueueOp: queues.enqueue,
    }


def by_preference(op: MatmulOp) -> list[Provider[MatmulOp]]:
    return [Wgmma(), Mma()]
