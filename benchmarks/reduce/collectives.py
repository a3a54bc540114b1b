"""A chain of reductions, each fed by the one before, by every provider and by CUB."""

import itertools
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import torch

import gpucoop as gp
from benchmarks import chains
from benchmarks.chains import BLOCKS_PER_PROCESSOR, CHECKED_ROUNDS, THREADS, TYPES, symbol
from benchmarks.peers import build_with_nvcc
from benchmarks.report import Report
from gpucoop import coop

CUB_DEFAULT = "WARP_REDUCTIONS"
CUB_ALGORITHMS = [CUB_DEFAULT, "RAKING", "RAKING_COMMUTATIVE_ONLY"]
BLOCK_PROVIDERS = [
    "warp_reductions",
    "warp_reductions_by_lane",
    "raking",
    "raking_commutative_only",
    "raking_halves",
]


class Case(NamedTuple):
    group: str
    operator: str
    type: str
    items: int
    broadcast: bool

    @property
    def providers(self) -> list[str]:
        if self.group == "block":
            return BLOCK_PROVIDERS
        return ["shuffle", *["redux"] * (self.type == "i32" or self.operator == "fmax")]

    @property
    def cub_algorithms(self) -> list[str]:
        return CUB_ALGORITHMS if self.group == "block" else [CUB_DEFAULT]

    def cub_kernel(self, algorithm: str) -> str:
        flags = f"{int(self.operator == 'sum')}, {int(self.broadcast)}"
        is_block, type_ = self.group == "block", TYPES[self.type][1]
        over = (
            f"OverBlock<{flags}, cub::BLOCK_REDUCE_{algorithm}>"
            if is_block
            else f"OverWarp<{flags}>"
        )
        return (
            f"(const {type_}* x, {type_}* out, int rounds) "
            f"{{ chain<{over}, {type_}, {self.items}>(x, out, rounds); }}"
        )


CASES = [
    Case(*fields)
    for fields in itertools.product(
        ["warp", "block"], ["sum", "fmax"], TYPES, [1, 8], [False, True]
    )
]


@gp.kernel
def chain(x, out, rounds, case: gp.Const, provider: gp.Const):
    group = coop.this_block() if case.group == "block" else coop.this_warp()
    thread = coop.this_grid().rank()
    own, items, carry = x.load(thread * case.items, case.items), coop.ThreadData(case.items), 0
    for _ in range(rounds):
        for i in gp.unroll(case.items):
            items[i] = (
                own[i] ^ (carry & 1023) if case.type == "i32" else carry * (1 / 4096) + own[i]
            )
        carry = coop.reduce(
            group, items, case.operator, broadcast=case.broadcast, provider=provider
        )
        if not case.broadcast and group.rank() != 0:
            carry = 0
    out[thread] = carry


def expected(case: Case, x: torch.Tensor, rounds: int) -> torch.Tensor:
    own = x.view(-1, THREADS if case.group == "block" else 32, case.items)
    own = own.long() if case.type == "i32" else own.double()
    carry = torch.zeros_like(own[..., :1])
    for _ in range(rounds):
        items = own ^ (carry & 1023) if case.type == "i32" else own + carry / 4096
        total = items.sum((1, 2), True) if case.operator == "sum" else items.amax((1, 2), True)
        carry[:, : None if case.broadcast else 1] = total
    return carry.flatten().to(x.dtype)


def measure(case: Case, blocks: int, cub: Any) -> dict[str, float]:
    """Nanoseconds a round for each of our providers and of CUB's algorithms."""
    x = chains.random_items(blocks * THREADS * case.items, case.type)
    out = x.new_empty(blocks * THREADS)
    runs: chains.Chains = {
        name or "default": partial(chain[blocks, THREADS], x, out, case=case, provider=name)
        for name in (None, *case.providers)
    }
    for algorithm in case.cub_algorithms:
        runs[algorithm] = chains.cub_chain(cub[symbol(case, algorithm)], blocks, x, out)
    return chains.nanoseconds_a_round(case, runs, out, expected(case, x, CHECKED_ROUNDS))


def run(report: Report) -> None:
    kernels = {
        symbol(case, each): case.cub_kernel(each) for case in CASES for each in case.cub_algorithms
    }
    cub = build_with_nvcc(Path(__file__).with_name("chain.cuh"), kernels)
    processors = torch.cuda.get_device_properties().multi_processor_count
    results = {
        (case, load): measure(case, load * processors, cub)
        for case in CASES
        for load in BLOCKS_PER_PROCESSOR
    }
    _report_targets(report, results)
    header = ["Group", "Operator", "Type", "Items", "Result"]
    for load in BLOCKS_PER_PROCESSOR:
        header += [f"{load}/SM: CUB, ns", "Default", "Best provider"]
    rows = [
        [
            *case[:4],
            "all" if case.broadcast else "root",
            *_cells(case, results[case, 1]),
            *_cells(case, results[case, 8]),
        ]
        for case in CASES
    ]
    report.table("Each collective: CUB's time, and how many times faster we are", header, rows)


def _best_provider(case: Case, times: dict[str, float]) -> str:
    return min(case.providers, key=times.__getitem__)


def _cells(case: Case, times: dict[str, float]) -> list[str]:
    cub, best = times[CUB_DEFAULT], _best_provider(case, times)
    return [f"{cub:.0f}", f"{cub / times['default']:.2f}", f"{cub / times[best]:.2f} {best}"]


def _report_targets(report: Report, results: dict[tuple[Case, int], dict[str, float]]) -> None:
    default, best, best_of_both, latency, throughput = [], [], [], [], []
    for (case, load), times in results.items():
        fastest = times[_best_provider(case, times)]
        default.append(times[CUB_DEFAULT] / times["default"])
        best.append(times[CUB_DEFAULT] / fastest)
        best_of_both.append(min(map(times.__getitem__, case.cub_algorithms)) / fastest)
        if (case.group, case.operator, case.broadcast) == ("block", "sum", True):
            if load == 1:
                latency.append(default[-1])
            elif case.type != "i32":
                throughput.append(default[-1])
    report.at_least("Default provider over CUB, geometric mean", geometric_mean(default), 1.05)
    report.at_least("Best provider over CUB, worst case", min(best), 0.98)
    report.at_least(
        "Block sum with broadcast at 1 block per SM, default over CUB, worst case",
        min(latency),
        1.3,
    )
    report.at_least("The same of floats at 8 blocks per SM, worst case", min(throughput), 0.98)
    report.table(
        "With each side's best algorithm for each case",
        ["Over CUB's best", "Geometric mean", "Worst case"],
        [["Our best provider", f"{geometric_mean(best_of_both):.2f}", f"{min(best_of_both):.2f}"]],
    )
