"""Clocks. Candidates take turns, so that a drift in the GPU's state hits them all alike."""

import statistics
import time
from collections.abc import Callable

import torch

Candidates = dict[str, Callable[[], object]]

_HEAD_START_CYCLES = 400_000


def device_seconds(
    candidates: Candidates, repeats: int = 15, patience: int = 1
) -> dict[str, float]:
    """The median time on the GPU of each candidate, which must use the current stream.

    For candidates that take the host long to queue, `patience` multiplies its head start.
    """
    events: dict[str, list[list[torch.cuda.Event]]] = {name: [] for name in candidates}
    for _ in range(repeats + 1):
        for name, run in candidates.items():
            start, stop = pair = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
            # The GPU is kept busy until all is queued, which hides the host's launch time.
            torch.cuda._sleep(patience * _HEAD_START_CYCLES)
            start.record()
            run()
            stop.record()
            events[name].append(pair)
    torch.cuda.synchronize()
    return {
        name: statistics.median(start.elapsed_time(stop) / 1e3 for start, stop in pairs[1:])
        for name, pairs in events.items()
    }


def host_seconds(candidates: Candidates, calls: int = 500, repeats: int = 21) -> dict[str, float]:
    """The median time that the host spends in one call of each candidate."""
    times: dict[str, list[float]] = {name: [] for name in candidates}
    for _ in range(repeats + 1):
        for name, run in candidates.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(calls):
                run()
            times[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def wall_seconds(candidates: Candidates, repeats: int = 31) -> dict[str, float]:
    """The median time from a call on an idle GPU until its result is there."""
    times: dict[str, list[float]] = {name: [] for name in candidates}
    for _ in range(repeats + 1):
        for name, run in candidates.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            run()
            torch.cuda.synchronize()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each[1:]) for name, each in times.items()}
