"""Runs LLVM in a process of its own, since LLVM answers some errors by aborting.

Run as a script, so that it starts without importing the rest of gpucoop. It reads pickled requests
from standard input until that closes.
"""

import pickle
import sys
from typing import Any


def generate(
    text: str, cpu: str, features: str, level: int, loop_passes: bool, is_for_a_linker: bool
) -> bytes:
    """PTX for a module with the NVPTX triple, and an object file for any other."""
    import llvmlite.binding as llvm

    module = llvm.parse_assembly(text)
    is_ptx = module.triple.startswith("nvptx")
    how = {"reloc": "pic", "codemodel": "small"} if is_for_a_linker else {"jit": not is_ptx}
    machine = llvm.Target.from_triple(module.triple).create_target_machine(
        cpu=cpu, features=features, opt=level, **how
    )
    module.data_layout = str(machine.target_data)
    module.verify()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(level))
    (builder.getModulePassManager() if loop_passes else _local_passes()).run(module, builder)
    llvm.set_option("gpucoop", f"--disable-lsr={not loop_passes}")  # The code generator's own.
    return bytes(machine.emit_assembly(module).encode() if is_ptx else machine.emit_object(module))


def _local_passes() -> Any:
    """LLVM's passes whose time is linear in the number of loops."""
    import llvmlite.binding as llvm

    passes = llvm.create_new_module_pass_manager()
    for _ in range(2):  # An index may have to be folded before its array can go to registers.
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
    passes.add_post_order_function_attributes_pass()  # Finds the arrays that are only read.
    return passes


def serve() -> None:
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    sys.path[:] = pickle.load(requests)
    import llvmlite.binding as llvm

    llvm.set_option("gpucoop", "--nvptx-short-ptr")  # Shared addresses then take one register.
    # CodeGenPrepare would start over after each change, which takes quadratic time.
    llvm.set_option("gpucoop", "--cgpp-huge-func=0")
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    while requests.peek(1):  # type: ignore[union-attr]
        answer: bytes | str
        try:
            answer = generate(*pickle.load(requests))
        except RuntimeError as error:
            answer = str(error)
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    serve()
