"""Random chains of products round loops, against NumPy.

All numbers are small and whole, so every product is exact, in whatever order it is summed. Each
program is one text, which runs on tiles in a kernel, and on NumPy arrays as plain Python.
"""

import random
import runpy

import ml_dtypes
import numpy as np
import pytest
from random_expressions import indented

import gpucoop as gp
from gpucoop import coop, tile

ROUNDS, MOST_COLUMNS = 4, 128


class _Writer:
    """`widths` has the columns of each left operand that is in sight."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.sizes = self.random.choice([[32], [64], [16, 32], [32, 64], [64, 128]])
        self.rights, self.sums, self.count = set(), set(), 0

    def name(self, kind):
        self.count += 1
        return f"{kind}{self.count}"

    def loaded(self, widths, row):
        name, width = self.name("left"), self.random.choice(self.sizes)
        widths[name] = width
        return [f"{name} = load({row} + {self.count}, {width})"]

    def product(self, widths, columns, addend=None):
        left = self.random.choice(list(widths))
        self.rights.add(shape := (columns, widths[left]))
        return "matmul({}, right_{}_{}, {})".format(left, *shape, addend)

    def chained(self, widths, _):
        """A product becomes a new operand, or takes the place of one, which a loop then carries."""
        name = self.random.choice([self.name("left"), self.name("left"), *list(widths)[:1]])
        product = self.product(widths, columns := widths.get(name, self.random.choice(self.sizes)))
        widths[name] = columns
        return [f"{name} = operand({product})"]

    def summed(self, widths, _):
        self.sums.add(columns := self.random.choice(self.sizes))
        return [f"sums_{columns} = {self.product(widths, columns, f'sums_{columns}')}"]

    def branch(self, widths, counter):
        step = self.random.choice([self.chained, self.summed, self.scaled])
        return [f"if {counter} % 3 != 1:", *indented(step(dict(widths), counter))]

    def scaled(self, widths, _):
        self.sums.add(columns := self.random.choice(self.sizes))
        return [f"sums_{columns} = -sums_{columns}"]

    def loop(self, widths, outer=None):
        counter, widths = self.name("round"), dict(widths)
        steps = [self.chained, self.chained, self.summed, self.branch, self.branch, self.loaded]
        steps += [self.loop] * (outer is None)
        body = [step for _ in range(4) for step in self.random.choice(steps)(widths, counter)]
        return [f"for {counter} in range(rounds):", *indented(body + self.summed(widths, counter))]


def source_of(seed):
    writer, widths = _Writer(seed), {}
    body = [*writer.loaded(widths, 0), *writer.loaded(widths, 0), *writer.loop(widths)]
    rights = ["right_{0}_{1} = shared({0}, {1})".format(*each) for each in sorted(writer.rights)]
    sums = [f"sums_{columns}" for columns in sorted(writer.sums)]
    zeros = [f"{name} = zeros({name.removeprefix('sums_')})" for name in sums]
    lines = [*rights, *zeros, *body, f"return [{', '.join(sums)}]"]
    return "\n".join(
        ["def program(rounds, load, shared, zeros, matmul, operand):", *indented(lines)]
    )


@gp.kernel
def run(program, x, out, rounds, provider):
    block = coop.this_block()

    def load(row, columns):
        return tile.load(block, x.tile(row, 0), (64, columns))

    def shared(rows, columns):
        array = gp.shared_array((rows, columns), x.dtype, swizzled=True)
        for place in range(block.rank(), rows * columns, block.count()):
            array[divmod(place, columns)] = x[divmod(place, columns)]
        block.sync()
        return array

    def operand(product):
        return tile.map(lambda each: gp.int32(each) % 3 - 1, product).astype(x.dtype)

    zeros = lambda columns: tile.full(block, (64, columns), 0.0)  # noqa: E731
    matmul = lambda *operands: tile.matmul(block, *operands, provider=provider)  # noqa: E731
    for place, sums in enumerate(program(rounds, load, shared, zeros, matmul, operand)):
        tile.store(out.tile(place, 0, 0), sums)


def in_numpy(x):
    return {
        "load": lambda row, columns: x[row : row + 64, :columns],
        "shared": lambda rows, columns: x[:rows, :columns],
        "zeros": lambda columns: np.zeros((64, columns), int),
        "matmul": lambda left, right, addend: left @ right.T + (0 if addend is None else addend),
        "operand": lambda product: product % 3 - 1,
    }


@pytest.mark.parametrize("seed", range(48))
@pytest.mark.sampled(24)
def test_random_products_match_numpy(seed, device, tmp_path):
    (path := tmp_path / "program.py").write_text(source := source_of(seed))
    program = runpy.run_path(str(path))["program"]
    x = np.random.default_rng(seed).integers(-1, 2, (160, MOST_COLUMNS))
    dtype, provider = (
        ml_dtypes.bfloat16 if seed % 3 else np.float16,
        "mma" if seed % 8 == 7 else None,
    )
    out = np.zeros((2, 64, MOST_COLUMNS), np.float32)
    run[1, 128](gp.func(program), x.astype(dtype), out, ROUNDS, provider)
    for found, wanted in zip(out, program(ROUNDS, **in_numpy(x)), strict=False):
        assert np.array_equal(found[:, : wanted.shape[1]], wanted), source
