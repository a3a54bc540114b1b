"""The Gram matrix of the digits on the tensor cores, with loaders that run ahead through a ring."""

from pathlib import Path

import numpy as np

import gpucoop as gp
from gpucoop import coop, tile

SIDE, DEPTH = 64, 32


@gp.kernel
def product(a, b, out):
    """`out = a @ b.T`, for any shapes."""
    row, column = gp.block_idx.x * SIDE, gp.block_idx.y * SIDE
    stage = (SIDE, DEPTH), a.dtype
    ring = coop.Ring(4, stage, stage, swizzled=True, copier="threads")

    def load(loaders):
        for feature in range(0, a.shape[1], DEPTH):
            ring.fill(a.tile(row, feature), b.tile(column, feature))

    def multiply(group):
        sums = tile.full(group, (SIDE, SIDE), 0.0)
        for _ in range(0, a.shape[1], DEPTH):
            sums = tile.matmul(group, *ring.take(group), sums)
            ring.release(group)
        tile.store(out.tile(row, column), sums)

    gp.roles(load, multiply)


digits = np.load(Path(__file__).parent / "data" / "digits.npy")[:150].astype(np.float16)
gram, blocks = np.empty((len(digits), len(digits)), np.float32), -(-len(digits) // SIDE)
product[(blocks, blocks), 128](digits, digits, gram)
assert (gram == digits.astype(int) @ digits.T.astype(int)).all()
print(f"the first two digits have the inner product {gram[0, 1]:.0f}")
