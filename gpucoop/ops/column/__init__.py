"""`gp.Column`: compressed rows that are decoded on the device."""

import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from gpucoop.columns import pickling
from gpucoop.columns.loading import loading
from gpucoop.columns.ranges import Ranges
from gpucoop.columns.rows import Rows
from gpucoop.columns.segments import Flat, Loaded
from gpucoop.encodings.outline import outline
from gpucoop.errors import DeviceError, Error, InvalidTypeError, InvalidValueError, UnknownNameError
from gpucoop.formats.literals import stored_number
from gpucoop.formats.serialized import read_array
from gpucoop.formats.types import ColumnType
from gpucoop.jit.arguments import Classified, Composite
from gpucoop.jit.frameworks import is_in_dynamo
from gpucoop.jit.frameworks.untraced import traced, untraced, with_untraced_methods
from gpucoop.jit.inspection import Explanation
from gpucoop.ops.column import codes, decoding, reducing
from gpucoop.ops.column.arguments import placed
from gpucoop.ops.column.decoded import Decoded
from gpucoop.ops.column.plans import Plan, plan_of
from gpucoop.runtime.calls import Call
from gpucoop.runtime.device import Device
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import ArrayView


class Dictionary(NamedTuple):
    codes: "Column"
    """A compressed column of int32, with the number of each row's string among the values."""
    values: Decoded
    """The distinct strings, in the order of their bytes."""


@with_untraced_methods
class Column(Composite):
    """An immutable compressed column, from `gp.read_vortex`, `Column.from_vortex` or `gp.codec`."""

    __module__ = "gpucoop"  # Pickles store this name, so it must outlast any move of the file.

    def __init__(self, rows: Rows, name: str | None = None) -> None:
        if not isinstance(rows, Rows):
            raise InvalidTypeError(
                "a Column comes from gp.read_vortex, gp.Column.from_vortex or gp.codec; "
                "for an array, use gp.codec.plain"
            )
        super().__init__()
        self._rows = rows
        self._plans: dict[tuple[Device, str | None], Plan] = {}
        self._on_devices: dict[Device, Classified] = {}
        self.name = name

    @classmethod
    @untraced
    def from_vortex(cls, array: Any) -> "Column":
        """A copy of the encoded bytes of an array of the `vortex` package."""
        type_, segments = read_array(array)
        source = Flat(segments, type_, np.zeros(1, np.int64), np.array([len(array)]))
        return cls(Rows.of(type_, source, len(array)))

    @property
    def type(self) -> ColumnType:
        """The logical type: its `kind`, the `dtype` of its values, and what else that kind has."""
        with self._naming_errors():
            return self._rows.type

    def __len__(self) -> int:
        return self._rows.length

    def __iter__(self) -> NoReturn:
        raise InvalidTypeError("a column is compressed; take its .decode().values")

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        self.__iter__()

    @untraced
    def __getitem__(self, rows: slice | str) -> "Column":
        if isinstance(rows, str) and self.type.kind == "struct":
            return self._field(rows)
        if not isinstance(rows, slice):
            raise InvalidTypeError(f"a column takes a slice, as in [5:6]; got {rows!r}")
        try:
            start, stop, _ = rows.indices(len(self))
        except (TypeError, ValueError) as error:
            raise InvalidTypeError(f"{error}; got {rows!r}") from None
        if rows.step is not None and operator.index(rows.step) != 1:
            raise InvalidValueError(f"a slice of a column has no step; got {rows.step}")
        return Column(self._rows.within(Ranges.of(start, max(stop - start, 0))), self.name)

    def _field(self, name: str) -> "Column":
        if name not in (names := list(dict(self.type.fields))):
            raise UnknownNameError(f"the fields are {', '.join(map(repr, names))}; got {name!r}")
        full_name = name if self.name is None else f"{self.name}.{name}"
        return Column(self._rows.field(names.index(name) + 1), full_name)

    @traced
    def decode(
        self, *, out: Any = None, stream: Any = None, provider: str | None = None
    ) -> Decoded:
        """The values, and which of them are not null.

        Args:
            out: the array to write the values to. By default a new one on the current device.
            stream: the stream to run on, in place of the current one.
            provider: "fused" or "staged", to force one.
        """
        if is_in_dynamo() and out is not None:
            from gpucoop.jit.frameworks import dynamo

            # torch compiles an operator again for each column, so a graph that may break does.
            if dynamo.is_full_graph():
                return decoding.decode_to(self, out, provider, stream=stream)  # type: ignore[no-any-return]
        return self._decode(out, stream, provider)

    @untraced
    def _decode(self, out: Any, stream: Any, provider: str | None) -> Decoded:
        try:
            return decoding.decode(self, out, provider, stream=stream)  # type: ignore[no-any-return]
        except Error:
            with self._naming_errors():
                raise

    def sum(self, *, stream: Any = None, provider: str | None = None) -> Any:
        """The sum of the rows that are not null; None if there is none. Integers add exactly."""
        return self._reduce("sum", stream, provider)

    def min(self, *, stream: Any = None, provider: str | None = None) -> Any:
        """The least row that is not null; None if there is none. NaN only if all are NaN."""
        return self._reduce("min", stream, provider)

    def max(self, *, stream: Any = None, provider: str | None = None) -> Any:
        """The greatest row that is not null; None if there is none. NaN only if all are NaN."""
        return self._reduce("max", stream, provider)

    def mean(self, *, stream: Any = None, provider: str | None = None) -> Any:
        """The mean of the rows that are not null; None if there is none."""
        return self._reduce("mean", stream, provider)

    def count(self, *, stream: Any = None, provider: str | None = None) -> int:
        """The number of rows that are not null."""
        return int(self._reduce("count", stream, provider))

    def literal(self, value: Any) -> Any:
        """The number that stands for a value in this column, such as 5 for 0.05 at scale 2."""
        with self._naming_errors():
            return stored_number((self._codes if self.type.is_text else self).type, value)

    def dictionary(self) -> Dictionary:
        """The strings as codes, and the values that those stand for in all chunks and slices."""
        with self._naming_errors():
            if not self.type.is_text:
                raise InvalidTypeError(f"only strings and binary have codes; got {self.type}")
            return Dictionary(self._codes, self._strings.decode())

    @cached_property
    def _strings(self) -> "Column":
        return Column(codes.values_of(self._codes.type, self.type))

    @cached_property
    def _codes(self) -> "Column":
        return Column(codes.codes_of(self._rows, device_for(self._borrowed)), self.name)

    @cached_property
    def _presence(self) -> "Column":
        return Column(self._rows.presence(), self.name)

    def _reduced(self, method: str) -> "Column":
        """The column of numbers that gives the method's answer."""
        if self.type.is_flat:
            return self
        if method != "count" and not self.type.is_text:
            raise InvalidTypeError(f"{self.type} has a count, but no {method}")
        return self._presence if method == "count" else self._codes

    def _reduce(self, method: str, stream: Any, provider: str | None) -> Any:
        try:
            return reducing.reduce(self._reduced(method), method, provider, stream=stream)
        except Error:
            with self._naming_errors():
                raise

    @property
    def _borrowed(self) -> list[ArrayView]:
        return self._rows.whole.borrowed

    @staticmethod
    def _placed(arguments: Sequence["Column"], call: Call) -> list[Classified]:
        if new := [each for each in arguments if call.device not in each._on_devices]:
            _refuse_capture(call)
            for each in as_loaded(new, call.device):
                with each._naming_errors():
                    rows = (each._codes if each.type.is_text else each)._rows
                    each._on_devices.setdefault(call.device, placed(rows, each.type, call.device))
        return [each._on_devices[call.device] for each in arguments]

    def _plan(self, call: Call, provider: str | None) -> Plan:
        if (key := (call.device, provider)) not in self._plans:
            _refuse_capture(call)
            self._plans.setdefault(key, plan_of(self._rows, call.device, provider))
        return self._plans[key]

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            # A device error may be that of any earlier kernel.
            prefix = f"column {self.name!r}: "
            if self.name is not None and not isinstance(error, DeviceError):
                error.message, error.location = prefix + error.message.removeprefix(prefix), None
            raise

    def __copy__(self) -> "Column":
        return self[:]

    def __getstate__(self) -> dict[str, Any]:
        with self._naming_errors():
            return pickling.state_of(self._rows) | {"name": self.name}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Column.__init__(self, pickling.rows_of(state), state["name"])

    def __repr__(self) -> str:
        try:
            kind = repr(self.type)
        except Error:
            kind = "a type that does not decode"
        name = "" if self.name is None else f" {self.name!r}"
        return f"<Column{name}: {len(self):,} rows of {kind}>"


def as_loaded(columns: Sequence[Column], device: Device) -> Iterator[Column]:
    """Each column once its chunks are on the device. Those of the next are being read meanwhile."""
    requests = []
    for column in columns:
        with column._naming_errors():
            requests.append((list(column._rows.reads()), column._rows.kept))
    steps = loading(requests, device)
    for column in columns:
        with column._naming_errors():
            next(steps)
        yield column


def _refuse_capture(call: Call) -> None:
    if call.is_captured():
        raise InvalidValueError(
            "use a column or a slice in this way once before a CUDA graph captures that"
        )


def _explain(method: str, column: Any, /, *, stream: Any = None, **options: Any) -> Explanation:
    """Explain a method, with the trees listed. The provider is `staged` if any tree has that."""
    if not isinstance(column, Column):
        raise InvalidTypeError(f"expected a gp.Column; got {type(column).__name__}")
    options = {"provider": None} | options
    with column._naming_errors():
        if method == "decode":
            if not column.type.is_flat:  # Only a real call finds the sizes.
                column.decode(stream=stream, provider=options["provider"])
            found = decoding.decode.explain(column, stream=stream, **{"out": None} | options)
        else:
            column = column._reduced(method)
            found = reducing.reduce.explain(column, method, stream=stream, **options)
    loaded = (each for each in column._rows.kept.copy() if isinstance(each, Loaded))
    found = replace(found, on_host=tuple(sorted({n for each in loaded for n in each.expanded})))
    chosen = [each for each in found.remarks if each.subject.startswith(_CONSUMERS)]
    if not chosen:
        return found
    plan = next(
        each
        for (_, forced), each in reversed(column._plans.items())
        if forced == options["provider"]
    )
    trees: Counter[str] = Counter()
    for remark, launch in zip(chosen, plan.launches(), strict=False):
        trees[f"{remark.choice}: {outline(launch.template)}"] += launch.chunks
    main = max(chosen, key=lambda each: each.choice == "staged")
    return replace(found, provider=main.choice, refused=dict(main.refused), trees=dict(trees))


_CONSUMERS = ("codec.decode", "codec.reduce")

for _name in ("decode", "sum", "min", "max", "mean", "count"):
    getattr(Column, _name).explain = partial(_explain, _name)
