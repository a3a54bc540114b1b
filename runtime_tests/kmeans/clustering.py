"""Data with clusters, and Lloyd's iteration in NumPy's float64."""

import numpy as np


def blobs(rows, k, features, dtype=np.float32, seed=0, spread=0.05):
    """Row `i` lies near the centre `i % k`."""
    random = np.random.default_rng(seed)
    centres = random.uniform(-4, 4, (k, features))
    return (centres[np.arange(rows) % k] + random.normal(0, spread, (rows, features))).astype(dtype)


def unit(x):
    x = x.astype(np.float64)
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-300)


def squared_distances(x, centroids):
    x = x.astype(np.float64)
    return np.stack([((x - each) ** 2).sum(1) for each in centroids.astype(np.float64)], 1)


def means(x, labels, centroids, weights=None):
    """A cluster without weight keeps its centroid."""
    weights, result = np.ones(len(x)) if weights is None else weights, centroids.astype(np.float64)
    for label in np.unique(labels[(labels >= 0) & (weights > 0)]):
        own = labels == label
        result[label] = np.average(x[own].astype(np.float64), 0, weights[own])
    return result


def lloyd(x, centroids, iterations, weights=None):
    """The centroids are rounded to x's type after each step."""
    for _ in range(iterations):
        labels = squared_distances(x, centroids).argmin(1)
        centroids = means(x, labels, centroids, weights).astype(x.dtype)
    return centroids


def assert_consistent(x, centroids, labels, counts):
    """The labels and the counts are those of these centroids, but for ties within rounding."""
    distances = squared_distances(x, centroids)
    own = distances[np.arange(len(x)), labels]
    np.testing.assert_allclose(own, distances.min(1), rtol=0, atol=1e-5 * distances.mean())
    np.testing.assert_array_equal(counts, np.bincount(labels, minlength=len(centroids)))
