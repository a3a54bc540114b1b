"""Takes tuples, lists, dicts and dataclasses apart, and puts them together again."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from typing import Any, NamedTuple, TypeAlias

from gpucoop.errors import InvalidValueError

_DEEPEST = 64


class Container(NamedTuple):
    """A container without its items."""

    kind: Any
    names: tuple[Any, ...] | None
    """The keys of a dict, or the attributes of a dataclass."""
    spelling: str = ""
    """Tells keys apart that are equal and compute differently, such as 2 and 2.0."""

    def holding(self, items: list[Any]) -> Any:
        if self.names is None:
            return self.kind._make(items) if hasattr(self.kind, "_make") else self.kind(items)
        if self.kind is dict:
            return dict(zip(self.names, items, strict=True))
        record = object.__new__(self.kind)  # Its `__init__` may do more than to assign.
        for name, item in zip(self.names, items, strict=True):
            object.__setattr__(record, name, item)
        return record


class Counted(tuple[Any, ...]):
    """Padded arrays and then their count, where the same call from Python gives the arrays cut."""


Structure: TypeAlias = "tuple[Container, tuple[Structure, ...]] | None"
"""How some leaves are nested. None stands for one leaf."""


def is_container(thing: object) -> bool:
    return isinstance(thing, tuple | list) or type(thing) is dict or is_record_type(type(thing))


def is_record_type(kind: type) -> bool:
    """Whether it is a user's dataclass. Most of ours, such as groups, stand for one thing."""
    is_own = kind.__module__.startswith("gpucoop.") and not hasattr(kind, "_holds_arrays")
    return hasattr(kind, "__dataclass_fields__") and not is_own


def container_of(thing: Any) -> Container:
    kind = type(thing)
    if is_record_type(kind):
        names = [*(each.name for each in fields(thing)), *getattr(thing, "__dict__", ())]
        return Container(kind, tuple(dict.fromkeys(names)))
    if kind is Counted or (kind.__module__, kind.__name__) == ("torch", "Size"):
        return Container(tuple, None)  # A Size holds nothing but integers.
    if kind is not dict:
        return Container(kind, None)
    return Container(kind, tuple(thing), repr([key for key in thing if type(key) is not str]))


def items_of(thing: Any) -> list[Any]:
    if is_record_type(type(thing)):
        return [getattr(thing, name) for name in container_of(thing).names or ()]
    return list(thing.values() if type(thing) is dict else thing)


def flatten(thing: object) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _visit(thing, leaves, 0)


def _visit(part: object, leaves: list[Any], depth: int) -> Structure:
    # A closure that calls itself is a cycle, and would hold the arrays until a garbage collection.
    if not is_container(part):
        leaves.append(part)
        return None
    if depth == _DEEPEST:
        raise InvalidValueError(f"containers are nested at most {_DEEPEST} deep")
    return container_of(part), tuple([_visit(item, leaves, depth + 1) for item in items_of(part)])


def unflatten(structure: Structure, leaves: Iterable[object]) -> Any:
    """Nest leaves again. It takes only those it needs, so one iterator can serve several calls."""
    remaining = iter(leaves)
    if structure is None:
        return next(remaining)
    container, parts = structure
    return container.holding([unflatten(part, remaining) for part in parts])


def map_leaves(function: Callable[[Any], Any], thing: object) -> Any:
    leaves, structure = flatten(thing)
    return unflatten(structure, map(function, leaves))


def paths(structure: Structure, name: str) -> Iterator[str]:
    """How Python would spell each leaf of an object with this name."""
    if structure is None:
        yield name
        return
    (kind, names, _), parts = structure
    names = names or getattr(kind, "_fields", None)
    for number, part in enumerate(parts):
        key = names[number] if names else number
        yield from paths(
            part, f"{name}.{key}" if names and kind is not dict else f"{name}[{key!r}]"
        )
