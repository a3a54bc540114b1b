"""The names that a function's bytecode uses, with that of the functions within it."""

import dis
import functools
from types import CodeType


def names_in(code: CodeType) -> set[str]:
    nested = (each for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*map(names_in, nested))


@functools.lru_cache(maxsize=1024)
def named_by(code: CodeType, *instructions: str) -> frozenset[str]:
    own = (each.argval for each in dis.get_instructions(code) if each.opname in instructions)
    nested = (each for each in code.co_consts if isinstance(each, CodeType))
    return frozenset(own).union(*(named_by(each, *instructions) for each in nested))


def members_in(code: CodeType) -> frozenset[str]:
    """The names that follow a dot. Neither `float(x)` nor `time.sleep` has `.float` or `.time`."""
    return named_by(code, "LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
