"""What happens when XLA runs a foreign call, which may be long after it was made."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from xdsl.dialects import func

from gpucoop.builder import nested
from gpucoop.errors import InvalidValueError
from gpucoop.jit import compiler
from gpucoop.jit.arguments import AnyArray
from gpucoop.jit.frameworks import xla_ffi
from gpucoop.jit.frameworks.outline import Made, Outline
from gpucoop.jit.frameworks.sites import Site
from gpucoop.jit.routine import Routine
from gpucoop.jit.specialization import Specializer
from gpucoop.jit.tracing import Trace
from gpucoop.runtime.calls import Call
from gpucoop.runtime.device import Device
from gpucoop.runtime.executable import Executable
from gpucoop.runtime.selection import current_ordinal
from gpucoop.runtime.views import HOST, ArrayView, Layout, layout_of
from gpucoop.target import WIDEST_ACCESS_BYTES

TARGET = "gpucoop"


@dataclass
class Foreign:
    """It runs what was traced when the call was made, whatever has been captured since."""

    program: Specializer
    site: Site
    """Of that program's arguments."""
    operands: list[Layout]
    outline: Outline
    trace: Trace
    _executables: dict[Device, Executable] = field(default_factory=dict)

    def registered(self) -> int:
        _calls.append(self)
        return len(_calls) - 1

    def executable_for(self, device: Device) -> Executable:
        if device not in self._executables:
            self._executables[device] = compiler.load(self._copy_of_trace, device)[1]
        return self._executables[device]

    def _copy_of_trace(self) -> Trace:
        module = self.trace.module.clone()
        main = module.body.block.last_op
        assert isinstance(main, func.FuncOp)
        return self.trace._replace(module=module, main=main)


_calls: list[Foreign] = []
"""They are kept for good, since nothing tells when XLA drops a computation."""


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
    foreign, ordinal = _calls[request.number], HOST if request.stream is None else current_ordinal()
    made, program = foreign.outline.made, foreign.program
    operands = _views(request.arguments, foreign.operands, ordinal)
    buffers = _views(request.results, [layout_of(each.dtype, each.shape) for each in made], ordinal)
    in_order = [buffers[n] for n in np.argsort([each.order for each in made], stable=True)]
    viewed = program._viewed(foreign.site.packed(operands))
    with viewed.call(device := viewed.device(), request.stream) as outer:
        call = _IntoBuffers(outer, in_order) if device.holds(buffers[0]) else outer
        values = program._classified(call, viewed.arguments).values
        returned = call.run(foreign.executable_for(device), values)
        leaves = nested.flatten(foreign.trace.contract.result_from(returned))[0]
        pairs = zip(leaves, foreign.outline.results, strict=True)
        _move(outer, [each for each, kind in pairs if isinstance(kind, Made)], buffers)


def _views(addresses: list[int], layouts: list[Layout], ordinal: int) -> list[ArrayView]:
    views = [ArrayView(*each, ordinal) for each in zip(addresses, layouts, strict=True)]
    if any(each.pointer % WIDEST_ACCESS_BYTES and each.layout.high for each in views):
        raise InvalidValueError(f"a buffer of XLA is not aligned to {WIDEST_ACCESS_BYTES} bytes")
    return views


@Routine
def _copy(destination: AnyArray, source: AnyArray) -> None:
    destination.assign(source)


def _move(call: Call, made: list[ArrayView], buffers: list[ArrayView]) -> None:
    """Copies each result that is not in its buffer, as a view is not. It may be in another's."""
    copy, moves = _copy.within(call), []
    for result, buffer in zip(made, buffers, strict=True):
        if (result.pointer, result.strides) != (buffer.pointer, buffer.strides):
            if any(map(result.meets, buffers)):
                copy(spare := call.allocate(result.shape, result.dtype), result)
                result = spare
            moves.append((buffer, result))
    for pair in moves:
        copy(*pair)


_HANDLERS = {name: xla_ffi.handler(_serve, on_gpu=name == "CUDA") for name in ("cpu", "CUDA")}
for _platform, _handler in _HANDLERS.items():
    jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(_handler), _platform)
