"""Groups of threads, and the collectives that their members call together."""

from xdsl.ir import Dialect

from gpucoop.dialects.coop import folds, group_types, groups, moves, rings

Coop = Dialect(
    "coop",
    [
        groups.ThisThreadOp,
        groups.ThisWarpOp,
        groups.ThisRoleOp,
        groups.ThisBlockOp,
        groups.ThisClusterOp,
        groups.ThisGridOp,
        groups.GroupByOp,
        groups.RankOp,
        groups.IsMemberOp,
        groups.SyncOp,
        groups.ScratchOp,
        groups.WorkspaceOp,
        folds.ReduceOp,
        folds.ScanOp,
        folds.YieldOp,
        moves.LoadOp,
        moves.StoreOp,
        moves.ExchangeOp,
        moves.ShuffleOp,
        rings.RingOp,
        rings.FillOp,
        rings.TakeOp,
        rings.ReleaseOp,
    ],
    [group_types.GroupType, rings.RingType],
)
