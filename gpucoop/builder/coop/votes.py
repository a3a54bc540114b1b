"""`coop.ballot`, `any`, `all` and `match`."""

from xdsl.dialects.builtin import IntegerAttr, i32

from gpucoop.builder import dtypes
from gpucoop.builder.coop.groups import Group, collective_group
from gpucoop.builder.coop.reduce import reduce
from gpucoop.builder.promotion import NumberType
from gpucoop.builder.tracer import emit, verified
from gpucoop.builder.values import Number, Value, cast, require_positive_constant
from gpucoop.dialects.coop.votes import BallotOp, MatchOp


def ballot(group: Group, predicate: Number, /) -> Value:
    """A uint32 whose bit r says whether the predicate of rank r holds. For up to 32 members."""
    operands = [collective_group(group).emit(), cast(predicate, dtypes.bool).ssa]
    op = BallotOp.build(operands=operands, result_types=[i32])
    return Value(verified(emit(op)).result, dtypes.uint32)


def any(group: Group, predicate: Number, /) -> Value:
    """Whether the predicate of some member holds."""
    if collective_group(group).type.fits_in_warp:
        return ballot(group, predicate) != 0
    found: Value = reduce(group, cast(predicate, dtypes.bool), "|")
    return found


def all(group: Group, predicate: Number, /) -> Value:
    """Whether the predicate of every member holds."""
    return ~any(group, ~cast(predicate, dtypes.bool))


def match(group: Group, value: Number, /, *, bits: int | None = None) -> Value:
    """The members whose value has the same bits as the caller's, as `ballot` gives them.

    Args:
        bits: how many of the lowest bits to compare; all by default.
    """
    operands = [collective_group(group).emit(), NumberType.of(value).stored(value).ssa]
    op = MatchOp.build(operands=operands, result_types=[i32])
    if bits is not None:
        op.bits = IntegerAttr(require_positive_constant(bits, "bits"), 64)
    return Value(verified(emit(op)).result, dtypes.uint32)
