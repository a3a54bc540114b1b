"""One block sum in each of three tools."""

import time
from collections.abc import Callable

import cupy
import torch
import triton
import triton.language as tl

import gpucoop as gp
from gpucoop import coop

CUB_SOURCE = """
#include <cub/block/block_reduce.cuh>
extern "C" __global__ void block_sum(const float* x, float* out) {
  using Reduce = cub::BlockReduce<float, 256>;
  __shared__ Reduce::TempStorage scratch;
  float total = Reduce(scratch).Sum(x[blockIdx.x * 256 + threadIdx.x]);
  if (threadIdx.x == 0) out[blockIdx.x] = total;
}
"""


@gp.kernel
def ours(x, out):
    block = coop.this_block()
    total = coop.sum(block, x[gp.block_idx.x * 256 + block.rank()], broadcast=False)
    if block.rank() == 0:
        out[gp.block_idx.x] = total


@triton.jit
def tritons(x, out):
    tl.store(
        out + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * 256 + tl.arange(0, 256)))
    )


def calls(x: torch.Tensor, out: torch.Tensor) -> dict[str, Callable[[], object]]:
    cub = cupy.RawKernel(CUB_SOURCE, "block_sum", options=("-std=c++17",))
    return {
        "gpucoop": lambda: ours[1, 256](x, out),
        "Triton": lambda: tritons[(1,)](x, out),
        "CUB through NVRTC": lambda: cub((1,), (256,), (x.data_ptr(), out.data_ptr())),
    }


def first_call_seconds(tool: str, dtype: torch.dtype = torch.float32) -> float:
    x, out = torch.rand(256, dtype=dtype, device="cuda"), torch.zeros(1, dtype=dtype, device="cuda")
    call, wanted = calls(x, out)[tool], x.sum(0, keepdim=True)
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    torch.testing.assert_close(out, wanted)
    return seconds
