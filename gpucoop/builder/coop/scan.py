"""The inclusive and the exclusive scans."""

from typing import TypeAlias, TypedDict, Unpack

from xdsl.dialects.builtin import UnitAttr

from gpucoop.builder.arrays import ThreadData
from gpucoop.builder.coop.groups import Group, collective_group, this_thread
from gpucoop.builder.coop.operands import (
    Operands,
    Part,
    Payload,
    converts_exactly,
    counted,
    optional_name,
    parts_of,
)
from gpucoop.builder.coop.operators import BinaryOp, builtin_operator
from gpucoop.builder.coop.reduce import reduce
from gpucoop.builder.dtypes import DType, DTypeLike
from gpucoop.builder.promotion import NumberType
from gpucoop.builder.tracer import emit, verified
from gpucoop.builder.values import Integer, Number, Value, cast, is_number
from gpucoop.builder.vectors import from_vector
from gpucoop.dialects.coop.folds import ScanOp
from gpucoop.errors import (
    InvalidTypeError,
    InvalidValueError,
    describe,
    require_choice,
    require_flag,
)

Cells: TypeAlias = ThreadData | tuple[ThreadData, ...] | None
"""An output of a scan: a `ThreadData(1)` for each field."""

_PROVIDERS = {"warp_scans": "warp_scans", "raking": "raking", "raking_memoize": "raking"}


class ScanOptions(TypedDict, total=False):
    """The options of all four scans, which `inclusive_scan` explains."""

    initial_value: Payload
    running_prefix: Cells
    aggregate_output: Cells
    reverse: bool
    valid_items: Integer | None
    dtype: DTypeLike
    algorithm: str | None


def inclusive_scan(
    group: Group, value: Payload, /, scan_op: BinaryOp = None, **options: Unpack[ScanOptions]
) -> Payload:
    """For each item of a blocked tile, the fold of all items up to it.

    Args:
        value: a number, a `ThreadData`, or a tuple of them. The result is of the same form.
        scan_op: as the `binary_op` of `reduce`. The default is the sum.
        initial_value: what every fold starts from.
        running_prefix: in its place, a `ThreadData(1)` that then also takes in the whole tile.
        aggregate_output: a `ThreadData(1)` that gets the fold of the items alone, in every member.
        reverse: whether to fold from each item to the end instead.
        valid_items: how many leading items take part; all by default.
        dtype: the type to cast the items to first, or one for each field of a tuple.
        algorithm: "warp_scans" or "raking".
    """
    return _scan(group, value, scan_op, False, **options)


def exclusive_scan(
    group: Group, value: Payload, /, scan_op: BinaryOp = None, **options: Unpack[ScanOptions]
) -> Payload:
    """For each item, the fold of all before it. All but a sum need a value to start from."""
    return _scan(group, value, scan_op, True, **options)


def inclusive_sum(group: Group, value: Payload, /, **options: Unpack[ScanOptions]) -> Payload:
    """`inclusive_scan` with the sum as its operator."""
    return _scan(group, value, None, False, **options)


def exclusive_sum(group: Group, value: Payload, /, **options: Unpack[ScanOptions]) -> Payload:
    """`exclusive_scan` with the sum as its operator."""
    return _scan(group, value, None, True, **options)


def _scan(
    group: Group,
    value: Payload,
    scan_op: BinaryOp,
    is_exclusive: bool,
    /,
    *,
    initial_value: Payload = None,
    running_prefix: Cells = None,
    aggregate_output: Cells = None,
    reverse: bool = False,
    valid_items: Integer | None = None,
    dtype: DTypeLike = None,
    algorithm: str | None = None,
    **unknown: object,
) -> Payload:
    if unknown:
        raise InvalidTypeError(f"a scan has no option {next(iter(unknown))!r}")
    require_flag(reverse, "reverse")
    group, count = collective_group(group), len(parts_of(value))
    prefix = _cells(running_prefix, count, "running_prefix")
    starts_at_zero = is_exclusive and builtin_operator(scan_op) == "sum"
    initial = _initial(initial_value, prefix, count, starts_at_zero)
    given = Operands(group, value, scan_op, dtype, initial)
    initial = list(map(_converted, initial, given.fields))
    # A running prefix takes in the total before that is rounded, as the last fold does.
    fields = given.unrounded_fields() if prefix else given.fields
    initial = list(map(cast, initial, fields))
    operands = {"initial": [each.ssa for each in initial], "valid_items": counted(valid_items)}
    op = emit(ScanOp.of(group.emit(), given.values_as(fields), given.operator, **operands))
    op.exclusive, op.reverse = (UnitAttr() if each else None for each in (is_exclusive, reverse))
    op.provider = optional_name(_provider(algorithm), "algorithm")
    totals = list(map(Value, verified(op).folds[count:], fields))
    _fill(_cells(aggregate_output, count, "aggregate_output"), totals, given)
    if prefix:
        pairs = zip(totals, initial, strict=True) if reverse else zip(initial, totals, strict=True)
        both = given.pack(list(map(ThreadData.of, pairs)))
        _fill(prefix, reduce(this_thread(), both, scan_op), given)
    folds = map(from_vector, op.folds[:count], fields)
    return given.pack(list(map(_shaped_as, given.parts, folds, given.types)))


def _shaped_as(part: Part, folds: list[Value], type_: NumberType) -> Value | ThreadData:
    items = [_as_result(fold, type_) for fold in folds]
    return items[0] if is_number(part) else ThreadData.of(items)


def _as_result(fold: Value, type_: NumberType) -> Value:
    return type_.loaded(cast(fold, type_.storage).ssa)


def _provider(algorithm: str | None) -> str | None:
    if algorithm is not None:
        require_choice("algorithm", algorithm, list(_PROVIDERS))
    return _PROVIDERS.get(algorithm or "")


def _initial(
    value: Payload, prefix: list[ThreadData], count: int, starts_at_zero: bool
) -> list[Payload]:
    if value is not None and prefix:
        raise InvalidValueError("a running_prefix takes the place of the initial_value; got both")
    if value is None:
        return [cell[0] for cell in prefix] or [0] * count * starts_at_zero
    parts = value if isinstance(value, tuple) else (value,)
    if len(parts) != count or not all(map(is_number, parts)):
        raise InvalidTypeError(f"initial_value has a number for each field; got {describe(value)}")
    return list(parts)


def _converted(start: Number, field: DType) -> Value:
    if not converts_exactly(start, field):
        raise InvalidTypeError(
            f"a scan of {field} cannot start from {describe(start)}; widen the items with dtype="
        )
    return cast(start, field)


def _cells(cells: Cells, count: int, role: str) -> list[ThreadData]:
    if cells is None:
        return []
    parts = list(cells) if isinstance(cells, tuple) else [cells]
    are_cells = all(isinstance(each, ThreadData) and len(each) == 1 for each in parts)
    if not are_cells or len(parts) != count:
        raise InvalidTypeError(
            f"{role} has a coop.ThreadData(1) for each field; got {describe(cells)}"
        )
    return parts


def _fill(cells: list[ThreadData], values: Payload, given: Operands) -> None:
    parts = values if isinstance(values, tuple | list) else [values]
    for cell, value, type_ in zip(cells, parts, given.types, strict=False):
        cell[0] = _as_result(value, type_)
