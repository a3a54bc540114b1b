"""What copies cost the host."""

from functools import partial

import numpy as np
import torch

import gpucoop as gp
from benchmarks.copy import cases
from benchmarks.report import Report

KINDS = {
    "transpose, f32": lambda a, b: cases.random(cases.F32, a, b).T,
    "transpose, u8": lambda a, b: cases.random(cases.U8, a, b).T,
    "pitched, f16": lambda a, b: cases.random(cases.F16, a, b + 8)[:, a % 8 : b + a % 8],
    "NHWC to NCHW, u8": lambda a, b: cases.random(
        cases.U8, a % 3 + 1, a, b % 16 + 1, b % 64 + 1
    ).permute(0, 3, 1, 2),
}


def count_compiles(report: Report) -> None:
    """Extents are spread evenly over the logarithms of 1 to 4096, so that tiny ones occur."""
    counts = {}
    for name, make in KINDS.items():
        programs = set()
        for sizes in (2 ** np.random.default_rng(0).uniform(0, 12, (100, 2))).astype(int).tolist():
            destination, source = cases.operands(partial(make, *sizes))
            programs.add(gp.explain(gp.copyto, destination, source).ir)
            gp.copyto(destination, source)
            assert torch.equal(destination, source), f"{name} is wrong at {sizes}"
        counts[name] = len(programs)
    report.at_most("Compiles for 100 shapes of one kind, worst", max(counts.values()), 8)
    report.table("Compiles for 100 shapes", list(counts), [list(counts.values())])
