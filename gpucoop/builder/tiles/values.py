"""`Tile`, and the elementwise `map` that its operators are built on."""

import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from xdsl.dialects.builtin import DenseArrayBase, i64
from xdsl.ir import Block, Region, SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.arithmetic import select
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.dtypes import DType
from gpucoop.builder.promotion import PYTHON_FLOAT, NumberType, as_value
from gpucoop.builder.slices import as_users_error, constant_box
from gpucoop.builder.syntax.functions import interpreted
from gpucoop.builder.syntax.substitutes import substitute
from gpucoop.builder.tiles.distributed import Distributed, common_group
from gpucoop.builder.tracer import current_tracer, emit, emit_plain, verified
from gpucoop.builder.values import Float32Variant, Number, Value, cast, is_number
from gpucoop.dialects.tile import arithmetic as ops
from gpucoop.dialects.tile import views
from gpucoop.dialects.tile.layouts import PRODUCT_RUN, TileType, type_of_tile
from gpucoop.errors import InvalidTypeError, describe


def _elementwise(
    function: Callable[..., Number], *, reflected: bool = False
) -> Callable[..., "Tile"]:
    def method(*operands: "Tile | Number") -> "Tile":
        if not all(isinstance(each, Tile) or is_number(each) for each in operands):
            return NotImplemented  # type: ignore[no-any-return]
        result: Tile = map(function, *(operands[::-1] if reflected else operands))
        return result

    return method


def _both_ways(function: Callable[[Value, Value], Value]) -> tuple[Callable[..., "Tile"], ...]:
    return _elementwise(function), _elementwise(function, reflected=True)


@dataclass(frozen=True, eq=False, repr=False)
class Tile(Distributed):
    """A small matrix that a group of warps holds. Arithmetic is elementwise, and broadcasts."""

    in_float32: "tuple[Tile, Float32Variant] | None" = None
    """For Python floats, the tile of their `Value.in_float32`. Whichever is not used is dropped."""

    __array_ufunc__ = None
    advice = "; to call a function on its elements, use tile.map"

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __neg__, __abs__ = _elementwise(operator.neg), _elementwise(operator.abs)
    __pow__ = _elementwise(operator.pow)

    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __invert__ = _elementwise(operator.invert)
    __lt__, __gt__ = _both_ways(operator.lt)
    __le__, __ge__ = _both_ways(operator.le)
    __eq__, __ne__ = _elementwise(operator.eq), _elementwise(operator.ne)  # type: ignore[assignment]
    __hash__ = object.__hash__
    __iter__ = None

    def __matmul__(self, other: object) -> NoReturn:
        raise InvalidTypeError(
            "a product needs its right operand in shared memory; use tile.matmul"
        )

    @property
    def dtype(self) -> DType:
        """As in torch, that of Python floats is float32, so `t.astype(sums.dtype)` stays fast."""
        return dtypes.float32 if self.item_type == PYTHON_FLOAT else self.item_type.dtype

    @property
    def type(self) -> TileType:
        return type_of_tile(self.ssa)

    @property
    def shape(self) -> tuple[int, int]:
        return self.type.shape

    @property
    def T(self) -> "Tile":
        """The transpose. It goes through shared memory."""
        run = self.type.run if self.shape[1] > 1 else PRODUCT_RUN
        return self._rearranged(views.TransposeOp, self.shape[::-1], run)

    def __getitem__(self, key: Any) -> "Tile":
        origin, shape = constant_box(key if isinstance(key, tuple) else (key,), self.shape)
        start = DenseArrayBase.from_list(i64, origin)
        return self._rearranged(views.SliceOp, shape, self.type.run, origin=start)

    def _rearranged(self, op_type: Any, shape: Sequence[int], run: int, **more: Any) -> "Tile":
        with as_users_error():
            type_ = TileType(shape, self.type.element, self.type.warps, run)
        op = verified(emit_plain(op_type, [self.group.emit(), self.ssa], [type_], **more))
        if not self.in_float32:
            return replace(self, ssa=op.results[0])
        narrow = self.in_float32[0]._rearranged(op_type, shape, run, **more)
        return replace(self, ssa=op.results[0], in_float32=(narrow, self.in_float32[1]))

    def astype(self, dtype: object) -> "Tile":
        return self.converted(NumberType(dtypes.as_dtype(dtype)))

    def beside(self, dtype: DType) -> "Tile":
        """This tile for an op that takes only that dtype: Python floats become its floats."""
        return self.astype(dtype) if self.item_type == PYTHON_FLOAT and dtype.is_float else self

    def ir_type_with(self, dtype: DType) -> TileType:
        return TileType(self.shape, dtype.ir_type, self.type.warps, self.type.run)

    def converted(self, type_: NumberType) -> "Tile":
        def convert(item: Value) -> Value:
            return cast(type_.stored(item) if type_ == PYTHON_FLOAT else item, type_.dtype)

        if self.in_float32 and type_.dtype is dtypes.float32:
            return self.in_float32[0]
        made = self if type_.dtype is self.item_type.dtype else _elementwise(convert)(self)
        return Tile(made.ssa, self.group, type_)

    def __repr__(self) -> str:
        return "<{} x {} tile of {}>".format(*self.shape, self.dtype)


def map(function: Callable[..., Any], /, *operands: "Tile | Number") -> Any:
    """Call a function on each element of tiles and numbers, which broadcast.

    It returns a number or a tuple of them, and so the result is a tile or a tuple of tiles.
    """
    tiles = [require_tile(each) for each in operands if not is_number(each)]
    if not tiles or not callable(function):
        raise InvalidTypeError("map takes a function, and at least one tile")
    group, tiles = common_group(tiles), [part for each in tiles for part in _with_variant(each)]
    block = Block(arg_types=[each.type.element for each in tiles])
    with current_tracer().inside(block):
        traced = interpreted(function) if inspect.isfunction(function) else function
        items = iter(block.args)
        given = [_item(each, items) if isinstance(each, Tile) else each for each in operands]
        result = substitute(traced, given)(*given)
        values = [as_value(each) for each in (result if isinstance(result, tuple) else [result])]
        parts = [part for each in values for part in parts_of(each)]
        emit_plain(ops.YieldOp, [each.ssa for each in parts])
    with as_users_error():
        types = [ops.broadcast_type([t.type for t in tiles], v.dtype.ir_type) for v in parts]
    op = ops.MapOp.create(
        operands=[t.ssa for t in tiles], result_types=types, regions=[Region(block)]
    )
    results = iter(verified(emit(op)).results)
    mapped = tuple(tile_of(each, group, results) for each in values)
    return mapped if isinstance(result, tuple) else mapped[0]


def _with_variant(tile: Tile) -> list[Tile]:
    return [tile, tile.in_float32[0]] if tile.in_float32 else [tile]


def _item(tile: Tile, items: Iterator[SSAValue]) -> Value:
    """An element, from the next value or, as `_with_variant` has it, the next two."""
    item = tile.item_type.wrap(Value(next(items), tile.item_type.dtype))
    if tile.in_float32:
        narrow = Value(next(items), dtypes.float32)
        item.in_float32 = tile.in_float32[1]._replace(emit=lambda: narrow)
    return item


def parts_of(value: Value) -> list[Value]:
    """The values that each need a tile of the IR: itself, and any float32 variant."""
    return [value, value.in_float32.emit()] if value.in_float32 else [value]


def tile_of(value: Value, group: Group, parts: Iterator[SSAValue]) -> Tile:
    """The tile of elements like this one, from the IR's tiles for its `parts_of`."""
    tile = Tile(next(parts), group, NumberType.of(value))
    if not value.in_float32:
        return tile
    narrow = Tile(next(parts), group, NumberType(dtypes.float32))
    return replace(tile, in_float32=(narrow, value.in_float32))


def where(condition: "Tile | Number", chosen: "Tile | Number", other: "Tile | Number") -> Tile:
    """`chosen` where the condition holds, and `other` elsewhere. They broadcast."""
    result: Tile = map(select, condition, chosen, other)
    return result


def require_tile(thing: object) -> Tile:
    if not isinstance(thing, Tile):
        raise InvalidTypeError(f"expected a tile, as tile.load gives; got {describe(thing)}")
    return thing
