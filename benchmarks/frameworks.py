"""A training step under torch.compile, RMSNorm's backward pass, and a launch from C."""

import ctypes
import importlib
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cupy
import torch
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from torch import Tensor
from torch.nn import functional

import gpucoop as gp
from benchmarks.report import Report
from benchmarks.timing import device_seconds, wall_seconds

EPS = 1e-6
BATCH, LENGTH, WIDTH, HEADS, WORDS = 4, 2048, 2048, 16, 32000
randn = partial(torch.randn, device="cuda", dtype=torch.bfloat16)


def torchs_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, EPS)


def our_norm(x: Tensor, weight: Tensor) -> Tensor:
    return gp.rms_norm(x, weight, EPS)


def block_loss(norm: Callable, loss: Callable, x: Tensor, targets: Tensor, weights: dict) -> Tensor:
    """Causal attention and a gated MLP, each after a norm; then a norm, logits and their loss."""
    heads = functional.linear(norm(x, weights["first"]), weights["qkv"])
    q, k, v = heads.view(BATCH, LENGTH, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
    mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    x = x + functional.linear(mixed.transpose(1, 2).flatten(2), weights["out"])
    gate, up = functional.linear(norm(x, weights["second"]), weights["up"]).chunk(2, -1)
    x = x + functional.linear(functional.silu(gate) * up, weights["down"])
    return loss(
        functional.linear(norm(x, weights["last"]), weights["words"]).flatten(0, 1), targets
    )


def run_training(report: Report) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    parts = {
        "gpucoop": (our_norm, importlib.import_module("cross_entropy").cross_entropy),
        "Inductor": (torchs_norm, functional.cross_entropy),
    }
    rows = {"qkv": 3 * WIDTH, "out": WIDTH, "up": 8 * WIDTH, "words": WORDS}
    weights = {name: randn(count, WIDTH) / WIDTH**0.5 for name, count in rows.items()}
    weights |= {"down": randn(WIDTH, 4 * WIDTH) / WIDTH**0.5}
    weights |= {name: 1 + randn(WIDTH) / 10 for name in ("first", "second", "last")}
    x, targets = randn(BATCH, LENGTH, WIDTH), torch.randint(WORDS, (BATCH * LENGTH,), device="cuda")
    leaves = [each.requires_grad_() for each in (x, *weights.values())]
    compiled = torch.compile(block_loss, fullgraph=True)  # A graph break would be an error.

    def step(norm: Callable, loss: Callable) -> tuple[Tensor, ...]:
        return torch.autograd.grad(compiled(norm, loss, x, targets, weights), leaves)

    steps = {name: partial(step, *each) for name, each in parts.items()}
    for found, wanted in zip(*(each() for each in steps.values()), strict=True):
        assert (found - wanted).float().norm() < 0.03 * wanted.float().norm()
    times = wall_seconds(steps, repeats=25)
    figure = "A transformer block's training step, over Inductor's own"
    report.at_least(figure, times["Inductor"] / times["gpucoop"], 1)
    report.table(
        "The step, milliseconds", list(times), [[f"{x * 1e3:.2f}" for x in times.values()]]
    )


def backward_times(rows: int, length: int) -> dict[str, float]:
    x, weight = randn(rows, length).requires_grad_(), randn(length).requires_grad_()
    results = {
        "gpucoop": our_norm(x, weight),
        "torch": torchs_norm(x, weight),
        "Inductor": torch.compile(torchs_norm, dynamic=False)(x, weight),
        "Liger": LigerRMSNormFunction.apply(x, weight, EPS, 0.0, "llama", False),
    }
    gradient = randn(rows, length)
    runs = {
        name: partial(torch.autograd.grad, each, (x, weight), gradient, retain_graph=True)
        for name, each in results.items()
    }
    wanted = torch.autograd.grad(
        torchs_norm(x.float(), weight.float()), (x, weight), gradient.float()
    )
    for name, run in runs.items():
        for found, exact in zip(run(), wanted, strict=True):
            assert (found - exact).float().norm() < 0.01 * exact.float().norm(), name
    times = device_seconds(runs | {"limit": x.detach().clone}, repeats=25, patience=4)
    return times | {"limit": times["limit"] * 3 / 2}  # It reads two arrays, and writes one.


def run_backward(report: Report) -> None:
    measured = {shape: backward_times(*shape) for shape in [(32768, 4096), (8192, 2048)]}
    times = measured[32768, 4096]
    for peer in "torch", "Inductor", "Liger":
        report.at_least(f"RMSNorm backward, over {peer}", times[peer] / times["gpucoop"], 1)
    rows = [[shape, *(f"{x * 1e6:.0f}" for x in each.values())] for shape, each in measured.items()]
    report.table("RMSNorm backward, microseconds", ["Shape", *times], rows)


@gp.kernel
def double(x, out):
    i = gp.block_idx.x * gp.block_dim.x + gp.thread_idx.x
    if i < len(x):
        out[i] = 2 * x[i]


@gp.program
def doubled(x):
    out = gp.empty_like(x)
    double[gp.ceil_divide(len(x), 256), 256](x, out)
    return out


def run_export(report: Report) -> None:
    x, out = torch.ones(1000, device="cuda"), torch.empty(1000, device="cuda")
    with tempfile.TemporaryDirectory() as folder:
        doubled.export(folder, x)
        sources = Path(__file__).with_name("host_time.c"), "doubled.o"
        options = "-O2", "-shared", "-Xcompiler=-fPIC", "-I.", "-lcuda", "-o", "timer.so"
        subprocess.run(["nvcc", *sources, *options], cwd=folder, check=True)
        seconds = ctypes.CDLL(f"{folder}/timer.so").seconds
        (ptx := Path(folder, "doubled.ptx")).write_text(doubled.compile(x).ptx)
        bare = cupy.RawModule(path=str(ptx)).get_function("gpucoop_double")
    seconds.restype, seconds.argtypes = ctypes.c_double, [ctypes.c_int64] * 4
    times: dict[str, list[float]] = {"exported": [], "cuLaunchKernel": []}
    for _ in range(41):
        for name, function in zip(times, (0, bare.kernel.ptr), strict=True):
            out.zero_()
            times[name].append(seconds(function, x.data_ptr(), len(x), out.data_ptr()) * 1e6)
            assert times[name][-1] > 0 and (out == 2).all(), name
    ours, theirs = map(statistics.median, times.values())
    report.at_most("An exported launch less a bare one, microseconds", ours - theirs, 1)
    report.table("A launch from C, microseconds", list(times), [[f"{ours:.2f}", f"{theirs:.2f}"]])


PARTS = {"export": run_export, "backward": run_backward, "training": run_training}
