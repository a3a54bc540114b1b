"""RMSNorm beside a memcpy of the same size, torch and torch.compile."""

from contextlib import suppress
from functools import partial

import torch

import gpucoop as gp
from benchmarks.report import Report
from benchmarks.timing import Candidates, device_seconds

PROVIDERS = ["tma", "plain"]
SHARES_OF_MEMCPY = {(2048, 4096): 0.85, (32768, 4096): 0.95, (16384, 16384): 0.95}
ODD_AND_LONG = [(32768, 4099), (2048, 65536)]
OTHERS = [
    (torch.bfloat16, 2**20, 128),
    (torch.bfloat16, 2**17, 1024),
    (torch.bfloat16, 32768, 5120),
    (torch.bfloat16, 8192, 16385),
    (torch.bfloat16, 2048, 50001),
    (torch.bfloat16, 256, 2**19),
    (torch.float32, 16384, 4096),
]
HEADER = ["Default", "gpucoop", *PROVIDERS, "torch", "torch.compile", "memcpy, GB/s"]


def eager(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.rms_norm(x, weight.shape, weight, 1e-6)


def operands(dtype: torch.dtype, rows: int, length: int) -> tuple[torch.Tensor, torch.Tensor]:
    x = torch.randn(rows, length, device="cuda", dtype=dtype)
    return x, torch.randn(length, device="cuda", dtype=dtype)


def measure(x: torch.Tensor, weight: torch.Tensor, *, compiles: bool) -> dict[str, float]:
    """Seconds. Every candidate allocates its result, as does the memcpy."""
    runs: Candidates = {"gpucoop": partial(gp.rms_norm, x, weight)}
    for name in PROVIDERS:
        with suppress(gp.CompileError):
            gp.explain(gp.rms_norm, x, weight, provider=name)
            runs[name] = partial(gp.rms_norm, x, weight, provider=name)
    runs["torch"] = partial(eager, x, weight)
    if compiles:
        runs["torch.compile"] = partial(torch.compile(eager, dynamic=False), x, weight)
    wanted = eager(x.float(), weight.float())
    for name, run_ in runs.items():
        torch.empty_like(x).fill_(torch.nan)  # The next result gets this memory.
        tolerance = max(torch.finfo(x.dtype).eps, 1e-5)
        torch.testing.assert_close(run_().float(), wanted, rtol=tolerance, atol=1e-6, msg=name)
    return device_seconds(runs | {"memcpy": x.clone}, repeats=25)


def _row(x: torch.Tensor, weight: torch.Tensor, times: dict[str, float]) -> list[object]:
    shares = (f"{times['memcpy'] / times[n]:.2f}" if n in times else "" for n in HEADER[1:-1])
    name = f"{x.shape[0]} x {x.shape[1]}, {str(x.dtype).removeprefix('torch.')}"
    default = gp.explain(gp.rms_norm, x, weight).provider
    return [name, default, *shares, f"{2 * x.nbytes / times['memcpy'] / 1e9:.0f}"]


def run_targets(report: Report) -> None:
    rows, speedups = [], []
    for shape, share in SHARES_OF_MEMCPY.items():
        times = measure(*(pair := operands(torch.bfloat16, *shape)), compiles=True)
        case = "Share of memcpy at {} x {}".format(*shape)
        report.at_least(case, times["memcpy"] / times["gpucoop"], share)
        speedups.append(min(times["torch"], times["torch.compile"]) / times["gpucoop"])
        rows.append(_row(*pair, times))
    report.at_least("Over the better of torch and torch.compile, worst", min(speedups), 0.98)
    for shape in ODD_AND_LONG:
        times = measure(*(pair := operands(torch.bfloat16, *shape)), compiles=False)
        case = "Share of memcpy at {} x {}".format(*shape)
        report.at_least(case, times["memcpy"] / times["gpucoop"], 0.85)
        rows.append(_row(*pair, times))
    report.table("Shares of memcpy's bandwidth", ["Shape", *HEADER], rows)


def run_others(report: Report) -> None:
    pairs = (operands(*case) for case in OTHERS)
    rows = [_row(*pair, measure(*pair, compiles=False)) for pair in pairs]
    report.table("Other shapes", ["Shape", *HEADER], rows)


PARTS = {"targets": run_targets, "others": run_others}
