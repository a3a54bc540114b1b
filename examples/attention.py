"""Attention, causal or not, for any lengths and heads of up to 256, as FlashAttention-3 has it.

Each warpgroup has 64 queries. While the tensor cores weigh one tile of values, it works out the
softmax of the next; and the warpgroups take turns, so that one does so while another multiplies.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gpucoop as gp
from gpucoop import coop, tile

ROWS = 64


class Tiling(NamedTuple):
    groups: int
    keys: int
    stages: int
    queries_in_registers: bool = False


TILINGS = [
    Tiling(2, 128, 2, True),
    Tiling(2, 128, 3, True),
    Tiling(2, 176, 2),
    Tiling(3, 128, 3),
    Tiling(4, 64, 4),
    Tiling(2, 64, 2),
    Tiling(1, 32, 2),
]


@gp.kernel(fast_math=True)
def attend(q, k, v, out, scale, causal: gp.Const, width: gp.Const, tiling: gp.Const):
    """The arrays are (batch, heads, length, features). Each block stays on its multiprocessor."""
    queries = coop.Ring(tiling.groups, ((ROWS, width), q.dtype), swizzled=True, warp=1)
    keys = coop.Ring(tiling.stages, ((tiling.keys, width), k.dtype), swizzled=True)
    values = coop.Ring(tiling.stages, ((tiling.keys, width), v.dtype), swizzled=True, warp=2)
    batch, heads, rows, length = (gp.int32(n) for n in (*q.shape[:3], k.shape[2]))
    tiles = gp.ceil_divide(rows, tiling.groups * ROWS)
    # A late tile of queries sees many keys, so it goes with an early one, and all jobs are alike.
    jobs = gp.ceil_divide(tiles, 2) if causal else tiles

    def for_each_tile(work):
        for job in range(gp.int32(gp.block_idx.x), batch * heads * jobs, gp.int32(gp.grid_dim.x)):
            head, early = divmod(job, jobs)
            for n in range(2 if causal and 2 * early + 1 < tiles else 1):
                top = (early if n else tiles - 1 - early) * tiling.groups * ROWS
                end = min(top + tiling.groups * ROWS, length) if causal else length
                work(divmod(head, heads), top, end)

    def load(head, top, end):
        for group in gp.unroll(tiling.groups):
            queries.fill(q.tile(*head, top + group * ROWS, 0))
        for start in range(0, end, tiling.keys):
            keys.fill(k.tile(*head, start, 0))
            values.fill(v.tile(*head, start, 0))

    def softmax(scores, top, start, most, total):
        """The weights, what the earlier ones shrink by, and each row's new maximum and sum."""
        if start + tiling.keys > (min(top + 1, length) if causal else length):
            row, column = tile.indices(scores.group, scores.shape)
            last = tile.map(min, top + row, length - 1) if causal else length - 1
            scores = tile.where(column <= last - start, scores, -math.inf)
        new = tile.map(max, most, tile.reduce(scores, "max") * scale)
        weights, shrink = (tile.map(gp.math.exp2, x - new) for x in (scores * scale, most))
        return weights, shrink, new, total * shrink + tile.reduce(weights)

    def compute(role, head, top, end):
        group = role.group_by(4)
        top += ROWS * gp.int32(group.rank("role"))
        most, total = (tile.full(group, (ROWS, 1), x) for x in (-math.inf, 0.0))
        own, key = queries.take(group), keys.take(role)
        if tiling.queries_in_registers:
            own = tile.load(group, own)
            queries.release(group)

        group.take_turn()
        scores = tile.matmul(group, own, key)
        group.pass_turn()
        keys.release(role)
        weights, _, most, total = softmax(scores, top, 0, most, total)
        sums, rounded = tile.full(group, (ROWS, width), 0.0), weights.astype(v.dtype)
        for start in range(tiling.keys, end, tiling.keys):
            key, value = keys.take(role), values.take(role)
            group.take_turn()
            scores = tile.matmul(group, own, key)
            sums = tile.matmul(group, rounded, value.T, sums)
            group.pass_turn()
            keys.release(role)
            values.release(role)
            weights, shrink, most, total = softmax(scores, top, start, most, total)
            sums, rounded = sums * shrink, weights.astype(v.dtype)
        if not tiling.queries_in_registers:
            queries.release(group)
        sums = tile.matmul(group, rounded, values.take(role).T, sums)
        values.release(role)
        tile.store(out.tile(*head, top, 0), sums / total)

    gp.roles(
        lambda loaders: for_each_tile(load),
        lambda role: for_each_tile(lambda *place: compute(role, *place)),
    )


@gp.autotune(tiling=TILINGS)
@gp.program
def attention(q, k, v, causal: gp.Const = False, *, tiling: gp.Const):
    """`softmax(q @ k.mT / sqrt(features)) @ v`. If causal, query `i` sees the keys up to `i`."""
    features, out = q.shape[3], gp.empty(q.shape, q.dtype)
    assert k.shape == v.shape and k.shape[2] > 0, "there is a value for each of one or more keys"
    assert q.shape[:2] == k.shape[:2] and features == k.shape[3], "q and k differ only in length"
    assert features <= 256, "a head has at most 256 features"
    width = gp.host.size_class(features, [64, 128, 256]) or 256
    scale = gp.float32(math.log2(math.e) / gp.math.sqrt(features))
    attend[gp.host.processors(), 128 * tiling.groups](q, k, v, out, scale, causal, width, tiling)
    return out


if __name__ == "__main__":
    digits = np.load(Path(__file__).parent / "data" / "digits.npy")[:150] / 16
    x = digits.astype(np.float16)[None, None]
    mixed = attention(x, x, x, causal=True)
    weights = np.tril(np.exp(digits @ digits.T / 8))
    np.testing.assert_allclose(mixed[0, 0], weights @ digits / weights.sum(1)[:, None], atol=2e-3)
    print(f"attending to earlier digits moves a pixel by {abs(mixed - x).mean():.2f} on average")
