"""Exports the instructions of warp specialization for the GPU.

Most are inline asm, whose clobber keeps LLVM from moving an access to shared memory across them.
"""

from llvmlite import ir

from gpucoop.backend.export.exporter import I1, I32, I64, LLVM, VOID, Exporter, Rules
from gpucoop.dialects import nvvm, types

rules = Rules()

_LOAD = "shared::cluster.global.mbarrier::complete_tx::bytes"


def _instruction(exporter: Exporter, text: str, *operands: LLVM, result: LLVM = VOID) -> LLVM:
    letters = ["r" if each.type == I32 else "l" for each in operands]
    constraints = ",".join(["=b"] * (result != VOID) + letters + ["~{memory}"])
    signature = ir.FunctionType(result, [each.type for each in operands])
    return exporter.builder.asm(signature, f"{text};", constraints, operands, side_effect=True)


def mbarrier(exporter: Exporter, op: nvvm.MbarrierOp) -> LLVM:
    return exporter.offset(exporter[op.barriers].pointer, exporter[op.number], I64)


def _shared(exporter: Exporter, pointer: LLVM) -> LLVM:
    return exporter.builder.ptrtoint(pointer, I32)


@rules(nvvm.MbarrierArriveOp)
def _arrive(exporter: Exporter, op: nvvm.MbarrierArriveOp) -> None:
    barrier = _shared(exporter, mbarrier(exporter, op))
    if op.size is None:
        _instruction(exporter, "mbarrier.arrive.shared.b64 _, [$0]", barrier)
    else:
        text = "mbarrier.arrive.expect_tx.shared.b64 _, [$0], $1"
        _instruction(exporter, text, barrier, exporter[op.size])


@rules(nvvm.MbarrierWaitOp)
def _wait(exporter: Exporter, op: nvvm.MbarrierWaitOp) -> None:
    operands = _shared(exporter, mbarrier(exporter, op)), exporter[op.parity]
    text = "mbarrier.try_wait.parity.shared.b64 $0, [$1], $2"
    exporter.spin_until(lambda: _instruction(exporter, text, *operands, result=I1))


@rules(nvvm.BulkLoadOp)
def _bulk_load(exporter: Exporter, op: nvvm.BulkLoadOp) -> None:
    builder, source = exporter.builder, exporter[op.source]
    itemsize = types.bytes_of(types.element_of(op.source.type))
    _instruction(
        exporter,
        f"cp.async.bulk.{_LOAD} [$0], [$1], $2, [$3]",
        _shared(exporter, exporter[op.destination].pointer),
        source.pointer,
        builder.mul(builder.trunc(source.shape[0], I32), I32(itemsize)),
        _shared(exporter, mbarrier(exporter, op)),
    )


@rules(nvvm.TensorLoadOp)
def _tensor_load(exporter: Exporter, op: nvvm.TensorLoadOp) -> None:
    places = ", ".join(f"${3 + axis}" for axis in range(len(op.origin)))
    _instruction(
        exporter,
        f"cp.async.bulk.tensor.{len(op.origin)}d.{_LOAD} [$0], [$1, {{{places}}}], [$2]",
        _shared(exporter, exporter[op.destination].pointer),
        exporter[op.map],
        _shared(exporter, mbarrier(exporter, op)),
        *(exporter[each] for each in reversed(op.origin)),
    )


@rules(nvvm.ProxyFenceOp)
def _proxy_fence(exporter: Exporter, op: nvvm.ProxyFenceOp) -> None:
    _instruction(exporter, "fence.proxy.async" + (".shared::cta" if op.is_global is None else ""))


@rules(nvvm.SetRegistersOp)
def _set_registers(exporter: Exporter, op: nvvm.SetRegistersOp) -> None:
    name = f"llvm.nvvm.setmaxnreg.{op.direction.data}.sync.aligned.u32"
    exporter.call(name, VOID, I32(op.count.value.data))
