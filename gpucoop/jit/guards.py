"""Works out a host function's values for the example's arguments, and writes the guards on them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.dialects import func, memref, scf
from xdsl.ir import Operation, SSAValue
from xdsl.traits import is_side_effect_free

from gpucoop.backend.host import Writer
from gpucoop.dialects import host, types
from gpucoop.dialects.arrays import extent_source
from gpucoop.dialects.facts import Facts
from gpucoop.dialects.flow import incoming
from gpucoop.dialects.walks import ops_in
from gpucoop.errors import Error
from gpucoop.runtime import host_library
from gpucoop.runtime.dry_run import ImaginaryMemory


class _Code(NamedTuple):
    """The host code that makes a value, and the values that it reads."""

    lines: list[str]
    inputs: list[SSAValue]


class Guards:
    """Runs the host code of each op that is asked about, on arrays that are not there."""

    def __init__(self, main: func.FuncOp, arguments: Sequence[Any]) -> None:
        self._writer, self._arguments = Writer(), main.body.block.args
        self._scope = host_library.NAMES | {"call": ImaginaryMemory()}
        self._scope |= dict(zip(map(self._writer.name, self._arguments), arguments, strict=True))
        self._code: dict[SSAValue, _Code | None] = {}
        """The code of each value that has been asked about; None if it has no example."""
        self._code |= {each: _Code([], []) for each in self._arguments}
        self._lines: list[str] = []
        self._guarded: set[SSAValue] = set()
        self.answers: list[SSAValue] = []
        """The numbers whose examples the trace has gone by."""

    def value_of(self, value: SSAValue) -> Any:
        pending = [value]
        while pending:  # Sizes can be long chains, too long for recursion.
            top = pending[-1]
            inputs = [] if top in self._code else _inputs(top)
            if missing := [each for each in inputs or () if each not in self._code]:
                pending += missing
            elif pending.pop() not in self._code:
                self._code[top] = self._run(top, inputs)
        return self._evaluated(self._writer.name(value)) if self._code[value] else None

    def forget_unknown(self) -> None:
        """Ask again for what had no example: a finished loop may show that a size never changes."""
        self._code = {value: code for value, code in self._code.items() if code}

    def _evaluated(self, expression: str) -> Any:
        return eval(expression, self._scope)

    def _run(self, value: SSAValue, inputs: list[SSAValue] | None) -> _Code | None:
        if inputs is None or not all(self._code[each] for each in inputs):
            return None
        self._writer.lines = []
        try:
            self._write(value)
            exec("\n".join(self._writer.lines), self._scope)
            host_library.usable(self._evaluated(self._writer.name(value)))
        except (ArithmeticError, AttributeError, Error, ValueError):
            return None  # It may stand in a branch that the example does not take.
        return _Code(self._writer.lines, inputs)

    def _write(self, value: SSAValue) -> None:
        op, name = value.owner, self._writer.name
        assert isinstance(op, Operation)
        if not isinstance(op, memref.DimOp):
            self._writer.write(op)
        elif isinstance(source := _source_of_extent(op), tuple):
            self._writer.line(f"{name(value)} = {name(source[0])}.shape[{source[1]}]")
        else:
            self._writer.line(f"{name(value)} = {name(source)}")

    def guard(self, value: SSAValue) -> None:
        self._guard(self._writer.name(value), value)
        self.answers.append(value)

    def guarded_facts(self, array: SSAValue) -> Facts | None:
        """The facts of the array's example, which every later call must share."""
        if self.value_of(array) is None:
            return None
        strides = types.strides_of(types.type_of_array(array))
        return Facts(*self._guard(f"facts_of({self._writer.name(array)}, {strides})", array))

    def follow_carried(self, array: SSAValue) -> None:
        """Give an array that a loop or a branch passes on the example of its sources, if alike.

        Its address is then wrong in all but alignment, so this is only for a finished trace.
        """
        sources = _sources_of(array)
        if not all(self.value_of(each) is not None for each in sources):
            return
        name, strides = self._writer.name, types.strides_of(types.type_of_array(array))
        layouts = (
            f"({n}.shape, {n}.strides, facts_of({n}, {strides}))" for n in map(name, sources)
        )
        if len(sources) == 1 or self._guard(f"({' == '.join(layouts)})", *sources):
            exec(line := f"{name(array)} = {name(sources[0])}", self._scope)
            self.forget_unknown()
            self._code[array] = _Code([line], sources[:1])

    def _guard(self, expression: str, *values: SSAValue) -> Any:
        known = {each: code for each, code in self._code.items() if code}
        needed, pending = set(), list(values)
        while pending:
            if (each := pending.pop()) not in self._guarded and each not in needed:
                needed.add(each)
                pending += known[each].inputs
        self._lines += (
            line for each, code in known.items() if each in needed for line in code.lines
        )
        self._guarded |= needed
        found = self._evaluated(expression)
        if isinstance(found, float):  # Its text tells NaN, and -0.0 from 0.0.
            self._lines.append(f"if repr({expression}) != '{found!r}': return False")
        else:
            self._lines.append(f"if {expression} != {found!r}: return False")
        return found

    @property
    def source(self) -> str:
        head = f"def main(call, {self._writer.listed(self._arguments)}):"
        return "\n    ".join([head, *self._lines, "return True"]) if self._lines else ""

    @property
    def positions_read(self) -> frozenset[int]:
        return frozenset(each.index for each in self._arguments if each in self._guarded)


def _sources_of(carried: SSAValue) -> list[SSAValue]:
    """The values from which control flow can pass one on as this one, through any steps."""
    found = [carried]
    for each in found:
        found += [source for source in dict.fromkeys(incoming(each)) if source not in found]
    return [each for each in found if not incoming(each)]


def _source_of_extent(op: memref.DimOp) -> Any:
    return extent_source(op.source, types.constant_integer(op.index) or 0)


def _inputs(value: SSAValue) -> list[SSAValue] | None:
    """What the value is made from; None if it is not a function of other values alone."""
    op = value.owner
    if isinstance(op, scf.IfOp):
        return _inputs_of_branch(op)
    if not isinstance(op, Operation) or op.regions:
        return None
    if isinstance(op, memref.DimOp):
        source = _source_of_extent(op)
        found = source[0] if isinstance(source, tuple) else source
        return [] if isinstance(found, int) else [found]
    return list(op.operands) if isinstance(op, host.AllocOp) or is_side_effect_free(op) else None


def _inputs_of_branch(op: scf.IfOp) -> list[SSAValue] | None:
    """Those of one that only chooses numbers, as `and`, `or` and a conditional expression do."""
    inside = ops_in(op)
    is_plain = all(
        isinstance(each, scf.IfOp | scf.YieldOp) or (not each.regions and is_side_effect_free(each))
        for each in inside
    )
    if not is_plain or not all(types.is_scalar(each.type) for each in op.results):
        return None
    return [value for each in inside for value in each.operands if value.owner not in inside]
