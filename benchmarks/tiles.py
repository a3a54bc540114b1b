"""The GEMM and the attention of examples/, beside cuBLAS, cuBLASLt and cuDNN."""

import runpy
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import gpucoop as gp
from benchmarks.report import Report
from benchmarks.timing import device_seconds, wall_seconds

GEMM, ATTENTION = (
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))
    for name in ("gemm", "attention")
)
gemm, attention = GEMM["gemm"], ATTENTION["attention"]
SIDES = 4096, 8192
PEAK_TFLOPS = 989
"""That of a Hopper card's tensor cores on 16-bit floats; 8-bit operands double it."""
HEADER = [
    "Case",
    "Tiling",
    "us",
    "TFLOP/s",
    "Of the peak",
    "Over the peer",
    "By the host's clock",
    "First call, s",
]
randn = partial(torch.randn, device="cuda", dtype=torch.float16)


class Case(NamedTuple):
    name: str
    ours: partial[torch.Tensor]
    peer: Callable[[], torch.Tensor]
    flops: float
    tolerance: float = 2e-3
    """As a share of the largest result."""


def measure(case: Case) -> tuple[float, list[object]]:
    """The peer's time over ours, and a row of the table. The first call compiles and tunes."""
    start = time.perf_counter()
    found = case.ours().double()
    torch.cuda.synchronize()
    first, wanted = time.perf_counter() - start, case.peer().double()
    torch.testing.assert_close(found, wanted, rtol=0, atol=case.tolerance * wanted.abs().max())
    runs: dict[str, Any] = {"ours": case.ours, "peer": case.peer}
    device, wall = device_seconds(runs, repeats=41), wall_seconds(runs, repeats=15)
    tiling = gp.explain(case.ours.func, *case.ours.args, **case.ours.keywords).choice["tiling"]
    tflops, peak = case.flops / device["ours"] / 1e12, PEAK_TFLOPS * 2 / case.ours.args[0].itemsize
    ratios = device["peer"] / device["ours"], wall["peer"] / wall["ours"]
    speed = f"{device['ours'] * 1e6:.0f}", f"{tflops:.0f}", f"{tflops / peak:.2f}"
    return ratios[0], [
        case.name,
        tuple(tiling),
        *speed,
        *(f"{x:.3f}" for x in ratios),
        f"{first:.1f}",
    ]


def report_worst(report: Report, figure: str, cases: list[Case], target: float) -> None:
    ratios, rows = zip(*map(measure, cases), strict=True)
    report.at_least(figure, min(ratios), target)
    report.table(figure, HEADER, rows)


def operands(m: int, n: int, k: int, order: str = "NT") -> tuple[torch.Tensor, torch.Tensor]:
    """A letter T is an operand that lies transposed."""
    a = randn(m, k) if order[0] == "N" else randn(k, m).T
    return a, randn(k, n) if order[1] == "N" else randn(n, k).T


def plain(m: int, n: int, k: int, order: str = "NT") -> Case:
    pair = operands(m, n, k, order)
    name = f"{m} x {n} x {k}, {order}"
    return Case(name, partial(gemm, *pair), partial(torch.mm, *pair), 2 * m * n * k)


def with_gelu(n: int) -> Case:
    (a, b), bias = operands(n, n, n, "NN"), randn(n)
    peer = partial(torch._addmm_activation, bias, a, b, use_gelu=True)
    return Case(f"{n}^3", partial(gemm, a, b, bias, GEMM["gelu"]), peer, 2 * n**3)


def run_products(report: Report) -> None:
    for n in SIDES:
        report_worst(report, f"`a @ b.T` at {n}^3, over cuBLAS", [plain(n, n, n)], 0.97)
    others = [plain(n, n, n, order) for n in SIDES for order in ("NN", "TN", "TT")]
    report_worst(report, "The other operand orders, worst of six", others, 0.97)
    fused = list(map(with_gelu, SIDES))
    report_worst(report, "With bias and GELU, over cuBLASLt, worst of two", fused, 0.97)
    for shape in (4096, 4096, 512), (16, 8192, 8192):
        report_worst(report, "{} x {} x {}, over cuBLAS".format(*shape), [plain(*shape)], 0.9)
    rows = [measure(plain(n, n, n, "NN"))[1] for n in (1000, 1001)]
    report.table("Small, and with rows that TMA cannot take", HEADER, rows)


def of_float8(n: int, precision: str | None) -> Case:
    a, b = (each.to(torch.float8_e4m3fn) for each in operands(n, n, n))
    one, options = torch.ones((), device="cuda"), {"use_fast_accum": precision == "fast"}
    peer = partial(torch._scaled_mm, a, b, one, one, out_dtype=torch.float16, **options)
    # Fast sums keep 14 bits, so two orders of adding differ by as much as each errs.
    exact = a.float() @ b.float()
    tolerance = max(3 * float((peer() - exact).abs().max() / exact.abs().max()), 2e-3)
    return Case(f"{n}^3", partial(gemm, a, b, precision=precision), peer, 2 * n**3, tolerance)


def of_int8(n: int) -> Case:
    pair = [(each * 20).to(torch.int8) for each in operands(n, n, n)]
    return Case(f"{n}^3", partial(gemm, *pair), partial(torch._int_mm, *pair), 2 * n**3, 0)


def run_bytes(report: Report) -> None:
    for precision, how in (None, "float32 sums"), ("fast", "fast sums"):
        cases = [of_float8(n, precision) for n in SIDES]
        report_worst(report, f"float8, {how}, over `torch._scaled_mm`, worst of two", cases, 0.9)
    report_worst(report, "int8 over `torch._int_mm`, worst of two", list(map(of_int8, SIDES)), 1.2)


def cudnn(*arrays: torch.Tensor, causal: bool) -> torch.Tensor:
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return torch.nn.functional.scaled_dot_product_attention(*arrays, is_causal=causal)


def attending(length: int, features: int, causal: bool) -> Case:
    arrays = [randn(4, 16, length, features) for _ in range(3)]
    runs = (partial(each, *arrays, causal=causal) for each in (attention, cudnn))
    flops = 4 * arrays[0].numel() * length / (2 if causal else 1)
    return Case(f"4 x 16 x {length}" + ", causal" * causal, *runs, flops)


def run_attention(report: Report) -> None:
    for features in 64, 128:
        cases = [attending(n, features, causal) for n, causal in product(SIDES, (False, True))]
        report_worst(
            report, f"Attention, heads of {features}, over cuDNN, worst of four", cases, 0.95
        )


PARTS = {"products": run_products, "bytes": run_bytes, "attention": run_attention}
