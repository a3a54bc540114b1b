"""What a choice is remembered by: in this process, and on disk."""

import inspect
import re
from collections.abc import Callable, Container, Hashable, Sequence
from typing import Any

from gpucoop.builder import nested
from gpucoop.jit.arguments import Composite, Constant
from gpucoop.jit.recording import generated
from gpucoop.jit.specialization import Arguments
from gpucoop.runtime import cache
from gpucoop.runtime.device import Device
from gpucoop.runtime.interop import is_array, view_of
from gpucoop.runtime.views import ArrayView
from gpucoop.target import WIDEST_ACCESS_BYTES


def glance(arguments: Sequence[Any], keywords: dict[str, Any], exact: Container[Any]) -> Hashable:
    """All that decides a call's choice, as it is quickly had.

    Args:
        exact: the positions and the names of the parameters that are constants.
    """
    given = (*enumerate(arguments), *keywords.items())
    own = [Constant(each) if key in exact else _at_a_glance(each) for key, each in given]
    return *own, *keywords


_readers: dict[type, Callable[[Any], Hashable]] = {}
"""For each type of array seen so far, what tells its arrays apart, sooner than a view would."""


def _of_array(array: Any) -> Any:
    view = view_of(array)
    if (library := view.library) is None or view.owner is not array:
        return _at_a_glance(view)
    facts = f"{library.layout}, {library.pointer} % {WIDEST_ACCESS_BYTES}".format("array")
    _readers[type(array)] = generated(f"read = lambda array: ({facts})", library.names)["read"]
    return _at_a_glance(array)


def _at_a_glance(thing: Any) -> Any:
    if reader := _readers.get(type(thing)):
        try:
            return reader(thing)
        except RuntimeError:  # It is an array without strides, say, which a view explains.
            return view_of(thing)
    if thing is None:
        return None
    if isinstance(thing, ArrayView):
        return thing.layout, thing.device, thing.pointer % WIDEST_ACCESS_BYTES
    if is_array(thing):
        return _of_array(thing)
    if nested.is_container(thing):
        return tuple(map(_at_a_glance, nested.flatten(thing)[0]))
    if isinstance(thing, Composite):
        return thing._identity
    return type(thing), getattr(thing, "__code__", None) or _size_class(thing)


def on_disk(subject: Any, labels: list[str], arguments: Arguments, device: Device) -> str:
    """The same in every process, for sizes and integers that round up to the same power of two."""
    function = inspect.unwrap(subject)
    code = function.__module__, function.__qualname__, function.__code__.co_code
    sizes = [_size_class(each) for each in arguments.values]
    return cache.key_for("tuned", device.name, code, labels, name_of(arguments.kinds), sizes)


def _size_class(value: Any) -> Any:
    if isinstance(value, ArrayView):
        return list(map(_size_class, value.shape))
    return (value - 1).bit_length() if isinstance(value, int) else None


def name_of(thing: Any) -> str:
    """Its `repr`, less the addresses that differ from process to process."""
    return re.sub(r" at 0x[0-9a-f]+", "", repr(thing))
