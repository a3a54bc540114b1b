"""What the benchmarks of collectives share. In a chain, each round is fed by the one before."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from benchmarks.timing import device_seconds

THREADS = 256
ROUNDS = 2048
CHECKED_ROUNDS = 5
BLOCKS_PER_PROCESSOR = (1, 8)  # One shows latency, and eight show throughput.
TYPES = {
    "f32": (torch.float32, "float"),
    "i32": (torch.int32, "int"),
    "f64": (torch.float64, "double"),
}

Chains = dict[str, Callable[[np.int32], object]]


def symbol(case: tuple[object, ...], algorithm: str) -> str:
    return "_".join(map(str, [*case, algorithm]))


def random_items(count: int, type_: str) -> torch.Tensor:
    """They are positive, so that no sum cancels and a relative tolerance holds."""
    return (torch.rand(count, device="cuda") * 1000 + 1).to(TYPES[type_][0])


def cub_chain(
    kernel: Callable[..., None], blocks: int, *arrays: torch.Tensor
) -> Callable[[np.int32], None]:
    return lambda rounds: kernel((blocks,), (THREADS,), (*(x.data_ptr() for x in arrays), rounds))


def nanoseconds_a_round(
    case: object, chains: Chains, out: torch.Tensor, wanted: torch.Tensor
) -> dict[str, float]:
    """Each chain takes a number of rounds, and must fill `out` as wanted after CHECKED_ROUNDS."""
    tolerance = 1e-5 if out.is_floating_point() else 0
    for name, run in chains.items():
        out.fill_(-1)
        run(np.int32(CHECKED_ROUNDS))
        torch.testing.assert_close(
            out, wanted, rtol=tolerance, atol=0, msg=f"{name} is wrong on {case}"
        )
    runs = {name: partial(run, np.int32(ROUNDS)) for name, run in chains.items()}
    return {name: time / ROUNDS * 1e9 for name, time in device_seconds(runs, repeats=7).items()}
