"""Random loops of products on the stages of rings, against NumPy.

They are what `overlap-products` schedules. Each program is one text, which runs on tiles in a
kernel and on NumPy arrays as plain Python. All numbers are small and whole, so products are exact.
"""

import random
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from random_expressions import indented
from support import aligned_copy

import gpucoop as gp
from gpucoop import coop, tile

SIDE = 64


def one_round(draw, counter):
    """It takes a stage of each ring, and releases each at any place after its last reader."""
    steps = []
    for _ in range(draw.randint(1, 4)):
        sums, left = draw.choice(["s0", "s1"]), draw.choice(["a", "a", "kept"])
        right = draw.choice(["b", "b.T"])
        step = draw.choice(
            [
                *[f"{sums} = it.matmul({left}, {right}, {sums})"] * 5,
                f"{sums} = it.matmul({left}, {right}, {draw.choice([None, 's0', 's1'])})",
                f"kept = it.operand({sums})",
                f"kept = it.operand(it.matmul({left}, {right}, None))",
                f"{sums} = it.where({sums} > 5, -3, {sums})",
                f"{sums} = {sums} - it.greatest(s0)",
                "it.sync()",
            ]
        )
        steps.append(
            [f"if {counter} % 3 != 1:", *indented([step])] if draw.random() < 0.15 else [step]
        )
    for name in draw.sample("ab", 2):
        reads = [
            n for n, step in enumerate(steps) if f"({name}," in step[-1] or f", {name}" in step[-1]
        ]
        steps.insert(
            draw.randint(max(reads, default=-1) + 1, len(steps)), [f"it.release({name!r})"]
        )
        steps.insert(
            draw.randint(0, min([*reads, steps.index([f"it.release({name!r})"])])),
            [f"{name} = it.take({name!r})"],
        )
    return [line for step in steps for line in step]


def source_of(seed):
    """The program, and how many stages it takes of each ring as a function of `rounds`."""
    draw = random.Random(seed)
    body = ["for n in range(rounds):", *indented(one_round(draw, "n"))]
    before, repeats = draw.random() < 0.3, draw.choice([1, 1, 2])
    body = one_round(draw, "rounds") * before + body
    if repeats > 1:
        body = [f"for outer in range(rounds, rounds + {repeats}):", *indented(body)]
    lines = ["s0, s1, kept = it.zeros(), it.zeros(), it.first()", *body, "return s0, s1"]
    source = "\n".join(["def program(it, rounds):", *indented(lines)])
    return source, lambda rounds: repeats * (before + rounds)


class OnTiles:
    def __init__(self, role, rings, x):
        self.role, self.rings, self.x = role, rings, x
        self.where, self.sync = tile.where, role.sync

    def zeros(self):
        return tile.full(self.role, (self.role.count() // 2, SIDE), 0.0)

    def first(self):
        return tile.load(self.role, self.x, self.zeros().shape)

    def take(self, name):
        return self.rings[name].take(self.role)

    def release(self, name):
        self.rings[name].release(self.role)

    def matmul(self, *operands):
        return tile.matmul(self.role, *operands)

    def operand(self, sums):
        return tile.map(lambda each: gp.int32(each) % 3 - 1, sums).astype(gp.float16)

    def greatest(self, sums):
        return tile.reduce(sums, "max", 0)


@gp.kernel
def run(program, x, y, out, rounds, fills, stages: gp.Const):
    a, b = (
        coop.Ring(stages, ((n, SIDE), x.dtype), swizzled=True) for n in (gp.block_dim.x // 2, SIDE)
    )

    def load(loaders):
        for n in range(fills):
            a.fill(x.tile(8 * n, 8))
            b.fill(y.tile(8, 8 * n))

    def compute(role):
        s0, s1 = program(OnTiles(role, {"a": a, "b": b}, x), rounds)
        tile.store(out.tile(0, 0), s0 + 3 * s1)

    gp.roles(load, compute)


def in_numpy(x, y, rows):
    stages = {
        "a": (x[n : n + rows, 8 : 8 + SIDE] for n in range(0, len(x), 8)),
        "b": (y[8 : 8 + SIDE, n : n + SIDE] for n in range(0, len(x), 8)),
    }
    return SimpleNamespace(
        zeros=lambda: np.zeros((rows, SIDE), int),
        first=lambda: x[:rows, :SIDE],
        take=lambda name: next(stages[name]),
        release=lambda name: None,
        matmul=lambda left, right, addend: left @ right.T + (0 if addend is None else addend),
        operand=lambda sums: sums % 3 - 1,
        greatest=lambda sums: sums.max(0),
        where=np.where,
        sync=lambda: None,
    )


@pytest.mark.parametrize("seed", range(48))
@pytest.mark.sampled(48)
def test_random_pipelines_match_numpy(seed, device, tmp_path):
    source, fills = source_of(seed)
    (path := tmp_path / "program.py").write_text(source)
    program, draw = runpy.run_path(str(path))["program"], random.Random(-seed)
    numbers = np.random.default_rng(seed).integers(-1, 2, (2, 256, 256))
    x, y = (
        aligned_copy(each.T.astype("f2")).T
        if draw.random() < 0.5
        else aligned_copy(each.astype("f2"))
        for each in numbers
    )
    rows, stages, traced = draw.choice([64, 128]), draw.choice([1, 2, 2, 3]), gp.func(program)
    for rounds in 0, 1, 5:
        out = aligned_copy(np.zeros((rows, SIDE), np.float32))
        run[1, 2 * rows](traced, x, y, out, rounds, fills(rounds), stages)
        s0, s1 = program(in_numpy(*numbers, rows), rounds)
        assert np.array_equal(out, s0 + 3 * s1), source
