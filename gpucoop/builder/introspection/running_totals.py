"""Finds the variables that are updated from themselves, such as running totals."""

import ast
import dis
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from types import CodeType, FrameType
from typing import TypeAlias

from gpucoop.builder.introspection.source import enclosing_definition

Graph: TypeAlias = dict[Hashable, list[Hashable]]


@lru_cache(maxsize=1024)
def updates_in(definition: ast.FunctionDef | ast.Lambda) -> frozenset[ast.Name]:
    """The names that make a running result: the target and the read in `total = total + item`.

    The read may also come back to its variable through others. An item stands for its container.
    """
    flows = list(_flows(definition))
    graph: Graph = defaultdict(list)
    for number, (sources, targets) in enumerate(flows):
        graph[number] += [each.id for each in targets]
        for each in sources:
            graph[each.id].append(number)
    component = _components(graph)
    return frozenset(
        each
        for number, (sources, targets) in enumerate(flows)
        for each in (*sources, *targets)
        if component[each.id] == component[number]
    )


def is_running_result(integer: int, frame: FrameType, *, is_left: bool) -> bool:
    """Whether an operand of the operator that plain Python is running is a running total.

    Python has evaluated the operands by now, so only the frame shows where they came from.
    """
    step = _instructions(frame.f_code)[frame.f_lasti]
    if step.opname != "BINARY_OP":  # A built-in is folding, as `sum` and `math.prod` do.
        return is_left and integer in (0, 1)
    if step.argrepr.endswith("="):
        return is_left
    if (definition := enclosing_definition(frame)) is None:
        return False
    operands = (
        node.left if is_left else node.right
        for node in ast.walk(definition)
        if isinstance(node, ast.BinOp) and _position(node) == step.positions
    )
    return not updates_in(definition).isdisjoint(_value_names(operands))


@lru_cache(maxsize=1024)
def _instructions(code: CodeType) -> dict[int, dis.Instruction]:
    """The instructions by offset. A frame may also point into the inline cache that follows one."""
    found = {each.offset: each for each in dis.get_instructions(code)}
    for offset in range(2, len(code.co_code), 2):
        found.setdefault(offset, found[offset - 2])
    return found


def _position(node: ast.expr) -> dis.Positions:
    return dis.Positions(node.lineno, node.end_lineno, node.col_offset, node.end_col_offset)


def _flows(definition: ast.AST) -> Iterator[tuple[list[ast.Name], list[ast.Name]]]:
    """For each assignment, the names that it reads and those that it changes."""
    for node in ast.walk(definition):
        match node:
            case ast.Assign():
                values, targets = [node.value], node.targets
            case ast.AnnAssign(value=ast.expr() as value):
                values, targets = [value], [node.target]
            case ast.AugAssign():
                values, targets = [node.value, node.target], [node.target]
            case ast.comprehension():
                values, targets = [node.iter], [node.target]
            case _:
                continue
        yield list(_value_names(values)), list(_value_names(targets))


def _value_names(nodes: Iterable[ast.AST]) -> Iterator[ast.Name]:
    """The names that the nodes' values come from. Those of an index only pick the value."""
    for node in nodes:
        if isinstance(node, ast.Name):
            yield node
        elif isinstance(node, ast.Subscript):
            yield from _value_names([node.value])
        else:
            yield from _value_names(ast.iter_child_nodes(node))


def _components(graph: Graph) -> dict[Hashable, Hashable]:
    """For each node, one that stands for all on a cycle with it, by Kosaraju's algorithm."""
    reverse: Graph = defaultdict(list)
    for node, successors in graph.items():
        for each in successors:
            reverse[each].append(node)
    seen: set[Hashable] = set()
    order = [each for node in list(graph) for each in _postorder(node, graph, seen)]
    seen.clear()
    return {each: root for root in reversed(order) for each in _postorder(root, reverse, seen)}


def _postorder(start: Hashable, graph: Graph, seen: set[Hashable]) -> Iterator[Hashable]:
    path: list[tuple[Hashable, Iterator[Hashable]]] = [(None, iter([start]))]
    while path:
        node = next((each for each in path[-1][1] if each not in seen), None)
        if node is not None:
            seen.add(node)
            path.append((node, iter(graph[node])))
        elif (done := path.pop()[0]) is not None:
            yield done
