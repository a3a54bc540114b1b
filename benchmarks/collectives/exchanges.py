"""A chain of block exchanges, by us and by CUB."""

import itertools
from functools import partial
from typing import Any

import torch

from benchmarks import chains
from benchmarks.chains import BLOCKS_PER_PROCESSOR, THREADS, symbol
from benchmarks.collectives.cases import ITEM_COUNTS, ITEM_TYPES, report_targets
from benchmarks.collectives.chain import HEADER, Case, chain, expected, shuffled_ranks
from benchmarks.peers import build_with_nvcc
from benchmarks.report import Report
from gpucoop import coop

SCATTER = "scatter_to_striped"
MODES = ["striped_to_blocked", "blocked_to_striped", SCATTER]
# With one item a thread, a blocked tile is a striped one, and we would be timed doing nothing.
CASES = [
    Case(mode, type_, items)
    for mode, type_, items in itertools.product(MODES, ITEM_TYPES, ITEM_COUNTS)
    if items > 1 or mode == SCATTER
]


def exchange(block, items, ranks, mode, algorithm):
    return coop.exchange(block, items, mode, ranks=ranks if mode == SCATTER else None)


def oracle(case: Case, ranks: torch.Tensor, tiles: torch.Tensor) -> torch.Tensor:
    if case.operation == "striped_to_blocked":
        return tiles.view(-1, THREADS, case.items).mT
    if case.operation == SCATTER:
        tiles = tiles[:, ranks.argsort()]
    return tiles.view(-1, case.items, THREADS).mT


def measure(case: Case, blocks: int, cub: Any) -> dict[str, float]:
    x, ranks = chains.random_items(blocks * THREADS * case.items, case.type), shuffled_ranks(case)
    arrays = x, ranks, (out := torch.empty_like(x))
    runs: chains.Chains = {
        "gpucoop": partial(chain[blocks, THREADS], *arrays, case=case, collective=exchange),
        "CUB": chains.cub_chain(cub[symbol(case, "CUB")], blocks, *arrays),
    }
    wanted = expected(case, x, partial(oracle, case, ranks))
    return chains.nanoseconds_a_round(case, runs, out, wanted)


def run(report: Report) -> None:
    kernels = {symbol(case, "CUB"): case.cub_kernel(f"Reorder<{case.operation}>") for case in CASES}
    cub = build_with_nvcc(HEADER, kernels)
    processors = torch.cuda.get_device_properties().multi_processor_count
    results = {
        case: [measure(case, load * processors, cub) for load in BLOCKS_PER_PROCESSOR]
        for case in CASES
    }
    speedups = [_speedup(times) for loads in results.values() for times in loads]
    report_targets(report, "Exchange over CUB's", speedups)
    header = ["Mode", "Type", "Items"]
    for load in BLOCKS_PER_PROCESSOR:
        header += [f"{load}/SM: CUB, ns", "gpucoop"]
    rows = [[*case, *_cells(loads)] for case, loads in results.items()]
    report.table("Exchanges: CUB's time, and how many times faster we are", header, rows)


def _speedup(times: dict[str, float]) -> float:
    return times["CUB"] / times["gpucoop"]


def _cells(loads: list[dict[str, float]]) -> list[str]:
    return [cell for times in loads for cell in (f"{times['CUB']:.0f}", f"{_speedup(times):.2f}")]
