"""All that going through a column's rows on a device takes, worked out once."""

from typing import NamedTuple

from gpucoop.columns.launches import Launch, launches_for
from gpucoop.columns.placement import place
from gpucoop.columns.sources import Rows, Span
from gpucoop.runtime.device import Device


class Plan(NamedTuple):
    words: list[list[Launch]]
    """What decodes each word of the values."""
    has_validity: bool
    spans: list[list[Span]]
    """The spans of each word, which keep the chunks on the device."""

    @classmethod
    def of(cls, rows: Rows, device: Device, provider: str | None) -> "Plan":
        """Make the plan, and wait for the device, so that the tables are ready for every stream."""
        spans = [rows.spans(word) for word in range(rows.source.type.words)]
        place((span.chunk for word in spans for span in word), device)
        with device.call([], None, keeping=spans) as call:
            words = [list(launches_for(each, call, provider)) for each in spans]
            device.wait(call.stream)
        return cls(words, rows.has_nulls(), spans)
