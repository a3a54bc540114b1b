"""`Column.sum` and its kin: a `codec.reduce` for each tree, whose totals are put together here."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Context
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.dialects import types
from gpucoop.dialects.codec.decoding import ReduceOp
from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.formats.literals import python_value
from gpucoop.formats.types import ColumnType
from gpucoop.jit.explain import Explanation, Rehearsal
from gpucoop.jit.library import Runner, require_provider
from gpucoop.ops.column.consumers import Reducing
from gpucoop.ops.column.launches import Launch
from gpucoop.ops.column.plans import Plan, Plans, trees_of
from gpucoop.runtime.views import ArrayView, Layout, layout_of

_WORDS = 3
"""Of the result of a launch: the count, and a total of up to 128 bits."""
_COUNT = layout_of(np.int64, ())
_MEAN_DIGITS = 17
"""Those that a mean has beyond the digits of its decimals."""


class _Step(NamedTuple):
    launch: Launch
    word: int
    total: Layout


class Reducer:
    def __init__(self, plans: Plans) -> None:
        self._plans, self._source = plans, plans.rows.source
        self._steps: dict[tuple[int, str], list[_Step]] = {}

    def reduce(self, method: str, stream: Any, provider: str | None) -> Any:
        device, type_ = self._plans.device(), self._source.type
        plan = self._plan(method, stream, provider)
        if not self._plans.rows.length or (method == "count" and len(plan.results) == 1):
            return self._plans.rows.length if method == "count" else None
        steps = self._steps_of(plan, method)
        with device.call([], stream, keeping=plan) as call:
            if call.is_captured():
                raise InvalidValueError(
                    f"{method} waits for its result, so no graph can capture it"
                )
            results = call.allocate((len(steps), _WORDS), np.int64)
            _run(steps, Runner(device, call), results)
            exported = call.export(results)
        return _outcome(method, type_, steps, np.asarray(exported))

    def explain(self, method: str, stream: Any, provider: str | None) -> Explanation:
        plan = self._plan(method, stream, provider)
        if method == "count" and len(plan.results) == 1:
            return Explanation(None)
        steps, rehearsal = self._steps_of(plan, method), Rehearsal(self._plans.device())
        _run(steps, rehearsal, rehearsal.allocate((len(steps), _WORDS), np.int64))
        trees = trees_of((step.launch for step in steps), rehearsal)
        return replace(rehearsal.explanation(ReduceOp.name, prefer="staged"), trees=trees)

    def _plan(self, method: str, stream: Any, provider: str | None) -> Plan:
        if provider is not None:
            require_provider(provider, ReduceOp.name)
        if method == "sum" and (type_ := self._source.type).unit is not None:
            raise InvalidTypeError(f"a {type_.kind} has a min, a max and a mean, but no sum")
        return self._plans.get(self._plans.device(), provider, (), stream)

    def _steps_of(self, plan: Plan, method: str) -> list[_Step]:
        if (key := (id(plan), method)) not in self._steps:
            self._steps[key] = list(_steps(plan, method, self._source.type))
        return self._steps[key]


def _steps(plan: Plan, method: str, type_: ColumnType) -> Iterator[_Step]:
    for word, launches in enumerate(plan.words[: 1 if method == "count" else None]):
        dtype = type_.dtype if word == type_.words - 1 else dtypes.uint64
        consumer = _consumer(method, type_, dtype)
        total = consumer.total_type(dtype)
        element = dtypes.from_ir(total.element_type)
        if consumer.is_unsigned and element.is_signed:
            element = dtypes.integer(element.bits, signed=False)
        layout = layout_of(element.dtype, types.shape_of(total))
        yield from (_Step(launch.feeding(consumer), word, layout) for launch in launches)


def _consumer(method: str, type_: ColumnType, dtype: DType) -> Reducing:
    if method == "count":
        return Reducing("count")
    if dtype.is_float:
        return Reducing({"min": "fmin", "max": "fmax"}.get(method, "sum"))
    if method in ("min", "max"):
        return Reducing(method, not dtype.is_signed)
    return Reducing(
        "sum", not dtype.is_signed, is_exact=method == "mean" or type_.kind == "decimal"
    )


def _run(steps: list[_Step], runner: Runner, results: ArrayView) -> None:
    for number, (launch, _, total) in enumerate(steps):
        address = results.pointer + number * _WORDS * 8
        arrays = results.at(address, _COUNT), results.at(address + 8, total)
        runner.run(launch.kind, [*arrays, *launch.arguments])


def _outcome(method: str, type_: ColumnType, steps: list[_Step], results: Any) -> Any:
    counts = results[:, 0].tolist()
    count = sum(each for each, step in zip(counts, steps, strict=True) if step.word == 0)
    if method == "count" or not count:
        return count if method == "count" else None
    totals = [_total(step, row[1:]) for step, row in zip(steps, results, strict=True) if row[0]]
    if method in ("min", "max"):
        numbers = [each for each in totals if each == each] or totals
        return python_value(type_, (min if method == "min" else max)(numbers))
    total = sum(totals[1:], totals[0])
    if method == "mean":
        return _mean(type_, total, count)
    if type_.kind == "decimal" or type_.dtype.is_float:
        return python_value(type_, total)
    lowest = -(2**63) if type_.dtype.is_signed else 0
    return (total - lowest) % 2**64 + lowest


def _total(step: _Step, words: Any) -> Any:
    numbers = words.view(step.total.element)
    if not step.total.shape:
        return numbers[:1].item()
    return (int(numbers[0]) % 2**64 + (int(numbers[1]) << 64)) << 64 * step.word


def _mean(type_: ColumnType, total: Any, count: int) -> Any:
    if type_.kind == "decimal":
        context = Context(prec=(type_.precision or 0) + _MEAN_DIGITS)
        return context.divide(python_value(type_, total), count)
    return total / count if type_.unit is None else python_value(type_, total // count)
