"""Two products in a loop, of which the first has an operand that the loop never changes."""

import math

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import coop, tile

GROUP_ROWS = 64


@gp.kernel
def causal_attention(queries, keys, values, out, head: gp.Const, span: gp.Const):
    """`values` is transposed, and `span` keys are taken at a time."""
    first_row = gp.block_idx.x * 2 * GROUP_ROWS
    key_starts = range(0, first_row + 2 * GROUP_ROWS, span)
    key_ring = coop.Ring(2, ((span, head), keys.dtype), swizzled=True)
    value_ring = coop.Ring(2, ((head, span), keys.dtype), swizzled=True)

    def load(loaders):
        for first in key_starts:
            key_ring.fill(keys.tile(first, 0))
            value_ring.fill(values.tile(0, first))

    def attend(role):
        group = role.group_by(4)
        top = first_row + group.rank("role") * GROUP_ROWS
        own = tile.load(group, queries.tile(top, 0), (GROUP_ROWS, head))
        rows, columns = tile.indices(group, (GROUP_ROWS, span))
        mixed, weight = (tile.full(group, (GROUP_ROWS, n), 0.0) for n in (head, 1))
        for first in key_starts:
            scores = tile.matmul(group, own, key_ring.take(role)) / math.sqrt(head)
            key_ring.release(role)
            ahead = columns + (first - top) - rows
            powers = tile.map(lambda s, n: 0 if n > 0 else gp.math.exp(s), scores, ahead)
            weight += tile.reduce(powers)
            mixed = tile.matmul(group, powers.astype(gp.float16), value_ring.take(role), mixed)
            value_ring.release(role)
        tile.store(out.tile(top, 0), mixed / weight)

    gp.roles(load, attend)


@pytest.mark.parametrize(("head", "span"), [(64, 64), (64, 128), (128, 64), (128, 128)])
@pytest.mark.sampled(16)
def test_attention(head, span, device):
    q, k, v = np.random.default_rng(0).standard_normal((3, 256, head)).astype(np.float16)
    causal_attention[2, 256](q, k, v.T.copy(), out := np.zeros_like(q), head, span)
    powers = np.tril(np.exp(q.astype(float) @ k.T.astype(float) / math.sqrt(head)))
    assert np.abs(out - powers / powers.sum(1, keepdims=True) @ v.astype(float)).max() < 0.01
