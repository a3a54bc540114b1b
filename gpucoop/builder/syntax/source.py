"""Finds the syntax tree of a Python function, in a file or in a notebook cell."""

import ast
import linecache
import time
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import TypeAlias

from gpucoop.errors import CompileError, Location

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

_STARTED = time.time()


def definition_of(function: FunctionType) -> Definition | None:
    """The node that defines the function, or None if its source is not to be had."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)
    text = "".join(lines)
    candidates = [
        node
        for node in _definitions(text).get(code.co_firstlineno, ())
        if getattr(node, "name", "<lambda>") == code.co_name and _covers(node, code)
    ]
    # Of nested lambdas that all cover the code, the innermost starts last.
    found = max(candidates, key=lambda node: node.col_offset, default=None)
    if found and _was_edited(code, text):
        raise CompileError(
            f"the file has changed since {function.__name__} was imported; reload its module",
            Location(code.co_filename, code.co_firstlineno, 1),
        )
    return found


def _was_edited(code: CodeType, text: str) -> bool:
    """Only a recent file is compared, since an import hook may have rewritten the code."""
    path = Path(code.co_filename)
    if not path.is_file() or path.stat().st_mtime < _STARTED:
        return False
    pending = [compile(text, code.co_filename, "exec", dont_inherit=True)]
    for candidate in pending:
        if candidate == code:
            return False
        pending += [each for each in candidate.co_consts if isinstance(each, CodeType)]
    return True


@lru_cache(maxsize=64)
def _definitions(text: str) -> dict[int, list[Definition]]:
    """The functions of a file by their first line, which is that of their first decorator."""
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return {}
    found: dict[int, list[Definition]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            found.setdefault(first, []).append(node)
    return found


def _covers(node: Definition, code: CodeType) -> bool:
    """Whether a lambda's body holds every instruction: one line can have several lambdas."""
    if not isinstance(node, ast.Lambda):
        return True
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return all(
        start <= (line, column or 0) and (end_line, end_column) <= end
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and end_column
    )


def location_in(file: str, node: ast.stmt | ast.expr) -> Location:
    before = linecache.getline(file, node.lineno).encode()[: node.col_offset]
    column = len(before.decode(errors="ignore")) if before else node.col_offset
    return Location(file, node.lineno, column + 1)
