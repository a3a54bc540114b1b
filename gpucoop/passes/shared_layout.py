"""Hands out the bytes of a block's shared memory."""

from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Operation, SSAValue

from gpucoop.builder.tracer import emit
from gpucoop.builder.values import to_index
from gpucoop.dialects import kernel, types
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.walks import find_ops
from gpucoop.target import Target, padded


def unplaced_arrays(function: kernel.FuncOp) -> list[kernel.SharedOp]:
    return [op for op in find_ops(function, kernel.SharedOp) if op.offset is None]


def declared_bytes(function: kernel.FuncOp) -> int:
    sizes = (types.bytes_of(op.result.type) for op in unplaced_arrays(function))
    return function.shared_bytes + sum(map(padded, sizes))


def reserve(user: Operation, size: int, target: Target, alignment: int = 1) -> int:
    """Add so many bytes to the shared memory of the op's kernel, and give their offset."""
    function = kernel.enclosing_kernel(user)
    offset = -(-function.shared_bytes // alignment) * alignment
    total = offset + padded(size)
    if total > target.shared_bytes:
        raise error_at(
            user,
            f"a block on {target.name} has at most {target.shared_bytes} bytes of shared memory; "
            f"this brings the kernel to {total}",
        )
    function.attributes["shared_bytes"] = IntegerAttr(total, 64)
    return offset


def reserve_mbarriers(user: Operation, count: int, target: Target) -> SSAValue:
    """Trace an array of so many new mbarriers, which are not yet initialized."""
    type_ = types.array_type(i64, [count], space=types.SHARED)
    offset = reserve(user, types.bytes_of(type_), target)
    return emit(kernel.SharedOp(type_, to_index(offset))).result
