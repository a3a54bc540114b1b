"""`codec.load`: by warps that work together, or by each thread on its own."""

from abc import abstractmethod
from typing import Any

from xdsl.ir import SSAValue

from gpucoop.builder import control, dtypes
from gpucoop.builder.coop.geometry import lane_mask
from gpucoop.builder.coop.groups import PHYSICAL_WARP, Group
from gpucoop.builder.dtypes import int32
from gpucoop.builder.instructions import shuffle
from gpucoop.builder.tracer import unrecorded
from gpucoop.builder.values import Value, cast, from_index
from gpucoop.builder.vectors import to_vector
from gpucoop.dialects import kernel
from gpucoop.dialects.codec.decoding import LONGEST_VECTOR, LoadOp
from gpucoop.dialects.divisors import Divisors
from gpucoop.encodings import flags
from gpucoop.encodings.base import Column
from gpucoop.encodings.fastlanes import BLOCK_ROWS
from gpucoop.encodings.ir import tree_of
from gpucoop.encodings.tiles import Row, RowTile, both, either
from gpucoop.providers.codec.narrowing import narrowed
from gpucoop.providers.provider import Needs, Provider
from gpucoop.target import WARP_SIZE, WIDEST_ACCESS_BYTES, Target


class LoadProvider(Provider[LoadOp]):
    @abstractmethod
    def rows_of(self, column: Column, tile: RowTile) -> list[Row]:
        """The caller's rows of a tile, of which at least one lies in the column."""

    def emit(self, op: LoadOp, target: Target) -> list[SSAValue]:
        group, items = Group(op.group_type), op.items_per_thread
        column, widen = narrowed(tree_of(op.column))
        decoders = PHYSICAL_WARP if group.count() % WARP_SIZE == 0 else group
        first = from_index(op.first)
        if decoders.count() < group.count():
            first += _uniform(group.rank() - decoders.rank()) * items
        tile = RowTile.of(decoders, first, items, op.vector.value.data, column.num_rows)
        if getattr(column, "is_aligned", False) and _is_aligned(op, tile):
            tile = tile._replace(is_aligned=True)
        if op.not_negative is not None:
            tile = tile._replace(begin=int32(0))
        has_work = both(group.is_member(), tile.begin < tile.end)
        rows = either(has_work, lambda: self.rows_of(column, tile), lambda: _any_rows(column, tile))
        values = to_vector([widen(row).value for row in rows])
        if op.valid.first_use is None:
            return [values, values]  # Nothing uses the second result, so anything can replace it.
        valid = _valid_and_inside(rows, tile)
        return [values, to_vector([cast(each, dtypes.bool) for each in valid])]


def _is_aligned(op: LoadOp, tile: RowTile) -> bool:
    if BLOCK_ROWS % tile.size:
        return False
    return Divisors(kernel.enclosing_kernel(op), tile.size).of(op.first) == tile.size


def _valid_and_inside(rows: list[Row], tile: RowTile) -> list[Any]:
    """Whether each row is valid and in the column. A whole tile keeps its flags in their words."""
    valid = [row.is_valid for row in rows]
    if all(each is True for each in valid):
        return list(map(tile.holds, tile.places()))  # LLVM folds these where it knows a bound.
    words = control.cond(
        tile.is_whole(),
        lambda: flags.packed(valid),
        lambda: flags.packed(list(map(both, valid, tile.inside()))),
    )
    return flags.unpacked(words, len(rows))


def _any_rows(column: Column, tile: RowTile) -> list[Row]:
    """Arbitrary rows. LLVM would fold constants, and move their users into the other branch."""
    return [Row(cast(tile.first, column.dtype))] * tile.items


def _uniform(value: Value) -> Value:
    """ptxas knows that a warp agrees on a shuffle's result, and keeps such values only once."""
    return shuffle("idx", lane_mask(PHYSICAL_WARP), value, 0)


class Cooperative(LoadProvider):
    name = "cooperative"

    @unrecorded()
    def why_unsupported(self, op: LoadOp, target: Target) -> str | None:
        vector, nodes = op.vector.value.data, _decoded_nodes(tree_of(op.column))
        if op.group_type.size % WARP_SIZE:
            return "the group is not made of whole warps"
        if vector.bit_count() > 1 or vector > LONGEST_VECTOR:
            return f"the vector is no power of two up to {LONGEST_VECTOR}"
        for node in nodes:
            if node.most_items and op.items_per_thread > node.most_items:
                return f"it decodes {node.op_name} for at most {node.most_items} items a thread"
        return None

    @unrecorded()
    def needs(self, op: LoadOp) -> Needs:
        warps = PHYSICAL_WARP.type.count_in_block(kernel.enclosing_kernel(op).threads)
        size = warps * _scratch_bytes(tree_of(op.column), op.items_per_thread)
        return Needs(size, PHYSICAL_WARP.type)

    def rows_of(self, column: Column, tile: RowTile) -> list[Row]:
        return column.rows_of(tile)


class ByRows(LoadProvider):
    name = "by_rows"

    def why_unsupported(self, op: LoadOp, target: Target) -> str | None:
        return None

    def rows_of(self, column: Column, tile: RowTile) -> list[Row]:
        return [column.row_at(tile.row_near(place)) for place in tile.places()]


def _decoded_nodes(column: Column) -> list[Column]:
    """The nodes of which a warp decodes a tile."""
    nodes = column.aligned()
    return nodes + [
        each for node in nodes for tree in node.regions() for each in _decoded_nodes(tree)
    ]


def _scratch_bytes(column: Column, items: int) -> int:
    """The most scratch of a warp at a time: a slot for each row and lane, and the marks of runs."""
    nodes = _decoded_nodes(column)
    if not any(each.patches or each.uses_scratch for each in nodes):
        return 0
    slot = max(each.dtype.itemsize + each.has_nulls for each in nodes)
    return WARP_SIZE * ((items + 1) * slot + 4) + 2 * WIDEST_ACCESS_BYTES
