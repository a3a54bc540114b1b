"""What a kernel costs the host: its first call, and each call after that."""

import os
import statistics
import subprocess
import sys
import tempfile

import torch

from benchmarks.reduce import block_sums
from benchmarks.report import Report
from benchmarks.timing import host_seconds

_CACHES = ["GPUCOOP_CACHE_DIR", "TRITON_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"]


def _in_a_new_process(tool: str) -> float:
    with tempfile.TemporaryDirectory() as empty:
        script = f"import {block_sums.__name__} as sums; print(sums.first_call_seconds({tool!r}))"
        command = [sys.executable, "-c", script]
        return float(
            subprocess.check_output(command, env=os.environ | dict.fromkeys(_CACHES, empty))
        )


def cold_compile(report: Report) -> None:
    tools = ["gpucoop", "Triton", "CUB through NVRTC"]
    ours, triton, cub = times = [
        statistics.median(_in_a_new_process(tool) for _ in range(3)) for tool in tools
    ]
    report.at_least("Cold compile: CUB's time over ours", cub / ours, 10)
    report.at_least("Cold compile: Triton's time over ours", triton / ours, 1)
    report.table("First call of a block sum, seconds", tools, [[f"{each:.3f}" for each in times]])


def warm_launch(report: Report) -> None:
    x, out = torch.rand(256, device="cuda"), torch.zeros(1, device="cuda")
    calls = block_sums.calls(x, out)
    candidates = {name: calls[name] for name in ("gpucoop", "Triton")}
    times = host_seconds(candidates | {"torch.neg": lambda: torch.neg(out, out=out)})
    report.at_most("Host time of a launch over Triton's", times["gpucoop"] / times["Triton"], 0.6)
    row = [f"{seconds * 1e6:.1f}" for seconds in times.values()]
    report.table("Host time of a warm launch, microseconds", list(times), [row])
