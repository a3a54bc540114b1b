"""Device functions, and what one thread can do by itself."""

from xdsl.ir import Dialect

from gpucoop.dialects.kernel.arithmetic import RemainderOp
from gpucoop.dialects.kernel.assembly import AsmOp, YieldOp
from gpucoop.dialects.kernel.atomics import AtomicOp, FenceOp, OrderedOp, SleepOp, atomic_problem
from gpucoop.dialects.kernel.functions import (
    AxisOp,
    BlockIndexOp,
    FuncOp,
    GridExtentOp,
    ReturnOp,
    ThreadIndexOp,
    enclosing_kernel,
    kernels_of,
)
from gpucoop.dialects.kernel.memory import (
    MAY_BE_UNWRITTEN,
    AlignedOp,
    ArrayAtOp,
    PrefetchOp,
    SharedOp,
    TableOp,
    TransposeOp,
    verify_shared_array,
)
from gpucoop.dialects.kernel.messages import AssertionOp, AssertOp, ExpectOp, FormatOp, PrintOp
from gpucoop.dialects.kernel.shapes import Shape, launch_shape_problem
from gpucoop.dialects.kernel.structure import BLOCK_AXES, GRID_AXES, ParallelOp, RolesOp

__all__ = [
    "BLOCK_AXES",
    "GRID_AXES",
    "MAY_BE_UNWRITTEN",
    "AlignedOp",
    "ArrayAtOp",
    "AsmOp",
    "AssertOp",
    "AssertionOp",
    "AtomicOp",
    "AxisOp",
    "BlockIndexOp",
    "ExpectOp",
    "FenceOp",
    "FormatOp",
    "FuncOp",
    "GridExtentOp",
    "Kernel",
    "OrderedOp",
    "ParallelOp",
    "PrefetchOp",
    "PrintOp",
    "RemainderOp",
    "ReturnOp",
    "RolesOp",
    "Shape",
    "SharedOp",
    "SleepOp",
    "TableOp",
    "ThreadIndexOp",
    "TransposeOp",
    "atomic_problem",
    "enclosing_kernel",
    "kernels_of",
    "launch_shape_problem",
    "verify_shared_array",
]

Kernel = Dialect(
    "kernel",
    [
        FuncOp,
        ReturnOp,
        ThreadIndexOp,
        BlockIndexOp,
        GridExtentOp,
        ParallelOp,
        RolesOp,
        SharedOp,
        TransposeOp,
        AlignedOp,
        TableOp,
        ArrayAtOp,
        PrefetchOp,
        AtomicOp,
        FenceOp,
        SleepOp,
        RemainderOp,
        AsmOp,
        YieldOp,
        PrintOp,
        AssertOp,
        ExpectOp,
    ],
)
