"""Lays out the values that chunks look into, one after the other. What they share is there once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpucoop.builder.dtypes import uint64
from gpucoop.columns.batches import Batch, cut, distinct, form_of, matrix_of
from gpucoop.columns.ranges import Ranges
from gpucoop.encodings.mappings import Frame
from gpucoop.formats import forms, stored
from gpucoop.formats.alike import Numbers, starts_of
from gpucoop.trees import MOST_ROWS


class Values(NamedTuple):
    batches: list[Batch]
    length: int
    firsts: list[Numbers]
    """Where those of each chunk of each given batch start."""
    counts: list[Numbers]
    are_shared: bool

    def renumbered(self, numbers: Sequence[Batch]) -> list[Batch]:
        """The numbers that each chunk has for its own values, as numbers among all."""
        pairs = zip(numbers, self.firsts, strict=True)
        return [Batch(Frame(uint64, tree, firsts), rows) for (tree, rows), firsts in pairs]


def laid_out(batches: Sequence[Batch]) -> Values:
    """The form of each batch is a tuple of the forms of its values. They keep the rows' order."""
    if not batches:
        return Values([], 0, [], [], False)
    owners, which = zip(*map(_without_repeats, batches), strict=True)
    counts = [each.spread(sum(map(forms.length_of, each.form))) for each in owners]
    everyone = np.concatenate(counts)
    stored.require(everyone.sum(dtype=float) <= MOST_ROWS, "it has over 2^48 values")
    places, order = np.empty_like(everyone), np.concatenate([b.rows for b in owners]).argsort()
    places[order] = starts_of(everyone[order])
    starts = np.split(places, np.cumsum(list(map(len, counts)))[:-1])
    placed = [part for pair in zip(owners, starts, strict=True) for part in _in_a_row(*pair)]
    length, are_shared = int(everyone.sum()), len(everyone) < sum(map(len, which))
    firsts, sizes = ([a[n] for a, n in zip(each, which, strict=True)] for each in (starts, counts))
    return Values(list(cut(placed, Ranges.of(0, length))), length, firsts, sizes, are_shared)


def numbers_and_values(batches: Sequence[Batch]) -> tuple[list[Batch], Values]:
    """Strings or lists, however they are encoded, as each chunk's numbers of its own values."""
    found = [Batch(forms.indirect(form), rows) for form, rows in batches]
    values = laid_out([Batch(form.values, rows) for form, rows in found])
    return [Batch(form.numbers, rows) for form, rows in found], values


def _without_repeats(batch: Batch) -> tuple[Batch, Numbers]:
    """Also gives which of its chunks each of the given ones is."""
    template, records = matrix_of(batch.form, np.zeros_like(batch.rows))
    firsts, which = distinct(records)
    return Batch(form_of(template, records[firsts]), batch.rows[firsts]), which


def _in_a_row(owners: Batch, starts: Numbers) -> list[Batch]:
    parts = []
    for form in owners.form:
        parts.append(Batch(form, starts))
        starts = starts + forms.length_of(form)
    return parts
