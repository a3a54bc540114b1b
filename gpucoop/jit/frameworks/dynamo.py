"""What `torch.compile` reads in place of a call. It then runs the call itself, on fake tensors."""

from types import SimpleNamespace
from typing import Any

import torch
from torch._dynamo.eval_frame import set_code_exec_strategy
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.types import FrameAction, FrameExecStrategy
from torch.fx.experimental.symbolic_shapes import guard_scalar

from gpucoop.builder import nested
from gpucoop.builder.dtypes import DType, as_dtype
from gpucoop.errors import InvalidValueError
from gpucoop.jit.dispatch import Dispatcher
from gpucoop.jit.frameworks import is_in_dynamo
from gpucoop.jit.frameworks.dynamo_arguments import decode, encode, has_tensor, set_aside, with_id
from gpucoop.jit.frameworks.operators import changed
from gpucoop.jit.tuning import Tuned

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
        encoded = encode((owner, shape, arguments, keywords))
    except LookupError:
        encoded = None  # That leads to the break below. Dynamo cannot make one in a handler.
    if not has_tensor(encoded):  # Without one, nothing would put the call into the graph.
        return _between_graphs(owner, shape, arguments, keywords)
    values = _node(name := set_aside(None), encoded)
    return _nested(getattr(_results, _result_of(name)), iter(values))


def _run(owner: Any, shape: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    return (owner if shape is None else owner[shape])(*arguments, **keywords)


_between_graphs = torch.compiler.disable(
    _run,
    reason="a call of gpucoop is part of a graph only if it takes a tensor, and no other array "
    "or partial, nor an object or closure that the compiled function has made",
)


# Between two graphs, Dynamo would otherwise compile our own frames, one by one.
for entry in call, Dispatcher.__call__, Tuned.__call__, DType.__call__:
    set_code_exec_strategy(entry.__code__, FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP))


def looked_up(mapping: Any, key: str) -> Any:
    """An item that never changes, and that Dynamo could not follow the making of."""
    return getattr(_results, _item_of(id(mapping), key))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _item_of(address: int, key: str) -> str:
    return _as_attribute(with_id(address)[key])


def typed_number(dtype: str, value: Any) -> Any:
    """A NumPy scalar that is a constant of the graph. Dynamo would make a tensor of it."""
    if not isinstance(value, (int, float)):
        torch._dynamo.graph_break(msg=f"in a graph, gp.{dtype} takes only a Python number")
    return getattr(_results, _scalar(dtype, guard_scalar(value)))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _scalar(dtype: str, value: float) -> str:
    return _as_attribute(as_dtype(dtype)(value))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def is_full_graph() -> bool:
    return bool(InstructionTranslator.current_tx().one_graph)


def _as_attribute(thing: Any) -> str:
    """Only literals can be constants, so Dynamo reads anything else as an attribute."""
    setattr(_results, name := f"result{len(vars(_results))}", thing)
    return name


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _node(name: str, encoded: Any) -> tuple[Any, ...]:
    """Most backends trace through this to an operator. The eager one calls it at each run."""
    owner, *rest = decode(encoded)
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
