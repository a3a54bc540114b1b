"""`gp.codec`: columns from raw buffers. Where a column is wanted, an array is a plain one."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.codec import trees
from gpucoop.builder.codec.trees import bits_type, length_of
from gpucoop.builder.dtypes import DType
from gpucoop.builder.values import describe, is_number
from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.formats import stored
from gpucoop.formats.stored import Buffer, Segment, Stored, checked
from gpucoop.formats.types import PER_SECOND, ColumnType
from gpucoop.ops.arguments import array_argument
from gpucoop.ops.column import Column
from gpucoop.ops.column.sources import Source
from gpucoop.runtime.views import HOST, ArrayView


def plain(array: Any) -> Column:
    """The elements of a 1-d array."""
    buffer, dtype = _buffer(array, "array")
    return _column(ColumnType(dtype), lambda word: trees.Plain(buffer.dtype, buffer))


def bits(array: Any, length: int) -> Column:
    """Booleans from the bits of an array of bytes, the lowest bit first."""
    tree = trees.Bits(dtypes.bool, _buffer(array, "array")[0], _integer(length, "length"))
    return _column(ColumnType(dtypes.bool), lambda word: tree)


def constant(value: Any, length: int, dtype: Any) -> Column:
    """One value in every row, or null for None."""
    dtype, length = dtypes.as_dtype(dtype), _integer(length, "length")
    if value is None:
        return _column(ColumnType(dtype), lambda word: stored.nulls(bits_type(dtype), length))
    tree = trees.Constant(bits_type(dtype), _scalar(value, dtype, "value"), length)
    return _column(ColumnType(dtype), lambda word: tree)


def sequence(base: int, step: int, length: int, dtype: Any) -> Column:
    """`base + row * step`, which wraps."""
    dtype = dtypes.as_dtype(dtype)
    numbers = _scalar(base, dtype, "base"), _integer(step, "step"), _integer(length, "length")
    return _column(ColumnType(dtype), lambda word: trees.Sequence(bits_type(dtype), *numbers))


def unpack(words: Any, width: int, length: int, *, patches: Any = None) -> Column:
    """Integers of the words' type, bit-packed in the FastLanes layout."""
    buffer, dtype = _buffer(words, "words")
    numbers, own = (_integer(width, "width"), _integer(length, "length")), _patches(patches, dtype)
    return _column(
        ColumnType(dtype), lambda word: trees.Unpack(buffer.dtype, buffer, *numbers, patches=own)
    )


def frame(encoded: Any, reference: int) -> Column:
    """`encoded + reference`, which wraps."""
    tree, dtype = _numbers(encoded, "encoded")
    return _column(
        ColumnType(dtype),
        lambda word: trees.Frame(tree.dtype, tree, _scalar(reference, dtype, "reference")),
    )


def zigzag(encoded: Any) -> Column:
    """Signed integers, from 0, 1, 2, 3 for 0, -1, 1, -2."""
    tree = checked(trees.Zigzag((child := _numbers(encoded, "encoded")[0]).dtype, child))
    return _column(ColumnType(dtypes.integer(tree.dtype.bits, signed=True)), lambda word: tree)


def alp(encoded: Any, e: int, f: int, *, patches: Any = None) -> Column:
    """`encoded * 10^f * 10^-e`: float32 from 32-bit integers, and float64 from 64-bit ones."""
    tree, dtype = _float_bits(encoded, "encoded")
    exponents = _integer(e, "e"), _integer(f, "f")
    return _column(
        ColumnType(dtype),
        lambda word: stored.alp(tree, dtype, *exponents, _patches(patches, dtype)),
    )


def alp_rd(left: Any, right: Any, right_bits: int) -> Column:
    """The floats, as wide as `right`, with the bits `left << right_bits | right`."""
    (high, _), (low, dtype) = _numbers(left, "left"), _float_bits(right, "right")
    return _column(
        ColumnType(dtype),
        lambda word: trees.AlpRd(dtype, high, low, _integer(right_bits, "right_bits")),
    )


def dictionary(codes: Any, values: Any, *, patches: Any = None) -> Column:
    """`values[code]`."""
    (tree, _), values = _numbers(codes, "codes"), _as_column(values)

    def node(word: int) -> trees.Column:
        own, known = _patches(patches, values.type, word), _tree(values, word)
        return stored.looked_up(trees.Dictionary(known.dtype, tree, known, patches=own))

    return _column(values.type, node)


def run_end(ends: Any, values: Any, length: int) -> Column:
    """`values[k]` for the rows from `ends[k - 1]` up to `ends[k]`."""
    (tree, _), values, length = (
        _numbers(ends, "ends"),
        _as_column(values),
        _integer(length, "length"),
    )
    return _column(
        values.type, lambda word: trees.RunEnd(_dtype(values), tree, _tree(values, word), length)
    )


def run_length(codes: Any, values: Any, starts: Any) -> Column:
    """FastLanes RLE: `values[starts[row // 1024] - starts[0] + codes[row]]`."""
    (tree, _), (firsts, _), values = (
        _numbers(codes, "codes"),
        _numbers(starts, "starts"),
        _as_column(values),
    )
    return _column(
        values.type,
        lambda word: stored.looked_up(
            trees.RunLength(_dtype(values), tree, _tree(values, word), firsts)
        ),
    )


def sparse(fill: Any, patches: Any) -> Column:
    """The fill, a column, under patches that also say whether a row is null."""
    fill = _as_column(fill)
    return _column(
        fill.type,
        lambda word: trees.Sparse(
            _dtype(fill), _tree(fill, word), patches=_patches(patches, fill.type, word)
        ),
    )


def validity(data: Any, valid: Any) -> Column:
    """The data, null wherever the boolean column `valid` is false."""
    data, (flags, _) = _as_column(data), _numbers(valid, "valid")
    return _column(data.type, lambda word: trees.Validity(_dtype(data), _tree(data, word), flags))


def decimal(unscaled: Any, precision: int, scale: int) -> Column:
    """Decimals from integers of any width."""
    type_ = ColumnType.decimal(_integer(precision, "precision"), _integer(scale, "scale"))
    tree, dtype = _numbers(unscaled, "unscaled")
    return _column(type_, lambda word: stored.widened(tree, dtype.is_signed, word))


def date_time(
    days: Any, seconds: Any, subseconds: Any, unit: str, zone: str | None = None
) -> Column:
    """Timestamps in "s", "ms", "us" or "ns", from integers of any width."""
    type_ = ColumnType.temporal("timestamp", unit, zone)
    parts = map(_numbers, (days, seconds, subseconds), ("days", "seconds", "subseconds"))
    a, b, c = (stored.widened(tree, dtype.is_signed) for tree, dtype in parts)
    return _column(type_, lambda word: trees.DateTime(dtypes.uint64, a, b, c, PER_SECOND[unit]))


def concatenate(columns: Iterable[Any]) -> Column:
    """The columns as the chunks of one. They share their bytes on the device with it."""
    parts = [_as_column(each) for each in columns]
    if len(kinds := dict.fromkeys(part.type for part in parts)) != 1:
        raise InvalidTypeError(f"concatenate takes columns of one type; got {list(kinds)}")
    return Column(Source.joining(parts[0].type, [part._rows for part in parts]).rows())


def _column(type_: ColumnType, node: Callable[[int], trees.Column]) -> Column:
    words = [stored.within_limits(checked(node(word))) for word in range(type_.words)]
    leaves = (part for each in words for one in trees.walk(each) for part in one.parts().values())
    borrowed = [x.data for x in leaves if isinstance(x, Buffer) and isinstance(x.data, ArrayView)]
    contents = Stored(type_, [Segment(length := length_of(words[0]), lambda word: [words[word]])])
    return Column(Source.of(length, lambda: contents, borrowed).rows())


def _as_column(given: Any) -> Column:
    return given if isinstance(given, Column) else plain(given)


def _dtype(column: Column) -> DType:
    return bits_type(column.type.dtype)


def _tree(column: Column, word: int = 0) -> trees.Column:
    parts = [
        trees.sliced(chunk.tree(), *rows) if rows != [0, chunk.length] else chunk.tree()
        for chunk, *rows in column._rows.spans(word)
    ]
    return stored.joined(parts) if parts else trees.Constant(_dtype(column), 0, 0)


def _numbers(given: Any, name: str) -> tuple[trees.Column, DType]:
    if (column := _as_column(given)).type.kind != "number":
        raise InvalidTypeError(f"{name} holds plain numbers; got {column.type}")
    return _tree(column), column.type.dtype


def _float_bits(given: Any, name: str) -> tuple[trees.Column, DType]:
    tree, dtype = _numbers(given, name)
    if dtype.is_float or dtype.bits < 32:
        raise InvalidTypeError(f"{name} holds integers of 32 or 64 bits; got {dtype}")
    return tree, dtypes.BY_NAME[f"float{dtype.bits}"]


def _patches(given: Any, wanted: ColumnType | DType, word: int = 0) -> trees.Patches | None:
    if given is None:
        return None
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise InvalidTypeError(f"patches are a pair of rows and values; got {describe(given)}")
    (rows, _), values = _numbers(given[0], "rows"), _as_column(given[1])
    if values.type != (wanted if isinstance(wanted, ColumnType) else ColumnType(wanted)):
        raise InvalidTypeError(f"the values of these patches are of {wanted}; got {values.type}")
    return stored.patches(rows, _tree(values, word), 0)


def _buffer(array: Any, name: str) -> tuple[Buffer, DType]:
    """A host array is copied, so that the column never changes."""
    view = array_argument(array, name, "a column")
    if len(view.shape) != 1:
        raise InvalidValueError(f"the {name} of a column has one axis; got the shape {view.shape}")
    dtype = dtypes.as_dtype(view.layout.element)
    return Buffer(view.as_numpy().copy() if view.device == HOST else view, bits_type(dtype)), dtype


def _integer(number: Any, name: str) -> int:
    if not isinstance(number, int | np.integer):
        raise InvalidTypeError(f"{name} is an integer; got {describe(number)}")
    return operator.index(number)


def _scalar(number: Any, dtype: DType, name: str) -> int:
    if not is_number(number):
        raise InvalidTypeError(f"{name} is a number; got {describe(number)}")
    if not dtype.is_float and not (
        isinstance(number, int | np.integer | np.bool_) and dtype.holds(int(number))
    ):
        raise InvalidValueError(f"the {name} must be a value of {dtype}; got {number}")
    return stored.bits_of(number, dtype)
