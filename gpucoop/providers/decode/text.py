"""The kernel of `codec.decode_text`: a block for each chunk, whose warps share out the rows."""

from xdsl.ir import SSAValue

from gpucoop.builder import host, math
from gpucoop.builder.arrays import Array, array_of
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.coordinates import block_idx
from gpucoop.builder.dtypes import int64
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tracer import unrecorded
from gpucoop.builder.values import Integer, Value
from gpucoop.dialects.codec.decoding import DecodeTextOp
from gpucoop.encodings.base import Column, Slice
from gpucoop.encodings.ir import tree_of
from gpucoop.encodings.records import bound
from gpucoop.encodings.text import Output, Text
from gpucoop.providers.provider import Provider
from gpucoop.target import Target

_THREADS, _OCCUPANCY = 512, 2
_SCRATCH_BYTES = 30 * 1024
"""What a block's warps take besides its table of tokens."""


class Warps(Provider[DecodeTextOp]):
    name = "warps"

    @unrecorded()
    def why_unsupported(self, op: DecodeTextOp, target: Target) -> str | None:
        text, _ = _unsliced(tree_of(op.column).chunk)
        return None if isinstance(text, Text) else f"{text.op_name} holds no strings"

    def emit(self, op: DecodeTextOp, target: Target) -> list[SSAValue]:
        column, room = tree_of(op.column), target.shared_bytes - _SCRATCH_BYTES
        table, data = array_of(column.table.ssa), array_of(op.data)
        whole = *host.span(data), data.shape[0]
        arguments = table, column.chunk, array_of(op.offsets), whole, room
        host.launch(decode_text, table.shape[0], _THREADS, *arguments, occupancy=_OCCUPANCY)
        return []


def _unsliced(column: Column) -> tuple[Column, Integer]:
    return (column.source, column.start) if isinstance(column, Slice) else (column, 0)


@func
def decode_text(
    table: Array, template: Column, offsets: Array, whole: tuple[Array, Value, Value], room: int
) -> None:
    block, record, (memory, origin, size) = this_block(), table[block_idx.x], whole
    chunk = bound(template, record)
    text, first = _unsliced(chunk)
    write = text.writer(room)  # type: ignore[attr-defined]
    low, high = [chunk.num_rows * (block.rank("warp") + n) // block.count("warp") for n in (0, 1)]
    if low < high:
        edges = [int64(offsets[int64(record[0]) + row]) for row in (low, high)]
        begin, end = [origin + math.clamp(each, 0, size) for each in edges]
        write(first + low, first + high, Output(memory, begin, end))
