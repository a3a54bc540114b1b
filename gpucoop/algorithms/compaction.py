"""Writes some of a tile's items next to each other."""

from collections.abc import Sequence
from typing import NamedTuple

import gpucoop as gp
from gpucoop import coop
from gpucoop.algorithms.sources import Integer, Item, fields_of
from gpucoop.algorithms.tiles import Tiling

_MOST_ITEMS = 28
"""Of a thread. With an odd number of vectors, an exchange takes no padding, and less arithmetic."""
_STORES_PER_TEST = 4


def for_compaction(tiling: Tiling) -> Tiling:
    return tiling._replace(items=min(tiling.items, _MOST_ITEMS))


def mask_of(flags: Sequence[gp.Value]) -> gp.Value:
    """A word with a bit for each of up to 32 flags."""
    mask: gp.Value = sum((gp.uint32(flag) << n for n, flag in enumerate(flags)), gp.uint32(0))
    return mask


def flags_of(mask: gp.Value, count: int) -> list[gp.Value]:
    return [mask & 1 << n != 0 for n in range(count)]


class Compaction(NamedTuple):
    """Where the items go that the members' masks keep. Each warp packs its own."""

    warp: coop.Group
    start: gp.Value
    kept: gp.Value
    ranks: list[gp.Value]
    flags: list[gp.Value]

    @classmethod
    def of(cls, group: coop.Group, mask: gp.Value, items: int, place: gp.Value) -> "Compaction":
        """The caller's go from `place` on, which is where those of the member before it end."""
        warp = coop.this_warp() if group.count() > gp.WARP_SIZE else group
        start = coop.reduce(warp, place, "min")
        own, popcount = gp.uint32(place - start), gp.math.popcount
        *ranks, end = (gp.int32(own + popcount(mask & (1 << n) - 1)) for n in range(items + 1))
        return cls(warp, start, coop.reduce(warp, end, "max"), ranks, flags_of(mask, items))

    @gp.func
    def write(
        self, out: Sequence[gp.Array], row: Integer, items: list[Item], is_early: bool = False
    ) -> None:
        """Write the kept items, each one place early if so told. Those outside are dropped."""
        lanes, start = self.warp.count(), self.start - int(is_early)
        left = gp.int32(min(self.kept, out[0].shape[1] - start)) - gp.int32(self.warp.rank())
        first, options = start + self.warp.rank(), {"ranks": self.ranks, "valid_flags": self.flags}
        for array, field in zip(out, fields_of(items), strict=True):
            packed = coop.exchange(self.warp, field, "scatter_to_striped", **options)
            for chunk in gp.unroll(0, len(items), _STORES_PER_TEST):
                if chunk * lanes < self.kept:
                    for n in gp.unroll(chunk, min(chunk + _STORES_PER_TEST, len(items))):
                        if n * lanes < left and (n or not is_early or first >= 0):
                            array[row, first + n * lanes] = packed[n]
