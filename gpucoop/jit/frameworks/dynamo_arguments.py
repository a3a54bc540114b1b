"""Arguments as a graph of Dynamo's can hold them, and back.

A graph holds only tensors and numbers. So all else is set aside under a name as the graph is made.
"""

import ctypes
from dataclasses import fields
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

from gpucoop.builder import nested
from gpucoop.builder.introspection.bytecode import names_in

_NAME = "_gpucoop_name"
_CAN_LIST_ATTRIBUTES = torch.__version__ >= "2.13"
_CONSTANT_TO_DYNAMO = (
    *(Enum, bytes, complex, frozenset),
    *(type, ModuleType, BuiltinFunctionType, np.ufunc, np.dtype),
)
"""It compiles again for another of these, and not every version gives them an id."""
_things: list[Any] = []


def encode(thing: Any) -> Any:
    """A value of the graph as it is, a container as a pair, and all else as a tuple of its name.

    It raises `LookupError` for what cannot be set aside.
    """
    if isinstance(thing, _CONSTANT_TO_DYNAMO):
        return (set_aside(thing),)
    if thing is None or isinstance(thing, (torch.Tensor, int, float, str, torch.dtype)):
        return thing
    if isinstance(thing, (tuple, list)):
        kind = tuple if isinstance(thing, torch.Size) else type(thing)
        return _container(kind, None), [encode(each) for each in thing]
    if isinstance(thing, dict):
        return _container(dict, tuple(thing.keys())), [encode(each) for each in thing.values()]
    if isinstance(thing, FunctionType):
        return (_name_of_function(thing),)
    if names := _fields_of(type(thing)):
        names += tuple(name for name in _attributes_of(thing) if name not in names)
        return _container(type(thing), names), [encode(getattr(thing, name)) for name in names]
    return (_name_by_id(thing),)


def _attributes_of(record: Any) -> list[str]:
    if not hasattr(record, "__dict__"):
        return []
    if _CAN_LIST_ATTRIBUTES:
        return list(record.__dict__)
    return [name for name in _names_in_class(type(record)) if name in record.__dict__]


def _name_by_id(thing: Any) -> str:
    """Taking an id has Dynamo compile again for another object.

    For an object that the compiled function has made, Dynamo may give the id of something else.
    """
    is_numpys = isinstance(thing, np.ndarray)  # Its scalars too, to Dynamo.
    if is_numpys:
        is_array = thing.ndim > 0
    else:
        is_array = hasattr(thing, "__dlpack__") or hasattr(thing, "__cuda_array_interface__")
    # The graph would not know what reads or writes the array.
    if is_array or isinstance(thing, partial):
        raise LookupError
    if not (name := _object_at(id(thing), np.generic if is_numpys else type(thing))):
        raise LookupError
    return str(name)


def _name_of_function(function: Any) -> str:
    """Dynamo tells functions apart by their code alone, unless an attribute is read from them."""
    code = function.__code__
    if not (code.co_freevars or code.co_kwonlyargcount or function.__defaults__):
        # It may be written in the compiled function. Then it has no id, and only a copy is named.
        name: str = _named(function)
        return getattr(function, _NAME, name)
    _named_at(id(function))
    if not hasattr(function, _NAME):
        raise LookupError
    return str(getattr(function, _NAME))


def has_tensor(encoded: Any) -> bool:
    if isinstance(encoded, (tuple, list)):
        return any(has_tensor(each) for each in encoded)
    return isinstance(encoded, torch.Tensor)


def decode(thing: Any) -> Any:
    if isinstance(thing, torch.SymFloat | torch.SymBool):
        return float(thing) if isinstance(thing, torch.SymFloat) else bool(thing)
    if not isinstance(thing, tuple):
        return thing
    named = _things[int(thing[0])]
    return named.holding(list(map(decode, thing[1]))) if thing[1:] else named


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _fields_of(kind: type) -> tuple[str, ...]:
    return tuple(each.name for each in fields(kind)) if nested.is_record_type(kind) else ()


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _names_in_class(kind: type) -> tuple[str, ...]:
    """The attributes to try where Dynamo cannot list a `__dict__`: all that the class mentions."""
    members = {name: getattr(kind, name, None) for name in dir(kind)}
    codes = [each.__code__ for each in members.values() if isinstance(each, FunctionType)]
    used = (each for code in codes for each in (*names_in(code), *code.co_consts))
    return tuple(sorted({*members, *(each for each in used if isinstance(each, str))}))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _container(kind: type, names: tuple[Any, ...] | None) -> str:
    return str(set_aside(nested.Container(kind, names)))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def set_aside(thing: Any) -> str:
    _things.append(thing)
    return str(len(_things) - 1)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _object_at(address: int, kind: type) -> str:
    """Empty if the thing there is of another kind."""
    return str(set_aside(thing)) if isinstance(thing := with_id(address), kind) else ""


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _named(function: Any) -> str:
    """Gives a function an attribute with a name that is its alone."""
    name = getattr(function, _NAME, None)
    if name is None or _things[int(name)] is not function:  # `functools.wraps` copies it.
        setattr(function, _NAME, name := set_aside(function))
    return str(name)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _named_at(address: int) -> str:
    return str(_named(with_id(address)))


def with_id(address: int) -> Any:
    """Not every version of Dynamo passes an object to a constant function. It keeps it alive."""
    return ctypes.cast(address, ctypes.py_object).value
