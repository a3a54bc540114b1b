"""Makes, loads and stores tiles."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from gpucoop.builder import dtypes, limits
from gpucoop.builder.arrays import Array, Window
from gpucoop.builder.bounds import Bounds
from gpucoop.builder.coop.groups import Group, collective_group
from gpucoop.builder.dtypes import DType
from gpucoop.builder.promotion import NumberType, as_value
from gpucoop.builder.slices import as_users_error
from gpucoop.builder.tiles.values import Tile, parts_of, require_tile, tile_of
from gpucoop.builder.tracer import emit_plain, verified
from gpucoop.builder.values import Number, WideInteger, cast, require_positive_constant, to_index
from gpucoop.dialects import types
from gpucoop.dialects.tile import accesses, arithmetic
from gpucoop.dialects.tile.layouts import PRODUCT_RUN, TileType, operand_run
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe
from gpucoop.target import WARP_SIZE


def load(
    group: Group, source: Array | Window, shape: Sequence[int] | None = None, *, like: object = None
) -> Tile:
    """Read a tile from `array.tile(origin)`, or from the start of an array.

    Args:
        shape: by default the array's own. Where it sticks out of a global array, the tile is zero.
        like: a tile that it is to be combined with, or the dtype of the operand that it makes.
            Without one, floats suit `matmul` as an operand.
    """
    warps_of(group)
    array, origin = _place(source)
    if shape is None:
        if None in types.shape_of(array.type) or isinstance(source, Window):
            raise InvalidTypeError("the tile needs a shape, such as (64, 32)")
        shape = (1, *array.type.get_shape())[-2:]
    # Bytes are mostly masks and codes, which are combined with wider numbers.
    run = (
        _run_of(like) if like is not None else 1 if array.dtype.bits == 8 else _run_of(array.dtype)
    )
    type_ = _tile_type(group, shape, array.dtype, run)
    op = emit_plain(accesses.LoadOp, [group.emit(), array.ssa, *origin], [type_])
    return Tile(verified(op).results[0], group, NumberType(array.dtype))


def store(destination: Array | Window, tile: Tile) -> None:
    """Write a tile where `load` would read it, cast to the array's dtype."""
    _write(accesses.StoreOp, destination, tile)


def atomic_add(destination: Array | Window, tile: Tile) -> None:
    """Add a tile to what lies where `store` would write it, each element indivisibly."""
    _write(accesses.AtomicAddOp, destination, tile)


def _write(op_type: type[accesses.WriteOp], destination: Array | Window, tile: Tile) -> None:
    array, origin = _place(destination)
    operands = [require_tile(tile).group.emit(), tile.astype(array.dtype).ssa, array.ssa, *origin]
    verified(emit_plain(op_type, operands))


def full(group: Group, shape: Sequence[int], value: Number, dtype: object = None) -> Tile:
    """A tile of one value, laid out like a product. An `int` may start a total, so is an int64."""
    value = WideInteger(value) if type(value) is int else value
    element = as_value(value) if dtype is None else cast(value, dtypes.as_dtype(dtype))
    filled = (
        emit_plain(arithmetic.FullOp, [x.ssa], [_tile_type(group, shape, x.dtype, PRODUCT_RUN)])
        for x in parts_of(element)
    )
    return tile_of(element, group, (each.results[0] for each in filled))


def indices(group: Group, shape: Sequence[int], *, like: object = None) -> tuple[Tile, Tile]:
    """The numbers of a tile's rows, as a column, and of its columns, as a row.

    Args:
        like: a tile that they are to be combined with, or the dtype of the operand that they make.
            By default they are laid out like a product.
    """
    run = PRODUCT_RUN if like is None else _run_of(like)
    rows, columns = _tile_type(group, shape, dtypes.int32, run).shape

    def numbers(*part: int) -> Tile:
        type_ = _tile_type(group, part, dtypes.int32, run)
        op = emit_plain(accesses.IndicesOp, [group.emit()], [type_])
        return Tile(op.results[0], group, NumberType(dtypes.int32, True, Bounds(0, max(part) - 1)))

    return numbers(rows, 1), numbers(1, columns)


def _run_of(like: object) -> int:
    return like.type.run if isinstance(like, Tile) else operand_run(dtypes.as_dtype(like).ir_type)


def _place(place: Array | Window) -> tuple[Array, list[SSAValue]]:
    """Splits an array or a window into a matrix or a 1-d array, and an origin in that."""
    if not isinstance(place, Array | Window):
        raise InvalidTypeError(f"expected an array or array.tile(origin); got {describe(place)}")
    array, origin = place if isinstance(place, Window) else (place, (0,) * place.ndim)
    return array[origin[:-2]] if origin[:-2] else array, list(map(to_index, origin[-2:]))


def _tile_type(group: Group, shape: Sequence[int], dtype: DType, run: int) -> TileType:
    if not isinstance(shape, tuple | list) or len(shape) != 2:
        raise InvalidTypeError(f"a tile's shape is a pair; got {describe(shape)}")
    extents = [require_positive_constant(each, "a tile's extent") for each in shape]
    warps = warps_of(group)
    limits.items(extents[0] * extents[1] // (warps * WARP_SIZE))
    with as_users_error():
        return TileType(extents, dtype.ir_type, warps, run)


def warps_of(group: Group) -> int:
    if problem := accesses.why_cannot_hold_tiles(collective_group(group).type):
        raise InvalidValueError(problem)
    return group.type.size // WARP_SIZE
