"""Plain Python values as attributes, and back."""

from collections.abc import Mapping
from typing import Any, TypeVar

from xdsl.dialects.builtin import (
    DenseArrayBase,
    DictionaryAttr,
    IntegerAttr,
    StringAttr,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute

Record = TypeVar("Record")


def to_attribute(value: bool | int | str | tuple[int, ...]) -> Attribute:
    if hasattr(value, "_field_defaults"):
        return record_to_attribute(value)
    if isinstance(value, tuple):
        return DenseArrayBase.from_list(i64, value)
    if isinstance(value, str):
        return StringAttr(value)
    return UnitAttr() if value is True else IntegerAttr(value, 64)


def to_attributes(values: Mapping[str, Any]) -> dict[str, Attribute]:
    """The values as attributes, leaving out None and False."""
    given = {name: each for name, each in values.items() if each is not None and each is not False}
    return {name: to_attribute(each) for name, each in given.items()}


def value_of(attribute: Attribute) -> Any:
    match attribute:
        case DenseArrayBase():
            return tuple(attribute.get_values())
        case IntegerAttr():
            return attribute.value.data
        case StringAttr():
            return attribute.data
    return isinstance(attribute, UnitAttr) or None


def record_to_attribute(record: Any) -> DictionaryAttr:
    """The fields of a named tuple that differ from their defaults."""
    defaults, fields = record._field_defaults, record._asdict().items()
    return DictionaryAttr(to_attributes({n: each for n, each in fields if each != defaults.get(n)}))


def record_from_attribute(kind: type[Record], attribute: DictionaryAttr, noun: str) -> Record:
    """The named tuple of a `record_to_attribute`. All its fields must have defaults."""
    defaults: dict[str, Any] = vars(kind)["_field_defaults"]
    fields = {name: value_of(each) for name, each in attribute.data.items()}
    for name, value in fields.items():
        if name not in defaults or type(value) is not type(defaults[name]):
            raise ValueError(f"there is no {noun} {name} = {attribute.data[name]}")
    return kind(**fields)
