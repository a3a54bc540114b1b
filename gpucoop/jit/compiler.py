"""Compiles a module into all that is needed to run it."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from gpucoop.backend import llvm_process
from gpucoop.backend.interface import Artifact, Options
from gpucoop.builder.lazy import LazyModule
from gpucoop.dialects.digest import digest_of
from gpucoop.dialects.remarks import UNAVAILABLE, strings_to_attribute
from gpucoop.errors import CompileError, UnavailableError
from gpucoop.jit.inspection import Compilation
from gpucoop.jit.tracing import Trace
from gpucoop.locks import holding_off_forks
from gpucoop.runtime import cache
from gpucoop.runtime.collector import collector_paused
from gpucoop.runtime.device import Device
from gpucoop.runtime.executable import Executable

if TYPE_CHECKING:
    from gpucoop.jit import lowering
else:
    lowering = LazyModule("gpucoop.jit.lowering")


@holding_off_forks()
@collector_paused()
def compile_module(module: ModuleOp, main: func.FuncOp, options: Options) -> Artifact:
    """Compile a verified module, or find it in the cache. The module is used up."""
    key = cache.key_for(digest_of(module), main.sym_name.data, options)
    return cache.cached(key, lambda: _build(key, module, main, options))


def _build(key: str, module: ModuleOp, main: func.FuncOp, options: Options) -> Artifact:
    llvm_process.start()  # It loads LLVM while this process imports and runs the passes.
    return lowering.build(key, module, main, options)


def compile_for_reading(trace: Trace, compilation: Compilation) -> None:
    ir, options = trace.text(), Options(compilation.target, line_info=trace.line_info)
    artifact = compile_module(trace.module, trace.main, options)
    if artifact.key not in compilation.sources:
        compilation.sources[artifact.key] = ir
        compilation.artifacts.append(artifact)


def compile_for(trace: Trace, device: Device, unavailable: dict[str, str]) -> Artifact:
    if unavailable:
        trace.module.attributes[UNAVAILABLE] = strings_to_attribute(unavailable)
    options = Options(
        device.target, device.is_simulated, trace.line_info, is_checked=device.is_checked
    )
    return compile_module(trace.module, trace.main, options)


def load(make: Callable[[], Trace], device: Device) -> tuple[Trace, Executable]:
    """Trace, compile and load. A provider whose kernel the driver cannot load is struck off."""
    struck_off: dict[str, str] = {}
    failure: UnavailableError | None = None
    while True:
        trace = make()
        try:
            artifact = compile_for(trace, device, device.unavailable | struck_off)
            executable = device.load(artifact)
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
