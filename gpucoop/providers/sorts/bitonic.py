"""Bitonic merges between the lanes of a warp. They need no search, but are not stable."""

from gpucoop.builder import instructions, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.coop.geometry import item_numbers, warp_mask
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.values import Integer, Value


def merged_in_warps(
    group: Group, keys: list[Value], rounds: int, valid: Integer, descending: bool
) -> list[Value]:
    """Merge the sorted integers of `2**rounds` lanes, each of which has a power of two of them."""
    early, late = (math.minimum, math.maximum)[:: -1 if descending else 1]
    dtype, mask = keys[0].dtype, warp_mask(group)
    if isinstance(valid, Value):  # A key that equals this one cannot be told from it.
        last = dtype(dtype.lowest if descending else dtype.highest)
        numbers = item_numbers(group, len(keys))
        keys = [select(n < valid, key, last) for n, key in zip(numbers, keys, strict=True)]
    for round_ in range(rounds):
        for step in reversed(range(round_ + 1)):
            # The first step of a merge meets the other run from its end.
            lanes, given = ((2 << step) - 1, keys[::-1]) if step == round_ else (1 << step, keys)
            others = [instructions.shuffle("bfly", mask, each, lanes) for each in given]
            is_late, pairs = group.rank() & 1 << step != 0, zip(keys, others, strict=True)
            keys = [select(is_late, late(*pair), early(*pair)) for pair in pairs]
        for distance in (len(keys) >> power for power in range(1, len(keys).bit_length())):
            keys = [
                (late if n & distance else early)(key, keys[n ^ distance])
                for n, key in enumerate(keys)
            ]
    return keys
