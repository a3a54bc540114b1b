"""A chain of block scans, by each of our algorithms and of CUB's."""

import itertools
from functools import partial
from statistics import geometric_mean
from typing import Any

import torch

from benchmarks import chains
from benchmarks.chains import BLOCKS_PER_PROCESSOR, THREADS, symbol
from benchmarks.collectives.cases import ITEM_COUNTS, ITEM_TYPES, report_targets
from benchmarks.collectives.chain import (
    HEADER,
    OCCUPANCY,
    Case,
    bounded_chain,
    chain,
    expected,
    shuffled_ranks,
)
from benchmarks.peers import build_with_nvcc
from benchmarks.report import Report
from gpucoop import coop

ALGORITHMS = ["warp_scans", "raking"]
CUB_DEFAULT = "RAKING"
CUB_ALGORITHMS = [CUB_DEFAULT, "RAKING_MEMOIZE", "WARP_SCANS"]
CASES = [
    Case(*fields)
    for fields in itertools.product(["inclusive", "exclusive"], ITEM_TYPES, ITEM_COUNTS)
]


def scan(block, items, ranks, operation, algorithm):
    running_sum = coop.inclusive_sum if operation == "inclusive" else coop.exclusive_sum
    return running_sum(block, items, algorithm=algorithm)


def oracle(case: Case, tiles: torch.Tensor) -> torch.Tensor:
    return tiles.cumsum(1) if case.operation == "inclusive" else tiles.cumsum(1) - tiles


def cub_kernel(case: Case, algorithm: str) -> str:
    is_inclusive = int(case.operation == "inclusive")
    return case.cub_kernel(f"Sum<{is_inclusive}, cub::BLOCK_SCAN_{algorithm}>")


def measure(case: Case, blocks: int, cub: Any) -> dict[str, float]:
    x = chains.random_items(blocks * THREADS * case.items, case.type)
    arrays = x, shuffled_ranks(case), (out := torch.empty_like(x))
    ours = partial(bounded_chain[blocks, THREADS], *arrays, case=case, collective=scan)
    runs: chains.Chains = {
        name or "default": partial(ours, algorithm=name) for name in (None, *ALGORITHMS)
    }
    runs["unbounded"] = partial(chain[blocks, THREADS], *arrays, case=case, collective=scan)
    for algorithm in CUB_ALGORITHMS:
        runs[algorithm] = chains.cub_chain(cub[symbol(case, algorithm)], blocks, *arrays)
    return chains.nanoseconds_a_round(case, runs, out, expected(case, x, partial(oracle, case)))


def run(report: Report) -> None:
    pairs = itertools.product(CASES, CUB_ALGORITHMS)
    cub = build_with_nvcc(HEADER, {symbol(*pair): cub_kernel(*pair) for pair in pairs}, OCCUPANCY)
    processors = torch.cuda.get_device_properties().multi_processor_count
    results = {
        (case, load): measure(case, load * processors, cub)
        for case in CASES
        for load in BLOCKS_PER_PROCESSOR
    }
    report_targets(report, "Scan, default over CUB's", list(map(_by_default, results.values())))
    best = list(map(_at_best, results.values()))
    report.table(
        "Scans with each side's best algorithm for each case",
        ["Over CUB's best", "Geometric mean", "Worst case"],
        [["Our best algorithm", f"{geometric_mean(best):.2f}", f"{min(best):.2f}"]],
    )
    for load in BLOCKS_PER_PROCESSOR:
        _report_times(report, load, {case: results[case, load] for case in CASES})


def _by_default(times: dict[str, float]) -> float:
    return times[CUB_DEFAULT] / times["default"]


def _at_best(times: dict[str, float]) -> float:
    return min(times[name] for name in CUB_ALGORITHMS) / min(times[name] for name in ALGORITHMS)


def _report_times(report: Report, load: int, results: dict[Case, dict[str, float]]) -> None:
    header = [
        "Sum",
        "Type",
        "Items",
        "Default over CUB's",
        "Without `occupancy`",
        "Best over CUB's",
        *ALGORITHMS,
    ]
    header += [f"CUB {name.lower()}" for name in CUB_ALGORITHMS]
    rows = [
        [
            *case,
            f"{_by_default(times):.2f}",
            f"{times[CUB_DEFAULT] / times['unbounded']:.2f}",
            f"{_at_best(times):.2f}",
            *(f"{times[name]:.0f}" for name in (*ALGORITHMS, *CUB_ALGORITHMS)),
        ]
        for case, times in results.items()
    ]
    report.table(f"Scans at {load}/SM: how many times faster we are, and ns a round", header, rows)
