"""Checks the arrays of a call of `gp.nearest`."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe
from gpucoop.ops.arguments import float_argument, result_argument
from gpucoop.runtime.views import ArrayView

_RESULTS = ("labels", "distances")


class Arguments(NamedTuple):
    x: ArrayView
    centroids: ArrayView
    shape: tuple[int, ...]
    """Of each result."""
    results: list[tuple[ArrayView | None, DType]]
    """The labels, and the distances if they are wanted; None where the caller gave no array."""

    @classmethod
    def checked(
        cls, x: Any, centroids: Any, distances: Any, label_dtype: Any, out: Any
    ) -> "Arguments":
        views = {"x": _matrices(x, "x"), "centroids": _matrices(centroids, "centroids")}
        shape = _shape_of_results(*views.values())
        views |= _given_results(out, distances)
        wanted = {
            "labels": _label_dtype(label_dtype, views.get("labels"), views["centroids"].shape[-2]),
            "distances": dtypes.sum_dtype(views["x"].layout.element),
        }
        _require_fit(views, shape, wanted)
        results = [(views.get(name), wanted[name]) for name in _RESULTS[: 1 + bool(distances)]]
        return cls(views["x"], views["centroids"], shape, results)


def _matrices(array: Any, name: str) -> ArrayView:
    view = float_argument(array, name, "nearest")
    if len(view.shape) < 2:
        raise InvalidValueError(
            f"{name} has an axis of rows and then one of features; got the shape {view.shape}"
        )
    return view


def _shape_of_results(x: ArrayView, centroids: ArrayView) -> tuple[int, ...]:
    if (own := x.layout.element) != (other := centroids.layout.element):
        raise InvalidTypeError(f"x and the centroids have one dtype; got {own} and {other}")
    if x.shape[-1] != centroids.shape[-1]:
        raise InvalidValueError(
            f"x has {x.shape[-1]} features, and the centroids have {centroids.shape[-1]}"
        )
    if not centroids.shape[-2]:
        raise InvalidValueError(
            f"there must be at least one centroid; got the shape {centroids.shape}"
        )
    if centroids.shape[:-2] in ((), x.shape[:-2]):
        return x.shape[:-1]
    try:
        return (*np.broadcast_shapes(x.shape[:-2], centroids.shape[:-2]), x.shape[-2])
    except ValueError:
        raise InvalidValueError(
            f"the batch axes of x, {x.shape[:-2]}, and those of the centroids, "
            f"{centroids.shape[:-2]}, do not broadcast"
        ) from None


def _given_results(out: Any, distances: Any) -> dict[str, ArrayView]:
    if not isinstance(distances, bool | np.bool_):
        raise InvalidTypeError(
            f"distances is True or False (their array goes in out); got {describe(distances)}"
        )
    if out is None:
        return {}
    if not isinstance(out, tuple | list) or len(out) != len(_RESULTS):
        raise InvalidTypeError(f"out is a pair (labels, distances); got a {type(out).__name__}")
    if not distances and out[1] is not None:
        raise InvalidValueError("with distances=False, out is (labels, None)")
    given = zip(_RESULTS, out, strict=True)
    return {
        name: result_argument(each, name, "nearest") for name, each in given if each is not None
    }


def _label_dtype(stated: Any, given: ArrayView | None, count: int) -> DType:
    narrowest = dtypes.int32 if count <= 2**31 else dtypes.int64
    if stated is None:
        stated = narrowest if given is None else given.layout.element
    if (dtype := dtypes.as_dtype(stated)) not in (dtypes.int32, dtypes.int64):
        raise InvalidTypeError(f"labels are int32 or int64; got {dtype}")
    if dtype.bits < narrowest.bits:
        raise InvalidValueError(f"int32 labels cannot tell {count} centroids apart")
    return dtype


def _require_fit(
    views: dict[str, ArrayView], shape: tuple[int, ...], wanted: dict[str, DType]
) -> None:
    for name in filter(views.__contains__, _RESULTS):
        if (element := views[name].layout.element) != wanted[name].dtype:
            raise InvalidTypeError(f"the {name} are {wanted[name]}; got an array of {element}")
        if views[name].shape != shape:
            raise InvalidValueError(f"the {name} have the shape {shape}; got {views[name].shape}")
    for first, second in combinations(views, 2):
        if second in _RESULTS and views[first].meets(views[second]):
            raise InvalidValueError(f"the {second} overlap {first}; only the inputs may overlap")
