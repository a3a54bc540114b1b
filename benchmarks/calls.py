"""The host's time for a warm call beside torch and Triton, and for a process's first call."""

import subprocess
import sys

import torch
import triton
import triton.language as tl

import gpucoop as gp
from benchmarks.reduce import block_sums
from benchmarks.report import Report
from benchmarks.timing import Candidates, host_seconds

_THREADS = 256

_FIRST_CALL = """
import time
import torch
x, c = (torch.randn(n, 128, device="cuda", dtype=torch.float16) for n in (256, 128))
out = torch.empty_like(x.T, memory_format=torch.contiguous_format)
codes = torch.arange(4096, device="cuda", dtype=torch.int32)
torch.cuda.synchronize()
start = time.perf_counter()
import gpucoop as gp
{call}
torch.cuda.synchronize()
print(time.perf_counter() - start)
"""
_CALLS = {
    "nearest": "gp.nearest(x, c)",
    "rms_norm": "gp.rms_norm(x, c[0])",
    "copyto": "gp.copyto(out, x.T)",
    "kmeans": "gp.kmeans(x, 8)",
    "decode": "gp.codec.frame(codes, 5).decode()",
}


@gp.kernel
def scale(x, factor, out):
    i = gp.block_idx.x * _THREADS + gp.thread_idx.x
    if i < len(x):
        out[i] = x[i] * factor


@gp.program
def three_launches(x, first, second, out):
    blocks = (len(x) + _THREADS - 1) // _THREADS
    scale[blocks, _THREADS](x, 2.0, first)
    scale[blocks, _THREADS](first, 3.0, second)
    scale[blocks, _THREADS](second, 4.0, out)


@triton.jit
def triton_scale(x, factor, out, length, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < length) * factor, i < length)


def three_triton_launches(x, first, second, out):
    grid = ((len(x) + _THREADS - 1) // _THREADS,)
    triton_scale[grid](x, 2.0, first, len(x), _THREADS)
    triton_scale[grid](first, 3.0, second, len(x), _THREADS)
    triton_scale[grid](second, 4.0, out, len(x), _THREADS)


def _pairs() -> dict[str, tuple[float, Candidates]]:
    """For each job the most that our time may be of the peer's, and the two calls."""
    x, c = (torch.randn(n, 128, device="cuda", dtype=torch.float16) for n in (256, 128))
    rows = torch.randn(8, 4096, device="cuda", dtype=torch.bfloat16)
    weight = torch.nn.Parameter(rows[0].clone())
    source, destination = (torch.randn(64, 64, device="cuda") for _ in range(2))
    source, arrays = source.T, [torch.randn(1000, device="cuda") for _ in range(4)]
    three_launches(*arrays)
    torch.testing.assert_close(arrays[3], 24 * arrays[0])
    jobs = {
        "nearest, beside (x @ c.T).argmax(1)": (
            1.0,
            lambda: gp.nearest(x, c),
            lambda: (x @ c.T).argmax(1),
        ),
        "rms_norm, beside torch's": (
            1.0,
            lambda: gp.rms_norm(rows, weight),
            lambda: torch.nn.functional.rms_norm(rows, (4096,), weight, 1e-6),
        ),
        "a transposing copyto, beside copy_": (
            1.5,
            lambda: gp.copyto(destination, source),
            lambda: destination.copy_(source),
        ),
        "a program of three launches, beside three of Triton": (
            0.4,
            lambda: three_launches(*arrays),
            lambda: three_triton_launches(*arrays),
        ),
    }
    return {name: (most, {"gpucoop": a, "peer": b}) for name, (most, a, b) in jobs.items()}


@torch.no_grad()
def warm(report: Report) -> None:
    """Few calls are queued at a time, so that the driver's queue never fills and blocks."""
    rows = []
    for name, (most, candidates) in _pairs().items():
        ours, theirs = host_seconds(candidates, calls=100, repeats=41).values()
        report.at_most(f"Host time of {name}", ours / theirs, most)
        rows.append([name, f"{ours * 1e6:.1f}", f"{theirs * 1e6:.1f}"])
    report.table("Host time of a warm call, microseconds", ["Job", "gpucoop", "Peer"], rows)


def warm_launch(report: Report) -> None:
    x, out = torch.rand(256, device="cuda"), torch.zeros(1, device="cuda")
    calls = block_sums.calls(x, out)
    candidates = {name: calls[name] for name in ("gpucoop", "Triton")}
    times = host_seconds(candidates | {"torch.neg": lambda: torch.neg(out, out=out)})
    report.at_most("Host time of a launch over Triton's", times["gpucoop"] / times["Triton"], 0.6)
    row = [f"{seconds * 1e6:.1f}" for seconds in times.values()]
    report.table("Host time of a warm launch, microseconds", list(times), [row])


def _first_call_seconds(call: str) -> float:
    command = [sys.executable, "-c", _FIRST_CALL.format(call=call)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def first(report: Report) -> None:
    """Each process has started torch. One that is not timed has filled the disk cache."""
    times = {
        name: [_first_call_seconds(call) for _ in range(2)][-1] for name, call in _CALLS.items()
    }
    worst = max(seconds for name, seconds in times.items() if name != "decode")
    report.at_most("Seconds for the import and a first cached call on arrays, worst", worst, 0.4)
    report.at_most("Seconds for the import and a first cached decode", times["decode"], 0.4)
    row = [f"{seconds:.2f}" for seconds in times.values()]
    report.table("The import and a first call from the disk cache, seconds", list(times), [row])


PARTS = {"warm": warm, "launch": warm_launch, "first": first}
