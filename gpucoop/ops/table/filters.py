"""`pyarrow.parquet`'s filters, as intervals of the numbers that columns store."""

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.errors import Error, InvalidTypeError, InvalidValueError, describe, require_choice
from gpucoop.formats.literals import as_bytes, exact_number
from gpucoop.formats.types import ColumnType, SortedStrings

_OPERATORS = ("==", "=", "!=", "<", "<=", ">", ">=", "in", "not in")
_MOST_CONDITIONS = 128
_RANK = ColumnType(dtypes.int32)


class Condition(NamedTuple):
    column: str
    intervals: list[tuple[Any, Any]]
    """The values that are kept, as closed intervals in ascending order."""
    keeps_nulls: bool = False
    keeps_nan: bool = False
    dropped_zero: int = 0
    """The sign of a zero that is dropped although the intervals hold it, or else 0."""


class Filter(NamedTuple):
    clauses: list[list[Condition]]
    """A row is kept if it meets all conditions of some clause."""
    strings: dict[str, SortedStrings]
    """The literals of each column of strings, whose intervals are of ranks among those."""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(each.column for each in chain(*self.clauses)))


def filter_of(filters: Any, type_of: Callable[[str], ColumnType]) -> Filter:
    clauses = [list(map(_checked, clause)) for clause in _clauses(filters)]
    if (count := sum(map(len, clauses))) > _MOST_CONDITIONS:
        raise InvalidValueError(
            f"filters have at most {_MOST_CONDITIONS} conditions; got {count}. One with 'in' "
            "takes any number of values"
        )
    types = {name: type_of(name) for name, _, _ in chain(*clauses)}
    for name, type_ in types.items():
        if not (type_.is_flat or type_.is_text) or type_.kind == "null":
            raise InvalidTypeError(f"the filter on {name!r}: values of {type_} have no order")
    texts: dict[str, list[bytes]] = {name: [] for name, type_ in types.items() if type_.is_text}

    def key(name: str, literal: Any) -> Any:
        try:
            if name not in texts:
                return exact_number(types[name], literal)
            texts[name].append(as_bytes(literal, types[name]))
            return texts[name][-1]
        except Error as error:
            error.message = f"the filter on {name!r}: {error.message}"
            raise

    keyed = [
        [
            (name, op, [x if x is None else key(name, x) for x in values])
            for name, op, values in each
        ]
        for each in clauses
    ]
    strings = {name: SortedStrings(literals, types[name].kind) for name, literals in texts.items()}

    def condition(name: str, operator: str, keys: list[Any]) -> Condition:
        if name in strings:
            keys = [x if x is None else int(2 * strings[name].place(x) + 1) for x in keys]
        return _condition(name, _RANK if name in strings else types[name], operator, keys)

    return Filter([[condition(*each) for each in clause] for clause in keyed], strings)


def _clauses(filters: Any) -> Sequence[Any]:
    def is_list(thing: Any) -> bool:
        return isinstance(thing, list | tuple) and len(thing) > 0

    if not is_list(filters) or not all(map(is_list, filters)):
        raise InvalidTypeError(
            "filters are a list of conditions such as ('x', '<', 5), which must all hold, or a "
            f"list of such lists, one of which must; got {describe(filters)}"
        )
    return [filters] if isinstance(filters[0][0], str) else filters


def _checked(condition: Any) -> tuple[str, str, list[Any]]:
    """The column, the operator and the literals."""
    if not isinstance(condition, list | tuple) or len(condition) != 3:
        raise InvalidTypeError(
            f"a condition is (column, operator, value); got {describe(condition)}"
        )
    name, operator, value = condition
    require_choice("operator", operator, _OPERATORS)
    if "in" not in operator:
        values = [value]
    elif np.iterable(value) and not isinstance(value, str | bytes):
        values = list(value)
    else:
        raise InvalidTypeError(f"{operator!r} takes a list or a set; got {describe(value)}")
    return name, operator, list(map(_plain, values))


def _plain(literal: Any) -> Any:
    """One of pyarrow's scalars as Python's, or as NumPy's if it counts nanoseconds."""
    if not hasattr(literal, "as_py"):
        return literal
    if literal.is_valid and getattr(literal.type, "unit", None) == "ns":
        return (np.datetime64 if hasattr(literal.type, "tz") else np.timedelta64)(
            literal.value, "ns"
        )
    return literal.as_py()


def _condition(name: str, type_: ColumnType, operator: str, keys: list[Any]) -> Condition:
    """As in Arrow, a null fails every comparison and NaN all but `!=`; a set can hold either."""
    known = [key for key in keys if key is not None and key == key]
    has_null, has_nan = None in keys, any(key != key for key in keys)
    dropped_zero = 0
    if "in" in operator and type_.dtype.is_float:
        known, dropped_zero = _set_of_floats(known, type_, operator)
    lowest, highest = range_of(type_)
    around = [_Neighbors.of(type_, key) for key in sorted(set(known))]
    if operator == "in":
        pairs, flags = [(each.at_least, each.at_most) for each in around], (has_null, has_nan)
    elif operator == "not in" or (operator == "!=" and not has_null):
        edges = [lowest, *(end for each in around for end in (each.below, each.above)), highest]
        pairs = list(pairwise(edges))[::2]
        flags = (not has_null, not has_nan) if operator == "not in" else (False, True)
    else:
        pairs, flags = [each.interval(operator, lowest, highest) for each in around], (False, False)
    return Condition(name, list(_clipped(pairs, lowest, highest)), *flags, dropped_zero)


def _set_of_floats(keys: list[Any], type_: ColumnType, operator: str) -> tuple[list[float], int]:
    """Arrow rounds a set to the column's type, and tells -0.0 from 0.0 in it."""
    with np.errstate(over="ignore"):
        rounded = np.array(keys, float).astype(type_.dtype.dtype).tolist()
    members = [x for x, key in zip(rounded, keys, strict=True) if math.isinf(x) == math.isinf(key)]
    sign = sum({int(math.copysign(1, each)) for each in members if each == 0})
    if operator == "in" or not sign:
        return members, -sign
    return [each for each in members if each != 0], sign


def range_of(type_: ColumnType) -> tuple[Any, Any]:
    if type_.dtype.is_float:
        return -math.inf, math.inf
    if type_.words > 1:
        return -(2 ** (64 * type_.words - 1)), 2 ** (64 * type_.words - 1) - 1
    return (0, 1) if type_.dtype is dtypes.bool else (type_.dtype.lowest, type_.dtype.highest)


def _clipped(pairs: Iterable[tuple[Any, Any]], lowest: Any, highest: Any) -> Iterable[Any]:
    clipped = ((max(low, lowest), min(high, highest)) for low, high in pairs)
    return ((low, high) for low, high in clipped if low <= high)


class _Neighbors(NamedTuple):
    """The values of a type that are nearest to a number. NaN stands for one that there is not."""

    below: Any
    at_most: Any
    at_least: Any
    above: Any

    @classmethod
    def of(cls, type_: ColumnType, number: Fraction | float) -> "_Neighbors":
        if type_.dtype.is_float:
            return cls._among_floats(type_.dtype.dtype.type, number)
        if number in (math.inf, -math.inf):
            return cls(number, number, number, number)
        low, high = math.floor(number), math.ceil(number)
        return cls(high - 1, low, high, low + 1)

    @classmethod
    def _among_floats(cls, kind: Any, number: Fraction | float) -> "_Neighbors":
        with np.errstate(over="ignore"):
            rounded = kind(float(number))
            near = np.nextafter(rounded, np.array([-math.inf, rounded, math.inf], kind)).tolist()
        below = max((each for each in near if each < number), default=math.nan)
        above = min((each for each in near if each > number), default=math.nan)
        if number in near:
            return cls(below, float(number), float(number), above)
        return cls(below, below, above, above)

    def interval(self, operator: str, lowest: Any, highest: Any) -> tuple[Any, Any]:
        low = {">": self.above, "<": lowest, "<=": lowest}.get(operator, self.at_least)
        return low, {"<": self.below, ">": highest, ">=": highest}.get(operator, self.at_most)
