"""Decodes what a tree looks rows up in to workspace first, and then the rest in one kernel."""

from dataclasses import replace
from typing import Any

from xdsl.ir import SSAValue

from gpucoop.builder import dtypes, host
from gpucoop.encodings.base import Column
from gpucoop.encodings.chunks import Chunks
from gpucoop.encodings.nodes import Node
from gpucoop.encodings.sources import plain_column
from gpucoop.providers.decode import kernel
from gpucoop.providers.decode.consumers import Consumer, checked
from gpucoop.providers.provider import Provider
from gpucoop.target import Target


class Staged(Provider[Consumer]):
    name = "staged"

    def why_unsupported(self, op: Consumer, target: Target) -> str | None:
        return None

    def emit(self, op: Consumer, target: Target) -> list[SSAValue]:
        column, launch = checked(op)
        launch(_with_stages(column))
        return []


def _with_stages(column: Column) -> Column:
    """The tree with its lookups decoded. Of a chunk's, the host can see only other tables."""
    if isinstance(column, Chunks):
        return replace(column, chunk=column.chunk.rewritten(_without_table))
    return column.rewritten(lambda node: _with_plain_lookups(_without_table(node)))


def _without_table(node: Node) -> Node:
    return _materialized(_with_stages(node)) if isinstance(node, Chunks) else node


def _with_plain_lookups(node: Node) -> Node:
    children = {name: getattr(node, name) for name in node.lookups}
    encoded = {name: child for name, child in children.items() if child.is_encoded}
    changes: dict[str, Any] = {name: _materialized(child) for name, child in encoded.items()}
    return replace(node, **changes)


def _materialized(column: Column) -> Column:
    shape = [column.num_rows]
    values = host.allocate(shape, column.dtype)
    valid = host.allocate(shape, dtypes.bool) if column.has_nulls else None
    kernel.launch(column, values, valid, {})
    return plain_column(values, valid)
