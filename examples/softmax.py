"""Softmax of float16 rows. A block keeps its row in registers, and so reads it once."""

import numpy as np

import gpucoop as gp
from gpucoop import coop

VECTOR, TILES = 8, 2  # A thread takes 16 bytes of each tile, and few tiles leave room for warps.
LOG2_E = 1.4426950408889634  # exp2 is one instruction, where exp takes several.


@gp.kernel
def softmax_rows(x, out, tiles: gp.Const):
    block, row = coop.this_block(), gp.block_idx.x
    starts = [tile * block.count() * VECTOR for tile in range(tiles)]
    parts = [coop.load(block, x[row], VECTOR, offset=at, oob_default=-np.inf) for at in starts]
    items = coop.ThreadData.of([gp.float32(item) for part in parts for item in part])
    largest = coop.reduce(block, items, "max")
    powers = [gp.math.exp2((item - largest) * LOG2_E) for item in items]
    scale = 1 / coop.sum(block, coop.ThreadData.of(powers))
    for tile, at in enumerate(starts):
        own = powers[tile * VECTOR : (tile + 1) * VECTOR]
        coop.store(block, out[row], [power * scale for power in own], offset=at)


def softmax(x, out):
    """Longer rows get more warps. Beyond the largest block they get more tiles, which spill."""
    rows, length = x.shape
    threads = 32 * min(-(-length // (32 * VECTOR * TILES)), 32)
    softmax_rows[rows, threads](x, out, -(-length // (threads * VECTOR)))


if __name__ == "__main__":
    x = (4 * np.random.default_rng(0).standard_normal((5, 3000))).astype(np.float16)
    softmax(x, out := np.empty_like(x))
    wanted = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(out, wanted / wanted.sum(1, keepdims=True), rtol=1e-3, atol=1e-7)
    print("the largest probabilities:", out.max(1))
