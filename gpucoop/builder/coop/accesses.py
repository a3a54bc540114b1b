"""`coop.load` and `coop.store`."""

from typing import Any

from xdsl.dialects.builtin import UnitAttr, VectorType
from xdsl.ir import SSAValue

from gpucoop.builder import limits, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array, ThreadData
from gpucoop.builder.columns import ColumnArgument, Words
from gpucoop.builder.coop.fields import at_most, leading
from gpucoop.builder.coop.groups import Group, index_in_block, this_block
from gpucoop.builder.coop.moves import exchange
from gpucoop.builder.coop.operands import (
    Payload,
    converts_exactly,
    items_of,
    optional_name,
    within_a_block,
)
from gpucoop.builder.dtypes import DType, int64, uint64
from gpucoop.builder.reporting import check
from gpucoop.builder.tracer import current_tracer, emit, verified
from gpucoop.builder.values import (
    Integer,
    Value,
    cast,
    is_number,
    known_integer,
    require_integer,
    require_positive_constant,
    to_index,
)
from gpucoop.builder.vectors import from_vector, to_vector
from gpucoop.dialects.codec.decoding import LONGEST_VECTOR
from gpucoop.dialects.coop import moves as ops
from gpucoop.errors import (
    CompileError,
    InvalidTypeError,
    InvalidValueError,
    describe,
    require_choice,
)
from gpucoop.target import WARP_SIZE
from gpucoop.trees import MOST_ROWS

_ALGORITHMS = ("direct", "striped", "vectorize", "transpose", "warp_transpose")


def load(
    group: Group,
    source: Array | ColumnArgument,
    /,
    items_per_thread: int | ThreadData,
    *,
    offset: Integer = 0,
    start: Integer | None = None,
    valid_items: Integer | None = None,
    oob_default: Payload = None,
    algorithm: str | None = None,
) -> Payload:
    """Read a tile of a 1-d array or a column. It is blocked, unless the algorithm is "striped".

    Of an array it gives a `ThreadData`. Of a column it gives two: the values, and which are valid.

    Args:
        items_per_thread: a number, or a `ThreadData` to fill.
        offset: where the tiles of the block start. Those of smaller groups follow each other.
        start: in its place, where this group's own tile starts.
        valid_items: how many leading items of the group's tile to read, if the array has them.
        oob_default: the value of the other items, and of a column's nulls.
        algorithm: "direct", "striped", "vectorize", "transpose" or "warp_transpose".
    """
    data = items_per_thread if isinstance(items_per_thread, ThreadData) else None
    count = require_positive_constant(len(data) if data else items_per_thread, "items_per_thread")
    start = _start(group, source, offset, start, limits.items(count))
    if isinstance(source, ColumnArgument):
        limit = leading(valid_items, group.count() * count)
        words, valid = _decoded(group, source, start, count, _is_striped(algorithm), limit)
        return _values(words, valid, oob_default, data), ThreadData.of(valid)
    place = _tile(group, source, start, valid_items, count)
    op = ops.LoadOp.build(
        operands=[*place, None if oob_default is None else _default(oob_default, source.dtype).ssa],
        result_types=[VectorType(source.dtype.ir_type, [count])],
    )
    _emit_access(op, algorithm)
    return _filled(data, from_vector(op.items, source.dtype))


def _filled(data: ThreadData | None, items: list[Value]) -> ThreadData:
    data = data or ThreadData(len(items), items[0].dtype)
    for position, item in enumerate(items):
        data[position] = item
    return data


def store(
    group: Group,
    destination: Array,
    items: Payload,
    /,
    *,
    offset: Integer = 0,
    start: Integer | None = None,
    valid_items: Integer | None = None,
    algorithm: str | None = None,
) -> None:
    """Write a tile to a 1-d array, as `load` reads one. The items are cast to the array's type."""
    values = items_of(items, "items")
    start = _start(group, destination, offset, start, len(values))
    *place, valid = _tile(group, destination, start, valid_items, len(values))
    tile = to_vector([cast(item, destination.dtype) for item in values])
    _emit_access(ops.StoreOp.build(operands=[*place, tile, valid]), algorithm)


def _tile(
    group: Group, array: object, start: Value, valid_items: Integer | None, items: int
) -> list[SSAValue]:
    """The group, the array, the tile's start, and how many of its items are valid."""
    if not isinstance(array, Array) or array.ndim != 1:
        raise InvalidTypeError(
            "a tile lies in a 1-d array, such as x[row], or is loaded from a column that is an "
            f"argument of the kernel; got {describe(array)}"
        )
    limit = leading(valid_items, group.count() * items)
    count = at_most(array.shape[0] - start, group.count() * items)
    count = count if limit is None else math.minimum(count, limit)
    return [group.emit(), array.ssa, to_index(start), count.ssa]


def _start(
    group: Group, array: object, offset: Integer, start: Integer | None, items: int
) -> Value:
    """The index at which the group's own tile begins."""
    size = within_a_block(group).count() * items
    if start is not None and (isinstance(offset, Value) or offset != 0):
        raise InvalidValueError("start= takes the place of offset=; got both")
    role, given = ("the offset", offset) if start is None else ("the start", start)
    require_integer(given, role)
    if (known_integer(given) or 0) < 0:
        raise InvalidValueError(f"{role} cannot be negative; got {known_integer(given)}")
    if start is not None:
        return cast(start, int64)
    _require_shared_by_groups(group, array, offset)
    return cast(cast(offset, int64) + index_in_block(group) * size, int64)


def _require_shared_by_groups(group: Group, *things: object) -> None:
    """Refuse an array or an offset that differs between a block's groups, whose tiles would mix."""
    tracer = current_tracer()
    if (tracer.role or this_block().type).size // group.type.size > 1:
        error = CompileError(
            "with offset=, the tiles of a block's groups follow each other in one array, and here "
            "the array or the offset differs between them; give start=, which is where the tile "
            f"of {group} itself begins (start=0 for a row of its own)",
            tracer.location,
        )
        tracer.uniform += [(each.ssa, error) for each in things if isinstance(each, Value | Array)]


def _default(number: Any, dtype: DType) -> Value:
    if not is_number(number) or not converts_exactly(number, dtype):
        raise InvalidTypeError(
            f"oob_default is a {dtype}, as the items are; got {describe(number)}"
        )
    return cast(number, dtype)


def _is_striped(algorithm: str | None) -> bool:
    if algorithm is not None:
        require_choice("algorithm", algorithm, _ALGORITHMS)
    return bool(algorithm == "striped")


def _emit_access(op: ops.LoadOp | ops.StoreOp, algorithm: str | None) -> None:
    op.striped = UnitAttr() if _is_striped(algorithm) else None
    op.provider = optional_name(algorithm, "algorithm")
    verified(emit(op))


def _decoded(
    group: Group,
    column: ColumnArgument,
    start: Value,
    count: int,
    is_striped: bool,
    limit: Value | None,
) -> tuple[list[list[Value]], list[Value]]:
    """Decode a tile of a column, and give the items of each word and whether each is valid.

    A warp decodes vectors of a power of two. Other tiles come striped over it, and are moved.
    """
    is_of_warps = group.count() % WARP_SIZE == 0
    is_ready = is_striped and (group.count() == WARP_SIZE or not is_of_warps)
    is_vector = not is_of_warps or (count.bit_count() == 1 and count <= LONGEST_VECTOR)

    def in_order(items: list[Value]) -> list[Value]:
        if not is_ready and not is_vector:
            items = list(exchange(group, items, "warp_striped_to_blocked"))
        return (
            list(exchange(group, items, "blocked_to_striped"))
            if is_striped and not is_ready
            else items
        )

    check(start >= 0, "the offset cannot be negative; got ", start)
    start = cast(math.minimum(uint64(start), MOST_ROWS), int64)
    vector = count if is_vector and not is_ready else 1
    loaded = column._load(group, start, count, vector)
    signs = [uint64] * (len(loaded) - 1) + [column.dtype]
    words = [
        in_order([x.view(dtype) for x in values])
        for (values, _), dtype in zip(loaded, signs, strict=True)
    ]
    valid, rank = in_order(loaded[0][1]), group.rank()
    if limit is not None:
        places = (
            rank + n * group.count() if is_striped else rank * count + n for n in range(count)
        )
        valid = [flag & (place < limit) for flag, place in zip(valid, places, strict=True)]
    return words, valid


def _values(
    words: list[list[Value]], valid: list[Value], default: Payload, data: ThreadData | None
) -> Payload:
    if len(words) > 1 and data is not None:
        raise InvalidTypeError(
            "a decimal of over 18 digits has several words; give a count of items"
        )
    if default is not None:
        defaults = default if isinstance(default, Words) else Words.of(default, len(words))
        pairs = zip(words, defaults, strict=True)
        words = [
            [
                select(flag, item, _default(own, item.dtype))
                for flag, item in zip(valid, items, strict=True)
            ]
            for items, own in pairs
        ]
    results = [_filled(data, items) for items in words]
    return tuple(results) if len(words) > 1 else results[0]
