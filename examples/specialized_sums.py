"""Sums images of digits with a warp-specialized kernel, which streams them in tiles."""

from pathlib import Path

import numpy as np

import gpucoop as gp
from gpucoop import coop

IMAGES_PER_TILE, PIXELS = 32, 64


@gp.kernel
def pixel_sums(images, totals):
    ring = coop.Ring(4, ((IMAGES_PER_TILE, PIXELS), images.dtype))
    firsts = range(gp.block_idx.x * IMAGES_PER_TILE, len(images), gp.grid_dim.x * IMAGES_PER_TILE)

    def load(loaders):
        for first in firsts:
            ring.fill(images.tile(first, 0))  # The last tile is padded with zeros.

    def add(role):
        half, pixel = divmod(role.rank(), PIXELS)
        total = gp.int32(0)
        for _ in firsts:
            tile = ring.take(role)
            for image in range(half, IMAGES_PER_TILE, 2):
                total += tile[image, pixel]
            ring.release(role)
        gp.atomic.add(totals, pixel, total)

    gp.roles(load, add)


images, totals = (
    np.load(Path(__file__).with_name("data") / "digits.npy"),
    np.zeros(PIXELS, np.int32),
)
pixel_sums[4, 2 * PIXELS](images, totals)

assert (totals == images.sum(axis=0)).all()
print((totals / len(images)).round().astype(int).reshape(8, 8))
