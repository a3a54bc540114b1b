"""Compiles a module into all that is needed to run it."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from gpucoop.backend import llvm_process
from gpucoop.backend.host import host_source, passed_arguments
from gpucoop.backend.interface import Artifact, KernelImage
from gpucoop.backend.ptx import compile_for_gpu
from gpucoop.backend.simulator.export import compile_for_simulator
from gpucoop.dialects import kernel, types
from gpucoop.dialects.digest import digest_of
from gpucoop.dialects.flow import written_arguments
from gpucoop.dialects.remarks import remarks_of, strings_to_attribute
from gpucoop.dialects.walks import find_ops
from gpucoop.errors import CompileError, UnavailableError
from gpucoop.jit.inspection import Compilation
from gpucoop.jit.tracing import Trace
from gpucoop.locks import holding_off_forks
from gpucoop.passes.check_accesses import CheckAccesses
from gpucoop.passes.pipeline import kernel_passes, module_passes
from gpucoop.passes.select_providers import UNAVAILABLE
from gpucoop.passes.simplify import merge_repeats, remove_dead
from gpucoop.remarks import Remark
from gpucoop.runtime import cache
from gpucoop.runtime.collector import collector_paused
from gpucoop.runtime.device import Device
from gpucoop.runtime.executable import Executable
from gpucoop.target import Target


class Options(NamedTuple):
    target: Target
    is_simulated: bool = False
    line_info: bool = False
    block: tuple[int, ...] = ()
    """The block shape of kernels that state none."""


@holding_off_forks()
@collector_paused()
def compile_module(module: ModuleOp, main: func.FuncOp, options: Options) -> Artifact:
    """Compile a verified module, or find it in the cache. The module is used up."""
    key = cache.key_for(digest_of(module), main.sym_name.data, options)
    return cache.cached(key, lambda: _build(key, module, main, options))


def _build(key: str, module: ModuleOp, main: func.FuncOp, options: Options) -> Artifact:
    llvm_process.start()
    run_passes(module_passes(options.target.name, options.block), module)
    remove_dead(main)
    merge_repeats(main, {})
    kernels = kernel.kernels_of(module)
    written, source = written_arguments(main), host_source(main, kernels)
    # Programs that differ only in their host code share their kernels. A lone one shares nothing.
    compile_kernel = _cached_kernel if len(kernels) > 1 else _compile_kernel
    compiled = [compile_kernel(each, options) for each in kernels]
    return Artifact(
        key=key,
        host_source=source,
        kernels=tuple(image for image, _ in compiled),
        written=tuple(written),
        on_host=tuple(each.index for each in main.body.block.args if types.is_on_host(each.type)),
        passed=passed_arguments(main),
        waits=bool(find_ops(main, memref.LoadOp)),
        host_remarks=tuple(remarks_of(main)),
        remarks=tuple(remark for _, remarks in compiled for remark in remarks),
    )


def run_passes(passes: list[ModulePass], module: ModuleOp) -> None:
    context = Context()
    for each in passes:
        each.apply(context, module)


def _cached_kernel(function: kernel.FuncOp, options: Options) -> tuple[KernelImage, list[Remark]]:
    key = cache.key_for(digest_of(function), options)
    return cache.cached(key, lambda: _compile_kernel(function, options))


def _compile_kernel(function: kernel.FuncOp, options: Options) -> tuple[KernelImage, list[Remark]]:
    """Take a kernel out of its module, and compile it."""
    function.detach()  # type: ignore[no-untyped-call]
    checks, target = [CheckAccesses()] * options.is_simulated, options.target
    run_passes([*kernel_passes(target.name), *checks], ModuleOp([function]))
    if options.is_simulated:
        return compile_for_simulator(function, target), remarks_of(function)
    return compile_for_gpu(function, target, line_info=options.line_info), remarks_of(function)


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
