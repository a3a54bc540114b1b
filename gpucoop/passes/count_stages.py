"""The `count-stages` pass."""

from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block

from gpucoop.dialects import kernel
from gpucoop.dialects.coop.rings import ReleaseOp, RingOp, TakeOp
from gpucoop.dialects.walks import find_ops
from gpucoop.passes.rewriting import GroupPass


@dataclass(frozen=True)
class CountStages(GroupPass):
    """Marks a ring as `counted` if no group can take too many stages, or release one too many.

    That is proved where each loop and branch releases as many stages as it takes.
    """

    name = "count-stages"

    def apply_to(self, function: kernel.FuncOp) -> None:
        for ring in find_ops(function, RingOp):
            if _is_balanced(ring, function.body.block, 0):
                ring.counted = UnitAttr()


def _is_balanced(ring: RingOp, block: Block, at_start: int) -> bool:
    """Whether the block ends with as many stages held as it starts with, and keeps the rules."""
    held = at_start
    for op in block.ops:
        if isinstance(op, TakeOp | ReleaseOp) and op.ring is ring.result:
            held += 1 if isinstance(op, TakeOp) else -1
            if not 0 <= held <= ring.stages.value.data // op.group_type.siblings:
                return False
        if not all(_is_balanced(ring, each, held) for part in op.regions for each in part.blocks):
            return False
    return held == at_start
