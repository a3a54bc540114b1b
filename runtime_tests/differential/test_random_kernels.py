"""Random kernels, written as Python source, against an oracle in NumPy."""

import math
import runpy
import tempfile
from pathlib import Path

import hypothesis
import numpy as np
import oracle
import pytest
from random_kernels import FAMILIES, GRID

from gpucoop.backend import many_loops

# Hypothesis starts with an empty kernel, and after ten it turns to variants of the earlier ones.
KERNELS_PER_SEED = 6


@pytest.fixture
def seeds(request, device):
    """A longer run starts with the kernels of a shorter one, whatever the device."""
    if request.config.getoption("--exhaustive"):
        return range(30)
    return range(3 if device == "cuda" else 1)


def launch(program, arrays):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "kernel.py").write_text(program.source)
        runpy.run_path(str(path))["kernel"][GRID, program.block](*arrays)


def differences(actual, expected):
    """The places whose bits differ, other than between two NaNs."""
    bits = f"u{actual.itemsize}"
    with np.errstate(invalid="ignore"):
        are_nan = (actual != actual) & (expected != expected)
    return np.argwhere((actual.view(bits) != expected.view(bits)) & ~are_nan)


def check(program):
    actual, expected = program.arrays(), program.arrays()
    oracle.run(program.source, GRID, math.prod(program.block), expected)
    launch(program, actual)
    arrays = dict(zip(program.array_names, actual, strict=True))
    for (name, array), wanted in zip(arrays.items(), expected, strict=True):
        for row, thread in differences(array, wanted)[:1]:
            inputs = {key: arrays[key][:, thread].tolist() for key in arrays if "in_" in key}
            # Not `pytest.fail`, whose short form leaves out the note with the kernel's source.
            raise AssertionError(
                f"{name}[{row}, {thread}] is {array[row, thread]}, and should be "
                f"{wanted[row, thread]}; that thread has {inputs}"
            )


def search(family, seed):
    """An explicit seed, since the default one comes from the test's name, device and all."""

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=KERNELS_PER_SEED,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(program=FAMILIES[family])
    def matches_the_oracle(program):
        hypothesis.note(f"seed {seed}: kernel[{GRID}, {program.block}] of:\n\n{program.source}")
        check(program)

    matches_the_oracle()


@pytest.mark.parametrize("family", FAMILIES)
def test_random_kernels_match_the_oracle(family, seeds):
    for seed in seeds:
        search(family, seed)


@pytest.mark.parametrize("family", FAMILIES)
def test_compiled_as_kernels_of_very_many_loops_are(family, gpu, monkeypatch):
    monkeypatch.setenv("GPUCOOP_CACHE_MEGABYTES", "0")
    monkeypatch.setattr(many_loops, "_MOST_LOOPS", -1)
    for seed in range(3):
        search(family, seed)
