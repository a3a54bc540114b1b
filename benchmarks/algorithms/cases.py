"""Each job by us and by each peer. Our results and CUB's are held to torch's."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cupy
import torch

from benchmarks.algorithms import cub
from benchmarks.timing import Candidates
from gpucoop import algorithms

ORDERS = ["random", "sorted", "constant"]


class Job(NamedTuple):
    candidates: Candidates
    check: Callable[[str], None]
    """Given the name of the candidate that has just run, it checks what that wrote."""
    by_default: Callable[[], object]
    """Our call with default arguments."""
    least_bytes: float
    out: Any

    def spoil(self) -> None:
        """Overwrite our results, which CUB's check would otherwise find in place."""
        for tensor in self.out if isinstance(self.out, tuple) else [self.out]:
            tensor.fill_(-1)


def _ordered(x: torch.Tensor, order: str) -> torch.Tensor:
    if order == "constant":
        return torch.full_like(x, 7)
    return x.sort().values if order == "sorted" else x


def _integers(count: int, order: str, low: int = -(2**31), high: int = 2**31) -> torch.Tensor:
    return _ordered(torch.randint(low, high, (count,), device="cuda").int(), order)


def _job(
    ours: Any,
    given: tuple[Any, ...],
    options: dict[str, Any],
    peers: Candidates,
    check: Any,
    size: float,
) -> Job:
    candidates = {"gpucoop": partial(ours, *given, **options), **peers}
    return Job(candidates, check, partial(ours, *given), size, options["out"])


def _assert_equal(found: Any, wanted: Any) -> None:
    torch.testing.assert_close(found, wanted, rtol=0, atol=0, check_dtype=False)


def scan(dtype: torch.dtype, count: int, order: str) -> Job:
    x = _integers(count, order, 0, 1000).to(dtype)
    out, view = torch.empty_like(x), cupy.from_dlpack(x)

    def check(name: str) -> None:
        is_float = dtype.is_floating_point
        wanted = x.cumsum(0, dtype=torch.float64 if is_float else dtype).to(dtype)
        torch.testing.assert_close(out, wanted, rtol=1e-3 * is_float, atol=0)

    peers = {
        "CUB": cub.prepared(f"scan_{view.dtype}", x, out),
        "torch": partial(x.cumsum, 0, dtype=dtype),
        "CuPy": partial(view.cumsum, dtype=view.dtype),
    }
    return _job(algorithms.scan, (x,), {"dtype": dtype, "out": out}, peers, check, 8 * count)


def select(count: int, order: str) -> Job:
    x = _integers(count, order)
    mask, kept = x > 0, x.new_empty(1)
    out, wanted, views = torch.empty_like(x), x[mask], list(map(cupy.from_dlpack, (x, mask)))
    peers = {
        "CUB": cub.prepared("select_flagged", x, mask, out, kept),
        "torch": lambda: x[mask],
        "CuPy": lambda: views[0][views[1]],
    }

    def check(name: str) -> None:
        _assert_equal(out[: len(wanted)], wanted)

    return _job(algorithms.select, (x, mask), {"out": out}, peers, check, 5 * count + wanted.nbytes)


def runs(count: int, order: str) -> Job:
    """Sorted runs have 8 keys each, and random ones as many on average."""
    heads = (
        torch.arange(count, device="cuda") % 8
        if order == "sorted"
        else _integers(count, order, 0, 8)
    )
    x = (heads == 0).cumsum(0, dtype=torch.int32)
    out, found = (torch.empty_like(x), torch.empty_like(x)), x.new_empty(1)
    by_torch = partial(x.unique_consecutive, return_counts=True)
    peers = {"CUB": cub.prepared("runs", x, *out, found), "torch": by_torch}
    total = len(by_torch()[0])

    def check(name: str) -> None:
        _assert_equal([each[:total] for each in out], by_torch())

    options = {"dtype": torch.int32, "out": out}
    return _job(algorithms.reduce_by_key, (x, 1), options, peers, check, 4 * count + 8 * total)


def histogram(count: int, order: str) -> Job:
    x = _integers(count, order, 0, 256)
    out = {"gpucoop": x.new_empty(256, dtype=torch.int64), "CUB": x.new_empty(256)}
    peers = {
        "CUB": cub.prepared("histogram", x, out["CUB"]),
        "torch": partial(x.bincount, minlength=256),
        "CuPy": partial(cupy.bincount, cupy.from_dlpack(x), minlength=256),
    }

    def check(name: str) -> None:
        _assert_equal(out[name], peers["torch"]())

    return _job(algorithms.histogram, (x, 256), {"out": out["gpucoop"]}, peers, check, 4 * count)


def sort(has_values: bool, count: int, order: str) -> Job:
    """torch always sorts pairs, with int64 indices, as CuPy's `argsort` does."""
    keys = _integers(count, order)
    given = (keys, torch.arange(count, dtype=torch.int32, device="cuda"))[: 1 + has_values]
    out = tuple(map(torch.empty_like, given))
    peers = {
        "CUB": cub.prepared("sort_pairs" if has_values else "sort_keys", *given, *out),
        "torch": partial(keys.sort, stable=True),
        "CuPy": partial(cupy.argsort if has_values else cupy.sort, cupy.from_dlpack(keys)),
    }

    def check(name: str) -> None:
        _assert_equal(out, tuple(keys.sort(stable=True))[: len(out)])

    options = {"out": out if has_values else out[0]}
    return _job(algorithms.sort, given, options, peers, check, 8 * count * len(given))


def top(k: int, length: int | None, count: int, order: str) -> Job:
    """CUB's results are not sorted, and its ties are not settled."""
    x = _ordered(torch.randn(count, device="cuda").view(-1, length or count), order)
    best = x.new_empty(len(x), k)
    indices = {"gpucoop": torch.empty_like(best, dtype=torch.int64), "CUB": best.int()}
    name = "top_of_rows" if length else "top_of_a_row"
    peers = {"CUB": cub.prepared(name, x, best, indices["CUB"]), "torch": partial(x.topk, k)}

    def check(name: str) -> None:
        _assert_equal(
            best.sort(descending=True).values if name == "CUB" else best, x.topk(k).values
        )
        _assert_equal(x.gather(1, indices[name].long()), best)

    options = {"out": (best, indices["gpucoop"])}
    return _job(algorithms.topk, (x, k), options, peers, check, 4 * count)


class Case(NamedTuple):
    name: str
    make: Callable[[int, str], Job]
    power: int
    """Of two: the number of items at which the target holds."""
    target: float
    least_power: int = 16


CASES = [
    Case("scan of int32", partial(scan, torch.int32), 28, 1.1),
    Case("scan of float32", partial(scan, torch.float32), 28, 1.1),
    Case("select, half kept", select, 28, 1.15),
    Case("runs of equal keys", runs, 28, 1.3),
    Case("histogram into 256 bins", histogram, 28, 1.8),
    Case("sort of 32-bit keys", partial(sort, False), 28, 1.05),
    Case("sort with values", partial(sort, True), 28, 1.05),
    Case("top 1,024", partial(top, 1024, None), 26, 1.0),
    Case("top 50 of rows of 131,072", partial(top, 50, 2**17), 29, 2.0, 17),
]
