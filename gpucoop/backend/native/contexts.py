"""What an exported program keeps for each CUDA context: its kernels, and their error buffer.

The records are a list that only grows, so threads need no lock. Two may load the kernels at once.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from llvmlite import ir
from xdsl.dialects import func

from gpucoop.backend.export.exporter import I32, I64, LLVM, POINTER
from gpucoop.backend.interface import REPORT_BYTES, SLOT_BYTES, KernelImage
from gpucoop.backend.native.interface import Status
from gpucoop.backend.native.writer import NULL, Writer
from gpucoop.target import Target, capabilities_of

# The driver's numbers for attributes of a device and of a function, and for mapped memory.
_PROCESSORS, _MAJOR, _MINOR, _MOST_SHARED_BYTES = 16, 75, 76, 97
_DYNAMIC_SHARED_BYTES, _MAPPED = 8, 2


class Build(NamedTuple):
    """The program for one architecture."""

    target: Target
    main: func.FuncOp
    kernels: Sequence[KernelImage]


class Word(IntEnum):
    """The words of a record. Each kernel's handle and resident blocks follow."""

    NEXT = 0
    CONTEXT = 1
    BUILD = 2
    PROCESSORS = 3
    ERRORS = 4
    KERNELS = 5


def handle_word(kernel: int) -> int:
    return Word.KERNELS + 2 * kernel


def finder(module: LLVM, builds: Sequence[Build]) -> LLVM:
    """A function that writes the address of the current context's record, which it may make."""
    head = ir.GlobalVariable(module, POINTER, ".records")
    head.initializer, head.linkage, head.type = NULL, "internal", POINTER
    load, writer = _loader(module, builds), Writer(module, ".find", [POINTER])
    builder, (found,) = writer.builder, writer.parameters
    with builder.if_then(
        writer.is_set(writer.call("cuCtxGetId", I32, NULL, slot := writer.variable(I64)))
    ):
        writer.fail(
            Status.DRIVER_FAILED,
            "this thread has no current CUDA context; call cudaSetDevice or cuCtxSetCurrent",
        )
    context = writer.read(slot)
    builder.store(builder.load_atomic(head, "acquire", 8, typ=POINTER), found)

    def is_at_the_end() -> LLVM:
        with builder.if_then(is_there := writer.is_set(record := writer.read(found, POINTER))):
            with builder.if_then(
                builder.icmp_unsigned("==", writer.read(record, I64, Word.CONTEXT), context)
            ):
                writer.succeed()
            builder.store(writer.read(record, POINTER, Word.NEXT), found)
        return builder.not_(is_there)

    writer.spin_until(is_at_the_end)
    words = handle_word(max(len(each.kernels) for each in builds))
    loaded = writer.words([I64(0)] * words)
    _set(writer, loaded, Word.CONTEXT, context)
    writer.attempt(load, loaded)
    record = writer.call("malloc", POINTER, I64(words * SLOT_BYTES))
    writer.require(writer.is_set(record), "the host is out of memory")
    writer.call("memcpy", POINTER, record, loaded, I64(words * SLOT_BYTES))

    def is_in_the_list() -> LLVM:
        builder.store(first := builder.load_atomic(head, "acquire", 8, typ=POINTER), record)
        return builder.extract_value(builder.cmpxchg(head, first, record, "acq_rel", "acquire"), 1)

    writer.spin_until(is_in_the_list)
    builder.store(record, found)
    return writer.succeed()


def _set(writer: Writer, record: LLVM, word: int, value: LLVM) -> None:
    writer.builder.store(value, writer.offset(record, int(word), I64))


def _loader(module: LLVM, builds: Sequence[Build]) -> LLVM:
    """Loads the first of the builds that the device can run."""
    writer = Writer(module, ".load", [POINTER])
    builder, (record,), device = (
        writer.builder,
        writer.parameters,
        writer.ask("cuCtxGetDevice", I32),
    )
    processors, major, minor, room = (
        builder.zext(writer.ask("cuDeviceGetAttribute", I32, I32(each), device), I64)
        for each in (_PROCESSORS, _MAJOR, _MINOR, _MOST_SHARED_BYTES)
    )
    capability = builder.add(builder.mul(major, I64(10)), minor)
    _set(writer, record, Word.PROCESSORS, processors)
    for number, build in enumerate(builds):
        allowed, needed = (
            capabilities_of(build.target),
            max((x.shared_bytes for x in build.kernels), default=0),
        )
        is_allowed = builder.icmp_unsigned(
            "<", builder.sub(capability, I64(allowed.start)), I64(len(allowed))
        )
        with builder.if_then(
            builder.and_(is_allowed, builder.icmp_unsigned(">=", room, I64(needed)))
        ):
            _set(writer, record, Word.BUILD, I64(number))
            _load(writer, record, build.kernels, processors)
            writer.succeed()
    names = ", ".join(each.target.name for each in builds)
    writer.fail(
        Status.DRIVER_FAILED,
        f"this was exported for {names}, which a GPU of sm_%d cannot run",
        capability,
    )
    return writer.llvm


def _load(writer: Writer, record: LLVM, kernels: Sequence[KernelImage], processors: LLVM) -> None:
    for number, image in enumerate(kernels):
        loaded = writer.ask("cuModuleLoadData", POINTER, writer.text(image.code))
        function = writer.ask(
            "cuModuleGetFunction", POINTER, loaded, writer.text(image.symbol.encode())
        )
        writer.cuda(
            "cuFuncSetAttribute", function, I32(_DYNAMIC_SHARED_BYTES), I32(image.shared_bytes)
        )
        _set(writer, record, handle_word(number), function)
        _set(
            writer,
            record,
            handle_word(number) + 1,
            _resident_blocks(writer, image, function, processors),
        )
    if any(each.can_report for each in kernels):
        errors = writer.ask("cuMemHostAlloc", POINTER, I64(REPORT_BYTES), I32(_MAPPED))
        writer.builder.store(I64(0), errors)
        _set(writer, record, Word.ERRORS, errors)  # A GPU finds it at the same address.


def _resident_blocks(writer: Writer, image: KernelImage, function: LLVM, processors: LLVM) -> LLVM:
    if image.cluster == (1, 1, 1):
        shape = I32(math.prod(image.block)), I64(image.shared_bytes)
        count, each = (
            writer.ask("cuOccupancyMaxActiveBlocksPerMultiprocessor", I32, function, *shape),
            processors,
        )
    else:
        # A CUlaunchConfig, with no stream and no attributes.
        launch = writer.words(
            list(map(I32, [*image.cluster, *image.block, image.shared_bytes, *[0] * 7]))
        )
        count, each = (
            writer.ask("cuOccupancyMaxActiveClusters", I32, function, launch),
            I64(math.prod(image.cluster)),
        )
    return writer.builder.mul(writer.builder.zext(count, I64), each)


def reporter(module: LLVM, builds: Sequence[Build]) -> LLVM:
    """A function that takes a record, and fails with what a kernel has left in its error buffer."""
    writer = Writer(module, ".report", [POINTER])
    builder, (record,) = writer.builder, writer.parameters
    with builder.if_then(
        builder.not_(writer.is_set(errors := writer.read(record, POINTER, Word.ERRORS)))
    ):
        writer.succeed()
    with builder.if_then(
        builder.not_(writer.is_set(tag := builder.load_atomic(errors, "acquire", 8, typ=I64)))
    ):
        writer.succeed()
    writer.cuda("cuCtxSynchronize")  # The kernel may still be writing its values.
    builder.store(I64(0), errors)
    sites = builder.switch(tag, unknown := builder.append_basic_block())
    for number, image in enumerate((image for each in builds for image in each.kernels), 1):
        for position, site in enumerate(image.sites):
            sites.add_case(I64(number << 32 | position), block := builder.append_basic_block())
            builder.position_at_end(block)
            values = writer.read_printed(errors, site.format, 1)
            text = f"{site.format} (in a launch of {image.name.replace('%', '%%')})"
            writer.fail(Status.KERNEL_FAILED, text, *values, location=site.location)
    builder.position_at_end(unknown)
    return writer.succeed()
