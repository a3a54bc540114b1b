"""The `lower-rings` pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, DictionaryAttr, i64
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from gpucoop.dialects import host, kernel, types
from gpucoop.dialects.coop import rings
from gpucoop.dialects.coop.groups import BLOCK, GroupType
from gpucoop.dialects.facts import argument_facts
from gpucoop.dialects.flow import array_roots, launches_of, written_arguments
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.remarks import add_remark
from gpucoop.dialects.tensor_maps import TensorMapType
from gpucoop.passes.rewriting import GroupPass, at_start, replace
from gpucoop.passes.shared_layout import reserve
from gpucoop.providers.rings import Layout, Stages, publish_barriers


@dataclass(frozen=True)
class LowerRings(GroupPass):
    """Gives each ring its memory and two mbarriers a stage, and makes its ops waits and loads.

    A stage is full after an arrival for each of its arrays, and empty after one from each member of
    the group that reads it. For each array that tiles come from, the kernel gets a tensor map.
    """

    name = "lower-rings"

    def apply_to(self, function: kernel.FuncOp) -> None:
        found = [op for op in function.walk() if isinstance(op, rings.RingOp)]
        if not found:
            return
        if not self.target.has_copy_engine:
            raise error_at(
                found[0], f"a ring needs sm_90 or later; the target is {self.target.name}"
            )
        with at_start(function):
            publish_barriers()
        maps = _TensorMaps(function)
        for ring in found:
            self._lower(ring, maps)

    def _lower(self, ring: rings.RingOp, maps: "_TensorMaps") -> None:
        function = kernel.enclosing_kernel(ring)
        users = [op for op in function.walk() if ring.result in op.operands]
        layout = _layout_of(ring, users)
        add_remark(ring, f"ring of {layout.stages} stages", layout.summary)
        offset = reserve(ring, layout.size, self.target, layout.ALIGNMENT)
        with at_start(function):
            stages = Stages(layout, offset)
        for op in users:
            replace(op, partial(_lowered, op, stages, maps))
        Rewriter.erase_op(ring)


def _layout_of(ring: rings.RingOp, users: list[Operation]) -> Layout:
    block = GroupType(BLOCK, kernel.enclosing_kernel(ring).threads)
    fills = {op: op.role or block for op in users if isinstance(op, rings.FillOp)}
    reads = {op: op.group_type for op in users if isinstance(op, rings.ReaderOp)}
    filler, readers = _only(ring, fills, "filled"), _only(ring, reads, "read")
    layout = Layout(ring.stages.value.data, ring.buffers.data, filler, readers)
    if layout.stages % layout.siblings:
        raise error_at(
            ring,
            f"{layout.siblings} groups take turns at this ring, so they must divide its stages, "
            f"or one could mistake another's turn for its own; got {layout.stages}",
        )
    return layout


def _only(ring: rings.RingOp, groups: dict[Any, Any], verb: str) -> GroupType:
    if not groups:
        raise error_at(ring, f"this ring is never {verb}, so the kernel would hang")
    first: GroupType = next(iter(groups.values()))
    for op, group in groups.items():
        if group != first:
            raise error_at(op, f"a ring is {verb} by one type of group; got {first} and {group}")
    return first


def _may_be_written(sources: Sequence[rings.Source], function: kernel.FuncOp) -> bool:
    facts, outputs = argument_facts(function), written_arguments(function)
    roots = {root for source in sources for root in array_roots(source.array)}
    return any(
        read.index == written or not (facts[read.index].disjoint or facts[written].disjoint)
        for read in function.body.block.args
        if read in roots
        for written in outputs
    )


def _lowered(op: Operation, stages: Stages, maps: "_TensorMaps") -> list[SSAValue]:
    if isinstance(op, rings.TakeOp):
        return list(stages.take())
    if isinstance(op, rings.FillOp):
        function, tiles = kernel.enclosing_kernel(op), rings.ring_of(op.ring).buffers
        may_be_fresh = _may_be_written(op.sources, function)
        stages.fill(op.sources, list(map(partial(maps.of, op), op.sources, tiles)), may_be_fresh)
    else:
        stages.release()
    return []


class _TensorMaps:
    def __init__(self, function: kernel.FuncOp) -> None:
        self._function = function
        self._made: dict[tuple[SSAValue, tuple[int, ...]], SSAValue] = {}

    def of(self, fill: Operation, source: rings.Source, tile: types.ArrayType) -> SSAValue | None:
        key = source.array, tile.get_shape()
        if source.origin and key not in self._made:
            self._made[key] = self._add_argument(fill, *key)
        return self._made[key] if source.origin else None

    def _add_argument(self, fill: Operation, array: SSAValue, box: tuple[int, ...]) -> SSAValue:
        assert isinstance(array, BlockArgument)
        function, block = self._function, self._function.body.block
        for launch in launches_of(function):
            made = host.TensorMapOp.create(
                operands=[launch.arguments[array.index]],
                result_types=[TensorMapType()],
                properties={"box": DenseArrayBase.from_list(i64, box)},
            )
            made.location = fill.location
            Rewriter.insert_op(made, InsertPoint.before(launch))
            launch.operands = [*launch.operands, made.result]
        if function.arg_attrs is not None:
            function.arg_attrs = ArrayAttr([*function.arg_attrs, DictionaryAttr({})])
        return block.insert_arg(TensorMapType(), len(block.args))
