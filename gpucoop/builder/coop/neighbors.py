"""`coop.adjacent_difference` and `coop.discontinuity`."""

import operator
from collections.abc import Callable
from functools import partial, reduce

from gpucoop.builder import control, dtypes
from gpucoop.builder.arithmetic import select
from gpucoop.builder.coop.fields import Fields, leading
from gpucoop.builder.coop.geometry import item_numbers
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.operands import Payload, within_a_block
from gpucoop.builder.coop.operators import stateless
from gpucoop.builder.dtypes import int32
from gpucoop.builder.nested import container_of
from gpucoop.builder.tracer import emit, verified
from gpucoop.builder.values import Condition, Integer, Value, cast
from gpucoop.dialects.coop.runs import NeighborsOp
from gpucoop.errors import InvalidValueError, require_choice

_Item = tuple[Value, ...]


class _Row:
    """A thread's items, with the neighbour of each on the sides that are wanted."""

    def __init__(
        self, group: Group, values: Payload, valid_items: Integer | None, edges: dict[str, Payload]
    ) -> None:
        # `edges` has, for each side, the item beyond the tile or None.
        group, self.fields = within_a_block(group), Fields(values, "the values")
        size, count = group.count() * self.fields.count, self.fields.count
        valid = leading(valid_items, size)
        self._valid: Integer = size if valid is None else valid
        self._numbers, self._edges = item_numbers(group, count), edges
        self.items = [self.fields.item(n) for n in range(count)]
        self.is_valid: list[Condition] = [valid is None or n < valid for n in self._numbers]
        lasts, firsts = self.items[-1] * ("left" in edges), self.items[0] * ("right" in edges)
        op = NeighborsOp.build(
            operands=[group.emit(), [each.ssa for each in lasts], [each.ssa for each in firsts]],
            result_types=[[each.ssa.type for each in lasts + firsts]],
        )
        found = tuple(map(Value, verified(emit(op)).found, (x.dtype for x in lasts + firsts)))
        self._beside = {
            "left": [found[: len(lasts)], *self.items[:-1]],
            "right": [*self.items[1:], found[len(lasts) :]],
        }

    def neighbor(self, side: str, position: int) -> tuple[Condition, _Item]:
        """Whether a valid item has a neighbour on that side, and that neighbour."""
        number = self._numbers[position]
        item = self._beside[side][position]
        edge = self._edges[side]
        is_inside: Condition = True
        if side == "left" and position == 0:
            is_inside = number > 0
        elif side == "right" and (
            position == len(self.items) - 1 or isinstance(self._valid, Value)
        ):
            is_inside = number + 1 < self._valid
        if edge is None:
            return self.is_valid[position] & is_inside, item
        beyond = self.fields.like_an_item(edge, "the item beyond the tile")
        return self.is_valid[position], tuple(map(partial(select, is_inside), item, beyond))


def adjacent_difference(
    group: Group,
    values: Payload,
    /,
    *,
    direction: str = "left",
    difference_op: Callable[..., object] | None = None,
    valid_items: Integer | None = None,
    tile_predecessor_item: Payload = None,
    tile_successor_item: Payload = None,
) -> Payload:
    """Each item of a blocked tile less its neighbour. One that has none is copied.

    Args:
        direction: "left" or "right", the side of the neighbour.
        difference_op: takes an item and its neighbour, in place of `-`.
        valid_items: how many leading items take part; the others are copied.
        tile_predecessor_item: the left neighbour of the first item.
        tile_successor_item: the right neighbour of the last valid item.
    """
    require_choice("direction", direction, ("left", "right"))
    edges = {"left": tile_predecessor_item, "right": tile_successor_item}
    row = _Row(group, values, valid_items, {direction: edges.pop(direction)})
    if any(each is not None for each in edges.values()):
        raise InvalidValueError(f"a difference to the {direction} needs no item on the other side")
    function = _subtract if difference_op is None else stateless(difference_op, "difference_op")

    def difference(position: int) -> Payload:
        exists, other = row.neighbor(direction, position)
        own, other = row.fields.numbers(row.items[position]), row.fields.numbers(other)
        return control.cond(exists, lambda: function(own, other), lambda: own)

    results = [difference(n) for n in range(len(row.items))]
    columns = zip(*results, strict=True) if isinstance(values, tuple) else [results]
    return row.fields.pack(list(map(row.fields.shaped, columns)))


def _subtract(own: Payload, other: Payload) -> Payload:
    if isinstance(own, tuple):
        return container_of(own).holding(list(map(_subtract, own, other)))
    return own != other if own.dtype is dtypes.bool else own - other


def discontinuity(
    group: Group,
    values: Payload,
    /,
    *,
    mode: str = "heads",
    flag_op: Callable[..., object] | None = None,
    valid_items: Integer | None = None,
    tile_predecessor_item: Payload = None,
    tile_successor_item: Payload = None,
) -> Payload:
    """An int32 for each item of a blocked tile: 1 if it starts a run, or ends one, and else 0.

    Args:
        mode: "heads", "tails" or "heads_and_tails", which gives two sets of flags.
        flag_op: takes two neighbours in order and says whether they differ, in place of `!=`.
        valid_items: how many leading items take part; the others get 0.
    """
    require_choice("mode", mode, ("heads", "tails", "heads_and_tails"))
    sides = {"heads": ("left", tile_predecessor_item), "tails": ("right", tile_successor_item)}
    edges = dict(sides[each] for each in mode.split("_and_"))
    row = _Row(group, values, valid_items, edges)
    function = _differ if flag_op is None else stateless(flag_op, "flag_op")

    def flag(side: str, position: int) -> Value:
        exists, other = row.neighbor(side, position)
        pair = [row.fields.numbers(each) for each in (other, row.items[position])]
        pair = pair if side == "left" else pair[::-1]
        differs = control.cond(
            exists, lambda: dtypes.bool(function(*pair)), lambda: row.is_valid[position]
        )
        return cast(differs, int32)

    flags = [row.fields.shaped([flag(side, n) for n in range(len(row.items))]) for side in edges]
    return tuple(flags) if len(flags) > 1 else flags[0]


def _differ(first: Payload, second: Payload) -> Payload:
    if isinstance(first, tuple):
        return reduce(operator.or_, map(operator.ne, first, second))
    return first != second
