"""Evaluates expressions."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from gpucoop.builder import control, limits
from gpucoop.builder.introspection.packages import is_own, is_users
from gpucoop.builder.reporting import Text
from gpucoop.builder.syntax import calls, captures, python_state
from gpucoop.builder.syntax.effects import made_here, plain_python, require_changeable
from gpucoop.builder.syntax.frame import Frame
from gpucoop.builder.syntax.operators import (
    OPERATORS,
    negate,
    truth_of,
    with_numpy_scalars_promoted,
)
from gpucoop.builder.tables import table_of
from gpucoop.builder.values import Condition, Value, WideInteger
from gpucoop.errors import CompileError, InvalidTypeError


def _short_circuit(steps: Sequence[Callable[[], object]], *, goes_on_if: bool) -> Any:
    """Python's `and`, or its `or`: each step is taken only if the ones before leave it open."""
    result = steps[0]()
    for step in steps[1:]:
        sides = step, partial(lambda settled: settled, result)
        result = control.cond(truth_of(result), *(sides if goes_on_if else sides[::-1]))
    return result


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
    return CompileError(f"{construct} is not supported in a kernel or a program")


class Evaluator:
    """Evaluates the expressions of one frame, with run-time values where Python has numbers."""

    def __init__(self, frame: Frame, define: Callable[[ast.Lambda, Frame], object]) -> None:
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
            case ast.Name() | ast.Attribute() | ast.Subscript():
                captures.read_whole(found := self._read(node))
                return self.as_read(node, found)
            case ast.Slice():
                bounds = (node.lower, node.upper, node.step)
                return slice(*(bound and evaluate(bound) for bound in bounds))
            case ast.BinOp():
                return self.operate(node.op, evaluate(node.left), evaluate(node.right))
            case ast.UnaryOp(op=ast.Not()):
                return negate(self.condition(node.operand))
            case ast.UnaryOp():
                return self.operate(node.op, evaluate(node.operand))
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
                return tuple(self._expand_starred(node.elts, evaluate))
            case ast.List() | ast.Set():
                kind = list if isinstance(node, ast.List) else set
                return made_here(kind(self._expand_starred(node.elts, evaluate)))
            case ast.Dict():
                return made_here(self._dictionary(node))
            case ast.ListComp() | ast.GeneratorExp():
                with limits.unrolling(self._comprehend(node)) as items:
                    return made_here([item() for item in items])
            case ast.JoinedStr():
                text = Text.join("", map(evaluate, node.values))
                return text if text.values else text.format % ()
            case ast.FormattedValue():
                return self._format(node)
            case ast.Lambda():
                return self._define(node, self.frame)
        raise unsupported(node)

    def passed_on(self, node: ast.expr) -> Any:
        """Evaluate what is only given a new name, without noting that its contents are read."""
        with self.frame.at(node):
            return self.as_read(node, self._read(node))

    def _read(self, node: ast.expr) -> Any:
        """The value of a node, of which perhaps only an item or an attribute will be used."""
        if isinstance(node, ast.Name):
            if isinstance(found := self.frame.read(node.id), Iterator):
                require_changeable(found)  # Any use of an iterator may advance it.
            return found
        if not isinstance(node, ast.Attribute | ast.Subscript):
            return self._evaluate(node)
        with self.frame.at(node.value):
            owner = self._read(node.value)
        if isinstance(node, ast.Subscript):
            return self._item(owner, self.evaluate(node.slice))
        read = partial(getattr, owner, node.attr)
        if calls.is_computed_attribute(owner, node.attr):
            with plain_python([owner], [node.attr]):
                return read()
        return captures.read_part(owner, node.attr, read)

    def _item(self, container: Any, key: object) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        if _is_foreign_array(container) and any(isinstance(part, Value) for part in parts):
            table = table_of(container)
            captures.read_whole(container)
            return table[key]
        if isinstance(container, tuple | list) and isinstance(key, Value):
            raise InvalidTypeError(
                "the index of a list or a tuple must be known when compiling; loop over "
                "gp.unroll(...), or index a NumPy array or a coop.ThreadData"
            )
        if not python_state.is_container(container):
            with self._methods_of(container):
                return container[key]
        if isinstance(key, slice) and isinstance(container, list):
            captures.read_whole(container)
            return made_here(container[key])
        return captures.read_part(container, ("item", repr(key)), lambda: container[key])

    def as_read(self, node: ast.expr, found: object) -> Any:
        """What a read gives: a running total's first literal is marked, to adopt no item's type."""
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        return WideInteger(found) if type(found) is int and node in self.frame.updates else found

    def operate(self, op: ast.AST, *operands: object) -> Any:
        given = with_numpy_scalars_promoted(operands) if isinstance(op, ast.operator) else operands
        with self._methods_of(*operands):
            result = OPERATORS[type(op)](*given)
        is_wide = type(result) is int and WideInteger in map(type, operands)
        return WideInteger(result) if is_wide else made_here(result)

    def operand(self, node: ast.expr) -> Any:
        """Evaluate a value whose special methods are about to be called, as a loop's `__iter__`."""
        with self._methods_of(thing := self.evaluate(node)):
            return thing

    def _methods_of(self, *things: object) -> AbstractContextManager[None]:
        """A context that watches the special methods of objects, which syntax may call."""
        if self.frame.is_own or not any(map(_has_methods_to_watch, things)):
            return nullcontext()
        return plain_python(things)

    def condition(self, node: ast.expr) -> Condition:
        """The truth of an expression. Here `a and b` needs no type that holds both."""
        with self.frame.at(node):
            if isinstance(node, ast.BoolOp):
                return truth_of(self._each_of(node, self.condition))
            with self._methods_of(thing := self._evaluate(node)):
                return truth_of(thing)

    def assign(self, target: ast.expr, thing: Any) -> None:
        with self.frame.at(target):
            match target:
                case ast.Name():
                    self.frame.bind(target, thing)
                case ast.Subscript():
                    self.store(self.evaluate(target.value), self.evaluate(target.slice), thing)
                case ast.Tuple() | ast.List():
                    captures.read_whole(thing)
                    self._unpack(target.elts, list(thing))
                case _:
                    raise unsupported(target)

    def store(self, container: Any, key: object, thing: object) -> None:
        if _is_foreign_array(container):
            raise InvalidTypeError("a kernel can write only to arrays that are passed to it")
        if python_state.is_container(container):
            require_changeable(container)
        with self._methods_of(container):
            container[key] = int(thing) if isinstance(thing, WideInteger) else thing

    def _unpack(self, targets: Sequence[ast.expr], items: list[Any]) -> None:
        names = list(targets)
        for position, target in enumerate(targets):
            end = len(items) - (len(targets) - position - 1)
            if isinstance(target, ast.Starred) and end >= position:
                names[position] = target.value
                items[position:end] = [made_here(items[position:end])]
        if len(names) != len(items):
            raise InvalidTypeError(f"cannot unpack {len(items)} values into {len(names)} names")
        for name, item in zip(names, items, strict=True):
            self.assign(name, item)

    def _each_of(self, node: ast.BoolOp, evaluate: Callable[[ast.expr], object]) -> Any:
        steps = [partial(evaluate, each) for each in node.values]
        return _short_circuit(steps, goes_on_if=isinstance(node.op, ast.And))

    def _compare(self, left: object, ops: Sequence[ast.cmpop], nodes: Sequence[ast.expr]) -> Any:
        right = self.evaluate(nodes[0])
        holds = self.operate(ops[0], left, right)
        if len(ops) == 1:
            return holds
        return control.cond(holds, lambda: self._compare(right, ops[1:], nodes[1:]), lambda: False)

    def _expand_starred(
        self, nodes: Sequence[ast.expr], evaluate: Callable[[ast.expr], object]
    ) -> Iterator[object]:
        for node in nodes:
            if isinstance(node, ast.Starred):
                yield from limits.unrolled(self.operand(node.value))
            else:
                yield evaluate(node)

    def _dictionary(self, node: ast.Dict) -> dict[object, object]:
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
                    partial(lambda item: truth_of(item()), each) for each in self._comprehend(items)
                ]
                return _short_circuit(
                    steps or [lambda: function is all], goes_on_if=function is all
                )
        arguments = list(self._expand_starred(node.args, self.passed_on))
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            value = (self.passed_on if keyword.arg else self.evaluate)(keyword.value)
            keywords.update(value if keyword.arg is None else {keyword.arg: value})
        return calls.call(function, arguments, keywords, is_checked=not self.frame.is_own)

    def _comprehend(self, node: ast.ListComp | ast.GeneratorExp) -> list[Callable[[], object]]:
        """A function for each item, that evaluates it."""

        def scope(variables: dict[str, Any]) -> Evaluator:
            outer = self.frame
            frame = Frame(outer.function, variables, parent=outer, updates=outer.updates)
            return Evaluator(frame, self._define)

        inner = scope({})
        return [
            partial(scope(dict(inner.frame.variables)).evaluate, node.elt)
            for _ in limits.unrolled(inner._combinations(node.generators))
        ]

    def _combinations(self, clauses: Sequence[ast.comprehension]) -> Iterator[None]:
        """Bind the variables of a comprehension to each combination in turn."""
        if not clauses:
            yield
            return
        clause = clauses[0]
        for item in limits.unrolled(self.operand(clause.iter)):
            self.assign(clause.target, item)
            tests = [self.condition(test) for test in clause.ifs]
            if any(isinstance(test, Value) for test in tests):
                raise InvalidTypeError("a comprehension's filter must be known when compiling")
            if all(tests):
                yield from self._combinations(clauses[1:])

    def _format(self, node: ast.FormattedValue) -> Text:
        thing = self.operand(node.value)
        if node.conversion != -1 and not Text.of(thing).values:
            thing = {"r": repr, "s": str, "a": ascii}[chr(node.conversion)](thing)
        return Text.of(thing, self.evaluate(node.format_spec) if node.format_spec else "")


def _has_methods_to_watch(thing: object) -> bool:
    is_plain = python_state.is_container(thing) or isinstance(thing, tuple)
    return is_users(thing) or (captures.is_outer(thing) and not is_plain)


def _is_foreign_array(thing: object) -> bool:
    return hasattr(thing, "__array__") and not is_own(thing)
