"""The providers of `tile.matmul`, and the one way to do each of the other ops on tiles."""

from collections.abc import Callable
from typing import Any

from xdsl.ir import Operation, SSAValue

from gpucoop.dialects.tile import arithmetic
from gpucoop.dialects.tile.accesses import IndicesOp, LoadOp, StoreOp
from gpucoop.dialects.tile.arithmetic import MatmulOp
from gpucoop.providers.provider import Provider
from gpucoop.providers.tiles import accesses, elements, minima, queues
from gpucoop.providers.tiles.mma import Mma
from gpucoop.providers.tiles.wgmma import Wgmma

LOWERINGS: dict[type[Operation], Callable[[Any], list[SSAValue]]] = {
    LoadOp: accesses.load,
    StoreOp: accesses.store,
    IndicesOp: accesses.indices,
    arithmetic.FullOp: elements.full,
    arithmetic.MapOp: elements.apply_map,
    arithmetic.ReduceOp: elements.reduce_rows,
    arithmetic.StartOp: minima.start,
    arithmetic.ScanOp: minima.scan,
    arithmetic.ArgminOp: minima.argmin,
    arithmetic.EnqueueOp: queues.enqueue,
}


def by_preference(op: MatmulOp) -> list[Provider[MatmulOp]]:
    return [Wgmma(), Mma()]
