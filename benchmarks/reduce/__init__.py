"""Reduce beside CUB, row sums beside torch, and overheads beside Triton."""

from benchmarks.reduce import collectives, overheads, row_sums

PARTS = {
    "collectives": collectives.run,
    "rows": row_sums.run,
    "compile": overheads.cold_compile,
    "simulator": overheads.simulator,
}
