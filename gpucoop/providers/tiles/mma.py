"""A product by any number of warps, each of which takes both operands through its registers."""

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import array_of
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.tracer import emit_plain
from gpucoop.builder.values import Value, number_of
from gpucoop.dialects import nvvm
from gpucoop.dialects.nvvm.matrices import OPERAND_KINDS
from gpucoop.dialects.tile.arithmetic import MatmulOp, matrix_of
from gpucoop.dialects.tile.layouts import PRODUCT_RUN, QUAD, TileType, operand_run, type_of_tile
from gpucoop.providers.provider import Provider
from gpucoop.providers.tiles import fragments
from gpucoop.providers.tiles.accesses import load_registers
from gpucoop.providers.tiles.fragments import Rows, in_runs
from gpucoop.target import Target

_REGISTERS_A_STEP = 2


def obstacle(target: Target) -> str | None:
    return None if target.has_mma else f"it needs sm_80 or later; the target is {target.name}"


class Mma(Provider[MatmulOp]):
    name = "mma"

    def refusal(self, op: MatmulOp, target: Target) -> str | None:
        return obstacle(target)

    def emit(self, op: MatmulOp, target: Target) -> list[SSAValue]:
        type_, ((_, depth), element) = type_of_tile(op.result), matrix_of(op.left)
        run, right = operand_run(element), array_of(op.right)
        step = _REGISTERS_A_STEP * QUAD * run
        zeros = [[dtypes.from_ir(type_.element)(0)] * len(type_.column_offsets)] * len(
            type_.row_offsets
        )
        sums = [
            in_runs(row, PRODUCT_RUN)
            for row in (fragments.registers_of(op.addend) if op.addend else zeros)
        ]
        # The right operand is laid out as a left one that each warp holds by itself.
        slab = TileType((16, step), element, 1, run)
        for start in range(0, depth, step):
            left = _left_step(op, start, step)
            for first in range(0, type_.shape[1], slab.shape[0]):
                for turn, column in enumerate(
                    load_registers(slab, right, first, start), first // 8
                ):
                    for row in range(0, len(left), 2):
                        old = sums[row][turn] + sums[row + 1][turn]
                        new = _multiply(OPERAND_KINDS[element], left[row : row + 2], column, old)
                        sums[row][turn], sums[row + 1][turn] = in_runs(new, PRODUCT_RUN)
        return [fragments.pack(type_, [pair for row in sums for pair in row])]


def _left_step(op: MatmulOp, start: int, step: int) -> Rows:
    if isinstance(op.left.type, TileType):
        first = start // step * _REGISTERS_A_STEP
        return [row[first:][:_REGISTERS_A_STEP] for row in fragments.registers_of(op.left)]
    (rows, _), element = matrix_of(op.left)
    slab = TileType((rows, step), element, type_of_tile(op.result).warps, operand_run(element))
    return load_registers(
        slab, array_of(op.left), fragments.first_row_of_warp(Group(op.group_type)), start
    )


def _multiply(kind: str, left: Rows, right: list[Value], sums: list[Value]) -> list[Value]:
    """16 rows times 8 columns. For float64 that takes four instructions."""
    if kind != "f64":
        words = [
            each.view(dtypes.int32) for pair in (*zip(*left, strict=True), right) for each in pair
        ]
        return _mma(kind, words, sums)
    halves = in_runs(sums, PRODUCT_RUN)
    for turn, factor in enumerate(right):
        halves = [
            _mma(kind, [row[turn], factor], half) for row, half in zip(left, halves, strict=True)
        ]
    return halves[0] + halves[1]


def _mma(kind: str, factors: list[Value], sums: list[Value]) -> list[Value]:
    operands, results = [each.ssa for each in factors + sums], [each.ssa.type for each in sums]
    return list(
        map(number_of, emit_plain(nvvm.MmaOp, operands, results, kind=StringAttr(kind)).results)
    )
