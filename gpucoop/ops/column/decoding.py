"""`Column.decode`: checks its arguments, plans once for each device, and runs the plan."""

from collections import Counter
from dataclasses import replace
from typing import Any

from gpucoop.builder.codec.outline import outline
from gpucoop.dialects.codec.decoding import DecodeOp
from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.jit.explain import Explanation, Rehearsal
from gpucoop.jit.library import Runner, require_provider
from gpucoop.ops.arguments import note_change, result_argument
from gpucoop.ops.column.decoded import Decoded
from gpucoop.ops.column.plans import Plan, require_room
from gpucoop.ops.column.sources import Rows
from gpucoop.runtime.device import Device, Step
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import ArrayView


class Decoder:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._plans: dict[tuple[Device, str | None], Plan] = {}
        self._steps: dict[Device, list[Step]] = {}
        """Of the calls without arguments that have been made."""

    def decode(self, out: Any, stream: Any, provider: str | None) -> Decoded:
        is_plain = out is None and stream is None and provider is None
        if is_plain and self._steps and (results := self._again()):
            return self._decoded(*results)
        given, device, plan = self._prepare(out, stream, provider)
        with device.call(given, stream, keeping=plan) as call:
            made = list(map(call.allocate_result, plan.results[len(given) :]))
            plan.run(Runner(device, call), *given, *made)
            results = [out] * len(given) + list(map(call.export, made))
        if is_plain and len(plan.words) == 1:
            self._steps[device] = [launch.step(device) for launch in plan.words[0]]
        note_change(out)
        return self._decoded(*results)

    def _again(self) -> list[Any] | None:
        if (device := device_for(self._rows.source.borrowed[:1])) not in self._steps:
            return None
        plan = self._plans[device, None]
        return device.run_again(plan.results, self._steps[device], plan)

    def _decoded(self, values: Any, validity: Any = None) -> Decoded:
        return Decoded(values, validity, self._rows.source.type)

    def explain(self, out: Any, stream: Any, provider: str | None) -> Explanation:
        """It has to put the chunks on the device, whose addresses its tables hold."""
        given, device, plan = self._prepare(out, stream, provider)
        made = [ArrayView.of(0, layout, 0) for layout in plan.results[len(given) :]]
        plan.run(rehearsal := Rehearsal(device), *given, *made)
        counts: Counter[str] = Counter()
        for kind, _, chunks in (launch for word in plan.words for launch in word):
            counts[f"{rehearsal.provider_of(kind)}: {outline(kind.form)}"] += chunks
        return replace(rehearsal.explanation(DecodeOp.name, prefer="staged"), trees=dict(counts))

    def _prepare(
        self, out: Any, stream: Any, provider: Any
    ) -> tuple[list[ArrayView], Device, Plan]:
        require_provider(provider, DecodeOp.name)
        rows, type_ = self._rows, self._rows.source.type
        given = [] if out is None else [self._checked(out)]
        device = device_for(given + rows.source.borrowed[:1])
        if not given:
            require_room(device, rows.length * type_.words * type_.dtype.itemsize, "its values")
        if (device, provider) not in self._plans:
            with device.call(given, stream, keeping=rows) as call:
                if call.is_captured():
                    raise InvalidValueError(
                        "decode a column or a slice once before a CUDA graph captures that"
                    )
            self._plans.setdefault((device, provider), Plan.of(rows, device, provider))
        return given, device, self._plans[device, provider]

    def _checked(self, out: Any) -> ArrayView:
        view, source = result_argument(out, "out", "decode"), self._rows.source
        if (element := view.layout.element) != source.type.dtype.dtype:
            raise InvalidTypeError(
                f"for {source.type}, out is of {source.type.dtype}; got {element}"
            )
        if view.shape != self._rows.shape:
            raise InvalidValueError(f"out has the shape {self._rows.shape}; got {view.shape}")
        if any(map(view.meets, source.borrowed)):
            raise InvalidValueError("out overlaps an array that the column is made of")
        return view
