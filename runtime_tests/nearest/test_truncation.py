"""The bound on rounding holds for real tensor cores, which truncate where the simulator rounds."""

import numpy as np
import pytest
from searching import BFLOAT16, check


@pytest.mark.parametrize("provider", ["wgmma", "mma"])
@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16, np.float32])
@pytest.mark.parametrize("features", [16, 128, 1024, 3000])
def test_sums_that_truncation_hurts_most(gpu, provider, dtype, features):
    """A large product first, and then many that lie just below a bit of the sum.

    Each row's distance is another multiple of its norm, so some are barely accepted.
    """
    for bit in range(21, 28):
        centroid = np.full((1, features), 2.0 ** -(bit // 2), np.float64)
        x = np.full((100, features), 2.0 ** (bit // 2 - bit) * (1 - 2**-8))
        x[:, 0] = centroid[:, 0] = 1
        x[:, -1], centroid[:, -1] = np.geomspace(1e-2, 2, 100), 0
        # The NaN leave no centre to subtract.
        centroids = np.concatenate([np.full((9, features), np.nan), centroid]).astype(dtype)
        for metric in "sqeuclidean", "cosine":
            check(x.astype(dtype), centroids, metric, provider=provider)
