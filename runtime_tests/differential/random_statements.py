"""Random control flow, in which each thread goes its own way and every loop ends.

The variables keep their types, and `NEW` in a form becomes a name that no other statement has.
"""

from dataclasses import dataclass, replace

from hypothesis import strategies as st
from random_expressions import (
    FLOAT_TYPES,
    INTEGER_TYPES,
    STORES,
    Scope,
    fill,
    indented,
    kind_of,
    one_of,
    some,
    variables_of,
)

FORMS = {
    "bound": ["3", "{integer} % 5", "({integer} & 3)"],
    "range": [
        "range(0, {bound})",
        "range({bound}, 7, 2)",
        "range({bound}, -2, -1)",
        "range(5, {bound}, -2)",
        "range({bound}, {bound}, gp.int32({integer} & 2) - 1)",
        "range(2147483647 - gp.int32({bound}), 2147483647, 3)",
    ],
    "item": ["items[0]", "items[2]", "items[{integer} % 3]"],
    # The conditions that expressions give are often the same in all threads.
    "test": ["{condition}", "({integer} ^ thread) % 3", "({integer} + thread) & 2 {logic} {truth}"],
}
LOOPS = [
    "for NEW in {range}:",
    "for NEW in {range}:",
    "for NEW in gp.unroll(2):",
    "NEW = 0\nwhile NEW < {bound}:\n    NEW += 1",
    "NEW = 0\nwhile NEW < 4 and ({test}):\n    NEW += 1",
    "NEW = 0\nwhile True:\n    NEW += 1\n    if NEW > {bound}:\n        break",
]
# The type of NEW comes from all of its paths, and a running total is wide.
MEETINGS = [
    "if {test}:\n    NEW = {number}\nelse:\n    NEW = {number}",
    "NEW = {small}\nif {test}:\n    NEW = {number}",
    "NEW = 0\nfor _ in {range}:\n    NEW += {number}",
    "NEW = {small}\nfor _ in {range}:\n    NEW = NEW {operator} {integer}",
    "NEW = -gp.math.inf\nfor _ in {range}:\n    NEW = max(NEW, {floating})",
]


@dataclass(frozen=True)
class Place:
    scope: Scope
    variables: list
    jumps: tuple
    depth: int
    name: str
    """Unique among the statements of a kernel."""
    may_store: bool = True

    def lines(self, draw, form):
        return fill(draw, form, self.scope, 1).replace("NEW", self.name).split("\n")

    def inner(self, suffix, **changes):
        return replace(self, depth=self.depth - 1, name=f"{self.name}{suffix}", **changes)


def _variable(draw, place):
    name = draw(one_of(place.variables))
    return name, name.split("_")[0]


def _assignment(draw, place):
    name, dtype = _variable(draw, place)
    forms = [f"{name} = gp.{dtype}({{{kind_of(dtype)}}})", f"{name} = gp.{dtype}({{number}})"]
    if dtype != "bool":
        forms += [f"{name} {{sum}}= gp.{dtype}({{number}})", f"{name} = gp.{dtype}({name} + 3)"]
    return place.lines(draw, draw(one_of(forms)))


def _swap(draw, place):
    _, dtype = _variable(draw, place)
    return [f"{dtype}_a, {dtype}_b = {dtype}_b, {dtype}_a"]


def _store(draw, place):
    if not place.may_store:
        return _assignment(draw, place)
    forms = [*STORES, "out_int64[ROW, thread] += {integer}"]
    forms += ["{item} = {number}", "{item} += {integer}"] * 2
    return place.lines(draw, draw(one_of(forms)))


def _meeting(draw, place):
    name, dtype = _variable(draw, place)
    return place.lines(draw, f"{draw(one_of(MEETINGS))}\n{name} = gp.{dtype}(NEW)")


def _jump(draw, place):
    return place.lines(draw, f"if {{test}}:\n    {draw(one_of(place.jumps))}")


def _branch(draw, place):
    lines = []
    others = draw(one_of([[], ["else:"], ["elif {test}:"], ["elif {test}:", "else:"]]))
    for suffix, header in zip("xyz", ["if {test}:", *others], strict=False):
        lines += place.lines(draw, header)
        body = _block(draw, place.inner(suffix), 2)
        if draw(one_of(range(4))) == 3:
            body += place.lines(draw, draw(one_of(place.jumps)))
        lines += indented(body)
    return lines


def _loop(draw, place):
    header = place.lines(draw, draw(one_of(LOOPS)))
    scope = place.scope.with_leaf("integer", f"gp.int32({place.name})")
    inner = place.inner("x", scope=scope, jumps=("break", "continue", *place.jumps))
    body = _block(draw, inner, 1) + _jump(draw, inner) * draw(one_of([0, 1, 1]))
    return header + indented(body + _block(draw, replace(inner, name=f"{place.name}y"), 2))


@st.composite
def _statements(draw, place):
    simple = [_assignment, _assignment, _store, _store, _swap, _meeting, _jump]
    return draw(one_of(simple + [_branch, _loop] * 3 * place.depth))(draw, place)


def _block(draw, place, most):
    places = [replace(place, name=f"{place.name}{index}") for index in range(most)]
    return [line for each in places for line in some(draw, 1, _statements(each))]


def _helper(draw, scope, variables):
    """A function inside the kernel, and the scope in which it can be called."""
    dtype = draw(one_of(INTEGER_TYPES))
    parameters, ending = ", ".join(variables), f"return gp.{dtype}({{integer}})"
    place = Place(scope, variables, (ending,), 1, "local", may_store=False)
    body = _block(draw, place, 2) + place.lines(draw, ending)
    return [f"def helper({parameters}):", *indented(body)], f"helper({parameters})"


@st.composite
def control_flow_bodies(draw):
    """So few variables that what one statement does shows in the next."""
    types = [draw(one_of(each)) for each in (INTEGER_TYPES, INTEGER_TYPES, FLOAT_TYPES)]
    variables = variables_of([*types, "bool"])
    scope = Scope.of(variables).with_forms(**FORMS)
    definition, call = _helper(draw, scope, variables)
    scope = scope.with_leaf("integer", "items[thread % 3]")
    scope = scope.with_forms(integer=[*scope.forms["integer"], call, call])
    place = Place(scope, variables, ("return",), 2, "value")
    body = _block(draw, place, 4)
    body += [f"out_{name.split('_')[0]}[ROW, thread] = {name}" for name in variables]
    body += ["for item in items:", "    out_int64[ROW, thread] += item"]
    items = f"items = coop.ThreadData.of([{types[0]}_a, {types[0]}_b, ~{types[0]}_a])"
    return [items, *(definition if "helper" in "".join(body) else []), *body]
