"""A call as an operator in one of torch's graphs. Nothing is registered until one is traced."""

from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch

from gpucoop.builder import nested
from gpucoop.errors import InvalidValueError
from gpucoop.jit.frameworks import is_symbolic
from gpucoop.jit.frameworks.outline import Described, Made, Outline, outline_of
from gpucoop.jit.frameworks.sites import Callee, Site
from gpucoop.runtime.selection import device_at
from gpucoop.runtime.views import HOST

_LIBRARY = torch.library.Library("gpucoop", "FRAGMENT")
_READ, _WRITTEN, _NUMBER = range(3)


class _Node(NamedTuple):
    """What an operator needs besides its operands."""

    site: Site
    sources: tuple[int, ...]
    """Which list of operands each open leaf is in."""
    results: tuple[tuple[int, Any, int], ...]
    """The position among the result's leaves, the dtype and the rank of each that it makes."""
    device: Any


_names: dict[Hashable, str] = {}
_nodes: dict[str, _Node] = {}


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
    outline = outline_for(callee, packed)
    site, supplied = Site.of(callee, packed, lambda x: torch.is_tensor(x) or is_symbolic(x))
    written = set(map(id, outline.written.values()))
    sources = [
        _NUMBER if is_symbolic(x) else _WRITTEN if id(x) in written else _READ for x in supplied
    ]
    operands = [[x for x, own in zip(supplied, sources, strict=True) if own == n] for n in range(3)]
    node = _Node(
        site, tuple(sources), _results_of(outline), next(filter(torch.is_tensor, supplied)).device
    )
    operator = _operator(len(node.results), bool(written), outline.waits)
    with torch.no_grad():
        made = operator(
            _name_of(outline.name, node), *operands, [n for x in outline.made for n in x.shape]
        )
    return outline.result_from([made] if len(node.results) == 1 else made or [])


def _results_of(outline: Outline) -> tuple[tuple[int, Any, int], ...]:
    positions = (n for n, each in enumerate(outline.results) if isinstance(each, Made))
    pairs = zip(positions, outline.made, strict=True)
    return tuple((n, getattr(torch, each.dtype.name), len(each.shape)) for n, each in pairs)


def _name_of(program: str, node: _Node) -> str:
    """It spells out the results, since torch's caches outlast the process that numbered it."""
    name = f"{program} {len(_names)} {node.results}"
    name = _names.setdefault((node.site.key, *node[1:]), name)
    _nodes.setdefault(name, node)
    return name


@cache
def _operator(results: int, writes: bool, waits: bool) -> Any:
    name = f"call_{results}" + "_writing" * writes + "_waiting" * waits
    written, returned = "Tensor(a!)[]" if writes else "Tensor[]", ", ".join(["Tensor"] * results)
    operands = f"str node, Tensor[] read, {written} written, SymInt[] numbers, SymInt[] extents"
    tags = [torch.Tag.pt2_compliant_tag, *[torch.Tag.cudagraph_unsafe] * waits]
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
    node, operands = _nodes[name], [iter(each) for each in (read, written, numbers)]
    with torch.no_grad():
        result = run(node.site.callee, node.site.packed([next(operands[n]) for n in node.sources]))
    leaves = nested.flatten(result)[0]
    made = [_packed(leaves[position]) for position, _, _ in node.results]
    found = [(each.dtype, each.ndim) for each in made], [n for each in made for n in each.shape]
    if found != ([each[1:] for each in node.results], extents):
        raise InvalidValueError(
            f"the results of {name.split()[0]} are not of the shapes and types that torch has "
            "compiled for, since what it captures has changed; call torch.compiler.reset()"
        )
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
