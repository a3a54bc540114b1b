"""Builds the scheduler for this machine, and links simulated kernels with it."""

import ctypes
import platform
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from string import Template
from typing import NamedTuple

import llvmlite.binding as llvm

from gpucoop.backend import llvm_process
from gpucoop.backend.interface import KernelImage
from gpucoop.backend.simulator import layout
from gpucoop.errors import BackendError
from gpucoop.locks import fork_safe_lock, take_for_forks


class StackSwitch(NamedTuple):
    """How one processor family saves a fiber's registers, and where it keeps the return address."""

    instructions: list[str]
    frame_words: int
    return_word: int


def _x86_64() -> StackSwitch:
    saved = ["rbp", "rbx", "r12", "r13", "r14", "r15"]
    swap = ["movq %rsp, (%rdi)", "movq (%rsi), %rsp", "movq %rsi, %rdi"]
    # An indirect jump predicts better than `ret`, which expects the stack that was left.
    resume = [*(f"popq %{name}" for name in reversed(saved)), "popq %rax", "jmpq *%rax"]
    return StackSwitch([*(f"pushq %{name}" for name in saved), *swap, *resume], 8, 6)


def _arm64() -> StackSwitch:
    pairs = [f"x{n}, x{n + 1}" for n in range(19, 31, 2)] + [
        f"d{n}, d{n + 1}" for n in range(8, 16, 2)
    ]
    places = [f"{pair}, [sp, #{16 * position}]" for position, pair in enumerate(pairs)]
    save = ["sub sp, sp, #160", *(f"stp {place}" for place in places)]
    swap = ["mov x2, sp", "str x2, [x0]", "ldr x2, [x1]", "mov sp, x2", "mov x0, x1"]
    resume = [*(f"ldp {place}" for place in places), "add sp, sp, #160", "ret"]
    return StackSwitch([*save, *swap, *resume], 20, 11)


@cache
def stack_switch() -> StackSwitch:
    family = {"x86_64": _x86_64, "aarch64": _arm64, "arm64": _arm64}.get(platform.machine())
    if family is None:
        raise BackendError(
            "the simulator runs on x86-64 and arm64 under Linux, macOS or WSL; "
            f"this is {platform.system()} on {platform.machine()}"
        )
    return family()


def host_triple() -> str:
    return str(llvm.get_process_triple())


def compile_for_host(text: str, level: int) -> bytes:
    """Compile LLVM IR for the baseline processor, so that machines can share a cache."""
    return llvm_process.generate_code(text, "", "", level)


def compile_scheduler() -> bytes:
    names: dict[str, object] = {
        "triple": host_triple(),
        "switch": r"\0A".join(stack_switch().instructions),
        "thread_bytes": layout.THREAD.itemsize,
    }
    constants = ("POISON", "PHASE_OFFSET", "EXPECTED_OFFSET", "AWAITED_OFFSET")
    names |= {name: getattr(layout, name) for name in constants}
    names |= {member.name: member.value for member in (*layout.State, *layout.Event)}
    for prefix, record in (("thread", layout.THREAD), ("machine", layout.MACHINE)):
        names |= {f"{prefix}_{name}": layout.offset_of(record, name) for name in record.names or ()}
    source = Path(__file__).with_name("scheduler.ll").read_text()
    return compile_for_host(Template(source).substitute(names), 2)


_link_lock = fork_safe_lock()
take_for_forks(llvm.ffi.lib._lock)  # Every call of llvmlite takes it.


class LinkedKernel:
    """A simulated kernel and what it calls, in this process's memory for as long as this lives."""

    def __init__(self, image: KernelImage, libraries: Sequence[bytes]) -> None:
        self.image = image
        with _link_lock:
            llvm.initialize_native_target()
            llvm.initialize_native_asmprinter()
            machine = llvm.Target.from_triple(host_triple()).create_target_machine(jit=True)
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
            for code in (*libraries, image.code):
                self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            self.kernel, self.fiber, run = (
                int(self._engine.get_function_address(name))
                for name in (image.symbol, "gpucoop_fiber", "gpucoop_run")
            )
        self.run = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)(run)
