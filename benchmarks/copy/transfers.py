"""Copies between views in pageable host memory and packed arrays on the device."""

from collections.abc import Callable
from functools import partial

import torch

import gpucoop as gp
from benchmarks.report import Report
from benchmarks.timing import host_seconds

VIEWS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "packed": lambda x: x,
    "rows of 8 KB": lambda x: x[:, :2048],
    "transposed": lambda x: x.T,
    "every other element": lambda x: x[:, ::2],
}


def _then_wait(copy: Callable[[], object]) -> None:
    copy()
    torch.cuda.synchronize()


def run(report: Report) -> None:
    rows = []
    for name, view in VIEWS.items():
        on_host = view(torch.rand(4096, 4096))
        on_device = torch.empty(on_host.shape, device="cuda")
        for direction, pair in (("to", (on_device, on_host)), ("from", (on_host, on_device))):
            pair[0].fill_(-1)
            pair[1].uniform_()
            gp.copyto(*pair)
            assert torch.equal(on_device.cpu(), on_host), f"{name} is wrong"
            copies = {
                "gpucoop": partial(gp.copyto, *pair),
                "torch": partial(pair[0].copy_, pair[1]),
            }
            runs = {label: partial(_then_wait, copy) for label, copy in copies.items()}
            rates = (on_host.nbytes / each / 1e9 for each in host_seconds(runs, 1, 7).values())
            provider = gp.explain(gp.copyto, *pair).provider
            rows.append([name, f"{direction} the device", provider, *(f"{x:.1f}" for x in rates)])
    header = ["View of 4096^2 f32 on the host", "Direction", "Provider", "gpucoop", "torch"]
    report.table("Between the host and the device, GB/s", header, rows)
