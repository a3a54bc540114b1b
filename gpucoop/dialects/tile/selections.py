"""The ops that pick columns by their scores: an argmin, and queues."""

from xdsl.dialects.builtin import (
    MemRefType,
    f32,
    f64,
    i32,
)
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_result_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.coop.group_types import GroupType
from gpucoop.dialects.tile.accesses import TileGroupOp
from gpucoop.dialects.tile.layouts import (
    PRODUCT_RUN,
    QUAD,
    MinimaType,
    TileType,
    type_of_minima,
    type_of_tile,
)
from gpucoop.dialects.traits import CooperativeOp, Reads, Writes


@irdl_op_definition
class StartOp(CooperativeOp):
    """The minima of no scores yet.

    ```mlir
    %none = tile.start : !tile.minima<16xf32, warps 1, keep 4>
    ```
    """

    name = "tile.start"

    result = result_def(MinimaType)

    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"


@irdl_op_definition
class ScanOp(CooperativeOp):
    """Takes in the scores of the columns from an i32 on. Of equal scores, the first taken wins.

    No thread talks to another.

    ```mlir
    %better = tile.scan %minima, %tile from %n : !tile.minima<16xf32, warps 1, keep 4>,
      !tile.registers<16x16xf32, warps 1, run 2> -> !tile.minima<16xf32, warps 1, keep 4>
    ```
    """

    name = "tile.scan"

    minima = operand_def(MinimaType)
    scores = operand_def(TileType)
    first = operand_def(i32)
    result = result_def(MinimaType)

    traits = traits_def(Pure())
    assembly_format = (
        "$minima `,` $scores `from` $first attr-dict "
        "`:` type($minima) `,` type($scores) `->` type($result)"
    )

    def verify_(self) -> None:
        minima, scores = type_of_minima(self.minima), type_of_tile(self.scores)
        rows, step = minima.row_count.data, QUAD * minima.keep
        expected = TileType((rows, scores.shape[1]), minima.element, minima.warps, PRODUCT_RUN)
        if scores != expected or scores.shape[1] % step:
            raise VerifyException(
                f"these minima take {rows} rows of a multiple of {step} scores of "
                f"{minima.element}, laid out like a product, as by like=product; got {scores}"
            )
        if self.result.type != minima:
            raise VerifyException(f"the result is a {minima}")


@irdl_op_definition
class ArgminOp(CooperativeOp):
    """Each row's least score and its column. NaN and infinity never win: then it is infinity, -1.

    Minima with `runner_up` give a third result: the least score of all other columns.

    ```mlir
    %least, %where = tile.argmin %minima : !tile.minima<16xf32, warps 1, keep 4>
      -> !tile.registers<16x1xf32, warps 1, run 1>, !tile.registers<16x1xi32, warps 1, run 1>
    ```
    """

    name = "tile.argmin"

    minima = operand_def(MinimaType)
    least = result_def(TileType)
    columns = result_def(TileType)
    runner_up = opt_result_def(TileType)

    assembly_format = (
        "$minima attr-dict `:` type($minima) `->` type($least) `,` type($columns) "
        "(`,` type($runner_up)^)?"
    )

    def verify_(self) -> None:
        expected = type_of_minima(self.minima).results
        if list(self.result_types) != expected:
            raise VerifyException(f"the results are {' and '.join(map(str, expected))}")


@irdl_op_definition
class EnqueueOp(TileGroupOp):
    """Appends the column of each score that is at most its row's bound to that row's queue.

    The tile's columns are numbered from an i32 on. A row's count is raised atomically, also for
    columns that its queue has no room for. Rows that either array lacks are passed over.

    ```mlir
    tile.enqueue %warp, %tile upto %bounds from %n to %queues, %counts
      : !coop.group<warp>, !tile.registers<16x16xf32, warps 1, run 2>,
        !tile.registers<16x1xf32, warps 1, run 1> to memref<?x?xi32>, memref<?xi32>
    ```
    """

    name = "tile.enqueue"

    group = operand_def(GroupType)
    scores = operand_def(TileType)
    bounds = operand_def(TileType)
    first = operand_def(i32)
    queues = operand_def(MemRefType)
    counts = operand_def(MemRefType)

    traits = traits_def(Reads("counts"), Writes("queues", "counts"))
    assembly_format = (
        "$group `,` $scores `upto` $bounds `from` $first `to` $queues `,` $counts attr-dict `:` "
        "type($group) `,` type($scores) `,` type($bounds) `to` type($queues) `,` type($counts)"
    )

    def verify_(self) -> None:
        self.verify_tile_group(scores := type_of_tile(self.scores))
        if scores.element not in (f32, f64) or 1 in scores.shape:
            raise VerifyException(f"the scores are a matrix of f32 or f64; got {scores}")
        column = TileType((scores.shape[0], 1), scores.element, scores.warps, 1)
        if self.bounds.type != column:
            raise VerifyException(f"the bounds are a {column}; got {self.bounds.type}")
        for name, array, rank in ("queues", self.queues, 2), ("counts", self.counts, 1):
            type_ = types.type_of_array(array)
            is_reachable = types.space_of(type_) in (types.GLOBAL, types.SHARED)
            if (len(type_.shape), type_.element_type) != (rank, i32) or not is_reachable:
                raise VerifyException(
                    f"the {name} are a global or shared {rank}-d array of i32; got {type_}"
                )
