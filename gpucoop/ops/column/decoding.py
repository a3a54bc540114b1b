"""`Column.decode`: checks its arguments, plans once for each device, and runs the plan."""

from dataclasses import replace
from itertools import chain
from typing import Any

from gpucoop.dialects.codec.decoding import DecodeOp
from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.jit.explain import Explanation, Rehearsal
from gpucoop.jit.library import Runner, require_provider
from gpucoop.ops.arguments import note_change, result_argument
from gpucoop.ops.column.decoded import Decoded
from gpucoop.ops.column.plans import Plan, Plans, require_room, trees_of
from gpucoop.runtime.device import Device, Step
from gpucoop.runtime.views import ArrayView


class Decoder:
    def __init__(self, plans: Plans) -> None:
        self._rows, self._plans = plans.rows, plans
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
        if (device := self._plans.device()) not in self._steps:
            return None
        plan = self._plans.get(device, None)
        return device.run_again(plan.results, self._steps[device], plan)

    def _decoded(self, values: Any, validity: Any = None) -> Decoded:
        return Decoded(values, validity, self._rows.source.type)

    def explain(self, out: Any, stream: Any, provider: str | None) -> Explanation:
        """It has to put the chunks on the device, whose addresses its tables hold."""
        given, device, plan = self._prepare(out, stream, provider)
        made = [ArrayView.of(0, layout, 0) for layout in plan.results[len(given) :]]
        plan.run(rehearsal := Rehearsal(device), *given, *made)
        trees = trees_of(chain(*plan.words), rehearsal)
        return replace(rehearsal.explanation(DecodeOp.name, prefer="staged"), trees=trees)

    def _prepare(
        self, out: Any, stream: Any, provider: Any
    ) -> tuple[list[ArrayView], Device, Plan]:
        require_provider(provider, DecodeOp.name)
        rows, type_ = self._rows, self._rows.source.type
        given = [] if out is None else [self._checked(out)]
        device = self._plans.device(given)
        if not given:
            require_room(device, rows.length * type_.words * type_.dtype.itemsize, "its values")
        return given, device, self._plans.get(device, provider, given, stream)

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
