"""Softmax of float16 rows. A block keeps its row in registers, and so reads it once."""

import numpy as np

import gpucoop as gp
from gpucoop import coop

THREADS, VECTOR = 256, 8


@gp.kernel
def softmax(x, out, tiles: gp.Const):
    block, row = coop.this_block(), gp.block_idx.x
    starts = [tile * THREADS * VECTOR for tile in range(tiles)]
    parts = [coop.load(block, x[row], VECTOR, offset=at, oob_default=-np.inf) for at in starts]
    items = coop.ThreadData.of([gp.float32(item) for part in parts for item in part])
    largest = coop.reduce(block, items, "max")
    powers = [gp.math.exp(item - largest) for item in items]
    scale = 1 / coop.sum(block, coop.ThreadData.of(powers))
    for tile, at in enumerate(starts):
        own = powers[tile * VECTOR : (tile + 1) * VECTOR]
        coop.store(block, out[row], [power * scale for power in own], offset=at)


x = (4 * np.random.default_rng(0).standard_normal((5, 3000))).astype(np.float16)
softmax[len(x), THREADS](x, out := np.empty_like(x), -(-x.shape[1] // (THREADS * VECTOR)))
wanted = np.exp(x.astype(np.float64))
np.testing.assert_allclose(out, wanted / wanted.sum(1, keepdims=True), rtol=1e-3, atol=1e-7)
print("the largest probabilities:", out.max(1))
