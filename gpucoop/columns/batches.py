"""Chunks of one form as one tree, each of whose numbers is an array with an entry for each chunk.

So a rewrite of thousands of chunks is one rewrite. A batch's records are the rows of a matrix.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpucoop.builder.codec import records, trees
from gpucoop.builder.codec.trees import Column, Field, Node
from gpucoop.builder.dtypes import DType

Numbers: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]


class Arrays(NamedTuple):
    """An array on the device for each chunk."""

    addresses: Numbers
    lengths: Numbers
    dtype: DType

    @property
    def shape(self) -> tuple[Numbers]:
        return (self.lengths,)


def batch_of(form: Column, matrix: Numbers) -> Column:
    def read(node: Node, name: str, field: Field) -> Any:
        entries = matrix[:, field.position]
        return (
            Arrays(entries, matrix[:, field.position + 1], field.dtype)
            if field.is_array
            else entries
        )

    return trees.with_leaves(form, read)


def matrix_of(batch: Column, *leading: Numbers | int) -> tuple[Column, Numbers]:
    """The form and the records, which start with the given numbers."""
    form, leaves = records.taken_apart(batch, len(leading))
    columns = [
        part for leaf in leaves for part in (leaf[:2] if isinstance(leaf, Arrays) else [leaf])
    ]
    return form, np.stack(np.broadcast_arrays(*leading, *columns), axis=1)


def selected(batch: Column, chunks: Numbers) -> Column:
    form, matrix = matrix_of(batch)
    return batch_of(form, matrix[chunks])


def distinct(matrix: Numbers) -> tuple[Numbers, Numbers]:
    """The records without repeats, and which of those each record is."""
    unique, which = np.unique(matrix, axis=0, return_inverse=True)
    return unique, which.ravel()


def starts_of(lengths: Numbers) -> Numbers:
    return np.cumsum(lengths) - lengths
