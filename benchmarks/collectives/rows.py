"""The examples in which a block works on a row, beside torch and a memcpy of the same rows."""

import importlib
import sys
from functools import partial
from pathlib import Path
from types import ModuleType
from unittest import mock

import torch
from torch.nn import functional

from benchmarks.report import Report
from benchmarks.timing import Candidates, device_seconds

EXAMPLES = Path(__file__).parents[2] / "examples"
TARGET_SHAPE = (16384, 4096)
SHAPES = [TARGET_SHAPE, (65536, 1024), (16384, 5000), (16384, 4099), (4096, 16384)]
LOGIT_SHAPES = [TARGET_SHAPE, (4096, 32000), (4096, 50257), (2048, 128256)]
LAYER_NORM_THREADS = 128
EPSILON = 1e-5

Results = dict[tuple[int, int], dict[str, float]]


def _example(name: str) -> ModuleType:
    with mock.patch.object(sys, "path", [str(EXAMPLES), *sys.path]):
        return importlib.import_module(name)


def _random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.float16)


def _checked_seconds(
    runs: Candidates, x: torch.Tensor, wanted: torch.Tensor, absolute: float
) -> dict[str, float]:
    """Every candidate allocates its result, as does the memcpy."""
    for name, run in runs.items():
        torch.full_like(x, torch.nan)  # The next result gets this memory.
        torch.testing.assert_close(run().double(), wanted, rtol=2e-3, atol=absolute, msg=name)
    return device_seconds(runs | {"memcpy": x.clone}, repeats=25)


def measure_softmax(x: torch.Tensor) -> dict[str, float]:
    softmax = _example("softmax").softmax

    def ours() -> torch.Tensor:
        softmax(x, out := torch.empty_like(x))
        return out

    runs: Candidates = {"gpucoop": ours, "torch": partial(torch.softmax, x, 1)}
    return _checked_seconds(runs, x, x.double().softmax(1), 1e-7)


def measure_layer_norm(x: torch.Tensor) -> dict[str, float]:
    launch = _example("layer_norm").layer_norm[len(x), LAYER_NORM_THREADS]
    weight, bias = _random(x.shape[1]), _random(x.shape[1])

    def ours() -> torch.Tensor:
        launch(x, weight, bias, out := torch.empty_like(x), EPSILON)
        return out

    theirs = partial(functional.layer_norm, x, weight.shape, weight, bias, EPSILON)
    wanted = functional.layer_norm(
        x.double(), weight.shape, weight.double(), bias.double(), EPSILON
    )
    return _checked_seconds({"gpucoop": ours, "torch": theirs}, x, wanted, 1e-4)


def measure_cross_entropy(x: torch.Tensor) -> dict[str, float]:
    """The loss and its gradient. The loss is scaled, or float16 would lose the gradient."""
    targets = torch.randint(x.shape[1], (len(x),), device=x.device)
    targets[::10] = -100
    scale = x.new_tensor(len(x))

    def step(loss_of, logits: torch.Tensor) -> tuple[torch.Tensor, ...]:
        loss = loss_of(logits := logits.detach().requires_grad_(), targets)
        return loss.detach(), *torch.autograd.grad(loss, logits, scale.to(loss.dtype))

    losses = {"gpucoop": _example("cross_entropy").cross_entropy, "torch": functional.cross_entropy}
    runs: Candidates = {name: partial(step, loss_of, x) for name, loss_of in losses.items()}
    found = [part.double() for part in runs["gpucoop"]()]
    wanted = step(functional.cross_entropy, x.double())
    torch.testing.assert_close(found, list(wanted), rtol=2e-3, atol=1e-7)
    return device_seconds(runs | {"memcpy": x.clone}, patience=20)


def _report_times(report: Report, subject: str, results: Results) -> None:
    header = ["Shape", "gpucoop", "torch", "memcpy", "Over torch", "Share of memcpy"]
    rows = [
        [
            "{} x {}".format(*shape),
            *(f"{times[name] * 1e6:.0f}" for name in header[1:4]),
            *(f"{times[name] / times['gpucoop']:.2f}" for name in header[2:4]),
        ]
        for shape, times in results.items()
    ]
    report.table(f"{subject} of float16, microseconds", header, rows)


def run_softmax(report: Report) -> None:
    results = {shape: measure_softmax(_random(*shape)) for shape in SHAPES}
    times, case = results[TARGET_SHAPE], "Softmax of {} x {} over torch's".format(*TARGET_SHAPE)
    report.at_least(case, times["torch"] / times["gpucoop"], 1.0)
    _report_times(report, "Softmax", results)


def run_layer_norm(report: Report) -> None:
    results = {shape: measure_layer_norm(_random(*shape)) for shape in SHAPES}
    _report_times(report, "Layer norm", results)


def run_cross_entropy(report: Report) -> None:
    results = {shape: measure_cross_entropy(_random(*shape)) for shape in LOGIT_SHAPES}
    _report_times(report, "Cross-entropy and its gradient", results)
