"""Compressed columns: ops that describe how one is encoded, and ops that decode it.

An op that gives a `!codec.column` does no work. It is a node of a tree, which `codec.load` decodes
in a kernel, and `codec.decode` or `codec.reduce` in a host function. Its operands after the first
go by name, and each such op can also take `patches`, which replace rows of its own result. Lengths,
offsets and widths are `index` values. Arrays have one contiguous axis. A node without a `length`
has that of its first operand, and that operand's nulls, unless it says otherwise.
"""

from xdsl.ir import Dialect

from gpucoop.dialects.codec import base, chunks, decoding

# `gpucoop.encodings` adds an op for each encoding.
Codec = Dialect(
    "codec",
    [
        chunks.ChunksOp,
        chunks.DispatchOp,
        chunks.FieldOp,
        chunks.YieldOp,
        decoding.LoadOp,
        decoding.DecodeOp,
        decoding.DecodeTextOp,
        decoding.ReduceOp,
        decoding.ExtremeOp,
        decoding.IndexOp,
    ],
    [base.ColumnType, base.PatchesType],
)
