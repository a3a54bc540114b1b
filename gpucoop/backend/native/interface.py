"""The C interface of an exported program, and its header."""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from gpucoop.builder.dtypes import DType
from gpucoop.dialects.facts import Facts
from gpucoop.dialects.types import Extents

MESSAGE_BYTES = 512
_OWN_NAMES = "stream workspace workspace_bytes message sizes"
_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept
const const_cast consteval constexpr constinit continue decltype default delete do double
dynamic_cast else enum explicit export extern false float for friend goto if inline int linux long
mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public
register reinterpret_cast requires restrict return short signed sizeof static static_assert
static_cast struct switch template this thread_local throw true try typedef typeid typename typeof
union unix unsigned using virtual void volatile while xor xor_eq
"""
_RESERVED = frozenset(f"{_OWN_NAMES} {_KEYWORDS}".split())


class Status(IntEnum):
    OK = 0
    BAD_ARGUMENT = 1
    DRIVER_FAILED = 2
    KERNEL_FAILED = 3


class Operand(NamedTuple):
    """An argument, or a result that the caller allocates."""

    name: str
    dtype: DType
    shape: Extents | None = None
    """None for a number."""
    strides: Extents | None = None
    """None for an array that is packed in C order."""
    facts: Facts = Facts()
    is_written: bool = False
    example: object = None
    """A number's value, or an array's shape, in the call that was exported."""

    def open_numbers(self) -> Iterator[tuple[str, int]]:
        """The extents and the strides that the caller passes."""
        for field, known in ("shape", self.shape), ("strides", self.strides):
            yield from ((field, axis) for axis, n in enumerate(known or ()) if n is None)


class Interface(NamedTuple):
    name: str
    arguments: Sequence[Operand]
    results: Sequence[Operand]


def identifiers(names: Sequence[str]) -> list[str]:
    """A distinct name for each, which C and C++ take, and which cannot be that of an extent."""
    taken: list[str] = []
    for name in names:
        word = re.sub(r"[\W_]+", "_", name, flags=re.ASCII).strip("_")
        word = word if word[:1].isalpha() else f"argument{word}"
        while (
            word in _RESERVED
            or word in taken
            or re.search(r"(_shape\d+|_strides\d+|_t|[A-Z]{2})$", word)
        ):
            word += "_"
        taken.append(word)
    return taken


def header(interface: Interface, architectures: Sequence[str]) -> str:
    name, prefix = interface.name, interface.name.upper()
    numbers = [each for operand in interface.arguments for each in _numbers(operand)]
    groups = [[_declaration(each), *_numbers(each)] for each in interface.arguments]
    groups += [[_declaration(each)] for each in interface.results]
    groups = [list(dict.fromkeys(each)) for each in groups]
    stream, message = "struct CUstream_st *stream", f"char message[{prefix}_MESSAGE_BYTES]"
    groups += [["void *workspace", "size_t workspace_bytes", stream], [message]]
    shapes = (f"int64_t {x.name}[{len(x.shape)}];" for x in interface.results if x.shape)
    return _HEADER.format(
        name=name,
        prefix=prefix,
        message_bytes=MESSAGE_BYTES,
        targets=", ".join(architectures),
        statuses=", ".join(f"{prefix}_{each.name} = {each.value}" for each in Status),
        members="".join(f"    {each}\n" for each in shapes),
        sizes=",\n    ".join([*numbers, f"{name}_sizes_t *sizes", message]),
        operands="\n".join(
            f" *   {x.name}: {_described(x)}" for x in (*interface.arguments, *interface.results)
        ),
        run=",\n    ".join(map(", ".join, groups)),
        check=f"{stream}, {message}",
    )


def _numbers(operand: Operand) -> list[str]:
    if operand.shape is None:
        return [_declaration(operand)]
    return [f"int64_t {operand.name}_{field}{axis}" for field, axis in operand.open_numbers()]


def _declaration(operand: Operand) -> str:
    dtype, is_array = operand.dtype, operand.shape is not None
    if dtype.is_float:
        type_ = {32: "float", 64: "double"}.get(dtype.bits, "void" if is_array else "float")
    else:
        type_ = "bool" if dtype.bits == 1 else f"{dtype.name}_t"
    return (
        f"{'const ' * (is_array and not operand.is_written)}{type_} {'*' * is_array}{operand.name}"
    )


def _described(operand: Operand) -> str:
    example = "" if operand.example is None else f"; the example has {operand.example}"
    if operand.shape is None:
        return operand.dtype.name + example
    strides = ", ".join("any" if each is None else str(each) for each in operand.strides or ())
    parts = [
        f"{len(operand.shape)}-d {operand.dtype.name}",
        f"with the strides ({strides})" if strides else "packed",
    ]
    if (alignment := operand.facts.align) > 1:
        parts += [f"aligned to {alignment} bytes"]
    return ", ".join(parts + ["overlapping no other"] * operand.facts.disjoint) + example


_HEADER = """\
/* Made by gpucoop, for {targets}. Link {name}.o, -lcuda and -lm. */
#ifndef {prefix}_GPUCOOP_H
#define {prefix}_GPUCOOP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

struct CUstream_st;

/* Each function works in the thread's current CUDA context, and returns one of these. Unless that
 * is 0, it says why in the message, which may be NULL. */
enum {{ {statuses} }};
enum {{ {prefix}_MESSAGE_BYTES = {message_bytes} }};

/* The shape of each result, and the workspace that a run needs. */
typedef struct {{
{members}    size_t workspace_bytes;
}} {name}_sizes_t;

/* Checks the numbers and fills in the sizes. It also loads the kernels, if no call has yet. */
int {name}_sizes(
    {sizes});

/* Checks the arguments, and then adds the work to the stream. All arrays are on the device, and
 * strides count elements. If the workspace is NULL, it comes from the driver's pool.
 *
{operands}
 */
int {name}_run(
    {run});

/* Waits for the stream, and reports an assertion that has failed in a kernel. */
int {name}_check({check});

#ifdef __cplusplus
}}
#endif
#endif
"""
