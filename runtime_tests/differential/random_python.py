"""Random functions of Python's own numbers. Their oracle is Python, running the same function.

An item of an array appears only where its type must not matter: in `int()`, in `float()`, in a
comparison, or joining a variable that began as a literal. Each integer comes with a bound on its
bits, which keeps it within 64.
"""

import random
from typing import NamedTuple

import numpy as np
from random_expressions import indented

THREADS, ITEMS = 96, 5
ROWS = {"i8": 8, "u8": 8, "i16": 16, "i32": 32, "u32": 32, "i64": 56}
"""The arrays of integers, of which each thread has a row, and the bits in their items."""
COUNT, STEP = 70_001, 0.001

_MOST_BITS = 62


class Integer(NamedTuple):
    text: str
    bits: int


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.integers = [Integer("rank", 7), Integer("n", 17), Integer("len(u8)", 3)]
        self.floats = ["step", "float(f32[1])", "float(f64[2])"]
        self.lines, self.results = [], {"integer": [], "float": []}

    def pick(self, *choices):
        return self.random.choice(choices)

    def item(self, index=None):
        name = self.pick(*ROWS)
        return Integer(f"{name}[{index or self.random.randrange(ITEMS)}]", ROWS[name])

    def literal(self):
        number = self.pick(1, 3, 7, 32, 255, 1000, 65537, 10**9, 2**31, 2**32 + 1, -1, -7, -(10**6))
        return Integer(f"({number})", abs(number).bit_length())

    def integer(self, depth, most=_MOST_BITS):
        found = self._integer(depth)
        if found.bits <= most:
            return found
        modulus = 2 ** min(most, self.pick(8, 31, 33, 61)) - self.pick(0, 1)
        return Integer(f"({found.text} % {modulus})", (modulus - 1).bit_length())

    def _integer(self, depth):
        if not depth:
            text, bits = self.item()
            return self.pick(*self.integers, *self.integers, Integer(f"int({text})", bits))
        a = self.integer(depth - 1, 61)
        b = self.pick(self.literal(), self.integer(depth - 1, 61))
        factor, widest = self.integer(depth - 1, max(_MOST_BITS - a.bits, 1)), max(a.bits, b.bits)
        count = self.random.randrange(1, _MOST_BITS - a.bits + 1)
        return Integer(
            *self.pick(
                (f"({a.text} {self.pick(*'+-')} {b.text})", widest + 1),
                (f"({b.text} {self.pick(*'&|^')} {a.text})", widest + 1),
                (f"({a.text} * {factor.text})", a.bits + factor.bits),
                (f"({a.text} * {2**count - 1})", a.bits + count),
                (f"({a.text} {self.pick('//', '%')} ({b.text} or 5))", widest),
                (f"({a.text} << (rank % {count + 1}))", a.bits + count),
                (f"({a.text} >> (rank % 70))", a.bits),
                (f"((rank % 5 - 2) ** (rank % 40) + {self.condition(0)})", 41),
                (f"{self.pick('-', '~', 'abs')}({a.text})", a.bits + 1),
                (f"{self.pick('min', 'max')}({a.text}, {b.text})", widest),
                (f"({a.text} if {self.condition(depth - 1)} else {b.text})", widest),
                (f"round({a.text}, -2)", max(a.bits, 8) + 1),
                (f"{self.pick('int', 'round', 'math.floor')}({self.float(depth - 1)} % 1e12)", 41),
            )
        )

    def float(self, depth):
        if not depth:
            return self.pick(*self.floats, f"float({self.item().text})")
        a, whole = self.float(depth - 1), self.integer(depth - 1, 53).text
        b = self.pick("0.1", "1e-3", "(-2.5)", "1e9", self.float(depth - 1), whole)
        return self.pick(
            f"({a} {self.pick(*'+-')} {b})",
            f"(-({a} * {b}))",  # A bare product could be fused with a sum.
            f"({a} {self.pick('/', '//', '%')} ({b} or 0.5))",
            f"({whole} / ({self.integer(0, 53).text} or 3))",
            f"({whole} + 0.25)",
            f"math.sqrt(abs({a}))",
            f"round({a}, {self.pick(0, 1, 2, 5, -1)})",
            f"({a} if {self.condition(0)} else 0.3)",
        )

    def condition(self, depth):
        whole, relation = (
            self.pick(self.item(), self.integer(depth)),
            self.pick("<", ">=", "==", "!="),
        )
        near = f"float({whole.text})", f"float({whole.text}) + 1", self.float(depth)
        other = self.pick(*near, self.integer(depth).text, "f32[0]", "0.5", "2.0**31")
        return f"({whole.text} {relation} {other})"

    def loop(self, name):
        """A variable that starts at a literal, and a loop that is written out or not."""
        header = self.pick("range(len(u8))", "range(4, -1, -1)", "(0, 1, 2, 3, 4)")
        item, a, real = self.item("j").text, self.integer(1, 40).text, self.float(1)
        start, step, kind = self.pick(
            ("0", f"{name} += {item}", "integer"),
            ("200", f"{name} = {name} - {item} + j * 10**9", "integer"),
            ("5381", f"{name} = ({name} * 33 ^ {item}) % (2**45 - 1)", "integer"),
            ("0", f"later = {name} + {item}\n{name} = later + {a}", "integer"),
            ("0", f"if {self.condition(1)}:\n    {name} += j * {a}", "integer"),
            ("-1", f"{name} = max({name}, {item})", "integer"),
            ("1", f"{name} = {name} * u8[j]", "integer"),
            ("0.0", f"{name} += {real}", "float"),
            ("0", f"{name} += {self.item('j').text} % 1000 / 7", "float"),
            ("math.inf", f"{name} = min({name}, {self.pick('i32', 'u32', 'i8')}[j])", "float"),
        )
        self.lines += [f"{name} = {start}", f"for j in {header}:", *indented(step.split("\n"))]
        return kind, 60

    def assignment(self, name):
        kind = self.pick("integer", "integer", "float")
        text, bits = self.integer(3) if kind == "integer" else (self.float(2), 0)
        self.lines.append(f"{name} = {text}")
        return kind, bits

    def statement(self, name):
        kind, bits = self.pick(self.assignment, self.assignment, self.loop)(name)
        self.results[kind].append(name)
        if kind == "integer":
            self.integers.append(Integer(name, bits))


def source_of(seed, statements=14):
    """Defines `function`, which gives a list of integers and one of floats."""
    writer = _Writer(seed)
    for number in range(statements):
        writer.statement(f"v{number}")
    results = ", ".join(f"[{', '.join(names)}]" for names in writer.results.values())
    parameters = ", ".join(["rank", "n", "step", *ROWS, "f32", "f64"])
    body = "\n".join(indented([*writer.lines, f"return {results}"]))
    return f"import math\n\ndef function({parameters}):\n{body}\n"


def arrays_of(seed):
    """The rows for `function`. Sizes of all orders of magnitude come up, and so do the extremes."""
    generator, shape = np.random.default_rng(seed), (THREADS, ITEMS)

    def integers(name, bits):
        low, high = (0, 2**bits) if name[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1))
        numbers = generator.integers(low, high, shape) >> generator.choice([0, 0, bits // 2], shape)
        numbers[:2] = [[low], [high - 1]]
        return numbers.astype(f"{name[0]}{int(name[1:]) // 8}")

    reals = generator.normal(size=shape) * 10.0 ** generator.integers(-3, 10, shape)
    return [*(integers(*row) for row in ROWS.items()), reals.astype(np.float32), reals]
