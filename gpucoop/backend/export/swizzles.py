"""Where an element of a swizzled array lies, and how such an array is described to wgmma."""

from llvmlite import ir
from xdsl.ir import SSAValue

from gpucoop.backend.export.exporter import I32, I64, LLVM, Exporter
from gpucoop.dialects import nvvm, types
from gpucoop.dialects.swizzles import PERIOD_ROWS, WIDTHS, Panels
from gpucoop.dialects.tile.arithmetic import STEP_BYTES
from gpucoop.target import LINE_BYTES, WIDEST_ACCESS_BYTES

_TRANSPOSED_STEP_ROWS = 16


def _as_it_lies(exporter: Exporter, array: SSAValue, *index: LLVM) -> tuple[Panels, LLVM, LLVM]:
    """The row of an element in the panels, and its byte from the start of the first."""
    builder, type_ = exporter.builder, types.type_of_array(array)
    panels = types.panels_of(type_)
    row, column = (builder.trunc(each, I32) for each in panels.as_it_lies(*index))
    byte = builder.mul(column, I32(types.bytes_of(type_.element_type)))
    return panels, row, builder.add(byte, I32(panels.first_byte)) if panels.first_byte else byte


def _row_start(exporter: Exporter, panels: Panels, row: LLVM, byte: LLVM) -> LLVM:
    builder, width = exporter.builder, I32(panels.width)
    rows_before = builder.add(builder.mul(builder.udiv(byte, width), I32(panels.panel_rows)), row)
    return builder.mul(rows_before, width)


def swizzled_address(exporter: Exporter, array: SSAValue, row: LLVM, column: LLVM) -> LLVM:
    builder, (panels, row, byte) = exporter.builder, _as_it_lies(exporter, array, row, column)
    line = builder.udiv(builder.urem(row, I32(PERIOD_ROWS)), I32(LINE_BYTES // panels.width))
    in_row = builder.xor(
        builder.urem(byte, I32(panels.width)), builder.mul(line, I32(WIDEST_ACCESS_BYTES))
    )
    offset = builder.add(_row_start(exporter, panels, row, byte), in_row)
    return exporter.offset(exporter[array].pointer, offset)


def view_address(exporter: Exporter, array: SSAValue, row: LLVM, column: LLVM) -> LLVM:
    """Where a view's first row starts, in its first panel."""
    start = _row_start(exporter, *_as_it_lies(exporter, array, row, column))
    return exporter.offset(exporter[array].pointer, start)


def descriptors(exporter: Exporter, op: nvvm.WgmmaOp, array: SSAValue) -> list[LLVM]:
    """wgmma's matrix descriptor for each step: the address in the low word, the layout above."""
    builder, panels = exporter.builder, types.panels_of(types.type_of_array(array))
    address = exporter.shared_address(exporter[array].pointer)
    if exporter.function.cluster != (1, 1, 1):  # The block's rank then lies above its 18 bits.
        address = builder.and_(address, I32(2**18 - 1))
    first = builder.lshr(address, I32(4))
    layout = I32(PERIOD_ROWS * panels.width >> 4 | 1 + WIDTHS.index(panels.width) << 30)
    # Only a step of a transposed operand spans several panels.
    leading = panels.panel_bytes >> 4 if panels.is_transposed else 1

    def of_step(step: int) -> LLVM:
        if panels.is_transposed:
            start = panels.start_of(step * _TRANSPOSED_STEP_ROWS, 0)
        else:
            start = panels.start_of(0, step * STEP_BYTES)
        low = builder.add(first, I32(start >> 4 | leading << 16))
        words = ir.Constant(ir.VectorType(I32, 2), [I32(0), layout])
        return builder.bitcast(builder.insert_element(words, low, I32(0)), I64)

    return list(map(of_step, range(op.steps.value.data)))
