"""`coop.reduce` and `coop.sum`."""

from typing import Any

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import SSAValue

from gpucoop.builder import dtypes, forms
from gpucoop.builder.arrays import ThreadData, to_vector
from gpucoop.builder.coop import operators
from gpucoop.builder.coop.groups import Group, collective_group
from gpucoop.builder.dtypes import DType
from gpucoop.builder.tracer import emit, verified
from gpucoop.builder.values import Value, cast, describe, dtype_of, is_number, require_integer
from gpucoop.dialects.coop.reduce import ReduceOp
from gpucoop.errors import InvalidTypeError, InvalidValueError


def reduce(
    group: Group,
    value: Any,
    /,
    binary_op: Any = None,
    *,
    broadcast: bool = True,
    valid_items: Any = None,
    dtype: Any = None,
    algorithm: str | None = None,
    provider: str | None = None,
) -> Any:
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
    is_tuple = isinstance(value, tuple)
    parts = value if is_tuple else (value,)
    name = operators.builtin_operator(binary_op)
    fields = _field_dtypes(parts, dtype, name)

    def pack(values: list[Value]) -> Any:
        return forms.make_like(type(value), values) if is_tuple else values[0]

    operands = [_operand(part, field) for part, field in zip(parts, fields, strict=True)]
    if name is None:
        operator: Any = operators.trace_callback(binary_op, fields, pack)
    else:
        operator = operators.ir_operator(name, fields)
    op = emit(ReduceOp(group.emit(), operands, operator, _prefix(valid_items)))
    op.root_only = None if broadcast else UnitAttr()
    op.algorithm = _optional_name(algorithm, "algorithm")
    op.provider = _optional_name(provider, "provider")
    verified(op)
    return pack([Value(*pair) for pair in zip(op.totals, fields, strict=True)])


def sum(
    group: Group,
    value: Any,
    /,
    *,
    broadcast: bool = True,
    valid_items: Any = None,
    dtype: Any = None,
    algorithm: str | None = None,
    provider: str | None = None,
) -> Any:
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


def _field_dtypes(parts: tuple[Any, ...], dtype: Any, operator: str | None) -> list[DType]:
    if not parts or not all(is_number(part) or isinstance(part, ThreadData) for part in parts):
        shown = describe(parts[0] if len(parts) == 1 else parts)
        raise InvalidTypeError(
            f"a reduction takes a number, a coop.ThreadData or a flat tuple of them; got {shown}"
        )
    if dtype is None:
        fields = [part.dtype if isinstance(part, ThreadData) else dtype_of(part) for part in parts]
    else:
        given = dtype if isinstance(dtype, tuple) else (dtype,) * len(parts)
        if len(given) != len(parts):
            raise InvalidValueError(f"{len(given)} dtypes for a payload of {len(parts)} fields")
        fields = [dtypes.as_dtype(each) for each in given]
    counts = operator in ("sum", "product")
    return [dtypes.int32 if counts and field is dtypes.bool else field for field in fields]


def _operand(part: Any, dtype: DType) -> SSAValue:
    if isinstance(part, ThreadData):
        return to_vector([cast(item, dtype) for item in part])
    return cast(part, dtype).ssa


def _prefix(valid_items: Any) -> SSAValue | None:
    if valid_items is None:
        return None
    fits = dtypes.int32.holds(require_integer(valid_items, "valid_items").highest)
    return cast(valid_items, dtypes.int32 if fits else dtypes.int64).ssa


def _optional_name(name: Any, role: str) -> StringAttr | None:
    if name is not None and not isinstance(name, str):
        raise InvalidTypeError(f"the {role} is given by its name, a string; got {describe(name)}")
    return None if name is None else StringAttr(name)
