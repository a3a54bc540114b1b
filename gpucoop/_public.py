"""The names that `gpucoop` offers besides its errors. Importing them loads the compiler."""

import gpucoop.atomic as atomic
import gpucoop.codec as codec
import gpucoop.coop as coop
import gpucoop.math as math
import gpucoop.tile as tile
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array, shared_array
from gpucoop.builder.control import cond, for_loop, unroll, while_loop
from gpucoop.builder.coordinates import block_dim, block_idx, grid_dim, thread_idx
from gpucoop.builder.dtypes import (
    bfloat16,
    bool,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from gpucoop.builder.parallel import parallel
from gpucoop.builder.reporting import print
from gpucoop.builder.roles import roles
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value
from gpucoop.jit.arguments import Const
from gpucoop.jit.explain import explain
from gpucoop.jit.kernel import Kernel, kernel
from gpucoop.ops.column import Column
from gpucoop.ops.column.reading import read_vortex
from gpucoop.ops.copy import copyto
from gpucoop.ops.kmeans import kmeans
from gpucoop.ops.nearest import nearest
from gpucoop.ops.norm import rms_norm
from gpucoop.runtime.selection import synchronize

__all__ = [
    "Array", "Column", "Const", "Kernel", "Value", "atomic", "bfloat16", "block_dim", "block_idx",
    "bool", "codec", "cond", "coop", "copyto", "explain", "float16", "float32", "float64",
    "for_loop", "func", "grid_dim", "int8", "int16", "int32", "int64", "kernel", "kmeans", "math",
    "nearest", "parallel", "print", "read_vortex", "rms_norm", "roles", "select", "shared_array",
    "synchronize", "thread_idx", "tile", "uint8", "uint16", "uint32", "uint64", "unroll",
    "while_loop",
]  # fmt: skip
