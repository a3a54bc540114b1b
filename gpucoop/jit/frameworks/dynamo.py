"""What `torch.compile` reads in place of a call. It then runs the call itself, on fake tensors.

A graph holds only tensors and numbers. So all else is set aside under a name as the graph is made.
"""

import ctypes
from dataclasses import fields
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch._dynamo.eval_frame import set_code_exec_strategy
from torch._dynamo.types import FrameAction, FrameExecStrategy

from gpucoop.builder import nested
from gpucoop.errors import InvalidValueError
from gpucoop.jit.dispatch import Dispatcher
from gpucoop.jit.frameworks import is_in_dynamo
from gpucoop.jit.frameworks.operators import changed
from gpucoop.jit.tuning import Tuned

_NAME = "_gpucoop_name"
_CONSTANT_TO_DYNAMO = (
    *(Enum, bytes, complex, frozenset),
    *(type, ModuleType, BuiltinFunctionType, np.ufunc, np.dtype),
)
"""It compiles again for another of these, and not every version gives them an id."""
_set_aside: list[Any] = []
_results = SimpleNamespace()
_returned: dict[str, tuple[Any, ...]] = {}
"""By a node's name, its result as `_described`, and its constants. Dynamo runs it as it adds it."""


def call(owner: Any, shape: Any, arguments: Any, keywords: dict[str, Any], stream: Any) -> Any:
    """`owner[shape](...)`, or without a shape `owner(...)`."""
    if stream is not None:
        raise InvalidValueError("torch.compile picks the stream, so give no stream=")
    if not is_in_dynamo():  # The graph broke here.
        return _run(owner, shape, arguments, keywords)
    try:
        encoded = _encoded((owner, shape, arguments, keywords))
    except LookupError:
        encoded = None  # Dynamo cannot break its graph in here.
    if not _has_tensor(encoded):  # Without one, nothing would put the call into the graph.
        return _between_graphs(owner, shape, arguments, keywords)
    values = _node(name := _constant(None), encoded)
    return _nested(getattr(_results, _result_of(name)), iter(values))


def _run(owner: Any, shape: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    return (owner if shape is None else owner[shape])(*arguments, **keywords)


_between_graphs = torch.compiler.disable(
    _run,
    reason="a call of gpucoop is part of a graph only if it takes a tensor, and no other array, "
    "method or partial, nor an object or closure that the compiled function has made",
)


# Between two graphs, Dynamo would else compile the dispatcher's own frames, one by one.
for entry in call, Dispatcher.__call__, Tuned.__call__:
    set_code_exec_strategy(entry.__code__, FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP))


def looked_up(mapping: Any, key: str) -> Any:
    """An item that never changes, and that Dynamo could not follow the making of."""
    return getattr(_results, _item_of(id(mapping), key))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _item_of(address: int, key: str) -> str:
    return _as_attribute(_with_id(address)[key])


def _with_id(address: int) -> Any:
    """Not every version of Dynamo passes an object to a constant function. It keeps it alive."""
    return ctypes.cast(address, ctypes.py_object).value


def _as_attribute(thing: Any) -> str:
    """Only literals can be constants, so Dynamo reads anything else as an attribute."""
    setattr(_results, name := f"result{len(vars(_results))}", thing)
    return name


def _encoded(thing: Any) -> Any:
    """A value of the graph as it is, a container as a pair, and all else as a tuple of its name.

    It raises `LookupError` for what cannot be set aside.
    """
    if isinstance(thing, _CONSTANT_TO_DYNAMO):
        return (_constant(thing),)
    if thing is None or isinstance(thing, (torch.Tensor, int, float, str, torch.dtype)):
        return thing
    if isinstance(thing, (tuple, list)):
        kind = tuple if isinstance(thing, torch.Size) else type(thing)
        return _container(kind, None), [_encoded(each) for each in thing]
    if isinstance(thing, dict):
        return _container(dict, tuple(thing.keys())), [_encoded(each) for each in thing.values()]
    if isinstance(thing, FunctionType):
        return (_name_of_function(thing),)
    if names := _fields_of(type(thing)):
        return _container(type(thing), names), [_encoded(getattr(thing, name)) for name in names]
    return (_name_by_id(thing),)


def _name_by_id(thing: Any) -> str:
    """An id has Dynamo compile again for another object. It may be that of a stand-in, though."""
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


def _has_tensor(encoded: Any) -> bool:
    if isinstance(encoded, (tuple, list)):
        return any(_has_tensor(each) for each in encoded)
    return isinstance(encoded, torch.Tensor)


def _decoded(thing: Any) -> Any:
    if isinstance(thing, torch.SymFloat | torch.SymBool):
        return float(thing) if isinstance(thing, torch.SymFloat) else bool(thing)
    if not isinstance(thing, tuple):
        return thing
    named = _set_aside[int(thing[0])]
    return named.holding(list(map(_decoded, thing[1]))) if thing[1:] else named


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _fields_of(kind: type) -> tuple[str, ...]:
    return tuple(each.name for each in fields(kind)) if nested.is_record_type(kind) else ()


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _container(kind: type, names: tuple[Any, ...] | None) -> str:
    return str(_constant(nested.Container(kind, names)))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _constant(thing: Any) -> str:
    _set_aside.append(thing)
    return str(len(_set_aside) - 1)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _object_at(address: int, kind: type) -> str:
    """Empty if the thing there is of another kind."""
    return str(_constant(thing)) if isinstance(thing := _with_id(address), kind) else ""


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _named(function: Any) -> str:
    """Gives a function an attribute with a name that is its alone."""
    name = getattr(function, _NAME, None)
    if name is None or _set_aside[int(name)] is not function:  # `functools.wraps` copies it.
        setattr(function, _NAME, name := _constant(function))
    return str(name)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _named_at(address: int) -> str:
    return str(_named(_with_id(address)))


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _node(name: str, encoded: Any) -> tuple[Any, ...]:
    """Most backends trace through this to an operator. The eager one calls it at each run."""
    owner, *rest = _decoded(encoded)
    results, nesting = nested.flatten(_run(owner, *rest))
    constants = {n: repr(each) for n, each in enumerate(results) if not _is_in_the_graph(each)}
    _, promised = _returned.setdefault(name, (_described(nesting, iter(results)), constants))
    if not promised.items() <= constants.items():
        raise changed(getattr(owner, "__name__", "a program"))
    return tuple(each for n, each in enumerate(results) if n not in promised)


def _is_in_the_graph(leaf: Any) -> bool:
    return isinstance(leaf, torch.Tensor | torch.SymInt)


def _described(structure: nested.Structure, leaves: Any) -> tuple[Any, ...]:
    """A result as plain tuples: () for a value of the graph, one constant, or a container."""
    if structure is None:
        return () if _is_in_the_graph(leaf := next(leaves)) else (leaf,)
    (kind, names, _), parts = structure
    return kind, names, tuple(_described(each, leaves) for each in parts)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _result_of(name: str) -> str:
    return _as_attribute(_returned[name][0])


def _nested(described: tuple[Any, ...], values: Any) -> Any:
    if len(described) < 2:
        return described[0] if described else next(values)
    kind, names, parts = described
    items = [_nested(each, values) for each in parts]
    return (
        kind(*items) if hasattr(kind, "_fields") else nested.Container(kind, names).holding(items)
    )
