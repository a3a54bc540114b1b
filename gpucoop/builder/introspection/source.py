"""Finds the syntax tree of a Python function: in a file, a notebook, a pickle or at the prompt."""

import ast
import hashlib
import inspect
import linecache
import math
import time
from bisect import bisect_left, bisect_right
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import TypeAlias

from gpucoop.errors import CompileError, Location

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

_STARTED = time.time()
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<genexpr>")
_COPY = " (copy "


def definition_of(function: FunctionType) -> Definition | None:
    """The node that defines the function, or None if its source is not to be had."""
    if not lines_around(function):
        _adopt_from_prompt(function)
    code = function.__code__
    linecache.checkcache(code.co_filename)
    text = "".join(lines_around(function))
    found = _definition_in(text, code)
    if found and _was_edited(code, text):
        raise CompileError(
            f"the file has changed since {function.__name__} was imported; reload its module",
            Location(code.co_filename, code.co_firstlineno, 1),
        )
    return found


def _adopt_from_prompt(function: FunctionType) -> None:
    """Take a function's source from what Python, since 3.13, keeps of its prompt's inputs."""
    with suppress(OSError, SyntaxError):
        text = "".join(inspect.findsource(function)[0])
        if _compiles_to(text, function.__code__):
            adopt_text(function, function.__code__.co_filename, text)


def enclosing_definition(frame: FrameType) -> Definition | None:
    """The definition of the function that is running in the frame, or called its comprehension."""
    while frame.f_code.co_name in _COMPREHENSIONS and frame.f_back:
        frame = frame.f_back
    code = frame.f_code
    return _definition_in("".join(linecache.getlines(code.co_filename, frame.f_globals)), code)


def _definition_in(text: str, code: CodeType) -> Definition | None:
    candidates = [
        node
        for node in _definitions(text).get(code.co_firstlineno, ())
        if getattr(node, "name", "<lambda>") == code.co_name and _covers(node, code)
    ]
    # Of nested lambdas that all cover the code, the innermost starts last.
    return max(candidates, key=lambda node: node.col_offset, default=None)


def lines_around(function: FunctionType) -> list[str]:
    """The lines of the whole file or cell that defines the function."""
    return linecache.getlines(function.__code__.co_filename, function.__globals__)


def text_alone(definition: Definition | None, lines: list[str]) -> str:
    """A module with nothing but the definition, at the lines and columns that it had."""
    if definition is None:
        return ""
    if isinstance(definition, ast.Lambda):
        margin = "\n" * (definition.lineno - 1) + " " * definition.col_offset
        return f"({margin.removeprefix(' ')}{ast.get_source_segment(''.join(lines), definition)})"
    above = _first_line(definition) - 1
    opening = "if True:" if definition.col_offset else ""
    return opening + "\n" * above + "".join(lines[above : definition.end_lineno])


def adopt_text(function: FunctionType, origin: str, text: str) -> None:
    """Make the text the function's source. Here, its origin may be another file, or none."""
    digest = hashlib.sha256(text.encode()).hexdigest()[:12]
    file = f"{origin.partition(_COPY)[0]}{_COPY}{digest})"
    lines = [f"{line}\n" for line in text.split("\n")]
    linecache.cache[file] = len(text), None, lines, file  # Without a time, it is never dropped.
    function.__code__ = _in_file(function.__code__, file)


def _in_file(code: CodeType, file: str) -> CodeType:
    inner = (
        _in_file(each, file) if isinstance(each, CodeType) else each for each in code.co_consts
    )
    return code.replace(co_filename=file, co_consts=tuple(inner))


def _was_edited(code: CodeType, text: str) -> bool:
    """Whether a recent file no longer compiles to the code. An import hook may alter older ones."""
    path = Path(code.co_filename)
    return path.is_file() and path.stat().st_mtime >= _STARTED and not _compiles_to(text, code)


def _compiles_to(text: str, code: CodeType) -> bool:
    pending = [compile(text, code.co_filename, "exec", dont_inherit=True)]
    for candidate in pending:
        if candidate == code:
            return True
        pending += [each for each in candidate.co_consts if isinstance(each, CodeType)]
    return False


@lru_cache(maxsize=64)
def _definitions(text: str) -> dict[int, list[Definition]]:
    """The functions of a file by their first line, which is that of their first decorator."""
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return {}
    found: dict[int, list[Definition]] = {}
    for node in _nodes_near_definitions(tree, text):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            found.setdefault(_first_line(node), []).append(node)
    return found


def _nodes_near_definitions(tree: ast.Module, text: str) -> list[ast.AST]:
    """The nodes of `ast.walk`, without those whose lines define nothing, which are nearly all."""
    marked = [n for n, line in enumerate(text.split("\n"), 1) if "def" in line or "lambda" in line]
    nodes: list[ast.AST] = [tree]
    for node in nodes:
        first, last = getattr(node, "lineno", 0), getattr(node, "end_lineno", math.inf)
        if bisect_left(marked, first) < bisect_right(marked, last):
            nodes += ast.iter_child_nodes(node)
    return nodes


def _first_line(node: Definition) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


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
