"""Gives a sign to the results of a host function, whose integers have none in the IR.

A result is unsigned if it is worked out from unsigned numbers of its own width, and from no
negative ones. Those come from the inputs, and from the ops that state the sign of their result.
The IR cannot tell a negative constant from a large unsigned one, so an input that needs its top
bit outweighs such a constant.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from enum import Enum, auto

import numpy as np
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from gpucoop.dialects import host
from gpucoop.dialects.codec.base import ColumnOp, element_of
from gpucoop.dialects.codec.decoding import ReduceOp
from gpucoop.dialects.copy import StridedOp
from gpucoop.dialects.flow import incoming
from gpucoop.dialects.types import constant_integer
from gpucoop.dialects.walks import ops_in
from gpucoop.encodings.nodes import KINDS


class _Sign(Enum):
    UNSIGNED = auto()
    NEEDS_TOP_BIT = auto()
    NEGATIVE_CONSTANT = auto()
    MAY_BE_NEGATIVE = auto()


class Signs:
    def __init__(self, module: ModuleOp, inputs: Mapping[SSAValue, np.ndarray]) -> None:
        self._sources: dict[SSAValue, set[SSAValue]] = defaultdict(set)
        self._known = {value: _sign_of(array) for value, array in inputs.items()}
        for op in ops_in(module):
            self._known.update(_stated_by(op))
            for source, value in _flows_in(op):
                if element_of(source) == element_of(value):
                    self._sources[value].add(source)

    def is_unsigned(self, result: SSAValue) -> bool:
        reached, pending = {result}, [result]
        while pending:
            value = pending.pop()
            new = set() if self._known.get(value) else self._sources[value] - reached
            reached |= new
            pending += new
        signs = set(map(self._known.get, reached)) - {None}
        if _Sign.NEEDS_TOP_BIT in signs:
            return _Sign.MAY_BE_NEGATIVE not in signs
        return signs == {_Sign.UNSIGNED}


def _sign_of(array: np.ndarray) -> _Sign | None:
    if array.dtype.kind == "u":
        is_large = array.max(initial=0) > np.iinfo(array.dtype).max // 2
        return _Sign.NEEDS_TOP_BIT if is_large else _Sign.UNSIGNED
    return _Sign.MAY_BE_NEGATIVE if array.dtype.kind == "i" and array.min(initial=0) < 0 else None


def _stated_by(op: Operation) -> Iterator[tuple[SSAValue, _Sign]]:
    match op:
        case ReduceOp() if op.unsigned is not None:
            yield op.total, _Sign.UNSIGNED
        case StridedOp() if op.unsigned_destination is not None:
            yield op.destination, _Sign.UNSIGNED
        case arith.FPToUIOp():
            yield op.result, _Sign.UNSIGNED
        case arith.ConstantOp() if _is_added(op.result) and (constant_integer(op.result) or 0) < 0:
            yield op.result, _Sign.NEGATIVE_CONSTANT
        case ColumnOp() if KINDS[op.name].makes_negatives and "unsigned" not in op.attributes:
            yield op.results[0], _Sign.MAY_BE_NEGATIVE
        case arith.FPToSIOp() | arith.ExtSIOp():
            yield op.results[0], _Sign.MAY_BE_NEGATIVE


def _is_added(constant: SSAValue) -> bool:
    """Whether a constant is added. Hashes' masks and multipliers say nothing of a sign."""
    return any(use.operation.name in ("arith.addi", "codec.frame") for use in constant.uses)


def _flows_in(op: Operation) -> Iterator[tuple[SSAValue, SSAValue]]:
    """Pairs of a value and another that the op may pass its numbers on to."""
    blocks = [block for region in op.regions for block in region.blocks]
    pairs: list[tuple[SSAValue, SSAValue]]
    made = [*op.results, *(argument for block in blocks for argument in block.args)]
    if isinstance(op, host.LaunchOp):
        pairs = list(zip(op.arguments, op.launched.body.block.args, strict=True))
    elif isinstance(op, scf.IfOp | scf.ForOp | scf.WhileOp):
        pairs = [(source, value) for value in made for source in incoming(value)]
    elif op.has_trait(IsTerminator):
        pairs = []
    else:
        made += filter(_is_array, op.operands)
        pairs = [(source, value) for value in made for source in op.operands]
    yield from pairs
    # What is written to a view, or to a kernel's parameter, is written to the array behind it.
    yield from ((b, a) for a, b in pairs if _is_array(a) and _is_array(b))


def _is_array(value: SSAValue) -> bool:
    return isinstance(value.type, MemRefType)
