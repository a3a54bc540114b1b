"""How compile time grows, from the size of the library's largest kernel to ten times that."""

import gc
import os
import runpy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import gpucoop as gp
from benchmarks.report import Report
from gpucoop.backend import llvm_process
from gpucoop.dialects.kernel import kernels_of
from gpucoop.dialects.walks import ops_in
from gpucoop.passes.unroll_loops import UnrollLoops

# Each is repeated, with its number for {n}.
STEPS = {
    "arithmetic": "a, b = a * b + {n}, a - b",
    "branches and loops": "if a > {n}:\n    a *= x[{n}]\nfor j in range(len(x)):\n    a += x[j]",
    "loops over items": "for j in range(8):\n    items[j] += items[7 - j] * {n}",
    "a variable for each branch": "v{n} = a * x[{n}]\nif a > {n}:\n    v{n} += 1\na = v{n}",
    "early returns": "if a > {n}:\n    return\na *= x[{n}]",
    "sums and scans": "a += coop.sum(block, a)\na += coop.inclusive_sum(block, a)",
    "sums in branches": "if x[{n}] > 0:\n    a += coop.sum(block, a)",
    "exchanges": "items = coop.exchange(block, items)",
    "accesses": "out.store(4 * i + {n}, x.load(4 * i + {n}, 4))",
}
_SOURCE = """
import gpucoop as gp
from gpucoop import coop

def generated(x, out):
    block, i = coop.this_block(), gp.thread_idx.x
    a, b, items = x[i], x[i + 1], x.load(8 * i, 8)
    {steps}
    out[i] = a + b + items[0]
"""
# Rows of so many features of a type. The fused searches are the largest kernels of the library.
_SEARCHES = [(128, np.float16), (1024, np.float16), (16, np.float32), (128, np.float32)]
_GROWTH, _MOST_GROWTH_OF_COST = 10, 1.5


class Measurement(NamedTuple):
    ops: int
    """Of the largest kernel, after lowering."""
    seconds: float
    llvm_seconds: float


def compilation(step: str, count: int, folder: Path) -> Callable[[], Any]:
    """Writes a kernel of so many steps, and gives the call that compiles it."""
    steps = "\n".join(step.format(n=n) for n in range(count)).replace("\n", "\n    ")
    (path := folder / f"kernel{len(os.listdir(folder))}.py").write_text(_SOURCE.format(steps=steps))
    kernel = gp.kernel(runpy.run_path(str(path))["generated"])
    return lambda: kernel.compile(np.zeros(8, np.float32), np.zeros(8, np.float32), block=256)


def _measure(work: Callable[[], Any]) -> Measurement:
    sizes, waits, lower, generate = [], [], UnrollLoops.apply, llvm_process.generate_code

    def lower_and_count(self: UnrollLoops, context: Any, module: Any) -> None:
        lower(self, context, module)
        sizes.extend(len(ops_in(each)) for each in kernels_of(module))

    def generate_and_time(*request: Any) -> bytes:
        start = time.perf_counter()
        code = generate(*request)
        waits.append(time.perf_counter() - start)
        return code

    gc.collect()
    with (
        mock.patch.object(UnrollLoops, "apply", lower_and_count),
        mock.patch.object(llvm_process, "generate_code", generate_and_time),
    ):
        start = time.perf_counter()
        work()
        return Measurement(max(sizes), time.perf_counter() - start, sum(waits))


def _largest_library_kernel() -> int:
    def search(features: int, dtype: Any) -> Callable[[], Any]:
        x, centroids = np.ones((4096, features), dtype), np.ones((1024, features), dtype)
        return lambda: gp.explain(gp.nearest, x, centroids)

    return max(_measure(search(*each)).ops for each in _SEARCHES)


def _row(report: Report, name: str, ops: int, folder: Path) -> list[object]:
    def measure(count: int) -> Measurement:
        return _measure(compilation(STEPS[name], count, folder))

    count = ops * 4 // (measure(6).ops - measure(2).ops)
    # A shared machine's speed drifts, so the small kernel is timed on both sides of the large.
    *before, large = map(measure, [*[count] * (_GROWTH // 2), _GROWTH * count])
    after = map(measure, [count] * (_GROWTH // 2))
    small = Measurement(*np.mean([*before, *after], axis=0))
    growth = (large.seconds / large.ops) / (small.seconds / small.ops)
    report.at_most(f"Time for an op, large over small: {name}", growth, _MOST_GROWTH_OF_COST)
    times = small.seconds, large.seconds, small.llvm_seconds, large.llvm_seconds
    return [name, int(small.ops), large.ops, *(f"{each:.1f}" for each in times)]


def growth(report: Report) -> None:
    settings = {"GPUCOOP_DEVICE": "sim", "GPUCOOP_CACHE_MEGABYTES": "0"}
    with mock.patch.dict(os.environ, settings), tempfile.TemporaryDirectory() as folder:
        ops = _largest_library_kernel()
        rows = [_row(report, name, ops, Path(folder)) for name in STEPS]
    header = [
        "Kernel",
        "Ops, small",
        "large",
        "Seconds, small",
        "large",
        "Of those in LLVM, small",
        "large",
    ]
    report.table(f"The largest library kernel has {ops} ops", header, rows)


PARTS = {"growth": growth}
