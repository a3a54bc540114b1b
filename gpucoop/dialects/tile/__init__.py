"""Matrix products and row argmins: of tiles within a kernel, and of whole arrays on the host."""

from xdsl.ir import Dialect

from gpucoop.dialects.swizzles import SwizzleAttr
from gpucoop.dialects.tile import accesses, arithmetic, layouts, searches, selections, views

Tile = Dialect(
    "tile",
    [
        accesses.LoadOp,
        accesses.StoreOp,
        accesses.AtomicAddOp,
        accesses.IndicesOp,
        views.ViewOp,
        views.SliceOp,
        views.TransposeOp,
        arithmetic.FullOp,
        arithmetic.MapOp,
        arithmetic.YieldOp,
        arithmetic.MatmulOp,
        arithmetic.WaitOp,
        arithmetic.ReduceOp,
        selections.StartOp,
        selections.ScanOp,
        selections.ArgminOp,
        selections.EnqueueOp,
        accesses.PackOp,
        accesses.UnpackOp,
        searches.PairwiseOp,
        searches.RowArgminOp,
        searches.NearestOp,
        searches.KnnOp,
    ],
    [layouts.TileType, layouts.MinimaType, SwizzleAttr],
)
