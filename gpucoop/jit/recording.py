"""Records what a call asks of its device, as the source of a function that asks the same again.

All that the host function works out from sizes becomes a constant. What stays open is where the
arrays lie, and the numbers that are only passed on to kernels. In that source, `a<n>` is the n-th
leaf of the arguments, and `v<n>` its address or value.
"""

import operator
import struct
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain, combinations, groupby
from types import CodeType
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from gpucoop.builder import nested
from gpucoop.jit.arguments import Composite
from gpucoop.jit.workspace import Arena
from gpucoop.runtime.calls import Call
from gpucoop.runtime.device import ANSWER_WORKSPACE_BYTES, Device
from gpucoop.runtime.dry_run import ImaginaryCall, ImaginaryMemory
from gpucoop.runtime.executable import Grid, LoadedKernel
from gpucoop.runtime.interop import stream_handle
from gpucoop.runtime.interop.numpy import NUMPY
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import HOST, Allocation, ArrayView, Layout, layout_of
from gpucoop.target import padded

MISS: Any = object()
"""What a replay gives if it does not fit the call."""

_Field: TypeAlias = bytes | tuple[str, str]
"""A kernel's parameter: its bytes if it is constant, and else its format and its source."""

_MOST_STEPS = 4096
"""A longer call would take too long to record."""
_MOST_TENSOR_MAPS = 16
_WORKSPACE_ADDRESS = 2**59

_SOURCE = """
def main(stream, {passed}):
    current = handle = current_stream({device})
    if stream is not None:
        handle = stream_handle(stream)
    if {misses}:
        return earlier(stream, {passed}) if earlier else MISS
    {steps}
    return {result}
"""


class NotRepeatableError(Exception):
    """The call does something that a recording cannot do again."""


class WastefulArenaError(NotRepeatableError):
    """The workspace has too many gaps in one allocation, so each piece needs its own."""


@dataclass(frozen=True)
class Expression:
    """A value that is worked out at each replay."""

    text: str


@dataclass(eq=False)
class _Memory:
    """The owner of recorded views: an argument, a result, or a piece of the workspace."""

    array: str
    pointer: str
    recorded_pointer: int


class _Argument(NamedTuple):
    view: ArrayView
    array: str
    pointer: str


class _Launch(NamedTuple):
    kernel: LoadedKernel
    grid: Grid
    fields: list[_Field]


def generated(source: str, names: dict[str, Any]) -> dict[str, Any]:
    """The names after running the source. Its constants are names too, so many share one text."""
    exec(_compiled(source), scope := names | {"__name__": __name__})
    return scope


@lru_cache(maxsize=1024)
def _compiled(source: str) -> CodeType:
    return compile(source, "<gpucoop fast path>", "exec")


class Recorder(ImaginaryCall):
    def __init__(
        self,
        subject: object,
        leaves: Sequence[Any],
        borrowed: Sequence[ArrayView],
        device: Device,
        dropped: Collection[int] = (),
        *,
        has_arena: bool = True,
    ) -> None:
        super().__init__(device, dropped)
        self._has_arena = has_arena
        self.subject = subject
        """What has been called with these leaves."""
        self.passed: set[int] = set()
        """The positions of the numbers among them that stay open."""
        self.minds_all_overlaps = False
        self._names: dict[str, Any] = {}
        self._allocations, self._steps, self._step_count = list[str](), list[str](), 0
        self._batch: list[_Launch] = []
        """The launches since the last other step, which the device can make together."""
        self._misses = [f"{self._name(device.errors)}[0]"]
        self._arena, self._results, self._answer_size = Arena(), ImaginaryMemory(), 0
        self._written: dict[str, None] = {}
        self._live: list[Any] | None = None
        """What the rest of a call that waits takes over."""
        self._columns = [f"a{n}" for n, each in enumerate(leaves) if isinstance(each, Composite)]
        self.leaves = [self._argument(n, each) for n, each in enumerate(leaves)]
        views = [each for each in self.leaves if isinstance(each, ArrayView)]
        self._arrays = [_Argument(each, each.owner.array, each.owner.pointer) for each in views]
        self._borrowed = [_Argument(each, "", self._name(each.pointer)) for each in borrowed]
        self._library = views[0].library if views else device.default_library()
        if not views:
            self._misses.append(f"{self._name(device.default_library)}() is not library")
        if all(each.device == HOST for each in (*views, *borrowed)):
            self._misses.append(f"{self._name(device_for)}(()) is not {self._name(device)}")

    @staticmethod
    def can_record(device: Device, arrays: Sequence[ArrayView]) -> bool:
        """Whether the general path would have done nothing but to run on one library's stream."""
        first = arrays[0].library if arrays else None
        return all(
            first and each.library is first and device.holds(each) and first.can_repeat(each)
            for each in arrays
        )

    @staticmethod
    def is_number(leaf: Any) -> bool:
        return isinstance(leaf, int | float | np.generic) and not isinstance(leaf, str)

    def _argument(self, n: int, leaf: Any) -> Any:
        if not isinstance(leaf, ArrayView):
            return leaf
        return replace(leaf, owner=_Memory(f"a{n}", f"v{n}", leaf.pointer))

    def _name(self, constant: Any) -> str:
        self._names[name := f"c{len(self._names)}"] = constant
        return name

    def _count_step(self) -> int:
        self._step_count += 1
        if self._step_count > _MOST_STEPS:
            raise NotRepeatableError
        return self._step_count

    def _step(self, line: str) -> None:
        self._count_step()
        self._end_batch()
        self._steps.append(line)

    def _text(self, value: Any) -> str | None:
        """The source of a value that differs between replays; None for a constant."""
        if isinstance(value, Expression):
            return value.text
        if not isinstance(value, ArrayView) or not isinstance(memory := value.owner, _Memory):
            return None
        offset = value.pointer - memory.recorded_pointer
        return f"{memory.pointer} + {self._name(offset)}" if offset else memory.pointer

    def _source(self, value: Any) -> str:
        is_view = isinstance(value, ArrayView)
        return self._text(value) or self._name(value.pointer if is_view else value)

    def require(self, holds: Callable[[], bool]) -> None:
        """Let the recording serve only while this holds."""
        self._misses.append(f"not {self._name(holds)}()")

    def open_number(self, position: int) -> Expression:
        self.passed.add(position)
        return Expression(f"v{position}")

    def _allocate(self, layout: Layout, on_host: bool) -> ArrayView:
        if on_host:
            raise NotRepeatableError
        if not self._has_arena:
            return self._allocate_apart(layout)
        offset, owner = self._arena.take(layout.high), _Memory("", "workspace", _WORKSPACE_ADDRESS)
        weakref.finalize(owner, self._arena.give_back, offset).atexit = False
        return ArrayView(_WORKSPACE_ADDRESS + offset, layout, self.device.ordinal, owner)

    def _allocate_apart(self, layout: Layout) -> ArrayView:
        """A piece that a replay allocates and frees where the general path does."""
        name, piece = f"w{self._count_step()}", layout_of("u1", (padded(layout.high or 1),))
        self._steps.append(self._allocation(piece, name, f"p{name}"))
        view = self._results.allocate(piece.shape, "u1")
        owner = _Memory(name, f"p{name}", view.pointer)
        weakref.finalize(owner, self._free, name).atexit = False
        return ArrayView(view.pointer, layout, self.device.ordinal, owner)

    def _free(self, name: str) -> None:
        self._end_batch()
        self._steps.append(f"{name} = None")

    def _allocate_result(self, shape: tuple[int, ...], dtype: Any) -> ArrayView:
        view, name = self._results.allocate(shape, dtype), f"r{self._count_step()}"
        self._allocations.append(self._allocation(view.layout, name, f"p{name}"))
        owner, library = _Memory(name, f"p{name}", view.pointer), self._arrays and self._library
        return ArrayView(view.pointer, view.layout, self.device.ordinal, owner, library or None)

    def _allocation(self, layout: Layout, array: str, pointer: str) -> str:
        """The line that allocates from the library, which is safe only on its current stream."""
        if (library := self._library) is None:
            raise NotRepeatableError
        capturing = [] if library.knows_graphs else ["is_capturing(handle)"]
        self._misses += [
            each for each in ("handle != current", *capturing) if each not in self._misses
        ]
        allocate = self._name(library.allocator(layout, self.device.ordinal))
        return f"{array} = {allocate}(); {pointer} = {library.pointer.format(array)}"

    def note_write(self, view: ArrayView) -> None:
        if isinstance(view.owner, _Memory):
            self._written[view.owner.array] = None

    def launch(self, kernel: LoadedKernel, x: int, y: int, z: int, *parameters: Any) -> None:
        fields = list(map(self._field, kernel.image.parameter_formats, parameters))
        if any(map(self._text, (x, y, z))):
            grid = ", ".join(map(self._source, (x, y, z)))
            self._step(f"{self._name(kernel.launch)}(handle, {grid}, {self._packed(fields)})")
        elif x and y and z:
            self._count_step()
            self._batch.append(_Launch(kernel, (x, y, z), fields))

    def _field(self, letters: str, value: Any) -> _Field:
        return (letters, text) if (text := self._text(value)) else struct.pack(letters, value)

    def _packed(self, fields: Iterable[_Field]) -> str:
        """The source of some packed parameters. Each run of constants is one string of bytes."""
        parts: list[Any] = []
        for is_constant, group in groupby(fields, key=lambda each: isinstance(each, bytes)):
            run: list[Any] = list(group)
            parts += [(f"{sum(map(len, run))}s", self._name(b"".join(run)))] if is_constant else run
        pack = struct.Struct("".join(letters for letters, _ in parts)).pack
        return f"{self._name(pack)}({', '.join(text for _, text in parts)})"

    def _end_batch(self) -> None:
        if self._batch:
            kernels, grids, fields = zip(*self._batch, strict=True)
            launch = self._name(self.device.batch_launcher(kernels, grids))
            self._steps.append(f"{launch}(handle, {self._packed(chain(*fields))})")
            self._batch = []

    def memcpy(self, destination: ArrayView, source: ArrayView) -> None:
        views = ", ".join(map(self._view, (destination, source)))
        self._step(f"{self._name(self.device.memcpy)}(handle, {views})")

    def _view(self, view: ArrayView) -> str:
        fields = f"{self._source(view)}, {self._name(view.layout)}, {view.device}"
        return f"{self._name(ArrayView)}({fields})"

    def clear(self, destination: ArrayView) -> None:
        place = f"{self._source(destination)}, {self._name(destination.layout.high)}"
        self._step(f"{self._name(self.device.clear)}(handle, {place})")

    def tensor_map(self, array: ArrayView, *tile: Any) -> Expression:
        encode, rest = self.device.tensor_map, (array.shape, array.strides, *tile)
        at_address = lru_cache(_MOST_TENSOR_MAPS)(lambda pointer: encode(pointer, *rest))
        return Expression(f"{self._name(at_address)}({self._source(array)})")

    def answer(self, size: int, fill: Callable[[ArrayView], None], finish: Any) -> Any:
        """Record the wait for an answer, which is the last thing that a call does."""
        self._answer_size = size
        view = self._results.allocate((size,), "u1")
        fill(replace(view, owner=_Memory("", "answer.view.pointer", view.pointer)))
        return Expression(f"{self._name(finish)}(answer.collect(handle))")

    def is_whole_call(self, subject: object, leaves: Sequence[Any]) -> bool:
        """Whether a run on these leaves is all that is recorded, so that nothing follows it."""
        return subject is self.subject and all(map(operator.is_, leaves, self.leaves))

    def hand_over(
        self, rest: Callable[[Call, list[Any]], Any], live: list[Any], allocates: bool
    ) -> Expression:
        """End the recording at a wait. A replay then opens a call, and runs the rest in that."""
        if not self._has_arena or (allocates and self._arena.is_held_by_little):
            raise NotRepeatableError
        self._live = live
        self._misses.append("is_capturing(handle)")
        arrays = ", ".join(self._remade(each.view) for each in self._arrays)
        go_on = self._name(partial(_go_on, self.device, rest))
        return Expression(f"{go_on}(stream, [{arrays}], [{', '.join(self._columns)}], live)")

    def _remade(self, value: Any) -> str:
        """The source of a value. A view gets the owner that it would have had in a real call."""
        if not isinstance(value, ArrayView):
            return self._source(value)
        owner = value.owner.array or "memory" if isinstance(value.owner, _Memory) else None
        like = self._name(replace(value, owner=None))
        return f"{self._name(_view_like)}({like}, {self._source(value)}, {owner})"

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NotRepeatableError

    pack = print = warn = read = read_on_host = _refuse

    def is_captured(self) -> bool:
        """The answer could be another at a replay."""
        raise NotRepeatableError

    def finish(self, result: Any) -> None:
        leaves, structure = nested.flatten(result)
        self._result = self._assembled(structure, map(self._exported, leaves))
        self._end_batch()
        self._steps = [*self._set_up(), *self._allocations, *self._steps, *self._keeping()]
        if self._live is not None:  # From here on, only its views keep the workspace.
            self._steps.append(f"live, memory = [{', '.join(map(self._remade, self._live))}], None")
        self._misses += self._overlaps()

    def _exported(self, leaf: Any) -> str:
        if not isinstance(leaf, ArrayView):
            return self._source(leaf)
        if leaf.is_whole and leaf.library:
            return str(leaf.owner.array)
        export = self._name(partial(_export, self.device, self._library))
        return f"{export}({self._remade(leaf)}, handle)"

    def _assembled(self, structure: nested.Structure, leaves: Iterator[str]) -> str:
        if structure is None:
            return next(leaves)
        container, parts = structure
        items = "".join(f"{self._assembled(part, leaves)}, " for part in parts)
        if issubclass(container.kind, tuple) and hasattr(container.kind, "_make"):
            return f"tuple.__new__({self._name(container.kind)}, ({items}))"
        return f"{self._name(container.holding)}([{items}])"

    def _set_up(self) -> Iterator[str]:
        if self._arena.is_wasteful:
            raise WastefulArenaError
        written = "".join(f"{a.array}, " for a in self._arrays if a.array in self._written)
        if written and self._library and self._library.note_writes:
            yield f"{self._name(self._library.note_writes)}(({written}))"
        if self._answer_size:
            yield f"answer = {self._name(self.device.answer_buffer)}(handle, {self._answer_size})"
        if self._answer_size and self._arena.size <= ANSWER_WORKSPACE_BYTES:
            yield "workspace = answer.workspace"
        elif self._arena.size:
            yield self._allocation(layout_of("u1", (self._arena.size,)), "memory", "workspace")

    def _keeping(self) -> Iterator[str]:
        """What the general path does to keep memory from being reused while work is queued."""
        if self._answer_size:
            return
        if arrays := "".join(f"{each.array}, " for each in self._arrays):
            keep = self._name(self.device.keep)
            yield f"if handle != current: {keep}([{arrays}], library, stream)"
        if columns := ", ".join(self._columns):
            yield f"{self._name(self.device.keep_until_done)}([{columns}], handle)"

    def _overlaps(self) -> Iterator[str]:
        """Arrays that overlap stay as far from each other, and what is written stays apart."""
        for first, second in combinations([*self._arrays, *self._borrowed], 2):
            a, b = first.view.layout, second.view.layout
            low, high = a.low - b.high, a.high - b.low
            distance = f"{second.pointer} - {first.pointer}"
            if low < (recorded := second.view.pointer - first.view.pointer) < high:
                yield f"{distance} != {self._name(recorded)}"
            elif self.minds_all_overlaps or self._written.keys() & {first.array, second.array}:
                yield f"{self._name(low)} < {distance} < {self._name(high)}"

    def replay(self, passed: str, earlier: Callable[..., Any] | None) -> Callable[..., Any]:
        """A function of the stream and these names. What it does not fit goes to `earlier`."""
        library, steps = self._library, "\n    ".join(self._steps)
        source = _SOURCE.format(
            passed=passed,
            device=self.device.ordinal,
            misses=" or ".join(self._misses),
            steps=steps,
            result=self._result,
        )
        names = {
            "MISS": MISS,
            "earlier": earlier,
            "library": library,
            "stream_handle": stream_handle,
        }
        streams = library if library and not self.device.is_simulated else NUMPY
        names["current_stream"] = streams.current_stream
        names["is_capturing"] = self.device.is_capturing
        main: Callable[..., Any] = generated(source, self._names | names)["main"]
        return main


def _view_like(like: ArrayView, pointer: int, array: Any) -> ArrayView:
    owner = array if like.library else Allocation(array)
    view = ArrayView(pointer, like.layout, like.device, owner, like.library, like.is_read_only)
    view.is_whole = like.is_whole
    return view


def _export(device: Device, library: Any, view: ArrayView, stream: int) -> Any:
    return device.export(view, stream, library.stream_object(device.ordinal))


def _go_on(
    device: Device,
    rest: Callable[[Call, list[Any]], Any],
    stream: Any,
    arrays: list[ArrayView],
    columns: list[Composite],
    live: list[Any],
) -> Any:
    with device.call(arrays, stream, keeping=columns if columns or not arrays else None) as call:
        return call.exported(rest(call, live))
