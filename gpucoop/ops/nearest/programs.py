"""Runs `tile.nearest` and `tile.pairwise` on stacks of matrices, for every library call."""

import math
from functools import lru_cache
from numbers import Integral
from typing import Any, NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, IntegerAttr, StringAttr, UnitAttr
from xdsl.ir import SSAValue

from gpucoop.builder.tracer import emit
from gpucoop.dialects.facts import Facts, set_argument_facts
from gpucoop.dialects.tile import searches
from gpucoop.dialects.tile.searches import INNER_PRODUCT, METRICS, NearestOp, PairwiseOp
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe
from gpucoop.jit.library import Kind, Runner, host_function, require_provider
from gpucoop.providers.nearest.planning import LONGEST_SUM
from gpucoop.providers.nearest.workspace import LEAST_BYTES
from gpucoop.runtime.views import ArrayKind, ArrayView, Layout
from gpucoop.target import LINE_BYTES, WIDEST_ACCESS_BYTES
from gpucoop.tma import MAX_TENSOR_EXTENT

_PRECISIONS = (None, "tf32")
_FEW_ROWS, _MANY_CENTROIDS = 512, 4096
_LONGEST_SHORT_ROW_BYTES = 512
_WIDEST_TILE = 256


class Search(NamedTuple):
    """The options of a search."""

    metric: str
    precision: str | None
    workspace_limit: int
    provider: str | None

    @classmethod
    def checked(cls, metric: Any, precision: Any, workspace_limit: Any, provider: Any) -> "Search":
        if not isinstance(metric, str) or metric not in METRICS:
            raise InvalidValueError(
                f"the metric is one of {', '.join(METRICS)}; got {describe(metric)}"
            )
        if not isinstance(precision, str | None) or precision not in _PRECISIONS:
            raise InvalidValueError(f"precision is None or 'tf32'; got {describe(precision)}")
        if not isinstance(workspace_limit, Integral):
            raise InvalidTypeError(
                f"workspace_limit is a whole number of bytes; got {describe(workspace_limit)}"
            )
        if (limit := int(workspace_limit)) < (least := searches.LEAST_WORKSPACE_LIMIT):
            raise InvalidValueError(f"workspace_limit is at least {least} bytes; got {limit}")
        require_provider(provider, NearestOp.name)
        return cls(metric, precision, min(limit, 2**62), provider)


def search_kind(search: Search, x: ArrayView, centroids: ArrayView, *results: ArrayView) -> Kind:
    """The results are the labels, and the distances if they are wanted."""
    return _NearestKind(
        operands=tuple(map(_Operand.of, (x, centroids, *results))),
        metric=search.metric,
        allows_tf32=search.precision == "tf32" and x.layout.element.itemsize == 4,
        traits=_Traits.of(x, centroids, search),
        provider=search.provider,
    )


def pairwise_views(
    runner: Runner, metric: str, x: ArrayView, centroids: ArrayView, out: ArrayView
) -> None:
    views = [x, centroids, out]
    runner.run(_PairwiseKind(tuple(view.kind for view in views), metric), views)


class _Operand(NamedTuple):
    kind: ArrayKind
    facts: Facts

    @classmethod
    def of(cls, view: ArrayView) -> "_Operand":
        return cls(view.kind, _facts_of(view.layout, view.pointer % WIDEST_ACCESS_BYTES))


@lru_cache(maxsize=4096)
def _facts_of(layout: Layout, skew: int) -> Facts:
    """Loads of tiles gain from an alignment of 4 or 8 too. Results are stored one by one."""
    if len(layout.shape) < 3 or 0 in layout.shape:
        return Facts()
    unit_axis = layout.unaligned_kind.unit_axis
    others = (each for axis, each in enumerate(layout.byte_strides) if axis != unit_axis)
    fits = all(0 <= each <= MAX_TENSOR_EXTENT for each in layout.shape + layout.strides)
    return Facts(math.gcd(WIDEST_ACCESS_BYTES, skew, *others), fits)


def has_aligned_rows(view: ArrayView) -> bool:
    return (kind := view.kind).is_aligned and kind.unit_axis == 2


def has_long_rows(view: ArrayView) -> bool:
    return view.shape[2] * view.layout.element.itemsize > _LONGEST_SHORT_ROW_BYTES


class _Traits(NamedTuple):
    """The coarse classes of the extents, under the names of the op's attributes."""

    most_centroids: int | None
    most_features: int | None
    dense_rows: bool
    many_centroids: bool

    @classmethod
    def of(cls, x: ArrayView, centroids: ArrayView, search: Search) -> "_Traits":
        (_, rows, features), count = x.shape, centroids.shape[1]
        itemsize = x.layout.element.itemsize
        step = 32 if features * itemsize <= _LONGEST_SHORT_ROW_BYTES // 2 else 64
        row_bytes = max(-(-features * itemsize // step), 1) * step
        most_features: int | None = row_bytes // itemsize
        if itemsize > 2 and features <= 4:
            most_features = max(features, 2)
        if has_long_rows(x):
            most_features = LONGEST_SUM if features <= LONGEST_SUM else None
        outnumber = rows <= _FEW_ROWS and count >= max(_MANY_CENTROIDS, 16 * rows)
        return cls(
            most_centroids=next((each for each in (32, 64, 128) if count <= each), None),
            most_features=most_features,
            dense_rows=x.strides[1:] == (features, 1) and features > 0,
            many_centroids=outnumber or _prepared_bytes(centroids, search) > search.workspace_limit,
        )


def _prepared_bytes(centroids: ArrayView, search: Search) -> int:
    """A bound on what a fused provider would keep: the centroids' weights and copies."""
    (batches, count, features), itemsize = centroids.shape, centroids.layout.element.itemsize
    copies = 2 if itemsize == 4 and search.precision is None else 1
    copies = 0 if itemsize == 2 and has_aligned_rows(centroids) else copies
    row_bytes = (features * itemsize // LINE_BYTES + 1) * LINE_BYTES
    weight_bytes = (count + _WIDEST_TILE) * max(itemsize, 4)
    return batches * ((copies * count + 1) * row_bytes + weight_bytes) + LEAST_BYTES


class _NearestKind(NamedTuple):
    operands: tuple[_Operand, ...]
    metric: str
    allows_tf32: bool
    traits: _Traits
    provider: str | None

    def build(self) -> func.FuncOp:
        def body(limit: SSAValue, *arrays: SSAValue) -> None:
            operands: list[Any] = [*arrays[:3], arrays[3:], limit]
            op = NearestOp.build(operands=operands, properties={"metric": StringAttr(self.metric)})
            flags = {"largest": self.metric == INNER_PRODUCT, "tf32": self.allows_tf32}
            for name, value in (flags | self.traits._asdict()).items():
                if value:
                    op.attributes[name] = UnitAttr() if value is True else IntegerAttr(value, 64)
            emit(op).provider = None if self.provider is None else StringAttr(self.provider)

        names = zip(("x", "centroids", "labels", "distances"), self.operands, strict=False)
        main = host_function(
            {"limit": IndexType()} | {n: each.kind.ir_type() for n, each in names}, body
        )
        inputs = [each.facts for each in self.operands[:2]]
        set_argument_facts(
            main, [Facts(), *inputs, *(Facts(disjoint=True) for _ in self.operands[2:])]
        )
        return main


class _PairwiseKind(NamedTuple):
    kinds: tuple[ArrayKind, ...]
    metric: str

    def build(self) -> func.FuncOp:
        def body(*arrays: SSAValue) -> None:
            emit(PairwiseOp.build(operands=arrays, properties={"metric": StringAttr(self.metric)}))

        return host_function(
            dict(
                zip(("x", "centroids", "scores"), map(ArrayKind.ir_type, self.kinds), strict=True)
            ),
            body,
        )
