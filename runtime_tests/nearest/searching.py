"""The oracle of the search, by the definitions and in wider numbers, and inputs for it."""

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


def _widened(array):
    """For float64 that takes the longer numbers that most processors have."""
    return array.astype(np.longdouble if array.dtype == np.float64 else np.float64)


def _lengths(array):
    return np.sqrt((array**2).sum(-1))


@np.errstate(invalid="ignore")
def all_distances(x, centroids, metric="sqeuclidean"):
    x, centroids = _widened(x), _widened(centroids)
    if metric == "inner_product":
        return x @ centroids.mT
    if metric == "cosine":
        a, b = (_lengths(each)[..., None] for each in (x, centroids))
        halves = all_distances(x / np.where(a, a, 1), centroids / np.where(b, b, 1)) / 2
        return np.where((a * b.mT == 0) & np.isfinite(halves), 1, halves)
    columns = [((x - each[..., None, :]) ** 2).sum(-1) for each in np.moveaxis(centroids, -2, 0)]
    return np.stack(columns, -1) ** (0.5 if metric == "euclidean" else 1)


def allowance(x, centroids, metric, precision):
    """The guarantee's relative error, and its absolute one."""
    if precision:
        return 0, 1e-3 * (1 if metric == "cosine" else 4 * x.shape[-1])
    relative = 1e-10 if np.float64 in (x.dtype, centroids.dtype) else 1e-4
    if metric == "inner_product":
        a, b = (_lengths(_widened(each)) for each in (x, centroids))
        return relative, 1e-13 * a * np.where(np.isfinite(b), b, 0).max(-1)[..., None]
    return relative, 1e-20 * (metric == "cosine")


def check(x, centroids, metric="sqeuclidean", **options):
    """The winner and its distance are as right as is guaranteed. Each row must have a winner."""
    labels, distances = found = gp.nearest(x, centroids, metric, **options)
    exact = all_distances(x, centroids, metric)
    assert labels.shape == exact.shape[:-1] and labels.min() >= 0
    chosen = np.take_along_axis(exact, labels[..., None], -1)[..., 0]
    best = (np.nanmax if metric == "inner_product" else np.nanmin)(exact, -1)
    relative, absolute = allowance(x, centroids, metric, options.get("precision"))
    np.testing.assert_array_equal(abs(chosen - best) <= relative * abs(best) + absolute, True)
    if distances is not None:
        is_wide = np.float64 in (x.dtype, centroids.dtype)
        assert distances.dtype == (np.float64 if is_wide else np.float32)
        is_close = abs(distances - chosen) <= relative * abs(chosen) + absolute
        with np.errstate(over="ignore"):  # The type of the distances may lack the range.
            np.testing.assert_array_equal(
                is_close | (distances == chosen.astype(distances.dtype)), True
            )
    return found


def check_exactly(x, centroids, **options):
    labels, distances = gp.nearest(x, centroids, **options)
    exact = all_distances(x, centroids)
    np.testing.assert_array_equal(labels, exact.argmin(-1))
    np.testing.assert_array_equal(distances, exact.min(-1))


def ranked(x, corpus, k, metric, mask):
    """Scores of which the least wins, with NaN for rows that cannot; and the best k of them."""
    scores = all_distances(x, corpus, metric) * (-1 if metric == "inner_product" else 1)
    is_fit = np.isfinite(x).all(-1)[..., None] & np.isfinite(corpus).all(-1)[..., None, :]
    scores = np.where(is_fit & (True if mask is None else mask[..., None, :]), scores, np.nan)
    padded = np.concatenate([scores, np.full((*scores.shape[:-1], k), np.nan)], -1)
    order = padded.argsort(-1, kind="stable")[..., :k]
    best = np.take_along_axis(padded, order, -1)
    return padded, np.where(np.isnan(best), -1, order), best


def check_knn(x, corpus, k, metric="sqeuclidean", mask=None, is_exact=False, **options):
    indices, distances = found = gp.knn(x, corpus, k, metric, mask, **options)
    scores, wanted, best = ranked(x, corpus, k, metric, mask)
    np.testing.assert_array_equal(
        indices if is_exact else indices < 0, wanted if is_exact else wanted < 0
    )
    chosen, (relative, absolute) = (
        np.take_along_axis(scores, indices, -1),
        allowance(x, corpus, metric, None),
    )
    slack = relative * abs(best) + np.expand_dims(absolute, -1)
    assert not (abs(chosen - best) > slack).any()
    signed = distances * (-1 if metric == "inner_product" else 1)
    with np.errstate(over="ignore", invalid="ignore"):  # Their type may lack the range.
        is_close = (abs(signed - chosen) <= slack) | (signed == chosen.astype(signed.dtype))
    np.testing.assert_array_equal(is_close, indices >= 0)
    assert np.isnan(distances[indices < 0]).all() and not (signed[..., 1:] < signed[..., :-1]).any()
    ordered = np.sort(indices, -1)
    assert ((ordered[..., 1:] != ordered[..., :-1]) | (ordered[..., 1:] < 0)).all()
    return found


def shifted(array, elements=1):
    """The same values, so many elements past an aligned address."""
    memory = np.empty(array.size + elements, array.dtype)[elements:].reshape(array.shape)
    memory[...] = array
    return memory


def with_gaps(array, gap):
    wide = np.full((*array.shape[:-1], array.shape[-1] + gap), np.nan, array.dtype)
    wide[..., : array.shape[-1]] = array
    return wide[..., : array.shape[-1]]
