"""Crops 8 x 8 images of digits, and stores each pixel's values together, as floats."""

from pathlib import Path

import numpy as np

import gpucoop as gp

images = np.load(Path(__file__).with_name("data") / "digits.npy").reshape(-1, 8, 8)
cropped = images.transpose(1, 2, 0)[1:7]
out = np.empty(cropped.shape, np.float32)

gp.copyto(out, cropped)

assert (out == cropped).all()
print(gp.explain(gp.copyto, out, cropped))
