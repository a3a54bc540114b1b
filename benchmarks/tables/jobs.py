"""Whole jobs by the host's clock: each opens the file, which is in the page cache."""

import os
import queue
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import torch
import vortex

import gpucoop as gp
from benchmarks.report import Report
from benchmarks.tables.lineitem import SCALE, path, with_vortex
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

    def __init__(self, size: int) -> None:
        self._memory = torch.empty(size, dtype=torch.uint8, device="cuda")
        self._file, self._threads = os.open(path(), os.O_RDONLY), ThreadPoolExecutor(_THREADS)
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


def _query_6_by_vortex() -> Decimal:
    types, column = vortex.open(str(path())).dtype.to_arrow_schema(), vortex.expr.column
    comparisons = {">=": "__ge__", "<": "__lt__", "<=": "__le__"}
    keep = None
    for name, operator, value in _QUERY_6:
        scalar = vortex.array(pa.array([value], types.field(name).type)).scalar_at(0)
        own = getattr(column(name), comparisons[operator])(
            vortex.expr.literal(scalar.dtype, scalar)
        )
        keep = own if keep is None else keep & own
    return pc.sum(pc.multiply(*with_vortex(_FACTORS, keep).columns)).as_py()


def _query_6_by_scan() -> Decimal:
    rows = gp.read_vortex(path()).scan(_FACTORS, _QUERY_6)
    price, rate = (torch.from_dlpack(each.values) for each in rows.values())
    return Decimal((price * rate).sum().item()).scaleb(-4)


def _query_6() -> Decimal:
    return query6.query6(gp.read_vortex(path()), torch.tensor(0, device="cuda"))


def _check(wanted: pa.Table) -> None:
    for name, column in gp.read_vortex(path()).scan().items():
        found = pa.chunked_array(column.to_arrow())
        assert found.equals(wanted[name].cast(found.type)), name
    assert _query_6() == _query_6_by_scan() == _query_6_by_vortex()


def _share_read() -> float:
    """By a scan of all columns that keeps a hundredth of the keys, in the middle."""
    files = gp.read_vortex(path())
    last = files["l_orderkey"].max()
    filters = [("l_orderkey", ">=", last // 2), ("l_orderkey", "<", last // 2 + last // 100)]
    assert 0.0099 < files.scan(filters=filters).num_rows / files.num_rows < 0.0101
    return gp.explain(files.scan, filters=filters).bytes_read / path().stat().st_size


def run(report: Report) -> None:
    torch.cuda.init()
    _check(with_vortex())
    numeric = [name for name, column in gp.read_vortex(path()).items() if column.type.is_flat]
    size = gp.explain(gp.read_vortex(path()).scan, numeric).bytes_read
    ours = {
        "Read and upload the numeric columns' bytes": Bus(size),
        "Scan the numeric columns": lambda: gp.read_vortex(path()).scan(numeric),
        "Decode them one by one": lambda: [gp.read_vortex(path())[n].decode() for n in numeric],
        "Scan all 16 columns": lambda: gp.read_vortex(path()).scan(),
        "Query 6 as one kernel": _query_6,
        "Query 6 by a scan and torch": _query_6_by_scan,
        "Query 1": lambda: query1.query1(gp.read_vortex(path())),
    }
    peers = {"Vortex, all 16 columns": with_vortex, "Vortex, query 6": _query_6_by_vortex}
    times = wall_seconds(ours, 9) | wall_seconds(peers, 3)
    bus, scan, _, whole, kernel, _, _, their_whole, their_query = times.values()
    report.at_most(
        "Open and decode the numeric columns, over reading and uploading", scan / bus, 2.5
    )
    report.at_least(
        "Open and decode all 16 columns, Vortex's time over ours", their_whole / whole, 10
    )
    report.at_least("Open and answer query 6, Vortex's time over ours", their_query / kernel, 4)
    report.at_most(
        "Percent of the file that a filter for 1% of the keys reads", 100 * _share_read(), 3
    )
    title = f"lineitem at scale {SCALE}: {path().stat().st_size:,} bytes, {size:,} of them numeric"
    report.table(title, ["Job", "Milliseconds"], [[n, f"{t * 1e3:.1f}"] for n, t in times.items()])
