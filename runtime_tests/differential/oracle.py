"""Runs the source of a kernel in NumPy, all threads at once, with no code of gpucoop's.

Both sides of a branch run, and each loop's body at least once, even if for no thread. So a variable
gets the type that it has on all paths together, as it does in a compiled kernel.
"""

import ast
import itertools
import operator
from dataclasses import dataclass, field
from functools import partial, reduce
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import oracle_numbers as numbers
from oracle_groups import make_coop
from oracle_numbers import arithmetic, cast, compare, compute, select, truth

OPERATORS = {
    ast.Add: partial(arithmetic, np.add),
    ast.Sub: partial(arithmetic, np.subtract),
    ast.Mult: partial(arithmetic, np.multiply),
    ast.FloorDiv: partial(arithmetic, np.floor_divide),
    ast.Mod: partial(arithmetic, np.remainder),
    ast.Pow: partial(arithmetic, np.power),
    ast.Div: partial(numbers.of_floats, np.divide),
    ast.BitAnd: partial(compute, np.bitwise_and),
    ast.BitOr: partial(compute, np.bitwise_or),
    ast.BitXor: partial(compute, np.bitwise_xor),
    ast.LShift: partial(numbers.shift, operator.lshift),
    ast.RShift: partial(numbers.shift, operator.rshift),
    ast.Lt: partial(compare, operator.lt),
    ast.LtE: partial(compare, operator.le),
    ast.Gt: partial(compare, operator.gt),
    ast.GtE: partial(compare, operator.ge),
    ast.Eq: partial(compare, operator.eq),
    ast.NotEq: partial(compare, operator.ne),
    ast.And: lambda left, right: select(left, right, left),
    ast.Or: lambda left, right: select(left, left, right),
    ast.Not: lambda number: ~truth(number),
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
}


@dataclass(frozen=True)
class Type:
    dtype: np.dtype

    def __call__(self, number):
        return cast(number, self.dtype)


class Range(NamedTuple):
    start: object
    stop: object
    step: object = 1


class Path(NamedTuple):
    """The threads that have come one way, and their variables."""

    threads: np.ndarray
    variables: dict

    def where(self, condition):
        return Path(self.threads & condition, self.variables)

    def binding(self, name, value):
        return Path(self.threads, self.variables | {name: value})


@dataclass
class Jumps:
    """The paths that wait to be joined after a round, a loop and a function."""

    continued: list = field(default_factory=list)
    broken: list = field(default_factory=list)
    returned: list = field(default_factory=list)


def join(first, second):
    """Of what differs between two paths, only numbers can be read afterwards."""
    variables = {}
    for name in first.variables.keys() & second.variables.keys():
        one, other = first.variables[name], second.variables[name]
        if one is other:
            variables[name] = one
        elif _is_number(one) and _is_number(other):
            variables[name] = select(first.threads, one, other)
    return Path(first.threads | second.threads, variables)


def _is_number(value):
    return value.ndim == 1 if isinstance(value, np.ndarray) else isinstance(value, int | float)


def evaluate(node, path):
    value_of = partial(evaluate, path=path)
    match node:
        case ast.Constant():
            return node.value
        case ast.Name():
            return path.variables[node.id]
        case ast.Tuple() | ast.List():
            return tuple(map(value_of, node.elts))
        case ast.Attribute(attr="astype"):
            return lambda target: target(value_of(node.value))
        case ast.Attribute():
            return getattr(value_of(node.value), node.attr)
        case ast.Subscript():
            container = value_of(node.value)
            return container[_key(container, value_of(node.slice), path)]
        case ast.UnaryOp():
            return OPERATORS[type(node.op)](value_of(node.operand))
        case ast.BinOp():
            return OPERATORS[type(node.op)](value_of(node.left), value_of(node.right))
        case ast.BoolOp():
            operate = OPERATORS[type(node.op)]
            return reduce(lambda rest, one: operate(one, rest), map(value_of, node.values[::-1]))
        case ast.Compare():
            pairs = itertools.pairwise(map(value_of, [node.left, *node.comparators]))
            links = [OPERATORS[type(op)](*pair) for op, pair in zip(node.ops, pairs, strict=True)]
            return reduce(operator.and_, links)
        case ast.IfExp():
            return select(*map(value_of, (node.test, node.body, node.orelse)))
        case ast.Lambda():
            return lambda *arguments: evaluate(node.body, _entered(node, arguments, path))
        case ast.Call():
            options = {keyword.arg: value_of(keyword.value) for keyword in node.keywords}
            return value_of(node.func)(*map(value_of, node.args), **options)
    raise NotImplementedError(ast.unparse(node))


def _key(container, index, path):
    """Each thread has its own column of an array or a `ThreadData`."""
    if isinstance(container, tuple):
        return index
    row = index[0] if isinstance(index, tuple) else index
    return np.broadcast_to(row, path.threads.shape).astype(int), np.arange(len(path.threads))


def _entered(definition, arguments, path):
    names = [each.arg for each in definition.args.args]
    return Path(path.threads, path.variables | dict(zip(names, arguments, strict=True)))


def call(definition, path, *arguments):
    jumps = Jumps()
    execute_all(definition.body, _entered(definition, arguments, path), jumps)
    return reduce(join, jumps.returned).variables["result"] if jumps.returned else None


def execute_all(statements, path, jumps):
    for statement in statements:
        path = execute(statement, path, jumps)
    return path


def execute(node, path, jumps):
    """Gives the path that goes on to the next statement."""
    match node:
        case ast.Assign(targets=[target]):
            return assign(target, evaluate(node.value, path), path)
        case ast.AugAssign():
            updated = evaluate(ast.BinOp(node.target, node.op, node.value), path)
            return assign(node.target, updated, path)
        case ast.If():
            holds = truth(evaluate(node.test, path))
            taken = execute_all(node.body, path.where(holds), jumps)
            return join(taken, execute_all(node.orelse, path.where(~holds), jumps))
        case ast.For() | ast.While():
            return loop(node, path, jumps)
        case ast.FunctionDef():
            return path.binding(node.name, partial(call, node, path))
        case ast.Continue():
            jumps.continued.append(path)
        case ast.Break():
            jumps.broken.append(path)
        case ast.Return():
            result = node.value and evaluate(node.value, path)
            jumps.returned.append(Path(path.threads, {"result": result}))
        case ast.Pass() | ast.Import() | ast.ImportFrom():
            return path
        case _:
            raise NotImplementedError(ast.unparse(node))
    return path.where(False)


def assign(target, value, path):
    if isinstance(target, ast.Name):
        return path.binding(target.id, value)
    if isinstance(target, ast.Tuple):
        names = [each.id for each in target.elts]
        return Path(path.threads, path.variables | dict(zip(names, value, strict=True)))
    container = evaluate(target.value, path)
    key = _key(container, evaluate(target.slice, path), path)
    container[key] = np.where(path.threads, cast(value, container.dtype), container[key])
    return path


def loop(node, path, outer):
    jumps = Jumps(returned=outer.returned)
    items = evaluate(node.iter, path) if isinstance(node, ast.For) else None
    path = _with_wide_totals(node, path)
    for round_ in itertools.count():
        goes_on, entered = _start_round(node, items, round_, path)
        if round_ and not (path.threads & goes_on).any():
            return reduce(join, jumps.broken, path)
        jumps.broken.append(path.where(~goes_on))
        ended = execute_all(node.body, entered.where(goes_on), jumps)
        path, jumps.continued = reduce(join, jumps.continued, ended), []


def _with_wide_totals(loop, path):
    """An integer literal that the loop changes has 64 bits from the start."""
    for node in ast.walk(loop):
        is_assigned = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        if is_assigned and isinstance(path.variables.get(node.id), int):
            path = path.binding(node.id, cast(path.variables[node.id], numbers.INT64))
    return path


def _start_round(node, items, round_, path):
    """Which threads have this round, and their path with the loop's variable bound."""
    if isinstance(node, ast.While):
        return truth(evaluate(node.test, path)), path
    if isinstance(items, Range):
        start, stop, step = (cast(each, numbers.INT64) for each in items)
        item = start + round_ * step
        return np.where(step > 0, item < stop, item > stop), path.binding(node.target.id, item)
    item = items[min(round_, len(items) - 1)].copy()
    return truth(round_ < len(items)), path.binding(node.target.id, item)


def run(source, blocks, block_size, arrays):
    """Runs the function `kernel`, which changes the arrays."""
    types = {dtype.name: Type(dtype) for dtype in numbers.WEAKEST_FIRST}
    math = SimpleNamespace(**numbers.MATH)
    gp = SimpleNamespace(**types, math=math, select=select, unroll=np.arange)
    names = {"gp": gp, "coop": make_coop(blocks, block_size), "range": Range, **numbers.BUILTINS}
    start = Path(np.ones(blocks * block_size, bool), names)
    with np.errstate(all="ignore"):
        execute_all(ast.parse(source).body, start, Jumps()).variables["kernel"](*arrays)
