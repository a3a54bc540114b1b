"""Times the cases at their targets' sizes, at smaller ones, and on sorted and constant items."""

import torch

from benchmarks.algorithms.cases import CASES, ORDERS, Case
from benchmarks.report import Report
from benchmarks.timing import device_seconds, wall_seconds

_SMALLER_POWERS = [16, 20, 24]
_NAMES = ["gpucoop", "CUB", "torch", "CuPy"]
_HEADER = ["Job", *_NAMES, "memcpy", "Over CUB", "With defaults, by the host's clock"]


def _measure(case: Case, power: int, order: str) -> tuple[float, list[str]]:
    """CUB's time over ours, and a row of the table."""
    job = case.make(2**power, order)
    for name in _NAMES[:2]:
        job.candidates[name]()
        job.check(name)
        job.spoil()
    halves = torch.empty(2, int(job.least_bytes) // 2, dtype=torch.uint8, device="cuda")
    times = device_seconds(job.candidates | {"memcpy": lambda: halves[0].copy_(halves[1])}, 7)
    whole = wall_seconds({"gpucoop": job.by_default})["gpucoop"]
    cells = [f"{times[name] * 1e3:.3f}" if name in times else "" for name in (*_NAMES, "memcpy")]
    ratio = times["CUB"] / times["gpucoop"]
    return ratio, [f"{case.name}, 2^{power} {order}", *cells, f"{ratio:.2f}", f"{whole * 1e3:.3f}"]


def run_targets(report: Report) -> None:
    rows = []
    for case in CASES:
        ratio, row = _measure(case, case.power, "random")
        report.at_least(f"Over CUB: {case.name}, 2^{case.power} items", ratio, case.target)
        rows.append(row)
    report.table("The targets, milliseconds", _HEADER, rows)


def run_sizes(report: Report) -> None:
    sizes = [(case, n) for case in CASES for n in _SMALLER_POWERS if n >= case.least_power]
    rows = [_measure(case, power, "random")[1] for case, power in sizes]
    report.table("Fewer items, milliseconds", _HEADER, rows)


def run_orders(report: Report) -> None:
    rows = [_measure(case, case.power, order)[1] for case in CASES for order in ORDERS[1:]]
    report.table("Sorted and constant items, milliseconds", _HEADER, rows)
