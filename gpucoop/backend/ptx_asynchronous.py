"""Exports the instructions of warp specialization and of asynchronous copies for the GPU."""

import math

from gpucoop.backend.export.exporter import I1, I32, I64, LLVM, VOID, Exporter, Rules
from gpucoop.backend.export.memory import address
from gpucoop.backend.inline_asm import instruction, listed
from gpucoop.dialects import nvvm, types
from gpucoop.target import WIDEST_ACCESS_BYTES

rules = Rules()

_PAUSE_NANOSECONDS = 20


def _load(exporter: Exporter) -> str:
    """The suffix of a TMA load. `shared::cta` needs PTX 8.6; `cluster` is very slow on sm_120."""
    space = "cta" if exporter.target.ptx_version >= 86 else "cluster"
    return f"shared::{space}.global.mbarrier::complete_tx::bytes"


def mbarrier(exporter: Exporter, op: nvvm.MbarrierOp) -> LLVM:
    return exporter.offset(exporter[op.barriers].pointer, exporter[op.number], I64)


def _barrier(exporter: Exporter, op: nvvm.MbarrierOp) -> LLVM:
    return exporter.shared_address(mbarrier(exporter, op))


@rules(nvvm.MbarrierArriveOp)
def _arrive(exporter: Exporter, op: nvvm.MbarrierArriveOp) -> None:
    if op.size is not None:
        text = "mbarrier.arrive.expect_tx.shared.b64 _, [$0], $1"
        instruction(exporter, text, _barrier(exporter, op), exporter[op.size])
        return
    # It is all in one piece, so that no register has to keep the lane or a peer's address.
    steps, guard = [], ""
    if op.by_warp is not None:
        steps, guard = [".reg .pred p", "bar.warp.sync -1", _election(exporter)], "@p "
    if op.multicast is None:
        steps.append(f"{guard}mbarrier.arrive.shared.b64 _, [$0]")
    else:
        steps.append(".reg .b32 peer")
        for block in range(math.prod(exporter.function.cluster)):
            steps.append(f"mapa.shared::cluster.u32 peer, $0, {block}")
            steps.append(f"{guard}mbarrier.arrive.shared::cluster.b64 _, [peer]")
    text = f"{{ {'; '.join(steps)}; }}" if len(steps) > 1 else steps[0]
    instruction(exporter, text, _barrier(exporter, op))


def _election(exporter: Exporter) -> str:
    """Sets the predicate `p` in one lane of a warp."""
    if exporter.target.has_tma:
        return "elect.sync _|p, -1"
    return ".reg .b32 lane; mov.u32 lane, %laneid; setp.eq.u32 p, lane, 0"


@rules(nvvm.MbarrierWaitOp)
def _wait(exporter: Exporter, op: nvvm.MbarrierWaitOp) -> None:
    operands = _barrier(exporter, op), exporter[op.parity]
    can_suspend = exporter.target.has_tma
    text = f"mbarrier.{'try' if can_suspend else 'test'}_wait.parity.shared.b64 $0, [$1], $2"
    if not can_suspend:  # A warp that spins would take issue slots from those that work.
        text += f"; @!$0 nanosleep.u32 {_PAUSE_NANOSECONDS}"
    exporter.spin_until(lambda: instruction(exporter, text, *operands, results=[I1])[0])


@rules(nvvm.BulkLoadOp)
def _bulk_load(exporter: Exporter, op: nvvm.BulkLoadOp) -> None:
    builder, source = exporter.builder, exporter[op.source]
    itemsize = types.bytes_of(types.element_of(op.source.type))
    instruction(
        exporter,
        f"cp.async.bulk.{_load(exporter)} [$0], [$1], $2, [$3]",
        exporter.shared_address(exporter[op.destination].pointer),
        source.pointer,
        builder.mul(builder.trunc(source.shape[0], I32), I32(itemsize)),
        _barrier(exporter, op),
    )


@rules(nvvm.TensorLoadOp)
def _tensor_load(exporter: Exporter, op: nvvm.TensorLoadOp) -> None:
    if op.expected is not None:
        return
    rank, suffix, mask = len(op.origin), _load(exporter), ""
    if op.multicast is not None:
        suffix = f"{suffix.replace('cta', 'cluster')}.multicast::cluster"
        mask = f", {2 ** math.prod(exporter.function.cluster) - 1}"
    instruction(
        exporter,
        f"cp.async.bulk.tensor.{rank}d.{suffix} [$0], [$1, {listed(3, rank)}], [$2]{mask}",
        exporter.shared_address(exporter.offset(exporter[op.destination].pointer, op.bytes.start)),
        exporter[op.map],
        _barrier(exporter, op),
        *(exporter[each] for each in reversed(op.origin)),
    )


@rules(nvvm.TensorStoreOp)
def _tensor_store(exporter: Exporter, op: nvvm.TensorStoreOp) -> None:
    rank = len(op.origin)
    instruction(
        exporter,
        f"cp.async.bulk.tensor.{rank}d.global.shared::cta.bulk_group [$1, {listed(2, rank)}], [$0]",
        exporter.shared_address(exporter[op.source].pointer),
        exporter[op.map],
        *(exporter[each] for each in reversed(op.origin)),
    )
    instruction(exporter, "cp.async.bulk.commit_group")


@rules(nvvm.AwaitStoresOp)
def _await_stores(exporter: Exporter, op: nvvm.AwaitStoresOp) -> None:
    mode = "" if op.only_reads is None else ".read"
    instruction(exporter, f"cp.async.bulk.wait_group{mode} 0")


@rules(nvvm.CopyAsyncOp)
def _copy_async(exporter: Exporter, op: nvvm.CopyAsyncOp) -> None:
    size = op.size.value.data
    cache = "cg" if size == WIDEST_ACCESS_BYTES else "ca"  # Only the widest can bypass L1.
    instruction(
        exporter,
        f"cp.async.{cache}.shared.global [$0], [$1], {size}, $2",
        exporter.shared_address(address(exporter, op.destination, op.place)),
        address(exporter, op.source, op.origin),
        exporter[op.present],
    )


@rules(nvvm.AwaitCopiesOp)
def _await_copies(exporter: Exporter, op: nvvm.AwaitCopiesOp) -> None:
    mode = "" if op.arrives is None else ".noinc"
    instruction(exporter, f"cp.async.mbarrier.arrive{mode}.shared.b64 [$0]", _barrier(exporter, op))


@rules(nvvm.ProxyFenceOp)
def _proxy_fence(exporter: Exporter, op: nvvm.ProxyFenceOp) -> None:
    instruction(exporter, "fence.proxy.async" + (".shared::cta" if op.is_global is None else ""))


@rules(nvvm.SetRegistersOp)
def _set_registers(exporter: Exporter, op: nvvm.SetRegistersOp) -> None:
    name = f"llvm.nvvm.setmaxnreg.{op.direction.data}.sync.aligned.u32"
    exporter.call(name, VOID, I32(op.count.value.data))
