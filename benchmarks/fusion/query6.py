"""The kernel of examples/query6.py on 60 million rows, beside decoding and then running torch."""

import pyarrow as pa
import torch

import gpucoop as gp
from benchmarks.decode.files import repeated
from benchmarks.decode.limit import memcpy_bytes_per_second
from benchmarks.report import Report
from benchmarks.timing import wall_seconds
from examples import query6

_TIMES = 1000


def in_torch(day, rate, count, price):
    """The literals are 1994-01-01, 1995-01-01, 0.05, 0.07 and 24."""
    wanted = (day >= 8766) & (day < 9131) & (rate >= 5) & (rate <= 7) & (count < 2400)
    return (price * rate * wanted).sum()


def run(report: Report) -> None:
    small = gp.read_vortex(query6.PATH)
    long, sizes = zip(*(repeated(small[name], _TIMES) for name in query6.COLUMNS), strict=True)
    lineitem, out = dict(zip(query6.COLUMNS, long, strict=True)), torch.tensor(0, device="cuda")
    table = pa.table({name: small[name].decode().to_arrow() for name in query6.COLUMNS})
    wanted, compiled = _TIMES * query6.with_pyarrow(table), torch.compile(in_torch)

    def decoded() -> list[torch.Tensor]:
        return [torch.from_dlpack(column.decode().values) for column in long]

    ready = decoded()
    candidates = {
        "One kernel": lambda: query6.query6(lineitem, out.zero_()).scaleb(4),
        "Decode, then torch": lambda: in_torch(*decoded()).item(),
        "Decode, then torch.compile": lambda: compiled(*decoded()).item(),
        "torch.compile on decoded columns": lambda: compiled(*ready).item(),
    }
    assert all(candidate() == wanted.scaleb(4) for candidate in candidates.values())
    times = wall_seconds(candidates) | {"Limit": sum(sizes) / memcpy_bytes_per_second()}
    ratios = {name: seconds / times["One kernel"] for name, seconds in times.items()}
    report.at_least("Query 6 over decoding and then torch", ratios["Decode, then torch"], 2)
    rows = [[name, f"{times[name] * 1e3:.3f}", f"{ratios[name]:.2f}"] for name in times]
    header = ["Method", "Milliseconds", "Over one kernel's"]
    report.table(f"Query 6 on {len(long[0]):,} rows", header, rows)
