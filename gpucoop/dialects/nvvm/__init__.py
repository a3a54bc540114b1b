"""PTX instructions that the standard dialects lack. Each has a second meaning in the simulator."""

from xdsl.ir import Dialect

from gpucoop.dialects.nvvm.asynchronous import (
    BulkLoadOp,
    MbarrierArriveOp,
    MbarrierWaitOp,
    ProxyFenceOp,
    SetRegistersOp,
    TensorLoadOp,
)
from gpucoop.dialects.nvvm.instructions import (
    ApproximateOp,
    BarrierOp,
    ClusterBarrierOp,
    Exp2Op,
    Instruction,
    MapSharedOp,
    MbarrierInitOp,
    MbarrierOp,
    MbarrierSyncOp,
    ReduxOp,
    RsqrtOp,
    ShuffleOp,
    WarpBarrierOp,
    peer_type,
)
from gpucoop.dialects.tensor_maps import TensorMapType

__all__ = [
    "NVVM",
    "ApproximateOp",
    "BarrierOp",
    "BulkLoadOp",
    "ClusterBarrierOp",
    "Exp2Op",
    "Instruction",
    "MapSharedOp",
    "MbarrierArriveOp",
    "MbarrierInitOp",
    "MbarrierOp",
    "MbarrierSyncOp",
    "MbarrierWaitOp",
    "ProxyFenceOp",
    "ReduxOp",
    "RsqrtOp",
    "SetRegistersOp",
    "ShuffleOp",
    "TensorLoadOp",
    "WarpBarrierOp",
    "peer_type",
]

NVVM = Dialect(
    "nvvm",
    [
        ShuffleOp,
        ReduxOp,
        WarpBarrierOp,
        BarrierOp,
        ClusterBarrierOp,
        MbarrierInitOp,
        MbarrierSyncOp,
        MbarrierArriveOp,
        MbarrierWaitOp,
        BulkLoadOp,
        TensorLoadOp,
        ProxyFenceOp,
        SetRegistersOp,
        MapSharedOp,
        Exp2Op,
        RsqrtOp,
    ],
    [TensorMapType],
)
