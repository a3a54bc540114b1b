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
from gpucoop.runtime.device import Device, Step
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import ArrayView, Layout, layout_from_bytes, layout_of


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
        self._again: dict[Device, tuple[list[Layout], list[Step], _Plan]] = {}

    def decode(self, out: Any, stream: Any, provider: str | None) -> Decoded:
        is_plain = out is None and stream is None and provider is None
        if is_plain and self._again:
            device = device_for(self._rows.source.borrowed[:1])
            if (again := self._again.get(device)) and (results := device.run_again(*again)):
                return self._decoded(*results)
        given, device = self._checked(out, provider)
        plan = self._plans.get((device, provider)) or self._plan(device, provider, given, stream)
        with device.call(given, stream, keeping=plan) as call:
            made = [
                call.allocate(each.shape, each.element)
                for each in self._layouts(plan)[len(given) :]
            ]
            _write(Runner(device, call), plan, *given, *made)
            results = [out] * len(given) + list(map(call.export, made))
        if is_plain and len(plan.words) == 1:
            steps = [each.step(device) for each in plan.words[0]]
            self._again[device] = self._layouts(plan), steps, plan
        note_change(out)
        return self._decoded(*results)

    def _decoded(self, values: Any, validity: Any = None) -> Decoded:
        return Decoded(values, validity, self._rows.source.type)

    def _layouts(self, plan: _Plan) -> list[Layout]:
        """Of the values, and of the validity if there is one."""
        values = layout_of(self._rows.source.type.dtype, self._shape)
        return [values, *[layout_of(np.bool_, self._shape[:1])] * plan.has_validity]

    def explain(self, out: Any, stream: Any, provider: str | None) -> Explanation:
        """It has to put the chunks on the device, whose addresses its tables hold."""
        given, device = self._checked(out, provider)
        plan = self._plans.get((device, provider)) or self._plan(device, provider, given, stream)
        made = [ArrayView.of(0, layout, 0) for layout in self._layouts(plan)[len(given) :]]
        _write(rehearsal := Rehearsal(device), plan, *given, *made)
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


def _require_room(device: Device, size: int, thing: str) -> None:
    if size > device.total_bytes:
        raise InvalidValueError(
            f"{thing} would take {size:,} bytes, and the device has {device.total_bytes:,}"
        )


def _write(
    runner: Runner, plan: _Plan, values: ArrayView, validity: ArrayView | None = None
) -> None:
    for word, group in enumerate(plan.words):
        final = values if len(plan.words) == 1 else _word_of(values, word)
        is_direct = (
            runner.device.holds(final)
            and final.strides == (1,)
            and not final.pointer % final.layout.element.itemsize
        )
        target = final if is_direct else runner.allocate(final.shape, final.layout.element)
        for launch in group:
            runner.run(launch.kind, [*[target, validity][: launch.results], *launch.arguments])
        if not is_direct:
            copy_views(runner, final, target)


def _word_of(values: ArrayView, word: int) -> ArrayView:
    (pitch, step), element = values.layout.byte_strides, values.layout.element
    return values.at(
        values.pointer + word * step, layout_from_bytes(element, values.shape[:1], (pitch,))
    )
