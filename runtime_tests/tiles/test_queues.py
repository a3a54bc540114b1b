"""`tile.enqueue`."""

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import coop, tile

pytestmark = pytest.mark.usefixtures("device")


@gp.kernel
def passing(scores, bounds, queues, counts, shape: gp.Const, like: gp.Const):
    block, first = coop.this_block(), gp.block_idx.x * shape[1]
    own = tile.load(block, scores.tile(0, first), shape, like=like)
    tile.enqueue(queues, counts, own, tile.load(block, bounds, (shape[0], 1)), first)


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    ("dtype", "shape", "like"),
    [("f4", (64, 168), gp.float16), ("f8", (32, 8), None), ("f4", (32, 136), None)],
)
def test_each_column_that_passes_is_counted_and_queued_if_it_fits(dtype, shape, like):
    random, rows = np.random.default_rng(0), shape[0] - 3
    scores = random.integers(0, 50, (rows, 3 * shape[1])).astype(dtype)
    scores[random.random(scores.shape) < 0.1] = np.nan
    bounds = np.array([-1, np.nan, np.inf, *random.integers(0, 5, rows - 3)], dtype)
    memory, counts = np.full((rows + 3, 21), -1, np.int32), np.zeros(rows, np.int32)
    passing[3, 64](scores, bounds, memory[:rows, :20], counts, shape, like)
    passes = scores <= bounds[:, None]
    assert counts.tolist() == passes.sum(1).tolist()
    for queue, flags in zip(memory, passes, strict=False):
        queued = set(queue[queue >= 0])
        assert len(queued) == min(flags.sum(), 20) and queued <= set(np.flatnonzero(flags))
    assert (memory[rows:] == -1).all() and (memory[:, 20] == -1).all()


@pytest.mark.parametrize(
    ("dtypes", "message"),
    [
        ("f4 f8 i4", "the bounds are a"),
        ("i4 i4 i4", "a matrix of f32 or f64"),
        ("f4 f4 i8", "queues and counts are int32 arrays"),
    ],
)
def test_refusals(dtypes, message):
    scores, bounds, queues = (np.zeros((16, 8), each) for each in dtypes.split())
    with pytest.raises(gp.Error, match=message):
        passing[1, 32](scores, bounds[:, 0], queues, np.zeros(16, "i4"), (16, 8), None)
