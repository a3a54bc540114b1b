"""Executes statements.

The IR has only structured control flow, so `continue`, `break` and `return` set flags, which are
variables like any other. Where a flag is known when compiling it leaves no trace; where it is not,
the statements that follow run under a branch on it.
"""

import ast
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from gpucoop.builder import control, limits, reporting
from gpucoop.builder.arrays import Array
from gpucoop.builder.carried import IRRELEVANT, Unusable, find_unusable
from gpucoop.builder.introspection.source import Definition
from gpucoop.builder.parallel import Parallel
from gpucoop.builder.syntax import analysis, captures, declarations
from gpucoop.builder.syntax.effects import require_changeable
from gpucoop.builder.syntax.expressions import Evaluator, unsupported
from gpucoop.builder.syntax.frame import Frame
from gpucoop.builder.syntax.operators import OPERATORS, negate
from gpucoop.builder.syntax.python_state import is_container
from gpucoop.builder.values import Value, WideInteger
from gpucoop.errors import CompileError, InvalidTypeError

# Each of the first three implies those before it. No Python name can clash with them.
SKIPPING, LEAVING, RETURNED, RESULT = "<skipping>", "<leaving>", "<returned>", "<result>"
_RUNNING = {SKIPPING: False, LEAVING: False, RETURNED: False}

_ONE_SIDED = Unusable("is assigned on only some of the paths that lead here")
_LOOP_LOCAL = Unusable("is assigned only inside a loop, which may not run; assign it before")

_MOST_NESTED_JUMPS = 64

Action = Callable[[], None]
Carried = tuple[Any, ...]
"""The values of the variables that a loop carries."""
Changes = dict[str, object]
"""The variables that one side of a branch assigns."""


class Executor:
    """Executes the statements of one frame, and merges its variables where paths meet."""

    def __init__(self, frame: Frame, define: Callable[[Definition, Frame], object]) -> None:
        self._frame, self._variables = frame, frame.variables
        self._define = define
        self._evaluator = Evaluator(frame, define)
        self._guessed: list[set[str]] = []
        """For each open loop, the variables that a jumping path lacks, though the others have them.

        They are good for the statements that the jump skips, and no further.
        """

    def call(self, definition: Definition) -> Any:
        """Run a function's body, and give what it returns."""
        if isinstance(definition, ast.Lambda):
            return self._evaluator.evaluate(definition.body)
        self._variables.update({**_RUNNING, RESULT: IRRELEVANT})
        self._run_body([*definition.body, ast.copy_location(ast.Return(None), definition)])
        result = self._variables[RESULT]
        if unusable := find_unusable(result):
            with self._frame.at(definition):
                raise InvalidTypeError(f"what {definition.name} returns {unusable.reason}")
        return None if result is IRRELEVANT else result

    def _run_body(self, body: list[ast.stmt]) -> None:
        """Run statements. A jump nests the rest in a branch, so after many the nesting restarts."""
        first, *others = analysis.split_at_jumps(body, _MOST_NESTED_JUMPS)
        self._run(first)
        for statements in others:
            self._unless_skipping(partial(self._run, statements))

    def _run(self, statements: list[ast.stmt]) -> None:
        for position, statement in enumerate(statements):
            if self._variables[SKIPPING] is not False:
                return self._unless_skipping(lambda: self._run(statements[position:]))  # noqa: B023
            with self._frame.at(statement):
                if isinstance(statement, ast.If):
                    if self._if(statement, lambda: statements[position + 1 :]):  # noqa: B023
                        return None
                else:
                    self._execute(statement)
        return None

    def _execute(self, node: ast.stmt) -> None:
        evaluate, assign = self._evaluator.evaluate, self._evaluator.assign
        match node:
            case ast.Expr():
                evaluate(node.value)
            case ast.Assign():
                thing = self._evaluator.passed_on(node.value)
                for target in node.targets:
                    assign(target, thing)
            case ast.AnnAssign():
                if isinstance(node.target, ast.Name):
                    dtype = declarations.of_node(node.annotation, evaluate)
                    self._frame.declared[node.target.id] = dtype
                if node.value:
                    assign(node.target, evaluate(node.value))
            case ast.AugAssign():
                self._update(node)
            case ast.For() | ast.While():
                self._loop(node)
            case ast.Continue():
                self._variables[SKIPPING] = True
            case ast.Break():
                self._variables.update({SKIPPING: True, LEAVING: True})
            case ast.Return():
                result, declared = node.value and evaluate(node.value), self._frame.declared
                result = declarations.as_declared(result, declared.get("return"), "the result")
                self._variables.update(dict.fromkeys(_RUNNING, True) | {RESULT: result})
            case ast.Assert():
                self._assert(node)
            case ast.FunctionDef():
                self._variables[node.name] = self._define(node, self._frame)
            case ast.Pass():
                pass
            case _:
                raise unsupported(node)

    def _update(self, node: ast.AugAssign) -> None:
        evaluator, operate = self._evaluator, self._evaluator.operate
        if isinstance(target := node.target, ast.Subscript):
            container, key = evaluator.evaluate(target.value), evaluator.evaluate(target.slice)
            old = evaluator.as_read(target, container[key])
            evaluator.store(container, key, operate(node.op, old, evaluator.evaluate(node.value)))
        elif is_container(old := evaluator.evaluate(target)):
            require_changeable(old)
            require_changeable(getattr(old, "base", None))  # Of a view of an array.
            in_place = getattr(operator, f"i{OPERATORS[type(node.op)].__name__.rstrip('_')}")
            in_place(old, evaluator.evaluate(node.value))
        else:
            evaluator.assign(target, operate(node.op, old, evaluator.evaluate(node.value)))

    def _assert(self, node: ast.Assert) -> None:
        holds = self._evaluator.condition(node.test)
        if holds is not True:
            message = self._evaluator.evaluate(node.msg) if node.msg else ast.unparse(node.test)
            reporting.check(holds, "assertion failed: ", message)

    def _if(self, node: ast.If, rest: Callable[[], list[ast.stmt]]) -> bool:
        """Execute an `if`. Returns whether that took care of the statements after it too."""
        condition = self._evaluator.condition(node.test)
        body, otherwise = node.body, node.orelse
        # When one side always jumps away, what follows belongs to the other, and needs no flag.
        is_run_time = isinstance(condition, Value)
        if takes_rest := is_run_time and analysis.always_jumps(body):
            otherwise = [*otherwise, *rest()]
        elif takes_rest := is_run_time and analysis.always_jumps(otherwise):
            body = [*body, *rest()]
        run = self._run if takes_rest else self._run_body
        self._branch(condition, lambda: run(body), lambda: run(otherwise))
        return takes_rest

    def _unless_skipping(self, action: Action) -> None:
        def skip() -> None:
            self._variables[SKIPPING] = True
            if not self._guessed:
                self._variables[RETURNED] = True

        def proceed() -> None:
            self._variables.update(_RUNNING)
            action()

        self._branch(negate(self._variables[SKIPPING]), proceed, skip)

    def _branch(self, condition: object, if_true: Action, if_false: Action) -> None:
        if not isinstance(condition, Value):
            return if_true() if condition else if_false()
        names: list[str] = []

        def side(action: Action) -> Changes:
            with self._variables.trial() as changes:
                action()
            return changes

        def align(sides: list[Changes]) -> list[object]:
            names[:] = self._names_to_merge(sides)
            pairs = [self._values_to_merge(name, sides) for name in names]
            return [tuple(pair[number] for pair in pairs) for number in (0, 1)]

        merged = control.trace_if(condition, partial(side, if_true), partial(side, if_false), align)
        self._variables.update(dict(zip(names, merged, strict=True)))
        return None

    def _names_to_merge(self, sides: list[Changes]) -> list[str]:
        """The names that a side assigns. If both return in a loop, all, as they are irrelevant."""
        ends_loop = self._guessed and all(each.get(RETURNED) is True for each in sides)
        return sorted(set().union(*sides, self._variables if ends_loop else ()))

    def _values_to_merge(self, name: str, sides: list[Changes]) -> list[object]:
        """A variable's value on each side. A total's literal does not adopt the other's type."""
        pair = [self._at_end_of_path(each, name) for each in sides]
        captures.read_whole(pair)
        has_item = any(isinstance(each, Value) and not each.is_weak for each in pair)
        if has_item and int in map(type, pair) and any(n.id == name for n in self._frame.updates):
            return [WideInteger(each) if type(each) is int else each for each in pair]
        return pair

    def _at_end_of_path(self, changes: Changes, name: str) -> object:
        """What a variable contributes where paths meet."""
        returned, skipping, found = (
            changes.get(each, self._variables.get(each, _ONE_SIDED))
            for each in (RETURNED, SKIPPING, name)
        )
        if returned is True and name not in (*_RUNNING, RESULT):
            return IRRELEVANT
        if skipping is True and find_unusable(found) and name != RESULT:
            self._guessed[-1].add(name)
            return IRRELEVANT
        return found

    def _forget_guesses(self) -> None:
        self._variables.update(dict.fromkeys(self._guessed[-1], _ONE_SIDED))
        self._guessed[-1].clear()

    def _loop(self, node: ast.For | ast.While) -> None:
        if node.orelse:
            raise CompileError("`else` on a loop is not supported in a kernel or a program")
        self._guessed.append(set())
        if isinstance(node, ast.While):
            self._while(node)
        else:
            self._for(node, self._evaluator.operand(node.iter))
        self._guessed.pop()
        self._variables.update(dict.fromkeys(_RUNNING, self._variables[RETURNED]))

    def _iteration(self, node: ast.For | ast.While, item: object = None) -> None:
        if isinstance(node, ast.For):
            self._evaluator.assign(node.target, item)
        self._run_body(node.body)
        self._forget_guesses()
        self._variables[SKIPPING] = self._variables[LEAVING]

    def _for(self, node: ast.For, items: Any) -> None:
        if isinstance(items, Array):
            rows = control.Range(0, items.shape[0], 1)
            self._for_range(node, rows, items.__getitem__)
        elif isinstance(items, range | control.Range):
            self._for_range(node, control.Range(items.start, items.stop, items.step), lambda i: i)
        elif isinstance(items, Parallel):
            if analysis.may_break(node.body):
                raise CompileError("the rounds of a parallel loop run at once, so none can `break`")
            self._branch(items.is_inside, lambda: self._iteration(node, items.index), lambda: None)
            self._forget_guesses()
        else:
            self._unroll(node, items)

    def _unroll(self, node: ast.For, items: Iterable[object]) -> None:
        with limits.unrolling(items) as iterations:
            for item in iterations:
                if self._variables[LEAVING] is True:
                    break
                self._unless_skipping(lambda: self._iteration(node, item))  # noqa: B023
                self._forget_guesses()

    def _for_range(
        self, node: ast.For, range_: control.Range, item: Callable[[Value], object]
    ) -> None:
        state = _LoopState(self._frame, node, always_runs=False)

        def body(index: Value, carried: Carried) -> Carried:
            with state.entered(carried):
                self._iteration(node, item(index))
                return state.carried()

        has_left = state.has_left if LEAVING in state.names else None
        state.leave(control.trace_for(range_, body, state.carried(), has_left))

    def _while(self, node: ast.While) -> None:
        is_endless = isinstance(node.test, ast.Constant) and bool(node.test.value)
        state = _LoopState(self._frame, node, always_runs=is_endless)

        def goes_on(carried: Carried) -> object:
            test = self._evaluator.condition
            with state.entered(carried):
                return control.cond(state.has_left(carried), lambda: False, lambda: test(node.test))

        def body(carried: Carried) -> Carried:
            with state.entered(carried):
                self._iteration(node)
                return state.carried()

        state.leave(control.trace_while(goes_on, body, state.carried()))
        if is_endless and not analysis.may_break(node.body):
            self._variables[RETURNED] = True


class _LoopState:
    """The variables that a run-time loop carries from one iteration to the next."""

    def __init__(self, frame: Frame, node: ast.For | ast.While, *, always_runs: bool) -> None:
        self._variables = variables = frame.variables
        assigned = analysis.assigned_names([node])
        fresh = IRRELEVANT if always_runs else _LOOP_LOCAL
        self._unset = [n for n in assigned if find_unusable(variables.get(n, _LOOP_LOCAL))]
        variables.update(dict.fromkeys(self._unset, fresh))
        self.names = [name for name in assigned if not isinstance(variables[name], Unusable)]
        if analysis.may_return(node.body):
            self.names += [LEAVING, RETURNED, RESULT]
        elif analysis.may_break(node.body):
            self.names += [LEAVING]

    def carried(self) -> Carried:
        captures.read_whole(things := tuple(self._variables[name] for name in self.names))
        return things

    def has_left(self, carried: Carried) -> Any:
        return carried[self.names.index(LEAVING)] if LEAVING in self.names else False

    @contextmanager
    def entered(self, carried: Carried) -> Iterator[None]:
        """Bind the carried variables for one trace of the loop, and restore them afterwards."""
        with self._variables.trial():
            self.leave(carried)
            self._variables.update(_RUNNING | dict.fromkeys(self._unset, _LOOP_LOCAL))
            yield

    def leave(self, carried: Carried) -> None:
        self._variables.update(dict(zip(self.names, carried, strict=True)))
