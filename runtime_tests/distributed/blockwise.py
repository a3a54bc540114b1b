"""Rows to cut into blocks, and what NumPy and scikit-learn make of them.

They are all float32 with three features, so that the tests share their kernels.
"""

import numpy as np

K = 4


def blobs(rows, spread=1.5):
    """Row `i` lies near the centre `i % K`. By default they overlap, and a fit takes some steps."""
    centres = np.float32([[0, 0, 0], [5, 0, 1], [0, 5, 2], [4, 4, -3]])
    noise = np.random.default_rng(rows).normal(0, spread, (rows, 3))
    return (centres[np.arange(rows) % K] + noise).astype(np.float32)


def squared_distances(x, centroids):
    differences = x.astype(np.float64)[..., :, None, :] - centroids[..., None, :, :]
    return np.square(differences).sum(-1)


def assert_as_in_sklearn(model, x, weights=None):
    from sklearn.cluster import KMeans

    options = {name: getattr(model, name) for name in ("init", "max_iter", "tol")}
    wanted = KMeans(model.n_clusters, **options).fit(x.astype(np.float64), sample_weight=weights)
    np.testing.assert_allclose(model.cluster_centers_, wanted.cluster_centers_, atol=1e-5)
    np.testing.assert_allclose(model.inertia_, wanted.inertia_, rtol=1e-5)
    assert model.n_iter_ == wanted.n_iter_ > 2
    return wanted.labels_
