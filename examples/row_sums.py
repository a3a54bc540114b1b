"""How much ink is in each of 1,797 handwritten digits? One block sums each image."""

from pathlib import Path

import numpy as np

import gpucoop as gp
from gpucoop import coop


@gp.kernel
def row_sums(x, out):
    block, row = coop.this_block(), gp.block_idx.x
    partial = gp.float32(0)
    for i in range(block.rank(), x.shape[1], block.count()):
        partial += x[row, i]
    total = coop.sum(block, partial)
    if block.rank() == 0:
        out[row] = total


images = np.load(Path(__file__).parent / "data" / "digits.npy")
ink = np.empty(len(images), np.float32)
row_sums[len(images), 64](images, ink)

np.testing.assert_array_equal(ink, images.sum(axis=1))
print(ink)
