"""The `fold-slices` pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from gpucoop.builder.reporting import check
from gpucoop.dialects.codec.decoding import DecodeOp, LoadOp, ReduceOp
from gpucoop.dialects.walks import ops_in
from gpucoop.passes.rewriting import before


@dataclass(frozen=True)
class FoldSlices(ModulePass):
    """Moves each `codec.slice` down to the nodes that read memory, and merges slices of slices.

    The offsets of the patches on the way change with it. A check stays for each slice that goes.
    """

    name = "fold-slices"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for user in [each for each in ops_in(op) if isinstance(each, DecodeOp | LoadOp | ReduceOp)]:
            with before(user):
                _fold(user)


def _fold(user: DecodeOp | LoadOp | ReduceOp) -> None:
    from gpucoop.encodings import base, ir  # Most modules have no column.

    def folded(node: object) -> object:
        if isinstance(node, base.Slice) and not node.patches:
            return node.source.sliced(node.start, node.length)
        return node

    tree = ir.tree_of(user.column)
    slices = [node for node in tree.walk() if isinstance(node, base.Slice)]
    if any(each.source.absorbs_slices for each in slices):
        for each in reversed(slices):
            each.check(check)
        user.operands[user.operands.index(user.column)] = ir.emit_tree(tree.rewritten(folded))
