"""The work of a compile grows no faster than the kernel. `benchmarks/compile_time.py` times it."""

import cProfile
import importlib
import pstats
import re

import numpy as np
import pytest
from support import ROOT

import gpucoop as gp
from gpucoop.backend import llvm_process
from gpucoop.builder.syntax import statements
from gpucoop.passes import plan_storage


@pytest.fixture
def compilation(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.setenv("GPUCOOP_CACHE_MEGABYTES", "0")
    monkeypatch.setattr(llvm_process, "generate_code", lambda text, *options: text.encode())
    write = importlib.import_module("benchmarks.compile_time").compilation
    return lambda step, count: write(step, count, tmp_path)


def calls_by_function(work):
    with cProfile.Profile() as profile:
        work()
    return {function: counts[1] for function, counts in pstats.Stats(profile).stats.items()}


@pytest.mark.parametrize(
    "step",
    ["v{n} = a\nif a > b:\n    a = b", "a += coop.sum(block, a)", "out = out[1:]\nout[0] = a"],
    ids=["variables", "collectives", "views"],
)
@pytest.mark.sampled(2)
def test_each_further_step_takes_as_many_calls(compilation, step):
    compilation(step, 4)()  # What is imported or remembered at first use does not count.
    two, three, four = (calls_by_function(compilation(step, count)) for count in (2, 3, 4))
    bends = {name: four[name] - 2 * three.get(name, 0) + two.get(name, 0) for name in four}
    ours = {name: bend for name, bend in bends.items() if re.search("gpucoop/|ir/core", name[0])}
    assert {name: bend for name, bend in ours.items() if bend > 0} == {}


def test_hundreds_of_early_returns(compilation):
    assert compilation("if a > b:\n    return", 200)().ir.count("cmpf") == 200


def jumps(x, out):
    i = gp.thread_idx.x
    total = 0
    for j in range(6):
        if (x[i] + j) % 5 == 0:
            continue
        step = j + 1
        if total > 9:
            break
        total += step
        if x[i] * j == 12:
            return
        total += step
    if total == 10:
        return
    last = total + 1
    if last == 13:
        return
    out[i] = last


def test_jumps_mean_the_same_where_their_nesting_starts_anew(device, monkeypatch):
    x, (nested, flat) = np.arange(32), np.zeros((2, 32), np.int64)
    gp.kernel(jumps)[1, 32](x, nested)
    monkeypatch.setattr(statements, "_MOST_NESTED_JUMPS", 1)
    gp.kernel(jumps)[1, 32](x, flat)
    np.testing.assert_array_equal(flat, nested)
    assert 0 < np.count_nonzero(flat) < 32


def test_barriers_tried_in_batches_keep_scratch_within_its_budget(compilation, monkeypatch):
    monkeypatch.setattr(plan_storage, "_MOST_PLACEMENTS", 0)
    monkeypatch.setattr(plan_storage, "_FEWEST_TRIALS", 2)
    layouts, lay_out = [], plan_storage._lay_out
    monkeypatch.setattr(plan_storage, "_lay_out", lambda *a: layouts.append(1) or lay_out(*a))
    one, many = (compilation("items = coop.exchange(block, items)", n)() for n in (1, 4))
    assert many.shared_bytes == one.shared_bytes
    assert len(layouts) <= 6
