"""The providers of `coop.load` and `coop.store`.

Each says where in the tile a thread accesses memory, and which exchange follows or goes before.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

from xdsl.ir import BlockArgument, SSAValue

from gpucoop.builder import control, dtypes
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import array_of
from gpucoop.builder.coop.groups import PHYSICAL_WARP, Group
from gpucoop.builder.coop.moves import exchange
from gpucoop.builder.values import Value, cast, from_index
from gpucoop.builder.vectors import from_vector, to_vector
from gpucoop.builder.words import for_a_branch, regrouped
from gpucoop.dialects import types
from gpucoop.dialects.arrays import alignment_of_rows
from gpucoop.dialects.coop.moves import LoadOp, StoreOp
from gpucoop.dialects.flow import array_roots
from gpucoop.dialects.kernel import enclosing_kernel
from gpucoop.providers.provider import Needs, Provider
from gpucoop.target import SECTOR_BYTES, WARP_SIZE, WIDEST_ACCESS_BYTES, Target

Access: TypeAlias = LoadOp | StoreOp
Result = TypeVar("Result")

_MOST_BLOCKED_ACCESSES = 3


def by_preference(op: Access) -> list["AccessProvider"]:
    """Ranks the providers. Items within a sector, in a few accesses, need no transposition."""
    blocked: list[AccessProvider] = [Vectorize(), Direct()]
    transposing: list[AccessProvider] = [WarpTranspose(), Transpose()]
    is_short = _items(op) * types.bytes_of(types.element_of(op.items.type)) <= SECTOR_BYTES
    accesses = _items(op) // (Vectorize().vector(op) if _may_be_aligned(op.array) else 1)
    is_coalesced = is_short and accesses <= _MOST_BLOCKED_ACCESSES
    return [*(blocked + transposing if is_coalesced else transposing + blocked), Striped()]


def _may_be_aligned(array: SSAValue) -> bool:
    """Guesses whether an array is aligned. `infer-alignment` has the last word."""
    arguments = (root for root in array_roots(array) if isinstance(root, BlockArgument))
    return all(alignment_of_rows(each) == WIDEST_ACCESS_BYTES for each in arguments)


def _items(op: Access) -> int:
    return types.length_of(op.items.type)


class AccessProvider(Provider[Access]):
    def why_unsupported(self, op: Access, target: Target) -> str | None:
        return None if op.striped is None else "the tile is striped"

    @abstractmethod
    def places(self, group: Group, items: int) -> tuple[Value, int]:
        """The number in the tile of the caller's first access, and the step to each next one."""

    def vector(self, op: Access) -> int:
        """How many items a thread accesses at once, where it has them all and they are aligned."""
        return 1

    def writes_pairs(self, op: Access) -> bool:
        return False

    def exchanged(self, group: Group, items: list[Value], mode: str) -> list[Value]:
        return items

    def emit(self, op: Access, target: Target) -> list[SSAValue]:
        group, dtype = Group(op.group_type), array_of(op.array).dtype
        tile = _Tile(op, *self.places(group, _items(op)), self.vector(op))
        if isinstance(op, StoreOp):
            items = self.exchanged(group, from_vector(op.items, dtype), "blocked_to_striped")
            control.cond(group.is_member(), lambda: tile.write(items, self.writes_pairs(op)))
            return []
        default = cast(0, dtype) if op.default is None else Value(op.default, dtype)
        read = control.cond(
            group.is_member(), lambda: tile.read(default), lambda: [default] * _items(op)
        )
        return [to_vector(self.exchanged(group, read, "striped_to_blocked"))]


class _Tile:
    def __init__(self, op: Access, first: Value, step: int, vector: int) -> None:
        self._array, self._offset = array_of(op.array), from_index(op.offset)
        self._first, self._vector = first, vector
        self._places = range(0, _items(op) * step, step)
        # Constants are compared with this. Each item's own number would take a register, from a
        # load until a later store.
        valid = op.valid_items
        self._valid = None if valid is None else Value(valid, dtypes.int32) - dtypes.int32(first)

    def _whole_or_not(
        self, whole: Callable[[list[Value]], Result], other: Callable[[], Result]
    ) -> Result:
        """Calls `whole` with each vector's index if all are valid and aligned, and else `other`."""
        is_whole = True if self._valid is None else self._places[-1] < self._valid
        if self._vector > 1:
            is_whole = (self._offset % self._vector == 0) & is_whole
        start = (self._offset & -self._vector) + self._first  # Shows that it is a multiple.
        starts = [start + place for place in self._places[:: self._vector]]
        result: Result = control.cond(is_whole, lambda: whole(starts), other)
        return result

    def _if_valid(
        self, place: int, access: Callable[[Value], Value | None], otherwise: Value | None = None
    ) -> Any:
        is_valid = True if self._valid is None else place < self._valid
        return control.cond(
            is_valid, lambda: access(self._offset + self._first + place), lambda: otherwise
        )

    def read(self, default: Value) -> list[Value]:
        def whole(starts: list[Value]) -> list[Value]:
            return for_a_branch(
                [x for start in starts for x in self._array.load(start, self._vector)]
            )

        def one_by_one() -> list[Value]:
            read = self._array.__getitem__
            return for_a_branch([self._if_valid(at, read, default) for at in self._places])

        items: list[Value] = self._whole_or_not(whole, one_by_one)
        return items if len(items) == len(self._places) else regrouped(items, default.dtype)

    def write(self, items: list[Value], in_pairs: bool) -> None:
        def whole(starts: list[Value]) -> None:
            for number, start in enumerate(starts):
                self._array.store(start, items[number * self._vector :][: self._vector])

        def one_by_one() -> None:
            for place, item in zip(self._places, items, strict=True):
                self._if_valid(place, partial(self._array.store, items=[item]))

        self._whole_or_not(partial(self._write_pairs, items) if in_pairs else whole, one_by_one)

    def _write_pairs(self, items: list[Value], indices: list[Value]) -> None:
        """Writes an odd number of neighbours: all but the first or the last as aligned pairs."""
        is_odd, first = indices[0] % 2 != 0, indices[0] + 1 & -2
        paired = [select(is_odd, later, own) for own, later in pairwise(items)]
        for at in range(0, len(paired), 2):
            self._array.store(first + at, paired[at : at + 2])
        self._array[select(is_odd, indices[0], indices[-1])] = select(is_odd, items[0], items[-1])


class Direct(AccessProvider):
    name = "direct"

    def places(self, group: Group, items: int) -> tuple[Value, int]:
        return group.rank() * items, 1


class Vectorize(Direct):
    name = "vectorize"

    def vector(self, op: Access) -> int:
        size = types.bytes_of(types.element_of(op.items.type))
        return math.gcd(_items(op), WIDEST_ACCESS_BYTES // size)

    def writes_pairs(self, op: Access) -> bool:
        """Whether to pair the writes. The cache merges narrow reads, but not narrow writes."""
        items = _items(op)
        return items % 2 == 1 and items > _MOST_BLOCKED_ACCESSES and _may_be_aligned(op.array)


class Striped(AccessProvider):
    name = "striped"

    def why_unsupported(self, op: Access, target: Target) -> str | None:
        return "the tile is blocked" if op.striped is None else None

    def places(self, group: Group, items: int) -> tuple[Value, int]:
        return group.rank(), group.count()


class Transpose(AccessProvider):
    name = "transpose"

    def exchange_group(self, group: Group) -> Group:
        """The threads that exchange items with each other."""
        return group

    def needs(self, op: Access) -> Needs:
        """The shared memory of the exchange, with room for the padding."""
        threads = enclosing_kernel(op).threads
        size = (_items(op) + 1) * types.bytes_of(types.element_of(op.items.type)) * threads
        return Needs(size * 9 // 8, self.exchange_group(Group(op.group_type)).type)

    def places(self, group: Group, items: int) -> tuple[Value, int]:
        peers = self.exchange_group(group)
        return (group.rank() - peers.rank()) * items + peers.rank(), peers.count()

    def exchanged(self, group: Group, items: list[Value], mode: str) -> list[Value]:
        return list(exchange(self.exchange_group(group), items, mode))


class WarpTranspose(Transpose):
    name = "warp_transpose"

    def why_unsupported(self, op: Access, target: Target) -> str | None:
        is_of_warps = op.group_type.size % WARP_SIZE == 0
        return super().why_unsupported(op, target) if is_of_warps else "it needs whole warps"

    def exchange_group(self, group: Group) -> Group:
        return PHYSICAL_WARP
