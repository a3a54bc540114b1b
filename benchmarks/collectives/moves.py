"""A large array streamed through a block's load and store, by each algorithm and by CUB's."""

import itertools
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import gpucoop as gp
from benchmarks.chains import THREADS, TYPES, random_items, symbol
from benchmarks.collectives.cases import ITEM_COUNTS, ITEM_TYPES, report_targets
from benchmarks.peers import build_with_nvcc
from benchmarks.report import Report
from benchmarks.timing import Candidates, device_seconds
from gpucoop import coop

ELEMENTS = 2**27 + 100  # The last tile is never whole.
ALGORITHMS = ["direct", "striped", "vectorize", "transpose", "warp_transpose"]
CUB_DEFAULT = "DIRECT"


class Case(NamedTuple):
    type: str
    items: int

    def cub_kernel(self, algorithm: str) -> str:
        type_ = TYPES[self.type][1]
        algorithms = f"cub::BLOCK_LOAD_{algorithm}, cub::BLOCK_STORE_{algorithm}"
        return (
            f"(const {type_}* __restrict__ x, {type_}* __restrict__ out, long count) "
            f"{{ move_tiles<{algorithms}, {type_}, {self.items}>(x, out, count); }}"
        )


CASES = [Case(*fields) for fields in itertools.product(ITEM_TYPES, ITEM_COUNTS)]


@gp.kernel
def move_tiles(x, out, count: gp.Const, algorithm):
    """Each thread adds its rank, so that the result shows which thread held an item."""
    block, start = coop.this_block(), gp.block_idx.x * THREADS * count
    items = coop.load(block, x, count, offset=start, algorithm=algorithm)
    marked = [item + block.rank() for item in items]
    coop.store(block, out, marked, offset=start, algorithm=algorithm)


def expected(case: Case, x: torch.Tensor, *, is_striped: bool) -> torch.Tensor:
    numbers = torch.arange(len(x), dtype=torch.int32, device=x.device)
    return x + (numbers if is_striped else numbers // case.items) % THREADS


def measure(case: Case, cub: Any) -> dict[str, float]:
    """Seconds. CUB's algorithms have their names in capitals."""
    x, blocks = random_items(ELEMENTS, case.type), -(-ELEMENTS // (THREADS * case.items))
    out = torch.empty_like(x)
    runs: Candidates = {
        name or "default": partial(move_tiles[blocks, THREADS], x, out, case.items, name)
        for name in (None, *ALGORITHMS)
    }
    arguments = x.data_ptr(), out.data_ptr(), np.int64(len(x))
    for name in map(str.upper, ALGORITHMS):
        runs[name] = partial(cub[symbol(case, name)], (blocks,), (THREADS,), arguments)
    for name, run_ in runs.items():
        out.fill_(-1)
        run_()
        wanted = expected(case, x, is_striped=name.lower() == "striped")
        assert torch.equal(out, wanted), f"{name} is wrong on {case}"
    return device_seconds(runs | {"memcpy": partial(out.copy_, x)})


def run(report: Report) -> None:
    pairs = itertools.product(CASES, map(str.upper, ALGORITHMS))
    kernels = {symbol(case, name): case.cub_kernel(name) for case, name in pairs}
    cub = build_with_nvcc(Path(__file__).with_name("moves.cuh"), kernels)
    results = {case: measure(case, cub) for case in CASES}
    by_default = [times[CUB_DEFAULT] / times["default"] for times in results.values()]
    alike = [times[name.upper()] / times[name] for times in results.values() for name in ALGORITHMS]
    report_targets(report, "Load and store, default over CUB's", by_default)
    report_targets(report, "Load and store, each algorithm over CUB's same", alike)
    report.table(
        "Load and store of 512 MB: our share of memcpy's bandwidth / CUB's",
        ["Type", "Items", "Default", *ALGORITHMS, "memcpy, GB/s"],
        [_row(case, times) for case, times in results.items()],
    )


def _row(case: Case, times: dict[str, float]) -> list[object]:
    pairs = [("default", CUB_DEFAULT), *((name, name.upper()) for name in ALGORITHMS)]
    shares = (" / ".join(f"{times['memcpy'] / times[name]:.2f}" for name in pair) for pair in pairs)
    moved = 2 * ELEMENTS * TYPES[case.type][0].itemsize
    return [*case, *shares, f"{moved / times['memcpy'] / 1e9:.0f}"]
