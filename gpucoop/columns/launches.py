"""Lists some chunks in a table of chunks for each distinct tree."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.lazy import host, lang
from gpucoop.columns.batches import Batch, distinct, form_of, matrix_of, merged, selected
from gpucoop.columns.uploads import require_room, uploaded
from gpucoop.encodings import dictionaries
from gpucoop.encodings.base import Column, Slice
from gpucoop.encodings.chunks import Chunks
from gpucoop.encodings.lookups import Dictionary
from gpucoop.formats.alike import Numbers, counting, starts_of
from gpucoop.jit.arguments import PYTHON_INTEGER, Classified, Const, ScalarKind
from gpucoop.jit.lazy import codec_ir
from gpucoop.jit.routine import Routine
from gpucoop.runtime.calls import Call
from gpucoop.runtime.views import ArrayKind, ArrayView

_FEWEST_VALUES = 512
_FEW_TO_STAGE, _MOST_STAGED_FOR_A_ROW = 2**16, 4
_PIECE_ROWS = 8192
_TEXT_OF_A_BLOCK = 2**16
"""In codes or bytes: enough to pay for putting its tokens in shared memory."""


class Table(NamedTuple):
    """The operands of a `codec.chunks`."""

    records: Any
    length: int
    longest: int


class Launch(NamedTuple):
    """The chunks that share a tree, which one op takes."""

    template: Column
    chunks: int
    tables: Classified
    """The tables as an argument of a program, where they are a `codec.chunks`."""

    def decode(
        self, call: Call, values: ArrayView, valid: ArrayView | None, provider: str | None
    ) -> None:
        """Decode into contiguous arrays. Nothing else of them is compiled in."""
        flags = valid and Classified(ArrayKind(dtypes.bool, (1,)), [valid])
        row = Classified(ArrayKind(self.template.dtype, (1,)), [values])
        _decode.run(call, row, flags, self.tables, provider)

    def decode_text(self, call: Call, offsets: ArrayView, data: ArrayView) -> None:
        kinds = ArrayKind(dtypes.int64, (1,)), ArrayKind(dtypes.uint8, (1,))
        _decode_text.run(call, *map(Classified, kinds, ([offsets], [data])), self.tables)


@Routine
def _decode(values: Any, validity: Any, column: Any, provider: Const) -> None:
    tree = codec_ir.emit_tree(column)
    host.op("codec.decode", column=tree, values=values, valid=validity, provider=provider)


@Routine
def _decode_text(offsets: Any, data: Any, column: Any) -> None:
    host.op("codec.decode_text", column=codec_ir.emit_tree(column), offsets=offsets, data=data)


def launches_for(
    batches: Iterable[Batch], length: int, call: Call, provider: str | None
) -> list[Launch]:
    """For batches of trees that make up a column of this length."""
    return [launch_of(batch, length, call, provider) for batch in merged(batches)]


def text_launches_for(batches: Iterable[Batch], length: int, call: Call) -> list[Launch]:
    """A block writes each chunk, so they are cut by the work that they take."""
    launches = []
    for text, rows in merged(batches):
        share = text.source.work * (text.length / np.maximum(text.source.num_rows, 1))
        most = -(-text.length // (share // _TEXT_OF_A_BLOCK + 1).astype(np.int64))
        template, table = _table(*_in_pieces(text, rows, np.maximum(most, 1)), length)
        launches.append(_launch(template, len(rows), [table], call))
    return launches


def launch_of(chunks: Batch, length: int, call: Call, provider: str | None) -> Launch:
    """A forced provider gets the tables that it can take."""
    batch, rows = chunks
    batch, staged = _with_bounds(batch), list[Table]()
    if provider != "fused" and (provider or dictionaries.left_out(batch)):
        batch, staged = _with_own_tables(batch, provider)
    require_room(call.device, sum(8 * each.length for each in staged), "what it stages")
    template, table = _table(*_evened(batch, rows), length)
    return _launch(template, len(rows), [table, *staged], call)


def _launch(template: Column, chunks: int, tables: list[Table], call: Call) -> Launch:
    kind = _kind(template, tuple(each.records.shape[1] for each in tables))
    values = [part for each in tables for part in (uploaded(each.records, call), *each[1:])]
    return Launch(template, chunks, Classified(kind, values))


def _evened(batch: Column, rows: Numbers) -> Batch:
    """Each record gets blocks for the longest, so very long chunks are cut up."""
    most = -(-2 * (int(batch.num_rows.sum()) // len(rows) + 1) // _PIECE_ROWS) * _PIECE_ROWS
    if batch.num_rows.max() <= most:
        return Batch(batch, rows)
    return _in_pieces(batch, rows, np.full_like(rows, most))


def _in_pieces(batch: Column, rows: Numbers, most: Numbers) -> Batch:
    chunks, places = counting(-(-batch.num_rows // most))
    starts = places * most[chunks]
    lengths = np.minimum(batch.num_rows[chunks] - starts, most[chunks])
    return Batch(selected(batch, chunks).sliced(starts, lengths), rows[chunks] + starts)


def _table(batch: Column, rows: Numbers, length: int) -> tuple[Column, Table]:
    template, records = matrix_of(batch, rows)
    return template, Table(records, length, int(batch.num_rows.max()))


def _with_bounds(batch: Column) -> Column:
    """The batch with `at_most` on its dictionaries: a power of two, so that few kernels serve."""
    changes: dict[str, Any] = {name: _with_bounds(child) for name, child in batch.inputs().items()}
    if isinstance(batch, Dictionary) and batch.values.is_encoded:
        most = max(int(batch.values.num_rows.max()), _FEWEST_VALUES)
        changes["at_most"] = 1 << (most - 1).bit_length()
    return batch.changed(changes)


def _with_own_tables(batch: Column, provider: str | None) -> tuple[Column, list[Table]]:
    """Gives what is to be staged a table of its own, with what chunks share in it once."""
    too_large, tables = [each.values for each in dictionaries.left_out(batch)], []
    rows = None if provider else int(batch.num_rows.sum())

    def stage(lookup: Column) -> Column:
        if not (lookup.is_encoded if provider else any(lookup is x for x in too_large)):
            return lookup
        if not (found := worth_staging(lookup, rows)):
            return lookup
        parts, which = found
        lengths = parts.num_rows
        starts, total = starts_of(lengths), sum(lengths.tolist())
        template, table = _table(*_evened(_with_bounds(parts.sliced(0, lengths)), starts), total)
        tables.append(table)
        chunks = Chunks(lookup.dtype, None, None, None, template)
        return Slice(lookup.dtype, chunks, starts[which], lengths[which])

    return _with_rare_reads_marked(_with_lookups(batch, stage)), tables


def _with_rare_reads_marked(batch: Column) -> Column:
    """A large dictionary that is still encoded has more values than its rows will look up."""
    large = dictionaries.left_out(batch)

    def marked(node: Any) -> Any:
        changes: dict[str, Any] = {name: marked(child) for name, child in node.inputs().items()}
        if any(node is each for each in large) and not _is_staged(node.values):
            changes["rarely_read"] = True
        return node.changed(changes)

    result: Column = marked(batch)
    return result


def _is_staged(lookup: Column) -> bool:
    return isinstance(getattr(lookup, "source", None), Chunks)


def worth_staging(lookup: Column, rows: int | None) -> tuple[Column, Numbers] | None:
    """A lookup's distinct chunks, and which each is. None if so few rows had better not stage."""
    template, records = matrix_of(lookup)
    firsts, which = distinct(records)
    parts = form_of(template, records[firsts])
    most = math.inf if rows is None else _FEW_TO_STAGE + _MOST_STAGED_FOR_A_ROW * rows
    return (parts, which) if sum(parts.num_rows.tolist()) <= most else None


def _with_lookups(node: Any, change: Callable[[Column], Column]) -> Any:
    """Changes each child that the column's own rows look something up in, in a fixed order."""
    changes = {
        name: change(child) if name in node.lookups else _with_lookups(child, change)
        for name, child in node.children().items()
    }
    if isinstance(node, Dictionary) and changes["values"] is not node.values:
        changes["at_most"] = None
    return node.changed(changes)


@dataclass(frozen=True, eq=False)
class _Kind:
    """The kind of a launch's tables. There is one object for each, since a tree is slow to hash."""

    template: Column
    widths: tuple[int, ...]
    """The width of the records of each table."""

    @property
    def parts(self) -> list[ArrayKind | ScalarKind]:
        tables = (ArrayKind(dtypes.int64, (width, 1), is_disjoint=True) for width in self.widths)
        return [part for table in tables for part in (table, PYTHON_INTEGER, PYTHON_INTEGER)]

    def assembled(self, parts: list[Any]) -> Column:
        remaining = iter(parts)

        def operands() -> dict[str, Any]:
            table, *sizes = (next(remaining) for _ in Table._fields)
            # As `index` values from here, since no cast may stand in the region of a chunk.
            length, longest = (lang.from_index(lang.to_index(each)) for each in sizes)
            return {"table": table, "length": length, "longest": longest}

        def with_table(lookup: Any) -> Any:
            is_staged = _is_staged(lookup)
            return (
                replace(lookup, source=replace(lookup.source, **operands()))
                if is_staged
                else lookup
            )

        own = operands()
        return Chunks(self.template.dtype, chunk=_with_lookups(self.template, with_table), **own)


_kind = cache(_Kind)
