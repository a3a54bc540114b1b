"""The estimator's results for the rows of one array, in that array's library."""

from typing import Any

import numpy as np

from gpucoop.builder.dtypes import DType, int32, sum_dtype
from gpucoop.ops.kmeans.fitting import Settings, fitter_of
from gpucoop.ops.kmeans.refilling import HostArray
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.views import ArrayView, layout_of


def labels_of(rows: Any, settings: Settings, centroids: HostArray) -> Any:
    """The rows are as a `Dataset` takes them."""
    labels = _new_result(rows, (rows.shape[0],), int32)
    if rows.shape[0]:
        with fitter_of(rows, None, settings) as fitter:
            fitter.write_labels(centroids, view_of(labels))
    return labels


def distances_of(rows: Any, settings: Settings, centroids: HostArray) -> Any:
    shape = rows.shape[0], len(centroids)
    distances = _new_result(rows, shape, sum_dtype(settings.dtype))
    if rows.shape[0]:
        with fitter_of(rows, None, settings) as fitter:
            fitter.write_distances(centroids, view_of(distances))
    return distances


def _new_result(rows: Any, shape: tuple[int, ...], dtype: DType) -> Any:
    """A new array: on the device for a torch or CuPy array there, and else NumPy's."""
    if isinstance(rows, ArrayView) and rows.library:
        return rows.library.allocator(layout_of(dtype, shape), rows.device)()
    return np.empty(shape, dtype.dtype)
