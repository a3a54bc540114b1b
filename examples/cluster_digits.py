"""Groups 8 x 8 images of digits into ten clusters, and draws the mean image of each."""

from pathlib import Path

import numpy as np

import gpucoop as gp

pixels = np.load(Path(__file__).with_name("data") / "digits.npy").astype(np.float16)

centroids, labels, counts = gp.kmeans(pixels, 10, max_iter=10)

distances = np.linalg.norm(pixels[:, None] - centroids.astype(np.float64), axis=-1)
assert np.allclose(distances[np.arange(len(pixels)), labels], distances.min(1), rtol=1e-4)

shades = np.array(list(" .:*#"))[(centroids / 4).round().astype(int)].reshape(10, 8, 8)
for line in shades.transpose(1, 0, 2):
    print(" ".join("".join(image) for image in line))
print(" ".join(f"{count:^8}" for count in counts))
