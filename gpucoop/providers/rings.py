"""A ring of stages, written with mbarriers.

Each thread counts its own position from 0 to twice the number of stages: the stage is the
remainder, and the parity of the phase to wait for is the quotient.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeAlias

from xdsl.dialects.builtin import IntegerAttr, UnitAttr
from xdsl.ir import Operation, SSAValue

from gpucoop.builder import control, dtypes
from gpucoop.builder.arrays import Array, ThreadData, Window, address_of, array_of
from gpucoop.builder.coop.groups import Group, index_in_block, this_block, this_cluster
from gpucoop.builder.instructions import word
from gpucoop.builder.math import clamp
from gpucoop.builder.reporting import check
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tracer import emit, emit_plain
from gpucoop.builder.values import Condition, Integer, Number, Value, from_index, to_index
from gpucoop.dialects import kernel, nvvm, types
from gpucoop.dialects.attributes import to_attributes
from gpucoop.dialects.coop.group_types import GroupType
from gpucoop.dialects.coop.rings import Source
from gpucoop.dialects.tensor_maps import box_of
from gpucoop.providers import tile_copies
from gpucoop.target import LINE_BYTES, WARP_SIZE, WIDEST_ACCESS_BYTES, Target
from gpucoop.tma import MAX_TENSOR_EXTENT

_BARRIER_BYTES = 8
_FILLED, _TAKEN, _RELEASED, _HELD = range(4)
_Rule: TypeAlias = tuple[Condition, *tuple[str | Value | int, ...]]
"""A condition that must hold, and the parts of the message if it does not."""


@dataclass(frozen=True)
class Layout:
    """A ring's memory: its stages in a row, and elsewhere a full and an empty barrier for each."""

    stages: int
    buffers: Sequence[types.ArrayType]
    filler: GroupType
    readers: GroupType
    first_filler: int
    by_threads: bool
    only_wgmma_reads: bool
    target: Target
    multicast: frozenset[int]
    """The arrays that one block loads for its whole cluster."""
    blocks: int
    """How many blocks share each stage in that way, or 1."""
    is_counted: bool
    """Whether it is proved that each group takes and releases only what it may."""

    @property
    def alignment(self) -> int:
        return max(LINE_BYTES, *map(types.alignment_of, self.buffers))

    @property
    def siblings(self) -> int:
        return self.readers.siblings

    def start_of(self, buffer: int) -> int:
        sizes = map(types.bytes_of, self.buffers[:buffer])
        return sum(-(-size // self.alignment) * self.alignment for size in sizes)

    @property
    def stage_bytes(self) -> int:
        return self.start_of(len(self.buffers))

    @property
    def barrier_bytes(self) -> int:
        return 2 * self.stages * _BARRIER_BYTES

    @property
    def arrivals(self) -> int:
        """A full barrier's arrival count. A copying thread arrives for copies, and for stores."""
        return 2 * self.filler.size if self.by_threads else len(self.buffers)

    @property
    def releases_by_warp(self) -> bool:
        """Whether one lane arrives for its warp, which spares shared memory 31 updates.

        Threads that read a stage each arrive, since racecheck sees no other order among them.
        """
        return self.only_wgmma_reads and self.readers.size % WARP_SIZE == 0

    @property
    def releases(self) -> int:
        """An empty barrier's arrival count."""
        return self.blocks * self.readers.size // (WARP_SIZE if self.releases_by_warp else 1)

    @property
    def needs_fences(self) -> bool:
        """Whether threads fill what wgmma may read, which goes by another path than their own."""
        return (
            self.by_threads and self.target.has_wgmma and any(map(types.swizzle_of, self.buffers))
        )

    @property
    def summary(self) -> str:
        counts = f"{self.arrivals} when full and {self.releases} when empty"
        return (
            f"{self.stages * self.stage_bytes + self.barrier_bytes} bytes, arrival counts {counts}"
        )


def publish_barriers(target: Target, *, to_cluster: bool) -> None:
    if target.has_tma:
        emit_plain(nvvm.ProxyFenceOp)
    (this_cluster() if to_cluster else this_block()).sync()


class Stages:
    """A ring in a kernel. Making it, at the start, initializes the barriers and the positions."""

    def __init__(self, layout: Layout, offset: int, barriers: SSAValue) -> None:
        self._layout, self._offset, self._barriers = layout, offset, barriers
        self._counts = ThreadData(4, dtypes.int32)
        self._initialize()

    @func
    def _initialize(self) -> None:
        layout, block = self._layout, this_block()
        own = index_in_block(Group(layout.readers))
        for count, start in ((_FILLED, 0), (_TAKEN, own), (_RELEASED, own), (_HELD, 0)):
            self._counts[count] = start
        for stage in range(block.rank(), layout.stages, block.count()):
            self._at(nvvm.MbarrierInitOp, stage, word(layout.arrivals).ssa)
            self._at(nvvm.MbarrierInitOp, layout.stages + stage, word(layout.releases).ssa)

    def _at(
        self, op_type: type[Operation], barrier: Number, *operands: SSAValue, **properties: Any
    ) -> Operation:
        return emit_plain(op_type, [self._barriers, word(barrier).ssa, *operands], **properties)

    def _next(self, count: int, step: int) -> tuple[Value, Value]:
        """The stage and the parity at one of this thread's positions, which then advances."""
        position, stages = word(self._counts[count]), self._layout.stages
        self._counts[count] = (position + step) % (2 * stages)
        return position % stages, position // stages

    def _arrays(self, stage: Value) -> list[SSAValue]:
        start = self._offset + stage * self._layout.stage_bytes
        return [
            emit(kernel.SharedOp(type_, to_index(start + self._layout.start_of(buffer)))).result
            for buffer, type_ in enumerate(self._layout.buffers)
        ]

    def _free_stage(self) -> Value:
        stage, parity = self._next(_FILLED, 1)
        # A new barrier counts as being past a phase of parity 1, so the first round is free.
        self._at(nvvm.MbarrierWaitOp, self._layout.stages + stage, (parity ^ 1).ssa)
        return stage

    def fill_by_threads(self, sources: Sequence[Source]) -> None:
        stage = self._free_stage()

        copies, filler = (
            list(map(_as_they_lie, sources, self._arrays(stage))),
            Group(self._layout.filler),
        )
        for (window, destination), buffer in zip(copies, self._layout.buffers, strict=True):
            is_aligned, *message = _origin_rule(*window)
            copy = partial(tile_copies.copy_tile, filler, *window, destination)
            if types.is_transposed(buffer):
                control.cond(
                    is_aligned,
                    copy,
                    partial(tile_copies.copy_elements, filler, *window, destination),
                )
            else:
                check(is_aligned, *message)
                control.cond(is_aligned, copy)
        # Before CUDA 13.1, synccheck miscounts copies that are not an arrival, and ends the kernel.
        self._at(nvvm.AwaitCopiesOp, stage, arrives=UnitAttr())
        stores = any(map(types.is_transposed, self._layout.buffers)) or not all(
            tile_copies.is_asynchronous(window.array) for window, _ in copies
        )
        if self._layout.needs_fences and stores:
            emit_plain(nvvm.ProxyFenceOp)
        self._at(nvvm.MbarrierArriveOp, stage)

    @func
    def fill(
        self, sources: Sequence[Source], maps: Sequence[SSAValue | None], may_be_fresh: bool
    ) -> None:
        if Group(self._layout.filler).rank() == self._layout.first_filler:
            stage = self._free_stage()
            if may_be_fresh:
                emit_plain(nvvm.ProxyFenceOp, is_global=UnitAttr())
            for n, array in enumerate(self._arrays(stage)):
                window, destination = _as_they_lie(sources[n], array)
                self._load(stage, window, maps[n], destination.ssa, n in self._layout.multicast)

    @func
    def _load(
        self,
        stage: Value,
        source: Window,
        map_: SSAValue | None,
        destination: SSAValue,
        to_all: bool,
    ) -> None:
        """Starts a TMA load. One that breaks a rule would ruin the context, so is only reported."""
        (array, origin), capacity = source, types.bytes_of(destination.type)
        size = array.size * array.dtype.itemsize if map_ is None else capacity
        rules = _bulk_rules(array, size, capacity) if map_ is None else _tile_rules(array, origin)
        for holds, *message in rules:
            check(holds, *message)
        if reduce(operator.and_, [rule[0] for rule in rules], size > 0):
            load = partial(
                self._load_panels, stage, map_, destination, list(map(coordinate, origin))
            )
            if to_all:
                load(expected=True)
            self._at(nvvm.MbarrierArriveOp, stage, word(size).ssa)
            if map_ is None:
                self._at(nvvm.BulkLoadOp, stage, array.ssa, destination)
            elif not to_all or stage % self._layout.blocks == this_block().rank("cluster"):
                load(multicast=to_all)
        else:
            self._at(nvvm.MbarrierArriveOp, stage)

    def _load_panels(
        self, stage: Value, map_: Any, tile: SSAValue, origin: list[Value], **flags: bool
    ) -> None:
        type_, (*outer, last) = types.type_of_array(tile), origin
        for panel, start in enumerate(range(0, type_.get_shape()[-1], box_of(type_, 0)[-1])):
            corner = (each.ssa for each in (*outer, last + start if start else last))
            load = self._at(nvvm.TensorLoadOp, stage, map_, tile, *corner, **to_attributes(flags))
            if panel:
                load.properties["panel"] = IntegerAttr(panel, 64)

    @func
    def take(self) -> list[SSAValue]:
        most = self._layout.stages // self._layout.siblings
        has_room = self._layout.is_counted or self._counts[_HELD] < most
        check(has_room, f"the group already holds all of its {most} stages; release one first")
        if not has_room:
            self.release()  # A kernel that hangs would never get to report.
        stage, parity = self._next(_TAKEN, self._layout.siblings)
        self._counts[_HELD] += 1
        self._at(nvvm.MbarrierWaitOp, stage, parity.ssa)
        if self._layout.needs_fences:
            emit_plain(nvvm.ProxyFenceOp)  # A thread cannot fence a copy that it has only started.
        return self._arrays(stage)

    @func
    def release(self) -> None:
        layout = self._layout
        holds_any = layout.is_counted or self._counts[_HELD] > 0
        check(holds_any, "the group holds no stage to release")
        if holds_any:
            self._counts[_HELD] -= 1
            if not layout.by_threads and not layout.only_wgmma_reads:
                emit_plain(nvvm.ProxyFenceOp)  # TMA would not wait for reads in flight.
            stage, _ = self._next(_RELEASED, layout.siblings)
            options = to_attributes(
                {"by_warp": layout.releases_by_warp, "multicast": layout.blocks > 1}
            )
            self._at(nvvm.MbarrierArriveOp, layout.stages + stage, **options)


def _as_they_lie(source: Source, buffer: SSAValue) -> tuple[Window, Array]:
    """A source and its array of a stage, both transposed if that array lies so."""
    window = Window(array_of(source.array), tuple(map(from_index, source.origin)))
    array = array_of(buffer)
    return (window.mT, array.T) if types.is_transposed(array.type) else (window, array)


def _bulk_rules(array: Array, size: Integer, capacity: int) -> list[_Rule]:
    excess, rule = address_of(array) % WIDEST_ACCESS_BYTES, "a bulk load"
    is_aligned = (excess == 0) | (size == 0)
    return [
        (is_aligned, f"{rule} starts at a multiple of 16 bytes; got ", excess, " more"),
        (size % WIDEST_ACCESS_BYTES == 0, f"{rule} has a multiple of 16 bytes; got ", size),
        (size <= capacity, f"{rule} must fit the stage's array of {capacity} bytes; got ", size),
    ]


def _origin_rule(array: Array, origin: Sequence[Integer]) -> _Rule:
    unit = WIDEST_ACCESS_BYTES // array.dtype.itemsize
    rule = f"a tile's origin on the contiguous axis is a multiple of {unit}; got "
    return origin[-1] % unit == 0, rule, origin[-1]


def _tile_rules(array: Array, origin: Sequence[Integer]) -> list[_Rule]:
    has_elements = reduce(operator.and_, (extent > 0 for extent in array.shape))
    return [
        _origin_rule(array, origin),
        (has_elements, "a tile cannot be loaded from an empty array"),
    ]


def coordinate(origin: Integer) -> Value:
    """An origin in 32 bits. One that they cannot hold is as far outside the array as any."""
    return word(clamp(origin, -MAX_TENSOR_EXTENT, MAX_TENSOR_EXTENT))
