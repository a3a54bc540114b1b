"""Layer norm by Welford's method, which stays accurate where the mean dwarfs the spread."""

import numpy as np

import gpucoop as gp
from gpucoop import coop

VECTOR = 8


@gp.func
def moments(items, count):
    """Of the first `count` items, as `merge` takes them. The other items are zeros."""
    mean = sum([count.dtype(item) for item in items]) / max(count, 1)
    gaps = [item - mean if i < count else 0 for i, item in enumerate(items)]
    return count, mean, sum([gap * gap for gap in gaps])


@gp.func
def merge(a, b):
    """Each side is a count, a mean, and a sum of squared distances from that mean."""
    count, gap = a[0] + b[0], b[1] - a[1]
    share = b[0] / max(count, 1)
    return count, a[1] + gap * share, a[2] + b[2] + gap * gap * a[0] * share


@gp.kernel
def layer_norm(x, weight, bias, out, eps):
    block, row = coop.this_block(), gp.block_idx.x
    starts = range(0, x.shape[1], block.count() * VECTOR)
    wide = gp.float32 if x.dtype is gp.float16 else gp.float64  # It holds any item's square.
    own = wide(0), wide(0), wide(0)
    for start in starts:
        items = coop.load(block, x[row], VECTOR, offset=start, oob_default=0)
        left = x.shape[1] - start - block.rank() * VECTOR
        own = merge(own, moments(items, wide(min(max(left, 0), VECTOR))))
    count, mean, squares = coop.reduce(block, own, merge)
    scale = gp.math.rsqrt(squares / count + eps)
    for start in starts:
        tiles = [coop.load(block, each, VECTOR, offset=start) for each in (x[row], weight, bias)]
        results = [(item - mean) * scale * w + b for item, w, b in zip(*tiles, strict=True)]
        coop.store(block, out[row], results, offset=start)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x, (weight, bias) = (
        1000 + random.random((4, 3000), np.float32),
        random.random((2, 3000), np.float32),
    )
    x[0] *= 1e30
    layer_norm[len(x), 128](x, weight, bias, out := np.empty_like(x), 1e-5)
    exact = x - x.mean(1, np.float64, keepdims=True)
    wanted = exact / np.sqrt(exact.var(1, keepdims=True) + 1e-5) * weight + bias
    np.testing.assert_allclose(out, wanted, atol=2e-3)
    print("the largest error:", np.abs(out - wanted).max())
