"""The providers of the `kmeans` dialect. Each op has one."""

from collections.abc import Callable
from typing import Any

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import SSAValue

from gpucoop.builder import control, host
from gpucoop.builder.arrays import array_of
from gpucoop.builder.values import Integer, number_of
from gpucoop.dialects import kmeans, syntax
from gpucoop.dialects.attributes import to_attributes, value_of
from gpucoop.dialects.kmeans import KMeansOp
from gpucoop.providers.kmeans import measures, seeding, summing, update
from gpucoop.providers.kmeans.points import Points, widest_vector
from gpucoop.providers.provider import Provider
from gpucoop.target import Target

_HOST_CODE: dict[type[KMeansOp], tuple[str, Callable[..., None]]] = {
    kmeans.CheckWeightsOp: ("by_rows", measures.check_weights),
    kmeans.ScalesOp: ("by_rows", measures.find_scales),
    kmeans.NormalizeOp: ("by_rows", measures.normalize_rows),
    kmeans.SeedOp: ("sampling", seeding.pick_seeds),
    kmeans.SumOp: ("sorted_runs", summing.add_rows),
    kmeans.MoveOp: ("by_clusters", update.move_centroids),
    kmeans.CountMovedOp: ("by_clusters", measures.count_moved),
    kmeans.InertiaOp: ("by_rows", measures.add_inertia),
}
"""The provider's name, and a function that takes the op's operands and options by their names."""


class _HostCode(Provider[KMeansOp]):
    def __init__(self, name: str, function: Callable[..., None]) -> None:
        self.name, self._function = name, function

    def why_unsupported(self, op: KMeansOp, target: Target) -> str | None:
        return None

    def emit(self, op: KMeansOp, target: Target) -> list[SSAValue]:
        given: dict[str, Any] = {
            name: (array_of if isinstance(each.type, MemRefType) else number_of)(each)
            for name, each in syntax.named_operands(op).items()
        }
        if op.unsigned_x is not None:
            given["x"] = array_of(given["x"].ssa, unsigned=True)
        extents = _checked_extents(given)
        options = op.attributes.keys() - {"provider", "config", "refused", "unsigned_x"}
        given |= {
            name: value_of(op.attributes[name]) for name in sorted(options) if "." not in name
        }
        if "x" in given and not isinstance(op, kmeans.ScalesOp):
            given["points"] = Points.taken_from(given)
        has_work = extents["batch"] * extents.get("rows", 1) > 0
        control.cond(has_work, lambda: self._function(**given))
        return []


def _checked_extents(operands: dict[str, Any]) -> dict[str, Integer]:
    extents: dict[str, Integer] = {"one": 1}
    for name, array in operands.items():
        axes = (
            zip(kmeans.ARRAYS[name][0], array.shape, strict=True) if name in kmeans.ARRAYS else ()
        )
        for axis, extent in axes:
            axis, extent = ("features", extent - 1) if axis == "sums" else (axis, extent)
            if (wanted := extents.setdefault(axis, extent)) is not extent:
                host.require(
                    wanted == extent, f"the {axis} of {name} must be ", wanted, "; got ", extent
                )
    for axis in extents.keys() & {"features", "clusters"}:
        host.require(extents[axis] > 0, f"there must be {axis}")
    return extents


def by_preference(op: KMeansOp) -> list[Provider[KMeansOp]]:
    return [_HostCode(*_HOST_CODE[type(op)])]


def specialize(op: KMeansOp) -> None:
    if isinstance(op, kmeans.RowReadingOp):
        op.attributes |= to_attributes({"vector": widest_vector(array_of(op.operands[0]))})
