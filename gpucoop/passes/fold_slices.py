"""The `fold-slices` pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from gpucoop.builder.codec import rules, trees
from gpucoop.builder.codec.ops import emit_tree, tree_of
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
                tree = tree_of(user.column)
                slices = [node for node in trees.walk(tree) if isinstance(node, trees.Slice)]
                if any(isinstance(each.source, trees.TAKE_SLICES) for each in slices):
                    for each in reversed(slices):
                        rules.check_node(each, check)
                    user.operands[user.operands.index(user.column)] = emit_tree(trees.folded(tree))
