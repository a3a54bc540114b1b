"""Hands out the bytes of a block's shared memory."""

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation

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
