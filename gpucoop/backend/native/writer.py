"""Writes a function of the host that calls the CUDA driver, and returns a status."""

from collections.abc import Sequence
from pathlib import Path

from llvmlite import ir
from xdsl.ir import Attribute

from gpucoop.backend.export.exporter import F64, I8, I32, I64, LLVM, POINTER, Exporter
from gpucoop.backend.native.interface import MESSAGE_BYTES, Status
from gpucoop.backend.simulator import halves
from gpucoop.errors import Location
from gpucoop.printf import FLOAT_LETTERS, as_c_format, conversion_letters
from gpucoop.target import DEFAULT_ARCHITECTURE, target_named

NULL = ir.Constant(POINTER, None)


class Writer(Exporter):
    """The function's last parameter is where its message goes, or null."""

    def __init__(
        self, module: LLVM, name: str, parameters: Sequence[LLVM], *, is_public: bool = False
    ) -> None:
        self.start(module, target_named(DEFAULT_ARCHITECTURE))
        self.llvm = ir.Function(module, ir.FunctionType(I32, [*parameters, POINTER]), name)
        self.llvm.linkage = "" if is_public else "internal"
        *self.parameters, self.message = self.llvm.args
        self.begin(self.llvm)

    def pointer_type(self, space: str) -> LLVM:
        return POINTER

    def extend_half(self, bits: LLVM, type_: Attribute) -> LLVM:
        return halves.extend(self, bits, type_)

    def round_to_half(self, value: LLVM, type_: Attribute) -> LLVM:
        return halves.round_to(self, value, type_)

    def variable(self, type_: LLVM, first: LLVM = None, alignment: int = 8) -> LLVM:
        slot = self._entry.alloca(type_)
        slot.align, slot.type = alignment, POINTER
        if first is not None:
            self.builder.store(first, slot)
        return slot

    def words(self, values: Sequence[LLVM]) -> LLVM:
        """The address of some values of one type, in a row."""
        type_ = values[0].type if values else I64
        slot = self.variable(ir.ArrayType(type_, len(values)))
        for number, value in enumerate(values):
            self.builder.store(value, self.offset(slot, number, type_))
        return slot

    def read(self, pointer: LLVM, type_: LLVM = I64, word: int = 0) -> LLVM:
        return self.builder.load(self.offset(pointer, word, I64), typ=type_)

    def read_printed(self, pointer: LLVM, format_: str, first: int = 0) -> list[LLVM]:
        """The values of a format, each from one word."""
        kinds = (F64 if each in FLOAT_LETTERS else I64 for each in conversion_letters(format_))
        return [self.read(pointer, kind, word) for word, kind in enumerate(kinds, first)]

    def text(self, content: bytes) -> LLVM:
        type_ = ir.ArrayType(I8, len(content) + 1)
        constant = ir.GlobalVariable(self.module, type_, self.module.get_unique_name(".text"))
        constant.initializer = ir.Constant(type_, bytearray(content + b"\0"))
        constant.linkage, constant.global_constant, constant.type = "private", True, POINTER
        return constant

    def variadic(self, name: str, fixed: Sequence[LLVM], others: Sequence[LLVM]) -> None:
        signature = ir.FunctionType(I32, [each.type for each in fixed], var_arg=True)
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        self.builder.call(function, [*fixed, *others])

    def fail(
        self, status: Status, format_: str, *values: LLVM, location: Location | None = None
    ) -> None:
        """Returns with a message. Its values are 64-bit integers and doubles."""
        place = f"{Path(location.file).name}:{location.line}: " if location else ""
        self._return(status, place.replace("%", "%%") + as_c_format(format_), values)

    def _return(self, status: Status, c_format: str, values: Sequence[LLVM]) -> None:
        with self.builder.if_then(self.is_set(self.message)):
            text = self.text(c_format.encode(errors="replace"))
            self.variadic("snprintf", [self.message, I64(MESSAGE_BYTES), text], values)
        self.builder.ret(I32(status))

    def require(self, condition: LLVM, format_: str, *values: LLVM) -> None:
        with self.builder.if_then(self.builder.not_(condition), likely=False):
            self.fail(Status.BAD_ARGUMENT, format_, *values)

    def is_set(self, value: LLVM) -> LLVM:
        return self.builder.icmp_unsigned("!=", value, ir.Constant(value.type, None))

    def cuda(self, name: str, *arguments: LLVM) -> None:
        """Calls the driver, and returns if that fails."""
        result = self.call(name, I32, *arguments)
        with self.builder.if_then(self.is_set(result), likely=False):
            cause = self.variable(POINTER, self.text(b"an unknown error"))
            self.call("cuGetErrorName", I32, result, found := self.variable(POINTER, NULL))
            with self.builder.if_then(self.is_set(known := self.read(found, POINTER))):
                self.builder.store(known, cause)
            self._return(
                Status.DRIVER_FAILED, f"{name} failed with %s", [self.read(cause, POINTER)]
            )

    def ask(self, name: str, type_: LLVM, *arguments: LLVM) -> LLVM:
        """What a function of the driver writes to its first argument."""
        self.cuda(name, answer := self.variable(type_), *arguments)
        return self.read(answer, type_)

    def attempt(self, function: LLVM, *arguments: LLVM) -> None:
        """Calls another such function, and returns if that fails."""
        status = self.builder.call(function, [*arguments, self.message])
        with self.builder.if_then(self.is_set(status), likely=False):
            self.builder.ret(status)

    def succeed(self) -> LLVM:
        """Ends the function, and gives it."""
        self.builder.ret(I32(Status.OK))
        return self.llvm
