"""The type of a group, which says which threads it has."""

import math
from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import IntAttr, StringAttr
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects.kernel import Shape
from gpucoop.dialects.syntax import verify_choice
from gpucoop.dialects.traits import DialectType
from gpucoop.target import WARP_SIZE, WARPGROUP_SIZE

THREAD, LANES, WARP, WARPS, ROLE, BLOCK, CLUSTER, GRID = KINDS = (
    "thread",
    "lanes",
    "warp",
    "warps",
    "role",
    "block",
    "cluster",
    "grid",
)
_FIXED_SIZES = {THREAD: 1, WARP: WARP_SIZE, GRID: 0}


@irdl_attr_definition
class GroupType(ParametrizedAttribute, TypeAttribute, DialectType):
    """A set of threads with consecutive ranks: `!coop.group<kind, size of span from first>`.

    The kinds are `thread`, `lanes` (part of a warp), `warp`, `warps` (whole warps of a block),
    `role`, `block`, `cluster` and `grid`. The size counts threads. `warps` groups tile `span`
    threads of the block, and they and roles start at its thread `first`, which is 0 if left out.
    Only `lanes` and `warps` need their size written: `launch-shape` fills in the rest.

    ```mlir
    !coop.group<block>
    !coop.group<lanes, 7>
    !coop.group<warps, 64 of 256>
    ```
    """

    name = "coop.group"

    kind_name: StringAttr
    size_value: IntAttr
    span_value: IntAttr
    first_value: IntAttr

    def __init__(self, kind: str, size: int = 0, span: int = 0, first: int = 0) -> None:
        size = size or _FIXED_SIZES.get(kind, 0)
        super().__init__(StringAttr(kind), IntAttr(size), IntAttr(span), IntAttr(first))

    @property
    def kind(self) -> str:
        return self.kind_name.data

    @property
    def size(self) -> int:
        """The number of members; 0 while it is unknown."""
        return self.size_value.data

    @property
    def span(self) -> int:
        """The number of threads that this group and its siblings were cut from."""
        return {LANES: WARP_SIZE, WARPS: self.span_value.data}.get(self.kind, self.size)

    @property
    def first(self) -> int:
        return self.first_value.data

    @property
    def is_complete(self) -> bool:
        return self.kind == GRID or self.span > 0

    @property
    def is_partial(self) -> bool:
        """Whether some threads of the parent belong to no group."""
        return self.kind in (LANES, WARPS) and self.span % self.size != 0

    @property
    def fits_in_warp(self) -> bool:
        return self.size <= WARP_SIZE and self.kind not in (CLUSTER, GRID)

    @property
    def siblings(self) -> int:
        """How many such groups their parent is cut into."""
        return self.span // self.size

    def count_in_block(self, block_threads: int) -> int:
        """How many such groups a block holds."""
        if self.kind in (THREAD, LANES, WARP):
            return -(-block_threads // self.span) * self.siblings
        return self.siblings

    def covers(self, other: "GroupType") -> bool:
        """Whether every group of the other type lies inside one group of this type."""
        if other.kind == THREAD or self == other or self.kind == CLUSTER:
            return True
        if other.kind == CLUSTER or self.is_partial:
            return False
        if other.kind in (LANES, WARP):
            return self.kind not in (THREAD, LANES) or self.size % other.size == 0
        is_same_span = (self.first, self.span) == (other.first, other.span)
        return is_same_span and (self.size == self.span or self.size % other.size == 0)

    def verify(self) -> None:
        verify_choice("a group's kind", self.kind, KINDS)
        if self.size != _FIXED_SIZES.get(self.kind, self.size):
            raise VerifyException(f"a {self.kind} group cannot have {self.size} threads")
        if self.kind == LANES and not 1 <= self.size <= WARP_SIZE:
            raise VerifyException(f"a lanes group has 1 to 32 threads; got {self.size}")
        if self.kind == WARPS and (self.size == 0 or self.size % WARP_SIZE):
            raise VerifyException(f"a warps group has a multiple of 32 threads; got {self.size}")

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        def number_after(word: str) -> int:
            is_there = parser.parse_optional_characters(word)
            return parser.parse_integer(allow_negative=False) if is_there else 0

        with parser.in_angle_brackets():
            kind = parser.parse_identifier()
            return cls(kind, *map(number_after, (",", "of", "from"))).parameters

    def print_parameters(self, printer: Printer) -> None:
        size = 0 if self.kind in _FIXED_SIZES else self.size
        numbers = {", ": size, " of ": self.span_value.data, " from ": self.first}
        written = "".join(f"{word}{number}" for word, number in numbers.items() if number)
        printer.print_string(f"<{self.kind}{written}>")


def type_of_group(group: SSAValue) -> GroupType:
    return cast(GroupType, group.type)


def launch_group(kind: str, block: Shape, cluster: Shape) -> GroupType:
    """The complete type of `this_block()` or the like, in a launch of the given shape."""
    threads = math.prod(block)
    return GroupType(kind, {BLOCK: threads, CLUSTER: threads * math.prod(cluster)}.get(kind, 0))


def role_groups(compute_threads: int) -> tuple[GroupType, GroupType]:
    """The types of the loaders' group, and of the compute threads before them."""
    return GroupType(ROLE, WARPGROUP_SIZE, first=compute_threads), GroupType(ROLE, compute_threads)


def whole_warps_problem(block_threads: int) -> str | None:
    if block_threads % WARP_SIZE:
        return f"warp groups need a block of whole warps; this one has {block_threads} threads"
    return None


def mapping_problem(group: GroupType, exhaustive: bool) -> str | None:
    """Why a parent cannot be cut into groups of this type, if it cannot."""
    unit, width = ("lanes", 1) if group.kind == LANES else ("warps", WARP_SIZE)
    size, span = group.size // width, group.span // width
    if size > span:
        return f"a group of {size} {unit} does not fit in its parent of {span}"
    if exhaustive and span % size:
        return (
            f"groups of {size} {unit} do not divide their parent of {span}; a mapping that is "
            f"not exhaustive leaves the last {span % size} out"
        )
    return None
