"""Checks the estimator's data by scikit-learn's rules, without reading or converting X."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from gpucoop.builder.dtypes import is_float_type
from gpucoop.errors import Error, InvalidTypeError, InvalidValueError, describe
from gpucoop.ops.arguments import array_argument
from gpucoop.ops.copy import copyto
from gpucoop.ops.distributed import is_dask_array
from gpucoop.ops.kmeans.checks import check_weights
from gpucoop.runtime.interop import is_array
from gpucoop.runtime.interop.masks import refuse_masks
from gpucoop.runtime.views import HOST, ArrayView


@contextmanager
def as_our_errors() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (TypeError, ValueError) as error:
        kind = InvalidTypeError if isinstance(error, TypeError) else InvalidValueError
        raise kind(str(error)) from None


@as_our_errors()
def checked_rows(estimator: Any, x: Any, *, reset: bool) -> Any:
    """A view of device memory, or else something that gives host matrices when it is indexed.

    A Dask array stays as it is.
    """
    refuse_masks(x, "X")
    if is_dask_array(x):
        _check_stand_in(estimator, _shape_of_dask_array(x), x.dtype, reset)
        return x
    if (view := _foreign_view(x, "X")) and view.device == HOST:
        x, view = view.as_numpy(), None
    if view:
        x, element = view, view.layout.element
    elif _is_matrix_of_numbers(x):
        element = x.dtype
    else:
        refuse_masks(on_host(x), "X")
        return validate_data(
            estimator, x, reset=reset, accept_sparse="csr", ensure_all_finite=False
        )
    _check_stand_in(estimator, x.shape, element, reset)
    return x


def _check_stand_in(estimator: Any, shape: Any, element: np.dtype[Any], reset: bool) -> None:
    """scikit-learn would read it all, and has only the shape and the kind of number to judge."""
    stand_in = np.zeros((), np.float64 if is_float_type(element) else element)
    shape = tuple(min(extent, 1) for extent in shape[:1]) + tuple(shape[1:])
    validate_data(estimator, np.broadcast_to(stand_in, shape), reset=reset)


def _shape_of_dask_array(x: Any) -> tuple[int, ...]:
    """A Dask array's shape, with 1 for an extent that is not known."""
    from gpucoop.ops.distributed.graphs import check_dask_array

    check_dask_array(x, "X")
    if x.dtype.kind not in "biu" and not is_float_type(x.dtype):
        raise InvalidTypeError(f"X holds real numbers; got a Dask array of {x.dtype}")
    return tuple(1 if math.isnan(extent) else extent for extent in x.shape)


@as_our_errors()
def checked_weights(weights: Any, rows: int) -> Any:
    if weights is None:
        return None
    if isinstance(weights, Real):
        weights = np.broadcast_to(float(weights), rows)
    refuse_masks(weights := on_host(weights), "sample_weight")
    weights = check_array(weights, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (rows,):
        raise InvalidValueError(f"sample_weight has the shape {(rows,)}; got {weights.shape}")
    check_weights(weights, "sample_weight")
    if not weights.any():
        raise InvalidValueError("sample_weight must not be all zero")
    return weights


@as_our_errors()
def checked_centroids(init: Any, shape: tuple[int, int]) -> Any:
    refuse_masks(init := on_host(init), "init")
    try:
        found = np.shape(init)
    except ValueError:  # Such as a pair of centres and their indices.
        found = ()
    if not found:
        given = describe(init)
        raise InvalidTypeError(f"init is a method's name, or is or gives centres; got {given}")
    if found != shape:
        raise InvalidValueError(f"init has the shape {shape}; got {found}")
    return check_array(init.toarray() if issparse(init) else init, input_name="init")


def on_host(array: Any) -> Any:
    """Another library's array as NumPy's, with no floats of 16 bits. A mask is kept."""
    array = array.compute() if is_dask_array(array) else array
    if not (view := _foreign_view(array, "array")):
        return np.asanyarray(array) if hasattr(array, "__array__") else array
    copyto(copy := np.empty(view.shape, view.layout.element), array)
    is_half = is_float_type(copy.dtype) and copy.itemsize == 2
    return copy.astype(np.float32) if is_half else copy


def _foreign_view(array: Any, name: str) -> ArrayView | None:
    is_foreign = is_array(array) and not isinstance(array, np.ndarray)
    return array_argument(array, name, "KMeans") if is_foreign else None


def _is_matrix_of_numbers(x: Any) -> bool:
    """Such as a memmap, or a dataset of HDF5 or Zarr. A sparse matrix has no `__array__`."""
    dtype = getattr(x, "dtype", None)
    has_numbers = isinstance(dtype, np.dtype) and (dtype.kind in "biu" or is_float_type(dtype))
    can_be_read = hasattr(x, "__getitem__") and hasattr(x, "__array__")
    return has_numbers and can_be_read and len(getattr(x, "shape", ())) == 2
