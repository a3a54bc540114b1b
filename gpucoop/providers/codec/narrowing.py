"""Moves a `codec.widen` to the very end of a load.

Narrow values take fewer registers on their way, and LLVM can narrow what the kernel does to them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gpucoop.builder.codec import trees
from gpucoop.builder.codec.trees import Column
from gpucoop.providers.codec.rows import Row, mapped


def narrowed(column: Column) -> tuple[Column, Callable[[Row], Row]]:
    """A tree, and what turns its rows into the column's."""
    if (widen := _on_top(column)) is None:
        return column, lambda row: row
    return widen.part, partial(mapped, widen)


def _on_top(column: Column) -> trees.Widen | None:
    if column.patches is not None:
        return None
    match column:
        case trees.Widen():
            return column
        case trees.Dictionary() if widen := _on_top(column.values):
            return replace(widen, part=replace(column, dtype=widen.part.dtype, values=widen.part))
        case trees.Validity() if widen := _on_top(column.data):
            return replace(widen, part=replace(column, dtype=widen.part.dtype, data=widen.part))
        case trees.Dispatch():
            return _of_all_trees(column)
    return None


def _of_all_trees(column: trees.Dispatch) -> trees.Widen | None:
    found = [widen for tree in column.trees if (widen := _on_top(tree))]
    kinds = {(each.part.dtype, each.unsigned, each.upper) for each in found}
    if len(found) < len(column.trees) or len(kinds) > 1:
        return None
    parts = tuple(each.part for each in found)
    return replace(found[0], part=replace(column, dtype=parts[0].dtype, trees=parts))
