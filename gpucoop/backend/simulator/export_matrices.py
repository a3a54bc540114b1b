"""The CPU meaning of the instructions of the tensor cores. Python does the multiplying."""

from collections.abc import Sequence

from xdsl.ir import Operation

from gpucoop.backend.export.exporter import F32, I16, I32, I64, LLVM, VOID, Rules, scalar_type
from gpucoop.backend.export.memory import address
from gpucoop.backend.export.swizzles import descriptors
from gpucoop.backend.interface import SiteKind
from gpucoop.backend.simulator.exporter import SimulatorExporter
from gpucoop.backend.simulator.layout import Product
from gpucoop.backend.simulator.races.state import Access
from gpucoop.dialects import nvvm, types
from gpucoop.target import WARP_SIZE, WARPGROUP_SIZE, WGMMA_ROWS, WIDEST_ACCESS_BYTES

rules = Rules()


def _halves(exporter: SimulatorExporter, op: nvvm.MatricesOp, access: Access) -> list[LLVM]:
    """The addresses of the lower and the upper half of each of this lane's four words."""
    builder, lane = exporter.builder, exporter.of_thread("lane", I32)
    named = address(exporter, op.array, op.indices)
    exporter.races.access(op, op.array, named, WIDEST_ACCESS_BYTES, access)
    exporter.sync_lanes(op, I32(-1), exporter.shared_address(named))
    quad, first = builder.udiv(lane, I32(4)), builder.mul(builder.urem(lane, I32(4)), I32(2))

    def of_half(matrix: int, half: int) -> LLVM:
        place = quad, builder.add(first, I32(half))
        row, column = place if op.transposes is None else place[::-1]
        start = exporter.offered_by(builder.add(row, I32(8 * matrix)))
        return exporter.offset(exporter.offset(exporter.shared_base(), start), column, I16)

    return [of_half(matrix, half) for matrix in range(4) for half in (0, 1)]


@rules(nvvm.LoadMatricesOp)
def _load_matrices(exporter: SimulatorExporter, op: nvvm.LoadMatricesOp) -> list[LLVM]:
    builder, places = exporter.builder, _halves(exporter, op, Access.READS)
    if op.transposes is None:
        return [builder.load(each, typ=I32) for each in places[::2]]
    halves = [builder.zext(builder.load(each, typ=I16), I32) for each in places]
    return [_joined(exporter, *halves[n : n + 2]) for n in range(0, len(halves), 2)]


@rules(nvvm.StoreMatricesOp)
def _store_matrices(exporter: SimulatorExporter, op: nvvm.StoreMatricesOp) -> None:
    builder = exporter.builder
    for n, place in enumerate(_halves(exporter, op, Access.WRITES)):
        half = builder.lshr(exporter[op.words[n // 2]], I32(n % 2 * 16))
        builder.store(builder.trunc(half, I16), place)
    exporter.sync_lanes(op, I32(-1), I32(0))  # A lane answers for a row that others have written.


@rules(nvvm.MmaOp)
def _mma(exporter: SimulatorExporter, op: nvvm.MmaOp) -> list[LLVM]:
    fragments, count = exporter.operands(op), len(op.sums)
    _put(exporter, 0, [*fragments[-count:], *fragments[:-count]])
    return _to_tensor_cores(exporter, op, "mma", op.kind.data)


@rules(nvvm.WgmmaOp)
def _wgmma(exporter: SimulatorExporter, op: nvvm.WgmmaOp) -> list[LLVM]:
    builder, count = exporter.builder, len(op.sums)
    rank = builder.urem(exporter.of_thread("index", I32), I32(WARPGROUP_SIZE))
    arrays = op.left[0] if op.has_shared_left else op.right, op.right
    orders = (types.is_transposed(types.type_of_array(each)) for each in arrays)
    shape = [I32(int(n)) for n in (2 * count, op.steps.value.data, op.has_shared_left, *orders)]
    _put(exporter, 0, [exporter[each] for each in op.addends] or [F32(0)] * count)
    _put(exporter, Product.SHAPE, [*shape, builder.udiv(rank, I32(WARP_SIZE))])
    _put(exporter, Product.RIGHT, descriptors(exporter, op, op.right))
    exporter.races.operand_of_product(op, op.right, range(2 * count))
    if op.has_shared_left:
        exporter.races.operand_of_product(op, op.left[0], range(WGMMA_ROWS))
        _put(exporter, Product.LEFT, descriptors(exporter, op, op.left[0]))
    else:
        _put(exporter, Product.LEFT, [exporter[each] for each in op.left])
    return _to_tensor_cores(exporter, op, "wgmma", op.kind)


@rules(nvvm.WgmmaWaitOp)
def _wait(exporter: SimulatorExporter, op: nvvm.WgmmaWaitOp) -> list[LLVM]:
    _put(exporter, 0, exporter.operands(op))
    _put(exporter, Product.WAIT, [I32(len(op.sums)), I32(op.left_pending)])
    return _to_tensor_cores(exporter, op, "wgmma wait")


def _put(exporter: SimulatorExporter, word: int, values: Sequence[LLVM]) -> None:
    first = exporter.offset(exporter.fragments, int(word), I32)
    for position, value in enumerate(values):
        exporter.builder.store(value, exporter.offset(first, position, value.type))


def _to_tensor_cores(
    exporter: SimulatorExporter, op: Operation, instruction: SiteKind, kind: str = ""
) -> list[LLVM]:
    """Has Python run the instruction on what the warp has put down, and gives the results."""
    sites = exporter.add_site(op, "collective"), exporter.add_site(op, instruction, kind)
    exporter.call("gpucoop_multiply", VOID, exporter.thread, exporter.fragments, *map(I64, sites))
    return [
        exporter.builder.load(exporter.offset(exporter.fragments, n, type_), typ=type_)
        for n, type_ in enumerate(map(scalar_type, op.result_types))
    ]


def _joined(exporter: SimulatorExporter, low: LLVM, high: LLVM) -> LLVM:
    builder = exporter.builder
    return builder.or_(builder.and_(low, I32(0xFFFF)), builder.shl(high, I32(16)))


@rules(nvvm.PairOp)
def _pair(exporter: SimulatorExporter, op: nvvm.PairOp) -> LLVM:
    return _joined(exporter, *exporter.operands(op))


@rules(nvvm.OpaqueOp)
def _opaque(exporter: SimulatorExporter, op: nvvm.OpaqueOp) -> LLVM:
    return exporter[op.value]


@rules(nvvm.MoveIfOp)
def _move_if(exporter: SimulatorExporter, op: nvvm.MoveIfOp) -> LLVM:
    return exporter.builder.select(*exporter.operands(op))
