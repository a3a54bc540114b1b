"""The ops on whole matrices: all distances, a row's argmin, and the two fused.

They stand in host functions. Each takes matrices, or stacks of them with one leading batch axis.
x and the centroids are each of a float type, or of i8, which is signed unless `unsigned_x` or
`unsigned_centroids` is given. Distances are f64 if either is, and else f32.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
    bf16,
    f16,
    f32,
    f64,
    i1,
    i8,
    i32,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_operand_def,
    prop_def,
    traits_def,
)
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.syntax import verify_choice
from gpucoop.dialects.traits import LibraryOp, Reads, Writes
from gpucoop.metrics import METRICS, MOST_NEIGHBORS


class MatrixOp(LibraryOp):
    """The host ops of this dialect."""


def _verify_array(array: SSAValue | None, role: str, rank: int, kinds: Sequence[Attribute]) -> None:
    if array is not None:
        type_ = types.type_of_array(array)
        if len(type_.shape) != rank or type_.element_type not in kinds or types.is_on_host(type_):
            names = " or ".join(map(str, kinds))
            raise VerifyException(f"{role} a {rank}-d device array of {names}; got {type_}")


def _verify_bounds(*bounds: IntegerAttr | None) -> None:
    for bound in bounds:
        if bound is not None and bound.value.data < 1:
            raise VerifyException(f"a bound is positive; got {bound.value.data}")


def _rank_of_matrices(array: SSAValue) -> int:
    return 3 if len(types.type_of_array(array).shape) > 2 else 2


class DistanceOp(MatrixOp):
    """An op that measures the distances from the rows of x to some centroids."""

    metric = prop_def(StringAttr)
    unsigned_x = opt_attr_def(UnitAttr)
    unsigned_centroids = opt_attr_def(UnitAttr)

    def verify_inputs(self) -> tuple[int, Attribute]:
        """Checks the first two operands, and gives their rank and the type of their distances."""
        verify_choice("the metric", self.metric.data, METRICS)
        x, centroids = self.operands[:2]
        for array, role, unsigned in (
            (x, "x is", self.unsigned_x),
            (centroids, "the centroids are", self.unsigned_centroids),
        ):
            kinds = (f16, bf16, f32, f64, i8) if unsigned is None else [i8]
            _verify_array(array, role, _rank_of_matrices(x), kinds)
        is_wide = f64 in (types.element_of(x.type), types.element_of(centroids.type))
        return _rank_of_matrices(x), f64 if is_wide else f32


@irdl_op_definition
class PairwiseOp(DistanceOp):
    """Writes the metric of each row of x with each centroid.

    With `"inner_product"` that is the matrix product of x with the transposed centroids. The other
    metrics are `"sqeuclidean"`, `"euclidean"` and `"cosine"`. An input whose batch axis has extent
    1 serves every batch. The output overlaps neither input. The one provider, `fma`, sums squared
    differences for all but the product, and ignores `tf32`; that is for when the op is fused.

    ```mlir
    tile.pairwise "inner_product" %matrix, %matrix to %scores
      : memref<?x?xf16>, memref<?x?xf16> to memref<?x?xf32>
    ```
    """

    name = "tile.pairwise"

    x = operand_def(MemRefType)
    centroids = operand_def(MemRefType)
    scores = operand_def(MemRefType)
    tf32 = opt_attr_def(UnitAttr)
    provider = opt_attr_def(StringAttr)

    traits = traits_def(Reads("x", "centroids"), Writes("scores"))
    assembly_format = (
        "$metric $x `,` $centroids `to` $scores attr-dict "
        "`:` type($x) `,` type($centroids) `to` type($scores)"
    )

    def verify_(self) -> None:
        rank, score = self.verify_inputs()
        _verify_array(self.scores, "the scores are", rank, [score])
        if self.scores in (self.x, self.centroids):
            raise VerifyException("the scores cannot take the place of an input")


@irdl_op_definition
class RowArgminOp(MatrixOp):
    """Writes the column of each row's least finite score, and optionally that score.

    With `largest` it is the greatest. Of equal scores the first wins. A row without a finite score
    gets -1 and NaN.

    ```mlir
    tile.row_argmin %scores to %labels, %x {largest}
      : memref<?x?xf32> to memref<?xi32>, memref<?xf32>
    ```
    """

    name = "tile.row_argmin"

    scores = operand_def(MemRefType)
    labels = operand_def(MemRefType)
    distances = opt_operand_def(MemRefType)
    largest = opt_attr_def(UnitAttr)
    provider = opt_attr_def(StringAttr)

    traits = traits_def(Reads("scores"), Writes("labels", "distances"))
    assembly_format = (
        "$scores `to` $labels (`,` $distances^)? attr-dict "
        "`:` type($scores) `to` type($labels) (`,` type($distances)^)?"
    )

    def verify_(self) -> None:
        rank, score = _rank_of_matrices(self.scores), types.element_of(self.scores.type)
        _verify_array(self.scores, "the scores are", rank, (f32, f64))
        _verify_array(self.labels, "the labels are", rank - 1, (i32, i64))
        _verify_array(self.distances, "the winning scores are", rank - 1, [score])


@irdl_op_definition
class NearestOp(DistanceOp):
    """`tile.pairwise` and then `tile.row_argmin`, with no matrix of scores in between.

    It too takes `largest`. `workspace` limits the bytes that it allocates, by default to 512 MiB.
    Its results are as accurate as those of `gp.nearest`, unless `tf32` allows f32 inputs to be
    rounded to TF32. The other attributes steer the choice of a kernel. `most_centroids` and
    `most_features` bound the extents that the types leave open, and `dense_rows` says that the rows
    of x have no gaps between them; all are checked when the op executes. `wgmma` and `mma` keep a
    prepared copy of the centroids, whatever the limit, unless the op has `many_centroids`. With
    `packs_rows` they first copy x, a piece at a time, into aligned rows. That takes up to half of
    the workspace, and at least one row.

    ```mlir
    tile.nearest "cosine" %matrix, %matrix to %labels, %x workspace(%rows) {most_features = 64}
      : memref<?x?xf16>, memref<?x?xf16> to memref<?xi32>, memref<?xf32>
    ```
    """

    name = "tile.nearest"

    x = operand_def(MemRefType)
    centroids = operand_def(MemRefType)
    labels = operand_def(MemRefType)
    distances = opt_operand_def(MemRefType)
    workspace = opt_operand_def(IndexType)
    largest = opt_attr_def(UnitAttr)
    tf32 = opt_attr_def(UnitAttr)
    most_centroids = opt_attr_def(IntegerAttr)
    most_features = opt_attr_def(IntegerAttr)
    dense_rows = opt_attr_def(UnitAttr)
    many_centroids = opt_attr_def(UnitAttr)
    packs_rows = opt_attr_def(UnitAttr)
    provider = opt_attr_def(StringAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(Reads("x", "centroids"), Writes("labels", "distances"))
    assembly_format = (
        "$metric $x `,` $centroids `to` $labels (`,` $distances^)? "
        "(`workspace` `` `(` $workspace^ `)`)? attr-dict "
        "`:` type($x) `,` type($centroids) `to` type($labels) (`,` type($distances)^)?"
    )

    def verify_(self) -> None:
        rank, score = self.verify_inputs()
        _verify_array(self.labels, "the labels are", rank - 1, (i32, i64))
        _verify_array(self.distances, "the distances are", rank - 1, [score])
        if self.packs_rows is not None and rank != 3:
            raise VerifyException("with packs_rows, the arrays have a batch axis")
        _verify_bounds(self.most_centroids, self.most_features)


@irdl_op_definition
class KnnOp(DistanceOp):
    """Writes the rows of the corpus that are nearest to each row of x, in order, and how far.

    It does what `gp.knn` does, on arrays that have a batch axis. The last extent of the results is
    k, which `most_neighbors` bounds. The operand `centroids` is the corpus, and the other
    attributes are as for `tile.nearest`. Of neighbours whose distances are equal only because of
    their type's range, the nearer has the lower of the optional `scores`.

    ```mlir
    tile.knn "cosine" %stack, %stack to %neighbors, %lengths {most_neighbors = 32}
      : memref<?x?x?xf16>, memref<?x?x?xf16> to memref<?x?x?xi64>, memref<?x?x?xf32>
    ```
    """

    name = "tile.knn"

    x = operand_def(MemRefType)
    centroids = operand_def(MemRefType)
    labels = operand_def(MemRefType)
    distances = operand_def(MemRefType)
    scores = opt_operand_def(MemRefType)
    mask = opt_operand_def(MemRefType)
    workspace = opt_operand_def(IndexType)
    most_neighbors = opt_attr_def(IntegerAttr)
    most_features = opt_attr_def(IntegerAttr)
    dense_rows = opt_attr_def(UnitAttr)
    many_centroids = opt_attr_def(UnitAttr)
    provider = opt_attr_def(StringAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(Reads("x", "centroids", "mask"), Writes("labels", "distances", "scores"))
    assembly_format = (
        "$metric $x `,` $centroids `to` $labels `,` $distances "
        "(`scores` `` `(` $scores^ `:` type($scores) `)`)? "
        "(`mask` `` `(` $mask^ `:` type($mask) `)`)? "
        "(`workspace` `` `(` $workspace^ `)`)? attr-dict "
        "`:` type($x) `,` type($centroids) `to` type($labels) `,` type($distances)"
    )

    def verify_(self) -> None:
        _verify_array(self.x, "x is", 3, (f16, bf16, f32, f64, i8))
        _, score = self.verify_inputs()
        _verify_array(self.labels, "the indices are", 3, (i32, i64))
        _verify_array(self.distances, "the distances are", 3, [score])
        _verify_array(self.scores, "the scores are", 3, [f64])
        _verify_array(self.mask, "the mask is", 2, [i1])
        _verify_bounds(self.most_neighbors, self.most_features)
        if self.most_neighbors is not None and self.most_neighbors.value.data > MOST_NEIGHBORS:
            raise VerifyException(f"most_neighbors is at most {MOST_NEIGHBORS}")
