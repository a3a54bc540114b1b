"""Checks the arguments of `gp.kmeans` and of the estimator, before anything is launched."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.errors import InvalidTypeError, InvalidValueError, require_choice
from gpucoop.metrics import COSINE, EUCLIDEAN, HEAVIEST_WEIGHT, SEEDINGS, SQEUCLIDEAN, WEIGHT_RULE
from gpucoop.ops.arguments import (
    FLOATS_AND_BYTES,
    checked_dtype,
    checked_real,
    is_traced_array,
    require,
    same_shape,
    shown,
)
from gpucoop.ops.nearest.arguments import Search, checked_result

if TYPE_CHECKING:
    from gpucoop.builder.arrays import Array
    from gpucoop.builder.values import Integer

_RESULTS = ("centroids", "labels", "counts")


def check_rows(x: Array, k: Integer, weights: Array | None) -> None:
    checked_dtype(x, "x", FLOATS_AND_BYTES)
    rule = "x is (..., rows, features), with features; got "
    if x.ndim < 2:
        raise InvalidValueError(f"{rule}an array of rank {x.ndim}")
    *leading, rows, features = x.shape
    require(features > 0, rule, x.shape)
    require(rows >= k, k, " clusters need at least as many rows; got ", rows)
    if weights is not None:
        checked_dtype(weights, "weights")
        _require_shape(weights, "weights", leading, (rows,))


def check_init(x: Array, k: Integer, init: Any) -> None:
    if isinstance(init, str):
        return require_method(init)
    if not is_traced_array(init):
        raise InvalidTypeError(f"init must be an array or a method's name; got {shown(init)}")
    checked_dtype(init, "init", FLOATS_AND_BYTES)
    _require_shape(init, "init", x.shape[:-2], (k, x.shape[-1]))


def _require_shape(
    array: Array, name: str, leading: Sequence[Integer], inner: tuple[Integer, ...]
) -> None:
    """Require a shape, of which the leading axes may be left out."""
    whole = (*leading, *inner)
    wanted = (whole, " or ", inner) if leading else (whole,)
    fits = same_shape(array.shape, whole if array.ndim > len(inner) else inner)
    require(fits, f"for this x, {name} has the shape ", *wanted, "; got ", array.shape)


def checked_results(x: Array, k: Integer, out: Any, inputs: dict[str, Any]) -> list[Array]:
    """The caller's arrays, or new ones. Only the centroids may take the place of `init`."""
    out = [None] * len(_RESULTS) if out is None else out
    is_triple = isinstance(out, tuple | list) and len(out) == len(_RESULTS)
    if not is_triple or not all(each is None or is_traced_array(each) for each in out):
        raise InvalidTypeError("out is a tuple of three arrays: centroids, labels and counts")
    *leading, rows, features = x.shape
    means = x.dtype if x.dtype.is_float else dtypes.float32
    kinds = ((k, features), means), ((rows,), dtypes.int32), ((k,), dtypes.int64)
    results: dict[str, Any] = {}
    for field, array, (inner, dtype) in zip(_RESULTS, out, kinds, strict=True):
        others = results | inputs | ({"init": None} if field == "centroids" else {})
        name = f"out.{field}"
        results[name] = checked_result(name, array, (*leading, *inner), dtype, others)
    return list(results.values())


def checked_search(metric: Any, precision: Any, workspace_limit: Any, provider: Any) -> Search:
    require_choice("metric of k-means", metric, (SQEUCLIDEAN, EUCLIDEAN, COSINE))
    return Search.checked(metric, precision, workspace_limit, provider)


def checked_tolerance(tol: Any) -> Any:
    return checked_real(tol, "tol", "finite, and not negative", sys.float_info.max)


def require_method(init: str) -> None:
    if init not in SEEDINGS:
        raise InvalidValueError(
            f"init is {', '.join(map(repr, SEEDINGS))} or an array; got {init!r}"
        )


def check_weights(weights: np.ndarray[Any, Any], name: str) -> None:
    with np.errstate(invalid="ignore"):
        is_bad = ~((weights >= 0) & (weights <= np.float64(HEAVIEST_WEIGHT)))
    if is_bad.any():
        place = np.unravel_index(is_bad.argmax(), weights.shape)
        raise InvalidValueError(
            f"{name} {WEIGHT_RULE}; got {float(weights[place]):g} for row {place[-1]}"
        )
