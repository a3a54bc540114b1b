"""A call as an operator in one of torch's graphs. Nothing is registered until one is traced."""

from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch

from gpucoop.builder import nested
from gpucoop.builder.syntax.captures import Captures
from gpucoop.errors import InvalidValueError
from gpucoop.jit.frameworks import is_symbolic
from gpucoop.jit.frameworks.operands import Operands, Source, leaves_of, operands_of
from gpucoop.jit.frameworks.outline import Described, Made, Outline, outline_of
from gpucoop.jit.frameworks.sites import Callee, Site
from gpucoop.runtime.selection import device_at
from gpucoop.runtime.views import HOST

_LIBRARY = torch.library.Library("gpucoop", "FRAGMENT")


class _Node(NamedTuple):
    """What an operator needs besides its operands."""

    site: Site
    sources: tuple[Source, ...]
    results: tuple[tuple[int, Any, int], ...]
    """The position among the result's leaves, the dtype and the rank of each that it makes."""
    device: Any


_names: dict[Hashable, str] = {}
_nodes: dict[str, _Node] = {}
_promises: dict[str, tuple[Any, Captures]] = {}
"""What the graph takes a node to do, and the captured values for which that is known to hold."""


def outline_for(callee: Callee, packed: Any) -> Outline:
    def describe(leaf: Any) -> Described | None:
        return Described(leaf.dtype, leaf.shape, leaf.stride()) if torch.is_tensor(leaf) else None

    tensors = list(filter(torch.is_tensor, nested.flatten(packed)[0]))
    ordinal = next((each.device.index or 0 for each in tensors if each.is_cuda), HOST)
    outline = outline_of(callee._candidates(packed), describe, device_at(ordinal))
    if not all(each.is_alone for each in outline.made):
        raise InvalidValueError(
            f"a result of {outline.name} shares its memory with an argument or with another "
            "result, which torch cannot follow; return the whole array once, and slice it in torch"
        )
    return outline


def emit(callee: Callee, packed: Any) -> Any:
    """Adds a call on fake tensors to the graph that is being traced, and gives its result."""
    from gpucoop.jit.frameworks import side_effects  # An eager gradient need not load Dynamo.

    outline = outline_for(callee, packed)
    side_effects.require_none_on(outline.captures, outline.name)
    site, supplied = Site.of(callee, packed, lambda x: torch.is_tensor(x) or is_symbolic(x))
    operands, sources = operands_of(supplied, outline)
    node = _Node(
        site, sources, _results_of(outline), next(filter(torch.is_tensor, supplied)).device
    )
    operator = _operator(len(node.results), bool(operands.written), outline.waits)
    with torch.no_grad():
        made = operator(
            _name_of(outline, node), *operands, [n for x in outline.made for n in x.shape]
        )
    return outline.result_from([made] if len(node.results) == 1 else made or [])


def _require_unchanged(name: str, packed: Any) -> None:
    """What a program captures may change, but not so that it writes or returns something else."""
    (promised, captures), node = _promises[name], _nodes[name]
    if not captures.are_current():
        outline = outline_for(node.site.callee, packed)
        now = _promise_of(outline)
        if now[0] != promised[0] or not promised[1].items() <= now[1].items():
            raise changed(name)
        _promises[name] = promised, outline.captures


def _promise_of(outline: Outline) -> Any:
    """The names of what it writes, and the constants among its results."""
    leaves = (
        (n, x) for n, x in enumerate(outline.results) if not isinstance(x, Made | torch.Tensor)
    )
    return set(outline.written), {n: repr(each) for n, each in leaves if not is_symbolic(each)}


def changed(name: str) -> InvalidValueError:
    return InvalidValueError(
        f"{name.split()[0]} no longer writes and returns what torch has compiled for, since what "
        "it captures has changed; call torch.compiler.reset()"
    )


def _results_of(outline: Outline) -> tuple[tuple[int, Any, int], ...]:
    positions = (n for n, each in enumerate(outline.results) if isinstance(each, Made))
    pairs = zip(positions, outline.made, strict=True)
    return tuple((n, getattr(torch, each.dtype.name), len(each.shape)) for n, each in pairs)


def _name_of(outline: Outline, node: _Node) -> str:
    """It spells out the results, since torch's caches outlast the process that numbered it."""
    name, promise = f"{outline.name} {len(_names)} {node.results}", _promise_of(outline)
    name = _names.setdefault((node.site.key, *node[1:], *promise[1].items()), name)
    _nodes.setdefault(name, node)
    _promises[name] = promise, outline.captures
    return name


@cache
def _operator(results: int, writes: bool, waits: bool) -> Any:
    name = f"call_{results}" + "_writing" * writes + "_waiting" * waits
    written, returned = "Tensor(a!)[]" if writes else "Tensor[]", ", ".join(["Tensor"] * results)
    operands = f"str site, Tensor[] read, {written} written, SymInt[] numbers, SymInt[] extents"
    tags = [
        torch.Tag.pt2_compliant_tag,
        torch.Tag.needs_exact_strides,
        *[torch.Tag.cudagraph_unsafe] * waits,
    ]
    _LIBRARY.define(f"{name}({operands}) -> ({returned})", tags=tags)
    _LIBRARY.impl(name, _run, "CompositeExplicitAutograd")
    operator = getattr(torch.ops.gpucoop, name).default
    torch.library.register_fake(operator, _run_on_fakes, lib=_LIBRARY)
    return operator if results or writes else torch.fx.has_side_effect(operator)


def _run_on_fakes(name: str, read: Any, written: Any, numbers: Any, extents: Sequence[Any]) -> Any:
    node, remaining = _nodes[name], iter(extents)
    return _returned(
        [
            torch.empty([next(remaining) for _ in range(rank)], dtype=dtype, device=node.device)
            for _, dtype, rank in node.results
        ]
    )


def _run(name: str, read: Any, written: Any, numbers: Any, extents: list[int]) -> Any:
    node, operands = _nodes[name], Operands(read, written, numbers)
    _require_unchanged(name, packed := node.site.packed(list(leaves_of(operands, node.sources))))
    with torch.no_grad():
        result = run(node.site.callee, packed)
    leaves = nested.flatten(result)[0]
    made = [_packed(leaves[position]) for position, _, _ in node.results]
    found = [(each.dtype, each.ndim) for each in made], [n for each in made for n in each.shape]
    if found != ([each[1:] for each in node.results], extents):
        raise changed(name)
    return _returned(made)


def run(callee: Callee, packed: Any) -> Any:
    program, given = callee._chosen(packed, None)
    return program._fast[tuple(map(type, given))](None, *given)


def _packed(tensor: Any) -> Any:
    """The graph takes each result for a new tensor in C order."""
    if tensor.storage_offset() or not tensor.is_contiguous():
        return tensor.clone(memory_format=torch.contiguous_format)
    return tensor


def _returned(tensors: list[Any]) -> Any:
    return tensors[0] if len(tensors) == 1 else tuple(tensors) or None
