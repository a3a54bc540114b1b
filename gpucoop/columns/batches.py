"""Chunks of one template as one tree, whose numbers are arrays with an entry for each chunk.

So a rewrite of thousands of chunks is one rewrite. A batch's records are the rows of a matrix.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpucoop.builder.dtypes import DType
from gpucoop.encodings import records
from gpucoop.encodings.base import Column
from gpucoop.encodings.nodes import Field, Node

Numbers: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]


class Arrays(NamedTuple):
    """An array on the device for each chunk."""

    addresses: Numbers
    lengths: Numbers
    dtype: DType

    @property
    def shape(self) -> tuple[Numbers]:
        return (self.lengths,)


def batch_of(template: Column, matrix: Numbers) -> Column:
    def read(node: Node, name: str, field: Field) -> Any:
        entries = matrix[:, field.position]
        return (
            Arrays(entries, matrix[:, field.position + 1], field.dtype)
            if field.is_array
            else entries
        )

    return template.with_leaves(read)


def matrix_of(batch: Column, *leading: Numbers | int) -> tuple[Column, Numbers]:
    """The template and the records, which start with the given numbers."""
    template, leaves = records.taken_apart(batch, len(leading))
    columns = [
        part for leaf in leaves for part in (leaf[:2] if isinstance(leaf, Arrays) else [leaf])
    ]
    return template, np.stack(np.broadcast_arrays(*leading, *columns), axis=1)


def selected(batch: Column, chunks: Numbers) -> Column:
    template, matrix = matrix_of(batch)
    return batch_of(template, matrix[chunks])


def distinct(matrix: Numbers) -> tuple[Numbers, Numbers]:
    """The records without repeats, and which of those each record is."""
    unique, which = np.unique(matrix, axis=0, return_inverse=True)
    return unique, which.ravel()


def starts_of(lengths: Numbers) -> Numbers:
    return np.cumsum(lengths) - lengths
