"""A product by warpgroups, whose tensor cores read shared memory themselves."""

from itertools import repeat

from xdsl.dialects.builtin import IntegerAttr, f64
from xdsl.ir import Attribute, SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import array_of
from gpucoop.builder.assembly import asm
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.instructions import word
from gpucoop.builder.slices import swizzled_view
from gpucoop.builder.tracer import emit, emit_plain
from gpucoop.builder.values import Value, number_of
from gpucoop.dialects import nvvm, types
from gpucoop.dialects.nvvm.matrices import why_wgmma_cannot_read
from gpucoop.dialects.tile.arithmetic import STEP_BYTES, MatmulOp, WaitOp, matrix_of
from gpucoop.dialects.tile.layouts import PRODUCT_RUN, TileType, operand_run, type_of_tile
from gpucoop.providers.provider import Provider
from gpucoop.providers.tiles import fragments
from gpucoop.providers.tiles.accesses import load_registers
from gpucoop.providers.tiles.fragments import Rows, in_runs
from gpucoop.providers.tiles.places import Place
from gpucoop.target import MOST_WGMMA_COLUMNS, MOST_WGMMA_STEPS, WARPGROUP_SIZE, WGMMA_ROWS, Target


def why_unsupported(element: Attribute, target: Target) -> str | None:
    if not target.has_wgmma:
        return f"it needs sm_90a; the target is {target.name}"
    return "wgmma has no float64" if element == f64 else None


class Wgmma(Provider[MatmulOp]):
    name = "wgmma"

    def why_unsupported(self, op: MatmulOp, target: Target) -> str | None:
        if reason := why_unsupported(types.element_of(op.right.type), target):
            return reason
        if op.group_type.size % WARPGROUP_SIZE:
            return f"give it a multiple of {WARPGROUP_SIZE} threads; got {op.group_type.size}"
        if type_of_tile(op.result).shape[1] > MOST_WGMMA_COLUMNS or _steps(op) > MOST_WGMMA_STEPS:
            most = f"{MOST_WGMMA_COLUMNS} rows of {MOST_WGMMA_STEPS * STEP_BYTES} bytes"
            return f"its right operand has at most {most}; multiply by slices of it"
        return why_wgmma_cannot_read(types.type_of_array(op.right))

    def emit(self, op: MatmulOp, target: Target) -> list[SSAValue]:
        type_ = type_of_tile(op.result)
        count, dtype = type_.shape[1] // 2, dtypes.from_ir(type_.element)
        addends = op.addend and _interleaved(fragments.registers_of(op.addend), PRODUCT_RUN, dtype)
        started: list[SSAValue] = []
        for left, addend in zip(_lefts(op), addends or repeat([]), strict=False):
            product = nvvm.WgmmaOp.build(
                operands=[left, op.right, addend],
                result_types=[[type_.element] * count],
                properties={"steps": IntegerAttr(_steps(op), 64)},
                attributes={"unsigned": op.unsigned},
            )
            started += emit(product).sums
        if op.in_flight is None:
            started = _finished(started, 0)
        sums = list(map(number_of, started))
        registers = [row for m_tile in in_runs(sums, count) for row in _deinterleaved(m_tile)]
        return [fragments.pack(type_, registers)]


def wait(op: WaitOp) -> list[SSAValue]:
    pending = op.pending.value.data
    if not op.started:
        _finished([], pending)
    results = []
    for tile in op.started:
        sums = _finished([each.ssa for each in fragments.unpack(tile)], pending)
        results.append(fragments.pack(type_of_tile(tile), [list(map(number_of, sums))]))
    return results


def _finished(sums: list[SSAValue], pending: int) -> list[SSAValue]:
    options = {"pending": IntegerAttr(pending, 64)} if pending else {}
    return list(emit_plain(nvvm.WgmmaWaitOp, sums, [each.type for each in sums], **options).results)


def _lefts(op: MatmulOp) -> list[list[SSAValue]]:
    """The warpgroup's 64 rows of each m-tile: in shared memory, if wgmma can read them there."""
    if isinstance(op.left.type, TileType):
        return _interleaved(fragments.registers_of(op.left), 1, dtypes.int32)
    (shape, element), result, group = (
        matrix_of(op.left),
        type_of_tile(op.result),
        Group(op.group_type),
    )
    if why_wgmma_cannot_read(types.type_of_array(op.left)):
        type_ = TileType(shape, element, result.warps, operand_run(element))
        registers = load_registers(type_, Place(array_of(op.left), 0, 0, group))
        return _interleaved(registers, 1, dtypes.int32)
    own = _warpgroup_in(group) * WGMMA_ROWS if group.count() > WARPGROUP_SIZE else 0
    views = (swizzled_view(op.left, (own + m, 0), (WGMMA_ROWS, shape[1])) for m in result.m_tiles)
    return [[each] for each in views]


@asm("shr.u32")
def _shifted(bits: dtypes.uint32, count: dtypes.uint32) -> dtypes.uint32:  # type: ignore[valid-type]
    return word(bits) >> count


def _warpgroup_in(group: Group) -> Value:
    """LLVM would merge a plain shift with what follows, and hide from ptxas that it is uniform."""
    return word(_shifted(word(group.rank()), WARPGROUP_SIZE.bit_length() - 1))


def _steps(op: MatmulOp) -> int:
    (_, k), element = matrix_of(op.left)
    return k * types.bytes_of(element) // STEP_BYTES


def _interleaved(registers: Rows, run: int, dtype: dtypes.DType) -> list[list[SSAValue]]:
    """Each m-tile's registers as wgmma takes them: runs of its upper and lower row in turn."""
    starts = in_runs([in_runs(row, run) for row in registers], 2)
    return [
        [each.view(dtype).ssa for a, b in zip(*m_tile, strict=True) for each in a + b]
        for m_tile in starts
    ]


def _deinterleaved(sums: list[Value]) -> Rows:
    runs = in_runs(sums, PRODUCT_RUN)
    return [[each for run in runs[half::2] for each in run] for half in (0, 1)]
