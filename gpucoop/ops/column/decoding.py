"""`Column.decode`: checks its arguments, plans once for each device, and runs the plan."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder.codec import trees
from gpucoop.builder.codec.outline import outline
from gpucoop.dialects.codec.decoding import DecodeOp
from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.jit.explain import Explanation, Rehearsal
from gpucoop.jit.library import Runner, require_provider
from gpucoop.ops.arguments import note_change, result_argument
from gpucoop.ops.column import launches
from gpucoop.ops.column.decoded import Decoded
from gpucoop.ops.column.launches import Launch
from gpucoop.ops.column.placement import place, uploaded
from gpucoop.ops.column.sources import Rows, Span
from gpucoop.ops.copy import copy_views
from gpucoop.runtime.device import Device
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import ArrayView, layout_from_bytes, layout_of


class _Plan(NamedTuple):
    words: list[list[Launch]]
    """What decodes each word of the values."""
    has_validity: bool
    spans: list[list[Span]]
    """They keep the chunks on the device."""


class Decoder:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._plans: dict[tuple[Device, str | None], _Plan] = {}

    def decode(self, out: Any, stream: Any, provider: str | None) -> Decoded:
        given, device = self._checked(out, provider)
        plan = self._plans.get((device, provider)) or self._plan(device, provider, given, stream)
        with device.call(given, stream, keeping=plan) as call:
            values, validity = self._run(Runner(device, call), plan, given)
            values = call.export(values) if out is None else out
            validity = validity and call.export(validity)
        note_change(out)
        return Decoded(values, validity, self._rows.source.type)

    def explain(self, out: Any, stream: Any, provider: str | None) -> Explanation:
        """It has to put the chunks on the device, whose addresses its tables hold."""
        given, device = self._checked(out, provider)
        plan = self._plans.get((device, provider)) or self._plan(device, provider, given, stream)
        rehearsal, type_ = Rehearsal(device), self._rows.source.type
        results = given or [ArrayView.of(0, layout_of(type_.dtype, self._shape), 0)]
        validity = (
            results[0].at(0, layout_of(np.bool_, self._shape[:1])) if plan.has_validity else None
        )
        _write(rehearsal, plan, results[0], validity)
        counts: Counter[str] = Counter()
        for launch in (each for word in plan.words for each in word):
            counts[f"{rehearsal.provider_of(launch.kind)}: {outline(launch.kind.form)}"] += (
                launch.chunks
            )
        return replace(rehearsal.explanation(DecodeOp.name, prefer="staged"), trees=dict(counts))

    @property
    def _shape(self) -> tuple[int, ...]:
        words = self._rows.source.type.words
        return (self._rows.length,) if words == 1 else (self._rows.length, words)

    def _checked(self, out: Any, provider: Any) -> tuple[list[ArrayView], Device]:
        require_provider(provider, DecodeOp.name)
        type_, shape = self._rows.source.type, self._shape
        given = [] if out is None else [result_argument(out, "out", "decode")]
        for view in given:
            if view.layout.element != type_.dtype.dtype:
                raise InvalidTypeError(
                    f"for {type_}, out is of {type_.dtype}; got {view.layout.element}"
                )
            if view.shape != shape:
                raise InvalidValueError(f"out has the shape {shape}; got {view.shape}")
            if any(view.meets(array) for array in self._rows.source.borrowed):
                raise InvalidValueError("out overlaps an array that the column is made of")
        device = device_for(given + self._rows.source.borrowed[:1])
        if not given:
            _require_room(
                device, self._rows.length * type_.words * type_.dtype.itemsize, "its values"
            )
        return given, device

    def _plan(
        self, device: Device, provider: str | None, given: list[ArrayView], stream: Any
    ) -> _Plan:
        with device.call(given, stream, keeping=self) as call:
            if call.is_captured():
                raise InvalidValueError(
                    "decode a column or a slice once before a CUDA graph captures that"
                )
        spans = [self._rows.spans(word) for word in range(self._rows.source.type.words)]
        place((span.chunk for word in spans for span in word), device)
        forms = {id(span.chunk.form): span.chunk.form for span in spans[0]}
        has_validity = any(map(trees.has_nulls, forms.values()))
        words = [
            launches.plan(each, device, has_validity and n == 0, provider)
            for n, each in enumerate(spans)
        ]
        with device.call([], None, keeping=spans) as call:
            runner = Runner(device, call)
            for launch in (each for word in words for each in word):
                _require_room(
                    device, sum(8 * table.length for table in launch.tables[1:]), "what it stages"
                )
                launch.tables[:] = [
                    table._replace(records=uploaded(view_of(table.records), runner))
                    for table in launch.tables
                ]
        return self._plans.setdefault((device, provider), _Plan(words, has_validity, spans))

    def _run(self, runner: Runner, plan: _Plan, given: list[ArrayView]) -> tuple[Any, Any]:
        values = given[0] if given else runner.allocate(self._shape, self._rows.source.type.dtype)
        validity = runner.allocate(values.shape[:1], np.bool_) if plan.has_validity else None
        _write(runner, plan, values, validity)
        return values, validity


def _require_room(device: Device, size: int, thing: str) -> None:
    if size > device.total_bytes:
        raise InvalidValueError(
            f"{thing} would take {size:,} bytes, and the device has {device.total_bytes:,}"
        )


def _write(runner: Runner, plan: _Plan, values: ArrayView, validity: ArrayView | None) -> None:
    for word, group in enumerate(plan.words):
        final = values if len(plan.words) == 1 else _word_of(values, word)
        is_direct = (
            runner.device.holds(final)
            and final.strides == (1,)
            and not final.pointer % final.layout.element.itemsize
        )
        target = final if is_direct else runner.allocate(final.shape, final.layout.element)
        for kind, tables, _ in group:
            results = [target, validity] if kind.has_validity else [target]
            runner.run(kind, [*results, *(part for table in tables for part in table)])
        if not is_direct:
            copy_views(runner, final, target)


def _word_of(values: ArrayView, word: int) -> ArrayView:
    (pitch, step), element = values.layout.byte_strides, values.layout.element
    return values.at(
        values.pointer + word * step, layout_from_bytes(element, values.shape[:1], (pitch,))
    )
