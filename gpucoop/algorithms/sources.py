"""What an algorithm reads: rows of arrays or a column, with a user's `map` fused into the load."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import gpucoop as gp
from gpucoop import coop

Integer: TypeAlias = gp.Value | int
Item: TypeAlias = tuple[gp.Value, ...]
"""The fields of one item. A plain number has one."""
Fields: TypeAlias = tuple[coop.ThreadData, ...]
"""A thread's items of a tile, field by field."""


_LINE_BYTES, _SECTOR_BYTES = 128, 32


class Form(NamedTuple):
    """How the user's functions see an item: as a number, or as a tuple of some class."""

    kind: Any
    dtypes: tuple[gp.DType, ...]

    def pack(self, fields: Sequence[Any]) -> Any:
        if self.kind is None:
            return fields[0]
        return self.kind._make(fields) if hasattr(self.kind, "_make") else tuple(fields)

    def unpack(self, item: Any) -> Item:
        parts = item if isinstance(item, tuple) else (item,)
        return tuple(dtype(part) for dtype, part in zip(self.dtypes, parts, strict=True))

    def zeros(self) -> Item:
        return tuple(dtype(0) for dtype in self.dtypes)


class Source(NamedTuple):
    arrays: tuple[Any, ...]
    """For each field a 2-d array; a column, which is one row; or a number for all items."""
    given: Form
    map: Callable[..., Any] | None
    form: Form
    """That of the items that `map` gives, to which they are cast."""

    @classmethod
    def of(cls, arrays: Sequence[gp.Array]) -> "Source":
        form = Form(tuple, tuple(each.dtype for each in arrays))
        return cls(tuple(arrays), form, None, form)

    @property
    def rows(self) -> Any:
        first = self.arrays[0]
        return first.shape[0] if isinstance(first, gp.Array) else 1

    @property
    def length(self) -> Any:
        return self.arrays[0].shape[-1]

    @property
    def has_nulls(self) -> bool:
        return any(getattr(each, "has_nulls", False) for each in self.arrays)

    @property
    def is_best_striped(self) -> bool:
        """Whether to load it striped where order does not matter. Narrow items load as vectors."""
        return all(isinstance(each, gp.Array) and each.dtype.bits >= 32 for each in self.arrays)

    @gp.func
    def load(
        self,
        group: coop.Group,
        row: Integer,
        start: Integer,
        count: int,
        is_striped: bool = False,
        length: Integer | None = None,
        padding: Item | None = None,
    ) -> tuple[list[Item], list[gp.Value]]:
        """The caller's items of a tile, and whether each is inside the row and is not null.

        A source that is only a number needs the `length` of a row. `padding` stands for the items
        that are not there; without it, an array's are zeros.
        """
        rank, size, end = group.rank(), group.count(), self.length if length is None else length
        left = gp.int32(min(max(end - start, 0), size * count))
        step, first = (size, rank) if is_striped else (1, rank * count)
        present = [n * step < left - gp.int32(first) for n in gp.unroll(count)]
        options: dict[str, Any] = {"start": start, "algorithm": "striped" if is_striped else None}
        fields: Fields = ()
        for array in self.arrays:
            if isinstance(array, gp.Array):
                # Narrow items are dear to transpose, and a thread's own lie in a sector or two.
                is_short = not is_striped and count * array.dtype.itemsize <= _SECTOR_BYTES
                how = {**options, "algorithm": "vectorize"} if is_short else options
                fields += (coop.load(group, array[row], count, oob_default=0, **how),)
            elif isinstance(array, gp.Value):
                fields += (coop.ThreadData.of([array] * count),)
            else:
                values, valid = coop.load(group, array, count, **options)
                fields, present = (*fields, values), list(map(gp.Value.__and__, present, valid))
        items = list(map(self._mapped, items_of(fields), present))
        if padding is not None and (self.has_nulls or left < size * count):
            items = [choose(flag, item, padding) for item, flag in zip(items, present, strict=True)]
        return items, present

    @gp.func
    def prefetch(self, group: coop.Group, row: Integer, start: Integer, size: int) -> None:
        """Start to bring so many items of each array into the L2 cache, as far as there are any."""
        for array in [each for each in self.arrays if isinstance(each, gp.Array)]:
            step = _LINE_BYTES // array.dtype.itemsize
            for first in gp.unroll(0, size, group.count() * step):
                number = first + group.rank() * step
                if number < size and row < len(array) and start + number < array.shape[1]:
                    array.prefetch((row, start + number))

    def item(self, row: Integer, place: Integer) -> Item:
        item: Item = self._mapped(tuple(array[row, place] for array in self.arrays), True)
        return item

    @gp.func
    def _mapped(self, item: Item, is_present: Any) -> Item:
        if self.map is None:
            return self.form.unpack(item)
        return (
            self.form.unpack(self.map(self.given.pack(item))) if is_present else self.form.zeros()
        )


def places_of(
    group: coop.Group, start: Integer, count: int, is_striped: bool = False
) -> list[gp.Value]:
    """Where the caller's items lie in the row, if the group's tile starts there."""
    step, first = (group.count(), group.rank()) if is_striped else (1, group.rank() * count)
    return [start + first + n * step for n in range(count)]


def items_of(fields: Sequence[Sequence[gp.Value] | coop.ThreadData]) -> list[Item]:
    return list(zip(*fields, strict=True))


def fields_of(items: Sequence[Item]) -> Fields:
    return tuple(map(coop.ThreadData.of, zip(*items, strict=True)))


def choose(condition: Any, if_true: Item, if_false: Item) -> Item:
    return tuple(gp.select(condition, *pair) for pair in zip(if_true, if_false, strict=True))


def write(arrays: Sequence[gp.Array], index: tuple[Integer, ...], item: Item) -> None:
    for array, field in zip(arrays, item, strict=True):
        array[index] = field
