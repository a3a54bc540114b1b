"""A call on tensors that are fake, or whose gradient torch records."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import torch

from gpucoop.builder import nested
from gpucoop.errors import InvalidValueError
from gpucoop.jit.frameworks import is_fake, operators
from gpucoop.jit.frameworks.gradients import Pair, gradients_of
from gpucoop.jit.frameworks.sites import Callee, Site

_writing_nothing: dict[Hashable, Site] = {}
"""Calls that were found to write none of their arguments."""


def call(callee: Callee, packed: Any, stream: Any) -> Any:
    pair = Pair.of(*next(callee._candidates(packed)))
    places, name = pair.places(torch.is_tensor), pair.forward._signature.name
    if stream is not None:
        raise InvalidValueError(
            f"torch cannot follow {name} to another stream; make that its current one instead"
        )
    needing = [own for own, _, tensor in places if tensor.requires_grad]
    if not (needing and torch.is_grad_enabled() and pair.forward.refuses_gradients):
        return operators.emit(callee, packed)
    if pair.forward._backward is None:
        raise InvalidValueError(
            f"argument {needing[0]!r} of {name}: {name} has no gradient, and this array requires "
            "one; pass it with .detach(), or give the program a backward program"
        )
    _require_no_writes(callee, packed)
    nests: list[_Nest] = []
    made = _Function.apply(_Call(callee, packed, pair, nests), *(each[2] for each in places))
    return nests[0].around(made)


def _require_no_writes(callee: Callee, packed: Any) -> None:
    site, _ = Site.of(callee, packed, _is_data)
    if site.key in _writing_nothing:
        return
    outline = operators.outline_for(callee, packed)
    if outline.written:
        raise InvalidValueError(
            f"{outline.name} has a gradient only for the results that it makes, and here it writes "
            f"to {min(outline.written)!r}"
        )
    _writing_nothing[site.key] = site


def _is_data(leaf: Any) -> bool:
    return torch.is_tensor(leaf) or type(leaf) in (int, float, torch.SymInt)


class _Nest:
    """Some containers without their tensors, which autograd must hold itself."""

    def __init__(self, thing: Any) -> None:
        leaves, self._structure = nested.flatten(thing)
        self._others = {n: x for n, x in enumerate(leaves) if not torch.is_tensor(x)}
        self._count = len(leaves)

    def around(self, tensors: Any) -> Any:
        rest = iter(tensors)
        leaves = (self._others[n] if n in self._others else next(rest) for n in range(self._count))
        return nested.unflatten(self._structure, leaves)


def _tensors_in(thing: Any) -> tuple[Any, ...]:
    return tuple(filter(torch.is_tensor, nested.flatten(thing)[0]))


@dataclass
class _Call:
    """It is no tuple, since torch would look into that for tensors."""

    callee: Callee
    packed: Any
    pair: Pair
    nests: list[_Nest]
    """It is given the nesting of the result."""


class _Function(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, call: _Call, *tensors: Any) -> Any:
        callee, packed, pair = call.callee, call.packed, call.pair
        result = (operators.emit if any(map(is_fake, tensors)) else operators.run)(callee, packed)
        context.save_for_backward(*_tensors_in(saved := pair.to_save(result)))
        context.program, context.saved, context.result = pair.forward, _Nest(saved), _Nest(result)
        context.places = [each[:2] for each in pair.places(torch.is_tensor)]
        call.nests.append(context.result)
        return _tensors_in(result)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
        needs = context.needs_input_grad[1:]
        places = [each for each, is_needed in zip(context.places, needs, strict=True) if is_needed]
        saved, gradient = (
            context.saved.around(context.saved_tensors),
            context.result.around(gradients),
        )
        found = iter(gradients_of(context.program, saved, gradient, places))
        return None, *(next(found) if is_needed else None for is_needed in needs)
