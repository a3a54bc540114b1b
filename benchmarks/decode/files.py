"""Every numeric column of the Vortex files in the folder VORTEX_FILES, repeated to 1 GB decoded."""

import copy
import os
import statistics
from collections.abc import Iterator
from pathlib import Path

import torch

import gpucoop as gp
from benchmarks.decode.limit import memcpy_bytes_per_second
from benchmarks.report import Report
from benchmarks.timing import wall_seconds
from gpucoop.columns.built import Built, Chunk
from gpucoop.columns.pickling import chunks_of
from gpucoop.columns.rows import Rows
from gpucoop.formats.stored import Buffer

_DECODED_BYTES = 10**9


def columns() -> Iterator[tuple[str, gp.Column]]:
    folder = os.environ.get("VORTEX_FILES")
    paths = sorted(Path(folder).glob("*.vortex")) if folder else []
    if not paths:
        raise SystemExit("set VORTEX_FILES to a folder of Vortex files")
    for path in paths:
        for name, column in gp.read_vortex(path).items():
            if column.type.is_flat:
                yield f"{path.stem}.{name}", column


def repeated(column: gp.Column, times: int) -> tuple[gp.Column, int]:
    """As if a file held its chunks that many times, without parsing each; and their bytes."""
    chunks = [Chunk(form) for form in chunks_of(column._rows)]
    buffers = {leaf for chunk in chunks for leaf in chunk.leaves if isinstance(leaf, Buffer)}
    copies = []
    for _ in range(times):
        fresh = {buffer: Buffer(buffer.data, buffer.dtype) for buffer in buffers}
        for chunk in map(copy.copy, chunks):
            chunk.leaves, chunk.records = [fresh.get(leaf, leaf) for leaf in chunk.leaves], {}
            copies.append(chunk)
    rows = Rows.of(column.type, Built(copies), times * len(column))
    return gp.Column(rows), times * sum(buffer.data.nbytes for buffer in buffers)


def _checked_bytes(long: gp.Column, once: gp.Column) -> int:
    """The size of the result, each part of which is the original's. Tests hold that to Vortex."""
    results = [
        [torch.from_dlpack(each) for each in (decoded.values, decoded.validity) if each is not None]
        for decoded in (long.decode(), once.decode())
    ]
    valid = results[1][-1] if len(results[1]) > 1 else True
    for found, wanted, counts in zip(*results, (valid, True), strict=False):
        bits = getattr(torch, f"int{8 * found.element_size()}")
        assert not ((found.view(bits).view(-1, len(once)) != wanted.view(bits)) & counts).any()
    return sum(each.nbytes for each in results[0])


def run(report: Report) -> None:
    rows, ratios = [], []
    for name, column in columns():
        times = -(-_DECODED_BYTES // (len(column) * column.type.dtype.itemsize))
        long, compressed = repeated(column, times)
        limit = (compressed + _checked_bytes(long, column)) / memcpy_bytes_per_second()
        ratios.append((seconds := wall_seconds({name: long.decode}, 15)[name]) / limit)
        trees = gp.explain(long.decode).trees
        figures = f"{limit * 1e3:.3f}", f"{seconds * 1e3:.3f}", f"{ratios[-1]:.2f}"
        rows.append([name, f"{sum(trees.values()):,}", len(trees), *figures])
    mean = statistics.geometric_mean(ratios)
    report.at_most("Real files over the limit, host time included, geometric mean", mean, 1.5)
    header = ["Column", "Chunks", "Trees", "Limit, ms", "gpucoop, ms", "Over the limit"]
    report.table("Real files", header, rows)
