"""Compressed columns: ops that describe how one is encoded, and ops that decode it.

An op that gives a `!codec.column` does no work. It is a node of a tree, which `codec.load` decodes
in a kernel, and `codec.decode` or `codec.reduce` in a host function. Its operands after the first
go by name, and each such op can also take `patches`, which replace rows of its own result. Lengths,
offsets and widths are `index` values. Arrays have one contiguous axis.
"""

from xdsl.ir import Dialect

from gpucoop.dialects.codec import base, chunks, decoding, mappings, sources

Codec = Dialect(
    "codec",
    [
        sources.PlainOp,
        sources.BitsOp,
        sources.ConstantOp,
        sources.SequenceOp,
        sources.UnpackOp,
        sources.RunEndOp,
        sources.RunLengthOp,
        sources.SliceOp,
        sources.ConcatenateOp,
        mappings.FrameOp,
        mappings.ZigzagOp,
        mappings.AlpOp,
        mappings.AlpRdOp,
        mappings.DictionaryOp,
        mappings.SparseOp,
        mappings.DateTimeOp,
        mappings.WidenOp,
        mappings.ValidityOp,
        base.PatchesOp,
        chunks.ChunksOp,
        chunks.DispatchOp,
        chunks.FieldOp,
        chunks.YieldOp,
        decoding.LoadOp,
        decoding.DecodeOp,
        decoding.ReduceOp,
        decoding.ExtremeOp,
        decoding.IndexOp,
    ],
    [base.ColumnType, base.PatchesType],
)
