"""Functions that compute on tiles."""

from typing import Any

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import Block, Region

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import Array
from gpucoop.builder.bounds import ANY
from gpucoop.builder.coop.fold_types import type_of_fold
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.operators import (
    BinaryOp,
    as_payload,
    builtin_operator,
    ir_operator,
    stateless,
)
from gpucoop.builder.promotion import NumberType
from gpucoop.builder.slices import as_users_error
from gpucoop.builder.tiles.accesses import warps_of
from gpucoop.builder.tiles.distributed import Distributed, common_group
from gpucoop.builder.tiles.values import Tile, map, require_tile, where
from gpucoop.builder.tracer import current_tracer, emit, emit_plain, verified
from gpucoop.builder.values import Number, Value, cast, require_integer, require_positive_constant
from gpucoop.dialects.tile import arithmetic as ops
from gpucoop.dialects.tile import selections
from gpucoop.dialects.tile.layouts import MinimaType, type_of_minima
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe

__all__ = ["Minima", "enqueue", "map", "matmul", "minima", "reduce", "where"]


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
        precision: float32 operands need "tf32", since they lose their 13 lowest bits. For
            float8, "fast" has the tensor cores add the addend too, though they keep only 14 bits.
        provider: "wgmma" or "mma", to force one.
    """
    if not isinstance(left, Tile | Array) or not isinstance(right, Array):
        raise InvalidTypeError(
            "matmul takes a group, a tile or a shared array, and a shared array; "
            f"got {describe(left)} and {describe(right)}"
        )
    if precision not in (None, "tf32", "fast"):
        raise InvalidValueError(f"precision is None, 'tf32' or 'fast'; got {describe(precision)}")
    left = left.beside(right.dtype) if isinstance(left, Tile) else left
    if addend is not None and right.dtype in dtypes.FLOAT8S and precision != "fast":
        product = matmul(group, left, right, provider=provider)
        if require_tile(addend).beside(product.dtype).type != product.type:
            raise InvalidValueError(f"this product is a {product}; got {addend}")
        return product + addend
    with as_users_error():
        type_ = ops.product_type(left.ssa, right.ssa, warps_of(group))
    if left.dtype is not right.dtype:  # The IR does not tell int8 from uint8.
        raise InvalidValueError(f"both operands have one dtype; got {left.dtype} and {right.dtype}")
    dtype = dtypes.from_ir(type_.element)
    addends = [] if addend is None else [require_tile(addend).beside(dtype)]
    if any(each.type.element != type_.element for each in addends):
        raise InvalidValueError(
            f"this product is a tile of {dtype}, and so is its addend; got {addend}"
        )
    common_group([group, *(each for each in (left, *addends) if isinstance(each, Tile))])
    operands = [group.emit(), left.ssa, right.ssa, *(each.ssa for each in addends)]
    op = emit(ops.MatmulOp.create(operands=operands, result_types=[type_]))
    op.tf32 = UnitAttr() if precision == "tf32" else None
    op.unsigned = UnitAttr() if right.dtype.is_unsigned else None
    op.provider = None if provider is None else StringAttr(str(provider))
    return Tile(verified(op).result, group, NumberType(dtype))


def reduce(tile: Tile, operator: BinaryOp = "sum", axis: int = 1) -> Tile:
    """Reduce each row to a column, or with `axis=0` each column to a row.

    Args:
        operator: as for `coop.reduce`. A function of two elements must also be commutative.
    """
    if type(axis) is not int or axis not in range(-2, 2):
        raise InvalidValueError(f"the axis is 0 or 1; got {describe(axis)}")
    name = builtin_operator(operator)
    tile = require_tile(tile).converted(_folded_type(tile, name, tile.shape[axis]))
    op = ops.ReduceOp.build(
        operands=[tile.ssa, None if axis % 2 else tile.group.emit()],
        result_types=[ops.reduced_type(tile.type, axis % 2)],
        properties={"kind": StringAttr(ir_operator(name, [tile.dtype]) if name else "region")},
        regions=[Region() if name else _combiner(operator, tile.item_type)],
    )
    return Tile(verified(emit(op)).result, tile.group, tile.item_type)


def _folded_type(tile: Tile, operator: str | None, count: int) -> NumberType:
    if operator in ("sum", "product") and tile.dtype in dtypes.FLOAT8S:
        return NumberType(dtypes.float32)
    if operator is None and tile.item_type.bounds:
        return tile.item_type.holding(ANY)
    return type_of_fold(tile.item_type, operator, count)


def _combiner(operator: BinaryOp, type_: NumberType) -> Region:
    function, dtype = stateless(operator, "binary_op"), type_.dtype
    with current_tracer().inside(block := Block(arg_types=[dtype.ir_type] * 2)):
        operands = (type_.wrap(Value(each, dtype)) for each in block.args)
        (result,) = as_payload(function(*operands), [dtype])
        emit_plain(ops.YieldOp, [cast(result, dtype).ssa])
    return Region(block)


class Minima(Distributed):
    """The least score so far in each row, and its column. `minima` makes one."""

    def scan(self, scores: Tile, first: Number = 0) -> "Minima":
        """These minima, after the scores of the columns from `first` on."""
        require_integer(first, "the first column")
        common_group([self, require_tile(scores)])
        operands = [self.ssa, scores.beside(self.dtype).ssa, cast(first, dtypes.int32).ssa]
        op = emit_plain(selections.ScanOp, operands, [self.ssa.type])
        return Minima(verified(op).results[0], self.group, self.item_type)

    def argmin(self) -> tuple[Tile, ...]:
        """Each row's least score and its column, the first of equals. Infinity and -1 if none.

        Minima that were made with `runner_up=True` also give the least score of the other columns.
        """
        types = type_of_minima(self.ssa).results
        results = emit_plain(selections.ArgminOp, [self.ssa], types).results
        kinds = self.item_type, NumberType(dtypes.int32), self.item_type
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
    return Minima(emit_plain(selections.StartOp, (), [type_]).results[0], group, NumberType(dtype))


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
    scores, bounds = scores.beside(bounds.dtype), bounds.beside(scores.dtype)
    operands = [group.emit(), scores.ssa, bounds.ssa, cast(first, dtypes.int32).ssa]
    verified(emit_plain(selections.EnqueueOp, [*operands, queues.ssa, counts.ssa]))
