"""Compiles a module into all that is needed to run it."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp

from gpucoop.backend import llvm_process
from gpucoop.backend.host import host_source, passed_arguments
from gpucoop.backend.interface import Artifact
from gpucoop.backend.ptx import compile_for_gpu
from gpucoop.backend.simulator.export import compile_for_simulator
from gpucoop.dialects import kernel, text, types
from gpucoop.dialects.flow import written_arguments
from gpucoop.dialects.remarks import remarks_of, strings_to_attribute
from gpucoop.dialects.walks import find_ops
from gpucoop.errors import CompileError, UnavailableError
from gpucoop.jit.collector import collector_paused
from gpucoop.jit.inspection import Compilation
from gpucoop.jit.tracing import Trace
from gpucoop.locks import holding_off_forks
from gpucoop.passes.check_accesses import CheckAccesses
from gpucoop.passes.pipeline import Compile
from gpucoop.passes.select_providers import UNAVAILABLE
from gpucoop.runtime import cache
from gpucoop.runtime.device import Device
from gpucoop.runtime.executable import Executable
from gpucoop.target import Target


class Options(NamedTuple):
    target: Target
    is_simulated: bool = False
    line_info: bool = False
    block: tuple[int, ...] = ()
    """For kernels that state no block shape."""


@holding_off_forks()
@collector_paused()
def compile_module(module: ModuleOp, main: func.FuncOp, options: Options) -> Artifact:
    """Compile a verified module, or find it in the cache. The module is used up."""
    key = cache.key_for(text.to_text(module, locations=True), main.sym_name.data, options)
    return cache.cached(key, lambda: _build(key, module, main, options))


def _build(key: str, module: ModuleOp, main: func.FuncOp, options: Options) -> Artifact:
    llvm_process.start()
    context, target = text.make_context(), options.target
    Compile(target.name, options.block).apply(context, module)
    kernels = kernel.kernels_of(module)
    if options.is_simulated:
        CheckAccesses().apply(context, module)
        images = [compile_for_simulator(each, target) for each in kernels]
    else:
        images = [compile_for_gpu(each, target, line_info=options.line_info) for each in kernels]
    return Artifact(
        key=key,
        host_source=host_source(main, kernels),
        kernels=tuple(images),
        written=tuple(written_arguments(main)),
        on_host=tuple(each.index for each in main.body.block.args if types.is_on_host(each.type)),
        passed=passed_arguments(main),
        waits=bool(find_ops(main, memref.LoadOp)),
        host_remarks=tuple(remarks_of(main)),
        remarks=tuple(remark for each in kernels for remark in remarks_of(each)),
    )


def compile_for_reading(trace: Trace, compilation: Compilation) -> None:
    ir, options = trace.text(), Options(compilation.target, line_info=trace.line_info)
    artifact = compile_module(trace.module, trace.main, options)
    if artifact.key not in compilation.sources:
        compilation.sources[artifact.key] = ir
        compilation.artifacts.append(artifact)


def load(make: Callable[[], Trace], device: Device) -> tuple[Trace, Executable]:
    """Trace, compile and load. A provider whose kernel the driver cannot load is struck off."""
    struck_off: dict[str, str] = {}
    failure: UnavailableError | None = None
    while True:
        trace = make()
        if unavailable := device.unavailable | struck_off:
            trace.module.attributes[UNAVAILABLE] = strings_to_attribute(unavailable)
        options = Options(device.target, device.is_simulated, trace.line_info)
        try:
            executable = device.load(artifact := compile_module(trace.module, trace.main, options))
        except CompileError as error:  # If that is for want of providers, the driver is the cause.
            if failure:
                raise failure from error
            raise
        except UnavailableError as error:
            makers = [each for each in artifact.host_remarks if error.kernel in each.kernels]
            if not makers:
                raise
            failure, op_name = failure or error, makers[0].subject.split()[0]
            struck_off[f"{op_name} {makers[0].choice}"] = f"its module did not load: {error}"
        else:
            _strike_off(device, struck_off)
            return trace, executable


def _strike_off(device: Device, reasons: dict[str, str]) -> None:
    device.unavailable |= reasons
    for key, reason in reasons.items():
        message = "the provider {1} of {0} is struck off, since ".format(*key.split()) + reason
        warnings.warn(message, RuntimeWarning, stacklevel=1)
