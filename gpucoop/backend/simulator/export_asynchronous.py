"""The CPU meaning of mbarriers and of asynchronous copies. Python moves the data."""

import math
from functools import reduce
from itertools import product

from xdsl.ir import Operation

from gpucoop.backend.export.exporter import I1, I32, I64, LLVM, VOID, Rules
from gpucoop.backend.export.memory import address
from gpucoop.backend.interface import SiteKind
from gpucoop.backend.simulator.exporter import SimulatorExporter
from gpucoop.backend.simulator.races.state import Access
from gpucoop.dialects import nvvm, types
from gpucoop.dialects.tensor_maps import box_of

rules = Rules()

_SITE_KINDS: dict[type[Operation], SiteKind] = {
    nvvm.BulkLoadOp: "bulk load",
    nvvm.TensorLoadOp: "tensor load",
    nvvm.CopyAsyncOp: "cp async",
    nvvm.AwaitCopiesOp: "await copies",
    nvvm.TensorStoreOp: "tensor store",
    nvvm.AwaitStoresOp: "await stores",
}


def _mbarrier_words(exporter: SimulatorExporter, op: nvvm.MbarrierOp) -> tuple[LLVM, LLVM]:
    """The addresses of an mbarrier's arrivals, and of the number that it waits for."""
    arrivals = exporter.offset(exporter[op.barriers].pointer, exporter[op.number], I64)
    return arrivals, exporter.offset(arrivals, 1, I32)


@rules(nvvm.MbarrierInitOp)
def _mbarrier_init(exporter: SimulatorExporter, op: nvvm.MbarrierInitOp) -> None:
    arrivals, expected = _mbarrier_words(exporter, op)
    exporter.builder.store(I32(0), arrivals)
    exporter.builder.store(exporter[op.threads], expected)


@rules(nvvm.MbarrierSyncOp)
def _mbarrier_sync(exporter: SimulatorExporter, op: nvvm.MbarrierSyncOp) -> None:
    arrivals, expected = _mbarrier_words(exporter, op)
    threads = exporter.builder.load(expected, typ=I32)
    with exporter.races.mbarrier_sync(arrivals, threads):
        exporter.wait_at(op, arrivals, threads)


def _in_each_block(
    exporter: SimulatorExporter, op: nvvm.MbarrierArriveOp | nvvm.TensorLoadOp, pointer: LLVM
) -> list[LLVM]:
    """The same place in the shared memory of each block that the op reaches."""
    if op.multicast is None:
        return [pointer]
    return [exporter.in_block(I64(n), pointer) for n in range(math.prod(exporter.function.cluster))]


def _arrive_at(exporter: SimulatorExporter, barrier: LLVM, size: LLVM) -> None:
    exporter.races.release(barrier)
    exporter.call("gpucoop_arrive", VOID, exporter.thread, barrier, size)


@rules(nvvm.MbarrierArriveOp)
def _arrive(exporter: SimulatorExporter, op: nvvm.MbarrierArriveOp) -> None:
    size = I32(0) if op.size is None else exporter[op.size]
    arrives = I1(1)
    if op.by_warp is not None:
        with exporter.races.warp_barrier(I32(-1)):
            exporter.sync_lanes(op, I32(-1), I32(0))
        arrives = exporter.builder.icmp_unsigned("==", exporter.of_thread("lane"), I64(0))
    with exporter.builder.if_then(arrives):
        for barrier in _in_each_block(exporter, op, _mbarrier_words(exporter, op)[0]):
            _arrive_at(exporter, barrier, size)


@rules(nvvm.MbarrierWaitOp)
def _wait(exporter: SimulatorExporter, op: nvvm.MbarrierWaitOp) -> None:
    site, barrier = I64(exporter.add_site(op, "wait")), _mbarrier_words(exporter, op)[0]
    exporter.call("gpucoop_wait", VOID, exporter.thread, barrier, exporter[op.parity], site)
    exporter.races.acquire(barrier, exporter[op.parity])


def _to_tma(exporter: SimulatorExporter, op: Operation, barrier: LLVM, *what: LLVM) -> None:
    for position, word in enumerate([barrier, *what]):
        exporter.builder.store(word, exporter.offset(exporter.in_machine("values"), position, I64))
    is_expected = isinstance(op, nvvm.TensorLoadOp) and op.expected is not None
    site = exporter.add_site(op, "expected load" if is_expected else _SITE_KINDS[type(op)])
    exporter.call("gpucoop_start_load", VOID, exporter.thread, barrier, I64(site))


def _start_load(
    exporter: SimulatorExporter,
    op: nvvm.BulkLoadOp | nvvm.TensorLoadOp,
    barrier: LLVM,
    *what: LLVM,
) -> None:
    """Start a TMA load. To the race checker the thread writes the data now, and then arrives."""
    exporter.races.access(op, op.destination, what[0], what[1], Access.WRITES)
    exporter.races.release(barrier)
    _to_tma(exporter, op, barrier, *what)


@rules(nvvm.BulkLoadOp)
def _bulk_load(exporter: SimulatorExporter, op: nvvm.BulkLoadOp) -> None:
    source, itemsize = exporter[op.source], types.bytes_of(types.element_of(op.source.type))
    size = exporter.builder.mul(source.shape[0], I64(itemsize))
    barrier = _mbarrier_words(exporter, op)[0]
    _start_load(exporter, op, barrier, exporter[op.destination].pointer, size, source.pointer)


@rules(nvvm.TensorLoadOp)
def _tensor_load(exporter: SimulatorExporter, op: nvvm.TensorLoadOp) -> None:
    destination = exporter.offset(exporter[op.destination].pointer, op.bytes.start)
    origin = [exporter.builder.sext(exporter[each], I64) for each in op.origin]
    barriers = _in_each_block(exporter, op, _mbarrier_words(exporter, op)[0])
    for barrier, place in zip(barriers, _in_each_block(exporter, op, destination), strict=True):
        report = _start_load if op.expected is None else _to_tma
        report(exporter, op, barrier, place, I64(len(op.bytes)), exporter[op.map], *origin)


@rules(nvvm.TensorStoreOp)
def _tensor_store(exporter: SimulatorExporter, op: nvvm.TensorStoreOp) -> None:
    """Start a TMA store. To the race checker the thread reads and writes all of it now."""
    source, size = exporter[op.source].pointer, types.bytes_of(op.source.type)
    origin = [exporter.builder.sext(exporter[each], I64) for each in op.origin]
    exporter.races.access(op, op.source, source, size, Access.READS)
    _report_rows(exporter, op, origin)
    _to_tma(exporter, op, exporter.thread, source, I64(size), exporter[op.map], *origin)


def _report_rows(exporter: SimulatorExporter, op: nvvm.TensorStoreOp, origin: list[LLVM]) -> None:
    builder, array, tile = exporter.builder, exporter[op.array], types.type_of_array(op.source)
    (*sides, columns), itemsize = box_of(tile, len(origin)), types.bytes_of(tile.element_type)
    count = exporter.overloaded("smin", builder.sub(array.shape[-1], origin[-1]), I64(columns))
    for steps in product(*map(range, sides)):
        index = [builder.add(a, I64(b)) for a, b in zip(origin, (*steps, 0), strict=True)]
        tests = [builder.icmp_unsigned("<", *pair) for pair in zip(index, array.shape, strict=True)]
        with builder.if_then(reduce(builder.and_, tests)):
            start = builder.mul(
                reduce(builder.add, map(builder.mul, index, array.strides)), I64(itemsize)
            )
            pointer, size = exporter.offset(array.pointer, start), builder.mul(count, I64(itemsize))
            exporter.races.access(op, op.array, pointer, size, Access.WRITES)


@rules(nvvm.AwaitStoresOp)
def _await_stores(exporter: SimulatorExporter, op: nvvm.AwaitStoresOp) -> None:
    _to_tma(exporter, op, exporter.thread, I64(int(op.only_reads is None)))


@rules(nvvm.CopyAsyncOp)
def _copy_async(exporter: SimulatorExporter, op: nvvm.CopyAsyncOp) -> None:
    """Start a `cp.async`, which belongs to its thread until it is given a barrier."""
    destination = address(exporter, op.destination, op.place)
    source = address(exporter, op.source, op.origin)
    exporter.races.access(op, op.destination, destination, op.size.value.data, Access.WRITES)
    present = exporter.builder.zext(exporter[op.present], I64)
    _to_tma(exporter, op, exporter.thread, destination, I64(op.size.value.data), source, present)


@rules(nvvm.AwaitCopiesOp)
def _await_copies(exporter: SimulatorExporter, op: nvvm.AwaitCopiesOp) -> None:
    barrier = _mbarrier_words(exporter, op)[0]
    _to_tma(exporter, op, barrier, exporter.thread)
    if op.arrives is not None:
        _arrive_at(exporter, barrier, I32(0))
