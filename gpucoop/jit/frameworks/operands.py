"""How a call's tensors and symbols become the operands of an operator, and back.

torch may copy each operand by itself. So a tensor that is written is passed only once, and several
views of one are passed as that tensor, with their layouts among the numbers.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from gpucoop.errors import InvalidValueError
from gpucoop.jit.frameworks import is_symbolic
from gpucoop.jit.frameworks.outline import Outline


class Operands(NamedTuple):
    read: list[Any]
    written: list[Any]
    numbers: list[Any]


class Source(NamedTuple):
    """Where a leaf is among the operands."""

    field: str
    position: int
    rank: int | None = None
    """That of a view of the operand, whose offset, extents and strides are the next numbers."""


def operands_of(leaves: Sequence[Any], outline: Outline) -> tuple[Operands, tuple[Source, ...]]:
    operands, tensors = Operands([], [], []), list(filter(torch.is_tensor, leaves))
    families = [_family(outline.name, *each, tensors) for each in outline.written.items()]
    passed = {
        id(x): family[0] if len(family) == 1 else _base(x) for family in families for x in family
    }
    operands.written.extend({id(each): each for each in passed.values()}.values())
    sources, layouts = list[Source](), list[Any]()
    for leaf in leaves:
        if (whole := passed.get(id(leaf))) is None:
            own = getattr(operands, field := "numbers" if is_symbolic(leaf) else "read")
            sources.append(Source(field, len(own)))
            own.append(leaf)
            continue
        position = list(map(id, operands.written)).index(id(whole))
        sources.append(Source("written", position, None if leaf is whole else leaf.ndim))
        if leaf is not whole:
            layouts += leaf.storage_offset() - whole.storage_offset(), *leaf.shape, *leaf.stride()
    operands.numbers.extend(layouts)
    return operands, tuple(sources)


def _base(tensor: Any) -> Any:
    return tensor if tensor._base is None else tensor._base


def _family(program: str, name: str, written: Any, tensors: list[Any]) -> list[Any]:
    """The distinct tensors that have the storage of one that is written."""
    storage, base = written.untyped_storage()._cdata, _base(written)
    sharing = (x for x in tensors if _base(x) is base or x.untyped_storage()._cdata == storage)
    family = list({id(each): each for each in sharing}.values())
    if family[1:] and any(_base(x) is not base or x.dtype != base.dtype for x in family):
        raise InvalidValueError(
            f"{program} writes to {name!r}, whose storage another argument shares without being a "
            "view of the same tensor and dtype, as after .detach(); torch cannot follow that"
        )
    return family


def leaves_of(operands: Operands, sources: Sequence[Source]) -> Iterator[Any]:
    layouts = iter(operands.numbers[sum(each.field == "numbers" for each in sources) :])
    for field, position, rank in sources:
        whole = getattr(operands, field)[position]
        if rank is None:
            yield whole
        else:
            offset, *numbers = (next(layouts) for _ in range(1 + 2 * rank))
            yield whole.as_strided(numbers[:rank], numbers[rank:], whole.storage_offset() + offset)
