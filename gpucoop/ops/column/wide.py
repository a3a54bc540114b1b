"""The extremes of decimals that have several words, which no one tree can compare."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from gpucoop.builder.arithmetic import ceil_divide, select
from gpucoop.builder.codec.columns import Words
from gpucoop.builder.coop.accesses import load
from gpucoop.builder.coop.groups import this_block, this_grid
from gpucoop.builder.coop.reduce import reduce as reduce_over
from gpucoop.builder.coordinates import block_idx, grid_dim
from gpucoop.builder.dtypes import bool as bool_
from gpucoop.builder.values import cast
from gpucoop.errors import InvalidValueError
from gpucoop.formats.literals import python_value
from gpucoop.jit.arguments import Const
from gpucoop.jit.explain import Explanation
from gpucoop.jit.kernel import kernel

_THREADS, _ITEMS = 128, 2
_REFUSAL = "it compares one word, and these decimals have several"


def _better(method: str) -> Callable[[Any, Any], Any]:
    """Of two rows, each its validity and then its words, the lowest first."""

    def choose(a: Any, b: Any) -> Any:
        wins = Words(b[1:]) < a[1:] if method == "min" else Words(b[1:]) > a[1:]
        return tuple(select(b[0] & (wins | ~a[0]), y, x) for x, y in zip(a, b, strict=True))

    return choose


@kernel
def _extreme(column: Any, method: Const, out: Any) -> None:
    better, size = _better(method), _THREADS * _ITEMS
    best = bool_(False), *column.literal(0)
    for start in range(block_idx.x * size, len(column), grid_dim.x * size):
        words, valid = load(this_block(), column, _ITEMS, offset=start)
        best = reduce(better, zip(valid, *words, strict=True), best)
    best = reduce_over(this_grid(), best, better, broadcast=False)
    if this_grid().rank() == 0:
        out.store(0, [cast(each, out.dtype) for each in best])


def _arguments(column: Any, method: str, provider: str | None) -> tuple[Any, ...]:
    if provider not in (None, "load"):
        raise InvalidValueError(f"the provider {provider} cannot serve here: {_REFUSAL}")
    return column, method, np.zeros(1 + column.type.words, np.int64)


def extreme(column: Any, method: str, stream: Any, provider: str | None) -> Any:
    *_, out = arguments = _arguments(column, method, provider)
    most = _extreme.resident_blocks(*arguments, block=_THREADS)
    _extreme[min(ceil_divide(len(column), _THREADS * _ITEMS), most), _THREADS, stream](*arguments)
    number = int.from_bytes(out[1:].tobytes(), "little", signed=True)
    return python_value(column.type, number) if out[0] else None


def explain(column: Any, method: str, provider: str | None) -> Explanation:
    compiled = _extreme.compile(*_arguments(column, method, provider), block=_THREADS)
    return Explanation("load", dict.fromkeys(("fused", "staged"), _REFUSAL), ir=compiled.ir)
