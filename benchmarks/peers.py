"""Builds a peer's CUDA C++ for the GPU at hand."""

import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cupy
import torch


def build_with_nvcc(
    header: Path, kernels: dict[str, str], occupancy: int | None = None
) -> dict[str, cupy.RawKernel]:
    """Each kernel is given by its name, and by its parameters and body, which may use the header.

    They are built in several parts at once. The header defines `THREADS`, the size of a block.
    """
    arch = "sm_{}{}".format(*torch.cuda.get_device_capability())
    count = min(len(kernels), len(os.sched_getaffinity(0)), 8)
    parts = [dict(list(kernels.items())[first::count]) for first in range(count)]
    built = {}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(count) as pool:
        jobs = [
            pool.submit(
                _compile, _source(header, part, occupancy), arch, Path(folder, f"peer{number}.cu")
            )
            for number, part in enumerate(parts)
        ]
        for part, job in zip(parts, jobs, strict=True):
            module = cupy.RawModule(path=str(job.result()))
            module.compile()
            built |= {name: module.get_function(name) for name in part}
    return built


def _source(header: Path, kernels: dict[str, str], occupancy: int | None) -> str:
    bounds = f"THREADS, {occupancy}" if occupancy else "THREADS"
    start = f'extern "C" __global__ __launch_bounds__({bounds}) void'
    definitions = (f"{start} {name}{rest}" for name, rest in kernels.items())
    return "\n".join([f'#include "{header.resolve()}"', *definitions])


def _compile(source: str, arch: str, code: Path) -> Path:
    code.write_text(source)
    cubin = code.with_suffix(".cubin")
    options = ["-O3", "-std=c++17", f"-arch={arch}", "-cubin"]
    subprocess.run(["nvcc", *options, str(code), "-o", str(cubin)], check=True)
    return cubin
