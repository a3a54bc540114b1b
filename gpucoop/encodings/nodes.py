"""What all nodes of a tree have in common: their parts and their rules."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.encodings.rules import Rule, within
from gpucoop.trees import MOST_ROWS, TypeRule

Number: TypeAlias = Any
Buffer: TypeAlias = Any

MOST_NODES, MOST_LEVELS, MOST_NESTED_SEARCHES = 128, 32, 4

KINDS: dict[str, type["Node"]] = {}
"""The class of each op, by the op's name."""


def bits_type(dtype: DType) -> DType:
    """The type of a node that holds such numbers."""
    return dtypes.integer(dtype.bits, signed=False) if dtype.is_signed else dtype


class Field(NamedTuple):
    """Stands for a number or an array in the record of a chunk."""

    position: int
    dtype: DType
    is_array: bool = False


class Declared(NamedTuple):
    """What a field of a node's class is in its op."""

    role: Literal["child", "array", "scalar", "size", "flag", "integer"]
    rule: TypeRule | None = None
    is_optional: bool = False
    is_lookup: bool = False


@dataclass(frozen=True)
class Node:
    """A node of a tree. Its fields are the operands and the attributes of its op."""

    op_name: ClassVar[str]
    declared: ClassVar[Mapping[str, Declared]]
    type_rules: ClassVar[Mapping[str, TypeRule]]
    """The rules for the result and for the operands that are no sizes, by their names."""
    operand_names: ClassVar[tuple[str, ...]]
    option_names: ClassVar[tuple[str, ...]]
    child_names: ClassVar[tuple[str, ...]]
    input_names: ClassVar[tuple[str, ...]]

    arrays: ClassVar[tuple[str, ...]] = ()
    lookups: ClassVar[tuple[str, ...]] = ()
    """The children that are read at other rows than the node's own."""
    is_costly: ClassVar[bool] = True
    """Whether the node adds more to finding a row than a load or two, and arithmetic."""
    searches: ClassVar[bool] = False
    """Whether it has its children decode several rows to find one."""
    makes_negatives: ClassVar[bool] = False
    """Whether its integers are signed whatever its inputs are, unless it says `unsigned`."""

    dtype: DType

    def rules(self) -> Iterator[Rule]:
        """What makes the node safe to decode, given that its children are."""
        return iter(())

    def common_rules(self) -> Iterator[Rule]:
        """The node's own rules, and those that it has from its base classes."""
        if (length := getattr(self, "length", None)) is not None:
            yield within(length, MOST_ROWS), "a length lies in 0..2^48; got ", length
        yield from self.rules()

    def check(self, require: Callable[..., None]) -> None:
        """Pass each rule of this node alone to `require`."""
        for condition, *message in self.common_rules():
            require(condition, f"{self.op_name}: ", *message)

    def check_tree(self, require: Callable[..., None]) -> None:
        """Check every node, except that what a record holds is trusted."""
        for child in (*self.children().values(), *self.regions()):
            child.check_tree(require)
        if not self.has_fields:
            self.check(require)

    def size_problem(self, scale: int = 1) -> str | None:
        """Which limit the tree is beyond. They bound the time that compiling and decoding take."""
        nodes, levels = scale * MOST_NODES, scale * MOST_LEVELS
        level: list[tuple[Node, int]] = [(self, 0)]
        count = depth = 0
        while level:
            count, depth = count + len(level), depth + 1
            if count > nodes or depth > levels:
                return f"a tree has at most {nodes} nodes on {levels} levels"
            if max(searches for _, searches in level) > MOST_NESTED_SEARCHES:
                return f"patches and runs lie at most {MOST_NESTED_SEARCHES} deep in each other"
            level = [
                (child, searches + node.searches)
                for node, searches in level
                for child in node.children().values()
            ]
        return None

    def parts(self) -> dict[str, Any]:
        """The operands that the node has."""
        return self._named(self.operand_names)

    def children(self) -> dict[str, Any]:
        return self._named(self.child_names)

    def _named(self, names: tuple[str, ...]) -> dict[str, Any]:
        own = self.__dict__
        return {name: own[name] for name in names if own[name] is not None}

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """As `dataclasses.replace`, which would take most of the time of opening a column."""
        if not changes:
            return self
        (copy := object.__new__(type(self))).__dict__.update(self.__dict__, **changes)
        return copy

    def regions(self) -> tuple[Any, ...]:
        """The trees of its chunks. They are no children: their fields belong to other records."""
        return ()

    def type_of(self, name: str) -> DType:
        """The type of one of its numbers."""
        return self.dtype if name in self.type_rules else dtypes.int64

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children().values():
            yield from child.walk()

    @property
    def is_encoded(self) -> bool:
        return any(node.is_costly for node in self.walk())

    @property
    def has_fields(self) -> bool:
        return any(
            isinstance(each, Field) for node in self.walk() for each in node.parts().values()
        )

    def rewritten(self, rewrite: Callable[[Any], Any]) -> Self:
        """The tree with every node rewritten, the children first."""
        children = {name: child.rewritten(rewrite) for name, child in self.children().items()}

        result: Self = rewrite(self.changed(children))
        return result

    def with_leaves(self, change: Callable[["Node", str, Any], Any]) -> Self:
        """The tree with each number and array changed. The function also takes node and name."""
        changes = self.parts()
        for name, part in changes.items():
            is_child = name in self.child_names
            changes[name] = part.with_leaves(change) if is_child else change(self, name, part)
        return self.changed(changes)
