"""The three functions of an exported program's header, in one object file."""

from collections.abc import Sequence

import llvmlite.binding as llvm
from llvmlite import ir

from gpucoop.backend import llvm_process
from gpucoop.backend.export.exporter import I64, LLVM, POINTER
from gpucoop.backend.native.body import Body, parameters_of
from gpucoop.backend.native.contexts import Build, Word, finder, reporter
from gpucoop.backend.native.interface import Interface
from gpucoop.backend.native.writer import NULL, Writer
from gpucoop.target import WIDEST_ACCESS_BYTES

_FAR = 2**52
"""A dry run takes its multiples for the addresses of arrays that are not there."""


def object_file(interface: Interface, builds: Sequence[Build]) -> bytes:
    """A context takes the first of the builds that its GPU can run."""
    module = ir.Module(interface.name)
    module.triple = llvm.get_process_triple()
    _Entries(module, interface, builds).write()
    return llvm_process.generate_code(str(module), "", "", 2, is_for_a_linker=True)


class _Entries:
    def __init__(self, module: LLVM, interface: Interface, builds: Sequence[Build]) -> None:
        self._module, self._name, self._groups = module, interface.name, parameters_of(interface)
        self._size_words = sum(len(each.shape or ()) for each in interface.results) + 1
        self._find, self._report = finder(module, builds), reporter(module, builds)
        firsts = (1 + sum(len(each.kernels) for each in builds[:n]) for n in range(len(builds)))
        self._bodies = [
            Body(module, interface, *each).llvm for each in zip(builds, firsts, strict=True)
        ]
        self._flat = [type_ for each in self._groups for type_ in each]
        self._body = self._chooser()

    def write(self) -> None:
        self._sizes()
        self._run()
        self._check()

    def _chooser(self) -> LLVM:
        """Takes what a body does, and calls that of the record's build."""
        writer = Writer(self._module, ".body", [*[POINTER] * 4, *self._flat])
        build = writer.read(writer.parameters[0], I64, Word.BUILD)
        for number, body in enumerate(self._bodies):
            with writer.builder.if_then(writer.builder.icmp_unsigned("==", build, I64(number))):
                writer.attempt(body, *writer.parameters)
        return writer.succeed()

    def _public(self, suffix: str, parameters: Sequence[LLVM]) -> tuple[Writer, LLVM]:
        """A function of the header, and its context's record."""
        writer = Writer(self._module, f"{self._name}_{suffix}", parameters, is_public=True)
        writer.attempt(self._find, found := writer.variable(POINTER))
        return writer, writer.read(found, POINTER)

    def _sizes(self) -> None:
        writer, record = self._public(
            "sizes", [*(x for x in self._flat if x is not POINTER), POINTER]
        )
        *numbers, sizes = writer.parameters
        writer.require(writer.is_set(sizes), "the sizes are NULL")
        given = [_far(n + 2) if x is POINTER else numbers.pop(0) for n, x in enumerate(self._flat)]
        writer.attempt(self._body, record, _far(1), NULL, sizes, *given)
        writer.succeed()

    def _run(self) -> None:
        writer, record = self._public("run", [*self._flat, POINTER, I64, POINTER])
        builder, (*given, workspace, room, stream) = writer.builder, writer.parameters
        writer.attempt(self._report, record)
        # A dry run comes first, so that nothing is written unless all is well.
        sizes = writer.variable(ir.ArrayType(I64, self._size_words))
        writer.attempt(self._body, record, _far(1), stream, sizes, *given)
        needed = writer.read(sizes, I64, self._size_words - 1)
        with builder.if_then(builder.not_(writer.is_set(needed))):
            writer.attempt(self._body, record, _far(1), stream, NULL, *given)
            writer.succeed()
        with builder.if_then(writer.is_set(workspace)):
            writer.require(
                builder.icmp_unsigned(">=", room, needed),
                "the workspace needs %u bytes; got %u",
                needed,
                room,
            )
            excess = builder.and_(builder.ptrtoint(workspace, I64), I64(WIDEST_ACCESS_BYTES - 1))
            writer.require(
                builder.not_(writer.is_set(excess)),
                f"the workspace starts at a multiple of {WIDEST_ACCESS_BYTES} bytes",
            )
            writer.attempt(self._body, record, workspace, stream, NULL, *given)
            writer.succeed()
        own = writer.ask("cuMemAllocAsync", POINTER, needed, stream)
        status = builder.call(self._body, [record, own, stream, NULL, *given, writer.message])
        writer.cuda("cuMemFreeAsync", own, stream)
        builder.ret(status)

    def _check(self) -> None:
        writer, record = self._public("check", [POINTER])
        writer.cuda("cuStreamSynchronize", *writer.parameters)
        writer.attempt(self._report, record)
        writer.succeed()


def _far(number: int) -> LLVM:
    return I64(number * _FAR).inttoptr(POINTER)
