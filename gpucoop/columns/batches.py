"""Chunks of one template as one form, whose numbers are arrays with an entry for each chunk.

So a rewrite of thousands of chunks is one rewrite. A batch's records are the rows of a matrix.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpucoop.columns.ranges import Ranges
from gpucoop.encodings import records
from gpucoop.encodings.nodes import Field, Node
from gpucoop.formats import forms
from gpucoop.formats.alike import Numbers
from gpucoop.formats.forms import Form
from gpucoop.formats.stored import Arrays


class Batch(NamedTuple):
    form: Form
    rows: Numbers
    """The row at which each chunk starts."""

    @property
    def lengths(self) -> Numbers:
        return self.spread(forms.length_of(self.form))

    def spread(self, number: Any) -> Numbers:
        """A number that all chunks may share, as an entry for each."""
        return number if isinstance(number, np.ndarray) else np.full_like(self.rows, number)

    def parts(self, chunks: Numbers, offsets: Numbers, lengths: Numbers) -> Form:
        """So many rows of each of these chunks, from an offset on."""
        is_same = len(chunks) == len(self.rows) and (chunks == np.arange(len(chunks))).all()
        form = self.form if is_same else selected(self.form, chunks)
        is_whole = (lengths == forms.length_of(form)).all()
        return form if is_whole else forms.part_of(form, offsets, lengths)


def cut(batches: Iterable[Batch], ranges: Ranges) -> Iterator[Batch]:
    """The rows that lie in the ranges, numbered from 0."""
    for batch in batches:
        if ranges.holds(batch.rows, lengths := batch.lengths):
            yield Batch(batch.form, batch.rows - ranges.starts)
        elif len((found := ranges.overlaps(batch.rows, lengths)).rows):
            yield Batch(batch.parts(found.chunks, found.offsets, found.lengths), found.rows)


def in_order(batches: Sequence[Batch]) -> list[Form]:
    """Each chunk as a form by itself, whose numbers are plain ones."""
    places = sorted((row, n, at) for n, b in enumerate(batches) for at, row in enumerate(b.rows))
    return [selected(batches[number].form, chunk) for _, number, chunk in places]


def selected(form: Form, chunks: Any) -> Form:
    def pick(node: Any, name: Any, leaf: Any) -> Any:
        if isinstance(leaf, Arrays):
            return Arrays(*(pick(node, name, each) for each in leaf))
        return leaf[chunks] if isinstance(leaf, np.ndarray) else leaf

    return forms.map_trees(lambda tree: tree.with_leaves(pick), form)


def taken_apart(form: Form, first: int = 0) -> tuple[Form, list[Any]]:
    """The template, which has fields from a position on for its leaves; and the leaves."""
    field, leaves = records.numbering(first)
    return forms.map_trees(lambda tree: tree.with_leaves(field), form), leaves


def matrix_of(form: Form, *leading: Numbers | int) -> tuple[Form, Numbers]:
    """The template and the records, which start with the given numbers. One of all is an array."""
    template, leaves = taken_apart(form, len(leading))
    parts = (each[:2] if isinstance(each, Arrays) else [each] for each in (*leading, *leaves))
    columns = [column for part in parts for column in part]
    matrix = np.empty(
        (max([getattr(each, "size", 1) for each in columns]), len(columns)), np.uint64
    )
    for number, column in enumerate(columns):
        matrix[:, number] = column % 2**64 if isinstance(column, int) else column
    return template, matrix.view(np.int64)


def form_of(template: Form, matrix: Numbers) -> Form:
    def read(node: Node, name: str, field: Field) -> Any:
        entries = matrix[:, field.position]
        if field.is_array:
            return Arrays(entries, matrix[:, field.position + 1], field.dtype)
        return entries

    return forms.map_trees(lambda tree: tree.with_leaves(read), template)


def by_template(matrices: Iterable[tuple[Form, Numbers]]) -> dict[Form, Numbers]:
    """The records of each distinct template."""
    found: dict[Form, list[Numbers]] = defaultdict(list)
    for template, matrix in matrices:
        found[template].append(matrix)
    return {template: np.concatenate(parts) for template, parts in found.items()}


def merged(batches: Iterable[Batch]) -> list[Batch]:
    """Batches of trees, as one for each template.

    A slice of all rows gives the template the offsets that any other slice will need.
    """
    trees = (Batch(tree.sliced(0, tree.num_rows), rows) for tree, rows in batches if len(rows))
    found = by_template(matrix_of(*each) for each in trees)
    return [Batch(form_of(template, matrix), matrix[:, 0]) for template, matrix in found.items()]


def distinct(matrix: Numbers) -> tuple[Numbers, Numbers]:
    """The first of each distinct record, in the order given; and which of those each record is."""
    whole = np.ascontiguousarray(matrix).view(f"V{matrix[0].nbytes}")[:, 0]
    _, firsts, which = np.unique(whole, return_index=True, return_inverse=True)
    return np.sort(firsts), firsts.argsort().argsort()[which]
