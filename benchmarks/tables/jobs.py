"""Whole jobs by the host's clock: each opens the file, which is in the page cache."""

import os
import queue
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import torch
import vortex

import gpucoop as gp
from benchmarks.report import Report
from benchmarks.tables.lineitem import path, with_vortex
from benchmarks.timing import wall_seconds
from examples import query1, query6

_THREADS, _PIECE_BYTES = 16, 8 * 2**20
_QUERY_6 = [
    ("l_shipdate", ">=", date(1994, 1, 1)),
    ("l_shipdate", "<", date(1995, 1, 1)),
    ("l_discount", ">=", Decimal("0.05")),
    ("l_discount", "<=", Decimal("0.07")),
    ("l_quantity", "<", Decimal(24)),
]
_FACTORS = ["l_extendedprice", "l_discount"]


class Bus:
    """Reads the first bytes of the file into pinned memory, and uploads each piece as it comes."""

    def __init__(self, file: Path, size: int) -> None:
        self._memory = torch.empty(size, dtype=torch.uint8, device="cuda")
        self._file, self._threads = os.open(file, os.O_RDONLY), ThreadPoolExecutor(_THREADS)
        self._free: queue.SimpleQueue = queue.SimpleQueue()
        for _ in range(2 * _THREADS):
            pinned = torch.empty(_PIECE_BYTES, dtype=torch.uint8, pin_memory=True)
            self._free.put((pinned, pinned.numpy(), torch.cuda.Event()))

    def __call__(self) -> None:
        list(self._threads.map(self._piece, range(0, len(self._memory), _PIECE_BYTES)))

    def _piece(self, start: int) -> None:
        pinned, array, event = buffer = self._free.get()
        place = self._memory[start : start + _PIECE_BYTES]
        event.synchronize()
        os.preadv(self._file, [array[: len(place)]], start)
        place.copy_(pinned[: len(place)], non_blocking=True)
        event.record()
        self._free.put(buffer)


def _query_6_by_vortex(file: Path) -> Decimal:
    types, column = vortex.open(str(file)).dtype.to_arrow_schema(), vortex.expr.column
    comparisons = {">=": "__ge__", "<": "__lt__", "<=": "__le__"}
    keep = None
    for name, operator, value in _QUERY_6:
        scalar = vortex.array(pa.array([value], types.field(name).type)).scalar_at(0)
        own = getattr(column(name), comparisons[operator])(
            vortex.expr.literal(scalar.dtype, scalar)
        )
        keep = own if keep is None else keep & own
    return pc.sum(pc.multiply(*with_vortex(file, _FACTORS, keep).columns)).as_py()


def _query_6_by_scan(file: Path) -> Decimal:
    rows = gp.read_vortex(file).scan(_FACTORS, _QUERY_6)
    price, rate = (torch.from_dlpack(each.values) for each in rows.values())
    return Decimal((price * rate).sum().item()).scaleb(-4)


def _query_6(file: Path) -> Decimal:
    return query6.query6(gp.read_vortex(file), torch.tensor(0, device="cuda"))


def _check(file: Path) -> None:
    wanted = with_vortex(file)
    table = gp.read_vortex(file).scan()

    def is_right(name: str) -> bool:
        found = pa.chunked_array(table[name].to_arrow())
        return found.equals(wanted[name].cast(found.type))

    assert all(ThreadPoolExecutor(_THREADS).map(is_right, table))
    assert _query_6(file) == _query_6_by_scan(file) == _query_6_by_vortex(file)


def _share_read(file: Path) -> float:
    """By a scan of all columns that keeps a hundredth of the keys, in the middle."""
    files = gp.read_vortex(file)
    last = files["l_orderkey"].max()
    filters = [("l_orderkey", ">=", last // 2), ("l_orderkey", "<", last // 2 + last // 100)]
    assert 0.0099 < files.scan(filters=filters).num_rows / files.num_rows < 0.0101
    return gp.explain(files.scan, filters=filters).bytes_read / file.stat().st_size


def run(report: Report) -> None:
    torch.cuda.init()
    for scale in (10, 20):
        _check(path(scale))
        _measure(report, scale, path(scale))


def _measure(report: Report, scale: int, file: Path) -> None:
    numeric = [name for name, column in gp.read_vortex(file).items() if column.type.is_flat]
    size = gp.explain(gp.read_vortex(file).scan, numeric).bytes_read
    ours = {
        "Read and upload the numeric columns' bytes": Bus(file, size),
        "Scan the numeric columns": lambda: gp.read_vortex(file).scan(numeric),
        "Decode them one by one": lambda: [gp.read_vortex(file)[n].decode() for n in numeric],
        "Scan all 16 columns": lambda: gp.read_vortex(file).scan(),
        "Query 6 as one kernel": lambda: _query_6(file),
        "Query 6 by a scan and torch": lambda: _query_6_by_scan(file),
        "Query 1": lambda: query1.query1(gp.read_vortex(file)),
    }
    peers = {
        "Vortex, all 16 columns": lambda: with_vortex(file),
        "Vortex, query 6": lambda: _query_6_by_vortex(file),
    }
    times = wall_seconds(ours, 9) | wall_seconds(peers, 3)
    bus, scan, _, whole, kernel, _, _, their_whole, their_query = times.values()
    report.at_most(
        f"Scale {scale}: open and decode the numeric columns, in times the upload", scan / bus, 2.5
    )
    report.at_least(
        f"Scale {scale}: open and decode all 16 columns, over Vortex", their_whole / whole, 10
    )
    report.at_least(f"Scale {scale}: open and answer query 6, over Vortex", their_query / kernel, 4)
    report.at_most(
        f"Scale {scale}: percent of the file that a filter for 1% reads", 100 * _share_read(file), 3
    )
    title = f"lineitem at scale {scale}: {file.stat().st_size:,} bytes, {size:,} of them numeric"
    report.table(title, ["Job", "Milliseconds"], [[n, f"{t * 1e3:.1f}"] for n, t in times.items()])
