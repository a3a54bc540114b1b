"""The oracle of the search, in float64 and by the definitions, and inputs for it."""

import ml_dtypes
import numpy as np

import gpucoop as gp

PROVIDERS = ["wgmma", "mma", "unfused"]
METRICS = ["sqeuclidean", "euclidean", "cosine", "inner_product"]
BFLOAT16 = ml_dtypes.bfloat16


def normal(shape, dtype=np.float16, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def whole_numbers(shape, dtype=np.float16, most=3):
    """Their distances are exact in every dtype, and often equal."""
    return np.random.default_rng(shape).integers(-most, most + 1, shape).astype(dtype)


def all_distances(x, centroids, metric="sqeuclidean"):
    x, centroids = x.astype(np.float64), centroids.astype(np.float64)
    if metric == "sqeuclidean":
        columns = [
            ((x - each[..., None, :]) ** 2).sum(-1) for each in np.moveaxis(centroids, -2, 0)
        ]
        return np.stack(columns, -1)
    if metric == "inner_product":
        return x @ centroids.mT
    x, centroids = (
        a / np.maximum(np.linalg.norm(a, axis=-1)[..., None], 1e-300) for a in (x, centroids)
    )
    return 1 - x @ centroids.mT


def check(x, centroids, metric="sqeuclidean", **options):
    """The winner is the best but for rounding, and its distance is right."""
    labels, distances = found = gp.nearest(x, centroids, metric, **options)
    exact = all_distances(x, centroids, "sqeuclidean" if metric == "euclidean" else metric)
    assert labels.shape == exact.shape[:-1] and labels.min() >= 0
    chosen = np.take_along_axis(exact, labels[..., None], -1)[..., 0]
    best = exact.max(-1) if metric == "inner_product" else exact.min(-1)
    unit = 1e-3 if options.get("precision") else 1e-14 if x.dtype == np.float64 else 3e-6
    tolerance = unit * (1 if metric == "cosine" else 4 * x.shape[-1])
    np.testing.assert_allclose(chosen, best, rtol=0, atol=tolerance)
    if distances is not None:
        assert distances.dtype == (np.float64 if x.dtype == np.float64 else np.float32)
        reported = distances.astype(np.float64) ** (2 if metric == "euclidean" else 1)
        np.testing.assert_allclose(reported, chosen, rtol=0, atol=tolerance)
    return found


def check_exactly(x, centroids, **options):
    labels, distances = gp.nearest(x, centroids, **options)
    exact = all_distances(x, centroids)
    np.testing.assert_array_equal(labels, exact.argmin(-1))
    np.testing.assert_array_equal(distances, exact.min(-1))


def shifted(array, elements=1):
    """The same values, so many elements past an aligned address."""
    memory = np.empty(array.size + elements, array.dtype)[elements:].reshape(array.shape)
    memory[...] = array
    return memory


def with_gaps(array, gap):
    wide = np.full((*array.shape[:-1], array.shape[-1] + gap), np.nan, array.dtype)
    wide[..., : array.shape[-1]] = array
    return wide[..., : array.shape[-1]]
