"""`codec.load`: by warps that work together, or by each thread on its own."""

from abc import abstractmethod
from typing import Any

from xdsl.ir import SSAValue

from gpucoop.builder import control, dtypes
from gpucoop.builder.arrays import to_vector
from gpucoop.builder.codec import trees
from gpucoop.builder.codec.ops import tree_of
from gpucoop.builder.codec.trees import Column
from gpucoop.builder.coop.groups import PHYSICAL_WARP, Group
from gpucoop.builder.dtypes import int32
from gpucoop.builder.instructions import shuffle
from gpucoop.builder.tracer import unrecorded
from gpucoop.builder.values import Value, cast, from_index
from gpucoop.dialects import kernel
from gpucoop.dialects.codec.decoding import LONGEST_VECTOR, LoadOp
from gpucoop.providers.codec import flags, tiles
from gpucoop.providers.codec.narrowing import narrowed
from gpucoop.providers.codec.rows import Row, both
from gpucoop.providers.codec.shares import Share, either
from gpucoop.providers.geometry import lane_mask
from gpucoop.providers.provider import Needs, Provider
from gpucoop.target import WARP_SIZE, Target


class LoadProvider(Provider[LoadOp]):
    @abstractmethod
    def rows_of(self, column: Column, share: Share) -> list[Row]:
        """Some row of the share lies in the column."""

    def emit(self, op: LoadOp, target: Target) -> list[SSAValue]:
        group, items = Group(op.group_type), op.items_per_thread
        column, widen = narrowed(tree_of(op.column))
        team = PHYSICAL_WARP if group.count() % WARP_SIZE == 0 else group
        first = from_index(op.first)
        if team.count() < group.count():
            first += _uniform(group.rank() - team.rank()) * items
        share = Share.of(team, first, items, op.vector.value.data, trees.length_of(column))
        if op.not_negative is not None:
            share = share._replace(begin=int32(0))
        has_work = both(group.is_member(), share.begin < share.end)
        rows = either(
            has_work, lambda: self.rows_of(column, share), lambda: _any_rows(column, share)
        )
        values = to_vector([widen(row).value for row in rows])
        if op.valid.first_use is None:
            return [values, values]  # Nothing uses the second result, so anything can replace it.
        valid = _valid_and_inside(rows, share)
        return [values, to_vector([cast(each, dtypes.bool) for each in valid])]


def _valid_and_inside(rows: list[Row], share: Share) -> list[Any]:
    """Masking takes stored flags out of their words, so a whole share skips it."""
    valid = [row.is_valid for row in rows]
    if all(each is True for each in valid):
        return list(map(share.holds, share.places()))  # LLVM folds these where it knows a bound.
    words = control.cond(
        share.is_whole(),
        lambda: flags.packed(valid),
        lambda: flags.packed(list(map(both, valid, share.inside()))),
    )
    return flags.unpacked(words, len(rows))


def _any_rows(column: Column, share: Share) -> list[Row]:
    """Not constants: LLVM would fold those, and move what uses the rows into the other branch."""
    return [Row(cast(share.first, column.dtype))] * share.items


def _uniform(value: Value) -> Value:
    """ptxas knows that a warp agrees on a shuffle's result, and keeps such values only once."""
    return shuffle("idx", lane_mask(PHYSICAL_WARP), value, 0)


class Cooperative(LoadProvider):
    name = "cooperative"

    @unrecorded()
    def why_unsupported(self, op: LoadOp, target: Target) -> str | None:
        vector, nodes = op.vector.value.data, tiles.decoded_nodes(tree_of(op.column))
        if op.group_type.size % WARP_SIZE:
            return "the group is not made of whole warps"
        if vector.bit_count() > 1 or vector > LONGEST_VECTOR:
            return f"the vector is no power of two up to {LONGEST_VECTOR}"
        if op.items_per_thread > WARP_SIZE and any(isinstance(n, trees.RunEnd) for n in nodes):
            return f"it marks runs for at most {WARP_SIZE} items a thread"
        return None

    @unrecorded()
    def needs(self, op: LoadOp) -> Needs:
        warps = PHYSICAL_WARP.type.count_in_block(kernel.enclosing_kernel(op).threads)
        size = warps * tiles.scratch_bytes(tree_of(op.column), op.items_per_thread)
        return Needs(size, PHYSICAL_WARP.type)

    def rows_of(self, column: Column, share: Share) -> list[Row]:
        return tiles.rows_of(column, share)


class ByRows(LoadProvider):
    name = "by_rows"

    def why_unsupported(self, op: LoadOp, target: Target) -> str | None:
        return None

    def rows_of(self, column: Column, share: Share) -> list[Row]:
        return tiles.each_by_itself(column, share)
