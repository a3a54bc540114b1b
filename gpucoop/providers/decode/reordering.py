"""Rewrites a tree for a reduction, which may number the rows and order them as it likes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from gpucoop.builder.values import Integer, Value
from gpucoop.encodings.base import Column, Patches, Slice
from gpucoop.encodings.mappings import Aligned, Mapping
from gpucoop.encodings.tiles import Row


def renumbered(column: Column) -> tuple[Column, Integer]:
    """The tree in the rows of the memory that it reads first; and where the column starts there.

    Tiles can then be laid over the packed blocks. Rows before the start must not be decoded.
    """
    if isinstance(column, Slice) and not column.patches:
        return column.source, column.start
    if not isinstance(column, Aligned):
        return column, 0
    inner, start = renumbered(next(iter(column.inputs().values())))
    if isinstance(start, int) and start == 0:
        return column, 0
    moved = column.sliced(-start, column.num_rows + start)
    return moved.with_first_input(inner), start


class Detached(NamedTuple):
    """Patches that have been taken off a tree, to be folded in by themselves."""

    patches: Patches
    outcome: Callable[[Value, Row], Row]
    """Takes a row and its patch, and gives what the whole tree makes of that."""
    is_cheap: bool
    """Whether all that takes only a few instructions."""


def without_patches(column: Column) -> tuple[Column, list[Detached]]:
    """The tree without the patches that need no trip through it; and those, the outermost first.

    Patches of codes stay, since what lies under them need not be a code at all.
    """
    bare = replace(column, patches=None)
    own = []
    if (patches := column.patches) is not None:
        is_costly = column.has_nulls or any(each.is_encoded for each in patches.children().values())
        own = [Detached(patches, partial(_as_patched, bare), not is_costly)]
    if not isinstance(column, Mapping):
        return bare, own
    child, *others = column.inputs().values()
    inner, lower = without_patches(child)

    def lifted(outcome: Callable[[Value, Row], Row], row: Value, patch: Row) -> Row:
        return column.combine(outcome(row, patch), *(each.row_at(row) for each in others))

    raised = [
        Detached(each.patches, partial(lifted, each.outcome), each.is_cheap and not others)
        for each in lower
    ]
    return bare.with_first_input(inner), own + raised


def _as_patched(owner: Column, row: Value, patch: Row) -> Row:
    if owner.patches_set_nulls:
        return patch
    return Row(patch.value, owner.row_at(row).is_valid if owner.has_nulls else True)
