"""`coop.load`, `coop.store`, `coop.exchange` and `coop.shuffle`."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import StringAttr, UnitAttr, VectorType
from xdsl.ir import SSAValue

from gpucoop.builder import forms, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array, ThreadData, from_vector, to_vector
from gpucoop.builder.coop.groups import PHYSICAL_WARP, Group, collective_group, index_in_block
from gpucoop.builder.coop.operands import converts_exactly, optional_name
from gpucoop.builder.dtypes import int32, int64
from gpucoop.builder.tracer import emit, verified
from gpucoop.builder.values import (
    Value,
    as_value,
    cast,
    common_dtype,
    describe,
    is_number,
    known_integer,
    require_integer,
    require_positive_constant,
    to_index,
)
from gpucoop.dialects.coop import moves as ops
from gpucoop.dialects.coop.groups import CLUSTER, GRID
from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.target import WARP_SIZE

_ALGORITHMS = ("direct", "striped", "vectorize", "transpose", "warp_transpose")
_REORDERINGS = {
    "striped_to_blocked": "blocked",
    "blocked_to_striped": "striped",
    "warp_striped_to_blocked": "blocked",
    "blocked_to_warp_striped": "striped",
}
_SCATTERS = {
    f"scatter_to_{order}{guard}": order
    for order in ops.ORDERS
    for guard in ("", "_guarded", "_flagged")
}


def load(
    group: Group,
    source: Array,
    /,
    items_per_thread: int | ThreadData,
    *,
    offset: Any = 0,
    valid_items: Any = None,
    oob_default: Any = None,
    algorithm: str | None = None,
) -> ThreadData:
    """Read a tile of a 1-d array. It is blocked, unless the algorithm is "striped".

    Args:
        items_per_thread: a number, or a `ThreadData` to fill.
        offset: where the tiles of the block start. Those of smaller groups follow each other.
        valid_items: how many leading items of the group's tile to read, if the array has them.
        oob_default: the value of the other items.
        algorithm: "direct", "striped", "vectorize", "transpose" or "warp_transpose".
    """
    data = items_per_thread if isinstance(items_per_thread, ThreadData) else None
    count = require_positive_constant(len(data) if data else items_per_thread, "items_per_thread")
    place = _tile(group, source, offset, valid_items, count)
    default = _default(oob_default, source)
    op = ops.LoadOp.build(
        operands=[*place, default],
        result_types=[VectorType(source.dtype.ir_type, [count])],
    )
    _emit_access(op, algorithm)
    data = data or ThreadData(count, source.dtype)
    for position, item in enumerate(from_vector(op.items, source.dtype)):
        data[position] = item
    return data


def store(
    group: Group,
    destination: Array,
    items: Any,
    /,
    *,
    offset: Any = 0,
    valid_items: Any = None,
    algorithm: str | None = None,
) -> None:
    """Write a tile to a 1-d array, as `load` reads one. The items are cast to the array's type."""
    values = _items(items, "items")
    *place, valid = _tile(group, destination, offset, valid_items, len(values))
    tile = to_vector([cast(item, destination.dtype) for item in values])
    _emit_access(ops.StoreOp.build(operands=[*place, tile, valid]), algorithm)


def _tile(group: Group, array: Any, offset: Any, valid_items: Any, items: int) -> list[SSAValue]:
    """The group, the array, the tile's start, and how many of its items are valid."""
    if not isinstance(array, Array) or array.ndim != 1:
        raise InvalidTypeError(f"a tile lies in a 1-d array, such as x[row]; got {describe(array)}")
    require_integer(offset, "the offset")
    if (known_integer(offset) or 0) < 0:
        raise InvalidValueError(f"the offset cannot be negative; got {offset}")
    size = _within_a_block(group).count() * items
    start = cast(offset, int64) + index_in_block(group) * size
    count = _at_most(array.shape[0] - start, size)
    if valid_items is not None:
        require_integer(valid_items, "valid_items")
        count = math.minimum(count, _at_most(valid_items, size))
    return [group.emit(), array.ssa, to_index(start), count.ssa]


def _at_most(count: Any, most: int) -> Value:
    return cast(math.clamp(count, 0, most), int32)


def _default(number: Any, source: Array) -> SSAValue | None:
    if number is None:
        return None
    if not is_number(number) or not converts_exactly(number, source.dtype):
        raise InvalidTypeError(
            f"oob_default is a {source.dtype}, as the array is; got {describe(number)}"
        )
    return cast(number, source.dtype).ssa


def _emit_access(op: ops.LoadOp | ops.StoreOp, algorithm: Any) -> None:
    if algorithm is not None:
        _require_choice("algorithm", algorithm, _ALGORITHMS)
    op.provider = optional_name(algorithm, "algorithm")
    op.striped = UnitAttr() if algorithm == "striped" else None
    verified(emit(op))


def exchange(
    group: Group,
    items: Any,
    /,
    mode: str = "striped_to_blocked",
    *,
    ranks: Any = None,
    valid_flags: Any = None,
) -> ThreadData:
    """The items of a tile in another order.

    Args:
        mode: "striped_to_blocked", "blocked_to_striped", "warp_striped_to_blocked",
            "blocked_to_warp_striped", "scatter_to_blocked" or "scatter_to_striped".
        ranks: for a scatter, each item's number in the new tile. One outside it drops the item.
        valid_flags: for a scatter, whether to keep each item.
    """
    group, values = _within_a_block(group), _items(items, "items")
    _require_choice("mode", mode, [*_REORDERINGS, *_SCATTERS])
    if (mode in _SCATTERS) != (ranks is not None) or (ranks is None and valid_flags is not None):
        raise InvalidValueError(f"a scatter takes ranks, and no other mode does; got {mode!r}")
    if mode.endswith("_flagged") and valid_flags is None:
        raise InvalidValueError(f"{mode} needs valid_flags")
    if "warp" in mode and group.count() % WARP_SIZE:
        raise InvalidValueError(f"{mode} needs whole warps; got {group.count()} threads")
    tile = to_vector(values)
    places = None if ranks is None else _places(ranks, valid_flags, len(values), group)
    op = ops.ExchangeOp.build(
        operands=[(PHYSICAL_WARP if "warp" in mode else group).emit(), tile, places],
        properties={"order": StringAttr((_REORDERINGS | _SCATTERS)[mode])},
        result_types=[tile.type],
    )
    return ThreadData.of(from_vector(verified(emit(op)).result, values[0].dtype))


def _places(ranks: Any, valid_flags: Any, count: int, group: Group) -> SSAValue:
    places = _items(ranks, "ranks")
    flags: Sequence[Any] = [True] * count if valid_flags is None else _items(valid_flags, "flags")
    if not len(places) == len(flags) == count:
        raise InvalidValueError(
            f"each of the {count} items needs a rank, and a flag if any has one"
        )
    require_integer(places[0], "a rank")
    if places[0].dtype.bits > 32:  # Narrowing must not bring a rank into the tile.
        size = group.count() * count
        places = [select((rank >= 0) & (rank < size), int32(rank), -1) for rank in places]
    return to_vector([select(*pair, -1) for pair in zip(flags, map(int32, places), strict=True)])


def shuffle(group: Group, value: Any, /, mode: str | None = None, *, distance: Any = 1) -> Any:
    """Another member's number, or a blocked tile moved along. A tuple moves field by field.

    Args:
        mode: for a number, "offset" (the default) or "rotate": that of the rank so much higher. For
            a `ThreadData`, "down" (the default) or "up": the item so much later, or earlier.
        distance: for a `ThreadData`, a constant up to its length.
    """
    group = _within_a_block(group)
    if isinstance(value, tuple):
        fields = [shuffle(group, field, mode, distance=distance) for field in value]
        return forms.make_like(type(value), fields)
    if not is_number(value):
        return _moved_along(group, _items(value, "the value"), mode or "down", distance)
    _require_choice("mode for a number", mode := mode or "offset", ("offset", "rotate"))
    require_integer(distance, "the distance")
    own, size = as_value(value), group.count()
    near = distance % size if mode == "rotate" else math.clamp(distance, -size, size)
    op = ops.ShuffleOp.build(
        operands=[group.emit(), own.ssa, cast(near, int32).ssa],
        properties={"mode": StringAttr(mode)},
        result_types=[own.ssa.type],
    )
    return Value(verified(emit(op)).result, own.dtype)


def _moved_along(group: Group, items: list[Value], mode: str, distance: Any) -> ThreadData:
    _require_choice("mode for a ThreadData", mode, ("down", "up"))
    if (count := require_positive_constant(distance, "the distance")) > len(items):
        raise InvalidValueError(f"the distance is at most the {len(items)} items; got {count}")
    if mode == "down":
        return ThreadData.of(items[count:] + [shuffle(group, item) for item in items[:count]])
    before = [shuffle(group, item, distance=-1) for item in items[-count:]]
    return ThreadData.of(before + items[:-count])


def _within_a_block(group: Any) -> Group:
    if (kind := collective_group(group).type.kind) in (CLUSTER, GRID):
        raise InvalidValueError(f"items move within groups up to a block; got the {kind}")
    return collective_group(group)


def _items(given: Any, role: str) -> list[Value]:
    """A thread's items, of one type."""
    items = list(given) if isinstance(given, ThreadData | list) else [given]
    if not items or not all(map(is_number, items)):
        raise InvalidTypeError(
            f"{role} must be a coop.ThreadData or numbers; got {describe(given)}"
        )
    dtype = common_dtype(*items)
    return [cast(item, dtype) for item in items]


def _require_choice(role: str, given: Any, choices: Sequence[str]) -> None:
    if not isinstance(given, str) or given not in choices:
        raise InvalidValueError(f"the {role} is one of {', '.join(choices)}; got {describe(given)}")
