"""The operators of `Value` are entered in a table, which every trace must find filled."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "module",
    ["jit.tracing", "builder.host.launches", "passes.rewriting", "backend.simulator.races.library"],
)
def test_a_module_that_starts_traces_loads_the_operators(module):
    script = f"import gpucoop.{module}, gpucoop.builder.values as values; assert values.OPERATORS"
    subprocess.run([sys.executable, "-c", script], check=True)
