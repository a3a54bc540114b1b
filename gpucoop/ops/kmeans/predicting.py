"""The estimator's results for the rows of one array, in that array's library."""

from contextlib import suppress
from typing import Any

import numpy as np

from gpucoop.builder.dtypes import DType, int32, sum_dtype
from gpucoop.errors import InvalidTypeError
from gpucoop.ops.arguments import new_array_like
from gpucoop.ops.kmeans.fitting import HostArray, Settings, fitter_of
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.views import ArrayView


def labels_of(given: Any, rows: Any, settings: Settings, centroids: HostArray) -> Any:
    """`rows` is the given array as a `Dataset` takes it."""
    labels = _new_result(given, rows, (rows.shape[0],), int32)
    if rows.shape[0]:
        with fitter_of(rows, None, settings) as fitter:
            fitter.write_labels(centroids, view_of(labels))
    return labels


def distances_of(given: Any, rows: Any, settings: Settings, centroids: HostArray) -> Any:
    shape = rows.shape[0], len(centroids)
    distances = _new_result(given, rows, shape, sum_dtype(settings.dtype))
    if rows.shape[0]:
        with fitter_of(rows, None, settings) as fitter:
            fitter.write_distances(centroids, view_of(distances))
    return distances


def _new_result(given: Any, rows: Any, shape: tuple[int, ...], dtype: DType) -> Any:
    """On the device for a torch or CuPy array there, and else NumPy's."""
    if isinstance(rows, ArrayView):
        with suppress(InvalidTypeError):
            return new_array_like(given, None, shape, dtype)
    return np.empty(shape, dtype.dtype)
