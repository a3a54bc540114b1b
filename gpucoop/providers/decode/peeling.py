"""Rewrites a tree for a reduction, which may number the rows and order them as it likes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from gpucoop.builder.codec import trees
from gpucoop.builder.codec.trees import Column, length_of
from gpucoop.builder.values import Value
from gpucoop.providers.codec.rows import Row, mapped, row_at


def renumbered(column: Column) -> tuple[Column, Any]:
    """The tree in the rows of the memory that it reads first; and where the column starts there.

    Tiles can then be laid over the packed blocks. Rows before the start must not be decoded.
    """
    if isinstance(column, trees.Slice) and not column.patches:
        return column.source, column.start
    if not isinstance(column, trees.Mapping):
        return column, 0
    inner, start = renumbered(next(iter(column.inputs().values())))
    if isinstance(start, int) and start == 0:
        return column, 0
    moved = trees.sliced(column, -start, length_of(column) + start)
    return trees.with_first_input(moved, inner), start


class Peeled(NamedTuple):
    patches: trees.Patches
    outcome: Callable[[Value, Row], Row]
    """Takes a row and its patch, and gives what the whole tree makes of that."""
    is_cheap: bool
    """Whether all that takes only a few instructions."""


def peeled(column: Column) -> tuple[Column, list[Peeled]]:
    """The tree without the patches that need no trip through it; and those, the outermost first.

    Patches of codes stay, since what lies under them need not be a code at all.
    """
    bare = replace(column, patches=None)
    own = []
    if (patches := column.patches) is not None:
        is_costly = trees.has_nulls(column) or any(
            map(trees.is_encoded, patches.children().values())
        )
        own = [Peeled(patches, partial(_as_patched, bare), not is_costly)]
    if not isinstance(column, trees.Mapping) or isinstance(column, trees.Dictionary):
        return bare, own
    child, *others = column.inputs().values()
    inner, lower = peeled(child)

    def lifted(outcome: Callable[[Value, Row], Row], row: Value, patch: Row) -> Row:
        return mapped(column, outcome(row, patch), *(row_at(each, row) for each in others))

    raised = [
        Peeled(each.patches, partial(lifted, each.outcome), each.is_cheap and not others)
        for each in lower
    ]
    return trees.with_first_input(bare, inner), own + raised


def _as_patched(owner: Column, row: Value, patch: Row) -> Row:
    if isinstance(owner, trees.Sparse):
        return patch
    return Row(patch.value, row_at(owner, row).is_valid if trees.has_nulls(owner) else True)
