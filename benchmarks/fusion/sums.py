"""`Column.sum` and its kin on the synthetic columns, from the call to a Python number."""

from benchmarks.decode.cases import CASES, Case
from benchmarks.decode.limit import memcpy_bytes_per_second
from benchmarks.report import Report
from benchmarks.timing import wall_seconds

TARGETS = "7 of 32 bits*", "float32 ALP* of a frame of 12 bits*"


def _check(case: Case) -> None:
    column, values = case.column, case.values
    if values.is_floating_point():
        wide = values.double()
        assert abs(column.sum() - wide.sum().item()) <= 1e-12 * wide.abs().sum().item()
    else:
        # torch wraps at 64 bits, so it adds the upper and the lower halves apart.
        upper, lower = (values.long() >> 32).sum(), (values.long() & 2**32 - 1).sum()
        assert column.sum() == (upper.item() << 32) + lower.item()
    assert column.max() == values.max().item()


def measure(case: Case) -> dict[str, float]:
    """torch is fastest where it sums in the array's own type, though integers then overflow."""
    _check(case)
    column, values = case.column, case.values
    candidates = {
        "sum": column.sum,
        "max": column.max,
        "torch.sum": lambda: values.sum().item(),
        "narrow torch.sum": lambda: values.sum(dtype=values.dtype).item(),
    }
    limit = sum(buffer.nbytes for buffer in case.buffers) / memcpy_bytes_per_second()
    return wall_seconds(candidates) | {"limit": limit}


def run(report: Report) -> None:
    rows = []
    for name, make in CASES.items():
        times = measure(make())
        ratio = min(times["torch.sum"], times["narrow torch.sum"]) / times["sum"]
        if name in TARGETS:
            report.at_least(f"`sum` over the faster `torch.sum`: {name}", ratio, 1.5)
        rows.append([name, *(f"{seconds * 1e3:.3f}" for seconds in times.values()), f"{ratio:.2f}"])
    header = ["Column", "`sum`", "`max`", "`torch.sum`", "The same in its own type", "Limit"]
    report.table("2^28 values (* = 1% patches), milliseconds", [*header, "Over torch"], rows)
