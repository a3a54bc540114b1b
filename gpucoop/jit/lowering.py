"""Runs the passes and a back end on a module. A call that the cache serves never imports this."""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from gpucoop.backend.host import host_sources, ops_from_first_read, passed_arguments
from gpucoop.backend.interface import Artifact, KernelImage, Options
from gpucoop.backend.ptx import compile_for_gpu
from gpucoop.dialects import host, kernel, types
from gpucoop.dialects.digest import digest_of
from gpucoop.dialects.flow import written_arguments
from gpucoop.dialects.remarks import remarks_of
from gpucoop.dialects.walks import find_ops
from gpucoop.passes.check_accesses import CheckAccesses
from gpucoop.passes.pipeline import kernel_passes, module_passes
from gpucoop.passes.simplify import merge_repeats, remove_dead
from gpucoop.remarks import Remark
from gpucoop.runtime import cache


def build(
    key: str, module: ModuleOp, main: func.FuncOp, options: Options, last: Sequence[ModulePass] = ()
) -> Artifact:
    """The host function stays in the module, lowered, and through any `last` passes as well."""
    _run_passes(module_passes(options.target.name, options.block), module)
    remove_dead(main)
    _run_passes(last, module)
    merge_repeats(main, {})
    kernels = kernel.kernels_of(module)
    written, (source, rest) = written_arguments(main), host_sources(main, kernels)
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
        after_waiting=rest,
        allocates_late=any(find_ops(op, host.AllocOp) for op in ops_from_first_read(main)),
        host_remarks=tuple(remarks_of(main)),
        remarks=tuple(remark for _, remarks in compiled for remark in remarks),
    )


def _run_passes(passes: Sequence[ModulePass], module: ModuleOp) -> None:
    context = Context()
    for each in passes:
        each.apply(context, module)


def _cached_kernel(function: kernel.FuncOp, options: Options) -> tuple[KernelImage, list[Remark]]:
    key = cache.key_for(digest_of(function), options)
    return cache.cached(key, lambda: _compile_kernel(function, options))


def _compile_kernel(function: kernel.FuncOp, options: Options) -> tuple[KernelImage, list[Remark]]:
    """Take a kernel out of its module, and compile it."""
    function.detach()  # type: ignore[no-untyped-call]
    target, is_checked = options.target, options.is_simulated or options.is_checked
    checks = [CheckAccesses(skips=not options.is_simulated)] * is_checked
    _run_passes([*kernel_passes(target.name), *checks], ModuleOp([function]))
    if options.is_simulated:
        # That loads LLVM into this process, which a GPU's kernels have no use for.
        from gpucoop.backend.simulator.export import compile_for_simulator

        return compile_for_simulator(function, target), remarks_of(function)
    return compile_for_gpu(function, target, line_info=options.line_info), remarks_of(function)
