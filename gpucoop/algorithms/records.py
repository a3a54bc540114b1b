"""What a sort or a top-k moves: keys, and beside them values or indices."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import gpucoop as gp
from gpucoop import coop
from gpucoop.algorithms.sources import Integer, Item, Source, places_of

BITS, DIGITS = 8, 256


class Records(NamedTuple):
    """The fields are in this order: the segment or whether it is null, the key, and the rest."""

    keys: Source
    values: Source | None = None
    indices: gp.DType | None = None
    """The type of a last field that numbers the items of a row."""
    segments: Source | None = None
    """A key before the others, which is the same for every row."""
    null_key: bool | None = None
    """If there are nulls, a first key puts them last. They have this one, and values the other."""

    @classmethod
    def of(cls, arrays: Sequence[gp.Array], width: int) -> "Records":
        """The records whose fields these arrays hold, of which so many make the key."""
        return cls(Source.of(arrays[:width]), Source.of(arrays[width:]))

    @property
    def has_nulls(self) -> bool:
        return self.null_key is not None

    @property
    def width(self) -> int:
        """How many of the fields make the key."""
        return len(self.keys.form.dtypes) + bool(self.segments or self.has_nulls)

    @property
    def dtypes(self) -> tuple[gp.DType, ...]:
        sources = (self.segments, self.keys, self.values)
        own = (dtype for each in sources if each for dtype in each.form.dtypes)
        return *[gp.bool] * self.has_nulls, *own, *filter(None, [self.indices])

    @property
    def digits(self) -> list[tuple[int, int]]:
        """The field and the first bit of each digit of the key, from the one that matters least."""
        fields = reversed(list(enumerate(self.dtypes[: self.width])))
        return [(field, bit) for field, dtype in fields for bit in range(0, dtype.bits, BITS)]

    def sort_key(self, record: Item, descending: bool) -> Item:
        return tuple(coop.sort_key(field, descending) for field in record[: self.width])

    def load(
        self, group: coop.Group, row: Integer, start: Integer, count: int, is_striped: bool = False
    ) -> tuple[list[Item], list[gp.Value]]:
        """The caller's records of a tile, and their places in the row."""
        places = places_of(group, start, count, is_striped)
        parts = [load(group, row, start, count, is_striped) for load, _ in self._loaders()]
        return [sum(each, ()) for each in zip(*parts, strict=True)], places

    def load_field(
        self, group: coop.Group, row: Integer, start: Integer, count: int, field: int
    ) -> list[gp.Value]:
        """One field of a striped tile."""
        loaders = [(load, n) for load, width in self._loaders() for n in range(width)]
        load, number = loaders[field]
        return [each[number] for each in load(group, row, start, count, True)]

    def _loaders(self) -> Iterator[tuple[Callable[..., list[Item]], int]]:
        """Each function that loads some of the fields, and how many."""
        segments, values, indices = self.segments, self.values, self.indices
        if segments:
            yield lambda group, _, *tile: segments.load(group, 0, *tile)[0], 1
        yield self._load_keys, self.has_nulls + len(self.keys.form.dtypes)
        if values:
            yield lambda *tile: values.load(*tile)[0], len(values.form.dtypes)
        if indices:
            yield lambda group, _, *tile: [(indices(n),) for n in places_of(group, *tile)], 1

    def _load_keys(self, *tile: Any) -> list[Item]:
        if self.null_key is None:
            keys: list[Item] = self.keys.load(*tile)[0]
            return keys
        # All nulls are equal, so that they keep their order.
        keys, present = self.keys.load(*tile, padding=self.keys.form.zeros())
        return [(flag ^ self.null_key, *key) for key, flag in zip(keys, present, strict=True)]


def digit_of(sort_key: gp.Value, bit: Integer) -> gp.Value:
    # Masking the distance spares the check that makes a long shift give 0.
    digit: gp.Value = gp.int32(sort_key >> (sort_key.dtype(bit) & sort_key.dtype.bits - 1))
    return digit & DIGITS - 1


def is_before(first: Item, second: Item) -> gp.Value:
    """Compares two sort keys."""
    holds = first[0] < second[0]
    return (
        holds | (first[0] == second[0]) & is_before(first[1:], second[1:]) if first[1:] else holds
    )
