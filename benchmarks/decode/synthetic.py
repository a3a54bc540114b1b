"""Columns of one chunk each, whole and sliced, in time on the device."""

import time

import torch

import gpucoop as gp
from benchmarks.decode.cases import BYTE_CASES, CASES, RUN_END, Case
from benchmarks.decode.limit import memcpy_bytes_per_second
from benchmarks.report import Report
from benchmarks.timing import device_seconds

_START = 1500
_HEADER = ["Column", "Limit, ms", "gpucoop, ms", "Over the limit", "Sliced over whole"]


def _check(case: Case, start: int) -> None:
    wanted, rows = case.values[start:], slice(None)
    outputs = [each[start:] for each in (case.values, case.valid) if each is not None]
    spoilt = [torch.empty_like(each).view(torch.uint8).fill_(0xA5) for each in outputs]
    del spoilt  # The results get this memory.
    decoded = case.column[start:].decode()
    if case.valid is not None:
        assert torch.equal(torch.from_dlpack(decoded.validity), rows := case.valid[start:])
    found = torch.from_dlpack(decoded.values)
    assert torch.equal(found[rows].view(torch.uint8), wanted[rows].view(torch.uint8))


def measure(case: Case) -> dict[str, float]:
    columns = {"whole": case.column, "sliced": case.column[_START:]}
    _check(case, 0)
    _check(case, _START)
    size = sum(each.nbytes for each in (case.values, case.valid, *case.buffers) if each is not None)
    times = device_seconds({name: column.decode for name, column in columns.items()})
    return times | {"limit": size / memcpy_bytes_per_second()}


def _first_call_seconds(column: gp.Column) -> float:
    """Its kernels have been compiled, and its indexes have not been built."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    column.decode()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def run(report: Report) -> None:
    rows, ratios, slowdowns = [], {}, []
    for name, make in CASES.items():
        times = measure(make())
        ratios[name] = times["whole"] / times["limit"]
        slowdowns.append(times["sliced"] / times["whole"])
        figures = times["limit"], times["whole"], _first_call_seconds(make().column)
        limit, whole, first = (f"{seconds * 1e3:.3f}" for seconds in figures)
        rows.append([name, limit, whole, f"{ratios[name]:.2f}", f"{slowdowns[-1]:.2f}", first])
    of_runs = ratios.pop(RUN_END)
    report.at_most("Over the limit, worst of the first seven", max(ratios.values()), 1.15)
    report.at_most("Over the limit, run-end", of_runs, 1.35)
    report.at_most(f"Sliced at {_START} over whole, worst", max(slowdowns), 1.1)
    title = (
        f"2^28 values (* = 1% patches), with memcpy at {memcpy_bytes_per_second() / 1e9:.0f} GB/s"
    )
    report.table(title, [*_HEADER, "First call, ms"], rows)


def run_bytes(report: Report) -> None:
    """These have the most rows for each byte of memory, and so the most instructions."""
    rows = []
    for name, make in BYTE_CASES.items():
        times = measure(make())
        limit, whole = (f"{times[key] * 1e3:.3f}" for key in ("limit", "whole"))
        ratios = times["whole"] / times["limit"], times["sliced"] / times["whole"]
        rows.append([name, limit, whole, *(f"{ratio:.2f}" for ratio in ratios)])
    report.table("2^28 values of one byte, in other encodings", _HEADER, rows)
