"""How Python objects cross the edge of a branch or a loop.

A form says which parts of an object travel as IR values, and of what type. It flattens an object
into those values, and rebuilds an object from them on the other side.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from xdsl.dialects import ub
from xdsl.ir import Attribute, SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import Array, ThreadData
from gpucoop.builder.dtypes import DType
from gpucoop.builder.tiles.values import Spread
from gpucoop.builder.tracer import current_tracer, emit
from gpucoop.builder.values import Value, cast, common_dtype, describe, dtype_of, is_number, is_weak


class _Irrelevant:
    """What a variable holds on a path on which nothing will read it."""


IRRELEVANT: Any = _Irrelevant()


@dataclass(frozen=True)
class Unusable:
    """What a variable holds when paths disagree about it. Only reading it is an error."""

    reason: str


def find_unusable(thing: Any) -> Unusable | None:
    if isinstance(thing, tuple | list):
        return next(filter(None, map(find_unusable, thing)), None)
    return thing if isinstance(thing, Unusable) else None


class Form(ABC):
    @abstractmethod
    def types(self) -> list[Attribute]: ...

    @abstractmethod
    def flatten(self, thing: Any) -> list[SSAValue]: ...

    @abstractmethod
    def rebuild(self, values: Iterator[SSAValue]) -> Any: ...


@dataclass(frozen=True, eq=False)
class Fixed(Form):
    """The same object on every path, so nothing travels."""

    thing: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and _is_same(self.thing, other.thing)

    def types(self) -> list[Attribute]:
        return []

    def flatten(self, thing: Any) -> list[SSAValue]:
        return []

    def rebuild(self, values: Iterator[SSAValue]) -> Any:
        return self.thing


@dataclass(frozen=True)
class Scalar(Form):
    dtype: DType
    is_weak: bool = False

    def types(self) -> list[Attribute]:
        return [self.dtype.ir_type]

    def flatten(self, thing: Any) -> list[SSAValue]:
        return [cast(thing if is_number(thing) else 0, self.dtype).ssa]

    def rebuild(self, values: Iterator[SSAValue]) -> Any:
        return Value(next(values), self.dtype, is_weak=self.is_weak)


@dataclass(frozen=True)
class Reference(Form):
    """An array travels as a reference to its memory."""

    type: Attribute
    dtype: DType

    def types(self) -> list[Attribute]:
        return [self.type]

    def flatten(self, thing: Any) -> list[SSAValue]:
        is_array = isinstance(thing, Array) and thing.type == self.type
        return [thing.ssa if is_array else emit(ub.PoisonOp(self.type)).result]

    def rebuild(self, values: Iterator[SSAValue]) -> Any:
        return Array(next(values), self.dtype)


@dataclass(frozen=True)
class Registers(Form):
    """A tile travels whole."""

    kind: type[Spread]
    type: Attribute
    group: Any
    dtype: DType

    @classmethod
    def of(cls, thing: Spread) -> "Registers":
        return cls(thing.__class__, thing.ssa.type, thing.group, thing.dtype)

    def types(self) -> list[Attribute]:
        return [self.type]

    def flatten(self, thing: Any) -> list[SSAValue]:
        fits = isinstance(thing, Spread) and self.of(thing) == self
        return [thing.ssa if fits else emit(ub.PoisonOp(self.type)).result]

    def rebuild(self, values: Iterator[SSAValue]) -> Any:
        return self.kind(next(values), self.group, self.dtype)


@dataclass(frozen=True)
class Items(Form):
    """A tuple, a list or a ThreadData travels item by item."""

    kind: type
    items: tuple[Form, ...]

    def types(self) -> list[Attribute]:
        return [type_ for item in self.items for type_ in item.types()]

    def flatten(self, thing: Any) -> list[SSAValue]:
        pairs = zip(self.items, self.parts(thing), strict=True)
        return [value for form, part in pairs for value in form.flatten(part)]

    def rebuild(self, values: Iterator[SSAValue]) -> Any:
        return make_like(self.kind, [item.rebuild(values) for item in self.items])

    def matches(self, thing: Any) -> bool:
        return type(thing) is self.kind and len(thing) == len(self.items)  # type: ignore[arg-type]

    def parts(self, thing: Any) -> Sequence[Any]:
        return list(thing) if self.matches(thing) else [IRRELEVANT] * len(self.items)


def make_like(kind: Any, items: list[Any]) -> Any:
    """A container of the given kind, named tuples included."""
    if kind is ThreadData:
        copy = ThreadData.of(items)
        copy.is_read_only = True
        return copy
    return kind._make(items) if hasattr(kind, "_make") else kind(items)


def _is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, Value | Array | Spread):
        return a.ssa is b.ssa and a.dtype is b.dtype
    if is_number(a):
        return repr(a) == repr(b)  # Tells 0.0 from -0.0, and lets NaN equal NaN.
    if isinstance(a, Unusable):
        return True
    return isinstance(a, str | range) and a == b


def join(a: Any, b: Any) -> Form:
    """The form of a variable that holds `a` on one path and `b` on another."""
    if a is IRRELEVANT or b is IRRELEVANT:
        return _alone(b if a is IRRELEVANT else a)
    if _is_same(a, b):
        return Fixed(a)
    if isinstance(a, Unusable) or isinstance(b, Unusable):
        return Fixed(a if isinstance(a, Unusable) else b)
    if is_number(a) and is_number(b):
        dtype = common_dtype(a, b)
        if dtype is dtypes.uint64 and any(isinstance(each, int) and each < 0 for each in (a, b)):
            return Fixed(Unusable("is negative on one path and a uint64 on another"))
        is_weak_float = dtype.is_float and is_weak(a) and is_weak(b)
        return Scalar(dtypes.float64, is_weak=True) if is_weak_float else Scalar(dtype)
    if type(a) is type(b):
        if isinstance(a, Array) and (a.type, a.dtype) == (b.type, b.dtype):
            return Reference(a.type, a.dtype)
        if isinstance(a, Spread) and Registers.of(a) == Registers.of(b):
            return Registers.of(a)
        if isinstance(a, ThreadData) and len(a) == len(b):
            a.is_read_only = b.is_read_only = True
            return Items(ThreadData, (Scalar(dtypes.promote(a.dtype, b.dtype)),) * len(a))
        if isinstance(a, tuple | list) and len(a) == len(b):
            return Items(type(a), tuple(map(join, a, b)))
    first, second = describe(a), describe(b)
    second = "one of another shape or layout" if first == second else second
    return Fixed(Unusable(f"is {first} on one path and {second} on another"))


def _alone(thing: Any) -> Form:
    """The form of an object that only one path supplies."""
    if isinstance(thing, tuple | list):
        items = tuple(map(_alone, thing))
        if not all(isinstance(item, Fixed) for item in items):
            return Items(type(thing), items)
    elif isinstance(thing, Value | Array | Spread) and not current_tracer().can_see(thing.ssa):
        if isinstance(thing, Spread):
            return Registers.of(thing)
        if isinstance(thing, Value):
            return Scalar(thing.dtype, thing.is_weak)
        return Reference(thing.type, thing.dtype)
    return Fixed(thing)


def first_guess(initial: Any) -> Form:
    """The form to try first for something that a loop may change. Python numbers start weak."""
    if is_number(initial):
        dtype = dtype_of(initial)
        if is_weak(initial) and dtype is not dtypes.bool:
            return Scalar(dtypes.float64 if dtype.is_float else dtype, is_weak=True)
        return Scalar(dtype)
    if isinstance(initial, tuple | list):
        return Items(type(initial), tuple(map(first_guess, initial)))
    return Fixed(initial)


def revise(form: Form, initial: Any, entry: Any, final: Any, *, is_first: bool) -> Form:
    """The form to try next, now that one round of a loop has turned `entry` into `final`.

    Only the first guess is ever narrowed, so the search ends.
    """
    is_unchanged = final is entry or final is IRRELEVANT
    if isinstance(form, Items) and form.kind is not ThreadData:
        if not is_unchanged and not form.matches(final):
            return join(entry, final)
        parts = form.items, form.parts(initial), entry, entry if is_unchanged else final
        return Items(form.kind, tuple(map(partial(revise, is_first=is_first), *parts)))
    if is_first and isinstance(form, Scalar) and is_unchanged:
        return Fixed(initial)
    if is_unchanged:
        return form
    # A literal that its new type cannot hold must widen that type, so ask the literal itself.
    is_guess = isinstance(form, Scalar) and form.is_weak and initial is not IRRELEVANT
    joined = join(initial if is_guess else entry, final)
    if isinstance(joined, Fixed) and not isinstance(form, Fixed):
        return joined if isinstance(joined.thing, Unusable) else _settled(form)
    return _settled(joined)


def _settled(form: Form) -> Form:
    """What a loop changes has a type of its own: a running total never hides a float64."""
    if isinstance(form, Scalar) and form.is_weak:
        return Scalar(dtypes.float32 if form.dtype.is_float else form.dtype)
    return form
