"""Plans the decoding of some spans: a program and a table of chunks for each distinct tree."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, StringAttr
from xdsl.ir import Attribute, SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import array_of
from gpucoop.builder.codec import trees
from gpucoop.builder.codec.trees import Column, length_of
from gpucoop.builder.values import number_of
from gpucoop.dialects import types
from gpucoop.dialects.facts import Facts, set_argument_facts
from gpucoop.jit.library import compiled, host_function
from gpucoop.ops.column.batches import Numbers, batch_of, distinct, matrix_of, selected, starts_of
from gpucoop.ops.column.endings import Decoding, Ending
from gpucoop.ops.column.sources import Span
from gpucoop.providers.decode import dictionaries
from gpucoop.runtime.device import Device, Step

_FEWEST_VALUES = 512
_FEW_TO_STAGE, _MOST_STAGED_FOR_A_ROW = 2**16, 4
_PIECE_ROWS = 8192


class Table(NamedTuple):
    """The operands of a `codec.chunks`."""

    records: Any
    length: int
    longest: int


class Launch(NamedTuple):
    kind: "Kind"
    tables: list[Table]
    """The column's own, and then that of each part which is staged."""
    chunks: int

    @property
    def results(self) -> int:
        return len(self.kind.results)

    def feeding(self, ending: Ending) -> "Launch":
        """The same chunks, for another op."""
        kind = self.kind
        return self._replace(kind=_kind(kind.form, kind.widths, ending, kind.provider))

    @property
    def arguments(self) -> list[Any]:
        """Those of its program, after the results."""
        return [part for table in self.tables for part in table]

    def step(self, device: Device) -> Step:
        return Step(device.load(compiled(self.kind, device)), self.results, self.arguments)


def launches_for(
    spans: Sequence[Span], device: Device, has_validity: bool, provider: str | None
) -> Iterator[Launch]:
    length = sum(span.length for span in spans)
    for batch, rows in batches_of(spans, device):
        yield launch_of(batch, rows, length, has_validity, provider)


def batches_of(spans: Sequence[Span], device: Device) -> Iterator[tuple[Column, Numbers]]:
    """The spans of each form, and the rows at which they start. The chunks have been placed."""
    starts, lengths = np.array([span[1:] for span in spans], np.int64).reshape(-1, 2).T
    records, rows = [span.chunk.records[device] for span in spans], starts_of(lengths)
    by_form: dict[int, list[int]] = defaultdict(list)
    for number, record in enumerate(records):
        by_form[id(record.form)].append(number)
    for numbers in by_form.values():
        batch = batch_of(records[numbers[0]].form, np.array([records[n].entries for n in numbers]))
        yield trees.sliced(batch, starts[numbers], lengths[numbers]), rows[numbers]


def launch_of(
    batch: Column, rows: Numbers, length: int, has_validity: bool, provider: str | None
) -> Launch:
    batch = _with_bounds(batch)
    batch, staged = (batch, []) if provider == "fused" else _with_own_tables(batch, provider)
    forced = provider or ("fused" if not staged and dictionaries.left_out(batch) else None)
    form, table = _table(batch, rows, length)
    widths = tuple(each.records.shape[1] for each in (table, *staged))
    return Launch(_kind(form, widths, Decoding(has_validity), forced), [table, *staged], len(rows))


def _table(batch: Column, rows: Numbers, length: int) -> tuple[Column, Table]:
    """Every record gets blocks for the longest, so chunks far above the mean are cut up."""
    lengths = length_of(batch)
    most = -(-2 * int(lengths.mean() + 1) // _PIECE_ROWS) * _PIECE_ROWS
    if lengths.max() > most:
        counts = -(-lengths // most)
        chunks = np.repeat(np.arange(len(lengths)), counts)
        starts = (np.arange(len(chunks)) - starts_of(counts)[chunks]) * most
        batch = trees.sliced(
            selected(batch, chunks), starts, np.minimum(lengths[chunks] - starts, most)
        )
        rows = rows[chunks] + starts
    form, records = matrix_of(batch, rows)
    return form, Table(records, length, int(length_of(batch).max()))


def _with_bounds(batch: Column) -> Column:
    """Bounds are powers of two, so that few kernels serve."""
    changes: dict[str, Any] = {name: _with_bounds(child) for name, child in batch.inputs().items()}
    if isinstance(batch, trees.Dictionary) and trees.is_encoded(batch.values):
        most = max(int(length_of(batch.values).max()), _FEWEST_VALUES)
        changes["at_most"] = 1 << (most - 1).bit_length()
    return replace(batch, **changes)


def _with_own_tables(batch: Column, provider: str | None) -> tuple[Column, list[Table]]:
    """Gives what is to be staged a table of its own, with what chunks share in it once."""
    too_large, tables = [each.values for each in dictionaries.left_out(batch)], []
    rows = None if provider else int(length_of(batch).sum())

    def stage(lookup: Column) -> Column:
        if not (trees.is_encoded(lookup) if provider else any(lookup is x for x in too_large)):
            return lookup
        if not (found := worth_staging(lookup, rows)):
            return lookup
        parts, which = found
        lengths = length_of(parts)
        starts, total = starts_of(lengths), sum(lengths.tolist())
        form, table = _table(_with_bounds(trees.sliced(parts, 0, lengths)), starts, total)
        tables.append(table)
        chunks = trees.Chunks(lookup.dtype, None, None, None, form)
        return trees.Slice(lookup.dtype, chunks, starts[which], lengths[which])

    return _with_lookups(batch, stage), tables


def worth_staging(lookup: Column, rows: int | None) -> tuple[Column, Numbers] | None:
    """Its distinct chunks, and which each is. None if so few rows had better look up their own."""
    form, records = matrix_of(lookup)
    records, which = distinct(records)
    parts = batch_of(form, records)
    most = math.inf if rows is None else _FEW_TO_STAGE + _MOST_STAGED_FOR_A_ROW * rows
    return (parts, which) if sum(length_of(parts).tolist()) <= most else None


def _with_lookups(node: Any, change: Callable[[Column], Column]) -> Any:
    """Changes each child that the column's own rows look something up in, in a fixed order."""
    changes = {
        name: change(child) if name in node.lookups else _with_lookups(child, change)
        for name, child in node.children().items()
    }
    if isinstance(node, trees.Dictionary) and changes["values"] is not node.values:
        changes["at_most"] = None
    return replace(node, **changes)


@dataclass(frozen=True, eq=False)
class Kind:
    """There is one object for each, since hashing a tree would slow every call."""

    form: Column
    widths: tuple[int, ...]
    """Of the records of each table."""
    ending: Ending
    provider: str | None

    @cached_property
    def results(self) -> dict[str, Attribute]:
        return self.ending.results(self.form.dtype)

    def build(self) -> func.FuncOp:
        parameters = dict(self.results)
        for n, width in enumerate(self.widths):
            parameters[f"table{n}"] = types.array_type(dtypes.int64.ir_type, [None, width])
            parameters |= {f"length{n}": IndexType(), f"longest{n}": IndexType()}
        main = host_function(parameters, self._emit)
        set_argument_facts(main, [Facts(disjoint=name.startswith("table")) for name in parameters])
        return main

    def _emit(self, *given: SSAValue) -> None:
        results, arguments = given[: len(self.results)], iter(given[len(self.results) :])

        def operands() -> dict[str, Any]:
            table, length, longest = (next(arguments) for _ in Table._fields)
            return {
                "table": array_of(table),
                "length": number_of(length),
                "longest": number_of(longest),
            }

        def with_table(lookup: Any) -> Any:
            is_staged = isinstance(getattr(lookup, "source", None), trees.Chunks)
            return (
                replace(lookup, source=replace(lookup.source, **operands()))
                if is_staged
                else lookup
            )

        own = operands()
        column = trees.Chunks(self.form.dtype, chunk=_with_lookups(self.form, with_table), **own)
        op = self.ending.emit(column, *results)
        op.provider = None if self.provider is None else StringAttr(self.provider)


_kind = cache(Kind)
