"""The encodings whose value at a row is a function of the same row of other columns."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import int32, int64
from gpucoop.builder.lazy import lang
from gpucoop.encodings.base import Change, Column
from gpucoop.encodings.declarations import child, encoding, option, scalar, size
from gpucoop.encodings.nodes import Number
from gpucoop.encodings.rules import Rule, equally_long, within
from gpucoop.encodings.tiles import Row, RowTile, both
from gpucoop.trees import BOOL, INTEGER, LONG, REAL, SAME, SAME_WIDTH

if TYPE_CHECKING:
    from gpucoop.builder.values import Value

_SECONDS_PER_DAY = 86400


class Aligned(Column):
    """A column whose inputs all have its rows, so that a slice of it is one of each of them."""

    uses_scratch = False
    absorbs_slices = True

    def common_rules(self) -> Iterator[Rule]:
        yield from super().common_rules()
        first, *others = self.inputs()
        yield from (equally_long(self, first, other) for other in others)

    def slice_changes(self, start: Number, length: Number) -> dict[str, Any]:
        return {name: each.sliced(start, length) for name, each in self.inputs().items()}


class Mapping(Aligned):
    """An encoding that needs to define only `value_of`. It has the nulls of its first input."""

    is_costly = False
    is_cheap: ClassVar[bool] = False
    """Whether it has one input, and takes so few instructions that patches had best go through."""

    @abstractmethod
    def value_of(self, first: Value, /, *others: Value) -> Value:
        """The value of a row, given that row's value in each input."""

    def combine(self, first: Row, *others: Row) -> Row:
        return Row(self.value_of(first.value, *(row.value for row in others)), first.is_valid)

    def decode_row(self, row: Value) -> Row:
        return self.combine(*(each.row_at(row) for each in self.inputs().values()))

    def decode_tile(self, tile: RowTile) -> list[Row]:
        return list(map(self.combine, *(each.rows_of(tile) for each in self.inputs().values())))

    def deferring(self, tile: RowTile) -> tuple[RowTile, Change] | None:
        return (tile, self.combine) if self.is_cheap else None


def _signed(bits: Value) -> Value:
    return bits.view(dtypes.integer(bits.dtype.bits, signed=True))


@encoding("frame", INTEGER)
class Frame(Mapping):
    """Frame of reference: `encoded + reference`, which wraps.

    ```mlir
    %column = codec.frame %ints, reference %n : !codec.column<i32>
    ```
    """

    is_cheap = keeps_words = True

    encoded: Column = child(SAME)
    reference: Number = scalar(SAME)

    def value_of(self, x: Value, *_: Value) -> Value:
        return x + lang.cast(self.reference, self.dtype)


@encoding("zigzag", INTEGER)
class Zigzag(Mapping):
    """0, 1, 2, 3 and so on stand for 0, -1, 1, -2.

    ```mlir
    %column = codec.zigzag %ints : !codec.column<i32>
    ```
    """

    is_cheap = makes_negatives = True

    encoded: Column = child(SAME)

    def value_of(self, x: Value, *_: Value) -> Value:
        return x >> 1 ^ -(x & 1)


@encoding("alp", REAL)
class Alp(Mapping):
    """ALP: the signed integer as a float, times `up`, times `down`. Each step is rounded.

    For the exponents `e` and `f`, those are the floats nearest to `10^f` and `10^-e`.

    ```mlir
    %column = codec.alp %ints, up %eps, down %mean : !codec.column<f32>
    ```
    """

    is_cheap = True

    encoded: Column = child(SAME_WIDTH)
    up: Number = scalar(SAME)
    down: Number = scalar(SAME)

    def value_of(self, x: Value, *_: Value) -> Value:
        up, down = (lang.cast(each, self.dtype) for each in (self.up, self.down))
        return lang.cast(_signed(x), self.dtype) * up * down


@encoding("alp_rd", REAL)
class AlpRd(Mapping):
    """ALP-RD: the float with the bits `left << right_bits | right`.

    Vortex's `left` is a `codec.dictionary`, whose result its patches replace.

    ```mlir
    %column = codec.alp_rd %codes, right %ints, right_bits %row : !codec.column<f32>
    ```
    """

    left: Column = child(INTEGER)
    right: Column = child(SAME_WIDTH)
    right_bits: Number = size()

    def rules(self) -> Iterator[Rule]:
        most = self.dtype.bits - 1
        yield within(self.right_bits, most), f"right_bits lies in 0..{most}; got ", self.right_bits

    def value_of(self, left: Value, *others: Value) -> Value:
        (right,), shift = others, lang.cast(self.right_bits, int32) & self.dtype.bits - 1
        return (lang.cast(left, right.dtype) << shift | right).view(self.dtype)


@encoding("sparse")
class Sparse(Mapping):
    """Its fill, under patches that also say whether a row is null.

    ```mlir
    %column = codec.sparse %ints, patches %patches : !codec.column<i32>
    ```
    """

    patches_set_nulls = True

    fill: Column = child(SAME)

    @property
    def has_nulls(self) -> bool:
        return self.fill.has_nulls or bool(self.patches and self.patches.values.has_nulls)

    def value_of(self, fill: Value, *_: Value) -> Value:
        return fill


@encoding("date_time", LONG)
class DateTime(Mapping):
    """Date-time parts: `(days * 86400 + seconds) * per_second + subseconds`.

    ```mlir
    %column = codec.date_time %longs, seconds %longs, subseconds %longs, per_second %long
      : !codec.column<i64>
    ```
    """

    days: Column = child(LONG)
    seconds: Column = child(LONG)
    subseconds: Column = child(LONG)
    per_second: Number = scalar(LONG)

    def value_of(self, days: Value, *others: Value) -> Value:
        (seconds, subseconds), per_second = others, lang.cast(self.per_second, self.dtype)
        return (days * _SECONDS_PER_DAY + seconds) * per_second + subseconds


@encoding("widen", LONG)
class Widen(Mapping):
    """The narrow part of a decimal or a date-time as 64 bits, signed unless it is `unsigned`.

    With `upper` it gives the next 64 bits, for a decimal of more than one word.

    ```mlir
    %column = codec.widen %codes {unsigned} : !codec.column<i64>
    ```
    """

    makes_negatives = True

    part: Column = child(INTEGER)
    unsigned: bool = option(bool, default=False)
    upper: bool = option(bool, default=False)

    def value_of(self, x: Value, *_: Value) -> Value:
        if self.unsigned:
            return lang.cast(0 if self.upper else x, self.dtype)
        return lang.cast(int64(_signed(x)) >> 63 if self.upper else _signed(x), self.dtype)


@encoding("validity")
class Validity(Mapping):
    """The data, which is also null wherever `valid` is false or null.

    ```mlir
    %column = codec.validity %ints, valid %flags : !codec.column<i32>
    ```
    """

    data: Column = child(SAME)
    valid: Column = child(BOOL)

    @property
    def has_nulls(self) -> bool:
        return True

    def value_of(self, data: Value, *_: Value) -> Value:
        return data

    def combine(self, first: Row, *others: Row) -> Row:
        return Row(first.value, both(first.is_valid, both(*others[0])))
