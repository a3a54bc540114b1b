"""Compressed columns from raw buffers, on the host or the device: a function for each encoding."""

from gpucoop.ops.column.building import (
    alp,
    alp_rd,
    bits,
    concatenate,
    constant,
    date_time,
    decimal,
    dictionary,
    frame,
    plain,
    run_end,
    run_length,
    sequence,
    sparse,
    unpack,
    validity,
    zigzag,
)

__all__ = [
    "alp", "alp_rd", "bits", "concatenate", "constant", "date_time", "decimal", "dictionary",
    "frame", "plain", "run_end", "run_length", "sequence", "sparse", "unpack", "validity", "zigzag",
]  # fmt: skip
