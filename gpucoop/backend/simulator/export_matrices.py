"""The CPU meaning of the instructions of the tensor cores. Python does the multiplying."""

from collections.abc import Sequence

from gpucoop.backend.export.exporter import F32, I32, I64, LLVM, VOID, Rules
from gpucoop.backend.export.memory import address
from gpucoop.backend.export.swizzles import descriptors
from gpucoop.backend.interface import SiteKind
from gpucoop.backend.simulator.exporter import SimulatorExporter
from gpucoop.backend.simulator.layout import Product
from gpucoop.backend.simulator.races.state import Access
from gpucoop.dialects import nvvm
from gpucoop.dialects.nvvm.matrices import BYTE_KINDS
from gpucoop.target import WARP_SIZE, WARPGROUP_SIZE, WGMMA_ROWS, WIDEST_ACCESS_BYTES

rules = Rules()


@rules(nvvm.LoadMatricesOp)
def _load_matrices(exporter: SimulatorExporter, op: nvvm.LoadMatricesOp) -> list[LLVM]:
    builder, lane = exporter.builder, exporter.of_thread("lane", I32)
    named = address(exporter, op.array, op.indices)
    exporter.races.access(op, op.array, named, WIDEST_ACCESS_BYTES, Access.READS)
    exporter.sync_lanes(op, I32(-1), exporter.shared_address(named))
    row, word = builder.udiv(lane, I32(4)), builder.urem(lane, I32(4))
    own = exporter.offset(exporter.shared_base(), word, I32)
    starts = (exporter.offered_by(builder.add(row, I32(8 * matrix))) for matrix in range(4))
    return [builder.load(exporter.offset(own, start), typ=I32) for start in starts]


@rules(nvvm.MmaOp)
def _mma(exporter: SimulatorExporter, op: nvvm.MmaOp) -> list[LLVM]:
    fragments, count = exporter.operands(op), len(op.sums)
    _put(exporter, 0, [*fragments[-count:], *fragments[:-count]])
    return _multiply(exporter, op, op.kind.data, fragments[-1].type)


@rules(nvvm.WgmmaOp)
def _start(exporter: SimulatorExporter, op: nvvm.WgmmaOp) -> list[None]:
    """Export nothing yet: shared memory is read as late as can be, which is at the wait."""
    return [None] * len(op.sums)


@rules(nvvm.WgmmaWaitOp)
def _wait(exporter: SimulatorExporter, op: nvvm.WgmmaWaitOp) -> list[LLVM]:
    return [each for product in op.products for each in _wgmma(exporter, product)]


def _wgmma(exporter: SimulatorExporter, op: nvvm.WgmmaOp) -> list[LLVM]:
    builder, count = exporter.builder, len(op.sums)
    rank = builder.urem(exporter.of_thread("index", I32), I32(WARPGROUP_SIZE))
    shape = map(I32, (2 * count, op.steps.value.data, int(op.has_shared_left)))
    _put(exporter, 0, [exporter[each] for each in op.addends] or [F32(0)] * count)
    _put(exporter, Product.SHAPE, [*shape, builder.udiv(rank, I32(WARP_SIZE))])
    _put(exporter, Product.RIGHT, descriptors(exporter, op, op.right))
    exporter.races.operand_of_product(op, op.right, range(2 * count))
    if op.has_shared_left:
        exporter.races.operand_of_product(
            op, op.left[0], range(op.first_row, op.first_row + WGMMA_ROWS)
        )
        _put(exporter, Product.LEFT, descriptors(exporter, op, op.left[0], op.first_row))
    else:
        _put(exporter, Product.LEFT, [exporter[each] for each in op.left])
    return _multiply(exporter, op, op.kind, I32 if op.kind in BYTE_KINDS else F32)


def _put(exporter: SimulatorExporter, word: int, values: Sequence[LLVM]) -> None:
    first = exporter.offset(exporter.fragments, int(word), I32)
    for position, value in enumerate(values):
        exporter.builder.store(value, exporter.offset(first, position, value.type))


def _multiply(
    exporter: SimulatorExporter, op: nvvm.MmaOp | nvvm.WgmmaOp, kind: str, type_: LLVM
) -> list[LLVM]:
    instruction: SiteKind = "mma" if isinstance(op, nvvm.MmaOp) else "wgmma"
    sites = exporter.add_site(op, "collective"), exporter.add_site(op, instruction, kind)
    exporter.call("gpucoop_multiply", VOID, exporter.thread, exporter.fragments, *map(I64, sites))
    places = (exporter.offset(exporter.fragments, n, type_) for n in range(len(op.sums)))
    return [exporter.builder.load(place, typ=type_) for place in places]


@rules(nvvm.PairOp)
def _pair(exporter: SimulatorExporter, op: nvvm.PairOp) -> LLVM:
    builder, (low, high) = exporter.builder, exporter.operands(op)
    return builder.or_(builder.and_(low, I32(0xFFFF)), builder.shl(high, I32(16)))


@rules(nvvm.MoveIfOp)
def _move_if(exporter: SimulatorExporter, op: nvvm.MoveIfOp) -> LLVM:
    return exporter.builder.select(*exporter.operands(op))
