"""How Python objects are carried into and out of a branch or a loop.

A `CarriedType` says which parts of an object travel as IR values, and of what type. It flattens an
object into those values, and rebuilds an object from them on the other side.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from xdsl.dialects import arith, memref, ub
from xdsl.ir import Attribute, SSAValue

from gpucoop.builder import dtypes, narrowing
from gpucoop.builder.arrays import Array, ThreadData
from gpucoop.builder.bounds import Bounds, hull
from gpucoop.builder.dtypes import DType
from gpucoop.builder.nested import Container, container_of, is_container, items_of
from gpucoop.builder.promotion import PYTHON_FLOAT, NumberType, common_type, float32_variant_of
from gpucoop.builder.tiles.distributed import Distributed
from gpucoop.builder.tracer import current_tracer, emit
from gpucoop.builder.values import Float32Variant, Number, Value, bounds_of, cast, is_number
from gpucoop.dialects import types
from gpucoop.errors import describe


class _Irrelevant:
    """The class of `IRRELEVANT`, which a variable holds on a path on which nothing will read it."""


IRRELEVANT: Any = _Irrelevant()


@dataclass(frozen=True)
class Unusable:
    """What a variable holds when paths disagree about it. Only reading it is an error."""

    reason: str


def find_unusable(thing: object) -> Unusable | None:
    if isinstance(thing, tuple | list):
        return next(filter(None, map(find_unusable, thing)), None)
    return thing if isinstance(thing, Unusable) else None


class CarriedType(ABC):
    """The IR types that carry one Python object through a branch or a loop."""

    @abstractmethod
    def types(self) -> list[Attribute]: ...

    @abstractmethod
    def flatten(self, thing: object) -> list[SSAValue]: ...

    @abstractmethod
    def rebuild(self, values: Iterator[SSAValue]) -> Any: ...


@dataclass(frozen=True, eq=False)
class Invariant(CarriedType):
    """The type of an object that is the same on every path, so that nothing travels."""

    thing: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Invariant) and _is_same(self.thing, other.thing)

    def types(self) -> list[Attribute]:
        return []

    def flatten(self, thing: object) -> list[SSAValue]:
        return []

    def rebuild(self, values: Iterator[SSAValue]) -> object:
        return self.thing


@dataclass(frozen=True)
class CarriedScalar(CarriedType):
    type: NumberType

    def types(self) -> list[Attribute]:
        return [self.type.storage.ir_type]

    def flatten(self, thing: Any) -> list[SSAValue]:
        return [self.type.stored(thing if is_number(thing) else 0).ssa]

    def rebuild(self, values: Iterator[SSAValue]) -> Value:
        return self.type.loaded(next(values))


@dataclass(frozen=True)
class CarriedPythonFloat(CarriedType):
    """A Python float leaves a branch as a float64 and a float32. What is not used is dropped."""

    variants: tuple[Float32Variant, ...]

    def types(self) -> list[Attribute]:
        return [dtypes.float64.ir_type, dtypes.float32.ir_type]

    def flatten(self, thing: Any) -> list[SSAValue]:
        return [PYTHON_FLOAT.stored(thing).ssa, cast(thing, dtypes.float32).ssa]

    def rebuild(self, values: Iterator[SSAValue]) -> Value:
        result, narrow = PYTHON_FLOAT.loaded(next(values)), Value(next(values), dtypes.float32)
        result.in_float32 = narrowing.of_result(arith.SelectOp, self.variants, lambda: narrow)
        return result


@dataclass(frozen=True)
class CarriedArray(CarriedType):
    """An array travels as a reference to its memory."""

    type: types.ArrayType
    dtype: DType

    def types(self) -> list[Attribute]:
        return [self.type]

    def flatten(self, thing: object) -> list[SSAValue]:
        if not isinstance(thing, Array) or _common_array_type(thing.type, self.type) != self.type:
            return [emit(ub.PoisonOp(self.type)).result]
        is_exact = thing.type == self.type
        return [thing.ssa if is_exact else emit(memref.CastOp.get(thing.ssa, self.type)).dest]

    def rebuild(self, values: Iterator[SSAValue]) -> Array:
        return Array(next(values), self.dtype)


@dataclass(frozen=True)
class CarriedTile(CarriedType):
    """A tile travels whole."""

    kind: type[Distributed]
    type: Attribute
    group: Any
    item_type: NumberType

    @classmethod
    def of(cls, thing: Distributed, item_type: NumberType) -> "CarriedTile":
        return cls(type(thing), thing.ir_type_with(item_type.dtype), thing.group, item_type)

    def types(self) -> list[Attribute]:
        return [self.type]

    def flatten(self, thing: Any) -> list[SSAValue]:
        if isinstance(thing, Distributed) and self.of(thing, self.item_type) == self:
            return [thing.converted(self.item_type).ssa]
        return [emit(ub.PoisonOp(self.type)).result]

    def rebuild(self, values: Iterator[SSAValue]) -> Any:
        return self.kind(next(values), self.group, self.item_type)


@dataclass(frozen=True)
class CarriedContainer(CarriedType):
    """A tuple, a list, a ThreadData, a dict or a dataclass travels item by item."""

    container: Container
    items: tuple[CarriedType, ...]

    @classmethod
    def like(cls, thing: object, items: Iterable[CarriedType]) -> "CarriedContainer":
        return cls(container_of(thing), tuple(items))

    def types(self) -> list[Attribute]:
        return [type_ for item in self.items for type_ in item.types()]

    def flatten(self, thing: object) -> list[SSAValue]:
        if not isinstance(thing, tuple):  # What comes out is a copy, and would miss a change.
            current_tracer().containers[id(thing)] = thing, None
        pairs = zip(self.items, self.parts(thing), strict=True)
        return [value for carried_type, part in pairs for value in carried_type.flatten(part)]

    def rebuild(self, values: Iterator[SSAValue]) -> object:
        items = [item.rebuild(values) for item in self.items]
        if self.container.kind is ThreadData:
            copy = ThreadData.of(items)
            copy.is_read_only = True
            return copy
        unusable = None if self.container.names is None else find_unusable(items)
        return unusable or self.container.holding(items)

    def matches(self, thing: Any) -> bool:
        is_alike = container_of(thing) == self.container
        return is_alike and (self.container.names is not None or len(thing) == len(self.items))

    def parts(self, thing: object) -> Sequence[Any]:
        return items_of(thing) if self.matches(thing) else [IRRELEVANT] * len(self.items)


def _is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, Value):
        return a.ssa is b.ssa and NumberType.of(a) == NumberType.of(b)
    if isinstance(a, Distributed):
        return a.ssa is b.ssa and a.item_type == b.item_type
    if isinstance(a, Array):
        return a.ssa is b.ssa and a.dtype is b.dtype
    if is_number(a):
        return repr(a) == repr(b)  # Tells 0.0 from -0.0, and lets NaN equal NaN.
    if isinstance(a, Unusable):
        return True
    return isinstance(a, str | range) and a == b


def join(a: Any, b: Any) -> CarriedType:
    """The carried type of a variable that holds `a` on one path and `b` on another."""
    if a is IRRELEVANT or b is IRRELEVANT:
        return _from_one_path(b if a is IRRELEVANT else a)
    if _is_same(a, b):
        return Invariant(a)
    if isinstance(a, Unusable) or isinstance(b, Unusable):
        return Invariant(a if isinstance(a, Unusable) else b)
    if is_number(a) and is_number(b):
        return _join_numbers(a, b)
    if type(a) is type(b):
        if (
            isinstance(a, Array)
            and a.dtype is b.dtype
            and (type_ := _common_array_type(a.type, b.type))
        ):
            return CarriedArray(type_, a.dtype)
        if isinstance(a, Distributed):
            item = common_type(a.item_type.placeholder(), b.item_type.placeholder())
            if (tile := CarriedTile.of(a, item)) == CarriedTile.of(b, item):
                return tile
        if isinstance(a, ThreadData) and len(a) == len(b):
            a.is_read_only = b.is_read_only = True
            item = common_type(a.item_type.placeholder(), b.item_type.placeholder())
            return CarriedContainer(Container(ThreadData, None), (CarriedScalar(item),) * len(a))
        if is_container(a) and CarriedContainer.like(a, map(Invariant, items_of(a))).matches(b):
            return CarriedContainer.like(a, map(join, items_of(a), items_of(b)))
    first, second = describe(a), describe(b)
    second = "one of another shape or layout" if first == second else second
    return Invariant(Unusable(f"is {first} on one path and {second} on another"))


def _common_array_type(a: types.ArrayType, b: types.ArrayType) -> types.ArrayType | None:
    """The type that knows what both know, if the arrays differ in no more than that."""
    if a == b:
        return a
    essentials = [(each.element_type, each.memory_space, len(each.shape)) for each in (a, b)]
    if essentials[0] != essentials[1] or types.space_of(a) != types.GLOBAL:
        return None
    shape, strides = (
        [x if x == y else None for x, y in zip(read(a), read(b), strict=True)]
        for read in (types.shape_of, types.strides_of)
    )
    return types.array_type(a.element_type, shape, strides, offset=None)


def _join_numbers(a: Number, b: Number) -> CarriedType:
    type_ = common_type(a, b)
    if type_.dtype is dtypes.uint64 and any(isinstance(each, int) and each < 0 for each in (a, b)):
        return Invariant(Unusable("is negative on one path and a uint64 on another"))
    return (
        CarriedPythonFloat((float32_variant_of(a), float32_variant_of(b)))
        if type_ == PYTHON_FLOAT
        else CarriedScalar(type_)
    )


def _from_one_path(thing: object) -> CarriedType:
    """The carried type of an object that only one path supplies."""
    if is_container(thing):
        items = tuple(map(_from_one_path, items_of(thing)))
        if not all(isinstance(item, Invariant) for item in items):
            return CarriedContainer.like(thing, items)
    elif isinstance(thing, Value | Array | Distributed) and not current_tracer().can_see(thing.ssa):
        if isinstance(thing, Distributed):
            return CarriedTile.of(thing, thing.item_type)
        if isinstance(thing, Value):
            return CarriedScalar(NumberType.of(thing))
        return CarriedArray(thing.type, thing.dtype)
    return Invariant(thing)


def first_guess(initial: Any) -> CarriedType:
    """The carried type to try first for something that a loop may change."""
    if is_number(initial):
        return CarriedScalar(NumberType.of(initial).widened_for_loop())
    if is_container(initial):
        return CarriedContainer.like(initial, map(first_guess, items_of(initial)))
    return Invariant(initial)


def revise(
    carried_type: CarriedType, initial: Any, entry: Any, final: Any, *, is_first: bool
) -> CarriedType:
    """The carried type to try next, now that one iteration has turned `entry` into `final`.

    Only the first guess is ever narrowed, so the search ends.
    """
    is_unchanged = final is entry or final is IRRELEVANT
    if isinstance(carried_type, CarriedContainer) and carried_type.container.kind is not ThreadData:
        if not is_unchanged and not carried_type.matches(final):
            return join(entry, final)
        parts = map(carried_type.parts, (initial, entry, entry if is_unchanged else final))
        return replace(
            carried_type,
            items=tuple(map(partial(revise, is_first=is_first), carried_type.items, *parts)),
        )
    if is_first and isinstance(carried_type, CarriedScalar) and is_unchanged:
        return Invariant(initial)
    if is_unchanged:
        return carried_type
    if isinstance(carried_type, CarriedScalar) and is_number(initial) and is_number(final):
        return _revise_number(carried_type.type, initial, entry, final, is_first=is_first)
    joined = join(entry, final)
    if isinstance(joined, Invariant) and not isinstance(carried_type, Invariant):
        return joined if isinstance(joined.thing, Unusable) else carried_type
    return _widened_for_loop(joined)


def _revise_number(
    guess: NumberType, initial: Number, entry: Value, final: Number, *, is_first: bool
) -> CarriedType:
    if isinstance(lost := _join_numbers(initial, final), Invariant):
        return lost
    if (needed := common_type(entry, final)) != guess:
        return CarriedScalar(needed.widened_for_loop())
    if is_first and guess.storage is dtypes.int32 and guess.bounds:
        # Whatever 32 bits it starts with, an iteration ends within these bounds, as `n % 4` does.
        return CarriedScalar(guess.holding(hull(bounds_of(initial), bounds_of(final))))
    return CarriedScalar(guess)


def _widened_for_loop(carried_type: CarriedType) -> CarriedType:
    """The carried type without the bounds and float32 variants that an iteration may change."""
    if isinstance(carried_type, CarriedContainer):
        return replace(carried_type, items=tuple(map(_widened_for_loop, carried_type.items)))
    if isinstance(carried_type, CarriedPythonFloat):
        return CarriedScalar(PYTHON_FLOAT)
    if isinstance(carried_type, CarriedTile) and (item := carried_type.item_type).bounds:
        return replace(carried_type, item_type=replace(item, bounds=Bounds.of(item.dtype)))
    return (
        CarriedScalar(carried_type.type.widened_for_loop())
        if isinstance(carried_type, CarriedScalar)
        else carried_type
    )
