"""What a kernel takes of a multiprocessor, as ptxas or the driver tells."""

import math
import re
import shutil
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from gpucoop.backend.interface import KernelImage
from gpucoop.errors import BackendError
from gpucoop.rounding import ceil_divide
from gpucoop.runtime.selection import device_for, why_no_gpu
from gpucoop.target import WARP_SIZE, Target

_WARP_REGISTERS, _QUARTERS, _REGISTER_STEP = 512, 4, 8
"""A quarter of a multiprocessor has so many registers for each lane, and gives them by eights."""


class Resources(NamedTuple):
    kernel: str
    registers: int
    """Of each thread, as the kernel starts."""
    spilled_bytes: int
    """The local memory of each thread: spills, and arrays that are indexed at run time."""
    shared_bytes: int
    blocks: int
    """How many fit on a multiprocessor."""
    occupancy: float
    """Their share of the threads that it can hold."""
    warnings: tuple[str, ...]
    """What makes it much slower than it could be, and what to change."""


def resources_of(image: KernelImage, target: Target) -> Resources | None:
    """None if there is neither ptxas nor a GPU of the target."""
    if (found := _from_ptxas(image, target) or _from_driver(image, target)) is None:
        return None
    registers, spilled, warnings = found
    if spilled:
        warnings.append(
            f"{spilled} bytes of each thread lie in local memory; take smaller tiles or fewer "
            "items, index a ThreadData by constants, or allow more registers"
        )
    threads = math.prod(image.block)
    blocks = _blocks(threads, registers, image.shared_bytes, target)
    occupancy = blocks * threads / target.resident_threads
    return Resources(
        image.name, registers, spilled, image.shared_bytes, blocks, occupancy, tuple(warnings)
    )


def _blocks(threads: int, registers: int, shared_bytes: int, target: Target) -> int:
    warps, rounded = (
        ceil_divide(threads, WARP_SIZE),
        ceil_divide(registers, _REGISTER_STEP) * _REGISTER_STEP,
    )
    by_registers = _WARP_REGISTERS // rounded * _QUARTERS // warps
    reserved = 1024 * target.has_mma  # From sm_80 on, the system takes that much of each block.
    by_memory = (target.shared_bytes + reserved) // max(
        shared_bytes + -shared_bytes % 128 + reserved, 1
    )
    by_threads = target.resident_threads // (warps * WARP_SIZE)
    return min(by_registers, by_memory, by_threads, target.resident_blocks)


def find_ptxas() -> str | None:
    """The one of NVIDIA's wheel, or else of the CUDA toolkit."""
    spec = find_spec("nvidia")
    folders = spec.submodule_search_locations or [] if spec else []
    in_wheels = (str(path) for folder in folders for path in Path(folder).glob("*/bin/ptxas"))
    return next(in_wheels, None) or shutil.which("ptxas")


def _from_ptxas(image: KernelImage, target: Target) -> tuple[int, int, list[str]] | None:
    if (ptxas := find_ptxas()) is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_bytes(image.code)
        command = [ptxas, "-v", f"-arch={target.name}", "kernel.ptx"]
        log = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=False
        ).stderr
    numbers = [
        re.search(each, log) for each in (r"Used (\d+) registers", r"(\d+) bytes stack frame")
    ]
    if not numbers[0] or not numbers[1]:
        raise BackendError(f"{ptxas} cannot assemble {image.name}: {log.strip()}")
    losses = re.findall(r"Potential Performance Loss: (.*?) in (?:the )?function", log)
    advice = "; take smaller tiles, or use a product's sums before its operands change"
    return int(numbers[0][1]), int(numbers[1][1]), [each + advice for each in losses]


def _from_driver(image: KernelImage, target: Target) -> tuple[int, int, list[str]] | None:
    if why_no_gpu():
        return None
    from gpucoop.runtime.gpu import Gpu

    device = device_for(())
    return (
        (*device.registers_and_local_bytes(image), [])
        if isinstance(device, Gpu) and device.target == target
        else None
    )
