"""The options and limits of searches and of k-means, which the calls and their ops share."""

SQEUCLIDEAN, EUCLIDEAN, COSINE, INNER_PRODUCT = METRICS = (
    "sqeuclidean",
    "euclidean",
    "cosine",
    "inner_product",
)
DEFAULT_WORKSPACE_LIMIT = 512 * 2**20
LEAST_WORKSPACE_LIMIT = 1024
MOST_NEIGHBORS = 2048

SEEDINGS = ("k-means++", "random")
HEAVIEST_WEIGHT = 1e100
"""The largest weight. Sums of such, times squared distances, stay within float64."""
WEIGHT_RULE = f"must not be negative, NaN or above {HEAVIEST_WEIGHT}"
