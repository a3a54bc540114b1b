"""Calls and launches within a program that is being traced."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from xdsl.ir import SSAValue

from gpucoop.builder import dtypes, host, nested
from gpucoop.builder.arrays import Array
from gpucoop.builder.columns import ColumnArgument
from gpucoop.builder.host.launches import KernelHeader, define
from gpucoop.builder.syntax.captures import adopt
from gpucoop.builder.syntax.declarations import as_declared
from gpucoop.builder.tracer import current_tracer
from gpucoop.builder.values import Value, cast, constant
from gpucoop.errors import InvalidTypeError, describe
from gpucoop.jit.arguments import Composite, Constant, ScalarKind
from gpucoop.jit.signature import Parameter, Signature
from gpucoop.jit.tracing import name_hint
from gpucoop.runtime.interop import is_array


def require_program(name: str) -> None:
    if current_tracer().examples is None:
        raise InvalidTypeError(f"a kernel calls @gp.func helpers; {name} is for the host to call")


def checked(signature: Signature, given: Sequence[Any]) -> list[Any]:
    """The arguments of a call within a program, held to the rules for those from outside."""
    require_program(signature.name)
    leaves = signature.flatten(given)
    return leaves.arguments(signature.map(_checked, leaves))


def _checked(parameter: Parameter, leaf: Any) -> Any:
    if is_array(leaf) or isinstance(leaf, Composite):
        raise InvalidTypeError(
            f"this {type(leaf).__name__} is from outside the program; pass it to the program as an "
            "argument, or make one with gp.empty"
        )
    if parameter.is_constant:
        return (
            nested.map_leaves(lambda each: host.known(each, "a gp.Const argument"), leaf)
            if _has_values(leaf)
            else leaf
        )
    is_wanted = parameter.needs_array and not (leaf is None and parameter.allows_none)
    if is_wanted and not isinstance(leaf, Array):
        raise InvalidTypeError(f"expected an array; got {describe(leaf)}")
    return leaf


def _has_values(thing: Any) -> bool:
    return (
        any(isinstance(each, Value) for each in nested.flatten(thing)[0])
        if isinstance(thing, Value | tuple | list)
        else False
    )


def kernel_for(
    header: KernelHeader, function: Callable[..., Any], signature: Signature, given: Sequence[Any]
) -> tuple[str, list[SSAValue]]:
    """The symbol of a user's kernel for these arguments, and the operands of its launch.

    Numbers are run-time values, as they are in a launch from outside a program.
    """
    leaves = signature.flatten(checked(signature, given))
    values = signature.map(_as_parameter, leaves)
    names = [
        name
        for name, each in zip(signature.names(leaves), values, strict=True)
        for _ in _parts(each)
    ]
    operands = [part.ssa for each in values for part in _parts(each)]

    def body(parameters: Sequence[SSAValue]) -> None:
        for parameter, name in zip(parameters, names, strict=True):
            parameter.name_hint = name_hint(name)
        remaining = iter(parameters)
        result = function(*leaves.arguments([_inside(each, remaining) for each in values]))
        if result is not None:
            raise InvalidTypeError(
                f"a kernel returns nothing, and writes its results to arrays; "
                f"got {describe(result)}",
                header.location,
            )

    kernels, key = (
        current_tracer().kernels,
        (header, function, leaves.structures, *map(_key, values)),
    )
    if key not in kernels:
        kernels[key] = define(header, [each.type for each in operands], body)
    return kernels[key], operands


def _as_parameter(parameter: Parameter, leaf: Any) -> Any:
    """A run-time value, an array, a column, or else a `Constant`."""
    if parameter.is_constant:
        return Constant(leaf)
    if isinstance(leaf, Array | ColumnArgument) and parameter.dtype is None:
        return leaf
    if isinstance(leaf, Value):
        return _as_number(leaf, parameter)
    found = parameter.classify(leaf)
    if not isinstance(kind := found.kind, ScalarKind):
        return kind
    return Value(constant(found.values[0], kind.dtype).ssa, kind.dtype, kind.is_weak)


def _as_number(value: Value, parameter: Parameter) -> Value:
    if (dtype := parameter.dtype) is not None:
        typed: Value = as_declared(value, dtype, "the parameter")
        if not dtype.is_float and value.dtype is not dtype:
            host.require(typed == value, f"{dtype} cannot hold ", value)
        return typed
    if not (value.is_weak or value.is_wide) or value.dtype is dtypes.bool:
        return value
    dtype = dtypes.float64 if value.dtype.is_float else dtypes.int64
    return Value(cast(value, dtype).ssa, dtype, is_weak=True)


def _parts(leaf: Any) -> Sequence[Array | Value]:
    if isinstance(leaf, ColumnArgument):
        return leaf.parts
    return [] if isinstance(leaf, Constant) else [leaf]


def _key(leaf: Any) -> Hashable:
    if isinstance(leaf, ColumnArgument):
        return (leaf.kind,)
    if isinstance(leaf, Constant):
        return leaf
    return leaf.ssa.type, leaf.dtype, isinstance(leaf, Value) and leaf.is_weak


def _inside(leaf: Any, parameters: Iterator[SSAValue]) -> Any:
    if isinstance(leaf, ColumnArgument):
        return leaf.kind.assembled([_inside(each, parameters) for each in leaf.parts])
    if isinstance(leaf, Constant):
        adopt(leaf.value)
        return leaf.value
    if isinstance(leaf, Array):
        return Array(next(parameters), leaf.dtype)
    return Value(next(parameters), leaf.dtype, leaf.is_weak)
