"""`coop.exchange` and `coop.shuffle`."""

from collections.abc import Sequence

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue

from gpucoop.builder import math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import ThreadData
from gpucoop.builder.coop.groups import PHYSICAL_WARP, Group
from gpucoop.builder.coop.operands import Payload, items_of, within_a_block
from gpucoop.builder.dtypes import int32
from gpucoop.builder.nested import container_of
from gpucoop.builder.promotion import NumberType, common_type
from gpucoop.builder.tracer import emit, verified
from gpucoop.builder.values import (
    Integer,
    Number,
    Value,
    cast,
    is_number,
    require_integer,
    require_positive_constant,
)
from gpucoop.builder.vectors import from_vector, to_vector
from gpucoop.dialects.coop import moves as ops
from gpucoop.errors import InvalidValueError, require_choice
from gpucoop.target import WARP_SIZE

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


def exchange(
    group: Group,
    items: Payload,
    /,
    mode: str = "striped_to_blocked",
    *,
    ranks: Payload = None,
    valid_flags: Payload = None,
) -> ThreadData:
    """The items of a tile in another order.

    Args:
        mode: "striped_to_blocked", "blocked_to_striped", "warp_striped_to_blocked",
            "blocked_to_warp_striped", "scatter_to_blocked" or "scatter_to_striped".
        ranks: for a scatter, each item's number in the new tile. One outside it drops the item.
        valid_flags: for a scatter, whether to keep each item.
    """
    group, values = within_a_block(group), items_of(items, "items")
    require_choice("mode", mode, [*_REORDERINGS, *_SCATTERS])
    if (mode in _SCATTERS) != (ranks is not None) or (ranks is None and valid_flags is not None):
        raise InvalidValueError(f"a scatter takes ranks, and no other mode does; got {mode!r}")
    if mode.endswith("_flagged") and valid_flags is None:
        raise InvalidValueError(f"{mode} needs valid_flags")
    if "warp" in mode and group.count() % WARP_SIZE:
        raise InvalidValueError(f"{mode} needs whole warps; got {group.count()} threads")
    type_ = common_type(*values)
    tile = to_vector(list(map(type_.stored, values)))
    places = None if ranks is None else _places(ranks, valid_flags, len(values), group)
    op = ops.ExchangeOp.build(
        operands=[(PHYSICAL_WARP if "warp" in mode else group).emit(), tile, places],
        properties={"order": StringAttr((_REORDERINGS | _SCATTERS)[mode])},
        result_types=[tile.type],
    )
    moved = from_vector(verified(emit(op)).result, type_.storage)
    return ThreadData.of([type_.loaded(each.ssa) for each in moved])


def _places(ranks: Payload, valid_flags: Payload, count: int, group: Group) -> SSAValue:
    places = items_of(ranks, "ranks")
    flags: Sequence[Number] = (
        [True] * count if valid_flags is None else items_of(valid_flags, "flags")
    )
    if not len(places) == len(flags) == count:
        raise InvalidValueError(
            f"each of the {count} items needs a rank, and a flag if any has one"
        )
    require_integer(places[0], "a rank")
    if common_type(*places).storage.bits > 32:  # Narrowing must not bring a rank into the tile.
        size = group.count() * count
        places = [select((rank >= 0) & (rank < size), int32(rank), -1) for rank in places]
    return to_vector([select(*pair, -1) for pair in zip(flags, map(int32, places), strict=True)])


def shuffle(
    group: Group, value: Payload, /, mode: str | None = None, *, distance: Integer = 1
) -> Payload:
    """Another member's number, or a blocked tile moved along. A tuple moves field by field.

    Args:
        mode: for a number, "offset" (the default) or "rotate": that of the rank so much higher. For
            a `ThreadData`, "down" (the default) or "up": the item so much later, or earlier.
        distance: for a `ThreadData`, a constant up to its length.
    """
    group = within_a_block(group)
    if isinstance(value, tuple):
        fields = [shuffle(group, field, mode, distance=distance) for field in value]
        return container_of(value).holding(fields)
    if not is_number(value):
        return _moved_along(group, items_of(value, "the value"), mode or "down", distance)
    require_choice("mode for a number", mode := mode or "offset", ("offset", "rotate"))
    require_integer(distance, "the distance")
    type_, size = NumberType.of(value), group.count()
    own = type_.stored(value)
    near = distance % size if mode == "rotate" else math.clamp(distance, -size, size)
    op = ops.ShuffleOp.build(
        operands=[group.emit(), own.ssa, cast(near, int32).ssa],
        properties={"mode": StringAttr(mode)},
        result_types=[own.ssa.type],
    )
    return type_.loaded(verified(emit(op)).result)


def _moved_along(group: Group, items: list[Value], mode: str, distance: Integer) -> ThreadData:
    require_choice("mode for a ThreadData", mode, ("down", "up"))
    if (count := require_positive_constant(distance, "the distance")) > len(items):
        raise InvalidValueError(f"the distance is at most the {len(items)} items; got {count}")
    if mode == "down":
        return ThreadData.of(items[count:] + [shuffle(group, item) for item in items[:count]])
    before = [shuffle(group, item, distance=-1) for item in items[-count:]]
    return ThreadData.of(before + items[:-count])
