"""Checks the arguments of `gp.nearest`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.builder.lazy import host
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe
from gpucoop.metrics import INNER_PRODUCT, LEAST_WORKSPACE_LIMIT, METRICS
from gpucoop.ops.arguments import (
    checked_integer,
    float_type_of,
    is_traced_array,
    require,
    require_apart,
    same_shape,
    shown,
)

if TYPE_CHECKING:
    from gpucoop.builder.arrays import Array
    from gpucoop.builder.values import Integer

RESULTS = ("labels", "distances")


class Search(NamedTuple):
    """The options of a search."""

    metric: str
    precision: str | None
    workspace_limit: Any
    provider: str | None

    @classmethod
    def checked(cls, metric: Any, precision: Any, workspace_limit: Any, provider: Any) -> Search:
        if not isinstance(metric, str) or metric not in METRICS:
            raise InvalidValueError(
                f"the metric is one of {', '.join(METRICS)}; got {describe(metric)}"
            )
        if not isinstance(precision, str | None) or precision not in (None, "tf32"):
            raise InvalidValueError(f"precision is None or 'tf32'; got {describe(precision)}")
        limit = checked_integer(
            workspace_limit, "workspace_limit, in bytes,", LEAST_WORKSPACE_LIMIT
        )
        return cls(metric, precision, limit - (limit > 2**62) * (limit - 2**62), provider)

    def emit(
        self, x: Array, centroids: Array, labels: Array, distances: Array | None = None
    ) -> None:
        """Emit the search. Each array has one batch axis, whose extent may be 1 in an input."""
        host.op(
            "tile.nearest",
            metric=self.metric,
            x=x,
            centroids=centroids,
            labels=labels,
            distances=distances,
            workspace=self.workspace_limit,
            largest=self.metric == INNER_PRODUCT,
            tf32=self.precision == "tf32" and x.dtype is dtypes.float32,
            provider=self.provider,
        )


def shape_of_results(x: Array, centroids: Array) -> tuple[Any, ...]:
    for name, array in (("x", x), ("centroids", centroids)):
        float_type_of(array, name)
        rule = f"{name} has an axis of rows and then one of features; got an array "
        if array.ndim < 2:
            raise InvalidValueError(f"{rule}of rank {array.ndim}")
    if x.dtype != centroids.dtype:
        raise InvalidTypeError(
            f"x and the centroids have one dtype; got {x.dtype} and {centroids.dtype}"
        )
    (*own, rows, features), (*other, count, given) = x.shape, centroids.shape
    require(features == given, "x has ", features, " features, and the centroids have ", given)
    require(count > 0, "there must be at least one centroid; got the shape ", centroids.shape)
    return *_broadcast(tuple(own), tuple(other)), rows


def _broadcast(own: tuple[Integer, ...], other: tuple[Integer, ...]) -> list[Integer]:
    shared = min(len(own), len(other))
    batch = [*own[: len(own) - shared], *other[: len(other) - shared]]
    for a, b in zip(own[len(own) - shared :], other[len(other) - shared :], strict=True):
        message = "the batch axes of x, ", own, ", and those of the centroids, ", other
        require((a == b) | (a == 1) | (b == 1), *message, ", do not broadcast")
        batch.append(a + (a == 1) * (b - 1))
    return batch


def given_results(out: Any, distances: Any) -> dict[str, Any]:
    """The results that are wanted, by name: the caller's array, or None."""
    if not isinstance(distances, bool | np.bool_):
        raise InvalidTypeError(
            f"distances is True or False (their array goes in out); got {describe(distances)}"
        )
    out = (None, None) if out is None else out
    is_pair = isinstance(out, tuple | list) and len(out) == len(RESULTS)
    if not is_pair or not all(each is None or is_traced_array(each) for each in out):
        raise InvalidTypeError(f"out is a pair of arrays, (labels, distances); got {shown(out)}")
    if not distances and out[1] is not None:
        raise InvalidValueError("with distances=False, out is (labels, None)")
    return dict(zip(RESULTS[: 1 + bool(distances)], out, strict=False))


def label_type(stated: Any, given: Any, count: Integer) -> DType:
    if stated is None and given is None:
        return dtypes.int64 if host.guard(count > 2**31) else dtypes.int32
    dtype = dtypes.as_dtype(given.dtype if stated is None else stated)
    if dtype not in (dtypes.int32, dtypes.int64):
        raise InvalidTypeError(f"labels are int32 or int64; got {dtype}")
    if dtype is dtypes.int32:
        require(count <= 2**31, "int32 labels cannot tell ", count, " centroids apart")
    return dtype


def checked_result(
    name: str, array: Array | None, shape: tuple[Integer, ...], dtype: DType, others: dict[str, Any]
) -> Array:
    """The caller's array, which lies apart from the others; or else a new one."""
    if array is None:
        return host.empty(shape, dtype)
    if array.dtype is not dtype:
        raise InvalidTypeError(f"{name} must be of {dtype}; got an array of {array.dtype}")
    require(
        same_shape(array.shape, shape), f"{name} must have the shape ", shape, "; got ", array.shape
    )
    require_apart(name, array, others)
    return array
