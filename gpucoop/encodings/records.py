"""Takes the numbers and arrays out of a tree, and puts them back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from gpucoop.builder import dtypes
from gpucoop.builder.lazy import lang
from gpucoop.encodings.base import Column
from gpucoop.encodings.nodes import Field, Node

if TYPE_CHECKING:
    from gpucoop.builder.arrays import Array
    from gpucoop.builder.values import Value

Tree = TypeVar("Tree", bound=Node)


def numbering(first: int) -> tuple[Callable[[Node, str, Any], Field], list[Any]]:
    """What `with_leaves` needs to put fields from a position on in place of leaves; and those."""
    leaves: list[Any] = []
    positions = count(first)

    def field(node: Node, name: str, leaf: Any) -> Field:
        leaves.append(leaf)
        position = next(positions)
        if name not in node.arrays:
            return Field(position, node.type_of(name))
        next(positions)
        return Field(position, leaf.dtype, is_array=True)

    return field, leaves


def bound(template: Tree, record: Array) -> Tree:
    """In a kernel, the tree with what the record holds in place of its fields."""

    def read(node: Node, name: str, leaf: Any) -> Any:
        if not isinstance(leaf, Field):
            return leaf
        entry: Value = record[leaf.position]
        if leaf.is_array:
            return lang.array_at(entry, record[leaf.position + 1], leaf.dtype)
        if not leaf.dtype.is_float:
            return lang.cast(entry, leaf.dtype)
        return lang.cast(entry, dtypes.integer(leaf.dtype.bits, signed=False)).view(leaf.dtype)

    return template.with_leaves(read)


class Apart(NamedTuple):
    """A tree as `host.launch` passes it on: it finds run-time values in lists, not in nodes."""

    tree: Column
    leaves: Sequence[Any]

    @classmethod
    def of(cls, tree: Column) -> Apart:
        field, leaves = numbering(0)
        tree.with_leaves(field)
        return cls(tree, leaves)

    def joined(self) -> Column:
        leaves = iter(self.leaves)
        return self.tree.with_leaves(lambda node, name, old: next(leaves))
