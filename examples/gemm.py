"""A matrix product with a fused epilogue, for operands of any size that lie either way round."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gpucoop as gp
from gpucoop import coop, tile

BAND = 16
"""Blocks go down so many rows of tiles before they move right, to share operands in L2."""


class Tiling(NamedTuple):
    rows: int
    columns: int
    depth_bytes: int
    stages: int
    blocks: int = 1  # So many lie one above the other in a cluster, and share their tiles of b.
    transposes: bool = False  # It takes b.T @ a.T, as a tile can have few columns but not few rows.


TILINGS = [
    Tiling(128, 256, 128, 4),
    Tiling(128, 256, 128, 4, blocks=2),
    Tiling(128, 176, 128, 4, blocks=2),
    Tiling(128, 128, 256, 3, blocks=2),
    Tiling(128, 128, 128, 5),
    Tiling(64, 64, 256, 7),
    Tiling(64, 16, 256, 10, transposes=True),
    Tiling(64, 128, 128, 3),
]


def tiles_of(out, tiling):
    clusters = gp.ceil_divide(out.shape[0], tiling.blocks * tiling.rows)
    return clusters * tiling.blocks, gp.ceil_divide(out.shape[1], tiling.columns)


def multiply(a, b, bias, out, activation, precision: gp.Const, tiling: gp.Const):
    """Each block stays on its multiprocessor, and takes one tile of the result after another."""
    rows, columns, depth = tiling.rows, tiling.columns, tiling.depth_bytes // a.dtype.itemsize
    stage = ((rows, depth), a.dtype), ((columns, depth), b.dtype)
    ring = coop.Ring(tiling.stages, *stage, swizzled=True, multicast=[1])
    down, across = map(gp.int32, tiles_of(out, tiling))
    steps = gp.int32(gp.ceil_divide(a.shape[1], depth))
    wide = gp.float32 if a.dtype.is_float else gp.int32
    tiles = range(gp.int32(gp.block_idx.x), down * across, gp.int32(gp.grid_dim.x))

    def corner_of(number):
        band, place = divmod(number, BAND * across)
        column, row = divmod(place, min(down - band * BAND, BAND))
        return (band * BAND + row) * rows, (across - 1 - column if band % 2 else column) * columns

    def load(loaders):
        for number in tiles:
            (row, column), turn = corner_of(number), number // tiles.step
            for step in range(steps):
                # Going back and forth, a tile starts with what the last one has left in L2.
                k = (steps - 1 - step if turn % 2 else step) * depth
                ring.fill(a.tile(row, k), b.T.tile(column, k))

    def compute(group):
        for number in tiles:
            sums = tile.full(group, (rows, columns), 0, wide)
            for _ in range(steps):
                left, right = ring.take(group)
                sums = tile.matmul(group, left, right, sums, precision=precision)
                ring.release(group)
            row, column = corner_of(number)
            if bias is not None and tiling.transposes:
                sums += tile.load(group, bias.tile(row), (rows, 1), like=sums)
            elif bias is not None:
                sums += tile.load(group, bias.tile(column), (1, columns), like=sums)
            if activation is not None:
                sums = tile.map(activation, sums)
            tile.store(out.tile(row, column), sums)

    gp.roles(load, compute)


@gp.autotune(tiling=TILINGS)
@gp.program
def gemm(a, b, bias=None, activation=None, precision: gp.Const = None, *, tiling: gp.Const):
    """`activation(a @ b + bias)`. Bytes give int32, and 8-bit floats give float16."""
    assert a.shape[1] == b.shape[0], "a has a column for each row of b"
    assert a.dtype.bits <= 16, "the operands have 8 or 16 bits"
    assert bias is None or len(bias) == b.shape[1], "bias has an item for each column of b"
    narrow = gp.float16 if a.dtype.is_float else gp.int32
    out = gp.empty((a.shape[0], b.shape[1]), narrow if a.dtype.bits == 8 else a.dtype)
    a, b, c = (b.T, a.T, out.T) if tiling.transposes else (a, b, out)
    if a.dtype.is_float and a.dtype.bits == 8 and precision != "fast":
        tiling = tiling._replace(columns=min(tiling.columns, 192))  # There are two sets of sums.
    kernel = gp.kernel(multiply, cluster=tiling.blocks, fast_math=True)
    # The fewest clusters that need no more rounds than a full GPU would, since each draws power.
    jobs = max(math.prod(tiles_of(c, tiling)) // tiling.blocks, 1)
    rounds = gp.ceil_divide(jobs, max(gp.host.processors() // tiling.blocks, 1))
    blocks, threads = gp.ceil_divide(jobs, rounds) * tiling.blocks, 2 * tiling.rows
    kernel[blocks, threads](a, b, bias, c, activation, precision, tiling)
    return out


def gelu(x):
    half, scale = x / 2, math.sqrt(2 / math.pi)
    return half + half * gp.math.tanh(x * (scale + 0.044715 * scale * (x * x)))


if __name__ == "__main__":
    digits = (np.load(Path(__file__).parent / "data" / "digits.npy")[:100] / 16).astype(np.float16)
    random = np.random.default_rng(0)
    weights, bias = (random.normal(0, 0.3, n).astype(np.float16) for n in ((64, 40), 40))
    hidden = gemm(digits, weights, bias, gelu)
    x = digits.astype(float) @ weights + bias
    wanted = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    np.testing.assert_allclose(hidden, wanted, rtol=2e-3, atol=2e-3)
    print(f"a layer of {len(bias)} units has the mean output {hidden.mean():.2f} on the digits")
