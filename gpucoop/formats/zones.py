"""What the zone map of a layout holds."""

from typing import NamedTuple

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.errors import FormatError
from gpucoop.formats.alike import Bytes
from gpucoop.formats.layouts import Layouts, Zoned
from gpucoop.formats.protobuf import Message
from gpucoop.formats.types import ColumnType
from gpucoop.rounding import ceil_divide

_COUNT, _FLAG = ColumnType(dtypes.uint64), ColumnType(dtypes.bool)
_SKIPS_NAN = b"\x08\x01"
_OLDER = {3: "max", 4: "min", 6: "null_count", 8: "nan_count"}
"""What the bits of `vortex.stats` stand for."""


class ZoneMap(NamedTuple):
    start: int
    length: int
    size: int
    """The rows of each zone but the last."""
    layout: Layouts
    type: ColumnType
    """A struct with some of min, max, null_count and nan_count. A max may be a struct of one."""


def zone_maps(zoned: Zoned, type_: ColumnType) -> list[ZoneMap]:
    """Those that can be understood. Their zones may then be passed over, and no others."""
    found = []
    for number in range(len(zoned.layouts.rows)):
        own = zoned.layouts.afresh().some(np.array([number]))
        read = _aggregates if zoned.kind == "vortex.zoned" else _statistics
        try:
            size, fields = read(own.metadata(np.zeros(1, np.int64)), type_)
        except (FormatError, KeyError):
            continue
        length, layout = int(own.lengths[0]), own.lookup(1, "the zones")
        if size and ceil_divide(length, size) == layout.lengths[0]:
            found.append(ZoneMap(int(own.rows[0]), length, size, layout, ColumnType.struct(fields)))
    return found


def _aggregates(data: Bytes, type_: ColumnType) -> tuple[int, list[tuple[str, ColumnType]]]:
    known = {
        "vortex.min": ("min", type_),
        "vortex.max": ("max", type_),
        "vortex.bounded_min": ("min", type_),
        "vortex.bounded_max": ("max", ColumnType.struct([("bound", type_), ("unknown", _FLAG)])),
        "vortex.null_count": ("null_count", _COUNT),
        "vortex.nan_count": ("nan_count", _COUNT),
    }
    if data.shared_number("B", 0) != 1:
        raise FormatError("its zone map is of another version")
    message, fields = Message(data[1:], (1, 2)), []
    for each in (Message(each, (1, 2)) for each in message.repeated(2)):
        name, options = str(each.data(1).shared(), errors="replace"), each.data(2).shared()
        if name in ("vortex.min", "vortex.max") and options != _SKIPS_NAN:
            raise FormatError("its zone map has other options")
        fields.append(known[name])
    return message.shared(1), fields


def _statistics(data: Bytes, type_: ColumnType) -> tuple[int, list[tuple[str, ColumnType]]]:
    bits, fields = int.from_bytes(data.shared(4), "little"), []
    for name in (_OLDER[bit] for bit in range(bits.bit_length()) if bits >> bit & 1):
        is_bound = name in ("min", "max")
        fields += [(name, type_), (f"{name} is cut", _FLAG)] if is_bound else [(name, _COUNT)]
    return data.shared_number("I", 0), fields
