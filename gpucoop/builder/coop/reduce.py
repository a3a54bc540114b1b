"""`coop.reduce`, `coop.sum` and `coop.reduce_batched`."""

from xdsl.dialects.builtin import UnitAttr

from gpucoop.builder.arrays import ThreadData
from gpucoop.builder.coop.groups import Group, collective_group
from gpucoop.builder.coop.operands import Operands, Payload, counted, optional_name, within_a_block
from gpucoop.builder.coop.operators import BinaryOp
from gpucoop.builder.dtypes import DTypeLike
from gpucoop.builder.tracer import emit, verified
from gpucoop.builder.values import Integer
from gpucoop.builder.vectors import from_vector
from gpucoop.dialects.coop.folds import ReduceBatchedOp, ReduceOp
from gpucoop.dialects.types import length_of
from gpucoop.errors import require_choice
from gpucoop.rounding import ceil_divide


def reduce(
    group: Group,
    value: Payload,
    /,
    binary_op: BinaryOp = None,
    *,
    broadcast: bool = True,
    valid_items: Integer | None = None,
    dtype: DTypeLike = None,
    algorithm: str | None = None,
    provider: str | None = None,
) -> Payload:
    """Fold the values of all members of a group into one, with the same bits on every run.

    Args:
        value: a number, a `ThreadData`, or a tuple of them.
        binary_op: an operator's name, its `operator` or NumPy alias, or an associative function
            of two values, which gets them in rank order. The default is the sum.
        broadcast: whether every member gets the result, or only rank 0.
        valid_items: how many leading items to fold; all by default.
        dtype: the type to cast the items to first, or one for each field of a tuple.
        algorithm: `warp_reductions`, `raking` or `raking_commutative_only`.
        provider: forces one implementation.
    """
    group = collective_group(group)
    given = Operands(group, value, binary_op, dtype)
    op = ReduceOp.of(group.emit(), given.values, given.operator, valid_items=counted(valid_items))
    emit(op).root_only = None if broadcast else UnitAttr()
    op.algorithm = optional_name(algorithm, "algorithm")
    op.provider = optional_name(provider, "provider")
    return given.numbers(verified(op).totals)


def sum(
    group: Group,
    value: Payload,
    /,
    *,
    broadcast: bool = True,
    valid_items: Integer | None = None,
    dtype: DTypeLike = None,
    algorithm: str | None = None,
    provider: str | None = None,
) -> Payload:
    """`reduce` with the sum as its operator."""
    return reduce(
        group,
        value,
        broadcast=broadcast,
        valid_items=valid_items,
        dtype=dtype,
        algorithm=algorithm,
        provider=provider,
    )


def reduce_batched(
    group: Group,
    value: Payload,
    /,
    binary_op: BinaryOp = None,
    *,
    output_layout: str = "striped",
    dtype: DTypeLike = None,
    provider: str | None = None,
) -> Payload:
    """Fold item b of all members into result b, and deal the results out among the members.

    Args:
        output_layout: "striped" or "blocked". Items past the last result are not defined.
    """
    group = within_a_block(group)
    require_choice("output_layout", output_layout, ("striped", "blocked"))
    given = Operands(group, value, binary_op, dtype)
    count = ceil_divide(length_of(given.values[0].type), group.count())
    op = emit(ReduceBatchedOp.of(group.emit(), given.values, given.operator, count))
    op.blocked = UnitAttr() if output_layout == "blocked" else None
    op.provider = optional_name(provider, "provider")
    pairs = zip(verified(op).totals, given.types, strict=True)
    columns = ([t.loaded(x.ssa) for x in from_vector(totals, t.storage)] for totals, t in pairs)
    return given.pack(list(map(ThreadData.of, columns)))
