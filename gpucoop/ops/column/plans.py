"""All that decoding some rows on a device takes, worked out once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder.codec.outline import outline
from gpucoop.errors import InvalidValueError
from gpucoop.jit.library import Runner
from gpucoop.ops.column.launches import Launch, launches_for
from gpucoop.ops.column.placement import place, uploaded
from gpucoop.ops.column.sources import Rows, Span
from gpucoop.ops.copy import copy_views
from gpucoop.runtime.device import Device
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import ArrayView, Layout, layout_from_bytes, layout_of


class Plan(NamedTuple):
    results: list[Layout]
    """Of the values, and of the validity if there is one."""
    words: list[list[Launch]]
    """What decodes each word of the values."""
    spans: list[list[Span]]
    """They keep the chunks on the device."""

    @classmethod
    def of(cls, rows: Rows, device: Device, provider: str | None) -> "Plan":
        spans = [rows.spans(word) for word in range(rows.source.type.words)]
        place((span.chunk for word in spans for span in word), device)
        has_validity = rows.has_nulls()
        with device.call([], None, keeping=spans) as call:
            words = [
                [
                    with_tables_uploaded(launch, Runner(device, call))
                    for launch in launches_for(each, device, has_validity and not word, provider)
                ]
                for word, each in enumerate(spans)
            ]
        validity = [layout_of(np.bool_, (rows.length,))] * has_validity
        return cls([layout_of(rows.source.type.dtype, rows.shape), *validity], words, spans)

    def run(self, runner: Runner, values: ArrayView, validity: ArrayView | None = None) -> None:
        for word, launches in enumerate(self.words):
            final = values if len(self.words) == 1 else _word_of(values, word)
            is_packed = final.strides == (1,) and not final.pointer % final.layout.element.itemsize
            is_direct = is_packed and runner.device.holds(final)
            target = final if is_direct else runner.allocate(final.shape, final.layout.element)
            for launch in launches:
                runner.run(launch.kind, [*[target, validity][: launch.results], *launch.arguments])
            if not is_direct:
                copy_views(runner, final, target)


class Plans:
    """Those of one column, which all its calls share."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._made: dict[tuple[Device, str | None], Plan] = {}

    def device(self, arrays: Sequence[ArrayView] = ()) -> Device:
        return device_for([*arrays, *self.rows.source.borrowed[:1]])

    def get(
        self,
        device: Device,
        provider: str | None,
        arrays: Sequence[ArrayView] = (),
        stream: Any = None,
    ) -> Plan:
        """The arrays and the stream are those of the call that wants it."""
        if (device, provider) not in self._made:
            refuse_capture(device, arrays, stream)
            self._made.setdefault((device, provider), Plan.of(self.rows, device, provider))
        return self._made[device, provider]


def refuse_capture(device: Device, arrays: Sequence[ArrayView], stream: Any) -> None:
    with device.call(arrays, stream, keeping=()) as call:
        if call.is_captured():
            raise InvalidValueError(
                "use a column or a slice in this way once before a CUDA graph captures that"
            )


def trees_of(launches: Iterable[Launch], runner: Runner) -> dict[str, int]:
    """For `explain`."""
    counts: Counter[str] = Counter()
    for kind, _, chunks in launches:
        counts[f"{runner.provider_of(kind)}: {outline(kind.form)}"] += chunks
    return dict(counts)


def with_tables_uploaded(launch: Launch, runner: Runner) -> Launch:
    require_room(
        runner.device, sum(8 * each.length for each in launch.tables[1:]), "what it stages"
    )
    tables = [
        each._replace(records=uploaded(view_of(each.records), runner)) for each in launch.tables
    ]
    return launch._replace(tables=tables)


def require_room(device: Device, size: int, thing: str) -> None:
    if size > device.total_bytes:
        raise InvalidValueError(
            f"{thing} would take {size:,} bytes, and the device has {device.total_bytes:,}"
        )


def _word_of(values: ArrayView, word: int) -> ArrayView:
    (pitch, step), element = values.layout.byte_strides, values.layout.element
    layout = layout_from_bytes(element, values.shape[:1], (pitch,))
    return values.at(values.pointer + word * step, layout)
