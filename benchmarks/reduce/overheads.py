"""What a kernel costs the processor: its first compile, and its simulation."""

import os
import subprocess
import sys
import tempfile
from unittest import mock

import numpy as np

from benchmarks.reduce import block_sums
from benchmarks.report import Report
from benchmarks.timing import host_seconds

_CACHES = ["GPUCOOP_CACHE_DIR", "TRITON_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"]


def _in_a_new_process(tool: str) -> list[float]:
    """The first call of a float32 kernel and then, where the tool is generic, of a float64 one."""
    dtypes = ["float32"] + ["float64"] * ("CUB" not in tool)
    calls = (f"sums.first_call_seconds({tool!r}, sums.torch.{dtype})" for dtype in dtypes)
    script = f"import {block_sums.__name__} as sums; print({', '.join(calls)})"
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | dict.fromkeys(_CACHES, empty)
        output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    return list(map(float, output.split()))


def cold_compile(report: Report) -> None:
    tools = ["gpucoop", "Triton", "CUB through NVRTC"]
    ours, triton, cub = times = [
        np.median([_in_a_new_process(tool) for _ in range(3)], axis=0) for tool in tools
    ]
    report.at_least("Cold compile: CUB's time over ours", cub[0] / ours[0], 10)
    report.at_least("Cold compile: Triton's time over ours", triton[0] / ours[0], 1)
    rows = [
        [name, *(f"{each[n]:.3f}" if n < len(each) else "" for each in times)]
        for n, name in enumerate(["First", "Second"])
    ]
    report.table("First call of a block sum, seconds", ["Kernel of the process", *tools], rows)


def simulator(report: Report) -> None:
    x, out = np.ones(4096 * 256, np.float32), np.zeros(4096, np.float32)
    with mock.patch.dict(os.environ, GPUCOOP_DEVICE="sim"):
        times = host_seconds({"sum": lambda: block_sums.ours[4096, 256](x, out)}, 1, repeats=5)
    np.testing.assert_array_equal(out, 256)
    report.at_least("Simulator: millions of threads a second", len(x) / times["sum"] / 1e6, 1)
