"""What the providers of collectives on tiles share: membership, scratch, and items as payloads."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import TypeVar

from xdsl.ir import SSAValue

from gpucoop.builder import control, dtypes
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.scratch import Slots, scratch
from gpucoop.builder.dtypes import DType
from gpucoop.builder.values import Value, cast
from gpucoop.builder.vectors import from_vector, to_vector
from gpucoop.dialects import types
from gpucoop.dialects.coop.groups import CollectiveOp
from gpucoop.dialects.kernel import enclosing_kernel
from gpucoop.providers.algebra import Payload
from gpucoop.providers.provider import Needs, Provider
from gpucoop.target import Target, padded

OpType = TypeVar("OpType", bound=CollectiveOp)


class CollectiveProvider(Provider[OpType]):
    """A provider that only the group's members run. Other threads get zeros."""

    @abstractmethod
    def results(self, op: OpType, group: Group) -> list[list[Value]]:
        """The items of each result. A number is one item."""

    def scratch_bytes(self, op: OpType) -> int:
        """The shared memory that one group takes."""
        return 0

    def why_unsupported(self, op: OpType, target: Target) -> str | None:
        return None

    def needs(self, op: OpType) -> Needs:
        groups = op.group_type.count_in_block(enclosing_kernel(op).threads)
        return Needs(groups * self.scratch_bytes(op), op.group_type)

    def emit(self, op: OpType, target: Target) -> list[SSAValue]:
        group, kinds = Group(op.group_type), [_dtype_of(each) for each in op.results]

        def typed() -> list[list[Value]]:
            pairs = zip(self.results(op, group), kinds, strict=True)
            return [[cast(each, dtype) for each in items] for items, dtype in pairs]

        def zeros() -> list[list[Value]]:
            pairs = zip(op.result_types, kinds, strict=True)
            return [[cast(0, dtype)] * types.length_of(type_) for type_, dtype in pairs]

        results = zip(control.cond(group.is_member(), typed, zeros), op.result_types, strict=True)
        return [items[0].ssa if types.is_element(t) else to_vector(items) for items, t in results]


def _dtype_of(field: SSAValue) -> DType:
    return dtypes.from_ir(types.element_of(field.type))


def items_of(fields: Iterable[SSAValue]) -> list[Payload]:
    """The caller's items, from a vector for each field."""
    return list(zip(*(from_vector(each, _dtype_of(each)) for each in fields), strict=True))


def columns_of(items: Sequence[Payload]) -> list[list[Value]]:
    return list(map(list, zip(*items, strict=True)))


def slot_bytes(count: int, fields: Iterable[SSAValue]) -> int:
    """The scratch that holds so many items of these fields."""
    return sum(padded(count * _dtype_of(each).itemsize) for each in fields)


def scratch_like(group: Group, count: int, item: Payload) -> Slots:
    return scratch(group, count, [each.dtype for each in item])
