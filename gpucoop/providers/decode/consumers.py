"""The host ops that go through every row of a column."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from gpucoop.builder import host
from gpucoop.builder.arrays import array_of
from gpucoop.dialects.codec.decoding import DecodeOp, ReduceOp
from gpucoop.encodings.base import Column
from gpucoop.encodings.ir import tree_of
from gpucoop.providers.decode import kernel, reduction
from gpucoop.providers.provider import configuration_of

Consumer: TypeAlias = DecodeOp | ReduceOp


def checked(op: Consumer) -> tuple[Column, Callable[[Column], None]]:
    """The op's column, and what launches the op's work on it or on an equal one."""
    (column := tree_of(op.column)).check_tree(host.require)
    if isinstance(op, ReduceOp):
        return column, partial(reduction.launch, op=op)
    values, valid = array_of(op.values), None if op.valid is None else array_of(op.valid)
    for name, array in (("values", values), ("validity", valid)):
        if array is not None:
            length, given = column.num_rows, array.shape[0]
            message = "a column of ", length, f" rows needs as many for its {name}; got ", given
            host.require(length == given, *message)
    return column, partial(kernel.launch, values=values, valid=valid, config=configuration_of(op))
