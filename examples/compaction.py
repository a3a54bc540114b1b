"""Keeps the positive numbers of each row, in order: a block scans to learn where each goes."""

import numpy as np

import gpucoop as gp
from gpucoop import coop

THREADS, ITEMS = 128, 4


@gp.kernel
def keep_positive(x, out, counts):
    block, row = coop.this_block(), gp.block_idx.x
    written = gp.int64(0)
    for start in range(0, x.shape[1], THREADS * ITEMS):
        items = coop.load(block, x[row], ITEMS, offset=start, oob_default=0)
        keeps, kept = coop.ThreadData.of([item > 0 for item in items]), coop.ThreadData(1)
        ranks = coop.exclusive_sum(block, keeps, aggregate_output=kept)
        packed = coop.exchange(block, items, "scatter_to_striped", ranks=ranks, valid_flags=keeps)
        coop.store(
            block, out[row], packed, offset=written, valid_items=kept[0], algorithm="striped"
        )
        written += kept[0]
    if block.rank() == 0:
        counts[row] = written


x = np.random.default_rng(0).standard_normal((6, 5000), np.float32)
out, counts = np.zeros_like(x), np.zeros(len(x), np.int64)
keep_positive[len(x), THREADS](x, out, counts)
for row, found, count in zip(x, out, counts, strict=True):
    assert np.array_equal(found[:count], row[row > 0])
print(f"kept {counts.tolist()} of {x.shape[1]}")
