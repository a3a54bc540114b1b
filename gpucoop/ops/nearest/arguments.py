"""Checks the arguments of `gp.nearest`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.builder.lazy import host
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe, require_choice
from gpucoop.metrics import INNER_PRODUCT, LEAST_WORKSPACE_LIMIT, METRICS, MOST_NEIGHBORS
from gpucoop.ops.arguments import (
    FLOATS_AND_BYTES,
    checked_dtype,
    checked_integer,
    is_traced_array,
    require,
    require_apart,
    same_shape,
    shown,
)
from gpucoop.ops.batches import as_input, as_output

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
        require_choice("metric", metric, METRICS)
        if not isinstance(precision, str | None) or precision not in (None, "tf32"):
            raise InvalidValueError(f"precision is None or 'tf32'; got {describe(precision)}")
        limit = checked_integer(
            workspace_limit, "workspace_limit, in bytes,", LEAST_WORKSPACE_LIMIT
        )
        return cls(metric, precision, limit - (limit > 2**62) * (limit - 2**62), provider)

    def half(self) -> Search:
        """The same search, in half of the workspace."""
        half = self.workspace_limit // 2
        least = LEAST_WORKSPACE_LIMIT
        return self._replace(workspace_limit=half + (half < least) * (least - half))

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
            tf32=self.precision == "tf32"
            and dtypes.common_float(x.dtype, centroids.dtype) is dtypes.float32,
            provider=self.provider,
        )

    def emit_knn(self, queries: Array, corpus: Array, mask: Array | None, *results: Array) -> None:
        """Emit the search for neighbours, on arrays with any leading axes."""
        if host.guard(results[0].size == 0):
            return
        batch = results[0].shape[:-2]
        x, centroids = (as_input(broadcast(each, batch, 2), 2) for each in (queries, corpus))
        with ExitStack() as outputs:
            arrays = [outputs.enter_context(as_output(each, 2)) for each in results]
            host.op(
                "tile.knn",
                metric=self.metric,
                x=x,
                centroids=centroids,
                **dict(zip(("labels", "distances", "scores"), arrays, strict=False)),
                mask=None if mask is None else as_input(broadcast(mask, batch, 1), 1),
                workspace=self.workspace_limit,
                provider=self.provider,
            )


def shape_of_neighbors(
    queries: Array, corpus: Array, k: Any, mask: Array | None
) -> tuple[Any, ...]:
    k = checked_integer(k, "k", 1, MOST_NEIGHBORS)
    inputs = {"the queries": queries, "the corpus": corpus}
    check_matrices(inputs)
    leading = {name: each.shape[:-2] for name, each in inputs.items()}
    if mask is not None:
        if str(mask.dtype) != "bool":
            raise InvalidTypeError(
                f"the mask is of bools, true for the rows to search; got {mask.dtype}"
            )
        count, shape, leading["the mask"] = corpus.shape[-2], mask.shape, mask.shape[:-1]
        fits = bool(shape) and shape[-1] == count
        require(fits, "the mask has a flag for each of ", count, " rows; got the shape ", shape)
    return *batch_shape(leading), queries.shape[-2], k


def shape_of_results(x: Array, centroids: Array) -> tuple[Any, ...]:
    check_matrices({"x": x, "the centroids": centroids})
    count = centroids.shape[-2]
    require(count > 0, "there must be at least one centroid; got the shape ", centroids.shape)
    return *batch_shape({"x": x.shape[:-2], "the centroids": centroids.shape[:-2]}), x.shape[-2]


def check_matrices(pair: dict[str, Array]) -> None:
    """Checks the two stacks of matrices of a search, which are given by their names."""
    for name, array in pair.items():
        checked_dtype(array, name, FLOATS_AND_BYTES)
        rule = f"{name} must have an axis of rows and then one of features; got an array "
        if len(array.shape) < 2:
            raise InvalidValueError(f"{rule}of rank {len(array.shape)}")
    both, (first, second) = " and ".join(pair), pair.values()
    features, given = first.shape[-1], second.shape[-1]
    require(features == given, f"{both} have as many features; got ", features, " and ", given)


def batch_shape(shapes: dict[str, tuple[Integer, ...]]) -> list[Integer]:
    """What the leading axes of some named arrays broadcast to."""
    shown_shapes = [part for name, shape in shapes.items() for part in (f"; of {name}, ", shape)]
    batch: list[Integer] = []
    for axis in range(-max(map(len, shapes.values())), 0):
        extent, *others = (shape[axis] for shape in shapes.values() if len(shape) >= -axis)
        for other in others:
            fits = (extent == other) | (extent == 1) | (other == 1)
            require(fits, "the batch axes do not broadcast", *shown_shapes)
            extent += (extent == 1) * (other - 1)
        batch.append(extent)
    return batch


def broadcast(array: Array, batch: Sequence[Integer], inner_rank: int) -> Array:
    """A stack with the whole batch shape. The op itself repeats one that has a lone part."""
    if array.ndim == inner_rank:
        return array
    is_lone = prod(array.shape[:-inner_rank]) == 1
    return host.broadcast(array, [each + is_lone * (1 - each) for each in batch], inner_rank)


def pair_of(out: Any, names: str) -> Sequence[Any]:
    out = (None, None) if out is None else out
    is_pair = isinstance(out, tuple | list) and len(out) == 2
    if not is_pair or not all(each is None or is_traced_array(each) for each in out):
        raise InvalidTypeError(f"out is a pair of arrays, ({names}); got {shown(out)}")
    return tuple(out)


def given_results(out: Any, distances: Any) -> dict[str, Any]:
    """The results that are wanted, by name: the caller's array, or None."""
    if not isinstance(distances, bool | np.bool_):
        raise InvalidTypeError(
            f"distances is True or False (their array goes in out); got {describe(distances)}"
        )
    out = pair_of(out, "labels, distances")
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
