"""Compiles a module into all that is needed to run it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from gpucoop.backend import llvm_process
from gpucoop.backend.host_code import host_source
from gpucoop.backend.interface import KernelImage
from gpucoop.backend.ptx import compile_for_gpu
from gpucoop.backend.simulator.export import compile_for_simulator
from gpucoop.backend.simulator.native import host_triple
from gpucoop.dialects import host, kernel, text, types
from gpucoop.dialects.flow import written_arguments
from gpucoop.dialects.remarks import remarks_of
from gpucoop.dialects.walks import find_ops
from gpucoop.locks import holding_off_forks
from gpucoop.passes.check_accesses import CheckAccesses
from gpucoop.passes.pipeline import Compile
from gpucoop.remarks import Remark
from gpucoop.runtime import cache
from gpucoop.runtime.collector import collector_paused
from gpucoop.target import Target


class Options(NamedTuple):
    target: Target
    is_simulated: bool = False
    line_info: bool = False
    block: tuple[int, ...] = ()
    """For kernels that state no block shape."""


@dataclass(frozen=True)
class Artifact:
    key: str
    host_source: str
    kernels: tuple[KernelImage, ...]
    written: tuple[int, ...]
    """The positions of the arguments that the program may write to."""
    needs_host: bool
    """Whether the program allocates, returns anything or has host arrays, and so needs a `Call`."""
    on_host: tuple[int, ...]
    """The positions of the arguments that are meant to be in host memory."""
    host_remarks: tuple[Remark, ...]
    remarks: tuple[Remark, ...]
    """Those of the kernels."""
    programs: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)
    """By device. Whoever holds the artifact thus keeps it loaded."""


@holding_off_forks()
@collector_paused()
def compile_module(module: ModuleOp, main: func.FuncOp, options: Options) -> Artifact:
    """Compile a verified module, or find it in the cache. The module is used up."""
    triple = host_triple() if options.is_simulated else None
    key = cache.key_for(text.to_text(module, locations=True), main.sym_name.data, options, triple)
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
    allocates = bool(find_ops(main, host.AllocOp, host.ClearOp))
    on_host = tuple(each.index for each in main.body.block.args if types.is_on_host(each.type))
    return Artifact(
        key=key,
        host_source=host_source(main, kernels),
        kernels=tuple(images),
        written=tuple(written_arguments(main)),
        needs_host=allocates or bool(main.function_type.outputs or on_host),
        on_host=on_host,
        host_remarks=tuple(remarks_of(main)),
        remarks=tuple(remark for each in kernels for remark in remarks_of(each)),
    )
