"""A call on JAX arrays, as a foreign call in an XLA computation: on its stream, in its buffers."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from gpucoop.builder import nested
from gpucoop.errors import InvalidValueError
from gpucoop.jit.frameworks.gradients import Pair, gradients_of
from gpucoop.jit.frameworks.outline import DependsOnDataError, Described, Outline, outline_of
from gpucoop.jit.frameworks.sites import Callee, Site
from gpucoop.jit.frameworks.xla_runs import TARGET, Foreign
from gpucoop.jit.specialization import as_specializer
from gpucoop.runtime.device_array import DeviceArray
from gpucoop.runtime.dry_run import DryRun, ImaginaryMemory
from gpucoop.runtime.interop import is_array
from gpucoop.runtime.selection import device_at, synchronize
from gpucoop.runtime.views import HOST, ArrayView, Layout, layout_of

_MOST_KEPT = 256


class _Computation(NamedTuple):
    site: Site
    """It keeps alive what the site's key goes by."""
    examples: list[ArrayView]
    """They stand for the operands in the outline and in the pair."""
    foreign: Foreign
    pair: Pair
    function: Callable[..., list[Any]]

    def filled(self, thing: Any, arrays: Sequence[Any]) -> Any:
        by_example = dict(zip(self.examples, arrays, strict=True))
        return nested.map_leaves(lambda x: by_example[x] if _is_example(x) else x, thing)


_computations: dict[Hashable, _Computation] = {}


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


def _is_example(leaf: Any) -> bool:
    return isinstance(leaf, ArrayView)


def call(callee: Callee, packed: Any, stream: Any) -> Any:
    site, arrays = Site.of(callee, packed, _is_operand)
    if not (is_traced := any(map(_is_traced, arrays))):
        program, _ = callee._chosen(packed, stream)  # With data at hand, a tuner can time.
        if not program.has_results:
            return _directly(callee, packed, stream)
    try:
        computation = _computation(site, [layout_of(each.dtype, each.shape) for each in arrays])
        problem = _why_not(outline := computation.foreign.outline, arrays, stream)
    except DependsOnDataError as error:
        problem = str(error)
    if problem and is_traced:
        raise InvalidValueError(problem)
    if problem:
        return _directly(callee, packed, stream)
    function = _with_gradient(computation) if is_traced else computation.function
    return computation.filled(outline.result_from(function(*arrays)), arrays)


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
            return jax.numpy.array(leaf) if isinstance(leaf, np.ndarray) else _copy_in_xla(leaf)

    given = set(map(id, nested.flatten(packed)[0]))
    program, arguments = callee._chosen(packed, stream)
    result = program._call_directly(stream, *arguments)
    return nested.map_leaves(lambda each: each if id(each) in given else as_jax(each), result)


def _copy_in_xla(array: DeviceArray) -> Any:
    """XLA would give borrowed memory back while its own streams may still have to read it.

    It orders those from the host, so only a wait for the device is an order that the driver sees.
    """
    synchronize()
    copy = jax.numpy.from_dlpack(array).copy().block_until_ready()
    synchronize()
    return copy


def _computation(site: Site, layouts: list[Layout]) -> _Computation:
    known = _computations.pop(key := (site.key, *layouts), None)
    if known is None or not known.foreign.trace.captures.are_current():
        known = _new_computation(site, layouts)
    if len(_computations) >= _MOST_KEPT:
        _computations.pop(next(iter(_computations)), None)
    _computations[key] = known
    return known


def _new_computation(site: Site, layouts: list[Layout]) -> _Computation:
    def describe(leaf: Any) -> Described | None:
        return Described(leaf.dtype, leaf.shape) if _is_example(leaf) else None

    device = device_at(0 if jax.default_backend() == "gpu" else HOST)
    examples = list(map(ImaginaryMemory(device.ordinal).holding, layouts))
    chosen, given = site.callee._untimed(site.packed(examples))
    outline, program = outline_of([(chosen, given)], describe, device), as_specializer(chosen)
    own, operands = Site.of(program, given, _is_example)
    trace = program._trace(program._classified(DryRun(device), given))
    foreign = Foreign(program, own, [each.layout for each in operands], outline, trace)
    number, order = np.int64(foreign.registered()), list(map(examples.index, operands))
    shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in outline.made]

    def function(*arrays: Any) -> list[Any]:
        run = jax.ffi.ffi_call(TARGET, shapes, vmap_method="sequential")
        return list(run(*(arrays[n] for n in order), number=number))

    return _Computation(site, examples, foreign, Pair.of(chosen, given), jax.jit(function))


def _with_gradient(computation: _Computation) -> Any:
    _, examples, foreign, pair, function = computation

    def forward(*primals: Any) -> Any:
        made = function(*(arrays := [each.value for each in primals]))
        saved = computation.filled(pair.to_save(foreign.outline.result_from(made)), arrays)
        places = ((path, examples.index(each)) for path, each in pair.places(_is_example))
        wanted = {number: path for path, number in places if primals[number].perturbed}
        site, kept = Site.of(pair.forward, saved, _is_operand)
        return made, jax.tree_util.Partial(partial(gradients, site, wanted), kept)

    def gradients(site: Site, wanted: dict[int, str], kept: list[Any], cotangents: Any) -> Any:
        gradient = foreign.outline.result_from(map(_materialized, cotangents))
        gradient = computation.filled(gradient, [None] * len(examples))
        found = gradients_of(pair.forward, site.packed(kept), gradient, list(wanted.values()))
        return tuple(map(dict(zip(wanted, found, strict=True)).get, range(len(examples))))

    differentiable = jax.custom_vjp(function)
    differentiable.defvjp(forward, lambda saved, given: saved(given), symbolic_zeros=True)
    return differentiable


def _materialized(cotangent: Any) -> Any:
    """Zeros for a result that has had no effect, and None for one of integers."""
    if cotangent.dtype == jax.dtypes.float0:
        return None
    is_zero = isinstance(cotangent, jax.custom_derivatives.SymbolicZero)
    return jax.numpy.zeros(cotangent.shape, cotangent.dtype) if is_zero else cotangent
