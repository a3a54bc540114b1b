"""Takes the numbers and arrays out of a tree, and puts them back."""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import Array, array_at
from gpucoop.builder.codec.trees import Column, Field, Node, Tree, with_leaves
from gpucoop.builder.values import Value, cast

_ARRAYS = ("array", "words", "index", "table", "directory")


def taken_apart(tree: Tree, first: int = 0) -> tuple[Tree, list[Any]]:
    """The tree's form, with fields from a position on in place of its leaves; and those leaves."""
    leaves: list[Any] = []
    positions = count(first)

    def field(node: Node, name: str, leaf: Any) -> Field:
        leaves.append(leaf)
        position = next(positions)
        if name not in _ARRAYS:
            return Field(position, node.type_of(name))
        next(positions)
        return Field(position, leaf.dtype, is_array=True)

    return with_leaves(tree, field), leaves


def bound(form: Tree, record: Array) -> Tree:
    """In a kernel, the tree with what the record holds in place of its fields."""

    def read(node: Node, name: str, leaf: Any) -> Any:
        if not isinstance(leaf, Field):
            return leaf
        entry: Value = record[leaf.position]
        if leaf.is_array:
            return array_at(entry, record[leaf.position + 1], leaf.dtype)
        if not leaf.dtype.is_float:
            return cast(entry, leaf.dtype)
        return cast(entry, dtypes.integer(leaf.dtype.bits, signed=False)).view(leaf.dtype)

    return with_leaves(form, read)


class Apart(NamedTuple):
    """A tree as `host.launch` passes it on: it finds run-time values in lists, not in nodes."""

    tree: Column
    leaves: Sequence[Any]

    @classmethod
    def of(cls, tree: Column) -> "Apart":
        return cls(tree, taken_apart(tree)[1])

    def joined(self) -> Column:
        leaves = iter(self.leaves)
        return with_leaves(self.tree, lambda node, name, old: next(leaves))
