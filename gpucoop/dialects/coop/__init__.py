"""Groups of threads, and the collectives that their members call together."""

from xdsl.ir import Dialect

from gpucoop.dialects.coop import groups, reduce

Coop = Dialect(
    "coop",
    [
        groups.ThisThreadOp,
        groups.ThisWarpOp,
        groups.ThisBlockOp,
        groups.ThisClusterOp,
        groups.ThisGridOp,
        groups.GroupByOp,
        groups.RankOp,
        groups.IsMemberOp,
        groups.SyncOp,
        groups.ScratchOp,
        reduce.ReduceOp,
        reduce.YieldOp,
    ],
    [groups.GroupType],
)
