"""Proves that a group can wait for a stage while it still holds the one before."""

from collections import Counter
from itertools import permutations

from xdsl.ir import Block, SSAValue

from gpucoop.dialects.coop.rings import FillOp, ReleaseOp, TakeOp, ring_of

RULE = (
    "that needs rings with two stages or more for each group, which loaders fill side by side, and "
    "of which each round takes one stage and releases it"
)


def may_take_before_release(take: TakeOp, release: ReleaseOp) -> bool:
    """Whether the take ends even if the release, which stood before it, comes after it.

    The late release holds up the loader at the stage's next fill. That is two or more fills of its
    ring later, so if both rings go in step, the loader has by then filled what the take waits for.
    """
    group, rings = release.group_type, {take.ring, release.ring}
    ops = [use.operation for ring in rings for use in ring.uses]
    fills = [op for op in ops if isinstance(op, FillOp)]
    reads = [op for op in ops if isinstance(op, TakeOp | ReleaseOp)]
    has_spare = ring_of(release.ring).stages.value.data >= 2 * group.siblings
    has_loader = all(op.role is not None and op.role.first != group.first for op in fills)
    is_alike = take.group_type.siblings == group.siblings
    return (
        has_spare
        and has_loader
        and is_alike
        and _go_in_step(fills, rings)
        and _go_in_step(reads, rings)
        and _hold_one_at_a_time(reads)
    )


def _go_in_step(ops: list[FillOp] | list[TakeOp | ReleaseOp], rings: set[SSAValue]) -> bool:
    """Whether a block that has one of the ops has just one of each kind for each ring."""
    counts = Counter((op.parent, type(op), op.ring) for op in ops)
    blocks, kinds = {op.parent for op in ops}, set(map(type, ops))
    return set(counts.values()) == {1} and len(counts) == len(blocks) * len(kinds) * len(rings)


def _hold_one_at_a_time(reads: list[TakeOp | ReleaseOp]) -> bool:
    """Whether each take comes before its block's release, with no other of them in between."""
    takes = {(op.parent, op.ring): op for op in reads if isinstance(op, TakeOp)}
    releases = (op for op in reads if isinstance(op, ReleaseOp))
    blocks: set[Block] = {op.parent for op in reads if op.parent}
    is_nested = any(outer.is_ancestor(inner) for outer, inner in permutations(blocks, 2))
    return not is_nested and all(
        takes[op.parent, op.ring].is_before_in_block(op) for op in releases
    )
