"""What can be told about statements without running them."""

import ast
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise

_NEW_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.GeneratorExp)


def _walk(nodes: Iterable[ast.AST], skip: tuple[type, ...] = ()) -> Iterator[ast.AST]:
    """The nodes and all inside them, without entering nested functions or the skipped kinds."""
    for node in nodes:
        yield node
        if not isinstance(node, _NEW_SCOPES + skip):
            yield from _walk(ast.iter_child_nodes(node), skip)


def assigned_names(nodes: Iterable[ast.AST]) -> list[str]:
    names = [
        node.id if isinstance(node, ast.Name) else node.name
        for node in _walk(nodes)
        if isinstance(node, ast.FunctionDef)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    ]
    return list(dict.fromkeys(names))


@lru_cache(maxsize=1024)
def local_names(definition: ast.FunctionDef | ast.Lambda) -> frozenset[str]:
    """The names that a function assigns. They are cached, since a helper is inlined many times."""
    body = definition.body if isinstance(definition, ast.FunctionDef) else []
    return frozenset(assigned_names(body))


def may_break(body: list[ast.stmt]) -> bool:
    """Whether a loop with this body has a `break` of its own."""
    return any(isinstance(node, ast.Break) for node in _walk(body, (ast.For, ast.While)))


def may_return(body: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Return) for node in _walk(body))


def split_at_jumps(body: list[ast.stmt], most: int) -> list[list[ast.stmt]]:
    """Runs of statements, in each of which at most so many may jump."""
    if len(body) <= most:
        return [body]
    jumps = (ast.Return, ast.Break, ast.Continue)
    jumping = [n for n, each in enumerate(body) if any(isinstance(x, jumps) for x in _walk([each]))]
    cuts = [0, *jumping[most::most], len(body)]
    return [body[start:stop] for start, stop in pairwise(cuts)]


def always_jumps(body: list[ast.stmt]) -> bool:
    """Whether every path through the statements ends in `return`, `break` or `continue`."""
    last = body[-1] if body else None
    if isinstance(last, ast.If):
        return always_jumps(last.body) and always_jumps(last.orelse)
    return isinstance(last, ast.Return | ast.Break | ast.Continue)
