"""Groups of threads, and the collectives that their members call together."""

from xdsl.ir import Dialect

from gpucoop.dialects.coop import folds, group_types, groups, moves, rings, runs, sorts, votes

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
        folds.ReduceBatchedOp,
        folds.ScanOp,
        folds.YieldOp,
        moves.LoadOp,
        moves.StoreOp,
        moves.ExchangeOp,
        moves.ShuffleOp,
        votes.BallotOp,
        votes.MatchOp,
        sorts.MergeSortOp,
        sorts.RadixSortOp,
        sorts.RadixRankOp,
        sorts.TopKOp,
        runs.HistogramOp,
        runs.RunLengthDecodeOp,
        runs.NeighborsOp,
        rings.RingOp,
        rings.FillOp,
        rings.TakeOp,
        rings.ReleaseOp,
    ],
    [group_types.GroupType, rings.RingType],
)
