"""Checks the arguments of `gp.kmeans`, before anything is launched or written."""

import math
from itertools import combinations, product
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.ops.arguments import float_argument, result_argument
from gpucoop.ops.distributed import refuse_dask_array
from gpucoop.ops.kmeans.seeding import METHODS
from gpucoop.ops.kmeans.weights import check_on_host
from gpucoop.ops.nearest import Search
from gpucoop.runtime.views import HOST, ArrayView

ShapeAndType: TypeAlias = tuple[tuple[int, ...], DType]


class Problem(NamedTuple):
    x: ArrayView
    k: int
    search: Search
    init: ArrayView | str
    seed: int
    weights: ArrayView | None
    max_iter: int
    tol: float | None

    @property
    def arrays(self) -> list[ArrayView]:
        return [each for each in self if isinstance(each, ArrayView)]

    @property
    def results(self) -> dict[str, ShapeAndType]:
        *leading, rows, features = self.x.shape
        return {
            "centroids": ((*leading, self.k, features), dtypes.as_dtype(self.x.layout.element)),
            "labels": ((*leading, rows), dtypes.int32),
            "counts": ((*leading, self.k), dtypes.int64),
        }


def checked_problem(
    x: Any, k: Any, search: Search, init: Any, seed: Any, weights: Any, max_iter: Any, tol: Any
) -> Problem:
    if search.metric == "inner_product":
        raise InvalidValueError(
            "the metric of kmeans is sqeuclidean, euclidean or cosine; got 'inner_product'"
        )
    refuse_dask_array(x, "gp.kmeans", "gp.KMeans does")
    x, k = float_argument(x, "x", "kmeans"), checked_integer(k, "k", 1, dtypes.int32.highest)
    if len(x.shape) < 2 or not x.shape[-1]:
        raise InvalidValueError(f"x is (..., rows, features), with features; got {x.shape}")
    *leading, rows, features = x.shape
    if rows < k:
        raise InvalidValueError(f"{k} clusters need at least as many rows; got {rows}")
    if weights is not None:
        weights = float_argument(weights, "weights", "kmeans")
        _require_shape(weights, "weights", (*leading, rows), (rows,))
        if weights.device == HOST:
            check_on_host(weights.as_numpy(), "the weights of kmeans")
    if isinstance(init, str):
        require_method(init)
    else:
        _require_dtype(init := float_argument(init, "init", "kmeans"), "init", x.layout.element)
        _require_shape(init, "init", (*leading, k, features), (k, features))
    seed = checked_integer(seed, "seed", 0, dtypes.uint64.highest)
    max_iter = checked_integer(max_iter, "max_iter", 0)
    tol = None if tol is None else checked_tolerance(tol)
    return Problem(x, k, search, init, seed, weights, max_iter, tol)


def checked_results(problem: Problem, out: Any) -> list[tuple[ArrayView | None, ShapeAndType]]:
    """Each result, or None if it has to be made, with its shape and dtype."""
    out = [None] * len(problem.results) if out is None else out
    if not isinstance(out, tuple | list) or len(out) != len(problem.results):
        raise InvalidTypeError("out is a tuple of three arrays: centroids, labels and counts")
    views = {}
    for array, (field, (shape, dtype)) in zip(out, problem.results.items(), strict=True):
        if array is not None:
            name = f"out.{field}"
            views[name] = view = result_argument(array, name, "kmeans")
            _require_dtype(view, name, dtype.dtype)
            _require_shape(view, name, shape)
    _require_apart(problem, views)
    return [(views.get(f"out.{field}"), wanted) for field, wanted in problem.results.items()]


def checked_integer(number: Any, name: str, least: int, most: float = math.inf) -> int:
    if not isinstance(number, Integral) or isinstance(number, bool):
        raise InvalidTypeError(f"{name} is an integer; got {number!r}")
    if not least <= int(number) <= most:
        bounds = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise InvalidValueError(f"{name} is {bounds}; got {number}")
    return int(number)


def checked_tolerance(tol: Any) -> float:
    if not isinstance(tol, Real) or isinstance(tol, bool):
        raise InvalidTypeError(f"tol is a number; got {tol!r}")
    if not 0 <= float(tol) < math.inf:
        raise InvalidValueError(f"tol is finite, and not negative; got {tol}")
    return float(tol)


def require_method(init: str) -> None:
    if init not in METHODS:
        raise InvalidValueError(
            f"init is {', '.join(map(repr, METHODS))} or an array; got {init!r}"
        )


def _require_apart(problem: Problem, results: dict[str, ArrayView]) -> None:
    given = {"x": problem.x, "weights": problem.weights, "init": problem.init}
    inputs = [(name, each) for name, each in given.items() if isinstance(each, ArrayView)]
    pairs = [*combinations(results.items(), 2), *product(results.items(), inputs)]
    for (name, view), (other_name, other) in pairs:
        if (name, other_name) != ("out.centroids", "init") and view.meets(other):
            raise InvalidValueError(f"{name} must not overlap {other_name}")


def _require_dtype(view: ArrayView, name: str, wanted: Any) -> None:
    if view.layout.element != wanted:
        raise InvalidTypeError(f"for this x, {name} is {wanted}; got {view.layout.element}")


def _require_shape(view: ArrayView, name: str, *shapes: tuple[int, ...]) -> None:
    if view.shape not in shapes:
        wanted = " or ".join(map(str, dict.fromkeys(shapes)))
        raise InvalidValueError(f"for this x, {name} has the shape {wanted}; got {view.shape}")
