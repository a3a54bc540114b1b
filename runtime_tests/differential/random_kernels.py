"""Whole kernels, made of random bodies, and their inputs."""

import itertools
import math
import re
from dataclasses import dataclass, field

import numpy as np
from hypothesis import strategies as st
from random_collectives import BLOCKS, collective_bodies
from random_expressions import arithmetic_bodies, indented, one_of
from random_statements import control_flow_bodies
from support import edge_cases, random_bits

GRID = 2


@dataclass(frozen=True)
class Program:
    source: str = field(repr=False)
    block: tuple
    array_names: list
    rows: int

    def arrays(self):
        """An array is named for its type, and has a column for each thread."""
        threads = GRID * math.prod(self.block)
        return [
            _inputs(dtype, threads) if role == "in" else np.zeros((self.rows, threads), dtype)
            for role, dtype in (name.split("_") for name in self.array_names)
        ]


def _inputs(dtype, threads):
    """They depend on the type alone, so they stay as they are while a kernel shrinks."""
    random = np.random.default_rng(list(dtype.encode()))
    if dtype == "bool":
        return random.random((2, threads)) < 0.5
    ordinary = random.normal(0, 20, 60)
    ordinary = ordinary if "float" in dtype else ordinary.astype(int)
    pool = np.concatenate([edge_cases(dtype), ordinary.astype(dtype), random_bits(dtype, 30)])
    return random.choice(pool, (2, threads))


def program_of(body, block):
    """Loads the variables that the body names, and gives each store a row of its own."""
    variables = sorted(set(re.findall(r"\b([a-z]+\d*)_([ab])\b", "\n".join(body))))
    loads = [
        f"{dtype}_{letter} = in_{dtype}[{'ab'.index(letter)}, thread]"
        for dtype, letter in variables
    ]
    rows = itertools.count()
    text = "\n".join(indented(["thread = gp.int32(coop.this_grid().rank())", *loads, *body]))
    text = re.sub("ROW", lambda _: str(next(rows)), text)
    names = sorted(set(re.findall(r"\b(?:in|out)_\w+", text)))
    imports = "import gpucoop as gp\nfrom gpucoop import coop\n"
    source = f"{imports}\n@gp.kernel\ndef kernel({', '.join(names)}):\n{text}\n"
    return Program(source, block, names, next(rows))


@st.composite
def _collective_programs(draw):
    block = draw(one_of(BLOCKS))
    return program_of(draw(collective_bodies(GRID, math.prod(block))), block)


FAMILIES = {
    "arithmetic": st.builds(program_of, arithmetic_bodies(), st.just((128,))),
    "control_flow": st.builds(program_of, control_flow_bodies(), st.just((64,))),
    "collectives": _collective_programs(),
}
