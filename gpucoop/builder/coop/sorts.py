"""Merge sort, radix sort and rank, and top-k."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.builtin import IntegerAttr, UnitAttr, VectorType, i32
from xdsl.ir import Region

from gpucoop.builder import dtypes, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import ThreadData
from gpucoop.builder.coop.fields import Fields, at_most, fill, leading
from gpucoop.builder.coop.geometry import item_numbers
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.keys import NO_WIDTH, digit_of, sort_key
from gpucoop.builder.coop.operands import Payload, optional_name, within_a_block
from gpucoop.builder.coop.operators import trace_comparator
from gpucoop.builder.dtypes import int32
from gpucoop.builder.reporting import check
from gpucoop.builder.tracer import emit, verified
from gpucoop.builder.values import (
    Integer,
    Value,
    cast,
    known_integer,
    require_integer,
    require_positive_constant,
)
from gpucoop.builder.vectors import from_vector, to_vector
from gpucoop.dialects.coop.sorts import (
    MOST_RADIX_BITS,
    KeyedOp,
    MergeSortOp,
    RadixRankOp,
    RadixSortOp,
    TopKOp,
)
from gpucoop.errors import InvalidTypeError, InvalidValueError, require_choice, require_flag
from gpucoop.rounding import ceil_divide


class _Tile:
    """The keys and values of a call, and their way into an op and out of it."""

    def __init__(
        self, group: Group, keys: Payload, values: Payload, valid_items: Integer | None
    ) -> None:
        self.group, self.keys = within_a_block(group), Fields(keys, "the keys")
        self.values = None if values is None else Fields(values, "the values")
        self.size = self.group.count() * self.keys.count
        self.valid = leading(valid_items, self.size)

    def through(
        self,
        kind: type[KeyedOp],
        *more: Value,
        descending: bool,
        less: Region | None = None,
        provider: str | None = None,
        oob_default: Payload = None,
    ) -> Payload:
        def signed(columns: list[list[Value]]) -> list[list[Value]]:
            return columns if less else [list(map(_with_sign_flipped, each)) for each in columns]

        keys = list(map(to_vector, signed(self.keys.columns)))
        values = self.values.vectors() if self.values else []
        valid = None if self.valid is None else self.valid.ssa
        op = kind.build(
            operands=[self.group.emit(), keys, values, valid, *(each.ssa for each in more)],
            result_types=[[each.type for each in keys + values]],
            regions=[less] * (kind is MergeSortOp),
        )
        op.descending = UnitAttr() if require_flag(descending, "descending") else None
        op.provider = optional_name(provider, "provider")
        moved = signed(self.keys.columns_of(verified(emit(op)).fields[: len(keys)]))
        result = self.keys.holding(
            moved if oob_default is None else self._padded(moved, oob_default)
        )
        if self.values is None:
            return result
        return result, self.values.holding(self.values.columns_of(op.fields[len(keys) :]))

    def _padded(self, columns: list[list[Value]], default: Payload) -> list[list[Value]]:
        defaults = self.keys.like_an_item(default, "oob_default")
        own = (
            self.size if self.valid is None else self.valid
        ) - self.group.rank() * self.keys.count
        return [
            [select(n < own, item, other) for n, item in enumerate(column)]
            for column, other in zip(columns, defaults, strict=True)
        ]


def _with_sign_flipped(key: Value) -> Value:
    """The IR's integers are signed. This keeps an unsigned key's order, and is its own inverse."""
    is_unsigned = key.dtype.is_unsigned and key.dtype is not dtypes.bool
    return key ^ cast(1 << key.dtype.bits - 1, key.dtype) if is_unsigned else key


def merge_sort_pairs(
    group: Group,
    keys: Payload,
    values: Payload,
    /,
    *,
    descending: bool = False,
    compare_op: Callable[..., object] | None = None,
    valid_items: Integer | None = None,
    oob_default: Payload = None,
) -> Payload:
    """The keys of a blocked tile in order, and their values. Equal keys keep their order.

    Args:
        keys: a `ThreadData`, or a tuple of them, of which the first that differs decides.
        values: a `ThreadData`, or a tuple of them.
        compare_op: says whether its first key belongs before its second; by default `<`.
        valid_items: how many leading items take part; all by default.
        oob_default: the key that the other items get.
    """
    tile = _Tile(group, keys, values, valid_items)
    less = None
    if compare_op is not None:
        less = trace_comparator(compare_op, tile.keys.types, tile.keys.pack)
    return tile.through(MergeSortOp, descending=descending, less=less, oob_default=oob_default)


def merge_sort_keys(group: Group, keys: Payload, /, **options: Any) -> Payload:
    """`merge_sort_pairs` without values."""
    return merge_sort_pairs(group, keys, None, **options)


def radix_sort_pairs(
    group: Group,
    keys: Payload,
    values: Payload,
    /,
    *,
    begin_bit: Integer = 0,
    end_bit: Integer | None = None,
    descending: bool = False,
    valid_items: Integer | None = None,
    oob_default: Payload = None,
    provider: str | None = None,
) -> Payload:
    """As `merge_sort_pairs`, by the bits of `sort_key(key)` from `begin_bit` up to `end_bit`."""
    tile = _Tile(group, keys, values, valid_items)
    bits = _bit_range(tile.keys, begin_bit, end_bit)
    options = {"descending": descending, "provider": provider, "oob_default": oob_default}
    return tile.through(RadixSortOp, *bits, **options)


def radix_sort_keys(group: Group, keys: Payload, /, **options: Any) -> Payload:
    """`radix_sort_pairs` without values."""
    return radix_sort_pairs(group, keys, None, **options)


def _width_of(keys: Fields) -> int:
    if len(keys.types) != 1:
        raise InvalidTypeError("a radix sort's key is one number; sort tuples with merge_sort_keys")
    return keys.types[0].storage.bits


def _bit_range(keys: Fields, begin: Integer, end: Integer | None) -> tuple[Value, Value]:
    width = _width_of(keys)
    if keys.types[0].bounds and any(
        known_integer(x) not in range(32) for x in (begin, 0 if end is None else end)
    ):
        raise InvalidTypeError(f"{NO_WIDTH} where the bits are not constants below 32")
    end = width if end is None else end
    require_integer(begin, "begin_bit")
    require_integer(end, "end_bit")
    is_inside = (begin >= 0) & (begin <= end) & (end <= width)
    check(is_inside, f"the bits lie within the key's {width}; got ", begin, " to ", end)
    last = math.clamp(end, 0, width)
    return cast(math.clamp(begin, 0, last), int32), cast(last, int32)


def radix_rank_keys(
    group: Group,
    keys: Payload,
    /,
    *,
    begin_bit: Integer = 0,
    end_bit: Integer | None = None,
    radix_bits: int | None = None,
    descending: bool = False,
    valid_items: Integer | None = None,
    layout: str = "blocked",
    exclusive_digit_prefix: ThreadData | None = None,
    digit_counts: ThreadData | None = None,
    provider: str | None = None,
) -> Payload:
    """The int32 place of each key, were the tile sorted stably by one digit of `sort_key(key)`.

    Args:
        radix_bits: the digit's width, from 1 to 8. By default it ends at `end_bit`, or has 4 bits.
        layout: the order of the tile, "blocked" or "warp_striped".
        exclusive_digit_prefix: gets the first place of each digit, as a blocked tile.
        digit_counts: likewise gets how many keys have each digit.
    """
    tile = _Tile(group, keys, None, valid_items)
    width = _digit_width(begin_bit, end_bit, radix_bits)
    require_choice("layout", layout, ("blocked", "warp_striped"))
    if end_bit is None:
        least: Any = math.minimum if isinstance(begin_bit, Value) else min
        end_bit = least(begin_bit + width, _width_of(tile.keys))
    begin, end = _bit_range(tile.keys, begin_bit, end_bit)
    check(end - begin <= width, f"a digit has {width} bits here; got ", end - begin)
    count, last = math.minimum(end - begin, width), (1 << width) - 1
    digits = [digit_of(sort_key(key, descending), begin, count) for key in tile.keys.columns[0]]
    if tile.valid is not None:
        numbers = item_numbers(tile.group, len(digits), layout == "warp_striped")
        digits = [
            select(n < tile.valid, each, last) for n, each in zip(numbers, digits, strict=True)
        ]
    ranks, starts, counts = rank_digits(
        tile.group, digits, width, layout == "warp_striped", provider
    )
    if tile.valid is not None:
        starts = [math.minimum(at, tile.valid) for at in starts]
        counts = [math.minimum(n, tile.valid - at) for at, n in zip(starts, counts, strict=True)]
    fill(exclusive_digit_prefix, "exclusive_digit_prefix", starts)
    fill(digit_counts, "digit_counts", counts)
    return tile.keys.shaped(ranks)


def _digit_width(begin: Integer, end: Integer | None, given: int | None) -> int:
    if given is None and end is not None:
        first, last = known_integer(begin), known_integer(end)
        if first is None or last is None:
            raise InvalidTypeError("with bits that are run-time values, give radix_bits")
        given = last - first
    width = require_positive_constant(4 if given is None else given, "a digit's width")
    if width > MOST_RADIX_BITS:
        raise InvalidValueError(f"a digit has 1 to {MOST_RADIX_BITS} bits; got {width}")
    return width


def rank_digits(
    group: Group, digits: Sequence[Value], bits: int, is_warp_striped: bool, provider: str | None
) -> list[list[Value]]:
    """The results of a `coop.radix_rank`."""
    each_digit = VectorType(i32, [ceil_divide(1 << bits, group.count())])
    op = RadixRankOp.build(
        operands=[group.emit(), vector := to_vector(list(map(int32, digits)))],
        result_types=[vector.type, each_digit, each_digit],
        attributes={"bits": IntegerAttr(bits, 64)},
    )
    op.warp_striped = UnitAttr() if is_warp_striped else None
    op.provider = optional_name(provider, "provider")
    return [from_vector(each, int32) for each in verified(emit(op)).results]


def _topk(
    descending: bool,
    group: Group,
    keys: Payload,
    values: Payload,
    k: Integer,
    valid_items: Integer | None,
) -> Payload:
    tile = _Tile(group, keys, values, valid_items)
    require_integer(k, "k")
    check(k >= 0, "k cannot be negative; got ", k)
    return tile.through(TopKOp, at_most(k, tile.size), descending=descending)


def topk_min_pairs(
    group: Group,
    keys: Payload,
    values: Payload,
    /,
    *,
    k: Integer,
    valid_items: Integer | None = None,
) -> Payload:
    """A blocked tile that starts with the `k` least keys, and their values, in the order they had.

    Ties go to the earliest. The rest of the tile is not defined.
    """
    return _topk(False, group, keys, values, k, valid_items)


def topk_max_pairs(
    group: Group,
    keys: Payload,
    values: Payload,
    /,
    *,
    k: Integer,
    valid_items: Integer | None = None,
) -> Payload:
    """As `topk_min_pairs`, for the greatest keys."""
    return _topk(True, group, keys, values, k, valid_items)


def topk_min_keys(
    group: Group, keys: Payload, /, *, k: Integer, valid_items: Integer | None = None
) -> Payload:
    """`topk_min_pairs` without values."""
    return _topk(False, group, keys, None, k, valid_items)


def topk_max_keys(
    group: Group, keys: Payload, /, *, k: Integer, valid_items: Integer | None = None
) -> Payload:
    """`topk_max_pairs` without values."""
    return _topk(True, group, keys, None, k, valid_items)
