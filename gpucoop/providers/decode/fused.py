"""A whole tree in one kernel, with nothing between its nodes but registers and shared memory."""

from xdsl.ir import SSAValue

from gpucoop.builder import host
from gpucoop.builder.arrays import Array, array_of
from gpucoop.builder.codec import rules, trees
from gpucoop.builder.codec.ops import tree_of
from gpucoop.builder.codec.trees import Column
from gpucoop.builder.tracer import unrecorded
from gpucoop.dialects.codec.decoding import DecodeOp
from gpucoop.providers.decode import dictionaries, kernel
from gpucoop.providers.provider import Provider
from gpucoop.target import Target


class Fused(Provider[DecodeOp]):
    name = "fused"

    @unrecorded()
    def refusal(self, op: DecodeOp, target: Target) -> str | None:
        if any(isinstance(node, trees.Chunks) for node in trees.walk(_tree_of_a_chunk(op))):
            return self.drawback(op) or "a part of the tree has a table of chunks of its own"
        return None

    @unrecorded()
    def drawback(self, op: DecodeOp) -> str | None:
        if not dictionaries.left_out(_tree_of_a_chunk(op)):
            return None
        return (
            "a dictionary is encoded, and is not known to fit in "
            f"{dictionaries.BUDGET} bytes of shared memory"
        )

    def emit(self, op: DecodeOp, target: Target) -> list[SSAValue]:
        kernel.launch(*checked_operands(op))
        return []


def _tree_of_a_chunk(op: DecodeOp) -> Column:
    column: Column = tree_of(op.column)
    return column.chunk if isinstance(column, trees.Chunks) else column


def checked_operands(op: DecodeOp) -> tuple[Column, Array, Array | None]:
    column, values = tree_of(op.column), array_of(op.values)
    valid = None if op.valid is None else array_of(op.valid)
    rules.check(column, host.require)
    for name, array in (("values", values), ("validity", valid)):
        if array is not None:
            length, given = trees.length_of(column), array.shape[0]
            message = "a column of ", length, f" rows needs as many for its {name}; got ", given
            host.require(length == given, *message)
    return column, values, valid
