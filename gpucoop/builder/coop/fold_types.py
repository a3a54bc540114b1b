"""The type in which a reduction or a scan combines a field, if the user names none."""

from xdsl.dialects import arith

from gpucoop.builder import bounds, dtypes
from gpucoop.builder.arrays import ThreadData
from gpucoop.builder.bounds import Bounds, hull
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.promotion import NumberType, common_type
from gpucoop.builder.values import Number, Value, bounds_of, is_float
from gpucoop.dialects.coop.group_types import GRID

_MOST_RESIDENT_THREADS = 2**20
"""A bound on the threads of a grid whose blocks wait for each other, on any GPU."""


def fold_type(
    part: Number | ThreadData, operator: str | None, group: Group, start: Number | None = None
) -> NumberType:
    """The type in which to fold `part`, a number or a ThreadData. A scan may have a `start`."""
    type_ = part.item_type if isinstance(part, ThreadData) else NumberType.of(part)
    threads = _MOST_RESIDENT_THREADS if group.type.kind == GRID else group.type.size
    count = threads * (len(part) if isinstance(part, ThreadData) else 1)
    type_ = type_of_fold(type_, operator, count)
    return type_ if start is None else _with_start(type_, operator, start)


def type_of_fold(type_: NumberType, operator: str | None, count: int) -> NumberType:
    """The type in which to fold up to so many items of a type."""
    is_narrow = not type_.dtype.is_float and type_.dtype.bits < 32
    if operator == "product" and is_narrow:
        is_signed = type_.dtype.is_signed or type_.dtype is dtypes.bool
        type_ = NumberType(dtypes.integer(32, signed=is_signed))
    elif operator == "sum" and is_narrow:
        type_ = NumberType(dtypes.int32, True, Bounds.of(type_.dtype))
    return type_.holding(_of_fold(operator, type_.bounds, count)) if type_.bounds else type_


def _of_fold(operator: str | None, item: Bounds, count: int) -> Bounds:
    """The bounds on any fold of up to so many items. A callback's are found as it is traced."""
    if operator == "sum":
        return bounds.of_result(arith.MuliOp, item, Bounds(0, count))
    if operator == "product":
        return Bounds(-1, 1) if item.magnitude <= 1 else bounds.ANY
    return bounds.of_result(arith.XOrIOp, item, item) if operator in ("and", "or", "xor") else item


def _with_start(type_: NumberType, operator: str | None, start: Number) -> NumberType:
    """Widen a scan's type for its start. A constant widens no typed items, nor a float integers."""
    is_fixed = not type_.is_weak and not isinstance(start, Value)
    if is_fixed or (is_float(start) and not type_.dtype.is_float):
        return type_
    joined = common_type(type_.placeholder(), start)
    if not joined.bounds:
        return joined
    if operator == "sum" and type_.bounds:
        total = bounds.of_result(arith.AddiOp, type_.bounds, bounds_of(start))
        return joined.holding(hull(joined.bounds, total))
    if operator in ("sum", "product"):
        return joined.holding(bounds.ANY)
    return joined.holding(_of_fold(operator, joined.bounds, 1))
