"""Evaluates expressions."""

import ast
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from gpucoop.builder import control
from gpucoop.builder.reporting import Text
from gpucoop.builder.syntax import captures
from gpucoop.builder.syntax.frame import (
    Frame,
    register_container,
    require_changeable,
    watching_for_changes,
)
from gpucoop.builder.syntax.substitutes import substitute
from gpucoop.builder.values import Value, truth
from gpucoop.errors import CompileError, InvalidTypeError


def negate(condition: Any) -> Any:
    condition = truth(condition)
    return ~condition if isinstance(condition, Value) else not condition


def _short_circuit(steps: Sequence[Callable[[], Any]], *, goes_on_if: bool) -> Any:
    """Python's `and`, or its `or`: each step is taken only if the ones before leave it open."""
    result = steps[0]()
    for step in steps[1:]:
        sides = step, partial(lambda settled: settled, result)
        result = control.cond(result, *(sides if goes_on_if else sides[::-1]))
    return result


def _is(left: Any, right: Any) -> bool:
    if {Value, bool} == {type(left), type(right)}:
        raise InvalidTypeError("a run-time value is never `True` or `False` itself; use `==`")
    return left is right


def _item(container: Any, key: Any) -> Any:
    parts = key if isinstance(key, tuple) else (key,)
    if hasattr(container, "__array__") and any(isinstance(part, Value) for part in parts):
        raise InvalidTypeError(
            "to index an array at run time, pass it to the kernel as an argument"
        )
    return register_container(container[key]) if isinstance(key, slice) else container[key]


def _is_in(item: Any, container: Any) -> Any:
    if isinstance(container, range | control.Range) and isinstance(item, Value):
        raise InvalidTypeError("test a run-time value against a range with `low <= value < high`")
    parts = container if isinstance(container, tuple | list) else ()
    if not any(isinstance(each, Value) for each in (item, *parts)):
        return item in container
    found: Any = False
    for candidate in container:
        found = found | (item == candidate)
    return found


OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: negate,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: _is,
    ast.IsNot: lambda left, right: not _is(left, right),
    ast.In: _is_in,
    ast.NotIn: lambda item, container: negate(_is_in(item, container)),
}

_CONSTRUCTS: dict[type[ast.AST], str] = {
    ast.NamedExpr: "`:=`",
    ast.SetComp: "a set comprehension",
    ast.DictComp: "a dict comprehension",
    ast.ClassDef: "`class`",
    ast.ImportFrom: "`import`",
    ast.Delete: "`del`",
    ast.Global: "`global`, which keeps state between calls,",
    ast.Nonlocal: "`nonlocal`, which keeps state between calls,",
    ast.Attribute: "assigning to an attribute, which keeps state between calls,",
}


def unsupported(node: ast.AST) -> CompileError:
    construct = _CONSTRUCTS.get(type(node), f"`{type(node).__name__.lower()}`")
    return CompileError(f"{construct} is not supported in a kernel")


class Evaluator:
    def __init__(self, frame: Frame, define: Callable[[ast.Lambda, Frame], Any]) -> None:
        self.frame = frame
        self._define = define

    def evaluate(self, node: ast.expr) -> Any:
        with self.frame.at(node):
            return self._evaluate(node)

    def _evaluate(self, node: ast.expr) -> Any:
        evaluate = self.evaluate
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                if isinstance(found := self.frame.read(node.id), Iterator):
                    require_changeable(found)  # Any use of an iterator may advance it.
                return found
            case ast.Attribute():
                return getattr(evaluate(node.value), node.attr)
            case ast.Subscript():
                return _item(evaluate(node.value), evaluate(node.slice))
            case ast.Slice():
                bounds = (node.lower, node.upper, node.step)
                return slice(*(bound and evaluate(bound) for bound in bounds))
            case ast.BinOp():
                left, right = evaluate(node.left), evaluate(node.right)
                return register_container(OPERATORS[type(node.op)](left, right))
            case ast.UnaryOp(op=ast.Not()):
                return negate(self.condition(node.operand))
            case ast.UnaryOp():
                return OPERATORS[type(node.op)](evaluate(node.operand))
            case ast.BoolOp():
                return self._each_of(node, evaluate)
            case ast.Compare():
                return self._compare(evaluate(node.left), node.ops, node.comparators)
            case ast.IfExp():
                sides = (lambda: evaluate(node.body)), (lambda: evaluate(node.orelse))
                return control.cond(self.condition(node.test), *sides)
            case ast.Call():
                return self._call(node)
            case ast.Tuple():
                return tuple(self._spread(node.elts))
            case ast.List() | ast.Set():
                kind = list if isinstance(node, ast.List) else set
                return register_container(kind(self._spread(node.elts)))
            case ast.Dict():
                return register_container(self._dictionary(node))
            case ast.ListComp() | ast.GeneratorExp():
                return register_container([item() for item in self._comprehend(node)])
            case ast.JoinedStr():
                text = Text.join("", map(evaluate, node.values))
                return text if text.values else text.format % ()
            case ast.FormattedValue():
                return self._format(node)
            case ast.Lambda():
                return self._define(node, self.frame)
        raise unsupported(node)

    def condition(self, node: ast.expr) -> Value | bool:
        """The truth of an expression. Here `a and b` needs no type that holds both."""
        with self.frame.at(node):
            if isinstance(node, ast.BoolOp):
                return truth(self._each_of(node, self.condition))
            return truth(self._evaluate(node))

    def assign(self, target: ast.expr, thing: Any) -> None:
        with self.frame.at(target):
            match target:
                case ast.Name():
                    self.frame.variables[target.id] = thing
                case ast.Subscript():
                    self.store(self.evaluate(target.value), self.evaluate(target.slice), thing)
                case ast.Tuple() | ast.List():
                    self._unpack(target.elts, list(thing))
                case _:
                    raise unsupported(target)

    def store(self, container: Any, key: Any, thing: Any) -> None:
        if hasattr(container, "__array__"):
            raise InvalidTypeError("a kernel can write only to arrays that are passed to it")
        require_changeable(container)
        container[key] = thing

    def _unpack(self, targets: Sequence[ast.expr], items: list[Any]) -> None:
        names = list(targets)
        for position, target in enumerate(targets):
            end = len(items) - (len(targets) - position - 1)
            if isinstance(target, ast.Starred) and end >= position:
                names[position] = target.value
                items[position:end] = [register_container(items[position:end])]
        if len(names) != len(items):
            raise InvalidTypeError(f"cannot unpack {len(items)} values into {len(names)} names")
        for name, item in zip(names, items, strict=True):
            self.assign(name, item)

    def _each_of(self, node: ast.BoolOp, evaluate: Callable[[ast.expr], Any]) -> Any:
        steps = [partial(evaluate, each) for each in node.values]
        return _short_circuit(steps, goes_on_if=isinstance(node.op, ast.And))

    def _compare(self, left: Any, ops: Sequence[ast.cmpop], nodes: Sequence[ast.expr]) -> Any:
        right = self.evaluate(nodes[0])
        holds = OPERATORS[type(ops[0])](left, right)
        if len(ops) == 1:
            return holds
        return control.cond(holds, lambda: self._compare(right, ops[1:], nodes[1:]), lambda: False)

    def _spread(self, nodes: Sequence[ast.expr]) -> Iterator[Any]:
        for node in nodes:
            if isinstance(node, ast.Starred):
                yield from self.evaluate(node.value)
            else:
                yield self.evaluate(node)

    def _dictionary(self, node: ast.Dict) -> dict[Any, Any]:
        entries = {}
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                entries.update(self.evaluate(value))
            else:
                entries[self.evaluate(key)] = self.evaluate(value)
        return entries

    def _call(self, node: ast.Call) -> Any:
        function = self.evaluate(node.func)
        match node.args:
            case [ast.GeneratorExp() as items] if function is any or function is all:
                steps = [
                    partial(lambda item: truth(item()), each) for each in self._comprehend(items)
                ]
                return _short_circuit(
                    steps or [lambda: function is all], goes_on_if=function is all
                )
        arguments = list(self._spread(node.args))
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            keywords.update(value if keyword.arg is None else {keyword.arg: value})
        given = [getattr(function, "__self__", None), *arguments, *keywords.values()]
        for each in (function, *given):
            captures.watch(each)
        with watching_for_changes(given):
            result = substitute(function, arguments)(*arguments, **keywords)
        return register_container(result)

    def _comprehend(self, node: ast.ListComp | ast.GeneratorExp) -> list[Callable[[], Any]]:
        """A function for each item, that evaluates it."""

        def scope(variables: dict[str, Any]) -> Evaluator:
            return Evaluator(Frame(self.frame.function, variables, parent=self.frame), self._define)

        inner = scope({})
        return [
            partial(scope(dict(inner.frame.variables)).evaluate, node.elt)
            for _ in inner._combinations(node.generators)
        ]

    def _combinations(self, clauses: Sequence[ast.comprehension]) -> Iterator[None]:
        """Bind the variables of a comprehension to each combination in turn."""
        if not clauses:
            yield
            return
        clause = clauses[0]
        for item in self.evaluate(clause.iter):
            self.assign(clause.target, item)
            tests = [self.condition(test) for test in clause.ifs]
            if any(isinstance(test, Value) for test in tests):
                raise InvalidTypeError("a comprehension's filter must be known when compiling")
            if all(tests):
                yield from self._combinations(clauses[1:])

    def _format(self, node: ast.FormattedValue) -> Text:
        thing = self.evaluate(node.value)
        if node.conversion != -1 and not Text.of(thing).values:
            thing = {"r": repr, "s": str, "a": ascii}[chr(node.conversion)](thing)
        return Text.of(thing, self.evaluate(node.format_spec) if node.format_spec else "")
