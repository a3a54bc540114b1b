"""The warm path of every call, written out as straight-line Python.

The general path builds a view of each array and derives its kind, which takes longer than a launch.
This path only reads what those would be derived from, and looks up a recording of what the general
path did for the same. Whatever it has not seen, it hands on.
"""

import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from gpucoop.builder.context import active_tracer
from gpucoop.errors import Error
from gpucoop.jit.arguments import Composite, Constant, by_type
from gpucoop.jit.functions import MERGED_TYPES, canonical
from gpucoop.jit.recording import MISS, NotRepeatableError, Recorder, generated
from gpucoop.jit.signature import Leaves, Parameter, Signature
from gpucoop.runtime.views import ArrayView, Library
from gpucoop.target import LINE_BYTES

Path: TypeAlias = Callable[..., Any]
"""Takes the stream, and then an argument for each parameter."""
_Entry: TypeAlias = tuple[Callable[..., bool] | None, Path]
"""What `Library.matcher` gave for the arrays of a recording, and its replay."""

_MOST_KEYS, _MOST_LEAVES = 4096, 64
_MOST_RECORDINGS = 4
"""The limit for one key. Recordings differ in how arrays overlap, or in captured values."""
_POINTER_BITS = -(2**33) | LINE_BYTES - 1
"""The bits of an address in the key: its alignment, and those that tell freed memory near 0."""

_SOURCE = """
def keys_of({leaves}):
    {read}
    return ({key}), ({layouts})

def main(stream, {leaves}):
    try:
        {read}
        matches, replay = latest[key := ({key})]
        if matches is None or not matches({arrays}):
            matches, replay = latest[key] = replays[key, ({layouts})]
    except Exception:  # The general path knows how to explain it.
        pass
    else:
        result = replay(stream, {passed})
        if result is not MISS:
            return result
    return otherwise(stream, {leaves})
"""


class FastPaths(dict[tuple[type, ...], Path]):
    """The way to take for arguments of these types. For unseen ones it is the general path."""

    def __init__(
        self, signature: Signature, general: Path, reads_gradients: bool, merges_lambdas: bool
    ) -> None:
        self._signature, self._general = signature, general
        self._options = reads_gradients, merges_lambdas
        self._tables: dict[Hashable, _Table] = {}
        self._learning = threading.Lock()

    def __missing__(self, types: tuple[type, ...]) -> Path:
        return self._general

    def clear(self) -> None:
        super().clear()
        self._tables.clear()

    def learn(self, given: Sequence[Any], viewed: Leaves, record: Callable[[], Recorder]) -> None:
        """Note a call that the general path has made. `record` makes it again, on a recorder."""
        if self._learning.acquire(blocking=False):  # Otherwise a later call will do as well.
            try:
                self._learn(given, viewed, record)
            finally:
                self._learning.release()

    def _learn(self, given: Sequence[Any], viewed: Leaves, record: Callable[[], Recorder]) -> None:
        leaves = self._signature.flatten(given)
        pairs = zip(viewed.values, leaves.values, strict=True)
        is_wrapped = any(isinstance(view, ArrayView) and view.owner is not n for view, n in pairs)
        if is_wrapped or len(leaves.values) > _MOST_LEAVES:
            return
        if (table := self._tables.get(pattern := _pattern(leaves))) is None:
            table = self._tables[pattern] = _Table(viewed, self._way_back(viewed), *self._options)
        table.learn(leaves.values, record)
        is_flat = self._signature.is_flat(given)
        self[tuple(map(type, given))] = table.main if is_flat else self._through_containers

    def _way_back(self, leaves: Leaves) -> Path:
        nesting = leaves._replace(values=[])  # It must keep no array alive.
        return lambda stream, *values: self._general(stream, *nesting.arguments(values))

    def _through_containers(self, stream: Any, /, *given: Any) -> Any:
        leaves = self._signature.flatten(given)
        if table := self._tables.get(_pattern(leaves)):
            return table.main(stream, *leaves.values)
        return self._general(stream, *given)


def _pattern(leaves: Leaves) -> Hashable:
    return leaves.structures, *map(type, leaves.values)


class _Table:
    """The recordings for leaves of certain types, by all that a recording depends on.

    The arrays' layouts are the slowest part of that to read. So they are kept apart from the rest,
    which is the key, and the recording that was last used for a key is tried first.
    """

    def __init__(
        self, viewed: Leaves, otherwise: Path, reads_gradients: bool, merges_lambdas: bool
    ) -> None:
        self._merges_lambdas = merges_lambdas
        self._sightings: dict[Hashable, int] = {}
        self._names: dict[str, Any] = {"otherwise": otherwise, "MISS": MISS}
        self._names |= {"tracer": active_tracer.get, "Constant": Constant, "canonical": canonical}
        self._read, self._key = ["pass"], ["tracer()"]
        self._layouts, self._passed, self._arrays = list[str](), list[str](), list[int]()
        self._library: Library | None = None
        self._numbers: set[int] = set()
        """The positions of the run-time numbers that are not yet part of the key."""
        for n, (parameter, value) in enumerate(zip(viewed.parameters, viewed.values, strict=True)):
            self._add(n, parameter, value)
        if library := self._library:
            self._names |= library.names
            facts = library.layout + f", {library.gradient}" * reads_gradients
            self._layouts = [facts.format(f"a{n}") for n in self._arrays]
            self._key += [library.mode, *[library.gradient_mode] * reads_gradients]
        self._leaves = [f"a{n}" for n in range(len(viewed.values))]
        self._start_over()

    def _add(self, n: int, parameter: Parameter, value: Any) -> None:
        if isinstance(value, ArrayView):
            self._library = value.library
            assert self._library
            self._read.append(f"v{n} = {self._library.pointer.format(f'a{n}')}")
            self._key.append(f"v{n} & {_POINTER_BITS}")
            self._passed += [f"a{n}", f"v{n}"]
            self._arrays.append(n)
        elif isinstance(value, Composite):
            self._key.append(f"a{n}._identity")
            self._passed.append(f"a{n}")
        elif type(value) in MERGED_TYPES and self._merges_lambdas:
            self._key.append(f"canonical(a{n})")
        elif parameter.is_constant or not Recorder.is_number(value):
            is_plain = type(value) in (type(None), bool, int, str)
            self._key += [f"a{n}" if is_plain else f"Constant(a{n})"] * (value is not None)
        else:
            self._add_number(n, parameter, type(value))

    def _add_number(self, n: int, parameter: Parameter, kind: type) -> None:
        if parameter.classify is by_type and kind in (int, float):
            self._read.append(f"v{n} = a{n}")
            self._key += [f"{-(2**63)} <= v{n} < {2**63}"] * (kind is int)
        else:
            self._names[f"classify{n}"] = parameter.classify
            self._read.append(f"c{n} = classify{n}(a{n}); [v{n}] = c{n}.values")
            self._key.append(f"c{n}.kind")
        self._passed.append(f"v{n}")
        self._numbers.add(n)

    def _start_over(self) -> None:
        """Drop the recordings, and generate the code for the key as it is now."""
        self._replays: dict[Hashable, _Entry] = {}
        self._latest: dict[Hashable, _Entry] = {}
        lists = {"key": self._key, "layouts": self._layouts, "passed": self._passed}
        lists |= {"leaves": self._leaves, "arrays": [f"a{n}" for n in self._arrays]}
        texts = {name: "".join(f"{each}, " for each in items) for name, items in lists.items()}
        source = _SOURCE.format(read="; ".join(self._read), **texts)
        names = generated(source, self._names | {"replays": self._replays, "latest": self._latest})
        self.main: Path = names["main"]
        self._keys_of: Callable[..., tuple[Hashable, Hashable]] = names["keys_of"]

    def learn(self, leaves: Sequence[Any], record: Callable[[], Recorder]) -> None:
        """Recording costs several calls, so it waits until the same has come twice."""
        if len(self._sightings) >= _MOST_KEYS:
            self._sightings.clear()
            self._start_over()
        with suppress(Error, NotRepeatableError):
            keys = self._keys_of(*leaves)
            count = self._sightings[keys] = self._sightings.get(keys, 0) + 1
            if 1 < count <= 1 + _MOST_RECORDINGS:
                self._sightings[keys] = 1 + _MOST_RECORDINGS  # If it fails, it would again.
                recorder, self._sightings[keys] = record(), count
                self._keep(recorder, leaves)

    def _keep(self, recorder: Recorder, leaves: Sequence[Any]) -> None:
        if baked_in := self._numbers - recorder.passed:
            self._numbers -= baked_in
            self._key += [f"v{n} or repr(v{n})" for n in sorted(baked_in)]  # 0.0 is not -0.0.
            self._start_over()
        keys = self._keys_of(*leaves)
        _, earlier = self._replays.get(keys, (None, None))
        arrays = [leaves[n] for n in self._arrays]
        matches = self._library.matcher(arrays) if self._library else None
        replay = recorder.replay(", ".join(self._passed), earlier)
        self._latest[keys[0]] = self._replays[keys] = matches, replay
