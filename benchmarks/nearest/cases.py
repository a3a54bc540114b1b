"""The candidates for one shape, each checked against float64 before it is timed."""

from functools import partial
from typing import NamedTuple

import torch
from flash_kmeans.assign_euclid_triton import euclid_assign_triton as flash_kmeans_assign
from flashlib.primitives.kmeans.triton.assign import euclid_assign_triton as flashlib_assign
from triton.errors import TritonError

import gpucoop as gp
from benchmarks.timing import Candidates, device_seconds

PEERS = ["flashlib", "flash-kmeans", "torch"]
DTYPES = {
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "tf32": torch.float32,
    "f32": torch.float32,
    "f64": torch.float64,
}
TIGHT, FAR_APART = "tight clusters", "every row redone"
_TORCH_ROWS = 2**17
_CHECKED_ROWS = 256


class Case(NamedTuple):
    kind: str
    rows: int
    centroids: int
    features: int
    data: str = ""
    """`TIGHT`, `FAR_APART`, or else normally distributed."""

    def __str__(self) -> str:
        sizes = (
            f"2^{n.bit_length() - 1}" if n > 8192 and n.bit_count() == 1 else n for n in self[1:4]
        )
        return "{} {} x {} x {}".format(self.kind, *sizes) + (self.data and f", {self.data}")

    def teraflops(self, seconds: float) -> float:
        return 2e-12 * self.rows * self.centroids * self.features / seconds

    def operands(self) -> list[torch.Tensor]:
        shapes = (self.rows, self.features), (self.centroids, self.features)
        x, centroids = (torch.randn(shape, device="cuda") for shape in shapes)
        if self.data == TIGHT:  # A row lies 1% as far from its centroid as that does from others.
            own = torch.randint(self.centroids, (self.rows,), device="cuda")
            x.mul_(0.01 * 2**0.5).add_(centroids[own])
        if self.data == FAR_APART:  # Beside such norms, rounding drowns every distance.
            x[:, 0] = centroids[:, 0] = 8000
            x[::2, 0] = centroids[::2, 0] = -8000
        return [each.to(DTYPES[self.kind]) for each in (x, centroids)]


def _peers(case: Case, x: torch.Tensor, centroids: torch.Tensor) -> Candidates:
    """They are given their norms and their output for free."""
    x_squares, squares = ((each.float() ** 2).sum(-1)[None] for each in (x, centroids))
    out, bias = x.new_empty((1, case.rows), dtype=torch.int32), (centroids**2).sum(-1)

    def with_torch() -> list[torch.Tensor]:
        blocks = (torch.addmm(bias, part, centroids.T, alpha=-2) for part in x.split(_TORCH_ROWS))
        return [block.argmin(1) for block in blocks]

    if case.data == FAR_APART:  # Each would give wrong labels.
        return {}
    if case.kind in ("f32", "f64"):  # The Triton kernels would round to TF32.
        return {"torch": with_torch}
    return {
        "flashlib": partial(flashlib_assign, x[None], centroids[None], out, squares),
        "flash-kmeans": partial(
            flash_kmeans_assign, x[None], centroids[None], x_squares, out, squares
        ),
        "torch": with_torch,
    }


def measure(case: Case, ours: dict[str, dict[str, object]], repeats: int = 11) -> dict[str, float]:
    """Seconds, of the peers that can run and of `gp.nearest` with each set of options."""
    torch.backends.cuda.matmul.allow_tf32 = case.kind == "tf32"
    x, centroids = case.operands()
    search = partial(gp.nearest, x, centroids, precision="tf32" if case.kind == "tf32" else None)
    runs: Candidates = {name: partial(search, **options) for name, options in ours.items()}
    sample = torch.randint(case.rows, (min(case.rows, _CHECKED_ROWS),), device="cuda")
    exact = torch.cdist(x[sample].double(), centroids.double()) ** 2
    least = exact.amin(1)

    def chosen(labels: torch.Tensor) -> torch.Tensor:
        return exact.gather(1, labels.flatten()[sample, None].long())[:, 0]

    def excess(labels: torch.Tensor) -> float:
        return ((chosen(labels) - least).max() / case.features).item()

    for name, run in runs.items():
        labels, distances = run()
        allowed = 4e-3 * case.features if case.kind == "tf32" else 1e-4 * least + 1e-12
        assert (chosen(labels) - least <= allowed).all(), (name, case)
        if distances is not None:
            assert ((distances[sample] - chosen(labels)).abs() <= allowed).all(), (name, case)
    for name, run in _peers(case, x, centroids).items():
        try:
            labels = run()
        except (TritonError, AssertionError):
            continue  # It has no kernel for this shape.
        assert excess(torch.cat(labels) if name == "torch" else labels) < 0.1, (name, case)
        runs[name] = run
    return device_seconds(runs, repeats, patience=4)
