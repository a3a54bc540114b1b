"""A tile as a collective takes it and gives it back: a ThreadData, or a tuple of them."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from gpucoop.builder import math
from gpucoop.builder.arrays import ThreadData
from gpucoop.builder.coop.operands import Payload, converts_exactly, items_of
from gpucoop.builder.dtypes import int32
from gpucoop.builder.nested import container_of
from gpucoop.builder.promotion import as_value, common_type
from gpucoop.builder.values import Integer, Number, Value, cast, is_number, require_integer
from gpucoop.builder.vectors import from_vector, to_vector
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe


class Fields:
    """A thread's items, field by field. A number counts as one item."""

    def __init__(self, given: Payload, role: str) -> None:
        self._given, self._role = given, role
        self._parts = given if isinstance(given, tuple) else (given,)
        columns = [items_of(part, role) for part in self._parts or [given]]
        self.types = [common_type(*each) for each in columns]
        self.columns = [
            list(map(t.stored, each)) for t, each in zip(self.types, columns, strict=True)
        ]
        """The items of each field, in the type that holds them."""
        self.count = len(columns[0])
        if any(len(each) != self.count for each in columns):
            lengths = list(map(len, columns))
            raise InvalidValueError(f"every field needs the same number of items; got {lengths}")

    def vectors(self) -> list[SSAValue]:
        return list(map(to_vector, self.columns))

    def item(self, position: int) -> tuple[Value, ...]:
        return tuple(column[position] for column in self.columns)

    def like_an_item(self, thing: Payload, role: str) -> tuple[Value, ...]:
        """A user's number, or tuple of them, in the types of the fields."""
        parts = thing if isinstance(thing, tuple) else (thing,)
        pairs = list(zip(parts, self.types, strict=False))
        fits = all(is_number(part) and converts_exactly(part, t.storage) for part, t in pairs)
        if not fits or len(parts) != len(self.types):
            wanted = ", ".join(str(each.storage) for each in self.types)
            raise InvalidTypeError(f"{role} is like {self._role}, {wanted}; got {describe(thing)}")
        return tuple(cast(part, t.storage) for part, t in pairs)

    def pack(self, parts: Sequence[Any]) -> Payload:
        is_tuple = isinstance(self._given, tuple)
        return container_of(self._given).holding(list(parts)) if is_tuple else parts[0]

    def numbers(self, item: Sequence[Value]) -> Payload:
        """One item, as the user's callback takes it."""
        return self.pack([t.loaded(each.ssa) for t, each in zip(self.types, item, strict=True)])

    def shaped(self, items: Sequence[Number]) -> Value | ThreadData:
        """Results as a ThreadData, or as a number if one was given and there is no more."""
        is_alone = is_number(self._parts[0]) and len(items) == 1
        return as_value(items[0]) if is_alone else ThreadData.of(items)

    def holding(self, columns: Sequence[Sequence[Value]]) -> Payload:
        """Other items of the same types, in the form that these were given in."""
        pairs = zip(self.types, columns, strict=True)
        return self.pack(
            [self.shaped([t.loaded(each.ssa) for each in column]) for t, column in pairs]
        )

    def columns_of(self, vectors: Sequence[SSAValue]) -> list[list[Value]]:
        return [from_vector(each, t.storage) for each, t in zip(vectors, self.types, strict=True)]


def leading(valid_items: Integer | None, size: int) -> Value | None:
    """The count of a tile's leading items. Any integer will do, and is clamped to the tile."""
    if valid_items is None:
        return None
    require_integer(valid_items, "valid_items")
    return at_most(valid_items, size)


def at_most(count: Integer, most: int) -> Value:
    return cast(math.clamp(count, 0, most), int32)


def fill(data: ThreadData | None, role: str, items: Sequence[Value]) -> None:
    """Write an optional output."""
    if data is None:
        return
    if not isinstance(data, ThreadData) or len(data) != len(items):
        raise InvalidTypeError(f"{role} is a coop.ThreadData({len(items)}); got {describe(data)}")
    for position, item in enumerate(items):
        data[position] = item
