"""A ring of stages, written with mbarriers.

Each thread counts its own turns from 0 to twice the number of stages: the stage is the remainder,
and the parity of the phase to wait for is the quotient.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

from xdsl.dialects import memref
from xdsl.dialects.builtin import IndexType, UnitAttr
from xdsl.ir import Operation, SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import Array, ThreadData, array_of
from gpucoop.builder.coop.groups import Group, this_block
from gpucoop.builder.instructions import word
from gpucoop.builder.math import maximum, minimum
from gpucoop.builder.reporting import check
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tracer import emit, emit_plain
from gpucoop.builder.values import Number, Value, from_index, to_index
from gpucoop.dialects import kernel, nvvm, types
from gpucoop.dialects.coop.groups import GroupType
from gpucoop.dialects.coop.rings import Source
from gpucoop.dialects.tensor_maps import MAX_TENSOR_EXTENT
from gpucoop.providers.geometry import index_in_block
from gpucoop.target import LINE_BYTES, WIDEST_ACCESS_BYTES

_BARRIER_BYTES = 8
_FILLED, _TAKEN, _RELEASED, _HELD = range(4)


@dataclass(frozen=True)
class Layout:
    """The stages, one after the other, and then a full and an empty barrier for each."""

    stages: int
    buffers: Sequence[types.ArrayType]
    filler: GroupType
    readers: GroupType

    ALIGNMENT: ClassVar[int] = LINE_BYTES

    @property
    def siblings(self) -> int:
        return self.readers.span // self.readers.size

    def start_of(self, buffer: int) -> int:
        sizes = map(types.bytes_of, self.buffers[:buffer])
        return sum(-(-size // self.ALIGNMENT) * self.ALIGNMENT for size in sizes)

    @property
    def stage_bytes(self) -> int:
        return self.start_of(len(self.buffers))

    @property
    def size(self) -> int:
        return self.stages * (self.stage_bytes + 2 * _BARRIER_BYTES)

    @property
    def summary(self) -> str:
        counts = f"{len(self.buffers)} when full and {self.readers.size} when empty"
        return f"{self.size} bytes, arrival counts {counts}"


def publish_barriers() -> None:
    emit_plain(nvvm.ProxyFenceOp)
    this_block().sync()


class Stages:
    """Made at the start of the kernel, which initializes the barriers and each thread's counts."""

    def __init__(self, layout: Layout, offset: int) -> None:
        self._layout, self._offset = layout, offset
        type_ = types.array_type(dtypes.int64.ir_type, [2 * layout.stages], space=types.SHARED)
        start = to_index(offset + layout.stages * layout.stage_bytes)
        self._barriers = emit(kernel.SharedOp(type_, start)).result
        self._counts = ThreadData(4, dtypes.int32)
        self._initialize()

    @func
    def _initialize(self) -> None:
        layout, block = self._layout, this_block()
        own = index_in_block(Group(layout.readers))
        for count, start in ((_FILLED, 0), (_TAKEN, own), (_RELEASED, own), (_HELD, 0)):
            self._counts[count] = start
        for stage in range(block.rank(), layout.stages, block.count()):
            self._at(nvvm.MbarrierInitOp, stage, word(len(layout.buffers)).ssa)
            self._at(nvvm.MbarrierInitOp, layout.stages + stage, word(layout.readers.size).ssa)

    def _at(self, op_type: type[Operation], barrier: Number, *operands: SSAValue) -> None:
        emit_plain(op_type, [self._barriers, word(barrier).ssa, *operands])

    def _next(self, count: int, step: int) -> tuple[Value, Value]:
        """The stage and the parity of this turn."""
        turn, stages = word(self._counts[count]), self._layout.stages
        self._counts[count] = (turn + step) % (2 * stages)
        return turn % stages, turn // stages

    def _arrays(self, stage: Value) -> list[SSAValue]:
        start = self._offset + stage * self._layout.stage_bytes
        return [
            emit(kernel.SharedOp(type_, to_index(start + self._layout.start_of(position)))).result
            for position, type_ in enumerate(self._layout.buffers)
        ]

    @func
    def fill(
        self, sources: Sequence[Source], maps: Sequence[SSAValue | None], may_be_fresh: bool
    ) -> None:
        if Group(self._layout.filler).rank() == 0:
            stage, parity = self._next(_FILLED, 1)
            # A new barrier counts as being past a phase of parity 1, so the first round is free.
            self._at(nvvm.MbarrierWaitOp, self._layout.stages + stage, (parity ^ 1).ssa)
            if may_be_fresh:
                emit_plain(nvvm.ProxyFenceOp, is_global=UnitAttr())
            for source, map_, array in zip(sources, maps, self._arrays(stage), strict=True):
                self._load(stage, source, map_, array)

    @func
    def _load(self, stage: Value, source: Source, map_: Any, destination: SSAValue) -> None:
        """A load that breaks a rule would ruin the context, so it is reported and left out."""
        array = array_of(source.array)
        capacity, origin = types.bytes_of(destination.type), list(map(from_index, source.origin))
        size = array.size * array.dtype.itemsize if map_ is None else capacity
        rules = _bulk_rules(array, size, capacity) if map_ is None else _tile_rules(array, origin)
        for holds, *message in rules:
            check(holds, *message)
        if reduce(operator.and_, [rule[0] for rule in rules], size > 0):
            self._at(nvvm.MbarrierArriveOp, stage, word(size).ssa)
            if map_ is None:
                self._at(nvvm.BulkLoadOp, stage, array.ssa, destination)
            else:
                self._at(nvvm.TensorLoadOp, stage, map_, destination, *map(_coordinate, origin))
        else:
            self._at(nvvm.MbarrierArriveOp, stage)

    @func
    def take(self) -> list[SSAValue]:
        most = self._layout.stages // self._layout.siblings
        has_room = self._counts[_HELD] < most
        check(has_room, f"the group already holds all of its {most} stages; release one first")
        if not has_room:
            self.release()  # A kernel that hangs would never get to report.
        stage, parity = self._next(_TAKEN, self._layout.siblings)
        self._counts[_HELD] += 1
        self._at(nvvm.MbarrierWaitOp, stage, parity.ssa)
        return self._arrays(stage)

    @func
    def release(self) -> None:
        holds_any = self._counts[_HELD] > 0
        check(holds_any, "the group holds no stage to release")
        if holds_any:
            self._counts[_HELD] -= 1
            emit_plain(nvvm.ProxyFenceOp)  # The arrival alone does not wait for reads in flight.
            stage, _ = self._next(_RELEASED, self._layout.siblings)
            self._at(nvvm.MbarrierArriveOp, self._layout.stages + stage)


def _bulk_rules(array: Array, size: Any, capacity: int) -> list[tuple[Any, ...]]:
    op = emit_plain(memref.ExtractAlignedPointerAsIndexOp, [array.ssa], [IndexType()])
    excess, rule = from_index(op.results[0]) % WIDEST_ACCESS_BYTES, "a bulk load"
    return [
        (
            (excess == 0) | (size == 0),
            f"{rule} starts at a multiple of 16 bytes; got ",
            excess,
            " more",
        ),
        (size % WIDEST_ACCESS_BYTES == 0, f"{rule} has a multiple of 16 bytes; got ", size),
        (size <= capacity, f"{rule} must fit the stage's array of {capacity} bytes; got ", size),
    ]


def _tile_rules(array: Array, origin: Sequence[Value]) -> list[tuple[Any, ...]]:
    unit = WIDEST_ACCESS_BYTES // array.dtype.itemsize
    return [
        (origin[-1] % unit == 0, f"a tile's last origin is a multiple of {unit}; got ", origin[-1]),
        (array.size > 0, "a tile cannot be loaded from an empty array"),
    ]


def _coordinate(origin: Value) -> SSAValue:
    """An origin that 32 bits cannot hold is as far outside the array as any."""
    return word(minimum(maximum(origin, -MAX_TENSOR_EXTENT), MAX_TENSOR_EXTENT)).ssa
