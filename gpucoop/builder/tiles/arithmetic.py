"""Functions that compute on tiles."""

from typing import Any

from xdsl.dialects.builtin import StringAttr, UnitAttr

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.tiles.accesses import warps_of
from gpucoop.builder.tiles.distributed import Distributed, common_group
from gpucoop.builder.tiles.values import Tile, as_users_error, map, require_tile
from gpucoop.builder.tracer import emit, emit_plain, verified
from gpucoop.builder.values import Number, cast, require_integer, require_positive_constant
from gpucoop.dialects.tile import arithmetic as ops
from gpucoop.dialects.tile.layouts import MinimaType, TileType, type_of_minima
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe

__all__ = ["Minima", "enqueue", "map", "matmul", "minima", "reduce"]


def matmul(
    group: Group,
    left: Tile | Array,
    right: Array,
    addend: Tile | None = None,
    *,
    precision: str | None = None,
    provider: str | None = None,
) -> Tile:
    """`left @ right.T + addend` on the tensor cores.

    It is of float32; for float64 of that, and for int8 or uint8 of int32.

    Args:
        left: a tile, or a swizzled shared array.
        right: a swizzled shared array. Only as many of its columns count as `left` has.
        precision: float32 operands need "tf32", since they lose their 13 lowest bits.
        provider: "wgmma" or "mma", to force one.
    """
    if not isinstance(left, Tile | Array) or not isinstance(right, Array):
        raise InvalidTypeError(
            "matmul takes a group, a tile or a shared array, and a shared array; "
            f"got {describe(left)} and {describe(right)}"
        )
    if precision not in (None, "tf32"):
        raise InvalidValueError(f"precision is None or 'tf32'; got {describe(precision)}")
    addends = [] if addend is None else [require_tile(addend)]
    with as_users_error():
        type_ = ops.product_type(left.ssa, right.ssa, warps_of(group))
    if left.dtype is not right.dtype:  # The IR does not tell int8 from uint8.
        raise InvalidValueError(f"both operands have one dtype; got {left.dtype} and {right.dtype}")
    common_group([group, *(each for each in (left, *addends) if isinstance(each, Tile))])
    operands = [group.emit(), left.ssa, right.ssa, *(each.ssa for each in addends)]
    op = emit(ops.MatmulOp.create(operands=operands, result_types=[type_]))
    op.tf32 = None if precision is None else UnitAttr()
    op.unsigned = UnitAttr() if right.dtype.is_unsigned else None
    op.provider = None if provider is None else StringAttr(str(provider))
    return Tile(verified(op).result, group, dtypes.from_ir(type_.element))


def reduce(tile: Tile, operator: str = "sum") -> Tile:
    """The "sum", "min" or "max" of each row, as a tile of one column."""
    own = require_tile(tile).type
    if tile.dtype.is_unsigned:
        raise InvalidValueError(f"rows of floats or of int32 can be reduced; got {tile.dtype}")
    type_ = TileType((own.shape[0], 1), own.element, own.warps, 1)
    op = emit_plain(ops.ReduceOp, [tile.ssa], [type_], kind=StringAttr(str(operator)))
    return Tile(verified(op).results[0], tile.group, tile.dtype)


class Minima(Distributed):
    """The least score so far in each row, and its column. `minima` makes one."""

    def scan(self, scores: Tile, first: Number = 0) -> "Minima":
        """These minima, after the scores of the columns from `first` on."""
        require_integer(first, "the first column")
        common_group([self, require_tile(scores)])
        operands = [self.ssa, scores.ssa, cast(first, dtypes.int32).ssa]
        op = emit_plain(ops.ScanOp, operands, [self.ssa.type])
        return Minima(verified(op).results[0], self.group, self.dtype)

    def argmin(self) -> tuple[Tile, ...]:
        """Each row's least score and its column, the first of equals. Infinity and -1 if none.

        Minima that were made with `runner_up=True` also give the least score of the other columns.
        """
        types = type_of_minima(self.ssa).results
        results = emit_plain(ops.ArgminOp, [self.ssa], types).results
        kinds = self.dtype, dtypes.int32, self.dtype
        return tuple(
            Tile(each, self.group, kind) for each, kind in zip(results, kinds, strict=False)
        )

    def __repr__(self) -> str:
        return f"<minima of {self.dtype}>"


def minima(
    group: Group, rows: int, dtype: Any = dtypes.float32, *, keep: int = 2, runner_up: bool = False
) -> Minima:
    """The minima of no scores yet. A larger `keep`, up to 8, trades registers for instructions."""
    rows, keep = require_positive_constant(rows, "rows"), require_positive_constant(keep, "keep")
    dtype = dtypes.as_dtype(dtype)
    with as_users_error():
        type_ = MinimaType(rows, dtype.ir_type, warps_of(group), keep, bool(runner_up))
    return Minima(emit_plain(ops.StartOp, (), [type_]).results[0], group, dtype)


def enqueue(queues: Array, counts: Array, scores: Tile, bounds: Tile, first: Number = 0) -> None:
    """Append the column of each score that is at most its row's bound to that row's queue.

    Args:
        queues: an int32 matrix with a row for each row of the scores. Further scores are ignored.
        counts: the int32 length of each queue. It also counts the columns that did not fit.
        bounds: a column, of the scores' dtype.
        first: the number of the tile's first column.
    """
    for array in queues, counts:
        if not isinstance(array, Array) or array.dtype is not dtypes.int32:
            raise InvalidTypeError(f"queues and counts are int32 arrays; got {describe(array)}")
    require_integer(first, "the first column")
    group = common_group([require_tile(scores), require_tile(bounds)])
    operands = [group.emit(), scores.ssa, bounds.ssa, cast(first, dtypes.int32).ssa]
    verified(emit_plain(ops.EnqueueOp, [*operands, queues.ssa, counts.ssa]))
