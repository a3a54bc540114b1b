"""The operator of a reduction or a scan, on items."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import gpucoop as gp
from gpucoop import coop
from gpucoop.algorithms.sources import Form, Integer, Item, fields_of, items_of


class Operator(NamedTuple):
    function: Callable[[Any, Any], Any]
    name: str | None
    """That of a built-in operator, whose function takes numbers. A user's takes whole items."""
    form: Form
    identity: Item | None

    @property
    def binary_op(self) -> Any:
        """What a collective takes for it."""
        return self.name or partial(Operator.combine, self)

    @gp.func
    def combine(self, first: Item, second: Item) -> Item:
        if self.name:
            return tuple(map(self.function, first, second))
        return self.form.unpack(self.function(self.form.pack(first), self.form.pack(second)))

    @gp.func
    def padding(self) -> Item | None:
        """The item that stands for those that are not there, once it is seen to add nothing."""
        if self.name is None and self.identity is not None:
            twice = self.combine(self.identity, self.identity)
            for given, found in zip(self.identity, twice, strict=True):
                is_ignored = found == given or found != found
                assert is_ignored, "identity= is no start value: op(identity, identity) differs"
        return self.identity


class Segmented(NamedTuple):
    """An operator that starts afresh at each head. An item's first field counts the heads in it."""

    inner: Operator | None

    @property
    def binary_op(self) -> Any:
        return "sum" if self.inner is None else partial(Segmented.combine, self)

    @property
    def identity(self) -> tuple[Any, ...] | None:
        return (0, *self.inner.identity) if self.inner and self.inner.identity else None

    @gp.func
    def combine(self, first: Item, second: Item) -> Item:
        heads, rest = first[0] + second[0], second[1:]
        if self.inner is not None and second[0] == 0:
            rest = self.inner.combine(first[1:], rest)
        return heads, *rest


Fold: TypeAlias = Operator | Segmented
SUM = Segmented(None)
"""Of counts: the heads alone."""


def takes_padding(fold: Fold) -> bool:
    """Whether it may be given the items past a row's end.

    A function may not, even with an identity: for -inf twice, a log-sum-exp gives NaN.
    """
    return isinstance(fold.binary_op, str)


def valid_items(fold: Fold, group: coop.Group, count: int, left: Integer) -> gp.Value | None:
    """What keeps a function away from the items past a row's end."""
    if takes_padding(fold):
        return None
    return gp.math.minimum(gp.math.maximum(left, 1), group.count() * count)


def scan_within(
    fold: Fold, group: coop.Group, items: list[Item], left: Integer, is_exclusive: bool
) -> tuple[list[Item], Item]:
    """The scan of one tile, of which `left` items or more are in the row, and its total."""
    total = tuple(coop.ThreadData(1) for _ in items[0])
    folds = (coop.exclusive_scan if is_exclusive else coop.inclusive_scan)(
        group,
        fields_of(items),
        fold.binary_op,
        initial_value=fold.identity if is_exclusive else None,
        aggregate_output=total,
        valid_items=valid_items(fold, group, len(items), left),
        dtype=tuple(each.dtype for each in items[0]),
    )
    return items_of(folds), items_of(total)[0]
