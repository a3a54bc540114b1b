"""What a decoder cannot beat."""

from functools import cache

import torch

from benchmarks.timing import device_seconds


@cache
def memcpy_bytes_per_second() -> float:
    """Read and written, in a copy of 1 GiB."""
    source = torch.randn(2**28, device="cuda")
    return 2 * source.nbytes / device_seconds({"memcpy": source.clone})["memcpy"]
