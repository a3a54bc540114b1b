"""`torch.compile` puts off assignments until its graph has run, so a call in it would miss them."""

from collections.abc import Hashable, Iterator
from types import CellType, ModuleType
from typing import Any

import numpy as np
from torch._dynamo import symbolic_convert
from torch._dynamo.variables import NewGlobalVariable
from torch._subclasses.fake_tensor import unset_fake_temporarily

from gpucoop.builder.syntax.captures import Captures
from gpucoop.builder.syntax.python_state import is_container
from gpucoop.errors import InvalidValueError

_ANY_PART = object()


def require_none_on(captures: Captures, caller: str) -> None:
    """Refuses a call that reads Python state to which the compiled function has assigned."""
    tracer = getattr(symbolic_convert.tls, "current_tx", None)
    # A backend traces the call again, and the assignments that follow it are known by then.
    if not captures or tracer is None or tracer.output.should_exit:
        return
    pending, arrays = set(_pending(tracer.output)), list(_written_arrays(tracer.output))
    for ref in captures.refs:
        is_array = isinstance(ref.owner, np.ndarray)
        is_written = is_array and any(np.shares_memory(ref.owner, each) for each in arrays)
        if is_written or ref.key in pending or (id(ref.owner), _ANY_PART) in pending:
            is_named = isinstance(ref.name, str)
            what = repr(ref.name) if is_named else f"a {type(ref.owner).__name__}"
            raise InvalidValueError(
                f"{caller} captures {what}, and the compiled function has changed that, which "
                "torch does only after its graph has run; pass the value as an argument"
            )


def _pending(graph: Any) -> Iterator[Hashable]:
    """The state that has been changed so far, by the keys of `StateRef`."""
    effects = graph.side_effects
    for thing in effects.keepalive:
        variable = effects.id_to_variable.get(id(thing))
        if variable is None or not effects.is_modified(variable):
            continue
        if isinstance(thing, CellType) or is_container(thing):
            yield id(thing), _ANY_PART
        owners = [graph.global_scope if isinstance(variable, NewGlobalVariable) else thing]
        owners += [vars(thing)] if isinstance(thing, ModuleType) else []
        for name in effects.store_attr_mutations.get(variable, ()):
            yield from ((id(owner), name) for owner in owners)


def _written_arrays(graph: Any) -> Iterator[Any]:
    """Dynamo makes a tensor of each NumPy array that it meets, and writes count up its version."""
    for node in graph.root_tracer.graph.find_nodes(op="placeholder"):
        given = node.meta.get("grapharg")
        is_numpys = given is not None and given.pass_arg_as_tensor and given.is_tensor
        if is_numpys and given.fake_tensor._version:
            with unset_fake_temporarily():
                array = given.example.numpy()
            yield array
