"""`gp.kmeans` with its defaults, by the host's clock, beside flashlib's 25 iterations."""

from functools import partial

import flashlib
import torch

import gpucoop as gp
from benchmarks.nearest.cases import Case
from benchmarks.report import Report
from benchmarks.timing import wall_seconds

TARGETS = {
    Case("fp16", 10**6, 1024, 128): 0.8,
    Case("fp16", 2 * 10**6, 8192, 128): 0.9,
    Case("f32", 10**6, 1024, 768): 0.7,
    Case("tf32", 10**6, 1024, 768): 1.5,
}
ITERATIONS, TRIALS = 25, 8


def clustered(case: Case, *, is_skewed: bool = False) -> torch.Tensor:
    """Unit noise around 2k unit normal centres; or around k, four times as far apart and skewed."""
    torch.manual_seed(0)
    ranks = torch.arange(1.0, case.centroids * (1 if is_skewed else 2) + 1, device="cuda")
    centres = torch.randn(len(ranks), case.features, device="cuda") * (4 if is_skewed else 1)
    own = torch.multinomial(ranks ** (-1.5 if is_skewed else 0), case.rows, replacement=True)
    x = torch.randn(case.rows, case.features, device="cuda").add_(centres[own])
    return x.half() if case.kind == "fp16" else x


def greedy_seeds(x: torch.Tensor, k: int) -> torch.Tensor:
    """Greedy k-means++ on all rows, with a pass for each centroid."""
    rows, picks = x.float(), []
    squares = rows.square().sum(1)
    least = torch.full_like(squares, 1e20)
    for _ in range(k):
        drawn = torch.multinomial(least, TRIALS, replacement=True)
        new = torch.addmm(squares + squares[drawn, None], rows[drawn], rows.T, alpha=-2)
        best = new.clamp_(min=0).clamp_(max=least).sum(1).argmin()[None]
        least = new[best][0]
        picks.append(drawn[best])
    return x[torch.cat(picks)]


def inertia(x: torch.Tensor, centroids: torch.Tensor, labels: torch.Tensor) -> float:
    """The mean of the rows' squared distances."""
    return (x - centroids[labels.long()]).float().square_().sum(1).mean().item()


def measure(case: Case, x: torch.Tensor) -> tuple[dict[str, float], list[float]]:
    """The seconds of each candidate; and our inertia and flashlib's."""
    precision = "tf32" if case.kind == "tf32" else None
    ours = partial(gp.kmeans, x, case.centroids, precision=precision)
    theirs = partial(flashlib.flash_kmeans, x[None], case.centroids, max_iters=ITERATIONS)
    runs = {
        "gpucoop": ours,
        "its seeding": partial(ours, max_iter=0),
        "from random rows": partial(ours, init="random"),
        "flashlib": theirs,
    }
    labels, centroids = (each[0] for each in theirs()[:2])
    return wall_seconds(runs, repeats=5), [inertia(x, *ours()[:2]), inertia(x, centroids, labels)]


def run_times(report: Report) -> None:
    rows, first = [], next(iter(TARGETS))
    for case, is_skewed in [*((each, False) for each in TARGETS), (first, True)]:
        times, inertias = measure(case, clustered(case, is_skewed=is_skewed))
        if not is_skewed:
            ratio = times["flashlib"] / times["gpucoop"]
            report.at_least(f"gp.kmeans, {case}, over flashlib", ratio, TARGETS[case])
        figures = [*(each * 1e3 for each in times.values()), *inertias]
        rows.append([f"{case}{', skewed' * is_skewed}", *(f"{each:.1f}" for each in figures)])
    header = ["Shape", *times, "Our inertia", "flashlib's"]
    report.table("Whole k-means jobs, milliseconds", header, rows)


def run_inertias(report: Report) -> None:
    case, rows = next(iter(TARGETS)), []
    for name in ("even", "skewed"):
        x = clustered(case, is_skewed=name == "skewed")
        inits = "k-means++", greedy_seeds(x, case.centroids), "random"
        found = [inertia(x, *gp.kmeans(x, case.centroids, init=each)[:2]) for each in inits]
        figure = f"Its inertia over that after greedy k-means++, {name} clusters"
        report.at_most(figure, found[0] / found[1], 1.01)
        rows.append([name, *(f"{each:.1f}" for each in found)])
    report.table(f"Inertia a row, {case}", ["Clusters", "Default", "Greedy", "Random"], rows)
