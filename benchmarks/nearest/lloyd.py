"""One Lloyd iteration beside flashlib's and flash-kmeans's."""

from collections.abc import Callable
from functools import partial

import flash_kmeans
import flashlib
import torch

import gpucoop as gp
from benchmarks.report import Report
from benchmarks.timing import device_seconds

TARGET_SHAPE, TARGET = (2**22, 1024, 128), 1.4
OTHER_SHAPES = [(2**22, 64, 128), (2**20, 8192, 128), (2**22, 1024, 64)]
FEW, MANY = 1, 6

Method = Callable[[torch.Tensor, torch.Tensor, int], torch.Tensor]
"""Takes the rows, the first centroids and a count of iterations. Gives the last centroids."""


def ours(x: torch.Tensor, init: torch.Tensor, iterations: int) -> torch.Tensor:
    return gp.kmeans(x, len(init), init=init, max_iter=iterations).centroids


def peer(function: Callable, x: torch.Tensor, init: torch.Tensor, iterations: int) -> torch.Tensor:
    start = init[None].clone()  # flashlib writes to it.
    return function(x[None], len(init), max_iters=iterations, init_centroids=start)[1][0]


METHODS: dict[str, Method] = {
    "gpucoop": ours,
    "flashlib": partial(peer, flashlib.flash_kmeans),
    "flash-kmeans": partial(peer, flash_kmeans.batch_kmeans_Euclid),
}


def check(rows: int, k: int, features: int) -> None:
    """On clusters so far apart that rounding changes no label, one step finds their means."""
    centres = torch.randn(k, features, device="cuda", dtype=torch.float16)
    x = torch.randn(rows // k, k, features, device="cuda", dtype=torch.float16).mul_(0.1) + centres
    wanted = x.mean(0, dtype=torch.float32)
    for name, method in METHODS.items():
        found = method(x.flatten(0, 1), x[0], 1).float()
        torch.testing.assert_close(found, wanted, rtol=2e-3, atol=1e-3, msg=name)


def measure(rows: int, k: int, features: int) -> dict[str, float]:
    """The seconds of one iteration. What a call does only once drops out of the difference."""
    check(rows, k, features)
    x = torch.randn(rows, features, device="cuda", dtype=torch.float16)
    runs = {
        f"{name} {count}": partial(method, x, x[:k], count)
        for name, method in METHODS.items()
        for count in (FEW, MANY)
    }
    times = device_seconds(runs, repeats=7, patience=4)
    return {n: (times[f"{n} {MANY}"] - times[f"{n} {FEW}"]) / (MANY - FEW) for n in METHODS}


def speedup(times: dict[str, float]) -> float:
    return min(times["flashlib"], times["flash-kmeans"]) / times["gpucoop"]


def run(report: Report) -> None:
    measured = {shape: measure(*shape) for shape in [TARGET_SHAPE, *OTHER_SHAPES]}
    case = "One Lloyd iteration, fp16 {} x {} x {}".format(*TARGET_SHAPE)
    report.at_least(case, speedup(measured[TARGET_SHAPE]), TARGET)
    rows = [
        [
            "{} x {} x {}".format(*shape),
            *(f"{seconds * 1e3:.2f}" for seconds in times.values()),
            f"{speedup(times):.2f}",
        ]
        for shape, times in measured.items()
    ]
    header = ["Rows x centroids x features", *METHODS, "Over the faster peer"]
    report.table("One Lloyd iteration on fp16, milliseconds", header, rows)
