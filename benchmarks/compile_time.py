"""How compile time grows, from the size of the library's largest kernel to ten times that."""

import gc
import os
import runpy
import signal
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
from gpucoop.passes.pipeline import Compile
from gpucoop.runtime.device import Device

# Each is repeated, with its number for {n}.
STEPS = {
    "arithmetic": "a, b = a * b + {n}, a - b",
    "branches and loops": "if a > {n}:\n    a *= x[{n}]\nfor j in range(len(x)):\n    a += x[j]",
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
_PATIENCE_SECONDS = 20


class _TooSlow(Exception):
    """LLVM has used up our patience."""


class Measurement(NamedTuple):
    ops: int
    seconds: float
    request: tuple[Any, ...]
    """What LLVM would have been asked to do."""


def compilation(step: str, count: int, folder: Path) -> Callable[[], Any]:
    """Writes a kernel of so many steps, and gives the call that compiles it."""
    steps = "\n".join(step.format(n=n) for n in range(count)).replace("\n", "\n    ")
    (path := folder / f"kernel{len(os.listdir(folder))}.py").write_text(_SOURCE.format(steps=steps))
    kernel = gp.kernel(runpy.run_path(str(path))["generated"])
    return lambda: kernel.compile(np.zeros(8, np.float32), np.zeros(8, np.float32), block=256)


def _measure(work: Callable[[], Any]) -> Measurement:
    """The size of the largest lowered kernel, and the time of all but LLVM."""
    sizes, lower = [], Compile.apply

    def lower_and_count(self: Compile, context: Any, module: Any) -> None:
        lower(self, context, module)
        sizes.extend(sum(1 for _ in each.walk()) for each in kernels_of(module))

    gc.collect()
    with (
        mock.patch.object(Compile, "apply", lower_and_count),
        mock.patch.object(llvm_process, "generate_code", return_value=b"") as llvm,
    ):
        start = time.process_time()
        work()
        return Measurement(max(sizes), time.process_time() - start, llvm.call_args.args)


def _largest_library_kernel() -> int:
    def search(features: int, dtype: Any) -> Callable[[], Any]:
        x, centroids = np.ones((4096, features), dtype), np.ones((1024, features), dtype)
        return lambda: gp.explain(gp.nearest, x, centroids)

    with mock.patch.object(Device, "load"):  # There is no code to load.
        return max(_measure(search(*each)).ops for each in _SEARCHES)


def _llvm_seconds(request: tuple[Any, ...]) -> str:
    """A child's time is counted once it has ended, so this includes starting LLVM's process."""

    def give_up(*_: object) -> None:
        raise _TooSlow

    llvm_process._stop()
    start, qualifier = os.times().children_user, ""
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(_PATIENCE_SECONDS)
    try:
        llvm_process.generate_code(*request)
    except _TooSlow:
        qualifier = "over "
    signal.alarm(0)
    llvm_process._stop()
    return f"{qualifier}{os.times().children_user - start:.1f}"


def _row(report: Report, name: str, ops: int, folder: Path) -> list[object]:
    few, more = (_measure(compilation(STEPS[name], count, folder)).ops for count in (2, 6))
    count = ops * 4 // (more - few)
    small, large = both = [
        _measure(compilation(STEPS[name], each, folder)) for each in (count, _GROWTH * count)
    ]
    growth = (large.seconds / large.ops) / (small.seconds / small.ops)
    report.at_most(f"Our time for an op, large over small: {name}", growth, _MOST_GROWTH_OF_COST)
    ours = [f"{each.seconds:.1f}" for each in both]
    return [name, small.ops, large.ops, *ours, *(_llvm_seconds(each.request) for each in both)]


def growth(report: Report) -> None:
    settings = {"GPUCOOP_DEVICE": "sim", "GPUCOOP_CACHE_MEGABYTES": "0"}
    with mock.patch.dict(os.environ, settings), tempfile.TemporaryDirectory() as folder:
        ops = _largest_library_kernel()
        rows = [_row(report, name, ops, Path(folder)) for name in STEPS]
    header = ["Kernel", "Ops, small", "large", "Ours, small", "large", "LLVM, small", "large"]
    report.table(f"Processor seconds; the largest library kernel has {ops} ops", header, rows)


PARTS = {"growth": growth}
