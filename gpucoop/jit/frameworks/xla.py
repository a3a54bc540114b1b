"""A call on JAX arrays, as a foreign call in an XLA computation: on its stream, in its buffers."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from gpucoop.builder import nested
from gpucoop.errors import InvalidValueError
from gpucoop.jit.arguments import AnyArray
from gpucoop.jit.frameworks import xla_ffi
from gpucoop.jit.frameworks.gradients import Pair, gradients_of
from gpucoop.jit.frameworks.outline import DependsOnDataError, Described, Made, Outline, outline_of
from gpucoop.jit.frameworks.sites import Callee, Site
from gpucoop.jit.routine import Routine
from gpucoop.runtime.calls import Call
from gpucoop.runtime.device_array import DeviceArray
from gpucoop.runtime.interop import is_array
from gpucoop.runtime.selection import device_at
from gpucoop.runtime.views import HOST, ArrayView, Layout, layout_of

_TARGET = "gpucoop"
_MOST_KEPT = 256


class _Node(NamedTuple):
    site: Site
    arguments: list[Layout]
    outline: Outline


class _Keyed:
    """A site that is compared by its key, for `lru_cache`."""

    def __init__(self, site: Site) -> None:
        self.site = site

    def __hash__(self) -> int:
        return hash(self.site.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Keyed) and self.site.key == other.site.key


_nodes: list[_Node] = []
"""They are kept for good, since nothing tells when XLA drops a computation."""


def takes(leaves: Sequence[Any]) -> bool:
    """Whether the call is traced, or has a JAX array first and besides only NumPy's."""
    arrays = [each for each in leaves if _is_operand(each) or is_array(each)]
    return any(map(_is_traced, arrays)) or (
        isinstance(arrays[0], jax.Array) and all(map(_is_operand, arrays))
    )


def _is_operand(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) or type(leaf) is np.ndarray


def _is_traced(leaf: Any) -> bool:
    return isinstance(leaf, jax.core.Tracer)


def call(callee: Callee, packed: Any, stream: Any) -> Any:
    site, arrays = Site.of(callee, packed, _is_operand)
    is_traced = any(map(_is_traced, arrays))
    if not is_traced and not next(callee._candidates(packed))[0].has_results:
        return _directly(callee, packed, stream)
    try:
        number, function = _computation(
            _Keyed(site), tuple(layout_of(x.dtype, x.shape) for x in arrays)
        )
    except DependsOnDataError:
        if is_traced:
            raise
        return _directly(callee, packed, stream)
    outline = _nodes[number].outline
    if problem := _why_not(outline, arrays, stream):
        if is_traced:
            raise InvalidValueError(problem)
        return _directly(callee, packed, stream)
    return _filled(outline.result_from(function(*arrays)), arrays)


def _why_not(outline: Outline, arrays: Sequence[Any], stream: Any) -> str | None:
    if outline.written:
        return (
            f"{outline.name} writes to {min(outline.written)!r}, and JAX's arrays cannot change; "
            "call it in a @gp.program that makes the array and returns it"
        )
    if stream is not None:
        return "XLA picks the stream, so give no stream="
    for each in *outline.made, *arrays:
        if jax.dtypes.canonicalize_dtype(each.dtype) != each.dtype:
            return f"{outline.name} has an array of {each.dtype}, which needs jax_enable_x64"
    return None if outline.made else f"{outline.name} makes no array, so XLA would leave it out"


def _directly(callee: Callee, packed: Any, stream: Any) -> Any:
    """A call outside XLA, for what it cannot hold. Results become JAX's without being narrowed."""

    def as_jax(leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray | DeviceArray):
            return leaf
        with jax.enable_x64():
            return (
                jax.numpy.array(leaf)
                if isinstance(leaf, np.ndarray)
                else jax.numpy.from_dlpack(leaf)
            )

    given = set(map(id, nested.flatten(packed)[0]))
    program, arguments = callee._chosen(packed, stream)
    result = program._call_directly(stream, *arguments)
    return nested.map_leaves(lambda each: each if id(each) in given else as_jax(each), result)


class _Operand:
    """Stands for an operand in an outline, which must keep no array alive."""

    def __init__(self, number: int, layout: Layout) -> None:
        self.number, self.layout = number, layout


def _filled(thing: Any, arrays: Sequence[Any]) -> Any:
    return nested.map_leaves(lambda x: arrays[x.number] if isinstance(x, _Operand) else x, thing)


@lru_cache(maxsize=_MOST_KEPT)
def _computation(keyed: _Keyed, layouts: tuple[Layout, ...]) -> tuple[int, Any]:
    def describe(leaf: Any) -> Described | None:
        return (
            Described(leaf.layout.element, leaf.layout.shape)
            if isinstance(leaf, _Operand)
            else None
        )

    site = keyed.site
    packed = site.packed([_Operand(*each) for each in enumerate(layouts)])
    device = device_at(0 if jax.default_backend() == "gpu" else HOST)
    outline = outline_of(site.callee._candidates(packed), describe, device)
    _nodes.append(_Node(site, list(layouts), outline))
    number, shapes = len(_nodes) - 1, [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in outline.made]

    def function(*arrays: Any) -> Any:
        foreign = jax.ffi.ffi_call(_TARGET, shapes, vmap_method="sequential")
        return list(foreign(*arrays, number=np.int64(number)))

    pair = Pair.of(*next(site.callee._candidates(packed)))
    return number, jax.jit(_with_gradient(function, pair, outline, len(layouts)))


def _with_gradient(function: Any, pair: Pair, outline: Outline, count: int) -> Any:
    def forward(*primals: Any) -> Any:
        made = function(*(arrays := [each.value for each in primals]))
        saved = _filled(pair.to_save(outline.result_from(made)), arrays)
        places = [
            (name, n, x.number)
            for name, n, x in pair.places(lambda x: isinstance(x, _Operand))
            if primals[x.number].perturbed
        ]
        site, kept = Site.of(pair.forward, saved, _is_operand)
        return made, (kept, jax.tree_util.Partial(partial(gradients, site, places)))

    def gradients(site: Site, places: list[Any], kept: list[Any], cotangents: list[Any]) -> Any:
        filled_in = (_materialized(each) for each in cotangents)
        gradient = nested.map_leaves(
            lambda x: None if isinstance(x, _Operand) else x, outline.result_from(filled_in)
        )
        found = gradients_of(
            pair.forward, site.packed(kept), gradient, [each[:2] for each in places]
        )
        by_operand = {each[2]: value for each, value in zip(places, found, strict=True)}
        return tuple(map(by_operand.get, range(count)))

    if pair.forward._backward is None:
        return function
    differentiable = jax.custom_vjp(function)
    differentiable.defvjp(
        forward, lambda saved, given: saved[1](saved[0], given), symbolic_zeros=True
    )
    return differentiable


def _materialized(cotangent: Any) -> Any:
    """Zeros for a result that has had no effect, and None for one of integers."""
    if cotangent.dtype == jax.dtypes.float0:
        return None
    is_zero = isinstance(cotangent, jax.custom_derivatives.SymbolicZero)
    return jax.numpy.zeros(cotangent.shape, cotangent.dtype) if is_zero else cotangent


class _IntoBuffers(Call):
    """A call that makes its results in XLA's buffers, where it can tell which is meant."""

    def __init__(self, call: Call, buffers: list[ArrayView]) -> None:
        super().__init__(call.device, call.stream)
        self._call, self._free = call, buffers

    def _allocate(self, layout: Layout, on_host: bool) -> ArrayView:
        return self._call._allocate(layout, on_host)

    def allocate_result(self, shape: tuple[int, ...], dtype: Any) -> ArrayView:
        layout = layout_of(dtype, shape)
        for buffer in self._free:
            if (buffer.dtype, buffer.layout.high) == (layout.element, layout.high):
                self._free.remove(buffer)
                return buffer.at(buffer.pointer, layout)
        return self.allocate(shape, dtype)


def _serve(request: xla_ffi.Request) -> None:
    site, layouts, outline = _nodes[request.number]
    ordinal = HOST if request.stream is None else _current_gpu()
    arguments = [
        ArrayView(*each, ordinal, is_read_only=True)
        for each in zip(request.arguments, layouts, strict=True)
    ]
    results = (layout_of(each.dtype, each.shape) for each in outline.made)
    buffers = [ArrayView(*each, ordinal) for each in zip(request.results, results, strict=True)]
    program, given = site.callee._chosen(site.packed(arguments), request.stream)
    viewed = program._viewed(program._prepared(given))
    in_order = [buffers[n] for n in np.argsort([each.order for each in outline.made], stable=True)]
    with viewed.call(viewed.device(), request.stream) as outer:
        call = _IntoBuffers(outer, in_order) if outer.device.holds(buffers[0]) else outer
        leaves = nested.flatten(program.run(call, *viewed.arguments))[0]
        made = [
            x for x, kind in zip(leaves, outline.results, strict=True) if isinstance(kind, Made)
        ]
        _move(outer, made, buffers, outline.name)


@Routine
def _copy(destination: AnyArray, source: AnyArray) -> None:
    destination.assign(source)


def _move(call: Call, made: list[ArrayView], buffers: list[ArrayView], name: str) -> None:
    """Copies each result that is not in its buffer, as a view is not. It may be in another's."""
    copy, moves = _copy.within(call), []
    for result, buffer in zip(made, buffers, strict=True):
        if (result.dtype, result.shape) != (buffer.dtype, buffer.shape):
            raise InvalidValueError(
                f"the results of {name} are not of the shapes and types that it was traced with, "
                "since something that it captures has changed"
            )
        if (result.pointer, result.strides) != (buffer.pointer, buffer.strides):
            if any(map(result.meets, buffers)):
                copy(spare := call.allocate(result.shape, result.dtype), result)
                result = spare
            moves.append((buffer, result))
    for pair in moves:
        copy(*pair)


def _current_gpu() -> int:
    from gpucoop.runtime.driver import current_device

    return current_device()


_HANDLERS = {name: xla_ffi.handler(_serve, on_gpu=name == "CUDA") for name in ("cpu", "CUDA")}
for _platform, _handler in _HANDLERS.items():
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(_handler), _platform)
