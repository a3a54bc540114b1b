"""Row sums of 2 GB of float32, written as a user would."""

import torch

import gpucoop as gp
from benchmarks.report import Report
from benchmarks.timing import device_seconds
from gpucoop import coop

ELEMENTS = 2**29
WIDTHS = [1024, 4096, 10007, 65536]


@gp.kernel
def row_sums(x, out):
    block, row = coop.this_block(), gp.block_idx.x
    partial = gp.float32(0)
    for i in range(block.rank(), x.shape[1], block.count()):
        partial += x[row, i]
    total = coop.sum(block, partial)
    if block.rank() == 0:
        out[row] = total


def measure(memory: torch.Tensor, spare: torch.Tensor, width: int) -> dict[str, float]:
    """Gigabytes a second. The copy counts what it reads and what it writes."""
    rows = ELEMENTS // width
    x, out = memory[: rows * width].view(rows, width), torch.full((rows,), torch.nan, device="cuda")
    threads = 128 if width < 4096 else 256
    row_sums[rows, threads](x, out)
    torch.testing.assert_close(out, x.sum(1, dtype=torch.float64).float(), rtol=1e-5, atol=0)
    times = device_seconds(
        {
            "gpucoop": lambda: row_sums[rows, threads](x, out),
            "torch.sum": lambda: torch.sum(x, 1, out=out),
            "memcpy": lambda: spare.copy_(memory[: ELEMENTS // 2]),
        }
    )
    return {name: x.nbytes / seconds / 1e9 for name, seconds in times.items()}


def run(report: Report) -> None:
    memory, spare = torch.rand(ELEMENTS, device="cuda"), torch.empty(ELEMENTS // 2, device="cuda")
    rates = {width: measure(memory, spare, width) for width in WIDTHS}
    worst = min(each["gpucoop"] / each["torch.sum"] for each in rates.values())
    report.at_least("Row sums' bandwidth over `torch.sum`'s, worst shape", worst, 0.95)
    rows = [
        [f"{ELEMENTS // width} x {width}", *(f"{rate:.0f}" for rate in each.values())]
        for width, each in rates.items()
    ]
    report.table("Row sums of 2 GB of float32, GB/s", ["Shape", *rates[WIDTHS[0]]], rows)
