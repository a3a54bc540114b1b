"""A product by any number of warps, each of which takes both operands through its registers."""

from collections.abc import Iterator
from functools import partial

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import array_of
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.tracer import emit_plain
from gpucoop.builder.values import Value, number_of
from gpucoop.builder.vectors import reinterpret
from gpucoop.dialects import nvvm, types
from gpucoop.dialects.nvvm.matrices import operand_kind
from gpucoop.dialects.tile.arithmetic import MatmulOp, matrix_of
from gpucoop.dialects.tile.layouts import (
    PRODUCT_RUN,
    QUAD,
    WARP_ROWS,
    TileType,
    operand_run,
    type_of_tile,
)
from gpucoop.providers.provider import Provider
from gpucoop.providers.tiles import fragments
from gpucoop.providers.tiles.accesses import load_registers
from gpucoop.providers.tiles.fragments import Rows, in_runs
from gpucoop.providers.tiles.places import Place
from gpucoop.target import Target

_REGISTERS_A_STEP = 2


def why_unsupported(target: Target) -> str | None:
    return None if target.has_mma else f"it needs sm_80 or later; the target is {target.name}"


class Mma(Provider[MatmulOp]):
    name = "mma"

    def why_unsupported(self, op: MatmulOp, target: Target) -> str | None:
        return why_unsupported(target)

    def is_fallback(self, op: MatmulOp, target: Target) -> bool:
        return target.has_wgmma and types.bits_of(types.element_of(op.right.type)) < 64

    def emit(self, op: MatmulOp, target: Target) -> list[SSAValue]:
        type_, ((_, k), element) = type_of_tile(op.result), matrix_of(op.left)
        step, kind = (
            _REGISTERS_A_STEP * QUAD * operand_run(element),
            operand_kind(element, op.unsigned),
        )
        multiply = (
            partial(_multiply_float8, element)
            if types.is_float8(element)
            else partial(_multiply, kind)
        )
        sums = [in_runs(row, PRODUCT_RUN) for row in _addends(op)]
        for start in range(0, k, step):
            left = _left_step(op, start, step)
            for n_step, right in enumerate(_right_step(op, start, step)):
                for row in range(0, len(left), 2):
                    old = sums[row][n_step] + sums[row + 1][n_step]
                    new = multiply(left[row : row + 2], right, old)
                    sums[row][n_step], sums[row + 1][n_step] = in_runs(new, PRODUCT_RUN)
        return [fragments.pack(type_, [pair for row in sums for pair in row])]


def _addends(op: MatmulOp) -> Rows:
    if op.addend is not None:
        return fragments.registers_of(op.addend)
    type_ = type_of_tile(op.result)
    zeros = [dtypes.from_ir(type_.element)(0)] * len(type_.column_offsets)
    return [zeros] * len(type_.row_offsets)


def _left_step(op: MatmulOp, start: int, step: int) -> Rows:
    if isinstance(op.left.type, TileType):
        first = start // step * _REGISTERS_A_STEP
        return [row[first:][:_REGISTERS_A_STEP] for row in fragments.registers_of(op.left)]
    (rows, _), element = matrix_of(op.left)
    slab = TileType((rows, step), element, type_of_tile(op.result).warps, operand_run(element))
    return load_registers(slab, Place(array_of(op.left), 0, start, Group(op.group_type)))


def _right_step(op: MatmulOp, start: int, step: int) -> Iterator[list[Value]]:
    """The right operand for each 8 columns of the result, loaded like a warp's left operand."""
    (rows, _), element = matrix_of(op.right)
    slab = TileType((WARP_ROWS, step), element, 1, operand_run(element))
    for first in range(0, rows, WARP_ROWS):
        yield from load_registers(slab, Place(array_of(op.right), first, start))


def _multiply(kind: str, left: Rows, right: list[Value], sums: list[Value]) -> list[Value]:
    """Multiplies 16 rows by 8 columns. For float64 that takes four instructions."""
    if kind != "f64":
        registers = [each for pair in zip(*left, strict=True) for each in pair] + right
        return _mma(kind, [each.view(dtypes.int32) for each in registers], sums)
    halves = in_runs(sums, PRODUCT_RUN)
    for k_step, factor in enumerate(right):
        halves = [
            _mma(kind, [row[k_step], factor], half) for row, half in zip(left, halves, strict=True)
        ]
    return halves[0] + halves[1]


def _multiply_float8(
    element: Attribute, left: Rows, right: list[Value], sums: list[Value]
) -> list[Value]:
    """As float16, which holds them all. Both operands take their columns in the same new order."""

    def widened(word: Value) -> list[Value]:
        items = reinterpret([word], dtypes.from_ir(element))
        return reinterpret([each.astype(dtypes.float16) for each in items], dtypes.int32)

    for n, factor in enumerate(right):
        sums = _multiply("f16", [widened(row[n]) for row in left], widened(factor), sums)
    return sums


def _mma(kind: str, factors: list[Value], sums: list[Value]) -> list[Value]:
    operands, results = [each.ssa for each in factors + sums], [each.ssa.type for each in sums]
    op = emit_plain(nvvm.MmaOp, operands, results, kind=StringAttr(kind))
    return list(map(number_of, op.results))
