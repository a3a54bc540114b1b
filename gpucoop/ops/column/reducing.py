"""`Column.sum` and its kin: a `codec.reduce` for each tree, whose totals are put together here."""

from dataclasses import replace
from decimal import Context
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.dialects.codec.decoding import ReduceOp
from gpucoop.errors import InvalidTypeError
from gpucoop.formats.literals import python_value
from gpucoop.formats.types import ColumnType
from gpucoop.jit.explain import Explanation, Rehearsal
from gpucoop.jit.library import require_provider
from gpucoop.ops.column.endings import Reducing
from gpucoop.ops.column.launches import Launch
from gpucoop.ops.column.plans import Plans, trees_of
from gpucoop.runtime.device import Device, Query

_COUNT_BYTES, _ANSWER_BYTES = 8, 24
"""A launch answers with a count, and then a total of up to 128 bits."""
_MEAN_DIGITS = 17
"""Those that a mean has beyond the digits of its decimals."""


class _Step(NamedTuple):
    launch: Launch
    word: int
    offset: int
    """Of its part of the answer."""
    element: np.dtype[Any]
    is_exact: bool

    @property
    def offsets(self) -> tuple[int, int]:
        return self.offset, self.offset + _COUNT_BYTES

    def count(self, answer: bytes) -> int:
        return int.from_bytes(answer[self.offset : self.offset + _COUNT_BYTES], "little")

    def total(self, answer: bytes) -> Any:
        total = answer[self.offset + _COUNT_BYTES : self.offset + _ANSWER_BYTES]
        if not self.is_exact:
            return np.frombuffer(total, self.element, 1).item()
        return int.from_bytes(total, "little", signed=self.element.kind == "i") << 64 * self.word


class Reducer:
    def __init__(self, plans: Plans) -> None:
        self._plans, self._rows = plans, plans.rows
        self._ready: dict[tuple[Device, str, str | None], tuple[list[_Step], list[Query]]] = {}

    def reduce(self, method: str, stream: Any, provider: str | None) -> Any:
        require_provider(provider, ReduceOp.name)
        if (key := (device := self._plans.device(), method, provider)) not in self._ready:
            steps = self._steps(device, method, stream, provider)
            self._ready[key] = steps, [_query(step, device) for step in steps]
        steps, queries = self._ready[key]
        if not steps:
            return self._rows.length if method == "count" else None
        answer = device.answer(queries, len(steps) * _ANSWER_BYTES, stream)
        return _outcome(method, self._rows.source.type, steps, answer)

    def explain(self, method: str, stream: Any, provider: str | None) -> Explanation:
        require_provider(provider, ReduceOp.name)
        rehearsal = Rehearsal(device := self._plans.device())
        launches = [step.launch for step in self._steps(device, method, stream, provider)]
        for launch in launches:
            rehearsal.run(launch.kind, [(0,), (0,), *launch.arguments])
        trees = trees_of(launches, rehearsal)
        return replace(rehearsal.explanation(ReduceOp.name, prefer="staged"), trees=trees)

    def _steps(self, device: Device, method: str, stream: Any, provider: str | None) -> list[_Step]:
        """There are none if the result is known without them."""
        type_ = self._rows.source.type
        steps: list[_Step] = []
        if method == "sum" and type_.unit is not None:
            raise InvalidTypeError(f"a {type_.kind} has a min, a max and a mean, but no sum")
        if method == "count" and not self._rows.has_nulls():
            return []
        words = self._plans.get(device, provider, (), stream).words
        for word, launches in enumerate(words[:1] if method == "count" else words):
            dtype = type_.dtype if word == type_.words - 1 else dtypes.uint64
            ending = _ending(method, dtype)
            element = np.dtype(ending.total_dtype(dtype))
            is_exact = ending.operator == "sum" and not dtype.is_float
            for launch in (each.feeding(ending) for each in launches):
                steps.append(_Step(launch, word, len(steps) * _ANSWER_BYTES, element, is_exact))
        return steps


def _query(step: _Step, device: Device) -> Query:
    return Query(step.launch.step(device).program, step.offsets, step.launch.arguments)


def _ending(method: str, dtype: DType) -> Reducing:
    if method == "count":
        return Reducing("count")
    if dtype.is_float:
        return Reducing({"min": "fmin", "max": "fmax"}.get(method, "sum"))
    return Reducing("sum" if method == "mean" else method, not dtype.is_signed)


def _outcome(method: str, type_: ColumnType, steps: list[_Step], answer: bytes) -> Any:
    count = sum(step.count(answer) for step in steps if step.word == 0)
    if method == "count" or not count:
        return count if method == "count" else None
    totals = [step.total(answer) for step in steps if step.count(answer)]
    if method in ("min", "max"):
        numbers = [each for each in totals if each == each] or totals
        return python_value(type_, (min if method == "min" else max)(numbers))
    total = sum(totals[1:], totals[0])
    if method == "mean":
        return _mean(type_, total, count)
    return python_value(type_, total)


def _mean(type_: ColumnType, total: Any, count: int) -> Any:
    if type_.kind == "decimal":
        context = Context(prec=(type_.precision or 0) + _MEAN_DIGITS)
        return context.divide(python_value(type_, total), count)
    return total / count if type_.unit is None else python_value(type_, total // count)
