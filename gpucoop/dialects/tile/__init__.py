"""Matrix products and row argmins: of tiles within a kernel, and of whole arrays on the host."""

from xdsl.ir import Dialect

from gpucoop.dialects.tile.searches import NearestOp, PairwiseOp, RowArgminOp

Tile = Dialect("tile", [PairwiseOp, RowArgminOp, NearestOp])
