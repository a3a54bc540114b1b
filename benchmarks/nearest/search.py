"""`gp.nearest` on the target shapes, on every length of row, and with its other providers."""

import torch

from benchmarks.nearest.cases import FAR_APART, PEERS, TIGHT, Case, measure
from benchmarks.report import Report
from benchmarks.timing import device_seconds

TARGETS = [
    *(
        (Case(kind, 2**20, count, 128), 1.5, PEERS)
        for kind in ("fp16", "bf16")
        for count in (1024, 8192)
    ),
    (Case("fp16", 2**20, 4096, 64), 1.4, PEERS),
    (Case("fp16", 2**18, 4096, 768), 1.3, PEERS),
    (Case("fp16", 2**22, 64, 32), 1.5, PEERS),
    (Case("fp16", 2**20, 16, 128), 1.1, PEERS),
    (Case("fp16", 2**20, 1000, 100), 1.5, PEERS),
    (Case("tf32", 2**20, 1024, 128), 1.3, PEERS),
    (Case("f32", 2**20, 1024, 128), 2, ["torch"]),
    (Case("fp16", 64, 2**22, 128), 2, ["torch"]),
]
FEATURES = [
    2,
    3,
    8,
    16,
    17,
    32,
    48,
    64,
    65,
    96,
    127,
    128,
    129,
    192,
    256,
    257,
    300,
    384,
    512,
    1001,
    1024,
]
OTHERS = [
    Case("fp16", 2**20, 200, 128),
    Case("fp16", 4096, 4096, 128),
    Case("fp16", 512, 2**20, 128),
    Case("fp16", 2**17, 1024, 4096),
    Case("tf32", 2**18, 4096, 768),
    Case("f32", 2**18, 1024, 768),
    Case("f32", 2**22, 100, 2),
    Case("f32", 2**20, 1024, 8),
    Case("f32", 64, 2**20, 128),
    Case("f64", 2**18, 1024, 128),
]
CLUSTERS = Case("fp16", 2**20, 1024, 128, TIGHT)
REDONE = Case("fp16", 2**20, 1024, 128, FAR_APART)
LABELS_ONLY: dict[str, object] = {"distances": False}


def _speedup(times: dict[str, float], peers: list[str] = PEERS) -> float:
    return min(times[name] for name in peers if name in times) / times["gpucoop"]


def _milliseconds(times: dict[str, float], names: list[str]) -> list[str]:
    return [f"{times[name] * 1e3:.3f}" if name in times else "" for name in names]


def _table(
    report: Report, title: str, ours: list[str], measured: dict[Case, dict[str, float]]
) -> None:
    names = [*ours, *PEERS]
    rows = [
        [
            case,
            *_milliseconds(times, names),
            f"{case.teraflops(times['gpucoop']):.0f}",
            f"{_speedup(times):.2f}",
        ]
        for case, times in measured.items()
    ]
    header = ["Rows x centroids x features", *names, "Our TFLOP/s", "Over the fastest peer"]
    report.table(f"{title}, milliseconds", header, rows)


def run_targets(report: Report) -> None:
    ours = {"gpucoop": LABELS_ONLY, "with distances": {}}
    measured = {case: measure(case, ours) for case, _, _ in TARGETS}
    for case, target, peers in TARGETS:
        against = "the fastest peer" if peers is PEERS else "torch"
        report.at_least(f"{case}, over {against}", _speedup(measured[case], peers), target)
    _table(report, "The target shapes", list(ours), measured)
    report.table("The hardware's limits", *limits())


def sweep_features(report: Report) -> None:
    cases = (Case("fp16", 2**19, 1024, features) for features in FEATURES)
    measured = {case: measure(case, {"gpucoop": LABELS_ONLY}, repeats=5) for case in cases}
    worst = min(map(_speedup, measured.values()))
    report.at_least("From 2 to 1024 features, over the fastest peer, worst", worst, 1)
    _table(report, "From 2 to 1024 features", ["gpucoop"], measured)


def run_others(report: Report) -> None:
    ours = {"gpucoop": LABELS_ONLY} | {
        name: LABELS_ONLY | {"provider": name} for name in ("mma", "unfused")
    }
    cases = [TARGETS[0][0], *OTHERS]
    _table(
        report,
        "Other shapes and providers",
        list(ours),
        {case: measure(case, ours, 3) for case in cases},
    )


def run_hard_data(report: Report) -> None:
    """Where the bound on rounding settles no row, and where the runner-up settles none either."""
    ours = {"gpucoop": LABELS_ONLY, "with distances": {}}
    ours["unfused"] = LABELS_ONLY | {"provider": "unfused"}
    measured = {case: measure(case, ours, 5) for case in (CLUSTERS, REDONE)}
    report.at_least(f"{CLUSTERS}, over flashlib", _speedup(measured[CLUSTERS], ["flashlib"]), 1)
    names = [*ours, "flashlib"]
    rows = [[case, *_milliseconds(times, names)] for case, times in measured.items()]
    report.table("Hard data, milliseconds", ["Rows x centroids x features", *names], rows)


def limits() -> tuple[list[str], list[list[str]]]:
    square = torch.randn(8192, 8192, device="cuda", dtype=torch.float16)
    times = device_seconds({"product": lambda: square @ square.T, "memcpy": square.clone})
    rates = 2e-12 * len(square) ** 3 / times["product"], 2e-9 * square.nbytes / times["memcpy"]
    return ["cuBLAS fp16 at 8192^3, TFLOP/s", "memcpy, GB/s"], [[f"{rate:.0f}" for rate in rates]]
