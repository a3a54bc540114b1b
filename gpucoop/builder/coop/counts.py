"""`coop.histogram`, and the decoding of runs."""

from functools import reduce

from xdsl.dialects.builtin import IntegerAttr, VectorType, i32, i64

from gpucoop.builder import dtypes, limits, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array, ThreadData
from gpucoop.builder.bounds import NOT_NEGATIVE
from gpucoop.builder.coop.fields import Fields, fill, leading
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.operands import Payload, optional_name, within_a_block
from gpucoop.builder.dtypes import DTypeLike, int32, int64
from gpucoop.builder.reporting import check
from gpucoop.builder.tracer import emit, verified
from gpucoop.builder.values import (
    Integer,
    Value,
    bounds_of,
    cast,
    require_integer,
    require_positive_constant,
    to_index,
)
from gpucoop.builder.vectors import from_vector, to_vector
from gpucoop.dialects.coop.runs import HistogramOp, RunLengthDecodeOp
from gpucoop.errors import InvalidTypeError, describe
from gpucoop.rounding import ceil_divide


def histogram(
    group: Group,
    samples: Payload,
    /,
    *,
    bins: int,
    bins_per_thread: int | None = None,
    counter_dtype: DTypeLike = None,
    valid_items: Integer | None = None,
    algorithm: str | None = None,
) -> ThreadData:
    """How many samples there are of each number below `bins`, as a blocked tile.

    Args:
        bins_per_thread: the length of the result; by default the least that holds all bins.
        counter_dtype: the type of the counts; int32 by default.
        algorithm: "atomic" or "sort".
    """
    group, numbers = within_a_block(group), _integers(samples, "the samples")
    bins, size = require_positive_constant(bins, "bins"), group.count() * len(numbers)
    count = ceil_divide(bins, group.count()) if bins_per_thread is None else bins_per_thread
    count = limits.items(require_positive_constant(count, "bins_per_thread"))
    dtype = int32 if counter_dtype is None else dtypes.as_dtype(counter_dtype)
    if not dtype.is_float and not dtype.holds(size):
        raise InvalidTypeError(f"a counter of {dtype} cannot hold all {size} samples")
    if numbers[0].dtype.bits > 32:  # Narrowing must not bring a sample into a bin.
        numbers = [select((each >= 0) & (each < bins), int32(each), -1) for each in numbers]
    valid = leading(valid_items, size)
    op = HistogramOp.build(
        operands=[
            group.emit(),
            to_vector(list(map(int32, numbers))),
            None if valid is None else valid.ssa,
        ],
        result_types=[VectorType(i32, [count])],
        attributes={"bins": IntegerAttr(bins, 64)},
    )
    op.provider = optional_name(algorithm, "algorithm")
    return ThreadData.of([cast(n, dtype) for n in from_vector(verified(emit(op)).counts, int32)])


def _integers(given: Payload, role: str) -> list[Value]:
    fields = Fields(given, role)
    if len(fields.types) > 1 or fields.types[0].dtype.is_float:
        raise InvalidTypeError(
            f"{role} are integers, in one coop.ThreadData; got {describe(given)}"
        )
    return fields.columns[0]


def run_length_decode(
    group: Group,
    run_values: Payload,
    run_lengths: Payload,
    /,
    *,
    decoded_items_per_thread: int,
    decoded_window_offset: Integer = 0,
    total_decoded_size: ThreadData | None = None,
) -> Payload:
    """A blocked tile of the values, each repeated as its length says, with zeros past the end.

    Args:
        decoded_window_offset: how many decoded items come before the tile.
        total_decoded_size: a `ThreadData(1)` that gets the sum of the lengths.
    """
    values = Fields(run_values, "the values")
    op = _decode(group, values, run_lengths, decoded_items_per_thread, decoded_window_offset, [])
    fill(total_decoded_size, "total_decoded_size", [_total_of(op)])
    return values.holding(values.columns_of(op.decoded))


def run_length_decode_into(
    group: Group,
    run_values: Payload,
    run_lengths: Payload,
    destination: Array | tuple[Array, ...],
    /,
    *,
    decoded_items_per_thread: int = 4,
    destination_offset: Integer = 0,
) -> Value:
    """Write all the repeated values to a 1-d array, or to one for each field, and give their count.

    It is an error if they do not fit.
    """
    values = Fields(run_values, "the values")
    arrays = list(destination) if isinstance(destination, tuple) else [destination]
    if len(arrays) != len(values.types) or not all(isinstance(each, Array) for each in arrays):
        raise InvalidTypeError(
            f"the destination is an array for each field; got {describe(destination)}"
        )
    pairs = zip(values.columns, arrays, strict=True)
    values.columns = [[cast(each, array.dtype) for each in column] for column, array in pairs]
    op = _decode(group, values, run_lengths, decoded_items_per_thread, destination_offset, arrays)
    total = _total_of(op)
    for array in arrays:
        room = array.shape[0] - destination_offset
        check(total <= room, "the destination has room for ", room, " items; got ", total)
    return total


def _decode(
    group: Group,
    values: Fields,
    run_lengths: Payload,
    items: int,
    offset: Integer,
    into: list[Array],
) -> RunLengthDecodeOp:
    group, lengths = within_a_block(group), _integers(run_lengths, "the lengths")
    items = limits.items(require_positive_constant(items, "decoded_items_per_thread"))
    require_integer(offset, "the offset")
    check(offset >= 0, "the offset cannot be negative; got ", offset)
    most = bounds_of(lengths[0]).high * len(lengths) * group.count()
    lengths = [cast(each, int32 if int32.holds(most) else int64) for each in lengths]
    least = reduce(math.minimum, lengths)
    check(
        (least >= 0) | ~dtypes.bool(group.is_member()),
        "a run's length cannot be negative; got ",
        least,
    )
    tiles = [] if into else [VectorType(each.storage.ir_type, [items]) for each in values.types]
    op = RunLengthDecodeOp.build(
        operands=[
            group.emit(),
            values.vectors(),
            to_vector([math.maximum(each, 0) for each in lengths]),
            to_index(math.maximum(offset, 0)),
            [each.ssa for each in into],
        ],
        result_types=[i64, tiles],
        attributes={"items": IntegerAttr(items, 64)},
    )
    return verified(emit(op))


def _total_of(op: RunLengthDecodeOp) -> Value:
    return Value(op.total, int64, True, NOT_NEGATIVE)
