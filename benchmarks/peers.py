"""Builds a peer's CUDA C++ for the GPU at hand."""

import subprocess
import tempfile
from pathlib import Path

import cupy
import torch


def build_with_nvcc(source: str, include: Path) -> cupy.RawModule:
    arch = "sm_{}{}".format(*torch.cuda.get_device_capability())
    with tempfile.TemporaryDirectory() as folder:
        code, cubin = Path(folder, "peer.cu"), Path(folder, "peer.cubin")
        code.write_text(source)
        options = ["-O3", "-std=c++17", f"-arch={arch}", "-cubin", f"-I{include}"]
        subprocess.run(["nvcc", *options, str(code), "-o", str(cubin)], check=True)
        module = cupy.RawModule(path=str(cubin))
        module.compile()
    return module
