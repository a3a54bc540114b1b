"""Moves a `codec.widen` to the very end of a load.

Narrow values take fewer registers on their way, and LLVM can narrow what the kernel does to them.
"""

from collections.abc import Callable
from dataclasses import replace

from gpucoop.encodings.base import Column
from gpucoop.encodings.chunks import Dispatch
from gpucoop.encodings.lookups import Dictionary
from gpucoop.encodings.mappings import Validity, Widen
from gpucoop.encodings.tiles import Row


def narrowed(column: Column) -> tuple[Column, Callable[[Row], Row]]:
    """A tree, and what turns its rows into the column's."""
    if (widen := _on_top(column)) is None:
        return column, lambda row: row
    return widen.part, widen.combine


def _on_top(column: Column) -> Widen | None:
    if column.patches is not None:
        return None
    match column:
        case Widen():
            return column
        case Dictionary() if widen := _on_top(column.values):
            return replace(widen, part=replace(column, dtype=widen.part.dtype, values=widen.part))
        case Validity() if widen := _on_top(column.data):
            return replace(widen, part=replace(column, dtype=widen.part.dtype, data=widen.part))
        case Dispatch():
            return _of_all_trees(column)
    return None


def _of_all_trees(column: Dispatch) -> Widen | None:
    found = [widen for tree in column.trees if (widen := _on_top(tree))]
    kinds = {(each.part.dtype, each.unsigned, each.upper) for each in found}
    if len(found) < len(column.trees) or len(kinds) > 1:
        return None
    parts = tuple(each.part for each in found)
    return replace(found[0], part=replace(column, dtype=parts[0].dtype, trees=parts))
