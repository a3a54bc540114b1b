"""The warm path of a launch on a GPU, written out as straight-line Python.

The general path builds a view of each array and derives its kind, which takes longer than the
launch itself. A shortcut only reads what those would be derived from, and looks up what the general
path did the last time it saw the same. Whatever it has not seen, it hands on.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

from gpucoop.builder.syntax.captures import Captures
from gpucoop.jit.arguments import extents
from gpucoop.jit.signature import Signature
from gpucoop.runtime.device import DirectCall
from gpucoop.runtime.interop import stream_handle
from gpucoop.runtime.views import ArrayView, Probe
from gpucoop.target import WIDEST_ACCESS_BYTES

Launch: TypeAlias = Callable[..., None]
"""Takes a tuple of the grid, the block and the stream, and then the kernel's arguments."""

_MOST_ENTRIES = 4096

_SOURCE = """
def key_of(block, {names}):
    {read}
    return {key}

def launch(shape, /, *arguments, **keywords):
    try:
        if keywords or len(arguments) != {positional}:
            {names} = bind(*arguments, **keywords)
        else:
            {names} = arguments
        grid, block, stream = shape
        {read}
        main, current_stream, device, mailbox, are_current, was_disjoint, {layouts} = table[{key}]
        if type(grid) is int:
            x, y, z = grid, 1, 1
        else:
            x, y, z = extents(grid, "grid")
        handle = current_stream(device) if stream is None else stream_handle(stream)
        is_stale = mailbox[0] or (are_current and not are_current())
        is_warm = not is_stale and ({disjoint}) is was_disjoint
    except Exception:  # The general path knows how to explain it.
        is_warm = False
    if is_warm:
        main(handle, None, x, y, z, {values})
    else:
        fallback(shape, *arguments, **keywords)
"""


class Parameter(NamedTuple):
    """What a shortcut expects of one argument: an array of one library, or no array."""

    is_run_time: bool
    probe: Probe | None


class Shortcut:
    def __init__(
        self, parameters: Sequence[Parameter], signature: Signature, fallback: Launch
    ) -> None:
        self._table: dict[Hashable, tuple[Any, ...]] = {}
        scope: dict[str, Any] = {
            "table": self._table,
            "bind": signature.in_order,
            "fallback": fallback,
        }
        scope |= {"extents": extents, "stream_handle": stream_handle}
        scope |= {f"sort{n}": sorter for n, sorter in enumerate(signature.sorters)}
        positional = signature.positional if signature.positional == len(parameters) else None
        source = _SOURCE.format(positional=positional, **_fragments(parameters))
        exec(compile(source, "<gpucoop shortcut>", "exec"), scope)
        self.launch: Launch = scope["launch"]
        self._key_of: Callable[..., Hashable] = scope["key_of"]

    def remember(
        self,
        block: Any,
        arguments: Sequence[Any],
        arrays: Sequence[ArrayView],
        call: DirectCall,
        captures: Captures,
        are_disjoint: bool,
    ) -> None:
        if len(self._table) >= _MOST_ENTRIES:
            self._table.clear()
        layouts = [numbers for view in arrays for numbers in (view.shape, view.strides)]
        # Two arrays overlap when the distance between their pointers lies between these bounds.
        pairs = combinations([view.layout for view in arrays], 2)
        bounds = [bound for a, b in pairs for bound in (a.low - b.high, a.high - b.low)]
        entry = (*call, captures.are_current if captures else None, are_disjoint, *layouts, *bounds)
        with suppress(TypeError):  # A block that is given as a list cannot be looked up.
            self._table[self._key_of(block, *arguments)] = entry


def _fragments(parameters: Sequence[Parameter]) -> dict[str, str]:
    read, key, values, arrays = [], ["block"], [], []
    for n, parameter in enumerate(parameters):
        if probe := parameter.probe:
            read.append(f"pointer{n} = {probe.pointer.format(f'a{n}')}")
            facts = probe.layout.format(f"a{n}")
            key.append(f"{facts}, pointer{n} & {WIDEST_ACCESS_BYTES - 1}")
            values.append(f"(pointer{n}, shape{n}, strides{n})")
            arrays.append(n)
        else:
            read.append(f"kind{n}, value{n} = sort{n}(a{n})")
            key.append(f"kind{n}")
            values += [f"value{n}"] * parameter.is_run_time
    pairs = list(combinations(arrays, 2))
    apart = [f"not low{a}_{b} < pointer{b} - pointer{a} < high{a}_{b}" for a, b in pairs]
    stored = [f"shape{n}, strides{n}" for n in arrays] + [
        f"low{a}_{b}, high{a}_{b}" for a, b in pairs
    ]
    return {
        "names": "".join(f"a{n}, " for n in range(len(parameters))),
        "read": "; ".join(read),
        "key": ", ".join(key),
        "layouts": ", ".join(stored),
        "disjoint": " and ".join(apart) or "True",
        "values": ", ".join(values),
    }
