"""Copies within the device, as shares of the bandwidth of a flat memcpy of as many bytes."""

from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import cupy
import torch

import gpucoop as gp
from benchmarks.copy import cases
from benchmarks.report import Report
from benchmarks.timing import Candidates, device_seconds


def shares(destination: torch.Tensor, source: torch.Tensor, runs: Candidates) -> dict[str, float]:
    """Checks each candidate. The entry "memcpy" is that one's rate in GB/s, read plus written."""
    wanted = source.to(destination.dtype)
    for name, run_ in runs.items():
        destination.fill_(3)
        run_()
        assert torch.equal(destination, wanted), f"{name} is wrong"
    moved = source.nbytes + destination.nbytes
    flat, spare = cases.random(cases.U8, moved // 2), cases.empty(cases.U8, moved // 2)
    times = device_seconds(runs | {"memcpy": lambda: spare.copy_(flat)})
    return {name: times["memcpy"] / times[name] for name in runs} | {
        "memcpy": moved / times["memcpy"] / 1e9
    }


class Result(NamedTuple):
    provider: str | None
    ours: float
    torch: float
    cupy: float
    memcpy: float

    @property
    def speedup(self) -> float:
        return self.ours / max(self.torch, self.cupy)


def measure(case: Callable[[], Any]) -> Result:
    destination, source = cases.operands(case)
    runs: Candidates = {
        "ours": partial(gp.copyto, destination, source),
        "torch": partial(destination.copy_, source),
        "cupy": partial(cupy.copyto, cupy.from_dlpack(destination), cupy.from_dlpack(source)),
    }
    provider = gp.explain(gp.copyto, destination, source).provider
    return Result(provider, **shares(destination, source, runs))


def _table(report: Report, title: str, results: dict[str, Result]) -> None:
    header = ["Copy", "Provider", "gpucoop", "torch", "CuPy", "Over the better", "memcpy, GB/s"]
    rows = [
        [
            name,
            each.provider,
            *(f"{x:.2f}" for x in (*each[1:4], each.speedup)),
            f"{each.memcpy:.0f}",
        ]
        for name, each in results.items()
    ]
    report.table(title, header, rows)


def run(report: Report) -> None:
    results = {name: measure(case) for name, case in cases.TEN.items()}
    ours, speedups = zip(*((each.ours, each.speedup) for each in results.values()), strict=True)
    squares = min(results[name].ours for name in cases.SQUARES)
    report.at_least("Share of memcpy: the transposes at 16384^2, worst", squares, 0.85)
    report.at_least("Share of memcpy: geometric mean of the ten", geometric_mean(ours), 0.8)
    report.at_least("Share of memcpy: worst of the ten", min(ours), 0.6)
    report.at_least("Over the better of torch and CuPy: worst", min(speedups), 1)
    report.at_least(
        "Over the better of torch and CuPy: geometric mean", geometric_mean(speedups), 3
    )
    _table(report, "The ten cases, as shares of memcpy's bandwidth", results)


def run_others(report: Report) -> None:
    _table(report, "Other copies", {name: measure(case) for name, case in cases.OTHERS.items()})


def compare_providers(report: Report) -> None:
    """Where both the driver and a kernel can serve. The preferences follow from this table."""
    contested = {
        "flat, f32": lambda: cases.random(cases.F32, 2**28),
        "flat, misaligned, u8": lambda: cases.random(cases.U8, 2**29)[1:],
        "pitched, aligned, f32": lambda: cases.random(cases.F32, 2**20, 256)[:, :128],
        **{name: case for name, case in cases.TEN.items() if name.startswith(("pitched", "inter"))},
    }
    rows = []
    for name, case in contested.items():
        pair = cases.operands(case)
        driver = {"flat": "memcpy", "inte": "memcpy_3d"}.get(name[:4], "memcpy_2d")
        runs: Candidates = {
            label: partial(gp.copyto, *pair, provider=provider)
            for label, provider in (("driver", driver), ("kernel", "vectorized"))
        }
        found = shares(*pair, runs)
        default = gp.explain(gp.copyto, *pair).provider
        rows.append([name, *(f"{found[label]:.2f}" for label in runs), default])
    header = ["Copy", "The driver's memcpy", "vectorized", "Default"]
    report.table("The driver against a kernel, as shares of a flat memcpy", header, rows)
