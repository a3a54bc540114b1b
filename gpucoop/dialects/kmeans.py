"""The steps of k-means, besides the search. They stand in host functions.

Every array starts with a batch axis, and an operand of one name is the same in every op:

| Operand | Shape | Holds |
| --- | --- | --- |
| `x` | batch, rows, features | the rows: floats, or `i8`, which with `unsigned_x` have no sign |
| `weights` | batch, rows | floats; a row counts once if they are left out |
| `scales` | batch, rows | for spherical k-means, the factor that gives each row the length 1 |
| `labels` | batch, rows | each row's cluster as an `i32`, or -1; they are trusted |
| `centroids`, `seeds` | batch, clusters, features | floats |
| `sums` | batch, clusters, features + 1 | `f64`: each cluster's weighted sum of rows, and then its weight |
| `moves` | batch, clusters | `f64` |
| `total` | 1 | `f64` or `i64`, which the op adds to |

Shapes are checked when an op executes. What is written overlaps no other operand.
"""  # noqa: E501

from typing import Self

from xdsl.dialects.builtin import (
    Float64Type,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
    bf16,
    f16,
    f32,
    f64,
    i8,
    i32,
    i64,
)
from xdsl.ir import Attribute, Dialect
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_operand_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import syntax, types
from gpucoop.dialects.traits import LibraryOp, MayFail, Reads, Writes

_FLOATS = (f16, bf16, f32, f64)
ARRAYS: dict[str, tuple[tuple[str, ...], tuple[Attribute, ...]]] = {
    "x": (("batch", "rows", "features"), (*_FLOATS, i8)),
    "weights": (("batch", "rows"), _FLOATS),
    "scales": (("batch", "rows"), (f32, f64)),
    "labels": (("batch", "rows"), (i32,)),
    "centroids": (("batch", "clusters", "features"), _FLOATS),
    "seeds": (("batch", "seeds", "features"), _FLOATS),
    "sums": (("batch", "clusters", "sums"), (f64,)),
    "moves": (("batch", "clusters"), (f64,)),
    "order": (("batch", "sorted"), (i64,)),
    "ends": (("batch", "clusters"), (i64,)),
    "total": (("one",), (f64, i64)),
}
"""The axes and the element types of each array operand."""


class KMeansOp(LibraryOp):
    provider = opt_attr_def(StringAttr)
    unsigned_x = opt_attr_def(UnitAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = syntax.parse_named_operands(parser, cls)
        return cls.build(operands=operands, attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        syntax.print_named_operands(printer, self)
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        arrays = syntax.named_operands(self)
        for name in arrays.keys() & ARRAYS:
            (axes, elements), type_ = ARRAYS[name], types.type_of_array(arrays[name])
            is_valid = len(type_.shape) == len(axes) and type_.element_type in elements
            if not is_valid or types.is_on_host(type_):
                kinds = " or ".join(map(str, elements))
                raise VerifyException(
                    f"{name} is a {len(axes)}-d device array of {kinds}; got {type_}"
                )


class RowReadingOp(KMeansOp):
    """An op that can read `vector` features in one access, if all rows are aligned for that."""

    vector = opt_attr_def(IntegerAttr)

    def verify_(self) -> None:
        super().verify_()
        if self.vector is not None and self.vector.value.data not in (1, 2, 4, 8, 16):
            raise VerifyException(
                f"a vector is 1, 2, 4, 8 or 16 features; got {self.vector.value.data}"
            )


@irdl_op_definition
class CheckWeightsOp(KMeansOp):
    """Reports an error on the device if a weight is negative, NaN or above 1e100.

    ```mlir
    kmeans.check_weights %scores
    ```
    """

    name = "kmeans.check_weights"

    weights = operand_def(MemRefType)

    traits = traits_def(Reads("weights"), MayFail())


@irdl_op_definition
class ScalesOp(KMeansOp):
    """Writes one over the length of each row, and 0 for a row of zeros.

    ```mlir
    kmeans.scales %stack, scales %scores
    ```
    """

    name = "kmeans.scales"

    x = operand_def(MemRefType)
    scales = operand_def(MemRefType)

    traits = traits_def(Reads("x"), Writes("scales"))


@irdl_op_definition
class NormalizeOp(KMeansOp):
    """Gives each centroid the length 1, unless it is zero or not finite.

    ```mlir
    kmeans.normalize %stack
    ```
    """

    name = "kmeans.normalize"

    centroids = operand_def(MemRefType)

    traits = traits_def(Reads("centroids"), Writes("centroids"))


@irdl_op_definition
class SeedOp(RowReadingOp):
    """Picks rows as seeds, at random, or by k-means++ if `greedy`. One `key` gives one choice.

    It passes over rows that have no weight, are not finite, or have the scale 0.

    ```mlir
    kmeans.seed %stack, seeds %stack, key %row {greedy}
    ```
    """

    name = "kmeans.seed"

    x = operand_def(MemRefType)
    seeds = operand_def(MemRefType)
    key = operand_def(IndexType)
    weights = opt_operand_def(MemRefType)
    scales = opt_operand_def(MemRefType)
    greedy = opt_attr_def(UnitAttr)

    traits = traits_def(Reads("x", "weights", "scales"), Writes("seeds"))


@irdl_op_definition
class SumOp(RowReadingOp):
    """Adds up to 2^30 rows, from the `first` on, to the sums of their clusters, in a fixed order.

    `order` has their numbers, counted from there and sorted by label, and `ends` where each
    cluster ends in that.

    ```mlir
    kmeans.sum %stack, labels %clusters, order %places, ends %places, sums %sums, first %rows
    ```
    """

    name = "kmeans.sum"

    x = operand_def(MemRefType)
    labels = operand_def(MemRefType)
    order = operand_def(MemRefType)
    ends = operand_def(MemRefType)
    sums = operand_def(MemRefType)
    first = operand_def(IndexType)
    weights = opt_operand_def(MemRefType)
    scales = opt_operand_def(MemRefType)

    traits = traits_def(Reads("x", "labels", "order", "ends", "weights", "scales"), Writes("sums"))


@irdl_op_definition
class MoveOp(KMeansOp):
    """Moves each centroid to its mean, at length 1 if `spherical`, and writes the squared moves.

    The centroid of an empty cluster stays, and its move is NaN. Given `x` and the `labels`, it
    goes instead to a row that lies far from its own centroid, and its move is infinity.

    ```mlir
    kmeans.move %sums, centroids %stack, moves %moves {spherical}
    ```
    """

    name = "kmeans.move"

    sums = operand_def(MemRefType)
    centroids = operand_def(MemRefType)
    moves = operand_def(MemRefType)
    x = opt_operand_def(MemRefType)
    labels = opt_operand_def(MemRefType)
    weights = opt_operand_def(MemRefType)
    scales = opt_operand_def(MemRefType)
    spherical = opt_attr_def(UnitAttr)

    traits = traits_def(
        Reads("sums", "x", "labels", "weights", "scales"), Writes("centroids", "moves")
    )

    def verify_(self) -> None:
        super().verify_()
        if (self.x is None) != (self.labels is None):
            raise VerifyException("x and the labels are given together")


@irdl_op_definition
class CountMovedOp(KMeansOp):
    """Adds to the total the number of moves above a bound.

    ```mlir
    kmeans.count_moved %moves, bound %bound, total %tally
    ```
    """

    name = "kmeans.count_moved"

    moves = operand_def(MemRefType)
    bound = operand_def(Float64Type)
    total = operand_def(MemRefType)

    traits = traits_def(Reads("moves"), Writes("total"))


@irdl_op_definition
class InertiaOp(KMeansOp):
    """Adds to the total each row's weighted squared, or if `spherical` cosine, distance.

    ```mlir
    kmeans.inertia %stack, centroids %stack, labels %clusters, total %tally
    ```
    """

    name = "kmeans.inertia"

    x = operand_def(MemRefType)
    centroids = operand_def(MemRefType)
    labels = operand_def(MemRefType)
    total = operand_def(MemRefType)
    weights = opt_operand_def(MemRefType)
    spherical = opt_attr_def(UnitAttr)

    traits = traits_def(Reads("x", "centroids", "labels", "weights"), Writes("total"))


KMeans = Dialect(
    "kmeans",
    [CheckWeightsOp, ScalesOp, NormalizeOp, SeedOp, SumOp, MoveOp, CountMovedOp, InertiaOp],
)
