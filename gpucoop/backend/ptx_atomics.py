"""Exports atomics and fences for the GPU.

LLVM 22 drops the order and the scope of an `atomicrmw`, and always gives PTX's defaults: relaxed,
for the device. So such an update stands between fences, or for the system is a compare-and-swap.
"""

from llvmlite import ir
from xdsl.dialects.builtin import f16
from xdsl.ir import Attribute

from gpucoop.backend.export.atomics import updated
from gpucoop.backend.export.exporter import (
    I32,
    LLVM,
    VOID,
    Exporter,
    Rules,
    is_narrow_float,
    scalar_type,
)
from gpucoop.backend.export.memory import address
from gpucoop.dialects import kernel, nvvm, types

rules = Rules()


class _BFloatType(ir.Type):  # type: ignore[misc]
    """LLVM's `bfloat`, which llvmlite has no class for."""

    def _to_string(self) -> str:
        return "bfloat"


def native_type(type_: Attribute) -> LLVM:
    if not is_narrow_float(type_):
        return scalar_type(type_)
    return ir.HalfType() if type_ == f16 else _BFloatType()


def _scope_of(exporter: Exporter, op: kernel.OrderedOp) -> str:
    """Where there are no clusters, each block is one."""
    return "block" if op.scope == "cluster" and not exporter.target.has_clusters else op.scope


def _ordering(order: str, scope: str) -> str:
    """The words for both, as llvmlite has no argument for a scope. LLVM's default is the system."""
    order = order.replace("relaxed", "monotonic")
    return order if scope == "system" else f'syncscope("{scope}") {order}'


def _fence(exporter: Exporter, order: str, scope: str) -> None:
    exporter.builder.fence(order, None if scope == "system" else scope)


@rules(kernel.FenceOp)
def _own_fence(exporter: Exporter, op: kernel.FenceOp) -> None:
    _fence(exporter, op.order, _scope_of(exporter, op))


@rules(kernel.SleepOp)
def _sleep(exporter: Exporter, op: kernel.SleepOp) -> None:
    exporter.call("llvm.nvvm.nanosleep", VOID, exporter[op.nanoseconds])


@rules(kernel.AtomicOp)
def _atomic(exporter: Exporter, op: kernel.AtomicOp) -> LLVM:
    builder, kind, type_ = exporter.builder, op.kind.data, types.element_of(op.array.type)
    pointer, bits = address(exporter, op.array, op.indices), ir.IntType(types.bits_of(type_))
    values = [builder.bitcast(exporter[each], bits) for each in op.values]
    ordering, size = _ordering(op.order, scope := _scope_of(exporter, op)), types.bytes_of(type_)
    if kind == "store":
        # The builder's own `store_atomic` refuses an opaque pointer.
        builder._insert(ir.StoreAtomicInstr(builder.block, *values, pointer, ordering, size))
        return None
    if kind == "load":
        old = builder.load_atomic(pointer, ordering, size, typ=bits)
    elif kind == "compare_exchange":
        on_failure = "acquire" if op.acquires else "monotonic"
        old = builder.extract_value(builder.cmpxchg(pointer, *values, ordering, on_failure), 0)
    else:
        if op.releases:
            _fence(exporter, op.order, scope)
        old = (_swap_until_done if scope == "system" else _update)(exporter, op, pointer)
        if op.acquires:
            _fence(exporter, "acquire", scope)
    return builder.bitcast(old, scalar_type(type_))


def _update(exporter: Exporter, op: kernel.AtomicOp, pointer: LLVM) -> LLVM:
    kind, (value,) = op.kind.data, op.values
    name, type_ = kind.replace("exchange", "xchg"), ir.IntType(types.bits_of(value.type))
    if types.is_float(value.type) and kind != "exchange":
        name, type_ = "fadd" if kind == "add" else f"f{kind}imum", native_type(value.type)
    operand = exporter.builder.bitcast(exporter[value], type_)
    return exporter.builder.atomic_rmw(name, pointer, operand, _ordering("relaxed", "device"))


def _swap_until_done(exporter: Exporter, op: kernel.AtomicOp, pointer: LLVM) -> LLVM:
    builder, type_, found = exporter.builder, op.values[0].type, []

    def has_swapped() -> LLVM:
        bits = ir.IntType(types.bits_of(type_))
        found.append(builder.load_atomic(pointer, "monotonic", types.bytes_of(type_), typ=bits))
        new = updated(exporter, op, builder.bitcast(found[0], scalar_type(type_)))
        swap = builder.cmpxchg(pointer, found[0], builder.bitcast(new, bits), "monotonic")
        return builder.extract_value(swap, 1)

    exporter.spin_until(has_swapped)
    return found[0]


@rules(nvvm.GridBarrierOp)
def _grid_barrier(exporter: Exporter, op: nvvm.GridBarrierOp) -> None:
    # One barrier's additions come to 2^31, so the last flips the top bit and clears the rest.
    builder, (counter, block, blocks) = exporter.builder, exporter.operands(op)
    is_first = builder.icmp_unsigned("==", block, I32(0))
    share = builder.select(is_first, builder.sub(I32(1 - 2**31), blocks), I32(1))
    builder.fence("acq_rel", "device")
    before = builder.atomic_rmw("add", counter.pointer, share, "monotonic")

    def has_flipped() -> LLVM:
        now = builder.load_atomic(counter.pointer, _ordering("relaxed", "device"), 4, typ=I32)
        return builder.icmp_signed("<", builder.xor(now, before), I32(0))

    exporter.spin_until(has_flipped)
    builder.fence("acq_rel", "device")
