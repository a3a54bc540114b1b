"""Calls of PTX instructions that LLVM has no intrinsic for, or would move too freely."""

from collections.abc import Sequence

from llvmlite import ir

from gpucoop.backend.export.exporter import F32, F64, I1, I16, I32, I64, LLVM, VOID, Exporter

_LETTERS = {I1: "b", I16: "h", I64: "l", I32: "r", F32: "f", F64: "d"}


def instruction(
    exporter: Exporter,
    text: str,
    *operands: LLVM,
    results: Sequence[LLVM] = (),
    tied: Sequence[LLVM] = (),
    is_pure: bool = False,
) -> list[LLVM]:
    """Emit inline PTX, whose text numbers the results first, and then the operands.

    The results are of the given types, or start as the `tied` values. Unless the instruction is
    pure, LLVM neither duplicates it nor moves an access to memory across it.
    """
    results = results or [each.type for each in tied]
    constraints = [
        *(f"={_LETTERS[type_]}" for type_ in results),
        *(_LETTERS.get(each.type, "l") for each in operands),
        *map(str, range(len(tied))),
        *(() if is_pure else ["~{memory}"]),
    ]
    several = ir.LiteralStructType(results) if len(results) > 1 else None
    arguments = [*operands, *tied]
    signature = ir.FunctionType(several or (*results, VOID)[0], [each.type for each in arguments])
    text = text if text.startswith("{") else f"{text};"  # A scope is no statement.
    code = ir.InlineAsm(signature, text, ",".join(constraints), side_effect=not is_pure)
    call = exporter.builder.call(code, arguments, attrs=["readnone" if is_pure else "convergent"])
    if several is None:
        return [call][: len(results)]
    return [exporter.builder.extract_value(call, position) for position in range(len(results))]


def listed(first: int, count: int) -> str:
    """The PTX list of so many consecutive operands, in braces."""
    return "{" + ", ".join(f"${number}" for number in range(first, first + count)) + "}"
