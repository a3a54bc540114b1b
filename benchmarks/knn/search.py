"""Each search is checked against float64, and then timed beside the peers and the hardware."""

from functools import partial
from typing import NamedTuple

import torch
from flashlib import flash_knn

import gpucoop as gp
from benchmarks.report import Report
from benchmarks.timing import Candidates, device_seconds, wall_seconds

CLUSTERED, SORTED, MASKED = "in clusters", "from far to near", "one row in ten"
FAR_APART = "every pair measured"
_PEERS, _LIMIT = ["flashlib", "torch"], "limit"
_CHECKED_ROWS, _TORCH_SCORES, _CLUSTERS = 16, 2 * 10**9, 1000


class Case(NamedTuple):
    queries: int
    count: int
    features: int
    k: int
    data: str = ""
    dtype: torch.dtype = torch.float16
    metric: str = "sqeuclidean"

    def __str__(self) -> str:
        notes = self.data, str(self.dtype)[6:] * (self.dtype != torch.float16)
        notes += (self.metric * (self.metric != "sqeuclidean"),)
        shape = f"{self.queries:,} x {self.count:,} x {self.features}, k = {self.k:,}"
        return ", ".join(filter(None, (shape, *notes)))

    def operands(self) -> list[torch.Tensor]:
        x, corpus = (torch.randn(n, self.features, device="cuda") for n in self[:2])
        if self.data == CLUSTERED:  # The corpus is in the order of its clusters, as in an index.
            centres = 2 * torch.randn(_CLUSTERS, self.features, device="cuda")
            x += centres[torch.randint(_CLUSTERS, (len(x),))]
            corpus += centres[torch.arange(self.count) * _CLUSTERS // self.count]
        if self.data == SORTED:  # Every query sees nearly the same order.
            x *= 0.02
            corpus = corpus[corpus.norm(dim=1).argsort(descending=True)]
        if self.data == FAR_APART:  # Beside such norms, rounding drowns every distance.
            x[:, 0] = corpus[:, 0] = 8000
        return [x.to(self.dtype), corpus.to(self.dtype)]


TARGETS = {
    Case(10_000, 10**6, 128, 10): 3,
    Case(10_000, 10**6, 128, 100): 4,
    Case(10_000, 10**6, 768, 10): 2.5,
    Case(16, 4 * 10**6, 128, 10): 2,
    Case(16, 4 * 10**6, 128, 100): 2,
}
OTHERS = [
    Case(10_000, 10**6, 128, 1),
    Case(10_000, 10**6, 128, 2048),
    Case(10**6, 1024, 128, 10),
    Case(256, 10**6, 128, 10),
    Case(256, 10**6, 128, 10, FAR_APART),
    Case(10_000, 10**6, 128, 10, MASKED),
    Case(10_000, 10**6, 128, 10, metric="cosine"),
    Case(10_000, 10**6, 128, 10, metric="inner_product"),
    Case(10_000, 10**6, 128, 10, dtype=torch.float32),
    Case(10_000, 10**6, 3, 10, dtype=torch.float32),
]


def _scores(metric: str, x: torch.Tensor, corpus: torch.Tensor) -> torch.Tensor:
    """In float64. The least wins."""
    x, corpus = x.double(), corpus.double()
    if metric == "sqeuclidean":
        return torch.cdist(x, corpus) ** 2
    if metric == "cosine":
        return 1 - (x / x.norm(dim=1)[:, None]) @ corpus.T / corpus.norm(dim=1)
    return -x @ corpus.T


def _peers(
    case: Case, x: torch.Tensor, corpus: torch.Tensor, mask: torch.Tensor | None
) -> Candidates:
    """torch is given the norms, and ranks in the inputs' type."""
    biases = (corpus.float().square().sum(1) / -2 * (case.metric == "sqeuclidean")).to(x.dtype)
    if case.metric == "cosine":
        corpus = torch.nn.functional.normalize(corpus)
    if mask is not None:
        biases[~mask] = -torch.inf

    def with_torch() -> list[torch.Tensor]:
        parts = x.split(_TORCH_SCORES // case.count)
        return [torch.addmm(biases, part, corpus.T).topk(case.k).indices for part in parts]

    if case._replace(data="") not in TARGETS or mask is not None:
        return {"torch": with_torch}
    return {"flashlib": partial(flash_knn, x, corpus, case.k), "torch": with_torch}


def _limit(case: Case, corpus: torch.Tensor) -> float:
    """The seconds to read the corpus, or to multiply at cuBLAS's best rate, whichever is more."""
    square, copy = corpus.new_empty(8192, 8192).normal_(), torch.empty_like(corpus)
    times = device_seconds(
        {"product": lambda: square @ square.T, "copy": lambda: copy.copy_(corpus)}, 5
    )
    products = case.queries * case.count * case.features / 8192**3
    return max(times["product"] * products, times["copy"] / 2)


def _measure(case: Case) -> tuple[float, list[str]]:
    """The better peer's time over ours, and a row of the table."""
    x, corpus = case.operands()
    mask = torch.rand(case.count, device="cuda") < 0.1 if case.data == MASKED else None
    search = partial(gp.knn, x, corpus, case.k, case.metric, mask)
    sample = torch.randint(case.queries, (_CHECKED_ROWS,))
    exact = _scores(case.metric, x[sample], corpus)
    exact = exact if mask is None else exact.where(mask, torch.inf)
    indices, distances = (each[sample] for each in search())
    wanted = exact.topk(case.k, largest=False).values
    torch.testing.assert_close(exact.gather(1, indices), wanted, rtol=1e-4, atol=1e-12)
    torch.testing.assert_close(distances.double().abs(), wanted.abs(), rtol=1e-4, atol=1e-12)
    times = device_seconds({"gpucoop": search, **_peers(case, x, corpus, mask)}, 5, patience=4)
    times |= {_LIMIT: _limit(case, corpus), "whole": wall_seconds({"": search}, 7)[""]}
    speedup = min(times[name] for name in _PEERS if name in times) / times["gpucoop"]
    names = "gpucoop", "whole", *_PEERS, _LIMIT
    cells = [f"{times[name] * 1e3:.3f}" if name in times else "" for name in names]
    return speedup, [str(case), *cells, f"{speedup:.2f}"]


def _run(report: Report, title: str, targets: dict[Case, float | None]) -> None:
    rows = []
    for case, target in targets.items():
        speedup, row = _measure(case)
        rows.append(row)
        if target:
            report.at_least(f"{case}, over the better peer", speedup, target)
    header = ["Queries x corpus x features", "gpucoop", "By the host's clock", *_PEERS]
    report.table(f"{title}, milliseconds", [*header, "Limit", "Over the better peer"], rows)


def run_targets(report: Report) -> None:
    _run(report, "The targets", dict(TARGETS))


def run_orders(report: Report) -> None:
    cases = [case for case in TARGETS if case.features == 128]
    clustered: dict[Case, float | None] = {each._replace(data=CLUSTERED): None for each in cases}
    _run(report, "Other orders", clustered | {each._replace(data=SORTED): 1 for each in cases})


def run_types(report: Report) -> None:
    """Bytes and mixed types, which the peers do not take, beside the same numbers as float16."""
    half, rows = torch.float16, []
    pairs = [(half, half), (torch.int8,) * 2, (torch.float32, half), (torch.float32, torch.int8)]
    for case in (each for each in TARGETS if each.k == 10):
        x, corpus = (each.mul_(25).round_().clamp_(-128, 127) for each in case.operands())
        runs = {f"{a} x {b}": partial(gp.knn, x.to(a), corpus.to(b), case.k) for a, b in pairs}
        wanted = _scores(case.metric, x[:_CHECKED_ROWS], corpus).topk(case.k, largest=False).values
        for run in runs.values():
            found = run().distances[:_CHECKED_ROWS].double()
            torch.testing.assert_close(found, wanted, rtol=1e-4, atol=0)
        times = device_seconds(runs, 5, patience=4)
        rows.append([str(case), *(f"{each * 1e3:.3f}" for each in times.values())])
    header = ["Queries x corpus x features", *(name.replace("torch.", "") for name in times)]
    report.table("Types of the queries and the corpus, milliseconds", header, rows)


def run_others(report: Report) -> None:
    _run(report, "Other searches", dict.fromkeys(OTHERS))
