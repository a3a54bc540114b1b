"""A product by a warpgroup, whose tensor cores read shared memory themselves."""

from xdsl.dialects.builtin import IntegerAttr, f64
from xdsl.ir import Attribute, SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.tracer import emit, emit_plain
from gpucoop.builder.values import Value, number_of
from gpucoop.dialects import nvvm, types
from gpucoop.dialects.tile.arithmetic import STEP_BYTES, MatmulOp, matrix_of
from gpucoop.dialects.tile.layouts import PRODUCT_RUN, TileType, type_of_tile
from gpucoop.providers.provider import Provider
from gpucoop.providers.tiles import fragments
from gpucoop.providers.tiles.fragments import Rows, in_runs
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
        if op.group_type.size != WARPGROUP_SIZE:
            return f"it needs a group of {WARPGROUP_SIZE} threads; got {op.group_type.size}"
        if type_of_tile(op.result).shape[1] > MOST_WGMMA_COLUMNS or _steps(op) > MOST_WGMMA_STEPS:
            most = f"{MOST_WGMMA_COLUMNS} rows of {MOST_WGMMA_STEPS * STEP_BYTES} bytes"
            return f"its right operand has at most {most}"
        return None

    def emit(self, op: MatmulOp, target: Target) -> list[SSAValue]:
        type_ = type_of_tile(op.result)
        rows, count = type_.shape[0], type_.shape[1] // 2
        starts = range(0, rows, WGMMA_ROWS)
        is_shared = not isinstance(op.left.type, TileType)
        lefts = [[op.left]] * len(starts) if is_shared else _interleaved(op.left, 1, dtypes.int32)
        addends = (
            _interleaved(op.addend, PRODUCT_RUN, dtypes.from_ir(type_.element))
            if op.addend
            else [[]] * len(starts)
        )
        started: list[SSAValue] = []
        for row, left, addend in zip(starts, lefts, addends, strict=True):
            first = IntegerAttr(row, 64) if is_shared and row else None
            properties = {"steps": IntegerAttr(_steps(op), 64), "row": first}
            product = nvvm.WgmmaOp.build(
                operands=[left, op.right, addend],
                result_types=[[type_.element] * count],
                properties=properties,
                attributes={"unsigned": op.unsigned},
            )
            started += emit(product).sums
        wait = emit_plain(nvvm.WgmmaWaitOp, started, [each.type for each in started])
        sums = list(map(number_of, wait.results))
        registers = [row for m_tile in in_runs(sums, count) for row in _deinterleaved(m_tile)]
        return [fragments.pack(type_, registers)]


def _steps(op: MatmulOp) -> int:
    (_, k), element = matrix_of(op.left)
    return k * types.bytes_of(element) // STEP_BYTES


def _interleaved(tile: SSAValue, run: int, dtype: dtypes.DType) -> list[list[SSAValue]]:
    """Each m-tile's registers as wgmma takes them: runs of its upper and lower row in turn."""
    starts = in_runs([in_runs(row, run) for row in fragments.registers_of(tile)], 2)
    return [
        [each.view(dtype).ssa for a, b in zip(*m_tile, strict=True) for each in a + b]
        for m_tile in starts
    ]


def _deinterleaved(sums: list[Value]) -> Rows:
    runs = in_runs(sums, PRODUCT_RUN)
    return [[each for run in runs[half::2] for each in run] for half in (0, 1)]
