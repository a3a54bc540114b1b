"""The copies that are timed. Each gives its source, or its destination and its source."""

from collections.abc import Callable
from typing import Any

import torch

U8, F16, F32, F64 = torch.uint8, torch.float16, torch.float32, torch.float64


def random(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    if dtype is U8:
        return torch.randint(256, shape, dtype=dtype, device="cuda")
    return torch.rand(shape, dtype=dtype, device="cuda")


def empty(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device="cuda")


SQUARES: dict[str, Callable[[], Any]] = {
    "transpose 16384^2, f32": lambda: random(F32, 16384, 16384).T,
    "transpose 16384^2, f16": lambda: random(F16, 16384, 16384).T,
    "transpose 16384^2, u8": lambda: random(U8, 16384, 16384).T,
}
TEN = SQUARES | {
    "transpose 10001 x 9999, f32": lambda: random(F32, 10001, 9999).T,
    "pitched, C order, f32": lambda: random(F32, 16384, 16384)[:, 3:16000],
    "pitched, Fortran order, f64": lambda: (
        empty(F64, 8192, 8192).T[:7995],
        random(F64, 8192, 8192).T[5:8000],
    ),
    "NCHW to NHWC, f16": lambda: random(F16, 256, 256, 56, 56).permute(0, 2, 3, 1),
    "NHWC to NCHW, 3 channels, u8": lambda: random(U8, 512, 512, 512, 3).permute(0, 3, 1, 2),
    "interior of 512^3, f64": lambda: random(F64, 512, 512, 512)[1:-1, 1:-1, 1:-1],
    "reversal of 24^6, f32": lambda: random(F32, *[24] * 6).permute(5, 4, 3, 2, 1, 0),
}
OTHERS: dict[str, Callable[[], Any]] = {
    "transpose 20001 x 19999, u8": lambda: random(U8, 20001, 19999).T,
    "transpose 14001 x 13999, f16": lambda: random(F16, 14001, 13999).T,
    "transpose 8192^2, f64": lambda: random(F64, 8192, 8192).T,
    "transpose 6000^2, complex128": lambda: random(torch.complex128, 6000, 6000).T,
    "transpose 12000^2 RGB pixels": lambda: random(U8, 12000, 12000, 3).transpose(0, 1),
    "transpose 12000^2, f32 to f16": lambda: (
        empty(F16, 12000, 12000),
        random(F32, 12000, 12000).T,
    ),
    "NCHW to NHWC, 3 channels, u8": lambda: random(U8, 512, 3, 512, 512).permute(0, 2, 3, 1),
    "NHWC to NCHW, 511^2 x 3, u8": lambda: random(U8, 512, 511, 511, 3).permute(0, 3, 1, 2),
    "NHWC to NCHW, 16 channels, f32": lambda: random(F32, 32, 512, 512, 16).permute(0, 3, 1, 2),
    "4 million 5 x 5 transposes, f32": lambda: random(F32, 4_000_000, 5, 5).mT,
    "pitched, odd, u8": lambda: random(U8, 20001, 20001)[:, 3:-3],
    "flat, f32 to f16": lambda: (empty(F16, 2**27), random(F32, 2**27)),
}


def operands(case: Callable[[], Any]) -> tuple[torch.Tensor, torch.Tensor]:
    made = case()
    return made if isinstance(made, tuple) else (empty(made.dtype, *made.shape), made)
