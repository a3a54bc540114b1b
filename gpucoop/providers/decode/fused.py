"""A whole tree in one kernel, with nothing between its nodes but registers and shared memory."""

from xdsl.ir import SSAValue

from gpucoop.builder.tracer import unrecorded
from gpucoop.dialects.codec.decoding import ReduceOp
from gpucoop.encodings import dictionaries
from gpucoop.encodings.base import Column
from gpucoop.encodings.chunks import Chunks
from gpucoop.encodings.ir import tree_of
from gpucoop.providers.decode.consumers import Consumer, checked
from gpucoop.providers.decode.parts import tree_of_a_chunk
from gpucoop.providers.decode.tiling import Tiling
from gpucoop.providers.provider import Configuration, Provider
from gpucoop.target import Target


class Fused(Provider[Consumer]):
    name = "fused"

    @unrecorded()
    def why_unsupported(self, op: Consumer, target: Target) -> str | None:
        if any(isinstance(node, Chunks) for node in _tree_of_a_chunk(op).walk()):
            return self.why_slow(op) or "a part of the tree has a table of chunks of its own"
        return None

    @unrecorded()
    def why_slow(self, op: Consumer) -> str | None:
        if all(each.rarely_read for each in dictionaries.left_out(_tree_of_a_chunk(op))):
            return None
        return (
            "a dictionary is encoded, and is not known to fit in "
            f"{dictionaries.BUDGET} bytes of shared memory"
        )

    @unrecorded()
    def configurations(self, op: Consumer, target: Target) -> list[Configuration]:
        if isinstance(op, ReduceOp):
            return [{}]  # Its order of additions depends on the tree alone.
        vector, items, rounds, _ = Tiling.of(_tree_of_a_chunk(op))
        counts = dict.fromkeys((items, max(items - vector, vector)))
        return [{"items": n, "rounds": each} for n in counts for each in (rounds, 2 * rounds)]

    def emit(self, op: Consumer, target: Target) -> list[SSAValue]:
        column, launch = checked(op)
        launch(column)
        return []


def _tree_of_a_chunk(op: Consumer) -> Column:
    return tree_of_a_chunk(tree_of(op.column))
