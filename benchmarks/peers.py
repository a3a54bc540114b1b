"""Builds a peer's CUDA C++ for the GPU at hand."""

import ctypes
import importlib.metadata
import os
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cupy
import torch


def build_with_nvcc(
    header: Path, kernels: dict[str, str], occupancy: int | None = None, options: Sequence[str] = ()
) -> dict[str, cupy.RawKernel]:
    """Each kernel is given by its name, and by its parameters and body, which may use the header.

    They are built in several parts at once. The header defines `THREADS`, the size of a block.
    """
    count = min(len(kernels), len(os.sched_getaffinity(0)), 8)
    parts = [dict(list(kernels.items())[first::count]) for first in range(count)]
    built = {}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(count) as pool:
        jobs = [
            pool.submit(
                _compile,
                _source(header, part, occupancy),
                Path(folder, f"peer{number}.cu"),
                "-cubin",
                *options,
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


def build_libraries(source: Path, parts: int) -> list[ctypes.CDLL]:
    """Builds host functions with the newest CUB, all at once for each value of `PART`."""

    def build(part: int) -> ctypes.CDLL:
        options = "-shared", "-Xcompiler=-fPIC", f"-DPART={part}", *newest_cub()
        return ctypes.CDLL(_compile(source.read_text(), Path(folder, f"part{part}.cu"), *options))

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(parts) as pool:
        return list(pool.map(build, range(parts)))


def newest_cub() -> list[str]:
    """The options for the headers of cuda-cccl. The toolkit's own have no top-k of long rows."""
    headers = importlib.metadata.distribution("cuda-cccl").locate_file("cuda/cccl/headers/include")
    return [f"-I{headers}"]


def _compile(source: str, code: Path, *options: str) -> Path:
    code.write_text(source)
    arch = "-arch=sm_{}{}".format(*torch.cuda.get_device_capability())
    built = code.with_suffix(".cubin" if "-cubin" in options else ".so")
    subprocess.run(["nvcc", "-O3", "-std=c++17", arch, *options, code, "-o", built], check=True)
    return built
